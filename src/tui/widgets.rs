//! Small drawing helpers that the screens share: borders, the selection bar and wrapped paragraphs.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    style::{Color, Modifier},
    widgets::{Block, BorderType, Widget},
};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    layout::take_top,
    styled_line::LineBuilder,
    theme::{ACCENT, BOLD, DIM, PLAIN, REVERSED, StyledText},
};
use crate::model::text::{self, Width};

/// The most columns of one paragraph that are shown. Captured text can be of any length.
const MAX_PARAGRAPH_COLUMNS: usize = 2000;

/// Whether a pane is the one that receives the keys.
#[derive(Clone, Copy)]
pub(super) enum Focus {
    Focused,
    Unfocused,
}

impl Focus {
    pub(super) fn when(has_focus: bool) -> Self {
        if has_focus { Self::Focused } else { Self::Unfocused }
    }
}

/// Highlights the selected row of `area`: as a bar in a focused pane, and with an underline in any other.
pub(super) fn draw_selection(area: Rect, row: usize, focus: Focus, buffer: &mut Buffer) {
    let line = Rect { y: area.y + row as u16, height: 1, ..area }.intersection(area);
    let style = match focus {
        Focus::Focused => REVERSED.fg(Color::Reset).remove_modifier(Modifier::DIM),
        Focus::Unfocused => PLAIN.add_modifier(Modifier::UNDERLINED),
    };
    buffer.set_style(line, style);
}

/// Draws a border with a title around `area`, and returns the area inside the border.
pub(super) fn draw_border(title: &str, focus: Focus, area: Rect, buffer: &mut Buffer) -> Rect {
    let style = match focus {
        Focus::Focused => ACCENT,
        Focus::Unfocused => DIM,
    };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(style);
    let inside = block.inner(area);
    block.render(area, buffer);

    // Two corners and two spaces surround the title.
    let title = format!(" {} ", text::clip(title, usize::from(area.width).saturating_sub(4)));
    let title_area = area.inner(Margin::new(1, 0));
    LineBuilder::new(title_area.width).text(&title, BOLD.remove_modifier(Modifier::DIM)).draw(title_area, 0, buffer);
    inside
}

/// Draws wrapped paragraphs in at most `max_rows` rows, and removes those rows from the top of `area`.
pub(super) fn draw_paragraphs(paragraphs: &[StyledText], max_rows: u16, area: &mut Rect, buffer: &mut Buffer) {
    let width = area.width;
    let mut rows = 0;
    for paragraph in paragraphs {
        for line in wrap(&paragraph.text, width) {
            if rows == max_rows {
                return;
            }
            LineBuilder::new(width).column(&line, width.into(), paragraph.style).draw(take_top(area, 1), 0, buffer);
            rows += 1;
        }
    }
}

/// Draws paragraphs, with a margin, in an area that has nothing else to show.
pub(super) fn draw_placeholder(paragraphs: &[StyledText], area: Rect, buffer: &mut Buffer) {
    draw_paragraphs(paragraphs, area.height, &mut area.inner(Margin::new(2, 1)), buffer);
}

/// Breaks prose at spaces into lines of at most `width` columns. A word, such as a path, is broken only if it is
/// wider than a line.
pub(super) fn wrap(prose: &str, width: u16) -> Vec<String> {
    let width = usize::from(width);
    let mut lines: Vec<String> = Vec::new();
    for word in text::clip(prose, MAX_PARAGRAPH_COLUMNS).split(' ') {
        if let Some(line) = lines.last_mut()
            && line.width() + 1 + word.width() <= width
        {
            line.push(' ');
            line.push_str(word);
            continue;
        }

        let mut line = String::new();
        for grapheme in word.graphemes(true) {
            if !line.is_empty() && line.width() + grapheme.width() > width {
                lines.push(std::mem::take(&mut line));
            }
            line += grapheme;
        }
        lines.push(line);
    }
    lines
}
