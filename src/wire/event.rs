//! The events that parsing a connection produces.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::{HttpHead, Opcode};

/// One thing that was parsed from one direction of a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The head of a request or of a final response. `Body` pieces may follow, and an `End` always does.
    Head(HttpHead),
    /// A piece of an HTTP body, without chunk framing.
    Body(Bytes),
    /// The end of an HTTP message.
    End(BodyEnd),
    /// A 1xx response other than 101.
    Interim(HttpHead),
    /// A WebSocket message or control frame.
    Message(WebSocketMessage),
    /// Bytes that are neither HTTP/1 nor WebSocket.
    Raw(Bytes),
    /// The bytes at which the parser gave up, and the reason. All later bytes in that direction are `Raw`.
    Lost(Bytes, String),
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
            Self::End(_) => 0,
        }
    }
}
