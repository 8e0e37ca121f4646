//! Rules: what matches is changed, and all else stays byte for byte and at once.

mod isolation;

use serde_json::json;

use super::{
    peers::{BINARY, DEFLATE, DEFLATED_TEXT, PING, TEXT},
    *,
};
use crate::decoding::shadowverse::{Player, attachment, read_attachment};

fn ruled(rules: &[&str]) -> Rig {
    ruled_with(&[], rules)
}

fn ruled_with(files: &[(&str, &[u8])], rules: &[&str]) -> Rig {
    let tap = Tap::new();
    files.iter().for_each(|(name, content)| std::fs::write(tap.path(name), content).unwrap());
    Rig::routed_within(tap, &rules.iter().flat_map(|rule| ["--rule", rule]).collect::<Vec<_>>())
}

#[test]
fn rules_rewrite_in_order_and_records_show_both_bodies() {
    let rig = ruled(&["name:/a dir:up => .n += 1", "name:/a .n=1 => .n *= 10", r#""=>" dir:down => del(.gone)"#]);
    let (mut client, mut server) = rig.pair();
    client.send(post("/a", "x-ODD:1\r\n", r#"{ "n": 1 }"#));
    server.expect(post("/a", "x-ODD:1\r\n", r#"{ "n": 20 }"#));
    server.send([CHUNKED, b"5\r\n{\"gon\r\n10\r\ne\":1,\"b\":\"=>\"}  \r\n0\r\nSum: 1\r\n\r\n"].concat());
    client.expect([CHUNKED, b"c\r\n{\"b\":\"=>\"}  \r\n0\r\nSum: 1\r\n\r\n"].concat());
    let records = rig.records("is:edited", 2);
    assert_eq!(json!(column(&records, "/body")), json!([{"n": 1}, {"gone": 1, "b": "=>"}]));
    assert_eq!(json!(column(&records, "/delivered")), json!([{"n": 20}, {"b": "=>"}]));
    assert_eq!(records[0]["notes"][0], "edited by the rule `name:/a dir:up => .n += 1`");
}

#[test]
fn a_rule_that_fails_or_changes_nothing_passes_the_very_bytes() {
    let rig = ruled(&[
        "name:/error => .n.deeper",
        "name:/none => empty",
        "name:/many => ., .",
        "name:/same => .",
        "name:/a => {}",
    ]);
    let (mut client, mut server) = rig.pair();
    for path in ["/error", "/none", "/many", "/same"] {
        cross(&mut client, &mut server, post(path, "", r#"{ "n": 1 }"#));
    }
    cross(&mut client, &mut server, GET);
    let failed = rig.records("note:\"*failed, and changed nothing*\"", 4);
    assert_eq!(column(&failed, "/name"), ["/error", "/none", "/many", "/a"]);
    assert!(rig.tap.search("is:edited").is_empty());
}

#[test]
fn a_rule_changes_only_what_it_names() {
    let rig = ruled(&["name:/order => {b, a}", "dir:up .n => .n = 2", "kind:event => .[0] = 2"]);
    let (mut client, mut server) = rig.pair();
    let numbers = "[1.50,1e3,123456789012345678901234567890]";
    let form = "Content-Type: application/x-www-form-urlencoded\r\n";
    for (path, lines, sent, delivered) in [
        ("/a", "", &*format!(r#"{{"n":1,"m":{numbers}}}"#), &*format!(r#"{{"n":2,"m":{numbers}}}"#)),
        ("/order", "", r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#),
        ("/same", "", r#"{"n": 2, "m": -0, "m": 1}"#, r#"{"n": 2, "m": -0, "m": 1}"#),
        ("/same", "", r#"{"n": 2, "m": -0}"#, r#"{"n": 2, "m": -0}"#),
        ("/a", form, "n=1&shift_jis=%90i+%89%BB", "n=2&shift_jis=%90i+%89%BB"),
    ] {
        client.send(post(path, lines, sent));
        server.expect(post(path, lines, delivered));
    }
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=4&transport=websocket", "");
    client.send_frame(TEXT, format!(r#"42["e",1,{numbers}]"#));
    server.expect_frame(TEXT, format!(r#"42["e",2,{numbers}]"#));
}

#[test]
fn a_rule_or_breakpoint_that_could_never_apply_is_refused() {
    let (tcp, http) = ("127.0.0.1:0=tcp://127.0.0.1:9", "127.0.0.1:0=http://127.0.0.1:9");
    for (route, flag, order, why) in [
        (tcp, "--rule", "kind:request => drop", "only tcp:// routes"),
        (tcp, "--break", "protocol:triton", "only tcp:// routes"),
        (http, "--rule", "protocol:TCP name:Login => drop", "matches none of those"),
        (http, "--break", "protocol:tcp or kind:control", "matches none of those"),
        (http, "--break", "is:edited", "matches none of those"),
    ] {
        let tap = Tap::new();
        let error = tap.error(&["capture", "--route", tcp, "--route", route, flag, order]);
        assert!(error.contains(order) && error.contains(why), "{error}");
        assert!(tap.json(&["sessions"]).is_empty());
    }
    let mut rig = Rig::routed(&["--route", tcp, "--break", "protocol:tcp or not protocol:supercell"]);
    rig.command("break kind:error");
    rig.says("matches none of those");
}

#[test]
fn a_dropped_message_is_still_one_after_export_and_import() {
    let rig = ruled(&["dir:up => drop"]);
    rig.pair().0.send(GET);
    rig.record("is:edited");
    rig.tap.run(&["export", "--format", "ndjson", "--out", "out.ndjson"]);
    rig.tap.run(&["import", "out.ndjson"]);
    rig.record("is:edited session:out");
}

#[test]
fn what_could_not_match_is_not_held() {
    let rig = ruled(&["name:Ready dir:down => .spin = 0", "name:/events => drop", "status:404 .x => drop"]);
    let (mut client, mut server) = rig.pair();
    for piece in ["POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\n", "h", "i"] {
        cross(&mut client, &mut server, piece);
    }
    for piece in [CHUNKED, b"1\r\na\r\n", b"0\r\n\r\n"] {
        cross(&mut server, &mut client, piece);
    }
    let rig = ruled(&["dir:down => drop"]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, GET);
    cross(&mut server, &mut client, "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n");
    drop(server);
    rig.noted("kind:response", "applies to an event stream");
}

#[test]
fn a_held_request_is_told_to_continue_once() {
    let (rig, expect) = (ruled(&["dir:up => .n = 22"]), "Expect: 100-continue\r\n");
    let (mut client, mut server) = rig.pair();
    let request = post("/a", expect, r#"{"n":1}"#);
    client.send(&request[..request.len() - 7]);
    client.expect("HTTP/1.1 100 Continue\r\n\r\n");
    client.send(r#"{"n":1}"#);
    server.expect(post("/a", expect, r#"{"n":22}"#));
    server.send([b"HTTP/1.1 100 Continue\r\n\r\n", OK].concat());
    client.expect(OK);
}

#[test]
fn proxy_requests_are_edited_too() {
    let rig = Rig::listening(&["--rule", "method:post dir:up => .n = \"2\""]);
    let (mut client, form) = (rig.dial(), "Content-Type: application/x-www-form-urlencoded\r\n");
    client.send(post(&format!("http://{}/a", rig.origin.address), form, "n=1&m=%20"));
    rig.origin.accept().expect(post("/a", form, "n=2&m=%20"));
}

#[test]
fn dropping_an_http_message_closes_the_connection_in_its_turn() {
    let rig = ruled(&["name:/request dir:up => drop", "name:/response dir:down => drop"]);
    for (path, forwarded) in [("/request", Vec::new()), ("/response", post("/response", "", ""))] {
        let (mut client, mut server) = rig.pair();
        client.send([GET, &post(path, "", "")].concat());
        server.expect([GET, &forwarded].concat());
        server.send(OK.repeat(if forwarded.is_empty() { 1 } else { 2 }));
        assert_eq!((client.rest().as_bytes(), server.rest().as_str()), (OK, ""));
    }
    assert_eq!(column(&rig.records("is:edited note:dropped*", 2), "/name"), ["/request", "/response"]);
    assert!(rig.tap.search("kind:error").is_empty());
}

#[test]
fn a_file_answers_in_its_turn_and_is_read_afresh() {
    let utf16: Vec<u8> = "\u{feff}{ \"進\": 1 }\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rig = ruled_with(
        &[("my deck.json", &utf16), ("a.png", b"\x89PNG")],
        &["name:/deck => answer my deck.json", "name:/image dir:down => answer a.png"],
    );
    let (mut client, mut server) = rig.pair();
    client.send([GET, &post("/deck", "", "x"), &post("/image", "", "")].concat());
    server.expect(GET);
    server.send(OK);
    server.expect(post("/image", "", ""));
    server.send(OK);
    client.expect(
        [OK, &response("Content-Type: application/json\r\n", r#"{"進":1}"#), &response("", b"\x89PNG")].concat(),
    );
    assert_eq!(column(&rig.records("kind:response", 3), "/name"), ["/a", "/deck", "/image"]);
    assert_eq!(rig.noted("kind:response", "made by the rule")["body"], json!({"進": 1}));

    std::fs::write(rig.tap.path("my deck.json"), "{oops").unwrap();
    cross(&mut client, &mut server, post("/deck", "", "x"));
    rig.noted("kind:request", "cannot answer from my deck.json");
}

#[test]
fn the_api_is_edited_and_answered_under_its_encryption() {
    let canned = json!({"data_headers": {"result_code": 2011}, "data": []});
    let rules = ["name:deck/update dir:up => .deck_no = 9", "name:deck/info => answer canned.json"];
    let rig = ruled_with(&[("canned.json", canned.to_string().as_bytes())], &rules);
    let (player, (mut client, mut server)) = (Player::new(1), rig.pair());
    client.send(post("/shadowverse/deck/info", &player.headers(true), player.request(json!({}))));
    assert_eq!(player.read_response(&client.http().1), canned);
    assert_eq!(rig.record("kind:response")["failure"], "2011 feature maintenance");

    client.send(post("/shadowverse/deck/update", &player.headers(false), player.request(json!({"deck_no": 1}))));
    let (head, body) = server.http();
    assert_eq!(player.read_request(&body), player.plain_request(json!({"deck_no": 9})));
    assert!(head.contains(&format!("PARAM: {}\r\n", player.param("/shadowverse/deck/update", &body))), "{head}");
}

#[test]
fn a_key_that_comes_later_keeps_what_a_rule_did() {
    let rig = ruled(&["name:deck/info => delay 1ms"]);
    let player = Player::new(1);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, post("/shadowverse/deck/info", &player.headers(false), player.request(json!({}))));
    let before = rig.noted("name:deck/info", "delayed");
    assert_ne!(before["body"], player.plain_request(json!({})));

    cross(&mut client, &mut server, post("/shadowverse/load/index", &player.headers(true), player.request(json!({}))));
    let after = rig.record("name:deck/info .viewer_id=100000001");
    assert_eq!(after["notes"], json!(["delayed 1.0 ms by the rule `name:deck/info => delay 1ms`"]));
}

#[test]
fn a_call_that_is_named_by_its_body_is_found_by_that_name() {
    let rig = ruled(&["name:login dir:up => .alias = \"b\"", "name:login dir:down => .report = 2"]);
    let ((mut client, mut server), form) = (rig.pair(), "Content-Type: application/x-www-form-urlencoded\r\n");
    client.send(post("/arequest/any", form, "type=login&alias=a"));
    server.expect(post("/arequest/any", form, "type=login&alias=b"));
    server.send(response("", r#"{"event":"e","report":1}"#));
    client.expect(response("", r#"{"event":"e","report":2}"#));
}

#[test]
fn fragments_are_joined_to_be_edited_and_pings_between_them_go_on() {
    let rig = ruled(&[".n=1 => .n = 2", "secret => drop"]);
    let (mut client, mut server) = rig.socket("/ws", "");
    client.send_frame(0x01, r#"{"n""#);
    client.send_frame(PING, "?");
    server.expect_frame(PING, "?");
    client.send_frame(0x80, ":1}");
    server.expect_frame(TEXT, r#"{"n":2}"#);
    client.send_frame(TEXT, "a secret");
    let unmatched = [client.frame(0x01, r#"{"n""#), client.frame(0x80, ": 3}")].concat();
    cross(&mut client, &mut server, unmatched);
}

#[test]
fn after_an_edit_a_shared_deflate_history_is_no_longer_relied_on() {
    let rig = ruled(&["second => \"edited\""]);
    let (mut client, mut server) = rig.socket("/ws", DEFLATE);
    let mut deflate = peers::deflater();
    let first = server.frame(DEFLATED_TEXT, deflate(b"first message"));
    cross(&mut server, &mut client, first);
    for text in ["second message, of some length", "third message, of some length"] {
        server.send_frame(DEFLATED_TEXT, deflate(text.as_bytes()));
    }
    client.expect_frame(TEXT, "edited");
    client.expect_frame(TEXT, "third message, of some length");
    let other_way = client.frame(DEFLATED_TEXT, peers::deflater()(b"up"));
    cross(&mut client, &mut server, other_way);

    let (mut client, mut server) =
        rig.socket("/ws", "Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover\r\n");
    server.send_frame(DEFLATED_TEXT, peers::deflater()(b"second"));
    client.expect_frame(TEXT, "edited");
    let third = server.frame(DEFLATED_TEXT, peers::deflater()(b"third"));
    cross(&mut server, &mut client, third);
}

#[test]
fn events_are_edited_dropped_and_acked_with_their_attachments() {
    let rules = [
        "name:Ready => .spin = 0",
        "name:Noise => drop",
        "name:TurnEnd => answer ack.json",
        "name:bin => .[0].b = .[0].a",
    ];
    let rig = ruled_with(&[("ack.json", b"[7]")], &rules);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=4&transport=websocket", "");
    let push = r#"451-["synchronize",{"_placeholder":true,"num":0}]"#;
    for body in [json!({"uri": "Noise"}), json!({"uri": "Ready", "spin": 243})] {
        server.send_frame(TEXT, push);
        server.send_frame(BINARY, attachment(&body));
    }
    client.expect_frame(TEXT, push);
    assert_eq!(read_attachment(&client.read_frame().1), json!({"uri": "Ready", "spin": 0}));

    client.send_frame(TEXT, r#"451-12["msg",{"_placeholder":true,"num":0}]"#);
    client.send_frame(BINARY, attachment(&json!({"uri": "TurnEnd"})));
    client.expect_frame(TEXT, "4312[7]");
    assert_eq!(rig.noted("kind:ack", "made by the rule")["name"], "TurnEnd");

    client.send_frame(TEXT, r#"451-/room,3["bin",{"a":{"_placeholder":true,"num":0}}]"#);
    client.send_frame(BINARY, b"\x04\xff");
    server.expect_frame(
        TEXT,
        r#"452-/room,3["bin",{"a":{"_placeholder":true,"num":0},"b":{"_placeholder":true,"num":1}}]"#,
    );
    (0..2).for_each(|_| server.expect_frame(BINARY, b"\x04\xff"));
}

#[test]
fn an_event_whose_attachment_came_as_text_is_edited() {
    let rig = ruled(&["name:tile => .[1] = 2"]);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=4&transport=websocket", "");
    client.send_frame(TEXT, r#"451-["tile",{"_placeholder":true,"num":0},1]"#);
    client.send_frame(TEXT, "bAP+A");
    server.expect_frame(TEXT, r#"451-["tile",{"_placeholder":true,"num":0},2]"#);
    let (opcode, attachment) = server.read_frame();
    let expected: &[u8] = if opcode == TEXT { b"bAP+A" } else { b"\x00\xff\x80" };
    assert_eq!(attachment, expected);
}

#[test]
fn events_are_edited_within_a_polling_body() {
    let (rig, path) =
        (ruled(&["name:hello => .[0] = \"🎴\"", "noise => drop"]), "/socket.io/?EIO=3&transport=polling&sid=s");
    let (mut client, mut server) = rig.pair();
    for (sent, delivered) in
        [(r#"11:42["noise"]1:213:42["hello",1]"#, r#"1:216:42["hello","🎴"]"#), (r#"11:42["noise"]"#, "1:6")]
    {
        client.send(post(path, "", sent));
        server.expect(post(path, "", delivered));
    }
}

#[test]
fn a_packet_that_spans_polling_bodies_says_that_no_rule_applied() {
    let rig = ruled(&["name:tile => drop"]);
    let (mut client, mut server) = rig.pair();
    for body in [r#"451-["tile",{"_placeholder":true,"num":0}]"#, "bAP+A"] {
        let request = post("/socket.io/?EIO=4&transport=polling&sid=s", "", body);
        client.send(&request);
        server.expect(&request);
    }
    rig.noted("name:tile", "spans polling bodies");
}

#[test]
fn a_delay_keeps_the_order_but_lets_pings_by() {
    let rig = ruled(&["name:slow => delay 1h", "name:brief => delay 50ms"]);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=3", "");
    for packet in [r#"42["brief"]"#, r#"42["next"]"#, r#"42["slow"]"#, r#"42["behind"]"#] {
        client.send_frame(TEXT, packet);
    }
    server.expect_frame(TEXT, r#"42["brief"]"#);
    server.expect_frame(TEXT, r#"42["next"]"#);
    client.send_frame(TEXT, "2");
    server.expect_frame(TEXT, "2");
    rig.noted("name:brief", "delayed 50 ms");
}

#[test]
fn rules_come_from_the_settings_file_with_paths_beside_it() {
    let tap = Tap::new();
    std::fs::create_dir(tap.path("set")).unwrap();
    std::fs::write(tap.path("set/page.txt"), "filed").unwrap();
    std::fs::write(tap.path("set/my.toml"), "rule = ['name:/a => answer page.txt']").unwrap();
    let rig = Rig::routed_within(tap, &["--config", "set/my.toml"]);
    let (mut client, _server) = rig.pair();
    client.send(GET);
    assert_eq!(client.http().1, b"filed");
}

#[test]
fn a_mistake_in_a_rule_stops_the_start() {
    let tap = Tap::new();
    for (rule, words) in [
        ("name:a", "QUERY => ACTION"),
        ("nmae:a => .", "did you mean name"),
        ("a =>", "a jq filter, drop"),
        ("a => .[", "no jq filter"),
        ("a => delay soon", "not a length of time"),
        ("a => answer missing.json", "cannot answer from missing.json"),
    ] {
        let error = tap.error(&["capture", "--listen", "127.0.0.1:0", "--rule", rule]);
        assert!(error.contains(words), "{error}");
    }
}
