//! What every format is turned into.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ConnectionId, Dir, Record, Time},
    wire::Event,
};

/// One file's traffic.
pub(super) trait Feed {
    /// Adds what happened next, if anything, and says whether there may be more.
    /// Damage is for the watcher to hear of; an error ends the whole import.
    fn read(&mut self, out: &mut Vec<Item>) -> Result<bool>;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) time: Time,
    /// Any number that tells the file's connections apart.
    pub(super) conn: ConnectionId,
    pub(super) step: Step,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    /// Names the server.
    Open(String),
    Event(Dir, Event),
    /// Framed already. Its `id` (0 for none) and its `pair` are the file's own numbers.
    Record(#[serde(with = "crate::store::stored_record")] Box<Record>),
    Close,
}

impl Item {
    pub(super) fn event(time: Time, conn: ConnectionId, dir: Dir, event: Event) -> Self {
        Self { time, conn, step: Step::Event(dir, event) }
    }
}

impl From<Record> for Item {
    fn from(record: Record) -> Self {
        Self { time: record.time, conn: record.conn, step: Step::Record(record.into()) }
    }
}
