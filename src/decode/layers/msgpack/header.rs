//! Parses the header of a msgpack value, to find its type and its extent.

use rmp::Marker;

/// A msgpack type, whatever its width.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Integer,
    Float,
    Str,
    Bin,
    Array,
    Map,
    Other,
}

/// The start of a valid value: its marker, and the number or length after it.
#[derive(Clone, Copy)]
pub(super) struct ValueHeader {
    pub(super) marker: Marker,
    pub(super) family: Family,
    /// The length of the header itself, in bytes.
    pub(super) size: usize,
    /// How many bytes of content follow.
    pub(super) data_len: usize,
    /// How many keys and values follow.
    pub(super) child_count: usize,
}

impl ValueHeader {
    /// Parses the header at the start of `bytes`. Panics if they are not valid msgpack.
    pub(super) fn parse(bytes: &[u8]) -> Self {
        Self::try_parse(bytes).expect("the value is known to be valid")
    }

    /// Parses the header at the start of `bytes`, or returns `None` if they end within it.
    #[inline(always)]
    pub(super) fn try_parse(bytes: &[u8]) -> Option<Self> {
        use Marker::*;
        let marker = Marker::from_u8(*bytes.first()?);
        let width = match marker {
            U8 | I8 | Str8 | Bin8 | Ext8 => 1,
            U16 | I16 | Str16 | Bin16 | Ext16 | Array16 | Map16 => 2,
            U32 | I32 | F32 | Str32 | Bin32 | Ext32 | Array32 | Map32 => 4,
            U64 | I64 | F64 => 8,
            _ => 0,
        };
        let number = bytes.get(1..=width)?;
        let length = || number.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        let (family, data_len, child_count) = match marker {
            FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => (Family::Integer, 0, 0),
            F32 | F64 => (Family::Float, 0, 0),
            FixStr(length) => (Family::Str, length.into(), 0),
            Str8 | Str16 | Str32 => (Family::Str, length(), 0),
            Bin8 | Bin16 | Bin32 => (Family::Bin, length(), 0),
            FixArray(length) => (Family::Array, 0, length.into()),
            Array16 | Array32 => (Family::Array, 0, length()),
            FixMap(length) => (Family::Map, 0, 2 * usize::from(length)),
            Map16 | Map32 => (Family::Map, 0, 2 * length()),
            // An extension's data follows a byte for its type.
            FixExt1 => (Family::Other, 1 + 1, 0),
            FixExt2 => (Family::Other, 1 + 2, 0),
            FixExt4 => (Family::Other, 1 + 4, 0),
            FixExt8 => (Family::Other, 1 + 8, 0),
            FixExt16 => (Family::Other, 1 + 16, 0),
            Ext8 | Ext16 | Ext32 => (Family::Other, 1 + length(), 0),
            Null | True | False | Reserved => (Family::Other, 0, 0),
        };
        Some(Self { marker, family, size: 1 + width, data_len, child_count })
    }

    pub(super) fn is_container(self) -> bool {
        matches!(self.family, Family::Array | Family::Map)
    }

    /// Returns this header's marker followed by another number or length, or `None` if that does not fit its width.
    pub(super) fn with_number(self, number: i128) -> Option<Vec<u8>> {
        let width = self.size - 1;
        let count = 1_i128 << (8 * width);
        let is_signed = matches!(self.marker, Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64);
        let range = if is_signed { -count / 2..count / 2 } else { 0..count };
        if width == 0 || !range.contains(&number) {
            return None;
        }
        Some([&[self.marker.to_u8()], &number.to_be_bytes()[size_of::<i128>() - width..]].concat())
    }
}

/// Returns the length in bytes of the valid value at the start of `bytes`.
pub(super) fn value_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    let mut values_left = 1;
    while values_left > 0 {
        let header = ValueHeader::parse(&bytes[length..]);
        length += header.size + header.data_len;
        values_left = values_left - 1 + header.child_count;
    }
    length
}
