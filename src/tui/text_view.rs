//! Labelled text and bytes, broken into rows: headers, hex dumps, layers and long strings.

use std::ops::Range;

use bytes::Bytes;
use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use regex::bytes::Regex;

use super::{
    cursor::{Cursor, Motion},
    key_bindings::Way,
    theme::{ACCENT, DIM, GOOD, PLAIN, Pen},
};
use crate::model::text::{self, Width};

pub(super) struct Item {
    label: String,
    content: Bytes,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Text(Style),
    /// At most that many rows.
    Hex(usize),
}

impl Item {
    pub(super) fn text(label: impl Into<String>, text: impl Into<String>, style: Style) -> Self {
        Self { label: label.into(), content: text.into().into(), form: Form::Text(style) }
    }

    pub(super) fn hex(content: Bytes, rows: usize) -> Self {
        Self { label: String::new(), content, form: Form::Hex(rows) }
    }
}

pub(super) struct Sheet {
    items: Vec<Item>,
    /// An item and a part of its content, for `width`.
    rows: Vec<(u32, Range<u32>)>,
    width: Option<u16>,
    pub(super) cursor: Cursor,
}

impl Sheet {
    pub(super) fn new(items: Vec<Item>) -> Self {
        Self { items, rows: Vec::new(), width: None, cursor: Cursor::default() }
    }

    pub(super) fn go(&mut self, motion: Motion) {
        self.cursor.go(motion, self.rows.len());
    }

    fn selected(&self) -> Option<&Item> {
        Some(&self.items[self.rows.get(self.cursor.at)?.0 as usize])
    }

    /// The selected item, whole; bytes in hex.
    pub(super) fn value(&self) -> Option<String> {
        self.selected().map(|item| match item.form {
            Form::Text(_) => String::from_utf8_lossy(&item.content).into(),
            Form::Hex(_) => hex::encode(&item.content),
        })
    }

    /// All of the selected bytes, where only their start is shown.
    pub(super) fn unfold(&self) -> Option<Self> {
        let item = self.selected().filter(|item| matches!(item.form, Form::Hex(rows) if rows < usize::MAX))?;
        Some(Self::new(vec![Item::hex(item.content.clone(), usize::MAX)]))
    }

    pub(super) fn find(&mut self, search: &Regex, way: Way) -> bool {
        let mut found = Vec::new();
        for (number, item) in self.items.iter().enumerate() {
            let label = search.find(item.label.as_bytes()).map(|_| 0);
            for offset in label.into_iter().chain(search.find_iter(&item.content).map(|found| found.start())) {
                let place = (number as u32, offset as u32);
                let row = self.rows.partition_point(|(item, part)| (*item, part.start) <= place).saturating_sub(1);
                found.extend((found.last() != Some(&row)).then_some(row));
            }
        }
        let row = match way {
            Way::Forward => found.iter().find(|&&row| row > self.cursor.at).or(found.first()),
            Way::Backward => found.iter().rfind(|&&row| row < self.cursor.at).or(found.last()),
        };
        row.inspect(|&&row| self.cursor.at = row).is_some()
    }

    /// Gives the row of `area` that has the cursor.
    pub(super) fn draw(&mut self, search: Option<&Regex>, area: Rect, buffer: &mut Buffer) -> usize {
        let labels = self.items.iter().map(|item| item.label.width()).max().unwrap_or_default();
        let labels = labels.min(usize::from(area.width) / 3);
        // An offset, then a byte in hex and as a letter.
        let per_row = [16, 8].into_iter().find(|bytes| 8 + bytes * 4 <= usize::from(area.width)).unwrap_or(4);
        if self.width.replace(area.width) != Some(area.width) {
            self.lay_out(usize::from(area.width).saturating_sub(labels + 1).max(8), per_row);
        }
        for (line, row) in self.cursor.show(area, self.rows.len()).enumerate() {
            let ((item, part), mut pen) = (&self.rows[row], Pen::new(area.width));
            let item = &self.items[*item as usize];
            let bytes = &item.content[part.start as usize..part.end as usize];
            if let Form::Text(style) = item.form {
                let label = text::pad(if part.start == 0 { &item.label } else { "" }, labels);
                pen.put_searched(&label, ACCENT, search).gap(1);
                pen.put_searched(&String::from_utf8_lossy(bytes), style, search);
            } else {
                let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
                let letter = |&byte: &u8| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '·' };
                pen.put(&format!("{:06x} ", part.start), DIM).column(&digits, per_row * 3, PLAIN);
                pen.put_searched(&bytes.iter().map(letter).collect::<String>(), GOOD, search);
            }
            pen.draw(area, line, buffer);
        }
        self.cursor.at - self.cursor.top
    }

    fn lay_out(&mut self, columns: usize, per_row: usize) {
        self.rows.clear();
        for (number, item) in self.items.iter().enumerate() {
            let mut add = |start: usize, end: usize| self.rows.push((number as u32, start as u32..end as u32));
            let length = item.content.len();
            match item.form {
                Form::Text(_) => break_lines(&String::from_utf8_lossy(&item.content), columns, add),
                Form::Hex(most) => {
                    (0..length).step_by(per_row).take(most).for_each(|start| add(start, length.min(start + per_row)))
                }
            }
        }
    }
}

/// At line ends, and wherever a row is full: after its last word, if that wastes little of the row.
fn break_lines(text: &str, columns: usize, mut add: impl FnMut(usize, usize)) {
    let (mut start, mut used) = (0, 0);
    for (offset, character) in text.char_indices() {
        let width = match character {
            '\n' => {
                add(start, start + text[start..offset].trim_end_matches('\r').len());
                (start, used) = (offset + 1, 0);
                continue;
            }
            ' '..='~' => 1,
            // The selector that makes the character before it a wide emoji.
            '\u{fe0f}' => 1,
            _ => text::printable(character.encode_utf8(&mut [0; 4])).width(),
        };
        if used + width > columns {
            let word = text[start..offset].bytes().rev().take_while(u8::is_ascii_graphic).count();
            let follows_space = text[start..offset - word].ends_with(' ');
            let carried = if follows_space && character != ' ' && word <= columns / 4 { word } else { 0 };
            add(start, offset - carried);
            (start, used) = (offset - carried, carried);
        }
        used += width;
    }
    add(start, text.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_keep_every_character() {
        let (text, mut rows) = ("the connection was refused by 0123456789abcdef0123456789", Vec::new());
        break_lines(text, 22, |start, end| rows.push(&text[start..end]));
        assert_eq!(rows, ["the connection was ", "refused by 0123456789a", "bcdef0123456789"]);
    }
}
