//! Binary data in Socket.IO: the messages that carry it, and the placeholders that stand for it in a packet's JSON.

use bytes::Bytes;

use crate::{
    decode::layers::{from_base64, to_base64},
    model::{EngineIoVersion, Json, JsonRef, JsonType, Opcode, PacketFraming},
    wire::WebSocketMessage,
};

/// Engine.IO 3 starts a binary message with its packet type.
const MESSAGE_TYPE: u8 = 4;

/// A binary message as text: `b4` in version 3 or `b` in version 4, and then base64.
pub(in crate::decode) fn binary_as_text(message: &[u8], engine: EngineIoVersion) -> String {
    match engine {
        EngineIoVersion::V3 => format!("b4{}", to_base64(message.get(1..).unwrap_or_default())),
        EngineIoVersion::V4 => format!("b{}", to_base64(message)),
    }
}

/// The inverse of [`binary_as_text`].
pub(in crate::decode) fn binary_from_text(text: &[u8], engine: EngineIoVersion) -> Option<Bytes> {
    let message = match (engine, text) {
        (EngineIoVersion::V3, [b'b', b'4', base64 @ ..]) => [vec![MESSAGE_TYPE], from_base64(base64).ok()?].concat(),
        (_, [b'b', base64 @ ..]) => from_base64(base64).ok()?,
        _ => return None,
    };
    Some(message.into())
}

/// The binary message that a WebSocket's text message stands for, and the version that spells it so.
pub(in crate::decode) fn read_base64_message(
    message: &WebSocketMessage,
    assumed: EngineIoVersion,
) -> Option<(Bytes, EngineIoVersion)> {
    let text = &message.payload;
    if message.opcode != Opcode::Text || !text.starts_with(b"b") {
        return None;
    }
    // Padded base64 comes in fours, so its length tells whether a `4` belongs to it.
    let engine = match text.len() % 4 {
        _ if !text.starts_with(b"b4") => EngineIoVersion::V4,
        1 => EngineIoVersion::V4,
        2 => EngineIoVersion::V3,
        _ => assumed,
    };
    Some((binary_from_text(text, engine)?, engine))
}

/// What one of a packet's binary messages holds.
pub(super) fn content(mut message: Bytes, packet: &PacketFraming) -> Bytes {
    if packet.base64 {
        message = binary_from_text(&message, packet.engine).unwrap_or(message);
    }
    if packet.engine == EngineIoVersion::V3 && message.starts_with(&[MESSAGE_TYPE]) {
        message.slice(1..)
    } else {
        message
    }
}

/// The inverse of [`content`].
pub(super) fn message(content: &[u8], packet: &PacketFraming) -> Vec<u8> {
    let message = match packet.engine {
        EngineIoVersion::V3 => [&[MESSAGE_TYPE], content].concat(),
        EngineIoVersion::V4 => content.to_vec(),
    };
    if packet.base64 { binary_as_text(&message, packet.engine).into_bytes() } else { message }
}

/// `data` with each placeholder replaced by its attachment, tagged as bytes.
pub(super) fn join(data: &Json, attachments: &[Bytes]) -> Json {
    // Each attachment goes in once, so that many placeholders cannot multiply it.
    let mut unused: Vec<Option<&Bytes>> = attachments.iter().map(Some).collect();
    let mut replacements = Vec::new();
    for (placeholder, number) in placeholders(data.node()) {
        if let Some(attachment) = unused.get_mut(number).and_then(Option::take) {
            replacements.push((placeholder, Json::binary(attachment)));
        }
    }
    data.replace_all(replacements)
}

/// The inverse of [`join`]. `original` is the data that it replaces, whose placeholders are kept if they still fit.
pub(super) fn separate(data: &Json, original: JsonRef) -> (Json, Vec<Vec<u8>>) {
    // An object that the sender itself wrote so is no attachment.
    let literal: foldhash::HashSet<&str> = tagged_bytes(original).iter().map(|(node, _)| node.text()).collect();
    let mut found = tagged_bytes(data.node());
    found.retain(|(node, _)| !literal.contains(node.text()));

    let old = placeholders(original);
    let mut numbers: Vec<usize> = old.iter().map(|&(_, number)| number).collect();
    numbers.sort_unstable();
    let old_ones_fit = numbers.into_iter().eq(0..found.len());

    let mut attachments = vec![Vec::new(); found.len()];
    let mut replacements = Vec::new();
    for (position, (node, bytes)) in found.into_iter().enumerate() {
        let (placeholder, number) = if old_ones_fit {
            (old[position].0.into(), old[position].1)
        } else {
            (Json::from_compact_unchecked(format!(r#"{{"_placeholder":true,"num":{position}}}"#)), position)
        };
        attachments[number] = bytes;
        replacements.push((node, placeholder));
    }
    (data.replace_all(replacements), attachments)
}

/// Each placeholder, with the number of its attachment.
fn placeholders(data: JsonRef<'_>) -> Vec<(JsonRef<'_>, usize)> {
    let number = |object: JsonRef| {
        object.get("_placeholder").filter(|flag| flag.text() == "true")?;
        object.get("num")?.text().parse().ok()
    };
    let mut found = Vec::new();
    find_objects(data, "\"_placeholder\":", &number, &mut found);
    found
}

fn tagged_bytes(data: JsonRef<'_>) -> Vec<(JsonRef<'_>, Vec<u8>)> {
    let bytes = |object: JsonRef| object.get("$bin").and_then(|_| Json::untag_binary(&object.value()));
    let mut found = Vec::new();
    find_objects(data, "\"$bin\":", &bytes, &mut found);
    found
}

/// Collects, in text order, the objects that `read` accepts. All of them contain the text `key`.
fn find_objects<'a, T>(
    node: JsonRef<'a>,
    key: &str,
    read: &impl Fn(JsonRef) -> Option<T>,
    found: &mut Vec<(JsonRef<'a>, T)>,
) {
    if !node.is_container() || !node.text().contains(key) {
        return;
    }
    if node.json_type() == JsonType::Object
        && let Some(value) = read(node)
    {
        return found.push((node, value));
    }
    for member in node.members() {
        find_objects(member.value, key, read, found);
    }
}
