//! Prepares a recording for replay: says whose each record is, and restores what the SVSim loader's files leave out.
//!
//! They lack each socket's upgrade, its opening emits, its heartbeats and its close, and each emit's envelope and ack.

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{
    calls_by_player,
    number_or_string::parse_id,
    synthetic_socket_records::{self, EmitEnvelope},
};
use crate::{
    games::shadowverse::{API, NODE, api, battle_node},
    model::{Body, ConnectionId, Dir, Json, JsonRef, Kind, Layer, Record},
};

/// An emit that the loader does not log, and the push that answers it.
#[derive(Clone, Copy)]
struct OpeningEmit {
    emit: &'static str,
    push: &'static str,
}

const OPENING_EMITS: [OpeningEmit; 3] = [
    OpeningEmit { emit: "InitNetwork", push: "InitNetwork" },
    OpeningEmit { emit: "InitBattle", push: "Matched" },
    OpeningEmit { emit: "Loaded", push: "BattleStart" },
];

/// The result that BattleFinish gives the player whose opponent has gone.
const WON_BY_DISCONNECTION: i64 = 201;

/// What is added to a file's connection number for each further battle in it. No capture or importer counts this high.
const BATTLE_CONN_STEP: ConnectionId = 1 << 48;

/// What the recording tells of one battle socket, and what has been restored on it so far.
#[derive(Default)]
struct SocketFacts {
    viewer_id: Option<String>,
    udid: Option<String>,
    battle: Option<String>,
    /// Whose the socket is, by the name that the API's records use.
    player: String,
    has_upgrade: bool,
    /// Whether the socket's emits were recorded as they were on the wire.
    has_envelopes: bool,
    /// The names of the recorded emits that no opening push has answered yet.
    emitted: HashSet<String>,
    /// The opening emits that are still to be added, last first.
    missing_emits: Vec<OpeningEmit>,
    pub_seq: u64,
}

/// Completes a recording in place.
pub(super) fn complete(records: &mut Vec<Record>) {
    // Splitting copies all records, so it is skipped where it has nothing to do.
    if records.iter().any(|record| record.protocol == NODE) {
        split_battles(records);
    }
    let api_players = calls_by_player::assign_api_players(records);
    restore_portal_layers(records);

    let mut sockets = gather_socket_facts(records);
    if sockets.is_empty() {
        return;
    }
    assign_socket_players(&mut sockets, &api_players);

    let is_room = records.iter().any(|record| record.name.starts_with("open_room") || record.name == "RoomReady");
    let mut completer = Completer { is_room, records: Vec::new() };
    for record in std::mem::take(records) {
        match sockets.get_mut(&record.conn) {
            Some(socket) if record.protocol == NODE => completer.add(record, socket),
            _ => completer.records.push(record),
        }
    }
    *records = completer.records;
    restore_disconnections(records, &sockets);
}

/// Closes the socket of a player whose records just stop, before the opponent is told that it has won by that.
fn restore_disconnections(records: &mut Vec<Record>, sockets: &IndexMap<ConnectionId, SocketFacts>) {
    // By battle, the latest record of each socket that has not been closed.
    let mut open: HashMap<&String, IndexMap<ConnectionId, usize>> = HashMap::default();
    let last_records: HashMap<ConnectionId, usize> =
        records.iter().enumerate().map(|(position, record)| (record.conn, position)).collect();
    let mut closes = Vec::new();

    for (position, record) in records.iter().enumerate() {
        let Some(battle) = sockets.get(&record.conn).and_then(|socket| socket.battle.as_ref()) else { continue };
        let open = open.entry(battle).or_default();
        if record.kind == Kind::Control && record.name == "close" {
            open.swap_remove(&record.conn);
            continue;
        }
        open.insert(record.conn, position);

        let result = || record.node().get("result").and_then(JsonRef::as_integer);
        if record.name == "BattleFinish" && result() == Some(WON_BY_DISCONNECTION) {
            let has_stopped = |conn: &ConnectionId, _: &mut usize| last_records[conn] < position;
            for (_, last) in open.extract_if(.., has_stopped) {
                closes.push((
                    position,
                    Record { time: record.time, ..place_beside(synthetic_socket_records::close(), &records[last]) },
                ));
            }
        }
    }
    for (position, close) in closes.into_iter().rev() {
        records.insert(position, close);
    }
}

/// Gives each battle in a loader's file a connection of its own. One file holds all of a player's battles, and each
/// had its own socket, which began with InitNetwork.
fn split_battles(records: &mut Vec<Record>) {
    let battle_conn = |file: ConnectionId, battle: u64| file.wrapping_add(battle.wrapping_mul(BATTLE_CONN_STEP));
    let mut current_battles: HashMap<ConnectionId, u64> = HashMap::default();
    // The connections that were recorded from their start, and so are real sockets.
    let mut real_sockets = HashSet::default();

    for mut record in std::mem::take(records) {
        let file = record.conn;
        let is_start = record.protocol == NODE && record.kind == Kind::Event && record.name == "InitNetwork";
        if record.header("upgrade").is_some() || (is_start && record.dir == Dir::Up) {
            real_sockets.insert(file);
        }
        if record.protocol == NODE && !real_sockets.contains(&file) {
            if is_start && let Some(battle) = current_battles.get_mut(&file) {
                records.push(Record {
                    conn: battle_conn(file, *battle),
                    time: record.time,
                    ..synthetic_socket_records::close()
                });
                *battle += 1;
            }
            record.conn = battle_conn(file, *current_battles.entry(file).or_default());
        }
        records.push(record);
    }
}

/// Marks the portal's requests, which are not encrypted, as such where the recording has no layers for them.
fn restore_portal_layers(records: &mut [Record]) {
    for record in records {
        let is_call = record.protocol == API && record.kind == Kind::Request;
        if is_call && record.layers.is_empty() && api::is_portal(&record.name) {
            record.layers = vec![Layer::Msgpack, Layer::Field];
        }
    }
}

/// Reads all battle messages, and returns what they tell of each connection.
fn gather_socket_facts(records: &[Record]) -> IndexMap<ConnectionId, SocketFacts> {
    let upgraded: HashSet<ConnectionId> =
        records.iter().filter(|record| record.header("upgrade").is_some()).map(|record| record.conn).collect();
    let mut sockets: IndexMap<ConnectionId, SocketFacts> = IndexMap::new();
    let mut udids_by_viewer_id: HashMap<String, String> = HashMap::default();

    for record in records.iter().filter(|record| record.protocol == NODE && record.kind == Kind::Event) {
        if let Some(viewer_id) = record.node().get("viewerId").and_then(parse_id)
            && let Some(udid) = record.node().get("uuid").and_then(JsonRef::as_str)
        {
            udids_by_viewer_id.insert(viewer_id, udid.into());
        }
        let socket = sockets.entry(record.conn).or_default();
        socket.has_upgrade = upgraded.contains(&record.conn);
        socket.learn(record);
    }
    for socket in sockets.values_mut() {
        socket.udid = socket.viewer_id.as_ref().and_then(|id| udids_by_viewer_id.get(id).cloned());
    }
    sockets
}

impl SocketFacts {
    fn learn(&mut self, event: &Record) {
        if self.viewer_id.is_none() {
            self.viewer_id = own_viewer_id(event);
        }
        if self.battle.is_none() {
            self.battle.clone_from(&event.battle);
        }

        if event.dir == Dir::Up {
            self.has_envelopes |= event.node().get("uri").is_some() && event.node().get("viewerId").is_some();
            self.emitted.insert(event.name.replace("InitRoomBattle", "InitBattle"));
        } else if let Some(opening) = OPENING_EMITS.into_iter().find(|opening| opening.push == event.name) {
            let was_recorded = self.emitted.remove(opening.emit);
            if !was_recorded && !self.has_envelopes {
                self.missing_emits.insert(0, opening);
            }
        }
    }
}

/// Returns the viewer id of the client on an event's socket, if the event names it.
fn own_viewer_id(event: &Record) -> Option<String> {
    match event.dir {
        Dir::Up => parse_id(event.node().get("viewerId")?),
        // The opponent's opponent is the client itself.
        Dir::Down if event.name == "Matched" => parse_id(event.node().get("oppoInfo")?.get("oppoId")?),
        Dir::Down => None,
    }
}

/// Names each socket's player. A loader's two files do not say that they are one player's, so a socket that matches
/// no caller of the API gets the next caller who has no socket.
fn assign_socket_players(sockets: &mut IndexMap<ConnectionId, SocketFacts>, api_players: &IndexSet<String>) {
    let has_socket = |player: &String| sockets.values().any(|socket| socket.viewer_id.as_ref() == Some(player));
    let without_socket: Vec<&String> = api_players.iter().filter(|player| !has_socket(player)).collect();
    let mut without_socket = without_socket.into_iter();
    let mut players_by_file: HashMap<ConnectionId, String> = HashMap::default();

    for (conn, socket) in sockets {
        let file = conn % BATTLE_CONN_STEP;
        let player = players_by_file.entry(file).or_insert_with(|| match &socket.viewer_id {
            Some(id) if socket.has_envelopes || api_players.contains(id) => id.clone(),
            id => without_socket.next().or(id.as_ref()).cloned().unwrap_or_else(|| format!("socket {file}")),
        });
        socket.player = player.clone();
    }
}

/// Copies a recording's records, and adds the missing ones between them.
struct Completer {
    records: Vec<Record>,
    /// Whether the players met in a room, whose battles open with InitRoomBattle.
    is_room: bool,
}

impl Completer {
    /// Adds a record of a battle socket, after whatever must have come before it.
    fn add(&mut self, mut record: Record, socket: &mut SocketFacts) {
        record.player = Some(socket.player.clone());
        if record.event.is_none() {
            record.event = Some(battle_node::default_event(record.dir).into());
        }
        if !socket.has_upgrade {
            socket.has_upgrade = true;
            self.records.push(place_beside(missing_upgrade(socket), &record));
        }
        if socket.has_envelopes || record.kind != Kind::Event {
            self.records.push(record);
            return;
        }

        if record.dir == Dir::Down {
            if let Some(opening) = socket.missing_emits.pop_if(|opening| opening.push == record.name) {
                let uri = if opening.emit == "InitBattle" && self.is_room { "InitRoomBattle" } else { opening.emit };
                let emit = synthetic_socket_records::event(Dir::Up, "msg", &json!({"uri": uri}));
                self.add_with_envelope(place_beside(emit, &record), socket);
            }
            self.records.push(record);
            return;
        }

        if record.name == "TurnStart" {
            self.records.push(place_beside(synthetic_socket_records::client_heartbeat(0), &record));
        }
        if record.event.as_deref() == Some("msg") {
            self.add_with_envelope(record, socket);
        } else {
            self.records.push(record);
        }
    }

    /// Adds an emit whose body is a bare payload, wrapped as the client wraps it, and then its ack if one is due.
    fn add_with_envelope(&mut self, mut emit: Record, socket: &mut SocketFacts) {
        let mut pub_seq = None;
        if !battle_node::UNACKED_MESSAGES.contains(&emit.name.as_str()) {
            socket.pub_seq += 1;
            pub_seq = Some(socket.pub_seq);
        }
        let envelope = EmitEnvelope {
            viewer_id: socket.viewer_id.as_ref().and_then(|id| id.parse().ok()).unwrap_or_default(),
            udid: socket.udid.as_deref().unwrap_or_default(),
            battle_id: socket.battle.as_deref().unwrap_or("0"),
            pub_seq,
        };
        let payload: Value = emit.node().entries().map(|(key, value)| (key, value.value())).collect();
        let body = envelope.wrap(&emit.name, payload);
        emit.body = Body::Json(Json::from_serialize(&body));
        emit.transport = synthetic_socket_records::packet_transport(pub_seq);

        self.records.push(emit.clone());
        if pub_seq.is_some() {
            self.records.push(synthetic_socket_records::ack(&emit, &body["pubSeq"]));
        }
    }
}

fn missing_upgrade(socket: &SocketFacts) -> Record {
    let battle_id = socket.battle.as_deref().unwrap_or("0");
    let upgrade = synthetic_socket_records::upgrade_request("http://localhost/socket.io/", &[("BattleId", battle_id)]);
    Record { name: "/socket.io/".into(), battle: socket.battle.clone(), ..upgrade }
}

/// Gives a made-up record the id, time and owner of a recorded one, so that a finding about it cites that one.
fn place_beside(made_up: Record, recorded: &Record) -> Record {
    Record {
        id: recorded.id,
        time: recorded.time,
        conn: recorded.conn,
        player: recorded.player.clone(),
        session: recorded.session.clone(),
        ..made_up
    }
}
