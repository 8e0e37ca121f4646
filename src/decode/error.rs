//! The error of every layer and codec.

use crate::model::{Layer, Undecoded};

/// Why a payload could not be decoded or encoded, and at which layer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{layer}: {why}")]
pub struct DecodeError {
    pub layer: Layer,
    pub why: String,
    /// Whether only a `--key` can help.
    pub needs_key: bool,
}

impl DecodeError {
    pub fn new(layer: Layer, why: impl ToString) -> Self {
        Self { layer, why: why.to_string(), needs_key: false }
    }

    /// Returns the error of a cipher whose key is missing. `argument` is what the user must give to `--key`.
    pub fn missing_key(layer: Layer, argument: &str) -> Self {
        Self { layer, why: format!("{} {argument}", Undecoded::NEEDS_KEY), needs_key: true }
    }

    /// Returns this error as the value of a record's `undecoded` field. It is never `None`.
    pub fn note(&self) -> Option<Undecoded> {
        let why = self.to_string();
        Some(if self.needs_key { Undecoded::NeedsKey(why) } else { Undecoded::Failed(why) })
    }
}
