//! The background job that finds the ids that a filter matches: the newest first, and new ones as they arrive.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::background_reader::{MAX_IDS_PER_STEP, ReadJob};
use crate::{
    model::{Kind, Record, RecordId},
    query::Query,
    store::{IndexQuery, Reader, Selector},
};

/// How many ids the first step searches. It is small, so that the first screen fills at once.
const FIRST_STEP_IDS: RecordId = 1024;

/// Which records a list shows.
pub struct ListFilter {
    pub query: Query,
    /// Whether to leave out heartbeats and acks, unless they are marked, failed or undecoded.
    pub hides_heartbeats_and_acks: bool,
}

impl Selector for ListFilter {
    fn index_query(&self) -> IndexQuery {
        self.query.index_query()
    }

    fn may_match_text(&self, text: &[u8]) -> bool {
        self.query.may_match_text(text)
    }

    fn matches(&self, record: &Record) -> bool {
        if self.hides_heartbeats_and_acks && is_routine_heartbeat_or_ack(record) {
            return false;
        }
        self.query.matches(record)
    }
}

fn is_routine_heartbeat_or_ack(record: &Record) -> bool {
    (record.heartbeat || record.kind == Kind::Ack)
        && !record.marked
        && record.failure.is_none()
        && record.undecoded.is_none()
}

/// A search that starts at the end of a session, and spreads both back to its start and on to new records.
pub(super) struct FilterSearch {
    /// The session's lowest id.
    first_id: RecordId,
    /// The ids that were searched, or `None` before the first step.
    searched: Option<SearchedIds>,
    /// How many older ids the next step searches.
    step_ids: RecordId,
    /// The front end sets this flag to stop the search from going further back.
    is_stopped: Arc<AtomicBool>,
}

/// The ids in `after + 1..=last`.
#[derive(Clone, Copy)]
struct SearchedIds {
    after: RecordId,
    last: RecordId,
}

/// The matches that one step of a [`FilterSearch`] found.
pub(super) struct SearchReport {
    /// Matches that are older than all earlier ones, newest first.
    pub(super) older: Vec<RecordId>,
    /// Matches that are newer than all earlier ones, oldest first.
    pub(super) newer: Vec<RecordId>,
    /// Revised records, each with whether it matches now.
    pub(super) revised: Vec<(RecordId, bool)>,
    /// How much of the session was searched, or `None` once all of it was.
    pub(super) percent_searched: Option<u64>,
}

impl FilterSearch {
    pub(super) fn new(first_id: RecordId, is_stopped: Arc<AtomicBool>) -> Self {
        Self { first_id, searched: None, step_ids: FIRST_STEP_IDS, is_stopped }
    }

    fn has_older_ids(&self, searched: SearchedIds) -> bool {
        searched.after >= self.first_id.max(1)
    }

    fn should_search_older(&self, searched: SearchedIds) -> bool {
        self.has_older_ids(searched) && !self.is_stopped.load(Ordering::Relaxed)
    }
}

impl ReadJob for FilterSearch {
    type Report = SearchReport;

    fn step(&mut self, reader: &Reader, changed: &[RecordId]) -> SearchReport {
        let newest_id = reader.last_id().unwrap_or_default();
        let mut searched = self.searched.unwrap_or(SearchedIds { after: newest_id, last: newest_id });
        let revised = match_again(reader, changed, searched);

        let end = newest_id.min(searched.last + MAX_IDS_PER_STEP);
        let newer = reader.records_within(searched.last + 1..=end).map(|record| record.id).collect();
        searched.last = end;

        let mut older = Vec::new();
        if self.should_search_older(searched) {
            let start = searched.after.saturating_sub(self.step_ids);
            older.extend(reader.records_reversed(start + 1..=searched.after).map(|record| record.id));
            searched.after = start;
            self.step_ids = MAX_IDS_PER_STEP.min(self.step_ids * 2);
        }
        self.searched = Some(searched);

        let percent_searched = if self.has_older_ids(searched) {
            Some((searched.last - searched.after) * 100 / (searched.last + 1 - self.first_id))
        } else {
            None
        };
        SearchReport { older, newer, revised, percent_searched }
    }

    fn is_done(&self, reader: &Reader) -> bool {
        let Some(searched) = self.searched else { return false };
        !self.should_search_older(searched) && searched.last >= reader.last_id().unwrap_or_default()
    }
}

/// Returns each of the `changed` ids that was searched already, with whether its record matches now.
fn match_again(reader: &Reader, changed: &[RecordId], searched: SearchedIds) -> Vec<(RecordId, bool)> {
    let searched = searched.after + 1..=searched.last;
    let ids: Vec<RecordId> = changed.iter().copied().filter(|id| searched.contains(id)).collect();
    let matching: Vec<RecordId> = reader.records_with_ids(&ids).map(|record| record.id).collect();
    ids.iter().map(|id| (*id, matching.binary_search(id).is_ok())).collect()
}
