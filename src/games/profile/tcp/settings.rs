//! The `[tcp]` table as its author writes it. `docs/tcp.md` describes each setting.

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::{
    decode::HeaderField,
    games::profile::{toml_reader::deserialize_from_str, value_lookup_table::ValueTable},
    model::{BodyPath, Dir, Glob},
};

/// `[tcp]`, or the `[tcp.up]` or `[tcp.down]` that overrides it for one direction.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::games::profile) struct TcpSettings {
    pub(super) header: Option<FieldList>,
    /// What to add to the header's length to get the number of bytes after the header.
    pub(super) adjust: Option<Spanned<i64>>,
    pub(super) delimiter: Option<Spanned<String>>,
    /// The fields that start the payload, within any cipher.
    pub(super) prefix: Option<FieldList>,
    pub(super) cipher: Option<Spanned<StreamCipherSettings>>,
    pub(super) up: Option<Box<Spanned<TcpSettings>>>,
    pub(super) down: Option<Box<Spanned<TcpSettings>>>,
    /// The fields that an answer repeats from its request.
    #[serde(default)]
    pub(super) pair: Vec<BodyPath>,
    /// By the name of a request, the names of its answers.
    #[serde(default)]
    pub(super) answers: ValueTable<Vec<Glob>>,
    /// The names to show in place of those that the messages have, which are often numbers.
    #[serde(default)]
    pub names: ValueTable<String>,
}

pub(super) type FieldList = Spanned<Vec<WrittenField>>;

/// An item of `header` or `prefix`.
#[derive(Deserialize)]
pub(super) struct WrittenField(#[serde(deserialize_with = "deserialize_from_str")] pub(super) HeaderField);

/// The `cipher` of `[tcp]`. Keys of any type are accepted, so that no error from the parser repeats one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StreamCipherSettings {
    pub(super) layer: String,
    /// Which of the script's layers it is.
    pub(super) name: Option<String>,
    pub(super) key: Option<Spanned<Value>>,
    /// The key until the traffic has given `key`.
    pub(super) first_key: Option<Spanned<Value>>,
    /// How many bytes of each new keystream are discarded.
    pub(super) skip: Option<u16>,
    /// How many of a direction's first frames are not encrypted.
    #[serde(default)]
    pub(super) clear_frames: u32,
}

impl TcpSettings {
    /// The table that overrides this one for a direction, if there is one.
    pub(super) fn direction(&self, dir: Dir) -> Option<&Spanned<Self>> {
        if dir == Dir::Up { self.up.as_deref() } else { self.down.as_deref() }
    }

    /// Whether the table has a setting that applies to both directions together.
    pub(super) fn has_shared_setting(&self) -> bool {
        let has_pairing = !self.pair.is_empty() || !self.answers.is_empty();
        has_pairing || !self.names.is_empty() || self.up.is_some() || self.down.is_some()
    }
}
