//! A writer's slow work, on a thread of its own: making files durable, and what has to wait for that.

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
    index::{self, Group},
};
use crate::files;

#[derive(Default)]
pub(super) struct Batch {
    written: Vec<Arc<File>>,
    /// How many records, and how many bytes of payload, are lost if those files cannot be made durable.
    pub(super) records: u64,
    pub(super) bytes: u64,
    /// Files whose content is now elsewhere too.
    pub(super) superseded: Vec<PathBuf>,
    pub(super) groups: Vec<Group>,
}

impl Batch {
    pub(super) fn wrote(&mut self, file: &Arc<File>) {
        if !self.written.iter().any(|known| Arc::ptr_eq(known, file)) {
            self.written.push(file.clone());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.written.is_empty() && self.superseded.is_empty() && self.groups.is_empty()
    }
}

/// The failures that a writer's own writes do not show.
#[derive(Default)]
pub(super) struct Failures {
    /// What was written but could not be made durable. It has a cause until a later batch succeeds.
    pub(super) unsynced: Mutex<WriteLoss>,
    /// Why a batch last failed, however long ago.
    pub(super) last_sync_error: Mutex<Option<String>>,
    is_removed: AtomicBool,
}

impl Failures {
    /// Whether the session's files are no longer in the store. Writes to a removed file still succeed.
    pub(super) fn is_removed(&self) -> bool {
        self.is_removed.load(Ordering::Relaxed)
    }

    fn look_for_removal(&self, session: &Session) {
        if matches!(session.blocks().try_exists(), Ok(false)) {
            self.is_removed.store(true, Ordering::Relaxed);
        }
    }

    fn record_sync(&self, batch: &Batch, synced: io::Result<()>) {
        let mut unsynced = self.unsynced.lock();
        unsynced.cause = synced.err().map(|error| format!("the disk did not confirm a write ({error})"));
        if unsynced.cause.is_some() {
            unsynced.records += batch.records;
            unsynced.bytes += batch.bytes;
            self.last_sync_error.lock().clone_from(&unsynced.cause);
        }
    }
}

pub(super) struct Chores {
    batches: mpsc::Sender<Batch>,
    thread: JoinHandle<()>,
}

impl Chores {
    pub(super) fn start(store: Store, session: Session, failures: Arc<Failures>) -> Self {
        let (batches, received) = mpsc::channel::<Batch>();
        let thread = thread::spawn(move || {
            let mut indexing = true;
            let mut folders = vec![session.folder.clone(), session.bodies(), store.sessions_folder()];
            for batch in received {
                failures.look_for_removal(&session);
                if failures.is_removed() {
                    continue;
                }
                failures.record_sync(&batch, sync(&batch, &folders));
                // The entry in `sessions/` does not change again.
                folders.truncate(2);
                // A later sync succeeds without writing what a failed one dropped, so from then on every copy stays.
                if failures.last_sync_error.lock().is_some() {
                    continue;
                }
                batch.superseded.iter().for_each(|path| drop(fs::remove_file(path)));
                // After a gap, groups would never be found. The session's first reader indexes the rest.
                indexing = indexing && batch.groups.iter().all(|group| index::add(&store, session.edition, group));
            }
            failures.look_for_removal(&session);
        });
        Self { batches, thread }
    }

    pub(super) fn hand_over(&self, batch: Batch) {
        let _ = self.batches.send(batch);
    }

    pub(super) fn finish(self) {
        drop(self.batches);
        let _ = self.thread.join();
    }
}

/// Syncs every file and folder, even after one has failed.
fn sync(batch: &Batch, folders: &[PathBuf]) -> io::Result<()> {
    let mut outcome = Ok(());
    for folder in folders.iter().filter(|folder| folder.exists()) {
        outcome = outcome.and(files::sync_folder(folder));
    }
    for file in &batch.written {
        outcome = outcome.and(file.sync_data());
    }
    outcome
}
