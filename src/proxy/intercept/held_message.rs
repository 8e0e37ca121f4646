//! Groups the records that were decoded from one held message, and encodes their edits back into bytes.

use std::{net::IpAddr, ops::Range};

use bytes::Bytes;

use super::grpc_edits::{self, HeldGrpcBody};
use crate::{
    decode::{
        ConnectionCiphers, Games,
        socketio::{self, polling},
    },
    model::{ConnectionId, Dir, Opcode, Record, Transport},
    proxy::{
        intercepted_record::{self, Disposition, InterceptedRecord},
        send_queue::ChunkAction,
    },
    wire::{WebSocketMessage, grpc::Flavor},
};

/// The unit that a relay holds: one HTTP message, gRPC message or TCP frame, or one WebSocket message with its
/// attachments.
pub(in crate::proxy) struct InterceptedMessage {
    pub(in crate::proxy) conn: ConnectionId,
    pub(in crate::proxy) dir: Dir,
    /// The address on which the client reached the proxy.
    pub(super) local_ip: IpAddr,
    /// The WebSocket messages, or the packets of a polling body. A plain HTTP message has none.
    messages: Vec<WebSocketMessage>,
    /// The HTTP record that carries the packets, if the message is a Socket.IO polling body.
    polling_body: Option<Record>,
    /// The connection's stream ciphers, if the message is a TCP frame under one.
    pub(in crate::proxy) ciphers: Option<ConnectionCiphers>,
    /// The HTTP message that carries the records, if they are the messages of a whole gRPC-Web body.
    pub(in crate::proxy) grpc_body: Option<HeldGrpcBody>,
    /// The records that can be edited, which are those that have their whole payload.
    pub(super) parts: Vec<MessagePart>,
}

/// One record of a held message. Only a polling body or a gRPC-Web body has several.
pub(super) struct MessagePart {
    pub(super) intercepted: InterceptedRecord,
    /// The record's range in [`InterceptedMessage::messages`]. It is empty for an HTTP message or a TCP frame.
    range: Range<usize>,
    /// Whether the record is exempt from rules and breakpoints.
    pub(super) is_exempt: bool,
}

impl InterceptedMessage {
    pub(in crate::proxy) fn new(
        conn: ConnectionId,
        dir: Dir,
        local_ip: IpAddr,
        messages: Vec<WebSocketMessage>,
    ) -> Self {
        Self { conn, dir, local_ip, messages, polling_body: None, ciphers: None, grpc_body: None, parts: Vec::new() }
    }

    /// Takes a copy of a record that was decoded from this message, and returns whether it did. It does not if any of
    /// the record's bytes are missing or have gone on already, or if it is a polling body, whose packets follow.
    pub(in crate::proxy) fn accept(&mut self, record: &Record, is_exempt: bool) -> bool {
        if !record.has_whole_payload() || record.raw.len() as u64 != record.size {
            return false;
        }
        let Some(range) = self.locate(record) else { return false };
        self.parts.push(MessagePart { intercepted: InterceptedRecord::new(record.clone()), range, is_exempt });
        true
    }

    /// Returns the range of `messages` that `record` was decoded from, or `None` if it is not among them. A polling
    /// body also gives `None`, and its packets become `messages`.
    fn locate(&mut self, record: &Record) -> Option<Range<usize>> {
        if matches!(record.transport, Transport::Tcp | Transport::Grpc) {
            return Some(0..0);
        }
        if record.transport == Transport::Http {
            // The request and the response of a gRPC call have no body to edit.
            if record.http.as_ref().and_then(Flavor::of).is_some() {
                return None;
            }
            let Some(messages) = polling::read_packets(record) else { return Some(0..0) };
            self.messages = messages;
            self.polling_body = Some(record.clone());
            return None;
        }
        let record_messages = socketio::to_messages(record);
        let search_start = self.parts.last().map_or(0, |part| part.range.end);
        let start = search_start
            + self.messages[search_start..]
                .windows(record_messages.len().max(1))
                .position(|found| found == record_messages)?;
        Some(start..start + record_messages.len())
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &InterceptedRecord> {
        self.parts.iter().map(|part| &part.intercepted)
    }

    /// Returns whether this is a WebSocket message or a TCP frame that keeps the connection alive.
    pub(super) fn is_heartbeat(&self) -> bool {
        self.polling_body.is_none() && self.records().any(|intercepted| intercepted.record.heartbeat)
    }

    /// Returns what the relay must do with the message's bytes, given the edits and dispositions of its records.
    pub(super) fn encode_edits(&mut self, games: &Games) -> ChunkAction {
        for part in &mut self.parts {
            part.intercepted.note_missed_state(games);
        }
        if let Some(frame) = self.records().find(|intercepted| intercepted.record.transport == Transport::Tcp) {
            return self.frame_action(frame, games);
        }
        if self.records().any(|intercepted| intercepted.record.transport == Transport::Grpc) {
            let action = grpc_edits::encode(&self.records().collect::<Vec<_>>(), self.grpc_body.as_ref());
            return action.unwrap_or_else(|error| {
                self.undo_edits(&format!("passed on as it came: the gRPC-Web body cannot be encoded: {error}"));
                ChunkAction::Keep
            });
        }
        let mut messages = Vec::new();
        let mut copied_up_to = 0;
        for MessagePart { intercepted, range, .. } in &self.parts {
            let replacement = match (&intercepted.disposition, &intercepted.edited) {
                (Disposition::Answer(answer), _) => return ChunkAction::Answer(answer.clone()),
                (Disposition::Drop, _) if range.is_empty() => return ChunkAction::Cut,
                (Disposition::Drop, _) => Vec::new(),
                (_, Some(edited)) if range.is_empty() => {
                    return ChunkAction::Replace(intercepted_record::encode_http(edited));
                }
                (_, Some(edited)) => socketio::to_messages(edited),
                (_, None) => continue,
            };
            messages.extend_from_slice(&self.messages[copied_up_to..range.start]);
            messages.extend(replacement.into_iter().map(with_fitting_opcode));
            copied_up_to = range.end;
        }
        if copied_up_to == 0 {
            return ChunkAction::Keep;
        }

        messages.extend_from_slice(&self.messages[copied_up_to..]);
        let Some(mut body) = self.polling_body.clone() else {
            return ChunkAction::Replace(intercepted_record::encode_websocket(&messages, self.dir));
        };
        match polling::write_packets(&mut body, &messages) {
            Ok(()) => ChunkAction::Replace(intercepted_record::encode_http(&body)),
            Err(error) => {
                self.undo_edits(&format!("passed on as it came: the polling body cannot be encoded: {error}"));
                ChunkAction::Keep
            }
        }
    }

    /// Returns what the relay must do with a TCP frame. Under a stream cipher, even an unchanged one must pass through
    /// the receiver's cipher.
    fn frame_action(&self, frame: &InterceptedRecord, games: &Games) -> ChunkAction {
        let is_dropped = frame.disposition == Disposition::Drop;
        if let Some(ciphers) = &self.ciphers
            && (is_dropped || frame.edited.is_some())
        {
            ciphers.diverge();
        }
        match (&self.ciphers, &frame.edited) {
            _ if is_dropped => ChunkAction::Replace(Bytes::new()),
            (Some(ciphers), _) => ChunkAction::Encrypt(ciphers.clone(), games.plain_frame(frame.outgoing()).ok()),
            (None, Some(edited)) => ChunkAction::Replace(edited.raw.clone()),
            (None, None) => ChunkAction::Keep,
        }
    }

    /// Corrects the records of a message that goes on unchanged after all.
    pub(super) fn undo_edits(&mut self, note: &str) {
        for part in &mut self.parts {
            part.intercepted.record.delivered = None;
            part.intercepted.record.notes.push(note.into());
        }
    }
}

/// Turns a message that is not UTF-8 into a binary one, because a receiver must close a WebSocket on invalid text.
fn with_fitting_opcode(message: WebSocketMessage) -> WebSocketMessage {
    if str::from_utf8(&message.payload).is_ok() {
        message
    } else {
        WebSocketMessage { opcode: Opcode::Binary, ..message }
    }
}
