//! The background job that reads a whole session to count its names, collect its marks and run the checks.

use foldhash::{HashMap, HashSet};

use super::{
    background_reader::{MAX_IDS_PER_STEP, ReadJob},
    name_counts::NameCounts,
};
use crate::{
    analyse::Checker,
    decode::{Games, RecentMap},
    model::{Finding, Kind, Record, RecordId, Time},
    store::{ReadPosition, Reader, is_provisional},
};

/// The changes to a session's statistics that one step of a [`StatsScan`] found.
#[derive(Default)]
pub(super) struct StatsReport {
    pub(super) added_names: HashMap<String, NameCounts>,
    /// What earlier reports counted for records that have been revised since.
    pub(super) retracted_names: Vec<(String, NameCounts)>,
    /// Records, each with whether it is marked now.
    pub(super) marks: Vec<(RecordId, bool)>,
    /// New and changed findings, each with its position in the checker's list.
    pub(super) findings: Vec<(usize, Finding)>,
    pub(super) connection: Option<ConnectionChange>,
    /// Whether some of the session could not be read.
    pub(super) is_damaged: bool,
}

/// A change in whether connections to upstream servers work.
pub(super) enum ConnectionChange {
    /// A connection failed, as this error record says.
    Failed(Box<Record>),
    /// The host of the last failed connection has answered.
    Recovered,
}

/// Reads every record of a session once, and again when a live capture revises it.
pub(super) struct StatsScan {
    position: ReadPosition,
    is_live: bool,
    /// The checks that are running, or `None` once the session is checked to its end.
    checker: Option<Checker>,
    /// Records to check again when the rest of their body has come.
    unfinished: HashSet<RecordId>,
    /// What the latest records of a live session were counted as, in case they are revised.
    counted: RecentMap<RecordId, (String, NameCounts)>,
    /// What unfinished and undecoded records were counted as. They are kept apart from `counted`, because their
    /// revision may come much later.
    counted_provisionally: RecentMap<RecordId, (String, NameCounts)>,
    /// The host of the last failed connection, until it answers.
    failed_host: Option<String>,
}

impl StatsReport {
    /// Returns whether the report has names, marks or findings to show.
    pub(super) fn has_news(&self) -> bool {
        !self.added_names.is_empty() || !self.marks.is_empty() || !self.findings.is_empty()
    }
}

impl ReadJob for StatsScan {
    type Report = StatsReport;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> StatsReport {
        let mut report = StatsReport::default();
        for record in reader.records_with_ids(self.position.revised_ids(changed)) {
            self.read_revision(&record, &mut report);
        }

        let mut position = std::mem::take(&mut self.position);
        for record in position.read_new(reader).take(MAX_IDS_PER_STEP as usize) {
            self.read_record(record, &mut report);
        }
        self.position = position;

        report.is_damaged = reader.ensure_whole().is_err();
        self.collect_findings(reader, &mut report);
        report
    }

    fn is_done(&self, reader: &Reader) -> bool {
        self.position.is_at_end(reader)
    }
}

impl StatsScan {
    pub(super) fn new(games: &Games, is_live: bool) -> Self {
        Self {
            position: ReadPosition::default(),
            is_live,
            checker: Some(Checker::new(games)),
            unfinished: HashSet::default(),
            counted: RecentMap::default(),
            counted_provisionally: RecentMap::default(),
            failed_host: None,
        }
    }

    fn read_record(&mut self, record: Record, report: &mut StatsReport) {
        self.check(&record);
        self.count_name(&record, report);
        if record.marked {
            report.marks.push((record.id, true));
        }

        if record.kind == Kind::Error {
            self.failed_host = Some(record.host.clone());
            report.connection = Some(ConnectionChange::Failed(Box::new(record)));
        } else if record.is_answer()
            && let Some(host) = &self.failed_host
            && (host.is_empty() || *host == record.host)
        {
            self.failed_host = None;
            report.connection = Some(ConnectionChange::Recovered);
        }
    }

    fn read_revision(&mut self, record: &Record, report: &mut StatsReport) {
        report.marks.push((record.id, record.marked));
        if self.unfinished.remove(&record.id) {
            self.check(record);
        } else if let Some(checker) = &mut self.checker {
            checker.revise(record);
        }

        let counted = self.counted.remove(&record.id).or_else(|| self.counted_provisionally.remove(&record.id));
        if let Some(counted) = counted {
            report.retracted_names.push(counted);
            self.count_name(record, report);
        }
    }

    fn check(&mut self, record: &Record) {
        if let Some(checker) = &mut self.checker {
            checker.push(record);
        }
        if record.is_unfinished() {
            self.unfinished.insert(record.id);
        }
    }

    fn count_name(&mut self, record: &Record, report: &mut StatsReport) {
        let counts = NameCounts::of_record(record);
        report.added_names.entry(record.name.clone()).or_default().add(counts);
        if self.is_live {
            let counted = if is_provisional(record) { &mut self.counted_provisionally } else { &mut self.counted };
            counted.insert(record.id, (record.name.clone(), counts));
        }
    }

    /// Adds the changed findings to `report`. At the end of the session, these include what is overdue or missing.
    fn collect_findings(&mut self, reader: &Reader, report: &mut StatsReport) {
        let Some(checker) = &mut self.checker else { return };
        let is_at_end = self.position.is_at_end(reader);
        let is_finished = is_at_end && !self.is_live;
        if is_finished {
            checker.finish();
        } else if is_at_end {
            checker.tick(Time::now());
        }

        for position in checker.take_changed() {
            report.findings.push((position, checker.findings()[position].clone()));
        }
        if is_finished {
            self.checker = None;
        }
    }
}
