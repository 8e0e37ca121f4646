//! Record ids. Each capture takes a run of them at a time, so two can share a store.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    ops::Range,
    sync::Arc,
};

use super::{SelectAll, Store};
use crate::model::RecordId;

/// Reserves that many ids.
pub(super) fn reserve(store: &Store, count: u64) -> io::Result<Range<RecordId>> {
    let mut file = store.lock()?;
    let first = read(&mut file).unwrap_or_else(|| after_every_record(store));
    write(&mut file, first + count)?;
    file.sync_data()?;
    Ok(first..first + count)
}

/// Gives back what is left of a run, unless a later one was taken, so that ids stay short.
pub(super) fn release(store: &Store, unused: &Range<RecordId>) -> io::Result<()> {
    let mut file = store.lock()?;
    if read(&mut file) == Some(unused.end) { write(&mut file, unused.start) } else { Ok(()) }
}

fn read(file: &mut File) -> Option<RecordId> {
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    text.trim().parse().ok()
}

/// In place and at a fixed width, which needs no room on a full disk.
fn write(file: &mut File, next: RecordId) -> io::Result<()> {
    file.rewind()?;
    file.write_all(format!("{next:020}\n").as_bytes())
}

fn after_every_record(store: &Store) -> RecordId {
    let written = store.sessions().unwrap_or_default().into_iter().filter(|session| !session.is_live()).collect();
    store
        .readers(written, Arc::new(SelectAll))
        .flatten()
        .filter_map(|reader| reader.last_id())
        .max()
        .map_or(1, |last| last + 1)
}
