//! Statistics of a whole session, whatever the filter: its names, marks, findings and last failed connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;

use super::{
    background_reader::ReadWorker,
    name_counts::NameCounts,
    stats_scan::{ConnectionChange, StatsReport, StatsScan},
};
use crate::{
    decode::Games,
    model::{Finding, Record, RecordId},
    store::{SelectAll, Session, Store},
};

/// The most names that are counted. URL paths with ids in them would make names without end.
const MAX_NAMES: usize = 5000;

/// The statistics of a session, as far as a background thread has read it.
pub struct SessionStats {
    worker: ReadWorker<StatsReport>,
    pub names: BTreeMap<String, NameCounts>,
    pub marked: BTreeSet<RecordId>,
    /// The findings of the checks, by their positions in the checker's list.
    pub findings: BTreeMap<usize, Finding>,
    /// Pairs of a record and the position of a finding that cites it.
    citations: BTreeSet<(RecordId, usize)>,
    /// The error record of the last connection that failed, until its host is reached.
    pub failed_connection: Option<Record>,
    /// Whether some of the session could not be read.
    pub is_damaged: bool,
}

impl SessionStats {
    /// Starts reading `session` in the background. While it `is_live`, the checks wait for more records at its end.
    pub(super) fn start(store: &Store, session: &Session, games: &Games, is_live: bool) -> Self {
        Self {
            worker: ReadWorker::start(store, session, Arc::new(SelectAll), StatsScan::new(games, is_live)),
            names: BTreeMap::new(),
            marked: BTreeSet::new(),
            findings: BTreeMap::new(),
            citations: BTreeSet::new(),
            failed_connection: None,
            is_damaged: false,
        }
    }

    pub(super) fn notify_session_changed(&self) {
        self.worker.notify_session_changed();
    }

    /// Returns whether the background thread is still reading.
    pub fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    /// Applies what the background thread has found. Returns whether any names, marks or findings changed.
    pub fn update(&mut self) -> Result<bool> {
        let mut has_changed = false;
        for report in self.worker.take_reports()? {
            has_changed |= report.has_news();
            self.apply(report);
        }
        Ok(has_changed)
    }

    /// Notes that a record was marked or unmarked, without waiting for the background thread to read that.
    pub fn set_mark(&mut self, id: RecordId, is_marked: bool) {
        if is_marked {
            self.marked.insert(id);
        } else {
            self.marked.remove(&id);
        }
    }

    /// Returns the findings that cite the record `id`.
    pub fn findings_about(&self, id: RecordId) -> impl Iterator<Item = &Finding> {
        self.citations.range((id, 0)..=(id, usize::MAX)).map(|(_, position)| &self.findings[position])
    }

    /// Returns whether any finding cites the record `id`.
    pub fn has_finding_about(&self, id: RecordId) -> bool {
        self.findings_about(id).next().is_some()
    }

    fn apply(&mut self, report: StatsReport) {
        for (name, retracted) in report.retracted_names {
            if let Some(counts) = self.names.get_mut(&name) {
                counts.subtract(retracted);
                if counts.is_empty() {
                    self.names.remove(&name);
                }
            }
        }
        for (name, added) in report.added_names {
            if self.names.len() < MAX_NAMES || self.names.contains_key(&name) {
                self.names.entry(name).or_default().add(added);
            }
        }

        for (id, is_marked) in report.marks {
            self.set_mark(id, is_marked);
        }
        for (position, finding) in report.findings {
            let cited = finding.with_effects().flat_map(|fault| fault.records.iter().chain(fault.suspects.first()));
            self.citations.extend(cited.map(|cited| (cited.id, position)));
            self.findings.insert(position, finding);
        }

        self.is_damaged |= report.is_damaged;
        match report.connection {
            Some(ConnectionChange::Failed(record)) => self.failed_connection = Some(*record),
            Some(ConnectionChange::Recovered) => self.failed_connection = None,
            None => {}
        }
    }
}
