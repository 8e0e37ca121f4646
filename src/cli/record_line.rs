//! A record as one line, for people.

use std::io::{self, Write};

use anstyle::Style;

use super::output::{BOLD, BufferedStdout, DIM, ERROR, HIGHLIGHT, WARNING};
use crate::{
    decode::Games,
    model::{
        Kind, Record,
        text::{self, Width},
    },
    present,
    query::Query,
};

/// How many characters are shown before a match that is deep in a body.
const LEAD: usize = 24;

const NAME_COLUMN: usize = 26;

pub(super) struct RecordLineWriter {
    games: Games,
    query: Query,
    time_format: &'static str,
    width: usize,
}

impl RecordLineWriter {
    pub(super) fn new(out: &BufferedStdout, games: Games, query: Query, with_dates: bool) -> Self {
        Self {
            games,
            query,
            time_format: if with_dates { "%m-%d %H:%M:%S" } else { "%H:%M:%S%.3f" },
            width: out.width(),
        }
    }

    pub(super) fn write(&self, out: &mut BufferedStdout, record: &Record) -> io::Result<()> {
        let start = format!(
            "{:>6} {} {} {:<8}",
            record.id,
            record.time.format_local(self.time_format),
            record.dir.arrow(),
            record.kind.as_str()
        );
        let name = text::clip(&record.name, 60);
        let gap = " ".repeat(NAME_COLUMN.saturating_sub(name.width()));
        let (style, trouble) = match (&record.failure, &record.undecoded) {
            (Some(failure), _) if record.kind != Kind::Error => (ERROR, format!("[{}] ", text::clip(failure, 40))),
            (_, Some(_)) => (WARNING, "[undecoded] ".into()),
            _ => (Style::new(), String::new()),
        };
        let room = self.width.saturating_sub(start.width() + name.width() + gap.len() + trouble.width() + 2).max(30);
        // An error's cure is never cut.
        let rest = match record.kind {
            Kind::Error => out.paint(ERROR, text::printable(&record.all_notes().collect::<Vec<_>>().join("; "))),
            _ => self.excerpt(out, record, room),
        };
        let line =
            format!("{} {}{gap} {}{rest}", out.paint(DIM, start), self.name(out, &name), out.paint(style, trouble));
        writeln!(out, "{}", line.trim_end())
    }

    fn name(&self, out: &BufferedStdout, name: &str) -> String {
        match self.query.highlight(name) {
            Some(found) => [
                out.paint(BOLD, &name[..found.start]),
                out.paint(HIGHLIGHT, &name[found.clone()]),
                out.paint(BOLD, &name[found.end..]),
            ]
            .concat(),
            None => out.paint(BOLD, name),
        }
    }

    /// The part that the query matched, or else the summary.
    fn excerpt(&self, out: &BufferedStdout, record: &Record, room: usize) -> String {
        let url = record.url().strip_suffix(&record.name).unwrap_or(record.url());
        let texts = [record.body.json().map_or("", |json| json.as_str()), url];
        let Some((text, found)) = texts
            .into_iter()
            .find_map(|text| Some((text, self.query.highlight(text).filter(|found| !found.is_empty())?)))
        else {
            return text::clip(&present::summary(&self.games, record), room);
        };
        let lead = text[..found.start].char_indices().nth_back(LEAD.min(room / 5)).map_or(0, |(start, _)| start);
        let before = format!("{}{}", if lead > 0 { "…" } else { "" }, text::printable(&text[lead..found.start]));
        let matched = text::clip(&text[found.clone()], room.saturating_sub(before.width()));
        let after = text::clip(&text[found.end..], room.saturating_sub(before.width() + matched.width()));
        [before, out.paint(HIGHLIGHT, matched), after].concat()
    }
}
