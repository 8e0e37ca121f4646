//! Checks the server's pushes for gaps in `playSeq`. The client runs pushes in that order, and holds all after a gap.

use std::{collections::VecDeque, ops::Range, time::Duration};

use super::{
    battle_message::{BattleMessage, Novelty},
    record_summary::RecordSummary,
};
use crate::model::{FindingDetail, Findings, RuleId, Time};

pub(super) const PLAY_SEQ_GAP: RuleId = RuleId("play-seq-gap");

/// A push that was only overtaken by a later one has come within this time.
const LATE_PUSH_GRACE: Duration = Duration::from_secs(2);

/// The most gaps that wait for their late pushes. Past that, the oldest is reported.
const MAX_OPEN_GAPS: usize = 64;

/// The pushes that open a battle have at most this `playSeq`.
const LAST_OPENING_PLAY_SEQ: i64 = 3;

/// Follows the `playSeq` of the pushes to one client.
#[derive(Default)]
pub(super) struct PushSequenceCheck {
    /// The push with the highest number so far.
    highest: Option<NumberedPush>,
    /// The number that was due when the count seemed to start again. If it comes after all, that was only a repeat.
    due_before_restart: Option<i64>,
    /// Whether the start of the connection was seen, and no `Matched` since.
    awaits_match: bool,
    open_gaps: VecDeque<Gap>,
}

#[derive(Clone)]
struct NumberedPush {
    play_seq: i64,
    record: RecordSummary,
}

/// A run of numbers that have not come, and the pushes on either side of it.
#[derive(Clone)]
struct Gap {
    missing: Range<i64>,
    before: Option<NumberedPush>,
    after: NumberedPush,
}

impl PushSequenceCheck {
    /// Reads a push. One that the client has had before counts as nothing new.
    pub(super) fn read(&mut self, message: &BattleMessage, findings: &mut Findings) -> Novelty {
        match message.name() {
            "InitNetwork" => {
                self.report_all_gaps(findings);
                *self = Self { awaits_match: self.highest.is_none(), ..Self::default() };
            }
            "Matched" => self.awaits_match = false,
            _ => {}
        }
        let Some(play_seq) = message.play_seq else { return Novelty::NewEvent };
        if let Some(position) = self.open_gaps.iter().position(|gap| gap.missing.contains(&play_seq)) {
            self.split_gap(position, play_seq);
            self.report_excess_gaps(findings);
            return Novelty::NewEvent;
        }

        let due = self.due_number(message, play_seq);
        let push = NumberedPush { play_seq, record: message.record.into() };
        if play_seq < due {
            let restarts_count = play_seq == 1 || matches!(message.name(), "Matched" | "BattleStart" | "Deal");
            if !restarts_count {
                return Novelty::NothingNew;
            }
            self.report_all_gaps(findings);
            self.due_before_restart = Some(due);
        } else {
            let resumes_old_count = self.due_before_restart.take() == Some(play_seq);
            if play_seq > due && !resumes_old_count {
                self.open_gaps.push_back(Gap {
                    missing: due..play_seq,
                    before: self.highest.take(),
                    after: push.clone(),
                });
                self.report_excess_gaps(findings);
            }
        }
        self.highest = Some(push);
        Novelty::NewEvent
    }

    /// Forgets the count, because a push could not be read and so its number is unknown.
    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }

    /// Reports the gaps that no late push has filled by the time `now`.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        while let Some(gap) = self.open_gaps.pop_front_if(|gap| now.since(gap.after.record.time) > LATE_PUSH_GRACE) {
            gap.report(findings);
        }
    }

    pub(super) fn report_all_gaps(&mut self, findings: &mut Findings) {
        for gap in self.open_gaps.drain(..) {
            gap.report(findings);
        }
    }

    /// Returns the `playSeq` that the next push should have, given that `message` has come with `play_seq`.
    fn due_number(&self, message: &BattleMessage, play_seq: i64) -> i64 {
        if let Some(highest) = &self.highest {
            return highest.play_seq.saturating_add(1);
        }
        // After a recovery the count may start anywhere, but a new battle cannot do without its first push.
        let opens_battle = play_seq <= LAST_OPENING_PLAY_SEQ && matches!(message.name(), "BattleStart" | "Deal");
        if self.awaits_match && opens_battle { 1 } else { play_seq }
    }

    /// Takes a late push's number out of the gap at `position`, which leaves up to two gaps.
    fn split_gap(&mut self, position: usize, play_seq: i64) {
        let mut later_part = self.open_gaps[position].clone();
        later_part.missing.start = play_seq + 1;
        self.open_gaps[position].missing.end = play_seq;
        self.open_gaps.insert(position + 1, later_part);
        self.open_gaps.retain(|gap| !gap.missing.is_empty());
    }

    fn report_excess_gaps(&mut self, findings: &mut Findings) {
        while self.open_gaps.len() > MAX_OPEN_GAPS
            && let Some(oldest) = self.open_gaps.pop_front()
        {
            oldest.report(findings);
        }
    }
}

impl Gap {
    fn report(&self, findings: &mut Findings) {
        let first = self.missing.start;
        let last = self.missing.end - 1;
        let missing = if first == last { format!("playSeq {first}") } else { format!("playSeq {first} to {last}") };
        let held = &self.after.record;
        let message = format!(
            "{missing} did not come, so the client holds {} ({}) and all after it",
            held.name, self.after.play_seq
        );

        let help = "count playSeq for each recipient apart, and only for pushes that are really sent";
        let mut finding = held.finding(PLAY_SEQ_GAP, message).with_help(help);
        finding.path = Some("/playSeq".into());
        if let Some(before) = &self.before {
            finding.details.push(before.detail("before"));
        }
        finding.details.push(self.after.detail("after"));
        findings.add((&held.citation.source, held.citation.id, first), finding);
    }
}

impl NumberedPush {
    fn detail(&self, label: &'static str) -> FindingDetail {
        FindingDetail {
            label,
            text: format!("playSeq {}, {}", self.play_seq, self.record.name),
            records: vec![self.record.citation.clone()],
        }
    }
}
