//! Reads the fields of a HAR object, any of which may be missing, null or of an unexpected type.

use std::fmt;

use serde::{Deserializer, de::Visitor};

use crate::model::{JsonRef, text::escape_non_utf8};

/// Returns the exact names and values in a list of `{"name": …, "value": …}` objects.
pub(super) fn name_value_pairs(list: JsonRef<'_>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    list.items().filter_map(|pair| {
        let name = scalar_bytes(field(pair, "name"))?;
        let value = scalar_bytes(field(pair, "value")).unwrap_or_default();
        Some((name, value))
    })
}

/// Returns a field of an object, or null if it is missing.
pub(super) fn field<'a>(object: JsonRef<'a>, key: &str) -> JsonRef<'a> {
    object.get(key).unwrap_or(JsonRef::NULL)
}

/// Returns a string, number or boolean field as text, with any bytes that are not UTF-8 escaped.
pub(super) fn text_field(object: JsonRef, key: &str) -> Option<String> {
    let bytes = scalar_bytes(field(object, key))?;
    Some(escape_non_utf8(&bytes).into_owned())
}

/// Returns the bytes of a string, or the spelling of a number or boolean.
fn scalar_bytes(value: JsonRef) -> Option<Vec<u8>> {
    if value == JsonRef::NULL {
        return None;
    }
    string_bytes(value).or_else(|| Some(value.scalar_text()?.into_owned().into_bytes()))
}

/// Returns a JSON string's bytes, or `None` for another type. `\udc80` to `\udcff` become the single bytes that Python
/// writes that way because it could not decode them.
pub(super) fn string_bytes(string: JsonRef) -> Option<Vec<u8>> {
    struct SurrogateUnescaper;

    impl Visitor<'_> for SurrogateUnescaper {
        type Value = Vec<u8>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string")
        }

        /// serde_json gives a lone surrogate as three bytes, of which the first is 0xed.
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

    serde_json::Deserializer::from_str(string.text()).deserialize_bytes(SurrogateUnescaper).ok()
}
