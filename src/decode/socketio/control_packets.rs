//! Builds the packets that a client or a server sends of its own accord, and that no recording supplies.

use serde_json::{Value, json};

use super::{handshake::Handshake, packet::PacketType};
use crate::{
    model::{Body, Dir, EngineIoVersion, Json, Kind, Opcode, PacketFraming, Protocol, Record, Transport},
    wire::WebSocketMessage,
};

/// An Engine.IO packet that manages the session and carries nothing of the application's.
#[derive(Clone, Debug, PartialEq)]
pub enum ControlPacket {
    Open(Handshake),
    Close,
    Ping,
    /// The answer to a ping, with the data that it echoes.
    Pong(String),
    /// Ends a poll without saying anything.
    Noop,
}

impl ControlPacket {
    /// Encodes the packet as a WebSocket text message, which is also what a polling body is built from.
    pub fn to_message(&self) -> WebSocketMessage {
        let (packet_type, data) = match self {
            Self::Open(handshake) => (PacketType::Open, handshake.as_json().as_str()),
            Self::Close => (PacketType::Close, ""),
            Self::Ping => (PacketType::Ping, ""),
            Self::Pong(data) => (PacketType::Pong, data.as_str()),
            Self::Noop => (PacketType::Noop, ""),
        };
        WebSocketMessage::new(Opcode::Text, [&[packet_type.engine_digit()], data.as_bytes()].concat())
    }
}

/// Returns the server's connect packet, not yet encoded, that admits a client to the namespace of `framing`.
/// Only version 4 sends `socket_id`.
pub fn connect_reply(framing: &PacketFraming, socket_id: &str) -> Record {
    let data = match framing.engine {
        EngineIoVersion::V3 => Value::Null,
        EngineIoVersion::V4 => json!({"sid": socket_id}),
    };
    server_record(Kind::Control, PacketType::Connect.name(), framing, &data)
}

/// Returns the server's ack, not yet encoded, of a client's event. Returns `None` if `event` is no packet.
pub fn ack_record(event: &Record, arguments: &Value) -> Option<Record> {
    Some(server_record(Kind::Ack, &event.name, event.packet()?, arguments))
}

fn server_record(kind: Kind, name: &str, framing: &PacketFraming, body: &Value) -> Record {
    Record {
        dir: Dir::Down,
        kind,
        name: name.into(),
        protocol: Protocol::SOCKETIO,
        transport: Transport::SocketIo(framing.clone()),
        body: Body::Json(Json::from_serialize(body)),
        ..Record::default()
    }
}
