//! Traffic of no game.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
};

use serde_json::{Value, json};
use shadowtap::decode::layers::{aes, to_base64};
use tokio_tungstenite::tungstenite::{self, Message};

use super::{NOTHING, serve, served, verify};
use crate::support::Tap;

pub(super) fn entry(method: &str, target: &str, sent: &str, answer: Value) -> Value {
    let headers = json!([{"name": "Content-Type", "value": "application/json"}]);
    json!({
        "startedDateTime": "2026-06-07T12:00:00Z",
        "request": {"method": method, "url": format!("http://site.test{target}"), "headers": [], "postData": {"text": sent}},
        "response": {"status": 200, "headers": headers, "content": {"text": answer.to_string()}},
    })
}

/// A message that starts with `>` is the client's.
fn socket(target: &str, messages: &[&str]) -> Value {
    let message = |text: &&str| {
        let way = if text.starts_with('>') { "send" } else { "receive" };
        json!({"type": way, "time": 1_780_833_601, "opcode": 1, "data": text.trim_start_matches('>')})
    };
    let headers = json!([{"name": "Upgrade", "value": "websocket"}]);
    json!({
        "startedDateTime": "2026-06-07T12:00:00Z",
        "request": {"method": "GET", "url": format!("ws://site.test{target}"), "headers": headers},
        "response": {"status": 101, "headers": headers},
        "_webSocketMessages": messages.iter().map(message).collect::<Value>(),
    })
}

pub(super) fn har(tap: &Tap, name: &str, entries: &[Value]) {
    fs::write(tap.path(name), json!({"log": {"version": "1.2", "entries": entries}}).to_string()).unwrap();
}

/// "200 body".
fn fetch(server: SocketAddr, method: &str, target: &str, body: &str) -> String {
    let (mut connection, mut answer) = (TcpStream::connect(server).unwrap(), String::new());
    let head =
        format!("{method} {target} HTTP/1.1\r\nHost: site.test\r\nConnection: close\r\nContent-Length: {}", body.len());
    write!(connection, "{head}\r\n\r\n{body}").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    format!("{} {}", &answer[9..12], answer.split_once("\r\n\r\n").unwrap().1)
}

/// Sends a text, or awaits one and gives it.
fn connect(server: SocketAddr, target: &str) -> impl FnMut(Option<&str>) -> String + use<> {
    let mut socket =
        tungstenite::client(format!("ws://{server}{target}"), TcpStream::connect(server).unwrap()).unwrap().0;
    move |text| match text {
        Some(text) => socket.send(Message::text(text)).map(|()| String::new()).unwrap(),
        None => socket.read().unwrap().to_string(),
    }
}

#[test]
fn requests_are_matched_by_endpoint_then_body_then_order() {
    let tap = Tap::new();
    let item = |id: u8, answer: u8| {
        entry("POST", "/item?nonce=1", &json!({"id": id, "kind": "a"}).to_string(), json!([answer]))
    };
    har(&tap, "site.har", &[entry("GET", "/", "", json!([0])), item(1, 1), item(2, 2), item(1, 3)]);
    let server = serve(&tap, &["site.har"]);
    let item = |id: u8| {
        fetch(server.address, "POST", "/item?nonce=9", &json!({"kind": "a", "id": id, "timestamp": 5}).to_string())
    };
    assert_eq!([2, 1, 1, 1].map(item), ["200 [2]", "200 [1]", "200 [3]", "200 [3]"]);
    assert!(item(7).starts_with("404 "));
    assert!(fetch(server.address, "POST", "/items", "").starts_with("404 "));
    assert_eq!(verify(&tap, server.address, &["site.har"]), NOTHING);
    let log = server.stop();
    assert!(log.contains("body.id is 7, recorded 1") && log.contains("(POST /item), at another endpoint"), "{log}");

    let lenient = tap.start(&["serve", "site.har", "--quiet", "--listen", "127.0.0.1:0", "--nearest"]);
    assert_eq!(fetch(lenient.address, "POST", "/item", r#"{"id":2,"kind":"b"}"#), "200 [2]");
}

#[test]
fn a_live_servers_token_and_cookie_replace_the_recorded_ones() {
    let tap = Tap::new();
    for run in ["recorded", "live-one"] {
        let mut login = entry("POST", "/login", "", json!({"token": format!("{run}-token")}));
        login["response"]["headers"][0] = json!({"name": "Set-Cookie", "value": format!("auth={run}; Path=/")});
        let mut me = entry("GET", &format!("/me/{run}-token"), "", json!({"name": "a"}));
        me["request"]["headers"] = json!([{"name": "Cookie", "value": format!("auth={run}")}]);
        har(&tap, &format!("{run}.har"), &[login, me]);
    }
    let server = serve(&tap, &["live-one.har"]);
    assert_eq!(verify(&tap, server.address, &["recorded.har"]), NOTHING);
    server.stop();
    assert!(served(&tap, "name:/me/live-one-token dir:up")[0].to_string().contains(r#"["Cookie","auth=live-one"]"#));
}

#[test]
fn a_websocket_answers_each_message_with_what_followed_it() {
    let tap = Tap::new();
    har(&tap, "chat.har", &[socket("/chat", &["welcome", ">one", "1", ">two", "2", "and 2"])]);
    let server = serve(&tap, &["chat.har"]);
    let mut talk = connect(server.address, "/chat");
    assert_eq!(
        [None, Some("two"), None, None, Some("one"), None].map(&mut talk),
        ["welcome", "", "2", "and 2", "", "1"]
    );
    assert_eq!(verify(&tap, server.address, &["chat.har"]), NOTHING);
}

#[test]
fn an_ack_keeps_its_place_among_the_pushes() {
    let tap = Tap::new();
    let target = "/socket.io/?EIO=4&transport=websocket";
    let answers = [r#"42["before"]"#, r#"430["done"]"#, r#"42["after"]"#];
    let opening = [r#"0{"sid":"a","pingInterval":25000}"#, ">40", r#"40{"sid":"b"}"#, r#">420["join"]"#];
    har(&tap, "io.har", &[socket(target, &[&opening[..], &answers].concat())]);
    let server = serve(&tap, &["io.har"]);
    let mut talk = connect(server.address, target);
    for step in [None, Some("40"), None, Some(r#"420["join"]"#)] {
        talk(step);
    }
    assert_eq!([None; 3].map(talk), answers);
}

#[test]
fn socket_io_is_served_by_polling_and_after_an_upgrade() {
    let tap = Tap::new();
    let open = r#"0{"sid":"a","pingInterval":25000}"#;
    let packets =
        [open, ">40", r#"40{"sid":"b"}"#, r#">420["hello",1]"#, r#"430["hi"]"#, r#">42["more"]"#, r#"42["push","進"]"#];
    har(&tap, "io.har", &[socket("/socket.io/?EIO=4&transport=websocket", &packets)]);
    let server = serve(&tap, &["io.har"]);
    let opened: Value =
        serde_json::from_str(&fetch(server.address, "GET", "/socket.io/?EIO=4&transport=polling", "")[5..]).unwrap();
    let target = |transport| format!("/socket.io/?EIO=4&transport={transport}&sid={}", opened["sid"].as_str().unwrap());
    for (sent, heard) in [("40", r#"200 40{"sid":"b"}"#), (r#"427["hello",1]"#, r#"200 437["hi"]"#)] {
        assert_eq!(fetch(server.address, "POST", &target("polling"), sent), "200 ok");
        assert_eq!(fetch(server.address, "GET", &target("polling"), ""), heard);
    }
    let mut talk = connect(server.address, &target("websocket"));
    let said = [Some("2probe"), None, Some("5"), Some(r#"42["more"]"#), None].map(&mut talk);
    assert_eq!(said, ["", "3probe", "", "", r#"42["push","進"]"#]);
    assert_eq!(verify(&tap, server.address, &["io.har"]), NOTHING);
    server.stop();

    // What was just recorded, polling and all, replays too.
    let again = tap.start(&["serve", "served", "--quiet", "--listen", "127.0.0.1:0"]);
    assert_eq!(verify(&tap, again.address, &["served"]), NOTHING);
    tap.run(&["export", "--session", "served", "--format", "ndjson", "--out", "served.ndjson"]);
    let steps = tap.run(&["verify", "served.ndjson", "--target", &format!("http://{}/", again.address)]);
    assert!(steps.contains("push connect"), "{steps}");
}

#[test]
fn a_changed_status_or_message_is_a_finding() {
    let tap = Tap::new();
    let mut gone = entry("GET", "/a", "", json!({}));
    gone["response"]["status"] = 410.into();
    har(&tap, "old.har", &[entry("GET", "/a", "", json!({"a": 1})), socket("/s", &[">1", r#"{"a":1}"#, r#"{"b":1}"#])]);
    har(&tap, "new.har", &[gone, socket("/s", &[">1", r#"{"a":2}"#, r#"{"B":1}"#])]);
    let server = serve(&tap, &["new.har"]);
    assert_eq!(verify(&tap, server.address, &["old.har"]), ["result-code /a", "key-case text /b"]);
    assert_eq!(verify(&tap, server.address, &["old.har", "--write-baseline", "known.ndjson"]), NOTHING);
    assert_eq!(verify(&tap, server.address, &["old.har", "--baseline", "known.ndjson"]), NOTHING);
    let target = format!("http://{}/", server.address);
    let said = |source| {
        let output = tap.exits(0, &["verify", source, "--target", &target, "--baseline", "known.ndjson"]);
        String::from_utf8(output.stderr).unwrap()
    };
    let (old, new) = (said("old.har"), said("new.har"));
    assert!(old.ends_with(", apart from 2 known\n") && !old.contains("no longer"), "{old}");
    assert!(new.contains("no longer found: 2 lines of the baseline") && !new.contains("known"), "{new}");
}

/// A slow body has a file of its own, which an open reader does not keep.
#[cfg(unix)]
#[test]
fn an_answer_that_was_deleted_meanwhile_is_an_error_and_not_empty() {
    let (tap, origin) = (Tap::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let route = format!("127.0.0.1:0=http://{}", origin.local_addr().unwrap());
    let proxy = tap.start(&["capture", "--quiet", "--route", &route, "--name", "slow"]);
    let (address, body) = (proxy.address, "a".repeat(100_000));
    let client = std::thread::spawn(move || fetch(address, "GET", "/big", ""));
    let mut upstream = origin.accept().unwrap().0;
    assert!(upstream.read(&mut [0; 1024]).unwrap() > 0);
    write!(upstream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len() + 1).unwrap();
    crate::support::eventually("the unfinished response", || tap.search("kind:response").pop());
    upstream.write_all(b"a").unwrap();
    upstream.shutdown(std::net::Shutdown::Write).unwrap();
    let answer = client.join().unwrap();
    proxy.stop();

    let server = serve(&tap, &["slow"]);
    assert!(fetch(server.address, "GET", "/big", "") == answer);
    tap.run(&["sessions", "delete", "slow", "--yes"]);
    assert_eq!(fetch(server.address, "GET", "/big", ""), r#"500 {"error":"record 2 is no longer in the store"}"#);
}

#[test]
fn large_answers_and_pushes_are_read_whole_when_their_turn_comes() {
    let tap = Tap::new();
    let large = |key: &str| json!({"token": format!("the-{key}-token"), "cards": vec![json!({key: "進化"}); 400]});
    for (file, key) in [("old.har", "name"), ("new.har", "Name")] {
        let me = entry("GET", &format!("/me/the-{key}-token"), "", json!({}));
        har(&tap, file, &[entry("GET", "/cards", "", large(key)), me, socket("/s", &[">1", &large(key).to_string()])]);
    }
    let server = serve(&tap, &["new.har"]);
    assert_eq!(fetch(server.address, "GET", "/cards", ""), format!("200 {}", large("Name")));
    assert_eq!(verify(&tap, server.address, &["new.har"]), NOTHING);
    assert_eq!(
        verify(&tap, server.address, &["old.har"]),
        ["key-case /cards /cards/*/name", "key-case text /cards/*/name"]
    );
}

#[test]
fn numbers_are_served_as_they_were_spelled() {
    let (tap, mut price) = (Tap::new(), entry("GET", "/price", "", json!(null)));
    price["response"]["content"]["text"] = "[1.50,18446744073709551616]".into();
    har(&tap, "site.har", &[price]);
    tap.run(&["import", "site.har"]);
    tap.run(&["export", "--format", "ndjson", "--out", "site.ndjson"]);
    let server = serve(&tap, &["site.ndjson"]);
    assert_eq!(fetch(server.address, "GET", "/price", ""), "200 [1.50,18446744073709551616]");
}

#[test]
fn encrypted_traffic_is_refused_without_its_key() {
    let tap = Tap::new();
    let call = |wrap: &dyn Fn(&str) -> String| {
        let mut call = entry("POST", "/", &wrap("data=%7B%7D"), json!(null));
        call["request"]["url"] = "http://ios.galaxylifegame.com/star/game".into();
        call["response"]["content"]["text"] = wrap(r#"{"data":{"coins":5}}"#).into();
        call
    };
    let seal = |text: &str| to_base64(&aes::encrypt(text.as_bytes(), &[0x11; 16], Some(&[0x11; 16])).unwrap());
    har(&tap, "game.har", &[call(&|text| text.into()), call(&seal)]);
    for (file, digit) in [("right", "1"), ("wrong", "2")] {
        fs::write(tap.path(file), format!("galaxy-life.key={0}\ngalaxy-life.iv={0}", digit.repeat(32))).unwrap();
    }
    tap.run(&["import", "game.har", "--name", "opened", "--key-file", "right"]);
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures", "--key-file", "right"]);
    let server = serve(&tap, &["opened", "--key-file", "right"]);
    let target = format!("http://{}/", server.address);
    for source in ["opened", "game.har"] {
        let refusal = tap.error(&["verify", source, "--target", &target]);
        assert!(refusal.contains("it needs --key galaxy-life.key=HEX"), "{source}: {refusal}");
    }
    assert!(tap.error(&["verify", "opened", "--target", &target, "--key-file", "wrong"]).contains("missing or wrong"));
    assert!(tap.error(&["serve", "opened", "--listen", "127.0.0.1:0"]).contains("it needs --key"));
    assert!(tap.error(&["verify", "fixtures", "--target", &target]).contains("do not decode without the --key"));
    for source in ["opened", "fixtures"] {
        assert_eq!(verify(&tap, server.address, &[source, "--key-file", "right"]), NOTHING);
    }
    server.stop();
    assert_eq!(served(&tap, "kind:request").len(), 4);
}

#[test]
fn raw_tcp_is_refused_by_both() {
    let (tap, upstream) = (Tap::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let route = format!("127.0.0.1:0=tcp://{}", upstream.local_addr().unwrap());
    let proxy = tap.start(&["capture", "--quiet", "--name", "raw", "--route", &route]);
    TcpStream::connect(proxy.address).unwrap().write_all(b"\x01\x02").unwrap();
    upstream.accept().unwrap().0.read_exact(&mut [0; 2]).unwrap();
    proxy.stop();
    let target = format!("http://{}/", upstream.local_addr().unwrap());
    for command in [["serve", "raw", "--listen", "127.0.0.1:0"], ["verify", "raw", "--target", &target]] {
        assert!(tap.error(&command).contains("raw TCP traffic (tcp), for which serve and verify do not work"));
    }

    har(&tap, "site.har", &[entry("GET", "/", "", json!({}))]);
    tap.run(&["export", "--session", "raw", "--format", "ndjson", "--out", "raw.ndjson"]);
    let log = serve(&tap, &["site.har", "raw.ndjson"]).stop();
    assert!(log.contains("warning: the raw TCP traffic (tcp)"), "{log}");
}

#[test]
fn a_request_body_that_an_export_left_out_matches_any_and_a_response_body_is_a_miss() {
    let tap = Tap::new();
    let bytes = json!({"text": "/v8AgQ==", "encoding": "base64"});
    let mut upload = entry("PUT", "/save", "", json!(["saved"]));
    upload["request"]["postData"] = bytes.clone();
    let mut download = entry("GET", "/load", "", json!(null));
    download["response"] = json!({"status": 200, "headers": [], "content": bytes});
    har(&tap, "site.har", &[upload, download]);
    tap.run(&["import", "site.har"]);
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    let server = serve(&tap, &["fixtures"]);
    assert_eq!(fetch(server.address, "PUT", "/save", "any"), r#"200 ["saved"]"#);
    assert!(fetch(server.address, "GET", "/load", "").starts_with("404 "));
    let log = server.stop();
    assert!(log.contains("whose body is not all there (left out"), "{log}");
}
