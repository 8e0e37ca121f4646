//! A held message: its records, and how their edits become bytes again.

use std::{net::IpAddr, ops::Range};

use crate::{
    decode::socketio::{self, polling},
    model::{Dir, Opcode, Record, Transport},
    proxy::{
        intercepted_record::{self, Disposition, InterceptedRecord},
        send_queue::ChunkAction,
    },
    wire::WebSocketMessage,
};

/// What a relay holds as one: an HTTP message, or a WebSocket message with any attachments.
pub(in crate::proxy) struct InterceptedMessage {
    dir: Dir,
    /// The address by which the client reached us.
    pub(super) local: IpAddr,
    /// Those of a WebSocket, or in a polling body.
    messages: Vec<WebSocketMessage>,
    polling: Option<Record>,
    /// Only records that have their whole payload.
    pub(super) parts: Vec<MessagePart>,
}

/// One record of a held message. Only a polling body has several.
pub(super) struct MessagePart {
    pub(super) draft: InterceptedRecord,
    /// Its place in [`InterceptedMessage::messages`]. Empty for an HTTP message.
    place: Range<usize>,
    /// No rule or breakpoint applies to it.
    pub(super) is_exempt: bool,
}

impl InterceptedMessage {
    pub(in crate::proxy) fn new(dir: Dir, local: IpAddr, messages: Vec<WebSocketMessage>) -> Self {
        Self { dir, local, messages, polling: None, parts: Vec::new() }
    }

    /// Takes a copy of a record that was decoded from this message, and returns whether it did. It does not if any of
    /// the record's bytes are missing or have gone on already, or if it is a polling body, whose packets follow.
    pub(in crate::proxy) fn accept(&mut self, record: &Record, is_exempt: bool) -> bool {
        if !record.has_whole_payload() || record.raw.len() as u64 != record.size {
            return false;
        }
        let Some(place) = self.place(record) else { return false };
        self.parts.push(MessagePart { draft: InterceptedRecord::new(record.clone()), place, is_exempt });
        true
    }

    fn place(&mut self, record: &Record) -> Option<Range<usize>> {
        if record.transport == Transport::Http {
            let Some(messages) = polling::read_packets(record) else { return Some(0..0) };
            self.messages = messages;
            self.polling = Some(record.clone());
            return None;
        }
        let own = socketio::to_messages(record);
        let from = self.parts.last().map_or(0, |part| part.place.end);
        let start = from + self.messages[from..].windows(own.len().max(1)).position(|found| found == own)?;
        Some(start..start + own.len())
    }

    pub(super) fn drafts(&self) -> impl Iterator<Item = &InterceptedRecord> {
        self.parts.iter().map(|part| &part.draft)
    }

    /// Whether it is a WebSocket message that keeps the connection alive.
    pub(super) fn is_heartbeat(&self) -> bool {
        self.polling.is_none() && self.drafts().any(|draft| draft.record.heartbeat)
    }

    /// What goes on in its place.
    pub(super) fn change(&mut self) -> ChunkAction {
        let mut messages = Vec::new();
        let mut taken = 0;
        for MessagePart { draft, place, .. } in &self.parts {
            let instead = match (&draft.disposition, &draft.edited) {
                (Disposition::Answer(answer), _) => return ChunkAction::Answer(answer.clone()),
                (Disposition::Drop, _) if place.is_empty() => return ChunkAction::Cut,
                (Disposition::Drop, _) => Vec::new(),
                (_, Some(edited)) if place.is_empty() => {
                    return ChunkAction::Replace(intercepted_record::encode_http(edited));
                }
                (_, Some(edited)) => socketio::to_messages(edited),
                (_, None) => continue,
            };
            messages.extend_from_slice(&self.messages[taken..place.start]);
            messages.extend(instead.into_iter().map(with_fitting_opcode));
            taken = place.end;
        }
        if taken == 0 {
            return ChunkAction::Keep;
        }
        messages.extend_from_slice(&self.messages[taken..]);
        let Some(mut body) = self.polling.clone() else {
            return ChunkAction::Replace(intercepted_record::encode_websocket(&messages, self.dir));
        };
        match polling::write_packets(&mut body, &messages) {
            Ok(()) => ChunkAction::Replace(intercepted_record::encode_http(&body)),
            Err(why) => {
                self.undo_edits(&format!("passed on as it came: the polling body cannot be encoded: {why}"));
                ChunkAction::Keep
            }
        }
    }

    /// Corrects the records of a message that goes on unchanged after all.
    pub(super) fn undo_edits(&mut self, note: &str) {
        for part in &mut self.parts {
            part.draft.record.delivered = None;
            part.draft.record.notes.push(note.into());
        }
    }
}

/// A receiver must close a socket on which a text message is not UTF-8.
fn with_fitting_opcode(message: WebSocketMessage) -> WebSocketMessage {
    if str::from_utf8(&message.payload).is_ok() {
        message
    } else {
        WebSocketMessage { opcode: Opcode::Binary, ..message }
    }
}
