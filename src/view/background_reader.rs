//! Runs a long read of a session on a background thread that has a store reader of its own.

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
    model::RecordId,
    store::{Reader, Selector, Session, Store},
};

/// The most ids that one step of a job should cover, so that a job that is no longer wanted ends soon.
pub(super) const MAX_IDS_PER_STEP: RecordId = 16_384;

/// A read of a session that a [`ReadWorker`] runs in short steps.
pub(super) trait ReadJob: Send + 'static {
    /// What one step found.
    type Report: Send + 'static;

    /// Does a short piece of the work. `changed` holds the sorted ids of records that may have been revised since
    /// the last step.
    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Self::Report;

    /// Returns whether the job has nothing to do until the session changes.
    fn is_done(&self, reader: &Reader) -> bool;
}

/// The handle of a thread that runs a [`ReadJob`]. Dropping the handle ends the job after its current step.
pub(super) struct ReadWorker<R> {
    notifications: Sender<()>,
    reports: Receiver<Result<R>>,
    /// How many notifications the job has not finished with. The thread holds the other reference while it lives.
    pending: Arc<AtomicUsize>,
}

impl<R: Send + 'static> ReadWorker<R> {
    /// Starts `job` on the records of `session` that `selector` matches.
    pub(super) fn start(
        store: &Store,
        session: &Session,
        selector: Arc<dyn Selector>,
        job: impl ReadJob<Report = R>,
    ) -> Self {
        let (notification_sender, notification_receiver) = mpsc::channel();
        let (report_sender, report_receiver) = mpsc::channel();
        let worker = Self { notifications: notification_sender, reports: report_receiver, pending: Arc::default() };
        worker.notify_session_changed();

        let store = store.clone();
        let session = session.clone();
        let pending = worker.pending.clone();
        thread::spawn(move || match store.filtered_reader(&session, selector) {
            Ok(reader) => run_job(job, reader, &notification_receiver, &report_sender, &pending),
            Err(error) => {
                let _ = report_sender.send(Err(error));
            }
        });
        worker
    }

    /// Makes the thread refresh its reader and run the job until it is done again.
    pub(super) fn notify_session_changed(&self) {
        self.pending.fetch_add(1, Ordering::SeqCst);
        let _ = self.notifications.send(());
    }

    /// Returns whether the thread is alive and has work left.
    pub(super) fn is_busy(&self) -> bool {
        self.pending.load(Ordering::SeqCst) > 0 && Arc::strong_count(&self.pending) > 1
    }

    /// Returns the reports that have arrived since the last call. Fails if the session could not be opened.
    pub(super) fn take_reports(&self) -> Result<Vec<R>> {
        self.reports.try_iter().collect()
    }
}

fn run_job<J: ReadJob>(
    mut job: J,
    mut reader: Reader,
    notifications: &Receiver<()>,
    reports: &Sender<Result<J::Report>>,
    pending: &AtomicUsize,
) {
    while notifications.recv().is_ok() {
        let mut received = 1;
        let mut needs_refresh = true;
        loop {
            match notifications.try_recv() {
                Ok(()) => {
                    received += 1;
                    needs_refresh = true;
                }
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => {
                    let changed = if needs_refresh { reader.refresh() } else { Vec::new() };
                    needs_refresh = false;
                    let _ = reports.send(Ok(job.step(&reader, &changed)));
                    if job.is_done(&reader) {
                        break;
                    }
                }
            }
        }
        pending.fetch_sub(received, Ordering::SeqCst);
    }
}
