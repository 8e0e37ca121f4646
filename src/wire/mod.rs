//! Parses a connection's bytes into HTTP/1 and HTTP/2 messages, WebSocket messages or raw TCP data.
//!
//! This module does no I/O and reads no clock, so the proxy and the pcap importer share it. A stream gives the same
//! messages however it is split into pieces.

mod conversation;
mod event;
pub mod grpc;
mod http;
pub mod http2;
mod http_body;
mod inflate;
mod origin;
mod parse_error;
mod partial_buffer;
pub mod socks;
mod websocket;

pub use conversation::{Conversation, MessageStart};
pub use event::{BodyEnd, Event, Http2Event, WebSocketMessage};
pub use http::{find_head_end, looks_like_request, parse_request, parse_response};
pub use http_body::encode_with_body;
pub use origin::Origin;
pub use websocket::encode_frame;
