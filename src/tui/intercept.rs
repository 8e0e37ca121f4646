//! Breakpoints, editing and sending again: the keys that act on this process's proxy.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Inspector, TerminalRequest, cursor::Motion, key_bindings::Action, prompt::Purpose};
use crate::{
    files,
    model::{Json, Kind, Record, RecordId, text},
    proxy::{Controls, PausedMessage},
};

pub(super) struct Steering {
    controls: Controls,
    pub(super) held: Vec<PausedMessage>,
    /// An edit stays a file until it is sent, so an editor that does not wait works too, and a mistake costs nothing.
    drafts: Option<TempDir>,
}

impl Steering {
    pub(super) fn new(controls: Controls) -> Self {
        Self { controls, held: Vec::new(), drafts: None }
    }

    /// Says whether what is held has changed.
    pub(super) fn update(&mut self) -> bool {
        let before = self.ids();
        self.held = self.controls.paused_messages();
        self.ids() != before
    }

    pub(super) fn ids(&self) -> Vec<RecordId> {
        self.held.iter().map(|held| held.record.id).collect()
    }

    /// As one query.
    pub(super) fn breakpoints(&self) -> String {
        self.controls.breakpoints().join(" or ")
    }

    pub(super) fn break_on(&self, query: &str) -> Result<()> {
        self.controls.clear_breakpoints();
        if query.is_empty() { Ok(()) } else { Ok(self.controls.add_breakpoint(query)?) }
    }

    /// What the keys act on: the selected record if it is held, or else the oldest that is.
    fn target(&self, selected: Option<RecordId>) -> Option<&PausedMessage> {
        self.held.iter().find(|held| Some(held.record.id) == selected).or(self.held.first())
    }

    pub(super) fn banner(&self, selected: Option<RecordId>) -> Option<String> {
        let record = &self.target(selected)?.record;
        let others = if self.held.len() > 1 { format!(", A all {}", self.held.len()) } else { String::new() };
        let name = text::clip(&record.name, 30);
        Some(format!(" HELD {} {name} · {}: e edits, d drops, a resumes{others}", record.dir.arrow(), record.id))
    }

    fn draft_path(&self, id: RecordId) -> Option<PathBuf> {
        Some(self.drafts.as_ref()?.path().join(format!("record-{id}.json")))
    }

    fn start_draft(&mut self, id: RecordId, body: &Json) -> Result<PathBuf> {
        if self.drafts.is_none() {
            let folder = tempfile::Builder::new().prefix("shadowtap-").tempdir()?;
            files::create_private_folder(self.drafts.insert(folder).path())?;
        }
        let path = self.draft_path(id).context("there is no folder for the draft")?;
        if !path.exists() {
            fs::write(&path, body.pretty() + "\n").with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(path)
    }

    /// Sends with the record's draft if it has one, which is used up only if that works. Says whether it had one.
    fn with_draft(&self, id: RecordId, send: impl FnOnce(Option<&Json>) -> Result<()>) -> Result<bool> {
        let Some(path) = self.draft_path(id).filter(|path| path.exists()) else { return send(None).map(|()| false) };
        let body = Json::parse(files::read_text(&path)?)
            .context("nothing was sent; e opens your edit again, which is not JSON")?;
        send(Some(&body))?;
        let _ = fs::remove_file(path);
        Ok(true)
    }

    fn resume(&self, id: RecordId) -> Result<bool> {
        self.with_draft(id, |body| self.controls.resume(id, body))
    }
}

impl Inspector {
    pub(super) fn steer(&mut self, action: Action) -> Result<Option<TerminalRequest>> {
        let (selected, request) = (self.selected(), self.request());
        let steering = self.steering.as_mut().context("that works only in the inspector of a running capture")?;
        steering.update();
        let target = steering.target(selected).map(|held| (held.record.id, held.body()));
        let as_edited = |is_edited| if is_edited { ", as edited" } else { "" };
        let (id, body) = match action {
            Action::Break => {
                let breakpoints = steering.breakpoints();
                self.ask(Purpose::Break, breakpoints);
                return Ok(None);
            }
            Action::Resend => {
                let request = request?;
                let is_edited = steering.with_draft(request.id, |body| steering.controls.resend(&request, body))?;
                self.say(format!("Sent {} again{}.", request.name, as_edited(is_edited)));
                return Ok(None);
            }
            Action::Edit if target.is_none() => request.map(|request| (request.id, request.body_json()))?,
            _ => target.context("no message is held; B sets a breakpoint")?,
        };
        let words = match action {
            Action::Edit => {
                let key = if steering.held.is_empty() { "r sends the request again" } else { "a resumes the message" };
                let path = steering.start_draft(id, &body)?;
                self.say(format!("{key}, as you last saved it."));
                // The keys that follow must find the same record, however many arrive meanwhile.
                self.traffic.list.go(Motion::Rows(0));
                return Ok(Some(TerminalRequest::Edit(path)));
            }
            Action::Resume => format!("Resumed record {id}{}.", as_edited(steering.resume(id)?)),
            Action::Drop => steering.controls.drop_paused(id).map(|()| format!("Dropped record {id}."))?,
            _ => {
                steering.ids().into_iter().try_for_each(|id| steering.resume(id).map(drop))?;
                format!("Resumed {}.", text::pluralize(steering.held.len() as u64, "message"))
            }
        };
        self.say(words);
        Ok(None)
    }

    /// The selected request, or the one that the selected response answers.
    fn request(&self) -> Result<Record> {
        let record = self.record()?;
        let asked = record.pair.filter(|_| record.is_answer()).and_then(|id| self.feed.reader.get(id));
        let request = asked.unwrap_or(record);
        ensure!(request.kind == Kind::Request, "select a request: no other message can be sent again");
        Ok(request)
    }
}
