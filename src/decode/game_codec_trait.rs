//! The trait by which a game decodes and encodes its messages.

use std::sync::Arc;

use bytes::Bytes;

use super::{DecodeError, FrameFormat, PlainFrame, StreamCipher, layers::LayerTrace};
use crate::model::{HttpHead, Json, Layer, Protocol, Record};

/// Decodes and encodes one game's messages. Only [`Self::session_decoder`] and [`Self::encode`] are required.
pub trait Codec: Send + Sync {
    /// Starts decoding one session.
    fn session_decoder(&self) -> Box<dyn SessionDecoder>;

    /// Encodes `body` in the layers that `record` had, and for its `key`. The result is an HTTP body before any
    /// `Content-Encoding`, a Socket.IO event's one attachment, or a TCP frame before any stream cipher. Headers that
    /// depend on it are updated in `record`.
    ///
    /// `record` still has its old body and bytes. What `body` has not changed keeps its bytes of
    /// [`original_payload`](super::original_payload).
    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError>;

    /// Encodes as [`Self::encode`] does, for a game whose keys or signatures depend on the rest of the message. `sent`
    /// is the record as it was sent, if its head or `key` has changed since. Signatures within `body` are updated.
    fn encode_replacing(
        &self,
        _sent: Option<&Record>,
        record: &mut Record,
        body: &mut Json,
    ) -> Result<Vec<u8>, DecodeError> {
        self.encode(record, body)
    }

    /// Gives a made-up answer what it takes from `request` in order to be encoded. It starts as a copy of the request.
    fn prepare_answer(&self, _request: &Record, _answer: &mut Record) {}

    /// Whether the two peers' scripts would be left in different states, if one sent `sent` and the other got
    /// `delivered` or nothing. Later messages would then be read wrongly. A [`StreamCipher`] follows edits, and does not count.
    fn splits_script_state(&self, _sent: &Record, _delivered: Option<&Record>) -> bool {
        false
    }

    /// Whether a record was decoded with a state that a script kept from earlier messages, outside a [`StreamCipher`].
    fn has_script_state(&self, _record: &Record) -> bool {
        false
    }

    /// Whether the keys or signatures of the response to that request may depend on what the request holds.
    fn answer_depends_on(&self, _request: &HttpHead) -> bool {
        false
    }

    /// Encodes a response for the request that its client sent, where the server answered `edited` in its place.
    /// Returns `None` if that makes no difference, or if the response is not right for `edited` either.
    fn answer_original_request(&self, _edited: &Record, _response: &Record) -> Option<Record> {
        None
    }

    /// Fills in the fields that follow from a body which another tool decoded: `failure`, `heartbeat`, a missing name.
    fn describe(&self, _record: &mut Record) {}

    /// How the game's messages are cut from a TCP stream, or `None` if it uses HTTP or WebSocket.
    fn framing(&self) -> Option<Arc<FrameFormat>> {
        None
    }

    /// Starts the cipher of a new TCP connection, if the game has one that runs on from frame to frame.
    fn stream_cipher(&self) -> Option<Box<dyn StreamCipher>> {
        None
    }

    /// Whether a request to that URL may be named after something in its body, and not after its path.
    fn may_name_by_body(&self, _request: &HttpHead) -> bool {
        false
    }

    /// The layers in which to encode a response to `request`, when there is no recorded response to imitate.
    fn response_layers(&self, _request: &Record) -> Vec<Layer> {
        vec![Layer::Json]
    }

    /// Decodes a payload that came without its connection, or returns `None` if the payload is not this game's.
    fn read_loose(&self, _payload: &[u8], _trace: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        None
    }

    /// Decodes as [`Self::read_loose`] does, given the URL and headers that the user supplied. Either may be empty.
    fn read_with_head(
        &self,
        payload: &[u8],
        _head: &HttpHead,
        trace: &mut LayerTrace,
    ) -> Option<Result<Json, DecodeError>> {
        self.read_loose(payload, trace)
    }

    /// Adds a stored record's decoding steps to `trace` and returns `true`. A codec needs this only if decoding that
    /// record alone would not find the steps; `false` has the caller do just that.
    fn trace_layers(&self, _record: &Record, _trace: &mut LayerTrace) -> bool {
        false
    }
}

/// Decodes one session's records for one game, and keeps what later records need, such as keys.
pub trait SessionDecoder: Send {
    /// Decodes `payload` into `record` and returns `true`, or returns `false` if the record is not this game's.
    /// A response or ack arrives with the protocol, name, player, battle and key of the record that it answers.
    fn decode(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool;
}

/// A record's payload, without the layers that belong to its transport.
#[derive(Clone, Copy)]
pub enum Payload<'a> {
    /// An HTTP body without its `Content-Encoding`.
    Http(&'a Bytes),
    /// A Socket.IO event's name and binary attachments.
    Event { name: &'a str, attachments: &'a [Bytes] },
    /// A WebSocket message.
    Message(&'a Bytes),
    /// A frame of a TCP connection that is known to be this game's, or why it cannot be decrypted.
    Frame(Result<&'a PlainFrame, &'a DecodeError>),
}

/// What a [`SessionDecoder`] is told about one record, and what it reports besides the record itself.
#[derive(Default)]
pub struct DecodeContext {
    /// The layers that have been removed from the record's payload.
    pub trace: LayerTrace,
    /// The protocol that the record had before, if it is being decoded again.
    pub earlier_protocol: Protocol,
    /// Earlier records that can be decoded only now, as when this record reveals their key.
    pub revised: Vec<Record>,
}
