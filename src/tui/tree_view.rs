//! Draws the rows of a [`Tree`] that are on the screen.

use ratatui::{buffer::Buffer, layout::Rect};
use regex::bytes::Regex;
use unicode_width::UnicodeWidthStr;

use super::{
    look::{ACCENT, BAD, BOLD, DIM, GOOD, MEANING, NUMBER, Pen},
    tree::Tree,
};
use crate::{
    decode::Game,
    model::{Record, Shape, text},
};

/// What the rows are drawn with.
#[derive(Clone, Copy)]
pub(super) struct Lens<'a> {
    pub(super) record: &'a Record,
    pub(super) game: Option<&'a dyn Game>,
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
        let meaning = lens.game.and_then(|game| game.explain(lens.record, &path, value));
        let meaning = meaning.map(|meaning| format!("  {meaning}")).unwrap_or_default();
        let room = pen.room().saturating_sub(meaning.width()).max(12);
        let count = |noun| text::count(row.children.into(), noun);
        let (shown, style) = match value.shape() {
            Shape::Array if row.children > 0 && !row.is_folded => (format!("[{}]", count("item")), DIM),
            Shape::Object if row.children > 0 && !row.is_folded => (format!("{{{}}}", count("key")), DIM),
            Shape::Array | Shape::Object => (text::clip(value.text(), room), DIM),
            Shape::String => (text::clip(value.text(), room), GOOD),
            Shape::Number => (text::clip(value.text(), room), NUMBER),
            Shape::Bool | Shape::Null => (value.text().into(), BOLD),
        };
        pen.put_searched(&shown, style, lens.search).put(&meaning, MEANING);
        pen
    }
}
