//! An HTTP message while its body arrives.
//!
//! A quick, small one becomes a record when it ends. A slow or large one is shown early and revised, and
//! its pieces go straight to the sink, so that a crash or a body of gigabytes loses nothing.

use bytes::Bytes;

use super::{decoder::Emitter, interpreter::label_by_transport};
use crate::{
    model::{Body, Json, Note, Record, limits},
    wire::BodyEnd,
};

/// What all unfinished bodies together may hold in memory.
const MAX_BUFFERED_BYTES: usize = 2 * limits::MAX_MESSAGE_BYTES;

/// How much of an unfinished text is shown as its body.
const MAX_PREVIEW_BYTES: u64 = 1 << 20;

pub(super) struct PartialMessage {
    pub(super) record: Record,
    /// `None` once the body is too large to decode.
    pieces: Option<Vec<Bytes>>,
    /// The size at which it was last shown.
    shown: Option<u64>,
}

impl PartialMessage {
    pub(super) fn new(record: Record) -> Self {
        Self { record, pieces: Some(Vec::new()), shown: None }
    }

    pub(super) fn is_shown(&self) -> bool {
        self.shown.is_some()
    }

    /// `held` counts the bytes that all bodies hold.
    pub(super) fn push(&mut self, piece: Bytes, held: &mut usize, out: &mut Emitter) {
        let outgrows = |size: u64| {
            size > limits::MAX_MESSAGE_BYTES as u64 || (*held > MAX_BUFFERED_BYTES && size > MAX_PREVIEW_BYTES)
        };
        let promised = || self.record.header("content-length").and_then(|length| length.parse().ok());
        let is_large =
            self.record.size > 0 && self.record.size <= MAX_PREVIEW_BYTES && promised().is_some_and(outgrows);
        if self.pieces.is_some() && (is_large || outgrows(self.record.size + piece.len() as u64)) {
            self.show(out);
            *held -= self.record.size as usize;
            self.pieces = None;
        }
        self.record.size += piece.len() as u64;
        if self.is_shown() {
            out.sink.spill(self.record.id, piece.clone());
        }
        if let Some(pieces) = &mut self.pieces {
            *held += piece.len();
            match pieces.last_mut() {
                // Many tiny chunks would cost far more than their bytes.
                Some(last) if last.len() + piece.len() < 512 => *last = [&last[..], &piece].concat().into(),
                _ => pieces.push(piece),
            }
        }
    }

    /// Gives out the record as it stands, and again each time it has grown by an eighth.
    pub(super) fn show(&mut self, out: &mut Emitter) {
        if self.shown.is_some_and(|shown| self.record.size <= shown + shown / 8) {
            return;
        }
        let is_new = self.shown.replace(self.record.size).is_none();
        if is_new {
            self.record.id = out.sink.next_id();
        }
        let mut record = Record { spilled: true, notes: vec![Note::Unfinished], ..self.record.clone() };
        label_by_transport(&mut record);
        if let Some(pieces) = self.pieces.as_ref().filter(|_| (1..=MAX_PREVIEW_BYTES).contains(&record.size))
            && let Some(text) =
                pieces.concat().utf8_chunks().next().filter(|text| text.valid().len() as u64 + 4 > record.size)
        {
            record.body = Body::Json(Json::from_serialize(text.valid()));
        }
        if is_new {
            out.sink.add(record);
            self.pieces.iter().flatten().for_each(|piece| out.sink.spill(self.record.id, piece.clone()));
        } else {
            out.sink.revise(record);
        }
    }

    /// The finished record, not yet interpreted.
    pub(super) fn end(self, ending: BodyEnd, held: &mut usize) -> Record {
        let Self { mut record, pieces, .. } = self;
        match (ending, &mut record.http) {
            (BodyEnd::Trailers(trailers), Some(http)) => http.trailers = trailers,
            (BodyEnd::Cut(why), _) => record.notes.push(Note::CutShort(why)),
            (BodyEnd::NotSaved(why), _) => record.notes.push(Note::PayloadMissing(why)),
            _ => {}
        }
        match pieces {
            Some(mut pieces) => {
                *held -= record.size as usize;
                record.raw = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
            }
            None => record.spilled = true,
        }
        record
    }
}
