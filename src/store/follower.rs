//! A session's matches as they arrive, for output that cannot take a line back.

use std::collections::{BTreeMap, VecDeque};

use super::{
    MergeOrder, Reader, RecordStream,
    scan::{Cursor, Direction, Payloads},
};
use crate::model::{Record, RecordId, limits};

/// Gives each match: a new record, an earlier one that matches only now, and once more one that was unfinished or
/// undecoded and no longer is.
pub struct Follower {
    reader: Reader,
    /// Every id up to this one was looked at.
    seen: RecordId,
    /// The newest records that were given out, and whether each was whole and decoded then.
    given: BTreeMap<RecordId, bool>,
    /// The records up to `seen` that have changed, and are yet to be looked at again.
    revised: VecDeque<RecordId>,
    /// Over the records after `seen`.
    cursor: Cursor,
    is_live: bool,
}

impl Follower {
    pub fn new(reader: Reader) -> Self {
        Self {
            seen: 0,
            given: BTreeMap::new(),
            revised: VecDeque::new(),
            cursor: Cursor::new(&reader, .., Payloads::Bodies, Direction::Forward),
            is_live: reader.was_live,
            reader,
        }
    }

    /// Whether the session was still being written when it was last read, so that more may come.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Reads what was written since.
    pub fn refresh(&mut self) {
        // Asked first, so that a session that has ended is read to its end.
        self.is_live = self.reader.session().is_live();
        let changed = self.reader.refresh();
        let forgotten = self
            .given
            .first_key_value()
            .filter(|_| self.given.len() == limits::MAX_UNANSWERED)
            .map_or(0, |(&id, _)| id);
        for id in changed {
            if (forgotten..=self.seen).contains(&id) && self.given.get(&id) != Some(&true) {
                self.revised.push_back(id);
            }
        }
        self.cursor = Cursor::new(&self.reader, self.seen + 1.., Payloads::Bodies, Direction::Forward);
    }

    /// Gives each match since the last call.
    pub fn poll<E>(&mut self, mut each: impl FnMut(&Record) -> Result<(), E>) -> Result<(), E> {
        self.refresh();
        while let Some(record) = self.next_record(1) {
            each(&record)?;
        }
        Ok(())
    }

    fn next_match(&mut self, streams: usize) -> Option<Record> {
        while let Some(id) = self.revised.pop_front() {
            if let Some(record) = self.reader.get(id).filter(|record| self.reader.selects(record)) {
                return Some(record);
            }
        }
        let record = self.cursor.next(&self.reader, streams);
        let reached = record.as_ref().map(|record| record.id).or(self.reader.last_id());
        self.seen = reached.unwrap_or_default();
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

    fn next_record(&mut self, streams: usize) -> Option<Record> {
        loop {
            let record = self.next_match(streams)?;
            let is_settled = record.undecoded.is_none() && !record.is_unfinished();
            let is_new = self.given.insert(record.id, is_settled).is_none();
            if self.given.len() > limits::MAX_UNANSWERED {
                self.given.pop_first();
            }
            if is_new || is_settled {
                return Some(record);
            }
        }
    }
}
