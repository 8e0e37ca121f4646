//! The trait that the writer of each export format implements.

use std::io;

use super::large_payload::LargePayload;
use crate::model::Record;

/// A record that is ready to be written, with what a writer needs to know beyond its fields.
pub(super) struct ExportRecord {
    pub(super) record: Record,
    /// If the record names no battle, the first one that its connection names.
    pub(super) first_battle: Option<String>,
    /// The record's payload, if that is too large to be in the record.
    pub(super) large_payload: Option<Box<LargePayload>>,
    /// Whether the record is the last message of its WebSocket. Only HAR is told.
    pub(super) ends_web_socket: bool,
}

impl From<Record> for ExportRecord {
    fn from(record: Record) -> Self {
        Self { record, first_battle: None, large_payload: None, ends_web_socket: false }
    }
}

/// What a writer did with a record.
pub(super) enum WriteOutcome {
    Written,
    /// The format cannot hold this kind of record.
    NoPlace,
}

/// Writes the records of one export, in order, in one format.
pub(super) trait FormatWriter: Send {
    fn write(&mut self, exported: ExportRecord) -> io::Result<WriteOutcome>;

    /// Writes whatever ends the output, and flushes it.
    fn finish(self: Box<Self>) -> io::Result<()>;
}
