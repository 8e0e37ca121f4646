//! The inspector's state, and how it takes in new records and the results of background work.

use std::{
    path::PathBuf,
    sync::{Arc, mpsc::Receiver},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    battle_screen::BattleScreen,
    connection_instructions::CaptureSetup,
    intercept::InterceptState,
    key_bindings::KeyScope,
    menu::Menu,
    prompt::Prompt,
    record_screen::RecordScreen,
    theme::{ERROR, SUCCESS, StyledText},
    traffic_screen::TrafficScreen,
};
use crate::{
    decode::Games,
    export::ExportOptions,
    model::{Record, RecordId},
    present::battle::CardNames,
    proxy::{Controls, ProxyStatus},
    report::ReportOptions,
    store::{Session, Store},
    view::{self, SessionView},
};

/// How often to update while the list is being searched.
const SEARCHING_UPDATE_INTERVAL: Duration = Duration::from_millis(15);

/// How often to update while the session is live, or other background work runs.
const LIVE_UPDATE_INTERVAL: Duration = Duration::from_millis(80);

const IDLE_UPDATE_INTERVAL: Duration = Duration::from_secs(1);

/// The settings that an [`Inspector`] starts with.
#[derive(Default)]
pub struct InspectorOptions {
    pub cards: CardNames,
    pub is_monochrome: bool,
    /// The controls of the proxy that records the session, if that proxy runs in this process.
    pub controls: Option<Controls>,
    pub setup: CaptureSetup,
    /// Warnings from the replay server that the session is recorded from.
    pub warnings: Option<Receiver<String>>,
    /// The file that the session is a temporary copy of, if it is one.
    pub file: Option<OpenedFile>,
}

/// A file that is inspected without having been imported.
pub struct OpenedFile {
    /// A message about the first place in the file that could not be read.
    pub damage: Option<String>,
}

/// Something that the inspector asks of the code that owns the terminal.
#[derive(Debug, PartialEq)]
pub enum TerminalRequest {
    Quit,
    /// Put this text on the clipboard.
    Copy(String),
    /// Open this file in the user's editor.
    Edit(PathBuf),
}

/// A yes-or-no question that waits for the next key.
pub(super) struct Confirmation {
    pub(super) question: String,
    pub(super) action: ConfirmedAction,
}

/// What happens if the user answers a [`Confirmation`] with yes.
pub(super) enum ConfirmedAction {
    Quit,
    /// Run this export, which replaces an existing file or folder.
    OverwriteExport(ExportOptions),
    /// Write this report, which replaces an existing file.
    OverwriteReport(ReportOptions),
}

/// The terminal user interface for one session: its screens, prompts and messages.
pub struct Inspector {
    pub(super) view: SessionView,
    pub(super) card_names: Arc<CardNames>,
    pub(super) is_monochrome: bool,
    /// The status of the proxy in this process, if there is one.
    pub(super) proxy_status: Option<ProxyStatus>,
    pub(super) intercept: Option<InterceptState>,
    pub(super) setup: CaptureSetup,
    warnings: Option<Receiver<String>>,
    /// The latest of `warnings`, until the user dismisses it.
    pub(super) last_warning: Option<String>,
    /// The thread that writes an export or a report, and returns what to tell the user of it.
    pub(super) export_thread: Option<JoinHandle<Result<String>>>,
    pub(super) file: Option<OpenedFile>,

    // The screens. Each one that is open covers those before it.
    pub(super) traffic: TrafficScreen,
    pub(super) battle_screen: Option<BattleScreen>,
    pub(super) record_screen: Option<RecordScreen>,
    pub(super) menu: Option<Menu>,

    pub(super) prompt: Option<Prompt>,
    /// The queries that were accepted, oldest first.
    pub(super) query_history: Vec<String>,
    pub(super) confirmation: Option<Confirmation>,
    /// The message on the last line, which shows until the next key.
    pub(super) message: Option<StyledText>,
}

impl Inspector {
    /// Opens `session` on the traffic screen.
    pub fn new(store: &Store, session: &Session, games: &Games, options: InspectorOptions) -> Result<Self> {
        let file_damage = options.file.as_ref().and_then(|file| file.damage.clone());
        Ok(Self {
            view: SessionView::open(store, session, games)?,
            card_names: options.cards.into(),
            is_monochrome: options.is_monochrome,
            proxy_status: None,
            intercept: options.controls.map(InterceptState::new),
            setup: options.setup,
            warnings: options.warnings,
            last_warning: None,
            export_thread: None,
            file: options.file,
            traffic: TrafficScreen::new(),
            battle_screen: None,
            record_screen: None,
            menu: None,
            prompt: None,
            query_history: Vec::new(),
            confirmation: None,
            message: file_damage.map(|damage| StyledText::new(damage, ERROR)),
        })
    }

    /// Sets the status of the proxy in this process. Returns whether it differs from the last one.
    pub fn set_status(&mut self, status: ProxyStatus) -> bool {
        let previous = self.proxy_status.replace(status);
        previous != self.proxy_status
    }

    /// Takes in what was recorded or found since the last call. Returns whether the screen needs drawing.
    pub fn update(&mut self) -> bool {
        self.traffic.start_search_if_needed(&mut self.view);

        // The background results come before the refresh, so that the reader has every record that they name.
        let mut needs_drawing = self.apply_background_results();
        let has_new_warnings = self.take_warnings();
        let has_held_changed = self.intercept.as_mut().is_some_and(InterceptState::update);
        needs_drawing |= self.refresh_session();
        if needs_drawing {
            let result = self.switch_to_started_battle();
            self.show_if_error(result);
        }

        needs_drawing |= self.report_finished_export();
        needs_drawing |= self.view.update_metrics();
        needs_drawing || has_new_warnings || has_held_changed
    }

    /// Calls [`Self::update`] until nothing is left to read.
    pub fn update_until_idle(&mut self) {
        loop {
            // Work that ends during the update may have left results that the update did not see.
            let was_busy = self.is_busy();
            let has_changed = self.update();
            if !was_busy && !has_changed && !self.is_busy() {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Returns how long until [`Self::update`] is worth calling again.
    pub(super) fn update_interval(&self) -> Duration {
        if self.traffic.list.matches.is_busy() {
            SEARCHING_UPDATE_INTERVAL
        } else if self.view.metrics.is_live || self.is_busy() {
            LIVE_UPDATE_INTERVAL
        } else {
            IDLE_UPDATE_INTERVAL
        }
    }

    /// Reads what was written to the session, and tells each screen. Returns whether anything was written.
    pub(super) fn refresh_session(&mut self) -> bool {
        let Some(changed) = self.view.refresh() else { return false };
        self.traffic.invalidate(&changed);
        self.traffic.list.notify_session_changed(self.view.newest_id());
        if let Some(screen) = &self.battle_screen {
            screen.timeline.notify_session_changed();
        }
        if let Some(screen) = &mut self.record_screen {
            screen.refresh(&changed, &self.view);
        }
        true
    }

    /// Returns the key scope of the screen that is on top.
    pub(super) fn screen_scope(&self) -> KeyScope {
        if self.record_screen.is_some() {
            KeyScope::Record
        } else if self.battle_screen.is_some() {
            KeyScope::Battle
        } else {
            KeyScope::Traffic
        }
    }

    /// Returns the id of the record that is selected on the screen that is on top.
    pub(super) fn selected_id(&self) -> Option<RecordId> {
        if let Some(screen) = &self.record_screen {
            Some(screen.focused_record().id)
        } else if let Some(screen) = &self.battle_screen {
            screen.selected_id()
        } else {
            self.traffic.list.selected_id()
        }
    }

    pub(super) fn selected_record(&self) -> Result<Record> {
        self.selected_id().and_then(|id| self.view.reader.get(id)).context("no record is selected")
    }

    /// Returns the banner about the last failed connection, or else about the last warning. Only the traffic screen
    /// of a live session has one.
    pub(super) fn warning_banner(&self) -> Option<String> {
        if !self.view.metrics.is_live || self.screen_scope() != KeyScope::Traffic {
            return None;
        }
        let warning = match &self.view.stats.failed_connection {
            Some(record) => format!("{}: {}", record.name, record.all_notes().collect::<Vec<_>>().join("; ")),
            None => self.last_warning.clone()?,
        };
        Some(format!("{warning} (Esc hides this)"))
    }

    /// Shows `message` on the last line until the next key.
    pub(super) fn show_message(&mut self, message: impl Into<String>) {
        self.message = Some(StyledText::new(message, SUCCESS));
    }

    /// Returns the value of `result`, or shows its error on the last line and returns `None`. No error ends the
    /// inspector, because the game may be running through it.
    pub(super) fn show_if_error<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.message = Some(StyledText::new(format!("{error:#}"), ERROR));
                None
            }
        }
    }

    fn is_busy(&self) -> bool {
        self.export_thread.is_some()
            || self.traffic.list.matches.is_busy()
            || self.view.stats.is_busy()
            || self.battle_screen.as_ref().is_some_and(|screen| screen.timeline.is_busy())
    }

    /// Applies what the background threads have found. Returns whether any of them had a result or an error.
    fn apply_background_results(&mut self) -> bool {
        let battle_result = match &mut self.battle_screen {
            Some(screen) => screen.update(),
            None => Ok(false),
        };
        let stats_result = self.view.stats.update();
        if let (Some(screen), Ok(true)) = (&mut self.battle_screen, &stats_result) {
            screen.update_marks(&self.view.stats);
        }

        let mut has_changed = false;
        for result in [self.traffic.list.matches.update(), stats_result, battle_result] {
            has_changed |= self.show_if_error(result).unwrap_or(true);
        }
        has_changed
    }

    /// Takes the newest warning about damage in the store, and the newest from the replay server. Returns whether
    /// there was either.
    fn take_warnings(&mut self) -> bool {
        let mut has_new_warnings = false;
        if let Some(damage) = self.view.reader.take_damage_warnings().pop() {
            self.message = Some(StyledText::new(damage, ERROR));
            has_new_warnings = true;
        }
        if let Some(warnings) = &self.warnings
            && let Some(warning) = warnings.try_iter().last()
        {
            self.last_warning = Some(warning);
            has_new_warnings = true;
        }
        has_new_warnings
    }

    /// Makes a battle screen that was opened too early show the battle once it starts.
    fn switch_to_started_battle(&mut self) -> Result<()> {
        if let Some(screen) = &self.battle_screen
            && screen.timeline.rows().is_empty()
            && let Some(battle_id) = view::newest_battle_id(&self.view.reader)
            && screen.timeline.should_switch_to(&battle_id)
        {
            self.battle_screen = Some(BattleScreen::open(&self.view, Some(&battle_id), None, &self.card_names)?);
        }
        Ok(())
    }
}
