//! The queues between a client's transport, WebSocket or polling, and the task that plays a recorded socket to it.

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::{model::Record, wire::WebSocketMessage};

/// The transport's end of the queues. Dropping it ends the playback.
pub(super) struct TransportEnd {
    /// Takes the client's decoded messages.
    pub(super) emits: UnboundedSender<Record>,
    /// Yields the messages to send to the client.
    pub(super) pushes: UnboundedReceiver<WebSocketMessage>,
}

/// The playback's end of the queues.
pub(super) struct PlaybackEnd {
    pub(super) emits: UnboundedReceiver<Record>,
    pub(super) pushes: UnboundedSender<WebSocketMessage>,
}

/// Returns both ends of a new pair of queues.
pub(super) fn open() -> (TransportEnd, PlaybackEnd) {
    let (emit_sender, emit_receiver) = mpsc::unbounded_channel();
    let (push_sender, push_receiver) = mpsc::unbounded_channel();
    (
        TransportEnd { emits: emit_sender, pushes: push_receiver },
        PlaybackEnd { emits: emit_receiver, pushes: push_sender },
    )
}
