//! Follows a live session, and returns its matches as they arrive, for output that cannot take a line back.

use std::collections::{BTreeMap, VecDeque};

use super::{
    MergeOrder, ReadPosition, Reader, RecordStream, is_provisional,
    scan::{LoadPayloads, RecordCursor, ScanDirection},
};
use crate::model::{Record, RecordId, limits};

/// How many of the newest returned records are remembered. Changes to older ones are ignored.
const MAX_REMEMBERED_RECORDS: usize = limits::MAX_UNANSWERED;

/// Returns each match of a session that may still be growing.
///
/// A match is a new record, or an earlier one that matches only after a change. A record that was unfinished or
/// undecoded is returned once more when it no longer is.
pub struct Follower {
    reader: Reader,
    position: ReadPosition,
    /// The newest records that were returned.
    returned: BTreeMap<RecordId, ReturnedAs>,
    /// The records before `position` that have changed, and have yet to be looked at again.
    changed_ids: VecDeque<RecordId>,
    /// The cursor over the records after `position`.
    cursor: RecordCursor,
    is_live: bool,
}

/// The state in which a [`Follower`] last returned a record.
#[derive(Clone, Copy, PartialEq)]
enum ReturnedAs {
    /// The record was unfinished or undecoded, so a better version may follow.
    Provisional,
    Final,
}

impl Follower {
    pub fn new(reader: Reader) -> Self {
        Self {
            position: ReadPosition::default(),
            returned: BTreeMap::new(),
            changed_ids: VecDeque::new(),
            cursor: RecordCursor::new(&reader, .., LoadPayloads::BinaryBodies, ScanDirection::OldestFirst),
            is_live: reader.was_live,
            reader,
        }
    }

    /// Whether the session was still being written when it was last read, so that more may come.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Reads what was written to the session since the last call.
    pub fn refresh(&mut self) {
        // This is checked first, so that a session that has ended is read to its end.
        self.is_live = self.reader.session().is_live();

        let changed_ids = self.reader.refresh();
        let oldest_remembered_id = self.oldest_remembered_id();
        for &id in self.position.revised_ids(&changed_ids) {
            if id >= oldest_remembered_id && self.returned.get(&id) != Some(&ReturnedAs::Final) {
                self.changed_ids.push_back(id);
            }
        }
        let new_ids = self.position.unread_ids();
        self.cursor = RecordCursor::new(&self.reader, new_ids, LoadPayloads::BinaryBodies, ScanDirection::OldestFirst);
    }

    /// Refreshes, and calls `on_match` with each match since the last call.
    pub fn poll<E>(&mut self, mut on_match: impl FnMut(&Record) -> Result<(), E>) -> Result<(), E> {
        self.refresh();
        while let Some(record) = self.next_record(1) {
            on_match(&record)?;
        }
        Ok(())
    }

    /// Returns the lowest id for which `returned` still says whether the record was returned.
    fn oldest_remembered_id(&self) -> RecordId {
        match self.returned.first_key_value() {
            Some((&id, _)) if self.returned.len() == MAX_REMEMBERED_RECORDS => id,
            _ => 0,
        }
    }

    /// Returns the next changed record that matches, or else the next new one.
    fn next_match(&mut self, stream_count: usize) -> Option<Record> {
        while let Some(id) = self.changed_ids.pop_front() {
            if let Some(record) = self.reader.get(id)
                && self.reader.selects(&record)
            {
                return Some(record);
            }
        }
        let record = self.cursor.next(&self.reader, stream_count);
        self.position.advance(&self.reader, record.as_ref());
        record
    }
}

impl RecordStream for Follower {
    fn start(reader: Reader, _order: MergeOrder) -> Self {
        Self::new(reader)
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn next_record(&mut self, stream_count: usize) -> Option<Record> {
        loop {
            let record = self.next_match(stream_count)?;
            let is_final = !is_provisional(&record);
            let state = if is_final { ReturnedAs::Final } else { ReturnedAs::Provisional };

            let is_new = self.returned.insert(record.id, state).is_none();
            if self.returned.len() > MAX_REMEMBERED_RECORDS {
                self.returned.pop_first();
            }
            if is_new || is_final {
                return Some(record);
            }
        }
    }
}
