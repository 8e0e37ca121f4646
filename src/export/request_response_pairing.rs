//! Pairs HTTP requests with their responses, for the export formats that write the two together.

use std::collections::BTreeMap;

use super::format_writer_trait::ExportRecord;
use crate::model::{Kind, Record, RecordId};

/// A request and its response, of which one may be missing.
pub(super) struct Exchange {
    pub(super) request: Option<ExportRecord>,
    pub(super) response: Option<ExportRecord>,
}

/// Whether a record is an HTTP request or response, and so a part of an [`Exchange`].
pub(super) fn is_http_message(record: &Record) -> bool {
    matches!(record.kind, Kind::Request | Kind::Response) && record.http.is_some()
}

/// Holds each request until its response comes.
#[derive(Default)]
pub(super) struct PendingRequests(BTreeMap<RecordId, ExportRecord>);

impl PendingRequests {
    /// Returns the exchange that a message completes, or `None` for a request whose response is still to come.
    pub(super) fn add(&mut self, message: ExportRecord) -> Option<Exchange> {
        if message.record.kind == Kind::Response {
            let request = message.record.pair.and_then(|id| self.0.remove(&id));
            return Some(Exchange { request, response: Some(message) });
        }
        if message.record.pair.is_none() {
            return Some(Exchange { request: Some(message), response: None });
        }
        self.0.insert(message.record.id, message);
        None
    }

    /// Removes and returns the requests whose responses never came, because the store has lost them.
    pub(super) fn take_unanswered(&mut self) -> impl Iterator<Item = Exchange> + use<> {
        std::mem::take(&mut self.0).into_values().map(|request| Exchange { request: Some(request), response: None })
    }
}
