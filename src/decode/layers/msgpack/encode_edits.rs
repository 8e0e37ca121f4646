//! Encodes edited msgpack against its original. JSON does not show key types or widths, so an unchanged value is
//! copied as it was sent, and a changed one takes the width of the value that it replaces.

use std::cell::OnceCell;

use foldhash::HashMap;
use rmp::Marker;

use super::{
    from_json::{Style, container_header, encode, integer_key, is_tag},
    header::{Family, ValueHeader, value_length},
    lz4_extension::Compressed,
    scalar_edit_fast_path,
    to_json::decode_uncompressed,
};
use crate::{
    decode::layers::{LayerTrace, edit_alignment},
    model::{Json, JsonMember, JsonRef, Layer},
};

/// Encodes `new` as msgpack. Whatever it shares with `original` keeps its bytes, and the rest is written in `style`.
pub fn rewrite(original: &[u8], new: JsonRef, style: Style) -> Vec<u8> {
    // Records of 0.1.0 show a compressed message as its extension.
    let is_extension = [r#"{"$ext":[99,"#, r#"[{"$ext":[98,"#].iter().any(|start| new.text().starts_with(start));
    if !is_extension
        && let Some(compressed) = Compressed::parse(original)
        && let Ok(Some(old_content)) = compressed.decompress()
    {
        let content = rewrite_uncompressed(&old_content, new, style);
        return if content == old_content { original.to_vec() } else { compressed.compress_alike(&content) };
    }
    rewrite_uncompressed(original, new, style)
}

fn rewrite_uncompressed(original: &[u8], new: JsonRef, style: Style) -> Vec<u8> {
    scalar_edit_fast_path::rewrite(original, new).unwrap_or_else(|| rewrite_by_pairing(original, new, style))
}

/// Handles any edit, by decoding `original` and finding which of its members each new one came from.
fn rewrite_by_pairing(original: &[u8], new: JsonRef, mut style: Style) -> Vec<u8> {
    let mut trace = LayerTrace::default();
    let Ok(old) = decode_uncompressed(original, &mut trace) else { return encode(new, style) };
    style.integer_keys |= trace.layers.contains(&Layer::IntegerKeys);

    let root = OriginalValue { bytes: original, value: old.node() };
    let mut rewriter = Rewriter { out: Vec::with_capacity(original.len()), style, root, by_text: OnceCell::new() };
    rewriter.write_value(Some(root), new);
    rewriter.out
}

/// A value in the original message, both as msgpack and as JSON.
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

    /// Finds the bytes of each member of this array or map. `members` are the same members as JSON.
    fn split_members(self, members: &[JsonMember<'a>]) -> Vec<OriginalMember<'a>> {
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

    /// Whether this key is a real string. JSON also shows any other key as a string, of its text.
    fn is_text(self) -> bool {
        let header = self.header();
        header.family == Family::Str && str::from_utf8(&self.bytes[header.size..]).is_ok()
    }
}

/// Writes the new msgpack while it walks the original and the edited value side by side.
struct Rewriter<'a> {
    out: Vec<u8>,
    style: Style,
    root: OriginalValue<'a>,
    /// The original's containers and floats by their JSON, to find one that an edit has moved.
    by_text: OnceCell<HashMap<&'a str, &'a [u8]>>,
}

impl<'a> Rewriter<'a> {
    /// Writes `new` in the place of `old`, which is `None` for a value that the edit added.
    fn write_value(&mut self, old: Option<OriginalValue>, new: JsonRef) {
        if let Some(old) = old
            && edit_alignment::is_unchanged(old.value, new)
        {
            self.out.extend_from_slice(old.bytes);
            return;
        }
        let is_new_container = new.is_container() && !is_tag(new);
        match old {
            // A map that looks like a tag stays a map.
            Some(old) if old.header().is_container() && old.value.json_type() == new.json_type() => {
                if is_new_container || is_tag(old.value) {
                    self.write_container(Some(old), new);
                } else {
                    self.out.extend(encode(new, self.style));
                }
            }
            Some(old) if !is_new_container => self.out.extend(encode_scalar_like(old, new)),
            _ => self.write_added_value(new),
        }
    }

    /// Writes a value that has no counterpart in its place in the original.
    fn write_added_value(&mut self, new: JsonRef) {
        if self.copy_if_moved(new) {
            return;
        }
        if new.is_container() && !is_tag(new) {
            self.write_container(None, new);
        } else {
            self.out.extend(encode(new, self.style));
        }
    }

    fn write_container(&mut self, old: Option<OriginalValue>, new: JsonRef) {
        let old_members = old.map(|old| old.value.members()).unwrap_or_default();
        let sent = old.map(|old| old.split_members(&old_members)).unwrap_or_default();
        let members = new.members();
        let pairs = edit_alignment::pair(&old_members, &members);
        let has_same_keys = old_members.iter().map(|member| member.key).eq(members.iter().map(|member| member.key));
        if old.is_some() && !has_same_keys && self.copy_if_moved(new) {
            return;
        }

        // A sender that used a longer header than it needed keeps that width.
        let header = |length: usize, wide| container_header(new.json_type(), length as u32, wide);
        if let Some(old) = old
            && old.bytes[0] != header(sent.len(), false)[0]
            && let Some(same_width) = old.header().with_number(members.len() as i128)
        {
            self.out.extend(same_width);
        } else {
            self.out.extend(header(members.len(), self.style.wide && old.is_none()));
        }

        let has_integer_keys = self.has_integer_keys(&sent);
        for (member, original) in members.iter().zip(pairs) {
            let original = original.map(|position| sent[position]);
            if let Some(key) = member.key {
                match original.and_then(|original| original.key) {
                    Some(old_key) => self.write_key(old_key, key),
                    None => self.write_new_key(key, has_integer_keys),
                }
            }
            self.write_value(original.map(|original| original.value), member.value);
        }
    }

    /// Writes a key in the place of `old`. A renamed key keeps its type, if the new name spells a value of that type.
    fn write_key(&mut self, old: OriginalValue, new: JsonRef) {
        if old.value == new || old.is_text() {
            self.write_value(Some(old), new);
            return;
        }
        let parse = |key: JsonRef| Json::parse(key.as_str()?.into_owned()).ok();
        match (parse(old.value), parse(new)) {
            (Some(before), Some(after)) if before.node().json_type() == after.node().json_type() => {
                self.write_value(Some(OriginalValue { bytes: old.bytes, value: before.node() }), after.node())
            }
            _ => self.write_new_key(new, false),
        }
    }

    fn write_new_key(&mut self, key: JsonRef, has_integer_keys: bool) {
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

    /// Copies the bytes of a value that the original has somewhere else. Returns `false` if it has none like `new`.
    fn copy_if_moved(&mut self, new: JsonRef) -> bool {
        let by_text = self.by_text.get_or_init(|| {
            let mut by_text = HashMap::default();
            index_by_text(self.root, &mut by_text);
            by_text
        });
        let Some(bytes) = by_text.get(new.text()) else { return false };
        self.out.extend_from_slice(bytes);
        true
    }
}

/// Adds every container and float within `sent` to `by_text`.
fn index_by_text<'a>(sent: OriginalValue<'a>, by_text: &mut HashMap<&'a str, &'a [u8]>) {
    let header = sent.header();
    if header.is_container() || header.family == Family::Float {
        by_text.entry(sent.value.text()).or_insert(sent.bytes);
    }
    if header.is_container() {
        for member in sent.split_members(&sent.value.members()) {
            index_by_text(member.value, by_text);
        }
    }
}

/// Encodes the scalar `new` in the width of `old` if it fits there, or else in its shortest form.
fn encode_scalar_like(old: OriginalValue, new: JsonRef) -> Vec<u8> {
    let shortest = encode(new, Style::default());
    let old_header = old.header();
    let new_header = ValueHeader::parse(&shortest);
    let resized = match (old_header.family, new_header.family) {
        (Family::Float, Family::Float | Family::Integer) => encode_float_like(old_header, new, &shortest),
        (before, after) if before != after => None,
        // A sender that writes the shortest form would have done so for the new value too.
        _ if encode(old.value, Style::default()) == old.bytes => None,
        (Family::Integer, _) => new.text().parse().ok().and_then(|number| old_header.with_number(number)),
        (Family::Str | Family::Bin, _) => {
            let header = old_header.with_number(new_header.data_len as i128);
            header.map(|header| [&header, &shortest[new_header.size..]].concat())
        }
        _ => None,
    };
    resized.unwrap_or(shortest)
}

/// Encodes a number in the place of a float. It stays a float, since jq spells `2.0` as `2`, and is widened only if it
/// would otherwise be spoiled. Returns `None` for an integer that no float holds exactly.
fn encode_float_like(old: ValueHeader, new: JsonRef, shortest: &[u8]) -> Option<Vec<u8>> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_fast_path_agrees_with_pairing(value in any_json(), wide in any::<bool>(), cut in 0..64_usize) {
            let old = Json::from_serialize(&value);
            let style = Style { wide, ..Style::default() };
            let original = encode(old.node(), style);
            prop_assert_eq!(scalar_edit_fast_path::rewrite(&original, old.node()), Some(original.clone()));

            let new = Json::parse(old.as_str().replace("ab", "a longer text").replace(":1", ":70001")).unwrap_or(old);
            if let Some(fast) = scalar_edit_fast_path::rewrite(&original, new.node()) {
                prop_assert_eq!(fast, rewrite_by_pairing(&original, new.node(), style));
            }
            prop_assert_eq!(scalar_edit_fast_path::rewrite(&original[..cut.min(original.len() - 1)], new.node()), None);
        }
    }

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
            let read = decode_uncompressed(&written, &mut LayerTrace::default()).unwrap();
            // An integer in the place of a float becomes one.
            prop_assert_eq!(crate::decode::layers::json_rewrite::restore(&Json::from_serialize(&new), &read), Json::from_serialize(&new));
        }
    }
}
