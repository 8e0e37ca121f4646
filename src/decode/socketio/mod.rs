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
mod attachments;
mod binary;
mod control;
mod decode;
mod encode;
mod handshake;
mod messages;
mod packet;
mod peer;
pub mod polling;
pub mod request;
mod sessions;
mod version;

pub use self::{
    acks::AckKey,
    attachments::AttachmentCounter,
    control::{ControlPacket, ack_record, connect_reply},
    handshake::Handshake,
    messages::to_messages,
    packet::{PacketType, is_heartbeat},
    peer::{Peer, Reaction, UpgradeStep},
    version::{is_implicit_connect, learn_framing},
};
pub(super) use self::{
    assembler::Delivery,
    decode::decode_packet,
    encode::{encode_packet, encode_packet_with_attachment},
    messages::attachment_contents,
    sessions::{SessionTable, SharedAssembler, detect_session},
};
