//! The few records that are kept after they were read, so that findings and schemas can quote from them.

use std::sync::Arc;

use bytes::Bytes;

use crate::model::{Body, Dir, HttpHead, Kind, Record};

/// A copy of the first record that showed something, such as a key or a type.
pub(super) struct Example {
    /// The record's position among all the records that were read.
    pub(super) order: u64,
    pub(super) record: Record,
}

impl Example {
    pub(super) fn new(record: &Record, order: u64) -> Arc<Self> {
        Arc::new(Self { order, record: detached_copy(record) })
    }

    /// What reports call this kind of message: "request", "push", "ack" and so on.
    pub(super) fn role(&self) -> &'static str {
        match (self.record.kind, self.record.dir) {
            (Kind::Event | Kind::Message, Dir::Down) => "push",
            (Kind::Event, Dir::Up) => "message",
            (kind, _) => kind.as_str(),
        }
    }
}

/// Copies a record's head and body into memory of their own, and leaves out its wire bytes. A plain clone holds slices
/// of the store's whole block, and would keep that alive.
pub(super) fn detached_copy(record: &Record) -> Record {
    let copy_head =
        |http: &HttpHead| HttpHead { head: Bytes::copy_from_slice(&http.head), trailers: Bytes::new(), ..http.clone() };
    let body = match &record.body {
        Body::Json(json) => Body::Json(json.node().into()),
        other => other.clone(),
    };
    Record { body, http: record.http.as_ref().map(copy_head), raw: Bytes::new(), delivered: None, ..record.clone() }
}
