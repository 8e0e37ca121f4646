//! A writer's slow work, on a thread of its own: making files durable, and what has to wait for that.

use std::{
    fs::{self, File},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use super::{
    Session, Store,
    index::{self, Group},
};

#[derive(Default)]
pub(super) struct Batch {
    written: Vec<Arc<File>>,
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

pub(super) struct Chores {
    batches: mpsc::Sender<Batch>,
    thread: JoinHandle<()>,
}

impl Chores {
    pub(super) fn start(store: Store, session: Session) -> Self {
        let (batches, received) = mpsc::channel::<Batch>();
        let thread = thread::spawn(move || {
            let mut indexing = true;
            for batch in received {
                // Windows cannot open a folder, and needs no such step.
                for folder in [session.folder.clone(), session.bodies()] {
                    let _ = File::open(folder).and_then(|folder| folder.sync_all());
                }
                if batch.written.iter().filter(|file| file.sync_data().is_err()).count() == 0 {
                    batch.superseded.iter().for_each(|path| drop(fs::remove_file(path)));
                }
                // After a gap, groups would never be found. The session's first reader indexes the rest.
                indexing = indexing && batch.groups.iter().all(|group| index::add(&store, session.edition, group));
            }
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
