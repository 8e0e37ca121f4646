//! The live sockets of a run: what has arrived on each, and what keeps them open.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    task::JoinHandle,
    time::Instant,
};
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::{
    model::{ConnectionId, Kind, PacketFraming, Record, RecordId, limits},
    replay::{connection::HttpConnection, websocket},
    wire::WebSocketMessage,
};

/// How often a game's own heartbeat is sent.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);

/// A recorded socket's number, and its next message or its end.
pub(super) type Arrival = (usize, Option<WebSocketMessage>);

pub(super) struct LiveSocket {
    pub(super) conn: ConnectionId,
    /// `None` once either side has closed it.
    out: Option<UnboundedSender<WebSocketMessage>>,
    carrier: JoinHandle<()>,
    /// Heard, and not yet claimed by a step.
    inbox: VecDeque<Record>,
    /// By the id of a recorded event that asked for an ack: the live one, in whichever direction.
    pub(super) asked: HashMap<RecordId, Record>,
    pub(super) is_greeted: bool,
    pub(super) ping_interval: Duration,
    pub(super) next_ping: Instant,
    pub(super) next_beat: Instant,
}

impl LiveSocket {
    pub(super) fn new(
        socket: usize,
        conn: ConnectionId,
        connection: HttpConnection,
        arrivals: UnboundedSender<Arrival>,
    ) -> Self {
        let (out, outgoing) = mpsc::unbounded_channel();
        let carrier = tokio::spawn(async move {
            websocket::carry(connection, Role::Client, outgoing, |message| {
                drop(arrivals.send((socket, Some(message))))
            })
            .await;
            let _ = arrivals.send((socket, None));
        });
        let (now, ping_interval) = (Instant::now(), Duration::from_secs(25));
        let (inbox, asked, next_ping, next_beat) =
            (VecDeque::new(), HashMap::default(), now + ping_interval, now + HEARTBEAT);
        Self { conn, out: Some(out), carrier, inbox, asked, is_greeted: false, ping_interval, next_ping, next_beat }
    }

    pub(super) fn is_open(&self) -> bool {
        self.out.is_some()
    }

    pub(super) fn send(&self, messages: impl IntoIterator<Item = WebSocketMessage>) {
        if let Some(out) = &self.out {
            messages.into_iter().for_each(|message| drop(out.send(message)));
        }
    }

    pub(super) fn close(&mut self) {
        self.out = None;
    }

    /// Returns once all that was sent has left.
    pub(super) async fn closed(mut self) {
        self.close();
        let _ = self.carrier.await;
    }

    pub(super) fn hear(&mut self, record: Record) {
        match (record.kind, record.name.as_str()) {
            (Kind::Control, "ping") => self.send([websocket::text("3")]),
            (Kind::Control, "pong" | "noop") => {}
            (Kind::Control, "open") => {
                if let Some(interval) = record.node().get("pingInterval").and_then(|interval| interval.as_integer()) {
                    self.ping_interval = Duration::from_millis(interval.clamp(10, 600_000) as u64);
                }
                (self.is_greeted, self.next_ping) = (true, Instant::now() + self.ping_interval);
            }
            _ => {
                // A server that floods must not use up memory.
                if self.inbox.len() == limits::MAX_UNANSWERED {
                    self.inbox.pop_front();
                }
                self.inbox.push_back(record);
            }
        }
    }

    pub(super) fn has(&self, expected: &Record) -> bool {
        self.inbox.iter().any(|heard| stands_for(heard, expected))
    }

    pub(super) fn take(&mut self, expected: &Record) -> Option<Record> {
        self.inbox.remove(self.inbox.iter().position(|heard| stands_for(heard, expected))?)
    }

    /// The names of what came and was not expected so far.
    pub(super) fn unclaimed(&self) -> impl Iterator<Item = &Record> {
        self.inbox.iter().filter(|heard| matches!(heard.kind, Kind::Event | Kind::Message) && !heard.heartbeat)
    }
}

/// Emits keep their recorded ack ids, so an ack is told by that, and anything else by its name.
fn stands_for(heard: &Record, expected: &Record) -> bool {
    fn address(record: &Record) -> Option<(&Option<String>, Option<u64>)> {
        let PacketFraming { namespace, ack_id, .. } = record.packet()?;
        Some((namespace, ack_id.filter(|_| record.kind == Kind::Ack)))
    }
    heard.kind == expected.kind
        && address(heard) == address(expected)
        && (heard.kind == Kind::Ack || (heard.name == expected.name && heard.event == expected.event))
}
