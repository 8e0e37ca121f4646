//! A one-line text prompt at the bottom of the screen, with a history and tab completion.

use std::ops::Range;

use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    key_bindings::LineEdit,
    query_completion::{completions, name_term},
    styled_line::LineBuilder,
    theme::{ACCENT, ALARM, BOLD, DIM, ERROR, PLAIN},
};
use crate::{
    model::{
        RecordId,
        text::{self, Width},
    },
    query::{Query, QueryError},
    view::ListDirection,
};

/// The rows that a prompt takes: one of advice, and one for the text.
pub(super) const PROMPT_ROWS: u16 = 2;

/// The columns that stay free to the right of the caret when long text scrolls.
const CARET_MARGIN: usize = 2;

/// What a prompt asks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PromptKind {
    Filter,
    Search,
    /// A comment on this record.
    Comment(RecordId),
    /// Where to export, in the format at this position among all export formats.
    ExportPath(usize),
    ReportPath,
    Breakpoint,
}

impl PromptKind {
    /// Returns whether the text is in the query language, and so is checked, completed and kept in the history.
    pub(super) fn takes_query(self) -> bool {
        matches!(self, Self::Filter | Self::Breakpoint)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Search => "search",
            Self::Comment(_) => "comment",
            Self::ExportPath(_) => "export to",
            Self::ReportPath => "report to",
            Self::Breakpoint => "break on",
        }
    }

    /// Returns the advice that shows while there is nothing to correct or complete.
    fn advice(self) -> &'static str {
        match self {
            Self::Filter => "such as  name:Turn*  ..cardId=101334020  is:failed  not dir:up",
            Self::Search => "keys and values, in any letter case; then n and N",
            Self::Comment(_) => "stored with the record; empty removes it",
            Self::ExportPath(_) => "a file or folder; secrets are scrubbed",
            Self::ReportPath => "one HTML page with the findings, battles and calls; secrets are scrubbed",
            Self::Breakpoint => "a query, such as  name:PlayActions dir:down ; empty holds nothing",
        }
    }
}

/// A line of text that is being typed.
pub(super) struct Prompt {
    pub(super) kind: PromptKind,
    pub(super) text: String,
    /// The text that the prompt opened with, which cancelling goes back to.
    pub(super) initial_text: String,
    /// The byte offset of the caret in `text`.
    caret: usize,
    /// Earlier entries, oldest first, and last of all the text that was being typed.
    history: Vec<String>,
    history_position: usize,
    /// The terms that Tab goes through for the word before the caret.
    completions: Vec<String>,
    /// The byte offset at which the word that is being completed starts.
    word_start: usize,
    /// The position in `completions` of the one that Tab put in the text, while Tab can still replace it.
    inserted_completion: Option<usize>,
    error: Option<QueryError>,
}

impl Prompt {
    pub(super) fn new(kind: PromptKind, text: String, earlier_entries: &[String]) -> Self {
        let mut history = earlier_entries.to_vec();
        history.push(text.clone());
        Self {
            kind,
            initial_text: text.clone(),
            caret: text.len(),
            text,
            history,
            history_position: earlier_entries.len(),
            completions: Vec::new(),
            word_start: 0,
            inserted_completion: None,
            error: None,
        }
    }

    /// Inserts text at the caret, with a space for each control character.
    pub(super) fn insert(&mut self, typed: &str) {
        self.replace(self.caret..self.caret, &typed.replace(char::is_control, " "));
    }

    pub(super) fn edit(&mut self, edit: LineEdit) {
        let (before, after) = self.text.split_at(self.caret);
        let previous = self.caret - before.graphemes(true).next_back().map_or(0, str::len);
        let next = self.caret + after.graphemes(true).next().map_or(0, str::len);
        match edit {
            LineEdit::Move(ListDirection::Backward) => self.move_caret(previous),
            LineEdit::Move(ListDirection::Forward) => self.move_caret(next),
            LineEdit::Jump(ListDirection::Backward) => self.move_caret(0),
            LineEdit::Jump(ListDirection::Forward) => self.move_caret(self.text.len()),
            LineEdit::Erase(ListDirection::Backward) => self.replace(previous..self.caret, ""),
            LineEdit::Erase(ListDirection::Forward) => self.replace(self.caret..next, ""),
            LineEdit::EraseWord => {
                let word_start = before.trim_end().rfind(' ').map_or(0, |space| space + 1);
                self.replace(word_start..self.caret, "");
            }
            LineEdit::EraseToStart => self.replace(0..self.caret, ""),
            LineEdit::Recall(direction) => self.recall(direction),
            LineEdit::Complete => self.insert_next_completion(),
        }
    }

    /// Returns whether the last [`Self::check_query`] found that the text does not parse.
    pub(super) fn has_error(&self) -> bool {
        self.error.is_some()
    }

    pub(super) fn hide_completions(&mut self) {
        self.completions.clear();
    }

    /// Parses the text as a query, and finds completions among the record `names` seen. Returns the query to preview
    /// in the list, or `None` if the text does not parse.
    pub(super) fn check_query<'a>(&mut self, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
        if self.inserted_completion.is_none() {
            self.word_start = self.text[..self.caret].rfind([' ', '(']).map_or(0, |separator| separator + 1);
            self.completions = completions(&self.text[self.word_start..self.caret], names.clone());
        }
        self.error = self.text.parse::<Query>().err();
        if self.error.is_some() {
            return None;
        }

        // A name that is half typed previews what it may become, and not an empty list.
        let word = &self.text[self.word_start..];
        let is_half_typed_name = !self.completions.is_empty()
            && word.starts_with("name:")
            && self.caret == self.text.len()
            && !names.any(|name| name_term(name).eq_ignore_ascii_case(word));
        Some(if is_half_typed_name { format!("{}*", self.text) } else { self.text.clone() })
    }

    /// Draws a row of advice and, under it, the text. Returns the screen position of the caret.
    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer) -> Position {
        self.advice_line(area.width).draw(area, 0, buffer);

        let mut line = LineBuilder::new(area.width);
        line.spaces(1).text(self.kind.label(), BOLD).text(": ", ACCENT);

        // Text that is too long scrolls, so that the caret stays on the screen.
        let mut start = self.caret;
        let mut caret_column = 0;
        for (offset, grapheme) in self.text[..self.caret].grapheme_indices(true).rev() {
            let width = text::printable(grapheme).width();
            if caret_column + width + CARET_MARGIN > line.remaining() {
                break;
            }
            start = offset;
            caret_column += width;
        }
        let caret = Position::new(area.right() - line.remaining() as u16 + caret_column as u16, area.y + 1);

        let error_start = self.error.as_ref().map_or(self.text.len(), |error| error.offset.max(start));
        line.text(&self.text[start..error_start], PLAIN).text(&self.text[error_start..], ALARM);
        line.draw(area, 1, buffer);
        caret
    }

    /// Builds the row above the text: the completions, or else the error, or else general advice.
    fn advice_line(&self, width: u16) -> LineBuilder {
        let mut line = LineBuilder::new(width);
        if !self.completions.is_empty() {
            line.text(" Tab ", BOLD);
            for completion in self.completions.iter().skip(self.inserted_completion.unwrap_or_default()) {
                line.spaces(1).text(completion, ACCENT).spaces(1);
            }
        } else if let Some(error) = &self.error {
            line.spaces(1).text(&error.message, ERROR);
        } else {
            line.spaces(1).text(self.kind.advice(), DIM);
        }
        line
    }

    fn move_caret(&mut self, caret: usize) {
        self.caret = caret;
        self.inserted_completion = None;
    }

    fn replace(&mut self, range: Range<usize>, replacement: &str) {
        self.move_caret(range.start + replacement.len());
        self.text.replace_range(range, replacement);
    }

    /// Replaces the text with the neighbouring entry of the history. Edits stay with the entry that they were made to.
    fn recall(&mut self, direction: ListDirection) {
        self.history[self.history_position].clone_from(&self.text);
        let position = self.history_position.saturating_add_signed(direction.offset());
        self.history_position = position.min(self.history.len() - 1);

        let entry = self.history[self.history_position].clone();
        self.replace(0..self.text.len(), &entry);
    }

    fn insert_next_completion(&mut self) {
        if self.completions.is_empty() {
            return;
        }
        let position = self.inserted_completion.map_or(0, |position| (position + 1) % self.completions.len());
        let completion = self.completions[position].clone();
        self.replace(self.word_start..self.caret, &completion);
        if self.completions.len() > 1 {
            self.inserted_completion = Some(position);
        }
    }
}
