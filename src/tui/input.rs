//! Routes keys, mouse events and pasted text to the question, prompt, menu or screen that has the focus.

use anyhow::Result;
use ratatui::{
    crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind},
    layout::Position,
};

use super::{
    cursor::{Click, Motion},
    inspector::{ConfirmedAction, Inspector, TerminalRequest},
    key_bindings::{KeyAction, KeyScope, action_for, typed_character},
    prompt::{Prompt, PromptKind},
};

/// How many rows one notch of the mouse wheel moves.
const WHEEL_ROWS: isize = 3;

impl Inspector {
    /// Handles one input event. Returns a request if the event needs the terminal's owner, for example to quit.
    pub fn handle_event(&mut self, event: &Event) -> Option<TerminalRequest> {
        let result = match event {
            // Windows reports the release of a key too.
            Event::Key(key) if key.kind != KeyEventKind::Release => self.handle_key(*key),
            Event::Mouse(mouse) if self.prompt.is_none() && self.confirmation.is_none() => self.handle_mouse(*mouse),
            Event::Paste(text) => {
                self.handle_paste(text);
                Ok(None)
            }
            _ => Ok(None),
        };
        self.show_if_error(result).flatten()
    }

    /// Opens a prompt that starts with `text`.
    pub(super) fn open_prompt(&mut self, kind: PromptKind, text: String) {
        let history: &[String] = if kind.takes_query() { &self.query_history } else { &[] };
        self.prompt = Some(Prompt::new(kind, text, history));
    }

    /// Makes `query` the newest entry of the query history.
    pub(super) fn add_to_history(&mut self, query: &str) {
        self.query_history.retain(|earlier| earlier != query);
        if !query.is_empty() {
            self.query_history.push(query.into());
        }
    }

    fn handle_key(&mut self, key: KeyEvent) -> Result<Option<TerminalRequest>> {
        self.message = None;
        let scope = if self.prompt.is_some() { KeyScope::Typing } else { self.screen_scope() };
        let action = action_for(scope, key);

        if action == Some(KeyAction::ForceQuit) {
            Ok(Some(TerminalRequest::Quit))
        } else if self.confirmation.is_some() {
            Ok(self.answer_confirmation(key))
        } else if scope == KeyScope::Typing {
            self.handle_key_in_prompt(action, key)?;
            Ok(None)
        } else if let Some(action) = action {
            self.perform(action)
        } else {
            Ok(None)
        }
    }

    /// Takes `y` as yes, and any other key as no.
    fn answer_confirmation(&mut self, key: KeyEvent) -> Option<TerminalRequest> {
        let is_yes = matches!(typed_character(key), Some('y' | 'Y'));
        match self.confirmation.take()?.action {
            ConfirmedAction::Quit if is_yes => return Some(TerminalRequest::Quit),
            ConfirmedAction::Quit => {}
            ConfirmedAction::OverwriteExport(options) if is_yes => self.start_export(options),
            ConfirmedAction::OverwriteExport(options) => self.prompt_for_another_export_path(&options),
            ConfirmedAction::OverwriteReport(options) if is_yes => self.start_report(options),
            ConfirmedAction::OverwriteReport(options) => {
                self.open_prompt(PromptKind::ReportPath, options.out.display().to_string());
            }
        }
        None
    }

    fn handle_mouse(&mut self, mouse: MouseEvent) -> Result<Option<TerminalRequest>> {
        let position = Position::new(mouse.column, mouse.row);
        match mouse.kind {
            MouseEventKind::ScrollDown => self.scroll_at(position, WHEEL_ROWS),
            MouseEventKind::ScrollUp => self.scroll_at(position, -WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left) => match self.click(position) {
                Click::Activated => self.perform(KeyAction::Open),
                Click::Selected | Click::Missed => Ok(None),
            },
            _ => Ok(None),
        }
    }

    /// Focuses the pane under the mouse, and moves its selection by `rows`.
    fn scroll_at(&mut self, position: Position, rows: isize) -> Result<Option<TerminalRequest>> {
        if self.menu.is_none() {
            if let Some(screen) = &mut self.record_screen {
                screen.focus_pane_at(position);
            } else if self.battle_screen.is_none() {
                self.traffic.names_have_focus = self.traffic.names_cursor.area.contains(position);
            }
        }
        self.perform(KeyAction::Move(Motion::Rows(rows)))
    }

    /// Selects the row under the mouse, in the menu or on the screen that is on top.
    fn click(&mut self, position: Position) -> Click {
        if let Some(menu) = &mut self.menu {
            menu.click(position)
        } else if let Some(screen) = &mut self.record_screen {
            screen.click(position)
        } else if let Some(screen) = &mut self.battle_screen {
            screen.click(position)
        } else {
            self.traffic.click(position, &self.view.stats)
        }
    }

    fn handle_paste(&mut self, text: &str) {
        if let Some(prompt) = &mut self.prompt {
            prompt.insert(text.trim_end_matches(['\r', '\n']));
        }
        self.check_typed_query();
    }

    fn handle_key_in_prompt(&mut self, action: Option<KeyAction>, key: KeyEvent) -> Result<()> {
        let Some(prompt) = &mut self.prompt else { return Ok(()) };
        match action {
            // The error is on the screen already, but the completions were covering it.
            Some(KeyAction::Open) if prompt.has_error() => prompt.hide_completions(),
            Some(KeyAction::Open) => self.accept_prompt()?,
            Some(KeyAction::Back) => self.cancel_prompt()?,
            Some(KeyAction::EditLine(edit)) => {
                prompt.edit(edit);
                self.check_typed_query();
            }
            _ => {
                if let Some(character) = typed_character(key) {
                    prompt.insert(&character.to_string());
                }
                self.check_typed_query();
            }
        }
        Ok(())
    }

    /// Updates the error and the completions of a query prompt. A filter applies as it is typed, whenever it parses.
    fn check_typed_query(&mut self) {
        if let Some(prompt) = &mut self.prompt
            && prompt.kind.takes_query()
            && let Some(query) = prompt.check_query(self.view.stats.names.keys().map(String::as_str))
            && prompt.kind == PromptKind::Filter
        {
            let result = self.traffic.set_filter(&query);
            self.show_if_error(result);
        }
    }

    /// Closes the prompt. A filter prompt goes back to the filter that it started with.
    fn cancel_prompt(&mut self) -> Result<()> {
        if let Some(prompt) = self.prompt.take()
            && prompt.kind == PromptKind::Filter
        {
            self.traffic.set_filter(&prompt.initial_text)?;
        }
        Ok(())
    }

    fn accept_prompt(&mut self) -> Result<()> {
        let Some(prompt) = self.prompt.take() else { return Ok(()) };
        let text = prompt.text.trim();
        if prompt.kind.takes_query() {
            self.add_to_history(text);
        }

        match prompt.kind {
            PromptKind::Filter => self.traffic.set_filter(text)?,
            PromptKind::Search => {
                if let Some(screen) = &mut self.record_screen {
                    screen.search_for(text)?;
                }
            }
            PromptKind::Comment(id) => {
                self.view.session().comment(id, text)?;
                self.warn_if_marks_are_temporary();
            }
            PromptKind::Breakpoint => {
                if let Some(intercept) = &self.intercept {
                    intercept.set_breakpoint(text)?;
                }
            }
            PromptKind::ExportPath(format) => self.export_to(format, text)?,
            PromptKind::ReportPath => self.report_to(text)?,
        }
        Ok(())
    }
}
