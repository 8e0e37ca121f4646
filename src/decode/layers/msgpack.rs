//! The msgpack layer. It converts msgpack straight to JSON text and back, with no tree between them.
//!
//! What JSON cannot hold is tagged: `{"$bin": base64}`, `{"$str": base64}` for a string that is not
//! UTF-8, `{"$ext": [type, base64]}` and `{"$float": "NaN"}`. A key that is not a string is shown as its text.
//!
//! A message that MessagePack-CSharp compressed is shown as the value inside.

mod encode_edits;
mod from_json;
mod header;
mod lz4_extension;
mod scalar_edit_fast_path;
mod to_json;

pub use self::{
    encode_edits::rewrite,
    from_json::{Style, encode, encode_value},
    to_json::{decode, is_compressed, starts_like_container},
};
use super::{Buffer, LayerTrace, MessageContext, ValueLayer};
use crate::{
    decode::DecodeError,
    model::{Json, Layer},
};

/// The msgpack layer. Encoding keeps the original's types and widths.
pub struct Msgpack;

impl ValueLayer for Msgpack {
    fn id(&self) -> Layer {
        Layer::Msgpack
    }

    fn decode(&self, encoded: Buffer, _: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        decode(&encoded, trace)
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        Ok(rewrite(original, value.node(), Style::from_layers(context.recorded_layers)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn json(bytes: &[u8]) -> Result<String, String> {
        decode(bytes, &mut LayerTrace::default()).map(|json| json.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn what_json_cannot_hold_comes_back_the_same() {
        let bytes = b"\x84\x05\xc4\x01\xff\xa1s\xa1\xff\xa1e\xd4\xff\x07\xa1f\xcb\x7f\xf0\0\0\0\0\0\0";
        let mut trace = LayerTrace::default();
        let json = decode(bytes, &mut trace).unwrap();
        assert_eq!(
            json.as_str(),
            r#"{"5":{"$bin":"/w=="},"s":{"$str":"/w=="},"e":{"$ext":[-1,"Bw=="]},"f":{"$float":"inf"}}"#
        );
        assert_eq!(encode_value(&json.value(), Style::from_layers(&trace.layers)), bytes);
    }

    #[test]
    fn a_short_float_keeps_its_exact_value() {
        assert_eq!(json(b"\xca\x4f\0\0\0"), Ok("2147483648.0".into()));
    }

    #[test]
    fn faults_say_where() {
        assert_eq!(json(br#"{"a":1}"#), Err("msgpack: bytes are left over at byte 1".into()));
        assert_eq!(json(b"\xdd\xff\xff\xff\xff\x01"), Err("msgpack: it ends too early at byte 6".into()));
        assert!(json(&[0x91; 500]).unwrap_err().contains("nested deeper"));
        assert!(json(&[0x81; 100]).unwrap_err().contains("nested deeper"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn agrees_with_rmp_serde(value in any_json()) {
            let packed = rmp_serde::to_vec(&value).unwrap();
            prop_assert_eq!(json(&packed), Ok(value.to_string()));
            prop_assert_eq!(encode_value(&value, Style::default()), packed);
            prop_assert_eq!(json(&encode_value(&value, Style { wide: true, ..Style::default() })), Ok(value.to_string()));
        }

        #[test]
        fn any_bytes_give_a_fault_or_compact_json(bytes in proptest::collection::vec(any::<u8>(), 0..6)) {
            if let Ok(text) = json(&bytes) {
                prop_assert_eq!(Json::parse(text.clone()).unwrap().to_string(), text);
            }
        }
    }
}
