//! A scrollable list of labelled text and hex dumps, which shows headers, raw bytes, layers and long strings.

use std::ops::Range;

use bytes::Bytes;
use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use regex::bytes::Regex;

use super::{
    cursor::{Cursor, Motion},
    styled_line::LineBuilder,
    theme::{ACCENT, DIM, PLAIN, SUCCESS},
};
use crate::{
    model::text::{self, Width},
    view::ListDirection,
};

/// How many rows of a hex preview show until the user opens it.
const HEX_PREVIEW_ROWS: usize = 3;

/// The columns that a hex row needs for its offset and its spaces.
const HEX_OFFSET_WIDTH: usize = 8;

/// The columns that text is wrapped to however narrow the view is.
const MIN_TEXT_WIDTH: usize = 8;

/// One labelled text or one hex dump in a [`TextView`].
pub(super) struct TextItem {
    label: String,
    content: Bytes,
    format: ItemFormat,
}

#[derive(Clone, Copy, PartialEq)]
enum ItemFormat {
    Text(Style),
    Hex,
    /// A hex dump of which only the first rows show.
    HexPreview,
}

impl TextItem {
    pub(super) fn text(label: impl Into<String>, text: impl Into<String>, style: Style) -> Self {
        Self { label: label.into(), content: text.into().into(), format: ItemFormat::Text(style) }
    }

    pub(super) fn hex(content: Bytes) -> Self {
        Self { label: String::new(), content, format: ItemFormat::Hex }
    }

    /// Makes a hex dump that shows only its first rows until the user opens it.
    pub(super) fn hex_preview(content: Bytes) -> Self {
        Self { label: String::new(), content, format: ItemFormat::HexPreview }
    }
}

/// A list of [`TextItem`]s, broken into rows that fit the screen, with a selected row.
pub(super) struct TextView {
    items: Vec<TextItem>,
    rows: Vec<TextRow>,
    /// The width that `rows` was laid out for, or `None` before the first draw.
    layout_width: Option<u16>,
    pub(super) cursor: Cursor,
}

/// The part of one item that a row shows. The numbers are `u32`, because a large payload has a million rows.
struct TextRow {
    item: u32,
    bytes: Range<u32>,
}

impl TextView {
    pub(super) fn new(items: Vec<TextItem>) -> Self {
        Self { items, rows: Vec::new(), layout_width: None, cursor: Cursor::default() }
    }

    pub(super) fn move_by(&mut self, motion: Motion) {
        self.cursor.move_by(motion, self.rows.len());
    }

    /// Returns the whole of the selected item, with bytes as hex digits.
    pub(super) fn selected_text(&self) -> Option<String> {
        let item = self.selected_item()?;
        match item.format {
            ItemFormat::Text(_) => Some(String::from_utf8_lossy(&item.content).into()),
            ItemFormat::Hex | ItemFormat::HexPreview => Some(hex::encode(&item.content)),
        }
    }

    /// Returns a view of all the bytes of the selected hex preview, or `None` if another kind of item is selected.
    pub(super) fn open_hex_preview(&self) -> Option<Self> {
        let item = self.selected_item()?;
        if item.format != ItemFormat::HexPreview {
            return None;
        }
        Some(Self::new(vec![TextItem::hex(item.content.clone())]))
    }

    /// Selects the next row that matches, and wraps around at the ends. Returns `false` if nothing matches.
    pub(super) fn select_next_match(&mut self, search: &Regex, direction: ListDirection) -> bool {
        let rows = self.matching_rows(search);
        let selected = self.cursor.selected;
        let next = match direction {
            ListDirection::Forward => rows.iter().find(|&&row| row > selected).or(rows.first()),
            ListDirection::Backward => rows.iter().rfind(|&&row| row < selected).or(rows.last()),
        };
        let Some(&row) = next else { return false };
        self.cursor.selected = row;
        true
    }

    /// Draws the rows that fit in `area`, and returns the position on the screen of the selected one.
    pub(super) fn draw(&mut self, search: Option<&Regex>, area: Rect, buffer: &mut Buffer) -> usize {
        let width = usize::from(area.width);
        let widest_label = self.items.iter().map(|item| item.label.width()).max().unwrap_or_default();
        let label_width = widest_label.min(width / 3);
        let bytes_per_row = hex_bytes_per_row(width);
        if self.layout_width != Some(area.width) {
            self.layout_width = Some(area.width);
            self.lay_out(width.saturating_sub(label_width + 1).max(MIN_TEXT_WIDTH), bytes_per_row);
        }

        let visible = self.cursor.scroll_into_view(area, self.rows.len());
        for (screen_row, row) in self.rows[visible].iter().enumerate() {
            let item = &self.items[row.item as usize];
            let bytes = &item.content[row.bytes.start as usize..row.bytes.end as usize];
            let mut line = LineBuilder::new(area.width);
            if let ItemFormat::Text(style) = item.format {
                let label = if row.bytes.start == 0 { &item.label } else { "" };
                line.highlighted(&text::pad(label, label_width), ACCENT, search).spaces(1);
                line.highlighted(&String::from_utf8_lossy(bytes), style, search);
            } else {
                let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
                let characters: String = bytes.iter().copied().map(ascii_or_dot).collect();
                line.text(&format!("{:06x} ", row.bytes.start), DIM).column(&digits, bytes_per_row * 3, PLAIN);
                line.highlighted(&characters, SUCCESS, search);
            }
            line.draw(area, screen_row, buffer);
        }
        self.cursor.screen_row()
    }

    fn selected_item(&self) -> Option<&TextItem> {
        let row = self.rows.get(self.cursor.selected)?;
        Some(&self.items[row.item as usize])
    }

    /// Returns the rows in which a match starts, in order. A match in a label counts for its item's first row.
    fn matching_rows(&self, search: &Regex) -> Vec<usize> {
        let mut rows = Vec::new();
        for (position, item) in self.items.iter().enumerate() {
            if search.is_match(item.label.as_bytes()) {
                rows.push(self.row_containing(position, 0));
            }
            for found in search.find_iter(&item.content) {
                let row = self.row_containing(position, found.start());
                if rows.last() != Some(&row) {
                    rows.push(row);
                }
            }
        }
        rows
    }

    fn row_containing(&self, item: usize, offset: usize) -> usize {
        let target = (item as u32, offset as u32);
        self.rows.partition_point(|row| (row.item, row.bytes.start) <= target).saturating_sub(1)
    }

    fn lay_out(&mut self, text_width: usize, bytes_per_row: usize) {
        self.rows.clear();
        for (position, item) in self.items.iter().enumerate() {
            let mut add_row = |start: usize, end: usize| {
                self.rows.push(TextRow { item: position as u32, bytes: start as u32..end as u32 });
            };
            let shown_bytes = match item.format {
                ItemFormat::Text(_) => {
                    break_lines(&String::from_utf8_lossy(&item.content), text_width, add_row);
                    continue;
                }
                ItemFormat::Hex => item.content.len(),
                ItemFormat::HexPreview => item.content.len().min(HEX_PREVIEW_ROWS * bytes_per_row),
            };
            for start in (0..shown_bytes).step_by(bytes_per_row) {
                add_row(start, shown_bytes.min(start + bytes_per_row));
            }
        }
    }
}

/// Returns how many bytes a hex row shows. Each byte takes four columns: two digits, a space and its character.
fn hex_bytes_per_row(width: usize) -> usize {
    [16, 8].into_iter().find(|bytes| HEX_OFFSET_WIDTH + bytes * 4 <= width).unwrap_or(4)
}

fn ascii_or_dot(byte: u8) -> char {
    if matches!(byte, b' '..=b'~') { char::from(byte) } else { '·' }
}

/// Calls `add_row` with the start and end offset of each row of `text`. A row ends at a line end, or when it is full:
/// then after its last whole word, if that wastes little of the row.
fn break_lines(text: &str, columns: usize, mut add_row: impl FnMut(usize, usize)) {
    let mut row_start = 0;
    let mut used = 0;
    for (offset, character) in text.char_indices() {
        if character == '\n' {
            add_row(row_start, row_start + text[row_start..offset].trim_end_matches('\r').len());
            row_start = offset + 1;
            used = 0;
            continue;
        }

        let width = character_width(character);
        if used + width > columns {
            let word_length = text[row_start..offset].bytes().rev().take_while(u8::is_ascii_graphic).count();
            let follows_space = text[row_start..offset - word_length].ends_with(' ');
            let moves_word = follows_space && character != ' ' && word_length <= columns / 4;
            let moved = if moves_word { word_length } else { 0 };
            add_row(row_start, offset - moved);
            row_start = offset - moved;
            used = moved;
        }
        used += width;
    }
    add_row(row_start, text.len());
}

fn character_width(character: char) -> usize {
    match character {
        ' '..='~' => 1,
        // This selector makes the character before it a wide emoji.
        '\u{fe0f}' => 1,
        _ => text::printable(character.encode_utf8(&mut [0; 4])).width(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_keep_every_character() {
        let text = "the connection was refused by 0123456789abcdef0123456789";
        let mut rows = Vec::new();
        break_lines(text, 22, |start, end| rows.push(&text[start..end]));
        assert_eq!(rows, ["the connection was ", "refused by 0123456789a", "bcdef0123456789"]);
    }
}
