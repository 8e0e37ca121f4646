//! Text is read in the encoding that it declares, and written back in it.

use serde_json::json;
use shadowtap::{decode::DecodeError, model::Layer};

use super::*;

const FORM: &str = "application/x-www-form-urlencoded; charset=Shift_JIS";

fn posted_as(content_type: &str, payload: &[u8]) -> Record {
    posted(&format!("Content-Type: {content_type}"), payload)
}

fn rewritten(content_type: &str, payload: &[u8], body: Value) -> Result<Bytes, DecodeError> {
    let mut record = posted_as(content_type, payload);
    games::builtin().rewrite(&mut record, &body)?;
    Ok(record.raw)
}

#[test]
fn text_is_read_and_written_in_the_encoding_that_it_declares() {
    let xml = "<?xml version='1.0' encoding='Shift_JIS'?><n>進</n>";
    let dotnet = r#"<?xml version="1.0" encoding="utf-16"?><n>é</n>"#;
    let cases: [(&str, &[u8], Value); 18] = [
        ("text/plain; charset=Shift_JIS", b"\x90\x69\x89\xbb", "進化".into()),
        ("text/plain; charset=CP932", b"\x90\x69", "進".into()),
        ("text/html; charset=SJIS-win", b"\x90\x69", "進".into()),
        ("text/plain; charset=MS949", b"\xb0\xa1", "가".into()),
        // These two bytes are UTF-8 too.
        ("text/plain; charset=cp936", b"\xd2\xbb", "一".into()),
        ("text/plain; charset=ISO-2022-JP", b"\x1b$B?J\x1b(B", "進".into()),
        ("application/json;charset=\"euc-jp\"", b"[\"\xbf\xca\"]", ["進"].into()),
        ("application/json", b"\xff\xfe[\x001\x00]\x00", [1].into()),
        ("text/plain; charset=UTF-16", b"\x00a\x90\x32", "a進".into()),
        ("text/html; charset=ISO-8859-1", b"caf\xe9", "café".into()),
        ("text/html; charset=ISO-8859-1", "café".as_bytes(), "café".into()),
        ("text/html; charset=Shift_JIS", "進化".as_bytes(), "進化".into()),
        ("image/png; charset=ISO-8859-1", b"\x89PNG", json!({"$bin": "iVBORw=="})),
        ("text/xml", b"<?xml version='1.0' encoding='Shift_JIS'?><n>\x90\x69</n>", xml.into()),
        ("text/xml; charset=utf-8", b"<?xml version='1.0' encoding='Shift_JIS'?><n>\x90\x69</n>", xml.into()),
        ("text/xml", dotnet.as_bytes(), dotnet.into()),
        (FORM, b"%90i=%89%BB&b=%FF%00", json!({"進": "化", "b": {"$bin": "/wA="}})),
        (FORM, b"n=\x90\x69", json!({"n": "進"})),
    ];
    for (content_type, payload, body) in cases {
        assert_eq!(posted_as(content_type, payload).body_json().value(), body, "{content_type}");
        assert_eq!(rewritten(content_type, payload, body).unwrap(), payload, "{content_type}");
    }
}

#[test]
fn new_text_is_written_as_the_sender_would() {
    let cases: [(&str, &[u8], Value, &[u8]); 10] = [
        ("text/plain; charset=CP932", b"ascii", "進".into(), b"\x90\x69"),
        ("text/plain; charset=CP932", "化".as_bytes(), "進".into(), "進".as_bytes()),
        // A kanji's second code, and one of the game's own symbols.
        ("text/plain; charset=CP932", b"\xed\x40a\xf0\x40", "纊b\u{e000}".into(), b"\xed\x40b\xf0\x40"),
        ("text/xml", b"<a/>", "<?xml encoding='EUC-JP'?>進".into(), b"<?xml encoding='EUC-JP'?>\xbf\xca"),
        ("application/json", b"\xff\xfe[\x001\x00]\x00", [2].into(), b"\xff\xfe[\x002\x00]\x00"),
        (FORM, b"n=a", json!({"n": "進"}), b"n=%90i"),
        // Fixtures of 0.1.0 show these bodies as bytes, or as UTF-8.
        ("text/plain; charset=CP932", b"\x90\x69", json!({"$bin": "kGk="}), b"\x90\x69"),
        ("text/plain; charset=CP932", b"[\"\x90\x69\"]", json!({"$bin": "WyKQaSJd"}), b"[\"\x90\x69\"]"),
        ("text/plain; charset=ISO-2022-JP", b"\x1b$B?J\x1b(B", "\x1b$B?J\x1b(B".into(), b"\x1b$B?J\x1b(B"),
        (FORM, b"%90i=%89%bb", json!({"\u{fffd}i": {"$bin": "ibs="}}), b"%90i=%89%bb"),
    ];
    for (content_type, payload, body, expected) in cases {
        assert_eq!(rewritten(content_type, payload, body).unwrap(), expected, "{content_type}");
    }
}

#[test]
fn a_character_that_the_encoding_cannot_hold_is_an_error() {
    // The encoder would write the yen sign as a backslash.
    for text in ["🎴", "¥"] {
        let plain = rewritten("text/plain; charset=Shift_JIS", b"\x90\x69", text.into());
        for fault in [plain.unwrap_err(), rewritten(FORM, b"n=%90i", json!({"n": text})).unwrap_err()] {
            assert_eq!(fault.layer, Layer::Charset);
            assert!(fault.why.contains(text), "{fault}");
        }
    }
}

#[test]
fn control_characters_are_text_only_in_a_text_message() {
    let mut recording = Recording::new();
    recording.request(1, "GET /socket", "Upgrade: websocket", b"");
    recording.response(1, 101, b"");
    recording.text(1, Dir::Up, "a\u{1}b");
    recording.binary(1, Dir::Up, b"a\x01b");
    assert_eq!([recording.body(1), recording.body(0)], [json!("a\u{1}b"), json!({"$bin": "YQFi"})]);
}
