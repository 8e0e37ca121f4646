//! Carries out the keys that change traffic: setting a breakpoint, and editing, resuming, dropping or resending.

use anyhow::{Context, Result, ensure};

use super::{
    inspector::{Inspector, TerminalRequest},
    intercept::SentBody,
    key_bindings::InterceptAction,
    prompt::PromptKind,
};
use crate::model::{Kind, Record, text};

const NOTHING_HELD: &str = "no message is held; B sets a breakpoint";

impl Inspector {
    /// Carries out `action` on the proxy in this process. Returns a request if a file must be opened in an editor.
    pub(super) fn perform_intercept(&mut self, action: InterceptAction) -> Result<Option<TerminalRequest>> {
        let selected = self.selected_id();
        let request = self.selected_request();
        let intercept = self.intercept.as_mut().context("that works only in the inspector of a running capture")?;
        intercept.update();
        let target = intercept.target(selected);

        match action {
            InterceptAction::SetBreakpoint => {
                let query = intercept.breakpoint_query();
                self.open_prompt(PromptKind::Breakpoint, query);
            }
            InterceptAction::Resend => {
                let request = request?;
                let sent = intercept.resend(&request)?;
                self.show_message(format!("Sent {} again{}.", request.name, edited_suffix(sent)));
            }
            InterceptAction::Edit => {
                let (id, body, next_key) = match target {
                    Some(held) => (held.record.id, held.body(), "a resumes the message"),
                    None => {
                        let request = request?;
                        (request.id, request.body_json(), "r sends the request again")
                    }
                };
                let path = intercept.prepare_edit_file(id, &body)?;
                self.show_message(format!("{next_key}, as you last saved it."));
                // The keys that follow must find the same record, however many arrive meanwhile.
                self.traffic.list.stop_following();
                return Ok(Some(TerminalRequest::Edit(path)));
            }
            InterceptAction::Resume => {
                let id = target.context(NOTHING_HELD)?.record.id;
                let sent = intercept.resume(id)?;
                self.show_message(format!("Resumed record {id}{}.", edited_suffix(sent)));
            }
            InterceptAction::ResumeAll => {
                let ids = intercept.held_ids();
                ensure!(!ids.is_empty(), NOTHING_HELD);
                for &id in &ids {
                    intercept.resume(id)?;
                }
                self.show_message(format!("Resumed {}.", text::pluralize(ids.len() as u64, "message")));
            }
            InterceptAction::Drop => {
                let id = target.context(NOTHING_HELD)?.record.id;
                intercept.drop_held(id)?;
                self.show_message(format!("Dropped record {id}."));
            }
        }
        Ok(None)
    }

    /// Returns the selected request, or the request that the selected response answers.
    fn selected_request(&self) -> Result<Record> {
        let mut record = self.selected_record()?;
        if record.is_answer()
            && let Some(request) = record.pair.and_then(|id| self.view.reader.get(id))
        {
            record = request;
        }
        ensure!(record.kind == Kind::Request, "select a request: no other message can be sent again");
        Ok(record)
    }
}

fn edited_suffix(sent: SentBody) -> &'static str {
    match sent {
        SentBody::Original => "",
        SentBody::Edited => ", as edited",
    }
}
