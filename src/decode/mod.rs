//! Decodes wire messages to records, and encodes edited bodies back to wire bytes. It does no I/O and reads no clock.
//!
//! Decoding has two stages. The [`Decoder`] turns a connection's wire events into records that hold raw payloads, and
//! pairs each response with its request. The [`Interpreter`] then decodes one such record's payload, and fills in its
//! protocol, name and body. Decoding stored records again runs the second stage only.

mod autodetect;
mod codec;
mod connection;
mod decoder;
mod encode;
mod error;
mod frame_header;
mod framing;
mod game;
mod grpc;
mod grpc_body;
mod http_pairing;
mod interpreter;
mod keystream;
pub mod layers;
mod multiplexed;
mod partial_message;
mod recent_map;
mod record_emitter;
pub mod socketio;
mod stream_cipher;
mod tcp_connections;

pub use codec::{Codec, DecodeContext, Payload, SessionDecoder};
pub use decoder::Decoder;
pub use encode::{ToJson, content_type, encode_again, original_payload};
pub use error::DecodeError;
pub use frame_header::{HeaderField, HeaderLayout};
pub use framing::{FrameBoundary, FrameChunk, FrameFormat, FrameSplitter};
pub use game::{Game, Games, Selection};
pub use interpreter::Interpreter;
pub use keystream::Rc4Keystream;
pub use recent_map::RecentMap;
pub use stream_cipher::{ConnectionCiphers, PlainFrame, StreamCipher};
