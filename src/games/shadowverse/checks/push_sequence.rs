//! Checks the `playSeq` of the server's pushes. The client runs pushes in that order: it holds all after a gap, drops
//! one whose number it has had, and runs one with no number at once.

use std::{collections::VecDeque, ops::Range, time::Duration};

use super::{
    battle_message_fields::{BattleMessage, Novelty},
    record_summary::RecordSummary,
};
use crate::model::{CitedValue, Contradiction, Finding, FindingDetail, FindingId, Findings, Json, RuleId, Time};

pub(super) const PLAY_SEQ_GAP: RuleId = RuleId("play-seq-gap");
pub(super) const PLAY_SEQ_REPEATED: RuleId = RuleId("play-seq-repeated");
pub(super) const PLAY_SEQ_ABSENT: RuleId = RuleId("play-seq-absent");

/// The pushes that every healthy server numbers. Servers differ in which others they do.
const NUMBERED_MESSAGES: [&str; 4] = ["TurnStart", "PlayActions", "TurnEndActions", "TurnEnd"];

/// How many of the latest pushes are kept, to tell one that is sent again from another with its number.
const REPEAT_WINDOW: usize = 32;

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
    /// Whether the latest push opened a gap.
    has_just_skipped: bool,
    recent: VecDeque<NumberedPush>,
    /// The finding about the pushes since `highest` that have no number of their own, and how many they are.
    misnumbered: Option<(FindingId, i64)>,
    /// The latest finding about this client's pushes since the opponent's turn began.
    pub(super) fault: Option<FindingId>,
}

/// Whether the client waits for a push whose `playSeq` was skipped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GapState {
    NoneOpen,
    /// The message that was read last is the first after a gap.
    JustOpened,
    StillOpen,
}

#[derive(Clone)]
struct NumberedPush {
    play_seq: i64,
    /// The `type` and the `playIdx`, which tell one `PlayActions` from another.
    action: [Option<i64>; 2],
    record: RecordSummary,
}

/// A run of numbers that have not come, and the pushes on either side of it.
#[derive(Clone)]
struct Gap {
    missing: Range<i64>,
    before: Option<NumberedPush>,
    after: NumberedPush,
    /// The finding about pushes that should have had the missing numbers.
    cause: Option<FindingId>,
}

/// Returns the finding about gaps, once one has been reported. All gaps share it.
pub(super) fn gap_finding(findings: &Findings) -> Option<FindingId> {
    findings.id_of(PLAY_SEQ_GAP, ())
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
            "TurnStart" => self.fault = None,
            _ => {}
        }
        let Some(play_seq) = message.play_seq else {
            if NUMBERED_MESSAGES.contains(&message.name()) {
                self.note_misnumbered(findings.add_occurrence((), absent_finding(message)));
            }
            return Novelty::NewEvent;
        };
        let action = match message.name() {
            "PlayActions" => ["type", "playIdx"].map(|key| message.record.node().get(key)?.as_integer()),
            _ => [None; 2],
        };
        let push = NumberedPush { play_seq, action, record: message.record.into() };
        if let Some(position) = self.open_gaps.iter().position(|gap| gap.missing.contains(&play_seq)) {
            self.split_gap(position, play_seq);
            self.report_excess_gaps(findings);
            self.remember(push);
            return Novelty::NewEvent;
        }

        let due = self.due_number(message, play_seq);
        if play_seq < due {
            let is_first_push = play_seq == 1 && !NUMBERED_MESSAGES.contains(&message.name());
            let restarts_count = is_first_push || matches!(message.name(), "Matched" | "BattleStart" | "Deal");
            if !restarts_count {
                return self.check_repeat(&push, findings);
            }
            self.report_all_gaps(findings);
            self.recent.clear();
            self.due_before_restart = Some(due);
        } else {
            let resumes_old_count = self.due_before_restart.take() == Some(play_seq);
            if play_seq > due && !resumes_old_count {
                self.open_gap(due..play_seq, &push, findings);
            }
        }
        self.misnumbered = None;
        self.remember(push.clone());
        self.highest = Some(push);
        Novelty::NewEvent
    }

    /// Returns whether there is a gap. Only the first call after the push that opened one says that it just did.
    pub(super) fn take_gap_state(&mut self) -> GapState {
        if std::mem::take(&mut self.has_just_skipped) {
            GapState::JustOpened
        } else if self.open_gaps.is_empty() {
            GapState::NoneOpen
        } else {
            GapState::StillOpen
        }
    }

    fn open_gap(&mut self, missing: Range<i64>, after: &NumberedPush, findings: &mut Findings) {
        let cause = self.misnumbered.filter(|&(_, count)| missing.end - missing.start <= count).map(|(cause, _)| cause);
        self.has_just_skipped = cause.is_none();
        self.open_gaps.push_back(Gap { missing, before: self.highest.take(), after: after.clone(), cause });
        self.report_excess_gaps(findings);
    }

    fn remember(&mut self, push: NumberedPush) {
        if self.recent.len() == REPEAT_WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(push);
    }

    fn note_misnumbered(&mut self, finding: Option<FindingId>) {
        let count = self.misnumbered.map_or(0, |(_, count)| count) + 1;
        self.misnumbered = finding.map(|finding| (finding, count));
        self.fault = finding;
    }

    /// Reports a push whose number another push has had. The same push may be sent again, and is nothing new.
    fn check_repeat(&mut self, push: &NumberedPush, findings: &mut Findings) -> Novelty {
        // An equal push with this number proves nothing: if the number never rises, each turn has the same pushes again.
        let is_other_push =
            |earlier: &&NumberedPush| earlier.record.name != push.record.name || earlier.action != push.action;
        let mut same_number = self.recent.iter().filter(|earlier| earlier.play_seq == push.play_seq);
        let Some(first) = same_number.find(is_other_push) else { return Novelty::NothingNew };

        let message = format!(
            "{} has playSeq {}, which {} already had, so the client does not run it",
            push.record.name, push.play_seq, first.record.name
        );
        let cited = |numbered: &NumberedPush| CitedValue {
            record: Some(numbered.record.citation.clone()),
            value: Some(Json::from_serialize(&numbered.play_seq)),
        };
        let finding = Finding {
            path: Some("/playSeq".into()),
            details: vec![first.detail("first"), push.detail("again")],
            contradictions: vec![Contradiction {
                field: "/playSeq".into(),
                expected: cited(first),
                found: cited(push),
            }],
            ..push.record.finding(PLAY_SEQ_REPEATED, message)
        };
        let help = "raise the recipient's playSeq by one for each push, under a lock if handlers run side by side";
        self.note_misnumbered(findings.add_occurrence((), finding.with_help(help)));
        self.remember(push.clone());
        Novelty::NewEvent
    }

    /// Forgets the count, because a push could not be read and so its number is unknown.
    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }

    /// Reports the gaps that no late push has filled by the time `now`.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        while let Some(gap) = self.open_gaps.pop_front_if(|gap| now.since(gap.after.record.time) > LATE_PUSH_GRACE) {
            self.fault = gap.report(findings);
        }
    }

    pub(super) fn report_all_gaps(&mut self, findings: &mut Findings) {
        for gap in self.open_gaps.drain(..) {
            self.fault = gap.report(findings);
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
            self.fault = oldest.report(findings);
        }
    }
}

impl Gap {
    fn report(&self, findings: &mut Findings) -> Option<FindingId> {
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
        match self.cause {
            Some(cause) => findings.add_effect(cause, finding),
            None => findings.add_occurrence((), finding),
        }
    }
}

fn absent_finding(message: &BattleMessage) -> Finding {
    let record = message.record;
    let text = format!("{} has no playSeq, so the client runs it at once, ahead of pushes that wait", record.name);
    let found = CitedValue { record: Some(record.into()), value: None };
    Finding {
        path: Some("/playSeq".into()),
        contradictions: vec![Contradiction { field: "/playSeq".into(), expected: CitedValue::default(), found }],
        ..Finding::for_record(PLAY_SEQ_ABSENT, record, text)
            .with_help("give each message of a turn the recipient's next playSeq")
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
