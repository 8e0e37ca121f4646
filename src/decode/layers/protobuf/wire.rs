//! protobuf's wire format: splits a message into its fields, and writes tags and varints.

/// How deep messages and groups are read. Each takes up to three levels of JSON, which has a limit of its own.
pub(super) const MAX_DEPTH: usize = 32;

pub(super) const MAX_FIELD_NUMBER: u32 = (1 << 29) - 1;

/// The most fields of one message, and the most items of one packed field. It bounds the memory that listing them takes.
const MAX_FIELDS: usize = 1 << 20;

const MAX_VARINT_BYTES: usize = 10;
const END_GROUP: u64 = 4;

/// How a field's value is delimited. The numbers are those of a tag's lowest three bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WireType {
    Varint = 0,
    Fixed64 = 1,
    Delimited = 2,
    Group = 3,
    Fixed32 = 5,
}

/// One occurrence of a field in a message.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) number: u32,
    pub(super) wire_type: WireType,
    /// The value, without any length before it or end tag after it.
    pub(super) value: &'a [u8],
    /// The whole field. It is empty for an item of a packed field, which has no tag.
    pub(super) bytes: &'a [u8],
}

type ParseResult<T> = Result<T, &'static str>;

impl WireType {
    /// Whether values of this type can be packed.
    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Varint | Self::Fixed32 | Self::Fixed64)
    }
}

impl Field<'static> {
    /// Returns the field that a missing one stands for: zero, or empty.
    pub(super) fn zero(number: u32, wire_type: WireType) -> Self {
        Self { number, wire_type, value: &[], bytes: &[] }
    }
}

impl<'a> Field<'a> {
    /// The bits of a varint or of a fixed-width value.
    pub(super) fn bits(&self) -> u64 {
        let from_highest = self.value.iter().rev();
        match self.wire_type {
            WireType::Varint => from_highest.fold(0, |bits, &byte| bits << 7 | u64::from(byte & 0x7f)),
            _ => from_highest.fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        }
    }

    /// Whether the tag and the length or varint are as short as they can be, as every library writes them.
    pub(super) fn is_minimal(&self) -> bool {
        let tag_len = varint_len(u64::from(self.number) << 3);
        let rest_len = match self.wire_type {
            WireType::Varint => varint_len(self.bits()),
            WireType::Delimited => varint_len(self.value.len() as u64) + self.value.len(),
            WireType::Group => self.value.len() + tag_len,
            WireType::Fixed32 | WireType::Fixed64 => self.value.len(),
        };
        self.bytes.len() == tag_len + rest_len
    }

    /// Splits a packed field into its items, or returns `None` if it is not whole items of that type.
    pub(super) fn unpack(&self, wire_type: WireType) -> Option<Vec<Field<'a>>> {
        let mut rest = self.value;
        let mut items = Vec::new();
        while !rest.is_empty() {
            if items.len() == MAX_FIELDS {
                return None;
            }
            let value = read_value(&mut rest, self.number, wire_type, 0).ok()?;
            items.push(Field { number: self.number, wire_type, value, bytes: &[] });
        }
        Some(items)
    }
}

/// Splits a message into its fields. The error has the position of the field that is broken.
pub(super) fn parse(message: &[u8]) -> Result<Vec<Field<'_>>, (&'static str, usize)> {
    let mut rest = message;
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let position = message.len() - rest.len();
        if fields.len() == MAX_FIELDS {
            return Err(("it passes the limit of 1,048,576 fields", position));
        }
        fields.push(read_field(&mut rest, 0).map_err(|why| (why, position))?);
    }
    Ok(fields)
}

fn read_field<'a>(rest: &mut &'a [u8], group_depth: usize) -> ParseResult<Field<'a>> {
    let start = *rest;
    let tag = read_varint(rest)?;
    let number = u32::try_from(tag >> 3).unwrap_or(0);
    if !(1..=MAX_FIELD_NUMBER).contains(&number) {
        return Err("a field number is out of range");
    }
    let wire_type = match tag & 7 {
        0 => WireType::Varint,
        1 => WireType::Fixed64,
        2 => WireType::Delimited,
        3 => WireType::Group,
        5 => WireType::Fixed32,
        _ => return Err("a field has no valid wire type"),
    };
    let value = read_value(rest, number, wire_type, group_depth)?;
    Ok(Field { number, wire_type, value, bytes: &start[..start.len() - rest.len()] })
}

fn read_value<'a>(rest: &mut &'a [u8], number: u32, wire_type: WireType, group_depth: usize) -> ParseResult<&'a [u8]> {
    let length = match wire_type {
        WireType::Varint => {
            let mut after = *rest;
            read_varint(&mut after)?;
            rest.len() - after.len()
        }
        WireType::Fixed32 => 4,
        WireType::Fixed64 => 8,
        WireType::Delimited => usize::try_from(read_varint(rest)?).unwrap_or(usize::MAX),
        WireType::Group => return read_group(rest, number, group_depth),
    };
    rest.split_off(..length).ok_or("a field is cut short")
}

/// Reads a group's fields and its end tag, and returns the bytes of the fields.
fn read_group<'a>(rest: &mut &'a [u8], number: u32, group_depth: usize) -> ParseResult<&'a [u8]> {
    if group_depth == MAX_DEPTH {
        return Err("groups are nested deeper than the limit");
    }
    let start = *rest;
    loop {
        let mut after_tag = *rest;
        if read_varint(&mut after_tag)? == u64::from(number) << 3 | END_GROUP {
            let content = &start[..start.len() - rest.len()];
            *rest = after_tag;
            return Ok(content);
        }
        read_field(rest, group_depth + 1)?;
    }
}

fn read_varint(rest: &mut &[u8]) -> ParseResult<u64> {
    let mut value = 0;
    for position in 0..MAX_VARINT_BYTES {
        let byte = *rest.split_off_first().ok_or("a field is cut short")?;
        if position == MAX_VARINT_BYTES - 1 && byte > 1 {
            break;
        }
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err("a varint has more than 64 bits")
}

fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Returns the value of a varint or fixed-width field that has these bits.
pub(super) fn number_bytes(bits: u64, wire_type: WireType) -> Vec<u8> {
    let mut bytes = Vec::new();
    match wire_type {
        WireType::Fixed32 => bytes.extend((bits as u32).to_le_bytes()),
        WireType::Fixed64 => bytes.extend(bits.to_le_bytes()),
        _ => write_varint(bits, &mut bytes),
    }
    bytes
}

/// Returns a whole field: its tag, and `value` with any length or end tag that its type needs.
pub(super) fn field_bytes(number: u32, wire_type: WireType, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(value.len() + MAX_VARINT_BYTES);
    write_varint(u64::from(number) << 3 | wire_type as u64, &mut bytes);
    if wire_type == WireType::Delimited {
        write_varint(value.len() as u64, &mut bytes);
    }
    bytes.extend_from_slice(value);
    if wire_type == WireType::Group {
        write_varint(u64::from(number) << 3 | END_GROUP, &mut bytes);
    }
    bytes
}
