//! Exports the marked records from the inspector: asks for a format and a path, and writes on a thread of its own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    inspector::{Confirmation, ConfirmedAction, Inspector},
    menu::{Menu, MenuChoice, MenuEntry},
    prompt::PromptKind,
    theme::{ACCENT, StyledText},
};
use crate::{
    export::{self, ExportFormat, ExportOptions},
    model::{RecordId, Time},
    query::Query,
};

impl Inspector {
    /// Opens the menu of export formats.
    pub(super) fn open_export_menu(&mut self) -> Result<()> {
        ensure!(self.export_thread.is_none(), "the last export is still being written");
        ensure!(
            !self.view.stats.marked.is_empty(),
            "mark records with m first; `shadowtap export` writes a whole session"
        );

        let mut entries = Vec::new();
        for (position, format) in ExportFormat::all(&self.view.games).iter().enumerate() {
            entries.push(MenuEntry {
                label: StyledText::new(format.name(), ACCENT),
                text: format.description().into(),
                choice: Some(MenuChoice::ExportFormat(position)),
            });
        }
        self.menu = Some(Menu::new("Export the marked records · Enter chooses", entries));
        Ok(())
    }

    /// Asks where to write, and suggests a name with the time in it. `format` is a position in [`ExportFormat::all`].
    pub(super) fn prompt_for_export_path(&mut self, format: usize) {
        let extension = ExportFormat::all(&self.view.games)[format].name();
        let suggestion = format!("marked-{}.{extension}", Time::now().format_local("%Y-%m-%d-%H%M%S"));
        self.open_prompt(PromptKind::ExportPath(format), suggestion);
    }

    /// Asks for a path again, starting from the one that the user chose not to overwrite.
    pub(super) fn prompt_for_another_export_path(&mut self, declined: &ExportOptions) {
        let formats = ExportFormat::all(&self.view.games);
        let format = formats.iter().position(|format| format.name() == declined.format.name()).unwrap_or_default();
        self.open_prompt(PromptKind::ExportPath(format), declined.out.display().to_string());
    }

    /// Starts the export to `path`, or asks first if that would replace anything.
    pub(super) fn export_to(&mut self, format: usize, path: &str) -> Result<()> {
        let out = typed_path(path).context("nothing was exported: it needs a path")?;
        let format = ExportFormat::all(&self.view.games)[format];
        let options = ExportOptions { format, out, keep_secrets: false, force: false };
        let path = path.trim_matches('"');
        if options.would_replace().with_context(|| format!("cannot write {path}"))? {
            let replaced = if options.out.is_dir() { "any earlier export in it" } else { "it" };
            self.confirmation = Some(Confirmation {
                question: format!("{path} exists already. Replace {replaced}? (y/n)"),
                action: ConfirmedAction::OverwriteExport(ExportOptions { force: true, ..options }),
            });
        } else {
            self.start_export(options);
        }
        Ok(())
    }

    pub(super) fn start_export(&mut self, options: ExportOptions) {
        let store = self.view.store.clone();
        let session = self.view.session().clone();
        let games = self.view.games.clone();
        self.export_thread = Some(thread::spawn(move || {
            // The marks come from the store, because the session's statistics may not have reached every mark yet.
            let marked = store.filtered_reader(&session, Arc::new("is:marked".parse::<Query>()?))?;
            let ids: Vec<RecordId> = marked.records().map(|record| record.id).collect();
            let summary = export::records(&store, &session, &ids, &games, &options)?;
            if let Some(damage) = summary.damage.first() {
                bail!("the export lacks what could not be read: {damage}; {}", one_line(&summary));
            }
            Ok(one_line(&summary))
        }));
        self.show_message("Exporting…");
    }

    /// Shows how the export went, if it has just ended. Returns whether it has.
    pub(super) fn report_finished_export(&mut self) -> bool {
        if !self.export_thread.as_ref().is_some_and(JoinHandle::is_finished) {
            return false;
        }
        let result = self.wait_for_export();
        if let Some(report) = self.show_if_error(result).flatten() {
            self.show_message(report);
        }
        true
    }

    /// Waits for the export to end, and returns its report in one line. Returns `None` if no export was running.
    pub(super) fn wait_for_export(&mut self) -> Result<Option<String>> {
        let Some(thread) = self.export_thread.take() else { return Ok(None) };
        thread.join().map_err(|_| anyhow!("the export crashed"))?.map(Some)
    }
}

/// Joins the lines of a summary, for the inspector's last line.
pub(super) fn one_line(summary: &impl ToString) -> String {
    summary.to_string().replace('\n', "; ")
}

/// Returns the path that the user typed, or `None` if they typed none.
pub(super) fn typed_path(typed: &str) -> Option<PathBuf> {
    // Windows puts quotes around a path that it copies.
    let typed = typed.trim_matches('"');
    (!typed.is_empty()).then(|| expand_home(typed))
}

/// Replaces a leading `~` with the home folder. No shell has read the typed path, and a folder named `~` is easy to
/// delete wrongly.
fn expand_home(typed: &str) -> PathBuf {
    if let Ok(relative) = Path::new(typed).strip_prefix("~")
        && let Some(home) = dirs::home_dir()
    {
        return home.join(relative);
    }
    typed.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilde_is_the_home_folder() {
        assert_eq!(expand_home("~/a.har"), dirs::home_dir().unwrap().join("a.har"));
        assert_eq!(expand_home("~a.har"), Path::new("~a.har"));
    }
}
