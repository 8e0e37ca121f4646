//! The editing stage. It decides what goes on in place of a held message: by the rules, then by the user at a
//! breakpoint, and last by following the battle node.
//!
//! It takes only whole messages that the recorder has decoded and stored. Each has a task of its own, so one that
//! waits holds up no other. What is done to it goes back to the recorder as an [`Annotation`].

mod answer;
mod message;
mod runner;

use std::{pin::pin, sync::Arc, thread, time::Duration};

pub(super) use answer::check_file;
pub(super) use message::InterceptedMessage;
use parking_lot::Mutex;
pub(super) use runner::start_rules;
use tokio::{
    sync::{mpsc, oneshot},
    time,
};

use self::runner::RuleRunner;
use super::{
    PausedMessage, ProxyState,
    controls::UserDecision,
    intercepted_record::{Disposition, InterceptedRecord},
    node_following::Nodes,
    recorder_queue::{Annotation, RecorderInput},
    send_queue::{ChunkAction, Verdict},
};
use crate::{
    model::{Kind, Time, text},
    store::Selector,
};

/// After this long in its rules, a message is passed by pings and heartbeats, as a delayed one is.
const SLOW_RULE: Duration = Duration::from_millis(100);

pub(super) struct Interceptor {
    shared: Arc<ProxyState>,
    rules: Vec<Arc<RuleRunner>>,
    nodes: Mutex<Nodes>,
}

impl Interceptor {
    pub(super) fn new(shared: Arc<ProxyState>, rules: Vec<Arc<RuleRunner>>) -> Arc<Self> {
        let nodes = Mutex::new(Nodes::new(shared.clone()));
        Arc::new(Self { shared, rules, nodes })
    }

    /// Returns at once. The relay gets the verdict through `reply`, and passes the message on unchanged if none comes.
    pub(super) fn submit(self: &Arc<Self>, message: InterceptedMessage, reply: oneshot::Sender<Verdict>) {
        if !message.parts.is_empty() {
            let interception = Interception { interceptor: self.clone(), message, is_delivered: false };
            self.shared.runtime.spawn(interception.run(reply));
        }
    }

    /// Each query sees the message as it was sent, and each action what the earlier ones left.
    async fn apply_rules(&self, draft: &mut InterceptedRecord) {
        for runner in &self.rules {
            if draft.disposition == Disposition::Pass && runner.rule.query.matches(&draft.record) {
                runner.apply(draft, &self.shared.games).await;
            }
        }
    }
}

/// One message on its way through the stage. However that ends, dropping this tells the recorder.
struct Interception {
    interceptor: Arc<Interceptor>,
    message: InterceptedMessage,
    /// The relay has taken the final verdict.
    is_delivered: bool,
}

impl Interception {
    async fn run(mut self, mut reply: oneshot::Sender<Verdict>) {
        {
            let mut editing = pin!(self.apply_rules_and_breakpoints());
            if time::timeout(SLOW_RULE, &mut editing).await.is_err() {
                reply = postpone(reply);
                tokio::select! {
                    () = editing => {}
                    () = reply.closed() => return,
                }
            }
        }
        if self.is_paused() {
            reply = postpone(reply);
            tokio::select! {
                () = self.wait_for_user() => {}
                () = reply.closed() => return,
            }
        }
        let delay = self.message.drafts().map(|draft| draft.delay).max().unwrap_or_default();
        let verdict = Verdict {
            change: self.message.change(),
            delay: if delay.is_zero() { None } else { Some(Box::pin(time::sleep(delay))) },
            may_overtake: self.message.is_heartbeat() && delay.is_zero(),
        };
        self.is_delivered = reply.send(verdict).is_ok();
    }

    async fn apply_rules_and_breakpoints(&mut self) {
        let interceptor = &self.interceptor;
        for part in &mut self.message.parts {
            let draft = &mut part.draft;
            if !part.is_exempt && draft.record.kind != Kind::Control {
                let breakpoints = &interceptor.shared.intercept_config.breakpoints;
                let breakpoint = breakpoints.read().iter().find(|found| found.matches(&draft.record)).cloned();
                interceptor.apply_rules(draft).await;
                if let Some(breakpoint) = breakpoint
                    && draft.disposition == Disposition::Pass
                {
                    draft.disposition = Disposition::Paused;
                    draft.record.notes.push(format!("held at the breakpoint `{breakpoint}`").into());
                }
            }
            if draft.disposition == Disposition::Pass {
                interceptor.nodes.lock().follow(draft, self.message.local);
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.message.drafts().any(|draft| draft.disposition == Disposition::Paused)
    }

    /// Lists the paused records as held, and returns when the user has resumed or dropped each.
    async fn wait_for_user(&mut self) {
        let (sender, mut decisions) = mpsc::unbounded_channel();
        {
            let mut held = self.interceptor.shared.intercept_config.held.lock();
            for draft in self.message.drafts().filter(|draft| draft.disposition == Disposition::Paused) {
                let place = held.partition_point(|other| other.record.id < draft.record.id);
                let record = draft.record.clone();
                held.insert(
                    place,
                    PausedMessage { record, outgoing: draft.outgoing().clone(), decisions: sender.clone() },
                );
            }
        }
        while self.is_paused() {
            self.interceptor.shared.queue.push(self.annotations(false));
            let Some((id, decision)) = decisions.recv().await else { return };
            let Some(part) = self.message.parts.iter_mut().find(|part| part.draft.record.id == id) else { continue };
            obey(&mut part.draft, decision);
            if part.draft.disposition == Disposition::Pass {
                self.interceptor.nodes.lock().follow(&mut part.draft, self.message.local);
            }
        }
    }

    fn annotations(&self, is_final: bool) -> impl Iterator<Item = RecorderInput> {
        self.message.drafts().map(move |InterceptedRecord { record, .. }| {
            let notes = record.notes.clone();
            RecorderInput::Annotated(Annotation { id: record.id, notes, delivered: record.delivered.clone(), is_final })
        })
    }
}

impl Drop for Interception {
    fn drop(&mut self) {
        let shared = &self.interceptor.shared;
        if self.is_paused() {
            shared
                .intercept_config
                .held
                .lock()
                .retain(|held| self.message.drafts().all(|own| own.record.id != held.record.id));
        }
        if thread::panicking() {
            self.message.undo_edits("passed on as it came: editing crashed, which is a bug in shadowtap");
        } else if !self.is_delivered {
            for part in &mut self.message.parts {
                part.draft.withhold(Disposition::Drop);
                part.draft.record.notes.push("never delivered: the connection ended first".into());
            }
        }
        shared.queue.push(self.annotations(true));
    }
}

/// Tells the relay that the verdict will take a while, and returns where to send it then.
fn postpone(reply: oneshot::Sender<Verdict>) -> oneshot::Sender<Verdict> {
    let (sender, receiver) = oneshot::channel();
    let _ = reply.send(Verdict { change: ChunkAction::Undecided(receiver), ..Verdict::default() });
    sender
}

fn obey(draft: &mut InterceptedRecord, decision: UserDecision) {
    let done = match decision {
        UserDecision::Drop => {
            draft.withhold(Disposition::Drop);
            "dropped"
        }
        UserDecision::Resume(Some(edited)) => {
            draft.apply_edit(*edited);
            draft.disposition = Disposition::Pass;
            "edited and resumed"
        }
        UserDecision::Resume(None) => {
            draft.disposition = Disposition::Pass;
            "resumed"
        }
    };
    let waited = text::format_duration(Time::now().since(draft.record.time));
    draft.record.notes.push(format!("{done} by hand after {waited}").into());
}
