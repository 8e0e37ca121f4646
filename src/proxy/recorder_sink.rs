//! The destination of the records that the recorder decodes. It stores each as it was sent, copies those of a held
//! message for the editing stage, and adds that stage's annotations to the stored records.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;

use super::{battle_node_redirect, intercept::InterceptedMessage, recorder_queue::Annotation, state::ProxyState};
use crate::{
    model::{ConnectionId, Dir, Kind, Record, RecordId, RecordSink, limits},
    store::Writer,
};

/// Wraps the store's writer with the bookkeeping for held messages.
pub(super) struct RecorderSink {
    pub(super) writer: Writer,
    /// The held message that is being decoded.
    pub(super) collecting: Option<InterceptedMessage>,
    /// The newest version of each record that is in the editing stage.
    intercepted: HashMap<RecordId, Record>,
    /// The annotations of game records that have no key yet. A key that comes later revises those records, and must not
    /// erase their annotations.
    keyless: RecentAnnotations,
    /// For each connection and direction, the note for a next message that is exempt from rules and breakpoints.
    exemptions: HashMap<(ConnectionId, Dir), String>,
    state: Arc<ProxyState>,
}

impl RecorderSink {
    pub(super) fn new(state: Arc<ProxyState>, writer: Writer) -> Self {
        Self {
            writer,
            collecting: None,
            intercepted: HashMap::default(),
            keyless: RecentAnnotations::default(),
            exemptions: HashMap::default(),
            state,
        }
    }

    pub(super) fn exempt(&mut self, conn: ConnectionId, dir: Dir, note: String) {
        self.exemptions.insert((conn, dir), note);
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.exemptions.retain(|&(exempt_conn, _), _| exempt_conn != conn);
    }

    /// Returns whether any record is still in the editing stage.
    pub(super) fn awaits_annotations(&self) -> bool {
        !self.intercepted.is_empty()
    }

    /// Revises a stored record with what the editing stage has done to it.
    pub(super) fn annotate(&mut self, annotation: Annotation) {
        let Some(record) = self.intercepted.get_mut(&annotation.id) else { return };
        if record.notes != annotation.notes || record.delivered != annotation.delivered {
            apply_annotation(&annotation, record);
            self.writer.revise(record.clone());
        }

        let is_keyless = record.key.is_none() && !record.protocol.is_transport();
        if annotation.is_final {
            self.intercepted.remove(&annotation.id);
        }
        self.keyless.remove(annotation.id);
        if is_keyless && !annotation.notes.is_empty() {
            self.keyless.insert(annotation);
        }
    }

    /// Adds the note of an exemption that waits for this record, and returns whether there was one.
    fn take_exemption(&mut self, record: &mut Record) -> bool {
        if self.exemptions.is_empty() || matches!(record.kind, Kind::Control | Kind::Error) || record.is_unfinished() {
            return false;
        }
        let Some(note) = self.exemptions.remove(&(record.conn, record.dir)) else { return false };
        record.notes.push(note.into());
        true
    }

    /// Offers a record to the held message that is being decoded, and returns whether that took it.
    fn collect(&mut self, record: &Record, is_exempt: bool) -> bool {
        let Some(message) = &mut self.collecting else { return false };
        if message.conn != record.conn || message.dir != record.dir {
            return false;
        }
        if record.is_unfinished() {
            // The decoder streams this body to the store, and will revise the record when it ends.
            let note = "passed on as it came: no rule or breakpoint applies to a body that is too large to decode";
            self.exemptions.entry((record.conn, record.dir)).or_insert_with(|| note.into());
        }
        message.accept(record, is_exempt)
    }

    /// Notes that a polled packet matches a rule or a breakpoint, but had gone on before its attachments came.
    fn note_split_packet(&self, record: &mut Record) {
        if self.collecting.is_some()
            && record.packet().is_some_and(|packet| packet.polled && !packet.attachments.is_empty())
            && self.state.intercept_config.matches(record)
        {
            let note = "passed on as it came: no rule or breakpoint applies to a packet that spans polling bodies";
            record.notes.push(note.into());
        }
    }
}

/// Annotations by record id. The oldest are forgotten once they take more memory than the payloads that a decoder keeps
/// for a late key.
#[derive(Default)]
struct RecentAnnotations {
    by_id: BTreeMap<RecordId, Annotation>,
    retained_bytes: usize,
}

impl RecentAnnotations {
    fn insert(&mut self, annotation: Annotation) {
        self.retained_bytes += annotation.retained_bytes();
        self.by_id.insert(annotation.id, annotation);
        while self.retained_bytes > limits::MAX_MESSAGE_BYTES
            && let Some((_, oldest)) = self.by_id.pop_first()
        {
            self.retained_bytes -= oldest.retained_bytes();
        }
    }

    fn remove(&mut self, id: RecordId) {
        if let Some(annotation) = self.by_id.remove(&id) {
            self.retained_bytes -= annotation.retained_bytes();
        }
    }
}

fn apply_annotation(annotation: &Annotation, record: &mut Record) {
    record.notes.clone_from(&annotation.notes);
    record.delivered.clone_from(&annotation.delivered);
}

impl RecordSink for RecorderSink {
    fn next_id(&mut self) -> RecordId {
        self.writer.next_id()
    }

    fn add(&mut self, mut record: Record) {
        let is_exempt = self.take_exemption(&mut record);
        if self.collect(&record, is_exempt) {
            self.intercepted.insert(record.id, record.clone());
        } else {
            self.note_split_packet(&mut record);
            battle_node_redirect::note_missed_nodes(&self.state, &mut record);
        }
        self.writer.add(record);
    }

    fn revise(&mut self, mut record: Record) {
        if let Some(annotation) = self.keyless.by_id.get(&record.id) {
            apply_annotation(annotation, &mut record);
        }
        match self.intercepted.get_mut(&record.id) {
            Some(newest) => newest.clone_from(&record),
            None => {
                self.take_exemption(&mut record);
            }
        }
        self.writer.revise(record);
    }

    fn spill(&mut self, id: RecordId, piece: Bytes) {
        self.writer.spill(id, piece);
    }
}
