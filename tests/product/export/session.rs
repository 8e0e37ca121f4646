//! A made-up session that holds a secret in every place where one can be.

use bytes::Bytes;
use serde_json::{Value, json};
use shadowtap::{
    decode::{
        Decoder,
        layers::{compression, msgpack, to_base64},
    },
    games::{
        self,
        shadowverse::{
            battle_node, envelope,
            identity::{self, Udid},
        },
    },
    model::{ConnectionId, Dir, HttpHead, Layer, Opcode, Time},
    store::{Store, Writer},
    wire::{BodyEnd, Event, WebSocketMessage},
};

use crate::support::Tap;

pub const UDID: &str = "5d1c8a52-77e0-4b6f-9a31-c04be19f62d7";
pub const VIEWER_ID: u64 = 731_554_208;
const STEAM_ID: u64 = 76_561_198_011_122_233;
const TICKET: &str = "14000000C0FFEE5EC2E75EC2E7AB";
const SID_SEED: &str = "b7f3a0d49c2e11f0";
const BATTLE: &str = "482913776051";
const NAME: &str = "ルナ8841";
const NODE: &str = "203.0.113.77";

pub fn secrets() -> Vec<Vec<u8>> {
    let udid = Udid::new(UDID).unwrap();
    let made =
        [VIEWER_ID.to_string(), STEAM_ID.to_string(), udid.first_sid(&VIEWER_ID.to_string()), identity::sid(SID_SEED)];
    let given =
        [UDID, TICKET, SID_SEED, BATTLE, NAME, NODE, "hunter2", "crumb77crumb", "4111222233334444", "Ms3xEngineSid"];
    let packed = [STEAM_ID.to_be_bytes().to_vec(), udid.iv().to_vec()];
    made.iter().map(String::as_str).chain(given).map(|text| text.into()).chain(packed).collect()
}

struct Recording {
    decoder: Decoder,
    writer: Writer,
    millis: i64,
}

impl Recording {
    fn event(&mut self, conn: ConnectionId, dir: Dir, event: Event) {
        self.millis += 1;
        let time = Time::new((1_790_000_000_000 + self.millis) * 1_000_000, 6);
        self.decoder.event(conn, dir, time, event, &mut self.writer);
    }

    fn exchange(&mut self, conn: ConnectionId, halves: [(HttpHead, Vec<u8>); 2]) {
        for (dir, (mut head, body)) in Dir::BOTH.into_iter().zip(halves) {
            if !body.is_empty() {
                head.set_header("Content-Length", &body.len().to_string());
            }
            self.event(conn, dir, Event::Head(head));
            self.event(conn, dir, Event::Body(body.into()));
            self.event(conn, dir, Event::End(BodyEnd::Whole));
        }
    }

    fn call(&mut self, name: &str, sid: &str, mut asked: Value, next_seed: &str, data: Value) {
        let (udid, path) = (Udid::new(UDID).unwrap(), format!("/shadowverse/{name}"));
        asked["viewer_id"] = to_base64(&envelope::encrypt(VIEWER_ID.to_string().as_bytes(), udid.iv())).into();
        (asked["steam_id"], asked["steam_session_ticket"]) = (STEAM_ID.into(), TICKET.into());
        let packed = msgpack::encode_value(&asked, msgpack::Style { wide: true, ..Default::default() });
        let mut headers = vec![("SID", sid.to_owned()), ("PARAM", udid.param(&path, &packed, &VIEWER_ID.to_string()))];
        headers.extend((name == "check/special_title").then(|| ("UDID", identity::obfuscate(UDID))));
        let answer =
            json!({"data_headers": {"result_code": 1, "servertime": 1_790_000_000, "sid": next_seed}, "data": data});
        let answer = to_base64(&envelope::encrypt(&msgpack::encode_value(&answer, Default::default()), udid.iv()));
        let request = HttpHead::request("POST", &format!("https://utoongaize.shadowverse.jp{path}"), headers);
        self.exchange(1, [(request, envelope::encrypt(&packed, udid.iv())), (ok("text/html"), answer.into())]);
    }

    fn frame(&mut self, dir: Dir, opcode: Opcode, payload: impl Into<Bytes>) {
        self.event(2, dir, Event::Message(WebSocketMessage::new(opcode, payload.into())));
    }

    fn emit(&mut self, dir: Dir, ack: &str, event: &str, body: Value) {
        let text = if event == "hand" { body.to_string() } else { battle_node::encrypt_text(&body.to_string()) };
        self.frame(dir, Opcode::Text, format!(r#"451-{ack}["{event}",{{"_placeholder":true,"num":0}}]"#));
        self.frame(dir, Opcode::Binary, [vec![4], msgpack::encode_value(&text.into(), Default::default())].concat());
    }

    fn battle(&mut self) {
        let headers = [("BattleId", BATTLE.into()), ("viewerId", battle_node::encrypt_text(&VIEWER_ID.to_string()))];
        let upgrade =
            HttpHead::request("GET", &format!("http://{NODE}:3001/socket.io/?EIO=4&transport=websocket"), headers);
        self.exchange(
            2,
            [(upgrade, vec![]), (HttpHead::response(101, "Switching Protocols", [("Upgrade", "websocket")]), vec![])],
        );
        self.frame(Dir::Down, Opcode::Text, r#"0{"sid":"Ms3xEngineSid","pingInterval":25000}"#);
        let sent = json!({"uri": "InitBattle", "viewerId": VIEWER_ID, "uuid": UDID, "bid": BATTLE, "try": 1, "cat": 2, "pubSeq": 1, "deckNo": 6});
        self.emit(Dir::Up, "0", "msg", sent);
        self.frame(Dir::Down, Opcode::Text, "430[1]");
        let players = json!({"userName": NAME, "oppoId": 6, "seed": 17_548_138});
        self.emit(
            Dir::Down,
            "",
            "synchronize",
            json!({"uri": "Matched", "selfInfo": players, "bid": BATTLE, "playSeq": 1}),
        );
        self.emit(Dir::Up, "", "hand", json!([1, VIEWER_ID, UDID, 0, 6]));
    }

    fn ordinary(&mut self) {
        let form = [("Content-Type", "application/x-www-form-urlencoded"), ("Cookie", "id=crumb77crumb")];
        let mut packed = ok("application/json");
        packed.set_header("Content-Encoding", "gzip");
        let echo =
            compression::compress(Layer::Gzip, format!(r#"{{"hello":"{NAME}","price":1.50}}"#).as_bytes()).unwrap();
        let login = HttpHead::request("POST", &format!("http://forum.test/../con/{VIEWER_ID}"), form);
        self.exchange(3, [(login, b"page=2&password=hunter2".into()), (packed, echo)]);
        let get = |target: &str| {
            (HttpHead::request("GET", &format!("http://forum.test/{target}"), [("Accept", "*/*")]), vec![])
        };
        self.exchange(3, [get("avatar.png"), (ok("image/png"), [b"\x89PNG\0", TICKET.as_bytes()].concat())]);
        let packets = format!(
            "42[\"hi\",\"{NAME}\"]\x1e451-[\"file\",{{\"_placeholder\":true,\"num\":0}}]\x1eb{}",
            to_base64(UDID.as_bytes())
        );
        self.exchange(
            3,
            [get("socket.io/?EIO=4&transport=polling&sid=Ms3xEngineSid"), (ok("text/plain"), packets.into())],
        );
    }
}

fn ok(media: &str) -> HttpHead {
    HttpHead::response(200, "OK", [("Content-Type", media)])
}

/// A store whose only session has an upload and its echo, of those bytes.
pub fn echoed(body: &[u8]) -> Tap {
    let tap = Tap::new();
    let writer = Store::open(&tap.path("store")).unwrap().create("echoed").unwrap();
    let mut recording = Recording { decoder: Decoder::new(games::builtin()), writer, millis: 0 };
    let request = HttpHead::request("PUT", "http://files.test/a", [("Accept", "*/*")]);
    recording.exchange(1, [(request, body[1..].to_vec()), (ok("video/mp4"), body.to_vec())]);
    recording.writer.finish().unwrap();
    tap
}

/// A store whose only session, `played`, has a login, a battle and some ordinary HTTP.
pub fn played() -> Tap {
    let tap = Tap::new();
    let writer = Store::open(&tap.path("store")).unwrap().create("played").unwrap();
    let mut recording = Recording { decoder: Decoder::new(games::builtin()), writer, millis: 0 };
    let (first, next) = (Udid::new(UDID).unwrap().first_sid(&VIEWER_ID.to_string()), identity::sid(SID_SEED));
    recording.call("check/special_title", &first, json!({}), SID_SEED, json!([]));
    let index = json!({
        "user_info": {"name": NAME, "viewer_id": VIEWER_ID}, "user_sleeve_list": [{"sleeve_id": 3}],
        "user_card_list": [{"card_id": 101_334_020}], "user_deck_rotation": {}, "spot_point": 6,
    });
    recording.call("load/index", &next, json!({}), "", index);
    recording.call("payment/finish", &next, json!({"card": "4111222233334444"}), "", json!([]));
    let matched = json!({"battle_id": BATTLE, "node_server_url": format!("{NODE}:3001/socket.io/")});
    recording.call("battle/do_matching", &next, json!({"log": format!("[vid {VIEWER_ID}]")}), "", matched);
    recording.battle();
    recording.ordinary();
    let session = recording.writer.finish().unwrap();
    session.mark(4, true).unwrap();
    session.comment(4, &format!("{NAME} has no sleeves")).unwrap();
    tap
}
