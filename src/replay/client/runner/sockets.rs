//! The runner's steps on a socket, and what keeps its sockets alive between them.

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::time::Instant;

use super::{Route, Runner, with_recorded_url};
use crate::{
    decode::socketio::{self, Peer},
    model::{Dir, Json, Kind, Opcode, Record, Transport, text},
    replay::{
        client::{
            http_client,
            id_map::set_keeping_type,
            live_socket::{Arrival, LiveSocket, SocketConnection},
            scheduler::Scheduler,
            step_outcome::StepResult,
        },
        tcp_socket::FrameCoder,
    },
    wire::WebSocketMessage,
};

/// How many unexpected messages are named when an expected one is missing.
const MAX_NAMED_MESSAGES: usize = 5;

const SOCKET_CLOSED: &str = "the server had closed the socket";

impl Runner<'_> {
    /// Opens the live counterpart of a recorded socket. It does not wait for Engine.IO's open packet.
    pub(super) async fn open_socket(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        // A server that has not yet seen a player's old socket close would take the new one for a third player.
        for closing in self.sockets.iter_mut().flatten().filter_map(LiveSocket::take_closing) {
            let _ = closing.await;
        }

        let arrivals = self.arrival_sender.clone();
        if let Some(server) = self.options.target.tcp_server() {
            let coder = FrameCoder::new(&self.script.games, recorded, Dir::Down)?;
            let connection =
                SocketConnection::Tcp(self.with_timeout(http_client::connect_raw(server)).await?, coder.into());
            self.has_reached_server = true;
            let conn = self.decoder.open_tcp(recorded);
            self.sockets[socket] =
                Some(LiveSocket::start(socket, seat, conn, connection, Peer::client(None), arrivals));
            return Ok(());
        }

        let version = self.script.sockets[socket].version();
        let mut recorded = recorded.clone();
        // A session that started by polling is played over WebSocket from its start.
        if version.is_some()
            && let Some(head) = &mut recorded.http
        {
            socketio::request::switch_to_websocket(head);
        }

        let player = &mut self.players[seat];
        let (request, _) = player.adapt(self.script, &self.options.target, &self.ids, &recorded);
        let request_head = request.http.unwrap_or_default();
        let upgrade = player.http_client.clone().upgrade(request_head.clone());
        let (response_head, connection) = self.with_timeout(upgrade).await?;
        self.has_reached_server = true;

        let conn = self.decoder.open();
        for head in [with_recorded_url(request_head, &recorded), response_head] {
            self.checks.check(&self.decoder.decode_http(conn, head, Bytes::new()).record);
        }
        let connection = SocketConnection::WebSocket(connection.into());
        self.sockets[socket] = Some(LiveSocket::start(socket, seat, conn, connection, Peer::client(version), arrivals));
        Ok(())
    }

    /// Closes a live socket that is open, and tells the checks. `dir` is the direction of the closing.
    pub(super) fn close_socket(&mut self, socket: usize, dir: Dir) {
        let Some(live) = self.sockets[socket].as_mut().filter(|live| live.is_open()) else { return };
        live.close();
        for record in self.decoder.decode_message(live.conn, dir, WebSocketMessage::new(Opcode::Close, Bytes::new())) {
            self.checks.check(&record);
        }
    }

    /// Sends a message of a recorded socket on a live one, as the live player's own.
    pub(super) fn emit(&mut self, route: Route, recorded_socket: usize, recorded: &Record) -> Result<()> {
        let script = self.script;
        let adapter = script.adapter(recorded);
        let (mut emit, mut body) = self.players[route.seat].adapt(script, &self.options.target, &self.ids, recorded);
        self.forget_if_closed(route.socket);
        let live = self.sockets[route.socket].as_mut().context(SOCKET_CLOSED)?;

        if let Some(number) = adapter.emit_number(recorded, &mut body)
            && let Some(recorded_number) = number.as_i64().or_else(|| number.as_str()?.parse().ok())
        {
            set_keeping_type(number, &live.emit_numbers.live_number(recorded_socket, recorded_number).to_string());
        }
        if let Transport::SocketIo(framing) = &mut emit.transport {
            if recorded.kind != Kind::Ack {
                framing.ack_id = framing.ack_id.map(|id| live.ack_ids.live_number(recorded_socket, id as i64) as u64);
            } else if let Some(event) = recorded.pair.and_then(|event| live.unacked_events.remove(&event)) {
                // An ack must repeat the id that the live server gave its event.
                framing.ack_id = event.packet().and_then(|framing| framing.ack_id).or(framing.ack_id);
            }
        }

        for message in script.encode_messages(recorded_socket, &mut emit, &Json::from_serialize(&body))? {
            // The decoder needs the client's packets in order to decode the server's.
            for sent in self.decoder.decode_message(live.conn, Dir::Up, message.clone()) {
                self.checks.check(&sent);
                self.checks.pair(&sent, recorded);
            }
            live.send(message);
        }
        self.sent_identities.extend(adapter.relay_identity(recorded));
        if emit.expects_answer() {
            live.unacked_events.insert(recorded.id, emit);
        }
        Ok(())
    }

    /// Takes the live counterpart of a recorded push or ack, which the scheduler has already waited for.
    pub(super) fn take_expected(&mut self, Route { seat, socket }: Route, expected: &Record) -> Result<StepResult> {
        let place = self.sockets[socket].as_ref().and_then(|live| self.find_counterpart(live, expected));
        let live = self.sockets[socket].as_mut().context(SOCKET_CLOSED)?;
        let Some(received) = place.and_then(|place| live.take_received(place)) else {
            let why = explain_missing(live, &self.scheduler);
            self.scheduler.note_missing_push();
            self.checks.note_missing_push();
            self.forget_if_closed(socket);
            return Ok(StepResult::Missing(why));
        };

        let adapter = self.script.adapter(expected);
        self.checks.pair(&received, expected);
        self.ids.learn(adapter, expected.node(), received.node());
        self.players[seat].on_receive(&received);
        if received.expects_answer() {
            live.unacked_events.insert(expected.id, received.clone());
        }

        if received.kind == Kind::Ack
            && let Some(emit) = expected.pair.and_then(|emit| live.unacked_events.remove(&emit))
        {
            let arguments = received.node().value();
            if let Some(needed) = adapter.ack(&emit, Some(arguments.clone()))
                && needed != arguments
            {
                return Ok(StepResult::WrongAck(format!("it is {arguments}, and must be {needed}")));
            }
        }
        Ok(StepResult::Received(received.into()))
    }

    /// Returns the place in a socket's inbox of the counterpart of a recorded push or ack. A push that relays another
    /// emit is none, but one that relays no emit may be this one, changed.
    pub(super) fn find_counterpart(&self, live: &LiveSocket, expected: &Record) -> Option<usize> {
        let adapter = self.script.adapter(expected);
        let expected_identity = adapter.relay_identity(expected).filter(|_| expected.kind == Kind::Event);
        live.find_received(expected, |received| match (&expected_identity, adapter.relay_identity(received)) {
            (Some(expected), Some(identity)) => identity == *expected || !self.sent_identities.contains(&identity),
            _ => true,
        })
    }

    /// Decodes and checks what has come on a socket, and keeps it for the steps.
    pub(super) fn receive(&mut self, Arrival { socket, message }: Arrival) {
        let Some(live) = &mut self.sockets[socket] else { return };
        let Some(message) = message else { return self.close_socket(socket, Dir::Down) };
        for record in self.decoder.decode_message(live.conn, Dir::Down, message) {
            self.checks.check(&record);
            live.receive(record);
        }
    }

    /// Sends a socket's Engine.IO ping and its game's heartbeat, if they are due.
    pub(super) fn keep_alive(&mut self, socket: usize) {
        let Some(live) = self.sockets[socket].as_mut().filter(|live| live.is_open()) else { return };
        let now = Instant::now();
        live.ping_if_due(now);

        let opening = self.script.open_step(socket);
        let route = Route { seat: live.seat, socket };
        if live.take_due_heartbeat(now)
            && let Some(heartbeat) = self.script.adapter(&opening.record).heartbeat(Dir::Up)
        {
            let _ = self.emit(route, socket, &heartbeat);
        }
    }

    /// Drops a socket that has closed, so that its later steps are skipped and not each reported as a failure.
    fn forget_if_closed(&mut self, socket: usize) {
        self.sockets[socket].take_if(|live| !live.is_open());
    }
}

/// Returns why an expected message is not there, and names what came in its place.
fn explain_missing(live: &LiveSocket, scheduler: &Scheduler) -> String {
    let mut why = if live.is_open() {
        format!("it did not come within {}", text::format_duration(scheduler.push_timeout()))
    } else {
        SOCKET_CLOSED.into()
    };
    let others: Vec<&str> = live.unexpected().take(MAX_NAMED_MESSAGES).map(|record| record.name.as_str()).collect();
    if !others.is_empty() {
        why.push_str(&format!("; what came was {}", others.join(", ")));
    }
    why
}
