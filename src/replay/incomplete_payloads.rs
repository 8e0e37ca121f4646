//! Tells whether a recording holds all of a message's payload, so that a partial one is never replayed as if whole.

use crate::model::{Kind, MediaType, Note, Protocol, Record};

/// Returns why a record's payload cannot be sent again as it was, or `None` if it can.
pub(super) fn why_incomplete(record: &Record) -> Option<String> {
    // Such a response may state a length, which a HAR file cannot tell from a body that it did not save.
    let never_has_body = record.http.as_ref().is_some_and(|head| match head.status {
        Some(status) => matches!(status, 100..200 | 204 | 304) || head.method == "HEAD",
        None => false,
    });
    // NDJSON has no wire bytes, so a body that was not decoded is not in it.
    let is_absent = record.is_body_unknown() && !has_payload_bytes(record);
    if never_has_body || (record.has_whole_payload() && !is_absent && !is_fragment(record)) {
        return None;
    }
    Some(record.all_notes().collect::<Vec<_>>().join("; "))
}

/// Whether a record is a piece of a WebSocket message that was cut short, too large, or could not be inflated.
pub(super) fn is_fragment(record: &Record) -> bool {
    record.kind == Kind::Message && record.protocol == Protocol::WEBSOCKET && record.name == "fragment"
}

/// Whether a response is the start of an event stream. Such a stream has no end but that of its connection.
pub(super) fn is_open_event_stream(response: &Record) -> bool {
    let is_stream = response.header("content-type").is_some_and(|value| MediaType::new(value).is("text/event-stream"));
    is_stream
        && has_payload_bytes(response)
        && response.notes.iter().any(|note| matches!(note, Note::Unfinished | Note::CutShort(_)))
}

/// Whether a record has any payload, in memory or in the store.
fn has_payload_bytes(record: &Record) -> bool {
    !record.raw.is_empty() || record.spilled || record.is_outline
}
