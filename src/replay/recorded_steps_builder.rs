//! Builds a [`Script`] from records: pairs requests with responses, and groups messages by socket and by player.

use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::{
    check_required_keys,
    game_adapter_trait::ReplayAdapter,
    grpc_call::{self, GrpcCall},
    infer_missing_transport::restore_transport,
    lazy_bodies,
    recorded_steps::{ClientAction, RecordedSocket, Script, ScriptStep},
    replayable_tcp_frames, websocket,
};
use crate::{
    decode::{
        Games,
        socketio::{self, Handshake, PacketType},
    },
    model::{ConnectionId, Dir, HttpHead, Kind, Protocol, Record, RecordId, StreamId, Transport},
    store::Reader,
};

impl Script {
    /// Builds the script of a stored session, which findings will call `label`. Large bodies stay in the store.
    pub fn read(reader: &Arc<Reader>, label: &str, games: Games) -> Result<Self> {
        let label = Arc::<str>::from(label);
        let mut records = Vec::with_capacity(reader.totals().records as usize);
        for mut record in reader.records_with_payloads() {
            restore_transport(&mut record, &games);
            lazy_bodies::shrink(&mut record);
            record.session = Some(label.clone());
            records.push(record);
        }
        build(records, games, Some(reader.clone()))
    }

    /// Builds the script of records that are all in memory.
    pub fn new(mut records: Vec<Record>, games: Games) -> Result<Self> {
        for record in &mut records {
            restore_transport(record, &games);
        }
        build(records, games, None)
    }
}

fn build(mut records: Vec<Record>, games: Games, store: Option<Arc<Reader>>) -> Result<Script> {
    let is_tcp = |record: &&Record| {
        record.kind == Kind::Message
            && matches!(record.transport, Transport::Tcp | Transport::Decoded)
            && !replayable_tcp_frames::is_frame(record)
    };
    let tcp_protocol = records.iter().find(is_tcp).map(|record| record.protocol.clone());
    records.retain(|record| {
        replayable_tcp_frames::is_frame(record)
            || !matches!(record.transport, Transport::None | Transport::Tcp | Transport::Decoded)
    });
    let last_frames = records
        .iter()
        .filter(|record| replayable_tcp_frames::is_frame(record))
        .map(|frame| (frame.conn, frame.id))
        .collect();
    let has_client = records
        .iter()
        .any(|record| record.dir == Dir::Up && record.kind != Kind::Control && !websocket::is_socket_transport(record));
    for adapter in games.extensions::<dyn ReplayAdapter>() {
        adapter.complete_recording(&mut records);
    }

    let steps = Vec::with_capacity(records.len());
    let mut builder = ScriptBuilder {
        script: Script {
            games,
            steps,
            sockets: Vec::new(),
            grpc_calls: HashMap::default(),
            players: IndexSet::new(),
            has_client,
            tcp_protocol,
            store,
        },
        call_steps: HashMap::default(),
        grpc_requests: HashMap::default(),
        latest_sent: 0,
        sockets_by_stream: HashMap::default(),
        sockets_by_sid: HashMap::default(),
        closed_by: HashMap::default(),
        last_frames,
        finished_tcp_sockets: Vec::new(),
    };
    for record in records {
        builder.add(record);
    }
    builder.seat_sockets();

    let script = builder.script;
    check_required_keys::check_decoders(&script)?;
    if !script.steps.is_empty() {
        return Ok(script);
    }
    match &script.tcp_protocol {
        Some(protocol) => bail!(
            "it holds only raw TCP traffic ({protocol}), for which serve and verify do not work \
             until a --profile cuts it into frames"
        ),
        None => bail!("it holds no HTTP, WebSocket or Socket.IO traffic to replay"),
    }
}

/// An HTTP/1 connection, or one stream of an HTTP/2 connection.
type Stream = (ConnectionId, Option<StreamId>);

fn stream_of(record: &Record) -> Stream {
    (record.conn, record.stream)
}

/// A script under construction, with the indexes that say where later records belong.
struct ScriptBuilder {
    script: Script,
    /// The step of each request, by its record's id.
    call_steps: HashMap<RecordId, usize>,
    /// The id of the latest gRPC request on each stream.
    grpc_requests: HashMap<Stream, RecordId>,
    /// The id of the latest record that a client sent.
    latest_sent: RecordId,
    sockets_by_stream: HashMap<Stream, usize>,
    /// An Engine.IO session that polls spans connections, so it is also found by its id.
    sockets_by_sid: HashMap<String, usize>,
    /// For each closed socket, the direction of the message that began to close it.
    closed_by: HashMap<usize, Dir>,
    /// The id of each TCP connection's last frame.
    last_frames: HashMap<ConnectionId, RecordId>,
    /// The TCP connections that have had their last frame, and have no `Close` step yet.
    finished_tcp_sockets: Vec<usize>,
}

impl ScriptBuilder {
    fn add(&mut self, record: Record) {
        if record.dir == Dir::Up {
            self.latest_sent = record.id;
        }
        match record.kind {
            _ if record.transport == Transport::Grpc => self.add_grpc_message(record),
            Kind::Request if websocket::is_socket_transport(&record) => {
                self.find_or_open_socket(record);
            }
            Kind::Request if record.http.is_some() => {
                self.call_steps.insert(record.id, self.script.steps.len());
                if grpc_call::flavor_of(&record).is_some() {
                    self.grpc_requests.insert(stream_of(&record), record.id);
                    self.script.grpc_calls.insert(record.id, GrpcCall::new(&record));
                }
                let seat = self.seat_of(self.player_of(&record));
                self.script.steps.push(ScriptStep { seat, action: ClientAction::Call(None), record });
            }
            Kind::Response => self.add_response(record),
            _ if record.transport == Transport::Http => {}
            _ if record.transport == Transport::Tcp => self.add_frame(record),
            _ => self.add_socket_message(record),
        }
    }

    /// Adds a TCP frame. A recording does not say when a connection closed, so one that has had its last frame closes
    /// just before the next one opens.
    fn add_frame(&mut self, frame: Record) {
        let socket = match self.sockets_by_stream.get(&stream_of(&frame)) {
            Some(&socket) => socket,
            None => {
                for socket in std::mem::take(&mut self.finished_tcp_sockets) {
                    let record = Record { time: frame.time, ..self.script.open_step(socket).record.clone() };
                    self.script.steps.push(ScriptStep { seat: 0, action: ClientAction::Close(socket), record });
                }
                self.find_or_open_socket(replayable_tcp_frames::opening(&frame))
            }
        };
        if self.last_frames.get(&frame.conn) == Some(&frame.id) {
            self.finished_tcp_sockets.push(socket);
        }
        self.script.sockets[socket].has_messages = true;
        let action = if frame.dir == Dir::Up { ClientAction::Send(socket) } else { ClientAction::Receive(socket) };
        self.script.steps.push(ScriptStep { seat: 0, action, record: frame });
    }

    /// Adds a gRPC message to its call. One whose call began before the recording did cannot be replayed.
    fn add_grpc_message(&mut self, message: Record) {
        let Some(&request) = self.grpc_requests.get(&stream_of(&message)) else { return };
        let Some(call) = self.script.grpc_calls.get_mut(&request) else { return };
        let steps = &mut self.script.steps;
        let position = steps.len();
        let start = &mut steps[self.call_steps[&request]];
        if call.message_steps.is_empty() && message.dir == Dir::Up {
            start.record = grpc_call::with_first_message(&start.record, &message);
        }
        call.add_message(position, &message, self.latest_sent);
        let seat = start.seat;
        steps.push(ScriptStep { seat, action: ClientAction::InCall(request), record: message });
    }

    fn add_response(&mut self, response: Record) {
        if let Some(&call) = response.pair.and_then(|request| self.call_steps.get(&request)) {
            let ScriptStep { seat, record: request, .. } = &self.script.steps[call];
            if let Some(grpc) = self.script.grpc_calls.get_mut(&request.id) {
                grpc.status = grpc_call::status(&response);
                let end =
                    ScriptStep { seat: *seat, action: ClientAction::InCall(request.id), record: response.clone() };
                self.script.steps.push(end);
            }
            self.script.steps[call].action = ClientAction::Call(Some(response.into()));
        } else if response.status() == Some(101)
            && let Some(&socket) = self.sockets_by_stream.get(&stream_of(&response))
        {
            self.script.sockets[socket].upgrade_response = response.http;
        }
    }

    /// Returns the socket that an upgrade or a polling request belongs to, which is added if it is new.
    fn find_or_open_socket(&mut self, request: Record) -> usize {
        let new_socket = self.script.sockets.len();
        let mut socket = new_socket;
        if let Some(head) = &request.http
            && socketio::request::transport(head).is_some()
            && let Some(sid) = socketio::request::session_id(head)
        {
            socket = *self.sockets_by_sid.entry(sid.to_owned()).or_insert(new_socket);
        }
        self.sockets_by_stream.insert(stream_of(&request), socket);

        if socket == new_socket {
            let open_step = self.script.steps.len();
            self.script.sockets.push(RecordedSocket { open_step, ..RecordedSocket::default() });
            self.script.steps.push(ScriptStep { seat: 0, action: ClientAction::Open(socket), record: request });
        }
        socket
    }

    /// Returns the socket that a message is on, or `None` if the message crossed the close of its socket, so that
    /// nobody was listening any more.
    fn socket_of_message(&mut self, message: &Record, is_close: bool) -> Option<usize> {
        let Some(&socket) = self.sockets_by_stream.get(&stream_of(message)) else {
            return Some(self.find_or_open_socket(missing_upgrade(message)));
        };
        match self.closed_by.get(&socket) {
            None => Some(socket),
            // Some tools keep one upgrade for several sockets.
            Some(Dir::Up) if message.dir == Dir::Up && !is_close => {
                let upgrade = self.script.open_step(socket).record.clone();
                Some(self.find_or_open_socket(Record {
                    time: message.time,
                    conn: message.conn,
                    stream: message.stream,
                    ..upgrade
                }))
            }
            Some(_) => None,
        }
    }

    fn add_socket_message(&mut self, record: Record) {
        let control = PacketType::of_control(&record);
        let is_close = control == Some(PacketType::Close);
        let Some(number) = self.socket_of_message(&record, is_close) else { return };
        if is_close {
            self.closed_by.insert(number, record.dir);
        } else {
            self.closed_by.remove(&number);
        }

        let socket = &mut self.script.sockets[number];
        if self.script.games.of(&record).is_some() {
            let upgrade = &mut self.script.steps[socket.open_step].record;
            upgrade.protocol = record.protocol.clone();
            upgrade.player = upgrade.player.take().or_else(|| record.player.clone());
            upgrade.battle = upgrade.battle.take().or_else(|| record.battle.clone());
        }
        socketio::learn_framing(&mut socket.framing, &record);
        if let Some(handshake) = Handshake::of(&record) {
            if let Some(sid) = handshake.session_id() {
                self.sockets_by_sid.insert(sid, number);
            }
            socket.handshake = Some(handshake);
            return;
        }

        let action = match (control, record.dir) {
            (Some(PacketType::Close), Dir::Up) => ClientAction::Close(number),
            (Some(PacketType::Close), Dir::Down) if socket.framing.is_some() => return,
            (Some(control), _) if control.is_heartbeat() || control == PacketType::Upgrade => return,
            _ if socket.version().is_some_and(|version| socketio::is_implicit_connect(&record, version)) => return,
            (_, Dir::Up) => ClientAction::Send(number),
            (_, Dir::Down) => ClientAction::Receive(number),
        };
        socket.has_messages |= !matches!(action, ClientAction::Close(_));
        self.script.steps.push(ScriptStep { seat: 0, action, record });
    }

    /// Gives each socket's steps their seat. That comes last, because only a socket's messages tell whose it is.
    fn seat_sockets(&mut self) {
        let mut seats = Vec::new();
        for socket in 0..self.script.sockets.len() {
            let player = self.player_of(&self.script.open_step(socket).record);
            seats.push(self.seat_of(player));
        }
        for step in &mut self.script.steps {
            if let Some(socket) = step.action.socket() {
                step.seat = seats[socket];
            }
        }
    }

    fn player_of(&self, record: &Record) -> Option<String> {
        self.script.adapter(record).player(record).map(String::from)
    }

    /// Returns a player's seat. A new player gets the next one.
    fn seat_of(&mut self, player: Option<String>) -> usize {
        self.script.players.insert_full(player).0
    }
}

/// Makes up the upgrade request of a socket whose start was not recorded, from the first message that was.
fn missing_upgrade(first: &Record) -> Record {
    let url = match first.packet() {
        Some(framing) => format!("http://localhost/socket.io/?{}", socketio::request::websocket_query(framing.engine)),
        None => "http://localhost/".into(),
    };
    let head = HttpHead::request("GET", &url, [("Upgrade", "websocket")]);
    Record {
        id: first.id,
        time: first.time,
        conn: first.conn,
        stream: first.stream,
        host: first.host.clone(),
        kind: Kind::Request,
        protocol: Protocol::HTTP,
        name: head.path().into(),
        http: Some(head),
        ..Record::default()
    }
}
