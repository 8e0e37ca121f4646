//! An HTTP message, a gRPC message or a TCP frame while its body arrives.
//!
//! A quick, small one becomes a record when it ends. A slow or large one is published early and then revised, and its
//! pieces go straight to the sink, so that a crash or a body of gigabytes loses nothing.

use bytes::Bytes;

use super::payload_decoding::label_by_transport;
use crate::{
    model::{Body, Json, Note, Record, RecordSink, Transport, limits},
    wire::BodyEnd,
};

/// How much all unfinished bodies together may hold in memory.
const MAX_BUFFERED_BYTES: usize = 2 * limits::MAX_MESSAGE_BYTES;

/// The size up to which an unfinished text is shown as its record's body.
const MAX_PREVIEW_BYTES: u64 = 1 << 20;

/// Pieces are merged while they stay below this size. Many tiny chunks would cost far more than their bytes.
const MERGE_BELOW_BYTES: usize = 512;

/// An unfinished record is published again each time it has grown by its size divided by this.
const REPUBLISH_GROWTH_DIVISOR: u64 = 8;

/// A message whose head has arrived and whose body has not ended.
pub(super) struct PartialMessage {
    pub(super) record: Record,
    /// The body so far. `None` once it is too large to decode.
    pieces: Option<Vec<Bytes>>,
    /// The body's size when the record was last sent to the sink. `None` if it never was.
    published_size: Option<u64>,
}

impl PartialMessage {
    pub(super) fn new(record: Record) -> Self {
        Self { record, pieces: Some(Vec::new()), published_size: None }
    }

    /// Whether the sink has the unfinished record already, so that the finished one must revise it.
    pub(super) fn is_published(&self) -> bool {
        self.published_size.is_some()
    }

    /// Appends a piece of the body. `buffered_bytes` is the total that all unfinished bodies hold in memory.
    pub(super) fn push(&mut self, piece: Bytes, buffered_bytes: &mut usize, sink: &mut dyn RecordSink) {
        if self.pieces.is_some() && self.is_too_large_to_buffer(piece.len(), *buffered_bytes) {
            self.publish(sink);
            *buffered_bytes -= self.record.size as usize;
            self.pieces = None;
        }

        self.record.size += piece.len() as u64;
        if self.is_published() {
            sink.spill(self.record.id, piece.clone());
        }

        let Some(pieces) = &mut self.pieces else { return };
        *buffered_bytes += piece.len();
        match pieces.last_mut() {
            Some(last) if last.len() + piece.len() < MERGE_BELOW_BYTES => *last = [&last[..], &piece].concat().into(),
            // A piece shares its memory with the frames of other streams, which a slow body must not keep alive.
            _ if self.record.stream.is_some() && self.published_size.is_some() => {
                pieces.push(Bytes::copy_from_slice(&piece))
            }
            _ => pieces.push(piece),
        }
    }

    /// Whether the body must leave memory: with its next piece it passes a limit, or its `Content-Length` says it will.
    fn is_too_large_to_buffer(&self, piece_len: usize, buffered_bytes: usize) -> bool {
        let passes_limit = |size: u64| {
            size > limits::MAX_MESSAGE_BYTES as u64 || (buffered_bytes > MAX_BUFFERED_BYTES && size > MAX_PREVIEW_BYTES)
        };
        if passes_limit(self.record.size + piece_len as u64) {
            return true;
        }
        if !(1..=MAX_PREVIEW_BYTES).contains(&self.record.size) || self.record.transport != Transport::Http {
            return false;
        }
        let declared_size = self.record.header("content-length").and_then(|length| length.parse().ok());
        declared_size.is_some_and(passes_limit)
    }

    /// Sends the unfinished record to the sink, unless it was sent before and has grown little since.
    pub(super) fn publish(&mut self, sink: &mut dyn RecordSink) {
        if let Some(size) = self.published_size
            && self.record.size <= size + size / REPUBLISH_GROWTH_DIVISOR
        {
            return;
        }
        let is_new = !self.is_published();
        self.published_size = Some(self.record.size);
        if is_new {
            self.record.id = sink.next_id();
        }

        let mut record = Record { spilled: true, notes: vec![Note::Unfinished], ..self.record.clone() };
        label_by_transport(&mut record);
        if let Some(text) = self.preview() {
            record.body = Body::Json(text);
        }

        if !is_new {
            sink.revise(record);
            return;
        }
        sink.add(record);
        for piece in self.pieces.iter_mut().flatten() {
            sink.spill(self.record.id, piece.clone());
            if self.record.stream.is_some() {
                *piece = Bytes::copy_from_slice(piece);
            }
        }
    }

    /// Returns the body so far as a JSON string, or `None` if it is empty, too large or not text.
    fn preview(&self) -> Option<Json> {
        if !(1..=MAX_PREVIEW_BYTES).contains(&self.record.size) {
            return None;
        }
        let bytes = self.pieces.as_ref()?.concat();
        let text = bytes.utf8_chunks().next()?.valid();
        // The body may end in the middle of a character.
        let is_text = (text.len() + char::MAX.len_utf8()) as u64 > self.record.size;
        if is_text { Some(Json::from_serialize(text)) } else { None }
    }

    /// Returns the finished record, not yet interpreted, and takes its body out of `buffered_bytes`.
    pub(super) fn finish(self, ending: BodyEnd, buffered_bytes: &mut usize) -> Record {
        let Self { mut record, pieces, .. } = self;
        match (ending, &mut record.http) {
            (BodyEnd::Trailers(trailers), Some(http)) => http.trailers = trailers,
            (BodyEnd::Cut(why), _) => record.notes.push(Note::CutShort(why)),
            (BodyEnd::NotSaved(why), _) => record.notes.push(Note::PayloadMissing(why)),
            _ => {}
        }
        match pieces {
            Some(mut pieces) => {
                *buffered_bytes -= record.size as usize;
                record.raw = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
            }
            None => record.spilled = true,
        }
        record
    }
}
