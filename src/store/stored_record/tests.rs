//! Pins the disk format of a record. If one of these tests fails, existing stores would no longer open.

use serde_json::{Value, json};

use super::*;

fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap()
}

/// The MessagePack of `value`, as the JSON value of the same shape.
fn stored_shape(value: &impl Serialize) -> Value {
    rmp_serde::from_slice(&encode(value)).unwrap()
}

fn read_note(stored: &Value) -> Note {
    rmp_serde::from_slice::<StoredNote>(&encode(stored)).unwrap().into()
}

fn read_undecoded(stored: &Value) -> Undecoded {
    rmp_serde::from_slice::<StoredUndecoded>(&encode(stored)).unwrap().into()
}

fn read_transport(stored: &Value) -> Transport {
    rmp_serde::from_slice::<StoredTransport>(&encode(stored)).unwrap().into()
}

#[test]
fn every_field_keeps_its_position_and_its_bytes() {
    let record = Record {
        id: 1,
        time: Time::new(2, 9),
        conn: 3,
        dir: Dir::Down,
        kind: Kind::Response,
        host: "host".into(),
        http: Some(HttpHead {
            method: "GET".into(),
            url: "url".into(),
            status: Some(101),
            head: "head".into(),
            trailers: "trailers".into(),
        }),
        transport: Transport::Http,
        raw: "raw".into(),
        size: 4,
        spilled: true,
        pair: Some(5),
        took: Some(Duration::new(6, 7)),
        delivered: Some(Json::parse("[]").unwrap()),
        notes: vec![Note::Locked],
        protocol: Protocol::HTTP,
        name: "name".into(),
        event: Some("event".into()),
        body: Body::Json(Json::parse("{}").unwrap()),
        layers: vec![Layer::Gzip],
        key: Some("key".into()),
        battle: Some("battle".into()),
        player: Some("player".into()),
        heartbeat: false,
        failure: Some("failure".into()),
        undecoded: Some(Undecoded::Deferred),
        ..Record::default()
    };
    let stored = b"\xdc\x00\x1a\x01\x92\x02\x09\x03\xa4down\xa8response\xa4host\
        \x95\xa3GET\xa3url\x65\xc4\x04head\xc4\x08trailers\
        \xa4Http\xc4\x03raw\x04\xc3\x05\x92\x06\x07\xa2[]\x91\xa6Locked\
        \xa4http\xa4name\xa5event\x81\xa4Json\xa2{}\x91\xa4Gzip\
        \xa3key\xa6battle\xa6player\xc2\xa7failure\xa8Deferred";

    assert_eq!(encode(&StoredRecord::from(&record)), stored);
    assert_eq!(decode(stored).unwrap(), record);

    let on_stream = Record { stream: Some(9), ..record };
    let stored = [b"\xdc\x00\x1b", &stored[3..], b"\x09"].concat();
    assert_eq!(encode(&StoredRecord::from(&on_stream)), stored);
    assert_eq!(decode(&stored).unwrap(), on_stream);
}

#[test]
fn every_transport_keeps_its_stored_form() {
    let framing = PacketFraming {
        engine: EngineIoVersion::V4,
        packed: true,
        namespace: Some("/chat".into()),
        ack_id: Some(7),
        attachments: vec![8],
        polled: false,
        base64: true,
    };
    let polled = PacketFraming { polled: true, ..PacketFraming::default() };
    for (transport, stored) in [
        (Transport::None, json!("None")),
        (Transport::Http, json!("Http")),
        (Transport::Grpc, json!("Grpc")),
        (Transport::Tcp, json!("Tcp")),
        (Transport::Decoded, json!("Decoded")),
        (Transport::WebSocket(Opcode::Text), json!({"WebSocket": "Text"})),
        (Transport::WebSocket(Opcode::Binary), json!({"WebSocket": "Binary"})),
        (Transport::WebSocket(Opcode::Close), json!({"WebSocket": "Close"})),
        (Transport::WebSocket(Opcode::Ping), json!({"WebSocket": "Ping"})),
        (Transport::WebSocket(Opcode::Pong), json!({"WebSocket": "Pong"})),
        (Transport::SocketIo(framing), json!({"SocketIo": ["V4", true, "/chat", 7, [8], false, true]})),
        (Transport::SocketIo(polled.clone()), json!({"SocketIo": ["V3", false, null, null, [], true, false]})),
    ] {
        assert_eq!(stored_shape(&StoredTransport::from(&transport)), stored);
        assert_eq!(read_transport(&stored), transport);
    }

    let format_1 = json!({"SocketIo": ["V3", false, null, null, [], true]});
    assert_eq!(read_transport(&format_1), Transport::SocketIo(polled));
}

#[test]
fn every_stored_name_still_reads() {
    assert_eq!(stored_shape(&Dir::BOTH), json!(["up", "down"]));
    assert_eq!(stored_shape(&Kind::ALL), json!(["request", "response", "event", "ack", "message", "control", "error"]));
    assert_eq!(stored_shape(&[StoredBody::None, StoredBody::Bytes]), json!(["None", "Bytes"]));

    let layers = "Gzip Zlib Deflate Brotli Zstd Base64 Hex Aes Msgpack IntegerKeys Json Form Text Field Obfuscation \
                  Frame Rc4 Nacl Fields List Charset";
    for name in layers.split(' ') {
        let layer: Layer = rmp_serde::from_slice(&encode(&name)).unwrap();
        assert_eq!(stored_shape(&layer), name);
    }
}

#[test]
fn every_state_keeps_its_stored_form() {
    for (note, stored) in [
        (Note::Unfinished, json!("Unfinished")),
        (Note::CutShort("why".into()), json!({"CutShort": "why"})),
        (Note::PayloadMissing("why".into()), json!({"PayloadMissing": "why"})),
        (Note::Locked, json!("Locked")),
        (Note::Unrecorded("much".into()), json!({"Unrecorded": "much"})),
        (Note::Remark("hi".into()), json!({"Remark": "hi"})),
    ] {
        assert_eq!(stored_shape(&StoredNote::from(&note)), stored);
        assert_eq!(read_note(&stored), note);
    }
    for (undecoded, stored) in [
        (Undecoded::Failed("why".into()), json!({"Failed": "why"})),
        (Undecoded::NeedsKey("why".into()), json!({"NeedsKey": "why"})),
        (Undecoded::TooLarge, json!("TooLarge")),
        (Undecoded::Deferred, json!("Deferred")),
        (Undecoded::LeftOut("why".into()), json!({"LeftOut": "why"})),
    ] {
        assert_eq!(stored_shape(&StoredUndecoded::from(&undecoded)), stored);
        assert_eq!(read_undecoded(&stored), undecoded);
    }
}

#[test]
fn a_stored_remark_is_never_taken_for_a_state() {
    let remark = Note::Remark(Note::Unfinished.to_string());
    assert_eq!(read_note(&stored_shape(&StoredNote::from(&remark))), remark);
}

#[test]
fn the_sentences_of_format_1_read_as_their_states() {
    let note = |sentence: &str| read_note(&json!(sentence));
    assert_eq!(note("unfinished: the rest of the body had not arrived"), Note::Unfinished);
    assert_eq!(note("its wire bytes do not decode without the --key that it was exported with"), Note::Locked);
    assert_eq!(note("cut short: the connection ended first"), Note::CutShort("the connection ended first".into()));
    assert_eq!(
        note("2 records and 1.0 KiB of payload went unrecorded while the store could not be written"),
        Note::Unrecorded("2 records and 1.0 KiB of payload went unrecorded".into())
    );
    for sentence in [
        "cut short: the HAR file was saved without it",
        "cut short: the flow was saved without it",
        "the stored payload is damaged",
        "its last 7 bytes could not be stored",
    ] {
        assert!(matches!(note(sentence), Note::PayloadMissing(_)), "{sentence}");
    }

    let reason = |sentence: &str| read_undecoded(&json!(sentence));
    assert_eq!(reason("not decoded: larger than the limit of 16 MiB"), Undecoded::TooLarge);
    assert_eq!(
        reason("not decoded: too many large bodies were arriving at once; `shadowtap redecode` reads it"),
        Undecoded::Deferred
    );
    assert_eq!(
        reason("not decoded: AES: it needs --key a.key=HEX"),
        Undecoded::NeedsKey("AES: it needs --key a.key=HEX".into())
    );
    assert_eq!(reason("not decoded: gzip: corrupt"), Undecoded::Failed("gzip: corrupt".into()));
    assert_eq!(reason("left out: bytes"), Undecoded::LeftOut("bytes".into()));
}
