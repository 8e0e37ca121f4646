//! Builds one line of styled text and draws it. All text reaches the screen this way, and so is made printable.

use std::num::NonZeroU16;

use ratatui::{
    buffer::{Buffer, CellDiffOption, CellWidth},
    layout::Rect,
    style::Style,
    text::Span,
};
use regex::bytes::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::theme::{PLAIN, SEARCH_MATCH};
use crate::model::text::{self, Width};

/// A line of a fixed width that is filled from the left. Text that does not fit is clipped.
pub(super) struct LineBuilder {
    spans: Vec<Span<'static>>,
    remaining: usize,
}

impl LineBuilder {
    pub(super) fn new(width: u16) -> Self {
        Self { spans: Vec::new(), remaining: width.into() }
    }

    /// Returns how many columns are still free.
    pub(super) fn remaining(&self) -> usize {
        self.remaining
    }

    /// Appends `text`.
    pub(super) fn text(&mut self, text: &str, style: Style) -> &mut Self {
        self.push(text::clip(text, self.remaining), style)
    }

    /// Appends `text`, padded or clipped to `width` columns, and then a space.
    pub(super) fn column(&mut self, text: &str, width: usize, style: Style) -> &mut Self {
        self.push(text::pad(text, width.min(self.remaining)), style).spaces(1)
    }

    pub(super) fn spaces(&mut self, count: usize) -> &mut Self {
        self.push(" ".repeat(count.min(self.remaining)), PLAIN)
    }

    /// Appends `text` so that it ends at the end of the line.
    pub(super) fn right_aligned(&mut self, text: &str, style: Style) -> &mut Self {
        let text = text::clip(text, self.remaining);
        self.spaces(self.remaining.saturating_sub(text.width())).push(text, style)
    }

    /// Appends `text`, and highlights each match of `search` in it.
    pub(super) fn highlighted(&mut self, text: &str, style: Style, search: Option<&Regex>) -> &mut Self {
        let text = text::clip(text, self.remaining);
        let Some(search) = search else { return self.push(text, style) };

        let mut done = 0;
        for found in search.find_iter(text.as_bytes()) {
            self.push(text[done..found.start()].into(), style);
            self.push(text[found.range()].into(), SEARCH_MATCH);
            done = found.end();
        }
        self.push(text[done..].into(), style)
    }

    /// Draws the line on the row at position `row` of `area`. Nothing is drawn if `area` has no such row.
    pub(super) fn draw(&self, area: Rect, row: usize, buffer: &mut Buffer) {
        if row >= area.height.into() {
            return;
        }
        let y = area.y + row as u16;
        let mut x = area.x;
        for span in &self.spans {
            for grapheme in span.content.graphemes(true) {
                let Some(width) = NonZeroU16::new(grapheme.width() as u16) else { continue };
                let end = x + width.get();
                if end > area.right() {
                    return;
                }

                // ratatui counts the voicing mark of a half-width kana twice.
                let is_miscounted = grapheme.cell_width() != width.get();
                let option = if is_miscounted { CellDiffOption::ForcedWidth(width) } else { CellDiffOption::None };
                buffer[(x, y)].set_symbol(grapheme).set_style(span.style).set_diff_option(option);
                for covered in x + 1..end {
                    buffer[(covered, y)].reset();
                }
                x = end;
            }
        }
    }

    fn push(&mut self, text: String, style: Style) -> &mut Self {
        self.remaining = self.remaining.saturating_sub(text.width());
        self.spans.push(Span::styled(text, style));
        self
    }
}
