//! How far a consumer has read a session that may still grow, and whose records may still be revised.

use std::ops::RangeFrom;

use super::Reader;
use crate::model::{Record, RecordId};

/// Ids that are closer than this are read as one range, so that their block is decoded once.
const MAX_ID_GAP: RecordId = 32;

/// A position in a live session. After each [`Reader::refresh`], it splits the work into records that were read
/// and have changed since, and records that were not read yet.
#[derive(Default)]
pub struct ReadPosition {
    /// Every record up to this id was read, or is one that the reader skips.
    last_read: RecordId,
}

impl ReadPosition {
    /// Returns those of the sorted `changed` ids that were read already. The others will be read in their turn.
    pub fn revised_ids<'a>(&self, changed: &'a [RecordId]) -> &'a [RecordId] {
        &changed[..changed.partition_point(|&id| id <= self.last_read)]
    }

    /// Returns the records that were not read yet, and moves past each one as it is taken.
    pub fn read_new<'a>(&'a mut self, reader: &'a Reader) -> impl Iterator<Item = Record> + 'a {
        let mut records = reader.records_within(self.unread_ids());
        std::iter::from_fn(move || {
            let record = records.next();
            self.advance(reader, record.as_ref());
            record
        })
    }

    /// Returns whether nothing is left to read until the session grows.
    pub fn is_at_end(&self, reader: &Reader) -> bool {
        self.last_read >= reader.last_id().unwrap_or_default()
    }

    pub(super) fn unread_ids(&self) -> RangeFrom<RecordId> {
        self.last_read + 1..
    }

    /// Moves past the next record of a scan over the unread ids. `None` is the end of that scan, and moves to the
    /// end of the session: whatever is left is damaged, or not selected by the reader.
    pub(super) fn advance(&mut self, reader: &Reader, next: Option<&Record>) {
        self.last_read = match next {
            Some(record) => record.id,
            None => reader.last_id().unwrap_or_default(),
        };
    }
}

impl Reader {
    /// Returns the records that have one of the sorted `ids` and that this reader selects.
    pub fn records_with_ids<'a>(&'a self, ids: &'a [RecordId]) -> impl Iterator<Item = Record> + 'a {
        ids.chunk_by(|id, next| next - id < MAX_ID_GAP)
            .flat_map(|run| self.records_within(run[0]..=run[run.len() - 1]))
            .filter(|record| ids.binary_search(&record.id).is_ok())
    }
}

/// Returns whether a record is unfinished or undecoded, so that a live capture may still replace its body.
pub fn is_provisional(record: &Record) -> bool {
    record.is_unfinished() || record.undecoded.is_some()
}
