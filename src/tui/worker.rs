//! Reading that may take long, on a thread with a reader of its own.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread,
};

use anyhow::Result;

use crate::{
    model::{Record, RecordId},
    store::{Reader, Selector, Session, Store},
};

/// The most ids that one step should cover, so that a job that is no longer wanted ends soon.
pub(super) const STRIDE: RecordId = 16_384;

pub(super) trait Job: Send + 'static {
    type Report: Send + 'static;

    /// Does a little. `changed` is the records that may differ since the last step.
    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Self::Report;

    /// Whether it has nothing to do until the session changes.
    fn is_done(&self, reader: &Reader) -> bool;
}

/// Dropping it ends the job after its current step.
pub(super) struct Worker<R> {
    nudges: Sender<()>,
    reports: Receiver<Result<R>>,
    /// Nudges that are not fully answered. The thread has the other reference for as long as it lives.
    owed: Arc<AtomicUsize>,
}

impl<R: Send + 'static> Worker<R> {
    pub(super) fn start(
        store: &Store,
        session: &Session,
        selector: Arc<dyn Selector>,
        job: impl Job<Report = R>,
    ) -> Self {
        let ((nudges, nudged), (report, reports)) = (mpsc::channel(), mpsc::channel());
        let worker = Self { nudges, reports, owed: Arc::default() };
        let (store, session, owed) = (store.clone(), session.clone(), worker.owed.clone());
        worker.nudge();
        thread::spawn(move || match store.filtered_reader(&session, selector) {
            Ok(reader) => work(job, reader, &nudged, &report, &owed),
            Err(error) => drop(report.send(Err(error))),
        });
        worker
    }

    /// Says that the session has changed.
    pub(super) fn nudge(&self) {
        self.owed.fetch_add(1, Ordering::SeqCst);
        let _ = self.nudges.send(());
    }

    pub(super) fn is_busy(&self) -> bool {
        self.owed.load(Ordering::SeqCst) > 0 && Arc::strong_count(&self.owed) > 1
    }

    pub(super) fn reports(&self) -> Result<Vec<R>> {
        self.reports.try_iter().collect()
    }
}

fn work<J: Job>(
    mut job: J,
    mut reader: Reader,
    nudged: &Receiver<()>,
    report: &Sender<Result<J::Report>>,
    owed: &AtomicUsize,
) {
    while nudged.recv().is_ok() {
        let (mut taken, mut is_stale) = (1, true);
        loop {
            match nudged.try_recv() {
                Ok(()) => (taken, is_stale) = (taken + 1, true),
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => {
                    let changed = if std::mem::take(&mut is_stale) { reader.refresh() } else { Vec::new() };
                    let _ = report.send(Ok(job.step(&reader, &changed)));
                    if job.is_done(&reader) {
                        break;
                    }
                }
            }
        }
        owed.fetch_sub(taken, Ordering::SeqCst);
    }
}

/// Those of these rising ids that the reader selects. Neighbours are read together.
pub(super) fn records_of<'a>(reader: &'a Reader, ids: &'a [RecordId]) -> impl Iterator<Item = Record> + 'a {
    ids.chunk_by(|one, next| next - one < 32)
        .flat_map(|run| reader.records_within(run[0]..=run[run.len() - 1]))
        .filter(|record| ids.binary_search(&record.id).is_ok())
}
