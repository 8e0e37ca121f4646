//! A record as a row of the list. Rows are made when they first show, and kept for a while.

use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use unicode_width::UnicodeWidthStr;

use super::{
    look::{self, BAD, BOLD, DIM, GOOD, MEANING, ODD, PLAIN, Pen},
    worker::records_of,
};
use crate::{
    decode::{Games, Recent},
    model::{Dir, Id, Kind, Record, text},
    store::Reader,
};

/// More of a text than any terminal shows in a row.
const LONGEST: usize = 400;

#[derive(Default)]
pub(super) struct Rows(Recent<Id, Row, 2048>);

struct Row {
    is_marked: bool,
    time: String,
    dir: Dir,
    who: String,
    name: (String, Style),
    outcome: (String, Style),
    comment: String,
    summary: String,
    size: String,
    took: String,
}

/// The widths of the columns that change with the terminal's.
struct Columns {
    time: usize,
    who: usize,
    name: usize,
    /// For the size and the time to the answer.
    figures: u16,
}

const SIZE: usize = 9;
const TOOK: usize = 7;

impl Columns {
    fn figures(&self, size: &str, took: &str) -> String {
        if self.figures == 0 { String::new() } else { format!("{size:>SIZE$} {took:>TOOK$}") }
    }

    fn within(width: u16) -> Self {
        let figures = (SIZE + TOOK + 1) as u16;
        match width {
            0..72 => Self { time: 8, who: 6, name: 16, figures: 0 },
            72..100 => Self { time: 8, who: 6, name: 16, figures },
            100..150 => Self { time: 12, who: 9, name: 22, figures },
            _ => Self { time: 12, who: 12, name: 30, figures },
        }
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
        let waiting = if record.asks() && record.pair.is_none() { "…" } else { "" };
        Self {
            is_marked: record.marked,
            time: record.time.local("%H:%M:%S%.3f"),
            dir: record.dir,
            who: record.player.as_ref().map_or_else(|| format!("conn {}", record.conn), |id| text::clip(id, 64)),
            name: (text::clip(&record.name, LONGEST), name),
            outcome,
            comment: text::clip(record.comment.as_deref().unwrap_or_default(), 40),
            summary: text::clip(&games.summary(record), LONGEST),
            size: text::size(record.size),
            took: record.took.map_or(waiting.into(), text::duration),
        }
    }

    fn line(&self, sign: Option<&str>, width: u16) -> (Pen, String) {
        let columns = Columns::within(width);
        let mut pen = Pen::new(width - columns.figures);
        pen.put(if self.is_marked { "*" } else { " " }, ODD).put(sign.unwrap_or(" "), BAD);
        pen.column(self.time.get(..columns.time).unwrap_or(&self.time), columns.time, DIM);
        pen.column(self.dir.arrow(), 1, look::of_dir(self.dir));
        // Two players' ids tend to differ at the end.
        let tail = self.who.char_indices().nth_back(columns.who - 1).map_or(0, |(start, _)| start);
        pen.column(&self.who[tail..], columns.who, look::of_dir(self.dir));
        // A long name takes room from the summary, but never from a failure.
        let most = if self.outcome.1 == BAD { columns.name } else { columns.name + 12 };
        pen.column(&self.name.0, self.name.0.width().clamp(columns.name, most), self.name.1);
        for (text, style) in [(&self.outcome.0, self.outcome.1), (&self.comment, MEANING.patch(ODD))] {
            if !text.is_empty() {
                pen.put(text, style).gap(1);
            }
        }
        pen.put(&self.summary, PLAIN);
        (pen, columns.figures(&self.size, &self.took))
    }
}

impl Rows {
    pub(super) fn forget(&mut self, changed: &[Id]) {
        changed.iter().for_each(|id| drop(self.0.remove(id)));
    }

    pub(super) fn load(&mut self, ids: &[Id], reader: &Reader, games: &Games) {
        let missing: Vec<Id> = ids.iter().copied().filter(|id| self.0.get(id).is_none()).collect();
        records_of(reader, &missing).for_each(|record| self.0.insert(record.id, Row::of(&record, games)));
    }

    pub(super) fn draw(&self, id: Id, sign: Option<&str>, area: Rect, row: usize, buffer: &mut Buffer) {
        if let Some((mut pen, figures)) = self.0.get(&id).map(|found| found.line(sign, area.width)) {
            Pen::new(area.width).right(&figures, DIM).draw(area, row, buffer);
            pen.draw(area, row, buffer);
        }
    }
}

pub(super) fn draw_headings(area: Rect, buffer: &mut Buffer) {
    let (columns, mut pen) = (Columns::within(area.width), Pen::new(area.width));
    pen.gap(2).column("TIME", columns.time + 2, DIM).column("PLAYER", columns.who, DIM);
    pen.column("NAME", columns.name, DIM).put("SUMMARY", DIM).right(&columns.figures("SIZE", "TOOK"), DIM);
    pen.draw(area, 0, buffer);
}
