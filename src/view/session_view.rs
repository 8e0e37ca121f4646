//! A session that is open in a front end. It is read only through the store, whichever process writes it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::session_stats::SessionStats;
use crate::{
    decode::Games,
    model::RecordId,
    store::{Reader, Session, Store},
};

/// How often the metrics of a live session are measured.
const METRICS_INTERVAL: Duration = Duration::from_secs(1);

/// How many measurements of the record rate are kept.
const RATE_SAMPLES: usize = 16;

/// An open session: a reader for its records, its statistics, and its size and rate.
pub struct SessionView {
    pub store: Store,
    pub reader: Reader,
    pub games: Games,
    pub stats: SessionStats,
    pub metrics: SessionMetrics,
    /// The session's lowest id, once it has a record.
    first_id: Option<RecordId>,
    measured_at: Instant,
    records_when_measured: u64,
}

/// The size of a session, and how fast it grows.
#[derive(Clone, Default, PartialEq)]
pub struct SessionMetrics {
    pub records: u64,
    pub disk_size: u64,
    /// Whether a capture is still writing the session.
    pub is_live: bool,
    /// The number of new records in each of the last seconds, oldest first.
    pub records_per_second: VecDeque<u64>,
}

impl SessionView {
    /// Opens `session`, and starts collecting its statistics in the background.
    pub fn open(store: &Store, session: &Session, games: &Games) -> Result<Self> {
        let is_live = session.is_live();
        let reader = store.reader(session)?;
        let records = reader.totals().records;
        Ok(Self {
            store: store.clone(),
            reader,
            games: games.clone(),
            stats: SessionStats::start(store, session, games, is_live),
            metrics: SessionMetrics {
                records,
                disk_size: session.disk_size(),
                is_live,
                records_per_second: [0; RATE_SAMPLES].into(),
            },
            first_id: None,
            measured_at: Instant::now(),
            records_when_measured: records,
        })
    }

    pub fn session(&self) -> &Session {
        self.reader.session()
    }

    /// Returns the session's lowest id, or 0 while it is empty.
    pub(super) fn first_id(&mut self) -> RecordId {
        if self.first_id.is_none() {
            self.first_id = self.reader.records().next().map(|record| record.id);
        }
        self.first_id.unwrap_or_default()
    }

    /// Returns the session's highest id, or 0 while it is empty.
    pub fn newest_id(&self) -> RecordId {
        self.reader.last_id().unwrap_or_default()
    }

    /// Reads what was written since the last call. Returns the ids of earlier records that may have changed, or
    /// `None` if nothing at all was written.
    pub fn refresh(&mut self) -> Option<Vec<RecordId>> {
        let newest_before = self.newest_id();
        let changed = self.reader.refresh();
        if self.newest_id() == newest_before && changed.is_empty() {
            return None;
        }

        self.metrics.records = self.reader.totals().records;
        self.stats.notify_session_changed();
        Some(changed)
    }

    /// Measures a live session's metrics, at most once a second. Returns whether they changed.
    pub fn update_metrics(&mut self) -> bool {
        if !self.metrics.is_live || self.measured_at.elapsed() < METRICS_INTERVAL {
            return false;
        }

        let before = self.metrics.clone();
        self.metrics.records_per_second.pop_front();
        self.metrics.records_per_second.push_back(before.records.saturating_sub(self.records_when_measured));
        self.metrics.disk_size = self.session().disk_size();
        self.metrics.is_live = self.session().is_live();
        self.measured_at = Instant::now();
        self.records_when_measured = before.records;

        if self.metrics.is_live {
            // An answer can become overdue while nothing arrives.
            self.stats.notify_session_changed();
        } else {
            // Only a scan that began after the session ended can tell what never came.
            self.stats = SessionStats::start(&self.store, self.session(), &self.games, false);
        }
        self.metrics != before
    }
}
