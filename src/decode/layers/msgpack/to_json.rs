//! Decodes msgpack to compact JSON text.

use rmp::Marker;

use super::lz4_extension::Compressed;
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, to_base64},
    },
    model::{Json, Layer, limits},
};

/// How many levels of nesting a tag adds to the JSON, as in `{"$ext": [`.
const TAG_DEPTH: usize = 2;

/// Whether the first byte starts a msgpack map or array.
pub fn starts_like_container(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(0x80..=0x9f | 0xdc..=0xdf))
}

/// Whether the bytes are a message that MessagePack-CSharp compressed.
pub fn is_compressed(bytes: &[u8]) -> bool {
    Compressed::parse(bytes).is_some()
}

/// Decodes one msgpack value, which must use up every byte and may be compressed.
pub fn decode(bytes: &[u8], trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    if let Some(compressed) = Compressed::parse(bytes)
        && let Some(content) = compressed.decompress()?
    {
        let json = decode_uncompressed(&content, trace)?;
        trace.layers.push(Layer::Lz4Extension);
        return Ok(json);
    }
    decode_uncompressed(bytes, trace)
}

pub(super) fn decode_uncompressed(bytes: &[u8], trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let json = Vec::with_capacity(bytes.len() * 3 / 2 + 16);
    let mut transcoder = Transcoder { rest: bytes, json, has_integer_keys: false };
    if let Err(why) = transcoder.transcode_all() {
        let position = bytes.len() - transcoder.rest.len();
        return Err(DecodeError::new(Layer::Msgpack, format!("{why} at byte {position}")));
    }

    trace.push(Layer::Msgpack, &transcoder.json);
    if transcoder.has_integer_keys {
        trace.layers.push(Layer::IntegerKeys);
    }
    Ok(Json::from_compact_unchecked(String::from_utf8(transcoder.json).expect("only UTF-8 is written")))
}

/// Reads msgpack and writes JSON in one pass.
struct Transcoder<'a> {
    /// The msgpack that has not been read yet.
    rest: &'a [u8],
    /// The JSON text written so far.
    json: Vec<u8>,
    has_integer_keys: bool,
}

type ParseResult<T = ()> = Result<T, &'static str>;

impl<'a> Transcoder<'a> {
    fn transcode_all(&mut self) -> ParseResult {
        self.transcode_value(0)?;
        if self.rest.is_empty() { Ok(()) } else { Err("bytes are left over") }
    }

    fn transcode_value(&mut self, depth: usize) -> ParseResult {
        match Marker::from_u8(self.read_array::<1>()?[0]) {
            Marker::FixPos(number) => self.write_integer(number),
            Marker::FixNeg(number) => self.write_integer(number),
            Marker::U8 => self.read_array().and_then(|bytes| self.write_integer(u8::from_be_bytes(bytes))),
            Marker::U16 => self.read_array().and_then(|bytes| self.write_integer(u16::from_be_bytes(bytes))),
            Marker::U32 => self.read_array().and_then(|bytes| self.write_integer(u32::from_be_bytes(bytes))),
            Marker::U64 => self.read_array().and_then(|bytes| self.write_integer(u64::from_be_bytes(bytes))),
            Marker::I8 => self.read_array().and_then(|bytes| self.write_integer(i8::from_be_bytes(bytes))),
            Marker::I16 => self.read_array().and_then(|bytes| self.write_integer(i16::from_be_bytes(bytes))),
            Marker::I32 => self.read_array().and_then(|bytes| self.write_integer(i32::from_be_bytes(bytes))),
            Marker::I64 => self.read_array().and_then(|bytes| self.write_integer(i64::from_be_bytes(bytes))),
            Marker::F32 => self.read_array().and_then(|bytes| self.write_float(f32::from_be_bytes(bytes).into())),
            Marker::F64 => self.read_array().and_then(|bytes| self.write_float(f64::from_be_bytes(bytes))),
            Marker::Null => self.write_text("null"),
            Marker::True => self.write_text("true"),
            Marker::False => self.write_text("false"),
            Marker::FixStr(length) => self.transcode_string(length.into()),
            Marker::Str8 => self.read_length(1).and_then(|length| self.transcode_string(length)),
            Marker::Str16 => self.read_length(2).and_then(|length| self.transcode_string(length)),
            Marker::Str32 => self.read_length(4).and_then(|length| self.transcode_string(length)),
            Marker::Bin8 => self.read_length(1).and_then(|length| self.transcode_binary(length)),
            Marker::Bin16 => self.read_length(2).and_then(|length| self.transcode_binary(length)),
            Marker::Bin32 => self.read_length(4).and_then(|length| self.transcode_binary(length)),
            Marker::FixArray(length) => self.transcode_array(length.into(), depth),
            Marker::Array16 => self.read_length(2).and_then(|length| self.transcode_array(length, depth)),
            Marker::Array32 => self.read_length(4).and_then(|length| self.transcode_array(length, depth)),
            Marker::FixMap(length) => self.transcode_map(length.into(), depth),
            Marker::Map16 => self.read_length(2).and_then(|length| self.transcode_map(length, depth)),
            Marker::Map32 => self.read_length(4).and_then(|length| self.transcode_map(length, depth)),
            Marker::FixExt1 => self.transcode_extension(1),
            Marker::FixExt2 => self.transcode_extension(2),
            Marker::FixExt4 => self.transcode_extension(4),
            Marker::FixExt8 => self.transcode_extension(8),
            Marker::FixExt16 => self.transcode_extension(16),
            Marker::Ext8 => self.read_length(1).and_then(|length| self.transcode_extension(length)),
            Marker::Ext16 => self.read_length(2).and_then(|length| self.transcode_extension(length)),
            Marker::Ext32 => self.read_length(4).and_then(|length| self.transcode_extension(length)),
            Marker::Reserved => Err("the marker c1 is never used"),
        }
    }

    fn read_bytes(&mut self, length: usize) -> ParseResult<&'a [u8]> {
        self.rest.split_off(..length).ok_or("it ends too early")
    }

    fn read_array<const N: usize>(&mut self) -> ParseResult<[u8; N]> {
        Ok(self.read_bytes(N)?.try_into().expect("N bytes were taken"))
    }

    /// Reads a big-endian length that is `width` bytes wide.
    fn read_length(&mut self, width: usize) -> ParseResult<usize> {
        Ok(self.read_bytes(width)?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    fn write_text(&mut self, text: &str) -> ParseResult {
        self.json.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn write_serialized(&mut self, value: impl serde::Serialize) -> ParseResult {
        serde_json::to_writer(&mut self.json, &value).map_err(|_| "JSON cannot hold a value")
    }

    fn write_integer(&mut self, number: impl itoa::Integer) -> ParseResult {
        self.write_text(itoa::Buffer::new().format(number))
    }

    fn write_float(&mut self, number: f64) -> ParseResult {
        if number.is_finite() {
            self.write_serialized(number)
        } else {
            self.write_text(&format!(r#"{{"$float":"{number}"}}"#))
        }
    }

    fn transcode_string(&mut self, length: usize) -> ParseResult {
        let bytes = self.read_bytes(length)?;
        // With no early exit, this is checked a vector at a time.
        let needs_no_escape = |byte: u8| (0x20..0x80).contains(&byte) & (byte != b'"') & (byte != b'\\');
        if bytes.iter().fold(true, |is_plain, &byte| is_plain & needs_no_escape(byte)) {
            self.json.push(b'"');
            self.json.extend_from_slice(bytes);
            return self.write_text("\"");
        }
        match str::from_utf8(bytes) {
            Ok(text) => self.write_serialized(text),
            Err(_) => self.write_text(&format!(r#"{{"$str":"{}"}}"#, to_base64(bytes))),
        }
    }

    fn transcode_binary(&mut self, length: usize) -> ParseResult {
        let tagged = Json::binary(self.read_bytes(length)?);
        self.write_text(tagged.as_str())
    }

    fn transcode_extension(&mut self, length: usize) -> ParseResult {
        let kind = i8::from_be_bytes(self.read_array()?);
        let data = self.read_bytes(length)?;
        self.write_text(&format!(r#"{{"$ext":[{kind},"{}"]}}"#, to_base64(data)))
    }

    fn transcode_array(&mut self, length: usize, depth: usize) -> ParseResult {
        self.transcode_container(*b"[]", length, depth, |this| this.transcode_value(depth + 1))
    }

    fn transcode_map(&mut self, length: usize, depth: usize) -> ParseResult {
        self.transcode_container(*b"{}", length, depth, |this| {
            this.transcode_key(depth + 1)?;
            this.json.push(b':');
            this.transcode_value(depth + 1)
        })
    }

    fn transcode_container(
        &mut self,
        [open, close]: [u8; 2],
        length: usize,
        depth: usize,
        member: impl Fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        if depth + TAG_DEPTH >= limits::MAX_NESTING_DEPTH {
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

    /// Transcodes a map's key. One that is not a string becomes a string of its JSON text.
    fn transcode_key(&mut self, depth: usize) -> ParseResult {
        let start = self.json.len();
        // Quoting a key inside a key doubles its backslashes each time, so only flat containers may be keys.
        self.transcode_value(depth.max(limits::MAX_NESTING_DEPTH - TAG_DEPTH - 1))?;
        if self.json[start] == b'"' {
            return Ok(());
        }
        let text = self.json.split_off(start);
        self.has_integer_keys |= text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        self.write_serialized(String::from_utf8_lossy(&text))
    }
}
