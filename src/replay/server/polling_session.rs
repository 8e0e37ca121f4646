//! One live Engine.IO session over HTTP long polling: holds each poll until there is something to send.

use std::time::Duration;

use tokio::{
    sync::{
        Mutex, Notify,
        mpsc::{UnboundedReceiver, UnboundedSender},
    },
    time,
};

use super::socket_message_queues::{PlaybackEnd, TransportEnd};
use crate::{
    decode::socketio::{ControlPacket, polling},
    model::{EngineIoVersion, Record},
    wire::WebSocketMessage,
};

/// How long a poll is held when there is nothing to send.
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

/// Connects a client's polling requests to the playback of a recorded socket.
pub(super) struct PollingSession {
    version: EngineIoVersion,
    emits: UnboundedSender<Record>,
    pushes: Mutex<UnboundedReceiver<WebSocketMessage>>,
    interrupt: Notify,
}

impl PollingSession {
    pub(super) fn new(version: EngineIoVersion, playback: TransportEnd) -> Self {
        Self { version, emits: playback.emits, pushes: Mutex::new(playback.pushes), interrupt: Notify::new() }
    }

    /// Passes the packets of a client's `POST` to the playback.
    pub(super) fn post(&self, packets: Vec<Record>) {
        for packet in packets {
            let _ = self.emits.send(packet);
        }
    }

    /// Waits for packets to send, and returns the body that answers a client's `GET`.
    pub(super) async fn poll(&self) -> Vec<u8> {
        let mut pushes = self.pushes.lock().await;
        let first = tokio::select! {
            () = self.interrupt.notified() => ControlPacket::Noop.to_message(),
            () = time::sleep(POLL_TIMEOUT) => ControlPacket::Noop.to_message(),
            push = pushes.recv() => push.unwrap_or_else(|| ControlPacket::Close.to_message()),
        };
        let mut messages = vec![first];
        while let Ok(message) = pushes.try_recv() {
            messages.push(message);
        }
        polling::encode_body(&messages, self.version)
    }

    /// Ends the poll that is under way, or else the next one, so that the client can upgrade.
    pub(super) fn interrupt_poll(&self) {
        self.interrupt.notify_one();
    }

    /// Passes messages between the playback and the WebSocket that has taken over, until either ends.
    pub(super) async fn relay(&self, mut websocket: PlaybackEnd) {
        let mut pushes = self.pushes.lock().await;
        loop {
            let is_passed_on = tokio::select! {
                emit = websocket.emits.recv() => emit.is_some_and(|emit| self.emits.send(emit).is_ok()),
                push = pushes.recv() => push.is_some_and(|push| websocket.pushes.send(push).is_ok()),
            };
            if !is_passed_on {
                return;
            }
        }
    }
}
