//! Encodes a Socket.IO packet with a new body. What the body has not changed is kept from the packet that it replaces.

use bytes::Bytes;

use super::{
    binary_placeholders,
    packet::{BINARY_TYPE_OFFSET, MAIN_NAMESPACE, PacketHeader, PacketType},
    split_websocket_messages::packet_content,
};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, json_rewrite, msgpack, plain},
    },
    model::{Json, JsonEditor, JsonRef, JsonType, Kind, Layer, PacketFraming, Record, Transport},
};

/// How the msgpack parser writes JavaScript's `undefined`.
const UNDEFINED: &str = r#"{"$ext":[0,"AA=="]}"#;

/// The packet that is being replaced.
struct OriginalPacket {
    /// The packet's text or msgpack map, without its attachments.
    content: Bytes,
    header: PacketHeader,
    /// The packet's data, or `null` if it has none that is JSON.
    data: Json,
}

impl OriginalPacket {
    /// Parses a record's raw bytes. Returns `None` if it has none, or they are a packet of another type.
    fn parse(record: &Record, packet_type: PacketType) -> Option<Self> {
        let framing = record.packet().filter(|_| record.size > 0)?;
        let content = packet_content(record);
        let header = PacketHeader::parse(&content, framing.packed, &mut LayerTrace::default())?;
        if header.packet_type != packet_type {
            return None;
        }
        let data = Json::parse(header.data.clone()).unwrap_or_else(|_| JsonRef::NULL.into());
        Some(Self { content, header, data })
    }
}

/// Returns the raw bytes of `record` with another body, and updates the lengths of its attachments.
/// The body of an event or an ack is its array of arguments.
pub(in crate::decode) fn encode_packet(record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
    let error = |why: &str| DecodeError::new(Layer::Json, why);
    let has_arguments = matches!(record.kind, Kind::Event | Kind::Ack);
    if has_arguments && body.node().json_type() != JsonType::Array {
        return Err(error("a packet's body must be an array of arguments"));
    }
    let name = if has_arguments { record.kind.as_str() } else { record.name.as_str() };
    let packet_type = PacketType::from_name(name).ok_or_else(|| error(&format!("no packet is called {name}")))?;

    let original = OriginalPacket::parse(record, packet_type);
    let original = original.as_ref();
    let Transport::SocketIo(framing) = &mut record.transport else { return Err(error("it is no packet")) };
    let data = match record.kind {
        Kind::Event => with_event_name(body, record.event.as_deref(), original),
        _ => body.clone(),
    };

    let Some(socket_type) = packet_type.socket_number() else {
        return Ok([vec![packet_type.engine_digit()], encode_data(&data, original)?].concat());
    };
    if framing.packed {
        let map = encode_msgpack(framing, socket_type, data, original, msgpack::Style::from_layers(&record.layers));
        framing.attachments.clear();
        return Ok(binary_placeholders::wrap_message(&map, framing));
    }

    let (data, attachments) = if has_arguments {
        binary_placeholders::extract_attachments(&data, original.map_or(JsonRef::NULL, |old| old.data.node()))
    } else {
        (data, Vec::new())
    };
    let mut raw = encode_header(framing, socket_type, attachments.len(), original);
    let text = encode_data(&data, original)?;
    // A namespace with no data after it may have been sent without its comma.
    if !text.is_empty() && raw.contains(&b'/') && !raw.contains(&b',') {
        raw.push(b',');
    }
    raw.extend(text);

    framing.attachments.clear();
    for attachment in attachments {
        let message = binary_placeholders::wrap_message(&attachment, framing);
        framing.attachments.push(message.len() as u32);
        raw.extend(message);
    }
    Ok(raw)
}

/// Returns the raw bytes of `record` as a packet whose only argument is `attachment`.
pub(in crate::decode) fn encode_packet_with_attachment(
    record: &mut Record,
    attachment: &[u8],
) -> Result<Vec<u8>, DecodeError> {
    if record.packet().is_none_or(|framing| framing.packed || framing.attachments.len() != 1) {
        return encode_packet(record, &Json::array([Json::binary(attachment)]));
    }

    // The attachment takes the place of an empty one, which spares it a trip through base64 and JSON.
    let mut raw = encode_packet(record, &Json::array([Json::binary(&[])]))?;
    if let Transport::SocketIo(framing) = &mut record.transport
        && let [empty_message_length] = framing.attachments[..]
    {
        let message = binary_placeholders::wrap_message(attachment, framing);
        framing.attachments[0] = message.len() as u32;
        raw.truncate(raw.len() - empty_message_length as usize);
        raw.extend(message);
        return Ok(raw);
    }
    Err(DecodeError::new(Layer::Json, "the packet has no place for its attachment"))
}

/// Returns an event's data: its name, and then its arguments. A name that was sent as a number stays one.
fn with_event_name(arguments: &Json, name: Option<&str>, original: Option<&OriginalPacket>) -> Json {
    if name.is_none() && original.is_some_and(|old| old.data.as_str() == "[]") {
        return arguments.clone();
    }

    let mut name_json = Json::from_serialize(&name);
    if let Some(old_name) = original.and_then(|old| old.data.node().items().next())
        && old_name.json_type() != JsonType::String
        && let Some(parsed) = name.and_then(|name| Json::parse(name.to_owned()).ok())
        && parsed.node().json_type() == old_name.json_type()
    {
        name_json = parsed;
    }

    let mut editor = JsonEditor::new(arguments.node());
    editor.prepend_item(arguments.node(), &name_json);
    editor.finish().unwrap_or_else(|| arguments.clone())
}

/// Encodes all of a text packet that comes before its data.
fn encode_header(
    framing: &PacketFraming,
    socket_type: usize,
    attachments: usize,
    original: Option<&OriginalPacket>,
) -> Vec<u8> {
    if let Some(OriginalPacket { content, header, .. }) = original
        && header.namespace == framing.namespace
        && header.ack_id == framing.ack_id
        && header.attachments == attachments
    {
        return content[..content.len() - header.data.len()].to_vec();
    }

    let mut text = match attachments {
        0 => format!("4{socket_type}"),
        count => format!("4{}{count}-", socket_type + BINARY_TYPE_OFFSET),
    };
    if let Some(namespace) = &framing.namespace {
        text.push_str(namespace);
        text.push(',');
    }
    if let Some(ack_id) = framing.ack_id {
        text.push_str(&ack_id.to_string());
    }
    text.into_bytes()
}

/// Encodes a text packet's data. Data that is no array or object is shown as the text that it was sent as, so it is
/// encoded as plain text.
fn encode_data(data: &Json, original: Option<&OriginalPacket>) -> Result<Vec<u8>, DecodeError> {
    let old = original.map_or(&[][..], |old| &old.header.data);
    let is_json = data.node().is_container() && !data.as_str().starts_with(r#"{"$bin":"#);
    if is_json {
        return Ok(json_rewrite::rewrite(str::from_utf8(old).unwrap_or_default(), data).into_bytes());
    }
    plain::rewrite(old, plain::UTF8_TEXT, data, &[])
}

/// Encodes the map of `socket.io-msgpack-parser`, with the original's keys in their order.
fn encode_msgpack(
    framing: &PacketFraming,
    socket_type: usize,
    data: Json,
    original: Option<&OriginalPacket>,
    style: msgpack::Style,
) -> Vec<u8> {
    let old_bytes = original.map_or(&[][..], |old| &old.content);
    let old_map = msgpack::decode(old_bytes, &mut LayerTrace::default()).unwrap_or_else(|_| JsonRef::NULL.into());
    let mut changes = changed_members(framing, socket_type, data, original);

    let mut members = Vec::new();
    // Of a repeated key, the record shows only the first value.
    let mut shown_keys = vec!["type", "nsp", "data", "id"];
    for (key, old) in old_map.node().entries() {
        let is_shown = shown_keys.contains(&&*key);
        shown_keys.retain(|shown| *shown != key);
        if let Some(position) = changes.iter().position(|(changed, _)| *changed == key) {
            let (_, new) = changes.remove(position);
            if new.node() != JsonRef::NULL {
                members.push((key, new));
            }
        } else if is_shown || holds_only_flags(old) {
            members.push((key, old.into()));
        }
    }
    for (key, new) in changes {
        if new.node() != JsonRef::NULL {
            members.push((key.into(), new));
        }
    }

    msgpack::rewrite(old_bytes, Json::object(members).node(), style)
}

/// Returns the keys of a msgpack packet that differ from the original's, with their new values. `null` removes a key.
fn changed_members(
    framing: &PacketFraming,
    socket_type: usize,
    data: Json,
    original: Option<&OriginalPacket>,
) -> Vec<(&'static str, Json)> {
    // As in a text packet, data that is no container is shown as its JSON text.
    let data = data.node().as_str().and_then(|text| Json::parse(text.into_owned()).ok()).unwrap_or(data);

    let mut changes = Vec::new();
    if original.is_none() {
        changes.push(("type", Json::from_serialize(&socket_type)));
    }
    if original.is_none_or(|old| old.header.namespace != framing.namespace) {
        changes.push(("nsp", Json::from_serialize(framing.namespace.as_deref().unwrap_or(MAIN_NAMESPACE))));
    }
    if original.is_none_or(|old| old.data != data) {
        changes.push(("data", data));
    }
    if original.is_none_or(|old| old.header.ack_id != framing.ack_id) {
        changes.push(("id", Json::from_serialize(&framing.ack_id)));
    }
    changes
}

/// Whether a value is like `{"compress": true}`. A key of the map that the record does not show is kept only then,
/// since the scrubber has not seen it.
fn holds_only_flags(value: JsonRef) -> bool {
    let is_flag =
        |value: JsonRef| matches!(value.json_type(), JsonType::Bool | JsonType::Null) || value.text() == UNDEFINED;
    is_flag(value) || (value.json_type() == JsonType::Object && value.entries().all(|(_, inner)| is_flag(inner)))
}
