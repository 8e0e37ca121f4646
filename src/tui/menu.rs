//! A list in a box over the screen: the keys, the findings or the export formats.

use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Position, Rect},
    widgets::{Clear, Widget},
};

use super::{
    cursor::{Click, Cursor, Motion},
    key_bindings::{KeyScope, bindings_in},
    styled_line::LineBuilder,
    theme::{ACCENT, BOLD, DIM, ERROR, PLAIN, StyledText},
    widgets::{Focus, draw_border, draw_selection, wrap},
};
use crate::model::{Finding, RecordId};

const MAX_MENU_WIDTH: u16 = 104;
const LABEL_WIDTH: usize = 20;

/// The rows, and the columns, that the two borders of the box take.
const BORDERS: u16 = 2;

/// How many lines of evidence a finding shows. `shadowtap check` prints more.
const MAX_FINDING_DETAILS: usize = 8;

/// A scrollable list of labelled entries, some of which can be chosen with Enter.
pub(super) struct Menu {
    title: &'static str,
    entries: Vec<MenuEntry>,
    rows: Vec<MenuRow>,
    cursor: Cursor,
}

/// One entry of a [`Menu`]. Its text is wrapped over as many rows as it needs.
pub(super) struct MenuEntry {
    pub(super) label: StyledText,
    pub(super) text: String,
    pub(super) choice: Option<MenuChoice>,
}

/// What Enter on a menu entry does.
#[derive(Clone, Copy)]
pub(super) enum MenuChoice {
    /// Jumps to this record.
    Record(RecordId),
    /// Exports in the format at this position among all export formats.
    ExportFormat(usize),
}

/// One line of an entry's wrapped text.
struct MenuRow {
    entry: usize,
    text: String,
}

impl Menu {
    pub(super) fn new(title: &'static str, entries: Vec<MenuEntry>) -> Self {
        let rows = entries.iter().enumerate().map(|(index, entry)| MenuRow { entry: index, text: entry.text.clone() });
        Self { title, rows: rows.collect(), entries, cursor: Cursor::default() }
    }

    /// Makes the list of every key, with those of the `current` screen first.
    pub(super) fn of_keys(current: KeyScope) -> Self {
        let mut scopes = KeyScope::TITLES;
        scopes.sort_by_key(|(scope, _)| (*scope != current, *scope != KeyScope::Everywhere));

        let mut entries = Vec::new();
        for (scope, title) in scopes {
            entries.push(MenuEntry { label: StyledText::new(title, BOLD), text: String::new(), choice: None });
            for binding in bindings_in(scope) {
                let label = StyledText::new(format!("  {}", binding.keys), ACCENT);
                entries.push(MenuEntry { label, text: binding.help.into(), choice: None });
            }
        }
        Self::new("Keys", entries)
    }

    /// Makes the list of findings. Each is followed by its evidence, which may lead to other records than it does,
    /// and then by its effects.
    pub(super) fn of_findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut entries = Vec::new();
        let faults = findings.flat_map(|cause| cause.with_effects().enumerate());
        for (position, finding) in faults {
            let choice = finding.records.first().map(|cited| MenuChoice::Record(cited.id));
            let mut text = finding.message.clone();
            if finding.count > 1 {
                text += &format!(" ({} times)", finding.count);
            }
            let label = if position == 0 { finding.rule.to_string() } else { format!("└ {}", finding.rule) };
            entries.push(MenuEntry { label: StyledText::new(label, ERROR), text, choice });

            for detail in finding.details.iter().take(MAX_FINDING_DETAILS) {
                entries.push(MenuEntry {
                    label: StyledText::new(format!("  {}", detail.label), DIM),
                    text: detail.text.clone(),
                    choice: detail.records.first().map(|cited| MenuChoice::Record(cited.id)).or(choice),
                });
            }
            if let Some(help) = finding.help {
                entries.push(MenuEntry { label: StyledText::new("  help", DIM), text: help.into(), choice });
            }
        }
        Self::new("Findings · Enter jumps", entries)
    }

    pub(super) fn move_by(&mut self, motion: Motion) {
        // A menu with nothing to choose shows no selection, so the first key must scroll already.
        if !self.has_choices()
            && let Motion::Rows(count) | Motion::HalfPages(count) = motion
        {
            let last_screen_row = usize::from(self.cursor.area.height.max(1)) - 1;
            self.cursor.selected = self.cursor.top + if count > 0 { last_screen_row } else { 0 };
        }
        self.cursor.move_by(motion, self.rows.len());
        self.cursor.scroll_into_view(self.cursor.area, self.rows.len());
    }

    /// Selects the row under the mouse.
    pub(super) fn click(&mut self, position: Position) -> Click {
        self.cursor.click(position, self.rows.len())
    }

    /// Returns what Enter does on the selected entry, or `None` if it does nothing.
    pub(super) fn selected_choice(&self) -> Option<MenuChoice> {
        let row = self.rows.get(self.cursor.selected)?;
        self.entries[row.entry].choice
    }

    /// Draws the menu in the middle of `screen`.
    pub(super) fn draw(&mut self, screen: Rect, buffer: &mut Buffer) {
        let width = screen.width.min(MAX_MENU_WIDTH);
        if self.cursor.area.width + BORDERS != width {
            // The label has a space on each side.
            self.wrap_entries(width.saturating_sub(BORDERS + LABEL_WIDTH as u16 + 2));
        }

        let full_height = self.rows.len() + usize::from(BORDERS);
        let height = full_height.min(screen.height.into()) as u16;
        let area = screen.centered(Constraint::Length(width), Constraint::Length(height));
        Clear.render(area, buffer);
        let scroll_hint = if full_height > height.into() { " · j and k scroll" } else { "" };
        let inside = draw_border(&format!("{}{scroll_hint} · Esc closes", self.title), Focus::Focused, area, buffer);

        for (screen_row, index) in self.cursor.scroll_into_view(inside, self.rows.len()).enumerate() {
            let row = &self.rows[index];
            let label = &self.entries[row.entry].label;
            let is_continuation = index > 0 && self.rows[index - 1].entry == row.entry;
            let label_text = if is_continuation { "" } else { &label.text };

            let mut line = LineBuilder::new(inside.width);
            line.spaces(1).column(label_text, LABEL_WIDTH, label.style).text(&row.text, PLAIN);
            line.draw(inside, screen_row, buffer);
        }
        if self.has_choices() {
            draw_selection(inside, self.cursor.screen_row(), Focus::Focused, buffer);
        }
    }

    fn has_choices(&self) -> bool {
        self.entries.iter().any(|entry| entry.choice.is_some())
    }

    fn wrap_entries(&mut self, text_width: u16) {
        self.rows.clear();
        for (index, entry) in self.entries.iter().enumerate() {
            for text in wrap(&entry.text, text_width) {
                self.rows.push(MenuRow { entry: index, text });
            }
        }
    }
}
