//! Reads AMF0 values into a graph.

use super::{
    amf3_reader,
    reader::{ReadResult, Reader},
    value_graph::{Container, Content, NodeId, Version, amf0},
};

/// Reads the value at `depth`, and returns its node.
pub(super) fn read_value(reader: &mut Reader, depth: usize) -> ReadResult<NodeId> {
    reader.count_value(depth)?;
    let marker = reader.u8()?;
    if marker == amf0::SWITCH_TO_AMF3 {
        return amf3_reader::read_value(reader, depth);
    }
    if marker == amf0::REFERENCE {
        let index = reader.u16()?;
        return reader.follow_reference(Version::Amf0, index.into());
    }

    let id = reader.add_node(Version::Amf0, marker);
    let content = match marker {
        amf0::NULL | amf0::UNDEFINED | amf0::UNSUPPORTED => Content::Null,
        amf0::BOOLEAN => Content::Bool(reader.u8()? != 0),
        amf0::NUMBER => Content::Number(reader.f64()?),
        amf0::DATE => Content::Date { milliseconds: reader.f64()?, time_zone: reader.u16()? },
        amf0::STRING => {
            let length = reader.u16()?;
            Content::String(reader.bytes(length.into())?)
        }
        amf0::LONG_STRING => Content::String(read_long_text(reader)?),
        amf0::XML_DOCUMENT => Content::Xml(read_long_text(reader)?),
        amf0::STRICT_ARRAY => {
            reader.tables.amf0_objects.push(id);
            let mut array = Container::default();
            for _ in 0..reader.u32()? {
                array.items.push(read_value(reader, depth + 1)?);
            }
            Content::Array(array.into())
        }
        amf0::OBJECT | amf0::TYPED_OBJECT | amf0::ECMA_ARRAY => {
            reader.tables.amf0_objects.push(id);
            Content::Object(read_object(reader, marker, depth)?.into())
        }
        _ => return Err(format!("AMF0 has no type {marker:#04x}")),
    };
    Ok(reader.fill(id, content))
}

fn read_long_text<'a>(reader: &mut Reader<'a>) -> ReadResult<&'a [u8]> {
    let length = reader.u32()?;
    reader.bytes(length as usize)
}

fn read_object<'a>(reader: &mut Reader<'a>, marker: u8, depth: usize) -> ReadResult<Container<'a>> {
    let mut object = Container::default();
    match marker {
        amf0::TYPED_OBJECT => object.class = reader.short_name()?,
        amf0::ECMA_ARRAY => object.declared_count = reader.u32()?,
        _ => {}
    }
    loop {
        let name = reader.short_name()?;
        if name.is_empty() && reader.rest.first() == Some(&amf0::OBJECT_END) {
            reader.u8()?;
            return Ok(object);
        }
        object.members.push((name, read_value(reader, depth + 1)?));
    }
}
