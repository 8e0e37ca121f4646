//! Record ids. Each capture takes a run of them at a time, so two can share a store.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    ops::Range,
    sync::Arc,
};

use super::{Everything, Store};
use crate::model::Id;

/// Reserves that many ids.
pub(super) fn reserve(store: &Store, count: u64) -> io::Result<Range<Id>> {
    let mut file = store.lock()?;
    let first = read(&mut file).unwrap_or_else(|| after_every_record(store));
    write(&mut file, first + count)?;
    file.sync_data()?;
    Ok(first..first + count)
}

/// Gives back what is left of a run, unless a later one was taken, so that ids stay short.
pub(super) fn release(store: &Store, unused: &Range<Id>) -> io::Result<()> {
    let mut file = store.lock()?;
    if read(&mut file) == Some(unused.end) { write(&mut file, unused.start) } else { Ok(()) }
}

fn read(file: &mut File) -> Option<Id> {
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    text.trim().parse().ok()
}

/// In place and at a fixed width, which needs no room on a full disk.
fn write(file: &mut File, next: Id) -> io::Result<()> {
    file.rewind()?;
    file.write_all(format!("{next:020}\n").as_bytes())
}

fn after_every_record(store: &Store) -> Id {
    let written = store.sessions().unwrap_or_default().into_iter().filter(|session| !session.is_live()).collect();
    store
        .read(written, Arc::new(Everything))
        .flatten()
        .filter_map(|reader| reader.last_id())
        .max()
        .map_or(1, |last| last + 1)
}
