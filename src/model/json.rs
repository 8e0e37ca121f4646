use std::{
    fmt::{self, Write},
    ops::Range,
};

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JsonRef, compact::compact, limits, node::string_end};

/// A JSON value as compact text: no white space, and no escape that JSON does not require.
///
/// Bodies stay in this form from the decoder to the screen, so that storing and searching them builds
/// no tree, and key order, repeated keys and the spelling of numbers survive.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Json(ByteString);

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("nested deeper than the limit of {}", limits::MAX_NESTING_DEPTH)]
    TooDeep,
}

impl Json {
    /// Checks and compacts. Text that is already compact is shared, not copied.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, JsonError> {
        let mut text: Bytes = text.into();
        if text.starts_with(b"\xef\xbb\xbf") {
            text = text.slice(3..);
        }
        let text = ByteString::try_from(text).map_err(|_| JsonError::NotUtf8)?;
        Ok(Self(compact(&text)?.map_or(text, ByteString::from)))
    }

    /// For text that its producer guarantees to be valid and compact.
    pub(crate) fn from_compact_unchecked(text: impl Into<ByteString>) -> Self {
        Self(text.into())
    }

    pub fn from_serialize(value: &(impl Serialize + ?Sized)) -> Self {
        Self::from_compact_unchecked(serde_json::to_string(value).expect("maps that become JSON have string keys"))
    }

    /// Appends text as a string, as [`Self::of`] would spell it.
    pub fn write_string(text: &str, out: &mut Vec<u8>) {
        // With no early exit, this is checked a vector at a time.
        if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
            return serde_json::to_writer(out, text).expect("writing to memory cannot fail");
        }
        out.reserve(text.len() + 2);
        for part in ["\"", text, "\""] {
            out.extend_from_slice(part.as_bytes());
        }
    }

    /// `{"$bin": "base64"}`.
    pub fn binary(bytes: &[u8]) -> Self {
        Self::from_compact_unchecked(format!(r#"{{"$bin":"{}"}}"#, base64_simd::STANDARD.encode_to_string(bytes)))
    }

    /// The bytes of a value that [`Self::binary`] tagged.
    pub fn untag_binary(value: &Value) -> Option<Vec<u8>> {
        let tagged = value.as_object().filter(|object| object.len() == 1)?;
        base64_simd::STANDARD.decode_to_vec(tagged.get("$bin")?.as_str()?).ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_bytes(&self) -> &Bytes {
        self.0.as_bytes()
    }

    pub fn node(&self) -> JsonRef<'_> {
        JsonRef::new(&self.0)
    }

    /// The value at that part of the text, which must be where one of its nodes is.
    pub(crate) fn node_at(&self, part: Range<usize>) -> JsonRef<'_> {
        JsonRef::new(&self.0[part])
    }

    pub fn value(&self) -> Value {
        self.node().value()
    }

    /// Indented by two spaces, with a line for each member.
    pub fn pretty(&self) -> String {
        let mut out = String::with_capacity(self.0.len() * 2);
        self.write_pretty(0, |piece| out.write_str(piece)).expect("writing to memory cannot fail");
        out
    }

    /// [`Self::pretty`] in pieces, to stand that many levels deep. No string is split.
    pub fn write_pretty<E>(&self, mut depth: usize, mut put: impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
        let (bytes, mut at) = (self.0.as_bytes(), 0);
        while let Some(&byte) = bytes.get(at) {
            let is_empty = matches!((byte, bytes.get(at + 1)), (b'[', Some(b']')) | (b'{', Some(b'}')));
            let end = match byte {
                b'"' => string_end(bytes, at),
                b'0'..=b'9' => at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count(),
                _ => at + 1 + usize::from(is_empty),
            };
            let (piece, opens, closes) =
                (&self.0[at..end], matches!(byte, b'[' | b'{') && !is_empty, matches!(byte, b']' | b'}'));
            depth = depth + usize::from(opens) - usize::from(closes);
            if !closes {
                put(if byte == b':' { ": " } else { piece })?;
            }
            if opens || closes || byte == b',' {
                put("\n")?;
                (0..depth).try_for_each(|_| put("  "))?;
            }
            if closes {
                put(piece)?;
            }
            at = end;
        }
        Ok(())
    }

    /// Where a node of this text is in it.
    pub(crate) fn span(&self, node: JsonRef) -> Range<usize> {
        let start = node.text().as_ptr().addr() - self.0.as_ptr().addr();
        start..start + node.text().len()
    }

    /// A copy with `new` in place of `old`, which must be a node of this text.
    pub fn replace(&self, old: JsonRef, new: &Json) -> Self {
        self.replace_all([(old, new.clone())])
    }

    /// A copy with each replacement made. The nodes must be of this text, in order, and none within another.
    pub fn replace_all<'a>(&self, replacements: impl IntoIterator<Item = (JsonRef<'a>, Json)>) -> Self {
        let mut out = String::with_capacity(self.0.len());
        let mut copied = 0;
        for (old, new) in replacements {
            let span = self.span(old);
            out.extend([&self.0[copied..span.start], new.as_str()]);
            copied = span.end;
        }
        Self::from_compact_unchecked(out + &self.0[copied..])
    }
}

impl From<JsonRef<'_>> for Json {
    fn from(node: JsonRef) -> Self {
        Self::from_compact_unchecked(node.text())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn keeps_what_a_tree_would_lose() {
        let json =
            Json::parse("\u{feff} {\"b\": 1.50, \"a\": \"\\u9032\\/\\n\", \"b\": 18446744073709551616}\r\n").unwrap();
        assert_eq!(json.as_str(), r#"{"b":1.50,"a":"進/\n","b":18446744073709551616}"#);
    }

    #[test]
    fn refuses_what_could_not_become_a_value() {
        for text in
            ["[1e999]".to_owned(), r#""\ud800""#.to_owned(), "[".repeat(121) + &"]".repeat(121), "1 2".to_owned()]
        {
            assert!(Json::parse(text).is_err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

        #[test]
        fn accepts_just_what_serde_does(text in r#"([\[\]{},:"\\ \n\x01.eE+-]|[01]{1,2}|"a"|"a":|\\u00e9|true|nul|null){0,7}"#) {
            let value = Json::parse(text.clone()).ok().map(|json| json.value());
            prop_assert_eq!(value, serde_json::from_str::<Value>(&text).ok());
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn pretty_text_compacts_as_serde_would_write_it(value in any_json()) {
            let json = Json::parse(serde_json::to_string_pretty(&value).unwrap()).unwrap();
            prop_assert_eq!(json.as_str(), value.to_string());
            prop_assert_eq!(json.pretty(), serde_json::to_string_pretty(&value).unwrap());
        }
    }
}
