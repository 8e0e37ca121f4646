use std::borrow::Cow;

use serde_json::Value;

/// A value inside a [`Json`](super::Json) text, read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonRef<'a>(&'a str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JsonType {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// An item of an array, or an entry of an object.
#[derive(Clone, Copy, Debug)]
pub struct JsonMember<'a> {
    pub key: Option<JsonRef<'a>>,
    pub value: JsonRef<'a>,
}

impl<'a> JsonMember<'a> {
    /// The key's JSON text, or nothing for an item.
    pub fn key_text(&self) -> &'a str {
        self.key.map_or("", JsonRef::text)
    }
}

impl<'a> JsonRef<'a> {
    pub const NULL: JsonRef<'static> = JsonRef("null");

    pub(super) fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// Its JSON text.
    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn value(self) -> Value {
        serde_json::from_str(self.0).unwrap_or_default()
    }

    pub fn json_type(self) -> JsonType {
        match self.0.as_bytes().first() {
            Some(b'{') => JsonType::Object,
            Some(b'[') => JsonType::Array,
            Some(b'"') => JsonType::String,
            Some(b't' | b'f') => JsonType::Bool,
            Some(b'n') | None => JsonType::Null,
            Some(_) => JsonType::Number,
        }
    }

    /// An array's elements; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = JsonRef<'a>> {
        let mut rest = self.inside(JsonType::Array);
        std::iter::from_fn(move || take_value(&mut rest))
    }

    /// An object's keys and values; nothing for any other value.
    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, JsonRef<'a>)> {
        let mut rest = self.inside(JsonType::Object);
        std::iter::from_fn(move || Some((take_value(&mut rest)?.as_str()?, take_value(&mut rest)?)))
    }

    /// An array's items or an object's entries; nothing for any other value.
    pub fn members(self) -> Vec<JsonMember<'a>> {
        let mut members: Vec<JsonMember> = self.items().map(|value| JsonMember { key: None, value }).collect();
        let mut rest = self.inside(JsonType::Object);
        while let (Some(key), Some(value)) = (take_value(&mut rest), take_value(&mut rest)) {
            members.push(JsonMember { key: Some(key), value });
        }
        members
    }

    pub fn is_container(self) -> bool {
        matches!(self.json_type(), JsonType::Array | JsonType::Object)
    }

    pub fn get(self, key: &str) -> Option<JsonRef<'a>> {
        self.entries().find(|(found, _)| found == key).map(|(_, value)| value)
    }

    /// The values of `key` at any depth, in text order.
    pub fn descendants(self, key: &str) -> impl Iterator<Item = JsonRef<'a>> + use<'a> {
        let needle = format!("{}:", Value::from(key));
        let finder = memchr::memmem::Finder::new(&needle).into_owned();
        let (text, mut from) = (self.0, 0);
        std::iter::from_fn(move || {
            loop {
                let start = from + finder.find(&text.as_bytes()[from..])?;
                from = start + needle.len();
                // A quote inside a string follows a backslash, so this one opens a key.
                if text[..start].ends_with(['{', ',']) {
                    return take_value(&mut &text[from..]);
                }
            }
        })
    }

    #[inline(always)]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        let is_escaped = inner.bytes().fold(false, |found, byte| found | (byte == b'\\'));
        if is_escaped { serde_json::from_str(self.0).ok().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// A string's content, or the spelling of a number, a boolean or null.
    pub fn scalar_text(self) -> Option<Cow<'a, str>> {
        match self.json_type() {
            JsonType::Array | JsonType::Object => None,
            JsonType::String => self.as_str(),
            _ => Some(self.0.into()),
        }
    }

    /// `5` or `"5"`: servers send both.
    pub fn as_integer(self) -> Option<i64> {
        self.0.trim_matches('"').parse().ok()
    }

    fn inside(self, shape: JsonType) -> &'a str {
        if self.json_type() == shape { self.0.get(1..self.0.len() - 1).unwrap_or_default() } else { "" }
    }
}

/// Takes the first value, and the comma or colon after it.
fn take_value<'a>(rest: &mut &'a str) -> Option<JsonRef<'a>> {
    let bytes = rest.as_bytes();
    let end = match bytes.first()? {
        b'"' => string_end(bytes, 0),
        b'[' | b'{' => container_end(bytes),
        _ => literal_end(bytes),
    };
    let value = JsonRef(rest.get(..end)?);
    *rest = rest.get(end + 1..).unwrap_or_default();
    Some(value)
}

/// Just past the quote that closes the string which opens at `start`.
#[inline]
pub(crate) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at = first_of(bytes, at, [b'"', b'\\'], |rest| memchr::memchr2(b'"', b'\\', rest));
        match bytes.get(at) {
            Some(b'"') => return at + 1,
            Some(_) => at += 2,
            None => return bytes.len(),
        }
    }
}

/// Just past the number, boolean or null at the start.
#[inline]
pub(super) fn literal_end(bytes: &[u8]) -> usize {
    first_of(bytes, 0, [b',', b']', b'}'], |rest| memchr::memchr3(b',', b']', b'}', rest))
}

/// The position of the first of those bytes from `at` on, or the end. Most values are short, and starting a vector
/// search costs more than it saves, so their first bytes are looked at a word at a time.
#[inline(always)]
fn first_of<const N: usize>(
    bytes: &[u8],
    mut at: usize,
    wanted: [u8; N],
    search: impl Fn(&[u8]) -> Option<usize>,
) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    for _ in 0..4 {
        let Some(word) = bytes.get(at..).and_then(|rest| rest.first_chunk()) else { break };
        let differences = wanted.map(|byte| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte)));
        // The lowest bit that this leaves is in the first byte that is zero.
        let zeros = differences.iter().fold(0, |zeros, word| zeros | (word.wrapping_sub(ONES) & !word)) & (ONES << 7);
        if zeros != 0 {
            return at + zeros.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    bytes.get(at..).and_then(search).map_or(bytes.len(), |length| at + length)
}

fn container_end(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        at = if byte == b'"' { string_end(bytes, at) } else { at + 1 };
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::Json,
        testing::{any_json, seeded},
    };

    fn rebuild(node: JsonRef) -> Value {
        match node.json_type() {
            JsonType::Array => node.items().map(rebuild).collect(),
            JsonType::Object => node.entries().map(|(key, value)| (key.into_owned(), rebuild(value))).collect(),
            _ => node.value(),
        }
    }

    #[test]
    fn a_key_quoted_in_a_string_is_no_descendant() {
        let json = Json::parse(r#"{"a":1,"t":"{\"a\":2}","x\"a":3,"b":[{"a":[4]}]}"#).unwrap();
        assert_eq!(json.node().descendants("a").map(JsonRef::text).collect::<Vec<_>>(), ["1", "[4]"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn walking_finds_what_serde_finds(value in any_json()) {
            prop_assert_eq!(rebuild(Json::from_serialize(&value).node()), value);
        }
    }
}
