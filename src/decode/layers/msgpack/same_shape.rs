//! The fast path of encoding edited msgpack: an edit that changed only some plain strings and integers.
//!
//! Scrubbing and most rules make such edits. One pass over the original and the new JSON side by side is then enough,
//! without decoding the original or pairing its members.

use super::{
    from_json::{Style, encode, write_scalar},
    header::{Family, ValueHeader},
    to_json::decode,
};
use crate::{
    decode::layers::{LayerTrace, match_members},
    model::{JsonRef, JsonScanner, JsonToken, JsonType},
};

/// Encodes `new` with the bytes of `original` wherever they agree. Returns `None` if `original` is not valid, or if the
/// edit changed a key, a length, a type, or a value whose width would have to be kept.
pub(super) fn rewrite(original: &[u8], new: JsonRef) -> Option<Vec<u8>> {
    let mut writer = SideBySide { original, tokens: new.tokens(), out: Vec::with_capacity(original.len()) };
    writer.write_value(Role::Value)?;
    if writer.original.is_empty() { Some(writer.out) } else { None }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Value,
}

/// What remains to be read of the original and of the edited value, and what has been written so far.
struct SideBySide<'a> {
    original: &'a [u8],
    tokens: JsonScanner<'a>,
    out: Vec<u8>,
}

impl SideBySide<'_> {
    fn write_value(&mut self, role: Role) -> Option<()> {
        let header = ValueHeader::try_parse(self.original)?;
        let (old, rest) = self.original.split_at_checked(header.size + header.data_len)?;
        self.original = rest;

        match (self.tokens.next()?, header.family) {
            (JsonToken::Open(JsonType::Array), Family::Array) | (JsonToken::Open(JsonType::Object), Family::Map) => {
                self.out.extend_from_slice(old);
                for position in 0..header.child_count {
                    let is_key = header.family == Family::Map && position % 2 == 0;
                    self.write_value(if is_key { Role::Key } else { Role::Value })?;
                }
                if self.tokens.next()? == JsonToken::Close { Some(()) } else { None }
            }
            (JsonToken::Scalar(new), _) if !header.is_container() => self.write_scalar(old, new, role),
            _ => None,
        }
    }

    fn write_scalar(&mut self, old: &[u8], new: JsonRef, role: Role) -> Option<()> {
        let start = self.out.len();
        write_scalar(&mut self.out, new).ok()?;
        if self.out[start..] == *old {
            return Some(());
        }

        // The bytes differ because the value changed, or because the sender did not use the shortest form.
        let old_value = decode(old, &mut LayerTrace::default()).ok()?;
        if match_members::is_unchanged(old_value.node(), new) {
            self.out.truncate(start);
            self.out.extend_from_slice(old);
            return Some(());
        }
        let family = ValueHeader::parse(old).family;
        let is_plain_change = role == Role::Value
            && matches!(family, Family::Str | Family::Integer)
            && family == ValueHeader::parse(&self.out[start..]).family
            && encode(old_value.node(), Style::default()) == old;
        if is_plain_change { Some(()) } else { None }
    }
}
