//! Writes edited JSON in the spelling of its original: the same BOM, white space, escapes and numbers.

use std::fmt::Write;

use foldhash::HashMap;

use super::edit_alignment;
use crate::model::{Json, JsonMember, JsonRef, JsonToken, JsonType, SpacedValue};

/// Returns the text of `new`. Whatever it shares with `original` is spelled as it is there.
///
/// No value, and no repeated key, is taken from `original` unless `new` has it too.
pub fn rewrite(original: &str, new: &Json) -> String {
    if original == new.as_str() {
        return original.into();
    }
    let Ok(old) = Json::parse(original.to_owned()) else { return new.to_string() };
    // Compact JSON has no white space or escapes of its own to keep.
    if old.as_str() == original && differs_only_in_plain_values(&old, new) {
        return new.to_string();
    }
    let bom = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let source = SpacedValue::new(&original[bom.len()..]);
    let mut rewriter = Rewriter {
        out: [bom, source.before].concat(),
        escapes_unicode: source.text.is_ascii() && !old.as_str().is_ascii(),
        repeated_keys: RepeatedKeys::AsGiven,
    };
    rewriter.write_value(source.text, old.node(), new.node());
    rewriter.out + source.after
}

/// Whether `new` is `old` with other strings or integers in some places, so that no number's spelling is at stake.
fn differs_only_in_plain_values(old: &Json, new: &Json) -> bool {
    let is_plain = |value: JsonRef| value.json_type() == JsonType::String || value.text().parse::<i64>().is_ok();
    old.node().tokens().zip(new.node().tokens()).all(|pair| match pair {
        (before, after) if before == after => true,
        (JsonToken::Scalar(before), JsonToken::Scalar(after)) => {
            is_plain(before) && !edit_alignment::is_unchanged(before, after)
        }
        _ => false,
    })
}

/// Returns `new` with what `old` loses when it is edited as a tree, as jq does: the spelling of numbers, and the
/// earlier values of a repeated key.
pub fn restore(old: &Json, new: &Json) -> Json {
    let mut rewriter = Rewriter { out: String::new(), escapes_unicode: false, repeated_keys: RepeatedKeys::Restored };
    rewriter.write_value(old.as_str(), old.node(), new.node());
    Json::from_compact_unchecked(rewriter.out)
}

/// What to do about a key that the original repeats and the edited value has only once.
#[derive(PartialEq)]
enum RepeatedKeys {
    /// Write the edited value's entries only.
    AsGiven,
    /// Put the key's earlier entries back.
    Restored,
}

/// Writes the new text while it walks the original and the edited value side by side.
struct Rewriter {
    out: String,
    /// Whether the sender writes every character beyond ASCII as `\uXXXX`.
    escapes_unicode: bool,
    repeated_keys: RepeatedKeys,
}

/// A member to write, and the position of its original.
type PairedMember<'a> = (JsonMember<'a>, Option<usize>);

impl Rewriter {
    /// Writes `new` in the place of `old`. `source` is the text of `old` as it was sent.
    fn write_value(&mut self, source: &str, old: JsonRef, new: JsonRef) {
        if edit_alignment::is_unchanged(old, new) {
            self.out.push_str(source);
        } else if old.is_container() && old.json_type() == new.json_type() && old.text().len() > "[]".len() {
            self.write_container(source, old, new);
        } else {
            self.write_new_value(new);
        }
    }

    /// Writes an array or an object in the place of `old`, which is of the same type and has at least one member.
    fn write_container(&mut self, source: &str, old: JsonRef, new: JsonRef) {
        let old_members = old.members();
        let new_members = new.members();
        let pairs = edit_alignment::pair(&old_members, &new_members);
        let mut members: Vec<PairedMember> = new_members.into_iter().zip(pairs).collect();
        if self.repeated_keys == RepeatedKeys::Restored && old.json_type() == JsonType::Object {
            members = with_repeated_keys(&old_members, members);
        }

        // The text of each original member with its white space: a key and a value, or only an item.
        let pieces = SpacedValue::split_container(source);
        let sent: Vec<&[SpacedValue]> =
            pieces.chunks(if old.json_type() == JsonType::Object { 2 } else { 1 }).collect();
        let last = sent.len() - 1;
        let first_of = |position: usize| sent[position][0];
        let value_of = |position: usize| sent[position][sent[position].len() - 1];

        self.out.push_str(&source[..1]);
        for (position, &(member, original)) in members.iter().enumerate() {
            // An added member takes the white space of the last original one.
            let template = original.unwrap_or(last);
            if position == 0 {
                self.out.push_str(first_of(0).before);
            } else {
                self.out.push(',');
                self.out.push_str(first_of(if template == 0 { last } else { template }).before);
            }
            if let Some(key) = member.key {
                if old_members[template].key == Some(key) {
                    self.out.push_str(first_of(template).text);
                } else {
                    self.write_new_value(key);
                }
                self.out.extend([first_of(template).after, ":", value_of(template).before]);
            }
            match original {
                Some(original) => self.write_value(value_of(original).text, old_members[original].value, member.value),
                None => self.write_new_value(member.value),
            }
            if position + 1 == members.len() {
                self.out.push_str(value_of(last).after);
            } else if template < last {
                self.out.push_str(value_of(template).after);
            }
        }
        self.out.push_str(&source[source.len() - 1..]);
    }

    /// Writes a value that has no original to follow.
    fn write_new_value(&mut self, value: JsonRef) {
        if !self.escapes_unicode {
            self.out.push_str(value.text());
            return;
        }
        for character in value.text().chars() {
            if character.is_ascii() {
                self.out.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(self.out, "\\u{unit:04x}").expect("writing to memory cannot fail");
            }
        }
    }
}

/// Puts back the earlier entries of each key that `old` repeats and `members` has once.
fn with_repeated_keys<'a>(old: &[JsonMember<'a>], members: Vec<PairedMember<'a>>) -> Vec<PairedMember<'a>> {
    if members.iter().filter(|(_, original)| original.is_some()).count() == old.len() {
        return members;
    }
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::default();
    for (position, member) in old.iter().enumerate() {
        positions.entry(member.key_text()).or_default().push(position);
    }
    let mut counts: HashMap<&str, usize> = HashMap::default();
    for (member, _) in &members {
        *counts.entry(member.key_text()).or_default() += 1;
    }
    // An edit that repeats a key was not made through a tree, so it has lost nothing.
    if counts.len() < members.len() {
        return members;
    }

    // Each entry gets its position in the original. A tree keeps a repeated key at its first position.
    let mut placed = Vec::new();
    let mut place = 0;
    let mut is_in_order = true;
    for (member, original) in members {
        let Some(original) = original else {
            placed.push((place, (member, None)));
            continue;
        };
        let repeats = &positions[old[original].key_text()];
        is_in_order &= repeats[0] >= place;
        place = repeats[0];
        if member.key == old[original].key {
            for &earlier in repeats.iter().filter(|&&position| position < original) {
                placed.push((earlier, (old[earlier], Some(earlier))));
            }
        }
        placed.push((original, (member, Some(original))));
    }
    if is_in_order {
        placed.sort_by_key(|&(place, _)| place);
    }
    placed.into_iter().map(|(_, paired)| paired).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn json(text: &str) -> Json {
        Json::parse(text.to_owned()).unwrap()
    }

    #[test]
    fn only_the_edit_is_spelled_anew() {
        let original =
            "\u{feff}{\r\n  \"url\" : \"a\\/b\",\r\n  \"n\": [ 1.50, 1E3 ],\r\n  \"s\": \"\\u9032\"\r\n}\r\n";
        let cases = [
            (r#"{"url":"a/b","n":[1.5,1000],"s":"進"}"#, original.to_owned()),
            (r#"{"url":"a/b","n":[1.5,7],"s":"進"}"#, original.replace("1E3", "7")),
            (r#"{"url":"a/b","n":[1.5,1000],"s":"🎴"}"#, original.replace("9032", "d83c\\udfb4")),
            (r#"{"url":"a/b","s":"進"}"#, original.replace("  \"n\": [ 1.50, 1E3 ],\r\n", "")),
            (r#"{"url":"a/b","n":[1.5,1000],"s":"進","x":1}"#, original.replace("\r\n}", ",\r\n  \"x\": 1\r\n}")),
        ];
        for (new, expected) in cases {
            assert_eq!(rewrite(original, &json(new)), expected);
        }
    }

    #[test]
    fn repeated_keys_come_back_only_when_asked_for() {
        let old = r#"{"a":1,"b":2.0,"a":3}"#;
        for (new, expected) in [
            (r#"{"a":3,"b":2}"#, old),
            (r#"{"a":4,"b":2}"#, r#"{"a":1,"b":2.0,"a":4}"#),
            (r#"{"b":2,"a":3}"#, r#"{"b":2.0,"a":1,"a":3}"#),
            (r#"{"b":2}"#, r#"{"b":2.0}"#),
        ] {
            assert_eq!(restore(&json(old), &json(new)).as_str(), expected);
        }
        assert_eq!(rewrite(old, &json(r#"{"a":3,"b":2}"#)), r#"{"a":3,"b":2.0}"#);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_original_never_changes_the_value(old in any_json(), new in any_json()) {
            let written = rewrite(&serde_json::to_string_pretty(&old).unwrap(), &Json::from_serialize(&new));
            prop_assert_eq!(json(&written), Json::from_serialize(&new));
            prop_assert_eq!(restore(&Json::from_serialize(&old), &Json::from_serialize(&new)), Json::from_serialize(&new));
        }
    }
}
