//! Checks a heartbeat that the client sends and the server answers: the game's Gungnir, or Engine.IO's ping.

use std::time::Duration;

use super::record_summary::RecordSummary;
use crate::model::{Findings, Record, RuleId, Time, text};

pub(super) const HEARTBEAT_STOPPED: RuleId = RuleId("heartbeat-stopped");

/// How long two heartbeats may go unanswered. One lost answer does no harm.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// The shortest silence of the client that counts as the end of its heartbeat.
const MIN_CLIENT_SILENCE: Duration = Duration::from_secs(30);

/// The client's silence must also be this many times as long as its longest interval so far.
const SILENT_INTERVALS: u32 = 4;

/// This many heartbeats in a row are no accident of where the recording starts or ends.
const MIN_SERIES_LENGTH: u64 = 3;

/// Follows one kind of heartbeat on one connection.
#[derive(Default)]
pub(super) struct HeartbeatCheck {
    sent_count: u64,
    last_sent: Option<RecordSummary>,
    /// The longest time between two heartbeats. The client's rate is not known otherwise.
    longest_interval: Duration,
    /// The first heartbeat since the last answer.
    first_unanswered: Option<RecordSummary>,
    unanswered_count: u64,
    was_ever_answered: bool,
    /// Whether the current run of unanswered heartbeats was reported.
    is_reported: bool,
}

impl HeartbeatCheck {
    pub(super) fn on_sent(&mut self, record: &Record) {
        if let Some(previous) = self.last_sent.replace(record.into()) {
            self.longest_interval = self.longest_interval.max(record.time.since(previous.time));
        }
        self.sent_count += 1;

        if self.first_unanswered.is_none() {
            self.first_unanswered = Some(record.into());
        }
        self.unanswered_count += 1;
    }

    pub(super) fn on_answer(&mut self) {
        self.first_unanswered = None;
        self.unanswered_count = 0;
        self.was_ever_answered = true;
        self.is_reported = false;
    }

    /// Reports the server if its answers are overdue at the time `now`.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        let is_overdue = |heartbeat: &RecordSummary| now.since(heartbeat.time) > ANSWER_TIMEOUT;
        if !self.first_unanswered.as_ref().is_some_and(is_overdue) {
            return;
        }
        // With only two, the answer to the newer one may still be on its way.
        let are_two_overdue = self.unanswered_count == 2 && self.last_sent.as_ref().is_some_and(is_overdue);
        if self.unanswered_count >= MIN_SERIES_LENGTH || are_two_overdue {
            self.report_server(findings);
        }
    }

    /// Reports the server if the connection's records end with a series of unanswered heartbeats.
    pub(super) fn finish(&mut self, findings: &mut Findings) {
        if self.unanswered_count >= MIN_SERIES_LENGTH {
            self.report_server(findings);
        }
    }

    /// Reports the client if it sends `record` long after its last heartbeat.
    pub(super) fn check_client_still_sends(&mut self, record: &Record, findings: &mut Findings) {
        if self.sent_count < MIN_SERIES_LENGTH {
            return;
        }
        let max_silence = MIN_CLIENT_SILENCE.max(self.longest_interval * SILENT_INTERVALS);
        let Some(last) = self.last_sent.take_if(|last| record.time.since(last.time) > max_silence) else { return };

        let silence = text::format_duration(record.time.since(last.time));
        let message =
            format!("the client stopped sending {}: {silence} later, it still sends {}", last.name, record.name);
        let help = "the server will take it for offline; look at the last answer that its heartbeat got";
        let mut finding = last.finding(HEARTBEAT_STOPPED, message).with_help(help);
        finding.records.push(record.into());
        findings.add((&record.session, last.citation.id, "client"), finding);
    }

    fn report_server(&mut self, findings: &mut Findings) {
        let Some(first) = &self.first_unanswered else { return };
        if self.is_reported {
            return;
        }
        self.is_reported = true;

        let verb = if self.was_ever_answered { "stopped answering" } else { "does not answer" };
        let message = format!("the server {verb} the client's heartbeat, {}", first.name);
        let help = "the client takes the connection for lost; answer `alive` with `alive`, and a ping with a pong";
        let finding = first.finding(HEARTBEAT_STOPPED, message).with_help(help);
        findings.add((&first.citation.source, &first.name, verb), finding);
    }
}
