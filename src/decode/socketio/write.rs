//! Writes a Socket.IO packet with a new body. What the body has not changed is kept from the packet that it replaces.

use bytes::Bytes;

use super::{ENGINE_TYPES, PacketHeader, SOCKET_TYPES, binary, first_message};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, json, msgpack, plain},
    },
    model::{Json, JsonRef, JsonType, Kind, Layer, PacketFraming, Record, Transport},
};

/// How the msgpack parser writes JavaScript's `undefined`.
const UNDEFINED: &str = r#"{"$ext":[0,"AA=="]}"#;

/// The packet that is being replaced.
struct Original {
    message: Bytes,
    header: PacketHeader,
    /// `null` where it has no data, or none that is JSON.
    data: Json,
}

impl Original {
    /// `None` where the record has no bytes of its own, or those of another type of packet.
    fn of(record: &Record, name: &str) -> Option<Self> {
        let packet = record.packet().filter(|_| record.size > 0)?;
        let message = first_message(record);
        let header = match packet.packed {
            true => PacketHeader::of_packed(&message, &mut LayerTrace::default())?,
            false => PacketHeader::of_text(&message)?,
        };
        let data = Json::parse(header.data.clone()).unwrap_or_else(|_| JsonRef::NULL.into());
        (header.name == name).then_some(Self { message, header, data })
    }
}

/// The raw form of `record` with another body: for an event or ack, its array of arguments.
pub(in crate::decode) fn write(record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
    let name = match record.kind {
        Kind::Event | Kind::Ack if body.node().json_type() != JsonType::Array => {
            return Err(DecodeError::new(Layer::Json, "a packet's body must be an array of arguments"));
        }
        Kind::Event | Kind::Ack => record.kind.as_str(),
        _ => record.name.as_str(),
    };
    let original = Original::of(record, name);
    let original = original.as_ref();
    let Transport::SocketIo(packet) = &mut record.transport else {
        return Err(DecodeError::new(Layer::Json, "it is no packet"));
    };
    let data = match record.kind {
        Kind::Event => with_event_name(body, record.event.as_deref(), original),
        _ => body.clone(),
    };

    let number = |types: [&str; 7]| types.iter().position(|found| *found == name);
    let Some(socket_type) = number(SOCKET_TYPES) else {
        let engine_type =
            number(ENGINE_TYPES).ok_or_else(|| DecodeError::new(Layer::Json, format!("no packet is called {name}")))?;
        return Ok([engine_type.to_string().into_bytes(), data_text(&data, original)?].concat());
    };
    if packet.packed {
        let map = write_packed(packet, socket_type, data, original, msgpack::Style::from_layers(&record.layers));
        packet.attachments.clear();
        return Ok(binary::message(&map, packet));
    }
    let (data, attachments) = match record.kind {
        Kind::Event | Kind::Ack => binary::separate(&data, original.map_or(JsonRef::NULL, |old| old.data.node())),
        _ => (data, Vec::new()),
    };
    let mut raw = header_text(packet, socket_type, attachments.len(), original);
    let text = data_text(&data, original)?;
    // A namespace with no data after it may have been sent without its comma.
    if !text.is_empty() && raw.contains(&b'/') && !raw.contains(&b',') {
        raw.push(b',');
    }
    raw.extend(text);
    packet.attachments.clear();
    for attachment in attachments {
        let message = binary::message(&attachment, packet);
        packet.attachments.push(message.len() as u32);
        raw.extend(message);
    }
    Ok(raw)
}

/// An event's data: its name, and then its arguments. A name that was sent as a number stays one.
fn with_event_name(arguments: &Json, name: Option<&str>, original: Option<&Original>) -> Json {
    let old_name = original.and_then(|old| old.data.node().items().next());
    let typed = name.and_then(|name| Json::parse(name.to_owned()).ok()).filter(|typed| {
        old_name.is_some_and(|old| old.json_type() != JsonType::String && old.json_type() == typed.node().json_type())
    });
    let name = match typed {
        Some(typed) => typed,
        None if name.is_none() && original.is_some_and(|old| old.data.as_str() == "[]") => return arguments.clone(),
        None => Json::from_serialize(&name),
    };
    let rest = &arguments.as_str()[1..];
    Json::from_compact_unchecked(format!("[{name}{}{rest}", if rest == "]" { "" } else { "," }))
}

/// All of a text packet before its data.
fn header_text(packet: &PacketFraming, socket_type: usize, attachments: usize, original: Option<&Original>) -> Vec<u8> {
    if let Some(Original { message, header, .. }) = original
        && (&header.namespace, header.ack_id, header.attachments) == (&packet.namespace, packet.ack_id, attachments)
    {
        return message[..message.len() - header.data.len()].to_vec();
    }
    let mut text = match attachments {
        0 => format!("4{socket_type}"),
        count => format!("4{}{count}-", socket_type + 3),
    };
    text.extend(packet.namespace.as_ref().map(|namespace| format!("{namespace},")));
    text.extend(packet.ack_id.map(|id| id.to_string()));
    text.into_bytes()
}

/// A control packet's data that is no array or object is shown as the text that it was sent as, and written so.
fn data_text(data: &Json, original: Option<&Original>) -> Result<Vec<u8>, DecodeError> {
    let old = original.map_or(&[][..], |old| &old.header.data);
    let is_json = data.node().is_container() && !data.as_str().starts_with(r#"{"$bin":"#);
    if is_json {
        return Ok(json::rewrite(str::from_utf8(old).unwrap_or_default(), data).into_bytes());
    }
    plain::rewrite(old, plain::UTF8_TEXT, data, &[])
}

/// The map of `socket.io-msgpack-parser`, with the original's keys in their order.
fn write_packed(
    packet: &PacketFraming,
    socket_type: usize,
    data: Json,
    original: Option<&Original>,
    style: msgpack::Style,
) -> Vec<u8> {
    let old_bytes = original.map_or(&[][..], |old| &old.message);
    let old_map = msgpack::decode(old_bytes, &mut LayerTrace::default()).unwrap_or_else(|_| JsonRef::NULL.into());
    // As in a text packet, data that is no container is shown as its JSON text.
    let data = data.node().as_str().and_then(|text| Json::parse(text.into_owned()).ok()).unwrap_or(data);

    let mut changes = Vec::new();
    if original.is_none() {
        changes.push(("type", Json::from_serialize(&socket_type)));
    }
    if original.is_none_or(|old| old.header.namespace != packet.namespace) {
        changes.push(("nsp", Json::from_serialize(packet.namespace.as_deref().unwrap_or("/"))));
    }
    if original.is_none_or(|old| old.data != data) {
        changes.push(("data", data));
    }
    if original.is_none_or(|old| old.header.ack_id != packet.ack_id) {
        changes.push(("id", Json::from_serialize(&packet.ack_id)));
    }

    // Of a repeated key, the record shows only the first value.
    let mut shown_keys = vec!["type", "nsp", "data", "id"];
    let mut entries = Vec::new();
    for (key, value) in old_map.node().entries() {
        let is_shown = shown_keys.contains(&&*key);
        shown_keys.retain(|shown| *shown != key);
        if let Some(position) = changes.iter().position(|(changed, _)| *changed == key) {
            let (_, new) = changes.remove(position);
            entries.extend((new.node() != JsonRef::NULL).then(|| format!("{}:{new}", Json::from_serialize(&key))));
        } else if is_shown || holds_only_flags(value) {
            entries.push(format!("{}:{}", Json::from_serialize(&key), value.text()));
        }
    }
    for (key, new) in changes.into_iter().filter(|(_, new)| new.node() != JsonRef::NULL) {
        entries.push(format!("{}:{new}", Json::from_serialize(key)));
    }
    msgpack::rewrite(old_bytes, Json::from_compact_unchecked(format!("{{{}}}", entries.join(","))).node(), style)
}

/// Whether a value is like `{"compress": true}`. A key of the map that the record does not show is kept only then,
/// since the scrubber has not seen it.
fn holds_only_flags(value: JsonRef) -> bool {
    let is_flag =
        |value: JsonRef| matches!(value.json_type(), JsonType::Bool | JsonType::Null) || value.text() == UNDEFINED;
    is_flag(value) || (value.json_type() == JsonType::Object && value.entries().all(|(_, inner)| is_flag(inner)))
}
