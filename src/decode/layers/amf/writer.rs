//! Encodes JSON as AMF0 or AMF3, with the types and references that the original had.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    flex_externalizable_classes::{self, FlaggedFields, Layout, MORE_FLAGS},
    match_edits_to_original::{Edited, EditedMember, EditedObject, Original, Shape, number_of},
    value_graph::{Content, NodeId, Version, amf0, amf3},
};
use crate::model::{Json, JsonRef};

const AMF3_INTEGERS: Range<f64> = -((1 << 28) as f64)..(1 << 28) as f64;
const U29_MASK: u32 = (1 << 29) - 1;

type WriteResult = Result<(), String>;

/// A value in a table of objects.
#[derive(Clone, Copy)]
struct TableEntry {
    version: Version,
    marker: u8,
    index: usize,
}

/// Writes one value, which starts with empty reference tables.
#[derive(Default)]
pub(super) struct Writer {
    out: Vec<u8>,
    amf0_object_count: usize,
    amf3_object_count: usize,
    strings: HashMap<Vec<u8>, usize>,
    /// The index of each class, by its header and the names of itself and its sealed members.
    traits: HashMap<(usize, Vec<String>), usize>,
    /// Where each shared value of the original was last written, and as what JSON.
    shared: HashMap<NodeId, (TableEntry, Json)>,
    /// Whether any shared value that has been written differs from its original.
    has_edited_shared: bool,
    /// The arrays and objects around the current value, outermost first.
    ancestors: Vec<TableEntry>,
}

impl Writer {
    pub(super) fn encode(json: JsonRef, original: Option<Original>, version: Version) -> Result<Vec<u8>, String> {
        let mut writer = Self::default();
        writer.write_value(Edited { json, original }, version)?;
        Ok(writer.out)
    }

    /// Writes a value in a place where the reader expects that version.
    fn write_value(&mut self, value: Edited, version: Version) -> WriteResult {
        let shape = value.shape()?;
        let was_amf3 = value.original.is_some_and(|old| old.node().version == Version::Amf3);
        let is_switch =
            version == Version::Amf0 && !matches!(shape, Shape::Cycle(_)) && (was_amf3 || needs_amf3(&shape));
        if is_switch {
            self.out.push(amf0::SWITCH_TO_AMF3);
        }
        let version = if is_switch { Version::Amf3 } else { version };

        // Two values that were one object stay so, unless an edit has made them differ. Within a cycle, the copies of
        // one object differ as JSON even before any edit.
        if let Some((entry, json)) = value.original.and_then(|old| self.shared.get(&old.id))
            && (json.node() == value.json || (value.is_unchanged() && !self.has_edited_shared))
            && self.write_reference(*entry, version).is_ok()
        {
            return Ok(());
        }
        let ancestor_count = self.ancestors.len();
        let old_marker = value.original.map(Original::node).filter(|old| old.version == version).map(|old| old.marker);
        match version {
            Version::Amf0 => self.write_amf0(value, shape, old_marker)?,
            Version::Amf3 => self.write_amf3(value, shape, old_marker)?,
        }
        self.ancestors.truncate(ancestor_count);
        Ok(())
    }

    /// Writes the marker of a value that references can lead to, and enters it in its table.
    fn start_referable(&mut self, value: Edited, version: Version, marker: u8) {
        let count = if version == Version::Amf0 { &mut self.amf0_object_count } else { &mut self.amf3_object_count };
        let entry = TableEntry { version, marker, index: *count };
        *count += 1;
        if let Some(old) = value.original.filter(|old| old.node().is_shared) {
            self.has_edited_shared |= !value.is_unchanged();
            self.shared.insert(old.id, (entry, value.json.into()));
        }
        self.ancestors.push(entry);
        self.out.push(marker);
    }

    /// Writes a reference, or nothing if it fails.
    fn write_reference(&mut self, entry: TableEntry, version: Version) -> WriteResult {
        match (version, u16::try_from(entry.index)) {
            _ if entry.version != version => return Err("a reference cannot lead from AMF3 to AMF0".into()),
            (Version::Amf0, Err(_)) => return Err("AMF0 cannot refer to so late an object".into()),
            (Version::Amf0, Ok(index)) => {
                self.out.push(amf0::REFERENCE);
                self.out.extend(index.to_be_bytes());
            }
            (Version::Amf3, _) => {
                self.out.push(entry.marker);
                self.write_u29(entry.index << 1);
            }
        }
        Ok(())
    }

    fn write_cycle(&mut self, distance: usize, version: Version) -> WriteResult {
        let entry = self.ancestors.len().checked_sub(distance).and_then(|position| self.ancestors.get(position));
        self.write_reference(*entry.ok_or("$cycle leads to no array or object around it")?, version)
    }

    fn write_amf0(&mut self, value: Edited, shape: Shape, old_marker: Option<u8>) -> WriteResult {
        match shape {
            Shape::Cycle(distance) => self.write_cycle(distance, Version::Amf0)?,
            Shape::Null => {
                let old_marker = old_marker.filter(|&old| old == amf0::UNDEFINED || old == amf0::UNSUPPORTED);
                self.out.push(old_marker.unwrap_or(amf0::NULL));
            }
            Shape::Bool(is_true) => self.out.extend([amf0::BOOLEAN, is_true.into()]),
            Shape::Number(number) => self.write_double(amf0::NUMBER, number, value),
            Shape::Date(milliseconds) => {
                self.write_double(amf0::DATE, milliseconds, value);
                let time_zone = match value.original.map(|old| &old.node().content) {
                    Some(Content::Date { time_zone, .. }) => *time_zone,
                    _ => 0,
                };
                self.out.extend(time_zone.to_be_bytes());
            }
            Shape::String(text) if text.len() > u16::MAX.into() || old_marker == Some(amf0::LONG_STRING) => {
                self.write_long_text(amf0::LONG_STRING, &text);
            }
            Shape::String(text) => {
                self.out.push(amf0::STRING);
                write_short_text(&text, &mut self.out)?;
            }
            Shape::Xml(text) => self.write_long_text(amf0::XML_DOCUMENT, &text),
            Shape::Array(items) => {
                self.start_referable(value, Version::Amf0, amf0::STRICT_ARRAY);
                self.out.extend((items.len() as u32).to_be_bytes());
                self.write_items(items, Version::Amf0)?;
            }
            Shape::Object(object) => self.write_amf0_object(value, object, old_marker)?,
            Shape::Bytes(_) | Shape::Dictionary(_) => return Err("only AMF3 has bytes and dictionaries".into()),
        }
        Ok(())
    }

    fn write_amf0_object(&mut self, value: Edited, object: EditedObject, old_marker: Option<u8>) -> WriteResult {
        if !object.class.is_empty() || old_marker == Some(amf0::TYPED_OBJECT) {
            self.start_referable(value, Version::Amf0, amf0::TYPED_OBJECT);
            write_short_text(object.class.as_bytes(), &mut self.out)?;
        } else if let Some(old) = value.old_container().filter(|_| old_marker == Some(amf0::ECMA_ARRAY)) {
            self.start_referable(value, Version::Amf0, amf0::ECMA_ARRAY);
            let counts_members = old.declared_count as usize == old.members.len();
            self.out
                .extend(if counts_members { object.members.len() as u32 } else { old.declared_count }.to_be_bytes());
        } else {
            self.start_referable(value, Version::Amf0, amf0::OBJECT);
        }
        for member in object.members {
            write_short_text(member.name.as_bytes(), &mut self.out)?;
            self.write_value(member.value, Version::Amf0)?;
        }
        self.out.extend([0, 0, amf0::OBJECT_END]);
        Ok(())
    }

    fn write_amf3(&mut self, value: Edited, shape: Shape, old_marker: Option<u8>) -> WriteResult {
        match shape {
            Shape::Cycle(distance) => self.write_cycle(distance, Version::Amf3)?,
            Shape::Null => self.out.push(old_marker.filter(|&old| old == amf3::UNDEFINED).unwrap_or(amf3::NULL)),
            Shape::Bool(is_true) => self.out.push(if is_true { amf3::TRUE } else { amf3::FALSE }),
            Shape::Number(number) if is_amf3_integer(number) && old_marker != Some(amf3::DOUBLE) => {
                self.out.push(amf3::INTEGER);
                self.write_u29((number as i32 as u32 & U29_MASK) as usize);
            }
            Shape::Number(number) => self.write_double(amf3::DOUBLE, number, value),
            Shape::String(text) => {
                self.out.push(amf3::STRING);
                self.write_string(&text);
            }
            Shape::Date(milliseconds) => {
                self.start_referable(value, Version::Amf3, amf3::DATE);
                self.write_length(0);
                self.out.extend(milliseconds.to_be_bytes());
            }
            Shape::Bytes(bytes) => self.write_amf3_bytes(value, amf3::BYTE_ARRAY, &bytes),
            Shape::Xml(text) => {
                self.write_amf3_bytes(
                    value,
                    old_marker.filter(|&old| old == amf3::XML_DOCUMENT).unwrap_or(amf3::XML),
                    &text,
                );
            }
            Shape::Dictionary(items) => {
                self.start_referable(value, Version::Amf3, amf3::DICTIONARY);
                self.write_length(items.len() / 2);
                self.out.push(value.old_container().map_or(0, |old| old.flag));
                self.write_items(items, Version::Amf3)?;
            }
            Shape::Array(items) => match old_marker {
                Some(marker @ amf3::INT_VECTOR..=amf3::OBJECT_VECTOR) => self.write_vector(value, marker, items)?,
                _ => self.write_amf3_array(value, Vec::new(), items)?,
            },
            Shape::Object(object)
                if object.items.is_some()
                    || (old_marker == Some(amf3::ARRAY) && was_object(value) && object.class.is_empty()) =>
            {
                self.write_amf3_array(value, object.members, object.items.unwrap_or_default())?;
            }
            Shape::Object(object) => self.write_amf3_object(value, object, old_marker)?,
        }
        Ok(())
    }

    fn write_amf3_bytes(&mut self, value: Edited, marker: u8, bytes: &[u8]) {
        self.start_referable(value, Version::Amf3, marker);
        self.write_length(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    fn write_amf3_array(&mut self, value: Edited, members: Vec<EditedMember>, items: Vec<Edited>) -> WriteResult {
        self.start_referable(value, Version::Amf3, amf3::ARRAY);
        self.write_length(items.len());
        self.write_dynamic_members(members)?;
        self.write_items(items, Version::Amf3)
    }

    fn write_vector(&mut self, value: Edited, marker: u8, items: Vec<Edited>) -> WriteResult {
        self.start_referable(value, Version::Amf3, marker);
        self.write_length(items.len());
        self.out.push(value.old_container().map_or(0, |old| old.flag));
        if marker == amf3::OBJECT_VECTOR {
            self.write_string(value.old_container().map_or("", |old| old.class).as_bytes());
            return self.write_items(items, Version::Amf3);
        }
        for item in items {
            let number = number_of(item.json)?;
            match marker {
                amf3::INT_VECTOR if f64::from(number as i32) == number => {
                    self.out.extend((number as i32).to_be_bytes())
                }
                amf3::UINT_VECTOR if f64::from(number as u32) == number => {
                    self.out.extend((number as u32).to_be_bytes())
                }
                amf3::DOUBLE_VECTOR => self.out.extend(number.to_be_bytes()),
                _ => return Err("a number does not fit its vector of 32-bit integers".into()),
            }
        }
        Ok(())
    }

    fn write_amf3_object(&mut self, value: Edited, object: EditedObject, old_marker: Option<u8>) -> WriteResult {
        self.start_referable(value, Version::Amf3, amf3::OBJECT);
        let old = value.old_container().filter(|old| old_marker == Some(amf3::OBJECT) && old.class == object.class);
        let is_dynamic = old.map_or(object.class.is_empty(), |old| old.is_dynamic);
        let dynamic_bit = usize::from(is_dynamic) << 3;

        if let Some(layout) =
            flex_externalizable_classes::layout(&object.class).filter(|_| old.is_none_or(|old| old.is_externalizable))
        {
            self.write_traits(dynamic_bit | 0b111, vec![object.class.to_string()]);
            return self.write_externalized(layout, &object);
        }
        let (sealed, dynamic): (Vec<_>, Vec<_>) =
            object.members.into_iter().partition(|member| member.was_sealed || !is_dynamic);
        let names = [&object.class].into_iter().chain(sealed.iter().map(|member| &member.name));
        self.write_traits(sealed.len() << 4 | dynamic_bit | 0b011, names.map(ToString::to_string).collect());
        for member in sealed {
            self.write_value(member.value, Version::Amf3)?;
        }
        if is_dynamic { self.write_dynamic_members(dynamic) } else { Ok(()) }
    }

    /// Writes a class, or a reference to it. `names` is its own name and then those of its sealed members.
    fn write_traits(&mut self, header: usize, names: Vec<String>) {
        let key = (header, names);
        if let Some(&index) = self.traits.get(&key) {
            return self.write_u29(index << 2 | 0b01);
        }
        self.write_u29(header);
        for name in &key.1 {
            self.write_string(name.as_bytes());
        }
        self.traits.insert(key, self.traits.len());
    }

    fn write_dynamic_members(&mut self, members: Vec<EditedMember>) -> WriteResult {
        for member in members {
            if member.name.is_empty() {
                return Err("AMF3 has no members with an empty name".into());
            }
            self.write_string(member.name.as_bytes());
            self.write_value(member.value, Version::Amf3)?;
        }
        self.write_string(b"");
        Ok(())
    }

    fn write_externalized(&mut self, layout: Layout, object: &EditedObject) -> WriteResult {
        let find = |name: &str| object.members.iter().find(|member| member.name == name);
        let mut written = 0;
        match layout {
            Layout::Wrapper(name) => {
                let member = find(name).ok_or_else(|| format!("{} needs a member called {name}", object.class))?;
                self.write_value(member.value, Version::Amf3)?;
                written += 1;
            }
            Layout::Message(classes) => {
                for &fields in classes {
                    self.write_flags(fields, |name| find(name).is_some());
                    for member in fields.iter().flat_map(|names| names.iter()).filter_map(|name| find(name)) {
                        self.write_message_field(member)?;
                        written += 1;
                    }
                }
            }
        }
        if written < object.members.len() {
            return Err(format!("{} has a member that its class does not", object.class));
        }
        Ok(())
    }

    fn write_flags(&mut self, fields: &[FlaggedFields], is_present: impl Fn(&str) -> bool) {
        let to_flags =
            |names: &FlaggedFields| names.iter().rev().fold(0, |flags, name| flags << 1 | u8::from(is_present(name)));
        let flags: Vec<u8> = fields.iter().map(to_flags).collect();
        let last = flags.iter().rposition(|&flags| flags != 0).unwrap_or(0);
        self.out.extend(flags[..last].iter().map(|flags| flags | MORE_FLAGS));
        self.out.push(flags[last]);
    }

    fn write_message_field(&mut self, member: &EditedMember) -> WriteResult {
        let text = member.value.json.as_str().filter(|_| flex_externalizable_classes::is_uuid_field(&member.name));
        match text.and_then(|text| flex_externalizable_classes::parse_uuid(&text)) {
            Some(uuid) => self.write_value(Edited { json: Json::binary(&uuid).node(), ..member.value }, Version::Amf3),
            None => self.write_value(member.value, Version::Amf3),
        }
    }

    fn write_items(&mut self, items: Vec<Edited>, version: Version) -> WriteResult {
        items.into_iter().try_for_each(|item| self.write_value(item, version))
    }

    /// Writes a marker and a double. JSON does not tell one NaN from another, so the original's is kept.
    fn write_double(&mut self, marker: u8, number: f64, value: Edited) {
        let number = match value.original.map(|old| &old.node().content) {
            Some(Content::Number(old)) if old.is_nan() && number.is_nan() => *old,
            _ => number,
        };
        self.out.push(marker);
        self.out.extend(number.to_be_bytes());
    }

    fn write_long_text(&mut self, marker: u8, text: &[u8]) {
        self.out.push(marker);
        self.out.extend((text.len() as u32).to_be_bytes());
        self.out.extend_from_slice(text);
    }

    /// Writes an AMF3 string, or a reference to it.
    fn write_string(&mut self, text: &[u8]) {
        if let Some(&index) = self.strings.get(text) {
            return self.write_u29(index << 1);
        }
        if !text.is_empty() {
            self.strings.insert(text.to_vec(), self.strings.len());
        }
        self.write_length(text.len());
        self.out.extend_from_slice(text);
    }

    /// Writes a length with the bit that says that the value is no reference.
    fn write_length(&mut self, length: usize) {
        self.write_u29(length << 1 | 1);
    }

    fn write_u29(&mut self, value: usize) {
        let with_more = |shift: u32| (value >> shift) as u8 | 0x80;
        match value {
            ..0x80 => self.out.push(value as u8),
            0x80..0x4000 => self.out.extend([with_more(7), value as u8 & 0x7f]),
            0x4000..0x20_0000 => self.out.extend([with_more(14), with_more(7), value as u8 & 0x7f]),
            _ => self.out.extend([with_more(22), with_more(15), with_more(8), value as u8]),
        }
    }
}

/// Writes a text after its length in two bytes, as AMF0 and envelopes have it.
pub(super) fn write_short_text(text: &[u8], out: &mut Vec<u8>) -> WriteResult {
    let length = u16::try_from(text.len()).map_err(|_| "a name has more than 65,535 bytes")?;
    out.extend(length.to_be_bytes());
    out.extend_from_slice(text);
    Ok(())
}

/// Whether AMF0 has no way to write the value.
fn needs_amf3(shape: &Shape) -> bool {
    match shape {
        Shape::Bytes(_) | Shape::Dictionary(_) => true,
        Shape::Object(object) => {
            object.items.is_some()
                || matches!(flex_externalizable_classes::layout(&object.class), Some(Layout::Message(_)))
        }
        _ => false,
    }
}

fn was_object(value: Edited) -> bool {
    value.original.is_some_and(|old| matches!(old.node().content, Content::Object(_)))
}

fn is_amf3_integer(number: f64) -> bool {
    AMF3_INTEGERS.contains(&number) && f64::from(number as i32).to_bits() == number.to_bits()
}
