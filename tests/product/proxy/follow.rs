//! The battle node is followed, under the encryption.

use std::io::Read;

use serde_json::json;

use super::{peers::TEXT, *};
use crate::decoding::shadowverse::Player;

const MATCHING: &str = "/shadowverse/free_battle/do_matching";

/// The `data` that the client gets, when the server frames its answer so.
fn call(rig: &Rig, path: &str, data: Value, frame: impl Fn(&[u8]) -> Vec<u8>) -> Value {
    let (player, (mut client, mut server)) = (Player::new(1), rig.pair());
    cross(&mut client, &mut server, post(path, &player.headers(true), player.request(json!({}))));
    let answer = frame(&player.response(json!({}), data));
    server.send(&answer);
    if answer.starts_with(b"HTTP/1.0") {
        server.stop_sending();
    }
    let (head, mut body) = client.http();
    if head.contains("gzip") {
        flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body).unwrap();
    }
    player.read_response(&body)["data"].take()
}

fn chunked(lines: &str, body: &[u8]) -> Vec<u8> {
    let chunks =
        body.chunks(50).flat_map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    let head = format!("HTTP/1.1 200 OK\r\n{lines}Transfer-Encoding: chunked\r\n\r\n");
    head.bytes().chain(chunks).chain(*b"0\r\n\r\n").collect()
}

#[test]
fn every_framing_of_the_response_leads_to_one_listener_for_ws_and_wss() {
    const GZIP: &str = "Content-Encoding: gzip\r\n";
    let rig = Rig::routed(&[]);
    let named = json!({"node_server_url": format!("localhost:{}/socket.io/", rig.origin.address.port()), "n": 1});
    let answers = [
        call(&rig, MATCHING, named.clone(), |body| response("", body)),
        call(&rig, MATCHING, named.clone(), |body| chunked("", body)),
        call(&rig, MATCHING, named.clone(), |body| response(GZIP, gzip(body))),
        call(&rig, MATCHING, named.clone(), |body| chunked(GZIP, &gzip(body))),
        call(&rig, MATCHING, named.clone(), |body| [b"HTTP/1.0 200 OK\r\n\r\n", body].concat()),
    ];
    let records = rig.records("is:edited", answers.len());
    assert_eq!(column(&records, "/body/data"), [&named; 5]);
    assert_eq!(column(&records, "/delivered/data"), [&answers[0]; 5]);
    assert_eq!(answers, [(); 5].map(|()| answers[0].clone()));

    let ours = answers[0]["node_server_url"].as_str().unwrap().strip_suffix("/socket.io/").unwrap().parse().unwrap();
    for is_secure in [false, true] {
        let mut client =
            if is_secure { End::dial(ours).secure(rig.trusting_the_ca(), "127.0.0.1") } else { End::dial(ours) };
        client.send(GET);
        let mut node = if is_secure { rig.origin.accept_tls() } else { rig.origin.accept() };
        node.expect(GET);
        cross(&mut node, &mut client, OK);
        peers::upgrade(&mut client, &mut node, "/socket.io/?EIO=4&transport=websocket", "");
        client.send_frame(TEXT, r#"42["hello"]"#);
        node.expect_frame(TEXT, r#"42["hello"]"#);
    }
    assert_eq!(column(&rig.records("kind:event", 2), "/name"), ["hello"; 2]);
}

#[test]
fn a_client_that_came_by_the_ipv6_loopback_is_sent_to_the_ipv4_one() {
    require_ipv6_loopback();
    let rig = Rig::new(&["--route", "[::1]:0=http://{origin}"]);
    let (player, mut client, mut server) = (Player::new(1), End::dial(rig.proxy.address), rig.origin.accept());
    cross(&mut client, &mut server, post(MATCHING, &player.headers(false), player.request(json!({}))));
    server.send(response("", player.response(json!({}), json!({"node_server_url": rig.origin.address}))));
    let ours = player.read_response(&client.http().1)["data"]["node_server_url"].take();
    assert!(ours.as_str().unwrap().starts_with("127.0.0.1:"), "{ours}");
}

#[test]
fn nothing_else_is_touched() {
    let rig = Rig::routed(&[]);
    let (player, (mut client, mut server)) = (Player::new(1), rig.pair());
    cross(&mut client, &mut server, post(MATCHING, &player.headers(true), player.request(json!({}))));
    cross(&mut server, &mut client, chunked("", &player.response(json!({}), json!({"node_server_url": ""}))));

    cross(&mut client, &mut server, post("/deck/info", &player.headers(false), player.request(json!({}))));
    cross(&mut server, &mut client, chunked("", &player.response(json!({}), json!({"deck_no": 1}))));
    // What is no call's answer does not even wait for its end.
    let not_found = b"HTTP/1.1 404 No\r\nTransfer-Encoding: chunked\r\n\r\n";
    let events = b"HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; a=b\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (request, head) in [
        (GET.to_vec(), CHUNKED),
        (post("/upload", "User-Agent: UnityPlayer\r\n", "a"), CHUNKED),
        (post("/events", "UDID: 1\r\n", "a"), CHUNKED),
        (post("/poll", "SID: 1\r\n", ""), CHUNKED),
        (post("/shadowverse/admin/log", "", r#"{"follow":true}"#), CHUNKED),
        (post(MATCHING, &player.headers(false), player.request(json!({}))), not_found),
        (post(MATCHING, &player.headers(false), player.request(json!({}))), events),
    ] {
        cross(&mut client, &mut server, request);
        for piece in [head, b"1\r\na\r\n", b"0\r\n\r\n"] {
            cross(&mut server, &mut client, piece);
        }
    }

    let named = json!({"node_server_url": rig.origin.address});
    cross(&mut client, &mut server, post("/bare/call", "", player.request(json!({}))));
    cross(&mut server, &mut client, response("", player.response(json!({}), named.clone())));
    rig.noted("name:bare/call", "was not followed");
    assert_eq!(call(&Rig::routed(&["--no-follow"]), MATCHING, named.clone(), |body| response("", body)), named);
}

#[test]
fn a_scripts_call_is_told_by_its_body() {
    let (rig, player) = (Rig::routed(&[]), Player::new(1));
    let (mut client, mut server) = rig.pair();
    let (named, request) =
        (json!({"node_server_url": rig.origin.address}), post(MATCHING, "", player.request(json!({}))));
    for piece in request.chunks(40) {
        cross(&mut client, &mut server, piece);
    }
    server.send(response("", player.response(json!({}), named.clone())));
    assert_ne!(player.read_response(&client.http().1)["data"], named);
}

#[test]
fn a_node_that_a_rule_names_is_followed_too() {
    let rig = Rig::routed(&["--rule", r#"dir:down => .data.node_server_url = "{origin}""#]);
    let data = call(&rig, "/shadowverse/deck/info", json!({}), |body| response("", body));
    let mut client = End::dial(data["node_server_url"].as_str().unwrap().parse().unwrap());
    assert_ne!(client.tcp.peer_addr().unwrap(), rig.origin.address);
    client.send(GET);
    rig.origin.accept().expect(GET);
}

#[test]
fn any_call_may_name_the_node_wherever_and_however_it_is_written() {
    let (rig, player) = (Rig::routed(&[]), Player::new(1));
    let (named, headers) = (json!({"node_server_url": rig.origin.address}), json!({"result_code": 1}));
    let data_first = json!({"data": named, "data_headers": headers});
    let packed = rmp_serde::to_vec(&data_first).unwrap();
    let answers = [
        player.response(json!({}), named.clone()),
        player.response(json!({}), json!({"recovery_data": named.to_string()})),
        player.wrap(&packed),
        base64_simd::STANDARD.encode_to_string(&packed).into(),
        data_first.to_string().into(),
    ];
    let (mut client, mut server) = rig.pair();
    for answer in &answers {
        cross(&mut client, &mut server, post("/check/game_start", &player.headers(true), player.request(json!({}))));
        server.send(response("", answer));
        assert_ne!(&client.http().1, answer);
    }
    rig.records("is:edited note:*leads*", answers.len());
}
