//! Finds the Engine.IO session that a request or a WebSocket belongs to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    assembler::Assembler,
    handshake::Handshake,
    packet::{PacketHeader, PacketType},
    request,
    version_detection::VersionDetector,
};
use crate::{
    decode::RecentMap,
    model::{HttpHead, Opcode},
    wire::WebSocketMessage,
};

const MAX_SESSIONS: usize = 4096;

/// One session's assembler. It is shared because a session that polls, and then upgrades, spans connections.
pub(in crate::decode) type SharedAssembler = Arc<Mutex<Assembler>>;

/// The most recent sessions, by their `sid`.
#[derive(Default)]
pub(in crate::decode) struct SessionTable(RecentMap<String, SharedAssembler, MAX_SESSIONS>);

impl SessionTable {
    /// Returns the session that a request belongs to or opens, or `None` if the request is not Engine.IO's.
    pub(in crate::decode) fn find_or_open(&mut self, head: &HttpHead) -> Option<SharedAssembler> {
        let claimed = request::claimed_version(head)?;
        let Some(sid) = request::session_id(head) else {
            return Some(new_session(VersionDetector::from_start(Some(claimed))));
        };
        if let Some(session) = self.0.get(sid) {
            return Some(session.clone());
        }
        let session = new_session(VersionDetector::from_midway(claimed));
        self.0.insert(sid.into(), session.clone());
        Some(session)
    }

    /// Files a session under its `sid`, if `message` is the open packet that names it.
    pub(in crate::decode) fn learn_id(&mut self, session: &SharedAssembler, message: &WebSocketMessage) {
        if let Some(sid) = announced_id(message) {
            self.0.insert(sid, session.clone());
        }
    }
}

/// Returns a new session for a WebSocket whose URL did not name Engine.IO, if `message` can only be an open packet or
/// a Socket.IO event.
pub(in crate::decode) fn detect_session(message: &WebSocketMessage) -> Option<SharedAssembler> {
    if announced_id(message).is_none() && !is_named_event(message) {
        return None;
    }
    Some(new_session(VersionDetector::from_start(None)))
}

fn new_session(detector: VersionDetector) -> SharedAssembler {
    Arc::new(Mutex::new(Assembler::new(detector)))
}

fn announced_id(message: &WebSocketMessage) -> Option<String> {
    Handshake::parse(message)?.session_id()
}

fn is_named_event(message: &WebSocketMessage) -> bool {
    if message.opcode != Opcode::Text {
        return false;
    }
    let Some(header) = PacketHeader::parse_text(&message.payload) else { return false };
    header.packet_type == PacketType::Event && header.data.starts_with(b"[\"")
}
