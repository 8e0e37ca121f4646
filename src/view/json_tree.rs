//! A JSON body as a foldable tree, kept as flat rows that point into its text.
//!
//! A row is named by its index, and row 0 is the root. Moving between rows costs the same in a body of any size.

use std::{borrow::Cow, iter::successors};

use foldhash::HashMap;
use regex::bytes::Regex;

use super::list_direction::ListDirection;
use crate::{
    model::{Json, JsonRef, JsonType},
    query::quote,
};

/// An array of scalars, or an object of scalars in a long array, starts folded if its text has at most this many bytes.
const MAX_INLINE_BYTES: usize = 48;

/// An array with this many items counts as long.
const LONG_ARRAY_ITEMS: usize = 3;

/// A JSON value with a row for it and for each value inside it, in the order of the text.
pub struct JsonTree {
    json: Json,
    rows: Vec<TreeRow>,
}

/// One value of a [`JsonTree`]. Offsets and row indices are `u32`, because a large body has a million rows.
#[derive(Clone, Copy, Default)]
pub struct TreeRow {
    /// The offset of the value's key in the text. It equals `value_start` for a value that has no key.
    key_start: u32,
    value_start: u32,
    value_end: u32,
    parent: u32,
    /// The first later row that is not inside this value.
    subtree_end: u32,
    /// The value's position among its parent's children.
    pub position: u32,
    pub child_count: u32,
    pub depth: u8,
    pub is_folded: bool,
    /// Whether [`JsonTree::compare`] found that the other tree lacks this value or has another.
    pub differs: bool,
    /// The row at the same path in the tree that this one was compared with, or 0 if there is none.
    counterpart: u32,
}

impl JsonTree {
    pub fn new(json: Json) -> Self {
        let mut rows = Vec::new();
        add_rows(json.node(), json.node(), TreeRow::default(), false, &mut rows);
        rows[0].is_folded = false;
        Self { json, rows }
    }

    /// Returns every row, those inside folded values too.
    pub fn rows(&self) -> &[TreeRow] {
        &self.rows
    }

    pub fn value(&self, row: usize) -> JsonRef<'_> {
        let row = &self.rows[row];
        self.json.node_at(row.value_start as usize..row.value_end as usize)
    }

    /// Returns a row's key, or `None` for the root and for an item of an array.
    pub fn key(&self, row: usize) -> Option<Cow<'_, str>> {
        let row = &self.rows[row];
        if row.key_start >= row.value_start {
            return None;
        }
        let colon = row.value_start as usize - 1;
        self.json.node_at(row.key_start as usize..colon).as_str()
    }

    /// Returns the row that holds `row`. The root is its own parent.
    pub fn parent(&self, row: usize) -> usize {
        self.rows[row].parent as usize
    }

    /// Returns the keys from the root down to `row`, without array positions.
    pub fn key_path(&self, row: usize) -> Vec<Cow<'_, str>> {
        let mut keys: Vec<_> = self.self_and_ancestors(row).filter_map(|row| self.key(row)).collect();
        keys.reverse();
        keys
    }

    /// Returns the path of `row` as the query language spells it, such as `.cards[2].id`.
    pub fn query_path(&self, row: usize) -> String {
        let rows: Vec<usize> = self.self_and_ancestors(row).collect();
        let mut path = String::new();
        for row in rows.into_iter().rev() {
            path += &match self.key(row) {
                Some(key) => format!(".{}", quote(&key)),
                None => format!("[{}]", self.rows[row].position),
            };
        }
        if path.starts_with('.') { path } else { format!(".{path}") }
    }

    /// Returns a query term that matches bodies with this row's value in the same field, at any array position.
    /// The root has no such term.
    pub fn query_term(&self, row: usize) -> Option<String> {
        if row == 0 {
            return None;
        }
        let mut term: String = self.key_path(row).iter().map(|key| format!(".{}", quote(key))).collect();
        if term.is_empty() {
            term = self.query_path(row);
        }
        if let Some(value) = self.value(row).scalar_text() {
            term += &format!("={}", quote(&value));
        }
        Some(term)
    }

    /// Returns the visible row `first` and the visible rows after it.
    pub fn visible_rows_from(&self, first: usize) -> impl Iterator<Item = usize> {
        successors(Some(first), |&row| self.next_visible(row))
    }

    /// Returns the visible row that is `offset` visible rows from `start`, or as far as there are rows.
    pub fn visible_row_at_offset(&self, start: usize, offset: isize) -> usize {
        let mut row = start;
        for _ in 0..offset.unsigned_abs() {
            let neighbour = if offset < 0 { self.previous_visible(row) } else { self.next_visible(row) };
            let Some(neighbour) = neighbour else { break };
            row = neighbour;
        }
        row
    }

    /// Returns `row` if it is visible, or else the folded row that hides it.
    pub fn nearest_visible(&self, row: usize) -> usize {
        self.self_and_ancestors(row).filter(|&row| self.rows[row].is_folded).last().unwrap_or(row)
    }

    pub fn last_visible(&self) -> usize {
        self.nearest_visible(self.rows.len() - 1)
    }

    /// Folds or unfolds a row. The root and rows without children always stay unfolded.
    pub fn set_folded(&mut self, row: usize, is_folded: bool) {
        self.rows[row].is_folded = is_folded && row > 0 && self.rows[row].child_count > 0;
    }

    pub fn set_all_folded(&mut self, is_folded: bool) {
        for row in 0..self.rows.len() {
            self.set_folded(row, is_folded);
        }
    }

    /// Unfolds the values around `row`, so that it is visible.
    pub fn reveal(&mut self, mut row: usize) {
        while row > 0 {
            row = self.parent(row);
            self.rows[row].is_folded = false;
        }
    }

    /// Returns the nearest row past `start` whose key or value matches. The search wraps around at the ends.
    pub fn find(&self, pattern: &Regex, start: usize, direction: ListDirection) -> Option<usize> {
        let text = self.json.as_str().as_bytes();
        let offset_of = |row: usize| self.rows.get(row).map_or(text.len(), |row| row.key_start as usize);
        let found = match direction {
            ListDirection::Forward => pattern.find_at(text, offset_of(start + 1)).or_else(|| pattern.find(text)),
            ListDirection::Backward => {
                pattern.find_iter(&text[..offset_of(start)]).last().or_else(|| pattern.find_iter(text).last())
            }
        }?;
        Some(self.rows.partition_point(|row| row.key_start as usize <= found.start()) - 1)
    }

    /// Returns the nearest row past `start` that [`Self::compare`] marked. The search wraps around at the ends.
    pub fn find_difference(&self, start: usize, direction: ListDirection) -> Option<usize> {
        let mut differing = (start + 1..self.rows.len()).chain(0..=start).filter(|&row| self.rows[row].differs);
        match direction {
            ListDirection::Forward => differing.next(),
            ListDirection::Backward => differing.rfind(|&row| row != start),
        }
    }

    /// Returns the row at the same path as `row` in the tree that this one was compared with. If that tree lacks
    /// the path, it returns the row of the longest prefix that both have.
    pub fn counterpart(&self, row: usize) -> usize {
        let mut counterparts = self.self_and_ancestors(row).map(|row| self.rows[row].counterpart as usize);
        counterparts.find(|&counterpart| counterpart > 0).unwrap_or_default()
    }

    /// Marks the rows of both trees that differ or that the other tree lacks, and unfolds the values around them.
    /// Returns the number of differences.
    pub fn compare(&mut self, other: &mut Self) -> usize {
        let mut differences = 0;
        let mut pairs = vec![(0, 0)];
        while let Some((own_row, other_row)) = pairs.pop() {
            self.rows[own_row].counterpart = other_row as u32;
            other.rows[other_row].counterpart = own_row as u32;

            let own_value = self.value(own_row);
            let other_value = other.value(other_row);
            let differs = own_value != other_value;
            let is_container = matches!(own_value.json_type(), JsonType::Array | JsonType::Object);
            if !is_container || own_value.json_type() != other_value.json_type() {
                self.rows[own_row].differs = differs;
                other.rows[other_row].differs = differs;
                differences += usize::from(differs);
                continue;
            }

            let mut only_other = other.children_by_name(other_row);
            let mut only_own = Vec::new();
            for child in self.children(own_row) {
                match only_other.remove(&self.key_or_position(child)) {
                    Some(counterpart) => pairs.push((child, counterpart)),
                    None => only_own.push(child),
                }
            }
            differences += only_own.len() + only_other.len();
            for row in only_own {
                self.rows[row].differs = true;
            }
            for row in only_other.into_values() {
                other.rows[row].differs = true;
            }
            if differs {
                self.rows[own_row].is_folded = false;
                other.rows[other_row].is_folded = false;
            }
        }
        differences
    }

    fn next_visible(&self, row: usize) -> Option<usize> {
        let next = if self.rows[row].is_folded { self.rows[row].subtree_end as usize } else { row + 1 };
        (next < self.rows.len()).then_some(next)
    }

    fn previous_visible(&self, row: usize) -> Option<usize> {
        Some(self.nearest_visible(row.checked_sub(1)?))
    }

    /// Returns `row` and the rows that hold it, innermost first and without the root.
    fn self_and_ancestors(&self, row: usize) -> impl Iterator<Item = usize> {
        successors(Some(row), |&row| Some(self.parent(row))).take_while(|&row| row > 0)
    }

    fn children(&self, row: usize) -> impl Iterator<Item = usize> {
        let next_sibling = |&child: &usize| Some(self.rows.get(child)?.subtree_end as usize);
        successors(Some(row + 1), next_sibling).take(self.rows[row].child_count as usize)
    }

    fn key_or_position(&self, row: usize) -> String {
        match self.key(row) {
            Some(key) => key.into(),
            None => self.rows[row].position.to_string(),
        }
    }

    fn children_by_name(&self, row: usize) -> HashMap<String, usize> {
        self.children(row).map(|child| (self.key_or_position(child), child)).collect()
    }
}

/// Appends the rows of `value` and of all that is inside it. `row` has the value's key and its place in its parent
/// filled in, and `root` is the whole body.
fn add_rows(value: JsonRef, root: JsonRef, mut row: TreeRow, is_in_long_array: bool, rows: &mut Vec<TreeRow>) {
    let index = rows.len();
    row.value_start = root.span_of(value).start as u32;
    row.value_end = row.value_start + value.text().len() as u32;
    rows.push(row);

    let is_long_array = value.items().nth(LONG_ARRAY_ITEMS - 1).is_some();
    // The text is compact, so a child starts one byte after the opening bracket, or after the child before it.
    let mut key_start = row.value_start + 1;
    for child in value.items().chain(value.entries().map(|(_, child)| child)) {
        let child_index = rows.len();
        let child_row = TreeRow {
            key_start,
            parent: index as u32,
            position: row.child_count,
            depth: row.depth + 1,
            ..TreeRow::default()
        };
        add_rows(child, root, child_row, is_long_array, rows);
        key_start = rows[child_index].value_end + 1;
        row.child_count += 1;
    }

    row.subtree_end = rows.len() as u32;
    let descendants = rows.len() - index - 1;
    let has_only_scalars = row.child_count > 0 && descendants == row.child_count as usize;
    row.is_folded = has_only_scalars
        && (value.json_type() == JsonType::Array || is_in_long_array)
        && value.text().len() <= MAX_INLINE_BYTES;
    rows[index] = row;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::{Body, Record},
        query::Query,
        store::Selector,
        testing::{any_json, seeded},
    };

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_filter_for_any_value_matches_its_record(value in any_json()) {
            let record = Record { body: Body::Json(Json::from_serialize(&value)), ..Record::default() };
            let tree = JsonTree::new(Json::from_serialize(&value));
            for row in 1..tree.rows.len() {
                for term in [tree.query_term(row).unwrap(), tree.query_path(row)] {
                    prop_assert!(term.parse::<Query>().unwrap().matches(&record), "{term}");
                }
            }
        }

        #[test]
        fn up_retraces_down(value in any_json()) {
            let tree = JsonTree::new(Json::from_serialize(&value));
            let down: Vec<usize> = tree.visible_rows_from(0).collect();
            let up = successors(down.last().copied(), |&row| tree.previous_visible(row));
            prop_assert!(up.eq(down.into_iter().rev()));
        }
    }
}
