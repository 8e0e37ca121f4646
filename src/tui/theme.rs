//! Styles, and what every pane draws with.
//!
//! Colours are the terminal's own sixteen and never a background, so they suit light and dark themes.
//! Cyan and green are never bold, which many terminals draw too pale for white. Nothing is told by colour alone.

use std::num::NonZeroU16;

use ratatui::{
    buffer::{Buffer, CellDiffOption, CellWidth},
    layout::{Margin, Rect},
    style::{Color, Modifier, Style},
    text::Span,
    widgets::{Block, BorderType, Widget},
};
use regex::bytes::Regex;
use unicode_segmentation::UnicodeSegmentation;

use crate::model::{
    Dir,
    text::{self, Width},
};

pub(super) const PLAIN: Style = Style::new();
pub(super) const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub(super) const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const ACCENT: Style = Style::new().fg(Color::Cyan);
pub(super) const GOOD: Style = Style::new().fg(Color::Green);
pub(super) const BAD: Style = BOLD.fg(Color::Red);
pub(super) const ODD: Style = BOLD.fg(Color::Magenta);
pub(super) const NUMBER: Style = Style::new().fg(Color::Magenta);
pub(super) const MEANING: Style = Style::new().add_modifier(Modifier::ITALIC);
pub(super) const CHOSEN: Style = Style::new().add_modifier(Modifier::REVERSED);
pub(super) const ALARM: Style = BAD.add_modifier(Modifier::REVERSED);
const FOUND: Style = BOLD.fg(Color::Red).add_modifier(Modifier::UNDERLINED);

pub(super) fn of_dir(dir: Dir) -> Style {
    if dir == Dir::Up { ACCENT } else { GOOD }
}

/// A line being filled from the left. All text reaches the screen through one, and so is made printable.
pub(super) struct Pen {
    spans: Vec<Span<'static>>,
    room: usize,
}

impl Pen {
    pub(super) fn new(width: u16) -> Self {
        Self { spans: Vec::new(), room: width.into() }
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    pub(super) fn put(&mut self, text: &str, style: Style) -> &mut Self {
        self.push(text::clip(text, self.room), style)
    }

    /// Exactly that wide, then a space.
    pub(super) fn column(&mut self, text: &str, width: usize, style: Style) -> &mut Self {
        self.push(text::pad(text, width.min(self.room)), style).gap(1)
    }

    pub(super) fn gap(&mut self, width: usize) -> &mut Self {
        self.push(" ".repeat(width.min(self.room)), PLAIN)
    }

    /// At the end of the line.
    pub(super) fn right(&mut self, text: &str, style: Style) -> &mut Self {
        let text = text::clip(text, self.room);
        self.gap(self.room.saturating_sub(text.width())).push(text, style)
    }

    /// As [`Self::put`], with what a search found standing out.
    pub(super) fn put_searched(&mut self, text: &str, style: Style, search: Option<&Regex>) -> &mut Self {
        let (shown, mut from) = (text::clip(text, self.room), 0);
        for found in search.iter().flat_map(|search| search.find_iter(shown.as_bytes())) {
            self.push(shown[from..found.start()].into(), style).push(shown[found.range()].into(), FOUND);
            from = found.end();
        }
        self.push(shown[from..].into(), style)
    }

    fn push(&mut self, text: String, style: Style) -> &mut Self {
        self.room = self.room.saturating_sub(text.width());
        self.spans.push(Span::styled(text, style));
        self
    }

    /// On that row of `area`, if it has one.
    pub(super) fn draw(&mut self, area: Rect, row: usize, buffer: &mut Buffer) {
        let (spans, mut x) = (std::mem::take(&mut self.spans), area.x);
        let clusters = spans.iter().flat_map(|span| span.content.graphemes(true).map(|cluster| (cluster, span.style)));
        for (cluster, style) in clusters.take_while(|_| row < area.height.into()) {
            let Some(width) = NonZeroU16::new(cluster.width() as u16) else { continue };
            let (y, end) = (area.y + row as u16, x + width.get());
            if end > area.right() {
                break;
            }
            // ratatui counts the voicing mark of a half-width kana twice.
            let is_miscounted = cluster.cell_width() != width.get();
            let option = if is_miscounted { CellDiffOption::ForcedWidth(width) } else { CellDiffOption::None };
            buffer[(x, y)].set_symbol(cluster).set_style(style).set_diff_option(option);
            (x + 1..end).for_each(|hidden| buffer[(hidden, y)].reset());
            x = end;
        }
    }
}

/// Shows where the cursor is: as a bar in the pane that has the keys, and fainter in another.
pub(super) fn select(area: Rect, row: usize, has_focus: bool, buffer: &mut Buffer) {
    let line = Rect { y: area.y + row as u16, height: 1, ..area }.intersection(area);
    let bar = CHOSEN.fg(Color::Reset).remove_modifier(Modifier::DIM);
    buffer.set_style(line, if has_focus { bar } else { PLAIN.add_modifier(Modifier::UNDERLINED) });
}

/// Draws a border with a title, and gives what is inside.
pub(super) fn frame(title: &str, has_focus: bool, area: Rect, buffer: &mut Buffer) -> Rect {
    let title = format!(" {} ", text::clip(title, usize::from(area.width).saturating_sub(4)));
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(if has_focus { ACCENT } else { DIM });
    let (inside, top) = (block.inner(area), area.inner(Margin::new(1, 0)));
    block.render(area, buffer);
    Pen::new(top.width).put(&title, BOLD.remove_modifier(Modifier::DIM)).draw(top, 0, buffer);
    inside
}

/// The end of `text` in at most `columns` cells: paths and ids tend to differ there.
pub(super) fn tail(text: &str, columns: usize) -> String {
    let shown = text::printable(text);
    if shown.width() <= columns {
        return shown.into();
    }
    let starts = shown.grapheme_indices(true).rev().map(|(start, _)| start);
    let start = starts.take_while(|&start| shown[start..].width() < columns).last();
    format!("…{}", &shown[start.unwrap_or(shown.len())..])
}

/// Prose in lines of at most `width` cells, broken at spaces, and within a word such as a path only if it must be.
pub(super) fn wrap(prose: &str, width: u16) -> Vec<String> {
    let (mut lines, width) = (Vec::<String>::new(), usize::from(width));
    for word in text::clip(prose, 2000).split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= width) {
            Some(line) => *line += &format!(" {word}"),
            None => {
                let mut line = String::new();
                for cluster in word.graphemes(true) {
                    if !line.is_empty() && line.width() + cluster.width() > width {
                        lines.push(std::mem::take(&mut line));
                    }
                    line += cluster;
                }
                lines.push(line);
            }
        }
    }
    lines
}

/// Takes rows off the top of `area` for these paragraphs, up to `most`.
pub(super) fn paragraphs(texts: &[(String, Style)], most: u16, area: &mut Rect, buffer: &mut Buffer) {
    let width = area.width;
    let lines = texts.iter().flat_map(|(text, style)| wrap(text, width).into_iter().map(move |line| (line, *style)));
    for (line, style) in lines.take(most.into()) {
        Pen::new(width).column(&line, width.into(), style).draw(take_top(area, 1), 0, buffer);
    }
}

pub(super) fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    (area.y, area.height) = (area.y + taken.height, area.height - taken.height);
    taken
}

pub(super) fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let height = rows.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub(super) fn take_right(area: &mut Rect, columns: u16) -> Rect {
    let width = columns.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}
