//! Formats a record as one line of text, for `search` and for a headless capture.

use std::{
    io::{self, Write},
    ops::Range,
};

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
const MAX_CHARS_BEFORE_MATCH: usize = 24;

/// A shorter name is padded to this width.
const MIN_NAME_WIDTH: usize = 26;
const MAX_NAME_WIDTH: usize = 60;
const MAX_FAILURE_WIDTH: usize = 40;

/// An excerpt gets this much room even if the line then wraps.
const MIN_EXCERPT_WIDTH: usize = 30;

/// How a line shows its record's time.
#[derive(Clone, Copy)]
pub(super) enum TimeColumn {
    DateAndTime,
    /// With milliseconds, and without the date.
    TimeOfDay,
}

pub(super) struct RecordLineWriter {
    games: Games,
    /// The query whose matches are highlighted.
    query: Query,
    time_format: &'static str,
    line_width: usize,
}

impl RecordLineWriter {
    pub(super) fn new(out: &BufferedStdout, games: Games, query: Query, time: TimeColumn) -> Self {
        let time_format = match time {
            TimeColumn::DateAndTime => "%m-%d %H:%M:%S",
            TimeColumn::TimeOfDay => "%H:%M:%S%.3f",
        };
        Self { games, query, time_format, line_width: out.width() }
    }

    pub(super) fn write(&self, out: &mut BufferedStdout, record: &Record) -> io::Result<()> {
        let time = record.time.format_local(self.time_format);
        let columns = format!("{:>6} {time} {} {:<8}", record.id, record.dir.arrow(), record.kind.as_str());
        let name = text::clip(&record.name, MAX_NAME_WIDTH);
        let padding = " ".repeat(MIN_NAME_WIDTH.saturating_sub(name.width()));
        let (tag_style, tag) = problem_tag(record);

        let rest = if record.kind == Kind::Error {
            // An error's notes say how to fix it, so they are never clipped.
            let notes: Vec<_> = record.all_notes().collect();
            out.paint(ERROR, text::printable(&notes.join("; ")))
        } else {
            let used = columns.width() + name.width() + padding.len() + tag.width() + 2;
            self.excerpt(out, record, self.line_width.saturating_sub(used).max(MIN_EXCERPT_WIDTH))
        };

        let name = self.paint_name(out, &name);
        let line = format!("{} {name}{padding} {}{rest}", out.paint(DIM, columns), out.paint(tag_style, tag));
        writeln!(out, "{}", line.trim_end())
    }

    fn paint_name(&self, out: &BufferedStdout, name: &str) -> String {
        let Some(found) = self.query.highlight(name) else {
            return out.paint(BOLD, name);
        };
        let before = out.paint(BOLD, &name[..found.start]);
        let after = out.paint(BOLD, &name[found.end..]);
        [before, out.paint(HIGHLIGHT, &name[found]), after].concat()
    }

    /// The part of the body or the URL that the query matched, or else the record's summary, in `width` columns.
    fn excerpt(&self, out: &BufferedStdout, record: &Record, width: usize) -> String {
        let body = record.body.json().map_or("", |json| json.as_str());
        let url = record.url().strip_suffix(&record.name).unwrap_or(record.url());
        for text in [body, url] {
            if let Some(found) = self.query.highlight(text)
                && !found.is_empty()
            {
                return paint_match(out, text, found, width);
            }
        }
        text::clip(&present::summary(&self.games, record), width)
    }
}

/// The tag, such as "[undecoded] ", that goes before a record's excerpt. It is empty if nothing is wrong.
fn problem_tag(record: &Record) -> (Style, String) {
    if let Some(failure) = &record.failure
        && record.kind != Kind::Error
    {
        return (ERROR, format!("[{}] ", text::clip(failure, MAX_FAILURE_WIDTH)));
    }
    if record.undecoded.is_some() {
        return (WARNING, "[undecoded] ".into());
    }
    (Style::new(), String::new())
}

/// Highlights the range `found` of `text`, with as much of the text around it as fits in `width` columns.
fn paint_match(out: &BufferedStdout, text: &str, found: Range<usize>, width: usize) -> String {
    let chars_before = MAX_CHARS_BEFORE_MATCH.min(width / 5);
    let start = text[..found.start].char_indices().nth_back(chars_before).map_or(0, |(start, _)| start);
    let ellipsis = if start > 0 { "…" } else { "" };

    let before = format!("{ellipsis}{}", text::printable(&text[start..found.start]));
    let matched = text::clip(&text[found.clone()], width.saturating_sub(before.width()));
    let after = text::clip(&text[found.end..], width.saturating_sub(before.width() + matched.width()));
    [before, out.paint(HIGHLIGHT, matched), after].concat()
}
