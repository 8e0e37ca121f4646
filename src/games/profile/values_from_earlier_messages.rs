//! The values that a message takes from earlier ones, and their text in a record's `key`.
//!
//! That text is `name=value&name=value`. A value that is not printable, or that was computed, is `name:hex=…`.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::model::Record;

/// The start of the names of values that come from the request being answered.
const REQUEST_PREFIX: &str = "request.";

const HEX_SUFFIX: &str = ":hex";

/// A longer value is not kept. It is no key, and each later record would repeat it.
pub(super) const MAX_VALUE_BYTES: usize = 8 << 10;

/// The most values that a record's `key` is read for.
const MAX_VALUES: usize = 256;

const ESCAPED_IN_VALUE: &AsciiSet = &CONTROLS.add(b'%').add(b'&');
const ESCAPED_IN_NAME: &AsciiSet = &ESCAPED_IN_VALUE.add(b'=').add(b':');

/// Named values from the traffic.
#[derive(Clone, Default, PartialEq)]
pub(super) struct StoredValues {
    values: Vec<StoredValue>,
    /// The values as a record's `key` has them. It is kept because most messages change none.
    text: String,
}

#[derive(Clone, PartialEq)]
pub(super) struct StoredValue {
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
    pub(super) spelling: Spelling,
}

/// How a value is written as text. A secret's stand-in is chosen by that text, and is read back in the same way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    Text,
    Hex,
}

impl Spelling {
    /// Returns the spelling of a value that the traffic has in this very form.
    pub(super) fn of(bytes: &[u8]) -> Self {
        if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) { Self::Text } else { Self::Hex }
    }

    pub(super) fn write(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Text => String::from_utf8_lossy(bytes),
            Self::Hex => hex::encode(bytes).into(),
        }
    }

    /// The inverse of [`Self::write`]. A text that is not hex stands for its own bytes.
    pub(super) fn read(self, text: &str) -> Vec<u8> {
        match self {
            Self::Text => text.into(),
            Self::Hex => hex::decode(text).unwrap_or_else(|_| text.into()),
        }
    }
}

impl StoredValue {
    pub(super) fn is_of_request(&self) -> bool {
        self.name.starts_with(REQUEST_PREFIX)
    }

    pub(super) fn text(&self) -> Cow<'_, str> {
        self.spelling.write(&self.bytes)
    }
}

impl StoredValues {
    pub(super) const EMPTY: &Self = &Self { values: Vec::new(), text: String::new() };

    /// Reads the values in a record's `key`.
    pub(super) fn of(record: &Record) -> Self {
        let pairs = record.key.as_deref().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let read = |(name, text): (&str, &str)| {
            let (name, spelling) =
                name.strip_suffix(HEX_SUFFIX).map_or((name, Spelling::Text), |name| (name, Spelling::Hex));
            let bytes = spelling.read(&percent_decode_str(text).decode_utf8_lossy());
            StoredValue { name: percent_decode_str(name).decode_utf8_lossy().into(), bytes, spelling }
        };
        pairs.take(MAX_VALUES).map(read).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&StoredValue> {
        self.values.iter().find(|value| value.name == name)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &StoredValue> {
        self.values.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Returns these values, with those of `newer` added or put in their place.
    pub(super) fn with(&self, newer: &Self) -> Self {
        self.iter().chain(newer.iter()).cloned().collect()
    }

    /// Returns the `key` of a record that has these values and `more`.
    pub(super) fn to_key(&self, more: &Self) -> Option<String> {
        match (self.is_empty(), more.is_empty()) {
            (true, true) => None,
            (false, false) => Some([&self.text, "&", &more.text].concat()),
            _ => Some([self.text.as_str(), &more.text].concat()),
        }
    }
}

/// Of two values with one name, the later counts.
impl FromIterator<StoredValue> for StoredValues {
    fn from_iter<I: IntoIterator<Item = StoredValue>>(all: I) -> Self {
        let mut values: Vec<StoredValue> = Vec::new();
        for value in all.into_iter().filter(|value| value.bytes.len() <= MAX_VALUE_BYTES) {
            match values.iter_mut().find(|older| older.name == value.name) {
                Some(older) => *older = value,
                None => values.push(value),
            }
        }

        let mut text = String::new();
        for value in &values {
            if !text.is_empty() {
                text.push('&');
            }
            text.extend(utf8_percent_encode(&value.name, ESCAPED_IN_NAME));
            if value.spelling == Spelling::Hex {
                text.push_str(HEX_SUFFIX);
            }
            text.push('=');
            text.extend(utf8_percent_encode(&value.text(), ESCAPED_IN_VALUE));
        }
        Self { values, text }
    }
}
