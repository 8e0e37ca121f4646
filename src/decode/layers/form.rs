//! `application/x-www-form-urlencoded`. A repeated field is an array.

use std::borrow::Cow;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{LayerTrace, charset, pairing};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, Layer},
};

/// Reads a form in UTF-8. A value that is not UTF-8 is tagged as bytes.
pub fn parse(text: &[u8]) -> Map<String, Value> {
    to_object(parse_fields(text, None))
}

/// Reads a form in the charset that its media type declares.
pub fn decode(payload: &[u8], content_type: &str, trail: &mut LayerTrace) -> Json {
    let mut is_transcoded = false;
    let fields =
        parse_fields(payload, declared_encoding(content_type)).inspect(|field| is_transcoded |= field.is_transcoded);
    let json = Json::from_serialize(&to_object(fields));
    if is_transcoded {
        trail.push(Layer::Charset, json.as_bytes());
    }
    trail.push(Layer::Form, json.as_bytes());
    json
}

fn declared_encoding(content_type: &str) -> Option<&'static Encoding> {
    // A form's `&` and `=` are ASCII, so a label of UTF-16 is wrong.
    charset::from_media_type(content_type).map(Encoding::output_encoding)
}

/// The text between two `&`.
struct FormField<'a> {
    sent: &'a [u8],
    /// Bytes that are no text show as U+FFFD, so a name is written again only from `sent`.
    name: String,
    value: Value,
    /// Its name or value is in the declared charset, and not in UTF-8.
    is_transcoded: bool,
}

impl<'a> FormField<'a> {
    fn new(sent: &'a [u8], encoding: Option<&'static Encoding>) -> Self {
        let (name, value) = split_name_and_value(sent);
        let name = unescape(name);
        let value = unescape(value);
        let transcoded_name = encoding.and_then(|encoding| charset::decode_as(&name, encoding));
        let transcoded_value = encoding.and_then(|encoding| charset::decode_as(&value, encoding));
        let is_transcoded = transcoded_name.is_some() || transcoded_value.is_some();
        let value = match transcoded_value.map_or_else(|| String::from_utf8(value), Ok) {
            Ok(text) => text.into(),
            Err(error) => Json::binary(error.as_bytes()).value(),
        };
        let name = transcoded_name.unwrap_or_else(|| String::from_utf8_lossy(&name).into_owned());
        Self { sent, name, value, is_transcoded }
    }

    fn shows_utf8(&self) -> bool {
        !self.is_transcoded && self.value.as_str().is_some_and(|text| !text.is_ascii())
    }
}

fn parse_fields<'a>(text: &'a [u8], encoding: Option<&'static Encoding>) -> impl Iterator<Item = FormField<'a>> {
    text.split(|&byte| byte == b'&').map(move |sent| FormField::new(sent, encoding))
}

/// A field's name and value, still escaped.
fn split_name_and_value(field: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'=', field) {
        Some(position) => (&field[..position], &field[position + 1..]),
        None => (field, &[]),
    }
}

fn unescape(escaped: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = escaped.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    match percent_encoding::percent_decode(&spaced).into() {
        Cow::Owned(unescaped) => unescaped,
        Cow::Borrowed(_) => spaced,
    }
}

fn to_object<'a>(fields: impl Iterator<Item = FormField<'a>>) -> Map<String, Value> {
    let mut object = Map::new();
    for FormField { name, value, .. } in fields.filter(|field| !field.sent.is_empty()) {
        match object.entry(name).or_insert(Value::Null) {
            first @ Value::Null => *first = value,
            Value::Array(values) => values.push(value),
            second => *second = vec![second.take(), value].into(),
        }
    }
    object
}

/// Writes a form in UTF-8.
pub fn encode(value: &Value) -> Result<String, DecodeError> {
    Ok(String::from_utf8(rewrite(&[], "", value)?).expect("escaped text is ASCII"))
}

/// `new` as a form. The fields of `original` keep their order, and their bytes where they are unchanged.
pub fn rewrite(original: &[u8], content_type: &str, new: &Value) -> Result<Vec<u8>, DecodeError> {
    let new = new.as_object().ok_or_else(|| DecodeError::new(Layer::Form, "a form must be an object"))?;
    let declared = declared_encoding(content_type);
    let fields = if original.is_empty() { Vec::new() } else { parse_fields(original, declared).collect() };
    let writer = FieldEncoder {
        encoding: declared.filter(|_| !fields.iter().any(FormField::shows_utf8)),
        space: if memchr::memmem::find(original, b"%20").is_some() { "%20" } else { "+" },
    };

    // What is written in the place of each original field, and then after them all.
    let mut places: Vec<Vec<Vec<u8>>> = vec![Vec::new(); fields.len() + 1];
    let mut positions: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (position, field) in fields.iter().enumerate() {
        if field.sent.is_empty() {
            places[position].push(Vec::new());
        } else {
            positions.entry(&field.name).or_default().push(position);
        }
    }
    for (index, (name, value)) in new.iter().enumerate() {
        let renamed = || positions.get_index(index).filter(|(old_name, _)| !new.contains_key(**old_name));
        let own = positions.get(name.as_str()).or_else(|| Some(renamed()?.1)).map_or(&[][..], Vec::as_slice);
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let pairs = pair_values(own.iter().map(|&position| &fields[position].value), values);
        let mut kept: Vec<usize> = pairs.iter().flatten().map(|&pair| own[pair]).collect();
        kept.sort_unstable();
        // The values stay in their own order, in the places of the fields that are kept.
        for (number, (value, pair)) in values.iter().zip(pairs).enumerate() {
            let place = kept.get(number).or(kept.last()).copied().unwrap_or(fields.len());
            let model = pair.or(own.len().checked_sub(1)).map(|pair| &fields[own[pair]]);
            places[place].push(writer.field(name, value, model)?);
        }
    }
    Ok(places.concat().join(&b'&'))
}

fn pair_values<'a>(old: impl Iterator<Item = &'a Value>, new: &[Value]) -> Vec<Option<usize>> {
    let old = Json::from_serialize(&old.collect::<Vec<_>>());
    let new = Json::from_serialize(new);
    let old_items: Vec<JsonRef> = old.node().items().collect();
    let new_items: Vec<JsonRef> = new.node().items().collect();
    pairing::pair_items(&old_items, &new_items)
}

/// Writes fields as the original's sender does.
struct FieldEncoder {
    encoding: Option<&'static Encoding>,
    space: &'static str,
}

impl FieldEncoder {
    fn field(&self, name: &str, value: &Value, original: Option<&FormField>) -> Result<Vec<u8>, DecodeError> {
        let (sent_name, sent_value) = original.map(|field| split_name_and_value(field.sent)).unwrap_or_default();
        // Fixtures of 0.1.0 show every name as UTF-8.
        let keeps_name =
            original.is_some_and(|field| field.name == name || String::from_utf8_lossy(&unescape(sent_name)) == name);
        let bytes = Json::untag_binary(value);
        let keeps_value = original.is_some_and(|field| {
            field.value == *value || bytes.as_ref().is_some_and(|new| *new == unescape(sent_value))
        });
        if let Some(field) = original.filter(|_| keeps_name && keeps_value) {
            return Ok(field.sent.to_vec());
        }
        if !keeps_name && name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(DecodeError::new(Layer::Form, format!("the bytes of the name {name:?} are not known")));
        }
        let name = if keeps_name { sent_name.to_vec() } else { self.text(name, sent_name)? };
        let value = match (value, bytes) {
            _ if keeps_value => sent_value.to_vec(),
            (_, Some(bytes)) => self.escape(&bytes),
            (Value::String(text), _) => self.text(text, sent_value)?,
            (other, _) => self.text(&other.to_string(), sent_value)?,
        };
        Ok([name, value].join(&b'='))
    }

    fn text(&self, text: &str, replaced: &[u8]) -> Result<Vec<u8>, DecodeError> {
        match self.encoding {
            Some(encoding) => Ok(self.escape(&charset::encode_as(text, encoding, &unescape(replaced))?)),
            None => Ok(self.escape(text.as_bytes())),
        }
    }

    fn escape(&self, bytes: &[u8]) -> Vec<u8> {
        form_urlencoded::byte_serialize(bytes).collect::<String>().replace('+', self.space).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goes_both_ways() {
        let text = "a=1&a=2&b=%E9%80%B2+x&c=";
        let form = Value::Object(parse(text.as_bytes()));
        assert_eq!(form.to_string(), r#"{"a":["1","2"],"b":"進 x","c":""}"#);
        assert_eq!(encode(&form).unwrap(), text);
    }

    #[test]
    fn only_the_edited_field_is_written_anew() {
        let original = "a=1&flag&&b=x%20y,%7e&a=2&%82%A0=1&%82%A2=2&";
        let edited = |edit: fn(&mut Value)| {
            let mut form = Value::Object(parse(original.as_bytes()));
            edit(&mut form);
            String::from_utf8(rewrite(original.as_bytes(), "", &form).unwrap()).unwrap()
        };
        assert_eq!(edited(|_| {}), original);
        assert_eq!(edited(|form| form["a"][1] = "p q".into()), original.replace("a=2", "a=p%20q"));
        assert_eq!(edited(|form| form["a"] = "2".into()), original.replace("a=1&", ""));
        assert_eq!(edited(|form| form["a"] = ["1", "2", "3"].into()), original.replace("a=2", "a=2&a=3"));
        assert_eq!(edited(|form| form["\u{fffd}\u{fffd}"][1] = 5.into()), original.replace("%A2=2", "%A2=5"));
        assert_eq!(edited(|form| form["z"] = 1.into()), format!("{original}&z=1"));
        assert!(encode(&parse(b"%82%A0=1").into()).is_err());
    }
}
