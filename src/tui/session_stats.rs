//! One pass over the whole session, whatever the filter: its names, marks, findings and failed connections.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::worker::{Job, STRIDE, Worker, records_of};
use crate::{
    analyse::Checker,
    decode::{Games, RecentMap},
    model::{Finding, Kind, Record, RecordId, Time},
    store::{Reader, SelectAll, Session, Store},
};

/// Paths with ids in them make names without end.
const MOST_NAMES: usize = 5000;

pub(super) struct Survey {
    worker: Worker<Report>,
    pub(super) names: BTreeMap<String, Tally>,
    pub(super) marked: BTreeSet<RecordId>,
    /// By their positions in the checker's list.
    pub(super) findings: BTreeMap<usize, Finding>,
    /// Each record with the findings that cite it.
    cited: BTreeSet<(RecordId, usize)>,
    /// The last connection that failed, until its host is reached.
    pub(super) trouble: Option<Record>,
    /// Whether some of the session could not be read.
    pub(super) is_damaged: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Without answers, which have the name of what they answer.
    pub(super) count: u64,
    pub(super) failed: u64,
    pub(super) is_heartbeat: bool,
    /// With answers. A name that no record has any more is not listed.
    records: u64,
}

impl Tally {
    fn of(record: &Record) -> Self {
        Self {
            count: u64::from(!record.is_answer()),
            failed: u64::from(record.failure.is_some()),
            is_heartbeat: record.heartbeat,
            records: 1,
        }
    }

    fn add(&mut self, more: Self) {
        self.count += more.count;
        self.failed += more.failed;
        self.records += more.records;
        self.is_heartbeat = more.is_heartbeat;
    }

    fn subtract(&mut self, less: Self) {
        self.count = self.count.saturating_sub(less.count);
        self.failed = self.failed.saturating_sub(less.failed);
        self.records = self.records.saturating_sub(less.records);
    }
}

#[derive(Default)]
struct Report {
    names: HashMap<String, Tally>,
    /// What records that have been revised since were counted as in earlier reports.
    retracted: Vec<(String, Tally)>,
    marks: Vec<(RecordId, bool)>,
    findings: Vec<(usize, Finding)>,
    /// Where it has changed.
    trouble: Option<Option<Record>>,
    is_damaged: bool,
}

struct Pass {
    seen: RecordId,
    is_live: bool,
    /// `None` once the session is checked to its end.
    checker: Option<Checker>,
    /// Records to check again when the rest of their body has come.
    unfinished: HashSet<RecordId>,
    /// What the latest records of a live session were counted as, in case they are revised.
    counted: RecentMap<RecordId, (String, Tally)>,
    /// The same for unfinished and undecoded records, whose revision may come much later.
    counted_provisionally: RecentMap<RecordId, (String, Tally)>,
    failed_host: Option<String>,
}

impl Survey {
    pub(super) fn start(store: &Store, session: &Session, games: &Games, is_live: bool) -> Self {
        let checker = Some(Checker::new(games));
        let pass = Pass {
            seen: 0,
            is_live,
            checker,
            unfinished: HashSet::default(),
            counted: RecentMap::default(),
            counted_provisionally: RecentMap::default(),
            failed_host: None,
        };
        let (names, marked, findings, cited) = Default::default();
        Self {
            worker: Worker::start(store, session, Arc::new(SelectAll), pass),
            names,
            marked,
            findings,
            cited,
            trouble: None,
            is_damaged: false,
        }
    }

    pub(super) fn nudge(&self) {
        self.worker.nudge();
    }

    pub(super) fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    /// Says whether the pass had anything new.
    pub(super) fn update(&mut self) -> Result<bool> {
        let reports = self.worker.reports()?;
        let is_news = |report: &Report| report.names.len() + report.marks.len() + report.findings.len() > 0;
        let has_news = reports.iter().any(is_news);
        for report in reports {
            for (name, less) in report.retracted {
                if let Some(tally) = self.names.get_mut(&name) {
                    tally.subtract(less);
                    if tally.records == 0 {
                        self.names.remove(&name);
                    }
                }
            }
            for (name, more) in report.names {
                if self.names.len() < MOST_NAMES || self.names.contains_key(&name) {
                    self.names.entry(name).or_default().add(more);
                }
            }
            report.marks.into_iter().for_each(|(id, marked)| self.set_mark(id, marked));
            for (position, finding) in report.findings {
                self.cited.extend(finding.records.iter().map(|cited| (cited.id, position)));
                self.findings.insert(position, finding);
            }
            self.is_damaged |= report.is_damaged;
            self.trouble = report.trouble.unwrap_or(self.trouble.take());
        }
        Ok(has_news)
    }

    pub(super) fn set_mark(&mut self, id: RecordId, marked: bool) {
        let _ = if marked { self.marked.insert(id) } else { self.marked.remove(&id) };
    }

    pub(super) fn about(&self, id: RecordId) -> impl Iterator<Item = &Finding> {
        self.cited.range((id, 0)..=(id, usize::MAX)).map(|(_, position)| &self.findings[position])
    }
}

impl Job for Pass {
    type Report = Report;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Report {
        let mut report = Report::default();
        let known = &changed[..changed.partition_point(|&id| id <= self.seen)];
        for record in records_of(reader, known) {
            report.marks.push((record.id, record.marked));
            if self.unfinished.remove(&record.id) {
                self.check(&record);
            }
            if let Some(before) =
                self.counted.remove(&record.id).or_else(|| self.counted_provisionally.remove(&record.id))
            {
                report.retracted.push(before);
                self.count_name(&record, &mut report);
            }
        }
        let seen_before = self.seen;
        for record in reader.records_within(self.seen + 1..).take(STRIDE as usize) {
            self.seen = record.id;
            self.check(&record);
            self.count(record, &mut report);
        }
        if self.seen == seen_before {
            // Whatever is left is damaged.
            self.seen = reader.last_id().unwrap_or_default();
        }
        report.is_damaged = reader.ensure_whole().is_err();
        let is_done = self.is_done(reader);
        if let Some(checker) = &mut self.checker {
            match (is_done, self.is_live) {
                (true, true) => checker.tick(Time::now()),
                (true, false) => checker.finish(),
                (false, _) => {}
            }
            report.findings.extend(
                checker.take_changed().into_iter().map(|position| (position, checker.findings()[position].clone())),
            );
        }
        self.checker.take_if(|_| is_done && !self.is_live);
        report
    }

    fn is_done(&self, reader: &Reader) -> bool {
        self.seen >= reader.last_id().unwrap_or_default()
    }
}

impl Pass {
    fn check(&mut self, record: &Record) {
        self.checker.iter_mut().for_each(|checker| checker.push(record));
        self.unfinished.extend(record.is_unfinished().then_some(record.id));
    }

    fn count_name(&mut self, record: &Record, report: &mut Report) {
        let tally = Tally::of(record);
        report.names.entry(record.name.clone()).or_default().add(tally);
        if self.is_live {
            let is_provisional = record.is_unfinished() || record.undecoded.is_some();
            let counted = if is_provisional { &mut self.counted_provisionally } else { &mut self.counted };
            counted.insert(record.id, (record.name.clone(), tally));
        }
    }

    fn count(&mut self, record: Record, report: &mut Report) {
        self.count_name(&record, report);
        report.marks.extend(record.marked.then_some((record.id, true)));
        if record.kind == Kind::Error {
            self.failed_host = Some(record.host.clone());
            report.trouble = Some(Some(record));
        } else if record.is_answer()
            && self.failed_host.take_if(|host| host.is_empty() || *host == record.host).is_some()
        {
            report.trouble = Some(None);
        }
    }
}
