//! Engine.IO's polling bodies, both ways.

use bytes::Bytes;

use super::{
    DecodeError,
    layers::{LayerTrace, compression},
    socketio::{binary_as_text, binary_from_text},
};
use crate::{
    model::{EngineIoVersion, HttpHead, Opcode, Record},
    wire::WebSocketMessage,
};

pub fn carries_packets(http: &HttpHead) -> bool {
    matches!((http.method.as_str(), http.status), ("POST", None) | ("GET", Some(200)))
        && http.query_parameter("transport") == Some("polling")
}

/// The packets of a request or a response, if it has any.
pub fn read_packets(record: &Record) -> Option<Vec<WebSocketMessage>> {
    let http = record.http.as_ref().filter(|http| carries_packets(http))?;
    unpoll(&compression::decode_content(http, &record.raw, &mut LayerTrace::default()).ok()?)
}

/// Gives it other packets. A body cannot have none, so it then gets one that means nothing.
pub fn write_packets(record: &mut Record, messages: &[WebSocketMessage]) -> Result<(), DecodeError> {
    let Some(http) = &mut record.http else { return Ok(()) };
    let mut trail = LayerTrace::default();
    let like = compression::decode_content(http, &record.raw, &mut trail)?;
    let noop = [WebSocketMessage::new(Opcode::Text, "6")];
    let body = repoll(if messages.is_empty() { &noop } else { messages }, &like);
    let raw = compression::encode_content_like(http, body, &trail.layers)?;
    http.replace_header("Content-Length", Some(&raw.len().to_string()));
    record.set_raw(raw.into());
    Ok(())
}

/// The packets in a polling body, each as the WebSocket message that it would have been.
fn unpoll(body: &Bytes) -> Option<Vec<WebSocketMessage>> {
    match body.first()? {
        0 | 1 => binary_payload(body.clone()),
        _ => {
            let text = str::from_utf8(body).ok()?;
            let (packets, engine) = match counted_payload(text) {
                Some(packets) => (packets, EngineIoVersion::V3),
                None => (text.split('\x1e').collect(), EngineIoVersion::V4),
            };
            packets.into_iter().map(|packet| text_packet(body.slice_ref(packet.as_bytes()), engine)).collect()
        }
    }
}

/// Version 3: `<length>:<packet>`, the length in UTF-16 units.
fn counted_payload(mut text: &str) -> Option<Vec<&str>> {
    let mut packets = Vec::new();
    while !text.is_empty() {
        let (length, rest) = text.split_once(':')?;
        let (mut left, mut characters) = (length.parse::<usize>().ok()?, rest.chars());
        while left > 0 {
            left = left.checked_sub(characters.next()?.len_utf16())?;
        }
        text = characters.as_str();
        packets.push(&rest[..rest.len() - text.len()]);
    }
    Some(packets)
}

/// Version 3: `00` for text or `01` for binary, the length's digit values, `ff`, the packet.
fn binary_payload(mut body: Bytes) -> Option<Vec<WebSocketMessage>> {
    let mut messages = Vec::new();
    while let Some(&kind) = body.first() {
        let head = body.split_to(memchr::memchr(0xff, &body)? + 1);
        let mut digits = head.get(1..head.len() - 1)?.iter();
        let length = digits.try_fold(0_usize, |length, &digit| length.checked_mul(10)?.checked_add(digit.into()))?;
        let packet = (length <= body.len()).then(|| body.split_to(length))?;
        messages.push(WebSocketMessage::new(if kind == 0 { Opcode::Text } else { Opcode::Binary }, packet));
    }
    Some(messages)
}

fn text_packet(packet: Bytes, engine: EngineIoVersion) -> Option<WebSocketMessage> {
    match &packet[..] {
        [b'b', ..] => Some(WebSocketMessage::new(Opcode::Binary, binary_from_text(&packet, engine)?)),
        [b'0'..=b'6', ..] => Some(WebSocketMessage::new(Opcode::Text, packet)),
        _ => None,
    }
}

/// In the framing of the body `like`.
pub fn repoll(messages: &[WebSocketMessage], like: &[u8]) -> Vec<u8> {
    let text = |message: &WebSocketMessage, engine| match str::from_utf8(&message.payload) {
        Ok(text) if message.opcode == Opcode::Text => text.to_owned(),
        _ => binary_as_text(&message.payload, engine),
    };
    let binary = |message: &WebSocketMessage| {
        let digits: Vec<u8> = message.payload.len().to_string().bytes().map(|digit| digit - b'0').collect();
        [&[u8::from(message.opcode != Opcode::Text)], &digits[..], &[0xff], &message.payload].concat()
    };
    if matches!(like.first(), Some(0 | 1)) {
        messages.iter().flat_map(binary).collect()
    } else if str::from_utf8(like).ok().and_then(counted_payload).is_some() {
        let packets = messages.iter().map(|message| text(message, EngineIoVersion::V3));
        packets.flat_map(|packet| format!("{}:{packet}", packet.encode_utf16().count()).into_bytes()).collect()
    } else {
        messages.iter().map(|message| text(message, EngineIoVersion::V4)).collect::<Vec<_>>().join("\x1e").into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn packets(body: &'static [u8]) -> Option<Vec<Bytes>> {
        Some(unpoll(&Bytes::from_static(body))?.into_iter().map(|message| message.payload).collect())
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
            assert_eq!(repoll(&unpoll(&Bytes::from_static(body)).unwrap(), body), body);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn packets_never_outgrow_their_body(body in proptest::collection::vec(proptest::sample::select(&b"\0\x01\x02\xff\x1e0124:b="[..]), 0..12)) {
            let packets = unpoll(&body.clone().into()).unwrap_or_default();
            prop_assert!(packets.iter().map(|packet| packet.payload.len()).sum::<usize>() <= body.len());
        }
    }
}
