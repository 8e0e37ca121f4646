//! One battle message, both ways: a msgpack string that holds a key and the base64 of encrypted JSON.

use super::{codes, envelope, identity::Udid};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, aes, from_base64, json, msgpack, plain, to_base64},
    },
    model::{Dir, Json, JsonRef, Kind, Layer, Record},
};

pub(super) const EVENTS: [&str; 4] = ["msg", "synchronize", "alive", "hand"];

pub const HEARTBEAT: &str = "Gungnir";

pub(super) const GESTURES: [&str; 5] = ["Touch", "SelectSkill", "SelectObject", "TurnEndReady", "SlideObject"];

/// What the client wraps around each payload. The loader's files leave it out.
pub(super) const ENVELOPE_FIELDS: [&str; 7] = ["uri", "viewerId", "uuid", "bid", "try", "cat", "pubSeq"];

/// No ack is due to these, whatever their packet asks.
pub(super) const UNACKED_MESSAGES: [&str; 2] = ["ChatStamp", "JudgeResult"];

/// The pushes that hand out cards before the first turn.
pub(super) const DEAL_MESSAGES: [&str; 3] = ["Deal", "Swap", "Ready"];

/// What the player whose turn it is sends, and the server passes on.
pub(super) const TURN_MESSAGES: [&str; 5] = ["TurnStart", "PlayActions", "TurnEndActions", "TurnEnd", "TurnEndFinal"];

/// The event of a message that is no heartbeat and no gesture.
pub(super) fn default_event(dir: Dir) -> &'static str {
    if dir == Dir::Up { "msg" } else { "synchronize" }
}

/// A gesture is an array: its kind, the viewer id, the UDID, and then its `pubSeq`.
pub(super) fn gesture_seq(body: JsonRef<'_>) -> Option<JsonRef<'_>> {
    body.items().nth(3)
}

/// The node's cipher, as in the `viewerId` header.
pub fn encrypt_text(plain: &str) -> String {
    let key = envelope::derive_key(plain.as_bytes());
    let cipher =
        aes::encrypt(plain.as_bytes(), key.as_bytes(), key.as_bytes().first_chunk()).expect("the key has 32 bytes");
    key + &to_base64(&cipher)
}

/// The inverse of [`seal_text`].
pub fn decrypt_text(sealed: &str) -> Option<String> {
    String::from_utf8(open(sealed.as_bytes(), &mut LayerTrace::default()).ok()?).ok()
}

fn open(sealed: &[u8], trail: &mut LayerTrace) -> Result<Vec<u8>, DecodeError> {
    let (key, base64) =
        sealed.split_at_checked(32).ok_or_else(|| DecodeError::new(Layer::Aes, "the text is shorter than its key"))?;
    let cipher = from_base64(base64)?;
    trail.push(Layer::Base64, &cipher);
    let inner = aes::decrypt(&cipher, key, key.first_chunk())?;
    trail.push_with_details(Layer::Aes, &inner, &[("key", key), ("IV", &key[..aes::BLOCK_BYTES])]);
    Ok(inner)
}

/// The string that is the whole attachment.
pub(super) fn unpack<'a>(mut attachment: &'a [u8], trail: &mut LayerTrace) -> Result<&'a [u8], DecodeError> {
    let length = rmp::decode::read_str_len(&mut attachment).ok();
    if length.is_none_or(|length| length as usize != attachment.len()) {
        return Err(DecodeError::new(Layer::Msgpack, "the attachment is not one string"));
    }
    trail.push(Layer::Msgpack, attachment);
    Ok(attachment)
}

/// The string of `hand` is not encrypted.
pub(super) fn read(text: &[u8], trail: &mut LayerTrace) -> Result<Json, DecodeError> {
    let inner = if is_plain(text) { text.to_vec() } else { open(text, trail)? };
    plain::decode_json(inner, trail)
}

pub(super) fn read_loose(payload: &[u8], trail: &mut LayerTrace) -> Option<Json> {
    let attachment = unpack(payload.strip_prefix(&[4]).unwrap_or(payload), trail).ok();
    let text = attachment.unwrap_or(payload.trim_ascii());
    if attachment.is_some() && plain::starts_like_json(text) {
        return read(text, trail).ok();
    }
    let inner = String::from_utf8(trail.attempt(|trail| open(text, trail)).ok()?).ok()?;
    Some(plain::decode_json(inner.clone(), trail).unwrap_or_else(|_| Json::from_serialize(&inner)))
}

/// The attachment of an event, in the place of `original`.
pub(super) fn encode(event: &str, body: &Json, original: &[u8]) -> Vec<u8> {
    let sent = unpack(original, &mut LayerTrace::default()).unwrap_or_default();
    let opened = open(sent, &mut LayerTrace::default()).ok();
    let text = json::rewrite(str::from_utf8(opened.as_deref().unwrap_or(sent)).unwrap_or_default(), body);
    let is_encrypted = if sent.is_empty() { event != "hand" } else { !is_plain(sent) };
    let text = if is_encrypted { encrypt_text(&text) } else { text };
    msgpack::rewrite(original, Json::from_serialize(&text).node(), msgpack::Style::default())
}

fn is_plain(text: &[u8]) -> bool {
    text.starts_with(b"[") && text.ends_with(b"]")
}

/// Gives the sender's UDID, where the message holds it.
pub(super) fn describe(record: &mut Record) -> Option<Udid> {
    if record.kind != Kind::Event {
        return None;
    }
    let body = record.body.json().map_or(JsonRef::NULL, Json::node);
    let (mut name, mut viewer_id, mut udid) = (None, None, None);
    for (key, value) in body.entries() {
        match &*key {
            "uri" => name = value.as_str(),
            "viewerId" => viewer_id = Some(value),
            "uuid" => udid = Some(value),
            "bid" if !matches!(value.text(), "null" | "\"\"" | "0") => {
                record.battle = value.scalar_text().map(Into::into)
            }
            "resultCode" => record.failure = value.as_integer().and_then(codes::node_failure),
            _ => {}
        }
    }
    let mut items = body.items();
    if let Some(kind) = items.next().and_then(JsonRef::as_integer) {
        name = usize::try_from(kind).ok().and_then(|kind| GESTURES.get(kind.checked_sub(1)?)).map(|&name| name.into());
        (viewer_id, udid) = (items.next(), items.next());
    }
    if record.event.as_deref() == Some("alive") {
        name = Some(HEARTBEAT.into());
    }
    if let Some(name) = name {
        record.name = name.into();
    }
    record.heartbeat = record.name == HEARTBEAT;
    // A push may carry the other player's ids.
    if record.dir == Dir::Up && viewer_id.is_some() {
        record.player = viewer_id.and_then(JsonRef::scalar_text).map(Into::into);
    }
    Udid::new(&udid?.as_str()?).filter(Udid::is_complete)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cipher_goes_both_ways() {
        assert_eq!(decrypt_text("012345678901234567890123456789015mEezM5MgR7UUEkmx5OzPQ==").unwrap(), "hello, node!");
        assert_eq!(decrypt_text(&encrypt_text("進化")).unwrap(), "進化");
    }
}
