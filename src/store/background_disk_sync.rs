//! A writer's background thread: it syncs written files to disk, and then deletes superseded files and indexes blocks.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::{
    Session, Store, WriteLoss,
    index::{self, BlockGroup},
};
use crate::{files, log};

/// What a writer has written since it last handed work to its [`Syncer`].
#[derive(Default)]
pub(super) struct SyncBatch {
    written_files: Vec<Arc<File>>,
    /// How many records are lost if the files cannot be synced.
    pub(super) records: u64,
    /// How many bytes of payload are lost if the files cannot be synced.
    pub(super) bytes: u64,
    /// Files to delete after the sync, because their content is then stored elsewhere.
    pub(super) superseded_files: Vec<PathBuf>,
    /// Groups of blocks to index after the sync.
    pub(super) block_groups: Vec<BlockGroup>,
}

impl SyncBatch {
    /// Notes that `file` was written to, and so must be synced.
    pub(super) fn add_written_file(&mut self, file: &Arc<File>) {
        if !self.written_files.iter().any(|known| Arc::ptr_eq(known, file)) {
            self.written_files.push(file.clone());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.written_files.is_empty() && self.superseded_files.is_empty() && self.block_groups.is_empty()
    }
}

/// The failures that the syncer finds, which a writer's own writes do not reveal.
#[derive(Default)]
pub(super) struct SyncFailures {
    /// What was written but could not be synced. Its `cause` is cleared when a later batch succeeds.
    pub(super) unsynced: Mutex<WriteLoss>,
    /// Why a batch last failed, however long ago.
    pub(super) last_error: Mutex<Option<String>>,
    is_session_removed: AtomicBool,
}

impl SyncFailures {
    /// Whether the session's files are no longer in the store. Writes to a removed file still succeed.
    pub(super) fn is_session_removed(&self) -> bool {
        self.is_session_removed.load(Ordering::Relaxed)
    }

    fn check_for_removal(&self, session: &Session) {
        if matches!(session.segment_path().try_exists(), Ok(false)) {
            log::warning!("the session was removed while it was being written");
            self.is_session_removed.store(true, Ordering::Relaxed);
        }
    }

    fn record_outcome(&self, batch: &SyncBatch, outcome: io::Result<()>) {
        let mut unsynced = self.unsynced.lock();
        let Err(error) = outcome else {
            unsynced.cause = None;
            return;
        };
        log::warning!("the disk did not confirm a write", io_error = error.kind(), records = batch.records);
        unsynced.cause = Some(format!("the disk did not confirm a write ({error})"));
        unsynced.records += batch.records;
        unsynced.bytes += batch.bytes;
        self.last_error.lock().clone_from(&unsynced.cause);
    }
}

/// The handle of a writer's background thread.
pub(super) struct Syncer {
    /// The thread and its queue, until [`Self::finish`] is called.
    running: Option<(JoinHandle<()>, mpsc::Sender<SyncBatch>)>,
}

impl Syncer {
    pub(super) fn start(store: Store, session: Session, failures: Arc<SyncFailures>) -> Self {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::spawn(move || process_batches(&store, &session, &failures, receiver));
        Self { running: Some((thread, sender)) }
    }

    /// Queues a batch for the thread, without waiting for it.
    pub(super) fn submit(&self, batch: SyncBatch) {
        if let Some((_, queue)) = &self.running {
            let _ = queue.send(batch);
        }
    }

    /// Waits until every submitted batch is done, and ends the thread.
    pub(super) fn finish(&mut self) {
        if let Some((thread, queue)) = self.running.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

fn process_batches(store: &Store, session: &Session, failures: &SyncFailures, batches: mpsc::Receiver<SyncBatch>) {
    let mut is_indexing = true;
    let mut folders = vec![session.folder.clone(), session.payloads_folder(), store.sessions_folder()];
    for batch in batches {
        failures.check_for_removal(session);
        if failures.is_session_removed() {
            continue;
        }
        failures.record_outcome(&batch, sync_all(&batch, &folders));
        // The session's entry in `sessions/` does not change again, so that folder is synced only once.
        folders.truncate(2);

        // A later sync succeeds without writing what a failed one dropped, so from then on every copy stays.
        if failures.last_error.lock().is_some() {
            continue;
        }
        for path in &batch.superseded_files {
            let _ = fs::remove_file(path);
        }
        // A group that follows a missing one would never be found. The session's first reader indexes the rest.
        if is_indexing {
            is_indexing = batch.block_groups.iter().all(|group| index::add_group(store, session.edition, group));
        }
    }
    failures.check_for_removal(session);
}

/// Syncs every file and folder, even after one has failed. Returns the first error.
fn sync_all(batch: &SyncBatch, folders: &[PathBuf]) -> io::Result<()> {
    let mut outcome = Ok(());
    for folder in folders.iter().filter(|folder| folder.exists()) {
        outcome = outcome.and(files::sync_folder(folder));
    }
    for file in &batch.written_files {
        outcome = outcome.and(file.sync_data());
    }
    outcome
}
