//! What one direction has read and not yet sent on. It leaves in the order in which it came, except that pings
//! pass a WebSocket message that has to wait.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use tokio::{sync::oneshot, time::Sleep};

use super::intercepted_record::{self, ProxyAnswer};
use crate::{
    model::{Dir, limits},
    wire::WebSocketMessage,
};

/// What a passage counts for besides its bytes.
const CHUNK_OVERHEAD_BYTES: usize = 1024;

/// What is to become of a held message.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) change: ChunkAction,
    pub(super) delay: Option<Pin<Box<Sleep>>>,
    pub(super) may_overtake: bool,
}

#[derive(Default)]
pub(super) enum ChunkAction {
    #[default]
    Keep,
    Replace(Bytes),
    /// It goes no further, and this goes back to its sender.
    Answer(ProxyAnswer),
    /// Its sender is told to go on with a body that the server cannot ask for, because it has not heard of it.
    Continue,
    /// The connection ends here.
    Cut,
    /// At a breakpoint, or in a slow rule. Another verdict follows.
    Undecided(oneshot::Receiver<Verdict>),
}

/// What a passage's bytes are.
pub(super) enum ChunkKind {
    Bytes,
    Ping,
    /// A request, after so many others, or a response.
    Http {
        earlier: u64,
    },
    /// Whole WebSocket messages.
    Messages {
        plain: Vec<WebSocketMessage>,
        is_deflated: bool,
    },
    /// The start of a compressed WebSocket message that could not be read.
    Unreadable,
}

pub(super) struct QueuedChunk {
    wire: Bytes,
    unit: ChunkKind,
    change: ChunkAction,
    verdict: Option<oneshot::Receiver<Verdict>>,
    delay: Option<Pin<Box<Sleep>>>,
}

impl QueuedChunk {
    pub(super) fn new(wire: Bytes, unit: ChunkKind, change: ChunkAction) -> Self {
        Self { wire, unit, change, verdict: None, delay: None }
    }

    pub(super) fn awaiting(wire: Bytes, unit: ChunkKind, verdict: oneshot::Receiver<Verdict>) -> Self {
        Self { verdict: Some(verdict), ..Self::new(wire, unit, ChunkAction::Keep) }
    }

    fn is_due(&mut self, context: &mut Context) -> bool {
        while let ChunkAction::Undecided(next) = &mut self.change {
            let Poll::Ready(verdict) = Pin::new(next).poll(context) else { return false };
            let verdict = verdict.unwrap_or_default();
            self.change = verdict.change;
            self.delay = verdict.delay;
        }
        self.delay.as_mut().is_none_or(|delay| delay.as_mut().poll(context).is_ready())
    }
}

#[derive(Default)]
pub(super) struct SendQueue {
    pub(super) ready: Vec<Bytes>,
    /// Behind a message that has no verdict yet.
    unjudged: VecDeque<QueuedChunk>,
    /// Behind one that is delayed, at a breakpoint, or in a slow rule.
    waiting: VecDeque<QueuedChunk>,
    weight: usize,
    /// Under permessage-deflate, the sender's messages may refer to its earlier ones.
    pub(super) shares_history: bool,
    /// The receiver has missed some of that history, so from now on it gets each message uncompressed.
    is_out_of_step: bool,
    pub(super) is_cut: bool,
}

impl SendQueue {
    pub(super) fn is_waiting(&self) -> bool {
        !self.unjudged.is_empty() || !self.waiting.is_empty()
    }

    /// At a breakpoint or for a delay, which may be long.
    pub(super) fn is_stalled(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether a WebSocket message must be read whole even if nothing could match it.
    pub(super) fn needs_messages(&self) -> bool {
        self.is_out_of_step || self.is_waiting()
    }

    pub(super) fn has_room(&self) -> bool {
        self.weight <= limits::MAX_MESSAGE_BYTES
    }

    /// If a request is the next to go, how many came before it.
    pub(super) fn next_request(&self) -> Option<u64> {
        let next = self.waiting.front().or(self.unjudged.front())?;
        if let ChunkKind::Http { earlier } = next.unit { Some(earlier) } else { None }
    }

    pub(super) fn push_bytes(&mut self, bytes: Bytes) {
        match self.is_waiting() {
            _ if self.is_cut || bytes.is_empty() => {}
            true => self.push(QueuedChunk::new(bytes, ChunkKind::Bytes, ChunkAction::Keep)),
            false => self.ready.push(bytes),
        }
    }

    pub(super) fn push(&mut self, passage: QueuedChunk) {
        if !self.is_cut {
            self.weight += passage.wire.len() + CHUNK_OVERHEAD_BYTES;
            self.unjudged.push_back(passage);
        }
    }

    /// Makes ready all that is due, as far as a change that concerns the opposite direction, which it gives.
    /// `may_speak` says whether the proxy can put in a word there, in answer to that unit.
    pub(super) fn advance(
        &mut self,
        dir: Dir,
        context: &mut Context,
        may_speak: impl Fn(&ChunkKind) -> bool,
    ) -> Option<ChunkAction> {
        loop {
            while let Some(next) = self.waiting.front_mut() {
                let speaks = |change: &ChunkAction| match change {
                    ChunkAction::Answer(_) | ChunkAction::Continue => true,
                    ChunkAction::Cut => dir == Dir::Up,
                    _ => false,
                };
                if !next.is_due(context) || (speaks(&next.change) && !may_speak(&next.unit)) {
                    break;
                }
                let next = self.waiting.pop_front()?;
                if let Some(back) = self.let_go(dir, next, false) {
                    return Some(back);
                }
            }
            let next = self.unjudged.front_mut()?;
            let mut may_overtake = matches!(next.unit, ChunkKind::Ping);
            if let Some(verdict) = &mut next.verdict {
                let Poll::Ready(verdict) = Pin::new(verdict).poll(context) else { return None };
                let Verdict { change, delay, may_overtake: is_heartbeat } = verdict.unwrap_or_default();
                may_overtake = is_heartbeat && matches!(change, ChunkAction::Keep | ChunkAction::Replace(_));
                (next.change, next.delay) = (change, delay);
            }
            let next = self.unjudged.pop_front()?;
            match self.waiting.front().map(|first| &first.unit) {
                Some(ChunkKind::Messages { .. }) if may_overtake => drop(self.let_go(dir, next, true)),
                _ => self.waiting.push_back(next),
            }
        }
    }

    fn let_go(&mut self, dir: Dir, passage: QueuedChunk, overtakes: bool) -> Option<ChunkAction> {
        let QueuedChunk { wire, unit, change, .. } = passage;
        self.weight -= wire.len() + CHUNK_OVERHEAD_BYTES;
        let is_deflated = matches!(unit, ChunkKind::Messages { is_deflated: true, .. });
        self.is_out_of_step |=
            is_deflated && self.shares_history && (overtakes || !matches!(change, ChunkAction::Keep));
        match (change, unit) {
            (ChunkAction::Keep, ChunkKind::Messages { plain, .. }) if is_deflated && self.is_out_of_step => {
                self.ready.push(intercepted_record::encode_websocket(&plain, dir));
            }
            // The receiver would inflate it to something else.
            (ChunkAction::Keep, ChunkKind::Unreadable) if self.is_out_of_step => return self.cut(dir),
            (ChunkAction::Keep, _) => self.ready.push(wire),
            (ChunkAction::Replace(other), _) => self.ready.push(other),
            (ChunkAction::Cut, _) => return self.cut(dir),
            (back, _) => return Some(back),
        }
        None
    }

    /// It is the client that must see the connection end, after all that it is owed.
    fn cut(&mut self, dir: Dir) -> Option<ChunkAction> {
        *self = Self { ready: std::mem::take(&mut self.ready), is_cut: true, ..Self::default() };
        (dir == Dir::Up).then_some(ChunkAction::Cut)
    }
}
