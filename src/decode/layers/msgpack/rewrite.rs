//! Writes edited msgpack against its original. JSON does not show key types or widths, so an unchanged value is
//! copied as it was sent, and a changed one takes the width of the value that it replaces.

use std::cell::OnceCell;

use foldhash::HashMap;
use rmp::Marker;

use super::{
    from_json::{Style, container_header, encode, integer_key, is_tag},
    to_json::decode,
};
use crate::{
    decode::layers::{LayerTrace, pairing},
    model::{Json, JsonMember, JsonRef, Layer},
};

/// `new` as msgpack, in which all that it shares with `original` has the same bytes. `style` is for the rest.
pub fn rewrite(original: &[u8], new: JsonRef, mut style: Style) -> Vec<u8> {
    let mut trail = LayerTrace::default();
    let Ok(old) = decode(original, &mut trail) else { return encode(new, style) };
    style.integer_keys |= trail.layers.contains(&Layer::IntegerKeys);
    let root = OriginalValue { bytes: original, value: old.node() };
    let mut writer = Rewriter { out: Vec::with_capacity(original.len()), style, root, by_text: OnceCell::new() };
    writer.value(Some(root), new);
    writer.out
}

/// A value of the original, as msgpack and as JSON.
#[derive(Clone, Copy)]
struct OriginalValue<'a> {
    bytes: &'a [u8],
    value: JsonRef<'a>,
}

/// A member of an original array or map.
#[derive(Clone, Copy)]
struct OriginalMember<'a> {
    key: Option<OriginalValue<'a>>,
    value: OriginalValue<'a>,
}

impl<'a> OriginalValue<'a> {
    fn header(self) -> ValueHeader {
        ValueHeader::parse(self.bytes)
    }

    /// `members` are those of its JSON.
    fn split(self, members: &[JsonMember<'a>]) -> Vec<OriginalMember<'a>> {
        let mut rest = &self.bytes[self.header().size..];
        let mut take = |value| {
            let (bytes, after) = rest.split_at(value_length(rest));
            rest = after;
            OriginalValue { bytes, value }
        };
        members
            .iter()
            .map(|member| OriginalMember { key: member.key.map(&mut take), value: take(member.value) })
            .collect()
    }

    /// Whether it is a key that JSON shows as it is, and not as the text of a value.
    fn is_text(self) -> bool {
        let head = self.header();
        head.family == Family::Str && str::from_utf8(&self.bytes[head.size..]).is_ok()
    }
}

struct Rewriter<'a> {
    out: Vec<u8>,
    style: Style,
    root: OriginalValue<'a>,
    /// The original's containers and floats by their JSON, to find one that an edit has moved.
    by_text: OnceCell<HashMap<&'a str, &'a [u8]>>,
}

impl<'a> Rewriter<'a> {
    fn value(&mut self, old: Option<OriginalValue>, new: JsonRef) {
        if let Some(old) = old
            && pairing::is_unchanged(old.value, new)
        {
            return self.out.extend_from_slice(old.bytes);
        }
        let is_new_container = new.is_container() && !is_tag(new);
        match old {
            // A map that looks like a tag stays a map.
            Some(old) if old.header().is_container() && old.value.json_type() == new.json_type() => {
                if is_new_container || is_tag(old.value) {
                    self.container(Some(old), new);
                } else {
                    self.out.extend(encode(new, self.style));
                }
            }
            Some(old) if !is_new_container => self.out.extend(scalar_like(old, new)),
            _ if self.copy_if_moved(new) => {}
            _ if is_new_container => self.container(None, new),
            _ => self.out.extend(encode(new, self.style)),
        }
    }

    fn container(&mut self, old: Option<OriginalValue>, new: JsonRef) {
        let old_members = old.map(|old| old.value.members()).unwrap_or_default();
        let sent = old.map(|old| old.split(&old_members)).unwrap_or_default();
        let members = new.members();
        let pairs = pairing::pair(&old_members, &members);
        let has_same_keys = old_members.iter().map(|member| member.key).eq(members.iter().map(|member| member.key));
        if old.is_some() && !has_same_keys && self.copy_if_moved(new) {
            return;
        }

        let head = |length: usize, wide| container_header(new.json_type(), length as u32, wide);
        let usual = head(members.len(), self.style.wide && old.is_none());
        let padded = old.filter(|old| old.bytes[0] != head(sent.len(), false)[0]);
        self.out.extend(padded.and_then(|old| old.header().with_number(members.len() as i128)).unwrap_or(usual));

        let has_integer_keys = self.has_integer_keys(&sent);
        for (member, original) in members.iter().zip(pairs) {
            let original = original.map(|position| sent[position]);
            if let Some(key) = member.key {
                match original.and_then(|original| original.key) {
                    Some(old_key) => self.key(old_key, key),
                    None => self.new_key(key, has_integer_keys),
                }
            }
            self.value(original.map(|original| original.value), member.value);
        }
    }

    /// A renamed key keeps its type, if the new name is a value of that type.
    fn key(&mut self, old: OriginalValue, new: JsonRef) {
        if old.value == new || old.is_text() {
            return self.value(Some(old), new);
        }
        let parse = |key: JsonRef| Json::parse(key.as_str()?.into_owned()).ok();
        match (parse(old.value), parse(new)) {
            (Some(before), Some(after)) if before.node().json_type() == after.node().json_type() => {
                self.value(Some(OriginalValue { bytes: old.bytes, value: before.node() }), after.node())
            }
            _ => self.new_key(new, false),
        }
    }

    fn new_key(&mut self, key: JsonRef, has_integer_keys: bool) {
        match integer_key(key) {
            Some(number) if has_integer_keys => {
                self.out.extend(encode(Json::from_serialize(&number).node(), self.style))
            }
            _ => self.out.extend(encode(key, self.style)),
        }
    }

    /// Whether a key of digits that is added to this map should be an integer.
    fn has_integer_keys(&self, members: &[OriginalMember]) -> bool {
        let keys = members.iter().filter_map(|member| member.key);
        let mut numeric = keys.filter(|key| integer_key(key.value).is_some()).peekable();
        if numeric.peek().is_none() { self.style.integer_keys } else { numeric.any(|key| !key.is_text()) }
    }

    fn copy_if_moved(&mut self, new: JsonRef) -> bool {
        let by_text = self.by_text.get_or_init(|| {
            let mut by_text = HashMap::default();
            index(self.root, &mut by_text);
            by_text
        });
        let Some(bytes) = by_text.get(new.text()) else { return false };
        self.out.extend_from_slice(bytes);
        true
    }
}

fn index<'a>(sent: OriginalValue<'a>, by_text: &mut HashMap<&'a str, &'a [u8]>) {
    let head = sent.header();
    if head.is_container() || head.family == Family::Float {
        by_text.entry(sent.value.text()).or_insert(sent.bytes);
    }
    if head.is_container() {
        for member in sent.split(&sent.value.members()) {
            index(member.value, by_text);
        }
    }
}

/// `new` in the width of `old` if it fits there, or else in its shortest form.
fn scalar_like(old: OriginalValue, new: JsonRef) -> Vec<u8> {
    let shortest = encode(new, Style::default());
    let old_head = old.header();
    let new_head = ValueHeader::parse(&shortest);
    let resized = match (old_head.family, new_head.family) {
        (Family::Float, Family::Float | Family::Integer) => float_like(old_head, new, &shortest),
        (before, after) if before != after => None,
        // A sender that writes the shortest form would have done so for the new value too.
        _ if encode(old.value, Style::default()) == old.bytes => None,
        (Family::Integer, _) => new.text().parse().ok().and_then(|number| old_head.with_number(number)),
        (Family::Str | Family::Bin, _) => {
            let head = old_head.with_number(new_head.data as i128);
            head.map(|head| [&head, &shortest[new_head.size..]].concat())
        }
        _ => None,
    };
    resized.unwrap_or(shortest)
}

/// A float stays a float, since jq spells `2.0` as `2`. It is widened only for a number that it would spoil.
fn float_like(old: ValueHeader, new: JsonRef, shortest: &[u8]) -> Option<Vec<u8>> {
    let integer: Option<i128> = new.text().parse().ok();
    let double = match integer {
        Some(integer) => integer as f64,
        None => f64::from_be_bytes(*shortest.last_chunk()?),
    };
    let single = double as f32;
    let fits_single = match integer {
        Some(integer) => single as i128 == integer,
        None => single.classify() == double.classify(),
    };
    if old.marker == Marker::F32 && fits_single {
        Some([&[Marker::F32.to_u8()], &single.to_be_bytes()[..]].concat())
    } else if integer.is_none_or(|integer| double as i128 == integer) {
        Some([&[Marker::F64.to_u8()], &double.to_be_bytes()[..]].concat())
    } else {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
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
struct ValueHeader {
    marker: Marker,
    family: Family,
    /// Of the head itself, in bytes.
    size: usize,
    /// How many bytes of content follow.
    data: usize,
    /// How many keys and values follow.
    children: usize,
}

impl ValueHeader {
    fn parse(bytes: &[u8]) -> Self {
        use Marker::*;
        let marker = Marker::from_u8(bytes[0]);
        let width = match marker {
            U8 | I8 | Str8 | Bin8 | Ext8 => 1,
            U16 | I16 | Str16 | Bin16 | Ext16 | Array16 | Map16 => 2,
            U32 | I32 | F32 | Str32 | Bin32 | Ext32 | Array32 | Map32 => 4,
            U64 | I64 | F64 => 8,
            _ => 0,
        };
        let length = || bytes[1..=width].iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        let (family, data, children) = match marker {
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
        Self { marker, family, size: 1 + width, data, children }
    }

    fn is_container(self) -> bool {
        matches!(self.family, Family::Array | Family::Map)
    }

    /// The same marker with another number or length after it, if that fits.
    fn with_number(self, number: i128) -> Option<Vec<u8>> {
        let width = self.size - 1;
        let count = 1_i128 << (8 * width);
        let is_signed = matches!(self.marker, Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64);
        let range = if is_signed { -count / 2..count / 2 } else { 0..count };
        if width == 0 || !range.contains(&number) {
            return None;
        }
        Some([&[self.marker.to_u8()], &number.to_be_bytes()[16 - width..]].concat())
    }
}

/// The length of the valid value at the start of `bytes`.
fn value_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    let mut values_left = 1;
    while values_left > 0 {
        let head = ValueHeader::parse(&bytes[length..]);
        length += head.size + head.data;
        values_left = values_left - 1 + head.children;
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn a_changed_value_keeps_its_type_where_it_fits() {
        let cases = [
            ("ca3fc00000", "2", "ca40000000"),
            ("ca3fc00000", "0.1", "ca3dcccccd"),
            ("ca3fc00000", "16777217", "cb4170000010000000"),
            ("ca3fc00000", "1e300", "cb7e37e43c8800759c"),
            ("ca3fc00000", r#"{"$float":"inf"}"#, "ca7f800000"),
            ("d200000005", "-2", "d2fffffffe"),
            ("cc05", "300", "cd012c"),
            ("cd012c", "5", "05"),
            ("da000161", r#""bc""#, "da00026263"),
            ("c5000100", r#"{"$bin":"AQI="}"#, "c500020102"),
            ("dc000101", "[1,2]", "dc00020102"),
            // A renamed key, and keys that are added beside integers and beside strings.
            ("81cd0065c0", r#"{"707":null}"#, "81cd02c3c0"),
            ("8165c0", r#"{"name":null}"#, "81a46e616d65c0"),
            ("928165c081a137c0", r#"[{"101":null,"8":1},{"7":null,"8":1}]"#, "928265c0080182a137c0a13801"),
            // A value that moved, and a map that only looks like a tag.
            ("81a16181c3ca3fc00000", r#"{"b":[{"true":1.5}]}"#, "81a1629181c3ca3fc00000"),
            ("81a16181c3ca3fc00000", r#"{"true":1.5}"#, "81c3ca3fc00000"),
            ("81a42462696ea0", r#"{"$bin":"AA=="}"#, "81a42462696ea441413d3d"),
        ];
        for (original, new, expected) in cases {
            let written = rewrite(&hex::decode(original).unwrap(), Json::parse(new).unwrap().node(), Style::default());
            assert_eq!(hex::encode(written), expected, "{original} to {new}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_unrelated_original_gives_valid_msgpack(old in any_json(), new in any_json()) {
            let written = rewrite(&rmp_serde::to_vec(&old).unwrap(), Json::from_serialize(&new).node(), Style::default());
            let read = decode(&written, &mut LayerTrace::default()).unwrap();
            // An integer in the place of a float becomes one.
            prop_assert_eq!(crate::decode::layers::json::restore(&Json::from_serialize(&new), &read), Json::from_serialize(&new));
        }
    }
}
