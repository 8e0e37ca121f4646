//! msgpack straight to JSON text, and values back.
//!
//! What JSON cannot hold is tagged: `{"$bin": base64}`, `{"$str": base64}` for a string that is not
//! UTF-8, `{"$ext": [type, base64]}` and `{"$float": "NaN"}`. A key that is no string is shown as its text.

mod rewrite;

use std::io::Write;

use rmp::{Marker, encode};
use serde_json::Value;

pub use self::rewrite::rewrite;
use super::{LayerTrace, from_base64, to_base64};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, JsonScanner, JsonToken, JsonType, Layer, limits},
};

/// Whether the first byte opens a map or an array.
pub fn starts_like_container(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(0x80..=0x9f | 0xdc..=0xdf))
}

/// Reads one value, which must use up every byte.
pub fn decode(bytes: &[u8], trail: &mut LayerTrace) -> Result<Json, DecodeError> {
    let mut reader =
        Transcoder { rest: bytes, json: Vec::with_capacity(bytes.len() * 3 / 2 + 16), integer_keys: false };
    let read = reader.value(0).and(reader.rest.is_empty().then_some(()).ok_or("bytes are left over"));
    read.map_err(|why| DecodeError::new(Layer::Msgpack, format!("{why} at byte {}", bytes.len() - reader.rest.len())))?;
    trail.push(Layer::Msgpack, &reader.json);
    trail.layers.extend(reader.integer_keys.then_some(Layer::IntegerKeys));
    Ok(Json::from_compact_unchecked(String::from_utf8(reader.json).expect("only UTF-8 is written")))
}

struct Transcoder<'a> {
    rest: &'a [u8],
    json: Vec<u8>,
    integer_keys: bool,
}

type ParseResult<T = ()> = Result<T, &'static str>;

impl<'a> Transcoder<'a> {
    fn value(&mut self, depth: usize) -> ParseResult {
        match Marker::from_u8(self.fixed::<1>()?[0]) {
            Marker::FixPos(number) => self.integer(number),
            Marker::FixNeg(number) => self.integer(number),
            Marker::U8 => self.fixed().and_then(|bytes| self.integer(u8::from_be_bytes(bytes))),
            Marker::U16 => self.fixed().and_then(|bytes| self.integer(u16::from_be_bytes(bytes))),
            Marker::U32 => self.fixed().and_then(|bytes| self.integer(u32::from_be_bytes(bytes))),
            Marker::U64 => self.fixed().and_then(|bytes| self.integer(u64::from_be_bytes(bytes))),
            Marker::I8 => self.fixed().and_then(|bytes| self.integer(i8::from_be_bytes(bytes))),
            Marker::I16 => self.fixed().and_then(|bytes| self.integer(i16::from_be_bytes(bytes))),
            Marker::I32 => self.fixed().and_then(|bytes| self.integer(i32::from_be_bytes(bytes))),
            Marker::I64 => self.fixed().and_then(|bytes| self.integer(i64::from_be_bytes(bytes))),
            Marker::F32 => self.fixed().and_then(|bytes| self.float(f32::from_be_bytes(bytes).into())),
            Marker::F64 => self.fixed().and_then(|bytes| self.float(f64::from_be_bytes(bytes))),
            Marker::Null => self.put("null"),
            Marker::True => self.put("true"),
            Marker::False => self.put("false"),
            Marker::FixStr(length) => self.string(length.into()),
            Marker::Str8 => self.length(1).and_then(|length| self.string(length)),
            Marker::Str16 => self.length(2).and_then(|length| self.string(length)),
            Marker::Str32 => self.length(4).and_then(|length| self.string(length)),
            Marker::Bin8 => self.length(1).and_then(|length| self.binary(length)),
            Marker::Bin16 => self.length(2).and_then(|length| self.binary(length)),
            Marker::Bin32 => self.length(4).and_then(|length| self.binary(length)),
            Marker::FixArray(length) => self.array(length.into(), depth),
            Marker::Array16 => self.length(2).and_then(|length| self.array(length, depth)),
            Marker::Array32 => self.length(4).and_then(|length| self.array(length, depth)),
            Marker::FixMap(length) => self.map(length.into(), depth),
            Marker::Map16 => self.length(2).and_then(|length| self.map(length, depth)),
            Marker::Map32 => self.length(4).and_then(|length| self.map(length, depth)),
            Marker::FixExt1 => self.extension(1),
            Marker::FixExt2 => self.extension(2),
            Marker::FixExt4 => self.extension(4),
            Marker::FixExt8 => self.extension(8),
            Marker::FixExt16 => self.extension(16),
            Marker::Ext8 => self.length(1).and_then(|length| self.extension(length)),
            Marker::Ext16 => self.length(2).and_then(|length| self.extension(length)),
            Marker::Ext32 => self.length(4).and_then(|length| self.extension(length)),
            Marker::Reserved => Err("the marker c1 is never used"),
        }
    }

    fn take(&mut self, length: usize) -> ParseResult<&'a [u8]> {
        self.rest.split_off(..length).ok_or("it ends too early")
    }

    fn fixed<const N: usize>(&mut self) -> ParseResult<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    fn length(&mut self, bytes: usize) -> ParseResult<usize> {
        Ok(self.take(bytes)?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    fn put(&mut self, text: &str) -> ParseResult {
        self.json.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn serialize(&mut self, value: impl serde::Serialize) -> ParseResult {
        serde_json::to_writer(&mut self.json, &value).map_err(|_| "JSON cannot hold a value")
    }

    fn integer(&mut self, number: impl itoa::Integer) -> ParseResult {
        self.put(itoa::Buffer::new().format(number))
    }

    fn float(&mut self, number: f64) -> ParseResult {
        if number.is_finite() { self.serialize(number) } else { self.put(&format!(r#"{{"$float":"{number}"}}"#)) }
    }

    fn string(&mut self, length: usize) -> ParseResult {
        let bytes = self.take(length)?;
        // Without an early exit, so that it is vectorised.
        if bytes
            .iter()
            .fold(true, |plain, &byte| plain & (0x20..0x80).contains(&byte) & (byte != b'"') & (byte != b'\\'))
        {
            self.json.push(b'"');
            self.json.extend_from_slice(bytes);
            return self.put("\"");
        }
        match str::from_utf8(bytes) {
            Ok(text) => self.serialize(text),
            Err(_) => self.put(&format!(r#"{{"$str":"{}"}}"#, to_base64(bytes))),
        }
    }

    fn binary(&mut self, length: usize) -> ParseResult {
        let tagged = Json::binary(self.take(length)?);
        self.put(tagged.as_str())
    }

    fn extension(&mut self, length: usize) -> ParseResult {
        let (kind, data) = (i8::from_be_bytes(self.fixed()?), self.take(length)?);
        self.put(&format!(r#"{{"$ext":[{kind},"{}"]}}"#, to_base64(data)))
    }

    fn array(&mut self, length: usize, depth: usize) -> ParseResult {
        self.container(*b"[]", length, depth, |this| this.value(depth + 1))
    }

    fn map(&mut self, length: usize, depth: usize) -> ParseResult {
        self.container(*b"{}", length, depth, |this| {
            this.key(depth + 1)?;
            this.json.push(b':');
            this.value(depth + 1)
        })
    }

    fn container(
        &mut self,
        [open, close]: [u8; 2],
        length: usize,
        depth: usize,
        member: impl Fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        // Tags nest two levels more.
        if depth + 2 >= limits::MAX_NESTING_DEPTH {
            return Err("it is nested deeper than the limit");
        }
        self.json.push(open);
        for index in 0..length {
            if index > 0 {
                self.json.push(b',');
            }
            member(self)?;
        }
        self.json.push(close);
        Ok(())
    }

    fn key(&mut self, depth: usize) -> ParseResult {
        let start = self.json.len();
        // Quoting a key inside a key doubles its backslashes each time, so only flat containers may be keys.
        self.value(depth.max(limits::MAX_NESTING_DEPTH - 3))?;
        if self.json[start] == b'"' {
            return Ok(());
        }
        let text = self.json.split_off(start);
        self.integer_keys |= text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        self.serialize(String::from_utf8_lossy(&text))
    }
}

/// How a sender spells its msgpack.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Every map and array in its 32-bit form.
    pub wide: bool,
    /// Keys that spell an integer are integers, as PHP's are.
    pub integer_keys: bool,
}

impl Style {
    pub fn from_layers(layers: &[Layer]) -> Self {
        Self { wide: false, integer_keys: layers.contains(&Layer::IntegerKeys) }
    }
}

pub fn encode_value(value: &Value, style: Style) -> Vec<u8> {
    encode(Json::from_serialize(value).node(), style)
}

pub fn encode(node: JsonRef, style: Style) -> Vec<u8> {
    let (mut out, mut tokens) = (Vec::with_capacity(node.text().len()), node.tokens());
    if let Some(first) = tokens.next() {
        write_value(&mut out, first, &mut tokens, style).expect("writing to memory cannot fail");
    }
    out
}

fn write_value(out: &mut Vec<u8>, first: JsonToken, tokens: &mut JsonScanner, style: Style) -> std::io::Result<()> {
    let is_map = match first {
        JsonToken::Scalar(scalar) => return write_scalar(out, scalar),
        JsonToken::Close => return Ok(()),
        JsonToken::Open(shape) => shape == JsonType::Object,
    };
    if is_map && let Some(after) = write_if_tag(out, *tokens) {
        *tokens = after;
        return Ok(());
    }
    // The length goes in once it is known, and mostly takes this one byte.
    let (start, mut length) = (out.len(), 0_u32);
    out.push(0);
    while let Some(token) = tokens.next().filter(|&token| token != JsonToken::Close) {
        length += 1;
        let Some(key) = (if let JsonToken::Scalar(key) = token { is_map.then_some(key) } else { None }) else {
            write_value(out, token, tokens, style)?;
            continue;
        };
        match style.integer_keys.then(|| integer_key(key)).flatten() {
            Some(number) => encode::write_sint(out, number).map(drop)?,
            None => write_scalar(out, key)?,
        }
        write_value(out, tokens.next().unwrap_or(JsonToken::Close), tokens, style)?;
    }
    match container_header(if is_map { JsonType::Object } else { JsonType::Array }, length, style.wide)[..] {
        [byte] => out[start] = byte,
        ref head => drop(out.splice(start..=start, head.iter().copied())),
    }
    Ok(())
}

/// The marker and length that open a map or an array.
fn container_header(shape: JsonType, length: u32, wide: bool) -> Vec<u8> {
    let (fixed, medium, large) = match shape {
        JsonType::Object => (Marker::FixMap(length as u8), Marker::Map16, Marker::Map32),
        _ => (Marker::FixArray(length as u8), Marker::Array16, Marker::Array32),
    };
    match u16::try_from(length) {
        Ok(..16) if !wide => vec![fixed.to_u8()],
        Ok(length) if !wide => [&[medium.to_u8()], &length.to_be_bytes()[..]].concat(),
        _ => [&[large.to_u8()], &length.to_be_bytes()[..]].concat(),
    }
}

/// The integer that a key spells exactly.
fn integer_key(key: JsonRef) -> Option<i64> {
    key.as_integer().filter(|&number| key.as_str().is_some_and(|key| key == itoa::Buffer::new().format(number)))
}

/// Whether it is an object that stands for a value which JSON cannot hold.
fn is_tag(value: JsonRef) -> bool {
    let mut tokens = value.tokens();
    tokens.next() == Some(JsonToken::Open(JsonType::Object)) && write_if_tag(&mut Vec::new(), tokens).is_some()
}

fn write_scalar(out: &mut Vec<u8>, scalar: JsonRef) -> std::io::Result<()> {
    let text = scalar.text();
    match scalar.json_type() {
        JsonType::String => encode::write_str(out, &scalar.as_str().unwrap_or_default())?,
        JsonType::Bool => encode::write_bool(out, text == "true")?,
        JsonType::Number => match text.parse() {
            Ok(number) => encode::write_uint(out, number).map(drop)?,
            Err(_) => match text.parse() {
                Ok(number) => encode::write_sint(out, number).map(drop)?,
                Err(_) => encode::write_f64(out, text.parse().unwrap_or_default())?,
            },
        },
        _ => encode::write_nil(out)?,
    }
    Ok(())
}

/// If the object that has just opened is a tag, writes what it stands for and gives what follows it.
fn write_if_tag<'a>(out: &mut Vec<u8>, mut tokens: JsonScanner<'a>) -> Option<JsonScanner<'a>> {
    let scalar = |token| if let Some(JsonToken::Scalar(node)) = token { Some(node) } else { None };
    let tag = scalar(tokens.next()).filter(|key| key.text().starts_with("\"$"))?.as_str()?;
    let content = match tokens.next()? {
        JsonToken::Scalar(content) => content.value(),
        JsonToken::Open(JsonType::Array) => {
            let pair = [scalar(tokens.next())?.value(), scalar(tokens.next())?.value()];
            (tokens.next()? == JsonToken::Close).then(|| pair.to_vec().into())?
        }
        _ => return None,
    };
    (tokens.next()? == JsonToken::Close).then(|| write_tagged(out, &tag, &content))??;
    Some(tokens)
}

/// Writes nothing unless it is a well-formed tag.
fn write_tagged(out: &mut Vec<u8>, tag: &str, content: &Value) -> Option<()> {
    let bytes = |text: &Value| from_base64(text.as_str()?.as_bytes()).ok();
    match tag {
        "$bin" => encode::write_bin(out, &bytes(content)?).ok(),
        "$float" => encode::write_f64(out, content.as_str()?.parse().ok()?).ok(),
        "$str" => {
            let text = bytes(content)?;
            encode::write_str_len(out, text.len() as u32).ok()?;
            out.write_all(&text).ok()
        }
        "$ext" => {
            let (kind, data) = (content.get(0)?.as_i64()?.try_into().ok()?, bytes(content.get(1)?)?);
            encode::write_ext_meta(out, data.len() as u32, kind).ok()?;
            out.write_all(&data).ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn json(bytes: &[u8]) -> Result<String, String> {
        decode(bytes, &mut LayerTrace::default()).map(|json| json.to_string()).map_err(|fault| fault.to_string())
    }

    #[test]
    fn what_json_cannot_hold_comes_back_the_same() {
        let bytes = b"\x84\x05\xc4\x01\xff\xa1s\xa1\xff\xa1e\xd4\xff\x07\xa1f\xcb\x7f\xf0\0\0\0\0\0\0";
        let mut trail = LayerTrace::default();
        let json = decode(bytes, &mut trail).unwrap();
        assert_eq!(
            json.as_str(),
            r#"{"5":{"$bin":"/w=="},"s":{"$str":"/w=="},"e":{"$ext":[-1,"Bw=="]},"f":{"$float":"inf"}}"#
        );
        assert_eq!(encode_value(&json.value(), Style::from_layers(&trail.layers)), bytes);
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
