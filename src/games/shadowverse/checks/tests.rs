//! Tests the checks of connections and API calls, record by record. Whole battles are in the product tests.

use serde_json::{Value, json};

use super::*;
use crate::{
    decode::Codec,
    games::shadowverse::Shadowverse,
    model::{Body, Dir, HttpHead, Json, PacketFraming, RecordId, Transport},
};

/// Feeds the checks as a live capture does: a request does not know yet that it will be answered.
#[derive(Default)]
struct Live {
    all: AllChecks,
    findings: Findings,
    last: RecordId,
    millis: i64,
    conn: ConnectionId,
}

impl Live {
    fn now(&self) -> Time {
        Time::new(self.millis * 1_000_000, 3)
    }

    fn wait(&mut self, seconds: i64) {
        self.millis += seconds * 1000;
        self.all.tick(self.now(), &mut self.findings);
    }

    fn feed(&mut self, record: Record, body: Value) -> RecordId {
        self.last += 1;
        self.millis += 1;
        let body = if body.is_null() { Body::None } else { Body::Json(Json::from_serialize(&body)) };
        let mut record = Record { id: self.last, time: self.now(), conn: self.conn, body, ..record };
        if record.kind != Kind::Control {
            Shadowverse::default().describe(&mut record);
        }
        self.all.check_record(&record, &mut self.findings);
        self.last
    }

    fn packet(kind: Kind, dir: Dir, ack_id: Option<u64>) -> Record {
        Record {
            kind,
            dir,
            protocol: NODE,
            transport: Transport::SocketIo(PacketFraming { ack_id, ..PacketFraming::default() }),
            ..Record::default()
        }
    }

    fn send(&mut self, uri: &str, seq: i64) -> RecordId {
        self.feed(Self::packet(Kind::Event, Dir::Up, Some(self.last)), json!({"uri": uri, "pubSeq": seq}))
    }

    fn ack(&mut self, event: RecordId, arguments: Value) {
        self.feed(
            Record { pair: Some(event), name: "Echo".into(), ..Self::packet(Kind::Ack, Dir::Down, None) },
            arguments,
        );
    }

    fn exchange(&mut self, uri: &str, seq: i64) {
        let event = self.send(uri, seq);
        self.ack(event, json!([seq]));
    }

    fn push(&mut self, uri: &str, seq: i64) -> RecordId {
        self.feed(Self::packet(Kind::Event, Dir::Down, None), json!({"uri": uri, "playSeq": seq}))
    }

    fn beat(&mut self, opponent: Option<&str>) {
        let alive = |dir| Record { event: Some("alive".into()), ..Self::packet(Kind::Event, dir, None) };
        self.feed(alive(Dir::Up), json!({}));
        if let Some(opponent) = opponent {
            self.feed(alive(Dir::Down), json!({"scs": "ONLINE", "ocs": opponent}));
        }
    }

    fn control(&mut self, name: &str, dir: Dir) {
        let record = Self::packet(Kind::Control, dir, None);
        self.feed(Record { protocol: Protocol::SOCKETIO, name: name.into(), ..record }, Value::Null);
    }

    fn ask(&mut self, name: &str, body: Value) -> Record {
        let http = Some(HttpHead::request("POST", &format!("http://h/{name}"), [("SID", "s")]));
        let request =
            Record { kind: Kind::Request, protocol: API, transport: Transport::Http, http, ..Record::default() };
        Record { pair: Some(self.feed(request.clone(), body)), kind: Kind::Response, dir: Dir::Down, ..request }
    }

    fn call(&mut self, name: &str, answer: Value) {
        let response = self.ask(name, json!({}));
        self.feed(response, answer);
    }

    fn so_far(&self) -> Vec<(&'static str, u64)> {
        self.findings.list().iter().map(|finding| (finding.rule.0, finding.count)).collect()
    }

    fn finish(&mut self) -> Vec<(&'static str, u64)> {
        self.all.finish(&mut self.findings);
        self.so_far()
    }

    fn has_skipped(&self, reason: &str) -> bool {
        self.all.skipped_checks().iter().any(|skipped| skipped.why.contains(reason))
    }

    fn message(&self, position: usize) -> &str {
        &self.findings.list()[position].message
    }
}

fn result(code: i64) -> Value {
    json!({"data_headers": {"result_code": code}, "data": []})
}

#[test]
fn a_gap_is_certain_only_once_the_push_is_late() {
    let mut live = Live::default();
    for seq in [7, 10, 8, 9, 9, 11, 14, 12] {
        live.push("PlayActions", seq);
    }
    assert_eq!(live.so_far(), []);
    live.wait(3);
    assert_eq!(live.finish(), [("play-seq-gap", 1)]);
    assert!(live.message(0).starts_with("playSeq 13 did not come"));
}

#[test]
fn late_pushes_cannot_split_a_gap_without_end() {
    let mut live = Live::default();
    for seq in [2, 1000].into_iter().chain((4..=200).step_by(2)) {
        live.push("PlayActions", seq);
    }
    assert_eq!(live.so_far(), [("play-seq-gap", 100 - 64)]);
    assert_eq!(live.finish(), [("play-seq-gap", 100)]);
}

#[test]
fn the_count_may_start_again_with_a_battle_or_a_socket() {
    let mut live = Live::default();
    for (uri, seq) in
        [("Matched", 1), ("Deal", 2), ("Ready", 3), ("Matched", 1), ("TurnStart", 4), ("Matched", 1), ("Deal", 2)]
    {
        live.push(uri, seq);
    }
    live.conn = 2;
    live.push("InitNetwork", 0);
    live.push("TurnStart", 30);
    assert_eq!(live.finish(), []);
}

#[test]
fn a_lost_first_push_is_a_gap() {
    let mut live = Live::default();
    live.push("InitNetwork", 0);
    live.push("BattleStart", 2);
    assert_eq!(live.finish(), [("play-seq-gap", 1)]);
}

#[test]
fn a_lost_ack_is_found_while_the_game_is_frozen_and_then_its_resend() {
    let mut live = Live::default();
    live.exchange("Echo", 1);
    live.send("TurnEnd", 2);
    live.wait(9);
    assert_eq!(live.so_far(), []);
    live.wait(2);
    assert_eq!(live.so_far(), [("missing-ack", 1)]);
    live.exchange("TurnEnd", 2);
    assert_eq!(live.finish(), [("missing-ack", 1)]);
    assert_eq!(live.findings.list()[0].effects[0].rule.0, "resend");
}

#[test]
fn a_resend_after_a_prompt_ack_is_not_the_servers_fault() {
    let mut live = Live::default();
    live.exchange("TurnEnd", 1);
    live.wait(5);
    live.exchange("TurnEnd", 1);
    assert_eq!(live.finish(), []);

    let late = live.send("Echo", 2);
    live.wait(5);
    let again = live.send("Echo", 2);
    live.ack(late, json!([2]));
    live.ack(again, json!([2]));
    assert_eq!(live.finish(), [("resend", 1)]);
}

#[test]
fn an_ack_that_may_be_on_its_way_is_not_missing() {
    let mut live = Live::default();
    live.send("ChatStamp", 1);
    let first = live.send("Echo", 2);
    let second = live.send("Echo", 3);
    live.ack(second, json!([3]));
    live.ack(first, json!([2]));
    live.send("TurnEnd", 4);
    live.control("close", Dir::Up);
    live.control("close", Dir::Down);
    live.conn = 2;
    live.exchange("TurnEnd", 4);
    live.wait(60);
    assert_eq!(live.finish(), []);
    assert!(live.all.skipped_checks().iter().any(|unchecked| unchecked.why.starts_with("1 ack may")));
}

#[test]
fn a_pong_shows_that_the_last_ack_had_its_chance() {
    let mut live = Live::default();
    live.send("TurnEnd", 1);
    live.control("ping", Dir::Up);
    live.control("pong", Dir::Down);
    assert_eq!(live.finish(), [("missing-ack", 1)]);
}

#[test]
fn an_ack_must_return_the_number_and_may_carry_a_failure() {
    let mut live = Live::default();
    for (seq, arguments) in (1..).zip([json!([7]), json!([]), json!([3, {"resultCode": 30212}])]) {
        let event = live.send("Echo", seq);
        live.ack(event, arguments);
    }
    assert_eq!(live.finish(), [("wrong-ack", 2), ("result-code", 1)]);
    assert_eq!(
        [live.message(0), live.message(1)],
        ["the ack of Echo returns 7, not its pubSeq 1", "Echo failed: 30212 already in battle"]
    );
}

#[test]
fn a_heartbeat_may_stop_on_either_side() {
    let beats = |answers: &[Option<&str>], then_silence: i64| {
        let mut live = Live::default();
        live.exchange("TurnStart", 1);
        for &answer in answers {
            live.beat(answer);
            live.wait(5);
        }
        live.wait(then_silence);
        live.exchange("PlayActions", 2);
        live.finish();
        live.findings.list().iter().map(|finding| finding.message.clone()).collect::<Vec<_>>().join("\n")
    };
    let online = Some("ONLINE");
    assert_eq!(beats(&[online, None, online, online, None], 0), "");
    assert!(beats(&[online, None, None, None], 0).starts_with("the server stopped answering"));
    assert!(beats(&[online; 4], 40).starts_with("the client stopped sending Gungnir"));
    assert!(beats(&[online, Some("OFFLINE")], 0).contains("OFFLINE"));
}

#[test]
fn nothing_is_lost_across_a_hole_in_the_recording() {
    let mut live = Live::default();
    live.push("TurnStart", 6);
    live.send("Echo", 5);
    live.ask("load/index", json!({}));
    live.feed(Record::unrecorded(Default::default(), "1 record".into()), Value::Null);
    live.push("TurnStart", 20);
    live.exchange("Echo", 9);
    assert_eq!(live.finish(), []);
}

#[test]
fn a_battle_that_goes_on_past_the_limit_is_reported_as_not_checked() {
    let mut live = Live::default();
    for conn in 1..=1025 {
        live.conn = conn;
        live.exchange("TurnStart", 1);
    }
    live.conn = 2;
    live.exchange("TurnEnd", 2);
    assert!(!live.has_skipped("512 battles"), "a battle that was dropped but never went on lost nothing");

    live.conn = 1;
    live.exchange("TurnEnd", 2);
    assert!(live.has_skipped("only the newest 512 battles are followed"));
    assert!(live.has_skipped("for 1 player, no turn's end"));
}

#[test]
fn a_connection_that_goes_on_past_the_limit_is_reported_as_not_checked() {
    let mut live = Live::default();
    for conn in 1..=4097 {
        live.conn = conn;
        live.push("Matched", 1);
    }
    assert!(!live.has_skipped("battle connections"));

    live.conn = 1;
    live.push("Deal", 3);
    assert!(live.has_skipped("at most 4096 battle connections are followed"));
}

#[test]
fn a_bare_object_is_a_missing_endpoint_while_the_sid_still_works() {
    let mut live = Live::default();
    for (name, answer) in [("a", result(1)), ("b", json!({})), ("c", json!({})), ("a", result(1768))] {
        live.call(name, answer);
    }
    assert_eq!(live.finish(), [("empty-answer", 1); 2]);
    live.call("a", json!({}));
    live.call("d", json!({}));
    live.wait(4);
    assert_eq!(live.so_far()[2..], [("lost-sid", 2)]);
}

#[test]
fn each_bad_answer_is_said_once() {
    let mut live = Live::default();
    live.ask("hangs", json!({}));
    for answer in [result(2011), result(2011), Value::Null, json!("Fatal error"), result(1)] {
        live.call("a", answer);
    }
    let left_out = Record {
        undecoded: Some(crate::model::Undecoded::LeftOut("bytes".into())),
        ..live.ask("account/x", json!({}))
    };
    live.feed(left_out, Value::Null);
    assert_eq!(live.finish(), [("result-code", 2), ("empty-answer", 1), ("bad-answer", 1), ("no-answer", 1)]);
    assert_eq!(live.message(0), "a failed: 2011 feature maintenance");
}

#[test]
fn a_conduct_error_comes_with_the_entry_before_it() {
    let mut live = Live::default();
    let entries = ["Loaded", "Idx40 notHandCard", "ConductError", "ConductError", "TurnEnd"];
    let log = entries.map(|entry| format!("1/16:34:02:382:[bid 1 vid 2]{entry}")).join("&&");
    live.ask("battle/add_client_log", json!({"log": log}));
    assert_eq!(live.so_far(), [("client-error", 1); 2]);
    assert!(live.message(0).ends_with(": Idx40 notHandCard") && live.message(1).ends_with("no reason"));
}
