//! One held record, and what rules and the user make of it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::{
    decode::Games,
    model::{Dir, HttpHead, Json, JsonRef, Record},
    wire::{self, WebSocketMessage},
};

pub(super) struct InterceptedRecord {
    /// As its sender sent it, with notes of what is done to it.
    pub(super) record: Record,
    pub(super) edited: Option<Record>,
    pub(super) disposition: Disposition,
    pub(super) delay: Duration,
}

#[derive(PartialEq)]
pub(super) enum Disposition {
    Pass,
    /// At a breakpoint.
    Paused,
    Drop,
    Answer(ProxyAnswer),
}

/// What the proxy says in the other side's place.
#[derive(Clone, PartialEq)]
pub(super) struct ProxyAnswer {
    pub(super) wire: Bytes,
    pub(super) note: String,
}

impl InterceptedRecord {
    pub(super) fn new(record: Record) -> Self {
        Self { record, edited: None, disposition: Disposition::Pass, delay: Duration::ZERO }
    }

    pub(super) fn outgoing(&self) -> &Record {
        self.edited.as_ref().unwrap_or(&self.record)
    }

    pub(super) fn apply_edit(&mut self, edited: Record) {
        self.record.delivered = Some(edited.body_json());
        self.edited = Some(edited);
    }

    /// Nothing of it is delivered.
    pub(super) fn withhold(&mut self, fate: Disposition) {
        (self.disposition, self.edited, self.record.delivered) = (fate, None, Some(JsonRef::NULL.into()));
    }
}

/// A copy with that body encoded in it, or `None` where it has that body already.
pub(super) fn with_body(games: &Games, record: &Record, body: &Json) -> Result<Option<Record>> {
    if *body == record.body_json() {
        return Ok(None);
    }
    ensure!(record.status() != Some(206), "a 206 response holds only a part of its body");
    ensure!(record.size > 0 || record.http.as_ref().is_none_or(may_have_body), "such a message can have no body");
    let mut edited = Record { undecoded: None, ..record.clone() };
    games.rewrite(&mut edited, body).context("the new body cannot be encoded")?;
    // Encoding puts back the original's spellings, which may leave no difference.
    if record.undecoded.is_none() && edited.body == record.body {
        return Ok(None);
    }
    Ok(Some(edited))
}

fn may_have_body(http: &HttpHead) -> bool {
    http.method != "HEAD" && http.status.map_or(http.method != "GET", |status| !matches!(status, ..200 | 204 | 304))
}

pub(super) fn encode_http(record: &Record) -> Bytes {
    record.http.as_ref().map(|http| wire::encode_with_body(http, &record.raw)).unwrap_or_default()
}

/// Each as one frame, uncompressed.
pub(super) fn encode_websocket(messages: &[WebSocketMessage], dir: Dir) -> Bytes {
    let frame = |message: &WebSocketMessage| {
        wire::encode_frame(message.opcode, &message.payload, (dir == Dir::Up).then(rand::random))
    };
    messages.iter().flat_map(frame).collect()
}
