//! A borrowed JSON value: its type, and the content of a string or a number.

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

use crate::model::replace_text_ranges::range_within;

/// A value inside a [`Json`](super::Json) text, read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonRef<'a>(&'a str);

/// The six types of JSON value, in the order in which jq sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JsonType {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl JsonType {
    pub const ALL: [Self; 6] = [Self::Null, Self::Bool, Self::Number, Self::String, Self::Array, Self::Object];

    /// The type of the value whose text starts with `byte`.
    #[inline(always)]
    pub(super) fn from_first_byte(byte: Option<u8>) -> Self {
        match byte {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Bool,
            Some(b'n') | None => Self::Null,
            Some(_) => Self::Number,
        }
    }

    /// The type's name in JSON Schema and in jq.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "boolean",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

impl<'a> JsonRef<'a> {
    pub const NULL: JsonRef<'static> = JsonRef("null");

    /// `text` must be one valid, compact JSON value.
    pub(super) fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The value's JSON text, which for a string includes its quotes and escapes.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// Parses the value into a `serde_json` tree.
    pub fn value(self) -> Value {
        serde_json::from_str(self.0).unwrap_or_default()
    }

    pub fn json_type(self) -> JsonType {
        JsonType::from_first_byte(self.0.as_bytes().first().copied())
    }

    /// Whether the value is an array or an object.
    pub fn is_container(self) -> bool {
        matches!(self.json_type(), JsonType::Array | JsonType::Object)
    }

    /// A string's content with its escapes decoded, or `None` for a value of another type.
    #[inline(always)]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        // With no early exit, this is checked a vector at a time.
        let has_escapes = inner.bytes().fold(false, |found, byte| found | (byte == b'\\'));
        if has_escapes { serde_json::from_str(self.0).ok().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// A string's content, or the spelling of a number, a boolean or null. `None` for an array or an object.
    pub fn scalar_text(self) -> Option<Cow<'a, str>> {
        match self.json_type() {
            JsonType::Array | JsonType::Object => None,
            JsonType::String => self.as_str(),
            _ => Some(self.0.into()),
        }
    }

    /// The integer in a value such as `5` or `"5"`. Servers send both forms.
    pub fn as_integer(self) -> Option<i64> {
        self.0.trim_matches('"').parse().ok()
    }

    /// The byte range of `inner` in this value's text. `inner` must have been read from this value.
    pub(crate) fn span_of(self, inner: JsonRef) -> Range<usize> {
        range_within(self.0, inner.0)
    }
}
