//! Decodes and encodes the HTTP bodies of Engine.IO's polling transport, each of which holds several packets.

use bytes::Bytes;

use super::{
    binary_placeholders::{self, BASE64_PREFIX},
    control_packets::ControlPacket,
    request,
};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, compression},
    },
    model::{EngineIoVersion, HttpHead, Opcode, Record},
    wire::WebSocketMessage,
};

/// The body with which a server answers a client's `POST` of packets.
pub const POST_ACCEPTED: &str = "ok";

/// What separates packets in version 4: ASCII's record separator.
const SEPARATOR: &str = "\x1e";

// The bytes that start a packet in a binary body, and the byte that ends its length.
const TEXT_MARK: u8 = 0;
const BINARY_MARK: u8 = 1;
const LENGTH_END: u8 = 0xff;

/// How a polling body sets its packets apart.
#[derive(Clone, Copy)]
enum BodyFormat {
    /// Version 3: for each packet `00` if it is text or `01` if it is binary, the digit values of its length, and `ff`.
    Binary,
    /// Version 3: `<length>:<packet>`, with the length in UTF-16 units.
    LengthPrefixed,
    /// Version 4: the packets with [`SEPARATOR`] between them.
    Separated,
}

impl BodyFormat {
    fn detect(body: &[u8]) -> Self {
        if is_binary_body(body) {
            Self::Binary
        } else if str::from_utf8(body).ok().and_then(split_length_prefixed).is_some() {
            Self::LengthPrefixed
        } else {
            Self::Separated
        }
    }

    fn encode(self, messages: &[WebSocketMessage]) -> Vec<u8> {
        let mut body = Vec::new();
        for (position, message) in messages.iter().enumerate() {
            match self {
                Self::Binary => {
                    body.push(if message.opcode == Opcode::Text { TEXT_MARK } else { BINARY_MARK });
                    body.extend(message.payload.len().to_string().bytes().map(|digit| digit - b'0'));
                    body.push(LENGTH_END);
                    body.extend_from_slice(&message.payload);
                }
                Self::LengthPrefixed => {
                    let packet = packet_to_text(message, EngineIoVersion::V3);
                    body.extend_from_slice(format!("{}:{packet}", packet.encode_utf16().count()).as_bytes());
                }
                Self::Separated => {
                    if position > 0 {
                        body.extend_from_slice(SEPARATOR.as_bytes());
                    }
                    body.extend_from_slice(packet_to_text(message, EngineIoVersion::V4).as_bytes());
                }
            }
        }
        body
    }
}

/// Whether the body after this head holds packets: that of a polling `POST`, or of the answer to a polling `GET`.
pub fn carries_packets(head: &HttpHead) -> bool {
    matches!((head.method.as_str(), head.status), ("POST", None) | ("GET", Some(200)))
        && request::transport(head) == Some("polling")
}

/// Returns the packets in the body of a request or a response, or `None` if it is no valid polling body.
pub fn read_packets(record: &Record) -> Option<Vec<WebSocketMessage>> {
    let head = record.http.as_ref().filter(|head| carries_packets(head))?;
    let body = compression::decode_content(head, &record.raw, &mut LayerTrace::default()).ok()?;
    parse_body(&body)
}

/// Replaces the packets in a record's polling body, keeping its format and its compression.
/// A body cannot be empty, so it gets a noop packet if `messages` is.
pub fn write_packets(record: &mut Record, messages: &[WebSocketMessage]) -> Result<(), DecodeError> {
    let Some(head) = &mut record.http else { return Ok(()) };
    let mut trace = LayerTrace::default();
    let old_body = compression::decode_content(head, &record.raw, &mut trace)?;

    let noop = [ControlPacket::Noop.to_message()];
    let body = BodyFormat::detect(&old_body).encode(if messages.is_empty() { &noop } else { messages });
    let raw = compression::encode_content_like(head, body, &trace.layers)?;
    head.replace_header("Content-Length", Some(&raw.len().to_string()));
    record.set_raw(raw.into());
    Ok(())
}

/// Encodes packets as a new polling body, in the text format of that version.
pub fn encode_body(messages: &[WebSocketMessage], version: EngineIoVersion) -> Vec<u8> {
    match version {
        EngineIoVersion::V3 => BodyFormat::LengthPrefixed.encode(messages),
        EngineIoVersion::V4 => BodyFormat::Separated.encode(messages),
    }
}

/// Returns the packets in a polling body, each as the WebSocket message that it would have been.
fn parse_body(body: &Bytes) -> Option<Vec<WebSocketMessage>> {
    if body.is_empty() {
        return None;
    }
    if is_binary_body(body) {
        return parse_binary_body(body.clone());
    }
    let text = str::from_utf8(body).ok()?;
    let (packets, version) = match split_length_prefixed(text) {
        Some(packets) => (packets, EngineIoVersion::V3),
        None => (text.split(SEPARATOR).collect(), EngineIoVersion::V4),
    };
    packets.into_iter().map(|packet| packet_from_text(body.slice_ref(packet.as_bytes()), version)).collect()
}

fn is_binary_body(body: &[u8]) -> bool {
    matches!(body.first(), Some(&(TEXT_MARK | BINARY_MARK)))
}

/// Splits a body in [`BodyFormat::LengthPrefixed`]. Returns `None` if it is in another format.
fn split_length_prefixed(mut text: &str) -> Option<Vec<&str>> {
    let mut packets = Vec::new();
    while !text.is_empty() {
        let (length, rest) = text.split_once(':')?;
        let mut units_left: usize = length.parse().ok()?;
        let mut characters = rest.chars();
        while units_left > 0 {
            units_left = units_left.checked_sub(characters.next()?.len_utf16())?;
        }
        text = characters.as_str();
        packets.push(&rest[..rest.len() - text.len()]);
    }
    Some(packets)
}

/// Parses a body in [`BodyFormat::Binary`]. Returns `None` if it is malformed.
fn parse_binary_body(mut body: Bytes) -> Option<Vec<WebSocketMessage>> {
    let mut messages = Vec::new();
    while let Some(&mark) = body.first() {
        let header = body.split_to(memchr::memchr(LENGTH_END, &body)? + 1);
        let mut length = 0_usize;
        for &digit in header.get(1..header.len() - 1)? {
            length = length.checked_mul(10)?.checked_add(digit.into())?;
        }
        if length > body.len() {
            return None;
        }
        let opcode = if mark == TEXT_MARK { Opcode::Text } else { Opcode::Binary };
        messages.push(WebSocketMessage::new(opcode, body.split_to(length)));
    }
    Some(messages)
}

fn packet_from_text(packet: Bytes, version: EngineIoVersion) -> Option<WebSocketMessage> {
    match &packet[..] {
        [BASE64_PREFIX, ..] => {
            Some(WebSocketMessage::new(Opcode::Binary, binary_placeholders::from_text(&packet, version)?))
        }
        [b'0'..=b'6', ..] => Some(WebSocketMessage::new(Opcode::Text, packet)),
        _ => None,
    }
}

fn packet_to_text(message: &WebSocketMessage, version: EngineIoVersion) -> String {
    match str::from_utf8(&message.payload) {
        Ok(text) if message.opcode == Opcode::Text => text.to_owned(),
        _ => binary_placeholders::to_text(&message.payload, version),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn packets(body: &'static [u8]) -> Option<Vec<Bytes>> {
        Some(parse_body(&Bytes::from_static(body))?.into_iter().map(|message| message.payload).collect())
    }

    #[test]
    fn reads_all_three_polling_framings() {
        assert_eq!(packets("4:42🎴6:b4AAE=".as_bytes()).unwrap(), ["42🎴".as_bytes(), b"\x04\x00\x01"]);
        assert_eq!(packets(b"\x00\x02\xff40\x01\x02\xff\x04\xff").unwrap(), [&b"40"[..], b"\x04\xff"]);
        assert_eq!(packets(b"42[\"a:b\"]\x1eb4AE=").unwrap(), [&b"42[\"a:b\"]"[..], b"\xe0\x01"]);
        assert_eq!(packets(b"ok"), None);
    }

    #[test]
    fn writes_each_framing_as_it_was_read() {
        for body in ["4:42🎴6:b4AAE=".as_bytes(), b"\x00\x02\xff40\x01\x02\xff\x04\xff", b"42[\"a:b\"]\x1eb4AE="] {
            assert_eq!(BodyFormat::detect(body).encode(&parse_body(&Bytes::from_static(body)).unwrap()), body);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn packets_never_outgrow_their_body(body in proptest::collection::vec(proptest::sample::select(&b"\0\x01\x02\xff\x1e0124:b="[..]), 0..12)) {
            let packets = parse_body(&body.clone().into()).unwrap_or_default();
            prop_assert!(packets.iter().map(|packet| packet.payload.len()).sum::<usize>() <= body.len());
        }
    }
}
