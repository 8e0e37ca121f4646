//! A decrypted message as a record's body, and back.

use serde_json::{Value, json};

use super::{
    fields::Fields,
    frame::{self, FrameHeader, HEADER_BYTES, MAX_PAYLOAD_BYTES},
    names, rc4,
};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, from_base64},
    },
    model::{Json, JsonRef, Layer, Record, text},
};

/// With no payload, where that could not be decrypted.
pub(super) fn body(header: FrameHeader, payload: Option<&[u8]>, trail: &mut LayerTrace) -> Json {
    let mut body = json!({"id": header.id, "version": header.version});
    let Some(payload) = payload else { return Json::from_serialize(&body) };
    body["payload"] = Json::binary(payload).value();
    let Some(fields) = Fields::read(header.id, payload) else { return Json::from_serialize(&body) };
    let trailing = fields.trailing;
    body["fields"] = fields.into_object().into();
    if !trailing.is_empty() {
        body["trailing"] = Json::binary(trailing).value();
    }
    let body = Json::from_serialize(&body);
    trail.push(Layer::Fields, body.node().get("fields").unwrap_or(JsonRef::NULL).text().as_bytes());
    body
}

pub(super) fn id(record: &Record) -> Option<u16> {
    record.node().get("id")?.as_integer()?.try_into().ok()
}

pub(super) fn payload(record: &Record) -> Option<Vec<u8>> {
    from_base64(record.node().get("payload")?.get("$bin")?.as_str()?.as_bytes()).ok()
}

pub(super) fn field<'a>(record: &'a Record, name: &str) -> Option<JsonRef<'a>> {
    record.node().get("fields")?.get(name)
}

pub(super) fn describe(record: &mut Record) {
    let Some(id) = id(record) else { return };
    let name = names::message(id);
    record.name = name.map_or_else(|| id.to_string(), Into::into);
    record.heartbeat = matches!(id, frame::KEEP_ALIVE | frame::KEEP_ALIVE_SERVER);
    let code = (id == frame::LOGIN_FAILED).then(|| field(record, "code")?.as_integer()).flatten();
    record.failure = match code {
        Some(code) => Some(format!("{code} {}", names::login_failure(code).unwrap_or("login failed"))),
        None => {
            name.filter(|name| ["Failed", "Error", "OutOfSync"].iter().any(|end| name.ends_with(end))).map(Into::into)
        }
    };
}

pub(super) fn summary(record: &Record) -> Option<String> {
    let body = record.node();
    let Some(payload) = body.get("payload").and_then(|payload| payload.get("$bin")) else {
        return record.undecoded.as_ref().map(ToString::to_string);
    };
    let show =
        |name| field(record, name).and_then(JsonRef::scalar_text).filter(|value| value != "null").unwrap_or_default();
    let version = || format!("version {}.{}.{}", show("major"), show("minor"), show("build"));
    let buildings = || Some(field(record, "village")?.get("buildings")?.items().count() as u64);
    let size = || text::format_size((payload.text().trim_matches(['"', '=']).len() * 3 / 4) as u64);
    let summary = match id(record)? {
        frame::KEEP_ALIVE | frame::KEEP_ALIVE_SERVER => String::new(),
        _ if body.get("fields").is_none_or(|fields| fields.text() == "{}") || record.undecoded.is_some() => size(),
        frame::CLIENT_HELLO => version(),
        frame::LOGIN => format!("account {}, {} {}", show("account_id"), version(), show("device_model")),
        frame::LOGIN_OK => format!("account {} {}", show("account_id"), show("environment")),
        frame::LOGIN_FAILED => format!("{} {}", record.failure.as_deref().unwrap_or_default(), show("reason")),
        frame::SET_ENCRYPTION => {
            format!("new nonce by {}", scramble(field(record, "method").and_then(JsonRef::as_integer)))
        }
        frame::END_CLIENT_TURN => {
            let commands = text::pluralize(show("command_count").parse().unwrap_or_default(), "command");
            format!("tick {}, {commands}", show("tick"))
        }
        frame::OWN_HOME_DATA => buildings().map_or_else(size, |count| text::pluralize(count, "building")),
        _ => size(),
    };
    Some(summary.trim_end().into())
}

pub(super) fn explain(record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
    let meaning = match path {
        ["id"] => names::message(value.as_integer()?.try_into().ok()?)?,
        ["payload"] => "the decrypted message",
        ["trailing"] if id(record)? == frame::END_CLIENT_TURN => "the commands, which have no lengths",
        ["trailing"] if id(record)? == frame::OWN_HOME_DATA => "the avatar's data",
        ["trailing"] => "bytes past the known layout",
        ["fields", "code"] => names::login_failure(value.as_integer()?)?,
        ["fields", "method"] => scramble(value.as_integer()),
        ["fields", "seed"] => "scrambles the server's random bytes into the RC4 nonce",
        ["fields", "checksum"] => "of the client's game state; the server's must agree",
        ["fields", "content_hash"] => "of the game's data files",
        _ => return None,
    };
    Some(meaning.into())
}

fn scramble(method: Option<i64>) -> &'static str {
    if method == Some(rc4::TWISTER) { "the twister" } else { "xorshift" }
}

/// A cipher's state is gone with its connection, so these come from the stored payload.
pub(super) fn retrace(record: &Record, trail: &mut LayerTrace) {
    let Some((header, sent)) = FrameHeader::split(&record.raw) else { return };
    trail.push_with_details(Layer::Frame, sent, &[("header", &record.raw[..HEADER_BYTES])]);
    let Some(payload) = payload(record) else { return };
    cipher(record).into_iter().for_each(|cipher| trail.push(cipher, &payload));
    body(header, Some(&payload), trail);
}

fn cipher(record: &Record) -> Option<Layer> {
    record.layers.iter().copied().find(|layer| matches!(layer, Layer::Rc4 | Layer::Nacl))
}

/// The payload that a body stands for: its `payload`, with any changes to its `fields` and `trailing`.
fn assemble(body: &Value) -> Result<(FrameHeader, Vec<u8>), DecodeError> {
    let fault = || DecodeError::new(Layer::Frame, "a body needs its id, version and payload");
    let number = |name| body[name].as_u64().and_then(|number| u16::try_from(number).ok()).ok_or_else(fault);
    let (id, version) = (number("id")?, number("version")?);
    let mut payload = Json::untag_binary(&body["payload"]).ok_or_else(fault)?;
    if let Some(fields) = Fields::read(id, &payload) {
        let trailing = Json::untag_binary(&body["trailing"]).unwrap_or_else(|| fields.trailing.to_vec());
        payload = [fields.write(&body["fields"])?, trailing].concat();
    }
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(DecodeError::new(Layer::Frame, "the payload is too long for a frame"));
    }
    Ok((FrameHeader { id, length: payload.len(), version }, payload))
}

pub(super) fn encode(record: &Record, body: &Value) -> Result<Vec<u8>, DecodeError> {
    let (header, mut new) = assemble(body)?;
    let (sent, old) = (record.raw.get(HEADER_BYTES..).unwrap_or_default(), payload(record).unwrap_or_default());
    match cipher(record) {
        None => {}
        Some(Layer::Rc4) if [sent.len(), old.len()] == [new.len(); 2] => {
            // The ciphertext and its plaintext give the keystream.
            new.iter_mut().zip(sent.iter().zip(old)).for_each(|(byte, (sent, old))| *byte ^= sent ^ old);
        }
        Some(Layer::Rc4) => {
            return Err(DecodeError::new(
                Layer::Rc4,
                "a message must keep its length, since the keystream runs on after it",
            ));
        }
        Some(cipher) => {
            return Err(DecodeError::new(cipher, "the connection's key is not kept, so nothing can be sealed"));
        }
    }
    Ok(header.encode_frame(&new))
}
