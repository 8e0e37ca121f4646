//! Checks that the server acks each message with its `pubSeq`. The client sends nothing more until that ack comes.

use std::{collections::VecDeque, time::Duration};

use super::{
    battle_message_fields::{BattleMessage, Novelty},
    record_summary::RecordSummary,
};
use crate::{
    games::shadowverse::battle_node::UNACKED_MESSAGES,
    model::{Dir, Finding, FindingId, Findings, JsonRef, Record, RuleId, Time, text},
};

pub(super) const MISSING_ACK: RuleId = RuleId("missing-ack");
pub(super) const WRONG_ACK: RuleId = RuleId("wrong-ack");
pub(super) const RESEND: RuleId = RuleId("resend");

/// How long the game's client waits for an ack.
const CLIENT_ACK_TIMEOUT: Duration = Duration::from_secs(10);

/// An ack that was only overtaken by a later answer, or was still on its way, has come within this time.
const LATE_ACK_GRACE: Duration = Duration::from_secs(2);

/// The most messages of one connection that wait for an ack. Past that, the oldest is reported.
const MAX_PENDING_ACKS: usize = 256;

/// How many of the latest messages a resend is looked for among.
const RESEND_WINDOW: usize = 8;

/// Follows the messages that one client has sent, and their acks.
#[derive(Default)]
pub(super) struct AckCheck {
    pending: VecDeque<PendingAck>,
    recently_sent: VecDeque<SentMessage>,
    /// The direction of the message that closed the connection, once it is closed.
    closed_by: Option<Dir>,
}

/// A message of the client whose ack has not been read yet.
struct PendingAck {
    message: RecordSummary,
    pub_seq: Option<i64>,
    /// Whether the record itself shows that its ack came in time. A stored record knows that, and a live one does not.
    is_answered: bool,
    /// Whether the server has sent anything since the message.
    has_server_sent: bool,
    /// Whether the client has sent a ping since the message.
    has_client_pinged: bool,
    /// Whether the server has answered something that was sent after the message.
    is_overtaken: bool,
    /// Whether the proxy may have held back this message or one before it, so that its ack can come at any time.
    is_held: bool,
}

/// What is kept of a sent message to recognise a resend of it.
struct SentMessage {
    pub_seq: i64,
    message: RecordSummary,
    /// Whether the server acked it in time, so that it gave no cause for a resend.
    is_acked: bool,
    /// Whether the proxy may have held it back, which makes the client resend it whatever the server does.
    is_held: bool,
}

/// Returns the finding that the message `sent` got no ack, if there is one.
pub(super) fn missing_ack_finding(sent: &Record, findings: &Findings) -> Option<FindingId> {
    let id = findings.id_of(MISSING_ACK, (&sent.session, &sent.name))?;
    findings.get(id).records.contains(&sent.into()).then_some(id)
}

impl AckCheck {
    /// Reads an event that the client sent. A resend counts as nothing new.
    pub(super) fn read_sent(&mut self, message: &BattleMessage, findings: &mut Findings) -> Novelty {
        let record = message.record;
        if is_ack_due(message) {
            self.await_ack(message, findings);
        }

        // Only a message that asks for an ack is sent again. A file without packets does not say which ones ask.
        let may_be_resent = record.expects_answer() || record.packet().is_none();
        match message.pub_seq {
            Some(pub_seq) if may_be_resent => self.check_for_resend(record, pub_seq, findings),
            _ => Novelty::NewEvent,
        }
    }

    /// Reads an ack from the server, and checks that it returns the `pubSeq` of the message that it answers.
    pub(super) fn read_ack(&mut self, ack: &Record, findings: &mut Findings) {
        let Some(position) = self.pending.iter().position(|pending| Some(pending.message.citation.id) == ack.pair)
        else {
            return;
        };
        for earlier in self.pending.iter_mut().take(position) {
            earlier.is_overtaken = true;
            // The proxy keeps the order of messages, so it has let this one go.
            earlier.is_held = false;
        }
        let Some(PendingAck { message: sent, pub_seq: Some(expected), .. }) = self.pending.remove(position) else {
            return;
        };

        let returned = ack.node().items().next().and_then(JsonRef::as_integer);
        if ack.is_body_unknown() || returned == Some(expected) {
            let mut earlier = self.recently_sent.iter_mut();
            if let Some(first) = earlier.find(|first| first.message.citation.id == sent.citation.id) {
                first.is_acked = ack.time.since(sent.time) <= LATE_ACK_GRACE;
            }
            return;
        }
        let returned = returned.map_or_else(|| "no number".into(), |number| number.to_string());
        let message = format!("the ack of {} returns {returned}, not its pubSeq {expected}", sent.name);
        let mut finding = Finding::for_record(WRONG_ACK, ack, message)
            .with_help("the ack's first argument must be the message's pubSeq, or the client's queue stalls");
        finding.records = vec![ack.into(), sent.citation];
        findings.add((&ack.session, &sent.name), finding);
    }

    /// Notes that the proxy has edited, dropped or held back a message that the client sent.
    pub(super) fn note_interception(&mut self, record: &Record) {
        if record.is_withheld() {
            self.pending.retain(|pending| pending.message.citation.id != record.id);
            self.recently_sent.retain(|sent| sent.message.citation.id != record.id);
            return;
        }
        for pending in self.pending.iter_mut().filter(|pending| pending.message.citation.id >= record.id) {
            pending.is_held = true;
            if let Some(edited) = record.delivered.as_ref().filter(|_| pending.message.citation.id == record.id) {
                pending.pub_seq = edited.node().get("pubSeq").and_then(JsonRef::as_integer);
            }
        }
        for sent in self.recently_sent.iter_mut().filter(|sent| sent.message.citation.id >= record.id) {
            sent.is_held = true;
        }
    }

    pub(super) fn on_server_message(&mut self) {
        for pending in &mut self.pending {
            pending.has_server_sent = true;
        }
    }

    pub(super) fn on_ping(&mut self) {
        for pending in &mut self.pending {
            pending.has_client_pinged = true;
        }
    }

    pub(super) fn on_pong(&mut self) {
        for pending in &mut self.pending {
            pending.is_overtaken |= pending.has_client_pinged;
        }
    }

    /// Notes that a message in the direction `dir` closed the connection.
    pub(super) fn on_close(&mut self, dir: Dir) {
        self.closed_by = Some(dir);
    }

    /// Reports the acks that are overdue at the time `now`.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        while let Some(pending) = self.pending.pop_front_if(|pending| pending.is_overdue(now)) {
            pending.report_if_unanswered(findings);
        }
    }

    /// Reports the acks that should have come by `now`, when the connection's records end. Returns how many others
    /// may still have been on their way.
    pub(super) fn finish(self, now: Time, findings: &mut Findings) -> u64 {
        let mut not_due = 0;
        for pending in &self.pending {
            if pending.is_answered {
                continue;
            }
            let could_have_acked = match self.closed_by {
                Some(Dir::Down) => true,
                Some(Dir::Up) => pending.has_server_sent,
                None => false,
            };
            let is_due = could_have_acked || pending.is_overtaken || now.since(pending.message.time) > LATE_ACK_GRACE;
            if is_due && !pending.is_held {
                pending.report_if_unanswered(findings);
            } else {
                not_due += 1;
            }
        }
        not_due
    }

    fn await_ack(&mut self, message: &BattleMessage, findings: &mut Findings) {
        let record = message.record;
        self.pending.push_back(PendingAck {
            message: record.into(),
            pub_seq: message.pub_seq,
            is_answered: record.pair.is_some() && record.took.is_none_or(|took| took <= CLIENT_ACK_TIMEOUT),
            has_server_sent: false,
            has_client_pinged: false,
            is_overtaken: false,
            is_held: self.pending.back().is_some_and(|earlier| earlier.is_held),
        });
        if self.pending.len() > MAX_PENDING_ACKS
            && let Some(oldest) = self.pending.pop_front()
        {
            oldest.report_if_unanswered(findings);
        }
    }

    fn check_for_resend(&mut self, record: &Record, pub_seq: i64, findings: &mut Findings) -> Novelty {
        let is_same = |sent: &&SentMessage| sent.pub_seq == pub_seq && sent.message.name == record.name;
        if let Some(first) = self.recently_sent.iter().find(is_same) {
            first.report_resend(record, findings);
            return Novelty::NothingNew;
        }

        if self.recently_sent.len() == RESEND_WINDOW {
            self.recently_sent.pop_front();
        }
        self.recently_sent.push_back(SentMessage { pub_seq, message: record.into(), is_acked: false, is_held: false });
        Novelty::NewEvent
    }
}

impl SentMessage {
    /// Reports `resend`, if the server caused it: its ack of this message was wrong, late or lost.
    fn report_resend(&self, resend: &Record, findings: &mut Findings) {
        let key = (&resend.session, &resend.name);
        let ack_fault = findings.id_of(WRONG_ACK, key).or_else(|| findings.id_of(MISSING_ACK, key));
        let was_ack_due = ack_fault.is_some() || resend.time.since(self.message.time) > LATE_ACK_GRACE;
        if self.is_acked || self.is_held || !was_ack_due || resend.packet().is_none() {
            return;
        }

        let message = format!("the client sent {} again, with the same pubSeq {}", resend.name, self.pub_seq);
        let help = "its ack was late, lost or wrong; ack a resend again, but do not act on it or relay it twice";
        let mut finding = Finding::for_record(RESEND, resend, message).with_help(help);
        finding.records.push(self.message.citation.clone());
        match ack_fault {
            Some(cause) => findings.add_effect(cause, finding),
            None => findings.add(key, finding),
        };
    }
}

impl PendingAck {
    fn is_overdue(&self, now: Time) -> bool {
        let waited = now.since(self.message.time);
        let is_skipped = !self.is_answered && self.is_overtaken && waited > LATE_ACK_GRACE;
        !self.is_held && (waited > CLIENT_ACK_TIMEOUT || is_skipped)
    }

    fn report_if_unanswered(&self, findings: &mut Findings) {
        if self.is_answered || self.is_held {
            return;
        }
        let sent = &self.message;
        let pub_seq = self.pub_seq.map(|pub_seq| format!(" (pubSeq {pub_seq})")).unwrap_or_default();
        let timeout = text::format_duration(CLIENT_ACK_TIMEOUT);
        let message = format!("{}{pub_seq} got no ack in the {timeout} that the client waits", sent.name);
        let help = "the client queues all later messages behind it; ack each message, even one that the server ignores";
        findings.add((&sent.citation.source, &sent.name), sent.finding(MISSING_ACK, message).with_help(help));
    }
}

/// Returns whether the client waits for an ack of this message.
fn is_ack_due(message: &BattleMessage) -> bool {
    let record = message.record;
    let asks_for_ack = record.expects_answer() || record.pair.is_some();
    let is_unnumbered_gesture = record.event.as_deref() == Some("hand") && message.pub_seq.is_none();
    asks_for_ack && !UNACKED_MESSAGES.contains(&message.name()) && !is_unnumbered_gesture
}
