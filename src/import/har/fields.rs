//! Reads the fields of a HAR object, any of which may be missing, null or of an unexpected type.

use std::fmt;

use serde::{Deserializer, de::Visitor};

use crate::model::{JsonRef, text::escape_non_utf8};

/// The exact names and values in a list of `{"name": …, "value": …}` objects.
pub(super) fn pairs(list: JsonRef<'_>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    list.items()
        .filter_map(|pair| Some((scalar(field(pair, "name"))?, scalar(field(pair, "value")).unwrap_or_default())))
}

pub(super) fn field<'a>(object: JsonRef<'a>, key: &str) -> JsonRef<'a> {
    object.get(key).unwrap_or(JsonRef::NULL)
}

pub(super) fn text(object: JsonRef, key: &str) -> Option<String> {
    Some(escape_non_utf8(&scalar(field(object, key))?).into_owned())
}

/// The bytes of a string, or the spelling of a number or boolean.
fn scalar(value: JsonRef) -> Option<Vec<u8>> {
    if value == JsonRef::NULL {
        return None;
    }
    bytes(value).or_else(|| Some(value.scalar_text()?.into_owned().into_bytes()))
}

/// A string's UTF-8, in which `\udc80` to `\udcff` are the bytes that Python could not decode.
pub(super) fn bytes(string: JsonRef) -> Option<Vec<u8>> {
    struct Unescaped;

    impl Visitor<'_> for Unescaped {
        type Value = Vec<u8>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string")
        }

        fn visit_bytes<E>(self, mut rest: &[u8]) -> Result<Vec<u8>, E> {
            let mut bytes = Vec::with_capacity(rest.len());
            while let Some(found) = memchr::memchr(0xed, rest) {
                bytes.extend_from_slice(&rest[..found]);
                let (byte, length) = match rest[found..] {
                    [_, high @ (0xb2 | 0xb3), low, ..] => ((high << 6) | (low & 0x3f), 3),
                    _ => (0xed, 1),
                };
                bytes.push(byte);
                rest = &rest[found + length..];
            }
            bytes.extend_from_slice(rest);
            Ok(bytes)
        }
    }

    serde_json::Deserializer::from_str(string.text()).deserialize_bytes(Unescaped).ok()
}
