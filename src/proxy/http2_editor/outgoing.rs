//! What one direction of one HTTP/2 stream has still to send, in order.

use std::{collections::VecDeque, task::Context};

use bytes::Bytes;
use tokio::sync::oneshot;

use crate::{
    model::{HttpHead, StreamId},
    proxy::send_queue::{ChunkAction, ChunkKind, QueuedChunk, Verdict},
    wire::http2::{ErrorCode, FrameWriter, MAX_PAYLOAD_BYTES},
};

/// What each item counts towards the size of its queue, besides its own bytes.
const ITEM_OVERHEAD_BYTES: usize = 256;

/// What a message that awaits its verdict counts besides that.
const VERDICT_OVERHEAD_BYTES: usize = 1024;

/// One thing to send on a stream.
pub(super) enum Outgoing {
    Head(HttpHead),
    Data(Bytes),
    /// The end of the message, with any trailer lines.
    End(Bytes),
    Reset(ErrorCode),
    /// A message that waits for its verdict, and keeps all that follows it waiting.
    Awaiting(Box<AwaitingMessage>),
}

/// A whole HTTP message, or one gRPC message, that the editing stage has.
pub(super) struct AwaitingMessage {
    /// `None` for a gRPC message.
    pub(super) head: Option<HttpHead>,
    pub(super) body: Bytes,
    verdict: QueuedChunk,
}

impl Outgoing {
    pub(super) fn awaiting(head: Option<HttpHead>, body: Bytes, verdict: oneshot::Receiver<Verdict>) -> Self {
        let verdict = QueuedChunk::new(Bytes::new(), ChunkKind::Bytes, ChunkAction::Undecided(verdict));
        Self::Awaiting(Box::new(AwaitingMessage { head, body, verdict }))
    }

    /// Writes the item's frames. With `ends_stream`, a head or data is the last of its message.
    pub(super) fn write(&self, stream: StreamId, ends_stream: bool, frames: &mut FrameWriter) {
        match self {
            Self::Head(head) => frames.head(stream, head, ends_stream),
            Self::Data(bytes) => frames.data(stream, bytes, ends_stream),
            Self::End(trailers) if trailers.is_empty() => frames.data(stream, &[], true),
            Self::End(trailers) => frames.trailers(stream, trailers),
            Self::Reset(code) => frames.reset(stream, *code),
            Self::Awaiting(_) => {}
        }
    }

    fn size(&self) -> usize {
        ITEM_OVERHEAD_BYTES
            + match self {
                Self::Head(head) => head.head.len(),
                Self::Data(bytes) | Self::End(bytes) => bytes.len(),
                Self::Reset(_) => 0,
                Self::Awaiting(message) => {
                    VERDICT_OVERHEAD_BYTES
                        + message.body.len()
                        + message.head.as_ref().map_or(0, |head| head.head.len())
                }
            }
    }
}

/// The items of one direction of a stream, with the memory that they take.
#[derive(Default)]
pub(super) struct OutgoingQueue {
    items: VecDeque<Outgoing>,
    bytes: usize,
}

impl OutgoingQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn push(&mut self, item: Outgoing) {
        if !matches!(&item, Outgoing::Data(bytes) if bytes.is_empty()) {
            self.bytes += item.size();
            self.items.push_back(item);
        }
    }

    /// Puts a message back in front, in place of the one that [`Self::pop_decided`] returned.
    pub(super) fn put_back(&mut self, head: Option<HttpHead>, body: Bytes) {
        if !body.is_empty() {
            self.push_front(Outgoing::Data(body));
        }
        if let Some(head) = head {
            self.push_front(Outgoing::Head(head));
        }
    }

    /// Removes the first item if it is a message whose verdict is in and whose delay is over. If it still waits,
    /// `context` is woken later.
    pub(super) fn pop_decided(&mut self, context: &mut Context) -> Option<(Option<HttpHead>, Bytes, ChunkAction)> {
        let Outgoing::Awaiting(message) = self.items.front_mut()? else { return None };
        if !message.verdict.is_due(context) {
            return None;
        }
        let Outgoing::Awaiting(message) = self.pop()? else { return None };
        Some((message.head, message.body, message.verdict.into_action()))
    }

    /// Removes what can be sent as the next frame, with at most `window` bytes of data. Also returns whether that ends
    /// the stream in this direction.
    pub(super) fn pop_sendable(&mut self, window: i64) -> Option<(Outgoing, bool)> {
        let room = window.clamp(0, MAX_PAYLOAD_BYTES as i64) as usize;
        match self.items.front_mut()? {
            Outgoing::Awaiting(_) => return None,
            Outgoing::Data(_) if room == 0 => return None,
            Outgoing::Data(bytes) if bytes.len() > room => {
                self.bytes -= room;
                return Some((Outgoing::Data(bytes.split_to(room)), false));
            }
            Outgoing::End(_) | Outgoing::Reset(_) => return Some((self.pop()?, true)),
            Outgoing::Head(_) | Outgoing::Data(_) => {}
        }
        let item = self.pop()?;
        let ends_stream = matches!(self.items.front(), Some(Outgoing::End(trailers)) if trailers.is_empty());
        if ends_stream {
            self.pop();
        }
        Some((item, ends_stream))
    }

    fn push_front(&mut self, item: Outgoing) {
        self.bytes += item.size();
        self.items.push_front(item);
    }

    fn pop(&mut self) -> Option<Outgoing> {
        let item = self.items.pop_front()?;
        self.bytes -= item.size();
        Some(item)
    }
}
