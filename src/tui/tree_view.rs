//! Draws the rows of a [`Tree`] that are on the screen.

use ratatui::{buffer::Buffer, layout::Rect};
use regex::bytes::Regex;

use super::{
    theme::{ACCENT, BAD, BOLD, DIM, GOOD, MEANING, NUMBER, PLAIN, Pen},
    tree::Tree,
};
use crate::{
    model::{
        JsonType, Record,
        text::{self, Width},
    },
    present::Presenter,
};

/// The least width of a column of rows.
const NARROWEST: u16 = 36;

/// What the rows are drawn with.
#[derive(Clone, Copy)]
pub(super) struct Lens<'a> {
    pub(super) record: &'a Record,
    pub(super) presenter: Option<&'a dyn Presenter>,
    pub(super) search: Option<&'a Regex>,
}

impl Tree {
    /// Gives the row of `area` that has the cursor.
    pub(super) fn draw(&mut self, lens: Lens, area: Rect, buffer: &mut Buffer) -> usize {
        self.scroll(area);
        let mut cursor = 0;
        for (line, row) in
            std::iter::successors(Some(self.top), |&row| self.next(row)).take(area.height.into()).enumerate()
        {
            self.line(row, lens, area.width).draw(area, line, buffer);
            cursor = if row == self.at { line } else { cursor };
        }
        cursor
    }

    /// From the start and without a cursor, in as many columns as it needs and `area` can hold.
    pub(super) fn draw_glance(&self, lens: Lens, area: Rect, buffer: &mut Buffer) {
        let (height, most) = (usize::from(area.height.max(1)), usize::from(area.width / NARROWEST).max(1));
        let rows: Vec<usize> = std::iter::successors(Some(0), |&row| self.next(row)).take(height * most).collect();
        let width = area.width / rows.len().div_ceil(height) as u16;
        for (number, rows) in rows.chunks(height).enumerate() {
            let column = Rect { x: area.x + number as u16 * width, width, ..area };
            rows.iter().enumerate().for_each(|(line, &row)| self.line(row, lens, width).draw(column, line, buffer));
        }
    }

    fn line(&self, number: usize, lens: Lens, width: u16) -> Pen {
        let (row, value, mut pen) = (self.rows[number], self.value(number), Pen::new(width));
        let handle = match row.children {
            _ if number == 0 => "",
            0 => "  ",
            _ if row.is_folded => "▸ ",
            _ => "▾ ",
        };
        let indent = (usize::from(row.depth.saturating_sub(1)) * 2).min(pen.room() / 2);
        pen.put(if row.differs { "≠" } else { " " }, BAD).gap(indent).put(handle, DIM);
        match self.key(number) {
            Some(key) => pen.put_searched(&key, if row.differs { BAD } else { ACCENT }, lens.search).put(": ", DIM),
            None if number > 0 => pen.put(&format!("[{}] ", row.position), DIM),
            None => &mut pen,
        };
        let keys = self.keys(number);
        let path: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let meaning = lens.presenter.and_then(|presenter| presenter.explain(lens.record, &path, value));
        let meaning = meaning.map(|meaning| format!("  {meaning}")).unwrap_or_default();
        let room = pen.room().saturating_sub(meaning.width()).max(12);
        let count = |noun| text::pluralize(row.children.into(), noun);
        let (shown, style) = match value.json_type() {
            JsonType::Array if row.children > 0 && !row.is_folded => (format!("[{}]", count("item")), DIM),
            JsonType::Object if row.children > 0 && !row.is_folded => (format!("{{{}}}", count("key")), DIM),
            JsonType::Array | JsonType::Object => (text::clip(value.text(), room), PLAIN),
            JsonType::String => (text::clip(value.text(), room), GOOD),
            JsonType::Number => (text::clip(value.text(), room), NUMBER),
            JsonType::Bool | JsonType::Null => (value.text().into(), BOLD),
        };
        pen.put_searched(&shown, style, lens.search).put(&meaning, MEANING);
        pen
    }
}
