//! Keeps a bounded sample of a recording for the scrubber to collect secrets from, since reading all of the recording
//! twice would cost too much.

use foldhash::HashSet;

use super::quotable_records::detached_copy;
use crate::{model::Record, scrub::FoundSecrets};

/// A recording of up to this many bytes is kept whole. That is a long evening's play.
const MAX_SAMPLE_BYTES: usize = 16 << 20;

/// Past [`MAX_SAMPLE_BYTES`], the first record of each name is still kept, for this many names.
const MAX_SAMPLED_NAMES: usize = 1024;

/// The start of a recording, and the first record of each name.
#[derive(Default)]
pub(super) struct SampledRecords {
    records: Vec<Record>,
    bytes: usize,
    names: HashSet<String>,
    /// Whether some records were not kept.
    pub(super) is_partial: bool,
    /// The secrets that a second reading of all records found within the keys and names that may be shown.
    pub(super) secrets_in_keys: FoundSecrets,
}

impl SampledRecords {
    /// Keeps a copy of `record` if there is room, or if it is the first of its name.
    pub(super) fn offer(&mut self, record: &Record) {
        let has_new_name = self.names.len() < MAX_SAMPLED_NAMES && !self.names.contains(&record.name);
        if has_new_name {
            self.names.insert(record.name.clone());
        }
        if has_new_name || self.bytes < MAX_SAMPLE_BYTES {
            self.bytes += decoded_size(record);
            self.records.push(detached_copy(record));
        } else {
            self.is_partial = true;
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.is_partial |= other.is_partial;
        for record in &other.records {
            self.offer(record);
        }
    }

    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }
}

/// About how many bytes of memory a record takes without its wire bytes.
pub(super) fn decoded_size(record: &Record) -> usize {
    size_of::<Record>() + record.node().text().len() + record.http.as_ref().map_or(0, |http| http.head.len())
}
