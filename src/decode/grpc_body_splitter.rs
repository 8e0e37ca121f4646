//! Cuts the body of one direction of a gRPC call into its messages, as it arrives.

use bytes::Bytes;

use super::layers::{LayerTrace, compression};
use crate::{
    model::{Kind, Note, Record, Time, Transport, limits},
    wire::{
        BodyEnd,
        grpc::{self, Flavor, MessageCursor, TextDecoder},
    },
};

/// The body of a gRPC request or response whose head has arrived.
pub(super) struct GrpcBody {
    /// The record of the head. A response's is stored only when the call ends, since its trailers hold the status.
    pub(super) head: Record,
    /// When the last event of this body was seen.
    pub(super) latest_time: Time,
    flavor: Flavor,
    /// The body so far, if it has a `Content-Encoding` and so can be read only when it is whole.
    compressed: Option<Vec<u8>>,
    text: Option<TextDecoder>,
    /// Bytes of frames that [`Self::next_piece`] has not returned yet.
    unread: Bytes,
    cursor: MessageCursor,
    /// gRPC-Web's frame of trailers, with its prefix.
    trailer_frame: Vec<u8>,
    /// Why the rest of the body cannot be cut into messages. It is then stored as one.
    flaw: Option<String>,
}

/// Some bytes of one message.
pub(super) struct MessagePiece {
    pub(super) bytes: Bytes,
    pub(super) is_last: bool,
}

impl GrpcBody {
    pub(super) fn new(head: Record, flavor: Flavor) -> Self {
        Self {
            latest_time: head.time,
            flavor,
            compressed: head.http.as_ref().is_some_and(grpc::has_content_encoding).then(Vec::new),
            text: (flavor == Flavor::WebText).then(TextDecoder::default),
            unread: Bytes::new(),
            cursor: MessageCursor::default(),
            trailer_frame: Vec::new(),
            flaw: None,
            head,
        }
    }

    /// Takes the next piece of the HTTP body. Call [`Self::next_piece`] until it returns `None` before the next.
    pub(super) fn push(&mut self, piece: Bytes) {
        if let Some(compressed) = &mut self.compressed {
            compressed.extend_from_slice(&piece);
            if compressed.len() > limits::MAX_MESSAGE_BYTES {
                let bytes = self.compressed.take().unwrap_or_default();
                self.give_up(bytes.into(), "its compressed body is too large to decode".into());
            }
            return;
        }
        let Some(text) = &mut self.text else {
            self.unread = piece;
            return;
        };
        match text.push(&piece) {
            Some(bytes) => self.unread = bytes,
            None => self.give_up_on_text(),
        }
    }

    /// Makes readable what had to wait for the end of the HTTP body.
    pub(super) fn end_input(&mut self) {
        if let Some(compressed) = self.compressed.take()
            && let Some(http) = &self.head.http
        {
            let compressed = Bytes::from(compressed);
            match compression::decode_content(http, &compressed, &mut LayerTrace::default()) {
                Ok(content) => self.push(content),
                Err(error) => self.give_up(compressed, error.to_string()),
            }
        }
    }

    fn give_up_on_text(&mut self) {
        let pending = self.text.take().map(TextDecoder::into_pending).unwrap_or_default();
        self.give_up(pending, "its body is not base64".into());
    }

    fn give_up(&mut self, bytes: Bytes, why: String) {
        self.text = None;
        self.unread = bytes;
        self.flaw = Some(why);
    }

    pub(super) fn next_piece(&mut self) -> Option<MessagePiece> {
        while !self.unread.is_empty() {
            if self.flaw.is_some() {
                return Some(MessagePiece { bytes: std::mem::take(&mut self.unread), is_last: false });
            }
            let bytes = self.cursor.take(&mut self.unread);
            if self.flavor == Flavor::Native || self.head.kind == Kind::Request || !self.cursor.is_in_trailers() {
                return Some(MessagePiece { bytes, is_last: self.cursor.is_between_messages() });
            }
            self.trailer_frame.extend_from_slice(&bytes);
            if self.trailer_frame.len() > limits::MAX_HEAD_BYTES {
                let bytes = [&std::mem::take(&mut self.trailer_frame)[..], &self.unread].concat();
                self.give_up(bytes.into(), "its trailers are longer than the limit on a head".into());
            }
        }
        None
    }

    /// Returns the record, with no bytes yet, of a message that starts now.
    pub(super) fn new_message(&self) -> Record {
        let Record { conn, stream, dir, .. } = self.head;
        Record {
            conn,
            stream,
            dir,
            time: self.latest_time,
            kind: Kind::Message,
            host: self.head.host.clone(),
            http: self.head.http.clone(),
            transport: Transport::Grpc,
            ..Record::default()
        }
    }

    /// Says why a message is unfinished when the body ends in this way.
    pub(super) fn cut_reason(&self, ending: &BodyEnd) -> String {
        match (&self.flaw, ending) {
            (Some(why), _) | (None, BodyEnd::Cut(why)) => why.clone(),
            _ => "the body ended inside a message".into(),
        }
    }

    /// Returns the record of a response, with its trailers, or `None` if the body was a request's.
    pub(super) fn into_response(self, mut ending: BodyEnd) -> Option<Record> {
        let mut response = self.head;
        if response.kind != Kind::Response {
            return None;
        }
        response.took = response.took.map(|took| took + self.latest_time.since(response.time));
        response.time = self.latest_time;

        if let Some(lines) = self.trailer_frame.get(grpc::PREFIX_BYTES..) {
            let line_end: &[u8] = if lines.ends_with(b"\n") { b"" } else { b"\r\n" };
            response.http.as_mut()?.trailers = [lines, line_end].concat().into();
            // A client may hang up as soon as it has the status.
            if self.cursor.is_between_messages() {
                ending = BodyEnd::Whole;
            }
        }
        match ending {
            BodyEnd::Whole => {}
            BodyEnd::Trailers(trailers) => response.http.as_mut()?.trailers = trailers,
            BodyEnd::Cut(why) => response.notes.push(Note::CutShort(why)),
            BodyEnd::NotSaved(why) => response.notes.push(Note::PayloadMissing(why)),
        }
        Some(response)
    }
}
