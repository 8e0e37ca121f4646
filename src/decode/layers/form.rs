//! The form layer: `application/x-www-form-urlencoded`. A form decodes to an object, and a repeated field to an array.

use std::borrow::Cow;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Buffer, LayerTrace, MessageContext, ValueLayer, charset, edit_alignment, text};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, Layer},
};

/// Text whose only `=` signs end it, after more than this many characters, is taken for base64 and not for a form.
const MAX_LONE_NAME_BYTES: usize = 20;

/// The form layer. Encoding keeps the order of the original's fields, and the bytes of those that are unchanged.
pub struct Form;

impl ValueLayer for Form {
    fn id(&self) -> Layer {
        Layer::Form
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let outer_layer_count = trace.layers.len();
        if !looks_like_form(&text::to_utf8(&encoded, Layer::Form, context, trace)?) {
            return Err(DecodeError::new(Layer::Form, "the text is not a form"));
        }
        // A form's escapes are in its charset too, so it is decoded from its own_positions bytes.
        trace.truncate(outer_layer_count);
        Ok(decode(&encoded, context.content_type, trace))
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        rewrite(original, context.content_type, &value.value())
    }
}

/// Whether text is likely to be a form. Any text parses as one, so this rules out JSON, markup, base64 and garbage.
fn looks_like_form(text: &str) -> bool {
    let Some((name, rest)) = text.trim_ascii().split_once('=') else { return false };
    let is_base64_padding = name.len() > MAX_LONE_NAME_BYTES && matches!(rest, "" | "=");
    !is_base64_padding && !name.contains(char::is_control) && !name.starts_with(['{', '[', '<'])
}

/// Parses a form in UTF-8. A value that is not UTF-8 is tagged as bytes.
pub fn parse(text: &[u8]) -> Map<String, Value> {
    let mut object = Map::new();
    for field in parse_fields(text, None) {
        field.add_to(&mut object);
    }
    object
}

/// Decodes a form in the charset that its media type declares.
pub fn decode(payload: &[u8], content_type: &str, trace: &mut LayerTrace) -> Json {
    let mut is_transcoded = false;
    let mut object = Map::new();
    for field in parse_fields(payload, declared_encoding(content_type)) {
        is_transcoded |= field.is_transcoded;
        field.add_to(&mut object);
    }

    let json = Json::from_serialize(&object);
    if is_transcoded {
        trace.push(Layer::Charset, json.as_bytes());
    }
    trace.push(Layer::Form, json.as_bytes());
    json
}

fn declared_encoding(content_type: &str) -> Option<&'static Encoding> {
    // A form's `&` and `=` are ASCII, so a label of UTF-16 is wrong.
    charset::from_media_type(content_type).map(Encoding::output_encoding)
}

/// One `name=value` of a form.
struct FormField<'a> {
    /// The field's bytes, still escaped.
    sent: &'a [u8],
    /// The name, with U+FFFD for bytes that are not text. So a name is encoded again only from `sent`.
    name: String,
    value: Value,
    /// Whether the name or the value is in the declared charset, and not in UTF-8.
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

        let value = match transcoded_value {
            Some(text) => text.into(),
            None => match String::from_utf8(value) {
                Ok(text) => text.into(),
                Err(error) => Json::binary(error.as_bytes()).value(),
            },
        };
        let name = transcoded_name.unwrap_or_else(|| String::from_utf8_lossy(&name).into_owned());
        Self { sent, name, value, is_transcoded }
    }

    /// Adds the field to a form's object. A second field of the same name makes its value an array.
    fn add_to(self, object: &mut Map<String, Value>) {
        if self.sent.is_empty() {
            return;
        }
        match object.entry(self.name).or_insert(Value::Null) {
            first @ Value::Null => *first = self.value,
            Value::Array(values) => values.push(self.value),
            second => *second = vec![second.take(), self.value].into(),
        }
    }

    /// Whether the field proves that its sender writes UTF-8, whatever charset it declares.
    fn shows_utf8(&self) -> bool {
        !self.is_transcoded && self.value.as_str().is_some_and(|text| !text.is_ascii())
    }
}

fn parse_fields<'a>(text: &'a [u8], encoding: Option<&'static Encoding>) -> impl Iterator<Item = FormField<'a>> {
    text.split(|&byte| byte == b'&').map(move |sent| FormField::new(sent, encoding))
}

/// Splits a field at its `=`, and leaves both parts escaped.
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

/// Encodes an object as a form in UTF-8.
pub fn encode(value: &Value) -> Result<String, DecodeError> {
    Ok(String::from_utf8(rewrite(&[], "", value)?).expect("escaped text is ASCII"))
}

/// Encodes `new` as a form, in slot of `original`. The fields of `original` keep their order, and their bytes where
/// they are unchanged.
pub fn rewrite(original: &[u8], content_type: &str, new: &Value) -> Result<Vec<u8>, DecodeError> {
    let new = new.as_object().ok_or_else(|| DecodeError::new(Layer::Form, "a form must be an object"))?;
    let declared = declared_encoding(content_type);
    let fields = if original.is_empty() { Vec::new() } else { parse_fields(original, declared).collect() };
    let encoder = FieldEncoder {
        encoding: declared.filter(|_| !fields.iter().any(FormField::shows_utf8)),
        space: if memchr::memmem::find(original, b"%20").is_some() { "%20" } else { "+" },
    };

    // What is written in the slot of each original field, and then after them all.
    let mut output: Vec<Vec<Vec<u8>>> = vec![Vec::new(); fields.len() + 1];
    let mut positions: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (position, field) in fields.iter().enumerate() {
        if field.sent.is_empty() {
            output[position].push(Vec::new());
        } else {
            positions.entry(&field.name).or_default().push(position);
        }
    }

    for (index, (name, value)) in new.iter().enumerate() {
        // The positions of this name's original fields. A new name in the slot of one that is gone was renamed.
        let own_positions: &[usize] = match (positions.get(name.as_str()), positions.get_index(index)) {
            (Some(same_name), _) => same_name,
            (None, Some((old_name, renamed))) if !new.contains_key(*old_name) => renamed,
            (None, _) => &[],
        };
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let pairs = pair_values(own_positions.iter().map(|&position| &fields[position].value), values);
        let mut kept: Vec<usize> = pairs.iter().flatten().map(|&pair| own_positions[pair]).collect();
        kept.sort_unstable();

        // The values stay in their own_positions order, in the output of the fields that are kept.
        for (number, (value, pair)) in values.iter().zip(pairs).enumerate() {
            let slot = kept.get(number).or(kept.last()).copied().unwrap_or(fields.len());
            let template = pair.or(own_positions.len().checked_sub(1)).map(|pair| &fields[own_positions[pair]]);
            output[slot].push(encoder.encode_field(name, value, template)?);
        }
    }
    Ok(output.concat().join(&b'&'))
}

/// For each new value of a repeated field, returns the position of the old value that it came from, if any.
fn pair_values<'a>(old: impl Iterator<Item = &'a Value>, new: &[Value]) -> Vec<Option<usize>> {
    let old = Json::from_serialize(&old.collect::<Vec<_>>());
    let new = Json::from_serialize(new);
    let old_items: Vec<JsonRef> = old.node().items().collect();
    let new_items: Vec<JsonRef> = new.node().items().collect();
    edit_alignment::pair_items(&old_items, &new_items)
}

/// Encodes fields as the sender of the original form does.
struct FieldEncoder {
    /// `None` for UTF-8.
    encoding: Option<&'static Encoding>,
    /// How the sender escapes a space.
    space: &'static str,
}

impl FieldEncoder {
    /// Encodes one field. A name or a value that is the same as in `original` keeps its bytes.
    fn encode_field(&self, name: &str, value: &Value, original: Option<&FormField>) -> Result<Vec<u8>, DecodeError> {
        let (sent_name, sent_value) = original.map(|field| split_name_and_value(field.sent)).unwrap_or_default();
        // Fixtures of 0.1.0 show every name as UTF-8.
        let keeps_name =
            original.is_some_and(|field| field.name == name || String::from_utf8_lossy(&unescape(sent_name)) == name);
        let bytes = Json::untag_binary(value);
        let keeps_value = original.is_some_and(|field| {
            field.value == *value || bytes.as_ref().is_some_and(|new| *new == unescape(sent_value))
        });

        if let Some(field) = original
            && keeps_name
            && keeps_value
        {
            return Ok(field.sent.to_vec());
        }
        if !keeps_name && name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(DecodeError::new(Layer::Form, format!("the bytes of the name {name:?} are not known")));
        }

        let name = if keeps_name { sent_name.to_vec() } else { self.encode_text(name, sent_name)? };
        let value = match (value, bytes) {
            _ if keeps_value => sent_value.to_vec(),
            (_, Some(bytes)) => self.escape(&bytes),
            (Value::String(text), _) => self.encode_text(text, sent_value)?,
            (other, _) => self.encode_text(&other.to_string(), sent_value)?,
        };
        Ok([name, value].join(&b'='))
    }

    fn encode_text(&self, text: &str, replaced: &[u8]) -> Result<Vec<u8>, DecodeError> {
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
