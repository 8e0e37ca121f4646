//! Converts between a record's wire bytes and the `wire` object of a fixture's message.

use serde::{Deserialize, Serialize};

use crate::{
    decode::{
        Games,
        layers::{from_base64, to_base64},
        socketio,
    },
    model::{EngineIoVersion, JsonType, Opcode, PacketFraming, Record, Transport, text},
    scrub::Secrets,
};

/// A message's bytes as they were sent, and what is needed to decode them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WireForm {
    transport: WireTransport,
    /// Whether the bytes were encoded from the body, because the real bytes were never recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub made_up: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_line: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_io: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    frames: Vec<WireMessage>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireTransport {
    #[default]
    Http,
    Grpc,
    WebSocket,
    Polling,
    Tcp,
}

/// A WebSocket message or an Engine.IO packet. Text is held as it is, and all else as base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireMessage {
    Text(String),
    Binary(String),
    Close(String),
    Ping(String),
    Pong(String),
}

impl WireMessage {
    fn new(opcode: Opcode, payload: &[u8]) -> Self {
        match (opcode, str::from_utf8(payload)) {
            (Opcode::Text, Ok(text)) => Self::Text(text.into()),
            (Opcode::Text | Opcode::Binary, _) => Self::Binary(to_base64(payload)),
            (Opcode::Close, _) => Self::Close(to_base64(payload)),
            (Opcode::Ping, _) => Self::Ping(to_base64(payload)),
            (Opcode::Pong, _) => Self::Pong(to_base64(payload)),
        }
    }

    /// Returns the opcode and the payload, or `None` if the base64 is invalid.
    fn decode(&self) -> Option<(Opcode, Vec<u8>)> {
        let (opcode, base64) = match self {
            Self::Text(text) => return Some((Opcode::Text, text.clone().into())),
            Self::Binary(base64) => (Opcode::Binary, base64),
            Self::Close(base64) => (Opcode::Close, base64),
            Self::Ping(base64) => (Opcode::Ping, base64),
            Self::Pong(base64) => (Opcode::Pong, base64),
        };
        Some((opcode, from_base64(base64.as_bytes()).ok()?))
    }
}

impl WireForm {
    /// Returns `None` if the record has no wire bytes, and none can be made up.
    pub(super) fn from_record(record: &Record, games: &Games) -> Option<Self> {
        let mut wire = Self { key: record.key.clone(), ..Self::default() };
        match &record.transport {
            Transport::None => return None,
            Transport::Decoded => return Self::make_up(record, games),
            Transport::Http | Transport::Grpc => {
                if record.transport == Transport::Grpc {
                    wire.transport = WireTransport::Grpc;
                }
                wire.start_line = record.http.as_ref().map(|http| text::escape_non_utf8(http.start_line()).into());
                wire.base64 = Some(to_base64(&record.raw));
            }
            Transport::Tcp => {
                wire.transport = WireTransport::Tcp;
                wire.base64 = Some(to_base64(&record.raw));
            }
            Transport::WebSocket(_) => {
                wire.transport = WireTransport::WebSocket;
                wire.frames = wire_messages(record);
            }
            Transport::SocketIo(packet) => {
                wire.transport = if packet.polled { WireTransport::Polling } else { WireTransport::WebSocket };
                wire.engine_io = Some(if packet.engine == EngineIoVersion::V3 { 3 } else { 4 });
                wire.frames = wire_messages(record);
            }
        }
        Some(wire)
    }

    /// Encodes the body of an HTTP message that another tool decoded, with its game's spare key if it has one.
    fn make_up(record: &Record, games: &Games) -> Option<Self> {
        if record.http.is_none() || record.node().json_type() != JsonType::Object {
            return None;
        }
        let game = games.of(record)?;
        let key = Some(game.extension::<Secrets>()?.hooks.spare_key?.to_owned());
        let raw = game.codec().encode(&mut Record { key: key.clone(), ..record.clone() }, record.body.json()?).ok()?;
        Some(Self { made_up: true, key, base64: Some(to_base64(&raw)), ..Self::default() })
    }

    /// Gives a record these wire bytes, with their transport and key. Returns `None` if they are malformed.
    ///
    /// `packet` has what the fixture's message itself says of its Socket.IO framing.
    pub fn restore(self, record: &mut Record, packet: PacketFraming) -> Option<()> {
        // Where the two lines agree, the head's own is kept, since it may have bytes that are not UTF-8.
        if let (Some(http), Some(line)) = (&mut record.http, &self.start_line)
            && !line.contains(['\r', '\n'])
            && *line != text::escape_non_utf8(http.start_line())
        {
            http.head = [line.as_bytes(), &http.head[http.start_line().len()..]].concat().into();
        }

        let messages: Vec<(Opcode, Vec<u8>)> = self.frames.iter().map(WireMessage::decode).collect::<Option<_>>()?;
        let is_base64 = |(opcode, bytes): &(Opcode, Vec<u8>)| *opcode == Opcode::Text && bytes.starts_with(b"b");
        record.transport = match (self.transport, self.engine_io) {
            (WireTransport::Http | WireTransport::Grpc, _) if record.http.is_none() => return None,
            (WireTransport::Http, _) => Transport::Http,
            (WireTransport::Grpc, _) => Transport::Grpc,
            (WireTransport::Tcp, _) => Transport::Tcp,
            (_, None) => Transport::WebSocket(messages.first()?.0),
            (transport, Some(version)) => {
                let (first, attachments) = messages.split_first()?;
                Transport::SocketIo(PacketFraming {
                    engine: if version == 3 { EngineIoVersion::V3 } else { EngineIoVersion::V4 },
                    packed: first.0 == Opcode::Binary || is_base64(first),
                    base64: messages.iter().any(is_base64),
                    attachments: attachments.iter().map(|(_, bytes)| bytes.len() as u32).collect(),
                    polled: transport == WireTransport::Polling,
                    ..packet
                })
            }
        };

        record.set_raw(match self.base64 {
            Some(base64) => from_base64(base64.as_bytes()).ok()?.into(),
            None => messages.into_iter().flat_map(|(_, bytes)| bytes).collect(),
        });
        record.key = self.key;
        Some(())
    }
}

fn wire_messages(record: &Record) -> Vec<WireMessage> {
    socketio::to_messages(record).iter().map(|message| WireMessage::new(message.opcode, &message.payload)).collect()
}
