//! HTTP/2 and gRPC through the proxy: watched, edited, and exported.

mod peers;
mod programs;

use h2::Reason;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use shadowtap::{decode::layers::to_base64, model::Dir, wire::grpc::encode_frame};

use self::peers::{Peers, header_map};
use super::*;
use crate::decoding::{
    http2::{BUSY_LINES, PREFACE, busy_connection, line, message},
    shadowverse::Player,
};

const GRPC: &[(&str, &str)] = &[("content-type", "application/grpc")];
const CHAT: &str = "/town.Town/Chat";

fn offering(config: &ClientConfig, protocols: &[&str]) -> Arc<ClientConfig> {
    let mut config = config.clone();
    config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
    config.into()
}

/// Sends [`busy_connection`] through a route, and checks that each byte arrives as it was sent.
fn watch_busy_connection(rig: &Rig) {
    let mut ends: [End; 2] = rig.pair().into();
    let mut turns = busy_connection().turns;
    // The proxy waits for the client, to see whether it starts TLS.
    turns.swap(0, 1);
    for (dir, bytes) in turns {
        ends[dir].send(&bytes);
        ends[dir.opposite()].expect(bytes);
    }
    rig.record("name:goaway");
}

#[test]
fn watching_changes_no_byte() {
    let rig = Rig::routed(&[]);
    watch_busy_connection(&rig);
    // A slow body gets its id before it ends.
    let without_ids = |line: &str| line.split(" before record").next().unwrap().to_owned();
    let mut lines: Vec<String> =
        rig.records("", BUSY_LINES.len()).iter().map(|record| without_ids(&line(record))).collect();
    let mut expected = BUSY_LINES.map(without_ids);
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);

    let shown = rig.tap.run(&["show", &rig.record("is:failed protocol:grpc")["id"].to_string()]);
    for words in ["stream    11", "HTTP/2 200", "Trailers:\ngrpc-status: 5", "5 not found: no such town"] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn every_export_gives_back_the_version_the_trailers_and_the_messages() {
    let rig = Rig::routed(&[]);
    watch_busy_connection(&rig);
    let query = "protocol:grpc or (name:/a kind:response)";
    let essence = |mut records: Vec<Value>| {
        let mut lines: Vec<String> = Vec::new();
        for record in &mut records {
            record["stream"] = Value::Null;
            lines.push(format!("{} {}", record["http"]["version"], line(record)));
        }
        lines.sort();
        lines
    };
    let expected = essence(rig.records(query, 6));
    for format in ["fixtures", "har", "ndjson"] {
        rig.tap.run(&["export", "--format", format, "--out", format, "--keep-secrets"]);
        let other = Tap::new();
        other.run(&["import", rig.tap.path(format).to_str().unwrap()]);
        assert_eq!(essence(other.search(query)), expected, "{format}");
    }
}

#[test]
fn selecting_one_record_of_a_call_exports_all_of_it() {
    let rig = Rig::routed(&[]);
    watch_busy_connection(&rig);
    for (format, query) in [("fixtures", "Wayfarer"), ("har", "protocol:grpc is:failed")] {
        rig.tap.run(&["export", query, "--format", format, "--out", format]);
        let other = Tap::new();
        other.run(&["import", rig.tap.path(format).to_str().unwrap()]);
        assert_eq!(column(&other.search(""), "/kind"), ["request", "message", "message", "message", "response"]);
    }
}

#[test]
fn the_response_to_an_upgrade_is_edited() {
    let rig = Rig::routed(&["--rule", "dir:down => .n = 22"]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, "GET /a HTTP/1.1\r\nHost: h\r\nUpgrade: h2c\r\n\r\n");
    let opening = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    server.send([&opening[..], b"\0\0\x01\x01\x04\0\0\0\x01\x88\0\0\x07\0\x01\0\0\0\x01{\"n\":1}"].concat());
    client.expect(opening);
    cross(&mut client, &mut server, [PREFACE, b"\0\0\0\x04\0\0\0\0\0"].concat());
    let data = loop {
        let header = client.read(9);
        let payload = client.read(header[2].into());
        if header[3] == 0 {
            break payload;
        }
    };
    assert_eq!(data, br#"{"n":22}"#);
}

#[test]
fn a_held_response_outlives_its_server() {
    let mut rig = Rig::routed(&["--break", "kind:response"]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, [PREFACE, b"\0\0\0\x04\0\0\0\0\0"].concat());
    client.send(b"\0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84");
    rig.record("kind:request");
    server.send(b"\0\0\0\x04\0\0\0\0\0\0\0\x01\x01\x04\0\0\0\x01\x88\0\0\x04\0\x01\0\0\0\x01last");
    server.stop_sending();
    rig.noted("kind:response", "held at");
    rig.command("resume");
    assert!(client.rest().ends_with("last"));
}

#[test]
fn secrets_in_metadata_trailers_and_messages_are_scrubbed() {
    const TOKEN: &str = "k3y9Zq71Lm0pXw55";
    const HIDDEN: &str = "v8Rr20cTn6bHs4Je";
    let binary = to_base64(HIDDEN.as_bytes());
    let rig = Rig::routed(&[]);
    let mut peers = Peers::connect(&rig);
    let headers = [GRPC[0], ("authorization", TOKEN), ("trace-bin", &binary)];
    let mut client = peers.post(&format!("{CHAT}?token={TOKEN}"), &headers, [message(TOKEN), message(HIDDEN)].concat());
    let trailers =
        [("grpc-status", "16"), ("grpc-message", &format!("bad%20{TOKEN}")), ("grpc-status-details-bin", &binary)];
    peers.accept().begin(GRPC).send_trailers(header_map(&trailers)).unwrap();
    client.response().unwrap().trailers();
    rig.records("protocol:grpc", 4);

    for format in ["fixtures", "har", "ndjson"] {
        rig.tap.run(&["export", "--format", format, "--out", format]);
        let other = Tap::new();
        other.run(&["import", rig.tap.path(format).to_str().unwrap()]);
        let records = other.search("protocol:grpc");
        assert_eq!(column(&records, "/body/1").iter().filter(|word| word.is_string()).count(), 2, "{records:#?}");
        let text = json!(records).to_string();
        assert!(text.contains("16 unauthenticated: bad "), "{text}");
        assert!(![TOKEN, HIDDEN, &binary].iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn a_listen_port_finds_the_server_by_authority_or_refuses_in_http2() {
    let script = busy_connection();
    let opening: Vec<u8> =
        script.turns.iter().filter(|(dir, _)| *dir == Dir::Up).flat_map(|(_, bytes)| bytes.clone()).collect();
    let rig = Rig::listening(&["--intercept", "game.test", "--resolve", "game.test:80={origin}"]);
    let mut client = rig.dial();
    client.send(&opening);
    rig.origin.accept().expect(&opening);
    assert_eq!(rig.record("name:/b")["http"]["url"], "http://game.test/b");

    let rig = Rig::listening(&[]);
    let mut client = rig.dial();
    client.send(&opening);
    let answer = client.rest();
    assert!(answer.contains(":status\x03403") && answer.contains("--intercept game.test"), "{answer:?}");
}

#[test]
fn a_client_that_waits_for_settings_gets_them_from_a_listen_port() {
    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const REQUEST: &[u8] = b"\0\0\x0e\x01\x05\0\0\0\x01\x82\x86\x84\x01\x09game.test";
    let rig = Rig::listening(&["--intercept", "game.test", "--resolve", "game.test:80={origin}"]);
    let mut client = rig.dial();
    client.send([PREFACE, SETTINGS].concat());
    client.expect(SETTINGS);
    client.send([b"\0\0\0\x04\x01\0\0\0\0", REQUEST].concat());
    rig.origin.accept().expect([PREFACE, SETTINGS, REQUEST].concat());
}

#[test]
fn a_client_of_only_http2_reaches_a_plain_route_or_learns_why_not() {
    let rig = Rig::routed(&[]);
    let mut client = rig.dial().secure(offering(&rig.trusting_the_ca(), &["h2"]), "localhost");
    assert_eq!(client.alpn, b"h2");
    let mut server = rig.origin.accept();
    cross(&mut client, &mut server, PREFACE);
    server.send("HTTP/1.1 400 Bad Request\r\n\r\n");
    rig.noted("kind:error", "the client speaks HTTP/2, and the upstream did not answer in it");

    let client = rig.dial().secure(offering(&rig.trusting_the_ca(), &["h2", "http/1.1"]), "localhost");
    assert_eq!(client.alpn, b"http/1.1");
}

#[test]
fn the_server_is_offered_what_the_client_offered_and_chooses() {
    let rig = Rig::new(&["--route", "127.0.0.1:0=https://{origin}", "--upstream-ca", "origin.pem"]);
    for (spoken, chosen) in [(&["http/1.1", "h2"][..], "http/1.1"), (&["other"], "other"), (&["h2"], "h2"), (&[], "")] {
        std::thread::scope(|scope| {
            let server = scope.spawn(|| rig.origin.shake_hands_speaking(rig.origin.accept(), spoken).unwrap());
            let client = rig.dial().secure(offering(&rig.trusting_the_ca(), &["other", "h2", "http/1.1"]), "localhost");
            assert_eq!(client.alpn, chosen.as_bytes());
            drop(server.join());
        });
    }

    let mut client = rig.dial();
    client.send(PREFACE);
    let _server = rig.origin.accept_tls();
    rig.noted("kind:error", "the client speaks HTTP/2, and the upstream does not offer it");
}

#[test]
fn a_map_with_a_path_keeps_to_http1() {
    let rig = Rig::listening(&["--map", "localhost=http://{origin}/base"]);
    let dial = |offer| rig.connect("localhost:443").secure(offering(&rig.trusting_the_ca(), offer), "localhost");
    assert_eq!(dial(&["h2", "http/1.1"]).alpn, b"http/1.1");
    assert_eq!(dial(&["h2"]).alpn, b"h2");
    rig.noted("kind:error", "a --map URL with a path");
}

#[test]
fn a_rule_edits_bodies_that_are_larger_than_any_window() {
    let rig = Rig::routed(&["--rule", "name:/grow => .text += .text"]);
    let mut peers = Peers::connect(&rig);
    let text = |length| json!({"text": "x".repeat(length)}).to_string();
    let mut client = peers.post("/grow", &[], text(300_000));
    let mut server = peers.accept();
    assert!(server.body.rest() == text(600_000).as_bytes());
    let mut out = server.begin(&[]);
    out.send_data(text(200_000).into(), false).unwrap();
    out.send_trailers(header_map(&[("sum", "1")])).unwrap();
    let mut response = client.response().unwrap();
    assert!(response.rest() == text(400_000).as_bytes());
    assert_eq!(response.trailers()["sum"], "1");

    let large = "y".repeat(6 << 20);
    let mut client = peers.post("/other", &[("x-long", &"z".repeat(20_000))], large.clone());
    let mut server = peers.accept();
    assert!(server.body.rest() == large.as_bytes());
    server.reply(large.clone());
    assert!(client.text() == large);
    rig.records("is:edited", 2);
}

#[test]
fn other_streams_overtake_one_that_is_held() {
    let mut rig = Rig::routed(&["--break", "name:/held"]);
    let mut peers = Peers::connect(&rig);
    let mut held = peers.post("/held", &[], "[1]");
    rig.noted("kind:request", "held at");
    let overtake = |peers: &mut Peers| {
        let mut client = peers.post("/quick", &[], "");
        let mut server = peers.accept();
        assert_eq!(server.path, "/quick");
        server.reply("quick");
        assert_eq!(client.text(), "quick");
    };
    overtake(&mut peers);

    rig.command("resume [2]");
    let mut server = peers.accept();
    assert_eq!(server.body.rest(), b"[2]");
    server.reply("[3]");
    rig.noted("kind:response", "held at");
    overtake(&mut peers);
    rig.command("resume [4]");
    assert_eq!(held.text(), "[4]");
    assert_eq!(column(&rig.records("name:/held", 2), "/stream"), [1, 1]);
}

#[test]
fn many_streams_that_overtake_each_other_keep_their_own_bodies() {
    const COUNT: usize = 60;
    let rig = Rig::routed(&["--rule", "name:/slow/* => delay 20ms"]);
    let mut peers = Peers::connect(&rig);
    let mut random = SmallRng::seed_from_u64(1);
    let mut calls = Vec::new();
    for number in 0..COUNT {
        let path = format!("/{}/{number}", if random.random() { "slow" } else { "quick" });
        let body = path.repeat(random.random_range(0..12_000));
        calls.push((peers.post(&path, &[], body.clone()), path, body));
    }
    // The peers share a window among their streams, so all of them must be read at once.
    std::thread::scope(|scope| {
        for (mut client, path, body) in calls {
            scope.spawn(move || assert!(client.text() == format!("{path} {body}"), "{path}"));
        }
        for _ in 0..COUNT {
            let mut server = peers.accept();
            scope.spawn(move || {
                let body = server.body.rest();
                server.reply([format!("{} ", server.path).as_bytes(), &body].concat());
            });
        }
    });
    for response in rig.records("kind:response", COUNT) {
        assert!(response["body"].as_str().unwrap().starts_with(&format!("{} ", response["name"].as_str().unwrap())));
    }
}

#[test]
fn a_goaway_refuses_the_request_that_is_held() {
    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const GOAWAY_AFTER_3: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\x03\0\0\0\0";
    let rig = Rig::routed(&["--break", "kind:request"]);
    let (mut client, mut server) = rig.pair();
    client.send([PREFACE, SETTINGS, b"\0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84"].concat());
    rig.noted("kind:request", "held at");
    cross(&mut server, &mut client, [SETTINGS, GOAWAY_AFTER_3].concat());
    client.expect(b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07");
    rig.noted("kind:request", "never delivered");
}

#[test]
fn a_cut_download_past_the_limit_is_noted_as_too_large() {
    let rig = Rig::routed(&[]);
    let mut peers = Peers::connect(&rig);
    let mut client = peers.post("/large", &[], "");
    let mut server = peers.accept();
    let mut body = server.begin(&[("content-length", "20000000")]);
    body.send_data(vec![0; 40_000].into(), false).unwrap();
    let mut response = client.response().unwrap();
    response.read(40_000);
    body.send_reset(Reason::CANCEL);
    let notes = rig.noted("kind:response", "cut short")["notes"].to_string();
    assert!(notes.contains("larger than the limit"), "{notes}");
}

#[test]
fn a_held_response_reaches_its_client_after_the_server_has_reset_the_connection() {
    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const NO_WINDOW: &[u8] = b"\0\0\x06\x04\0\0\0\0\0\0\x04\0\0\0\0";
    const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\x0012345678";
    const DATA: &[u8] = b"\0\0\x04\0\x01\0\0\0\x01rest";
    let rig = Rig::routed(&["--rule", "name:other => drop"]);
    let (mut client, mut server) = rig.pair();
    client.send([PREFACE, NO_WINDOW, b"\0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84"].concat());
    rig.record("kind:request");
    server.send([SETTINGS, b"\0\0\x01\x01\x04\0\0\0\x01\x88", DATA].concat());
    rig.record("kind:response");
    socket2::SockRef::from(&server.tcp).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(server);

    client.send([PING, b"\0\0\x04\x08\0\0\0\0\x01\0\0\0\x04"].concat());
    // A reset would make this read fail, and could have taken the end of the response with it.
    let mut received = Vec::new();
    std::io::Read::read_to_end(&mut client.tcp, &mut received).unwrap();
    assert!(received.windows(DATA.len()).any(|frame| frame == DATA));
}

#[test]
fn drops_answers_resets_and_pushes_concern_one_stream() {
    let tap = Tap::new();
    std::fs::write(tap.path("a.json"), r#"{"1":"Made"}"#).unwrap();
    let rules = ["name:/drop => drop", "name:/answer => answer a.json", "name:town.Town/Call dir:up => answer a.json"];
    let rig = Rig::routed_within(tap, &rules.map(|rule| ["--rule", rule]).concat());
    let mut peers = Peers::connect(&rig);
    assert_eq!(peers.post("/drop", &[], "x").response().err(), Some(Reason::CANCEL));
    assert_eq!(peers.post("/answer", &[], "x").text(), r#"{"1":"Made"}"#);
    assert_eq!(rig.noted("kind:response", "made by")["http"]["version"], "HTTP/2");

    let mut client = peers.post("/refused", &[], "");
    peers.accept().respond.send_reset(Reason::ENHANCE_YOUR_CALM);
    assert_eq!(client.response().err(), Some(Reason::ENHANCE_YOUR_CALM));

    let mut client = peers.open("/cancelled", &[]);
    let mut server = peers.accept();
    client.out.send_reset(Reason::CANCEL);
    assert_eq!(server.reset_reason(), Reason::CANCEL);

    let mut client = peers.post("/page", &[], "");
    let mut server = peers.accept();
    let mut push =
        server.respond.push_request(hyper::Request::get("http://localhost/style").body(()).unwrap()).unwrap();
    push.send_response(hyper::Response::new(()), false).unwrap().send_data("pushed".into(), true).unwrap();
    server.reply("page");
    assert_eq!(client.pushed(), b"pushed");
    assert_eq!(client.text(), "page");

    let mut client = peers.post("/town.Town/Call", GRPC, message("Wayfarer"));
    let mut response = client.response().unwrap();
    response.expect(&message("Made"));
    assert_eq!(response.trailers()["grpc-status"], "0");
}

#[test]
fn grpc_messages_are_edited_and_dropped_one_by_one() {
    let rig = Rig::routed(&["--rule", "Secret => drop", "--rule", r#"protocol:grpc => .["1"] += "!""#]);
    let mut peers = Peers::connect(&rig);
    let mut client = peers.open(CHAT, GRPC);
    let mut server = peers.accept();
    let mut out = server.begin(GRPC);
    let mut response = client.response().unwrap();
    for word in ["Wayfarer", "Lantern"] {
        client.out.send_data([message("Secret"), message(word)].concat().into(), false).unwrap();
        server.body.expect(&message(&format!("{word}!")));
        out.send_data(message(word).into(), false).unwrap();
        response.expect(&message(&format!("{word}!")));
    }
    out.send_trailers(header_map(&[("grpc-status", "0")])).unwrap();
    assert_eq!(response.trailers()["grpc-status"], "0");
    assert_eq!(rig.record("kind:response").get("failure"), None);
}

#[test]
fn a_breakpoint_applies_to_a_call_that_was_open_before_it_was_set() {
    // A headless capture reads commands only if it starts with a breakpoint.
    let mut rig = Rig::routed(&["--break", "method:patch"]);
    rig.command("clear");
    rig.command("drop 99");
    rig.says("record 99 is not held");
    let mut peers = Peers::connect(&rig);
    let mut client = peers.open(CHAT, GRPC);
    let mut server = peers.accept();
    let long = encode_frame(0, &[b"\x08\x01".repeat(50_000)].concat());
    client.out.send_data(long[..70_000].to_vec().into(), false).unwrap();
    server.body.expect(&long[..70_000]);

    rig.command("break protocol:grpc");
    rig.command("drop 0");
    rig.says("record 0 is not held");
    client.out.send_data([&long[70_000..], &message("Wayfarer")].concat().into(), true).unwrap();
    server.body.expect(&long[70_000..]);
    rig.noted("Wayfarer", "held at");
    rig.command(r#"resume {"1":"Edited"}"#);
    assert_eq!(server.body.rest(), message("Edited"));
}

#[test]
fn a_grpc_web_text_body_is_edited_over_http1() {
    const TEXT_TYPE: &str = "Content-Type: application/grpc-web-text\r\n";
    let rig = Rig::routed(&["--rule", r#"name:town.Town/Chat dir:down => .["1"] = "Edited""#]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, post(CHAT, TEXT_TYPE, to_base64(&message("Wayfarer"))));
    let body = |word| to_base64(&[message(word), message(word), encode_frame(0x80, b"grpc-status: 0\r\n")].concat());
    server.send(response(TEXT_TYPE, body("Lantern of the town")));
    client.expect(response(TEXT_TYPE, body("Edited")));
}

#[test]
fn the_battle_node_is_followed_on_a_connection_that_began_unedited() {
    let rig = Rig::routed(&[]);
    let mut peers = Peers::connect(&rig);
    let mut download = peers.post("/asset", &[], "");
    peers.accept().reply(vec![b'a'; 200_000]);
    let mut download = download.response().unwrap();
    let start = download.read(1).len();

    let player = Player::new(1);
    let lines = player.headers(true);
    let headers: Vec<(&str, &str)> = lines.lines().filter_map(|line| line.split_once(": ")).collect();
    let mut client = peers.post("/shadowverse/free_battle/do_matching", &headers, player.request(json!({})));
    let mut server = peers.accept();
    server.body.rest();
    server.reply(player.response(json!({}), json!({"node_server_url": rig.origin.address.to_string()})));
    assert_eq!(start + download.rest().len(), 200_000);

    let data = player.read_response(&client.response().unwrap().rest())["data"].take();
    let ours: SocketAddr = data["node_server_url"].as_str().unwrap().parse().unwrap();
    assert_ne!(ours, rig.origin.address);
    let mut client = End::dial(ours);
    client.send(GET);
    rig.origin.accept().expect(GET);
}

#[test]
fn a_request_is_sent_again_over_http2() {
    let mut rig = Rig::routed(&["--break", "method:patch"]);
    let mut peers = Peers::connect(&rig);
    let body = "x".repeat(100_000);
    let _client = peers.post("/again", &[], body.clone());
    let mut server = peers.accept();
    server.body.rest();
    rig.command(&format!("resend {}", rig.record("kind:request")["id"]));

    peers.serve(rig.origin.accept());
    let mut again = peers.accept();
    assert!(again.body.rest() == body.as_bytes());
    again.reply("second");
    assert_eq!(rig.record("kind:response")["body"], "second");
}
