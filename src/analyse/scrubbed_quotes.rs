//! Gives the values, keys and names that findings and schemas show, with their secrets scrubbed.

use std::{cell::OnceCell, hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, quality::FixedState};

use super::{
    id_detection::is_id,
    quotable_records::Example,
    shapes_by_message::{MessageShape, RecordingShapes},
    value_shape::ShapeStep,
};
use crate::{
    decode::Games,
    model::{Body, Json, JsonRef, JsonType, Protocol, Record, Transport},
    scrub::{ScrubReport, Scrubber, SecretCollector},
};

/// The hash of the path that has no step.
const ROOT_PATH_HASH: u64 = 0;

/// Quotes from example records. No secret is collected or scrubbed until something is quoted.
pub(super) struct Quoter<'a> {
    games: &'a Games,
    keep_secrets: bool,
    /// The recordings that secrets are collected from.
    recordings: Vec<&'a RecordingShapes>,
    own_scrubber: OnceCell<Scrubber>,
    /// A scrubber that has seen more records than `recordings` have. It is applied last.
    pub(super) outer_scrubber: Option<&'a Scrubber>,
    /// Each example's body as it may be shown, or `None` if it may not be.
    scrubbed_bodies: HashMap<*const Example, Option<Json>>,
    scalar_indexes: HashMap<*const Example, ScalarIndex>,
}

/// A body's first scalar of each type at each path, by the path's hash and the type.
type ScalarIndex = HashMap<(u64, JsonType), Json>;

impl<'a> Quoter<'a> {
    pub(super) fn new(games: &'a Games, keep_secrets: bool, recordings: Vec<&'a RecordingShapes>) -> Self {
        Self {
            games,
            keep_secrets,
            recordings,
            own_scrubber: OnceCell::new(),
            outer_scrubber: None,
            scrubbed_bodies: HashMap::default(),
            scalar_indexes: HashMap::default(),
        }
    }

    /// The example's first value at `path` for which `is_wanted` holds, or `None` if scrubbing took it away.
    pub(super) fn find_value(
        &mut self,
        example: &Arc<Example>,
        path: &[ShapeStep],
        is_wanted: &dyn Fn(JsonRef) -> bool,
    ) -> Option<JsonRef<'_>> {
        find_at_path(self.scrubbed_body(example)?, path, is_wanted)
    }

    /// The example's first scalar of a type at `path`. Unlike [`Self::find_value`], this reads a body only once however
    /// many of its values are asked for.
    pub(super) fn find_scalar(
        &mut self,
        example: &Arc<Example>,
        path: &[ShapeStep],
        json_type: JsonType,
    ) -> Option<Json> {
        // The index has `*` only for the keys that look like ids.
        if path.contains(&ShapeStep::AllValues) {
            return self.find_value(example, path, &|value| value.json_type() == json_type).map(Json::from);
        }

        let address = Arc::as_ptr(example);
        if !self.scalar_indexes.contains_key(&address) {
            let mut index = ScalarIndex::default();
            if let Some(body) = self.scrubbed_body(example) {
                index_scalars(body, ROOT_PATH_HASH, &mut index);
            }
            self.scalar_indexes.insert(address, index);
        }
        let path_hash = path.iter().map(ShapeStep::as_str).fold(ROOT_PATH_HASH, extend_path_hash);
        self.scalar_indexes[&address].get(&(path_hash, json_type)).cloned()
    }

    /// Scrubs an object's key, which may be somebody's id or name.
    pub(super) fn key(&self, key: &str) -> String {
        self.apply_scrubbers(key, Scrubber::scrub_key)
    }

    /// Scrubs a message's name, which may be a URL's path with somebody's id or name in it.
    pub(super) fn message_name(&self, message: &MessageShape) -> String {
        self.name(&message.protocol, &message.name)
    }

    /// Scrubs the name of a message of this protocol.
    pub(super) fn name(&self, protocol: &Protocol, name: &str) -> String {
        let scrub = if *protocol == Protocol::HTTP { Scrubber::scrub_text } else { Scrubber::scrub_name };
        self.apply_scrubbers(name, scrub)
    }

    /// Finishes scrubbing a text that was taken from [`Self::scrubbed_body`].
    pub(super) fn apply_outer_scrubber(&self, text: String) -> String {
        match self.outer_scrubber {
            Some(scrubber) => scrubber.scrub_text(&text),
            None => text,
        }
    }

    /// Writes a path as a JSON pointer with scrubbed keys.
    pub(super) fn pointer(&self, path: &[ShapeStep]) -> String {
        path.iter().map(|step| format!("/{}", self.key(step.as_str()).replace('~', "~0").replace('/', "~1"))).collect()
    }

    fn apply_scrubbers(&self, text: &str, scrub: fn(&Scrubber, &str) -> String) -> String {
        let mut text = text.to_owned();
        if let Some(scrubber) = self.own_scrubber() {
            text = scrub(scrubber, &text);
        }
        if let Some(scrubber) = self.outer_scrubber {
            text = scrub(scrubber, &text);
        }
        text
    }

    /// An example's body as it may be shown, or `None` if it may not be.
    pub(super) fn scrubbed_body(&mut self, example: &Arc<Example>) -> Option<JsonRef<'_>> {
        let address = Arc::as_ptr(example);
        if !self.scrubbed_bodies.contains_key(&address) {
            self.scrubbed_bodies.insert(address, self.scrub_body(&example.record));
        }
        self.scrubbed_bodies[&address].as_ref().map(Json::node)
    }

    fn scrub_body(&self, record: &Record) -> Option<Json> {
        if let Some(scrubber) = self.own_scrubber()
            && record.body != Body::None
        {
            // With no transport, the scrubber has no wire bytes to encode again.
            let mut copy = Record { transport: Transport::Decoded, ..record.clone() };
            scrubber.scrub_record(&mut copy, &mut ScrubReport::default());
            return copy.body.json().cloned();
        }
        if record.body == Body::Bytes { None } else { Some(record.body_json()) }
    }

    /// The scrubber for the secrets in `recordings`, or `None` if secrets are to be kept.
    fn own_scrubber(&self) -> Option<&Scrubber> {
        if self.keep_secrets {
            return None;
        }
        Some(self.own_scrubber.get_or_init(|| self.build_scrubber()))
    }

    fn build_scrubber(&self) -> Scrubber {
        let mut collector = SecretCollector::new(self.games);
        for recording in &self.recordings {
            for record in recording.samples.records().iter().chain(recording.example_records()) {
                collector.collect(record);
            }
        }
        for recording in &self.recordings {
            collector.add_found(&recording.samples.secrets_in_keys);
        }

        let scrubber = collector.finish();
        let is_partial = self.recordings.iter().any(|recording| recording.samples.is_partial);
        if is_partial { scrubber.into_strict() } else { scrubber }
    }
}

fn find_at_path<'a>(
    value: JsonRef<'a>,
    path: &[ShapeStep],
    is_wanted: &dyn Fn(JsonRef) -> bool,
) -> Option<JsonRef<'a>> {
    let Some((step, rest)) = path.split_first() else {
        return if is_wanted(value) { Some(value) } else { None };
    };
    let find_under_keys = |is_selected: &dyn Fn(&str) -> bool| {
        value.entries().filter(|(key, _)| is_selected(key)).find_map(|(_, inner)| find_at_path(inner, rest, is_wanted))
    };
    match step {
        ShapeStep::Items => value.items().find_map(|item| find_at_path(item, rest, is_wanted)),
        ShapeStep::Field(name) => find_under_keys(&|key| key == name),
        ShapeStep::IdValues => find_under_keys(&is_id),
        ShapeStep::AllValues => find_under_keys(&|_| true),
    }
}

/// Adds the scalars within `value`, which is at the path with the given hash.
fn index_scalars(value: JsonRef, path_hash: u64, index: &mut ScalarIndex) {
    match value.json_type() {
        JsonType::Array => {
            for item in value.items() {
                index_scalars(item, extend_path_hash(path_hash, "*"), index);
            }
        }
        JsonType::Object => {
            for (key, inner) in value.entries() {
                let step = if is_id(&key) { "*" } else { &key };
                index_scalars(inner, extend_path_hash(path_hash, step), index);
            }
        }
        json_type => {
            index.entry((path_hash, json_type)).or_insert_with(|| value.into());
        }
    }
}

fn extend_path_hash(path_hash: u64, step: &str) -> u64 {
    FixedState::default().hash_one((path_hash, step))
}
