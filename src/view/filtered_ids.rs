//! The ids of the records that match a filter, kept up to date by a background search.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;

use super::{
    background_reader::ReadWorker,
    filter_search::{FilterSearch, ListFilter, SearchReport},
    session_view::SessionView,
};
use crate::model::RecordId;

/// The matches of a [`ListFilter`] that were found so far.
#[derive(Default)]
pub struct FilteredIds {
    ids: VecDeque<RecordId>,
    search: Option<ReadWorker<SearchReport>>,
    is_stopped: Arc<AtomicBool>,
    /// Whether `ids` still holds the matches of the previous filter. Keeping them saves a blank frame.
    is_stale: bool,
    percent_searched: Option<u64>,
}

impl FilteredIds {
    /// Starts a search for `filter`, in place of any earlier one.
    pub fn start_search(&mut self, view: &mut SessionView, filter: ListFilter) {
        self.is_stopped = Arc::default();
        self.is_stale = true;
        self.percent_searched = Some(0);

        let search = FilterSearch::new(view.first_id(), self.is_stopped.clone());
        self.search = Some(ReadWorker::start(&view.store, view.session(), Arc::new(filter), search));
    }

    /// Returns the matching ids in ascending order.
    pub fn ids(&self) -> &VecDeque<RecordId> {
        &self.ids
    }

    /// Makes the search look at the records that were written or revised since it last ran.
    pub fn notify_session_changed(&self) {
        if let Some(search) = &self.search {
            search.notify_session_changed();
        }
    }

    /// Returns whether the search is still reading.
    pub fn is_busy(&self) -> bool {
        self.search.as_ref().is_some_and(ReadWorker::is_busy)
    }

    /// Applies what the search has found. Returns whether it reported anything, if only its progress.
    pub fn update(&mut self) -> Result<bool> {
        let Some(search) = &self.search else { return Ok(false) };
        let reports = search.take_reports()?;
        let has_reports = !reports.is_empty();
        for report in reports {
            self.apply(report);
        }
        Ok(has_reports)
    }

    /// Returns how much of the session was searched, or `None` once all of it was.
    pub fn percent_searched(&self) -> Option<u64> {
        self.percent_searched
    }

    /// Returns whether [`Self::stop_search`] cut the current search short.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// Stops searching older records; new ones still join the list. Returns `false` if there was nothing to stop.
    pub fn stop_search(&mut self) -> bool {
        if self.percent_searched.is_none() {
            return false;
        }
        let was_stopped = self.is_stopped.swap(true, Ordering::Relaxed);
        !was_stopped
    }

    fn apply(&mut self, report: SearchReport) {
        if self.is_stale {
            self.is_stale = false;
            self.ids.clear();
        }

        for (id, is_match) in report.revised {
            match self.ids.binary_search(&id) {
                Ok(position) if !is_match => {
                    self.ids.remove(position);
                }
                Err(position) if is_match => self.ids.insert(position, id),
                _ => {}
            }
        }
        for id in report.older {
            self.ids.push_front(id);
        }
        self.ids.extend(report.newer);
        self.percent_searched = report.percent_searched;
    }
}
