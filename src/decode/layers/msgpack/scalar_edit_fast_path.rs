//! The fast path of encoding edited msgpack: an edit that changed only some plain strings and integers.
//!
//! Scrubbing and most rules make such edits. One pass over the original and the new JSON side by side is then enough,
//! without decoding the original or pairing its members.

use rmp::{
    Marker,
    decode::read_int,
    encode::{write_sint, write_str_len},
};

use super::{
    from_json::write_scalar,
    header::{Family, ValueHeader},
    to_json::decode_uncompressed,
};
use crate::{
    decode::layers::{LayerTrace, edit_alignment},
    model::{JsonRef, JsonScanner, JsonToken, JsonType},
};

/// Encodes `new` with the bytes of `original` wherever they agree. Returns `None` if `original` is not valid, or if the
/// edit changed a key, a length, a type, or a value whose width would have to be kept.
pub(super) fn rewrite(original: &[u8], new: JsonRef) -> Option<Vec<u8>> {
    let out = Vec::with_capacity(original.len());
    let mut writer = SideBySide { original, position: 0, copied: 0, tokens: new.tokens(), out };
    writer.visit_value(Role::Value)?;
    if writer.position < original.len() {
        return None;
    }
    writer.out.extend_from_slice(&original[writer.copied..]);
    Some(writer.out)
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Value,
}

/// A walk over the original and the edited value together. Runs of unchanged bytes are copied only at the next change.
struct SideBySide<'a> {
    original: &'a [u8],
    /// How many bytes of `original` have been compared.
    position: usize,
    /// How many bytes of `original` are accounted for in `out`.
    copied: usize,
    tokens: JsonScanner<'a>,
    out: Vec<u8>,
}

impl SideBySide<'_> {
    #[inline(always)]
    fn visit_value(&mut self, role: Role) -> Option<()> {
        let rest = &self.original[self.position..];
        let header = ValueHeader::try_parse(rest)?;
        let old = rest.get(..header.size + header.data_len)?;
        self.position += old.len();

        match (self.tokens.next()?, header.family) {
            (JsonToken::Open(JsonType::Array), Family::Array) | (JsonToken::Open(JsonType::Object), Family::Map) => {
                self.visit_members(header)
            }
            (JsonToken::Scalar(new), _) if is_plainly_equal(header, old, new) => Some(()),
            (JsonToken::Scalar(new), _) if role == Role::Value && is_replaceable(header, old, new) => {
                self.replace(old.len(), new)
            }
            (JsonToken::Scalar(new), _) if !header.is_container() => {
                let old_value = decode_uncompressed(old, &mut LayerTrace::default()).ok()?;
                if edit_alignment::is_unchanged(old_value.node(), new) { Some(()) } else { None }
            }
            _ => None,
        }
    }

    fn visit_members(&mut self, container: ValueHeader) -> Option<()> {
        for position in 0..container.child_count {
            let is_key = container.family == Family::Map && position % 2 == 0;
            self.visit_value(if is_key { Role::Key } else { Role::Value })?;
        }
        if self.tokens.next()? == JsonToken::Close { Some(()) } else { None }
    }

    /// Writes `new` in the place of the `old_len` bytes that end at `self.position`.
    fn replace(&mut self, old_len: usize, new: JsonRef) -> Option<()> {
        self.out.extend_from_slice(&self.original[self.copied..self.position - old_len]);
        self.copied = self.position;
        write_scalar(&mut self.out, new).ok()
    }
}

/// Whether `new` has the type of `old`, a string or an integer that was sent in its shortest form.
fn is_replaceable(header: ValueHeader, mut old: &[u8], new: JsonRef) -> bool {
    // The longest integer or string header has nine bytes.
    let mut buffer = [0; 9];
    let shortest = match header.family {
        Family::Str if new.json_type() == JsonType::String => {
            write_str_len(&mut &mut buffer[..], header.data_len as u32).ok()
        }
        Family::Integer if new.text().parse::<i64>().is_ok() => {
            read_int(&mut old).ok().and_then(|number| write_sint(&mut &mut buffer[..], number).ok())
        }
        _ => None,
    };
    shortest == Some(header.marker)
}

/// Whether `old` is the string, integer, boolean or null that `new` spells. Returns `false` for any other type.
#[inline(always)]
fn is_plainly_equal(header: ValueHeader, mut old: &[u8], new: JsonRef) -> bool {
    match (header.family, header.marker) {
        (Family::Str, _) => new.as_str().is_some_and(|text| text.as_bytes() == &old[header.size..]),
        (Family::Integer, _) => new.text().parse().is_ok_and(|number: i64| read_int(&mut old).ok() == Some(number)),
        (_, Marker::Null) => new.text() == "null",
        (_, Marker::True) => new.text() == "true",
        (_, Marker::False) => new.text() == "false",
        _ => false,
    }
}
