//! A list in a box over the screen: the keys, the findings or the export formats.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Rect},
    style::Style,
    widgets::{Clear, Widget},
};

use super::{
    cursor::{Cursor, Motion},
    key_bindings::{BINDINGS, Scope},
    theme::{self, ACCENT, BAD, BOLD, DIM, PLAIN, Pen},
};
use crate::model::{Finding, RecordId};

const LABEL: usize = 20;

/// How many lines of evidence a finding shows; `shadowtap check` prints more.
const DETAILS: usize = 8;

pub(super) struct Menu {
    title: &'static str,
    entries: Vec<Entry>,
    /// An entry, and a line of its text.
    rows: Vec<(usize, String)>,
    pub(super) cursor: Cursor,
}

pub(super) struct Entry {
    pub(super) label: (String, Style),
    pub(super) text: String,
    pub(super) choice: Option<Choice>,
}

/// What Enter on an entry does.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Record(RecordId),
    /// By its position among all export formats.
    Format(usize),
}

impl Menu {
    pub(super) fn new(title: &'static str, entries: Vec<Entry>) -> Self {
        let rows = entries.iter().map(|entry| entry.text.clone()).enumerate().collect();
        Self { title, entries, rows, cursor: Cursor::default() }
    }

    /// Every key, those of the current screen first.
    pub(super) fn of_keys(current: Scope) -> Self {
        let entry = |label, style, text: &str| Entry { label: (label, style), text: text.into(), choice: None };
        let mut scopes = Scope::TITLES;
        scopes.sort_by_key(|(scope, _)| (*scope != current, *scope != Scope::Everywhere));
        let mut entries = Vec::new();
        for (scope, title) in scopes {
            entries.push(entry(title.into(), BOLD, ""));
            let bindings = BINDINGS.iter().filter(|binding| binding.scope == scope);
            entries.extend(bindings.map(|binding| entry(format!("  {}", binding.keys), ACCENT, binding.help)));
        }
        Self::new("Keys", entries)
    }

    /// Each with its evidence, which leads to records of its own.
    pub(super) fn of_findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut entries = Vec::new();
        for finding in findings {
            let first = finding.records.first().map(|cited| cited.id);
            let mut add = |label, style, text, target: Option<RecordId>| {
                entries.push(Entry { label: (label, style), text, choice: target.or(first).map(Choice::Record) })
            };
            let times = if finding.count > 1 { format!(" ({} times)", finding.count) } else { String::new() };
            add(finding.rule.to_string(), BAD, finding.message.clone() + &times, None);
            for detail in finding.details.iter().take(DETAILS) {
                add(
                    format!("  {}", detail.label),
                    DIM,
                    detail.text.clone(),
                    detail.records.first().map(|cited| cited.id),
                );
            }
            finding.help.into_iter().for_each(|help| add("  help".into(), DIM, help.into(), None));
        }
        Self::new("Findings · Enter jumps", entries)
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn go(&mut self, motion: Motion) {
        // With nothing to choose, the first key scrolls already.
        if let (Motion::Rows(by) | Motion::HalfPages(by), false) = (motion, self.has_choices()) {
            self.cursor.at = self.cursor.top + if by > 0 { usize::from(self.cursor.area.height.max(1)) - 1 } else { 0 };
        }
        self.cursor.go(motion, self.rows.len());
        self.cursor.show(self.cursor.area, self.rows.len());
    }

    fn has_choices(&self) -> bool {
        self.entries.iter().any(|entry| entry.choice.is_some())
    }

    pub(super) fn choice(&self) -> Option<Choice> {
        self.entries[self.rows.get(self.cursor.at)?.0].choice
    }

    pub(super) fn draw(&mut self, screen: Rect, buffer: &mut Buffer) {
        let width = screen.width.min(104);
        if self.cursor.area.width + 2 != width {
            let room = width.saturating_sub(LABEL as u16 + 4);
            let lines = self.entries.iter().map(|entry| theme::wrap(&entry.text, room)).enumerate();
            self.rows = lines.flat_map(|(entry, lines)| lines.into_iter().map(move |line| (entry, line))).collect();
        }
        let height = (self.rows.len() + 2).min(screen.height.into()) as u16;
        let area = screen.centered(Constraint::Length(width), Constraint::Length(height));
        Clear.render(area, buffer);
        let more = if self.rows.len() + 2 > height.into() { " · j and k scroll" } else { "" };
        let inside = theme::frame(&format!("{}{more} · Esc closes", self.title), true, area, buffer);
        for (line, row) in self.cursor.show(inside, self.rows.len()).enumerate() {
            let (entry, text) = &self.rows[row];
            let (label, style) = &self.entries[*entry].label;
            let label = if row > 0 && self.rows[row - 1].0 == *entry { "" } else { label };
            Pen::new(inside.width).gap(1).column(label, LABEL, *style).put(text, PLAIN).draw(inside, line, buffer);
        }
        if self.has_choices() {
            theme::select(inside, self.cursor.at - self.cursor.top, true, buffer);
        }
    }
}
