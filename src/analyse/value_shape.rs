//! All the values that were seen at one path of one kind of message.

use foldhash::HashMap;

use super::example::Example;
use crate::model::JsonType;

/// An object with more distinct keys than this is a map, whatever its keys look like.
pub(super) const FIELDS: usize = 512;

pub(super) const SHAPES: [JsonType; 6] =
    [JsonType::Null, JsonType::Bool, JsonType::Number, JsonType::String, JsonType::Array, JsonType::Object];

#[derive(Clone, Default)]
pub(super) struct ValueShape {
    /// By [`Shape`].
    pub(super) seen: [Seen; 6],
    /// Some number was not written as an integer.
    pub(super) has_fractions: bool,
    /// The elements of arrays.
    pub(super) items: Option<Box<ValueShape>>,
    /// The values of keys that are ids.
    pub(super) entries: Option<Box<ValueShape>>,
    /// Every key counts as an id.
    pub(super) is_map: bool,
    /// Some object had other than one key.
    pub(super) is_wide: bool,
    pub(super) fields: Vec<FieldShape>,
    /// Positions in `fields`, by token.
    pub(super) positions: HashMap<Box<str>, usize>,
    /// How many fields have never been absent.
    pub(super) constant: usize,
    /// The field that the last object began with.
    pub(super) first: usize,
}

#[derive(Clone, Default)]
pub(super) struct Seen {
    pub(super) count: u64,
    pub(super) first: Option<Example>,
}

#[derive(Clone, Default)]
pub(super) struct FieldShape {
    pub(super) name: String,
    /// As it stands in the text, with its quotes.
    pub(super) token: Box<str>,
    pub(super) slot: ValueShape,
    /// Where it first came: the record's order, and the offset in its body.
    pub(super) origin: (u64, usize),
    /// How many objects had it.
    pub(super) count: u64,
    /// The first message in which an object lacked it.
    pub(super) absent: Option<Example>,
    /// The number of the last object that had it.
    pub(super) last_object: u64,
    /// The field that last came after it.
    pub(super) next: usize,
}

impl ValueShape {
    pub(super) fn of(&self, shape: JsonType) -> &Seen {
        &self.seen[shape as usize]
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = JsonType> + Clone {
        SHAPES.into_iter().filter(|&shape| self.of(shape).count > 0)
    }

    pub(super) fn count(&self) -> u64 {
        self.seen.iter().map(|seen| seen.count).sum()
    }

    pub(super) fn objects(&self) -> u64 {
        self.of(JsonType::Object).count
    }

    pub(super) fn first_example(&self) -> Option<&Example> {
        self.seen.iter().filter_map(|seen| seen.first.as_ref()).min_by_key(|example| example.order)
    }

    pub(super) fn field(&self, token: &str) -> Option<&FieldShape> {
        self.positions.get(token).map(|&position| &self.fields[position])
    }

    pub(super) fn add_field(&mut self, field: FieldShape) -> usize {
        self.constant += usize::from(field.absent.is_none());
        self.positions.insert(field.token.clone(), self.fields.len());
        self.fields.push(field);
        self.fields.len() - 1
    }

    /// Takes its keys for ids from now on, and those so far too.
    pub(super) fn make_map(&mut self) {
        (self.is_map, self.constant, self.positions) = (true, 0, HashMap::default());
        for field in std::mem::take(&mut self.fields) {
            self.entries.get_or_insert_default().merge(field.slot);
        }
    }

    /// Gives what one slot would have, had it seen the values of both.
    pub(super) fn merge(&mut self, mut other: ValueShape) {
        if self.is_map || other.is_map {
            self.make_map();
            other.make_map();
        }
        let first_object = |slot: &ValueShape| slot.of(JsonType::Object).first.clone();
        let (my_first, their_first) = (first_object(self), first_object(&other));
        for field in self.fields.iter_mut().filter(|field| !other.positions.contains_key(&field.token)) {
            keep_earlier(&mut field.absent, their_first.clone());
        }
        for mut theirs in other.fields {
            if let Some(&position) = self.positions.get(&theirs.token) {
                let mine = &mut self.fields[position];
                mine.count += theirs.count;
                mine.origin = mine.origin.min(theirs.origin);
                keep_earlier(&mut mine.absent, theirs.absent);
                mine.slot.merge(theirs.slot);
            } else {
                keep_earlier(&mut theirs.absent, my_first.clone());
                self.add_field(FieldShape { last_object: 0, ..theirs });
            }
        }
        self.constant = self.fields.iter().filter(|field| field.absent.is_none()).count();
        for (mine, theirs) in self.seen.iter_mut().zip(other.seen) {
            mine.count += theirs.count;
            keep_earlier(&mut mine.first, theirs.first);
        }
        for (mine, theirs) in [(&mut self.items, other.items), (&mut self.entries, other.entries)] {
            if let Some(theirs) = theirs {
                mine.get_or_insert_default().merge(*theirs);
            }
        }
        self.has_fractions |= other.has_fractions;
        self.is_wide |= other.is_wide;
        if self.fields.len() > FIELDS {
            self.make_map();
        }
    }

    /// In the order in which they first came, however the work was shared out.
    pub(super) fn fields_in_order(&self) -> Vec<&FieldShape> {
        let mut fields: Vec<&FieldShape> = self.fields.iter().collect();
        fields.sort_by_key(|field| field.origin);
        fields
    }
}

fn keep_earlier(kept: &mut Option<Example>, other: Option<Example>) {
    *kept = kept.take().into_iter().chain(other).min_by_key(|example| example.order);
}

/// Whether a key, or a segment of a URL's path, is data and not a name: `17`, `2026-07-01`, `card_10015`, a UUID.
pub(super) fn is_id(key: &str) -> bool {
    let bytes = key.as_bytes();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    let all = |allowed: fn(&u8) -> bool| bytes.iter().all(|byte| allowed(byte) || b"-_.:".contains(byte));
    digits > 0
        && (all(u8::is_ascii_digit)
            || bytes.len() >= 8 && all(u8::is_ascii_hexdigit)
            || bytes.len() >= 20 && digits >= 4 && bytes.iter().all(u8::is_ascii_alphanumeric)
            || bytes.iter().rev().take_while(|byte| byte.is_ascii_digit()).count() >= 5)
}

pub(super) fn type_name(shape: JsonType) -> &'static str {
    match shape {
        JsonType::Null => "null",
        JsonType::Bool => "boolean",
        JsonType::Number => "number",
        JsonType::String => "string",
        JsonType::Array => "array",
        JsonType::Object => "object",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_told_from_names() {
        for id in
            ["0", "-1", "3_14", "2026-07-01", "card_10015", "8ec5668bd6ed", "01234567-89ab-4cde-8f01-23456789abcd"]
        {
            assert!(is_id(id), "{id}");
        }
        for name in ["", "key1", "vid2", "sha256", "e", "deadface", "is_2020_campaign", "maxPP", "v2", "rank2019"] {
            assert!(!is_id(name), "{name}");
        }
    }
}
