//! The error of every layer and codec.

use crate::model::{Layer, Undecoded};

/// Which layer failed, and why.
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

    /// A failure to decrypt for want of this `--key` argument.
    pub fn missing_key(layer: Layer, argument: &str) -> Self {
        Self { layer, why: format!("{} {argument}", Undecoded::NEEDS_KEY), needs_key: true }
    }

    /// As a record's `undecoded`.
    pub fn note(&self) -> Option<Undecoded> {
        let why = self.to_string();
        Some(if self.needs_key { Undecoded::NeedsKey(why) } else { Undecoded::Failed(why) })
    }
}
