//! Encodes JSON as protobuf, with the original's bytes for every value that has not changed.

use std::{borrow::Cow, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use prost_reflect::{Kind, MessageDescriptor};

use super::{
    field_type::{FieldType, Repetition},
    scalar::{self, FIXED_TAGS},
    to_json,
    wire::{self, Field, MAX_FIELD_NUMBER, WireType},
};
use crate::{
    decode::layers::{edit_alignment, json_writer::text_or_binary_bytes},
    model::{Json, JsonRef, JsonType},
};

/// The occurrences of one field in a new message, each with its tag.
type Occurrences<'a> = Vec<Cow<'a, [u8]>>;

/// Encodes the message at `depth` in place of `original`. An error names the field that is wrong, and never its value.
pub(super) fn encode_message(
    message: JsonRef,
    original: &[u8],
    descriptor: Option<&MessageDescriptor>,
    depth: usize,
) -> Result<Vec<u8>, String> {
    if message.json_type() != JsonType::Object {
        return Err("a message is an object".into());
    }
    let old_fields = wire::parse(original).unwrap_or_default();
    let mut positions_by_number: HashMap<u32, Vec<usize>> = HashMap::default();
    for (position, field) in old_fields.iter().enumerate() {
        positions_by_number.entry(field.number).or_default().push(position);
    }

    let mut entries = Vec::new();
    for (key, value) in message.entries() {
        entries.push((FieldEncoder::for_key(&key, message, descriptor, depth)?, key, value));
    }
    // A name takes the occurrences that fit its type, and leaves the rest to the same field's number.
    entries.sort_by_key(|(encoder, ..)| encoder.field_type.is_none());

    // Each occurrence goes where the original had one, so that the order of fields stays.
    let mut replacements: Vec<Occurrences> = vec![Vec::new(); old_fields.len()];
    let mut added: BTreeMap<u32, Occurrences> = BTreeMap::new();
    let mut taken = HashSet::default();
    for (encoder, key, value) in entries {
        let mut positions = positions_by_number.get(&encoder.number).cloned().unwrap_or_default();
        positions.retain(|&position| encoder.accepts(&old_fields[position]) && taken.insert(position));
        let old: Vec<Field> = positions.iter().map(|&position| old_fields[position]).collect();

        let occurrences = encoder.encode_field(value, &old).map_err(|why| format!("in {key}: {why}"))?;
        for (index, occurrence) in occurrences.into_iter().enumerate() {
            match positions.get(index).or(positions.last()) {
                Some(&position) => replacements[position].push(occurrence),
                None => added.entry(encoder.number).or_default().push(occurrence),
            }
        }
    }

    let mut occurrences = Vec::new();
    for (field, replacement) in old_fields.iter().zip(replacements) {
        while let Some(entry) = added.first_entry().filter(|entry| *entry.key() < field.number) {
            occurrences.extend(entry.remove());
        }
        occurrences.extend(replacement);
    }
    occurrences.extend(added.into_values().flatten());
    Ok(occurrences.concat())
}

/// Encodes the values of one field.
struct FieldEncoder {
    number: u32,
    /// `None` for a field that the JSON gives by number.
    field_type: Option<FieldType>,
    /// The depth of the message that has the field.
    depth: usize,
}

impl FieldEncoder {
    /// Returns the encoder for one key of `message`.
    fn for_key(
        key: &str,
        message: JsonRef,
        descriptor: Option<&MessageDescriptor>,
        depth: usize,
    ) -> Result<Self, String> {
        if let Ok(number @ 1..=MAX_FIELD_NUMBER) = key.parse() {
            return Ok(Self { number, field_type: None, depth });
        }
        let Some(descriptor) = descriptor else {
            return Err(format!("{key:?} is no field number, and no --proto file gives this message's names"));
        };
        let mut field_type = FieldType::by_key(descriptor, key)
            .ok_or_else(|| format!("{} has no field called {key:?}", descriptor.full_name()))?;
        if field_type.is_any_value(descriptor) {
            field_type.resolve_any(descriptor, &message.get("type_url").and_then(JsonRef::as_str).unwrap_or_default());
        }
        Ok(Self { number: field_type.number, field_type: Some(field_type), depth })
    }

    fn accepts(&self, field: &Field) -> bool {
        self.field_type.as_ref().is_none_or(|field_type| field_type.fits(field))
    }

    /// Encodes a field's JSON in place of its `old` occurrences. `null` removes the field.
    fn encode_field<'a>(&self, value: JsonRef, old: &[Field<'a>]) -> Result<Occurrences<'a>, String> {
        if value == JsonRef::NULL {
            return Ok(Vec::new());
        }
        let old_json = to_json::field_to_json(old, self.field_type.as_ref(), self.depth)?;
        if edit_alignment::is_unchanged(old_json.node(), value) {
            return Ok(old.iter().map(|field| field.bytes.into()).collect());
        }
        let is_map = self.field_type.as_ref().is_some_and(|field_type| field_type.repetition == Repetition::Map);
        if is_map && value.json_type() == JsonType::Object {
            return self.encode_map(value, old, old_json.node());
        }
        self.encode_items(value, old)
    }

    /// Encodes one value, or an array of them.
    fn encode_items<'a>(&self, value: JsonRef, old: &[Field<'a>]) -> Result<Occurrences<'a>, String> {
        let field_type = self.field_type.as_ref();
        let items = value.items_or_self();
        let old_items = to_json::items_of(old, field_type);
        let old_json = old_items.iter().map(|item| to_json::item_to_json(item, field_type, self.depth));
        let old_json: Vec<Json> = old_json.collect::<Result<_, _>>()?;
        let old_values: Vec<JsonRef> = old_json.iter().map(Json::node).collect();

        let is_packed = field_type.is_some_and(|field_type| match old.first() {
            Some(first) => field_type.is_packed_in(first),
            None => field_type.repetition == Repetition::Packed,
        });
        let mut packed = Vec::new();
        let mut occurrences = Vec::new();
        for (&item, source) in items.iter().zip(edit_alignment::pair_items(&old_values, &items)) {
            let unchanged = source.filter(|&source| edit_alignment::is_unchanged(old_values[source], item));
            match unchanged.map(|source| old_items[source]) {
                Some(kept) if is_packed => packed.extend_from_slice(kept.value),
                Some(kept) if !kept.bytes.is_empty() => occurrences.push(kept.bytes.into()),
                _ => {
                    let (wire_type, bytes) = self.encode_item(item, old_items.get(source.unwrap_or(0)))?;
                    if is_packed {
                        packed.extend(bytes);
                    } else {
                        occurrences.push(wire::field_bytes(self.number, wire_type, &bytes).into());
                    }
                }
            }
        }
        if !packed.is_empty() {
            occurrences.push(wire::field_bytes(self.number, WireType::Delimited, &packed).into());
        }
        Ok(occurrences)
    }

    /// Encodes an object as a map's entries. `old_json` is what the `old` entries decode to.
    fn encode_map<'a>(&self, map: JsonRef, old: &[Field<'a>], old_json: JsonRef) -> Result<Occurrences<'a>, String> {
        let old_members = old_json.members();
        let members = map.members();
        let mut occurrences = Vec::new();
        for (member, source) in members.iter().zip(edit_alignment::pair(&old_members, &members)) {
            if let Some(source) = source
                && old_members[source].key == member.key
                && edit_alignment::is_unchanged(old_members[source].value, member.value)
            {
                occurrences.push(old[source].bytes.into());
                continue;
            }
            let key = member.key.unwrap_or(JsonRef::NULL);
            let entry = Json::object([("key", key.into()), ("value", member.value.into())]);
            let (wire_type, bytes) = self.encode_item(entry.node(), source.map(|source| &old[source]))?;
            occurrences.push(wire::field_bytes(self.number, wire_type, &bytes).into());
        }
        Ok(occurrences)
    }

    /// Encodes one value without its tag. `model` is the value that it replaces, or else another of the same field.
    fn encode_item(&self, item: JsonRef, model: Option<&Field>) -> Result<(WireType, Vec<u8>), String> {
        let Some(field_type) = &self.field_type else { return self.encode_untyped_item(item, model) };
        let bytes = match &field_type.kind {
            Kind::Message(descriptor) => self.encode_nested(item, model, Some(descriptor))?,
            Kind::String | Kind::Bytes => text_or_binary_bytes(item).ok_or(r#"it takes a string or {"$bin": …}"#)?,
            kind => wire::number_bytes(scalar::to_bits(item, kind)?, field_type.wire_type),
        };
        Ok((field_type.wire_type, bytes))
    }

    fn encode_untyped_item(&self, item: JsonRef, model: Option<&Field>) -> Result<(WireType, Vec<u8>), String> {
        let encode_fixed = |number: JsonRef, (_, wire_type, kind): &(&str, WireType, Kind)| {
            Ok((*wire_type, wire::number_bytes(scalar::to_bits(number, kind)?, *wire_type)))
        };
        match item.json_type() {
            JsonType::Null | JsonType::Array => Err("an array cannot hold null or another array".into()),
            JsonType::Number | JsonType::Bool => match model {
                Some(model) if matches!(model.wire_type, WireType::Fixed32 | WireType::Fixed64) => {
                    encode_fixed(item, scalar::guess_fixed_tag(model.bits(), model.wire_type))
                }
                _ => Ok((WireType::Varint, wire::number_bytes(scalar::to_untyped_varint(item)?, WireType::Varint))),
            },
            JsonType::String => Ok((WireType::Delimited, text_or_binary_bytes(item).unwrap_or_default())),
            JsonType::Object => {
                if let [only] = item.members()[..] {
                    let tag = only.key_text().trim_matches('"');
                    if tag == "$group" {
                        return Ok((WireType::Group, self.encode_nested(only.value, model, None)?));
                    }
                    if let Some(fixed) = FIXED_TAGS.iter().find(|(name, ..)| *name == tag) {
                        return encode_fixed(only.value, fixed);
                    }
                }
                Ok((WireType::Delimited, self.encode_nested(item, model, None)?))
            }
        }
    }

    /// Encodes a nested message, which may be given as bytes.
    fn encode_nested(
        &self,
        message: JsonRef,
        model: Option<&Field>,
        descriptor: Option<&MessageDescriptor>,
    ) -> Result<Vec<u8>, String> {
        if message.json_type() == JsonType::Object
            && let Some(bytes) = text_or_binary_bytes(message)
        {
            return Ok(bytes);
        }
        encode_message(message, model.map_or(&[], |model| model.value), descriptor, self.depth + 1)
    }
}
