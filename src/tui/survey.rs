//! One pass over the whole session, whatever the filter: its names, marks, findings and failed connections.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use foldhash::HashMap;

use super::worker::{Job, STRIDE, Worker, records_of};
use crate::{
    model::{Id, Kind, Record},
    store::{Everything, Reader, Session, Store},
};

/// Paths with ids in them make names without end.
const MOST_NAMES: usize = 5000;

pub(super) struct Survey {
    worker: Worker<Report>,
    pub(super) names: BTreeMap<String, Tally>,
    pub(super) marked: BTreeSet<Id>,
    /// The last connection that failed, until its host is reached.
    pub(super) trouble: Option<Record>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Without answers, which have the name of what they answer.
    pub(super) count: u64,
    pub(super) failed: u64,
    pub(super) is_heartbeat: bool,
}

#[derive(Default)]
struct Report {
    names: HashMap<String, Tally>,
    marks: Vec<(Id, bool)>,
    /// Where it has changed.
    trouble: Option<Option<Record>>,
}

#[derive(Default)]
struct Pass {
    seen: Id,
    failed_host: Option<String>,
}

impl Survey {
    pub(super) fn start(store: &Store, session: &Session) -> Self {
        let worker = Worker::start(store, session, Arc::new(Everything), Pass::default());
        Self { worker, names: BTreeMap::new(), marked: BTreeSet::new(), trouble: None }
    }

    pub(super) fn nudge(&self) {
        self.worker.nudge();
    }

    pub(super) fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    /// Says whether there was word from the pass.
    pub(super) fn update(&mut self) -> Result<bool> {
        let reports = self.worker.reports()?;
        let has_news = !reports.is_empty();
        for report in reports {
            for (name, more) in report.names {
                if self.names.len() < MOST_NAMES || self.names.contains_key(&name) {
                    let tally = self.names.entry(name).or_default();
                    *tally = Tally { count: tally.count + more.count, failed: tally.failed + more.failed, ..more };
                }
            }
            report.marks.into_iter().for_each(|(id, marked)| self.set_mark(id, marked));
            self.trouble = report.trouble.unwrap_or(self.trouble.take());
        }
        Ok(has_news)
    }

    pub(super) fn set_mark(&mut self, id: Id, marked: bool) {
        let _ = if marked { self.marked.insert(id) } else { self.marked.remove(&id) };
    }

    pub(super) fn about(&self, _id: Id) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }
}

impl Job for Pass {
    type Report = Report;

    fn step(&mut self, reader: &Reader, changed: &[Id]) -> Report {
        let mut report = Report::default();
        let known = &changed[..changed.partition_point(|&id| id <= self.seen)];
        report.marks.extend(records_of(reader, known).map(|record| (record.id, record.marked)));
        for record in reader.records_within(self.seen + 1..).take(STRIDE as usize) {
            self.seen = record.id;
            self.count(record, &mut report);
        }
        if report.names.is_empty() {
            // Whatever is left is damaged.
            self.seen = reader.last_id().unwrap_or_default();
        }
        report
    }

    fn is_done(&self, reader: &Reader) -> bool {
        self.seen >= reader.last_id().unwrap_or_default()
    }
}

impl Pass {
    fn count(&mut self, record: Record, report: &mut Report) {
        let tally = report.names.entry(record.name.clone()).or_default();
        tally.count += u64::from(!record.is_answer());
        tally.failed += u64::from(record.failure.is_some());
        tally.is_heartbeat = record.heartbeat;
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
