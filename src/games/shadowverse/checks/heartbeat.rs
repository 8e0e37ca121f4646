//! A beat that the client sends and the server answers: Gungnir, or Engine.IO's ping.

use std::time::Duration;

use super::battle_message::Memo;
use crate::model::{Findings, Record, RuleId, Time, text};

pub(super) const HEARTBEAT_STOPPED: RuleId = RuleId("heartbeat-stopped");

/// How long two beats may go unanswered. One lost answer does no harm.
const PATIENCE: Duration = Duration::from_secs(10);

/// The least silence that counts as the end of the beat.
const SILENCE: Duration = Duration::from_secs(30);

/// So many in a row are no accident of where the recording ends.
const SERIES: u64 = 3;

#[derive(Default)]
pub(super) struct Pulse {
    beats: u64,
    last: Option<Memo>,
    /// The longest time between two beats: the client's rate is not known otherwise.
    slowest: Duration,
    /// The first beat since the last answer, and how many there have been.
    unanswered: Option<(Memo, u64)>,
    was_ever_answered: bool,
    is_reported: bool,
}

impl Pulse {
    pub(super) fn sent(&mut self, record: &Record) {
        if let Some(last) = self.last.replace(record.into()) {
            self.slowest = self.slowest.max(record.time.since(last.time));
        }
        self.beats += 1;
        self.unanswered.get_or_insert_with(|| (record.into(), 0)).1 += 1;
    }

    pub(super) fn answered(&mut self) {
        (self.unanswered, self.was_ever_answered, self.is_reported) = (None, true, false);
    }

    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        // The newest beat's answer may be on its way.
        let is_overdue = |(first, count): &(Memo, u64)| {
            now.since(first.time) > PATIENCE
                && (*count >= SERIES
                    || *count == 2 && self.last.as_ref().is_some_and(|last| now.since(last.time) > PATIENCE))
        };
        if self.unanswered.as_ref().is_some_and(is_overdue) {
            self.report(findings);
        }
    }

    pub(super) fn end(&mut self, findings: &mut Findings) {
        if self.unanswered.as_ref().is_some_and(|(_, count)| *count >= SERIES) {
            self.report(findings);
        }
    }

    /// The client is still at work, so its beat should be too.
    pub(super) fn expect_more(&mut self, record: &Record, findings: &mut Findings) {
        let limit = SILENCE.max(self.slowest * 4);
        let Some(last) = self.last.take_if(|last| self.beats >= SERIES && record.time.since(last.time) > limit) else {
            return;
        };
        let silence = text::format_duration(record.time.since(last.time));
        let message =
            format!("the client stopped sending {}: {silence} later, it still sends {}", last.name, record.name);
        let mut finding = last.finding(HEARTBEAT_STOPPED, message);
        finding.records.push(record.into());
        let help = "the server will take it for offline; look at the last answer that its heartbeat got";
        findings.add((&record.session, last.cited.id, "client"), finding.with_help(help));
    }

    fn report(&mut self, findings: &mut Findings) {
        let Some((first, _)) = self.unanswered.as_ref().filter(|_| !self.is_reported) else { return };
        self.is_reported = true;
        let verb = if self.was_ever_answered { "stopped answering" } else { "does not answer" };
        let finding =
            first.finding(HEARTBEAT_STOPPED, format!("the server {verb} the client's heartbeat, {}", first.name));
        let help = "the client takes the connection for lost; answer `alive` with `alive`, and a ping with a pong";
        findings.add((&first.cited.source, &first.name, verb), finding.with_help(help));
    }
}
