//! `playSeq`: the client runs pushes in this order, and holds all that comes after a gap.

use std::{collections::VecDeque, ops::Range, time::Duration};

use super::battle_message::{Memo, Message};
use crate::model::{Finding, FindingDetail, Findings, RuleId, Time};

pub(super) const PLAY_SEQ_GAP: RuleId = RuleId("play-seq-gap");

/// A push that was only overtaken has come by then.
const PATIENCE: Duration = Duration::from_secs(2);

const OPEN_GAPS: usize = 64;

#[derive(Default)]
pub(super) struct Pushes {
    /// The highest so far.
    last: Option<(i64, Memo)>,
    /// What was due when the count seemed to start again. If it comes after all, that was a repeat.
    due_before_restart: Option<i64>,
    /// The socket's start was seen, and no `Matched` since.
    awaits_match: bool,
    gaps: VecDeque<Gap>,
}

#[derive(Clone)]
struct Gap {
    missing: Range<i64>,
    before: Option<(i64, Memo)>,
    after: (i64, Memo),
}

impl Pushes {
    /// Says no to a push that the client has had before.
    pub(super) fn read(&mut self, message: &Message, findings: &mut Findings) -> bool {
        match message.name() {
            "InitNetwork" => {
                self.end(findings);
                *self = Self { awaits_match: self.last.is_none(), ..Self::default() };
            }
            "Matched" => self.awaits_match = false,
            _ => {}
        }
        let Some(seq) = message.play_seq else { return true };
        if self.fill(seq) {
            self.report_while(|gaps| gaps.len() > OPEN_GAPS, findings);
            return true;
        }
        let due = match &self.last {
            Some((last, _)) => last.saturating_add(1),
            // After a recovery the count may start anywhere, but a new battle cannot do without its first push.
            None if self.awaits_match && seq <= 3 && matches!(message.name(), "BattleStart" | "Deal") => 1,
            None => seq,
        };
        let here = (seq, Memo::from(message.record));
        if seq < due {
            if seq > 1 && !matches!(message.name(), "Matched" | "BattleStart" | "Deal") {
                return false;
            }
            self.end(findings);
            self.due_before_restart = Some(due);
        } else if self.due_before_restart.take() != Some(seq) && seq > due {
            self.gaps.push_back(Gap { missing: due..seq, before: self.last.take(), after: here.clone() });
            self.report_while(|gaps| gaps.len() > OPEN_GAPS, findings);
        }
        self.last = Some(here);
        true
    }

    /// A push could not be read, so its number is unknown.
    pub(super) fn lose_count(&mut self) {
        *self = Self::default();
    }

    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        self.report_while(|gaps| now.since(gaps[0].after.1.time) > PATIENCE, findings);
    }

    pub(super) fn end(&mut self, findings: &mut Findings) {
        self.report_while(|_| true, findings);
    }

    fn fill(&mut self, seq: i64) -> bool {
        let Some(position) = self.gaps.iter().position(|gap| gap.missing.contains(&seq)) else { return false };
        let rest = Gap { missing: seq + 1..self.gaps[position].missing.end, ..self.gaps[position].clone() };
        self.gaps[position].missing.end = seq;
        self.gaps.insert(position + 1, rest);
        self.gaps.retain(|gap| !gap.missing.is_empty());
        true
    }

    fn report_while(&mut self, is_certain: impl Fn(&VecDeque<Gap>) -> bool, findings: &mut Findings) {
        while !self.gaps.is_empty() && is_certain(&self.gaps) {
            let Some(gap) = self.gaps.pop_front() else { break };
            let cited = &gap.after.1.cited;
            findings.add((&cited.source, cited.id, gap.missing.start), gap.finding());
        }
    }
}

impl Gap {
    fn finding(&self) -> Finding {
        let (first, last, (seq, after)) = (self.missing.start, self.missing.end - 1, &self.after);
        let missing = if first == last { format!("playSeq {first}") } else { format!("playSeq {first} to {last}") };
        let message = format!("{missing} did not come, so the client holds {} ({seq}) and all after it", after.name);
        let detail = |label, (seq, memo): &(i64, Memo)| FindingDetail {
            label,
            text: format!("playSeq {seq}, {}", memo.name),
            records: vec![memo.cited.clone()],
        };
        let before = self.before.iter().map(|before| detail("before", before));
        Finding {
            path: Some("/playSeq".into()),
            details: before.chain([detail("after", &self.after)]).collect(),
            ..after.finding(PLAY_SEQ_GAP, message)
        }
        .with_help("count playSeq for each recipient apart, and only for pushes that are really sent")
    }
}
