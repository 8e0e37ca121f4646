//! The inspector's side of interception: the proxy's breakpoints, its held messages, and the user's edits of them.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    files,
    model::{Json, Record, RecordId, text},
    proxy::{Controls, PausedMessage},
};

/// The most columns of a held message's name that the banner shows.
const MAX_BANNER_NAME_COLUMNS: usize = 30;

/// The controls of the proxy in this process, and the messages that it holds at breakpoints.
pub(super) struct InterceptState {
    controls: Controls,
    held: Vec<PausedMessage>,
    /// The folder of the edited bodies. An edit stays a file until it is sent, so an editor that does not wait works
    /// too, and an edit that is not valid JSON is not lost.
    edit_folder: Option<TempDir>,
}

/// Which body a message was sent with.
#[derive(Clone, Copy)]
pub(super) enum SentBody {
    Original,
    Edited,
}

impl InterceptState {
    pub(super) fn new(controls: Controls) -> Self {
        Self { controls, held: Vec::new(), edit_folder: None }
    }

    /// Fetches the held messages from the proxy. Returns whether they have changed.
    pub(super) fn update(&mut self) -> bool {
        let before = self.held_ids();
        self.held = self.controls.paused_messages();
        self.held_ids() != before
    }

    pub(super) fn held_ids(&self) -> Vec<RecordId> {
        self.held.iter().map(|held| held.record.id).collect()
    }

    /// Returns all the breakpoints as one query, which is empty if there are none.
    pub(super) fn breakpoint_query(&self) -> String {
        self.controls.breakpoints().join(" or ")
    }

    /// Replaces all breakpoints with `query`. An empty query only removes them.
    pub(super) fn set_breakpoint(&self, query: &str) -> Result<()> {
        self.controls.clear_breakpoints();
        if !query.is_empty() {
            self.controls.add_breakpoint(query)?;
        }
        Ok(())
    }

    /// Returns the held message that the keys act on: the selected record if it is held, or else the oldest.
    pub(super) fn target(&self, selected: Option<RecordId>) -> Option<&PausedMessage> {
        self.held.iter().find(|held| Some(held.record.id) == selected).or(self.held.first())
    }

    /// Returns the line that names the target and its keys, or `None` if nothing is held.
    pub(super) fn banner(&self, selected: Option<RecordId>) -> Option<String> {
        let record = &self.target(selected)?.record;
        let name = text::clip(&record.name, MAX_BANNER_NAME_COLUMNS);
        let others = if self.held.len() > 1 { format!(", A all {}", self.held.len()) } else { String::new() };
        Some(format!(" HELD {} {name} · {}: e edits, d drops, a resumes{others}", record.dir.arrow(), record.id))
    }

    /// Returns the file in which to edit the record `id`. The file starts as `body`, unless an edit exists already.
    pub(super) fn prepare_edit_file(&mut self, id: RecordId, body: &Json) -> Result<PathBuf> {
        if self.edit_folder.is_none() {
            let folder = tempfile::Builder::new().prefix("shadowtap-").tempdir()?;
            files::create_private_folder(self.edit_folder.insert(folder).path())?;
        }
        let path = self.edit_path(id).context("there is no folder for the draft")?;
        if !path.exists() {
            fs::write(&path, body.pretty() + "\n").with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(path)
    }

    /// Lets the held message `id` go on, with the user's edit if there is one.
    pub(super) fn resume(&self, id: RecordId) -> Result<SentBody> {
        self.send_with_edit(id, |body| self.controls.resume(id, body))
    }

    /// Sends `request` again, with the user's edit if there is one.
    pub(super) fn resend(&self, request: &Record) -> Result<SentBody> {
        self.send_with_edit(request.id, |body| self.controls.resend(request, body))
    }

    pub(super) fn drop_held(&self, id: RecordId) -> Result<()> {
        self.controls.drop_paused(id)
    }

    fn edit_path(&self, id: RecordId) -> Option<PathBuf> {
        Some(self.edit_folder.as_ref()?.path().join(format!("record-{id}.json")))
    }

    /// Calls `send` with the edited body of the record `id`, or with `None` if it has no edit. The edit's file is
    /// removed only once it was sent.
    fn send_with_edit(&self, id: RecordId, send: impl FnOnce(Option<&Json>) -> Result<()>) -> Result<SentBody> {
        let Some(path) = self.edit_path(id).filter(|path| path.exists()) else {
            send(None)?;
            return Ok(SentBody::Original);
        };

        let body = Json::parse(files::read_text(&path)?)
            .context("nothing was sent; e opens your edit again, which is not JSON")?;
        send(Some(&body))?;
        let _ = fs::remove_file(path);
        Ok(SentBody::Edited)
    }
}
