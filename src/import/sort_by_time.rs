//! Sorts by time the traffic of a file that lists it by exchange.
//!
//! The items wait in a temporary file, and only their positions are kept in memory.

use std::{
    io::{BufReader, BufWriter, Read, Seek, Write},
    rc::Rc,
    vec,
};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::{
    ImportObserver,
    input_file::InputFile,
    traffic_event_feed::{Feed, FeedItem, FeedState},
};

/// Up to this many bytes of items stay in memory, with no temporary file.
const MAX_IN_MEMORY_BYTES: usize = 256 << 10;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

const CANNOT_WRITE: &str = "cannot write a temporary file to sort it in";

/// Collects feed items in any order, and becomes a [`SortedFeed`].
pub(super) struct TimeSorter {
    file: BufWriter<SpooledTempFile>,
    file_length: u64,
    scheduled: Vec<StoredItems>,
}

/// Where some items that go together are in a [`TimeSorter`]'s file, and when they are due.
#[derive(Clone, Copy)]
pub(super) struct StoredItems {
    due_nanos: i64,
    offset: u64,
    length: usize,
}

impl StoredItems {
    /// Delays the items, if need be, so that they are due no earlier than `nanos`.
    pub(super) fn not_before(self, nanos: i64) -> Self {
        Self { due_nanos: self.due_nanos.max(nanos), ..self }
    }

    pub(super) fn due_nanos(self) -> i64 {
        self.due_nanos
    }
}

impl TimeSorter {
    pub(super) fn new() -> Self {
        let file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, SpooledTempFile::new(MAX_IN_MEMORY_BYTES));
        Self { file, file_length: 0, scheduled: Vec::new() }
    }

    /// Stores items that stay together, due at the time of the first. The feed has them only once they are scheduled.
    pub(super) fn store(&mut self, items: &[FeedItem]) -> Result<StoredItems> {
        let bytes = rmp_serde::to_vec(items)?;
        self.file.write_all(&bytes).context(CANNOT_WRITE)?;

        let due_nanos = items.first().map_or(i64::MIN, |item| item.time.nanos());
        let stored = StoredItems { due_nanos, offset: self.file_length, length: bytes.len() };
        self.file_length += bytes.len() as u64;
        Ok(stored)
    }

    /// Adds the stored items of one connection to the feed. They stay in this order whatever their times say.
    pub(super) fn schedule(&mut self, connection: impl IntoIterator<Item = StoredItems>) {
        let mut latest_nanos = i64::MIN;
        for stored in connection {
            latest_nanos = latest_nanos.max(stored.due_nanos);
            self.scheduled.push(stored.not_before(latest_nanos));
        }
    }

    /// Returns the feed of all scheduled items. `input` must have been read with [`InputFile::reader_for_sorting`].
    pub(super) fn finish(mut self, input: &InputFile) -> Result<SortedFeed> {
        self.scheduled.sort_by_key(|stored| stored.due_nanos);
        let mut file = self.file.into_inner().map_err(|error| error.into_error()).context(CANNOT_WRITE)?;
        file.rewind()?;
        Ok(SortedFeed {
            file: BufReader::new(file),
            offset: 0,
            remaining: self.scheduled.into_iter(),
            observer: input.observer.clone(),
            unreported_progress: input.stored_size / 2,
        })
    }
}

/// Reads the items of a [`TimeSorter`] back in order of time.
pub(super) struct SortedFeed {
    file: BufReader<SpooledTempFile>,
    offset: u64,
    remaining: vec::IntoIter<StoredItems>,
    observer: Rc<dyn ImportObserver>,
    /// The bytes of progress that have yet to be reported for the input file.
    unreported_progress: u64,
}

impl Feed for SortedFeed {
    fn read_next(&mut self, items: &mut Vec<FeedItem>) -> Result<FeedState> {
        let Some(stored) = self.remaining.next() else { return Ok(FeedState::Ended) };
        let mut bytes = vec![0; stored.length];
        self.file.seek_relative(stored.offset as i64 - self.offset as i64)?;
        self.file.read_exact(&mut bytes)?;
        self.offset = stored.offset + stored.length as u64;
        items.append(&mut rmp_serde::from_slice(&bytes)?);

        let progress = self.unreported_progress / (self.remaining.len() as u64 + 1);
        self.unreported_progress -= progress;
        self.observer.advance(progress);
        Ok(FeedState::MayHaveMore)
    }
}
