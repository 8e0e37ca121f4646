//! The protocol as observed, written down for programs and for people.

mod diagram;
mod json;
mod markdown;

pub use json::SUFFIX;

use self::diagram::Outline;
use super::{
    Shapes,
    example::{Quoter, Step},
    slot::{Slot, type_name},
};
use crate::{
    decode::Games,
    model::{Json, Record, Shape, Unchecked},
};

/// A longer value makes a poor example.
const EXAMPLE: usize = 200;

pub struct Schema {
    shapes: Shapes,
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
        let (mut shapes, mut outline) = (Shapes::default(), Outline::default());
        for records in recordings {
            let recording = shapes.sequel(records);
            outline.consider(&recording);
            shapes.merge(recording);
        }
        Self { shapes, outline, games: games.clone(), keep_secrets }
    }

    /// See [`Shapes::vet_keys`].
    pub fn vet_keys(&mut self, records: impl IntoIterator<Item = Record>) {
        if !self.keep_secrets {
            Shapes::vet_keys(std::slice::from_mut(&mut self.shapes), &self.games, records);
        }
    }

    /// How many kinds of message it describes.
    pub fn messages(&self) -> usize {
        self.shapes.messages().len()
    }

    /// The records that were left out.
    pub fn unchecked(&self) -> Vec<Unchecked> {
        self.shapes.unchecked()
    }

    fn quoter(&self) -> Quoter<'_> {
        Quoter::new(&self.games, self.keep_secrets, vec![&self.shapes])
    }
}

/// As JSON Schema calls them.
fn type_names(slot: &Slot) -> Vec<&'static str> {
    let name = |shape| if shape == Shape::Number && !slot.has_fractions { "integer" } else { type_name(shape) };
    slot.shapes().map(name).collect()
}

/// One for each type of plain value.
fn examples(quoter: &mut Quoter, slot: &Slot, path: &[Step]) -> Vec<Json> {
    let example = |shape| quoter.scalar(slot.of(shape).first.as_ref()?, path, shape);
    let found = [Shape::Bool, Shape::Number, Shape::String].into_iter().filter_map(example);
    found.filter(|value| value.as_str().len() <= EXAMPLE).collect()
}
