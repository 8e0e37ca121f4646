//! From the relays to the recorder. It is bounded in bytes, and a full queue slows the traffic: nothing is dropped.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};

use super::send_queue::Verdict;
use crate::{
    model::{ConnectionId, Dir, Json, Note, Record, RecordId, Time},
    wire::Event,
};

const MAX_QUEUED_BYTES: usize = 2 << 20;

/// Waking a thread for each message would cost more than relaying it, so the recorder is left to its
/// timer until this much is waiting.
const WAKE_RECORDER_BYTES: usize = 512 << 10;

pub(super) enum RecorderInput {
    Open {
        conn: ConnectionId,
        host: String,
    },
    Event {
        conn: ConnectionId,
        dir: Dir,
        time: Time,
        event: Event,
    },
    /// One whole message, which waits for `reply` to say what goes in its place, if anything.
    Held {
        conn: ConnectionId,
        dir: Dir,
        events: Vec<(Time, Event)>,
        local: IpAddr,
        reply: oneshot::Sender<Verdict>,
    },
    /// No rule or breakpoint gets the next message that way, and this note says why.
    Exempt {
        conn: ConnectionId,
        dir: Dir,
        note: String,
    },
    Annotated(Annotation),
    Record(Box<Record>),
    Close {
        conn: ConnectionId,
    },
}

/// What rules and the user have done to a held record so far.
pub(super) struct Annotation {
    pub(super) id: RecordId,
    /// All of the record's notes.
    pub(super) notes: Vec<Note>,
    pub(super) delivered: Option<Json>,
    /// No other annotation of this record will follow.
    pub(super) is_final: bool,
}

impl Annotation {
    /// Roughly the bytes that it holds.
    pub(super) fn weight(&self) -> usize {
        const NOTE: usize = 256;
        NOTE * self.notes.len() + self.delivered.as_ref().map_or(0, |body| body.as_str().len())
    }
}

#[derive(Default)]
pub(super) struct RecorderQueue {
    state: Mutex<QueueState>,
    is_full: AtomicBool,
    filled: Condvar,
    emptied: Notify,
}

#[derive(Default)]
struct QueueState {
    inputs: Vec<RecorderInput>,
    weight: usize,
    /// The recorder has no timer running.
    is_asleep: bool,
    /// Some traffic waits for what is in the queue.
    is_awaited: bool,
    is_closed: bool,
}

impl RecorderQueue {
    pub(super) fn push(&self, inputs: impl IntoIterator<Item = RecorderInput>) {
        let mut state = self.state.lock();
        for input in inputs {
            state.weight += size_of::<RecorderInput>()
                + match &input {
                    RecorderInput::Event { event, .. } => event.retained_bytes(),
                    RecorderInput::Held { events, .. } => events.iter().map(|(_, event)| event.retained_bytes()).sum(),
                    RecorderInput::Annotated(annotation) => annotation.weight(),
                    _ => 0,
                };
            state.is_awaited |= matches!(input, RecorderInput::Held { .. });
            state.inputs.push(input);
        }
        self.is_full.store(state.weight >= MAX_QUEUED_BYTES, Ordering::Relaxed);
        if state.is_asleep || state.is_awaited || state.weight >= WAKE_RECORDER_BYTES {
            self.filled.notify_one();
        }
    }

    pub(super) async fn wait_for_room(&self) {
        while self.is_full.load(Ordering::Relaxed) {
            let emptied = self.emptied.notified();
            if self.state.lock().weight >= MAX_QUEUED_BYTES {
                emptied.await;
            }
        }
    }

    /// Swaps what is waiting into the empty `batch`, after `timer` or, with none, as soon as there is anything.
    /// Says whether more can come.
    pub(super) fn take(&self, batch: &mut Vec<RecorderInput>, timer: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        state.is_asleep = timer.is_none();
        match timer {
            _ if state.is_closed || state.is_awaited || state.weight >= WAKE_RECORDER_BYTES => {}
            Some(timer) => drop(self.filled.wait_for(&mut state, timer)),
            None if state.inputs.is_empty() => self.filled.wait(&mut state),
            None => {}
        }
        std::mem::swap(&mut state.inputs, batch);
        (state.weight, state.is_asleep, state.is_awaited) = (0, false, false);
        if self.is_full.swap(false, Ordering::Relaxed) {
            self.emptied.notify_waiters();
        }
        !state.is_closed
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.filled.notify_one();
    }
}
