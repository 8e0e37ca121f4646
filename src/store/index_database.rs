//! Opens, locks, compacts and deletes the sled database that holds the index.
//!
//! sled admits only one process, so nobody keeps the database open: each use takes it for some milliseconds. Everything
//! in it can be derived from the segments, so a process that cannot open it reads without it.

use std::{
    fs::{self, File},
    io::ErrorKind,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::Store;
use crate::{files, log};

/// How long to wait for another process that has the index, before doing without it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// How long to wait for sled's own lock, which its threads release a moment after its last user has finished.
const SLED_LOCK_TIMEOUT: Duration = Duration::from_millis(500);

const LOCK_RETRY_DELAY: Duration = Duration::from_millis(1);

const CACHE_BYTES: u64 = 2 << 20;

/// Runs `job` on the store's index. Returns `None` if the index is busy or damaged, or if the job fails.
pub(super) fn with_database<T>(store: &Store, job: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Option<T> {
    let _lock = lock(store)?;
    open_and_run(&index_folder(store), job)
}

/// Keeps only the rows whose keys have one of these prefixes. sled never shrinks, so they move to a new database.
pub(super) fn retain_prefixes(store: &Store, prefixes: &[Vec<u8>]) {
    let Some(_lock) = lock(store) else { return };
    let old_folder = index_folder(store);
    let new_folder = store.root().join("index.new");
    let _ = fs::remove_dir_all(&new_folder);

    let copy_rows = |old: &sled::Db| {
        let new = config(&new_folder).open()?;
        for prefix in prefixes {
            for row in old.scan_prefix(prefix) {
                let (key, value) = row?;
                new.insert(key, value)?;
            }
        }
        new.flush()
    };
    let is_copied = files::create_private_folder(&new_folder).is_ok() && open_and_run(&old_folder, copy_rows).is_some();

    let _ = fs::remove_dir_all(&old_folder);
    if !is_copied || fs::rename(&new_folder, &old_folder).is_err() {
        let _ = fs::remove_dir_all(&new_folder);
    }
}

/// Deletes the index, unless another process keeps it busy.
pub(super) fn delete(store: &Store) {
    if let Some(_lock) = lock(store) {
        let _ = fs::remove_dir_all(index_folder(store));
    }
}

/// Opens the database and runs `job`. A database that turns out to be damaged is deleted, and its next reader builds it
/// again.
fn open_and_run<T>(folder: &Path, job: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Option<T> {
    files::create_private_folder(folder).ok()?;
    match panic::catch_unwind(AssertUnwindSafe(|| job(&open(folder)?))) {
        Ok(Ok(value)) => Some(value),
        Ok(Err(sled::Error::Io(error))) => {
            log::warning!("cannot use the index", io_error = error.kind());
            None
        }
        Ok(Err(_)) | Err(_) => {
            log::warning!("the index is damaged, and is deleted");
            let _ = fs::remove_dir_all(folder);
            None
        }
    }
}

fn open(folder: &Path) -> sled::Result<sled::Db> {
    let deadline = Instant::now() + SLED_LOCK_TIMEOUT;
    loop {
        match config(folder).open() {
            // sled reports that its own lock is still held as `Other`.
            Err(sled::Error::Io(error)) if error.kind() == ErrorKind::Other && Instant::now() < deadline => {
                thread::sleep(LOCK_RETRY_DELAY);
            }
            opened => return opened,
        }
    }
}

fn config(folder: &Path) -> sled::Config {
    sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None)
}

/// Takes the lock that lets one process at a time use the index. Returns `None` if that takes too long.
fn lock(store: &Store) -> Option<File> {
    let lock = files::private_file_options().open(store.root().join("index.lock")).ok()?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        if Instant::now() > deadline {
            log::warning!("another process keeps the index busy");
            return None;
        }
        thread::sleep(LOCK_RETRY_DELAY);
    }
    Some(lock)
}

fn index_folder(store: &Store) -> PathBuf {
    store.root().join("index")
}
