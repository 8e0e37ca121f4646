//! Hands out record ids. Each writer reserves a range at a time, so that several can share a store.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    ops::Range,
    sync::Arc,
};

use super::{SelectAll, Store};
use crate::model::RecordId;

/// Reserves `count` ids that no other writer will get.
pub(super) fn reserve(store: &Store, count: u64) -> io::Result<Range<RecordId>> {
    let mut counter = store.lock()?;
    let first = read_counter(&mut counter).unwrap_or_else(|| first_id_after_all_records(store));
    write_counter(&mut counter, first + count)?;
    counter.sync_data()?;
    Ok(first..first + count)
}

/// Gives back the unused end of a reserved range, so that ids stay short. Does nothing if a later range was reserved.
pub(super) fn release(store: &Store, unused: &Range<RecordId>) -> io::Result<()> {
    let mut counter = store.lock()?;
    if read_counter(&mut counter) == Some(unused.end) {
        write_counter(&mut counter, unused.start)?;
    }
    Ok(())
}

/// Reads the next free id. Returns `None` if the file is new or damaged.
fn read_counter(file: &mut File) -> Option<RecordId> {
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    text.trim().parse().ok()
}

/// Writes the next free id in place and at a fixed width, which needs no room on a full disk.
fn write_counter(file: &mut File, next: RecordId) -> io::Result<()> {
    file.rewind()?;
    file.write_all(format!("{next:020}\n").as_bytes())
}

/// Recovers a lost counter from the records of the sessions that have ended.
fn first_id_after_all_records(store: &Store) -> RecordId {
    let mut sessions = store.sessions().unwrap_or_default();
    sessions.retain(|session| !session.is_live());

    let mut highest = 0;
    for reader in store.readers(sessions, Arc::new(SelectAll)).flatten() {
        highest = highest.max(reader.last_id().unwrap_or_default());
    }
    highest + 1
}
