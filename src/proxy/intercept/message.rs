//! A held message: its records, and how their edits become bytes again.

use std::{net::IpAddr, ops::Range};

use crate::{
    decode::{polling, socketio},
    model::{Carrier, Dir, Opcode, Record},
    proxy::{
        draft::{self, Draft, Fate},
        lane::Change,
    },
    wire::Message,
};

/// What a relay holds as one: an HTTP message, or a WebSocket message with any attachments.
pub(in crate::proxy) struct InterceptedMessage {
    dir: Dir,
    /// The address by which the client reached us.
    pub(super) local: IpAddr,
    /// Those of a WebSocket, or in a polling body.
    messages: Vec<Message>,
    polling: Option<Record>,
    /// Only records that have their whole payload.
    pub(super) parts: Vec<Part>,
}

/// One record of a held message. Only a polling body has several.
pub(super) struct Part {
    pub(super) draft: Draft,
    /// Its place in [`InterceptedMessage::messages`]. Empty for an HTTP message.
    place: Range<usize>,
    /// No rule or breakpoint applies to it.
    pub(super) is_exempt: bool,
}

impl InterceptedMessage {
    pub(in crate::proxy) fn new(dir: Dir, local: IpAddr, messages: Vec<Message>) -> Self {
        Self { dir, local, messages, polling: None, parts: Vec::new() }
    }

    /// Takes a copy of a record that was decoded from this message, and returns whether it did. It does not if any of
    /// the record's bytes are missing or have gone on already, or if it is a polling body, whose packets follow.
    pub(in crate::proxy) fn accept(&mut self, record: &Record, is_exempt: bool) -> bool {
        if !record.has_whole_payload() || record.raw.len() as u64 != record.size {
            return false;
        }
        let Some(place) = self.place(record) else { return false };
        self.parts.push(Part { draft: Draft::new(record.clone()), place, is_exempt });
        true
    }

    fn place(&mut self, record: &Record) -> Option<Range<usize>> {
        if record.carrier == Carrier::Http {
            let Some(messages) = polling::read(record) else { return Some(0..0) };
            self.messages = messages;
            self.polling = Some(record.clone());
            return None;
        }
        let own = socketio::messages(record);
        let from = self.parts.last().map_or(0, |part| part.place.end);
        let start = from + self.messages[from..].windows(own.len().max(1)).position(|found| found == own)?;
        Some(start..start + own.len())
    }

    pub(super) fn drafts(&self) -> impl Iterator<Item = &Draft> {
        self.parts.iter().map(|part| &part.draft)
    }

    /// Whether it is a WebSocket message that keeps the connection alive.
    pub(super) fn is_heartbeat(&self) -> bool {
        self.polling.is_none() && self.drafts().any(|draft| draft.record.heartbeat)
    }

    /// What goes on in its place.
    pub(super) fn change(&mut self) -> Change {
        let mut messages = Vec::new();
        let mut taken = 0;
        for Part { draft, place, .. } in &self.parts {
            let instead = match (&draft.fate, &draft.edited) {
                (Fate::Answer(answer), _) => return Change::Answer(answer.clone()),
                (Fate::Drop, _) if place.is_empty() => return Change::Cut,
                (Fate::Drop, _) => Vec::new(),
                (_, Some(edited)) if place.is_empty() => return Change::Replace(draft::http_wire(edited)),
                (_, Some(edited)) => socketio::messages(edited),
                (_, None) => continue,
            };
            messages.extend_from_slice(&self.messages[taken..place.start]);
            messages.extend(instead.into_iter().map(with_fitting_opcode));
            taken = place.end;
        }
        if taken == 0 {
            return Change::Keep;
        }
        messages.extend_from_slice(&self.messages[taken..]);
        let Some(mut body) = self.polling.clone() else {
            return Change::Replace(draft::socket_wire(&messages, self.dir));
        };
        match polling::write(&mut body, &messages) {
            Ok(()) => Change::Replace(draft::http_wire(&body)),
            Err(why) => {
                self.undo_edits(&format!("passed on as it came: the polling body cannot be encoded: {why}"));
                Change::Keep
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
fn with_fitting_opcode(message: Message) -> Message {
    if str::from_utf8(&message.payload).is_ok() { message } else { Message { opcode: Opcode::Binary, ..message } }
}
