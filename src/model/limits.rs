//! Limits on what is decoded. Past one, traffic is still relayed and stored raw, with a note.

/// The longest HTTP head, chunk-size line or block of trailers, and the longest HTTP/2 frame other than `DATA`.
pub const MAX_HEAD_BYTES: usize = 256 << 10;

/// The largest table of headers that one side of an HTTP/2 connection may keep.
pub const MAX_HEADER_TABLE_BYTES: usize = 1 << 20;

/// How many times larger than its traffic the decoded headers of an HTTP/2 connection may be, over a long run.
pub const MAX_HEADER_EXPANSION: usize = 512;

/// The largest body or message, measured as it is on the wire.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The most that one compressed payload may inflate to.
pub const MAX_INFLATED_BYTES: usize = 32 << 20;

/// The deepest nesting of arrays and objects. It is below serde_json's 128, so that every body can become a `Value`.
pub const MAX_NESTING_DEPTH: usize = 120;

/// The most binary attachments of one Socket.IO packet.
pub const MAX_ATTACHMENTS: usize = 1024;

/// The most requests, or events that asked for an ack, that may await their answer on one connection. It is also
/// the most HTTP/2 streams that may be open on one.
pub const MAX_UNANSWERED: usize = 16_384;

/// The most client connections at once. Past this limit a new one is closed, and those that are open go on.
pub const MAX_CONNECTIONS: usize = 30_000;
