//! A session's matches as they arrive, for output that cannot take a line back.

use std::collections::BTreeMap;

use super::Reader;
use crate::model::{Id, Record, limits};

pub struct Follower {
    reader: Reader,
    /// Every id up to this one was looked at.
    seen: Id,
    /// The newest records that were given out, and whether each was whole and decoded then.
    given: BTreeMap<Id, bool>,
}

impl Follower {
    pub fn new(reader: Reader) -> Self {
        Self { reader, seen: 0, given: BTreeMap::new() }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Gives each match since the last call: a new record, an earlier one that matches only now, and once
    /// more one that was unfinished or undecoded and no longer is.
    pub fn poll<E>(&mut self, mut each: impl FnMut(&Record) -> Result<(), E>) -> Result<(), E> {
        let changed = self.reader.refresh();
        let forgotten =
            self.given.first_key_value().filter(|_| self.given.len() == limits::UNANSWERED).map_or(0, |(&id, _)| id);
        let unsettled = |id: &Id| (forgotten..=self.seen).contains(id) && self.given.get(id) != Some(&true);
        let revised: Vec<Id> = changed.into_iter().filter(unsettled).collect();
        let revised =
            revised.into_iter().filter_map(|id| self.reader.get(id)).filter(|record| self.reader.selects(record));
        for record in revised.chain(self.reader.records_within(self.seen + 1..)) {
            let is_settled = record.undecoded.is_none() && !record.is_unfinished();
            if self.given.insert(record.id, is_settled).is_none() || is_settled {
                each(&record)?;
            }
            if self.given.len() > limits::UNANSWERED {
                self.given.pop_first();
            }
        }
        self.seen = self.reader.last_id().unwrap_or_default();
        Ok(())
    }
}
