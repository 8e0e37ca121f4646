//! One Socket.IO packet, both ways: `4<type>[<attachments>-][<namespace>,][<ack id>][<JSON>]`, or a
//! msgpack map under `socket.io-msgpack-parser`.

mod binary;
mod write;

use bytes::Bytes;

pub(super) use self::{
    binary::{binary_as_text, binary_from_text, read_base64_message},
    write::write,
};
use super::{
    DecodeContext, DecodeError, Payload,
    layers::{LayerTrace, msgpack, plain},
};
use crate::{
    model::{Body, Json, JsonRef, JsonType, Kind, Layer, Opcode, Record, Transport, Undecoded, limits},
    wire::WebSocketMessage,
};

const ENGINE_TYPES: [&str; 7] = ["open", "close", "ping", "pong", "message", "upgrade", "noop"];
const SOCKET_TYPES: [&str; 7] = ["connect", "disconnect", "event", "ack", "connect_error", "event", "ack"];

/// A packet, as far as its data.
pub(super) struct PacketHeader {
    /// One of Engine.IO's types, or within a message one of Socket.IO's.
    pub(super) name: &'static str,
    pub(super) attachments: usize,
    pub(super) namespace: Option<String>,
    pub(super) ack_id: Option<u64>,
    pub(super) data: Bytes,
}

impl PacketHeader {
    /// `None` where it is not even Engine.IO.
    pub(super) fn of_text(text: &Bytes) -> Option<Self> {
        let named =
            |types: [&'static str; 7], at: usize| types.get(usize::from(text.get(at)?.checked_sub(b'0')?)).copied();
        let mut header = Self {
            name: named(ENGINE_TYPES, 0)?,
            attachments: 0,
            namespace: None,
            ack_id: None,
            data: text.slice(1..),
        };
        let Some(name) = named(SOCKET_TYPES, 1).filter(|_| header.name == "message") else { return Some(header) };
        let mut rest = &text[2..];
        if text[1] >= b'5' {
            header.attachments = take_number(&mut rest)? as usize;
            rest = rest.strip_prefix(b"-")?;
        }
        if rest.starts_with(b"/") {
            let (namespace, after) =
                memchr::memchr(b',', rest).map_or((rest, &[][..]), |end| (&rest[..end], &rest[end + 1..]));
            (header.namespace, rest) = (Some(str::from_utf8(namespace).ok()?.to_owned()), after);
        }
        header.ack_id = take_number(&mut rest);
        header.namespace.take_if(|namespace| namespace == "/");
        Some(Self { name, data: text.slice_ref(rest), ..header })
    }

    pub(super) fn of_packed(message: &[u8], trail: &mut LayerTrace) -> Option<Self> {
        // No map starts with Engine.IO 3's `04`.
        let json = msgpack::decode(message.strip_prefix(&[4]).unwrap_or(message), trail).ok()?;
        let packet = json.node();
        Some(Self {
            name: SOCKET_TYPES.get(usize::try_from(packet.get("type")?.as_integer()?).ok()?)?,
            attachments: 0,
            namespace: packet.get("nsp").and_then(JsonRef::as_str).filter(|namespace| namespace != "/").map(Into::into),
            ack_id: packet.get("id").and_then(|id| id.text().parse().ok()),
            data: packet.get("data").map_or_else(Bytes::new, |data| json.as_bytes().slice_ref(data.text().as_bytes())),
        })
    }

    pub(super) fn kind(&self) -> Kind {
        match self.name {
            "event" => Kind::Event,
            "ack" => Kind::Ack,
            "message" => Kind::Message,
            _ => Kind::Control,
        }
    }
}

fn take_number(text: &mut &[u8]) -> Option<u64> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let number = str::from_utf8(digits).ok()?.parse().ok()?;
    *text = rest;
    Some(number)
}

/// By a control packet's name.
pub(crate) fn is_heartbeat(name: &str) -> bool {
    matches!(name, "ping" | "pong" | "noop")
}

/// How many binary messages belong to this text, if it is a packet.
pub fn attachments_after(text: &Bytes) -> usize {
    let header = PacketHeader::of_text(text).filter(|header| header.data.starts_with(b"["));
    header.map(|header| header.attachments).filter(|&count| count <= limits::MAX_ATTACHMENTS).unwrap_or_default()
}

/// The WebSocket messages that make up a record: a packet and its attachments, or one plain message.
pub fn to_messages(record: &Record) -> Vec<WebSocketMessage> {
    let packet = match &record.transport {
        Transport::SocketIo(packet) => packet,
        Transport::WebSocket(opcode) => return vec![WebSocketMessage::new(*opcode, record.raw.clone())],
        _ => return Vec::new(),
    };
    let mut raw = record.raw.clone();
    let binary = if packet.base64 { Opcode::Text } else { Opcode::Binary };
    let mut attachment =
        |&length: &u32| WebSocketMessage::new(binary, raw.split_off(raw.len().saturating_sub(length as usize)));
    let mut messages: Vec<WebSocketMessage> = packet.attachments.iter().rev().map(&mut attachment).collect();
    messages.push(WebSocketMessage::new(if packet.packed { binary } else { Opcode::Text }, raw));
    messages.reverse();
    messages
}

/// The content of each of a packet's attachments.
pub(super) fn attachments(record: &Record) -> Vec<Bytes> {
    let Some(packet) = record.packet() else { return Vec::new() };
    to_messages(record).into_iter().skip(1).map(|message| binary::content(message.payload, packet)).collect()
}

/// A packet's own message: its text, or under the msgpack parser its map.
fn first_message(record: &Record) -> Bytes {
    let first = to_messages(record).into_iter().next().map(|message| message.payload).unwrap_or_default();
    match record.packet() {
        Some(packet) if packet.packed => binary::content(first, packet),
        _ => first,
    }
}

/// Fills in a record. `offer` lets the games have an event first.
pub(super) fn read(
    record: &mut Record,
    reading: &mut DecodeContext,
    offer: impl FnOnce(&mut Record, Payload, &mut DecodeContext) -> bool,
) {
    let Some(packed) = record.packet().map(|packet| packet.packed) else { return };
    let first = first_message(record);
    let attachments = attachments(record);
    let Some(header) =
        (if packed { PacketHeader::of_packed(&first, &mut reading.trail) } else { PacketHeader::of_text(&first) })
    else {
        return record.undecoded = Some(Undecoded::Failed("it is no Socket.IO packet".into()));
    };
    if !matches!(record.kind, Kind::Event | Kind::Ack) {
        record.name = header.name.into();
        record.heartbeat = is_heartbeat(header.name);
        record.failure = (header.name == "connect_error").then(|| "connection refused by the server".into());
        record.body = match plain::decode(&header.data, "", &mut reading.trail).0 {
            Body::Bytes => Body::Json(Json::binary(&header.data)),
            body => body,
        };
        return;
    }
    let data = match Json::parse(header.data) {
        Ok(data) if data.node().json_type() == JsonType::Array => data,
        Ok(_) => return record.undecoded = DecodeError::new(Layer::Json, "the packet's data is not an array").note(),
        Err(error) => return record.undecoded = DecodeError::new(Layer::Json, error).note(),
    };
    let mut arguments = data.clone();
    if let Some(event) = data.node().items().next().filter(|_| record.kind == Kind::Event) {
        let name = event.scalar_text().unwrap_or(event.text().into());
        (record.name, record.event) = (name.to_string(), Some(name.to_string()));
        if offer(record, Payload::Event { name: &name, attachments: &attachments }, reading) {
            return;
        }
        let rest = &data.as_str()[1 + event.text().len()..];
        arguments = Json::from_compact_unchecked(["[", rest.strip_prefix(',').unwrap_or(rest)].concat());
    }
    if !attachments.is_empty() {
        arguments = binary::join(&arguments, &attachments);
    }
    if !packed {
        reading.trail.push(Layer::Json, arguments.as_bytes());
    }
    record.body = Body::Json(arguments);
}
