//! Keys, the mouse and pasted text, to whatever has the focus.

use anyhow::Result;
use ratatui::{
    crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind},
    layout::Position,
};

use super::{
    Inspector, Question, TerminalRequest,
    cursor::Motion,
    key_bindings::{self, Action, Scope},
    prompt::{Prompt, Purpose},
};

/// Rows for a notch of the wheel.
const NOTCH: isize = 3;

impl Inspector {
    pub fn handle(&mut self, event: &Event) -> Option<TerminalRequest> {
        let handled = match event {
            // Windows reports releases too.
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(*key),
            Event::Mouse(mouse) if self.prompt.is_none() && self.question.is_none() => self.point(*mouse),
            Event::Paste(text) => {
                self.prompt.iter_mut().for_each(|prompt| prompt.insert(text.trim_end_matches(['\r', '\n'])));
                self.review_prompt();
                Ok(None)
            }
            _ => Ok(None),
        };
        self.or_complain(handled).flatten()
    }

    fn press(&mut self, key: KeyEvent) -> Result<Option<TerminalRequest>> {
        self.message = None;
        let scope = if self.prompt.is_some() { Scope::Typing } else { self.scope() };
        match key_bindings::action(scope, key) {
            Some(Action::Abort) => return Ok(Some(TerminalRequest::Quit)),
            _ if self.question.is_some() => {
                return Ok(self.answer(matches!(key_bindings::character(key), Some('y' | 'Y'))));
            }
            action if scope == Scope::Typing => self.type_in(action, key_bindings::character(key))?,
            Some(action) => return self.act(action),
            None => {}
        }
        Ok(None)
    }

    fn answer(&mut self, agrees: bool) -> Option<TerminalRequest> {
        match self.question.take()?.0 {
            Question::Quit => return agrees.then_some(TerminalRequest::Quit),
            Question::Replace(options) if agrees => self.start_export(options),
            Question::Replace(options) => self.ask_again(&options),
        }
        None
    }

    fn point(&mut self, mouse: MouseEvent) -> Result<Option<TerminalRequest>> {
        let position = Position::new(mouse.column, mouse.row);
        let by = match mouse.kind {
            MouseEventKind::ScrollDown => NOTCH,
            MouseEventKind::ScrollUp => -NOTCH,
            MouseEventKind::Down(MouseButton::Left) if self.click(position) == Some(true) => {
                return self.act(Action::Open);
            }
            _ => return Ok(None),
        };
        match (&mut self.detail, &self.battle) {
            _ if self.menu.is_some() => {}
            (Some(detail), _) => drop(detail.point_at(position)),
            (_, Some(_)) => {}
            _ => self.traffic.names_have_focus = self.traffic.names.area.contains(position),
        }
        self.act(Action::Move(Motion::Rows(by)))
    }

    /// Selects the row under the mouse. Says whether that counts as Enter on it.
    fn click(&mut self, position: Position) -> Option<bool> {
        match (&mut self.menu, &mut self.detail, &mut self.battle) {
            (Some(menu), ..) => menu.cursor.click(position, menu.len()),
            (_, Some(detail), _) => detail.click(position),
            (.., Some(battle)) => battle.cursor.click(position, battle.len()).inspect(|_| battle.go(Motion::Rows(0))),
            _ => {
                let names = self.traffic.listed_names(&self.feed.survey).count();
                self.traffic.names_have_focus = self.traffic.names.click(position, names).is_some();
                if self.traffic.names_have_focus { Some(true) } else { self.traffic.list.click(position) }
            }
        }
    }

    pub(super) fn ask(&mut self, purpose: Purpose, text: String) {
        self.prompt = Some(Prompt::new(purpose, text, if purpose.takes_query() { &self.history } else { &[] }));
    }

    fn type_in(&mut self, action: Option<Action>, typed: Option<char>) -> Result<()> {
        let Some(prompt) = &mut self.prompt else { return Ok(()) };
        match (action, typed) {
            // The mistake is on the screen already; the completions were covering it.
            (Some(Action::Open), _) if prompt.error.is_some() => {
                prompt.withdraw_offers();
                return Ok(());
            }
            (Some(Action::Open), _) => return self.accept(),
            (Some(Action::Back), _) => {
                let cancelled = self.prompt.take().filter(|prompt| prompt.purpose == Purpose::Filter);
                return cancelled.map_or(Ok(()), |prompt| self.traffic.set_filter(&prompt.before));
            }
            (Some(Action::Type(typing)), _) => prompt.edit(typing),
            (_, Some(typed)) => prompt.insert(typed.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        self.review_prompt();
        Ok(())
    }

    /// A filter applies as it is typed, whenever it has no mistake.
    fn review_prompt(&mut self) {
        if let Some(prompt) = self.prompt.as_mut().filter(|prompt| prompt.purpose.takes_query())
            && let Some(query) = prompt.check(self.feed.survey.names.keys().map(String::as_str))
            && prompt.purpose == Purpose::Filter
        {
            let applied = self.traffic.set_filter(&query);
            self.or_complain(applied);
        }
    }

    fn accept(&mut self) -> Result<()> {
        let Some(Prompt { purpose, text, .. }) = self.prompt.take() else { return Ok(()) };
        let text = text.trim();
        if purpose.takes_query() {
            self.remember(text);
        }
        match purpose {
            Purpose::Filter => self.traffic.set_filter(text),
            Purpose::Search => self.detail.as_mut().map_or(Ok(()), |detail| detail.search(text)),
            Purpose::Comment(id) => {
                self.feed.session().comment(id, text)?;
                self.warn_if_marks_are_temporary();
                Ok(())
            }
            Purpose::Break => self.steering.iter().try_for_each(|steering| steering.break_on(text)),
            Purpose::Export(format) => self.export_to(format, text),
        }
    }

    pub(super) fn remember(&mut self, query: &str) {
        self.history.retain(|earlier| earlier != query);
        self.history.extend((!query.is_empty()).then(|| query.into()));
    }
}
