//! An owned JSON text, and the ways to make one.

use std::{fmt, ops::Range};

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    compact::{JsonError, compact},
    value_ref::JsonRef,
};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A JSON value as compact text: no white space, and no escape that JSON does not require.
///
/// Bodies stay in this form from the decoder to the screen, so that storing and searching them builds
/// no tree, and key order, repeated keys and the spelling of numbers survive.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Json(ByteString);

impl Json {
    /// Validates and compacts JSON text. Text that is already compact is shared, not copied.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, JsonError> {
        let mut bytes: Bytes = text.into();
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes = bytes.slice(BYTE_ORDER_MARK.len()..);
        }
        let text = ByteString::try_from(bytes).map_err(|_| JsonError::NotUtf8)?;
        match compact(&text)? {
            Some(compacted) => Ok(Self(compacted.into())),
            None => Ok(Self(text)),
        }
    }

    /// Wraps text that its producer guarantees to be valid and compact. To change or assemble JSON, use
    /// [`JsonEditor`](super::JsonEditor), [`Self::array`] or [`Self::object`].
    pub(crate) fn from_compact_unchecked(text: impl Into<ByteString>) -> Self {
        Self(text.into())
    }

    /// Serializes a value with serde. Panics if the value has a map whose keys cannot be strings.
    pub fn from_serialize(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("maps that become JSON have string keys").into())
    }

    /// Builds an array of the given items.
    pub fn array(items: impl IntoIterator<Item = Json>) -> Self {
        let mut text = String::from("[");
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                text.push(',');
            }
            text.push_str(item.as_str());
        }
        text.push(']');
        Self(text.into())
    }

    /// Builds an object of the given keys and values, in their order. A repeated key stays repeated.
    pub fn object(entries: impl IntoIterator<Item = (impl AsRef<str>, Json)>) -> Self {
        let mut text = String::from("{");
        for (position, (key, value)) in entries.into_iter().enumerate() {
            if position > 0 {
                text.push(',');
            }
            text.push_str(Self::from_serialize(key.as_ref()).as_str());
            text.push(':');
            text.push_str(value.as_str());
        }
        text.push('}');
        Self(text.into())
    }

    /// Represents bytes, which JSON cannot hold, as the object `{"$bin": "<base64>"}`.
    pub fn binary(bytes: &[u8]) -> Self {
        Self(format!(r#"{{"$bin":"{}"}}"#, base64_simd::STANDARD.encode_to_string(bytes)).into())
    }

    /// The bytes in an object that [`Self::binary`] made, or `None` for any other value.
    pub fn untag_binary(value: &Value) -> Option<Vec<u8>> {
        let tagged = value.as_object().filter(|object| object.len() == 1)?;
        base64_simd::STANDARD.decode_to_vec(tagged.get("$bin")?.as_str()?).ok()
    }

    /// Appends `content` to `out` as a JSON string, spelled as [`Self::from_serialize`] would spell it.
    pub fn write_string(content: &str, out: &mut Vec<u8>) {
        if needs_escapes(content) {
            serde_json::to_writer(out, content).expect("writing to memory cannot fail");
            return;
        }
        out.reserve(content.len() + 2);
        out.push(b'"');
        out.extend_from_slice(content.as_bytes());
        out.push(b'"');
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_bytes(&self) -> &Bytes {
        self.0.as_bytes()
    }

    /// Borrows the whole value, to read it in place.
    pub fn node(&self) -> JsonRef<'_> {
        JsonRef::new(&self.0)
    }

    /// Borrows the value at a byte range that [`JsonRef::span_of`] gave.
    pub(crate) fn node_at(&self, span: Range<usize>) -> JsonRef<'_> {
        JsonRef::new(&self.0[span])
    }

    /// Parses the text into a `serde_json` tree.
    pub fn value(&self) -> Value {
        self.node().value()
    }
}

/// Whether `content` has a character that a JSON string must escape.
#[inline]
pub(super) fn needs_escapes(content: &str) -> bool {
    // With no early exit, this is checked a vector at a time.
    content.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
}

impl From<JsonRef<'_>> for Json {
    fn from(value: JsonRef) -> Self {
        Self(value.text().into())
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
