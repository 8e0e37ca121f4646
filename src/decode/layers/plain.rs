//! Payloads that belong to no game: JSON, forms, msgpack, text and bytes.

use bytes::Bytes;

use super::{Trail, form, msgpack};
use crate::{
    decode::Fault,
    model::{Body, Json, Layer, MediaType},
};

pub fn json(text: impl Into<Bytes>, trail: &mut Trail) -> Result<Json, Fault> {
    let json = Json::parse(text).map_err(|error| Fault::new(Layer::Json, error))?;
    trail.passed(Layer::Json, json.as_bytes());
    Ok(json)
}

/// Whether the text starts as a JSON object or array does.
pub fn opens_json(text: &[u8]) -> bool {
    matches!(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).trim_ascii_start().first(), Some(b'{' | b'['))
}

/// A JSON or msgpack container, whichever it starts as.
pub fn structured(bytes: &[u8], trail: &mut Trail) -> Result<Json, Fault> {
    if opens_json(bytes) { json(Bytes::copy_from_slice(bytes), trail) } else { msgpack::read(bytes, trail) }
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
pub fn read(payload: &Bytes, content_type: &str, trail: &mut Trail) -> (Body, Option<Fault>) {
    if payload.is_empty() {
        return (Body::None, None);
    }
    let media = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let (says_json, says_msgpack) = (media.ends_with("/json") || media.ends_with("+json"), media.ends_with("msgpack"));
    let parsed = if says_json || opens_json(payload) {
        Some(json(payload.clone(), trail))
    } else {
        (says_msgpack || msgpack::opens_container(payload)).then(|| msgpack::read(payload, trail))
    };
    let fault = match parsed {
        Some(Ok(json)) => return (Body::Json(json), None),
        Some(Err(fault)) if says_json || says_msgpack => Some(fault),
        _ => None,
    };
    let (layer, json) = match as_text(payload, content_type) {
        Some(text) if media == "application/x-www-form-urlencoded" && text.contains('=') => {
            (Layer::Form, Json::of(&form::read(payload)))
        }
        Some(text) => (Layer::Text, Json::of(text)),
        None if trail.layers.is_empty() => return (Body::Bytes, fault),
        None => return (Body::Json(Json::binary(payload)), fault),
    };
    trail.passed(layer, json.as_bytes());
    (Body::Json(json), fault)
}

/// The inverse of [`read`], for a payload that had these layers. With none, the value decides.
pub fn write_text(json: &Json, layers: &[Layer]) -> Result<Vec<u8>, Fault> {
    let (has, text) = (|layer| layers.contains(&layer), || json.as_bytes().to_vec());
    Ok(match json.node().as_str() {
        _ if has(Layer::Msgpack) => msgpack::write_text(json.node(), msgpack::Style::of(layers)),
        _ if has(Layer::Form) => form::write(&json.value())?.into_bytes(),
        _ if has(Layer::Json) => text(),
        _ if json.as_str() == "null" => Vec::new(),
        Some(string) => string.into_owned().into_bytes(),
        None => Json::untag_binary(&json.value()).unwrap_or_else(text),
    })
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
            let mut trail = Trail::default();
            let (body, fault) = read(&Bytes::from_static(payload), content_type, &mut trail);
            let json = body.json().cloned().unwrap_or_else(|| Json::binary(payload));
            assert_eq!((json.as_str(), fault), (expected, None));
            assert_eq!(write_text(&json, &trail.layers).unwrap(), payload);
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
            let (body, _) = read(&payload.into(), content_type, &mut Trail::default());
            assert_eq!(body, if is_text { Body::Json(Json::of(payload)) } else { Body::Bytes }, "{payload:?}");
        }
    }

    #[test]
    fn broken_json_stays_readable_and_says_why() {
        let (body, fault) = read(&Bytes::from_static(b"{oops"), "application/json", &mut Trail::default());
        assert_eq!((body, fault.unwrap().layer), (Body::Json(Json::of("{oops")), Layer::Json));
    }
}
