//! Socket.IO, and the Engine.IO protocol that carries it over WebSocket or HTTP polling. No I/O and no clock.
//!
//! Only this module knows how packets are spelled and which side sends what in which version.
//!
//! | User | Uses |
//! |---|---|
//! | The decoder | `Assembler`, which turns a session's messages into one record for each packet |
//! | The proxy | [`AttachmentCounter`], to hold a packet until its attachments have arrived |
//! | `serve` and `verify` | [`Peer`], which takes the server's or the client's part in a live session |

mod acks;
mod assembler;
mod binary_placeholders;
mod control_packets;
mod decode;
mod encode;
mod handshake;
mod packet;
mod pending_attachment_count;
mod ping_pong_peer;
pub mod polling;
pub mod request;
mod session_lookup;
mod split_websocket_messages;
mod version_detection;

pub use self::{
    acks::AckKey,
    control_packets::{ControlPacket, ack_record, connect_reply},
    handshake::Handshake,
    packet::{PacketType, is_heartbeat},
    pending_attachment_count::AttachmentCounter,
    ping_pong_peer::{Peer, Reaction, UpgradeStep},
    split_websocket_messages::to_messages,
    version_detection::{is_implicit_connect, learn_framing},
};
pub(super) use self::{
    assembler::Delivery,
    decode::decode_packet,
    encode::{encode_packet, encode_packet_with_attachment},
    session_lookup::{SessionTable, SharedAssembler, detect_session},
    split_websocket_messages::attachment_contents,
};
