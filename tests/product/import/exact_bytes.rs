//! Imports keep a message's exact bytes, or say that they do not have them.

use std::fs;

use serde_json::{Value, json};
use shadowtap::decode::layers::{from_base64, to_base64};

use super::import;
use crate::support::Tap;

/// 勇者 in Shift_JIS.
const HERO: &[u8] = b"\x97\x45\x8e\xd2";

fn har(request: Value, response: Value) -> String {
    json!({"log": {"entries": [{"request": request, "response": response}]}}).to_string()
}

fn headers(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn notes_of_response(pairs: &[(&str, &str)], content: Value) -> Value {
    let response = json!({"status": 200, "headers": headers(pairs), "content": content});
    let (records, _) = import(har(json!({"url": "http://game.test/a"}), response));
    records[1]["notes"].clone()
}

#[test]
fn http_toolkit_saves_binary_requests_in_its_own_field() {
    let request = json!({
        "method": "POST", "url": "http://game.test/a", "headers": headers(&[("Content-Type", "application/msgpack")]),
        "_requestBodyStatus": "discarded:not-representable",
        "_content": {"encoding": "base64", "size": 4, "text": to_base64(b"\x81\xa1a\x05")},
    });
    let (records, _) = import(har(request, json!({"status": 204})));
    assert_eq!((&records[0]["body"], &records[0]["notes"]), (&json!({"a": 5}), &json!([])));
}

#[test]
fn a_request_body_that_was_not_saved_is_not_taken_for_empty() {
    for request in [
        json!({"method": "POST", "url": "http://game.test/a", "_requestBodyStatus": "discarded:too-large"}),
        json!({"method": "POST", "url": "http://game.test/a", "bodySize": 12}),
    ] {
        let (records, _) = import(har(request, json!({"status": 204})));
        assert_eq!(records[0]["notes"], json!(["payload missing: the imported file was saved without it"]));
    }
}

#[test]
fn a_body_that_its_writer_cut_or_spoiled_says_so() {
    let first_mib = json!({"text": "x".repeat(1 << 20), "size": 1 << 20});
    assert_eq!(
        notes_of_response(&[("Content-Length", "2000000")], first_mib),
        json!(["cut short: the HAR file has only its first MiB"])
    );
    assert_eq!(
        notes_of_response(&[], json!({"text": "a\u{fffd}b", "size": 3})),
        json!(["payload missing: the imported file has U+FFFD in place of some of its bytes"])
    );
    assert_eq!(notes_of_response(&[], json!({"text": "a\u{fffd}b", "size": 5})), json!([]));
}

#[test]
fn text_goes_back_into_the_encoding_that_it_declares() {
    let tap = Tap::new();
    for (name, size, wire) in [("declared", 4, HERO), ("mislabelled", 6, "勇者".as_bytes())] {
        let media = headers(&[("Content-Type", "text/plain; charset=Shift_JIS")]);
        let response = json!({"status": 200, "headers": media, "content": {"text": "勇者", "size": size}});
        fs::write(tap.path(name), har(json!({"url": "http://game.test/a"}), response)).unwrap();
        tap.run(&["import", name]);
        let record = &tap.json(&["search", "dir:down", "--session", name])[0];
        assert_eq!(record["body"], "勇者");
        assert_eq!(tap.exits(0, &["show", &record["id"].to_string(), "--raw"]).stdout, wire);
    }
}

#[test]
fn a_head_that_is_not_utf8_survives_import_and_export() {
    let tap = Tap::new();
    let request = json!({"url": "http://game.test/find?name=HERO", "headers": headers(&[("X-Name", "HERO")])});
    let text = har(request, json!({"status": 204}));
    let pieces: Vec<&[u8]> = text.split("HERO").map(str::as_bytes).collect();
    fs::write(tap.path("first"), pieces.join(HERO)).unwrap();
    tap.run(&["import", "first"]);
    let expected = [b"GET /find?name=", HERO, b" HTTP/1.1\r\nX-Name: ", HERO, b"\r\n\r\n"].concat();

    for format in ["fixtures", "ndjson"] {
        tap.run(&["export", "--session", "first", "--format", format, "--out", format]);
        tap.run(&["import", format]);
    }
    for session in ["first", "fixtures", "ndjson"] {
        let http = &tap.json(&["search", "header:x-name=%97E%8E%D2", "--session", session])[0]["http"];
        assert_eq!(http["url"], "http://game.test/find?name=%97E%8E%D2");
        assert_eq!(from_base64(http["head_base64"].as_str().unwrap().as_bytes()).unwrap(), expected, "{session}");
    }
}

#[test]
fn a_missing_body_is_still_missing_after_a_har_export() {
    let tap = Tap::new();
    let response = json!({"status": 200, "content": {"size": 15}});
    fs::write(tap.path("first"), har(json!({"url": "http://game.test/a"}), response)).unwrap();
    tap.run(&["import", "first"]);
    tap.run(&["export", "--format", "har", "--out", "second.har"]);
    let (records, _) = import(fs::read(tap.path("second.har")).unwrap());
    assert_eq!(records[1]["notes"], json!(["payload missing: the imported file was saved without it"]));
}

#[test]
fn a_pcap_with_nothing_readable_says_what_it_held() {
    let ethernet = |ether_type: u16, payload: &[u8]| [&[0; 12][..], &ether_type.to_be_bytes(), payload].concat();
    let mut udp = Vec::new();
    etherparse::PacketBuilder::ipv4([127, 0, 0, 1], [127, 0, 0, 2], 64).udp(1, 2).write(&mut udp, b"hi").unwrap();
    let pppoe = [&[0x11, 0, 0, 1, 0, 32, 0, 0x21][..], &udp].concat();
    for (frame, said) in [
        (ethernet(0x8864, &pppoe), "1 UDP packet went unread"),
        (ethernet(0x8100, &[0, 5, 0x88, 0x47, 0, 0, 1, 64]), "1 MPLS packet went unread"),
        (ethernet(0x0800, &udp), "1 UDP packet went unread"),
        (ethernet(0x88cc, &[0; 8]), "it holds no TCP data, but 1 EtherType 0x88cc packet"),
    ] {
        let length = frame.len() as u32;
        let headers = [0xa1b2_c3d4, 0x0002_0004, 0, 0, 0xffff, 1, 1_780_000_000, 0, length, length];
        let tap = Tap::new();
        fs::write(tap.path("capture"), [headers.map(u32::to_be_bytes).concat(), frame].concat()).unwrap();
        let error = tap.error(&["import", "capture"]);
        assert!(error.contains(said), "{error}");
    }
}
