//! A held record with the edits that rules and the user make to it, and its encoding back to bytes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::{
    decode::Games,
    model::{Dir, HttpHead, Json, JsonRef, Layer, Record},
    wire::{self, WebSocketMessage},
};

/// One record in the editing stage, with what has been decided about it so far.
pub(super) struct InterceptedRecord {
    /// The record as its sender sent it, with notes of what is done to it.
    pub(super) record: Record,
    /// The record to send instead, if it has been edited.
    pub(super) edited: Option<Record>,
    pub(super) disposition: Disposition,
    pub(super) delay: Duration,
}

/// Whether an intercepted record is sent on to its receiver.
#[derive(PartialEq)]
pub(super) enum Disposition {
    Pass,
    /// The record waits at a breakpoint.
    Paused,
    Drop,
    /// The record is not sent on, and the proxy answers its sender.
    Answer(ProxyAnswer),
}

/// A response or an ack that the proxy sends in the receiver's place.
#[derive(Clone, PartialEq)]
pub(super) struct ProxyAnswer {
    pub(super) wire: Bytes,
    /// The note for the answer's own record, which says that the proxy made it.
    pub(super) note: String,
}

impl InterceptedRecord {
    pub(super) fn new(record: Record) -> Self {
        Self { record, edited: None, disposition: Disposition::Pass, delay: Duration::ZERO }
    }

    /// Returns the record as it would be sent now, with any edit.
    pub(super) fn outgoing(&self) -> &Record {
        self.edited.as_ref().unwrap_or(&self.record)
    }

    pub(super) fn apply_edit(&mut self, edited: Record) {
        self.record.delivered = Some(edited.body_json());
        self.edited = Some(edited);
    }

    /// Adds a note if the record is withheld, and its receiver needs it in order to read later messages.
    pub(super) fn note_missed_state(&mut self, games: &Games) {
        if self.disposition != Disposition::Pass
            && games.of(&self.record).is_some_and(|game| game.codec().splits_script_state(&self.record, None))
        {
            let note = "its receiver misses a change of the script's state, and may misread later messages";
            self.record.notes.push(note.into());
        }
    }

    /// Discards any edit, and marks the record as not delivered.
    pub(super) fn withhold(&mut self, disposition: Disposition) {
        self.disposition = disposition;
        self.edited = None;
        self.record.delivered = Some(JsonRef::NULL.into());
    }
}

/// Returns a copy of `record` with `body` encoded in it, or `None` if the record has that body already.
pub(super) fn with_body(games: &Games, record: &Record, body: &Json) -> Result<Option<Record>> {
    if *body == record.body_json() {
        return Ok(None);
    }
    ensure!(record.status() != Some(206), "a 206 response holds only a part of its body");
    let has_payload = record.size > 0 || record.layers.contains(&Layer::Query);
    ensure!(has_payload || record.http.as_ref().is_none_or(may_have_body), "such a message can have no body");

    let mut edited = Record { undecoded: None, ..record.clone() };
    games.rewrite(&mut edited, body).context("the new body cannot be encoded")?;
    // Encoding puts back the original's spellings, which may leave no difference.
    if record.undecoded.is_none() && edited.body == record.body {
        return Ok(None);
    }
    ensure!(
        !games.of(record).is_some_and(|game| game.codec().splits_script_state(record, Some(&edited))),
        "the new body would change the state that the profile's script keeps, so later messages would be misread"
    );
    Ok(Some(edited))
}

fn may_have_body(http: &HttpHead) -> bool {
    if http.method == "HEAD" {
        return false;
    }
    match http.status {
        Some(status) => !matches!(status, ..200 | 204 | 304),
        None => http.method != "GET",
    }
}

/// Encodes an HTTP record's head and payload as bytes to send. Any other record gives no bytes.
pub(super) fn encode_http(record: &Record) -> Bytes {
    record.http.as_ref().map(|http| wire::encode_with_body(http, &record.raw)).unwrap_or_default()
}

/// Encodes each message as one uncompressed WebSocket frame, which is masked if it goes to the server.
pub(super) fn encode_websocket(messages: &[WebSocketMessage], dir: Dir) -> Bytes {
    let mut frames = Vec::new();
    for message in messages {
        let mask = if dir == Dir::Up { Some(rand::random()) } else { None };
        frames.extend(wire::encode_frame(message.opcode, &message.payload, mask));
    }
    frames.into()
}
