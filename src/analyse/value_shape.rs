//! The types and keys that were seen at one path in the bodies of one kind of message.

use std::sync::Arc;

use foldhash::HashMap;

use super::{observed_number_types::NumberRange, quotable_records::Example};
use crate::model::JsonType;

/// An object with more distinct keys than this is taken for a map, whatever its keys look like.
pub(super) const MAX_FIELDS: usize = 512;

/// A summary of all the values that were seen at one path, and of everything within them.
#[derive(Clone, Default)]
pub(super) struct ValueShape {
    /// Indexed by [`JsonType`].
    pub(super) by_type: [TypeTally; JsonType::ALL.len()],
    pub(super) numbers: NumberRange,
    /// The shape of the items of arrays.
    pub(super) items: Option<Box<ValueShape>>,
    /// The shape of the values whose keys are ids.
    pub(super) map_values: Option<Box<ValueShape>>,
    /// Whether some key that is an id was not an integer.
    pub(super) has_text_ids: bool,
    /// Whether every key counts as an id, because there were too many to be names.
    pub(super) is_map: bool,
    /// Whether some object had no key, or more than one.
    pub(super) has_other_than_one_key: bool,
    /// The keys that are names.
    pub(super) fields: Vec<FieldShape>,
    /// Each field's position in `fields`, by its quoted key.
    pub(super) field_positions: HashMap<Box<str>, usize>,
    /// How many fields have been in every object.
    pub(super) required_fields: usize,
    /// The position of the field that the latest object began with.
    pub(super) likely_first_field: usize,
}

/// How many values of one type were seen at a path, and where the first was.
#[derive(Clone, Default)]
pub(super) struct TypeTally {
    pub(super) count: u64,
    pub(super) first: Option<Arc<Example>>,
}

/// One named key of the objects at a path, and the shape of its values.
#[derive(Clone, Default)]
pub(super) struct FieldShape {
    pub(super) name: String,
    /// The key as JSON text, with its quotes.
    pub(super) quoted_key: Box<str>,
    pub(super) shape: ValueShape,
    /// Where the key first came: the record's order, and the offset in its body.
    pub(super) first_seen_at: (u64, usize),
    /// How many objects had the key.
    pub(super) count: u64,
    /// The first record in which an object lacked the key. `None` means that the key is required.
    pub(super) first_absence: Option<Arc<Example>>,
    /// The number of the latest object that had the key, counting the objects at this path from 1.
    pub(super) last_object: u64,
    /// The position of the field that followed this one last time.
    pub(super) likely_next_field: usize,
}

/// One step from a [`ValueShape`] to a shape within it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ShapeStep {
    Field(String),
    /// Every item of an array.
    Items,
    /// The values of the keys that are ids.
    IdValues,
    /// The values of all keys, in an object that is taken for a map.
    AllValues,
}

impl ShapeStep {
    /// The field's name, or `*` for a step to many values.
    pub(super) fn as_str(&self) -> &str {
        if let Self::Field(name) = self { name } else { "*" }
    }
}

impl FieldShape {
    pub(super) fn is_required(&self) -> bool {
        self.first_absence.is_none()
    }
}

impl ValueShape {
    pub(super) fn tally(&self, json_type: JsonType) -> &TypeTally {
        &self.by_type[json_type as usize]
    }

    pub(super) fn has_type(&self, json_type: JsonType) -> bool {
        self.tally(json_type).count > 0
    }

    /// The types that were seen at least once.
    pub(super) fn types(&self) -> impl Iterator<Item = JsonType> {
        JsonType::ALL.into_iter().filter(|&json_type| self.has_type(json_type))
    }

    /// How many values were seen, of all types.
    pub(super) fn count(&self) -> u64 {
        self.by_type.iter().map(|tally| tally.count).sum()
    }

    pub(super) fn object_count(&self) -> u64 {
        self.tally(JsonType::Object).count
    }

    /// The first record that had an object at this path.
    pub(super) fn first_object(&self) -> Option<&Arc<Example>> {
        self.tally(JsonType::Object).first.as_ref()
    }

    /// The first record that had any value at this path.
    pub(super) fn first_example(&self) -> Option<&Arc<Example>> {
        self.by_type.iter().filter_map(|tally| tally.first.as_ref()).min_by_key(|example| example.order)
    }

    pub(super) fn field(&self, quoted_key: &str) -> Option<&FieldShape> {
        self.field_positions.get(quoted_key).map(|&position| &self.fields[position])
    }

    /// The fields in the order in which they first came, however the work was shared between threads.
    pub(super) fn fields_in_order(&self) -> Vec<&FieldShape> {
        let mut fields: Vec<&FieldShape> = self.fields.iter().collect();
        fields.sort_by_key(|field| field.first_seen_at);
        fields
    }

    /// The step that leads to `map_values`.
    pub(super) fn map_values_step(&self) -> ShapeStep {
        if self.is_map { ShapeStep::AllValues } else { ShapeStep::IdValues }
    }

    /// Adds a field, and returns its position.
    pub(super) fn add_field(&mut self, field: FieldShape) -> usize {
        let position = self.fields.len();
        if field.is_required() {
            self.required_fields += 1;
        }
        self.field_positions.insert(field.quoted_key.clone(), position);
        self.fields.push(field);
        position
    }

    /// Treats all keys as ids from now on, and merges the fields so far into `map_values`.
    pub(super) fn convert_to_map(&mut self) {
        self.is_map = true;
        self.required_fields = 0;
        self.field_positions = HashMap::default();
        for field in std::mem::take(&mut self.fields) {
            self.map_values.get_or_insert_default().merge(field.shape);
        }
    }

    /// Makes this the shape that would have come from seeing the values of both.
    pub(super) fn merge(&mut self, mut other: ValueShape) {
        if self.is_map || other.is_map {
            self.convert_to_map();
            other.convert_to_map();
        }
        self.merge_fields(&mut other);

        for (mine, theirs) in self.by_type.iter_mut().zip(other.by_type) {
            mine.count += theirs.count;
            keep_earlier(&mut mine.first, theirs.first);
        }
        if let Some(items) = other.items {
            self.items.get_or_insert_default().merge(*items);
        }
        if let Some(map_values) = other.map_values {
            self.map_values.get_or_insert_default().merge(*map_values);
        }
        self.numbers.merge(other.numbers);
        self.has_text_ids |= other.has_text_ids;
        self.has_other_than_one_key |= other.has_other_than_one_key;

        if self.fields.len() > MAX_FIELDS {
            self.convert_to_map();
        }
    }

    /// Takes over `other`'s fields. A field that only one side has was absent from the other side's first object.
    fn merge_fields(&mut self, other: &mut ValueShape) {
        for mine in &mut self.fields {
            if other.field(&mine.quoted_key).is_none() {
                keep_earlier(&mut mine.first_absence, other.first_object().cloned());
            }
        }
        for mut theirs in std::mem::take(&mut other.fields) {
            if let Some(&position) = self.field_positions.get(&theirs.quoted_key) {
                let mine = &mut self.fields[position];
                mine.count += theirs.count;
                mine.first_seen_at = mine.first_seen_at.min(theirs.first_seen_at);
                keep_earlier(&mut mine.first_absence, theirs.first_absence);
                mine.shape.merge(theirs.shape);
            } else {
                keep_earlier(&mut theirs.first_absence, self.first_object().cloned());
                self.add_field(FieldShape { last_object: 0, ..theirs });
            }
        }
        self.required_fields = self.fields.iter().filter(|field| field.is_required()).count();
    }
}

/// Puts `other` in `kept` if it was read earlier, or if `kept` is empty.
fn keep_earlier(kept: &mut Option<Arc<Example>>, other: Option<Arc<Example>>) {
    if let Some(other) = other
        && kept.as_ref().is_none_or(|kept| other.order < kept.order)
    {
        *kept = Some(other);
    }
}
