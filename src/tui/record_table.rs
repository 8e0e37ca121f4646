//! A record as a row of the list. Rows are made when they first show, and kept for a while.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};

use super::{
    theme::{self, BAD, BOLD, DIM, GOOD, MEANING, ODD, PLAIN, Pen},
    worker::records_of,
};
use crate::{
    decode::{Games, RecentMap},
    model::{
        ConnectionId, Dir, Kind, Record, RecordId,
        text::{self, Width},
    },
    present,
    store::Reader,
};

/// More of a text than any terminal shows in a row.
const LONGEST: usize = 400;

#[derive(Default)]
pub(super) struct Rows(RecentMap<RecordId, Row, 2048>);

struct Row {
    is_marked: bool,
    time: String,
    dir: Dir,
    player: Option<String>,
    conn: ConnectionId,
    name: (String, Style),
    outcome: (String, Style),
    comment: String,
    summary: String,
    size: String,
    took: String,
}

/// Widths, which suit the terminal and the rows that it shows.
struct Columns {
    time: usize,
    who: usize,
    name: usize,
    /// Of the size and of the time to the answer, where there is room for them.
    figures: Option<(usize, usize)>,
}

/// What a name leaves the summary, and what it may take whatever it leaves.
const LEAST_SUMMARY: usize = 21;
const SHORT_NAME: usize = 14;

impl Columns {
    fn fitting(rows: &[&Row], width: u16) -> Self {
        let widest = |least, cell: fn(&Row) -> &str| rows.iter().map(|row| cell(row).width()).fold(least, usize::max);
        let (time, who, longest_name) = match width {
            0..100 => (8, 6, 30),
            100..150 => (12, 9, 36),
            _ => (12, 12, 48),
        };
        let figures = (width >= 72).then(|| (widest(8, |row| &row.size), widest(6, |row| &row.took)));
        let mut columns = Self { time, who, name: 0, figures };
        // The signs, the arrow and the gaps take the rest.
        let room = usize::from(width).saturating_sub(time + who + columns.figures("", "").len() + 7);
        // A long name takes room from the summary, but never from a failure.
        let summary = widest(LEAST_SUMMARY, |row| if row.outcome.1 == BAD { &row.outcome.0 } else { "" });
        let most = room.saturating_sub(summary).clamp(SHORT_NAME, longest_name);
        columns.name = widest(SHORT_NAME, |row| &row.name.0).min(most);
        columns
    }

    fn figures(&self, size: &str, took: &str) -> String {
        self.figures.map(|(sizes, times)| format!(" {size:>sizes$} {took:>times$}")).unwrap_or_default()
    }
}

/// What came of a record, in words.
fn outcome(record: &Record) -> (String, Style) {
    match (&record.failure, record.status()) {
        _ if record.kind == Kind::Error => (String::new(), BAD),
        (Some(failure), _) => (failure.clone(), BAD),
        _ if record.undecoded.is_some() => ("undecoded".into(), ODD),
        _ if record.delivered.is_some() => ("edited".into(), ODD),
        _ if record.is_unfinished() => ("unfinished".into(), ODD),
        (_, Some(status)) if status != 200 => (status.to_string(), GOOD),
        _ if record.is_answer() => (if record.kind == Kind::Ack { "ack" } else { "ok" }.into(), GOOD),
        _ => (String::new(), PLAIN),
    }
}

impl Row {
    fn of(record: &Record, games: &Games) -> Self {
        let outcome = outcome(record);
        let name = match record.kind {
            _ if [BAD, ODD].contains(&outcome.1) => outcome.1,
            Kind::Ack | Kind::Control => DIM,
            _ if record.heartbeat => DIM,
            _ => BOLD,
        };
        let waiting = if record.expects_answer() && record.pair.is_none() { "…" } else { "" };
        Self {
            is_marked: record.marked,
            time: record.time.format_local("%H:%M:%S%.3f"),
            dir: record.dir,
            player: record.player.as_ref().map(|id| theme::tail(id, LONGEST)),
            conn: record.conn,
            name: (theme::tail(&record.name, LONGEST), name),
            outcome,
            comment: text::clip(record.comment.as_deref().unwrap_or_default(), 40),
            summary: text::clip(&present::summary(games, record), LONGEST),
            size: text::format_size(record.size),
            took: record.took.map_or(waiting.into(), text::format_duration),
        }
    }

    fn who(&self, width: usize) -> String {
        let conn = || Some(format!("conn {}", self.conn)).filter(|conn| conn.len() <= width);
        theme::tail(&self.player.clone().or_else(conn).unwrap_or_else(|| format!("c {}", self.conn)), width)
    }

    fn draw(&self, sign: Option<&str>, columns: &Columns, area: Rect, buffer: &mut Buffer) {
        let figures = columns.figures(&self.size, &self.took);
        let mut pen = Pen::new(area.width - figures.width() as u16);
        Pen::new(area.width).right(&figures, DIM).draw(area, 0, buffer);
        pen.put(if self.is_marked { "*" } else { " " }, ODD).put(sign.unwrap_or(" "), BAD);
        pen.column(self.time.get(..columns.time).unwrap_or(&self.time), columns.time, DIM);
        pen.column(self.dir.arrow(), 1, theme::of_dir(self.dir));
        pen.column(&self.who(columns.who), columns.who, theme::of_dir(self.dir));
        pen.column(&theme::tail(&self.name.0, columns.name), columns.name, self.name.1);
        for (text, style) in [(&self.outcome.0, self.outcome.1), (&self.comment, MEANING.patch(ODD))] {
            if !text.is_empty() {
                pen.put(text, style).gap(1);
            }
        }
        pen.put(&self.summary, PLAIN).draw(area, 0, buffer);
    }
}

impl Rows {
    pub(super) fn forget(&mut self, changed: &[RecordId]) {
        changed.iter().for_each(|id| drop(self.0.remove(id)));
    }

    pub(super) fn load(&mut self, ids: &[RecordId], reader: &Reader, games: &Games) {
        let missing: Vec<RecordId> = ids.iter().copied().filter(|id| self.0.get(id).is_none()).collect();
        records_of(reader, &missing).for_each(|record| self.0.insert(record.id, Row::of(&record, games)));
    }

    /// Under their headings. They must be loaded.
    pub(super) fn draw(
        &self,
        ids: &[RecordId],
        sign: impl Fn(RecordId) -> Option<&'static str>,
        mut area: Rect,
        buffer: &mut Buffer,
    ) {
        let rows: Vec<&Row> = ids.iter().filter_map(|id| self.0.get(id)).collect();
        let (columns, mut pen) = (Columns::fitting(&rows, area.width), Pen::new(area.width));
        pen.gap(2).column("TIME", columns.time + 2, DIM).column("PLAYER", columns.who, DIM);
        pen.column("NAME", columns.name, DIM).put("SUMMARY", DIM).right(&columns.figures("SIZE", "TOOK"), DIM);
        pen.draw(theme::take_top(&mut area, 1), 0, buffer);
        for id in ids {
            let line = theme::take_top(&mut area, 1);
            self.0.get(id).into_iter().for_each(|row| row.draw(sign(*id), &columns, line, buffer));
        }
    }
}
