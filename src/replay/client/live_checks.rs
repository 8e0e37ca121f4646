//! Runs the rules of `check` over the live traffic of a replay, and makes their findings cite the recording.

use std::time::Duration;

use foldhash::HashMap;

use crate::{
    analyse::Checker,
    decode::Games,
    model::{Finding, Record, RecordCitation, RecordId, SkippedCheck, Time},
};

/// How long after the run the checks are told that it is, once a push has been waited for in vain. That is past the
/// time which they allow a late push, whatever `--timeout` was.
const OVERDUE: Duration = Duration::from_secs(3);

/// The checks of one run. Live records are not stored, so a finding cites the recorded ones that they stand for.
pub(super) struct LiveChecks {
    checker: Checker,
    /// By the id of a live record, its recorded counterpart.
    counterparts: HashMap<RecordId, RecordCitation>,
    has_missed_push: bool,
}

/// What the rules of `check` made of a run.
pub struct CheckedRun {
    pub findings: Vec<Finding>,
    pub skipped: Vec<SkippedCheck>,
}

impl LiveChecks {
    pub(super) fn new(games: &Games) -> Self {
        Self { checker: Checker::new(games), counterparts: HashMap::default(), has_missed_push: false }
    }

    /// Checks a live record. Records must come in the order in which they were sent and received.
    pub(super) fn check(&mut self, live: &Record) {
        self.checker.push(live);
    }

    /// Notes that a live record stands for a recorded one.
    pub(super) fn pair(&mut self, live: &Record, recorded: &Record) {
        // A message that the replay made up has no id.
        if recorded.id > 0 {
            self.counterparts.insert(live.id, recorded.into());
        }
    }

    pub(super) fn note_missing_push(&mut self) {
        self.has_missed_push = true;
    }

    /// Ends the run, and returns all that the checks found.
    pub(super) fn finish(mut self) -> CheckedRun {
        if self.has_missed_push {
            let now = Time::now();
            self.checker.tick(now.with_nanos(now.nanos() + OVERDUE.as_nanos() as i64));
        }
        self.checker.finish();

        let mut findings = self.checker.findings().to_vec();
        for finding in &mut findings {
            self.cite_recording(finding);
        }
        CheckedRun { findings, skipped: self.checker.skipped_checks() }
    }

    /// Replaces a finding's citations of live records. One with no recorded counterpart is dropped.
    fn cite_recording(&self, finding: &mut Finding) {
        let recorded = |live: &RecordCitation| self.counterparts.get(&live.id).cloned();
        let details = finding.details.iter_mut().map(|detail| &mut detail.records);
        for citations in details.chain([&mut finding.records, &mut finding.suspects]) {
            *citations = citations.iter().filter_map(recorded).collect();
        }
        for contradiction in &mut finding.contradictions {
            for side in [&mut contradiction.expected, &mut contradiction.found] {
                side.record = side.record.as_ref().and_then(recorded);
            }
        }
        for effect in &mut finding.effects {
            self.cite_recording(effect);
        }
    }
}
