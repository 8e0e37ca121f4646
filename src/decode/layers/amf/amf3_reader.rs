//! Reads AMF3 values into a graph.

use std::rc::Rc;

use super::{
    flex_externalizable_classes::{self, FlaggedFields, Layout, MORE_FLAGS},
    reader::{ReadResult, Reader, TableString, Traits},
    value_graph::{Container, Content, NodeId, Version, amf3},
};
use crate::model::text;

/// How much of a class's name an error shows.
const MAX_SHOWN_CLASS_WIDTH: usize = 80;

/// Reads the value at `depth`, and returns its node.
pub(super) fn read_value(reader: &mut Reader, depth: usize) -> ReadResult<NodeId> {
    reader.count_value(depth)?;
    let marker = reader.u8()?;
    let content = match marker {
        amf3::UNDEFINED | amf3::NULL => Content::Null,
        amf3::FALSE | amf3::TRUE => Content::Bool(marker == amf3::TRUE),
        // The shifts extend the sign of a 29-bit integer.
        amf3::INTEGER => Content::Number(((read_u29(reader)? << 3) as i32 >> 3).into()),
        amf3::DOUBLE => Content::Number(reader.f64()?),
        amf3::STRING => Content::String(read_string(reader)?.map_or_else(|bytes| bytes, str::as_bytes)),
        amf3::XML_DOCUMENT..=amf3::DICTIONARY => return read_referable(reader, marker, depth),
        _ => return Err(format!("AMF3 has no type {marker:#04x}")),
    };
    let id = reader.add_node(Version::Amf3, marker);
    Ok(reader.fill(id, content))
}

/// Reads a value of a type that is in the table of objects, or a reference to one.
fn read_referable(reader: &mut Reader, marker: u8, depth: usize) -> ReadResult<NodeId> {
    let header = read_u29(reader)? as usize;
    if header & 1 == 0 {
        return reader.follow_reference(Version::Amf3, header >> 1);
    }
    let length = header >> 1;
    let id = reader.add_node(Version::Amf3, marker);
    reader.tables.amf3_objects.push(id);

    let mut container = Container::default();
    let content = match marker {
        amf3::XML | amf3::XML_DOCUMENT => Content::Xml(reader.bytes(length)?),
        amf3::BYTE_ARRAY => Content::Bytes(reader.bytes(length)?),
        amf3::DATE => Content::Date { milliseconds: reader.f64()?, time_zone: 0 },
        amf3::OBJECT => Content::Object(read_object(reader, length, depth)?.into()),
        amf3::ARRAY => {
            read_dynamic_members(reader, &mut container, depth)?;
            container.items = read_items(reader, length, depth)?;
            if container.members.is_empty() {
                Content::Array(container.into())
            } else {
                Content::Object(container.into())
            }
        }
        amf3::DICTIONARY => {
            container.flag = reader.u8()?;
            container.items = read_items(reader, 2 * length, depth)?;
            Content::Dictionary(container.into())
        }
        amf3::OBJECT_VECTOR => {
            container.flag = reader.u8()?;
            container.class = read_name(reader)?;
            container.items = read_items(reader, length, depth)?;
            Content::Array(container.into())
        }
        _ => {
            container.flag = reader.u8()?;
            for _ in 0..length {
                container.items.push(read_vector_number(reader, marker, depth + 1)?);
            }
            Content::Array(container.into())
        }
    };
    Ok(reader.fill(id, content))
}

fn read_items(reader: &mut Reader, count: usize, depth: usize) -> ReadResult<Vec<NodeId>> {
    (0..count).map(|_| read_value(reader, depth + 1)).collect()
}

fn read_vector_number(reader: &mut Reader, vector_marker: u8, depth: usize) -> ReadResult<NodeId> {
    reader.count_value(depth)?;
    let number = match vector_marker {
        amf3::INT_VECTOR => (reader.u32()? as i32).into(),
        amf3::UINT_VECTOR => reader.u32()?.into(),
        _ => reader.f64()?,
    };
    let id = reader.add_node(Version::Amf3, amf3::DOUBLE);
    Ok(reader.fill(id, Content::Number(number)))
}

/// Reads an object. `header` is the bits of its first integer after the one that says that it is no reference.
fn read_object<'a>(reader: &mut Reader<'a>, header: usize, depth: usize) -> ReadResult<Container<'a>> {
    let traits = read_traits(reader, header)?;
    let mut object = Container {
        class: traits.class,
        sealed_count: traits.sealed_names.len(),
        is_dynamic: traits.is_dynamic,
        is_externalizable: traits.is_externalizable,
        ..Container::default()
    };
    if traits.is_externalizable {
        read_externalized(reader, &mut object, depth)?;
        return Ok(object);
    }
    for &name in &traits.sealed_names {
        object.members.push((name, read_value(reader, depth + 1)?));
    }
    if traits.is_dynamic {
        read_dynamic_members(reader, &mut object, depth)?;
    }
    Ok(object)
}

fn read_traits<'a>(reader: &mut Reader<'a>, header: usize) -> ReadResult<Rc<Traits<'a>>> {
    if header & 1 == 0 {
        return Ok(reader.tables.traits.get(header >> 1).ok_or("a reference leads to no class")?.clone());
    }
    let is_externalizable = header & 0b10 != 0;
    let sealed_count = if is_externalizable { 0 } else { header >> 3 };
    let class = read_name(reader)?;
    let mut sealed_names = Vec::new();
    for _ in 0..sealed_count {
        reader.count_value(0)?;
        sealed_names.push(read_name(reader)?);
    }
    let traits = Rc::new(Traits { class, sealed_names, is_dynamic: header & 0b100 != 0, is_externalizable });
    reader.tables.traits.push(traits.clone());
    Ok(traits)
}

fn read_dynamic_members<'a>(reader: &mut Reader<'a>, container: &mut Container<'a>, depth: usize) -> ReadResult<()> {
    loop {
        let name = read_name(reader)?;
        if name.is_empty() {
            return Ok(());
        }
        container.members.push((name, read_value(reader, depth + 1)?));
    }
}

fn read_externalized(reader: &mut Reader, object: &mut Container, depth: usize) -> ReadResult<()> {
    match flex_externalizable_classes::layout(object.class) {
        Some(Layout::Wrapper(name)) => object.members.push((name, read_value(reader, depth + 1)?)),
        Some(Layout::Message(classes)) => {
            for &fields in classes {
                for name in read_flags(reader, fields)? {
                    object.members.push((name, read_value(reader, depth + 1)?));
                }
            }
        }
        None => {
            let class = text::clip(object.class, MAX_SHOWN_CLASS_WIDTH);
            return Err(format!("only the game knows the bytes of the externalizable class {class}"));
        }
    }
    Ok(())
}

/// Reads the flags of one class of a short Flex message, and returns the names of the fields that follow.
fn read_flags(reader: &mut Reader, fields: &[FlaggedFields]) -> ReadResult<Vec<&'static str>> {
    let mut known = fields.iter();
    let mut present = Vec::new();
    loop {
        let flags = reader.u8()?;
        let names = known.next().copied().unwrap_or_default();
        for bit in (0..7).filter(|bit| flags >> bit & 1 == 1) {
            present.push(*names.get(bit).ok_or("a Flex message has a flag that is not known")?);
        }
        if flags & MORE_FLAGS == 0 {
            return Ok(present);
        }
    }
}

fn read_name<'a>(reader: &mut Reader<'a>) -> ReadResult<&'a str> {
    read_string(reader)?.map_err(|_| "a name is not UTF-8".into())
}

fn read_string<'a>(reader: &mut Reader<'a>) -> ReadResult<TableString<'a>> {
    let header = read_u29(reader)? as usize;
    if header & 1 == 0 {
        return Ok(*reader.tables.strings.get(header >> 1).ok_or("a reference leads to no string")?);
    }
    let bytes = reader.bytes(header >> 1)?;
    let string = str::from_utf8(bytes).map_err(|_| bytes);
    if !bytes.is_empty() {
        reader.tables.strings.push(string);
    }
    Ok(string)
}

/// Reads an integer of up to three bytes with seven bits each, and a fourth with eight.
fn read_u29(reader: &mut Reader) -> ReadResult<u32> {
    let mut value = 0;
    for _ in 0..3 {
        let byte = reader.u8()?;
        value = value << 7 | u32::from(byte & 0x7f);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Ok(value << 8 | u32::from(reader.u8()?))
}
