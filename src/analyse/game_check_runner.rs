//! Runs every game's checks over records as they come, for `check` and for the inspector alike.

use std::collections::BTreeMap;

use super::game_checks_trait::{CheckRun, GameChecks};
use crate::{
    decode::Games,
    model::{Dir, Finding, Findings, Kind, Note, Protocol, Record, RuleId, SkippedCheck, Time, text},
};

const SWITCHING_PROTOCOLS: u16 = 101;

/// Feeds records to every game's checks, collects their findings, and counts the records that nothing could check.
pub struct Checker {
    games: Games,
    runs: Vec<Box<dyn CheckRun>>,
    findings: Findings,
    /// How many records belong to games that have no checks of their own, by protocol.
    records_without_checks: BTreeMap<Protocol, u64>,
    records_without_game: u64,
    records_without_body: u64,
    unchecked_signatures: u64,
    /// How many times the store could not take the traffic.
    recording_gaps: u64,
}

impl Checker {
    pub fn new(games: &Games) -> Self {
        Self {
            games: games.clone(),
            runs: games.extensions::<dyn GameChecks>().map(GameChecks::start_checks).collect(),
            findings: Findings::default(),
            records_without_checks: BTreeMap::new(),
            records_without_game: 0,
            records_without_body: 0,
            unchecked_signatures: 0,
            recording_gaps: 0,
        }
    }

    /// Checks the next record. Several recordings may be interleaved, if their [`Record::session`]s differ.
    /// A record whose body is still arriving may be given again once it is whole.
    pub fn push(&mut self, record: &Record) {
        for run in &mut self.runs {
            run.check_record(record, &mut self.findings);
        }
        if record.marks_gap() {
            self.recording_gaps += 1;
        }
        if matches!(record.kind, Kind::Control | Kind::Error) || record.is_unfinished() {
            return;
        }
        if record.is_body_unknown() {
            self.records_without_body += 1;
        }
        self.check_signatures(record);

        let Some(game) = self.games.of(record) else {
            let is_upgrade = record.status() == Some(SWITCHING_PROTOCOLS) || record.header("upgrade").is_some();
            if !is_upgrade {
                self.records_without_game += 1;
            }
            return;
        };
        if game.extension::<dyn GameChecks>().is_none() {
            self.check_for_failure(record);
        }
    }

    /// Takes in a new version of a record that was checked before a rule or a breakpoint had acted on it.
    pub fn revise(&mut self, record: &Record) {
        if record.is_intercepted() {
            for run in &mut self.runs {
                run.note_interception(record);
            }
        }
    }

    /// Reports the signatures that were found wrong when the record was decoded.
    fn check_signatures(&mut self, record: &Record) {
        for note in &record.notes {
            match note {
                Note::WrongSignature(which) => {
                    let sender = if record.dir == Dir::Up { "client" } else { "server" };
                    let message = format!("{} has a wrong signature from the {sender}: {which}", record.name);
                    let finding = Finding::for_record(RuleId::WRONG_SIGNATURE, record, &message);
                    self.findings.add(&message, Finding { quotes_traffic: true, ..finding });
                }
                Note::UncheckedSignature(_) => self.unchecked_signatures += 1,
                _ => {}
            }
        }
    }

    /// The check for a game that has none of its own: whether its codec marked the record as failed.
    fn check_for_failure(&mut self, record: &Record) {
        *self.records_without_checks.entry(record.protocol.clone()).or_default() += 1;
        if let Some(failure) = &record.failure {
            let message = describe_failure(record, failure);
            let finding = Finding::for_record(RuleId::RESULT_CODE, record, &message);
            self.findings.add(&message, Finding { quotes_traffic: true, ..finding });
        }
    }

    /// Lets answers become overdue while nothing arrives. Call it only for a capture that is running now.
    pub fn tick(&mut self, now: Time) {
        for run in &mut self.runs {
            run.tick(now, &mut self.findings);
        }
    }

    /// Ends the recordings, so that every answer which has not come is reported as missing.
    pub fn finish(&mut self) {
        for run in &mut self.runs {
            run.finish(&mut self.findings);
        }
    }

    /// The findings that are certain so far. A finding keeps its position, and grows as its fault repeats.
    pub fn findings(&self) -> &[Finding] {
        self.findings.list()
    }

    /// The positions of the findings that are new or have grown since the last call.
    pub fn take_changed(&mut self) -> Vec<usize> {
        self.findings.take_changed()
    }

    /// What the checks looked at, such as "14 turn boundaries".
    pub fn coverage(&self) -> Vec<String> {
        self.runs.iter().flat_map(|run| run.coverage()).collect()
    }

    /// The checks that could not be made.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut skipped: Vec<SkippedCheck> = self.runs.iter().flat_map(|run| run.skipped_checks()).collect();
        let mut add = |count: u64, noun: &str, why: &str| {
            if count > 0 {
                skipped.push(SkippedCheck::new(text::pluralize(count, noun), why));
            }
        };
        for (protocol, &count) in &self.records_without_checks {
            add(
                count,
                "record",
                &format!("{protocol} is checked only for answers that say they failed, and for any signatures"),
            );
        }
        add(self.records_without_game, "record", "of no game that has checks");
        add(self.records_without_body, "record", "the body is missing or not decoded");
        add(self.unchecked_signatures, "signature", "a key or a value is missing, which the record's note names");
        add(self.recording_gaps, "gap", "the store could not be written meanwhile");

        skipped.extend(self.findings.overflow());
        skipped
    }
}

/// Words a record's failure for a finding. A plain message answers nothing, so it did not fail: it reports a failure,
/// often by its name alone.
fn describe_failure(record: &Record, failure: &str) -> String {
    let name = &record.name;
    let sender = if record.dir == Dir::Up { "client" } else { "server" };
    match record.kind {
        Kind::Message if failure == name => format!("the {sender} reports {name}"),
        Kind::Message => format!("the {sender} reports {name}: {failure}"),
        _ => format!("{name} failed: {failure}"),
    }
}
