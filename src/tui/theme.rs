//! The inspector's text styles.
//!
//! Colours are the terminal's own sixteen and never a background, so they suit light and dark themes. Cyan and green
//! are never bold, which many terminals draw too pale on white. No information is given by colour alone.

use ratatui::style::{Color, Modifier, Style};

use crate::model::Dir;

pub(super) const PLAIN: Style = Style::new();
pub(super) const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub(super) const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const ACCENT: Style = Style::new().fg(Color::Cyan);
pub(super) const SUCCESS: Style = Style::new().fg(Color::Green);
pub(super) const ERROR: Style = BOLD.fg(Color::Red);
pub(super) const JSON_NUMBER: Style = Style::new().fg(Color::Magenta);
pub(super) const JSON_STRING: Style = Style::new().fg(Color::Green);
pub(super) const REVERSED: Style = Style::new().add_modifier(Modifier::REVERSED);
pub(super) const SEARCH_MATCH: Style = ERROR.add_modifier(Modifier::UNDERLINED);

/// The style of what deserves a look but is no error, such as a mark or an edited message.
pub(super) const NOTICE: Style = BOLD.fg(Color::Magenta);

/// The style of text that was not captured: a comment, or the game's explanation of a value.
pub(super) const ANNOTATION: Style = Style::new().add_modifier(Modifier::ITALIC);

/// The style of what the user must not miss, such as a question or a loss of data.
pub(super) const ALARM: Style = ERROR.add_modifier(Modifier::REVERSED);

/// Returns the style that tells messages of the client from those of the server.
pub(super) fn direction_style(dir: Dir) -> Style {
    match dir {
        Dir::Up => ACCENT,
        Dir::Down => SUCCESS,
    }
}

/// A piece of text with the style to draw it in.
#[derive(Clone)]
pub(super) struct StyledText {
    pub(super) text: String,
    pub(super) style: Style,
}

impl StyledText {
    pub(super) fn new(text: impl Into<String>, style: Style) -> Self {
        Self { text: text.into(), style }
    }
}
