//! Runs each held message through the rules, the breakpoints and node following, and sends the relay the verdict.

use std::{pin::pin, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time,
};

use super::{held_message::InterceptedMessage, rule_runner::RuleRunner};
use crate::{
    decode::RecentMap,
    model::{Kind, Record, RecordId, Time, text},
    proxy::{
        battle_node_redirect::NodeListeners,
        editing_backlog::BacklogEntry,
        intercept_config::{PausedMessage, UserDecision},
        intercepted_record::{Disposition, InterceptedRecord},
        recorder_queue::{Annotation, RecorderInput},
        send_queue::{ChunkAction, Verdict},
        state::ProxyState,
    },
    store::Selector,
};

/// Once a message has spent this long in its rules, pings and heartbeats overtake it as they do a delayed message.
const SLOW_RULE_THRESHOLD: Duration = Duration::from_millis(100);

/// How many edited requests are kept until their responses come, at least.
const MAX_EDITED_REQUESTS: usize = 256;

/// The entry to the editing stage, with what all held messages share.
pub(in crate::proxy) struct Interceptor {
    state: Arc<ProxyState>,
    rules: Vec<Arc<RuleRunner>>,
    node_listeners: Mutex<NodeListeners>,
    /// The requests that were sent on edited, where the keys or signatures of their responses depend on them.
    edited_requests: Mutex<RecentMap<RecordId, Record, MAX_EDITED_REQUESTS>>,
}

impl Interceptor {
    pub(in crate::proxy) fn new(state: Arc<ProxyState>, rules: Vec<Arc<RuleRunner>>) -> Arc<Self> {
        let node_listeners = Mutex::new(NodeListeners::new(state.clone()));
        Arc::new(Self { state, rules, node_listeners, edited_requests: Mutex::default() })
    }

    /// Starts a task for a held message and returns at once. The relay gets the verdict through `reply`, and sends the
    /// message on unchanged if none comes.
    pub(in crate::proxy) fn submit(
        self: &Arc<Self>,
        message: InterceptedMessage,
        reply: oneshot::Sender<Verdict>,
        entry: BacklogEntry,
    ) {
        if !message.parts.is_empty() {
            let interception = Interception { interceptor: self.clone(), message, is_delivered: false };
            self.state.runtime.spawn(interception.run(reply, entry));
        }
    }

    /// Keeps an edited request for [`Self::undo_effect_of_edit`].
    fn note_edited_request(&self, intercepted: &InterceptedRecord) {
        if let Some(edited) = intercepted.edited.as_ref().filter(|edited| edited.kind == Kind::Request)
            && let (Some(game), Some(head)) = (self.state.games.of(edited), &edited.http)
            && game.codec().answer_depends_on(head)
        {
            self.edited_requests.lock().insert(edited.id, edited.clone());
        }
    }

    /// Encodes the response to an edited request again, since its client knows only the request that it sent.
    fn undo_effect_of_edit(&self, intercepted: &mut InterceptedRecord) {
        let response = &intercepted.record;
        if response.kind == Kind::Response
            && let Some(request) = response.pair.and_then(|id| self.edited_requests.lock().remove(&id))
            && let Some(game) = self.state.games.of(response)
            && let Some(for_client) = game.codec().answer_original_request(&request, response)
        {
            intercepted.apply_edit(for_client);
            let notes = &mut intercepted.record.notes;
            notes.retain(|note| !note.is_about_signature());
            notes.push(String::from("encoded again for the request as its client sent it").into());
        }
    }

    /// Applies the matching rules in order. Each query sees the message as it was sent, and each action sees the
    /// earlier actions' result.
    async fn apply_rules(&self, intercepted: &mut InterceptedRecord) {
        for runner in &self.rules {
            if intercepted.disposition == Disposition::Pass && runner.rule.query.matches(&intercepted.record) {
                runner.apply(intercepted, &self.state.games).await;
            }
        }
    }
}

/// One message in the editing stage. Dropping this sends the recorder the final annotations, however the task ended.
struct Interception {
    interceptor: Arc<Interceptor>,
    message: InterceptedMessage,
    /// Whether the relay has received the final verdict.
    is_delivered: bool,
}

impl Interception {
    async fn run(mut self, mut reply: oneshot::Sender<Verdict>, entry: BacklogEntry) {
        {
            let mut editing = pin!(self.apply_rules_and_breakpoints());
            if time::timeout(SLOW_RULE_THRESHOLD, &mut editing).await.is_err() {
                reply = postpone(reply);
                tokio::select! {
                    () = editing => {}
                    () = reply.closed() => return,
                }
            }
        }

        // A message at a breakpoint must not keep its connection from being read.
        drop(entry);
        if self.is_paused() {
            reply = postpone(reply);
            tokio::select! {
                () = self.wait_for_user() => {}
                () = reply.closed() => return,
            }
        }

        for intercepted in self.message.records() {
            self.interceptor.note_edited_request(intercepted);
        }
        let delay = self.message.records().map(|intercepted| intercepted.delay).max().unwrap_or_default();
        let verdict = Verdict {
            action: self.message.encode_edits(&self.interceptor.state.games),
            delay: if delay.is_zero() { None } else { Some(Box::pin(time::sleep(delay))) },
            may_overtake: self.message.is_heartbeat() && delay.is_zero(),
        };
        self.is_delivered = reply.send(verdict).is_ok();
    }

    async fn apply_rules_and_breakpoints(&mut self) {
        let interceptor = &self.interceptor;
        for part in &mut self.message.parts {
            let intercepted = &mut part.intercepted;
            interceptor.undo_effect_of_edit(intercepted);
            if !part.is_exempt && intercepted.record.kind != Kind::Control {
                let breakpoints = &interceptor.state.intercept_config.breakpoints;
                let breakpoint = breakpoints.read().iter().find(|found| found.matches(&intercepted.record)).cloned();
                interceptor.apply_rules(intercepted).await;
                if let Some(breakpoint) = breakpoint
                    && intercepted.disposition == Disposition::Pass
                {
                    intercepted.disposition = Disposition::Paused;
                    intercepted.record.notes.push(format!("held at the breakpoint `{breakpoint}`").into());
                }
            }
            if intercepted.disposition == Disposition::Pass {
                interceptor.node_listeners.lock().follow(intercepted, self.message.local_ip);
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.message.records().any(|intercepted| intercepted.disposition == Disposition::Paused)
    }

    /// Lists the paused records for the user, and returns when the user has resumed or dropped each.
    async fn wait_for_user(&mut self) {
        let (sender, mut decisions) = mpsc::unbounded_channel();
        {
            let mut paused = self.interceptor.state.intercept_config.paused.lock();
            for intercepted in
                self.message.records().filter(|intercepted| intercepted.disposition == Disposition::Paused)
            {
                let index = paused.partition_point(|other| other.record.id < intercepted.record.id);
                let record = intercepted.record.clone();
                paused.insert(
                    index,
                    PausedMessage { record, outgoing: intercepted.outgoing().clone(), decisions: sender.clone() },
                );
            }
        }

        while self.is_paused() {
            self.interceptor.state.queue.push(self.annotations(false));
            let Some((id, decision)) = decisions.recv().await else { return };
            let Some(part) = self.message.parts.iter_mut().find(|part| part.intercepted.record.id == id) else {
                continue;
            };
            apply_user_decision(&mut part.intercepted, decision);
            if part.intercepted.disposition == Disposition::Pass {
                self.interceptor.node_listeners.lock().follow(&mut part.intercepted, self.message.local_ip);
            }
        }
    }

    fn annotations(&self, is_final: bool) -> impl Iterator<Item = RecorderInput> {
        self.message.records().map(move |InterceptedRecord { record, .. }| {
            let notes = record.notes.clone();
            RecorderInput::Annotated(Annotation { id: record.id, notes, delivered: record.delivered.clone(), is_final })
        })
    }
}

impl Drop for Interception {
    fn drop(&mut self) {
        let state = &self.interceptor.state;
        if self.is_paused() {
            state
                .intercept_config
                .paused
                .lock()
                .retain(|paused| self.message.records().all(|own| own.record.id != paused.record.id));
        }
        if thread::panicking() {
            self.message.undo_edits("passed on as it came: editing crashed, which is a bug in shadowtap");
        } else if !self.is_delivered {
            for part in &mut self.message.parts {
                part.intercepted.withhold(Disposition::Drop);
                part.intercepted.record.notes.push("never delivered: the connection ended first".into());
            }
        }
        state.queue.push(self.annotations(true));
    }
}

/// Tells the relay that the verdict will take a while, and returns where to send it then.
fn postpone(reply: oneshot::Sender<Verdict>) -> oneshot::Sender<Verdict> {
    let (sender, receiver) = oneshot::channel();
    let _ = reply.send(Verdict { action: ChunkAction::Undecided(receiver), ..Verdict::default() });
    sender
}

fn apply_user_decision(intercepted: &mut InterceptedRecord, decision: UserDecision) {
    let what_happened = match decision {
        UserDecision::Drop => {
            intercepted.withhold(Disposition::Drop);
            "dropped"
        }
        UserDecision::Resume(Some(edited)) => {
            intercepted.apply_edit(*edited);
            intercepted.disposition = Disposition::Pass;
            "edited and resumed"
        }
        UserDecision::Resume(None) => {
            intercepted.disposition = Disposition::Pass;
            "resumed"
        }
    };
    let waited = text::format_duration(Time::now().since(intercepted.record.time));
    intercepted.record.notes.push(format!("{what_happened} by hand after {waited}").into());
}
