//! The records that a scrubber learns from, where reading all of them twice would cost too much.

use foldhash::HashSet;

use super::example::detach;
use crate::{model::Record, scrub::FoundSecrets};

/// A recording of up to this many bytes is learned whole. That is a long evening's play.
const BUDGET: usize = 16 << 20;

/// After that, the first record of so many names.
const NAMES: usize = 1024;

#[derive(Default)]
pub(super) struct Samples {
    records: Vec<Record>,
    bytes: usize,
    names: HashSet<String>,
    /// Some records were passed over.
    pub(super) is_partial: bool,
    /// What those say of the keys and names that may be shown, once they have been read again.
    pub(super) rest: FoundSecrets,
}

impl Samples {
    pub(super) fn offer(&mut self, record: &Record) {
        let is_new = self.names.len() < NAMES && !self.names.contains(&record.name);
        if is_new {
            self.names.insert(record.name.clone());
        }
        if is_new || self.bytes < BUDGET {
            self.bytes += weight(record);
            self.records.push(detach(record));
        } else {
            self.is_partial = true;
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.is_partial |= other.is_partial;
        other.records.iter().for_each(|record| self.offer(record));
    }

    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }
}

/// About what it takes in memory.
pub(super) fn weight(record: &Record) -> usize {
    size_of::<Record>() + record.node().text().len() + record.http.as_ref().map_or(0, |http| http.head.len())
}
