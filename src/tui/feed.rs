//! The session as the screens see it. It is read only through the store, whichever process writes it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::session_stats::Survey;
use crate::{
    decode::Games,
    model::RecordId,
    store::{Reader, Session, Store},
};

/// How many seconds the rate is kept for.
const SECONDS: usize = 16;

pub(super) struct Feed {
    pub(super) store: Store,
    pub(super) reader: Reader,
    pub(super) games: Games,
    pub(super) survey: Survey,
    /// The lowest id, once there is one.
    first: Option<RecordId>,
    pub(super) gauges: Gauges,
    measured: Instant,
    counted: u64,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Gauges {
    pub(super) records: u64,
    pub(super) disk_size: u64,
    pub(super) is_live: bool,
    /// New records in each of the last seconds, oldest first.
    pub(super) rate: VecDeque<u64>,
}

impl Feed {
    pub(super) fn open(store: &Store, session: &Session, games: &Games) -> Result<Self> {
        let (is_live, reader) = (session.is_live(), store.reader(session)?);
        let records = reader.totals().records;
        Ok(Self {
            store: store.clone(),
            reader,
            games: games.clone(),
            survey: Survey::start(store, session, games, is_live),
            first: None,
            gauges: Gauges { records, disk_size: session.disk_size(), is_live, rate: [0; SECONDS].into() },
            measured: Instant::now(),
            counted: records,
        })
    }

    pub(super) fn session(&self) -> &Session {
        self.reader.session()
    }

    pub(super) fn first(&mut self) -> RecordId {
        self.first = self.first.or_else(|| Some(self.reader.records().next()?.id));
        self.first.unwrap_or_default()
    }

    pub(super) fn newest(&self) -> RecordId {
        self.reader.last_id().unwrap_or_default()
    }

    /// Reads what was written since. If anything was, gives the earlier records that may have changed.
    pub(super) fn refresh(&mut self) -> Option<Vec<RecordId>> {
        let (known, changed) = (self.newest(), self.reader.refresh());
        (known != self.newest() || !changed.is_empty()).then(|| {
            self.gauges.records = self.reader.totals().records;
            self.survey.nudge();
            changed
        })
    }

    /// Reads the gauges, once a second. Says whether they moved.
    pub(super) fn measure(&mut self) -> bool {
        if !self.gauges.is_live || self.measured.elapsed() < Duration::from_secs(1) {
            return false;
        }
        let before = self.gauges.clone();
        self.gauges.rate.pop_front();
        self.gauges.rate.push_back(before.records.saturating_sub(self.counted));
        (self.gauges.disk_size, self.gauges.is_live) = (self.session().disk_size(), self.session().is_live());
        (self.measured, self.counted) = (Instant::now(), before.records);
        match self.gauges.is_live {
            // An answer can become overdue while nothing arrives.
            true => self.survey.nudge(),
            // Only a pass that began after the end can tell what never came.
            false => self.survey = Survey::start(&self.store, self.session(), &self.games, false),
        }
        self.gauges != before
    }
}
