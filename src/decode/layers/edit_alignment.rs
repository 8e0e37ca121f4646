//! Finds, for each member of an edited array or object, the original member that it came from.
//!
//! Encoders copy the original's bytes where a member is unchanged, and its type where it has changed. A wrong pair
//! can cost a spelling or a width, but never changes a value.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, Hash, Hasher},
};

use foldhash::{HashMap, HashSet, fast::FixedState};

use crate::model::{JsonMember, JsonRef, JsonToken, JsonType};

/// How many original items are compared with one that was edited, in an array that also lost items.
const MAX_CANDIDATES: usize = 16;

/// Whether two values have the same text, or are one number in two spellings, such as `1.0` and `1`.
pub fn is_unchanged(old: JsonRef, new: JsonRef) -> bool {
    if old == new {
        return true;
    }
    if old.json_type() != JsonType::Number || new.json_type() != JsonType::Number {
        return false;
    }
    let value = as_float(old);
    // Two long integers may differ and still round to one float. Only zero has two spellings as an integer.
    let are_distinct_integers = is_integer(old) && is_integer(new) && value != Some(0.0);
    !are_distinct_integers && value == as_float(new)
}

/// Returns, for each new member of an array or an object, the position of its original, if it has one.
pub fn pair(old: &[JsonMember], new: &[JsonMember]) -> Vec<Option<usize>> {
    if new.first().is_some_and(|member| member.key.is_some()) {
        return pair_entries(old, new);
    }
    let old_items: Vec<JsonRef> = old.iter().map(|member| member.value).collect();
    let new_items: Vec<JsonRef> = new.iter().map(|member| member.value).collect();
    pair_items(&old_items, &new_items)
}

/// Pairs the entries of an object by their keys.
fn pair_entries(old: &[JsonMember], new: &[JsonMember]) -> Vec<Option<usize>> {
    if old.iter().map(|member| member.key).eq(new.iter().map(|member| member.key)) {
        return (0..new.len()).map(Some).collect();
    }
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::default();
    for (position, member) in old.iter().enumerate() {
        positions.entry(member.key_text()).or_default().push(position);
    }
    let new_keys: HashSet<&str> = new.iter().map(JsonMember::key_text).collect();
    let mut pairs = vec![None; new.len()];
    // From the end, because a tree keeps the last value of a repeated key.
    for (position, member) in new.iter().enumerate().rev() {
        pairs[position] = positions.get_mut(member.key_text()).and_then(Vec::pop);
        // A new key in the place of one that is gone was renamed, as the scrubber renames an id.
        if pairs[position].is_none()
            && let Some(before) = old.get(position)
            && !new_keys.contains(before.key_text())
            && is_same_type(before.value, member.value)
        {
            pairs[position] = Some(position);
        }
    }
    pairs
}

/// Returns, for each new item of a list, the position of its original, if it has one.
pub fn pair_items(old: &[JsonRef], new: &[JsonRef]) -> Vec<Option<usize>> {
    let mut pairs = pair_unmoved(old, new);
    let edited: Vec<usize> = (0..new.len()).filter(|&position| pairs[position].is_none()).collect();
    if let [only] = edited[..]
        && old.len() == new.len()
    {
        pairs[only] = Some(only);
        return pairs;
    }

    // Next come the items that moved without changing.
    let mut by_content: HashMap<u64, VecDeque<usize>> = HashMap::default();
    for position in unpaired(&pairs, old.len()) {
        by_content.entry(fingerprint(old[position])).or_default().push_back(position);
    }
    let mut sources = Vec::new();
    for &position in &edited {
        sources.push(by_content.get_mut(&fingerprint(new[position])).and_then(VecDeque::pop_front));
    }
    // In a tuple, a number that was edited to equal its neighbour has not moved.
    let scalars_moved = old.len() != new.len() || sources.iter().all(Option::is_some);
    for (&position, source) in edited.iter().zip(sources) {
        if scalars_moved || new[position].is_container() {
            pairs[position] = source;
        }
    }

    // The items that remain were edited. Each takes the most similar of the next few originals.
    let mut left = unpaired(&pairs, old.len());
    let edited: Vec<usize> = edited.into_iter().filter(|&position| pairs[position].is_none()).collect();
    for (done, &position) in edited.iter().enumerate() {
        let deleted = left.len().saturating_sub(edited.len() - done);
        let mut candidates = left.iter().take(MAX_CANDIDATES.min(deleted + 1)).enumerate().rev();
        let best = match deleted {
            0 => candidates.next(),
            _ => candidates.max_by_key(|&(_, &candidate)| similarity(old[candidate], new[position])),
        };
        if let Some((skipped, &source)) = best {
            pairs[position] = Some(source);
            left.drain(..=skipped);
        }
    }
    pairs
}

/// Pairs the unchanged items that are where they were, counting from either end.
fn pair_unmoved(old: &[JsonRef], new: &[JsonRef]) -> Vec<Option<usize>> {
    let mut pairs = vec![None; new.len()];
    let mut start = 0;
    for (position, (&before, &after)) in old.iter().zip(new).enumerate() {
        if is_unchanged(before, after) {
            pairs[position] = Some(position);
            start = position + 1;
        } else if old.len() != new.len() {
            break;
        }
    }
    for (source, position) in (start..old.len()).rev().zip((start..new.len()).rev()) {
        if !is_unchanged(old[source], new[position]) {
            break;
        }
        pairs[position] = Some(source);
    }
    pairs
}

/// Returns the original positions that no new item has yet, in order.
fn unpaired(pairs: &[Option<usize>], old_length: usize) -> VecDeque<usize> {
    let mut is_paired = vec![false; old_length];
    for &source in pairs.iter().flatten() {
        is_paired[source] = true;
    }
    (0..old_length).filter(|&position| !is_paired[position]).collect()
}

/// Hashes a value in a way that does not depend on how its numbers are spelled.
fn fingerprint(value: JsonRef) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for token in value.tokens() {
        match token {
            JsonToken::Scalar(number) if number.json_type() == JsonType::Number => {
                as_float(number).map(f64::to_bits).hash(&mut hasher)
            }
            JsonToken::Scalar(other) => other.text().hash(&mut hasher),
            JsonToken::Open(shape) => shape.hash(&mut hasher),
            JsonToken::Close => hasher.write_u8(0),
        }
    }
    hasher.finish()
}

/// Counts the tokens that two values have in the same position.
fn similarity(old: JsonRef, new: JsonRef) -> usize {
    old.tokens().zip(new.tokens()).filter(|(before, after)| before == after).count()
}

fn is_same_type(old: JsonRef, new: JsonRef) -> bool {
    let is_number = old.json_type() == JsonType::Number;
    old.json_type() == new.json_type() && (!is_number || is_integer(old) == is_integer(new) || is_unchanged(old, new))
}

fn is_integer(number: JsonRef) -> bool {
    !number.text().contains(['.', 'e', 'E'])
}

fn as_float(number: JsonRef) -> Option<f64> {
    number.text().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Json;

    #[test]
    fn members_are_followed_through_edits() {
        let cases = [
            ("[1.0,2]", "[1,3]", "0 1"),
            ("[1.5,2]", "[2,5]", "0 1"),
            ("[1.0,2,3]", "[3,2,1]", "2 1 0"),
            ("[1,2,3]", "[0,1,3]", "0 1 2"),
            ("[1,2,3]", "[0,1,2,3]", "- 0 1 2"),
            (r#"[{"id":1,"n":1},{"id":2,"n":1}]"#, r#"[{"id":2,"n":5}]"#, "1"),
            (r#"{"a":1,"b":2,"a":3}"#, r#"{"b":2,"a":3,"c":"x"}"#, "1 2 -"),
            (r#"{"101":[1],"b":2.5}"#, r#"{"707":[2],"c":3}"#, "0 -"),
        ];
        for (old, new, expected) in cases {
            let old = Json::parse(old).unwrap();
            let new = Json::parse(new).unwrap();
            let pairs = pair(&old.node().members(), &new.node().members());
            let shown: Vec<String> = pairs.iter().map(|pair| pair.map_or("-".into(), |at| at.to_string())).collect();
            assert_eq!(shown.join(" "), expected, "{old} to {new}");
        }
    }

    #[test]
    fn long_integers_that_round_alike_are_different() {
        let numbers = Json::parse("[9007199254740993,9007199254740992]").unwrap();
        let numbers: Vec<JsonRef> = numbers.node().items().collect();
        assert!(!is_unchanged(numbers[0], numbers[1]));
    }
}
