//! Writes HTTP/2 frames. Its header blocks use no table, so they can be sent in any order.

use bytes::Bytes;

use super::{
    error_code::ErrorCode,
    frame::{SETTING_BYTES, flag, kind, setting},
    header_block,
};
use crate::model::{HttpHead, StreamId};

/// The longest payload that every peer must accept.
pub const MAX_PAYLOAD_BYTES: usize = 16_384;

/// Collects frames as the bytes to send. Flow control is the caller's job.
#[derive(Default)]
pub struct FrameWriter(Vec<u8>);

impl FrameWriter {
    /// Returns all that has been written since the last call.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }

    /// Writes bytes that are frames already, or the preface.
    pub fn raw(&mut self, wire: &[u8]) {
        self.0.extend_from_slice(wire);
    }

    pub fn head(&mut self, stream: StreamId, head: &HttpHead, ends_stream: bool) {
        self.block(kind::HEADERS, end_flag(ends_stream), stream, &header_block::encode_head(head));
    }

    /// Writes trailer lines, which end the stream.
    pub fn trailers(&mut self, stream: StreamId, lines: &[u8]) {
        self.block(kind::HEADERS, flag::END_STREAM, stream, &header_block::encode_trailers(lines));
    }

    pub fn promise(&mut self, stream: StreamId, promised: StreamId, request: &HttpHead) {
        let payload = [&promised.to_be_bytes()[..], &header_block::encode_head(request)].concat();
        self.block(kind::PUSH_PROMISE, 0, stream, &payload);
    }

    /// Writes one `DATA` frame, of at most [`MAX_PAYLOAD_BYTES`].
    pub fn data(&mut self, stream: StreamId, payload: &[u8], ends_stream: bool) {
        self.frame(kind::DATA, end_flag(ends_stream), stream, payload);
    }

    pub fn reset(&mut self, stream: StreamId, code: ErrorCode) {
        self.frame(kind::RST_STREAM, 0, stream, &code.0.to_be_bytes());
    }

    pub fn window_update(&mut self, stream: StreamId, increment: u32) {
        self.frame(kind::WINDOW_UPDATE, 0, stream, &increment.to_be_bytes());
    }

    pub fn go_away(&mut self, last_stream: StreamId, code: ErrorCode, debug_data: &[u8]) {
        self.frame(kind::GOAWAY, 0, 0, &[&last_stream.to_be_bytes(), &code.0.to_be_bytes(), debug_data].concat());
    }

    /// Writes the settings in `payload`, but for the one that lets a client open a WebSocket on this connection.
    pub fn settings_without_websockets(&mut self, payload: &[u8]) {
        let kept = payload.chunks(SETTING_BYTES).filter(|entry| !entry.starts_with(&setting::ENABLE_CONNECT_PROTOCOL));
        self.frame(kind::SETTINGS, 0, 0, &kept.flatten().copied().collect::<Vec<u8>>());
    }

    /// Writes a `SETTINGS` frame that sets only the window with which streams start.
    pub fn initial_window(&mut self, window: u32) {
        self.frame(kind::SETTINGS, 0, 0, &[&setting::INITIAL_WINDOW_SIZE[..], &window.to_be_bytes()].concat());
    }

    pub fn settings_ack(&mut self) {
        self.frame(kind::SETTINGS, flag::ACK, 0, &[]);
    }

    /// Writes a header block as one frame of that kind, and as many `CONTINUATION` frames as it needs.
    fn block(&mut self, mut kind: u8, mut flags: u8, stream: StreamId, block: &[u8]) {
        let mut fragments = block.chunks(MAX_PAYLOAD_BYTES).peekable();
        while let Some(fragment) = fragments.next() {
            if fragments.peek().is_none() {
                flags |= flag::END_HEADERS;
            }
            self.frame(kind, flags, stream, fragment);
            kind = kind::CONTINUATION;
            flags = 0;
        }
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: StreamId, payload: &[u8]) {
        self.0.extend_from_slice(&(payload.len() as u32).to_be_bytes()[1..]);
        self.0.extend_from_slice(&[kind, flags]);
        self.0.extend_from_slice(&stream.to_be_bytes());
        self.0.extend_from_slice(payload);
    }
}

fn end_flag(ends_stream: bool) -> u8 {
    if ends_stream { flag::END_STREAM } else { 0 }
}
