//! The few records that are kept to be quoted, and finding a value in them again.

use std::{cell::OnceCell, hash::BuildHasher, sync::Arc};

use bytes::Bytes;
use foldhash::{HashMap, quality::FixedState};

use super::{RecordingShapes, shapes::MessageShape, value_shape::is_id};
use crate::{
    decode::Games,
    model::{Body, HttpHead, Json, JsonRef, JsonType, Protocol, Record, Transport},
    scrub::{ScrubReport, Scrubber, SecretCollector},
};

pub(super) type Example = Arc<Sample>;

pub(super) struct Sample {
    /// Its place among the records that were read.
    pub(super) order: u64,
    pub(super) record: Record,
}

impl Sample {
    pub(super) fn of(record: &Record, order: u64) -> Example {
        Arc::new(Self { order, record: detach(record) })
    }
}

/// A real copy: a record's body is a slice of its whole block, and would keep that alive.
pub(super) fn detach(record: &Record) -> Record {
    let copy =
        |http: &HttpHead| HttpHead { head: Bytes::copy_from_slice(&http.head), trailers: Bytes::new(), ..http.clone() };
    let body = match &record.body {
        Body::Json(json) => Body::Json(json.node().into()),
        other => other.clone(),
    };
    Record { body, http: record.http.as_ref().map(copy), raw: Bytes::new(), delivered: None, ..record.clone() }
}

/// One step of a path into a body.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Key(String),
    Items,
    /// The keys that are ids, or all keys.
    Entries {
        all: bool,
    },
}

impl Step {
    pub(super) fn as_str(&self) -> &str {
        if let Self::Key(key) = self { key } else { "*" }
    }
}

/// Quotes from examples. Nothing is learned or scrubbed until something is quoted.
pub(super) struct Quoter<'a> {
    /// `None` keeps secrets.
    games: Option<&'a Games>,
    shapes: Vec<&'a RecordingShapes>,
    scrubber: OnceCell<Scrubber>,
    /// One that knows more than these shapes were drawn from, and has the last word.
    pub(super) wider: Option<&'a Scrubber>,
    shown: HashMap<*const Sample, Option<Json>>,
    scalars: HashMap<*const Sample, Scalars>,
}

/// The first plain value of each type at each path, by the path's hash.
type Scalars = HashMap<(u64, JsonType), Json>;

impl<'a> Quoter<'a> {
    pub(super) fn new(games: &'a Games, keep_secrets: bool, shapes: Vec<&'a RecordingShapes>) -> Self {
        Self {
            games: (!keep_secrets).then_some(games),
            shapes,
            scrubber: OnceCell::new(),
            wider: None,
            shown: HashMap::default(),
            scalars: HashMap::default(),
        }
    }

    /// The first value at `path` that is `wanted`. There is none where scrubbing took it away.
    pub(super) fn quote(
        &mut self,
        example: &Example,
        path: &[Step],
        wanted: &dyn Fn(JsonRef) -> bool,
    ) -> Option<JsonRef<'_>> {
        let key = Arc::as_ptr(example);
        if !self.shown.contains_key(&key) {
            self.shown.insert(key, self.body(&example.record));
        }
        find(self.shown[&key].as_ref()?.node(), path, wanted)
    }

    /// As [`Self::quote`], for a caller that wants every plain value of a body: it is walked only once.
    pub(super) fn scalar(&mut self, example: &Example, path: &[Step], shape: JsonType) -> Option<Json> {
        if path.contains(&Step::Entries { all: true }) {
            return self.quote(example, path, &|node| node.json_type() == shape).map(Json::from);
        }
        let key = Arc::as_ptr(example);
        if !self.scalars.contains_key(&key) {
            let mut scalars = Scalars::default();
            self.quote(example, &[], &|_| true).inspect(|&body| gather(body, 0, &mut scalars));
            self.scalars.insert(key, scalars);
        }
        self.scalars[&key].get(&(path.iter().map(Step::as_str).fold(0, hash_step), shape)).cloned()
    }

    /// A key may be somebody's id or name.
    pub(super) fn key(&self, key: &str) -> String {
        self.scrubbers().fold(key.into(), |key, scrubber| scrubber.scrub_key(&key))
    }

    /// So may a part of a URL's path.
    pub(super) fn name(&self, message: &MessageShape) -> String {
        let scrub = if message.protocol == Protocol::HTTP { Scrubber::scrub_text } else { Scrubber::scrub_name };
        self.scrubbers().fold(message.name.clone(), |name, scrubber| scrub(scrubber, &name))
    }

    fn scrubbers(&self) -> impl Iterator<Item = &Scrubber> {
        self.scrubber().into_iter().chain(self.wider)
    }

    pub(super) fn pointer(&self, path: &[Step]) -> String {
        path.iter().map(|step| format!("/{}", self.key(step.as_str()).replace('~', "~0").replace('/', "~1"))).collect()
    }

    fn body(&self, record: &Record) -> Option<Json> {
        let Some(scrubber) = self.scrubber().filter(|_| record.body != Body::None) else {
            return (record.body != Body::Bytes).then(|| record.body_json());
        };
        // With no carrier there are no wire bytes to make again.
        let mut copy = Record { transport: Transport::Decoded, ..record.clone() };
        scrubber.scrub_record(&mut copy, &mut ScrubReport::default());
        copy.body.json().cloned()
    }

    fn scrubber(&self) -> Option<&Scrubber> {
        let games = self.games?;
        Some(self.scrubber.get_or_init(|| {
            let mut learner = SecretCollector::new(games);
            self.shapes
                .iter()
                .flat_map(|shapes| shapes.samples.records().iter().chain(shapes.examples()))
                .for_each(|record| learner.collect(record));
            self.shapes.iter().for_each(|shapes| learner.add_found(&shapes.samples.rest));
            let is_partial = self.shapes.iter().any(|shapes| shapes.samples.is_partial);
            if is_partial { learner.finish().into_strict() } else { learner.finish() }
        }))
    }
}

fn find<'a>(node: JsonRef<'a>, path: &[Step], wanted: &dyn Fn(JsonRef) -> bool) -> Option<JsonRef<'a>> {
    let Some((step, rest)) = path.split_first() else { return Some(node).filter(|&node| wanted(node)) };
    let leads_on = |key: &str| match step {
        Step::Key(name) => name == key,
        Step::Entries { all } => *all || is_id(key),
        Step::Items => false,
    };
    match step {
        Step::Items => node.items().find_map(|item| find(item, rest, wanted)),
        _ => node.entries().filter(|(key, _)| leads_on(key)).find_map(|(_, value)| find(value, rest, wanted)),
    }
}

fn gather(node: JsonRef, path: u64, scalars: &mut Scalars) {
    match node.json_type() {
        JsonType::Array => node.items().for_each(|item| gather(item, hash_step(path, "*"), scalars)),
        JsonType::Object => {
            for (key, value) in node.entries() {
                gather(value, hash_step(path, if is_id(&key) { "*" } else { &key }), scalars);
            }
        }
        shape => drop(scalars.entry((path, shape)).or_insert_with(|| node.into())),
    }
}

fn hash_step(path: u64, step: &str) -> u64 {
    FixedState::default().hash_one((path, step))
}
