//! Holding messages and sending them again, by the commands of a headless capture.

use serde_json::json;

use super::{
    peers::{BINARY, DEFLATE, DEFLATED_TEXT, PING, TEXT},
    *,
};
use crate::decoding::shadowverse::{Player, attachment, read_attachment};

#[test]
fn a_held_battle_keeps_its_order_and_its_heartbeats() {
    let mut rig = Rig::routed(&["--break", "dir:up protocol:shadowverse-node"]);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=4&transport=websocket", "");
    let header = |event| format!(r#"451-["{event}",{{"_placeholder":true,"num":0}}]"#);
    let mut emit = |event, body| {
        client.send([client.frame(TEXT, header(event)), client.frame(BINARY, attachment(&body))].concat());
    };
    ["First", "Second", "Third"].into_iter().for_each(|uri| emit("msg", json!({"uri": uri})));
    emit("alive", json!({"currentSeq": 1}));
    client.send([client.frame(TEXT, r#"42["chat"]"#), client.frame(TEXT, "2"), client.frame(PING, "?")].concat());
    server.expect_frame(TEXT, header("alive"));
    server.read_frame();
    server.expect_frame(TEXT, "2");
    server.expect_frame(PING, "?");

    let held = rig.records("note:held*", 3);
    rig.says("↑ Third");
    rig.command("clear");
    rig.command("drop 0");
    rig.says("record 0 is not held");
    client.send([client.frame(TEXT, header("alive")), client.frame(BINARY, attachment(&json!({})))].concat());
    server.expect_frame(TEXT, header("alive"));
    server.read_frame();
    rig.command(&format!("resume {}", held[2]["id"]));
    rig.command(&format!("drop {}", held[1]["id"]));
    rig.command("resume {oops");
    rig.says("that is not JSON");
    rig.command(r#"resume {"uri":"Edited"}"#);
    for uri in ["Edited", "Third"] {
        server.expect_frame(TEXT, header("msg"));
        assert_eq!(read_attachment(&server.read_frame().1), json!({"uri": uri}));
    }
    server.expect_frame(TEXT, r#"42["chat"]"#);
    assert_eq!(json!(column(&rig.records("is:edited", 2), "/delivered")), json!([{"uri": "Edited"}, null]));
}

#[test]
fn a_breakpoint_can_be_set_on_a_socket_that_is_open_and_compressed() {
    let mut rig = Rig::routed(&["--break", "method:patch"]);
    let ((mut client, mut server), mut deflate) = (rig.socket("/socket.io/?EIO=4", DEFLATE), peers::deflater());
    let frame = server.frame(DEFLATED_TEXT, deflate(br#"42["again and again"]"#));
    cross(&mut server, &mut client, frame);
    rig.command("break again");
    rig.command("drop");
    rig.says("nothing is held");
    for packet in [r#"42["again and again"]"#, "2"] {
        server.send_frame(DEFLATED_TEXT, deflate(packet.as_bytes()));
    }
    client.expect_frame(TEXT, "2");
    rig.command("clear");
    rig.command("resume");
    client.expect_frame(TEXT, r#"42["again and again"]"#);
    server.send_frame(DEFLATED_TEXT, deflate(br#"42["again and again"]"#));
    client.expect_frame(TEXT, r#"42["again and again"]"#);
}

#[test]
fn a_request_outlives_a_server_that_tires_of_waiting() {
    let mut rig =
        Rig::new(&["--route", "127.0.0.1:0=https://{origin}", "--upstream-ca", "origin.pem", "--break", "name:/held"]);
    let (mut client, mut idle) = (rig.dial().secure(rig.trusting_the_ca(), "localhost"), rig.origin.accept_tls());
    exchange(&mut client, &mut idle);
    client.send(post("/held", "", "before"));
    rig.says("↑ /held");
    idle.stop_sending();
    // Its end has reached the proxy by the time that the store has been read.
    rig.noted("kind:request", "held at the breakpoint `name:/held`");
    rig.command("resume \"after\"");
    let mut server = rig.origin.accept_tls();
    server.expect(post("/held", "", "after"));
    server.send(OK);
    rig.says("↓ /held");
    drop(server);
    rig.command("resume");
    assert_eq!((client.rest().as_bytes(), idle.rest().as_str()), (OK, ""));
    assert!(rig.tap.search("kind:error").is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "Wine cannot reset a connection")]
fn what_is_held_at_the_end_is_stored_as_never_delivered() {
    let rig = Rig::routed(&["--break", ""]);
    let (mut client, _server) = rig.pair();
    client.send(GET);
    rig.says("↑ /a");
    socket2::SockRef::from(&client.tcp).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(client);
    rig.noted("kind:request", "never delivered");
}

#[test]
fn with_nobody_to_resume_it_nothing_stays_held() {
    let mut rig = Rig::routed(&["--break", ""]);
    let (mut client, mut server) = rig.pair();
    client.send(GET);
    rig.says("↑ /a");
    drop(rig.proxy.process.stdin.take());
    server.expect(GET);
    cross(&mut server, &mut client, OK);
    rig.says("the breakpoints are off");
}

#[test]
fn a_request_is_sent_again_to_the_server_that_it_went_to() {
    let mut rig = Rig::new(&[
        "--route",
        "127.0.0.1:0=https://{origin}",
        "--upstream-ca",
        "origin.pem",
        "--break",
        "method:patch",
    ]);
    let (player, mut client) = (Player::new(1), rig.dial().secure(rig.trusting_the_ca(), "localhost"));
    let request = post("/shadowverse/deck/info", &player.headers(true), player.request(json!({"deck_format": 1})));
    cross(&mut client, &mut rig.origin.accept_tls(), &request);
    let id = rig.record("kind:request")["id"].take();

    rig.command(&format!("resend {id}"));
    let mut server = rig.origin.accept_tls();
    server.expect(&request);
    server.send(response("", player.response(json!({}), json!({"again": true}))));
    let again = rig.record("kind:response .data.again");
    assert_eq!(rig.noted("kind:request", &format!("sent again from record {id}"))["id"], again["pair"]);

    let edited = player.plain_request(json!({"deck_format": 2}));
    rig.command(&format!("resend {id} {edited}"));
    assert_eq!(player.read_request(&rig.origin.accept_tls().http().1), edited);
    rig.noted("kind:error", "did not answer what was sent again");
    rig.command(&format!("resend {}", again["id"]));
    rig.says("only a request can be sent again");
}
