//! The protocol as observed, written down for programs and for people.

mod diagram;
mod json;
mod markdown;

pub use json::SCHEMA_FILE_SUFFIX;

use self::diagram::Outline;
use super::{
    RecordingShapes,
    example::{Quoter, Step},
    value_shape::{ValueShape, type_name},
};
use crate::{
    decode::Games,
    model::{Json, JsonType, Record, SkippedCheck},
};

/// A longer value makes a poor example.
const EXAMPLE: usize = 200;

pub struct Schema {
    shapes: RecordingShapes,
    outline: Outline,
    games: Games,
    keep_secrets: bool,
}

impl Schema {
    pub fn new(
        recordings: impl IntoIterator<Item = impl IntoIterator<Item = Record>>,
        games: &Games,
        keep_secrets: bool,
    ) -> Self {
        let (mut shapes, mut outline) = (RecordingShapes::default(), Outline::default());
        for records in recordings {
            let recording = shapes.sequel(records);
            outline.consider(&recording);
            shapes.merge(recording);
        }
        Self { shapes, outline, games: games.clone(), keep_secrets }
    }

    /// See [`Shapes::vet_keys`].
    pub fn scan_for_secret_keys(&mut self, records: impl IntoIterator<Item = Record>) {
        if !self.keep_secrets {
            RecordingShapes::scan_for_secret_keys(std::slice::from_mut(&mut self.shapes), &self.games, records);
        }
    }

    /// How many kinds of message it describes.
    pub fn message_count(&self) -> usize {
        self.shapes.messages().len()
    }

    /// The records that were left out.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        self.shapes.skipped_checks()
    }

    fn quoter(&self) -> Quoter<'_> {
        Quoter::new(&self.games, self.keep_secrets, vec![&self.shapes])
    }
}

/// As JSON Schema calls them.
fn type_names(slot: &ValueShape) -> Vec<&'static str> {
    let name = |shape| if shape == JsonType::Number && !slot.has_fractions { "integer" } else { type_name(shape) };
    slot.shapes().map(name).collect()
}

/// One for each type of plain value.
fn examples(quoter: &mut Quoter, slot: &ValueShape, path: &[Step]) -> Vec<Json> {
    let example = |shape| quoter.scalar(slot.of(shape).first.as_ref()?, path, shape);
    let found = [JsonType::Bool, JsonType::Number, JsonType::String].into_iter().filter_map(example);
    found.filter(|value| value.as_str().len() <= EXAMPLE).collect()
}
