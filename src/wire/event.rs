//! The events that parsing a connection produces.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::http2::ErrorCode;
use crate::model::{HttpHead, Opcode, StreamId};

/// One thing that was parsed from one direction of a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The head of a request or of a final response. `Body` pieces may follow, and an `End` always does.
    Head(HttpHead),
    /// A piece of an HTTP body, without chunk framing.
    Body(Bytes),
    /// The end of an HTTP message.
    End(BodyEnd),
    /// A 1xx response. A 101 is one only if it upgrades to HTTP/2, where the final response follows.
    Interim(HttpHead),
    /// A WebSocket message or control frame.
    Message(WebSocketMessage),
    /// Bytes that are neither HTTP nor WebSocket.
    Raw(Bytes),
    /// The bytes at which the parser gave up, and the reason. All later bytes in that direction are `Raw`.
    Lost(Bytes, String),
    /// Something that only HTTP/2 has.
    Http2(Http2Event),
}

/// What HTTP/2 adds to the events of HTTP/1, which each of its streams has too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Http2Event {
    /// The events that follow in this direction are on this stream, or with 0 on none.
    Stream(StreamId),
    /// The HTTP/1 request that awaits its response will get it on stream 1.
    Upgraded,
    /// The server will push the response to this request, which the client never sent.
    Promise(Box<HttpHead>),
    /// A note for the record of the message that is arriving. Only the proxy makes these.
    Note(String),
    /// The stream is over, in both directions. It has a code if this direction's sender reset it.
    Closed(Option<ErrorCode>),
    /// The sender ends the connection with an error, and this text to explain it.
    GoAway(ErrorCode, Bytes),
}

/// How the body of an HTTP message ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BodyEnd {
    /// The body is complete.
    Whole,
    /// The body is complete, and these trailer lines followed its last chunk.
    Trailers(Bytes),
    /// The body stopped early, for this reason.
    Cut(String),
    /// The capture file that the message came from lacks the body, for this reason.
    NotSaved(String),
}

/// A WebSocket message, with its fragments joined, unmasked and inflated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WebSocketMessage {
    pub opcode: Opcode,
    pub payload: Bytes,
    /// The reason why the payload is incomplete or still compressed. `None` for a sound message.
    pub flaw: Option<String>,
}

impl WebSocketMessage {
    /// Creates a complete message with no flaw.
    pub fn new(opcode: Opcode, payload: impl Into<Bytes>) -> Self {
        Self { opcode, payload: payload.into(), flaw: None }
    }
}

impl Event {
    /// Returns how many bytes of traffic the event keeps in memory.
    pub fn retained_bytes(&self) -> usize {
        match self {
            Self::Head(http) | Self::Interim(http) => http.head.len(),
            Self::Body(bytes) | Self::Raw(bytes) | Self::Lost(bytes, _) => bytes.len(),
            Self::Message(message) => message.payload.len(),
            Self::Http2(Http2Event::Promise(request)) => request.head.len(),
            Self::Http2(Http2Event::GoAway(_, text)) => text.len(),
            Self::End(_) | Self::Http2(_) => 0,
        }
    }
}
