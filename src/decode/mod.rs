//! Messages to records, and values back to payloads. No I/O and no clock.
//!
//! There are two stages. The [`Decoder`] frames: it turns a connection's wire events into records that
//! hold raw payloads, and pairs them. The [`Interpreter`] reads one such record, and fills in its
//! protocol, name and body. Decoding stored records again is the second stage alone.

mod bodies;
mod decoder;
mod dialect;
mod engineio;
mod framing;
mod game;
mod interpreter;
pub mod layers;
mod loose;
pub mod polling;
mod recent;
mod referee;
mod rows;
mod scribe;
mod secrets;
pub mod socketio;

pub use decoder::Decoder;
pub use dialect::{Account, Dialect, Plain, Setup};
pub use framing::{Frames, Framing, GoBetween, Portion};
pub use game::{Content, Game, Games, Reader, Reading, content_type, original_payload};
pub use interpreter::Interpreter;
pub use recent::Recent;
pub use referee::{Checks, Leeway, Referee};
pub use rows::Rows;
pub use scribe::{FileFormat, Piece, Scribe};
pub use secrets::{Codec, Derived, Secrets};

use crate::model::{Layer, Undecoded};

/// Which layer failed, and why.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{layer}: {why}")]
pub struct Fault {
    pub layer: Layer,
    pub why: String,
    /// Whether only a `--key` can help.
    pub needs_key: bool,
}

impl Fault {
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
