//! Collects the message shapes that a schema is written from, and picks the type names and examples that it shows.

use super::sequence_diagram::TypicalSession;
use crate::{
    analyse::{
        scrubbed_quotes::Quoter,
        shapes_by_message::RecordingShapes,
        value_shape::{ShapeStep, ValueShape},
    },
    decode::Games,
    model::{Json, JsonType, Record, SkippedCheck},
};

/// A longer value makes a poor example.
const MAX_EXAMPLE_BYTES: usize = 200;

/// The shapes of all the messages in some recordings, ready to be written as JSON Schema, C# or Markdown.
pub struct Schema {
    pub(super) shapes: RecordingShapes,
    pub(super) typical_session: TypicalSession,
    games: Games,
    pub(super) keep_secrets: bool,
}

impl Schema {
    /// Reads the recordings. With `keep_secrets`, the schema's examples are not scrubbed.
    pub fn new(
        recordings: impl IntoIterator<Item = impl IntoIterator<Item = Record>>,
        games: &Games,
        keep_secrets: bool,
    ) -> Self {
        let mut shapes = RecordingShapes::default();
        let mut typical_session = TypicalSession::default();
        for records in recordings {
            let recording = shapes.read_next_recording(records);
            typical_session.consider(&recording);
            shapes.merge(recording);
        }
        Self { shapes, typical_session, games: games.clone(), keep_secrets }
    }

    /// Finds the secrets within keys and message names, as [`RecordingShapes::scan_for_secret_keys`] describes.
    pub fn scan_for_secret_keys(&mut self, records: impl IntoIterator<Item = Record>) {
        if !self.keep_secrets {
            RecordingShapes::scan_for_secret_keys(std::slice::from_mut(&mut self.shapes), &self.games, records);
        }
    }

    /// How many kinds of message the schema describes.
    pub fn message_count(&self) -> usize {
        self.shapes.messages().len()
    }

    /// How many records were left out, for each reason.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        self.shapes.skipped_checks()
    }

    pub(super) fn quoter(&self) -> Quoter<'_> {
        Quoter::new(&self.games, self.keep_secrets, vec![&self.shapes])
    }
}

/// The types in a shape, by their names in JSON Schema.
pub(super) fn type_names(shape: &ValueShape) -> Vec<&'static str> {
    let name = |json_type: JsonType| match json_type {
        JsonType::Number if !shape.numbers.has_fractions => "integer",
        _ => json_type.name(),
    };
    shape.types().map(name).collect()
}

/// An example of each scalar type in the shape at `path`, but for null.
pub(super) fn example_values(quoter: &mut Quoter, shape: &ValueShape, path: &[ShapeStep]) -> Vec<Json> {
    let mut values = Vec::new();
    for json_type in [JsonType::Bool, JsonType::Number, JsonType::String] {
        if let Some(example) = &shape.tally(json_type).first
            && let Some(value) = quoter.find_scalar(example, path, json_type)
            && value.as_str().len() <= MAX_EXAMPLE_BYTES
        {
            values.push(value);
        }
    }
    values
}
