//! Tests of keys from the traffic, and of signatures. The ciphertexts and digests come from Python's `cryptography`,
//! `hmac` and `hashlib`.

use serde_json::json;

use super::{Profile, ProfileSource, tests::parse};
use crate::{
    decode::{Game, Games, Interpreter, layers::aes},
    games,
    model::{Dir, HttpHead, Kind, Note, Opcode, Record, Transport},
    replay::ReplayAdapter,
    scrub::{ScrubReport, SecretCollector},
};

const KEYS: &str = "keys.secret = 'text:0123456789abcdef'";

/// `{"from":"A"}` under a key of sixteen As, and the same for B, with an IV of zeros.
const FROM_A: &str = "b7ca2c7f00ad3d240fa5d89927350d92";
const FROM_B: &str = "597c7c78d0f44c726d95aac2a6e16dd5";

/// A game whose login response has the key of the later requests.
const LOGIN_GAME: &str = r#"
    aes = { key = "k", iv = "zeros(16)" }
    request.layers = ["hex", "aes", "json"]
    response.layers = ["json"]
    response.remember.k = "field('k')"
"#;

struct Session {
    games: Games,
    interpreter: Interpreter,
    last_id: u64,
}

impl Session {
    fn new(settings: &str) -> Self {
        Self::of(Games::new(vec![Game::from(parse(&format!("name = 'p'\n{KEYS}\n{settings}")).unwrap())]))
    }

    fn of(games: Games) -> Self {
        Self { interpreter: Interpreter::new(games.clone()), games, last_id: 0 }
    }

    fn add(&mut self, mut record: Record, payload: &str) -> Record {
        self.last_id += 1;
        record.id = self.last_id;
        record.set_raw(payload.to_owned().into());
        self.interpreter.interpret(&mut record);
        record
    }

    fn ask(&mut self, target: &str, headers: &[(&str, &str)], payload: &str) -> Record {
        let http = Some(HttpHead::request("POST", &format!("http://h{target}"), headers.iter().copied()));
        self.add(Record { kind: Kind::Request, transport: Transport::Http, http, ..Record::default() }, payload)
    }

    fn answer(&mut self, request: &Record, headers: &[(&str, &str)], payload: &str) -> Record {
        let http =
            Some(HttpHead { url: request.url().into(), ..HttpHead::response(200, "OK", headers.iter().copied()) });
        let (kind, dir, pair) = (Kind::Response, Dir::Down, Some(request.id));
        self.add(Record { kind, dir, pair, transport: Transport::Http, http, ..Record::default() }, payload)
    }

    fn log_in(&mut self, headers: &[(&str, &str)], key: &str) -> Record {
        let request = self.ask("/login", headers, "");
        self.answer(&request, &[], &format!(r#"{{"k":"{key}"}}"#))
    }

    fn send(&mut self, conn: u64, dir: Dir, payload: &str) -> Record {
        self.add(Record { conn, dir, transport: Transport::WebSocket(Opcode::Text), ..Record::default() }, payload)
    }

    fn edited(&self, record: &Record, body: serde_json::Value) -> Record {
        let mut record = record.clone();
        self.games.rewrite(&mut record, &body).unwrap();
        record
    }

    fn scrubbed<const N: usize>(&self, mut records: [Record; N]) -> [Record; N] {
        let mut collector = SecretCollector::new(&self.games);
        collector.collect_all(&records);
        let scrubber = collector.finish();
        for record in &mut records {
            scrubber.scrub_record(record, &mut ScrubReport::default());
        }
        records
    }
}

fn is_wrong(record: &Record) -> bool {
    matches!(record.notes[..], [Note::WrongSignature(_)])
}

#[test]
fn each_item_of_a_list_has_the_iv_beside_it_and_gets_its_own_stand_in() {
    let mut session = Session::new(
        r#"aes = { key = "secret", iv = "field('rows.iv')" }
        request = { layers = ["json"], fields = [{ path = "rows.v", layers = ["base64", "aes", "json"] }] }
        response.layers = ["json"]"#,
    );
    let [a, b] = ["A", "B"].map(|letter| letter.repeat(16));
    let sent = format!(
        r#"{{"rows":[{{"iv":"{a}","v":"9WuQFl3NReqYAy2PjrgGPw=="}},{{"v":"MO4Y+wwLV7kjjYKVN88S5A==","iv":"{b}"}}]}}"#
    );
    let request = session.ask("/", &[], &sent);
    assert_eq!(request.node().value(), json!({"rows": [{"iv": a, "v": [1]}, {"v": [2], "iv": b}]}));

    let [scrubbed] = session.scrubbed([request]);
    let wire = str::from_utf8(&scrubbed.raw).unwrap();
    assert!(!wire.contains(&a) && !wire.contains(&b));
    let again = session.ask("/", &[], wire).node().value();
    assert_eq!((&again["rows"][0]["v"], &again["rows"][1]["v"]), (&json!([1]), &json!([2])));
}

#[test]
fn clients_keep_apart_by_their_id_or_else_by_which_key_fits() {
    for client in ["client = \"header('Who')\"", ""] {
        let mut session = Session::new(&format!("{client}{LOGIN_GAME}"));
        let early = session.ask("/", &[("Who", "a")], FROM_A);
        assert_eq!(early.undecoded.unwrap().reason(), "AES: no earlier message of this client gave its k");

        session.log_in(&[("Who", "a")], &"A".repeat(16));
        session.log_in(&[("Who", "b")], &"B".repeat(16));
        for (who, payload) in [("a", FROM_A), ("b", FROM_B), ("b", FROM_B), ("a", FROM_A)] {
            let request = session.ask("/", &[("Who", who)], payload);
            assert_eq!(request.node().value(), json!({"from": who.to_uppercase()}));
            assert_eq!(request.key.unwrap(), format!("k={}", who.to_uppercase().repeat(16)));
        }
    }
}

#[test]
fn a_stand_in_has_the_length_of_its_key_whatever_that_looks_like() {
    for key in ["user@example.org", "1234567890123456", "a b&c%d=e:f.g-h/", "ééééaaaaaaaa"] {
        let mut session = Session::new(&LOGIN_GAME.replace("key = \"k\"", "key = \"pad(k, 16)\""));
        let login = session.log_in(&[], key);
        let request =
            session.ask("/", &[], &hex::encode(aes::encrypt(b"[7]", key.as_bytes(), Some(&[0; 16])).unwrap()));

        let [login, request] = session.scrubbed([login, request]);
        let mut stand_in = login.node().get("k").unwrap().as_str().unwrap().into_owned().into_bytes();
        assert!(stand_in != key.as_bytes() && (stand_in.len() == 16 || !key.is_ascii()), "{key}");
        stand_in.resize(16, 0);
        assert_eq!(aes::decrypt(&hex::decode(&request.raw).unwrap(), &stand_in, Some(&[0; 16])).unwrap(), b"[7]");
    }
}

#[test]
fn each_websocket_has_its_own_key_and_a_push_takes_up_the_live_one() {
    let mut session = Session::new(
        r#"aes = { key = "k", iv = "zeros(16)" }
        request = { layers = ["json"], remember.k = "field('k')" }
        response.layers = ["hex", "aes", "json"]"#,
    );
    let mut logins = Vec::new();
    for (conn, letter) in [(1, "A"), (2, "B")] {
        let http = Some(HttpHead::request("GET", "http://h/", [("Upgrade", "websocket")]));
        session.add(Record { conn, kind: Kind::Request, transport: Transport::Http, http, ..Record::default() }, "");
        logins.push(session.send(conn, Dir::Up, &format!(r#"{{"k":"{}"}}"#, letter.repeat(16))));
    }
    assert_eq!(session.send(2, Dir::Down, FROM_B).node().value(), json!({"from": "B"}));
    let mut push = session.send(1, Dir::Down, FROM_A);

    session.games.extension_for::<dyn ReplayAdapter>(&push).unwrap().adapt_push(&logins[1], &mut push);
    assert_eq!(session.edited(&push, json!({"from": "B"})).raw, FROM_B);
}

#[test]
fn a_query_is_a_payload_and_its_ciphertext_stays_in_no_scrubbed_url() {
    const HI: &str = "db42f18279f81653b1c083c5ae535e51";
    let mut session = Session::new(
        r#"aes = { key = "secret", iv = "secret", padding = "zero" }
        request = { query = ["hex", "aes", "form"], layers = ["form"] }
        response.layers = ["json"]
        secrets.names = ["word"]"#,
    );
    let request = session.ask(&format!("/a?{HI}&_=1"), &[], "");
    assert_eq!(
        session.edited(&request, json!({"word": "ho"})).url(),
        "http://h/a?540fe9b689692bfa196c4a99fcb0acac&_=1"
    );
    let with_body = session.ask(&format!("/a?{HI}"), &[], "n=1");
    assert_eq!(with_body.node().value(), json!({"query": {"word": "hi"}, "body": {"n": "1"}}));
    assert_eq!(session.edited(&with_body, json!({"query": {"word": "hi"}, "body": {"n": "2"}})).raw, "n=2");

    let response = session.answer(&request, &[], "{}");
    let broken = session.ask(&format!("/a?{HI}00"), &[], "");
    let records = session.scrubbed([request, response, broken]);
    assert!(records.iter().all(|record| !format!("{record:?}").contains(HI)));
    let again = session.ask(records[0].http.as_ref().unwrap().target(), &[], "");
    assert_eq!(again.node().value(), json!({"word": "Player1"}));
}

#[test]
fn a_signature_layer_covers_the_exact_bytes() {
    for (settings, sent, edit, edited) in [
        (
            r#"at = "array", value = "hex(hmac_sha1(secret, path + ' ' + content))""#,
            r#"[1, {"w": "hi"}, "ff4eb2e0fe868a17015f1b280709acc6305b4a28"]"#,
            json!([1, {"w": "ho"}]),
            r#"[1, {"w": "ho"}, "b8aa7d3a1ff416f50ac6fa386a73e863ae9ad6ab"]"#,
        ),
        (
            r#"at = "prefix", separator = ";", value = "hex(hmac_md5(secret, content))""#,
            r#"df10a1d8fcb50c2cebbc332542292c20;{"w": "hi"}"#,
            json!({"w": "ho"}),
            r#"c796cb3ca1863f89f66a9c282d7f687c;{"w": "ho"}"#,
        ),
        (
            r#"at = "suffix", size = 32, value = "hex(hmac_md5(secret, content))""#,
            r#"{"w": "hi"}df10a1d8fcb50c2cebbc332542292c20"#,
            json!({"w": "ho"}),
            r#"{"w": "ho"}c796cb3ca1863f89f66a9c282d7f687c"#,
        ),
    ] {
        let layers = format!(r#"layers = [{{ layer = "signature", {settings} }}, "json"]"#);
        let mut session = Session::new(&format!("request.{layers}\nresponse.{layers}"));
        let request = session.ask("/a", &[], sent);
        let response = session.answer(&request, &[], sent);
        for record in [request, response] {
            assert_eq!(record.notes, []);
            assert_eq!(session.edited(&record, edit.clone()).raw, edited);
        }
        assert!(is_wrong(&session.ask("/a", &[], &sent.replace(": ", ":"))));
        for end in 0..sent.len() {
            let cut = session.ask("/a", &[], &sent[..end]);
            assert!(end == 0 || cut.undecoded.is_some() || is_wrong(&cut));
        }
    }
}

#[test]
fn a_field_signs_the_body_around_it_or_an_object_with_its_white_space() {
    let mut session = Session::new(
        r#"request.layers = ["json"]
        request.signatures = [{ field = "mac", value = "hex(hmac_md5(secret, field('data')))" }]
        response.layers = ["json"]
        response.signatures = [{ field = "digest", value = "upper(hex(md5(query('t') + content + 'pepper')))[16:]" }]"#,
    );
    let request = session.ask("/?t=T0", &[], r#"{"data": {"w": "hi"}, "mac": "df10a1d8fcb50c2cebbc332542292c20"}"#);
    let response = session.answer(&request, &[], "{\"word\": \"hi\", \"digest\": \"5185B3AD67E2E431\"}\n");
    assert!(request.notes.is_empty() && response.notes.is_empty());

    let edited = session.edited(&response, json!({"word": "ho", "digest": "stale"}));
    assert_eq!(edited.raw, "{\"word\": \"ho\", \"digest\": \"0FB5B30E2C32B4C0\"}\n");
    assert_eq!(edited.node().value()["digest"], "0FB5B30E2C32B4C0");
    assert!(is_wrong(&session.ask("/", &[], r#"{"data": {"w": "hi"}}"#)));

    let without_token = session.ask("/", &[], "");
    let unchecked = session.answer(&without_token, &[], r#"{"digest": "0"}"#);
    let note = "unchecked signature: the one in the field digest: the request's parameter t is missing";
    assert_eq!(unchecked.notes, [Note::from_sentence(note.into())]);
}

#[test]
fn a_request_without_a_body_is_signed_again_for_its_scrubbed_url() {
    let mut session = Session::new(
        r#"request.layers = ["json"]
        request.signatures = [{ header = "Sig", value = "hex(hmac_md5(secret, query('token')))" }]
        response.layers = ["json"]"#,
    );
    let request = session.ask("/?token=%7B%22w%22:%20%22hi%22%7D", &[("Sig", "df10a1d8fcb50c2cebbc332542292c20")], "");
    assert_eq!(request.notes, []);
    let [scrubbed] = session.scrubbed([request.clone()]);
    assert_ne!(scrubbed.header("Sig"), request.header("Sig"));
    let head = scrubbed.http.unwrap();
    assert_eq!(session.ask(head.target(), &[("Sig", head.header("Sig").unwrap())], "").notes, []);
}

#[test]
fn a_response_is_selected_by_its_requests_name_and_may_fail_by_a_header() {
    let mut session = Session::new(
        r#"request = { layers = ["form"], name = ["cmd"] }
        response.layers = ["json"]
        message = [{ names = ["get*"], response.layers = ["hex", "json"] }, { paths = ["/*?raw=1"], response.layers = ["text"] }]
        failure = [{ header = "X-Status", is_not = [0] }]
        codes.X-Status = { 7 = "asleep" }"#,
    );
    for (target, command, body) in [("/", "cmd=getAll", json!([])), ("/?raw=1", "cmd=x", json!("5b5d"))] {
        let request = session.ask(target, &[], command);
        let response = session.answer(&request, &[("x-status", "7")], "5b5d");
        assert_eq!((response.node().value(), response.failure.as_deref()), (body, Some("7 asleep")));
    }
}

#[test]
fn two_header_names_do_not_make_a_call_shadowverses() {
    let headers = [("SID", "0123456789abcdef0123456789abcdef"), ("PARAM", "0123456789abcdef0123456789abcdef01234567")];
    let mut session = Session::of(games::builtin());
    assert_eq!(session.ask("/say", &headers, &"QUJD".repeat(16)).protocol.as_str(), "http");
    assert_eq!(session.ask("/shadowverse/load/index", &headers, "damaged").protocol.as_str(), "shadowverse-api");
}

#[test]
fn a_part_of_a_header_or_of_the_path_gets_a_stand_in_within_it() {
    let mut session = Session::new(
        r#"client = "before(after(header('Who'), 'me:'), ';')"
        aes = { key = "after(path, '/s/')", iv = "zeros(16)" }
        request.layers = ["hex", "aes", "json"]
        response.layers = ["json"]"#,
    );
    let key = "q7w8e9r0t1y2u3i4";
    let payload = hex::encode(aes::encrypt(b"[7]", key.as_bytes(), Some(&[0; 16])).unwrap());
    let request = session.ask(&format!("/s/{key}"), &[("Who", "me:z5x6c7v8b9;v:1")], &payload);
    let [scrubbed] = session.scrubbed([request]);

    let text = format!("{scrubbed:?}");
    assert!(!text.contains(key) && !text.contains("z5x6c7v8b9") && text.contains(";v:1"), "{text}");
    let again = session.ask(scrubbed.http.as_ref().unwrap().target(), &[], str::from_utf8(&scrubbed.raw).unwrap());
    assert_eq!(again.node().text(), "[7]");
}

#[test]
fn a_protobuf_type_goes_by_the_path_and_an_unknown_one_is_a_mistake() {
    let folder = tempfile::tempdir().unwrap();
    let proto = folder.path().join("a.proto");
    std::fs::write(&proto, "syntax = 'proto3'; message Buy { int32 item = 1; }").unwrap();
    let schema = games::ProtoFiles::read(&[proto], None).unwrap().schema();
    let load = |name: &str| {
        let text = format!(
            "name = 'p'\nrequest.layers = ['protobuf']\nresponse.layers = ['protobuf']\n[[message]]\npaths = ['/buy']\n\
             request.layers = [{{ layer = 'protobuf', message = '{name}' }}]"
        );
        Profile::parse(&text, "p.toml".as_ref(), &games::Keys::default(), &schema, ProfileSource::UserFile)
    };

    let mut session = Session::of(Games::new(vec![Game::from(load("Buy").unwrap())]));
    assert_eq!(session.ask("/buy", &[], "\x08\x05").node().text(), r#"{"item":5}"#);
    assert_eq!(session.ask("/sell", &[], "\x08\x05").node().text(), r#"{"1":5}"#);
    assert!(load("Buyy").err().unwrap().to_string().starts_with("p.toml, line 6: "));
}

#[test]
fn or_signs_a_request_that_lacks_the_signed_field() {
    const OF_NOTHING: &str = "d41d8cd98f00b204e9800998ecf8427e";
    const OF_ABC: &str = "900150983cd24fb0d6963f7d28e17f72";
    let mut session = Session::new(
        r#"request.layers = ["form"]
        request.signatures = [{ header = "Code", value = "hex(md5(or(field('data'), '')))" }]
        response.layers = ["json"]"#,
    );
    assert_eq!(session.ask("/", &[("Code", OF_ABC)], "data=abc").notes, []);
    assert!(is_wrong(&session.ask("/", &[("Code", OF_ABC)], "")));

    let empty = session.ask("/", &[("Code", OF_NOTHING)], "");
    let [exported] = session.scrubbed([empty]);
    assert!(exported.notes.is_empty() && !exported.is_body_unknown(), "{exported:?}");
    assert_eq!(exported.header("Code"), Some(OF_NOTHING));
}

#[test]
fn or_does_not_hide_a_key_that_was_not_given() {
    let mut session = Session::new(
        r#"keys.other = "given"
        request = { layers = [{ layer = "xor", key = "or(other, secret)" }, "text"] }
        response.layers = ["json"]"#,
    );
    assert!(session.ask("/", &[], "QQQQ").undecoded.unwrap().reason().contains("--key p.other"));
}
