//! Infers the shape of each kind of message in a recording.

use std::{borrow::Cow, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{
    id_detection::name_without_ids,
    quotable_records::Example,
    secret_scan_sample::{SampledRecords, decoded_size},
    shape_inference::add_body,
    value_diffs_by_path::ValueChanges,
    value_shape::ValueShape,
};
use crate::{
    decode::Games,
    model::{Dir, JsonRef, JsonToken, Kind, Protocol, Record, SkippedCheck, Transport, batches, text},
    scrub::FoundSecrets,
};

/// The most distinct message names that get a shape. Records with further names are only counted.
const MAX_NAMES: usize = 20_000;

/// How many bytes of records are shared out between the threads at a time.
const BATCH_BYTES: usize = 4 << 20;

/// The most threads that infer shapes. Each builds a whole set of its own, and those are merged at the end.
const MAX_THREADS: usize = 8;

/// The shapes of all the kinds of message in one or more recordings.
#[derive(Default)]
pub struct RecordingShapes {
    by_name: HashMap<String, Vec<MessageShape>>,
    pub(super) samples: SampledRecords,
    /// How many records have been read, which gives each its order.
    records_read: u64,
    /// Whether some record was captured from the wire, so that a message which is not here was never sent.
    pub(super) is_from_wire: bool,
    records_without_body: u64,
    /// The names and directions of the records that were left out because their body is unknown.
    pub(super) names_without_body: HashMap<(String, Dir), UnknownBodies>,
    records_past_name_limit: u64,
    /// The values under `--exact` that differ from a reference's.
    pub(super) value_changes: ValueChanges,
}

/// The records of one name and direction whose bodies are unknown.
#[derive(Default)]
pub(super) struct UnknownBodies {
    pub(super) protocol: Protocol,
    pub(super) count: u64,
}

/// The shape of the messages that have one name and direction. An ack has its event's name, but a shape of its own.
pub(super) struct MessageShape {
    pub(super) protocol: Protocol,
    pub(super) name: String,
    pub(super) dir: Dir,
    pub(super) is_ack: bool,
    pub(super) body: ValueShape,
    /// How many of the messages were responses that failed, by their HTTP status or their game's result code.
    pub(super) failed_responses: u64,
}

impl MessageShape {
    /// The first record of this kind.
    pub(super) fn first(&self) -> &Example {
        self.body.first_example().expect("a message is made for its first record")
    }

    /// What reports call this kind of message: "request", "push", "ack" and so on.
    pub(super) fn role(&self) -> &'static str {
        self.first().role()
    }

    /// Whether every one of the messages was a response that failed.
    pub(super) fn always_failed(&self) -> bool {
        self.failed_responses == self.body.count()
    }

    /// What tells this shape from others of the same name.
    fn variant(&self) -> (Dir, bool, &Protocol) {
        (self.dir, self.is_ack, &self.protocol)
    }
}

impl RecordingShapes {
    /// Reads a whole recording, on every core.
    pub fn from_records(records: impl IntoIterator<Item = Record>) -> Self {
        Self::default().read_next_recording(records)
    }

    /// Returns the shapes of another recording, whose records are ordered after this one's.
    pub(super) fn read_next_recording(&self, records: impl IntoIterator<Item = Record>) -> Self {
        let mut merged = Self { records_read: self.records_read, ..Self::default() };
        let threads = rayon::current_num_threads().min(MAX_THREADS);
        let mut by_thread: Vec<Self> = std::iter::repeat_with(Self::default).take(threads).collect();

        for mut batch in batches(records, BATCH_BYTES, size_with_payload) {
            for record in &batch {
                merged.samples.offer(record);
            }
            let chunk_length = batch.len().div_ceil(threads);
            let chunks = by_thread.par_iter_mut().zip(batch.par_chunks_mut(chunk_length));
            chunks.enumerate().for_each(|(number, (shapes, records))| {
                shapes.records_read = merged.records_read + (number * chunk_length) as u64;
                for record in records {
                    // Taking the record frees it here, so that this work is shared out too.
                    shapes.add(&std::mem::take(record));
                }
            });
            merged.records_read += batch.len() as u64;
        }

        for shapes in by_thread {
            merged.merge(shapes);
        }
        merged
    }

    /// Adds one record's body to the shape of its kind of message.
    pub fn add(&mut self, record: &Record) {
        self.records_read += 1;
        if matches!(record.kind, Kind::Control | Kind::Error) {
            return;
        }
        let name = name_without_ids(&record.name);
        if record.is_body_unknown() || !record.has_whole_payload() {
            let key = (name.into_owned(), record.dir);
            if self.names_without_body.len() < MAX_NAMES || self.names_without_body.contains_key(&key) {
                self.count_unknown_bodies(key, UnknownBodies { protocol: record.protocol.clone(), count: 1 });
            }
            self.records_without_body += 1;
            return;
        }
        self.is_from_wire |= record.transport != Transport::Decoded;

        let has_room = self.by_name.len() < MAX_NAMES;
        let messages = match self.by_name.get_mut(&*name) {
            Some(messages) => messages,
            None if has_room => self.by_name.entry(name.to_string()).or_default(),
            None => {
                self.records_past_name_limit += 1;
                return;
            }
        };

        let is_ack = record.kind == Kind::Ack;
        let variant = (record.dir, is_ack, &record.protocol);
        let position = messages.iter().position(|message| message.variant() == variant).unwrap_or(messages.len());
        if position == messages.len() {
            messages.push(MessageShape {
                protocol: record.protocol.clone(),
                name: name.into(),
                dir: record.dir,
                is_ack,
                body: ValueShape::default(),
                failed_responses: 0,
            });
        }
        messages[position].failed_responses += u64::from(record.kind == Kind::Response && record.failure.is_some());
        add_body(&mut messages[position].body, record, self.records_read);
    }

    fn count_unknown_bodies(&mut self, name_and_dir: (String, Dir), more: UnknownBodies) {
        let unknown = self.names_without_body.entry(name_and_dir).or_default();
        unknown.protocol = more.protocol;
        unknown.count += more.count;
    }

    /// Adds the shapes of other records.
    pub(super) fn merge(&mut self, other: Self) {
        for theirs in other.by_name.into_values().flatten() {
            let messages = self.by_name.entry(theirs.name.clone()).or_default();
            match messages.iter_mut().find(|mine| mine.variant() == theirs.variant()) {
                Some(mine) => {
                    mine.body.merge(theirs.body);
                    mine.failed_responses += theirs.failed_responses;
                }
                None => messages.push(theirs),
            }
        }
        self.samples.merge(other.samples);
        self.records_read = self.records_read.max(other.records_read);
        self.is_from_wire |= other.is_from_wire;
        self.records_without_body += other.records_without_body;
        for (name_and_dir, unknown) in other.names_without_body {
            self.count_unknown_bodies(name_and_dir, unknown);
        }
        self.records_past_name_limit += other.records_past_name_limit;
    }

    /// Finds the secrets within the keys and message names that a report may show.
    ///
    /// Any record may reveal that a key is somebody's name. If the recordings were too large to sample whole, this
    /// reads `records`, which are those of all the recordings, a second time. Otherwise it does nothing.
    pub fn scan_for_secret_keys(recordings: &mut [Self], games: &Games, records: impl IntoIterator<Item = Record>) {
        if !recordings.iter().any(|shapes| shapes.samples.is_partial) {
            return;
        }
        let mut words = HashSet::default();
        for record in recordings.iter().flat_map(Self::example_records) {
            words.insert(Cow::Borrowed(&*record.name));
            add_keys(record.node(), &mut words);
        }
        for (name, _) in recordings.iter().flat_map(|shapes| shapes.names_without_body.keys()) {
            words.insert(Cow::Borrowed(name));
        }
        let words: Vec<&str> = words.iter().map(|word| &**word).collect();
        let secrets = FoundSecrets::occurring_in(&words, games, batches(records, BATCH_BYTES, size_with_payload));
        recordings[0].samples.secrets_in_keys = secrets;
    }

    /// Whether no record had a body to take a shape from.
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// How many records were left out, for each reason.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut skipped = self.value_changes.skipped_checks();
        if self.records_without_body > 0 {
            let what = text::pluralize(self.records_without_body, "record");
            skipped.push(SkippedCheck::new(what, "the body is missing or not decoded"));
        }
        if self.records_past_name_limit > 0 {
            let what = text::pluralize(self.records_past_name_limit, "record");
            skipped.push(SkippedCheck::new(what, format!("past the limit of {MAX_NAMES} distinct names")));
        }
        skipped
    }

    /// Every record that a finding or a schema may quote, once each, for the scrubber to collect secrets from.
    pub(super) fn example_records(&self) -> impl Iterator<Item = &Record> {
        let mut records = BTreeMap::new();
        let mut pending: Vec<&ValueShape> = self.by_name.values().flatten().map(|message| &message.body).collect();
        while let Some(shape) = pending.pop() {
            let first_values = shape.by_type.iter().filter_map(|tally| tally.first.as_ref());
            let first_absences = shape.fields.iter().filter_map(|field| field.first_absence.as_ref());
            for example in first_values.chain(first_absences) {
                records.insert((&example.record.session, example.order), &example.record);
            }

            pending.extend(shape.fields.iter().map(|field| &field.shape));
            if let Some(items) = &shape.items {
                pending.push(items);
            }
            if let Some(map_values) = &shape.map_values {
                pending.push(map_values);
            }
        }
        records.into_values().chain(self.value_changes.quoted_records())
    }

    /// The kinds of message, in the order in which they first came.
    pub(super) fn messages(&self) -> Vec<&MessageShape> {
        let mut messages: Vec<&MessageShape> = self.by_name.values().flatten().collect();
        messages.sort_by_key(|message| (message.first().order, &message.name, message.dir));
        messages
    }

    /// Whether a message of the same kind as `other` came, even if its body was not saved.
    pub(super) fn has_seen(&self, other: &MessageShape) -> bool {
        self.counterpart(other).is_some() || self.names_without_body.contains_key(&(other.name.clone(), other.dir))
    }

    /// This recording's shape for the same kind of message as `other`.
    pub(super) fn counterpart(&self, other: &MessageShape) -> Option<&MessageShape> {
        self.by_name.get(&other.name)?.iter().find(|message| message.variant() == other.variant())
    }
}

fn size_with_payload(record: &Record) -> usize {
    decoded_size(record) + record.raw.len()
}

/// Adds the keys of every object in `body`, at any depth.
fn add_keys<'a>(body: JsonRef<'a>, keys: &mut HashSet<Cow<'a, str>>) {
    let mut scanner = body.tokens();
    while let Some(token) = scanner.next() {
        if let JsonToken::Scalar(scalar) = token
            && scanner.is_after_key()
            && let Some(key) = scalar.as_str()
        {
            keys.insert(key);
        }
    }
}
