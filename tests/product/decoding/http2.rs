//! HTTP/2 and gRPC from bytes to records. The frames are built here, and another crate compresses their headers.

use bytes::Bytes;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use shadowtap::{
    decode::{
        Decoder,
        layers::{compression, to_base64},
    },
    games,
    model::{Dir, Layer, Opcode, Record, Time},
    wire::{self, Conversation, Origin},
};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

const GRPC: (&str, &str) = ("content-type", "application/grpc");

/// What the two sides of one connection send, in order.
pub struct Script {
    pub turns: Vec<(Dir, Vec<u8>)>,
    encoders: [loona_hpack::Encoder<'static>; 2],
}

impl Script {
    fn empty() -> Self {
        Self { turns: Vec::new(), encoders: [loona_hpack::Encoder::new(), loona_hpack::Encoder::new()] }
    }

    /// The server speaks first, as gRPC's does.
    fn opened() -> Self {
        let mut script = Self::empty();
        script.frame(Dir::Down, SETTINGS, 0, 0, b"\0\x04\0\x10\0\0");
        script.raw(Dir::Up, PREFACE).frame(Dir::Up, SETTINGS, 0, 0, b"");
        script
    }

    fn raw(&mut self, dir: Dir, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.turns.push((dir, bytes.as_ref().to_vec()));
        self
    }

    fn frame(&mut self, dir: Dir, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> &mut Self {
        let length = (payload.len() as u32).to_be_bytes();
        self.raw(dir, [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat())
    }

    fn block(&mut self, dir: Dir, fields: &[(&str, &str)]) -> Vec<u8> {
        self.encoders[dir].encode(fields.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    fn headers(&mut self, dir: Dir, stream: u32, flags: u8, fields: &[(&str, &str)]) -> &mut Self {
        let block = self.block(dir, fields);
        self.frame(dir, HEADERS, flags | END_HEADERS, stream, &block)
    }

    fn request(&mut self, stream: u32, flags: u8, method: &str, path: &str, more: &[(&str, &str)]) -> &mut Self {
        self.headers(Dir::Up, stream, flags, &[&request_fields(method, path), more].concat())
    }

    fn respond(&mut self, stream: u32, flags: u8, more: &[(&str, &str)]) -> &mut Self {
        self.headers(Dir::Down, stream, flags, &[&[(":status", "200")], more].concat())
    }

    /// Decodes the connection, with its bytes cut into pieces of these lengths.
    fn records(&self, lengths: &[usize]) -> Vec<Record> {
        let mut conversation = Conversation::new(Origin::default());
        let mut decoder = Decoder::new(games::builtin());
        let mut records = Vec::new();
        let mut lengths = lengths.iter().cycle();
        for (dir, bytes) in &self.turns {
            let mut rest = Bytes::copy_from_slice(bytes);
            while !rest.is_empty() {
                let mut piece = rest.split_to(rest.len().min(*lengths.next().unwrap()));
                while let Some(event) = conversation.step(*dir, &mut piece) {
                    decoder.event(1, *dir, Time::default(), event, &mut records);
                }
            }
        }
        for dir in Dir::BOTH {
            for event in conversation.finish(dir) {
                decoder.event(1, dir, Time::default(), event, &mut records);
            }
        }
        decoder.close_all(&mut records);
        records
    }

    fn lines(&self) -> Vec<String> {
        self.records(&[usize::MAX]).iter().map(|record| line(&record.to_json().value())).collect()
    }
}

fn request_fields<'a>(method: &'a str, path: &'a str) -> [(&'a str, &'a str); 4] {
    [(":method", method), (":scheme", "http"), (":authority", "game.test"), (":path", path)]
}

/// Sums up a record's JSON in one line.
pub fn line(record: &Value) -> String {
    let text = |key: &str| record[key].as_str().unwrap();
    let mut line = format!("{} {} {} {} {}", record["stream"], text("dir"), text("kind"), text("name"), record["body"]);
    for pointer in ["/http/trailers", "/failure", "/notes/0"] {
        if let Some(value) = record.pointer(pointer) {
            line += &format!(" {value}");
        }
    }
    line
}

/// A gRPC message whose field 1 is this word.
pub fn message(word: &str) -> Vec<u8> {
    wire::grpc::encode_frame(0, &[&[0x0a, word.len() as u8], word.as_bytes()].concat())
}

/// Interleaved streams that use every kind of frame.
pub fn busy_connection() -> Script {
    let mut script = Script::opened();
    let block = script.block(Dir::Up, &[&request_fields("POST", "/a?x=1")[..], &[("x-long", "value")]].concat());
    let first = [&[2][..], &[0; 5], &block[..4], &[0; 2]].concat();
    script.frame(Dir::Up, HEADERS, PADDED | PRIORITY, 1, &first).frame(Dir::Up, CONTINUATION, 0, 1, &block[4..9]);
    script.frame(Dir::Up, CONTINUATION, END_HEADERS, 1, &block[9..]);
    script.request(3, END_STREAM, "GET", "/b", &[("x-long", "value")]);
    script.headers(Dir::Down, 1, 0, &[(":status", "100")]);
    script.frame(Dir::Up, DATA, PADDED, 1, b"\x03[1,\0\0\0").frame(Dir::Up, DATA, END_STREAM, 1, b"2]");

    let promise = [&2_u32.to_be_bytes()[..], &script.block(Dir::Down, &request_fields("GET", "/pushed"))].concat();
    script.frame(Dir::Down, PUSH_PROMISE, END_HEADERS, 3, &promise);
    script.respond(3, 0, &[]).respond(1, 0, &[]).frame(Dir::Down, DATA, 0, 1, b"one");
    script.frame(Dir::Down, DATA, END_STREAM, 3, b"three").frame(Dir::Down, 0xfa, 0, 1, b"of an extension");
    script.headers(Dir::Down, 1, END_STREAM, &[("sum", "7")]).respond(2, END_STREAM, &[]);

    script.request(5, END_STREAM, "GET", "/cut", &[]).respond(5, 0, &[]).frame(Dir::Down, DATA, 0, 5, b"half");
    script.frame(Dir::Up, RST_STREAM, 0, 5, &[0, 0, 0, 8]).frame(Dir::Down, DATA, 0, 5, b"late");
    script.request(7, END_STREAM, "GET", "/refused", &[]).frame(Dir::Down, RST_STREAM, 0, 7, &[0, 0, 0, 7]);

    script.request(9, 0, "CONNECT", "/socket", &[(":protocol", "websocket")]).respond(9, 0, &[]);
    script.frame(Dir::Up, DATA, 0, 9, &wire::encode_frame(Opcode::Text, b"hi", Some([1, 2, 3, 4])));

    let compressed = wire::grpc::encode_frame(1, &compression::compress(Layer::Gzip, b"\x08\x07").unwrap());
    script.request(11, 0, "POST", "/town.Town/Chat", &[GRPC]).respond(11, 0, &[GRPC, ("grpc-encoding", "gzip")]);
    script.frame(Dir::Up, DATA, 0, 11, &[message("Wayfarer"), wire::grpc::encode_frame(0, b"")].concat());
    script.frame(Dir::Down, DATA, 0, 11, &compressed[..3]).frame(Dir::Down, DATA, 0, 11, &compressed[3..]);
    script.headers(Dir::Down, 11, END_STREAM, &[("grpc-status", "5"), ("grpc-message", "no%20such town")]);
    script.frame(Dir::Down, GOAWAY, 0, 0, b"\0\0\0\x0b\0\0\0\x0bslow down");
    script
}

/// The [`line`] of each record of [`busy_connection`].
pub const BUSY_LINES: [&str; 20] = [
    "3 up request /b null",
    "1 up request /a [1,2]",
    "1 down control /a null",
    r#"2 up request /pushed null "pushed by the server""#,
    r#"3 down response /b "three""#,
    r#"1 down response /a "one" [["sum","7"]]"#,
    "2 down response /pushed null",
    "5 up request /cut null",
    r#"5 down response /cut "half" "cut short: the client reset the stream with CANCEL""#,
    "7 up request /refused null",
    r#"7 down error reset null "reset" "the server reset the stream with REFUSED_STREAM before record 10 had a response""#,
    "9 up request /socket null",
    "9 down response /socket null",
    r#"9 up message text "hi""#,
    "11 up request town.Town/Chat null",
    r#"11 up message town.Town/Chat {"1":"Wayfarer"}"#,
    "11 up message town.Town/Chat {}",
    r#"11 down message town.Town/Chat {"1":7}"#,
    r#"11 down response town.Town/Chat null [["grpc-status","5"],["grpc-message","no%20such town"]] "5 not found: no such town""#,
    r#"null down error goaway null "goaway" "the server ended the connection with ENHANCE_YOUR_CALM: slow down""#,
];

#[test]
fn every_kind_of_frame_is_read_and_streams_are_paired() {
    let script = busy_connection();
    assert_eq!(script.lines(), BUSY_LINES);
    let records = script.records(&[usize::MAX]);
    for response in records.iter().filter(|record| record.is_answer()) {
        assert_eq!(records[response.pair.unwrap() as usize - 1].stream, response.stream);
    }
    let headers = json!([[":authority", "game.test"], ["x-long", "value"]]);
    let expected = json!({"method": "POST", "url": "http://game.test/a?x=1", "version": "HTTP/2", "headers": headers});
    assert_eq!(records[1].to_json().value()["http"], expected);
}

#[test]
fn an_upgraded_request_is_answered_on_stream_1() {
    let mut script = Script::empty();
    script.raw(Dir::Up, "GET /a HTTP/1.1\r\nHost: h\r\nUpgrade: h2c\r\n\r\n");
    script.raw(Dir::Down, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n");
    script.frame(Dir::Down, SETTINGS, 0, 0, b"").respond(1, 0, &[]).raw(Dir::Up, PREFACE);
    script.frame(Dir::Down, DATA, END_STREAM, 1, b"ok").request(3, END_STREAM, "GET", "/b", &[]);
    let expected =
        ["null up request /a null", "null down control /a null", r#"1 down response /a "ok""#, "3 up request /b null"];
    assert_eq!(script.lines(), expected);
    assert_eq!(script.records(&[1])[2].pair, Some(1));
}

#[test]
fn grpc_web_is_read_as_binary_text_or_compressed() {
    let frames = [message("Lantern"), wire::grpc::encode_frame(0x80, b"grpc-status:16")];
    let binary = frames.concat();
    for (lines, body) in [
        ("Content-Type: application/grpc-web+proto", binary.clone()),
        ("Content-Type: application/grpc-web-text", frames.map(|frame| to_base64(&frame)).concat().into()),
        (
            "Content-Type: application/grpc-web\r\nContent-Encoding: gzip",
            compression::compress(Layer::Gzip, &binary).unwrap(),
        ),
    ] {
        let mut script = Script::empty();
        script.raw(
            Dir::Up,
            "POST /api/town.Town/Call HTTP/1.1\r\nContent-Type: application/grpc-web\r\nContent-Length: 7\r\n\r\n",
        );
        script.raw(Dir::Up, b"\0\0\0\0\x02\x08\x01");
        script
            .raw(Dir::Down, format!("HTTP/1.1 200 OK\r\n{lines}\r\nContent-Length: {}\r\n\r\n", body.len()))
            .raw(Dir::Down, body);
        let expected = [
            "null up request town.Town/Call null",
            r#"null up message town.Town/Call {"1":1}"#,
            r#"null down message town.Town/Call {"1":"Lantern"}"#,
            r#"null down response town.Town/Call null [["grpc-status","16"]] "16 unauthenticated""#,
        ];
        assert_eq!(script.lines(), expected, "{lines}");
        assert_eq!(script.records(&[1]), script.records(&[usize::MAX]));
    }
}

#[test]
fn a_call_may_have_only_a_status_or_msgpack_or_half_a_message() {
    let mut script = Script::opened();
    script.request(1, 0, "POST", "/IHub/Join", &[GRPC]);
    script.frame(Dir::Up, DATA, END_STREAM, 1, b"\0\0\0\0\x04\x92\x07\xa1x\0\0\0\0\x09ab");
    script.respond(1, END_STREAM, &[("grpc-status", "12")]);
    let expected = [
        "1 up request IHub/Join null",
        r#"1 up message IHub/Join [7,"x"]"#,
        r#"1 up message IHub/Join null "cut short: the body ended inside a message""#,
        r#"1 down response IHub/Join null "12 unimplemented""#,
    ];
    assert_eq!(script.lines(), expected);
}

#[test]
fn past_a_limit_the_rest_is_kept_raw_and_says_why() {
    type Overrun = fn(&mut Script);
    fn get_many(script: &mut Script, count: u32, fields: &[(&str, &str)]) {
        for number in 0..count {
            script.request(2 * number + 1, END_STREAM, "GET", "/", fields);
        }
    }
    let overruns: [(Overrun, &str); 5] = [
        (|script| get_many(script, 16_385, &[]), "limit of 16384 streams"),
        (
            |script| get_many(script, 1, &[("x", "y".repeat(3000).as_str()); 90]),
            "block is longer than the limit of 256",
        ),
        (|script| get_many(script, 120, &[("x", "y".repeat(3000).as_str()); 80]), "limit of 512 times"),
        (|script| _ = script.frame(Dir::Up, HEADERS, END_HEADERS, 1, b"\x3f\xff\xff\x7f"), "header table is larger"),
        (
            |script| {
                script.frame(Dir::Up, HEADERS, 0, 1, b"");
                for _ in 0..17 {
                    script.frame(Dir::Up, CONTINUATION, 0, 1, &[0; 16_384]);
                }
            },
            "block is longer than the limit of 256",
        ),
    ];
    for (overrun, words) in overruns {
        let mut script = Script::opened();
        overrun(&mut script);
        script.raw(Dir::Up, "the rest");
        let records = script.records(&[usize::MAX]);
        let notes: Vec<String> = records.iter().flat_map(Record::all_notes).collect();
        assert!(notes.iter().any(|note| note.contains(words)), "{words}: {notes:?}");
        assert_eq!(records.last().unwrap().raw, "the rest");
    }
}

#[test]
fn a_peer_of_the_other_version_is_named() {
    let mut script = Script::empty();
    script.raw(Dir::Up, PREFACE).raw(Dir::Down, "HTTP/1.1 400 Bad Request\r\n\r\n");
    assert!(script.lines()[0].contains("the server answered in HTTP/1"), "{:?}", script.lines());

    let mut script = Script::empty();
    script.frame(Dir::Down, SETTINGS, 0, 0, b"").raw(Dir::Up, "GET / HTTP/1.1\r\n\r\n");
    assert!(script.lines()[1].contains("the server speaks only HTTP/2"), "{:?}", script.lines());
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_split_gives_the_same_records(lengths in vec(1..40_usize, 1..8)) {
        let script = busy_connection();
        prop_assert_eq!(script.records(&lengths), script.records(&[usize::MAX]));
    }

    #[test]
    fn damage_leaves_no_record_unfinished(hits in vec(any::<(usize, usize, u8)>(), 1..6), length in 1..64_usize) {
        let mut script = busy_connection();
        for (turn, at, byte) in hits {
            let turn = turn % script.turns.len();
            let bytes = &mut script.turns[turn].1;
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        for record in script.records(&[length]) {
            prop_assert!(!record.is_unfinished() && !record.all_notes().any(|note| note.contains("crashed")));
        }
    }
}
