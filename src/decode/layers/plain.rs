//! Payloads that belong to no game: JSON, forms, msgpack, text and bytes.

use bytes::Bytes;

use super::{LayerTrace, charset, form, json, msgpack};
use crate::{
    decode::DecodeError,
    model::{Body, Json, JsonRef, Layer, MediaType},
};

/// The media type of text that is UTF-8 whatever it declares, such as a string within JSON.
pub const UTF8_TEXT: &str = "text/plain; charset=utf-8";

pub fn decode_json(text: impl Into<Bytes>, trail: &mut LayerTrace) -> Result<Json, DecodeError> {
    let json = Json::parse(text).map_err(|error| DecodeError::new(Layer::Json, error))?;
    trail.push(Layer::Json, json.as_bytes());
    Ok(json)
}

/// Whether the text starts as a JSON object or array does.
pub fn starts_like_json(text: &[u8]) -> bool {
    matches!(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).trim_ascii_start().first(), Some(b'{' | b'['))
}

/// A JSON or msgpack container, whichever it starts as.
pub fn decode_json_or_msgpack(bytes: &[u8], trail: &mut LayerTrace) -> Result<Json, DecodeError> {
    if starts_like_json(bytes) {
        decode_json(Bytes::copy_from_slice(bytes), trail)
    } else {
        msgpack::decode(bytes, trail)
    }
}

/// The payload as text, if it is text. Binary data can be valid UTF-8 too: its media type or its control characters
/// give it away.
pub fn as_text<'a>(payload: &'a [u8], content_type: &str) -> Option<&'a str> {
    let text = str::from_utf8(payload).ok()?;
    let says_binary = is_binary_media(content_type) && !text.starts_with("<?xml");
    if says_binary || has_binary_controls(payload) { None } else { Some(text) }
}

fn is_binary_media(content_type: &str) -> bool {
    const TYPES: [&str; 4] = ["image/", "audio/", "video/", "font/"];
    const SUBTYPES: [&str; 12] = [
        "octet-stream",
        "protobuf",
        "proto",
        "grpc",
        "grpc-web",
        "flatbuffers",
        "thrift",
        "amf",
        "cbor",
        "bson",
        "msgpack",
        "binary",
    ];
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    // SVG images and playlists are text.
    let is_text = media.ends_with("+xml") || media.ends_with("mpegurl");
    !is_text && (TYPES.iter().any(|kind| media.starts_with(kind)) || SUBTYPES.iter().any(|kind| media.ends_with(kind)))
}

/// Whether it has a control character that text does not use.
pub(super) fn has_binary_controls(bytes: &[u8]) -> bool {
    let is_control = |byte: u8| (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
    // With no early exit, this is checked a vector at a time.
    if !bytes.iter().fold(false, |found, &byte| found | is_control(byte)) {
        return false;
    }
    let starts_packet = |bytes: &[u8]| matches!(bytes.first(), Some(b'0'..=b'6' | b'b'));
    bytes.iter().enumerate().any(|(position, &byte)| match byte {
        // A terminal's escape sequence, as in a coloured log.
        0x1b => !matches!(bytes.get(position + 1), Some(b'[' | b']')),
        // The separator of Engine.IO 4's polling bodies.
        0x1e => !(starts_packet(bytes) && starts_packet(&bytes[position + 1..])),
        _ => is_control(byte),
    })
}

/// The best reading of a payload, and the fault if it is not what its `Content-Type` says.
pub fn decode(payload: &Bytes, content_type: &str, trail: &mut LayerTrace) -> (Body, Option<DecodeError>) {
    if payload.is_empty() {
        return (Body::None, None);
    }
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    let says_json = media.ends_with("/json") || media.ends_with("+json");
    let says_msgpack = media.ends_with("msgpack");
    let outer_layers = trail.layers.len();
    let decoded = charset::decode(payload.clone(), content_type, trail);
    let parsed = if says_json || starts_like_json(&decoded) {
        Some(decode_json(decoded.clone(), trail))
    } else {
        (says_msgpack || msgpack::starts_like_container(&decoded)).then(|| msgpack::decode(&decoded, trail))
    };
    let fault = match parsed {
        Some(Ok(json)) => return (Body::Json(json), None),
        Some(Err(fault)) if says_json || says_msgpack => Some(fault),
        _ => None,
    };
    let json = match as_text(&decoded, content_type) {
        // A form's escapes are in its charset too, so it is read from its own bytes.
        Some(text) if media == "application/x-www-form-urlencoded" && text.contains('=') && !payload.contains(&0) => {
            trail.truncate(outer_layers);
            form::decode(payload, content_type, trail)
        }
        Some(text) => decode_text(text, trail),
        None if trail.layers.is_empty() => return (Body::Bytes, fault),
        None => Json::binary(payload),
    };
    (Body::Json(json), fault)
}

/// Reads a WebSocket message that its opcode declares to be text. Games part their fields with control characters.
pub fn decode_text_message(payload: &Bytes, trail: &mut LayerTrace) -> Body {
    match (decode(payload, UTF8_TEXT, trail).0, str::from_utf8(payload)) {
        (Body::None | Body::Bytes, Ok(text)) if !text.contains('\0') => Body::Json(decode_text(text, trail)),
        (body, _) => body,
    }
}

fn decode_text(text: &str, trail: &mut LayerTrace) -> Json {
    let json = Json::from_serialize(text);
    trail.push(Layer::Text, json.as_bytes());
    json
}

/// The inverse of [`read`], for a payload that had these layers. With none, the value decides.
pub fn encode(json: &Json, layers: &[Layer]) -> Result<Vec<u8>, DecodeError> {
    rewrite(&[], "", json, layers)
}

/// As [`write_text`], for a body that replaces `original`. What it has not changed keeps its bytes.
pub fn rewrite(original: &[u8], content_type: &str, body: &Json, layers: &[Layer]) -> Result<Vec<u8>, DecodeError> {
    if layers.contains(&Layer::Charset) && is_untranscoded(original, body) {
        return Ok(original.to_vec());
    }
    if layers.contains(&Layer::Msgpack) {
        return Ok(msgpack::rewrite(original, body.node(), msgpack::Style::from_layers(layers)));
    }
    if layers.contains(&Layer::Form) {
        return form::rewrite(original, content_type, &body.value());
    }
    let text = if layers.contains(&Layer::Json) {
        match charset::detect_and_decode(original, content_type) {
            Some((old, _)) => json::rewrite(&old, body),
            None => json::rewrite(str::from_utf8(original).unwrap_or_default(), body),
        }
    } else if body.node() == JsonRef::NULL {
        return Ok(Vec::new());
    } else if let Some(text) = body.node().as_str() {
        text.into_owned()
    } else if let Some(bytes) = Json::untag_binary(&body.value()) {
        return Ok(bytes);
    } else {
        body.to_string()
    };
    charset::encode(text, original, content_type)
}

/// Whether `body` is the payload as bytes or as UTF-8. Fixtures of 0.1.0, which knew fewer charsets, show it so.
fn is_untranscoded(payload: &[u8], body: &Json) -> bool {
    match body.node().as_str() {
        Some(text) => text.as_bytes() == payload,
        None => body.as_str().starts_with(r#"{"$bin":"#) && *body == Json::binary(payload),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_payload_goes_both_ways() {
        let cases: [(&[u8], &str, &str); 6] = [
            (br#"{"a":1}"#, "application/x-www-form-urlencoded", r#"{"a":1}"#),
            (b"a=1", "Application/X-WWW-Form-Urlencoded; charset=UTF-8", r#"{"a":"1"}"#),
            (b"\x81\xa1a\x01", "", r#"{"a":1}"#),
            (b"123", "text/plain", r#""123""#),
            (b"[not json", "", r#""[not json""#),
            (b"\x89PNG", "image/png", r#"{"$bin":"iVBORw=="}"#),
        ];
        for (payload, content_type, expected) in cases {
            let mut trail = LayerTrace::default();
            let (body, fault) = decode(&Bytes::from_static(payload), content_type, &mut trail);
            let json = body.json().cloned().unwrap_or_else(|| Json::binary(payload));
            assert_eq!((json.as_str(), fault), (expected, None));
            assert_eq!(encode(&json, &trail.layers).unwrap(), payload);
        }
    }

    #[test]
    fn binary_that_is_valid_utf8_is_not_text() {
        let cases: [(&str, &str, bool); 9] = [
            ("\n\x05alice\x12\x03abc", "", false),
            ("\n\x05alice\x12\x03abc", "text/html", false),
            ("\n\x1eabcdefghijklmnopqrstuvwxyz0123", "", false),
            ("\n\tabcdefghi", "application/x-protobuf", false),
            ("abc", "Application/Octet-Stream; charset=utf-8", false),
            ("<svg/>", "image/svg+xml", true),
            ("one\r\n\ttwo \x1b[31m", "", true),
            ("40\x1e42[]", "text/plain", true),
            ("<?xml version='1.0'?><a/>", "application/octet-stream", true),
        ];
        for (payload, content_type, is_text) in cases {
            let (body, _) = decode(&payload.into(), content_type, &mut LayerTrace::default());
            assert_eq!(
                body,
                if is_text { Body::Json(Json::from_serialize(payload)) } else { Body::Bytes },
                "{payload:?}"
            );
        }
    }

    #[test]
    fn broken_json_stays_readable_and_says_why() {
        let (body, fault) = decode(&Bytes::from_static(b"{oops"), "application/json", &mut LayerTrace::default());
        assert_eq!((body, fault.unwrap().layer), (Body::Json(Json::from_serialize("{oops")), Layer::Json));
    }
}
