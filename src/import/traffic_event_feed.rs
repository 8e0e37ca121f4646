//! The common form that every import format is converted to: a feed of what happened on connections.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ConnectionId, Dir, Record, Time},
    wire::Event,
};

/// The traffic of one imported file, in order of time.
pub(super) trait Feed {
    /// Appends to `items` what happened next, which may be nothing.
    ///
    /// Damage in the file is reported to the observer. An error ends the whole import.
    fn read_next(&mut self, items: &mut Vec<FeedItem>) -> Result<FeedState>;
}

/// Whether a [`Feed`] should be read again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FeedState {
    MayHaveMore,
    Ended,
}

/// One thing that happened on a connection. It is serialized only for the sorter's temporary file.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FeedItem {
    pub(super) time: Time,
    /// Any number that tells the file's connections apart.
    pub(super) conn: ConnectionId,
    pub(super) action: ConnectionAction,
}

/// What happened in a [`FeedItem`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ConnectionAction {
    /// The connection goes to this host.
    Open(String),
    /// One side sent something.
    Event(Dir, Event),
    /// A message that the file has as a record already. Its `id` (0 for none) and `pair` are the file's own numbers.
    Record(#[serde(with = "crate::store::stored_record")] Box<Record>),
    Close,
}

impl FeedItem {
    pub(super) fn open(time: Time, conn: ConnectionId, host: String) -> Self {
        Self { time, conn, action: ConnectionAction::Open(host) }
    }

    pub(super) fn event(time: Time, conn: ConnectionId, dir: Dir, event: Event) -> Self {
        Self { time, conn, action: ConnectionAction::Event(dir, event) }
    }

    pub(super) fn close(time: Time, conn: ConnectionId) -> Self {
        Self { time, conn, action: ConnectionAction::Close }
    }
}

impl From<Record> for FeedItem {
    fn from(record: Record) -> Self {
        Self { time: record.time, conn: record.conn, action: ConnectionAction::Record(record.into()) }
    }
}
