//! Writes the session as a report from the inspector: asks for a path, and writes on a thread of its own.

use std::{sync::Arc, thread};

use anyhow::{Context, Result, ensure};

use super::{
    export::{one_line, typed_path},
    inspector::{Confirmation, ConfirmedAction, Inspector},
    prompt::PromptKind,
};
use crate::{
    model::{Record, Time},
    report::{self, Recordings, ReportOptions},
    store::Reader,
};

/// One session, as it was when its reader was opened.
struct SessionRecording(Reader);

impl Inspector {
    /// Asks where to write the report, and suggests a name with the time in it.
    pub(super) fn prompt_for_report_path(&mut self) -> Result<()> {
        ensure!(self.export_thread.is_none(), "the last export is still being written");
        let damage = self.file.as_ref().and_then(|file| file.damage.as_deref());
        ensure!(damage.is_none(), "the file cannot be read whole, and a report would hide that; import it first");
        self.open_prompt(
            PromptKind::ReportPath,
            format!("report-{}.html", Time::now().format_local("%Y-%m-%d-%H%M%S")),
        );
        Ok(())
    }

    /// Starts writing the report to `path`, or asks first if that would replace a file.
    pub(super) fn report_to(&mut self, path: &str) -> Result<()> {
        let out = typed_path(path).context("no report was written: it needs a path")?;
        let force = out.is_file();
        let options = ReportOptions { out, keep_secrets: false, force, card_names: Arc::clone(&self.card_names) };
        if force {
            let question = format!("{} exists already. Replace it? (y/n)", options.out.display());
            self.confirmation = Some(Confirmation { question, action: ConfirmedAction::OverwriteReport(options) });
        } else {
            self.start_report(options);
        }
        Ok(())
    }

    pub(super) fn start_report(&mut self, options: ReportOptions) {
        let store = self.view.store.clone();
        let session = self.view.session().clone();
        let games = self.view.games.clone();
        self.export_thread = Some(thread::spawn(move || {
            let recording = SessionRecording(store.reader(&session)?);
            Ok(one_line(&report::write(&recording, None, &games, &options)?))
        }));
        self.show_message("Writing the report…");
    }
}

impl Recordings for SessionRecording {
    fn records(&self) -> impl Iterator<Item = Record> {
        self.0.records()
    }

    fn finish(&self) -> Result<()> {
        self.0.ensure_whole().context("the session cannot be read whole")
    }
}
