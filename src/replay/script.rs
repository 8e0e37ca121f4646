//! A recording as steps: calls, and what passed over each socket, without the chatter of its transport.

use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::HashMap;
use indexmap::IndexSet;
use serde_json::Value;

use crate::{
    decode::{DecodeError, Games, socketio},
    model::{
        Body, ConnectionId, Dir, EngineIoVersion, HttpHead, Json, Kind, PacketFraming, Protocol, Record, RecordId,
        Transport,
    },
    replay::{PlainAdapter, ReplayAdapter},
    store::Reader,
    wire::WebSocketMessage,
};

/// A record with `is_outline` has only an outline of its body: see [`Script::load_body`].
pub struct Script {
    pub(super) games: Games,
    pub(super) steps: Vec<ScriptStep>,
    pub(super) sockets: Vec<RecordedSocket>,
    /// A player's position here is their seat.
    pub(super) players: IndexSet<Option<String>>,
    /// Whether anything that a client sent was recorded.
    pub(super) has_client: bool,
    /// The protocol of any TCP traffic beside the steps.
    raw: Option<Protocol>,
    pub(super) store: Option<Arc<Reader>>,
}

pub(super) struct ScriptStep {
    pub(super) seat: usize,
    pub(super) action: ClientAction,
    pub(super) record: Record,
}

/// What the client does. A number is a socket's.
pub(super) enum ClientAction {
    /// With its response.
    Call(Option<Box<Record>>),
    Open(usize),
    Send(usize),
    Receive(usize),
    Close(usize),
}

#[derive(Default)]
pub(super) struct RecordedSocket {
    /// Its `Open` step, whose record is the upgrade request under the protocol that the socket spoke.
    pub(super) open_step: usize,
    /// Its `Send` and `Receive` steps.
    pub(super) steps: Vec<usize>,
    /// How its packets were framed, if it is Socket.IO.
    pub(super) framing: Option<PacketFraming>,
    /// The server's 101.
    pub(super) upgrade_response: Option<HttpHead>,
    /// Engine.IO's open packet.
    pub(super) handshake: Option<Value>,
    /// The side that began to close it.
    closed_by: Option<Dir>,
}

/// Where later records belong.
#[derive(Default)]
struct Places {
    calls: HashMap<RecordId, usize>,
    by_conn: HashMap<ConnectionId, usize>,
    /// An Engine.IO session that polls spans connections.
    by_sid: HashMap<String, usize>,
}

impl Script {
    pub(super) fn of(mut records: Vec<Record>, games: Games, store: Option<Arc<Reader>>) -> Result<Self> {
        let is_raw = |record: &&Record| {
            record.kind == Kind::Message && matches!(record.transport, Transport::Tcp | Transport::Decoded)
        };
        let raw = records.iter().find(is_raw).map(|record| record.protocol.clone());
        records.retain(|record| !matches!(record.transport, Transport::None | Transport::Tcp | Transport::Decoded));
        let has_client = (records.iter())
            .any(|record| record.dir == Dir::Up && record.kind != Kind::Control && !is_socket_transport(record));
        for adapter in games.extensions::<dyn ReplayAdapter>() {
            adapter.complete_recording(&mut records);
        }

        let (steps, (sockets, players)) = (Vec::with_capacity(records.len()), Default::default());
        let (mut script, mut places) =
            (Self { games, steps, sockets, players, has_client, raw, store }, Places::default());
        records.into_iter().for_each(|record| script.add(record, &mut places));
        script.seat_sockets();
        script.refuse_missing_decoders()?;
        match &script.raw {
            _ if !script.steps.is_empty() => Ok(script),
            Some(protocol) => bail!(
                "it holds only raw TCP traffic ({protocol}), for which serve and verify do not work: \
                 they replay HTTP, WebSocket and Socket.IO"
            ),
            None => bail!("it holds no HTTP, WebSocket or Socket.IO traffic to replay"),
        }
    }

    /// The protocol of what the recording holds and cannot be replayed.
    pub fn unreplayable_protocol(&self) -> Option<&Protocol> {
        self.raw.as_ref()
    }

    pub(super) fn dialect(&self, record: &Record) -> &dyn ReplayAdapter {
        self.games.extension_for::<dyn ReplayAdapter>(record).unwrap_or(&PlainAdapter)
    }

    pub(super) fn open_step(&self, socket: usize) -> &ScriptStep {
        &self.steps[self.sockets[socket].open_step]
    }

    /// Gives a whole record the wire bytes of `body`. Recorded bytes that still say that are kept.
    pub(super) fn encode(&self, record: &mut Record, body: &Json) -> Result<()> {
        if record.spilled && record.raw.is_empty() {
            record.raw = self.read_spilled(record)?;
            return Ok(());
        }
        let is_stale = match &record.body {
            _ if record.undecoded.is_some() && !record.raw.is_empty() => false,
            _ if record.packet().is_some() => true,
            Body::Json(json) => {
                record.raw.is_empty() || record.key.is_some() || (json != body && json.value() != body.value())
            }
            Body::None | Body::Bytes => false,
        };
        let unwritable = |fault: DecodeError| anyhow::anyhow!("it cannot be encoded again: {fault}");
        if is_stale { self.games.rewrite_text(record, body).map_err(unwritable) } else { Ok(()) }
    }

    /// The WebSocket messages that carry `body` as that record did.
    pub(super) fn encode_messages(&self, record: &mut Record, body: &Json) -> Result<Vec<WebSocketMessage>> {
        self.encode(record, body).map(|()| socketio::to_messages(record))
    }

    fn add(&mut self, record: Record, places: &mut Places) {
        match record.kind {
            Kind::Request if is_socket_transport(&record) => drop(self.join(record, places)),
            Kind::Request if record.http.is_some() => {
                places.calls.insert(record.id, self.steps.len());
                let seat = self.players.insert_full(self.dialect(&record).player(&record).map(Into::into)).0;
                self.steps.push(ScriptStep { seat, action: ClientAction::Call(None), record });
            }
            Kind::Response => {
                match (record.pair.and_then(|id| places.calls.get(&id)), places.by_conn.get(&record.conn)) {
                    (Some(&call), _) => self.steps[call].action = ClientAction::Call(Some(record.into())),
                    (None, Some(&socket)) if record.status() == Some(101) => {
                        self.sockets[socket].upgrade_response = record.http
                    }
                    _ => {}
                }
            }
            _ if record.transport == Transport::Http => {}
            _ => self.add_message(record, places),
        }
    }

    /// The socket that an upgrade or a polling request opens or belongs to.
    fn join(&mut self, request: Record, places: &mut Places) -> usize {
        let http = request.http.as_ref().filter(|http| http.query_parameter("transport").is_some());
        let sid = http.and_then(|http| http.query_parameter("sid"));
        let socket = sid.and_then(|sid| places.by_sid.get(sid).copied()).unwrap_or(self.sockets.len());
        places.by_sid.extend(sid.map(|sid| (sid.to_owned(), socket)));
        places.by_conn.insert(request.conn, socket);
        if socket == self.sockets.len() {
            self.sockets.push(RecordedSocket { open_step: self.steps.len(), ..RecordedSocket::default() });
            self.steps.push(ScriptStep { seat: 0, action: ClientAction::Open(socket), record: request });
        }
        socket
    }

    fn add_message(&mut self, record: Record, places: &mut Places) {
        let is_close = record.kind == Kind::Control && record.name == "close";
        let number = match places.by_conn.get(&record.conn).map(|&number| (number, self.sockets[number].closed_by)) {
            Some((number, None)) => number,
            // Some tools keep one upgrade for several sockets.
            Some((number, Some(Dir::Up))) if record.dir == Dir::Up && !is_close => self
                .join(Record { time: record.time, conn: record.conn, ..self.open_step(number).record.clone() }, places),
            // It crossed the close, and nobody was listening any more.
            Some(_) => return,
            None => self.join(missed_upgrade(&record), places),
        };
        let (is_games, socket) = (self.games.of(&record).is_some(), &mut self.sockets[number]);
        let upgrade = &mut self.steps[socket.open_step].record;
        if is_games {
            upgrade.protocol = record.protocol.clone();
            upgrade.player = upgrade.player.take().or_else(|| record.player.clone());
            upgrade.battle = upgrade.battle.take().or_else(|| record.battle.clone());
        }
        let joins_main = record.name == "connect"
            && record.kind == Kind::Control
            && record.packet().is_some_and(|packet| packet.namespace.is_none());
        if let Some(&PacketFraming { engine, packed, .. }) = record.packet() {
            // The first packets come before either is known, and exported records do not say.
            let framing = socket.framing.get_or_insert_default();
            framing.packed |= packed;
            if engine == EngineIoVersion::V4 || (joins_main && record.dir == Dir::Up && !packed) {
                framing.engine = EngineIoVersion::V4;
            }
        }
        let is_3 = socket.framing.as_ref().is_some_and(|framing| framing.engine == EngineIoVersion::V3);
        socket.closed_by = is_close.then_some(record.dir);
        let act = match (record.kind, record.name.as_str(), record.packet()) {
            (Kind::Control, "open", Some(_)) => {
                let sid = record.node().get("sid").and_then(|sid| sid.as_str());
                places.by_sid.extend(sid.map(|sid| (sid.into_owned(), number)));
                return socket.handshake = Some(record.node().value());
            }

            (Kind::Control, "close", _) if record.dir == Dir::Up => ClientAction::Close(number),
            (Kind::Control, "close", _) if socket.framing.is_some() => return,
            (Kind::Control, "ping" | "pong" | "noop" | "upgrade", _) => return,
            // Version 3 joins the main namespace unasked, and some servers do not say so.
            _ if joins_main && is_3 => return,
            _ if record.dir == Dir::Up => ClientAction::Send(number),
            _ => ClientAction::Receive(number),
        };
        if !matches!(act, ClientAction::Close(_)) {
            socket.steps.push(self.steps.len());
        }
        self.steps.push(ScriptStep { seat: 0, action: act, record });
    }

    /// Only its messages tell whose a socket is.
    fn seat_sockets(&mut self) {
        let mut seats = Vec::new();
        for socket in 0..self.sockets.len() {
            let upgrade = &self.open_step(socket).record;
            let player = self.dialect(upgrade).player(upgrade).map(Into::into);
            seats.push(self.players.insert_full(player).0);
        }
        for step in &mut self.steps {
            step.seat = step.action.socket().map_or(step.seat, |socket| seats[socket]);
        }
    }
}

impl ScriptStep {
    pub(super) fn response(&self) -> Option<&Record> {
        if let ClientAction::Call(response) = &self.action { response.as_deref() } else { None }
    }

    /// Its record, and any response.
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.record).chain(self.response())
    }
}

impl ClientAction {
    pub(super) fn socket(&self) -> Option<usize> {
        match *self {
            Self::Call(_) => None,
            Self::Open(socket) | Self::Send(socket) | Self::Receive(socket) | Self::Close(socket) => Some(socket),
        }
    }
}

pub(super) fn is_upgrade(request: &HttpHead) -> bool {
    request.header_list_items("upgrade").any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

pub(super) fn is_polling(request: &HttpHead) -> bool {
    request.query_parameter("transport") == Some("polling") && request.query_parameter("EIO").is_some()
}

/// Whether a request only opens or carries a socket.
pub(super) fn is_socket_transport(record: &Record) -> bool {
    record.http.as_ref().is_some_and(|http| is_upgrade(http) || is_polling(http) || http.url.starts_with("ws"))
}

/// For a socket whose start was not recorded.
fn missed_upgrade(first: &Record) -> Record {
    let path = match first.packet().map(|packet| packet.engine) {
        Some(EngineIoVersion::V3) => "socket.io/?EIO=3&transport=websocket",
        Some(EngineIoVersion::V4) => "socket.io/?EIO=4&transport=websocket",
        None => "",
    };
    let http = HttpHead::request("GET", &format!("http://localhost/{path}"), [("Upgrade", "websocket")]);
    let Record { id, time, conn, .. } = *first;
    let (name, host, protocol) = (http.path().into(), first.host.clone(), Protocol::HTTP);
    Record { id, time, conn, name, host, protocol, kind: Kind::Request, http: Some(http), ..Record::default() }
}
