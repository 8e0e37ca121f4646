//! The shape of each kind of message in a recording.

use std::{borrow::Cow, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{
    example::Example,
    infer::walk,
    samples::{Samples, weight},
    value_shape::{ValueShape, is_id},
};
use crate::{
    decode::Games,
    model::{Dir, JsonRef, JsonToken, Kind, Protocol, Record, SkippedCheck, Transport, batches, text},
    scrub::FoundSecrets,
};

/// How many distinct names are told apart.
const NAMES: usize = 20_000;

/// How many bytes of bodies are walked at once, side by side.
const BATCH: usize = 4 << 20;

const MOST_LANES: usize = 8;

#[derive(Default)]
pub struct RecordingShapes {
    by_name: HashMap<String, Vec<MessageShape>>,
    pub(super) samples: Samples,
    /// The order of the next record.
    next: u64,
    /// Some of it was recorded from the wire, so what it lacks did not happen.
    pub(super) is_whole: bool,
    bodiless: u64,
    /// The names and directions of the records that were left out for want of a body.
    bodiless_names: HashSet<(String, Dir)>,
    past_limit: u64,
}

/// One name in one direction. An ack has the name of its event, and is a message of its own.
pub(super) struct MessageShape {
    pub(super) protocol: Protocol,
    pub(super) name: String,
    pub(super) dir: Dir,
    pub(super) is_ack: bool,
    pub(super) body: ValueShape,
}

impl MessageShape {
    pub(super) fn first(&self) -> &Example {
        self.body.first_example().expect("a message is made for its first record")
    }

    /// "request", "push", "ack" and so on.
    pub(super) fn role(&self) -> &'static str {
        match (self.first().record.kind, self.dir) {
            (Kind::Event | Kind::Message, Dir::Down) => "push",
            (Kind::Event, Dir::Up) => "message",
            (kind, _) => kind.as_str(),
        }
    }

    fn is(&self, protocol: &Protocol, dir: Dir, is_ack: bool) -> bool {
        (self.dir, self.is_ack) == (dir, is_ack) && self.protocol == *protocol
    }

    fn is_like(&self, other: &Self) -> bool {
        self.is(&other.protocol, other.dir, other.is_ack)
    }
}

impl RecordingShapes {
    /// Reads a whole recording, on every core.
    pub fn from_records(records: impl IntoIterator<Item = Record>) -> Self {
        Self::default().sequel(records)
    }

    /// Reads another recording, whose records count as later than this one's.
    pub(super) fn sequel(&self, records: impl IntoIterator<Item = Record>) -> Self {
        let mut all = Self::default();
        let lanes = rayon::current_num_threads().min(MOST_LANES);
        let mut lanes: Vec<Self> = std::iter::repeat_with(Self::default).take(lanes).collect();
        let mut next = self.next;
        for mut batch in batches(records, BATCH, weight_with_payload) {
            batch.iter().for_each(|record| all.samples.offer(record));
            let share = batch.len().div_ceil(lanes.len());
            lanes.par_iter_mut().zip(batch.par_chunks_mut(share)).enumerate().for_each(|(number, (lane, records))| {
                lane.next = next + (number * share) as u64;
                // Taken, so that freeing them is shared out too.
                records.iter_mut().for_each(|record| lane.add(&std::mem::take(record)));
            });
            next += batch.len() as u64;
        }
        all.next = next;
        lanes.into_iter().for_each(|lane| all.merge(lane));
        all
    }

    pub fn add(&mut self, record: &Record) {
        self.next += 1;
        if matches!(record.kind, Kind::Control | Kind::Error) {
            return;
        }
        if record.is_body_unknown() || !record.has_whole_payload() {
            if self.bodiless_names.len() < NAMES {
                self.bodiless_names.insert((general_name(&record.name).into(), record.dir));
            }
            return self.bodiless += 1;
        }
        self.is_whole |= record.transport != Transport::Decoded;
        let (name, is_ack) = (general_name(&record.name), record.kind == Kind::Ack);
        let has_room = self.by_name.len() < NAMES;
        let messages = match self.by_name.get_mut(&*name) {
            Some(messages) => messages,
            None if has_room => self.by_name.entry(name.to_string()).or_default(),
            None => return self.past_limit += 1,
        };
        let known = messages.iter().position(|message| message.is(&record.protocol, record.dir, is_ack));
        let position = known.unwrap_or_else(|| {
            let (protocol, name) = (record.protocol.clone(), name.into());
            messages.push(MessageShape { protocol, name, dir: record.dir, is_ack, body: ValueShape::default() });
            messages.len() - 1
        });
        walk(&mut messages[position].body, record, self.next);
    }

    /// Adds what another recording showed.
    pub(super) fn merge(&mut self, other: Self) {
        for theirs in other.by_name.into_values().flatten() {
            let messages = self.by_name.entry(theirs.name.clone()).or_default();
            match messages.iter_mut().find(|mine| mine.is_like(&theirs)) {
                Some(mine) => mine.body.merge(theirs.body),
                None => messages.push(theirs),
            }
        }
        self.samples.merge(other.samples);
        self.next = self.next.max(other.next);
        self.is_whole |= other.is_whole;
        self.bodiless += other.bodiless;
        self.bodiless_names.extend(other.bodiless_names);
        self.past_limit += other.past_limit;
    }

    /// Any record may show a key or a message's name to be somebody's name. Where too many were read to learn from them
    /// all, this reads `records`, which are those of all the recordings, again for that alone.
    pub fn scan_for_secret_keys(all: &mut [Self], games: &Games, records: impl IntoIterator<Item = Record>) {
        if !all.iter().any(|shapes| shapes.samples.is_partial) {
            return;
        }
        let mut words = HashSet::default();
        for record in all.iter().flat_map(Self::examples) {
            words.insert(Cow::Borrowed(&*record.name));
            words.extend(keys(record.node()));
        }
        let words: Vec<&str> = words.iter().map(|word| &**word).collect();
        all[0].samples.rest = FoundSecrets::occurring_in(&words, games, batches(records, BATCH, weight_with_payload));
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The records that were left out.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let reasons = [
            (self.bodiless, "the body is missing or not decoded".into()),
            (self.past_limit, format!("past the limit of {NAMES} distinct names")),
        ];
        let reasons = reasons.into_iter().filter(|(count, _)| *count > 0);
        reasons.map(|(count, why)| SkippedCheck::new(text::pluralize(count, "record"), why)).collect()
    }

    /// The records that findings and schemas may quote, for a scrubber to learn from.
    pub(super) fn examples(&self) -> impl Iterator<Item = &Record> {
        let mut found = BTreeMap::new();
        let mut slots: Vec<&ValueShape> = self.by_name.values().flatten().map(|message| &message.body).collect();
        while let Some(slot) = slots.pop() {
            let absent = slot.fields.iter().filter_map(|field| field.absent.as_ref());
            for example in slot.seen.iter().filter_map(|seen| seen.first.as_ref()).chain(absent) {
                found.insert((&example.record.session, example.order), &example.record);
            }
            slots.extend(slot.fields.iter().map(|field| &field.slot));
            slots.extend([&slot.items, &slot.entries].into_iter().filter_map(Option::as_deref));
        }
        found.into_values()
    }

    /// In the order in which they first came.
    pub(super) fn messages(&self) -> Vec<&MessageShape> {
        let mut messages: Vec<&MessageShape> = self.by_name.values().flatten().collect();
        messages.sort_by_key(|message| (message.first().order, &message.name, message.dir));
        messages
    }

    /// Whether such a message came, though its body may not have been saved.
    pub(super) fn has_seen(&self, other: &MessageShape) -> bool {
        self.counterpart(other).is_some() || self.bodiless_names.contains(&(other.name.clone(), other.dir))
    }

    pub(super) fn counterpart(&self, other: &MessageShape) -> Option<&MessageShape> {
        self.by_name.get(&other.name)?.iter().find(|message| message.is_like(other))
    }
}

fn weight_with_payload(record: &Record) -> usize {
    weight(record) + record.raw.len()
}

/// At any depth.
fn keys(body: JsonRef<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let mut scanner = body.tokens();
    std::iter::from_fn(move || {
        loop {
            if let JsonToken::Scalar(scalar) = scanner.next()?
                && scanner.is_after_key()
            {
                return scalar.as_str();
            }
        }
    })
}

/// `/users/17/decks` and `/users/18/decks` are one message, `/users/{id}/decks`.
fn general_name(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| byte.is_ascii_digit()) || !name.contains('/') || !name.split('/').any(is_id) {
        return name.into();
    }
    name.split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).collect::<Vec<_>>().join("/").into()
}
