//! How a record's payload travelled: as an HTTP body, a gRPC or WebSocket message, a Socket.IO packet or TCP bytes.

use serde::{Deserialize, Serialize};

/// What a record's `raw` bytes are, and so how to decode them again.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Transport {
    /// No payload: a failed connection, a tunnel, a remark.
    #[default]
    None,
    /// An HTTP body without its chunk framing.
    Http,
    /// A gRPC message with its five-byte prefix. The record's `http` is the head of the body that carried it.
    Grpc,
    /// A WebSocket message, with its fragments joined, unmasked and inflated.
    WebSocket(Opcode),
    /// A Socket.IO packet and then its attachments, each as its WebSocket message.
    SocketIo(PacketFraming),
    /// One frame of a game's TCP protocol, or else the bytes of one read.
    Tcp,
    /// Another tool decoded the message, and its wire bytes are gone. `raw` is that tool's row, if anything.
    Decoded,
}

/// The type of a WebSocket message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Opcode {
    Text,
    Binary,
    Close,
    Ping,
    Pong,
}

/// How an Engine.IO packet was framed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PacketFraming {
    pub engine: EngineIoVersion,
    /// Whether the packet is one binary message of `socket.io-msgpack-parser`, in place of text and attachments.
    pub packed: bool,
    /// The Socket.IO namespace. `None` is the main one.
    pub namespace: Option<String>,
    /// The number that ties an event to its ack.
    pub ack_id: Option<u64>,
    /// The length of each attachment at the end of `raw`.
    pub attachments: Vec<u32>,
    /// Whether the packet came by long polling, in an HTTP body that is a record too.
    pub polled: bool,
    /// Whether its binary messages crossed a WebSocket as text: `b`, and then base64.
    pub base64: bool,
}

/// The version of the Engine.IO protocol that a connection speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineIoVersion {
    /// Used by Socket.IO 2. A binary message starts with `04`.
    #[default]
    V3,
    /// Used by Socket.IO 3 and later.
    V4,
}
