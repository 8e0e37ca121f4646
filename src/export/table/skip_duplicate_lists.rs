//! Finds the records whose list is repeated exactly by a newer record. Most captures hold the same master data, and
//! only its newest copy needs to be scrubbed and sorted.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};

use crate::model::{BodyPath, JsonRef, Record, RecordId};

/// The most distinct lists that are remembered. Any further one is read each time it comes.
const MAX_LISTS: usize = 200_000;

pub(super) struct RepeatedLists<'a> {
    path: &'a BodyPath,
    hasher: RandomState,
    /// The time and the id of the newest record with each list, by the list's hash.
    newest: HashMap<u64, (i64, RecordId)>,
}

impl<'a> RepeatedLists<'a> {
    pub(super) fn new(path: &'a BodyPath) -> Self {
        Self { path, hasher: RandomState::default(), newest: HashMap::default() }
    }

    /// Takes note of a record in the first pass.
    pub(super) fn observe(&mut self, record: &Record) {
        let Some(hash) = self.hash_list(record) else { return };
        if self.newest.len() < MAX_LISTS || self.newest.contains_key(&hash) {
            let newest = self.newest.entry(hash).or_insert(recency(record));
            *newest = recency(record).max(*newest);
        }
    }

    /// Whether a newer record has the same list as this one.
    pub(super) fn is_repeated(&self, record: &Record) -> bool {
        let newest = self.hash_list(record).and_then(|hash| self.newest.get(&hash));
        newest.is_some_and(|&newest| newest > recency(record))
    }

    /// Returns `None` if the record has no list, or may not be whole.
    fn hash_list(&self, record: &Record) -> Option<u64> {
        let lists: Vec<&str> = self.path.find_all(record.body.json()?.node()).into_iter().map(JsonRef::text).collect();
        if lists.is_empty() || record.undecoded.is_some() || !record.has_whole_payload() {
            return None;
        }
        // What is secret in a list depends on the message that it is in.
        Some(self.hasher.hash_one((lists, &record.protocol, &record.name, &record.host, record.dir)))
    }
}

/// What orders records from old to new.
fn recency(record: &Record) -> (i64, RecordId) {
    (record.time.nanos(), record.id)
}
