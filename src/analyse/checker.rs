//! Runs every game's checks over records as they come, for `check` and for the inspector alike.

use std::collections::BTreeMap;

use crate::{
    analyse::{CheckRun, GameChecks},
    decode::Games,
    model::{Dir, Finding, Findings, Kind, Protocol, Record, RuleId, SkippedCheck, Time, text},
};

pub struct Checker {
    games: Games,
    checks: Vec<Box<dyn CheckRun>>,
    findings: Findings,
    /// Records of the games that have no checks of their own.
    unrefereed: BTreeMap<Protocol, u64>,
    /// Records that are no game's.
    foreign: u64,
    bodiless: u64,
    /// Places where the store could not take the traffic.
    holes: u64,
}

impl Checker {
    pub fn new(games: &Games) -> Self {
        let checks = games.extensions::<dyn GameChecks>().map(GameChecks::start_checks).collect();
        let (findings, unrefereed) = Default::default();
        Self { games: games.clone(), checks, findings, unrefereed, foreign: 0, bodiless: 0, holes: 0 }
    }

    /// Takes the next record. Several recordings may be interleaved, if their [`Record::session`]s differ.
    /// A record whose body is still arriving may be given again once it is whole.
    pub fn push(&mut self, record: &Record) {
        self.checks.iter_mut().for_each(|checks| checks.read(record, &mut self.findings));
        self.holes += u64::from(record.marks_gap());
        if matches!(record.kind, Kind::Control | Kind::Error) || record.is_unfinished() {
            return;
        }
        self.bodiless += u64::from(record.is_body_unknown());
        match self.games.of(record) {
            None => self.foreign += u64::from(record.status() != Some(101) && record.header("upgrade").is_none()),
            Some(game) if game.extension::<dyn GameChecks>().is_some() => {}
            Some(_) => {
                *self.unrefereed.entry(record.protocol.clone()).or_default() += 1;
                if let Some(failure) = &record.failure {
                    let message = failure_in_words(record, failure);
                    let finding = Finding::for_record(RuleId::RESULT_CODE, record, &message);
                    self.findings.add(&message, Finding { quotes_traffic: true, ..finding });
                }
            }
        }
    }

    /// Lets answers become overdue while nothing arrives. Only for a capture that is running now.
    pub fn tick(&mut self, now: Time) {
        self.checks.iter_mut().for_each(|checks| checks.tick(now, &mut self.findings));
    }

    /// The recordings have ended, so what has not come is missing.
    pub fn finish(&mut self) {
        self.checks.iter_mut().for_each(|checks| checks.finish(&mut self.findings));
    }

    /// Those that are certain so far. A finding keeps its position, and grows as its fault repeats.
    pub fn findings(&self) -> &[Finding] {
        self.findings.list()
    }

    /// The positions of the findings that are new or have grown since the last call.
    pub fn take_changed(&mut self) -> Vec<usize> {
        self.findings.take_changed()
    }

    /// What was looked at, such as "14 turn boundaries".
    pub fn coverage(&self) -> Vec<String> {
        self.checks.iter().flat_map(|checks| checks.checked()).collect()
    }

    /// The checks that could not be made.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut all: Vec<SkippedCheck> = self.checks.iter().flat_map(|checks| checks.unchecked()).collect();
        let mut skipped = |count: u64, why: String| {
            all.extend((count > 0).then(|| SkippedCheck::new(text::pluralize(count, "record"), why)));
        };
        for (protocol, &count) in &self.unrefereed {
            skipped(count, format!("{protocol} is checked only for answers that say they failed"));
        }
        skipped(self.foreign, "of no game that has checks".into());
        skipped(self.bodiless, "the body is missing or not decoded".into());
        if self.holes > 0 {
            all.push(SkippedCheck::new(text::pluralize(self.holes, "gap"), "the store could not be written meanwhile"));
        }
        all.extend(self.findings.overflow());
        all
    }
}

/// A plain message answers nothing, so it did not fail: it tells of a failure, often by its name alone.
fn failure_in_words(record: &Record, failure: &str) -> String {
    let (name, sender) = (&record.name, if record.dir == Dir::Up { "client" } else { "server" });
    match record.kind {
        Kind::Message if failure == name => format!("the {sender} reports {name}"),
        Kind::Message => format!("the {sender} reports {name}: {failure}"),
        _ => format!("{name} failed: {failure}"),
    }
}
