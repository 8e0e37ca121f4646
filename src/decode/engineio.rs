//! Engine.IO sessions, over WebSocket and polling: joins attachments to their packet, and acks to their event.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    RecentMap,
    decoder::Emitter,
    layers::LayerTrace,
    socketio::{self, PacketHeader},
};
use crate::{
    model::{
        Dir, EngineIoVersion, HttpHead, Json, Kind, Note, Opcode, PacketFraming, Record, RecordId, Time, Transport,
        limits,
    },
    wire::WebSocketMessage,
};

/// A session starts on polling and upgrades, so it spans connections.
pub(super) type SharedSession = Arc<Mutex<EngineIoSession>>;

#[derive(Default)]
pub(super) struct EngineIoSessions(RecentMap<String, SharedSession, 4096>);

impl EngineIoSessions {
    /// The session that a request belongs to or opens, if it is Engine.IO's.
    pub(super) fn of(&mut self, http: &HttpHead) -> Option<SharedSession> {
        let may_be_4 = match http.query_parameter("EIO") {
            Some(version) => version == "4",
            None if http.query_parameter("transport").is_some() && http.path().contains(".io") => false,
            None => return None,
        };
        let sid = http.query_parameter("sid");
        if let Some(session) = sid.and_then(|sid| self.0.get(sid)) {
            return Some(session.clone());
        }
        // Where its opening was missed, the URL is all there is to go by.
        let engine = if may_be_4 && sid.is_some() { EngineIoVersion::V4 } else { EngineIoVersion::V3 };
        let session =
            SharedSession::new(Mutex::new(EngineIoSession { engine, may_be_4, ..EngineIoSession::default() }));
        if let Some(sid) = sid {
            self.0.insert(sid.into(), session.clone());
        }
        Some(session)
    }

    /// Learns a session's id from the packet that opens it.
    pub(super) fn opened(&mut self, session: &SharedSession, message: &WebSocketMessage) {
        if let Some(sid) = open_sid(message) {
            self.0.insert(sid, session.clone());
        }
    }
}

/// The `sid` of an open packet.
pub(super) fn open_sid(message: &WebSocketMessage) -> Option<String> {
    let open = Json::parse(message.payload.starts_with(b"0{").then(|| message.payload.slice(1..))?).ok()?;
    Some(open.node().get("sid")?.as_str()?.into_owned())
}

/// Whether it can only be a Socket.IO event.
pub(super) fn is_event(message: &WebSocketMessage) -> bool {
    let header = (message.opcode == Opcode::Text).then(|| PacketHeader::of_text(&message.payload)).flatten();
    header.is_some_and(|header| header.kind() == Kind::Event && header.data.starts_with(b"[\""))
}

#[derive(Default)]
pub(super) struct EngineIoSession {
    engine: EngineIoVersion,
    /// The URL cannot prove version 4 (Shadowverse says 4 and speaks 3), but it can rule it out.
    may_be_4: bool,
    awaiting_attachments: [Option<Partial>; 2],
    /// By the direction of the event.
    awaiting_acks: [RecentMap<AckKey, (RecordId, Time)>; 2],
    unacked: [usize; 2],
}

/// A namespace, and an ack id within it.
type AckKey = (Option<String>, u64);

struct Partial {
    record: Record,
    packet: PacketFraming,
    raw: Vec<u8>,
    expected: usize,
}

impl EngineIoSession {
    /// For a socket whose URL said nothing.
    pub(super) fn unannounced() -> SharedSession {
        SharedSession::new(Mutex::new(Self { may_be_4: true, ..Self::default() }))
    }

    /// Takes the next text or binary message. `record` says when and where it was seen.
    pub(super) fn message(&mut self, mut record: Record, message: WebSocketMessage, polled: bool, out: &mut Emitter) {
        let dir = record.dir;
        // A client that cannot take binary messages gets them as text.
        let from_text = socketio::read_base64_message(&message, self.engine);
        let base64 = from_text.is_some();
        let packed = base64 || message.opcode == Opcode::Binary;
        let engine = from_text.as_ref().map(|&(_, engine)| engine);
        if packed
            && let Some(partial) = &mut self.awaiting_attachments[dir]
            && (partial.packet.attachments.is_empty() || partial.packet.base64 == base64)
        {
            partial.packet.base64 = base64;
            partial.packet.engine = engine.unwrap_or(partial.packet.engine);
            partial.raw.extend_from_slice(&message.payload);
            partial.packet.attachments.push(message.payload.len() as u32);
            if partial.packet.attachments.len() == partial.expected || partial.raw.len() > limits::MAX_MESSAGE_BYTES {
                self.flush(dir, out);
            }
            return;
        }
        let payload = from_text.map_or_else(|| message.payload.clone(), |(bytes, _)| bytes);
        let header = match packed {
            true => PacketHeader::of_packed(&payload, &mut LayerTrace::default()),
            false => PacketHeader::of_text(&payload),
        };
        record.set_raw(message.payload);
        let Some(header) = header.filter(|header| header.attachments <= limits::MAX_ATTACHMENTS) else {
            record
                .notes
                .push(format!("not a Socket.IO packet with at most {} attachments", limits::MAX_ATTACHMENTS).into());
            out.emit(Record { transport: Transport::WebSocket(message.opcode), ..record });
            return;
        };
        self.learn_version(dir, &header, packed.then_some(&payload));
        record.kind = header.kind();
        if record.kind != Kind::Control {
            self.flush(dir, out);
        }
        let PacketHeader { namespace, ack_id, attachments: expected, .. } = header;
        let engine = engine.unwrap_or(self.engine);
        let packet = PacketFraming { engine, packed, namespace, ack_id, attachments: Vec::new(), polled, base64 };
        if expected == 0 {
            self.emit(record, packet, out);
        } else {
            self.awaiting_attachments[dir] = Some(Partial { raw: record.raw.to_vec(), record, packet, expected });
        }
    }

    /// Gives out the packet that is gathering its attachments, whole or not.
    pub(super) fn flush(&mut self, dir: Dir, out: &mut Emitter) {
        let Some(Partial { mut record, packet, raw, expected }) = self.awaiting_attachments[dir].take() else { return };
        if packet.attachments.len() < expected {
            record
                .notes
                .push(Note::CutShort(format!("it has {} of its {expected} attachments", packet.attachments.len())));
        }
        record.set_raw(raw.into());
        self.emit(record, packet, out);
    }

    /// Only in version 4 does the client join the main namespace, or the server ping or name a socket.
    fn learn_version(&mut self, dir: Dir, header: &PacketHeader, packed: Option<&Bytes>) {
        let is_4 = match (header.name, dir) {
            _ if packed.is_some_and(|message| !message.starts_with(&[4])) => true,
            ("connect", Dir::Up) => header.namespace.is_none() && packed.is_none(),
            ("connect", Dir::Down) => header.data.starts_with(b"{"),
            ("ping", Dir::Down) => true,
            ("ping", Dir::Up) if header.data.is_empty() => {
                return (self.engine, self.may_be_4) = (EngineIoVersion::V3, false);
            }
            _ => false,
        };
        if is_4 && self.may_be_4 {
            self.engine = EngineIoVersion::V4;
        }
    }

    fn emit(&mut self, mut record: Record, packet: PacketFraming, out: &mut Emitter) {
        let (dir, kind, time) = (record.dir, record.kind, record.time);
        let key = packet.ack_id.map(|id| (packet.namespace.clone(), id));
        if kind == Kind::Ack
            && let Some((event, asked)) = key.as_ref().and_then(|key| self.awaiting_acks[dir.opposite()].remove(key))
        {
            (record.pair, record.took) = (Some(event), Some(time.since(asked)));
            self.unacked[dir.opposite()] -= 1;
        } else if kind == Kind::Event && key.is_some() {
            self.unacked[dir] += 1;
            if self.unacked[dir] == limits::MAX_UNANSWERED + 1 {
                let limit = limits::MAX_UNANSWERED;
                record.notes.push(
                    format!("more than the limit of {limit} events await an ack; the oldest may not be paired").into(),
                );
            }
        }
        let id = out.emit(Record { transport: Transport::SocketIo(packet), ..record });
        if let Some(key) = key.filter(|_| kind == Kind::Event) {
            self.awaiting_acks[dir].insert(key, (id, time));
        }
    }
}
