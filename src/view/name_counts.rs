//! How many records of a session have one name, such as an endpoint's, and how many of them failed.

use crate::model::Record;

/// The counts for one record name.
#[derive(Clone, Copy, Default)]
pub struct NameCounts {
    /// The number of records that are not answers. An answer has the name of the record that it answers.
    pub messages: u64,
    pub failed: u64,
    pub is_heartbeat: bool,
    /// The number of records, answers included.
    records: u64,
}

impl NameCounts {
    /// Returns what a single record adds to the counts of its name.
    pub(super) fn of_record(record: &Record) -> Self {
        Self {
            messages: u64::from(!record.is_answer()),
            failed: u64::from(record.failure.is_some()),
            is_heartbeat: record.heartbeat,
            records: 1,
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.messages += other.messages;
        self.failed += other.failed;
        self.records += other.records;
        self.is_heartbeat = other.is_heartbeat;
    }

    pub(super) fn subtract(&mut self, other: Self) {
        self.messages = self.messages.saturating_sub(other.messages);
        self.failed = self.failed.saturating_sub(other.failed);
        self.records = self.records.saturating_sub(other.records);
    }

    /// Returns whether no record has the name any more.
    pub(super) fn is_empty(&self) -> bool {
        self.records == 0
    }
}
