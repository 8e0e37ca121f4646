//! A replayed client's WebSocket or TCP connection to the live server: what has arrived on it, and the pings that keep it open.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    task::JoinHandle,
    time::Instant,
};
use tokio_tungstenite::tungstenite::protocol::Role;

use super::ack_id_renumbering::Renumbering;
use crate::{
    decode::socketio::{ControlPacket, Peer, Reaction},
    model::{ConnectionId, Dir, Kind, Opcode, Record, RecordId, limits},
    net::PeekableSocket,
    replay::{
        http1_connection::HttpConnection,
        tcp_socket::{self, FrameCoder},
        websocket,
    },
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

/// A connection that is ready for a socket's messages.
pub(super) enum SocketConnection {
    WebSocket(Box<HttpConnection>),
    Tcp(PeekableSocket, Box<FrameCoder>),
}

/// The live counterpart of one recorded socket.
pub(super) struct LiveSocket {
    /// The socket's number in the decoder.
    pub(super) conn: ConnectionId,
    /// The live player whose socket it is.
    pub(super) seat: usize,
    pub(super) ack_ids: Renumbering,
    /// The game's own count of the client's emits.
    pub(super) emit_numbers: Renumbering,
    /// By the id of a recorded event that asked for an ack, the live event, whichever side sent it.
    pub(super) unacked_events: HashMap<RecordId, Record>,
    peer: Peer,
    /// `None` once either side has closed the socket.
    to_server: Option<UnboundedSender<WebSocketMessage>>,
    /// `None` once it has been waited for.
    io_task: Option<JoinHandle<()>>,
    /// The messages that have arrived, and that no step has taken yet.
    inbox: VecDeque<Record>,
    next_ping: Instant,
    next_heartbeat: Instant,
}

impl LiveSocket {
    /// Starts a task that reads and writes a connection, and sends what it reads to `arrivals`.
    pub(super) fn start(
        socket: usize,
        seat: usize,
        conn: ConnectionId,
        connection: SocketConnection,
        peer: Peer,
        arrivals: UnboundedSender<Arrival>,
    ) -> Self {
        let (to_server, outgoing) = mpsc::unbounded_channel();
        let io_task = tokio::spawn(async move {
            let announce = |message| {
                let _ = arrivals.send(Arrival { socket, message });
            };
            match connection {
                SocketConnection::WebSocket(connection) => {
                    websocket::run(*connection, Role::Client, outgoing, |message| announce(Some(message))).await;
                }
                SocketConnection::Tcp(stream, coder) => {
                    let on_frame = |dir, frame| {
                        if dir == Dir::Down {
                            announce(Some(frame));
                        }
                    };
                    if let Err(why) = tcp_socket::run(stream, *coder, outgoing, on_frame).await {
                        let flaw = Some(format!("{why:#}"));
                        announce(Some(WebSocketMessage { flaw, ..WebSocketMessage::new(Opcode::Binary, Vec::new()) }));
                    }
                }
            }
            announce(None);
        });
        let now = Instant::now();
        Self {
            conn,
            seat,
            ack_ids: Renumbering::default(),
            emit_numbers: Renumbering::default(),
            unacked_events: HashMap::default(),
            to_server: Some(to_server),
            io_task: Some(io_task),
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
        if let Some(closing) = self.take_closing() {
            let _ = closing.await;
        }
    }

    /// For a closed socket, returns once the task that ends when the server has closed its side too.
    pub(super) fn take_closing(&mut self) -> Option<JoinHandle<()>> {
        if self.is_open() { None } else { self.io_task.take() }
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
            if self.peer.sends_pings() && !self.awaits_handshake() {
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
        is_due && !self.awaits_handshake()
    }

    /// Returns the place in the inbox of the live counterpart of a recorded message, if that has arrived. An ack is
    /// matched by its id, and anything else by its name and by `may_be`.
    pub(super) fn find_received(&self, expected: &Record, may_be: impl Fn(&Record) -> bool) -> Option<usize> {
        let ack_id = |record: &Record| record.packet().and_then(|framing| framing.ack_id);
        self.inbox.iter().position(|received| {
            if received.kind != expected.kind || namespace(received) != namespace(expected) {
                return false;
            }
            if received.kind == Kind::Ack {
                let live_emit = expected.pair.and_then(|emit| self.unacked_events.get(&emit));
                return ack_id(received) == ack_id(live_emit.unwrap_or(expected));
            }
            received.name == expected.name && received.event == expected.event && may_be(received)
        })
    }

    /// Removes and returns the message at a place that [`Self::find_received`] gave.
    pub(super) fn take_received(&mut self, place: usize) -> Option<Record> {
        self.inbox.remove(place)
    }

    /// Returns the events and plain messages that have arrived and that no step has expected so far.
    pub(super) fn unexpected(&self) -> impl Iterator<Item = &Record> {
        self.inbox.iter().filter(|received| matches!(received.kind, Kind::Event | Kind::Message) && !received.heartbeat)
    }
}

fn namespace(record: &Record) -> Option<&Option<String>> {
    record.packet().map(|framing| &framing.namespace)
}
