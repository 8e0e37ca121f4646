//! Parses mitmproxy's typed netstrings in place. Each is `LENGTH:DATA` and then one character for its type.

use std::{borrow::Cow, ops::Range, str::FromStr};

/// The most bytes that a plausible length and its colon take.
pub(super) const MAX_LENGTH_PREFIX_BYTES: usize = 13;

/// The type characters: bytes, string, integer, float, boolean, null, list and dictionary.
const TYPE_TAGS: &[u8] = b",;#^!~]}";
const NULL: u8 = b'~';
const LIST: u8 = b']';
const DICTIONARY: u8 = b'}';

/// One value of a flow file. A part of it that is missing, or is of another type than was asked for, reads as null.
#[derive(Clone, Copy)]
pub(super) struct Netstring<'a> {
    data: &'a [u8],
    type_tag: u8,
}

impl Default for Netstring<'_> {
    fn default() -> Self {
        Self { data: &[], type_tag: NULL }
    }
}

/// Parses the length at the start of `bytes`, and returns where that value's data is. It may reach past `bytes`.
pub(super) fn data_range(bytes: &[u8]) -> Option<Range<usize>> {
    let digits = bytes.iter().take(MAX_LENGTH_PREFIX_BYTES - 1).take_while(|byte| byte.is_ascii_digit()).count();
    let length: usize = str::from_utf8(&bytes[..digits]).ok()?.parse().ok()?;
    if bytes.get(digits) != Some(&b':') {
        return None;
    }
    let start = digits + 1;
    Some(start..start.checked_add(length)?)
}

impl<'a> Netstring<'a> {
    /// Parses the value at the start of `input`, and moves `input` past it. Returns `None` if it is broken.
    pub(super) fn parse_next(input: &mut &'a [u8]) -> Option<Self> {
        let Range { start, end } = data_range(input)?;
        let type_tag = *input.get(end)?;
        if !TYPE_TAGS.contains(&type_tag) {
            return None;
        }
        let value = Self { data: &input[start..end], type_tag };
        *input = &input[end + 1..];
        Some(value)
    }

    /// Whether every nested value parses, down to `depth` levels.
    pub(super) fn is_well_formed(self, depth: u8) -> bool {
        if depth == 0 {
            return true;
        }
        let mut rest = self.nested_data();
        while !rest.is_empty() {
            if !Self::parse_next(&mut rest).is_some_and(|value| value.is_well_formed(depth - 1)) {
                return false;
            }
        }
        true
    }

    /// Returns a list's values, or a dictionary's keys and values in turn.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.nested_data();
        std::iter::from_fn(move || Self::parse_next(&mut rest))
    }

    /// Returns the item of a list at `position`.
    pub(super) fn at(self, position: usize) -> Self {
        self.items().nth(position).unwrap_or_default()
    }

    /// Returns the value of `key` in a dictionary.
    pub(super) fn get(self, key: &str) -> Self {
        if self.type_tag != DICTIONARY {
            return Self::default();
        }
        let mut items = self.items();
        while let Some(found_key) = items.next()
            && let Some(value) = items.next()
        {
            if found_key.data == key.as_bytes() {
                return value;
            }
        }
        Self::default()
    }

    pub(super) fn is_null(self) -> bool {
        self.type_tag == NULL
    }

    /// Returns the bytes of a string, or the digits of a number.
    pub(super) fn bytes(self) -> &'a [u8] {
        if self.is_container() { &[] } else { self.data }
    }

    pub(super) fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    pub(super) fn number<N: FromStr>(self) -> Option<N> {
        self.text().parse().ok()
    }

    pub(super) fn is_true(self) -> bool {
        self.data == b"true"
    }

    fn is_container(self) -> bool {
        matches!(self.type_tag, LIST | DICTIONARY)
    }

    fn nested_data(self) -> &'a [u8] {
        if self.is_container() { self.data } else { &[] }
    }
}
