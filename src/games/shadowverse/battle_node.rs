//! The messages between a client and a battle node: their names, and how to decode, encode and label them.

use std::borrow::Cow;

use super::{
    battle_node_layers::{ENCRYPTED, MsgpackString, NodeCipher, UNENCRYPTED},
    identity::Udid,
    result_and_state_codes,
};
use crate::{
    decode::{
        DecodeError,
        layers::{ByteLayer, LayerTrace, MessageContext, json_text, plain},
    },
    model::{Dir, Json, JsonRef, Kind, Layer, Record},
};

/// The Socket.IO events that carry battle messages.
pub(super) const EVENTS: [&str; 4] = ["msg", "synchronize", "alive", "hand"];

/// The name of the message with which each side shows that it is still there.
pub const HEARTBEAT: &str = "Gungnir";

/// The names of the gestures, which show the opponent where a player points. A gesture's kind counts from 1 in this
/// list.
pub(super) const GESTURES: [&str; 5] = ["Touch", "SelectSkill", "SelectObject", "TurnEndReady", "SlideObject"];

/// The fields that the client adds to each message. The community loader's files leave them out.
pub(super) const ENVELOPE_FIELDS: [&str; 7] = ["uri", "viewerId", "uuid", "bid", "try", "cat", "pubSeq"];

/// The messages that get no ack, even if their packet asks for one.
pub(super) const UNACKED_MESSAGES: [&str; 2] = ["ChatStamp", "JudgeResult"];

/// The server's messages that hand out cards before the first turn.
pub(super) const DEAL_MESSAGES: [&str; 3] = ["Deal", "Swap", "Ready"];

/// The messages that the player whose turn it is sends, and the server passes on.
pub(super) const TURN_MESSAGES: [&str; 5] = ["TurnStart", "PlayActions", "TurnEndActions", "TurnEnd", "TurnEndFinal"];

/// The byte that Engine.IO 3 puts before a binary message.
const ENGINEIO_MESSAGE_TYPE: u8 = 4;

/// Returns the Socket.IO event of a message that is no heartbeat and no gesture.
pub(super) fn default_event(dir: Dir) -> &'static str {
    if dir == Dir::Up { "msg" } else { "synchronize" }
}

/// Returns a gesture's `pubSeq`. A gesture is an array: its kind, the viewer id, the UDID, and then that number.
pub(super) fn gesture_seq(body: JsonRef<'_>) -> Option<JsonRef<'_>> {
    body.items().nth(3)
}

/// Encrypts text with the battle node's cipher, as the `viewerId` header holds it.
pub fn encrypt_text(plaintext: &str) -> String {
    let text = NodeCipher.encode(plaintext.as_bytes(), &[], &MessageContext::default()).expect("the key has 32 bytes");
    String::from_utf8(text).expect("hex and base64 are ASCII")
}

/// Decrypts the result of [`encrypt_text`]. Returns `None` if it does not decrypt to UTF-8.
pub fn decrypt_text(text: &str) -> Option<String> {
    decrypt_to_string(text.as_bytes(), &mut LayerTrace::default())
}

fn decrypt_to_string(text: &[u8], trace: &mut LayerTrace) -> Option<String> {
    let plaintext = trace.attempt(|trace| NodeCipher.decode(text.into(), &MessageContext::default(), trace)).ok()?;
    String::from_utf8(plaintext.into_vec()).ok()
}

/// Decodes the attachment of a battle event.
pub(super) fn decode(attachment: &[u8], trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let is_gesture = MsgpackString::content(attachment).is_some_and(is_json_array);
    let chain = if is_gesture { &UNENCRYPTED } else { &ENCRYPTED };
    chain.decode(attachment, &MessageContext::default(), trace)
}

/// Decodes an attachment, or only its encrypted text, that came with no context. Returns `None` if it is neither.
pub(super) fn decode_loose(payload: &[u8], trace: &mut LayerTrace) -> Option<Json> {
    let attachment = payload.strip_prefix(&[ENGINEIO_MESSAGE_TYPE]).unwrap_or(payload);
    let text = match MsgpackString::content(attachment) {
        Some(text) if plain::starts_like_json(text) => return decode(attachment, trace).ok(),
        Some(text) => {
            trace.push(Layer::Msgpack, text);
            text
        }
        None => payload.trim_ascii(),
    };
    let plaintext = decrypt_to_string(text, trace)?;
    Some(json_text::parse(plaintext.clone(), trace).unwrap_or_else(|_| Json::from_serialize(&plaintext)))
}

/// Encodes the attachment of an event, in place of `original`. It is encrypted if the original was. With no original,
/// every event but `hand` is.
pub(super) fn encode(event: &str, body: &Json, original: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let is_encrypted = match MsgpackString::content(original) {
        Some(text) if !text.is_empty() => !is_json_array(text),
        _ => event != "hand",
    };
    let chain = if is_encrypted { &ENCRYPTED } else { &UNENCRYPTED };
    chain.encode(body, original, &MessageContext::default())
}

fn is_json_array(text: &[u8]) -> bool {
    text.starts_with(b"[") && text.ends_with(b"]")
}

/// Fills in an event's name, battle, player and failure from its body. Returns the sender's UDID, if the body has it.
pub(super) fn describe(record: &mut Record) -> Option<Udid> {
    if record.kind != Kind::Event {
        return None;
    }
    let body = record.body.json().map_or(JsonRef::NULL, Json::node);
    let mut name: Option<Cow<str>> = None;
    let mut viewer_id = None;
    let mut udid = None;

    for (key, value) in body.entries() {
        match &*key {
            "uri" => name = value.as_str(),
            "viewerId" => viewer_id = Some(value),
            "uuid" => udid = Some(value),
            "bid" if !matches!(value.text(), "null" | "\"\"" | "0") => {
                record.battle = value.scalar_text().map(Into::into)
            }
            "resultCode" => record.failure = value.as_integer().and_then(result_and_state_codes::node_failure),
            _ => {}
        }
    }

    let mut gesture = body.items();
    if let Some(kind) = gesture.next().and_then(JsonRef::as_integer) {
        name = gesture_name(kind).map(Cow::Borrowed);
        viewer_id = gesture.next();
        udid = gesture.next();
    }

    if record.event.as_deref() == Some("alive") {
        name = Some(HEARTBEAT.into());
    }
    if let Some(name) = name {
        record.name = name.into();
    }
    record.heartbeat = record.name == HEARTBEAT;

    // A message from the server may carry the other player's ids.
    if record.dir == Dir::Up
        && let Some(viewer_id) = viewer_id
    {
        record.player = viewer_id.scalar_text().map(Into::into);
    }
    Udid::new(&udid?.as_str()?).filter(Udid::is_complete)
}

fn gesture_name(kind: i64) -> Option<&'static str> {
    let position = usize::try_from(kind).ok()?.checked_sub(1)?;
    GESTURES.get(position).copied()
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
