//! HTTP/2: reads a connection's frames, follows its streams, and writes frames.
//!
//! A `FrameReader` turns one direction's bytes into [`Frame`]s, and the [`StreamTable`] turns those into the same
//! events that HTTP/1 gives.

mod error_code;
mod frame;
mod frame_reader;
mod frame_writer;
mod header_block;
mod hpack;
mod parser;
mod streams;

pub use error_code::ErrorCode;
pub use frame::{DEFAULT_WINDOW, Frame, MAX_WINDOW, PREFACE, is_preface, may_start_settings, starts_with_settings};
pub use frame_writer::{FrameWriter, MAX_PAYLOAD_BYTES};
pub use header_block::HeaderBlock;
pub use parser::Http2Parser;
pub use streams::{StreamSummary, StreamTable};

/// The name of HTTP/2 in ALPN.
pub const ALPN: &[u8] = b"h2";
