//! Builds the demo's records: API calls, emits with their acks, and pushes, with ids and times that rise.

use serde_json::{Value, json};

use super::players::{BATTLE_ID, PLAYERS, ROOM_ID};
use crate::{
    games::shadowverse::{
        API,
        identity::obfuscate,
        replay::synthetic_socket_records::{self, EmitEnvelope, merge_objects},
        result_and_state_codes::SUCCESS,
    },
    model::{Body, ConnectionId, Dir, HttpHead, Json, Kind, Record, RecordId, Time, Transport},
};

/// The path under which the demo's server has its API.
pub const API_BASE_PATH: &str = "/shadowverse/";

/// The header that marks every HTTP message of the demo as made up.
const DEMO_HEADER: (&str, &str) = ("X-Shadowtap-Demo", "made-up traffic");

/// Each player's connections, indexed by seat.
const API_CONNS: [ConnectionId; 2] = [1, 2];
const SOCKET_CONNS: [ConnectionId; 2] = [3, 4];

/// The demo's recording so far. Its methods take the seat, 0 or 1, of the player who sends or receives.
#[derive(Default)]
pub(super) struct RecordingBuilder {
    pub(super) records: Vec<Record>,
    elapsed_millis: i64,
    /// Each player's latest emit number.
    pub_seq: [u64; 2],
    /// Each player's latest push number.
    play_seq: [u64; 2],
}

impl RecordingBuilder {
    pub(super) fn pause(&mut self, millis: i64) {
        self.elapsed_millis += millis;
    }

    /// Adds an API call that succeeds, and whose response holds `data`.
    pub(super) fn call(&mut self, seat: usize, name: &str, request: Value, data: Value) {
        self.add_call(seat, name, request, SUCCESS, data);
    }

    /// Adds an API call that fails with that result code.
    pub(super) fn failed_call(&mut self, seat: usize, name: &str, request: Value, result_code: i64) {
        self.add_call(seat, name, request, result_code, json!([]));
    }

    fn add_call(&mut self, seat: usize, name: &str, request: Value, result_code: i64, data: Value) {
        let player = &PLAYERS[seat];
        let short_udid = player.viewer_id + 1000;
        let api_record = |dir, kind, head, body: &Value| Record {
            dir,
            kind,
            protocol: API,
            name: name.into(),
            transport: Transport::Http,
            http: Some(head),
            body: Body::Json(Json::from_serialize(body)),
            key: Some(player.udid.into()),
            player: Some(player.viewer_id.to_string()),
            ..Record::default()
        };
        self.pause(70);

        let obfuscated_short_udid = obfuscate(&short_udid.to_string());
        let headers = [
            DEMO_HEADER,
            ("SHORT_UDID", &obfuscated_short_udid),
            ("DEVICE_ID", &player.ticket[..32]),
            ("DEVICE_NAME", "Made-up PC"),
            ("WSS", "1"),
        ];
        let head = HttpHead::request("POST", &format!("https://localhost{API_BASE_PATH}{name}"), headers);
        let account = json!({
            "viewer_id": player.viewer_id.to_string(),
            "steam_id": player.steam_id,
            "steam_session_ticket": player.ticket,
        });
        let request = api_record(Dir::Up, Kind::Request, head, &merge_objects(request, account));
        let request_id = self.add(API_CONNS[seat], request);

        let mut data_headers = json!({"sid": "", "servertime": 0, "result_code": result_code});
        if name == "tool/signup" {
            data_headers["viewer_id"] = player.viewer_id.into();
            data_headers["short_udid"] = short_udid.into();
            data_headers["udid"] = player.udid.into();
        } else if name == "check/game_start" {
            data_headers["sid"] = "rotated".into();
        }
        let body = json!({"data_headers": data_headers, "data": data});
        let response = api_record(Dir::Down, Kind::Response, HttpHead::response(200, "OK", [DEMO_HEADER]), &body);
        self.add(API_CONNS[seat], Record { pair: Some(request_id), ..response });
    }

    /// Adds the request that opens a player's socket.
    pub(super) fn connect(&mut self, seat: usize) {
        let headers = [DEMO_HEADER, ("BattleId", ROOM_ID)];
        self.add_on_socket(seat, synthetic_socket_records::upgrade_request("https://localhost/socket.io/", &headers));
    }

    pub(super) fn close(&mut self, seat: usize) {
        self.add_on_socket(seat, synthetic_socket_records::close());
    }

    /// Adds a player's emit, in its envelope, and the server's ack.
    pub(super) fn emit(&mut self, seat: usize, uri: &str, payload: Value) {
        let player = &PLAYERS[seat];
        self.pause(30);
        self.pub_seq[seat] += 1;
        let envelope = EmitEnvelope {
            viewer_id: player.viewer_id,
            udid: player.udid,
            battle_id: BATTLE_ID,
            pub_seq: Some(self.pub_seq[seat]),
        };
        self.add_with_ack(seat, synthetic_socket_records::event(Dir::Up, "msg", &envelope.wrap(uri, payload)));
    }

    /// Adds two gestures: a touch of the card with that index, and the drag that follows it.
    pub(super) fn drag(&mut self, seat: usize, idx: u64) {
        const TOUCH: u8 = 1;
        const SLIDE_OBJECT: u8 = 5;

        let player = &PLAYERS[seat];
        let touch = json!([TOUCH, player.viewer_id, player.udid, 0, idx]);
        self.add_on_socket(seat, synthetic_socket_records::event(Dir::Up, "hand", &touch));
        self.pause(150);

        self.pub_seq[seat] += 1;
        let slide = json!([SLIDE_OBJECT, player.viewer_id, player.udid, self.pub_seq[seat], "0"]);
        self.add_with_ack(seat, synthetic_socket_records::event(Dir::Up, "hand", &slide));
    }

    /// Adds a player's heartbeat and the server's answer.
    pub(super) fn heartbeat(&mut self, seat: usize) {
        self.add_on_socket(seat, synthetic_socket_records::client_heartbeat(self.play_seq[seat]));
        self.add_on_socket(seat, synthetic_socket_records::server_heartbeat());
    }

    /// Adds a push without a `playSeq`, which the client handles at once.
    pub(super) fn push_unsequenced(&mut self, seat: usize, uri: &str, payload: Value) {
        let body = merge_objects(json!({"uri": uri}), payload);
        self.add_on_socket(seat, synthetic_socket_records::event(Dir::Down, "synchronize", &body));
    }

    /// Adds a push with the next `playSeq`, which the client handles in order.
    pub(super) fn push(&mut self, seat: usize, uri: &str, payload: Value) {
        self.play_seq[seat] += 1;
        let sequence = json!({"playSeq": self.play_seq[seat], "resultCode": 1});
        self.push_unsequenced(seat, uri, merge_objects(payload, sequence));
    }

    /// Adds an emit that asks for an ack under the player's latest `pubSeq`, and that ack.
    fn add_with_ack(&mut self, seat: usize, mut emit: Record) {
        let pub_seq = self.pub_seq[seat];
        emit.transport = synthetic_socket_records::packet_transport(Some(pub_seq));
        emit.id = self.add_on_socket(seat, emit.clone());
        self.add_on_socket(seat, synthetic_socket_records::ack(&emit, &pub_seq.into()));
    }

    fn add_on_socket(&mut self, seat: usize, record: Record) -> RecordId {
        self.add(SOCKET_CONNS[seat], record)
    }

    fn add(&mut self, conn: ConnectionId, record: Record) -> RecordId {
        let id = self.records.len() as RecordId + 1;
        let time = Time::new(self.elapsed_millis * 1_000_000, 3);
        self.records.push(Record { id, time, conn, ..record });
        id
    }
}
