//! The error with which the HTTP and WebSocket parsers give up on a stream.

use bytes::Bytes;

/// A stream broke the rules of its protocol, or passed a limit.
pub(super) struct ParseError {
    /// The bytes that the parser had taken from the input and not yet turned into an event. They must not be lost.
    pub(super) consumed: Bytes,
    pub(super) reason: String,
}

impl ParseError {
    pub(super) fn new(consumed: Bytes, reason: impl Into<String>) -> Self {
        Self { consumed, reason: reason.into() }
    }
}
