//! Bytes to messages: HTTP/1, WebSocket and raw TCP. No I/O and no clock, so the proxy and the pcap
//! importer share it, and any split of a stream gives the same messages.

mod conversation;
mod http;
pub mod socks;
mod websocket;

use bytes::Bytes;
pub use conversation::{Conversation, Origin};
pub use http::{encode_with_body, find_head_end, looks_like_request, parse_request};
use serde::{Deserialize, Serialize};
pub use websocket::encode_frame;

use crate::model::{HttpHead, Opcode};

/// What one direction of a connection said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A request or a final response begins. `Body` pieces follow, and always an `End`.
    Head(HttpHead),
    /// A piece of a body, without chunk framing.
    Body(Bytes),
    End(BodyEnd),
    /// A 1xx response other than 101.
    Interim(HttpHead),
    Message(WebSocketMessage),
    /// Bytes of no protocol that this module reads.
    Raw(Bytes),
    /// The parser gave up, and says why. These bytes and all later ones are raw.
    Lost(Bytes, String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BodyEnd {
    Whole,
    Trailers(Bytes),
    /// The body stopped early, and why.
    Cut(String),
    /// The file that the message came from does not have its body, and why.
    NotSaved(String),
}

/// A WebSocket message: joined, unmasked and inflated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WebSocketMessage {
    pub opcode: Opcode,
    pub payload: Bytes,
    /// Why the payload is not the whole, plain message.
    pub flaw: Option<String>,
}

impl WebSocketMessage {
    pub fn new(opcode: Opcode, payload: impl Into<Bytes>) -> Self {
        Self { opcode, payload: payload.into(), flaw: None }
    }
}

impl Event {
    /// The bytes that it keeps alive.
    pub fn retained_bytes(&self) -> usize {
        match self {
            Self::Head(http) | Self::Interim(http) => http.head.len(),
            Self::Body(bytes) | Self::Raw(bytes) | Self::Lost(bytes, _) => bytes.len(),
            Self::Message(message) => message.payload.len(),
            Self::End(_) => 0,
        }
    }
}

/// Gathers one unit from the pieces that a stream arrives in, copying only when it spans two.
#[derive(Default)]
struct Gather(Vec<u8>);

impl Gather {
    /// Takes from `input` up to the end of the unit, and gives the unit once it is whole.
    /// `end` gets all bytes so far and how many of them it has already seen, and gives the unit's length.
    fn until(&mut self, input: &mut Bytes, end: impl Fn(&[u8], usize) -> Option<usize>) -> Option<Bytes> {
        let seen = self.0.len();
        if seen == 0
            && let Some(length) = end(input, 0)
        {
            return Some(input.split_to(length));
        }
        // In steps, so that a short unit does not cost a copy of all that follows it.
        while !input.is_empty() {
            let (seen, step) = (self.0.len(), input.len().min(4096));
            self.0.extend_from_slice(&input[..step]);
            let length = end(&self.0, seen);
            bytes::Buf::advance(input, length.map_or(step, |length| length - seen));
            if let Some(length) = length {
                self.0.truncate(length);
                return Some(self.take());
            }
        }
        None
    }

    fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }
}
