//! A line being typed, with its history and completions.

use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    key_bindings::{Typing, Way},
    theme::{ACCENT, ALARM, BAD, BOLD, DIM, PLAIN, Pen},
};
use crate::{
    model::{
        Dir, Kind, RecordId,
        text::{self, Width},
    },
    query::{Query, QueryError, QueryField, RecordState, quote},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Filter,
    Search,
    Comment(RecordId),
    /// In the format at that position.
    Export(usize),
    Break,
}

impl Purpose {
    pub(super) fn takes_query(self) -> bool {
        matches!(self, Self::Filter | Self::Break)
    }

    /// What it is called, and what to say while there is nothing to correct or complete.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Filter => ("filter", "such as  name:Turn*  ..cardId=101334020  is:failed  not dir:up"),
            Self::Search => ("search", "keys and values, in any letter case; then n and N"),
            Self::Comment(_) => ("comment", "stored with the record; empty removes it"),
            Self::Export(_) => ("export to", "a file or folder; secrets are scrubbed"),
            Self::Break => ("break on", "a query, such as  name:PlayActions dir:down ; empty holds nothing"),
        }
    }
}

pub(super) struct Prompt {
    pub(super) purpose: Purpose,
    pub(super) text: String,
    /// What it started with, to go back to.
    pub(super) before: String,
    caret: usize,
    /// Oldest first, and then what was being typed.
    history: Vec<String>,
    recalled: usize,
    /// What Tab goes through, where they start, and which one is in the line.
    offers: Vec<String>,
    word: usize,
    offered: Option<usize>,
    pub(super) error: Option<QueryError>,
}

impl Prompt {
    pub(super) fn new(purpose: Purpose, text: String, history: &[String]) -> Self {
        Self {
            purpose,
            caret: text.len(),
            before: text.clone(),
            history: [history, std::slice::from_ref(&text)].concat(),
            recalled: history.len(),
            text,
            offers: Vec::new(),
            word: 0,
            offered: None,
            error: None,
        }
    }

    pub(super) fn insert(&mut self, typed: &str) {
        self.replace(self.caret, self.caret, &typed.replace(char::is_control, " "));
    }

    fn replace(&mut self, start: usize, end: usize, new: &str) {
        self.text.replace_range(start..end, new);
        (self.caret, self.offered) = (start + new.len(), None);
    }

    pub(super) fn edit(&mut self, typing: Typing) {
        let (before, after) = self.text.split_at(self.caret);
        let left = self.caret - before.graphemes(true).next_back().map_or(0, str::len);
        let right = self.caret + after.graphemes(true).next().map_or(0, str::len);
        match typing {
            Typing::Move(way) => self.move_to(if way == Way::Forward { right } else { left }),
            Typing::Jump(way) => self.move_to(if way == Way::Forward { self.text.len() } else { 0 }),
            Typing::Erase(Way::Backward) => self.replace(left, self.caret, ""),
            Typing::Erase(Way::Forward) => self.replace(self.caret, right, ""),
            Typing::EraseWord => self.replace(before.trim_end().rfind(' ').map_or(0, |gap| gap + 1), self.caret, ""),
            Typing::EraseLine => self.replace(0, self.caret, ""),
            Typing::Recall(way) => {
                self.history[self.recalled].clone_from(&self.text);
                let next = self.recalled.saturating_add_signed(if way == Way::Forward { 1 } else { -1 });
                self.recalled = next.min(self.history.len() - 1);
                self.replace(0, self.text.len(), &self.history[self.recalled].clone());
            }
            Typing::Complete if self.offers.is_empty() => {}
            Typing::Complete => {
                let next = self.offered.map_or(0, |offered| (offered + 1) % self.offers.len());
                self.replace(self.word, self.caret, &self.offers[next].clone());
                self.offered = (self.offers.len() > 1).then_some(next);
            }
        }
    }

    pub(super) fn withdraw_offers(&mut self) {
        self.offers.clear();
    }

    fn move_to(&mut self, caret: usize) {
        (self.caret, self.offered) = (caret, None);
    }

    /// Finds mistakes and completions in a query, given the names seen. Without a mistake, gives what to show.
    pub(super) fn check<'a>(&mut self, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
        if self.offered.is_none() {
            self.word = self.text[..self.caret].rfind([' ', '(']).map_or(0, |gap| gap + 1);
            self.offers = completions(&self.text[self.word..self.caret], names.clone());
        }
        self.error = self.text.parse::<Query>().err();
        // A name that is half typed shows what it may become, and not an empty list.
        let is_half_typed = !self.offers.is_empty()
            && self.text[self.word..].starts_with("name:")
            && self.caret == self.text.len()
            && !names.any(|name| name_term(name).eq_ignore_ascii_case(&self.text[self.word..]));
        self.error.is_none().then(|| format!("{}{}", self.text, if is_half_typed { "*" } else { "" }))
    }

    /// A row of advice, and the line under it. Gives where the caret is.
    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer) -> Position {
        let (label, advice) = self.purpose.words();
        let mut pen = Pen::new(area.width);
        match &self.error {
            _ if !self.offers.is_empty() => {
                pen.put(" Tab ", BOLD);
                for offer in self.offers.iter().skip(self.offered.unwrap_or_default()) {
                    pen.gap(1).put(offer, ACCENT).gap(1);
                }
                &mut pen
            }
            Some(error) => pen.gap(1).put(&error.message, BAD),
            None => pen.gap(1).put(advice, DIM),
        };
        pen.draw(area, 0, buffer);

        let mut pen = Pen::new(area.width);
        pen.gap(1).put(label, BOLD).put(": ", ACCENT);
        let (mut start, mut used) = (self.caret, 0);
        for (offset, cluster) in self.text[..self.caret].grapheme_indices(true).rev() {
            let width = text::printable(cluster).width();
            if used + width + 2 > pen.room() {
                break;
            }
            (start, used) = (offset, used + width);
        }
        let caret = Position::new(area.right() - pen.room() as u16 + used as u16, area.y + 1);
        let mistake = self.error.as_ref().map_or(self.text.len(), |error| error.offset.max(start));
        pen.put(&self.text[start..mistake], PLAIN).put(&self.text[mistake..], ALARM).draw(area, 1, buffer);
        caret
    }
}

/// A name as a query's term. Slashes and dots need no quotes there.
pub(super) fn name_term(name: &str) -> String {
    let plain = name.replace(['/', '.'], "_");
    format!("name:{}", if quote(&plain) == plain { name.into() } else { quote(name) })
}

fn completions<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let word = word.to_lowercase();
    let (field, start) = word.split_once(':').map_or((None, &*word), |(field, start)| (Some(field), start));
    let fits = |value: &&str| value.to_lowercase().starts_with(start.trim_start_matches('"'));
    let terms = |values: &[&str]| {
        values.iter().copied().filter(fits).map(|value| format!("{}:{value}", field.unwrap_or_default())).collect()
    };
    let mut offers: Vec<String> = match field.map(str::parse) {
        None if word.is_empty() => Vec::new(),
        None => {
            let fields = QueryField::NAMES.iter().map(|(name, _)| *name).filter(fits).map(|name| format!("{name}:"));
            fields.chain(names.filter(fits).map(name_term)).collect()
        }
        Some(Ok(QueryField::Name)) => names.filter(fits).map(name_term).collect(),
        Some(Ok(QueryField::Is)) => terms(&RecordState::NAMES.map(|(name, _)| name)),
        Some(Ok(QueryField::Kind)) => terms(&Kind::ALL.map(Kind::as_str)),
        Some(Ok(QueryField::Dir)) => terms(&Dir::BOTH.map(Dir::as_str)),
        Some(_) => Vec::new(),
    };
    offers.retain(|offer| offer.to_lowercase() != word);
    offers
}
