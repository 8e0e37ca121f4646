//! Past each limit the relay carries on, the bytes are kept raw, and a note says so.

use std::{io::ErrorKind, thread, time::Duration};

use shadowtap::model::limits;

use super::{
    peers::{BINARY, DEFLATE, DEFLATED_TEXT, TEXT},
    *,
};

/// For more bytes than the sockets between the two ends can hold.
fn pour(from: &mut End, to: &mut End, bytes: &[u8]) {
    thread::scope(|scope| {
        scope.spawn(|| from.send(bytes));
        assert!(to.read(bytes.len()) == bytes);
    });
}

fn raw(rig: &Rig, records: &[Value]) -> Vec<u8> {
    records.iter().flat_map(|record| rig.tap.exits(0, &["show", "--raw", &record["id"].to_string()]).stdout).collect()
}

#[test]
fn a_head_past_the_limit_is_kept_raw() {
    let rig = Rig::routed(&[]);
    let (mut client, mut server) = rig.pair();
    let request = format!("GET / HTTP/1.1\r\nLong: {}\r\n\r\n", "x".repeat(limits::MAX_HEAD_BYTES));
    pour(&mut client, &mut server, request.as_bytes());
    cross(&mut server, &mut client, OK);
    rig.record("dir:down");
    rig.noted("", "longer than the limit of 256 KiB");
    assert!(raw(&rig, &rig.tap.search("dir:up")) == request.as_bytes());
}

#[test]
fn a_body_past_the_limit_is_kept_raw_and_passes_any_rule() {
    let body = vec![b'7'; limits::MAX_MESSAGE_BYTES + limits::MAX_HEAD_BYTES + 1];
    let in_one_chunk = [CHUNKED, format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
    let rig = Rig::routed(&["--rule", "dir:down size:>1k => drop"]);
    let (mut client, mut server) = rig.pair();
    for large in [response("", &body), in_one_chunk] {
        cross(&mut client, &mut server, GET);
        pour(&mut server, &mut client, &large);
    }
    exchange(&mut client, &mut server);
    let records = rig.records("note:\"*larger than the limit of 16 MiB*\" note:\"*the limit on editing*\"", 2);
    assert!(raw(&rig, &records) == body.repeat(2));
}

#[test]
fn a_message_past_the_limit_is_kept_raw() {
    let (rig, payload) = (Rig::routed(&["--rule", "nothing => drop"]), vec![7; limits::MAX_MESSAGE_BYTES + (1 << 20)]);
    let (mut client, mut server) = rig.socket("/ws", "");
    let frames = [server.frame(BINARY, &payload), server.frame(TEXT, "after")].concat();
    pour(&mut server, &mut client, &frames);
    rig.record("after");
    assert!(raw(&rig, &rig.tap.search("note:\"*larger than the limit of 16 MiB*\"")) == payload);
}

#[test]
fn bombs_and_deep_nesting_are_kept_raw() {
    let (rig, zeros) = (Rig::routed(&[]), vec![0; limits::MAX_INFLATED_BYTES + 1]);
    let (mut client, mut server) = rig.pair();
    let nested = "[".repeat(limits::MAX_NESTING_DEPTH + 1) + &"]".repeat(limits::MAX_NESTING_DEPTH + 1);
    for (lines, body, words) in [
        ("Content-Encoding: gzip\r\n", gzip(&zeros), "gzip: it inflates past the limit of 32 MiB"),
        ("Content-Type: application/json\r\n", nested.into(), "JSON: nested deeper than the limit"),
        ("Content-Type: application/msgpack\r\n", vec![0x91; 5000], "msgpack:*limit"),
    ] {
        cross(&mut client, &mut server, GET);
        pour(&mut server, &mut client, &response(lines, &body));
        assert!(raw(&rig, &[rig.noted("kind:response", words)]) == body);
    }
    peers::upgrade(&mut client, &mut server, "/ws", DEFLATE);
    let bomb = peers::deflater()(&zeros);
    let frames = [server.frame(DEFLATED_TEXT, &bomb), server.frame(TEXT, "after")].concat();
    pour(&mut server, &mut client, &frames);
    assert!(raw(&rig, &[rig.noted("", "permessage-deflate: it inflates past")]) == bomb);
    rig.record("after");
}

#[test]
fn a_length_that_promises_terabytes_costs_nothing() {
    let rig = Rig::routed(&[]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, post("/a", "Content-Type: application/msgpack\r\n", b"\xdd\xff\xff\xff\xff"));
    cross(&mut server, &mut client, "HTTP/1.1 200 OK\r\nContent-Length: 9000000000000\r\n\r\nfew");
    drop(server);
    assert_eq!(raw(&rig, &[rig.noted("kind:request", "not decoded: msgpack")]), b"\xdd\xff\xff\xff\xff");
    assert_eq!(raw(&rig, &[rig.noted("kind:response", "cut short")]), b"few");

    let (mut client, mut server) = rig.socket("/ws", "");
    cross(&mut server, &mut client, b"\x82\x7f\x00\x00\x09\x00\x00\x00\x00\x00few");
    drop(server);
    assert_eq!(raw(&rig, &[rig.noted("protocol:websocket", "never finished")]), b"few");
}

#[test]
fn too_many_attachments_or_questions_are_noted() {
    let rig = Rig::routed(&[]);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=4", "");
    let packet = format!(r#"45{}-["many"]"#, limits::MAX_ATTACHMENTS + 1);
    let events: Vec<u8> =
        (0..=limits::MAX_UNANSWERED).flat_map(|id| server.frame(TEXT, format!(r#"42{id}["e"]"#))).collect();
    let frames = [server.frame(TEXT, &packet), events].concat();
    pour(&mut server, &mut client, &frames);
    assert_eq!(raw(&rig, &[rig.noted("", "at most 1024 attachments")]), packet.as_bytes());
    rig.noted("kind:event", "the limit of 16384 events");

    let (mut client, mut server) = rig.pair();
    pour(&mut client, &mut server, &GET.repeat(limits::MAX_UNANSWERED + 1));
    cross(&mut server, &mut client, OK);
    assert_eq!(raw(&rig, &[rig.noted("", "the limit of 16384 requests")]), GET);
}

#[test]
fn a_client_that_never_reads_stalls_its_own_server_alone() {
    let rig = Rig::routed(&[]);
    let (mut deaf, mut server) = rig.pair();
    cross(&mut deaf, &mut server, GET);
    server.send("HTTP/1.0 200 OK\r\n\r\n");
    server.tcp.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let stalled = (0..4096).find_map(|_| server.tcp.write_all(&[0; 64 << 10]).err());
    assert!(matches!(stalled.expect("256 MiB were taken").kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut));
    let (mut client, mut server) = rig.pair();
    exchange(&mut client, &mut server);
    rig.record("kind:response conn:2");
}

#[test]
fn past_the_limit_on_connections_new_ones_are_closed_and_old_ones_go_on() {
    let rig = Rig::routed(&["--max-connections", "2"]);
    let (first, (mut client, mut server)) = (rig.pair(), rig.pair());
    for _ in 0..3 {
        assert_eq!(rig.dial().rest(), "");
    }
    exchange(&mut client, &mut server);
    rig.noted("name:refused", "the limit of 2 are open");
    drop(first);
    eventually("room for another", || {
        let _client = rig.dial();
        rig.origin.caller()
    });
}
