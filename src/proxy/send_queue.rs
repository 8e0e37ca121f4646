//! The bytes that one direction of a relay has read and not yet sent on.
//!
//! They are sent in the order in which they came, except that pings and heartbeats overtake a WebSocket message or a
//! TCP frame that has to wait.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use tokio::{sync::oneshot, time::Sleep};

use super::intercepted_record::{self, ProxyAnswer};
use crate::{
    decode::ConnectionCiphers,
    model::{Dir, limits},
    wire::WebSocketMessage,
};

/// What each queued chunk counts towards the queue's size limit, besides its own bytes.
const CHUNK_OVERHEAD_BYTES: usize = 1024;

/// The editing stage's decision about a held message. The default sends the message unchanged, at once.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) action: ChunkAction,
    pub(super) delay: Option<Pin<Box<Sleep>>>,
    /// Whether the message is a heartbeat, which may overtake an earlier message that waits.
    pub(super) may_overtake: bool,
}

/// What is done with a queued chunk when its turn comes.
#[derive(Default)]
pub(super) enum ChunkAction {
    /// Send the chunk unchanged.
    #[default]
    Keep,
    /// Send these bytes in the chunk's place.
    Replace(Bytes),
    /// Send this plain TCP frame in the chunk's place, under the receiver's stream cipher. It is `None` if the chunk
    /// could not be decrypted.
    Encrypt(ConnectionCiphers, Option<Bytes>),
    /// Discard the chunk, and send this answer back to its sender.
    Answer(ProxyAnswer),
    /// Send the client `100 Continue`. The server cannot, because the request's head is being held.
    Continue,
    /// End the connection at this chunk.
    Cut,
    /// Wait for another verdict, because the message is at a breakpoint or in a slow rule.
    Undecided(oneshot::Receiver<Verdict>),
}

impl ChunkAction {
    /// Returns whether this action, on a chunk that travels in `dir`, has an effect in the opposite direction.
    fn replies_to_sender(&self, dir: Dir) -> bool {
        match self {
            Self::Answer(_) | Self::Continue => true,
            Self::Cut => dir == Dir::Up,
            Self::Keep | Self::Replace(_) | Self::Encrypt(..) | Self::Undecided(_) => false,
        }
    }
}

/// What the bytes of a queued chunk are.
pub(super) enum ChunkKind {
    /// Bytes that need no special treatment.
    Bytes,
    /// A WebSocket ping or pong frame.
    Ping,
    /// An HTTP message. For a request, `request_index` is the number of requests before it on the connection.
    Http { request_index: u64 },
    /// Whole WebSocket messages, with their inflated form in case they must be sent uncompressed.
    WebSocket { messages: Vec<WebSocketMessage>, is_deflated: bool },
    /// A whole frame of a game's TCP protocol.
    Frame,
    /// The start of a compressed WebSocket message that could not be inflated.
    UnreadableDeflated,
}

/// Bytes in a [`SendQueue`] that cannot be sent yet, with what is to be done to them.
pub(super) struct QueuedChunk {
    wire: Bytes,
    kind: ChunkKind,
    action: ChunkAction,
    verdict: Option<oneshot::Receiver<Verdict>>,
    delay: Option<Pin<Box<Sleep>>>,
}

impl QueuedChunk {
    pub(super) fn new(wire: Bytes, kind: ChunkKind, action: ChunkAction) -> Self {
        Self { wire, kind, action, verdict: None, delay: None }
    }

    /// Creates a chunk whose action the editing stage will send. If no verdict comes, the chunk is sent unchanged.
    pub(super) fn awaiting_verdict(wire: Bytes, kind: ChunkKind, verdict: oneshot::Receiver<Verdict>) -> Self {
        Self { verdict: Some(verdict), ..Self::new(wire, kind, ChunkAction::Keep) }
    }

    /// Returns whether the chunk has its final verdict and any delay is over. If not, `context` is woken later.
    pub(super) fn is_due(&mut self, context: &mut Context) -> bool {
        while let ChunkAction::Undecided(next_verdict) = &mut self.action {
            let Poll::Ready(verdict) = Pin::new(next_verdict).poll(context) else { return false };
            let verdict = verdict.unwrap_or_default();
            self.action = verdict.action;
            self.delay = verdict.delay;
        }
        self.delay.as_mut().is_none_or(|delay| delay.as_mut().poll(context).is_ready())
    }

    /// Returns what is to be done with a chunk that is due.
    pub(super) fn into_action(self) -> ChunkAction {
        self.action
    }
}

/// Whether a chunk leaves the queue in its turn, or ahead of an earlier one.
#[derive(PartialEq)]
enum SendOrder {
    InTurn,
    Overtaking,
}

/// One direction's outgoing bytes. A chunk moves from `undecided` through `stalled` to `ready`.
#[derive(Default)]
pub(super) struct SendQueue {
    /// Bytes that the relay can write now.
    pub(super) ready: Vec<Bytes>,
    /// A message that has no verdict yet, and the chunks behind it.
    undecided: VecDeque<QueuedChunk>,
    /// A message that is delayed, at a breakpoint or in a slow rule, and the chunks behind it.
    stalled: VecDeque<QueuedChunk>,
    /// The size of the chunks in `undecided` and `stalled`.
    queued_bytes: usize,
    /// Whether the sender's compressed messages may refer to its earlier ones (permessage-deflate).
    pub(super) has_context_takeover: bool,
    /// Whether the receiver has missed some of the compression history. It then gets each message uncompressed.
    has_broken_history: bool,
    /// Whether the connection has been cut, so that nothing more is queued.
    pub(super) is_cut: bool,
    /// What went wrong in carrying out actions, for the tap to record.
    pub(super) notes: Vec<String>,
}

impl SendQueue {
    /// Returns whether any chunk cannot be sent yet.
    pub(super) fn is_waiting(&self) -> bool {
        !self.undecided.is_empty() || !self.stalled.is_empty()
    }

    /// Returns whether a chunk waits for something that may take long, such as a breakpoint or a delay.
    pub(super) fn is_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Returns whether each WebSocket message must be held until it is whole, even if no rule could match it.
    pub(super) fn needs_whole_messages(&self) -> bool {
        self.has_broken_history || self.is_waiting()
    }

    /// Returns whether the queue is small enough for the relay to read more.
    pub(super) fn has_room(&self) -> bool {
        self.queued_bytes <= limits::MAX_MESSAGE_BYTES
    }

    /// Returns the request index of the first chunk that waits, or `None` if that is no HTTP message.
    pub(super) fn next_request_index(&self) -> Option<u64> {
        let next = self.stalled.front().or(self.undecided.front())?;
        if let ChunkKind::Http { request_index } = next.kind { Some(request_index) } else { None }
    }

    /// Queues bytes to be sent unchanged. They are ready at once unless an earlier chunk waits.
    pub(super) fn push_bytes(&mut self, bytes: Bytes) {
        if self.is_cut || bytes.is_empty() {
            return;
        }
        if self.is_waiting() {
            self.push(QueuedChunk::new(bytes, ChunkKind::Bytes, ChunkAction::Keep));
        } else {
            self.ready.push(bytes);
        }
    }

    pub(super) fn push(&mut self, chunk: QueuedChunk) {
        if !self.is_cut {
            self.queued_bytes += chunk.wire.len() + CHUNK_OVERHEAD_BYTES;
            self.undecided.push_back(chunk);
        }
    }

    /// Moves the chunks that are due to `ready`. Stops at an action that concerns the opposite direction and returns
    /// it, for the caller to carry out. Returns `None` when nothing more is due.
    ///
    /// `may_reply` says whether the proxy can now insert its reply to such a chunk into the opposite direction.
    pub(super) fn advance(
        &mut self,
        dir: Dir,
        context: &mut Context,
        may_reply: impl Fn(&ChunkKind) -> bool,
    ) -> Option<ChunkAction> {
        loop {
            while let Some(next) = self.stalled.front_mut() {
                if !next.is_due(context) || (next.action.replies_to_sender(dir) && !may_reply(&next.kind)) {
                    break;
                }
                let next = self.stalled.pop_front()?;
                if let Some(reply) = self.carry_out(dir, next, SendOrder::InTurn) {
                    return Some(reply);
                }
            }

            let next = self.undecided.front_mut()?;
            let mut may_overtake = matches!(next.kind, ChunkKind::Ping);
            if let Some(verdict) = &mut next.verdict {
                let Poll::Ready(verdict) = Pin::new(verdict).poll(context) else { return None };
                let verdict = verdict.unwrap_or_default();
                may_overtake = verdict.may_overtake
                    && matches!(verdict.action, ChunkAction::Keep | ChunkAction::Replace(_) | ChunkAction::Encrypt(..));
                next.action = verdict.action;
                next.delay = verdict.delay;
            }

            let next = self.undecided.pop_front()?;
            let is_message_stalled = self
                .stalled
                .front()
                .is_some_and(|first| matches!(first.kind, ChunkKind::WebSocket { .. } | ChunkKind::Frame));
            if may_overtake && is_message_stalled {
                self.carry_out(dir, next, SendOrder::Overtaking);
            } else {
                self.stalled.push_back(next);
            }
        }
    }

    /// Carries out a chunk's action in this direction. Returns the action if the opposite direction has a part in it.
    fn carry_out(&mut self, dir: Dir, chunk: QueuedChunk, order: SendOrder) -> Option<ChunkAction> {
        let QueuedChunk { wire, kind, action, .. } = chunk;
        self.queued_bytes -= wire.len() + CHUNK_OVERHEAD_BYTES;

        let is_deflated = matches!(kind, ChunkKind::WebSocket { is_deflated: true, .. });
        let alters_stream = order == SendOrder::Overtaking || !matches!(action, ChunkAction::Keep);
        self.has_broken_history |= is_deflated && self.has_context_takeover && alters_stream;

        match (action, kind) {
            (ChunkAction::Keep, ChunkKind::WebSocket { messages, .. }) if is_deflated && self.has_broken_history => {
                self.ready.push(intercepted_record::encode_websocket(&messages, dir));
            }
            // With its history broken, the receiver would inflate this message to something else.
            (ChunkAction::Keep, ChunkKind::UnreadableDeflated) if self.has_broken_history => return self.cut(dir),
            (ChunkAction::Keep, _) => self.ready.push(wire),
            (ChunkAction::Replace(replacement), _) => self.ready.push(replacement),
            (ChunkAction::Encrypt(ciphers, plain), _) => {
                if order == SendOrder::Overtaking {
                    ciphers.diverge();
                }
                let encrypted = ciphers.deliver(dir, &wire, plain.as_ref()).unwrap_or_else(|error| {
                    self.notes.push(format!("a frame went on as it came, since it cannot be encrypted anew: {error}"));
                    wire
                });
                self.ready.push(encrypted);
            }
            (ChunkAction::Cut, _) => return self.cut(dir),
            (reply, _) => return Some(reply),
        }
        None
    }

    /// Discards every chunk that waits. A cut of the client's direction is returned, to be queued towards the client:
    /// the client must see the connection end, and only after the responses that it is owed.
    fn cut(&mut self, dir: Dir) -> Option<ChunkAction> {
        *self = Self { ready: std::mem::take(&mut self.ready), is_cut: true, ..Self::default() };
        if dir == Dir::Up { Some(ChunkAction::Cut) } else { None }
    }
}
