//! Where the recorder's decoder puts its records. It stores each as it was sent, copies those of a held message for
//! the editing stage, and adds what that stage reports back.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;

use super::{ProxyState, intercept::InterceptedMessage, node_following::Nodes, recorder_queue::Annotation};
use crate::{
    model::{ConnectionId, Dir, Kind, Record, RecordId, RecordSink, limits},
    store::Writer,
};

pub(super) struct RecorderSink {
    pub(super) writer: Writer,
    /// The held message that is being decoded.
    pub(super) collecting: Option<(ConnectionId, Dir, InterceptedMessage)>,
    /// The newest version of each record that is in the editing stage.
    intercepted: HashMap<RecordId, Record>,
    /// What was done to a game's records that have no key. A key that comes later revises them, and must not erase that.
    keyless: RecentAnnotations,
    /// The note for the next message that way, which no rule or breakpoint gets.
    exemptions: HashMap<(ConnectionId, Dir), String>,
    nodes: Nodes,
}

impl RecorderSink {
    pub(super) fn new(shared: Arc<ProxyState>, writer: Writer) -> Self {
        Self {
            writer,
            collecting: None,
            intercepted: HashMap::default(),
            keyless: RecentAnnotations::default(),
            exemptions: HashMap::default(),
            nodes: Nodes::new(shared),
        }
    }

    pub(super) fn exempt(&mut self, conn: ConnectionId, dir: Dir, note: String) {
        self.exemptions.insert((conn, dir), note);
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.exemptions.retain(|&(of, _), _| of != conn);
    }

    /// Whether any record is still in the editing stage.
    pub(super) fn awaits_annotations(&self) -> bool {
        !self.intercepted.is_empty()
    }

    pub(super) fn annotate(&mut self, annotation: Annotation) {
        let Some(record) = self.intercepted.get_mut(&annotation.id) else { return };
        if record.notes != annotation.notes || record.delivered != annotation.delivered {
            apply(&annotation, record);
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
        let Some((conn, dir, message)) = &mut self.collecting else { return false };
        if (*conn, *dir) != (record.conn, record.dir) {
            return false;
        }
        if record.is_unfinished() {
            // The decoder streams this body to the store, and will revise the record when it ends.
            let note = "passed on as it came: no rule or breakpoint applies to a body that is too large to decode";
            self.exemptions.entry((*conn, *dir)).or_insert_with(|| note.into());
        }
        message.accept(record, is_exempt)
    }
}

/// Forgets the oldest once they weigh more than the payloads that a decoder keeps for a late key.
#[derive(Default)]
struct RecentAnnotations {
    by_id: BTreeMap<RecordId, Annotation>,
    weight: usize,
}

impl RecentAnnotations {
    fn insert(&mut self, annotation: Annotation) {
        self.weight += annotation.weight();
        self.by_id.insert(annotation.id, annotation);
        while self.weight > limits::MAX_MESSAGE_BYTES
            && let Some((_, oldest)) = self.by_id.pop_first()
        {
            self.weight -= oldest.weight();
        }
    }

    fn remove(&mut self, id: RecordId) {
        if let Some(annotation) = self.by_id.remove(&id) {
            self.weight -= annotation.weight();
        }
    }
}

fn apply(annotation: &Annotation, record: &mut Record) {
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
            self.nodes.miss(&mut record);
        }
        self.writer.add(record);
    }

    fn revise(&mut self, mut record: Record) {
        if let Some(annotation) = self.keyless.by_id.get(&record.id) {
            apply(annotation, &mut record);
        }
        match self.intercepted.get_mut(&record.id) {
            Some(newest) => newest.clone_from(&record),
            None => drop(self.take_exemption(&mut record)),
        }
        self.writer.revise(record);
    }

    fn spill(&mut self, id: RecordId, piece: Bytes) {
        self.writer.spill(id, piece);
    }
}
