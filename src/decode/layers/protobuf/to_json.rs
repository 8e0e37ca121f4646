//! Decodes protobuf to compact JSON text.

use prost_reflect::{Kind, MessageDescriptor};

use super::{
    field_type::{FieldType, Repetition},
    guess_field_type::{self, Content},
    scalar,
    wire::{self, Field, MAX_DEPTH, WireType},
};
use crate::{
    decode::layers::json_writer::JsonWriter,
    model::{Json, JsonType},
};

/// Decodes a whole message.
pub(super) fn message_to_json(bytes: &[u8], descriptor: Option<&MessageDescriptor>) -> Result<Json, String> {
    let fields = wire::parse(bytes).map_err(|(why, position)| format!("{why} at byte {position}"))?;
    let mut out = JsonWriter::default();
    write_message(fields, descriptor, 0, &mut out)?;
    Ok(out.finish())
}

/// Decodes one value of a field, in a message at `depth`.
pub(super) fn item_to_json(item: &Field, field_type: Option<&FieldType>, depth: usize) -> Result<Json, String> {
    let mut out = JsonWriter::default();
    write_item(item, field_type, depth, &mut out)?;
    Ok(out.finish())
}

/// Decodes all the occurrences of one field, in a message at `depth`.
pub(super) fn field_to_json(fields: &[Field], field_type: Option<&FieldType>, depth: usize) -> Result<Json, String> {
    let mut out = JsonWriter::default();
    write_field(fields, field_type, depth, &mut out)?;
    Ok(out.finish())
}

/// Returns the values in the occurrences of one field, with any packed ones unpacked.
pub(super) fn items_of<'a>(fields: &[Field<'a>], field_type: Option<&FieldType>) -> Vec<Field<'a>> {
    let mut items = Vec::with_capacity(fields.len());
    for field in fields {
        match field_type.filter(|field_type| field_type.is_packed_in(field)) {
            Some(field_type) => items.extend(field.unpack(field_type.wire_type).unwrap_or_default()),
            None => items.push(*field),
        }
    }
    items
}

fn write_message(
    mut fields: Vec<Field>,
    descriptor: Option<&MessageDescriptor>,
    depth: usize,
    out: &mut JsonWriter,
) -> Result<(), String> {
    fields.sort_by_key(|field| field.number);
    out.open(JsonType::Object)?;
    for occurrences in fields.chunk_by(|one, next| one.number == next.number) {
        let number = occurrences[0].number;
        let mut unknown = occurrences;
        let misfits: Vec<Field>;

        if let Some(message) = descriptor
            && let Some(mut field_type) = FieldType::by_number(message, number)
        {
            if field_type.is_any_value(message) {
                field_type.resolve_any(message, str::from_utf8(fields[0].value).unwrap_or_default());
            }
            let fitting: Vec<Field>;
            (fitting, misfits) = occurrences.iter().partition(|field| field_type.fits(field));
            unknown = &misfits;
            if !fitting.is_empty() {
                out.key(&field_type.key);
                write_field(&fitting, Some(&field_type), depth, out)?;
            }
        }
        if !unknown.is_empty() {
            out.key(itoa::Buffer::new().format(number));
            write_field(unknown, None, depth, out)?;
        }
    }
    out.close();
    Ok(())
}

fn write_field(
    fields: &[Field],
    field_type: Option<&FieldType>,
    depth: usize,
    out: &mut JsonWriter,
) -> Result<(), String> {
    let repetition = field_type.map_or(Repetition::Single, |field_type| field_type.repetition);
    if let ([only], Repetition::Single) = (fields, repetition) {
        return write_item(only, field_type, depth, out);
    }
    if let Some(map) = field_type.and_then(|field_type| Map::parse(fields, field_type)) {
        return map.write(depth, out);
    }

    // An empty value could be anything, so it is taken for what its neighbours are.
    let is_message = |field: &Field| matches!(guess_field_type::content(field.value), Content::Message(_));
    let is_delimited = |field: &Field| field.wire_type == WireType::Delimited;
    let has_untyped_messages = field_type.is_none()
        && fields.iter().any(|field| field.value.is_empty())
        && fields.iter().any(|field| is_delimited(field) && is_message(field));

    out.open(JsonType::Array)?;
    for field in fields {
        if has_untyped_messages && is_delimited(field) && field.value.is_empty() {
            write_message(Vec::new(), None, depth + 1, out)?;
            continue;
        }
        for item in items_of(&[*field], field_type) {
            write_item(&item, field_type, depth, out)?;
        }
    }
    out.close();
    Ok(())
}

fn write_item(item: &Field, field_type: Option<&FieldType>, depth: usize, out: &mut JsonWriter) -> Result<(), String> {
    let Some(field_type) = field_type else { return write_untyped_item(item, depth, out) };
    match &field_type.kind {
        Kind::Message(descriptor) => write_nested(item.value, Some(descriptor), depth, out),
        Kind::String => out.text_or_binary(item.value),
        Kind::Bytes => out.binary(item.value),
        kind => out.value_with(|json| scalar::write_json(item.bits(), kind, json)),
    }
}

fn write_untyped_item(item: &Field, depth: usize, out: &mut JsonWriter) -> Result<(), String> {
    match item.wire_type {
        // A negative number is far more common than one of 2^63 or more.
        WireType::Varint => out.value_with(|json| scalar::write_json(item.bits(), &Kind::Int64, json)),
        WireType::Fixed32 | WireType::Fixed64 => {
            let (tag, _, kind) = scalar::guess_fixed_tag(item.bits(), item.wire_type);
            out.tagged(tag, |out| out.value_with(|json| scalar::write_json(item.bits(), kind, json)))
        }
        WireType::Group => out.tagged("$group", |out| write_nested(item.value, None, depth, out)),
        WireType::Delimited => match guess_field_type::content(item.value) {
            Content::Text(text) => out.string(text),
            Content::Message(fields) if depth < MAX_DEPTH => write_message(fields, None, depth + 1, out),
            Content::Message(_) | Content::Bytes => out.binary(item.value),
        },
    }
}

/// Writes a message that is inside one at `depth`. If it is broken or lies too deep, it is written as bytes.
fn write_nested(
    bytes: &[u8],
    descriptor: Option<&MessageDescriptor>,
    depth: usize,
    out: &mut JsonWriter,
) -> Result<(), String> {
    match wire::parse(bytes) {
        Ok(fields) if depth < MAX_DEPTH => write_message(fields, descriptor, depth + 1, out),
        _ => out.binary(bytes),
    }
}

/// A map field whose entries all fit in a JSON object.
struct Map<'a> {
    key_type: FieldType,
    value_type: FieldType,
    entries: Vec<[Field<'a>; 2]>,
}

impl<'a> Map<'a> {
    /// Returns `None` if the field is no map, or if an entry holds anything but one key and one value.
    fn parse(fields: &[Field<'a>], field_type: &FieldType) -> Option<Self> {
        let entry_type = field_type.kind.as_message().filter(|_| field_type.repetition == Repetition::Map)?;
        let key_type = FieldType::by_number(entry_type, 1)?;
        let value_type = FieldType::by_number(entry_type, 2)?;
        let no_key = Field::zero(key_type.number, key_type.wire_type);
        let no_value = Field::zero(value_type.number, value_type.wire_type);

        let mut entries = Vec::new();
        for field in fields {
            let [key, value] = match wire::parse(field.value).ok()?[..] {
                [] => [no_key, no_value],
                [key] if key.number == key_type.number => [key, no_value],
                [value] => [no_key, value],
                [key, value] => [key, value],
                _ => return None,
            };
            let is_as_declared = |field: &Field, declared: &FieldType| {
                field.number == declared.number && field.wire_type == declared.wire_type
            };
            let is_key_readable = key_type.wire_type.is_number() || str::from_utf8(key.value).is_ok();
            if !is_as_declared(&key, &key_type) || !is_as_declared(&value, &value_type) || !is_key_readable {
                return None;
            }
            entries.push([key, value]);
        }
        Some(Self { key_type, value_type, entries })
    }

    fn write(&self, depth: usize, out: &mut JsonWriter) -> Result<(), String> {
        out.open(JsonType::Object)?;
        for [key, value] in &self.entries {
            let key = item_to_json(key, Some(&self.key_type), depth)?;
            out.key(&key.node().scalar_text().unwrap_or_default());
            write_item(value, Some(&self.value_type), depth + 1, out)?;
        }
        out.close();
        Ok(())
    }
}
