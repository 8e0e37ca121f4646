//! Collects the bytes and parsed events of a message that a tap holds back while it arrives.

use bytes::Bytes;

use super::send_queue::ChunkKind;
use crate::{
    model::{Opcode, Time, limits},
    wire::{self, Event, WebSocketMessage},
};

/// The bit (RSV1) in the first byte of a WebSocket message that marks it as compressed.
const DEFLATE_BIT: u8 = 0x40;

/// What has arrived so far of one held HTTP message, or of a WebSocket message and its attachments.
#[derive(Default)]
pub(super) struct HoldBuffer {
    /// The bytes as they were read.
    pub(super) wire: Vec<u8>,
    events: Vec<(Time, Event)>,
    /// The HTTP body so far, joined into one piece however small its chunks were.
    pub(super) body: Vec<u8>,
    /// The offset in `wire` of the WebSocket message that is still arriving.
    message_start: usize,
    /// Whether any of the WebSocket messages was compressed.
    is_deflated: bool,
}

/// The contents of a [`HoldBuffer`] once holding has ended.
pub(super) struct HeldMessage {
    pub(super) wire: Bytes,
    pub(super) kind: ChunkKind,
    pub(super) events: Vec<(Time, Event)>,
}

impl HoldBuffer {
    /// Returns whether the message has grown past the size that can be edited.
    pub(super) fn is_too_large(&self) -> bool {
        self.body.len() > limits::MAX_MESSAGE_BYTES
            || self.wire.len() > limits::MAX_MESSAGE_BYTES + limits::MAX_HEAD_BYTES
    }

    /// Adds an event whose bytes are in `wire` already.
    pub(super) fn add(&mut self, time: Time, event: Event) {
        match event {
            Event::Body(piece) => {
                self.body.extend_from_slice(&piece);
                return;
            }
            Event::Message(_) => self.end_websocket_message(),
            _ => self.end_body(),
        }
        self.events.push((time, event));
    }

    /// Removes and returns the frame of a ping or pong that has just arrived, perhaps between a message's fragments.
    /// Returns `None` if the buffer does not end with that frame in its usual encoding.
    pub(super) fn take_ping_frame(&mut self, ping: &WebSocketMessage) -> Option<Bytes> {
        const HEADER_BYTES: usize = 2;
        const MASK_BYTES: usize = 4;

        let unmasked = wire::encode_frame(ping.opcode, &ping.payload, None);
        if let Some(start) = self.wire.len().checked_sub(unmasked.len() + MASK_BYTES) {
            let mask = self.wire[start + HEADER_BYTES..].first_chunk().copied();
            if self.wire[start..] == wire::encode_frame(ping.opcode, &ping.payload, mask) {
                return Some(self.wire.split_off(start).into());
            }
        }
        if self.wire.ends_with(&unmasked) {
            return Some(self.wire.split_off(self.wire.len() - unmasked.len()).into());
        }
        None
    }

    /// Ends the holding of a message that is whole. `request_index` is that of the connection's newest request.
    pub(super) fn into_whole(self, request_index: u64) -> HeldMessage {
        let messages = websocket_messages(&self.events);
        let kind = if messages.is_empty() {
            ChunkKind::Http { request_index }
        } else {
            ChunkKind::WebSocket { messages, is_deflated: self.is_deflated }
        };
        HeldMessage { wire: self.wire.into(), kind, events: self.events }
    }

    /// Ends the holding of a message that is sent on unchanged, and may not have arrived in full.
    pub(super) fn into_partial(mut self) -> HeldMessage {
        let is_http = matches!(self.events.first(), Some((_, Event::Head(_) | Event::Interim(_) | Event::Raw(_))));
        self.end_body();
        self.end_websocket_message();
        let kind = if self.is_deflated && !is_http { ChunkKind::UnreadableDeflated } else { ChunkKind::Bytes };
        HeldMessage { wire: self.wire.into(), kind, events: self.events }
    }

    /// Turns the collected body into one event, with the time of the message's head.
    fn end_body(&mut self) {
        if !self.body.is_empty()
            && let Some(&(time, _)) = self.events.first()
        {
            self.events.push((time, Event::Body(std::mem::take(&mut self.body).into())));
        }
    }

    fn end_websocket_message(&mut self) {
        self.is_deflated |= self.wire.get(self.message_start).is_some_and(|first| first & DEFLATE_BIT != 0);
        self.message_start = self.wire.len();
    }
}

pub(super) fn is_ping_or_pong(message: &WebSocketMessage) -> bool {
    matches!(message.opcode, Opcode::Ping | Opcode::Pong)
}

/// Returns copies of the WebSocket messages among `events`.
pub(super) fn websocket_messages(events: &[(Time, Event)]) -> Vec<WebSocketMessage> {
    let mut messages = Vec::new();
    for (_, event) in events {
        if let Event::Message(message) = event {
            messages.push(message.clone());
        }
    }
    messages
}
