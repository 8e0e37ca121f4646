//! The message that a tap is holding, so far.

use bytes::Bytes;

use super::send_queue::ChunkKind;
use crate::{
    model::{Opcode, Time, limits},
    wire::{self, Event, WebSocketMessage},
};

/// In the first byte of a WebSocket message.
const DEFLATE_BIT: u8 = 0x40;

#[derive(Default)]
pub(super) struct HoldBuffer {
    pub(super) wire: Vec<u8>,
    events: Vec<(Time, Event)>,
    /// In one piece, however small its chunks were.
    pub(super) body: Vec<u8>,
    /// Where in `wire` the WebSocket message starts that is still arriving.
    message_start: usize,
    is_deflated: bool,
}

impl HoldBuffer {
    pub(super) fn is_too_large(&self) -> bool {
        self.body.len() > limits::MAX_MESSAGE_BYTES
            || self.wire.len() > limits::MAX_MESSAGE_BYTES + limits::MAX_HEAD_BYTES
    }

    pub(super) fn add(&mut self, time: Time, event: Event) {
        match event {
            Event::Body(piece) => return self.body.extend_from_slice(&piece),
            Event::Message(_) => self.end_message(),
            _ => self.end_body(),
        }
        self.events.push((time, event));
    }

    /// Takes back the frame of a ping or pong that has just arrived, perhaps between a message's fragments.
    pub(super) fn take_ping(&mut self, ping: &WebSocketMessage) -> Option<Bytes> {
        let plain = wire::encode_frame(ping.opcode, &ping.payload, None);
        let start = self.wire.len().checked_sub(plain.len() + 4);
        let masked = start.filter(|&start| {
            let mask = self.wire[start + 2..].first_chunk().copied();
            self.wire[start..] == wire::encode_frame(ping.opcode, &ping.payload, mask)
        });
        let start = masked.or_else(|| self.wire.ends_with(&plain).then(|| self.wire.len() - plain.len()))?;
        Some(self.wire.split_off(start).into())
    }

    /// Of a whole message, after so many `earlier` requests.
    pub(super) fn whole(self, earlier: u64) -> (Bytes, ChunkKind, Vec<(Time, Event)>) {
        let plain = messages(&self.events);
        let unit = if plain.is_empty() {
            ChunkKind::Http { earlier }
        } else {
            ChunkKind::Messages { plain, is_deflated: self.is_deflated }
        };
        (self.wire.into(), unit, self.events)
    }

    /// Of one that is let go before its end.
    pub(super) fn partial(mut self) -> (Bytes, ChunkKind, Vec<(Time, Event)>) {
        let is_http = matches!(self.events.first(), Some((_, Event::Head(_) | Event::Interim(_) | Event::Raw(_))));
        self.end_body();
        self.end_message();
        (
            self.wire.into(),
            if self.is_deflated && !is_http { ChunkKind::Unreadable } else { ChunkKind::Bytes },
            self.events,
        )
    }

    fn end_body(&mut self) {
        if let Some(&(time, _)) = self.events.first().filter(|_| !self.body.is_empty()) {
            self.events.push((time, Event::Body(std::mem::take(&mut self.body).into())));
        }
    }

    fn end_message(&mut self) {
        self.is_deflated |= self.wire.get(self.message_start).is_some_and(|first| first & DEFLATE_BIT != 0);
        self.message_start = self.wire.len();
    }
}

pub(super) fn is_ping_or_pong(message: &WebSocketMessage) -> bool {
    matches!(message.opcode, Opcode::Ping | Opcode::Pong)
}

/// The WebSocket messages among these events.
pub(super) fn messages(events: &[(Time, Event)]) -> Vec<WebSocketMessage> {
    let message =
        |(_, event): &(_, Event)| if let Event::Message(message) = event { Some(message.clone()) } else { None };
    events.iter().filter_map(message).collect()
}
