//! Finding the ids that a filter matches: the newest first, and new ones as they come.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::worker::{Job, STRIDE, records_of};
use crate::{
    model::{Kind, Record, RecordId},
    query::Query,
    store::{IndexQuery, Reader, Selector},
};

pub(super) struct Filter {
    pub(super) query: Query,
    pub(super) folds_chatter: bool,
}

/// A heartbeat or an ack with nothing remarkable about it.
fn is_chatter(record: &Record) -> bool {
    (record.heartbeat || record.kind == Kind::Ack)
        && !record.marked
        && record.failure.is_none()
        && record.undecoded.is_none()
}

impl Selector for Filter {
    fn index_query(&self) -> IndexQuery {
        self.query.index_query()
    }

    fn may_match_text(&self, text: &[u8]) -> bool {
        self.query.may_match_text(text)
    }

    fn matches(&self, record: &Record) -> bool {
        !(self.folds_chatter && is_chatter(record)) && self.query.matches(record)
    }
}

pub(super) struct Search {
    first: RecordId,
    /// What was looked at: above the one, and up to the other.
    covered: Option<(RecordId, RecordId)>,
    /// It starts small, for the first screen.
    stride: RecordId,
    /// Set to look no further back.
    halted: Arc<AtomicBool>,
}

pub(super) struct Found {
    /// Newest first.
    pub(super) older: Vec<RecordId>,
    pub(super) newer: Vec<RecordId>,
    /// Each with whether it matches now.
    pub(super) changed: Vec<(RecordId, bool)>,
    /// How much of the session was searched, until all is.
    pub(super) percent: Option<u64>,
}

impl Search {
    /// `first` is the session's lowest id.
    pub(super) fn new(first: RecordId, halted: Arc<AtomicBool>) -> Self {
        Self { first, covered: None, stride: 1024, halted }
    }

    fn goes_back_from(&self, low: RecordId) -> bool {
        low >= self.first.max(1) && !self.halted.load(Ordering::Relaxed)
    }
}

impl Job for Search {
    type Report = Found;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> Found {
        let last = reader.last_id().unwrap_or_default();
        let (mut low, high) = self.covered.unwrap_or((last, last));
        let known: Vec<RecordId> = changed.iter().copied().filter(|id| (low + 1..=high).contains(id)).collect();
        let matching: Vec<RecordId> = records_of(reader, &known).map(|record| record.id).collect();
        let changed = known.iter().map(|id| (*id, matching.binary_search(id).is_ok())).collect();
        let end = last.min(high + STRIDE);
        let newer = reader.records_within(high + 1..=end).map(|record| record.id).collect();
        let mut older = Vec::new();
        if self.goes_back_from(low) {
            let start = low.saturating_sub(self.stride);
            older.extend(reader.records_reversed(start + 1..=low).map(|record| record.id));
            (low, self.stride) = (start, STRIDE.min(self.stride * 2));
        }
        self.covered = Some((low, end));
        let percent = (low >= self.first.max(1)).then(|| (end - low) * 100 / (end + 1 - self.first));
        Found { older, newer, changed, percent }
    }

    fn is_done(&self, reader: &Reader) -> bool {
        self.covered.is_some_and(|(low, high)| !self.goes_back_from(low) && high >= reader.last_id().unwrap_or(0))
    }
}
