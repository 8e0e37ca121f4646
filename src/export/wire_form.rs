//! The `wire` of a fixture's message, both ways.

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

/// A message's bytes as they travelled, and what is needed to read them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WireForm {
    transport: WireTransport,
    /// Encoded from the body, because the real bytes were never recorded.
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
    WebSocket,
    Polling,
    Tcp,
}

/// A WebSocket message: text as it is, and all else as base64.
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
    fn of(opcode: Opcode, payload: &[u8]) -> Self {
        match (opcode, str::from_utf8(payload)) {
            (Opcode::Text, Ok(text)) => Self::Text(text.into()),
            (Opcode::Text | Opcode::Binary, _) => Self::Binary(to_base64(payload)),
            (Opcode::Close, _) => Self::Close(to_base64(payload)),
            (Opcode::Ping, _) => Self::Ping(to_base64(payload)),
            (Opcode::Pong, _) => Self::Pong(to_base64(payload)),
        }
    }

    fn message(&self) -> Option<(Opcode, Vec<u8>)> {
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
    pub(super) fn of(record: &Record, games: &Games) -> Option<Self> {
        let (key, base64) = (record.key.clone(), || Some(to_base64(&record.raw)));
        let frames = socketio::to_messages(record)
            .iter()
            .map(|message| WireMessage::of(message.opcode, &message.payload))
            .collect();
        Some(match &record.transport {
            Transport::None => return None,
            Transport::Decoded => return Self::made_up(record, games),
            Transport::Http => {
                let start_line = record.http.as_ref().map(|http| text::escape_non_utf8(http.start_line()).into());
                Self { key, start_line, base64: base64(), ..Self::default() }
            }
            Transport::Tcp => Self { transport: WireTransport::Tcp, key, base64: base64(), ..Self::default() },
            Transport::WebSocket(_) => Self { transport: WireTransport::WebSocket, key, frames, ..Self::default() },
            Transport::SocketIo(packet) => {
                let transport = if packet.polled { WireTransport::Polling } else { WireTransport::WebSocket };
                let engine_io = Some(if packet.engine == EngineIoVersion::V3 { 3 } else { 4 });
                Self { transport, key, engine_io, frames, ..Self::default() }
            }
        })
    }

    fn made_up(record: &Record, games: &Games) -> Option<Self> {
        let game =
            games.of(record).filter(|_| record.http.is_some() && record.node().json_type() == JsonType::Object)?;
        let key = Some(game.extension::<Secrets>()?.hooks.spare_key?.to_owned());
        let raw = game.codec().encode(&mut Record { key: key.clone(), ..record.clone() }, record.body.json()?).ok()?;
        Some(Self { made_up: true, key, base64: Some(to_base64(&raw)), ..Self::default() })
    }

    /// Gives a record these bytes. `packet` has what the message itself says of its framing.
    pub fn restore(self, record: &mut Record, packet: PacketFraming) -> Option<()> {
        if let (Some(http), Some(line)) = (&mut record.http, &self.start_line) {
            // Where they agree, the head's own line is the better one, since it may have bytes that are not UTF-8.
            if !line.contains(['\r', '\n']) && *line != text::escape_non_utf8(http.start_line()) {
                http.head = [line.as_bytes(), &http.head[http.start_line().len()..]].concat().into();
            }
        }
        let frames: Vec<(Opcode, Vec<u8>)> = self.frames.iter().map(WireMessage::message).collect::<Option<_>>()?;
        let is_base64 = |(opcode, bytes): &(Opcode, Vec<u8>)| *opcode == Opcode::Text && bytes.starts_with(b"b");
        record.transport = match (self.transport, self.engine_io) {
            (WireTransport::Http, _) => record.http.as_ref().map(|_| Transport::Http)?,
            (WireTransport::Tcp, _) => Transport::Tcp,
            (_, None) => Transport::WebSocket(frames.first()?.0),
            (transport, Some(version)) => Transport::SocketIo(PacketFraming {
                engine: if version == 3 { EngineIoVersion::V3 } else { EngineIoVersion::V4 },
                packed: frames.first()?.0 == Opcode::Binary || is_base64(frames.first()?),
                base64: frames.iter().any(is_base64),
                attachments: frames[1..].iter().map(|(_, bytes)| bytes.len() as u32).collect(),
                polled: transport == WireTransport::Polling,
                ..packet
            }),
        };
        record.set_raw(match self.base64 {
            Some(base64) => from_base64(base64.as_bytes()).ok()?.into(),
            None => frames.into_iter().flat_map(|(_, bytes)| bytes).collect(),
        });
        record.key = self.key;
        Some(())
    }
}
