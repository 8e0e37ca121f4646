//! Decodes wire messages to records, and encodes edited bodies back to wire bytes. It does no I/O and reads no clock.
//!
//! Decoding has two stages. The [`Decoder`] turns a connection's wire events into records that hold raw payloads, and
//! pairs each response with its request. The [`Interpreter`] then decodes one such record's payload, and fills in its
//! protocol, name and body. Decoding stored records again runs the second stage only.

mod autodetect;
mod bounded_map;
mod decoder;
mod error;
mod game_codec_trait;
mod game_registry;
mod grpc;
mod grpc_body_splitter;
mod http2_stream_dispatch;
mod http_pairing;
pub mod layers;
mod partial_message;
mod payload_decoding;
mod rc4_keystream;
mod record_emitter;
mod reencode_record;
pub mod socketio;
mod tcp_connections;
mod tcp_frame_header;
mod tcp_framing;
mod tcp_stream_cipher;
mod wire_events_to_records;

pub use bounded_map::RecentMap;
pub use decoder::Decoder;
pub use error::DecodeError;
pub use game_codec_trait::{Codec, DecodeContext, Payload, SessionDecoder};
pub use game_registry::{Game, Games, Selection};
pub use payload_decoding::Interpreter;
pub use rc4_keystream::Rc4Keystream;
pub use reencode_record::{ToJson, content_type, encode_again, original_payload};
pub use tcp_frame_header::{HeaderField, HeaderLayout};
pub use tcp_framing::{FrameBoundary, FrameChunk, FrameFormat, FrameSplitter};
pub use tcp_stream_cipher::{ConnectionCiphers, PlainFrame, StreamCipher};
