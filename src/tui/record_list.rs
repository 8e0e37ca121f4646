//! The rows that the filter leaves, as ids, and the user's place among them.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use ratatui::layout::{Position, Rect};

use super::{
    cursor::{Cursor, Motion},
    matches::{Filter, Found, Search},
    worker::Worker,
};
use crate::{
    model::RecordId,
    store::{Session, Store},
};

#[derive(Default)]
pub(super) struct List {
    ids: VecDeque<RecordId>,
    /// The place is kept as ids, which stay put while rows come and go around them.
    selected: RecordId,
    top: RecordId,
    area: Rect,
    /// The newest record when the user stopped following.
    left_at: Option<RecordId>,
    newest: RecordId,
    search: Option<Worker<Found>>,
    halted: Arc<AtomicBool>,
    /// The rows are still those of the last filter, which saves a blank frame.
    is_stale: bool,
    percent: Option<u64>,
}

impl List {
    pub(super) fn filter(&mut self, store: &Store, session: &Session, first: RecordId, filter: Filter) {
        (self.halted, self.is_stale, self.percent) = (Arc::default(), true, Some(0));
        self.search = Some(Worker::start(store, session, Arc::new(filter), Search::new(first, self.halted.clone())));
    }

    pub(super) fn nudge(&mut self, newest: RecordId) {
        self.newest = newest;
        self.search.iter().for_each(Worker::nudge);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.search.as_ref().is_some_and(Worker::is_busy)
    }

    /// Takes what the search has found. Says whether there was word from it.
    pub(super) fn update(&mut self) -> Result<bool> {
        let reports = self.search.as_ref().map_or(Ok(Vec::new()), Worker::reports)?;
        let has_news = !reports.is_empty();
        for found in reports {
            if std::mem::take(&mut self.is_stale) {
                self.ids.clear();
            }
            for (id, matches) in found.changed {
                match (self.ids.binary_search(&id), matches) {
                    (Ok(row), false) => drop(self.ids.remove(row)),
                    (Err(row), true) => self.ids.insert(row, id),
                    _ => {}
                }
            }
            found.older.into_iter().for_each(|id| self.ids.push_front(id));
            self.ids.extend(found.newer);
            self.percent = found.percent;
        }
        Ok(has_news)
    }

    /// How much was searched, while some is left.
    pub(super) fn percent(&self) -> Option<u64> {
        self.percent
    }

    pub(super) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Relaxed)
    }

    /// Stops looking further back. Says whether it was.
    pub(super) fn halt(&mut self) -> bool {
        self.percent.is_some() && !self.halted.swap(true, Ordering::Relaxed)
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    /// How many rows have come since the user moved; `None` while following.
    pub(super) fn unseen(&self) -> Option<usize> {
        self.left_at.map(|left| self.ids.len() - self.row_of(left + 1))
    }

    pub(super) fn selected(&self) -> Option<RecordId> {
        self.ids.get(self.cursor().at).copied()
    }

    /// That record, or the nearest one that is listed.
    pub(super) fn select(&mut self, id: RecordId) {
        self.selected = id;
        self.left_at.get_or_insert(self.newest.max(self.ids.back().copied().unwrap_or_default()));
    }

    pub(super) fn toggle_following(&mut self) {
        match self.left_at {
            Some(_) => self.left_at = None,
            None => self.select(self.selected().unwrap_or_default()),
        }
    }

    pub(super) fn go(&mut self, motion: Motion) {
        let mut cursor = self.cursor();
        cursor.go(motion, self.ids.len());
        match motion {
            Motion::Last => self.left_at = None,
            // Not the first found so far: the search may still be going back.
            Motion::First => self.select(0),
            _ => self.ids.get(cursor.at).copied().into_iter().for_each(|id| self.select(id)),
        }
    }

    /// As [`Cursor::click`].
    pub(super) fn click(&mut self, position: Position) -> Option<bool> {
        let mut cursor = self.cursor();
        let was_there = cursor.click(position, self.ids.len())?;
        self.select(self.ids[cursor.at]);
        Some(was_there)
    }

    /// The ids to draw in `area`, and which of them is selected.
    pub(super) fn show(&mut self, area: Rect) -> (Vec<RecordId>, usize) {
        let mut cursor = self.cursor();
        let rows = cursor.show(area, self.ids.len());
        (self.area, self.top) = (area, self.ids.get(rows.start).copied().unwrap_or_default());
        (self.ids.range(rows).copied().collect(), cursor.at - cursor.top)
    }

    fn cursor(&self) -> Cursor {
        let at = self.left_at.map_or(usize::MAX, |_| self.row_of(self.selected));
        Cursor { at: at.min(self.ids.len().saturating_sub(1)), top: self.row_of(self.top), area: self.area }
    }

    fn row_of(&self, id: RecordId) -> usize {
        self.ids.partition_point(|&other| other < id)
    }
}
