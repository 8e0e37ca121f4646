//! Detects the format of a payload that belongs to no game (JSON, a form, msgpack, protobuf, AMF, text or bytes), and
//! decodes or encodes it.

use bytes::Bytes;

use super::{
    LayerTrace, MessageContext, ValueLayer,
    amf::{self, Amf},
    binary_detection::has_binary_controls,
    charset,
    form::{self, Form},
    json_text::{self, JsonText},
    json_writer::text_or_binary_bytes,
    msgpack::{self, Msgpack},
    protobuf::{self, MessageType, Protobuf},
    text::{self, Text},
};
use crate::{
    decode::DecodeError,
    model::{Body, Json, Layer, MediaType},
};

/// The media type of text that is UTF-8 whatever it declares, such as a string within JSON.
pub const UTF8_TEXT: &str = "text/plain; charset=utf-8";

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// The starts of media types whose content is binary.
const BINARY_TYPES: [&str; 4] = ["image/", "audio/", "video/", "font/"];

/// The ends of media types whose content is binary.
const BINARY_SUBTYPES: [&str; 11] =
    ["protobuf", "proto", "grpc", "grpc-web", "flatbuffers", "thrift", "amf", "cbor", "bson", "msgpack", "binary"];

/// Whether the text starts as a JSON object or array does.
pub fn starts_like_json(text: &[u8]) -> bool {
    let text = text.strip_prefix(UTF8_BOM).unwrap_or(text);
    matches!(text.trim_ascii_start().first(), Some(b'{' | b'['))
}

/// Decodes bytes as JSON if they start as a JSON object or array does, and otherwise as msgpack.
pub fn decode_json_or_msgpack(bytes: &[u8], trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    if starts_like_json(bytes) {
        json_text::parse(Bytes::copy_from_slice(bytes), trace)
    } else {
        msgpack::decode(bytes, trace)
    }
}

/// Returns the payload as text, or `None` if it is binary. Binary data can be valid UTF-8 too: its media type or its
/// control characters give it away.
pub fn as_text<'a>(payload: &'a [u8], content_type: &str) -> Option<&'a str> {
    let text = str::from_utf8(payload).ok()?;
    if is_binary_by_media_type(text, content_type) || has_binary_controls(payload) { None } else { Some(text) }
}

/// Whether a payload's media type makes it binary, although it is valid UTF-8.
fn is_binary_by_media_type(text: &str, content_type: &str) -> bool {
    if text.starts_with("<?xml") {
        return false;
    }
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    // Unity gives this type to any upload, and CDNs to any asset, so it is often text. But these three characters are
    // also tags of protobuf's field 1, and a short message may have no other control character.
    if media.ends_with("octet-stream") {
        return text.starts_with(['\t', '\n', '\r']);
    }
    // SVG images and playlists are text.
    if media.ends_with("+xml") || media.ends_with("mpegurl") {
        return false;
    }
    BINARY_TYPES.iter().any(|start| media.starts_with(start)) || BINARY_SUBTYPES.iter().any(|end| media.ends_with(end))
}

/// Decodes a payload in the format that fits it best. Also returns an error if the payload is not in the format that
/// its `Content-Type` declares.
pub fn decode(payload: &Bytes, content_type: &str, trace: &mut LayerTrace) -> (Body, Option<DecodeError>) {
    decode_typed(payload, content_type, None, trace)
}

/// Decodes a payload as [`decode`] does. If it is protobuf, `message_type` names its fields.
pub fn decode_typed(
    payload: &Bytes,
    content_type: &str,
    message_type: Option<&MessageType>,
    trace: &mut LayerTrace,
) -> (Body, Option<DecodeError>) {
    if payload.is_empty() {
        return (Body::None, None);
    }
    let declared = if protobuf::is_media_type(content_type) {
        protobuf::decode(payload, message_type, trace)
    } else if amf::is_media_type(content_type) {
        // Some games send one bare value under the envelope's media type.
        let mut decode_as = |format: Amf| format.decode(payload.into(), &MessageContext::default(), trace);
        decode_as(Amf::Remoting).or_else(|error| decode_as(Amf::Amf3).or_else(|_| decode_as(Amf::Amf0)).or(Err(error)))
    } else {
        return decode_by_content(payload, content_type, trace);
    };
    match declared {
        Ok(json) => (Body::Json(json), None),
        // Servers send their errors as JSON, whatever type they declare.
        Err(error) => {
            let (body, _) = decode_by_content(payload, content_type, trace);
            (body, if trace.layers.contains(&Layer::Json) { None } else { Some(error) })
        }
    }
}

/// Decodes a payload as JSON, msgpack, a form, text or bytes.
fn decode_by_content(payload: &Bytes, content_type: &str, trace: &mut LayerTrace) -> (Body, Option<DecodeError>) {
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    let declares_json = media.ends_with("/json") || media.ends_with("+json");
    let declares_msgpack = media.ends_with("msgpack");
    let outer_layer_count = trace.layers.len();
    let utf8 = charset::decode(payload.clone(), content_type, trace);

    let parsed = if declares_json || starts_like_json(&utf8) {
        Some(json_text::parse(utf8.clone(), trace))
    } else if declares_msgpack || msgpack::starts_like_container(&utf8) || msgpack::is_compressed(&utf8) {
        Some(msgpack::decode(&utf8, trace))
    } else {
        None
    };
    let error = match parsed {
        Some(Ok(json)) => return (Body::Json(json), None),
        Some(Err(error)) if declares_json || declares_msgpack => Some(error),
        _ => None,
    };

    let json = match as_text(&utf8, content_type) {
        // A form's escapes are in its charset too, so it is decoded from its own bytes.
        Some(text) if media == "application/x-www-form-urlencoded" && text.contains('=') && !payload.contains(&0) => {
            trace.truncate(outer_layer_count);
            form::decode(payload, content_type, trace)
        }
        Some(text) => text::to_value(text, trace),
        None if trace.layers.is_empty() => return (Body::Bytes, error),
        None => Json::binary(payload),
    };
    (Body::Json(json), error)
}

/// Decodes a WebSocket message whose opcode declares it to be text. Control characters do not make it binary, since
/// games separate their fields with them.
pub fn decode_text_message(payload: &Bytes, trace: &mut LayerTrace) -> Body {
    let (body, _) = decode(payload, UTF8_TEXT, trace);
    if matches!(body, Body::None | Body::Bytes)
        && let Ok(text) = str::from_utf8(payload)
        && !text.contains('\0')
    {
        return Body::Json(text::to_value(text, trace));
    }
    body
}

/// Encodes a body in the format that `layers` lists: the inverse of [`decode`]. With no layers, the body's type
/// decides.
pub fn encode(body: &Json, layers: &[Layer]) -> Result<Vec<u8>, DecodeError> {
    rewrite(&[], "", body, layers)
}

/// Encodes a body as [`encode`] does, in place of the payload `original`. Whatever it has not changed keeps its bytes.
pub fn rewrite(original: &[u8], content_type: &str, body: &Json, layers: &[Layer]) -> Result<Vec<u8>, DecodeError> {
    rewrite_typed(original, content_type, None, body, layers)
}

/// Encodes a body as [`rewrite`] does. If it is protobuf, `message_type` gives the numbers of its fields.
pub fn rewrite_typed(
    original: &[u8],
    content_type: &str,
    message_type: Option<MessageType>,
    body: &Json,
    layers: &[Layer],
) -> Result<Vec<u8>, DecodeError> {
    // Fixtures of 0.1.0 show these formats as bytes.
    if layers.iter().any(|layer| matches!(layer, Layer::Protobuf | Layer::Amf))
        && let Some(bytes) = text_or_binary_bytes(body.node())
    {
        return Ok(bytes);
    }
    if layers.contains(&Layer::Charset) && is_untranscoded(original, body) {
        return Ok(original.to_vec());
    }
    let formats: [&dyn ValueLayer; 7] =
        [&Msgpack, &Protobuf(message_type), &Amf::Remoting, &Amf::Amf0, &Amf::Amf3, &Form, &JsonText];
    let format = formats.into_iter().find(|format| layers.contains(&format.id())).unwrap_or(&Text);
    format.encode(
        body,
        original,
        &MessageContext { content_type, recorded_layers: layers, ..MessageContext::default() },
    )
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
            let mut trace = LayerTrace::default();
            let (body, error) = decode(&Bytes::from_static(payload), content_type, &mut trace);
            let json = body.json().cloned().unwrap_or_else(|| Json::binary(payload));
            assert_eq!((json.as_str(), error), (expected, None));
            assert_eq!(encode(&json, &trace.layers).unwrap(), payload);
        }
    }

    #[test]
    fn binary_that_is_valid_utf8_is_not_text() {
        let cases: [(&str, &str, bool); 16] = [
            ("\n\x05alice\x12\x03abc", "", false),
            ("\n\x05alice\x12\x03abc", "text/html", false),
            ("\n\x1eabcdefghijklmnopqrstuvwxyz0123", "", false),
            ("\n\tabcdefghi", "application/x-thrift", false),
            ("abcdefghi", "application/grpc", false),
            ("abcdefghi", "image/png", false),
            ("id=7&name=alice", "Application/Octet-Stream; charset=utf-8", true),
            ("id,name\r\n7,alice\r\n", "binary/octet-stream", true),
            ("\n\tabcdefghi", "application/octet-stream", false),
            ("\tabcdefgh", "application/octet-stream", false),
            ("\rabcd", "application/octet-stream", false),
            ("abc\x01", "application/octet-stream", false),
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
        let (body, error) = decode(&Bytes::from_static(b"{oops"), "application/json", &mut LayerTrace::default());
        assert_eq!((body, error.unwrap().layer), (Body::Json(Json::from_serialize("{oops")), Layer::Json));
    }
}
