//! The frames of HTTP/2 as they are parsed, and the numbers that stand for them on the wire (RFC 9113).

use bytes::Bytes;

use super::{error_code::ErrorCode, header_block::HeaderBlock};
use crate::model::{HttpHead, StreamId};

/// What a client sends before its first frame.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The flow-control window with which a connection starts, and its streams too unless a setting says otherwise.
pub const DEFAULT_WINDOW: i64 = 65_535;

/// The largest flow-control window.
pub const MAX_WINDOW: u32 = (1 << 31) - 1;

pub(super) const HEADER_BYTES: usize = 9;
pub(super) const SETTING_BYTES: usize = 6;

/// The types of frame.
pub(super) mod kind {
    pub(in crate::wire) const DATA: u8 = 0;
    pub(in crate::wire) const HEADERS: u8 = 1;
    pub(in crate::wire) const PRIORITY: u8 = 2;
    pub(in crate::wire) const RST_STREAM: u8 = 3;
    pub(in crate::wire) const SETTINGS: u8 = 4;
    pub(in crate::wire) const PUSH_PROMISE: u8 = 5;
    pub(in crate::wire) const GOAWAY: u8 = 7;
    pub(in crate::wire) const WINDOW_UPDATE: u8 = 8;
    pub(in crate::wire) const CONTINUATION: u8 = 9;
    pub(in crate::wire) const PRIORITY_UPDATE: u8 = 16;
}

/// The flags of a frame.
pub(super) mod flag {
    pub(in crate::wire) const END_STREAM: u8 = 0x01;
    pub(in crate::wire) const ACK: u8 = 0x01;
    pub(in crate::wire) const END_HEADERS: u8 = 0x04;
    pub(in crate::wire) const PADDED: u8 = 0x08;
    pub(in crate::wire) const PRIORITY: u8 = 0x20;
}

/// The ids of settings.
pub(super) mod setting {
    pub(in crate::wire) const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
    pub(in crate::wire) const ENABLE_CONNECT_PROTOCOL: [u8; 2] = [0, 8];
}

/// One frame, or one piece of a `DATA` frame, or a header block with all its `CONTINUATION` frames.
#[derive(Debug, PartialEq)]
pub enum Frame {
    Headers {
        stream: StreamId,
        block: HeaderBlock,
        ends_stream: bool,
    },
    Data {
        stream: StreamId,
        /// The piece, without padding.
        piece: Bytes,
        /// How much of the flow-control windows the frame takes. Only its first piece counts that.
        window_bytes: u32,
        ends_stream: bool,
    },
    /// The server will push the response to `request` on the stream `promised`.
    Promise {
        stream: StreamId,
        promised: StreamId,
        request: HttpHead,
    },
    Reset {
        stream: StreamId,
        code: ErrorCode,
    },
    /// The payload of a `SETTINGS` frame.
    Settings(Bytes),
    SettingsAck,
    /// `stream` is 0 for the window of the whole connection.
    WindowUpdate {
        stream: StreamId,
        increment: u32,
    },
    GoAway {
        last_stream: StreamId,
        code: ErrorCode,
        debug_data: Bytes,
    },
    /// A frame that sets a stream's priority, or one of an extension that names a stream.
    StreamHint,
    /// The wire bytes of what concerns no stream: a piece of the preface, a `PING`, or a frame of an extension.
    Other(Bytes),
}

impl Frame {
    /// Returns the id of the stream that the frame is on, or `None` if it concerns the whole connection.
    pub fn stream_mut(&mut self) -> Option<&mut StreamId> {
        match self {
            Self::Headers { stream, .. }
            | Self::Data { stream, .. }
            | Self::Promise { stream, .. }
            | Self::Reset { stream, .. }
            | Self::WindowUpdate { stream: stream @ 1.., .. } => Some(stream),
            _ => None,
        }
    }
}

/// Whether a client's first bytes are the preface, or `None` until there are enough to tell.
pub fn is_preface(start: &[u8]) -> Option<bool> {
    if start.len() < PREFACE.len() && PREFACE.starts_with(start) { None } else { Some(start.starts_with(PREFACE)) }
}

/// Whether `start` could be the start of the `SETTINGS` frame with which a server opens a connection.
pub fn may_start_settings(start: &[u8]) -> bool {
    let length = start.get(2).copied().unwrap_or_default();
    let header = [0, 0, length, kind::SETTINGS, 0, 0, 0, 0, 0];
    usize::from(length).is_multiple_of(SETTING_BYTES) && start.iter().zip(header).all(|(&byte, wanted)| byte == wanted)
}

/// Whether `start` begins with the whole header of such a `SETTINGS` frame.
pub fn starts_with_settings(start: &[u8]) -> bool {
    start.len() >= HEADER_BYTES && may_start_settings(start)
}
