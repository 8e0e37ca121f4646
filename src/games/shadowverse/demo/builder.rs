//! Writes down what the two made-up players and their server say.

use serde_json::{Value, json};

use super::API_BASE_PATH;
use crate::{
    games::shadowverse::{
        API,
        identity::obfuscate,
        replay::{category, close, event},
    },
    model::{Body, Dir, HttpHead, Json, Kind, PacketFraming, Record, Time, Transport},
};

pub(super) const ROOM_ID: &str = "24680";
pub(super) const BATTLE_ID: &str = "135791357913";

const LABEL: (&str, &str) = ("X-Shadowtap-Demo", "made-up traffic");

pub(super) struct DemoPlayer {
    pub(super) name: &'static str,
    pub(super) deck: &'static str,
    pub(super) viewer_id: u64,
    udid: &'static str,
    steam_id: u64,
    ticket: &'static str,
}

pub(super) const PLAYERS: [DemoPlayer; 2] = [
    DemoPlayer {
        name: "Made-up Player A",
        deck: "架空の森デッキ",
        viewer_id: 700_100_201,
        udid: "de3000a1-5c1e-4a7b-9d02-6f4e8b1c37a1",
        steam_id: 76_561_190_000_000_011,
        ticket: "DE3000A114000000C0FFEE5EED0FF1CE0DDBA11A1",
    },
    DemoPlayer {
        name: "Made-up Player B",
        deck: "架空の騎士デッキ",
        viewer_id: 700_100_302,
        udid: "de3000b2-81d4-4c36-b5e9-20a7c9f3d4b2",
        steam_id: 76_561_190_000_000_023,
        ticket: "DE3000B214000000C0FFEE5EED0FF1CE0DDBA11B2",
    },
];

#[derive(Default)]
pub(super) struct RecordingBuilder {
    pub(super) records: Vec<Record>,
    millis: i64,
    pub_seq: [u64; 2],
    play_seq: [u64; 2],
}

impl RecordingBuilder {
    pub(super) fn pause(&mut self, millis: i64) {
        self.millis += millis;
    }

    pub(super) fn call(&mut self, seat: usize, name: &str, request: Value, data: Value) {
        self.exchange(seat, name, request, 1, data);
    }

    pub(super) fn failed_call(&mut self, seat: usize, name: &str, request: Value, result_code: i64) {
        self.exchange(seat, name, request, result_code, json!([]));
    }

    fn exchange(&mut self, seat: usize, name: &str, request: Value, result_code: i64, data: Value) {
        let player = &PLAYERS[seat];
        let who = json!({"viewer_id": player.viewer_id.to_string(), "steam_id": player.steam_id, "steam_session_ticket": player.ticket});
        let mut headers = json!({"sid": "", "servertime": 0, "result_code": result_code});
        match name {
            "tool/signup" => {
                headers = merge_objects(
                    headers,
                    json!({"viewer_id": player.viewer_id, "short_udid": player.viewer_id + 1000, "udid": player.udid}),
                )
            }
            "check/game_start" => headers["sid"] = "rotated".into(),
            _ => {}
        }
        let short_udid = obfuscate(&(player.viewer_id + 1000).to_string());
        let sent = [
            LABEL,
            ("SHORT_UDID", &short_udid),
            ("DEVICE_ID", &player.ticket[..32]),
            ("DEVICE_NAME", "Made-up PC"),
            ("WSS", "1"),
        ];
        let call = |dir, kind, http, body: &Value| Record {
            dir,
            kind,
            protocol: API,
            name: name.into(),
            transport: Transport::Http,
            http: Some(http),
            body: Body::Json(Json::from_serialize(body)),
            key: Some(player.udid.into()),
            player: Some(player.viewer_id.to_string()),
            ..Record::default()
        };
        self.pause(70);
        let http = HttpHead::request("POST", &format!("https://localhost{API_BASE_PATH}{name}"), sent);
        let pair = Some(self.add(1 + seat, call(Dir::Up, Kind::Request, http, &merge_objects(request, who))));
        let (http, body) = (HttpHead::response(200, "OK", [LABEL]), json!({"data_headers": headers, "data": data}));
        self.add(1 + seat, Record { pair, ..call(Dir::Down, Kind::Response, http, &body) });
    }

    pub(super) fn connect(&mut self, seat: usize) {
        let headers = [("Upgrade", "websocket"), LABEL, ("BattleId", ROOM_ID)];
        let http = Some(HttpHead::request("GET", "https://localhost/socket.io/?EIO=4&transport=websocket", headers));
        self.on_socket(seat, Record { kind: Kind::Request, transport: Transport::Http, http, ..Record::default() });
    }

    pub(super) fn close(&mut self, seat: usize) {
        self.on_socket(seat, close());
    }

    pub(super) fn emit(&mut self, seat: usize, uri: &str, payload: Value) {
        let player = &PLAYERS[seat];
        self.pause(30);
        self.pub_seq[seat] += 1;
        let envelope = json!({
            "uri": uri, "viewerId": player.viewer_id, "uuid": player.udid, "bid": BATTLE_ID,
            "try": 1, "cat": category(uri), "pubSeq": self.pub_seq[seat],
        });
        self.acked(seat, event(Dir::Up, "msg", &merge_objects(envelope, payload)));
    }

    /// A touch of that card, and the drag that follows it.
    pub(super) fn drag(&mut self, seat: usize, idx: u64) {
        let player = &PLAYERS[seat];
        self.on_socket(seat, event(Dir::Up, "hand", &json!([1, player.viewer_id, player.udid, 0, idx])));
        self.pause(150);
        self.pub_seq[seat] += 1;
        self.acked(seat, event(Dir::Up, "hand", &json!([5, player.viewer_id, player.udid, self.pub_seq[seat], "0"])));
    }

    pub(super) fn heartbeat(&mut self, seat: usize) {
        self.on_socket(seat, event(Dir::Up, "alive", &json!({"currentSeq": self.play_seq[seat]})));
        self.on_socket(seat, event(Dir::Down, "alive", &json!({"uri": "Gungnir", "scs": "ONLINE", "ocs": "ONLINE"})));
    }

    /// A push that runs at once.
    pub(super) fn push_unsequenced(&mut self, seat: usize, uri: &str, payload: Value) {
        self.on_socket(seat, event(Dir::Down, "synchronize", &merge_objects(json!({"uri": uri}), payload)));
    }

    /// A push that runs in its turn.
    pub(super) fn push(&mut self, seat: usize, uri: &str, payload: Value) {
        self.play_seq[seat] += 1;
        self.push_unsequenced(
            seat,
            uri,
            merge_objects(payload, json!({"playSeq": self.play_seq[seat], "resultCode": 1})),
        );
    }

    fn acked(&mut self, seat: usize, emit: Record) {
        let carrier =
            Transport::SocketIo(PacketFraming { ack_id: Some(self.pub_seq[seat]), ..PacketFraming::default() });
        let emit = Record { transport: carrier, ..emit };
        let (pair, body) =
            (Some(self.on_socket(seat, emit.clone())), Body::Json(Json::from_serialize(&[self.pub_seq[seat]])));
        self.on_socket(seat, Record { dir: Dir::Down, kind: Kind::Ack, pair, body, ..emit });
    }

    fn on_socket(&mut self, seat: usize, record: Record) -> u64 {
        self.add(3 + seat, record)
    }

    fn add(&mut self, conn: usize, record: Record) -> u64 {
        let (id, time) = (self.records.len() as u64 + 1, Time::new(self.millis * 1_000_000, 3));
        self.records.push(Record { id, time, conn: conn as u64, ..record });
        id
    }
}

/// The fields of two objects.
pub(super) fn merge_objects(first: Value, second: Value) -> Value {
    [first, second].into_iter().filter_map(|object| object.as_object().cloned()).flatten().collect()
}
