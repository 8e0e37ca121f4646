//! Carries out the action that a key is bound to, on whichever screen is on top.

use anyhow::{Context, Result, bail};

use super::{
    battle_screen::BattleScreen,
    connection_instructions::CaptureSetup,
    cursor::Motion,
    inspector::{Confirmation, ConfirmedAction, Inspector, TerminalRequest},
    key_bindings::{CopyTarget, KeyAction, KeyScope},
    menu::{Menu, MenuChoice},
    prompt::PromptKind,
    query_completion::name_term,
    record_screen::RecordScreen,
    record_tabs::clipboard_text,
};
use crate::{
    model::{RecordId, text},
    view::{self, ListDirection},
};

impl Inspector {
    /// Carries out `action`. Returns a request if the action needs the terminal's owner.
    pub(super) fn perform(&mut self, action: KeyAction) -> Result<Option<TerminalRequest>> {
        if self.menu.is_some() {
            self.perform_in_menu(action)?;
            return Ok(None);
        }

        let scope = self.screen_scope();
        match action {
            KeyAction::Quit if scope == KeyScope::Traffic && !self.traffic.names_have_focus => {
                return Ok(self.quit_or_confirm());
            }
            KeyAction::Copy(target) => return Ok(Some(TerminalRequest::Copy(self.selection_text(target)?))),
            KeyAction::Intercept(action) => return self.perform_intercept(action),
            KeyAction::Quit | KeyAction::Back => self.go_back()?,
            KeyAction::Help => self.menu = Some(Menu::of_keys(scope)),
            KeyAction::ToggleMark => self.toggle_mark()?,
            KeyAction::Comment => {
                let record = self.selected_record()?;
                self.open_prompt(PromptKind::Comment(record.id), record.comment.unwrap_or_default());
            }
            KeyAction::ListFindings => self.list_findings()?,
            KeyAction::Compare => self.compare_marked()?,
            KeyAction::ToggleBattle if scope == KeyScope::Battle => self.go_back()?,
            KeyAction::ToggleBattle => self.open_battle()?,
            KeyAction::Export => self.open_export_menu()?,
            KeyAction::Report => self.prompt_for_report_path()?,
            _ => match scope {
                KeyScope::Record => self.perform_on_record_screen(action)?,
                KeyScope::Battle => self.perform_on_battle_screen(action)?,
                _ => self.perform_on_traffic_screen(action)?,
            },
        }
        Ok(None)
    }

    pub(super) fn warn_if_marks_are_temporary(&mut self) {
        if self.file.is_some() {
            self.show_message("Marks and comments on a file last until you quit. Import it to keep them.");
        }
    }

    fn perform_in_menu(&mut self, action: KeyAction) -> Result<()> {
        let Some(menu) = &mut self.menu else { return Ok(()) };
        match action {
            KeyAction::Move(motion) => menu.move_by(motion),
            KeyAction::Open => {
                let choice = menu.selected_choice();
                self.menu = None;
                match choice {
                    Some(MenuChoice::Record(id)) => self.jump_to(id)?,
                    Some(MenuChoice::ExportFormat(format)) => self.prompt_for_export_path(format),
                    None => {}
                }
            }
            KeyAction::Back | KeyAction::Quit | KeyAction::Help | KeyAction::ListFindings => self.menu = None,
            _ => {}
        }
        Ok(())
    }

    fn perform_on_traffic_screen(&mut self, action: KeyAction) -> Result<()> {
        let traffic = &mut self.traffic;
        match action {
            KeyAction::Move(motion) if traffic.names_have_focus => {
                let name_count = traffic.listed_names(&self.view.stats).count();
                traffic.names_cursor.move_by(motion, name_count);
            }
            KeyAction::Open if traffic.names_have_focus => {
                traffic.names_have_focus = false;
                let selected = traffic.listed_names(&self.view.stats).nth(traffic.names_cursor.selected);
                let (name, _) = selected.context("nothing was seen yet")?;
                self.apply_filter(&name_term(name))?;
            }
            KeyAction::Move(motion) => traffic.list.move_by(motion),
            KeyAction::Open => {
                traffic.list.stop_following();
                self.open_selected()?;
            }
            KeyAction::Filter => self.open_prompt(PromptKind::Filter, self.traffic.filter_text().into()),
            KeyAction::ToggleFollowing => traffic.list.toggle_following(),
            KeyAction::ToggleHeartbeats => traffic.toggle_heartbeats_and_acks(),
            KeyAction::FocusNames => traffic.names_have_focus = !traffic.names_have_focus,
            KeyAction::TogglePreview => traffic.toggle_preview(),
            _ => {}
        }
        Ok(())
    }

    fn perform_on_battle_screen(&mut self, action: KeyAction) -> Result<()> {
        let Some(screen) = &mut self.battle_screen else { return Ok(()) };
        match action {
            KeyAction::Move(motion) => screen.move_by(motion),
            KeyAction::Skip(direction) => screen.move_to_adjacent_turn(direction),
            KeyAction::ToggleFollowing => screen.toggle_following(),
            KeyAction::ToggleRepeats => screen.toggle_repeats(),
            KeyAction::ResizeCards => screen.toggle_card_panel_size(),
            KeyAction::Open => self.open_selected()?,
            _ => {}
        }
        Ok(())
    }

    fn perform_on_record_screen(&mut self, action: KeyAction) -> Result<()> {
        let Some(screen) = &mut self.record_screen else { return Ok(()) };
        match action {
            KeyAction::Search => self.open_prompt(PromptKind::Search, String::new()),
            KeyAction::Filter => {
                let filter = self.selection_text(CopyTarget::Filter)?;
                self.record_screen = None;
                self.battle_screen = None;
                self.apply_filter(&filter)?;
            }
            KeyAction::Skip(direction) => self.open_adjacent_record(direction)?,
            _ => screen.perform(action)?,
        }
        Ok(())
    }

    /// Returns the request to quit, unless that would cut the game's connections. Then it asks first.
    fn quit_or_confirm(&mut self) -> Option<TerminalRequest> {
        let connections = self.proxy_status.as_ref().map_or(0, |status| status.connections);
        // The demo's connections are those of its own players.
        if connections == 0 || matches!(self.setup, CaptureSetup::Demo) {
            return Some(TerminalRequest::Quit);
        }

        let open = text::pluralize(connections as u64, "connection");
        let question = format!("The game is connected, and quitting cuts {open}. Quit? (y/n)");
        self.confirmation = Some(Confirmation { question, action: ConfirmedAction::Quit });
        None
    }

    /// Closes or undoes the innermost thing that is open: a value, a screen, a banner, a search or the filter.
    fn go_back(&mut self) -> Result<()> {
        if let Some(screen) = &mut self.record_screen {
            if !screen.close_opened_value() {
                self.record_screen = None;
            }
        } else if self.warning_banner().is_some() && !self.traffic.names_have_focus {
            self.view.stats.failed_connection = None;
            self.last_warning = None;
        } else if self.battle_screen.is_some() {
            self.battle_screen = None;
        } else if self.traffic.names_have_focus {
            self.traffic.names_have_focus = false;
        } else {
            let was_searching = self.traffic.list.matches.stop_search();
            if !was_searching && !self.traffic.filter_text().is_empty() {
                self.traffic.set_filter("")?;
            }
        }
        Ok(())
    }

    fn toggle_mark(&mut self) -> Result<()> {
        let record = self.selected_record()?;
        self.view.session().mark(record.id, !record.marked)?;
        self.view.stats.set_mark(record.id, !record.marked);
        self.refresh_session();
        self.warn_if_marks_are_temporary();
        Ok(())
    }

    fn list_findings(&mut self) -> Result<()> {
        let stats = &self.view.stats;
        let is_file_damaged = self.file.as_ref().is_some_and(|file| file.damage.is_some());
        if !stats.findings.is_empty() {
            self.menu = Some(Menu::of_findings(stats.findings.values()));
        } else if is_file_damaged || stats.is_damaged {
            bail!("there are no findings in what could be read, but the source is damaged");
        } else if stats.is_busy() {
            self.show_message("No findings so far.");
        } else {
            self.show_message("No findings.");
        }
        Ok(())
    }

    fn open_selected(&mut self) -> Result<()> {
        let id = self.selected_id().context("no record is selected")?;
        self.record_screen = Some(RecordScreen::open(id, &self.view)?);
        Ok(())
    }

    /// Replaces the open record with its neighbour on the screen underneath.
    fn open_adjacent_record(&mut self, direction: ListDirection) -> Result<()> {
        let Some(previous) = self.record_screen.take() else { return Ok(()) };
        match &mut self.battle_screen {
            Some(screen) => screen.move_to_adjacent_message(direction),
            None => self.traffic.list.move_by(Motion::Rows(direction.offset())),
        }

        self.open_selected()?;
        if let Some(screen) = &mut self.record_screen {
            screen.keep_tab_and_search_of(previous);
        }
        Ok(())
    }

    /// Selects the record `id` on the current screen, or opens it if that screen does not list it.
    fn jump_to(&mut self, id: RecordId) -> Result<()> {
        let was_record_open = self.record_screen.take().is_some();
        self.traffic.names_have_focus = false;
        self.traffic.list.select(id);
        if let Some(screen) = &mut self.battle_screen {
            screen.select(id);
        }
        if was_record_open || self.selected_id() != Some(id) {
            self.record_screen = Some(RecordScreen::open(id, &self.view)?);
        }
        Ok(())
    }

    fn apply_filter(&mut self, filter: &str) -> Result<()> {
        self.add_to_history(filter);
        self.traffic.set_filter(filter)
    }

    /// Returns the value, path or filter of what is selected: a field on the record screen, or else a whole record.
    fn selection_text(&mut self, target: CopyTarget) -> Result<String> {
        if let Some(screen) = &mut self.record_screen {
            return screen.selection_text(target).context("select a field of the body first");
        }
        let record = self.selected_record()?;
        match target {
            CopyTarget::Value => Ok(clipboard_text(record.body_json().node())),
            CopyTarget::Path | CopyTarget::Filter => Ok(name_term(&record.name)),
        }
    }

    /// Compares the two marked records. If more are marked, it takes the two that are nearest to the selection.
    fn compare_marked(&mut self) -> Result<()> {
        let selected = self.selected_id().unwrap_or_default();
        let mut marked: Vec<RecordId> = self.view.stats.marked.iter().copied().collect();
        marked.sort_by_key(|id| id.abs_diff(selected));
        let [nearest, second, ..] = marked[..] else { bail!("mark two records with m to compare them") };
        self.record_screen = Some(RecordScreen::compare(nearest.min(second), nearest.max(second), &self.view)?);
        Ok(())
    }

    /// Opens the battle that is nearest to the selected record. It follows new messages if the list did.
    fn open_battle(&mut self) -> Result<()> {
        let selected = self.selected_id().unwrap_or_default();
        let battle_id = view::battle_id_near(&self.view.reader, selected);
        let is_following = self.record_screen.is_none() && self.traffic.list.is_following();
        let anchor = if is_following { None } else { Some(selected) };
        self.battle_screen = Some(BattleScreen::open(&self.view, battle_id.as_deref(), anchor, &self.card_names)?);
        self.record_screen = None;
        Ok(())
    }
}
