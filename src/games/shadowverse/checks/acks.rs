//! `pubSeq`: the client sends nothing more until the ack has given its number back.

use std::{collections::VecDeque, time::Duration};

use super::battle_message::{Memo, Message};
use crate::{
    games::shadowverse::node::UNACKED_MESSAGES,
    model::{Dir, Finding, Findings, JsonRef, Record, RecordCitation, RuleId, Time, text},
};

pub(super) const MISSING_ACK: RuleId = RuleId("missing-ack");
pub(super) const WRONG_ACK: RuleId = RuleId("wrong-ack");
pub(super) const RESEND: RuleId = RuleId("resend");

/// How long the client waits for an ack.
const TIMEOUT: Duration = Duration::from_secs(10);

/// An ack that was only overtaken, or still on its way, has come by then.
const PATIENCE: Duration = Duration::from_secs(2);

const AWAITED: usize = 256;

/// How many of the latest messages a resend is looked for among.
const LATEST: usize = 8;

#[derive(Default)]
pub(super) struct Acks {
    awaited: VecDeque<Awaited>,
    latest: VecDeque<(i64, String, RecordCitation)>,
    /// Who closed the socket.
    closer: Option<Dir>,
}

struct Awaited {
    memo: Memo,
    pub_seq: Option<i64>,
    /// A stored record knows that its ack came in time.
    is_answered: bool,
    /// The server sent something after it.
    was_heard: bool,
    was_pinged: bool,
    /// The server answered something that was sent after it.
    was_passed: bool,
}

impl Acks {
    /// Says no to a resend.
    pub(super) fn sent(&mut self, message: &Message, findings: &mut Findings) -> bool {
        let (record, pub_seq) = (message.record, message.pub_seq);
        let is_idle_gesture = record.event.as_deref() == Some("hand") && pub_seq.is_none();
        if (record.expects_answer() || record.pair.is_some())
            && !UNACKED_MESSAGES.contains(&message.name())
            && !is_idle_gesture
        {
            let is_answered = record.pair.is_some() && record.took.is_none_or(|took| took <= TIMEOUT);
            let (memo, [was_heard, was_pinged, was_passed]) = (record.into(), [false; 3]);
            self.awaited.push_back(Awaited { memo, pub_seq, is_answered, was_heard, was_pinged, was_passed });
            if self.awaited.len() > AWAITED {
                self.awaited.pop_front().inspect(|oldest| oldest.report(findings));
            }
        }
        let Some(seq) = pub_seq.filter(|_| record.expects_answer() || record.packet().is_none()) else { return true };
        if let Some((.., first)) = self.latest.iter().find(|(other, name, _)| *other == seq && *name == record.name) {
            let message = format!("the client sent {} again, with the same pubSeq {seq}", record.name);
            let finding =
                Finding { records: vec![record.into(), first.clone()], ..Finding::for_record(RESEND, record, message) };
            let help = "its ack was late, lost or wrong; ack a resend again, but do not act on it or relay it twice";
            findings.add((&record.session, &record.name), finding.with_help(help));
            return false;
        }
        if self.latest.len() == LATEST {
            self.latest.pop_front();
        }
        self.latest.push_back((seq, record.name.clone(), record.into()));
        true
    }

    pub(super) fn ack(&mut self, ack: &Record, findings: &mut Findings) {
        let Some(position) = self.awaited.iter().position(|awaited| Some(awaited.memo.cited.id) == ack.pair) else {
            return;
        };
        self.awaited.iter_mut().take(position).for_each(|earlier| earlier.was_passed = true);
        let Some(Awaited { memo, pub_seq: Some(due), .. }) = self.awaited.remove(position) else { return };
        let first = ack.node().items().next();
        if ack.is_body_unknown() || first.and_then(JsonRef::as_integer) == Some(due) {
            return;
        }
        let found = first.and_then(JsonRef::as_integer).map_or_else(|| "no number".into(), |number| number.to_string());
        let message = format!("the ack of {} returns {found}, not its pubSeq {due}", memo.name);
        let finding = Finding { records: vec![ack.into(), memo.cited], ..Finding::for_record(WRONG_ACK, ack, message) };
        let help = "the ack's first argument must be the message's pubSeq, or the client's queue stalls";
        findings.add((&ack.session, &memo.name), finding.with_help(help));
    }

    pub(super) fn heard_server(&mut self) {
        self.awaited.iter_mut().for_each(|awaited| awaited.was_heard = true);
    }

    pub(super) fn pinged(&mut self) {
        self.awaited.iter_mut().for_each(|awaited| awaited.was_pinged = true);
    }

    pub(super) fn ponged(&mut self) {
        self.awaited.iter_mut().for_each(|awaited| awaited.was_passed |= awaited.was_pinged);
    }

    pub(super) fn closed_by(&mut self, dir: Dir) {
        self.closer = Some(dir);
    }

    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        let is_overdue = |awaited: &mut Awaited| {
            let waited = now.since(awaited.memo.time);
            waited > TIMEOUT || !awaited.is_answered && awaited.was_passed && waited > PATIENCE
        };
        while let Some(awaited) = self.awaited.pop_front_if(is_overdue) {
            awaited.report(findings);
        }
    }

    /// Gives the number that may still have been on their way.
    pub(super) fn end(self, now: Time, findings: &mut Findings) -> u64 {
        let mut not_due = 0;
        for awaited in self.awaited.iter().filter(|awaited| !awaited.is_answered) {
            let had_its_chance = self.closer.is_some_and(|closer| closer == Dir::Down || awaited.was_heard);
            if had_its_chance || awaited.was_passed || now.since(awaited.memo.time) > PATIENCE {
                awaited.report(findings);
            } else {
                not_due += 1;
            }
        }
        not_due
    }
}

impl Awaited {
    fn report(&self, findings: &mut Findings) {
        if self.is_answered {
            return;
        }
        let (memo, seq) = (&self.memo, self.pub_seq.map(|seq| format!(" (pubSeq {seq})")).unwrap_or_default());
        let message =
            format!("{}{seq} got no ack in the {} that the client waits", memo.name, text::format_duration(TIMEOUT));
        let help = "the client queues all later messages behind it; ack each message, even one that the server ignores";
        findings.add((&memo.cited.source, &memo.name), memo.finding(MISSING_ACK, message).with_help(help));
    }
}
