//! The types of Engine.IO and Socket.IO packets, and the parser of a packet's header.
//!
//! A Socket.IO packet is `4<type>[<attachments>-][<namespace>,][<ack id>][<JSON>]`, or a msgpack map under
//! `socket.io-msgpack-parser`. Any other Engine.IO packet is `<type>[<data>]`.

use bytes::Bytes;

use crate::{
    decode::layers::{LayerTrace, msgpack},
    model::{JsonRef, Kind, Record},
};

/// The byte with which Engine.IO 3 starts a binary message: the number of [`PacketType::Message`].
pub(super) const BINARY_MESSAGE_PREFIX: u8 = 4;

/// The name of the namespace that a packet is in when it names none.
pub(super) const MAIN_NAMESPACE: &str = "/";

/// What is added to the number of an event or an ack that has attachments.
pub(super) const BINARY_TYPE_OFFSET: usize = 3;

/// An Engine.IO packet type or, inside an Engine.IO message, a Socket.IO packet type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketType {
    Open,
    Close,
    Ping,
    Pong,
    /// An Engine.IO message that holds no Socket.IO packet.
    Message,
    Upgrade,
    Noop,
    Connect,
    Disconnect,
    Event,
    Ack,
    ConnectError,
}

/// Engine.IO's packet types, by their numbers.
const ENGINE_TYPES: [PacketType; 7] = {
    use PacketType::*;
    [Open, Close, Ping, Pong, Message, Upgrade, Noop]
};

/// Socket.IO's packet types, by their numbers. The last two are an event and an ack with attachments.
const SOCKET_TYPES: [PacketType; 7] = {
    use PacketType::*;
    [Connect, Disconnect, Event, Ack, ConnectError, Event, Ack]
};

impl PacketType {
    /// Returns the type of a control record, or `None` for any other record.
    ///
    /// WebSocket's Close, Ping and Pong frames count as the packets of those names.
    pub fn of_control(record: &Record) -> Option<Self> {
        if record.kind == Kind::Control { Self::from_name(&record.name) } else { None }
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        ENGINE_TYPES.into_iter().chain(SOCKET_TYPES).find(|packet_type| packet_type.name() == name)
    }

    /// Returns the name that a record of this type has, unless it is named after its event.
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Close => "close",
            Self::Ping => "ping",
            Self::Pong => "pong",
            Self::Message => "message",
            Self::Upgrade => "upgrade",
            Self::Noop => "noop",
            Self::Connect => "connect",
            Self::Disconnect => "disconnect",
            Self::Event => "event",
            Self::Ack => "ack",
            Self::ConnectError => "connect_error",
        }
    }

    /// Whether packets of this type only keep the connection alive.
    pub fn is_heartbeat(self) -> bool {
        matches!(self, Self::Ping | Self::Pong | Self::Noop)
    }

    pub(super) fn record_kind(self) -> Kind {
        match self {
            Self::Event => Kind::Event,
            Self::Ack => Kind::Ack,
            Self::Message => Kind::Message,
            _ => Kind::Control,
        }
    }

    /// Returns the digit that starts the text of a packet of this type. Socket.IO's packets are Engine.IO messages.
    pub(super) fn engine_digit(self) -> u8 {
        let number = ENGINE_TYPES.iter().position(|&engine_type| engine_type == self);
        b'0' + number.map_or(BINARY_MESSAGE_PREFIX, |number| number as u8)
    }

    /// Returns Socket.IO's number for this type without attachments, or `None` if the type is Engine.IO's.
    pub(super) fn socket_number(self) -> Option<usize> {
        SOCKET_TYPES.iter().position(|&socket_type| socket_type == self)
    }
}

/// Whether a control record with this name only keeps the connection alive.
pub fn is_heartbeat(name: &str) -> bool {
    PacketType::from_name(name).is_some_and(PacketType::is_heartbeat)
}

/// A packet's parsed header, and its data, which is not parsed yet.
pub(super) struct PacketHeader {
    pub(super) packet_type: PacketType,
    /// How many binary messages follow the packet and belong to it.
    pub(super) attachments: usize,
    /// `None` is the main namespace.
    pub(super) namespace: Option<String>,
    pub(super) ack_id: Option<u64>,
    pub(super) data: Bytes,
}

impl PacketHeader {
    /// Parses a packet that is a msgpack map if `is_msgpack` is true, and text otherwise.
    pub(super) fn parse(message: &Bytes, is_msgpack: bool, trace: &mut LayerTrace) -> Option<Self> {
        if is_msgpack { Self::parse_msgpack(message, trace) } else { Self::parse_text(message) }
    }

    /// Parses a text packet. Returns `None` if the text is no Engine.IO packet, or its header is malformed.
    pub(super) fn parse_text(text: &Bytes) -> Option<Self> {
        let engine_type = type_of_digit(&ENGINE_TYPES, text.first())?;
        if engine_type == PacketType::Message
            && let Some(socket_type) = type_of_digit(&SOCKET_TYPES, text.get(1))
        {
            return Self::parse_socket_text(socket_type, text);
        }
        Some(Self { packet_type: engine_type, attachments: 0, namespace: None, ack_id: None, data: text.slice(1..) })
    }

    /// Parses what follows the two type digits of a Socket.IO packet.
    fn parse_socket_text(packet_type: PacketType, text: &Bytes) -> Option<Self> {
        let has_attachments = matches!(text[1], b'5' | b'6');
        let mut rest = &text[2..];

        let mut attachments = 0;
        if has_attachments {
            attachments = take_number(&mut rest)? as usize;
            rest = rest.strip_prefix(b"-")?;
        }

        let mut namespace = None;
        if rest.starts_with(b"/") {
            let end = memchr::memchr(b',', rest).unwrap_or(rest.len());
            let name = str::from_utf8(&rest[..end]).ok()?;
            if name != MAIN_NAMESPACE {
                namespace = Some(name.to_owned());
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }

        let ack_id = take_number(&mut rest);
        Some(Self { packet_type, attachments, namespace, ack_id, data: text.slice_ref(rest) })
    }

    /// Parses a packet of `socket.io-msgpack-parser`. Its data is returned as JSON text.
    fn parse_msgpack(message: &[u8], trace: &mut LayerTrace) -> Option<Self> {
        // No msgpack map starts with Engine.IO 3's prefix, so the version need not be known.
        let map = message.strip_prefix(&[BINARY_MESSAGE_PREFIX]).unwrap_or(message);
        let json = msgpack::decode(map, trace).ok()?;
        let packet = json.node();

        let type_number = usize::try_from(packet.get("type")?.as_integer()?).ok()?;
        let namespace = packet.get("nsp").and_then(JsonRef::as_str).filter(|name| name != MAIN_NAMESPACE);
        let data = match packet.get("data") {
            Some(data) => json.as_bytes().slice_ref(data.text().as_bytes()),
            None => Bytes::new(),
        };
        Some(Self {
            packet_type: *SOCKET_TYPES.get(type_number)?,
            attachments: 0,
            namespace: namespace.map(Into::into),
            ack_id: packet.get("id").and_then(|id| id.text().parse().ok()),
            data,
        })
    }
}

fn type_of_digit(types: &[PacketType], digit: Option<&u8>) -> Option<PacketType> {
    let number = digit?.checked_sub(b'0')?;
    types.get(usize::from(number)).copied()
}

/// Removes a decimal number from the start of `text`. Returns `None`, and removes nothing, if none is there.
fn take_number(text: &mut &[u8]) -> Option<u64> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = text.split_at(length);
    let number = str::from_utf8(digits).ok()?.parse().ok()?;
    *text = rest;
    Some(number)
}
