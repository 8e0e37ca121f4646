//! Converts between a decrypted Supercell message and a record's JSON body.
//!
//! A body has the header's `id` and `version`, the whole `payload`, its known `fields`, and any `trailing` bytes.

use serde_json::{Value, json};

use super::{
    cipher,
    fields::Fields,
    frame::{self, FrameHeader, HEADER_BYTES, MAX_PAYLOAD_BYTES},
    message_names,
};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, from_base64},
    },
    model::{Json, JsonRef, Layer, Record},
};

/// How the names of the messages that report a failure end.
const FAILURE_ENDINGS: [&str; 3] = ["Failed", "Error", "OutOfSync"];

/// Builds a message's body. `payload` is `None` if it could not be decrypted.
pub(super) fn to_body(header: FrameHeader, payload: Option<&[u8]>, trace: &mut LayerTrace) -> Json {
    let mut body = json!({"id": header.id, "version": header.version});
    let Some(payload) = payload else { return Json::from_serialize(&body) };

    body["payload"] = Json::binary(payload).value();
    let Some(fields) = Fields::parse(header.id, payload) else { return Json::from_serialize(&body) };

    let trailing = fields.trailing;
    body["fields"] = fields.into_object().into();
    if !trailing.is_empty() {
        body["trailing"] = Json::binary(trailing).value();
    }
    let body = Json::from_serialize(&body);
    trace.push(Layer::Fields, body.node().get("fields").unwrap_or(JsonRef::NULL).text().as_bytes());
    body
}

/// The message id in a record's body.
pub(super) fn id(record: &Record) -> Option<u16> {
    record.node().get("id")?.as_integer()?.try_into().ok()
}

/// The decrypted payload in a record's body.
pub(super) fn payload(record: &Record) -> Option<Vec<u8>> {
    from_base64(record.node().get("payload")?.get("$bin")?.as_str()?.as_bytes()).ok()
}

/// One of the known fields in a record's body.
pub(super) fn field<'a>(record: &'a Record, name: &str) -> Option<JsonRef<'a>> {
    record.node().get("fields")?.get(name)
}

/// Sets a record's name, and whether it is a heartbeat or a failure, from its body.
pub(super) fn describe(record: &mut Record) {
    let Some(id) = id(record) else { return };
    record.name = message_names::message_name(id).map_or_else(|| id.to_string(), Into::into);
    record.heartbeat = matches!(id, frame::KEEP_ALIVE | frame::KEEP_ALIVE_SERVER);
    record.failure = failure(record, id);
}

fn failure(record: &Record, id: u16) -> Option<String> {
    if id == frame::LOGIN_FAILED
        && let Some(code) = field(record, "code").and_then(JsonRef::as_integer)
    {
        return Some(format!("{code} {}", message_names::login_failure(code).unwrap_or("login failed")));
    }
    let name = message_names::message_name(id)?;
    FAILURE_ENDINGS.iter().any(|ending| name.ends_with(ending)).then(|| name.into())
}

/// Adds a stored record's layers to `trace`. A cipher's state is gone with its connection, so the plaintext comes from
/// the body.
pub(super) fn trace_layers(record: &Record, trace: &mut LayerTrace) {
    let Some((header, ciphertext)) = FrameHeader::split(&record.raw) else { return };
    trace.push_with_details(Layer::Frame, ciphertext, &[("header", &record.raw[..HEADER_BYTES])]);

    let Some(payload) = payload(record) else { return };
    if let Some(cipher) = cipher_layer(record) {
        trace.push(cipher, &payload);
    }
    to_body(header, Some(&payload), trace);
}

fn cipher_layer(record: &Record) -> Option<Layer> {
    record.layers.iter().copied().find(|layer| matches!(layer, Layer::Rc4 | Layer::Nacl))
}

/// Returns the header and payload that a body stands for: its `payload`, with any changes to its `fields` and `trailing`.
fn from_body(body: &Value) -> Result<(FrameHeader, Vec<u8>), DecodeError> {
    let incomplete = || DecodeError::new(Layer::Frame, "a body needs its id, version and payload");
    let number = |name| body[name].as_u64().and_then(|number| u16::try_from(number).ok()).ok_or_else(incomplete);
    let id = number("id")?;
    let version = number("version")?;

    let mut payload = Json::untag_binary(&body["payload"]).ok_or_else(incomplete)?;
    if let Some(fields) = Fields::parse(id, &payload) {
        let trailing = Json::untag_binary(&body["trailing"]).unwrap_or_else(|| fields.trailing.to_vec());
        payload = [fields.encode(&body["fields"])?, trailing].concat();
    }
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(DecodeError::new(Layer::Frame, "the payload is too long for a frame"));
    }
    Ok((FrameHeader { id, length: payload.len(), version }, payload))
}

/// Encodes `body` as a plain frame that can take the place of the record's own.
pub(super) fn encode(record: &Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
    let is_login = matches!(id(record), Some(frame::LOGIN | frame::LOGIN_OK | frame::LOGIN_FAILED));
    if is_login && cipher_layer(record) == Some(Layer::Nacl) {
        return Err(cipher::unsealable_login());
    }

    // An edit of `payload` alone must not be undone by the fields that came from the old one.
    let mut value = body.value();
    let is_unchanged = |key| record.node().get(key).map(JsonRef::text) == body.node().get(key).map(JsonRef::text);
    if !is_unchanged("payload")
        && is_unchanged("fields")
        && is_unchanged("trailing")
        && let Some(members) = value.as_object_mut()
    {
        members.retain(|key, _| key != "fields" && key != "trailing");
    }
    let (header, payload) = from_body(&value)?;
    Ok(header.encode_frame(&payload))
}
