//! Says whose each record is, and restores what the loader's files leave out: the upgrade, each emit's
//! envelope, its ack, the opening emits and heartbeats.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::{
    games::shadowverse::{API, NODE, api, identity::Udid, node},
    model::{Body, ConnectionId, Dir, HttpHead, Json, JsonRef, Kind, Layer, Opcode, PacketFraming, Record, Transport},
};

/// Each push that the client asks for with an emit that the loader does not log.
const OPENINGS: [(&str, &str); 3] =
    [("InitNetwork", "InitNetwork"), ("Matched", "InitBattle"), ("BattleStart", "Loaded")];

/// Above any number that a capture or an importer gives a connection.
const NEXT_BATTLE: ConnectionId = 1 << 48;

/// What is known of one battle socket.
#[derive(Default)]
struct Socket {
    viewer_id: Option<String>,
    udid: Option<String>,
    battle: Option<String>,
    /// Whose it is, in the terms of the API's records.
    player: String,
    has_upgrade: bool,
    /// Its emits were recorded as they were on the wire.
    has_envelopes: bool,
    emitted: HashSet<String>,
    /// The opening emits that are still to be added, last first, each with the push that answers it.
    openings: Vec<(&'static str, &'static str)>,
    pub_seq: u64,
}

pub(super) fn complete(records: &mut Vec<Record>) {
    // It copies them all.
    if records.iter().any(|record| record.protocol == NODE) {
        split_battles(records);
    }
    let (callers, mut sockets) = (name_callers(records), survey(records));
    if sockets.is_empty() {
        return;
    }
    // A loader's two files do not say that they are one player's.
    let is_on_a_socket = |caller: &&String| sockets.values().any(|socket| socket.viewer_id.as_ref() == Some(caller));
    let mut unclaimed = callers.iter().filter(|caller| !is_on_a_socket(caller)).collect::<Vec<_>>().into_iter();
    let mut by_file = HashMap::default();
    for (conn, socket) in &mut sockets {
        let file = conn % NEXT_BATTLE;
        let named = socket.viewer_id.clone().filter(|id| socket.has_envelopes || callers.contains(id));
        let unnamed = || unclaimed.next().cloned().or(socket.viewer_id.clone()).unwrap_or(format!("socket {file}"));
        socket.player = by_file.entry(file).or_insert_with(|| named.unwrap_or_else(unnamed)).clone();
    }
    let is_room = records.iter().any(|record| record.name.starts_with("open_room") || record.name == "RoomReady");
    let mut out = Completed { is_room, records: Vec::new() };
    for record in std::mem::take(records) {
        match sockets.get_mut(&record.conn).filter(|_| record.protocol == NODE) {
            Some(socket) => out.add(record, socket),
            None => out.records.push(record),
        }
    }
    *records = out.records;
}

/// One file holds all of a player's battles, and each had a socket of its own, which began with InitNetwork.
fn split_battles(records: &mut Vec<Record>) {
    let (mut battles, mut is_whole) = (HashMap::<ConnectionId, u64>::default(), HashSet::default());
    for mut record in std::mem::take(records) {
        let is_start = record.protocol == NODE && record.kind == Kind::Event && record.name == "InitNetwork";
        if record.header("upgrade").is_some() || (is_start && record.dir == Dir::Up) {
            is_whole.insert(record.conn);
        }
        if record.protocol == NODE && !is_whole.contains(&record.conn) {
            let (file, earlier) = (record.conn, battles.get(&record.conn).copied());
            let conn = |battle: u64| file.wrapping_add(battle.wrapping_mul(NEXT_BATTLE));
            if let Some(earlier) = earlier.filter(|_| is_start) {
                records.push(Record { conn: conn(earlier), time: record.time, ..close() });
            }
            let battle = earlier.map_or(0, |earlier| earlier + u64::from(is_start));
            battles.insert(file, battle);
            record.conn = conn(battle);
        }
        records.push(record);
    }
}

/// The client's end of a socket.
pub(in crate::games::shadowverse) fn close() -> Record {
    Record {
        kind: Kind::Control,
        name: "close".into(),
        transport: Transport::WebSocket(Opcode::Close),
        ..Record::default()
    }
}

/// Gives every call of one install the same `player`, those before its signup too. Gives the players in order.
fn name_callers(records: &mut [Record]) -> Vec<String> {
    let install = |record: &Record| match record.key.as_deref().and_then(Udid::new) {
        Some(udid) => String::from_utf8_lossy(udid.iv()).into_owned(),
        None => record.player.clone().unwrap_or_else(|| format!("connection {}", record.conn)),
    };
    let (mut viewers, mut asked) = (IndexMap::<String, Option<String>>::new(), HashMap::default());
    for record in records.iter().filter(|record| record.protocol == API) {
        let install = record.pair.and_then(|request| asked.get(&request).cloned()).unwrap_or_else(|| install(record));
        let named = record.node().get("data_headers").and_then(|headers| id(headers.get("viewer_id")?));
        let viewer = viewers.entry(install.clone()).or_default();
        *viewer = viewer.take().or(record.player.clone()).or(named);
        asked.insert(record.id, install);
    }
    let player = |install: &String| viewers[install].clone().unwrap_or_else(|| install.clone());
    for record in records.iter_mut().filter(|record| record.protocol == API && record.kind == Kind::Request) {
        record.player = Some(player(&asked[&record.id]));
        if record.layers.is_empty() && api::is_portal(&record.name) {
            record.layers = vec![Layer::Msgpack, Layer::Field];
        }
    }
    viewers.keys().map(player).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn survey(records: &[Record]) -> IndexMap<ConnectionId, Socket> {
    let (mut sockets, mut udids) = (IndexMap::<ConnectionId, Socket>::new(), HashMap::default());
    let upgraded: HashSet<ConnectionId> =
        records.iter().filter(|record| record.header("upgrade").is_some()).map(|record| record.conn).collect();
    for record in records.iter().filter(|record| record.protocol == NODE && record.kind == Kind::Event) {
        let (socket, body) = (sockets.entry(record.conn).or_default(), record.node());
        let (viewer_id, udid) = (body.get("viewerId").and_then(id), body.get("uuid").and_then(JsonRef::as_str));
        udids.extend(viewer_id.clone().zip(udid.map(String::from)));
        let own_id = match record.dir {
            Dir::Up => viewer_id,
            // The opponent's opponent.
            Dir::Down => body
                .get("oppoInfo")
                .and_then(|opponent| id(opponent.get("oppoId")?))
                .filter(|_| record.name == "Matched"),
        };
        socket.viewer_id = socket.viewer_id.take().or(own_id);
        socket.battle = socket.battle.take().or(record.battle.clone());
        socket.has_upgrade = upgraded.contains(&record.conn);
        socket.has_envelopes |= record.dir == Dir::Up && body.get("uri").is_some() && body.get("viewerId").is_some();
        let opening = OPENINGS.into_iter().find(|(push, _)| record.dir == Dir::Down && *push == record.name);
        if record.dir == Dir::Up {
            socket.emitted.insert(record.name.replace("InitRoomBattle", "InitBattle"));
        } else if let Some(opening) = opening.filter(|(_, emit)| !socket.emitted.remove(*emit) && !socket.has_envelopes)
        {
            socket.openings.insert(0, opening);
        }
    }
    for socket in sockets.values_mut() {
        socket.udid = socket.viewer_id.as_ref().and_then(|id| udids.get(id).cloned());
    }
    sockets
}

pub(super) fn id(node: JsonRef) -> Option<String> {
    node.as_integer().filter(|&id| id > 0).map(|id| id.to_string())
}

struct Completed {
    records: Vec<Record>,

    is_room: bool,
}

impl Completed {
    fn add(&mut self, mut record: Record, socket: &mut Socket) {
        record.player = Some(socket.player.clone());
        record.event = record.event.take().or_else(|| Some(node::default_event(record.dir).into()));
        if !std::mem::replace(&mut socket.has_upgrade, true) {
            let battle = socket.battle.as_deref().unwrap_or("0");
            let headers = [("Upgrade", "websocket"), ("BattleId", battle)];
            let http = Some(HttpHead::request("GET", "http://localhost/socket.io/?EIO=4&transport=websocket", headers));
            let (name, battle) = ("/socket.io/".into(), socket.battle.clone());
            self.insert(
                Record { kind: Kind::Request, transport: Transport::Http, name, http, battle, ..Record::default() },
                &record,
            );
        }
        if socket.has_envelopes || record.kind != Kind::Event {
            return self.records.push(record);
        }
        if record.dir == Dir::Down {
            if let Some((_, uri)) = socket.openings.pop_if(|(push, _)| *push == record.name) {
                let uri = if uri == "InitBattle" && self.is_room { "InitRoomBattle" } else { uri };
                self.emit(placed(event(Dir::Up, "msg", &json!({"uri": uri})), &record), socket);
            }
            return self.records.push(record);
        }
        if record.name == "TurnStart" {
            self.insert(event(Dir::Up, "alive", &json!({"currentSeq": 0})), &record);
        }
        if record.event.as_deref() == Some("msg") { self.emit(record, socket) } else { self.records.push(record) }
    }

    /// Wraps a bare payload as the client does, and expects its ack.
    fn emit(&mut self, mut record: Record, socket: &mut Socket) {
        let viewer_id = socket.viewer_id.as_ref().and_then(|id| id.parse::<u64>().ok());
        let mut body = json!({
            "uri": record.name,
            "viewerId": viewer_id.unwrap_or_default(),
            "uuid": socket.udid.as_deref().unwrap_or_default(),
            "bid": socket.battle.as_deref().unwrap_or("0"),
            "try": 1,
            "cat": category(&record.name),
        });
        let ack_id = (!node::UNACKED_MESSAGES.contains(&record.name.as_str())).then(|| {
            socket.pub_seq += 1;
            body["pubSeq"] = socket.pub_seq.into();
            socket.pub_seq
        });
        let payload: Map<String, Value> =
            record.node().entries().map(|(key, value)| (key.into(), value.value())).collect();
        body.as_object_mut().into_iter().for_each(|body| body.extend(payload.clone()));
        (record.body, record.transport) = (
            Body::Json(Json::from_serialize(&body)),
            Transport::SocketIo(PacketFraming { ack_id, ..PacketFraming::default() }),
        );
        self.records.push(record.clone());
        if ack_id.is_some() {
            let (body, pair) = (Body::Json(Json::from_serialize(&[&body["pubSeq"]])), Some(record.id));
            self.insert(Record { dir: Dir::Down, kind: Kind::Ack, body, pair, ..record.clone() }, &record);
        }
    }

    fn insert(&mut self, record: Record, beside: &Record) {
        self.records.push(placed(record, beside));
    }
}

/// Puts a record that was not recorded where one that was is, so that a finding about it cites that one.
fn placed(record: Record, beside: &Record) -> Record {
    let Record { id, time, conn, .. } = *beside;
    Record { id, time, conn, player: beside.player.clone(), session: beside.session.clone(), ..record }
}

/// A battle message that has yet to be encoded.
pub(in crate::games::shadowverse) fn event(dir: Dir, event: &str, body: &Value) -> Record {
    let (carrier, body) = (Transport::SocketIo(PacketFraming::default()), Body::Json(Json::from_serialize(body)));
    let mut record = Record {
        dir,
        kind: Kind::Event,
        protocol: NODE,
        event: Some(event.into()),
        transport: carrier,
        body,
        ..Record::default()
    };
    node::describe(&mut record);
    record
}

/// An emit's `cat`.
pub(in crate::games::shadowverse) fn category(uri: &str) -> u8 {
    const OF_ROOMS: [&str; 9] =
        ["Room", "Deck", "Setup", "Leave", "Release", "Kick", "Rematch", "Reenter", "TurnSelect"];
    match uri {
        "InitNetwork" => 99,
        "InitBattle" | "InitRoomBattle" => 2,
        _ if OF_ROOMS.iter().any(|start| uri.starts_with(start)) => 3,
        _ => 1,
    }
}
