//! The layouts that are known. They vary by game and version, so a payload is read forwards for as long as
//! it fits, and the rest is its trailing bytes.

use serde_json::{Map, Value};

use super::frame::*;
use crate::{
    decode::{
        DecodeError,
        layers::{compression, json},
    },
    model::{Json, Layer},
};

#[derive(Clone, Copy, PartialEq)]
enum FieldType {
    Int,
    Long,
    /// Neighbouring ones would share a byte, but no layout here has two in a row.
    Bool,
    Text,
    Bytes,
    /// A length, a little-endian inflated size, and zlib.
    Zlib,
}

/// Runs of fields of one type.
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

pub(super) struct Fields<'a> {
    fields: Vec<Field<'a>>,
    pub(super) trailing: &'a [u8],
}

struct Field<'a> {
    name: &'static str,
    kind: FieldType,
    value: Value,
    bytes: &'a [u8],
}

impl<'a> Fields<'a> {
    /// `None` where the message's layout is unknown.
    pub(super) fn read(id: u16, payload: &'a [u8]) -> Option<Self> {
        let (mut fields, mut trailing) = (Vec::new(), payload);
        for (kind, name) in layout(id)?.iter().flat_map(|&(kind, names)| names.split(' ').map(move |name| (kind, name)))
        {
            let Some((value, length)) = read(kind, trailing) else { break };
            let (bytes, rest) = trailing.split_at(length);
            fields.push(Field { name, kind, value, bytes });
            trailing = rest;
        }
        Some(Self { fields, trailing })
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|field| field.name == name).map(|field| &field.value)
    }

    pub(super) fn into_object(self) -> Map<String, Value> {
        self.fields.into_iter().map(|field| (field.name.into(), field.value)).collect()
    }

    /// These fields with new values, without the trailing bytes. One that is unchanged keeps its bytes.
    pub(super) fn write(&self, values: &Value) -> Result<Vec<u8>, DecodeError> {
        let mut payload = Vec::new();
        for field in &self.fields {
            match values.get(field.name).filter(|&value| *value != field.value) {
                None => payload.extend_from_slice(field.bytes),
                Some(value) => payload.extend(write(field.kind, value, field.bytes).ok_or_else(|| {
                    DecodeError::new(Layer::Fields, format!("the new value does not fit the type of {}", field.name))
                })?),
            }
        }
        Ok(payload)
    }
}

/// A value, and how many bytes it took.
fn read(kind: FieldType, bytes: &[u8]) -> Option<(Value, usize)> {
    let int = || bytes.first_chunk().map(|&int| i32::from_be_bytes(int));
    match kind {
        FieldType::Int => return Some((int()?.into(), 4)),
        FieldType::Long => return Some((i64::from_be_bytes(*bytes.first_chunk()?).into(), 8)),
        FieldType::Bool => return Some(((bytes.first()? & 1 == 1).into(), 1)),
        _ if int()? == -1 => return Some((Value::Null, 4)),
        _ => {}
    }
    let content = bytes[4..].get(..usize::try_from(int()?).ok()?)?;
    let text = |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| Json::binary(bytes).value(), Value::from);
    let value = match kind {
        FieldType::Zlib => {
            let inflated = bytes::Bytes::from(compression::decompress(Layer::Zlib, content.get(4..)?).ok()?);
            Json::parse(inflated.clone()).map_or_else(|_| text(&inflated), |json| json.value())
        }
        FieldType::Bytes => Json::binary(content).value(),
        _ => text(content),
    };
    Some((value, 4 + content.len()))
}

/// `original` is the bytes of the value that it replaces.
fn write(kind: FieldType, value: &Value, original: &[u8]) -> Option<Vec<u8>> {
    let given = || value.as_str().map(|text| text.as_bytes().to_vec()).or_else(|| Json::untag_binary(value));
    let content = match kind {
        FieldType::Int => return Some(i32::try_from(value.as_i64()?).ok()?.to_be_bytes().into()),
        FieldType::Long => return Some(value.as_i64()?.to_be_bytes().into()),
        // The byte's other bits may be flags that the layout does not know.
        FieldType::Bool => {
            return Some(vec![original.first().map_or(0, |byte| byte & !1) | u8::from(value.as_bool()?)]);
        }
        _ if value.is_null() => return Some((-1_i32).to_be_bytes().into()),
        FieldType::Zlib => {
            let text = given().unwrap_or_else(|| {
                let old = original.get(8..).and_then(|packed| compression::decompress(Layer::Zlib, packed).ok());
                let old = old.and_then(|old| String::from_utf8(old).ok()).unwrap_or_default();
                json::rewrite(&old, &Json::from_serialize(value)).into()
            });
            [&u32::try_from(text.len()).ok()?.to_le_bytes(), &compression::compress(Layer::Zlib, &text).ok()?[..]]
                .concat()
        }
        FieldType::Text | FieldType::Bytes => given()?,
    };
    Some([&i32::try_from(content.len()).ok()?.to_be_bytes(), &content[..]].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_short_message_gives_the_fields_that_it_has() {
        let fields = Fields::read(LOGIN_FAILED, b"\0\0\0\x09\xff\xff\xff\xff\0\0\0\x02hi\0\0\0\x05ab").unwrap();
        assert_eq!(fields.trailing, b"\0\0\0\x05ab");
        assert_eq!(fields.write(&json!({"code": 1, "fingerprint": ""})).unwrap(), b"\0\0\0\x01\0\0\0\0\0\0\0\x02hi");
        assert!(fields.write(&json!({"code": "one"})).is_err());
        assert_eq!(Value::from(fields.into_object()), json!({"code": 9, "fingerprint": null, "redirect": "hi"}));
    }

    #[test]
    fn a_zlib_string_goes_both_ways() {
        let bytes = write(FieldType::Zlib, &json!({"a": 1}), &[]).unwrap();
        assert_eq!(bytes[4..8], [7, 0, 0, 0]);
        assert_eq!(read(FieldType::Zlib, &bytes), Some((json!({"a": 1}), bytes.len())));
    }

    #[test]
    fn a_changed_value_keeps_what_it_does_not_name() {
        let village = write(FieldType::Zlib, &r#"{ "a": 1.50, "b": "x\/y", "c": 1 }"#.into(), &[]).unwrap();
        let edited = write(FieldType::Zlib, &json!({"a": 1.5, "b": "x/y", "c": 2}), &village).unwrap();
        assert_eq!(
            compression::decompress(Layer::Zlib, &edited[8..]).unwrap(),
            br#"{ "a": 1.50, "b": "x\/y", "c": 2 }"#
        );
        assert_eq!(write(FieldType::Bool, &false.into(), &[0b101]).unwrap(), [0b100]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fields_and_trailing_bytes_are_the_whole_payload(
            id in prop::sample::select(vec![CLIENT_HELLO, LOGIN, SET_ENCRYPTION, LOGIN_OK, LOGIN_FAILED, OWN_HOME_DATA]),
            payload in prop::collection::vec(prop_oneof![12 => Just(0), 1 => Just(255), 2 => 0..9_u8], 0..120),
        ) {
            let fields = Fields::read(id, &payload).unwrap();
            prop_assert_eq!([&fields.write(&Value::Null).unwrap(), fields.trailing].concat(), payload);
        }
    }
}
