//! Encodes JSON text as msgpack.

use std::io::{self, Write};

use rmp::{Marker, encode};
use serde_json::Value;

use crate::{
    decode::layers::from_base64,
    model::{Json, JsonRef, JsonScanner, JsonToken, JsonType, Layer},
};

/// The choices that a sender makes when it writes msgpack.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Whether every map and array has its 32-bit header.
    pub wide: bool,
    /// Whether keys that spell an integer are written as integers, as PHP writes them.
    pub integer_keys: bool,
}

impl Style {
    /// Returns the style of a message that was decoded through these layers.
    pub fn from_layers(layers: &[Layer]) -> Self {
        Self { wide: false, integer_keys: layers.contains(&Layer::IntegerKeys) }
    }
}

/// Encodes a `serde_json` value as msgpack.
pub fn encode_value(value: &Value, style: Style) -> Vec<u8> {
    encode(Json::from_serialize(value).node(), style)
}

/// Encodes a JSON value as msgpack. Numbers and strings take their shortest form.
pub fn encode(value: JsonRef, style: Style) -> Vec<u8> {
    let mut out = Vec::with_capacity(value.text().len());
    let mut tokens = value.tokens();
    if let Some(first) = tokens.next() {
        write_value(&mut out, first, &mut tokens, style).expect("writing to memory cannot fail");
    }
    out
}

/// Writes the value that starts with the token `first`, and takes the rest of it from `tokens`.
fn write_value(out: &mut Vec<u8>, first: JsonToken, tokens: &mut JsonScanner, style: Style) -> io::Result<()> {
    let json_type = match first {
        JsonToken::Scalar(scalar) => return write_scalar(out, scalar),
        JsonToken::Close => return Ok(()),
        JsonToken::Open(json_type) => json_type,
    };
    let is_map = json_type == JsonType::Object;
    if is_map && let Some(after_tag) = write_if_tag(out, *tokens) {
        *tokens = after_tag;
        return Ok(());
    }

    // The header is filled in once the length is known. It mostly takes this one byte.
    let header_position = out.len();
    out.push(0);
    let mut length = 0;
    while let Some(token) = tokens.next()
        && token != JsonToken::Close
    {
        length += 1;
        match token {
            JsonToken::Scalar(key) if is_map => {
                write_key(out, key, style)?;
                write_value(out, tokens.next().unwrap_or(JsonToken::Close), tokens, style)?;
            }
            item => write_value(out, item, tokens, style)?,
        }
    }

    let header = container_header(json_type, length, style.wide);
    if let [marker] = header[..] {
        out[header_position] = marker;
    } else {
        out.splice(header_position..=header_position, header);
    }
    Ok(())
}

fn write_key(out: &mut Vec<u8>, key: JsonRef, style: Style) -> io::Result<()> {
    if style.integer_keys
        && let Some(number) = integer_key(key)
    {
        encode::write_sint(out, number)?;
        return Ok(());
    }
    write_scalar(out, key)
}

/// Returns the marker and length that start a map or an array.
pub(super) fn container_header(json_type: JsonType, length: u32, wide: bool) -> Vec<u8> {
    let (fixed, medium, large) = match json_type {
        JsonType::Object => (Marker::FixMap(length as u8), Marker::Map16, Marker::Map32),
        _ => (Marker::FixArray(length as u8), Marker::Array16, Marker::Array32),
    };
    match u16::try_from(length) {
        Ok(..16) if !wide => vec![fixed.to_u8()],
        Ok(length) if !wide => [&[medium.to_u8()], &length.to_be_bytes()[..]].concat(),
        _ => [&[large.to_u8()], &length.to_be_bytes()[..]].concat(),
    }
}

/// Returns the integer that a key spells, or `None` if it is not exactly that integer's digits.
pub(super) fn integer_key(key: JsonRef) -> Option<i64> {
    key.as_integer().filter(|&number| key.as_str().is_some_and(|key| key == itoa::Buffer::new().format(number)))
}

/// Whether a value is a tag: an object that stands for a msgpack value which JSON cannot hold.
pub(super) fn is_tag(value: JsonRef) -> bool {
    let mut tokens = value.tokens();
    tokens.next() == Some(JsonToken::Open(JsonType::Object)) && write_if_tag(&mut Vec::new(), tokens).is_some()
}

pub(super) fn write_scalar(out: &mut Vec<u8>, scalar: JsonRef) -> io::Result<()> {
    let text = scalar.text();
    match scalar.json_type() {
        JsonType::String => encode::write_str(out, &scalar.as_str().unwrap_or_default())?,
        JsonType::Bool => encode::write_bool(out, text == "true")?,
        JsonType::Number => {
            if let Ok(unsigned) = text.parse() {
                encode::write_uint(out, unsigned)?;
            } else if let Ok(negative) = text.parse() {
                encode::write_sint(out, negative)?;
            } else {
                encode::write_f64(out, text.parse().unwrap_or_default())?;
            }
        }
        _ => encode::write_nil(out)?,
    }
    Ok(())
}

/// If the object that has just opened is a tag, writes what it stands for and returns the tokens after it.
/// Otherwise it writes nothing and returns `None`.
fn write_if_tag<'a>(out: &mut Vec<u8>, mut tokens: JsonScanner<'a>) -> Option<JsonScanner<'a>> {
    let scalar = |token| if let Some(JsonToken::Scalar(value)) = token { Some(value) } else { None };
    let tag = scalar(tokens.next()).filter(|key| key.text().starts_with("\"$"))?.as_str()?;
    let content = match tokens.next()? {
        JsonToken::Scalar(content) => content.value(),
        JsonToken::Open(JsonType::Array) => {
            let pair = [scalar(tokens.next())?.value(), scalar(tokens.next())?.value()];
            if tokens.next()? != JsonToken::Close {
                return None;
            }
            pair.to_vec().into()
        }
        _ => return None,
    };
    if tokens.next()? != JsonToken::Close {
        return None;
    }
    write_tagged(out, &tag, &content)?;
    Some(tokens)
}

/// Writes the value that a tag stands for. Writes nothing and returns `None` if the tag is not well formed.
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
            let kind = content.get(0)?.as_i64()?.try_into().ok()?;
            let data = bytes(content.get(1)?)?;
            encode::write_ext_meta(out, data.len() as u32, kind).ok()?;
            out.write_all(&data).ok()
        }
        _ => None,
    }
}
