//! Finds the values that differ between two bodies under a path, pairing the rows of lists by their ids.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::{
    id_detection::{is_id, is_id_field},
    value_shape::{MAX_FIELDS, ShapeStep},
};
use crate::model::{BodyPath, JsonMember, JsonRef, JsonType, PathSegment};

/// Where a value is in a body: its position among the members of each container around it, outermost first. Scrubbing
/// changes keys and ids, but not these.
pub(super) type Location = Vec<usize>;

/// The first difference at one path, and how many there are.
#[derive(Clone)]
pub(super) struct Difference {
    /// Where the reference has the value. `None` if only the source has it.
    pub(super) expected: Option<Location>,
    /// Where the source has the value. `None` if only the reference has it.
    pub(super) found: Option<Location>,
    /// The rows that the value is within, outermost first.
    pub(super) rows: Vec<Row>,
    pub(super) count: u64,
}

/// What tells a row of a list or a map from the others.
#[derive(Clone)]
pub(super) struct Row {
    /// How many steps of a [`Location`] lead to the row.
    pub(super) depth: usize,
    /// The keys of the row's ids. Empty for a row that is known by its position, or by its key in a map.
    pub(super) id_keys: Vec<String>,
}

/// The differences between two bodies, by their paths.
pub(super) type Differences = IndexMap<Vec<ShapeStep>, Difference>;

/// Compares the values under each of `paths`.
pub(super) fn compare_values(expected: JsonRef, found: JsonRef, paths: &[&BodyPath]) -> Differences {
    let mut all = Differences::new();
    for path in paths {
        let mut walk = ValueDiff::default();
        walk.compare(expected, found, path.segments());
        // Two paths may overlap.
        all.extend(walk.differences);
    }
    all
}

#[derive(Default)]
struct ValueDiff {
    path: Vec<ShapeStep>,
    expected_at: Location,
    found_at: Location,
    rows: Vec<Row>,
    differences: Differences,
}

/// A member of a container, with its position.
type Placed<'a> = (usize, JsonRef<'a>);

impl ValueDiff {
    /// Compares two values. `rest` is what is left of the path that the user gave.
    fn compare(&mut self, expected: JsonRef, found: JsonRef, rest: &[PathSegment]) {
        if expected == found {
            return;
        }
        match (expected.json_type(), found.json_type()) {
            (JsonType::Object, JsonType::Object) => self.compare_objects(expected, found, rest),
            (JsonType::Array, JsonType::Array) => self.compare_arrays(expected, found, rest),
            (JsonType::Number, JsonType::Number) if is_same_number(expected.text(), found.text()) => {}
            // That 5 became "5" is a change of type, which has a rule of its own.
            _ if !expected.is_container() && expected.scalar_text() == found.scalar_text() => {}
            _ if rest.is_empty() => self.report(Some(self.expected_at.clone()), Some(self.found_at.clone())),
            _ => {}
        }
    }

    fn compare_objects(&mut self, expected: JsonRef, found: JsonRef, rest: &[PathSegment]) {
        let (expected, mut found) = (entries_by_key(expected), entries_by_key(found));
        let is_map = expected.len().max(found.len()) > MAX_FIELDS;
        let (segment, rest) = match rest.split_first() {
            Some((segment, rest)) => (Some(segment), rest),
            None => (None, rest),
        };
        let is_wanted = |key: &str| segment.is_none_or(|segment| segment.matches(key));

        for (key, value) in expected.into_iter().filter(|(key, _)| is_wanted(key)) {
            let counterpart = found.swap_remove(&key);
            if is_map || is_id(&key) {
                self.compare_rows(ShapeStep::IdValues, &[], Some(value), counterpart, rest);
            } else {
                self.compare_members(ShapeStep::Field(key.into()), Some(value), counterpart, rest);
            }
        }
        // An extra key that is a name is for `--strict` to report.
        found.sort_by_cached_key(|_, (position, _)| *position);
        for (key, value) in found {
            if is_wanted(&key) && (is_map || is_id(&key)) {
                self.compare_rows(ShapeStep::IdValues, &[], None, Some(value), rest);
            }
        }
    }

    fn compare_arrays(&mut self, expected: JsonRef, found: JsonRef, rest: &[PathSegment]) {
        let expected: Vec<JsonRef> = expected.items().collect();
        let found: Vec<JsonRef> = found.items().collect();
        let only_position: Option<usize> = rest.first().and_then(|segment| segment.text().parse().ok());
        // A key looks through an array, so only `*` and a position are used up here.
        let is_item_step = only_position.is_some() || rest.first().is_some_and(|segment| segment.text() == "*");
        let rest = if is_item_step { &rest[1..] } else { rest };

        let id_keys = choose_id_keys(&expected, &found);
        for (expected_position, found_position) in pair_rows(&expected, &found, &id_keys) {
            if only_position.is_none() || only_position == expected_position {
                let expected = expected_position.map(|position| (position, expected[position]));
                let found = found_position.map(|position| (position, found[position]));
                self.compare_rows(ShapeStep::Items, &id_keys, expected, found, rest);
            }
        }
    }

    fn compare_rows(
        &mut self,
        step: ShapeStep,
        id_keys: &[String],
        expected: Option<Placed>,
        found: Option<Placed>,
        rest: &[PathSegment],
    ) {
        if expected.map(|(_, row)| row) == found.map(|(_, row)| row) {
            return;
        }
        self.rows.push(Row { depth: self.path.len() + 1, id_keys: id_keys.to_vec() });
        self.compare_members(step, expected, found, rest);
        self.rows.pop();
    }

    /// Compares a member of one container with its counterpart in the other. One of the two may be absent.
    fn compare_members(
        &mut self,
        step: ShapeStep,
        expected: Option<Placed>,
        found: Option<Placed>,
        rest: &[PathSegment],
    ) {
        self.path.push(step);
        self.expected_at.push(expected.map_or(0, |(position, _)| position));
        self.found_at.push(found.map_or(0, |(position, _)| position));
        match (expected, found) {
            (Some((_, expected)), Some((_, found))) => self.compare(expected, found, rest),
            (Some((_, value)), None) if has_value_at(value, rest) => self.report(Some(self.expected_at.clone()), None),
            (None, Some(_)) if rest.is_empty() => self.report(None, Some(self.found_at.clone())),
            _ => {}
        }
        self.path.pop();
        self.expected_at.pop();
        self.found_at.pop();
    }

    fn report(&mut self, expected: Option<Location>, found: Option<Location>) {
        if let Some(difference) = self.differences.get_mut(&self.path) {
            difference.count += 1;
        } else {
            let difference = Difference { expected, found, rows: self.rows.clone(), count: 1 };
            self.differences.insert(self.path.clone(), difference);
        }
    }
}

fn has_value_at(value: JsonRef, rest: &[PathSegment]) -> bool {
    rest.iter().cloned().collect::<BodyPath>().find_first(value).is_some()
}

fn entries_by_key(object: JsonRef<'_>) -> IndexMap<Cow<'_, str>, Placed<'_>> {
    object.entries().enumerate().map(|(position, (key, value))| (key, (position, value))).collect()
}

/// Whether two spellings, such as `1` and `1.0`, are one number. Integers are never rounded to compare them.
fn is_same_number(one: &str, other: &str) -> bool {
    match (one.parse::<i128>(), other.parse::<i128>()) {
        (Ok(one), Ok(other)) => one == other,
        _ if [one, other].iter().any(|text| text.contains(['.', 'e', 'E'])) => one.parse::<f64>() == other.parse(),
        _ => false,
    }
}

/// The keys that identify the rows of a list: the first id field that tells all rows apart, or else all id fields
/// together. Empty if the rows have no ids.
fn choose_id_keys(expected: &[JsonRef], found: &[JsonRef]) -> Vec<String> {
    let Some(first) = expected.first().or(found.first()) else { return Vec::new() };
    let mut candidates: Vec<String> =
        first.entries().filter(|(key, _)| is_id_field(key)).map(|(key, _)| key.into_owned()).collect();
    candidates.retain(|key| expected.iter().chain(found).all(|row| row.get(key).is_some_and(|id| !id.is_container())));
    candidates.sort_by_key(|key| !key.eq_ignore_ascii_case("id"));

    let is_unique = |key: &String| {
        let mut seen = HashSet::default();
        expected.iter().all(|row| seen.insert(row.get(key).map(JsonRef::text)))
    };
    match candidates.iter().find(|key| is_unique(key)) {
        Some(key) => vec![key.clone()],
        None => candidates,
    }
}

/// Pairs the positions of rows with the same ids. `5` and `"5"` are one id. Rows that their ids do not tell apart, and
/// so all rows if there are no `id_keys`, pair in their order.
fn pair_rows<'a>(
    expected: &[JsonRef<'a>],
    found: &[JsonRef<'a>],
    id_keys: &[String],
) -> Vec<(Option<usize>, Option<usize>)> {
    let ids_of = |row: JsonRef<'a>| -> Vec<Cow<'a, str>> {
        id_keys.iter().filter_map(|key| row.get(key)?.scalar_text()).collect()
    };
    let mut unpaired: HashMap<_, Vec<usize>> = HashMap::default();
    for (position, &row) in found.iter().enumerate().rev() {
        unpaired.entry(ids_of(row)).or_default().push(position);
    }

    let mut pairs = Vec::new();
    for (position, &row) in expected.iter().enumerate() {
        pairs.push((Some(position), unpaired.get_mut(&ids_of(row)).and_then(Vec::pop)));
    }
    let mut extra: Vec<usize> = unpaired.into_values().flatten().collect();
    extra.sort_unstable();
    pairs.extend(extra.into_iter().map(|position| (None, Some(position))));
    pairs
}

/// The member of `body` at a location. The body itself has no key.
pub(super) fn member_at<'a>(body: JsonRef<'a>, location: &[usize]) -> Option<JsonMember<'a>> {
    let mut member = JsonMember { key: None, value: body };
    for &position in location {
        member = *member.value.members().get(position)?;
    }
    Some(member)
}
