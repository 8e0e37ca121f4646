//! A replayed client's WebSocket to the live server: what has arrived on it, and the pings that keep it open.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    task::JoinHandle,
    time::Instant,
};
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::{
    decode::socketio::{ControlPacket, Peer, Reaction},
    model::{ConnectionId, Kind, Record, RecordId, limits},
    replay::{connection::HttpConnection, websocket},
    wire::WebSocketMessage,
};

/// How often a game's own heartbeat is sent.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// The next message from the server on one of the live sockets.
pub(super) struct Arrival {
    /// The number of the recorded socket.
    pub(super) socket: usize,
    /// `None` if the socket has closed.
    pub(super) message: Option<WebSocketMessage>,
}

/// The live counterpart of one recorded socket.
pub(super) struct LiveSocket {
    /// The socket's number in the decoder.
    pub(super) conn: ConnectionId,
    /// By the id of a recorded event that asked for an ack, the live event, whichever side sent it.
    pub(super) unacked_events: HashMap<RecordId, Record>,
    peer: Peer,
    /// `None` once either side has closed the socket.
    to_server: Option<UnboundedSender<WebSocketMessage>>,
    io_task: JoinHandle<()>,
    /// The messages that have arrived, and that no step has taken yet.
    inbox: VecDeque<Record>,
    next_ping: Instant,
    next_heartbeat: Instant,
}

impl LiveSocket {
    /// Starts a task that reads and writes an upgraded connection, and sends what it reads to `arrivals`.
    pub(super) fn start(
        socket: usize,
        conn: ConnectionId,
        connection: HttpConnection,
        peer: Peer,
        arrivals: UnboundedSender<Arrival>,
    ) -> Self {
        let (to_server, outgoing) = mpsc::unbounded_channel();
        let io_task = tokio::spawn(async move {
            let announce = |message| {
                let _ = arrivals.send(Arrival { socket, message });
            };
            websocket::run(connection, Role::Client, outgoing, |message| announce(Some(message))).await;
            announce(None);
        });
        let now = Instant::now();
        Self {
            conn,
            unacked_events: HashMap::default(),
            to_server: Some(to_server),
            io_task,
            inbox: VecDeque::new(),
            next_ping: now + peer.ping_interval(),
            next_heartbeat: now + HEARTBEAT_INTERVAL,
            peer,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.to_server.is_some()
    }

    /// Whether the socket speaks Engine.IO, and the server's open packet has not come.
    pub(super) fn awaits_handshake(&self) -> bool {
        self.peer.awaits_handshake()
    }

    /// Queues a message for the server. On a closed socket this does nothing.
    pub(super) fn send(&self, message: WebSocketMessage) {
        if let Some(to_server) = &self.to_server {
            let _ = to_server.send(message);
        }
    }

    pub(super) fn close(&mut self) {
        self.to_server = None;
    }

    /// Closes the socket, and returns once all that was queued has been sent.
    pub(super) async fn close_and_wait(mut self) {
        self.close();
        let _ = self.io_task.await;
    }

    /// Handles a decoded message from the server: answers Engine.IO's own packets, and keeps the rest for the steps.
    pub(super) fn receive(&mut self, record: Record) {
        match self.peer.receive(&record) {
            Reaction::Deliver => {
                // A server that floods must not use up memory.
                if self.inbox.len() == limits::MAX_UNANSWERED {
                    self.inbox.pop_front();
                }
                self.inbox.push_back(record);
            }
            Reaction::Reply(packet) => self.send(packet.to_message()),
            Reaction::Opened => self.next_ping = Instant::now() + self.peer.ping_interval(),
            Reaction::Closed | Reaction::Ignore => {}
        }
    }

    /// Returns when the next ping or heartbeat is due.
    pub(super) fn next_timer(&self) -> Instant {
        self.next_ping.min(self.next_heartbeat)
    }

    /// Sends Engine.IO's ping if it is due, and if this version has the client send it.
    pub(super) fn ping_if_due(&mut self, now: Instant) {
        if self.next_ping <= now {
            self.next_ping = now + self.peer.ping_interval();
            if self.peer.sends_pings() {
                self.send(ControlPacket::Ping.to_message());
            }
        }
    }

    /// Returns true, and restarts the timer, if the game's own heartbeat is due. The caller must then send it.
    pub(super) fn take_due_heartbeat(&mut self, now: Instant) -> bool {
        let is_due = self.next_heartbeat <= now;
        if is_due {
            self.next_heartbeat = now + HEARTBEAT_INTERVAL;
        }
        is_due
    }

    /// Whether the live counterpart of a recorded message has arrived.
    pub(super) fn has_received(&self, expected: &Record) -> bool {
        self.inbox.iter().any(|received| is_counterpart(received, expected))
    }

    /// Removes and returns the live counterpart of a recorded message, if it has arrived.
    pub(super) fn take_received(&mut self, expected: &Record) -> Option<Record> {
        let position = self.inbox.iter().position(|received| is_counterpart(received, expected))?;
        self.inbox.remove(position)
    }

    /// Returns the events and plain messages that have arrived and that no step has expected so far.
    pub(super) fn unexpected(&self) -> impl Iterator<Item = &Record> {
        self.inbox.iter().filter(|received| matches!(received.kind, Kind::Event | Kind::Message) && !received.heartbeat)
    }
}

/// Whether a live message stands for a recorded one. Emits keep their recorded ack ids, so an ack is matched by its
/// id, and anything else by its name.
fn is_counterpart(received: &Record, expected: &Record) -> bool {
    fn namespace(record: &Record) -> Option<&Option<String>> {
        record.packet().map(|framing| &framing.namespace)
    }
    if received.kind != expected.kind || namespace(received) != namespace(expected) {
        return false;
    }
    if received.kind == Kind::Ack {
        let ack_id = |record: &Record| record.packet().and_then(|framing| framing.ack_id);
        return ack_id(received) == ack_id(expected);
    }
    received.name == expected.name && received.event == expected.event
}
