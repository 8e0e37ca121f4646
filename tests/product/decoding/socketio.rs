//! Socket.IO 2 to 4, over each transport.

use serde_json::json;
use shadowtap::{decode::socketio, model::Kind};

use super::*;

const OPEN: &str = r#"0{"sid":"s","upgrades":["websocket"]}"#;
const TWO_ATTACHMENTS: &str = r#"452-1["bin",{"a":{"_placeholder":true,"num":0},"b":{"_placeholder":true,"num":1}}]"#;

impl Recording {
    /// The name and body of each event and ack.
    fn packets(&self) -> Value {
        let packets = self.records.iter().filter(|record| matches!(record.kind, Kind::Event | Kind::Ack));
        packets.map(|record| json!([record.name, record.body_json().value()])).collect()
    }

    fn poll(&mut self, query: &str, body: &[u8]) {
        self.request(1, &format!("GET /socket.io/?transport=polling&{query}"), "", b"");
        self.response(1, 200, body);
    }

    fn post(&mut self, query: &str, body: &[u8]) {
        self.request(2, &format!("POST /socket.io/?transport=polling&{query}"), "", body);
        self.response(2, 200, b"ok");
    }

    /// Every packet, given the body that it has, becomes the bytes that it came as.
    #[track_caller]
    fn assert_round_trip(&self) {
        for record in self.records.iter().filter(|record| record.packet().is_some()) {
            let mut again = record.clone();
            games::builtin().rewrite(&mut again, &record.body_json().value()).unwrap();
            assert_eq!(socketio::to_messages(&again), socketio::to_messages(record));
        }
    }
}

fn joined() -> Value {
    json!([["bin", [{"a": {"$bin": "AAE="}, "b": {"$bin": "BAQ="}}]], ["bin", ["🎴"]]])
}

#[test]
fn how_a_socket_opens_tells_whether_its_attachments_are_marked() {
    for (version, connect, mark) in [("3", Dir::Down, &b"\x04"[..]), ("4", Dir::Down, b"\x04"), ("4", Dir::Up, b"")] {
        let mut recording = Recording::new();
        recording.upgrade(1, &format!("EIO={version}"), "");
        recording.text(1, Dir::Down, OPEN);
        recording.text(1, connect, "40");
        recording.text(1, Dir::Up, TWO_ATTACHMENTS);
        recording.binary(1, Dir::Up, &[mark, b"\x00\x01"].concat());
        recording.text(1, Dir::Up, "3");
        recording.binary(1, Dir::Up, &[mark, b"\x04\x04"].concat());
        recording.text(1, Dir::Down, r#"431["🎴"]"#);
        assert_eq!(recording.packets(), joined());
        recording.assert_round_trip();
    }
}

#[test]
fn a_session_that_starts_on_polling_is_acked_after_its_upgrade() {
    let length = TWO_ATTACHMENTS.len();
    let digits = [length as u8 / 10, length as u8 % 10];
    let in_binary =
        [&[0], &digits[..], b"\xff", TWO_ATTACHMENTS.as_bytes(), b"\x01\x03\xff\x04\x00\x01\x01\x03\xff\x04\x04\x04"];
    for (version, open, event) in [
        ("3", format!("{}:{OPEN}2:40", OPEN.len()), format!("{length}:{TWO_ATTACHMENTS}6:b4AAE=6:b4BAQ=").into_bytes()),
        ("3", format!("{}:{OPEN}", OPEN.len()), in_binary.concat()),
        ("4", OPEN.to_owned(), format!("40\x1e{TWO_ATTACHMENTS}\x1ebAAE=\x1ebBAQ=").into()),
    ] {
        let (mut recording, session) = (Recording::new(), format!("EIO={version}&sid=s"));
        recording.poll(&format!("EIO={version}"), open.as_bytes());
        recording.post(&session, &event);
        recording.upgrade(3, &session, "");
        for (dir, packet) in [(Dir::Up, "2probe"), (Dir::Down, "3probe"), (Dir::Up, "5"), (Dir::Down, r#"431["🎴"]"#)]
        {
            recording.text(3, dir, packet);
        }
        assert_eq!(recording.packets(), joined());
        recording.assert_round_trip();
    }
}

#[test]
fn ack_ids_belong_to_a_direction_and_a_namespace() {
    let mut recording = Recording::new();
    recording.upgrade(1, "EIO=4", "");
    let up = [r#"40/chat,{"token":1}"#, r#"421["main"]"#, r#"42/chat,1["chat",2]"#];
    let down = [r#"421["pushed"]"#, "43/chat,1[3]", "431[4]", r#"44/admin,{"message":"no"}"#];
    up.into_iter().for_each(|packet| recording.text(1, Dir::Up, packet));
    down.into_iter().for_each(|packet| recording.text(1, Dir::Down, packet));
    assert!(recording.back(0).failure.is_some());
    recording.text(1, Dir::Up, "431[]");
    let expected = json!([["main", []], ["chat", [2]], ["pushed", []], ["chat", [3]], ["main", [4]], ["pushed", []]]);
    assert_eq!(recording.packets(), expected);
    recording.assert_round_trip();
}

#[test]
fn the_msgpack_parser_goes_both_ways() {
    for (version, mark) in [("3", &b"\x04"[..]), ("4", b"")] {
        let mut recording = Recording::new();
        recording.upgrade(1, &format!("EIO={version}"), "");
        recording.text(1, Dir::Down, OPEN);
        let event = b"\x84\xa4type\x02\xa3nsp\xa5/chat\xa4data\x92\xa3bin\xc4\x02\x04\x04\xa2id\x07";
        let ack = rmp_serde::to_vec(&json!({"type": 3, "nsp": "/chat", "data": ["🎴"], "id": 7})).unwrap();
        recording.binary(1, Dir::Up, &[mark, event].concat());
        recording.binary(1, Dir::Down, &[mark, &ack].concat());
        assert_eq!(recording.packets(), json!([["bin", [{"$bin": "BAQ="}]], ["bin", ["🎴"]]]));
        recording.assert_round_trip();
    }
}

#[test]
fn broken_packets_are_kept_with_a_note_and_the_rest_still_decode() {
    let mut recording = Recording::new();
    recording.upgrade(1, "EIO=3", "");
    recording.text(1, Dir::Up, TWO_ATTACHMENTS);
    recording.binary(1, Dir::Up, b"\x04one");
    for packet in ["42[oops", "42{}", "junk", r#"42["fine"]"#] {
        recording.text(1, Dir::Up, packet);
    }
    let notes: Vec<String> = recording.records[2..].iter().map(|record| record.all_notes().collect()).collect();
    for (note, words) in
        notes.iter().zip(["1 of its 2 attachments", "not decoded: JSON", "not an array", "not a Socket.IO packet"])
    {
        assert!(note.contains(words), "{note}");
    }
    assert_eq!((notes.len(), recording.back(0).name.as_str(), &recording.back(1).raw[..]), (5, "fine", &b"junk"[..]));
}
