//! Binary data in Socket.IO: the messages that carry it, and the placeholders that stand for it in a packet's JSON.

use bytes::Bytes;
use foldhash::HashSet;
use serde_json::json;

use super::packet::BINARY_MESSAGE_PREFIX;
use crate::{
    decode::layers::{from_base64, to_base64},
    model::{EngineIoVersion, Json, JsonEditor, JsonRef, JsonType, Opcode, PacketFraming},
    wire::WebSocketMessage,
};

/// The letter that starts a binary message which is sent as text.
pub(super) const BASE64_PREFIX: u8 = b'b';

/// A binary message that crossed a WebSocket as text.
pub(super) struct Base64Message {
    /// The payload that it would have had as a binary message.
    pub(super) payload: Bytes,
    /// The version whose spelling it has.
    pub(super) version: EngineIoVersion,
}

/// Encodes a binary message as text: `b4` in version 3 or `b` in version 4, and then base64.
pub(super) fn to_text(message: &[u8], version: EngineIoVersion) -> String {
    match version {
        EngineIoVersion::V3 => format!("b4{}", to_base64(message.get(1..).unwrap_or_default())),
        EngineIoVersion::V4 => format!("b{}", to_base64(message)),
    }
}

/// Decodes the text that [`to_text`] makes. Returns `None` for any other text.
pub(super) fn from_text(text: &[u8], version: EngineIoVersion) -> Option<Bytes> {
    let message = match (version, text) {
        (EngineIoVersion::V3, [BASE64_PREFIX, b'4', base64 @ ..]) => {
            [vec![BINARY_MESSAGE_PREFIX], from_base64(base64).ok()?].concat()
        }
        (_, [BASE64_PREFIX, base64 @ ..]) => from_base64(base64).ok()?,
        _ => return None,
    };
    Some(message.into())
}

/// Decodes a WebSocket text message that stands for a binary one. Returns `None` for any other message.
/// `assumed` is the version to use where the text does not tell.
pub(super) fn parse_base64_message(message: &WebSocketMessage, assumed: EngineIoVersion) -> Option<Base64Message> {
    let text = &message.payload;
    if message.opcode != Opcode::Text || !text.starts_with(&[BASE64_PREFIX]) {
        return None;
    }
    // Padded base64 comes in fours, so its length tells whether a `4` belongs to it.
    let version = match text.len() % 4 {
        _ if !text.starts_with(b"b4") => EngineIoVersion::V4,
        1 => EngineIoVersion::V4,
        2 => EngineIoVersion::V3,
        _ => assumed,
    };
    Some(Base64Message { payload: from_text(text, version)?, version })
}

/// Returns what one of a packet's binary messages holds, without base64 or version 3's prefix.
pub(super) fn unwrap_message(mut message: Bytes, framing: &PacketFraming) -> Bytes {
    if framing.base64 {
        message = from_text(&message, framing.engine).unwrap_or(message);
    }
    let has_prefix = framing.engine == EngineIoVersion::V3 && message.starts_with(&[BINARY_MESSAGE_PREFIX]);
    if has_prefix { message.slice(1..) } else { message }
}

/// Returns the binary message that holds `content`: the inverse of [`unwrap_message`].
pub(super) fn wrap_message(content: &[u8], framing: &PacketFraming) -> Vec<u8> {
    let message = match framing.engine {
        EngineIoVersion::V3 => [&[BINARY_MESSAGE_PREFIX], content].concat(),
        EngineIoVersion::V4 => content.to_vec(),
    };
    if framing.base64 { to_text(&message, framing.engine).into_bytes() } else { message }
}

/// Returns `data` with each placeholder replaced by its attachment, tagged as bytes.
pub(super) fn insert_attachments(data: &Json, attachments: &[Bytes]) -> Json {
    // Each attachment goes in once, so that many placeholders cannot multiply it.
    let mut unused: Vec<Option<&Bytes>> = attachments.iter().map(Some).collect();
    let mut editor = JsonEditor::new(data.node());
    for (placeholder, number) in find_placeholders(data.node()) {
        if let Some(attachment) = unused.get_mut(number).and_then(Option::take) {
            editor.replace(placeholder, &Json::binary(attachment));
        }
    }
    editor.finish().unwrap_or_else(|| data.clone())
}

/// Returns `data` with placeholders for its tagged bytes, and those bytes: the inverse of [`insert_attachments`].
/// `original` is the data that it replaces, whose placeholders are kept if they still fit.
pub(super) fn extract_attachments(data: &Json, original: JsonRef) -> (Json, Vec<Vec<u8>>) {
    // An object that the sender itself wrote in the form of tagged bytes is no attachment.
    let literal: HashSet<&str> = find_tagged_bytes(original).iter().map(|(node, _)| node.text()).collect();
    let mut found = find_tagged_bytes(data.node());
    found.retain(|(node, _)| !literal.contains(node.text()));

    let old = find_placeholders(original);
    let mut numbers: Vec<usize> = old.iter().map(|&(_, number)| number).collect();
    numbers.sort_unstable();
    let old_ones_fit = numbers.into_iter().eq(0..found.len());

    let mut attachments = vec![Vec::new(); found.len()];
    let mut editor = JsonEditor::new(data.node());
    for (position, (node, bytes)) in found.into_iter().enumerate() {
        if old_ones_fit {
            let (placeholder, number) = old[position];
            attachments[number] = bytes;
            editor.replace(node, &placeholder.into());
        } else {
            let placeholder = json!({"_placeholder": true, "num": position});
            attachments[position] = bytes;
            editor.replace(node, &Json::from_serialize(&placeholder));
        }
    }
    (editor.finish().unwrap_or_else(|| data.clone()), attachments)
}

/// Returns each placeholder in `data`, with the number of its attachment.
fn find_placeholders(data: JsonRef<'_>) -> Vec<(JsonRef<'_>, usize)> {
    let number = |object: JsonRef| {
        object.get("_placeholder").filter(|flag| flag.text() == "true")?;
        object.get("num")?.text().parse().ok()
    };
    let mut found = Vec::new();
    find_objects(data, "\"_placeholder\":", &number, &mut found);
    found
}

/// Returns each `{"$bin": …}` in `data`, with the bytes that it stands for.
fn find_tagged_bytes(data: JsonRef<'_>) -> Vec<(JsonRef<'_>, Vec<u8>)> {
    let bytes = |object: JsonRef| object.get("$bin").and_then(|_| Json::untag_binary(&object.value()));
    let mut found = Vec::new();
    find_objects(data, "\"$bin\":", &bytes, &mut found);
    found
}

/// Collects, in text order, the objects that `parse` accepts. All of them contain the text `key`.
fn find_objects<'a, T>(
    node: JsonRef<'a>,
    key: &str,
    parse: &impl Fn(JsonRef) -> Option<T>,
    found: &mut Vec<(JsonRef<'a>, T)>,
) {
    if !node.is_container() || memchr::memmem::find(node.text().as_bytes(), key.as_bytes()).is_none() {
        return;
    }
    if node.json_type() == JsonType::Object
        && let Some(value) = parse(node)
    {
        found.push((node, value));
        return;
    }
    for member in node.members() {
        find_objects(member.value, key, parse, found);
    }
}
