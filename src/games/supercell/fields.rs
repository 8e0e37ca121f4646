//! Parses and encodes the fields of the Supercell messages whose layouts are known.
//!
//! Layouts vary by game and version, so a payload is parsed from its start for as long as it fits, and the rest is its
//! trailing bytes.

use serde_json::{Map, Value};

use super::frame::{
    CLIENT_HELLO, END_CLIENT_TURN, KEEP_ALIVE, KEEP_ALIVE_SERVER, LOGIN, LOGIN_FAILED, LOGIN_OK, OWN_HOME_DATA,
    SERVER_HELLO, SET_ENCRYPTION,
};
use crate::{
    decode::{
        DecodeError,
        layers::{compression, json_rewrite},
    },
    model::{Json, Layer},
};

/// The size of an `Int`, and so of the length that text and bytes start with.
const INT_BYTES: usize = 4;

/// The length that stands for a null string.
const NULL_LENGTH: i32 = -1;

/// How a field is encoded. Numbers and lengths are big-endian.
#[derive(Clone, Copy, PartialEq)]
enum FieldType {
    Int,
    Long,
    /// The lowest bit of a byte. Neighbouring booleans would share a byte, but no layout here has two in a row.
    Bool,
    Text,
    Bytes,
    /// A length, the decompressed size in little-endian, and zlib data.
    Zlib,
}

/// Returns a message's layout as runs of fields of one type, with spaces between their names, or `None` if it is unknown.
fn layout(id: u16) -> Option<&'static [(FieldType, &'static str)]> {
    use FieldType::*;
    Some(match id {
        CLIENT_HELLO => {
            &[(Int, "protocol key_version major minor build"), (Text, "content_hash"), (Int, "device store")]
        }
        SERVER_HELLO => &[(Bytes, "session_key")],
        LOGIN => &[
            (Long, "account_id"),
            (Text, "token"),
            (Int, "major minor build"),
            (Text, "content_hash udid open_udid mac_address device_model"),
            (Int, "locale"),
            (Text, "language advertising_id os_version"),
            (Bool, "is_android"),
            (Text, "imei android_id attribution_id"),
            (Bool, "ad_tracking"),
            (Text, "vendor_id"),
            (Int, "seed"),
        ],
        SET_ENCRYPTION => &[(Bytes, "server_random"), (Int, "method")],
        LOGIN_OK => &[
            (Long, "account_id home_id"),
            (Text, "token facebook_id game_center_id"),
            (Int, "major build content_version"),
            (Text, "environment"),
            (Int, "int_1 int_2 int_3"),
            (Text, "string_1 string_2 string_3"),
            (Int, "int_4"),
            (Text, "google_id country"),
        ],
        LOGIN_FAILED => {
            &[(Int, "code"), (Text, "fingerprint redirect content_url update_url reason"), (Int, "seconds")]
        }
        OWN_HOME_DATA => &[
            (Int, "int_1 int_2 int_3 int_4"),
            (Long, "home_id"),
            (Int, "int_5 int_6 int_7"),
            (Bool, "is_compressed"),
            (Zlib, "village"),
        ],
        END_CLIENT_TURN => &[(Int, "tick checksum command_count")],
        KEEP_ALIVE | KEEP_ALIVE_SERVER => &[],
        _ => return None,
    })
}

/// A payload, split into the fields of its layout that fit and the bytes after them.
pub(super) struct Fields<'a> {
    fields: Vec<MessageField<'a>>,
    pub(super) trailing: &'a [u8],
}

struct MessageField<'a> {
    name: &'static str,
    field_type: FieldType,
    value: Value,
    /// The field as it is encoded in the payload.
    bytes: &'a [u8],
}

impl<'a> Fields<'a> {
    /// Parses the payload of the message with this id. Returns `None` if its layout is unknown.
    pub(super) fn parse(id: u16, payload: &'a [u8]) -> Option<Self> {
        let mut fields = Vec::new();
        let mut trailing = payload;
        for &(field_type, names) in layout(id)? {
            for name in names.split(' ') {
                let Some((value, length)) = parse_value(field_type, trailing) else {
                    return Some(Self { fields, trailing });
                };
                let (bytes, rest) = trailing.split_at(length);
                fields.push(MessageField { name, field_type, value, bytes });
                trailing = rest;
            }
        }
        Some(Self { fields, trailing })
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|field| field.name == name).map(|field| &field.value)
    }

    pub(super) fn into_object(self) -> Map<String, Value> {
        self.fields.into_iter().map(|field| (field.name.into(), field.value)).collect()
    }

    /// Encodes the fields with the values of the object `new_values`, without the trailing bytes. A field that is
    /// unchanged or missing there keeps its bytes.
    pub(super) fn encode(&self, new_values: &Value) -> Result<Vec<u8>, DecodeError> {
        let mut payload = Vec::new();
        for field in &self.fields {
            let Some(value) = new_values.get(field.name).filter(|&value| *value != field.value) else {
                payload.extend_from_slice(field.bytes);
                continue;
            };
            let Some(bytes) = encode_value(field.field_type, value, field.bytes) else {
                let why = format!("the new value does not fit the type of {}", field.name);
                return Err(DecodeError::new(Layer::Fields, why));
            };
            payload.extend(bytes);
        }
        Ok(payload)
    }
}

/// Parses the value at the start of `bytes`, and returns it with its encoded length. Returns `None` if it does not fit.
fn parse_value(field_type: FieldType, bytes: &[u8]) -> Option<(Value, usize)> {
    match field_type {
        FieldType::Int => Some((i32::from_be_bytes(*bytes.first_chunk()?).into(), INT_BYTES)),
        FieldType::Long => Some((i64::from_be_bytes(*bytes.first_chunk()?).into(), size_of::<i64>())),
        FieldType::Bool => Some(((bytes.first()? & 1 == 1).into(), 1)),
        FieldType::Text => parse_length_prefixed(bytes, |content| Some(text_or_binary(content))),
        FieldType::Bytes => parse_length_prefixed(bytes, |content| Some(Json::binary(content).value())),
        FieldType::Zlib => parse_length_prefixed(bytes, |content| {
            let decompressed = bytes::Bytes::from(decompress(content)?);
            Some(match Json::parse(decompressed.clone()) {
                Ok(json) => json.value(),
                Err(_) => text_or_binary(&decompressed),
            })
        }),
    }
}

fn parse_length_prefixed(bytes: &[u8], parse_content: impl Fn(&[u8]) -> Option<Value>) -> Option<(Value, usize)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let length = i32::from_be_bytes(*length);
    if length == NULL_LENGTH {
        return Some((Value::Null, INT_BYTES));
    }
    let content = rest.get(..usize::try_from(length).ok()?)?;
    Some((parse_content(content)?, INT_BYTES + content.len()))
}

fn text_or_binary(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Json::binary(bytes).value(), Value::from)
}

/// Decompresses the content of a [`FieldType::Zlib`], which starts with the decompressed size.
fn decompress(content: &[u8]) -> Option<Vec<u8>> {
    compression::decompress(Layer::Zlib, content.get(INT_BYTES..)?).ok()
}

/// Encodes a value to replace the one whose bytes are `original`. Returns `None` if it does not fit the type.
fn encode_value(field_type: FieldType, value: &Value, original: &[u8]) -> Option<Vec<u8>> {
    match field_type {
        FieldType::Int => Some(i32::try_from(value.as_i64()?).ok()?.to_be_bytes().into()),
        FieldType::Long => Some(value.as_i64()?.to_be_bytes().into()),
        FieldType::Bool => {
            // The byte's other bits may be flags that the layout does not know.
            let other_bits = original.first().map_or(0, |byte| byte & !1);
            Some(vec![other_bits | u8::from(value.as_bool()?)])
        }
        _ if value.is_null() => Some(NULL_LENGTH.to_be_bytes().into()),
        FieldType::Text | FieldType::Bytes => with_length_prefix(&text_or_binary_bytes(value)?),
        FieldType::Zlib => {
            let content = text_or_binary_bytes(value).unwrap_or_else(|| json_spelled_like(value, original));
            let size = u32::try_from(content.len()).ok()?.to_le_bytes();
            let compressed = compression::compress(Layer::Zlib, &content).ok()?;
            with_length_prefix(&[&size, &compressed[..]].concat())
        }
    }
}

/// The inverse of [`text_or_binary`]. Returns `None` for any other value.
fn text_or_binary_bytes(value: &Value) -> Option<Vec<u8>> {
    match value.as_str() {
        Some(text) => Some(text.as_bytes().to_vec()),
        None => Json::untag_binary(value),
    }
}

/// Encodes `value` as JSON, keeping the spacing and escapes of the compressed field `original` where it is unchanged.
fn json_spelled_like(value: &Value, original: &[u8]) -> Vec<u8> {
    let old_bytes = original.get(INT_BYTES..).and_then(decompress).unwrap_or_default();
    let old_text = String::from_utf8(old_bytes).unwrap_or_default();
    json_rewrite::rewrite(&old_text, &Json::from_serialize(value)).into()
}

fn with_length_prefix(content: &[u8]) -> Option<Vec<u8>> {
    let length = i32::try_from(content.len()).ok()?;
    Some([&length.to_be_bytes(), content].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_short_message_gives_the_fields_that_it_has() {
        let fields = Fields::parse(LOGIN_FAILED, b"\0\0\0\x09\xff\xff\xff\xff\0\0\0\x02hi\0\0\0\x05ab").unwrap();
        assert_eq!(fields.trailing, b"\0\0\0\x05ab");
        assert_eq!(fields.encode(&json!({"code": 1, "fingerprint": ""})).unwrap(), b"\0\0\0\x01\0\0\0\0\0\0\0\x02hi");
        assert!(fields.encode(&json!({"code": "one"})).is_err());
        assert_eq!(Value::from(fields.into_object()), json!({"code": 9, "fingerprint": null, "redirect": "hi"}));
    }

    #[test]
    fn a_zlib_string_goes_both_ways() {
        let bytes = encode_value(FieldType::Zlib, &json!({"a": 1}), &[]).unwrap();
        assert_eq!(bytes[4..8], [7, 0, 0, 0]);
        assert_eq!(parse_value(FieldType::Zlib, &bytes), Some((json!({"a": 1}), bytes.len())));
    }

    #[test]
    fn a_changed_value_keeps_what_it_does_not_name() {
        let village = encode_value(FieldType::Zlib, &r#"{ "a": 1.50, "b": "x\/y", "c": 1 }"#.into(), &[]).unwrap();
        let edited = encode_value(FieldType::Zlib, &json!({"a": 1.5, "b": "x/y", "c": 2}), &village).unwrap();
        assert_eq!(
            compression::decompress(Layer::Zlib, &edited[8..]).unwrap(),
            br#"{ "a": 1.50, "b": "x\/y", "c": 2 }"#
        );
        assert_eq!(encode_value(FieldType::Bool, &false.into(), &[0b101]).unwrap(), [0b100]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fields_and_trailing_bytes_are_the_whole_payload(
            id in prop::sample::select(vec![CLIENT_HELLO, LOGIN, SET_ENCRYPTION, LOGIN_OK, LOGIN_FAILED, OWN_HOME_DATA]),
            payload in prop::collection::vec(prop_oneof![12 => Just(0), 1 => Just(255), 2 => 0..9_u8], 0..120),
        ) {
            let fields = Fields::parse(id, &payload).unwrap();
            prop_assert_eq!([&fields.encode(&Value::Null).unwrap(), fields.trailing].concat(), payload);
        }
    }
}
