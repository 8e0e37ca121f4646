//! The queue from the relays to the recorder thread. Its size in bytes is bounded: a full queue slows the traffic down,
//! and nothing is dropped.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

use super::{editing_backlog::BacklogEntry, send_queue::Verdict};
use crate::{
    model::{ConnectionId, Dir, Json, Note, Record, RecordId, Time},
    wire::Event,
};

/// The size at which the relays stop reading until the recorder has emptied the queue.
const MAX_QUEUED_BYTES: usize = 2 << 20;

/// The size at which the recorder is woken ahead of its timer. Waking a thread for each message would cost more than
/// relaying the message.
const WAKE_RECORDER_BYTES: usize = 512 << 10;

/// One item of work for the recorder.
pub(super) enum RecorderInput {
    /// A connection to this host has opened.
    Open { conn: ConnectionId, host: String },
    /// An event was parsed from bytes that are sent on unchanged.
    Event { conn: ConnectionId, dir: Dir, time: Time, event: Event },
    /// A whole message is being held. The relay waits for its verdict through `reply`.
    Held {
        conn: ConnectionId,
        dir: Dir,
        events: Vec<(Time, Event)>,
        /// The address on which the client reached the proxy.
        local_ip: IpAddr,
        reply: oneshot::Sender<Verdict>,
        entry: BacklogEntry,
    },
    /// Rules and breakpoints do not apply to the next message in this direction. Its record gets this note, which says
    /// why.
    Exempt { conn: ConnectionId, dir: Dir, note: String },
    /// The editing stage has news about a held record.
    Annotated(Annotation),
    /// The proxy made this record itself, such as one for an error.
    Record(Box<Record>),
    /// A connection has closed.
    Close { conn: ConnectionId },
}

/// What rules and the user have done to a held record so far.
pub(super) struct Annotation {
    pub(super) id: RecordId,
    /// All of the record's notes.
    pub(super) notes: Vec<Note>,
    /// The body that was delivered in place of the record's own.
    pub(super) delivered: Option<Json>,
    /// Whether this is the last annotation of the record.
    pub(super) is_final: bool,
}

impl Annotation {
    /// Returns roughly how many bytes the annotation keeps in memory.
    pub(super) fn retained_bytes(&self) -> usize {
        const ESTIMATED_NOTE_BYTES: usize = 256;
        ESTIMATED_NOTE_BYTES * self.notes.len() + self.delivered.as_ref().map_or(0, |body| body.as_str().len())
    }
}

impl RecorderInput {
    /// Returns roughly how many bytes the input keeps in memory.
    fn retained_bytes(&self) -> usize {
        let payload_bytes = match self {
            Self::Event { event, .. } => event.retained_bytes(),
            Self::Held { events, .. } => events.iter().map(|(_, event)| event.retained_bytes()).sum(),
            Self::Annotated(annotation) => annotation.retained_bytes(),
            _ => 0,
        };
        size_of::<Self>() + payload_bytes
    }
}

/// A queue that async tasks push to, and that the recorder thread empties in batches.
#[derive(Default)]
pub(super) struct RecorderQueue {
    state: Mutex<QueueState>,
    /// Mirrors `queued_bytes >= MAX_QUEUED_BYTES`, so that a relay can check for room without the lock.
    is_full: AtomicBool,
    wake_recorder: Condvar,
    emptied: Notify,
}

#[derive(Default)]
struct QueueState {
    inputs: Vec<RecorderInput>,
    queued_bytes: usize,
    /// The number of inputs that the recorder has taken so far.
    total_taken: u64,
    /// Whether the recorder is waiting with no timeout, so that any input must wake it.
    is_recorder_asleep: bool,
    /// Whether a relay is waiting for the verdict on a message in the queue.
    has_held_message: bool,
    is_closed: bool,
}

impl QueueState {
    /// Returns whether the recorder should take the inputs now, without waiting for its timer.
    fn is_urgent(&self) -> bool {
        self.has_held_message || self.queued_bytes >= WAKE_RECORDER_BYTES
    }
}

impl RecorderQueue {
    /// Adds inputs, even to a full queue. To keep the bound, a relay calls [`Self::wait_for_room`] before reading.
    pub(super) fn push(&self, inputs: impl IntoIterator<Item = RecorderInput>) {
        let mut state = self.state.lock();
        for input in inputs {
            state.queued_bytes += input.retained_bytes();
            state.has_held_message |= matches!(input, RecorderInput::Held { .. });
            state.inputs.push(input);
        }
        self.is_full.store(state.queued_bytes >= MAX_QUEUED_BYTES, Ordering::Relaxed);
        if state.is_recorder_asleep || state.is_urgent() {
            self.wake_recorder.notify_one();
        }
    }

    /// Returns whether the queue is below its size limit.
    pub(super) fn has_room(&self) -> bool {
        self.state.lock().queued_bytes < MAX_QUEUED_BYTES
    }

    /// Waits until the queue is below its size limit.
    pub(super) async fn wait_for_room(&self) {
        while self.is_full.load(Ordering::Relaxed) {
            let emptied = self.emptied.notified();
            if !self.has_room() {
                emptied.await;
            }
        }
    }

    /// Returns the number of inputs that have ever been pushed.
    pub(super) fn total_pushed(&self) -> u64 {
        let state = self.state.lock();
        state.total_taken + state.inputs.len() as u64
    }

    /// Moves all inputs into the empty `batch`. Returns `false` if the queue has been closed.
    ///
    /// With a `timeout`, it first lets inputs collect for that long, unless they become urgent. With none, it blocks
    /// until there is any input.
    pub(super) fn take_batch(&self, batch: &mut Vec<RecorderInput>, timeout: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        state.is_recorder_asleep = timeout.is_none();
        if !state.is_closed && !state.is_urgent() {
            if let Some(timeout) = timeout {
                self.wake_recorder.wait_for(&mut state, timeout);
            } else if state.inputs.is_empty() {
                self.wake_recorder.wait(&mut state);
            }
        }

        std::mem::swap(&mut state.inputs, batch);
        state.total_taken += batch.len() as u64;
        state.queued_bytes = 0;
        state.is_recorder_asleep = false;
        state.has_held_message = false;
        if self.is_full.swap(false, Ordering::Relaxed) {
            self.emptied.notify_waiters();
        }
        !state.is_closed
    }

    /// Tells the recorder to finish once it has handled what is queued.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.wake_recorder.notify_one();
    }
}
