//! Messages to records, and values back to payloads. No I/O and no clock.
//!
//! There are two stages. The [`Decoder`] frames: it turns a connection's wire events into records that
//! hold raw payloads, and pairs them. The [`Interpreter`] reads one such record, and fills in its
//! protocol, name and body. Decoding stored records again is the second stage alone.

mod autodetect;
mod codec;
mod decoder;
mod encode;
mod error;
mod framing;
mod game;
mod interpreter;
pub mod layers;
mod partial_message;
mod recent_map;
pub mod socketio;

pub use codec::{Codec, DecodeContext, Payload, SessionDecoder};
pub use decoder::Decoder;
pub use encode::{content_type, original_payload};
pub use error::DecodeError;
pub use framing::{FrameChunk, FrameFormat, FrameSplitter};
pub use game::{Game, Games, Selection};
pub use interpreter::Interpreter;
pub use recent_map::RecentMap;
