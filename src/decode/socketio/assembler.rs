//! Turns the messages of one Engine.IO session into one record for each packet, with its attachments joined to it.

use super::{
    acks::PendingAcks,
    binary_placeholders::{self, Base64Message},
    packet::PacketHeader,
    pending_attachment_count::AttachmentCounter,
    version_detection::VersionDetector,
};
use crate::{
    decode::layers::LayerTrace,
    model::{Dir, Kind, Note, Opcode, PacketFraming, Record, RecordId, Transport, limits},
    wire::WebSocketMessage,
};

/// How a message reached the other side.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::decode) enum Delivery {
    WebSocket,
    Polling,
}

/// The state of one observed session. Its methods pass each finished record to `emit`, which returns the record's id.
pub(in crate::decode) struct Assembler {
    detector: VersionDetector,
    /// By direction.
    partial: [Option<PartialPacket>; 2],
    acks: PendingAcks,
}

/// A packet whose attachments are still arriving.
struct PartialPacket {
    record: Record,
    framing: PacketFraming,
    /// The packet's message, followed by its attachments so far.
    raw: Vec<u8>,
    attachments: AttachmentCounter,
}

impl Assembler {
    pub(super) fn new(detector: VersionDetector) -> Self {
        Self { detector, partial: [None, None], acks: PendingAcks::default() }
    }

    /// Takes the session's next text or binary message. `record` says when and where it was seen.
    pub(in crate::decode) fn push(
        &mut self,
        mut record: Record,
        message: WebSocketMessage,
        delivery: Delivery,
        emit: &mut impl FnMut(Record) -> RecordId,
    ) {
        let dir = record.dir;
        // A client that cannot take binary messages gets them as text.
        let base64 = binary_placeholders::parse_base64_message(&message, self.detector.version());
        let is_binary = base64.is_some() || message.opcode == Opcode::Binary;

        if is_binary
            && let Some(partial) = &mut self.partial[dir]
            && partial.accepts(base64.as_ref())
        {
            partial.add_attachment(&message, base64.as_ref());
            if partial.attachments.outstanding() == 0 || partial.raw.len() > limits::MAX_MESSAGE_BYTES {
                self.flush(dir, emit);
            }
            return;
        }

        // A binary message that is no attachment can only be a packet of the msgpack parser.
        let payload = base64.as_ref().map_or(&message.payload, |base64| &base64.payload);
        let header = PacketHeader::parse(payload, is_binary, &mut LayerTrace::default());
        let attachments = header.as_ref().and_then(AttachmentCounter::for_packet);
        let (Some(header), Some(attachments)) = (header, attachments) else {
            emit(plain_message_record(record, message));
            return;
        };
        self.detector.observe(dir, &header, is_binary.then_some(payload));

        record.set_raw(message.payload);
        record.kind = header.packet_type.record_kind();
        // Only control packets may come between a packet and its attachments.
        if record.kind != Kind::Control {
            self.flush(dir, emit);
        }

        let framing = PacketFraming {
            engine: base64.as_ref().map_or(self.detector.version(), |base64| base64.version),
            packed: is_binary,
            namespace: header.namespace,
            ack_id: header.ack_id,
            attachments: Vec::new(),
            polled: delivery == Delivery::Polling,
            base64: base64.is_some(),
        };
        if attachments.outstanding() == 0 {
            record.transport = Transport::SocketIo(framing);
            self.acks.pair_and_emit(record, emit);
        } else {
            self.partial[dir] = Some(PartialPacket { raw: record.raw.to_vec(), record, framing, attachments });
        }
    }

    /// Emits the packet that is collecting its attachments in this direction, whether or not it has them all.
    pub(in crate::decode) fn flush(&mut self, dir: Dir, emit: &mut impl FnMut(Record) -> RecordId) {
        let Some(PartialPacket { mut record, framing, raw, attachments }) = self.partial[dir].take() else { return };
        if attachments.outstanding() > 0 {
            let received = framing.attachments.len();
            let expected = received + attachments.outstanding();
            record.notes.push(Note::CutShort(format!("it has {received} of its {expected} attachments")));
        }
        record.set_raw(raw.into());
        record.transport = Transport::SocketIo(framing);
        self.acks.pair_and_emit(record, emit);
    }
}

impl PartialPacket {
    /// Whether a binary message can be the next attachment. A packet's attachments are all base64, or none is.
    fn accepts(&self, base64: Option<&Base64Message>) -> bool {
        self.framing.attachments.is_empty() || self.framing.base64 == base64.is_some()
    }

    fn add_attachment(&mut self, message: &WebSocketMessage, base64: Option<&Base64Message>) {
        self.framing.base64 = base64.is_some();
        if let Some(base64) = base64 {
            self.framing.engine = base64.version;
        }
        self.framing.attachments.push(message.payload.len() as u32);
        self.raw.extend_from_slice(&message.payload);
        self.attachments.count_attachment();
    }
}

/// Returns the record of a message that is no valid packet, with a note about that.
fn plain_message_record(mut record: Record, message: WebSocketMessage) -> Record {
    let note = format!("not a Socket.IO packet with at most {} attachments", limits::MAX_ATTACHMENTS);
    record.notes.push(note.into());
    record.transport = Transport::WebSocket(message.opcode);
    record.set_raw(message.payload);
    record
}
