//! One made-up exchange, a short list of cards and a longer one, in each format and transport but Shadowverse's.

use aws_lc_rs::{
    cipher::{AES_128, EncryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey},
    hmac,
};
use rand::{RngExt, rngs::SmallRng};
use serde_json::{Value, json};
use shadowtap::{
    decode::layers::{AnyLayer, Chain, MessageContext, to_base64},
    model::Json,
    wire::http2::PREFACE,
};

use crate::traffic::http;

/// The signing key of `profiles/keyed.toml` and `profiles/scripted.toml`.
const SECRET: &[u8] = b"harbour-lights-7";

/// How many cards a request and a response list. As JSON, that is about 250 bytes and 2 KB.
const CARD_COUNTS: [usize; 2] = [5, 40];

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

struct Card {
    id: u32,
    number: u16,
    title: String,
}

/// The cards of a request and of its response.
pub struct Exchange([Vec<Card>; 2]);

/// What a signed game encrypts.
#[derive(Clone, Copy)]
pub enum Plaintext {
    /// JSON, for `profiles/keyed.toml`
    Json,
    /// Packed structs, for `profiles/scripted.toml`
    Packed,
}

impl Exchange {
    pub fn new(rng: &mut SmallRng) -> Self {
        let mut card = |_| Card {
            id: rng.random_range(100_000_000..140_000_000),
            number: rng.random_range(1..4),
            title: format!("card {}", rng.random_range(0..4000)),
        };
        Self(CARD_COUNTS.map(|count| (0..count).map(&mut card).collect()))
    }

    pub fn protobuf(&self) -> [Vec<u8>; 2] {
        post("/cards", "application/x-protobuf", self.bodies(to_protobuf))
    }

    pub fn amf(&self) -> [Vec<u8>; 2] {
        let to_envelope = |cards: &[Card]| {
            let message = json!({"target": "Cards.list", "response": "/1", "value": [to_json(cards)]});
            encode("amf", &json!({"version": 3, "messages": [message]}))
        };
        post("/gateway", "application/x-amf", self.bodies(to_envelope))
    }

    pub fn xml(&self) -> [Vec<u8>; 2] {
        let to_element =
            |Card { id, number, title }: &Card| format!(r#"<row card_id="{id}" number="{number}">{title}</row>"#);
        let to_document = |cards: &[Card]| format!("<rows>{}</rows>", String::from_iter(cards.iter().map(to_element)));
        post("/xml/cards", "text/xml", self.bodies(|cards| to_document(cards).into()))
    }

    /// Returns the TCP frames of `profiles/frames.toml`.
    pub fn frames(&self) -> [Vec<u8>; 2] {
        self.bodies(to_json_text).map(|body| [&(body.len() as u32).to_be_bytes()[..], &[0, 7], &body].concat())
    }

    /// Returns the connection's exchange of that `number` in HTTP/2, with JSON bodies.
    pub fn http2(&self, number: usize) -> [Vec<u8>; 2] {
        http2_exchange(number, "application/json", self.bodies(to_json_text), &[])
    }

    /// Returns the connection's unary gRPC call of that `number`.
    pub fn grpc(&self, number: usize) -> [Vec<u8>; 2] {
        let to_message = |body: Vec<u8>| [&[0][..], &(body.len() as u32).to_be_bytes(), &body].concat();
        http2_exchange(number, "application/grpc", self.bodies(to_protobuf).map(to_message), &[("grpc-status", "0")])
    }

    /// Returns a player's signed call of that `number`. The first is the login, whose answer has the key of the others.
    pub fn signed(&self, plaintext: Plaintext, player: u64, number: usize) -> [Vec<u8>; 2] {
        let key = format!("{:016x}", (player + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let (game, plaintexts) = match plaintext {
            Plaintext::Json => ("keyed", self.bodies(to_json_text)),
            Plaintext::Packed => ("scripted", self.bodies(to_packed)),
        };
        let (name, [request, response]) = if number == 0 {
            ("login", [json!({}), json!({"session_key": key})].map(|body| body.to_string()))
        } else {
            ("cards", plaintexts.map(|plaintext| to_base64(&encrypt(key.as_bytes(), plaintext))))
        };
        let sign = |head: &str, body: String| {
            let code = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET), body.as_bytes()));
            http(&format!("{head}Content-Type: text/plain\r\nX-Code: {code}\r\n"), body.as_bytes())
        };
        let head = format!("POST /{game}/{name} HTTP/1.1\r\nHost: localhost\r\nX-Player: {}\r\n", 7_000_001 + player);
        [sign(&head, request), sign("HTTP/1.1 200 OK\r\n", response)]
    }

    fn bodies(&self, encode: impl Fn(&[Card]) -> Vec<u8>) -> [Vec<u8>; 2] {
        self.0.each_ref().map(|cards| encode(cards))
    }
}

fn to_json(cards: &[Card]) -> Value {
    let rows = cards.iter().map(|card| json!({"card_id": card.id, "number": card.number, "title": card.title}));
    json!({"rows": Value::from_iter(rows)})
}

fn to_json_text(cards: &[Card]) -> Vec<u8> {
    to_json(cards).to_string().into()
}

fn to_protobuf(cards: &[Card]) -> Vec<u8> {
    let rows = cards.iter().map(|card| json!({"1": card.id, "2": card.number, "3": card.title}));
    encode("protobuf", &json!({"1": Value::from_iter(rows)}))
}

fn to_packed(cards: &[Card]) -> Vec<u8> {
    let pack = |Card { id, number, title }: &Card| {
        [&id.to_le_bytes()[..], &number.to_le_bytes(), &[title.len() as u8], title.as_bytes()].concat()
    };
    cards.iter().flat_map(pack).collect()
}

fn encode(format: &str, value: &Value) -> Vec<u8> {
    let layer: AnyLayer = format.parse().expect("it names a layer");
    let chain: Chain = vec![layer].try_into().expect("it is a format");
    chain.encode(&Json::from_serialize(value), &[], &MessageContext::default()).expect("the value fits the format")
}

/// Encrypts with AES-128 in CBC mode, and an IV of zeros.
fn encrypt(key: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
    let cipher = UnboundCipherKey::new(&AES_128, key).and_then(PaddedBlockEncryptingKey::cbc_pkcs7);
    let iv = EncryptionContext::Iv128([0; 16].into());
    cipher.and_then(|cipher| cipher.less_safe_encrypt(&mut bytes, iv)).expect("the key has 16 bytes");
    bytes
}

fn post(path: &str, media_type: &str, [request, response]: [Vec<u8>; 2]) -> [Vec<u8>; 2] {
    [
        http(&format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"), &request),
        http(&format!("HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n"), &response),
    ]
}

/// Returns the frames of one stream. Those of the connection's first come after its preface and settings.
fn http2_exchange(
    number: usize,
    media_type: &str,
    [request, response]: [Vec<u8>; 2],
    trailers: &[(&str, &str)],
) -> [Vec<u8>; 2] {
    let stream = 2 * number as u32 + 1;
    let head = |flags, fields: &[(&str, &str)]| http2_frame(HEADERS, END_HEADERS | flags, stream, &hpack(fields));
    let content_type = ("content-type", media_type);
    let path = (":path", "/shop.Cards/List");

    let mut up = Vec::new();
    let mut down = Vec::new();
    if number == 0 {
        down = http2_frame(SETTINGS, 0, 0, &[]);
        up = [PREFACE, &down].concat();
    }
    up.extend(head(0, &[(":method", "POST"), (":scheme", "http"), path, (":authority", "localhost"), content_type]));
    up.extend(http2_frame(DATA, END_STREAM, stream, &request));
    down.extend(head(0, &[(":status", "200"), content_type]));
    if trailers.is_empty() {
        down.extend(http2_frame(DATA, END_STREAM, stream, &response));
    } else {
        down.extend(http2_frame(DATA, 0, stream, &response));
        down.extend(head(END_STREAM, trailers));
    }
    [up, down]
}

fn http2_frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Encodes each field as a literal that is not indexed. Names and values must be shorter than 127 bytes.
fn hpack(fields: &[(&str, &str)]) -> Vec<u8> {
    let literal = |(name, value): &(&str, &str)| {
        [&[0, name.len() as u8][..], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    fields.iter().flat_map(literal).collect()
}
