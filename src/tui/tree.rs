//! A JSON body as flat rows that point into its text. Moving costs the same in a body of any size.

use std::borrow::Cow;

use foldhash::HashMap;
use ratatui::layout::Rect;
use regex::bytes::Regex;

use super::{
    cursor::{Motion, half_page},
    key_bindings::Way,
};
use crate::{
    model::{Json, JsonRef, JsonType},
    query::quote,
};

/// An array of plain values, or such an object in a list, starts folded if its text is this short.
const INLINE: usize = 48;

pub(super) struct Tree {
    json: Json,
    pub(super) rows: Vec<Row>,
    pub(super) at: usize,
    pub(super) top: usize,
    pub(super) area: Rect,
}

/// Offsets and row numbers are `u32`, because a large body has a million rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    /// Where its key starts; the same as `start` where it has none.
    key: u32,
    start: u32,
    end: u32,
    parent: u32,
    /// The first row that is not inside it.
    after: u32,
    pub(super) position: u32,
    pub(super) children: u32,
    pub(super) depth: u8,
    pub(super) is_folded: bool,
    pub(super) differs: bool,
    /// The row at the same path in the tree that this is compared with; 0 for none.
    twin: u32,
}

impl Tree {
    pub(super) fn new(json: Json) -> Self {
        let mut rows = Vec::new();
        flatten(json.node(), json.node(), Row::default(), false, &mut rows);
        rows[0].is_folded = false;
        Self { json, rows, at: 0, top: 0, area: Rect::default() }
    }

    pub(super) fn value(&self, row: usize) -> JsonRef<'_> {
        self.json.node_at(self.rows[row].start as usize..self.rows[row].end as usize)
    }

    pub(super) fn key(&self, row: usize) -> Option<Cow<'_, str>> {
        let Row { key, start, .. } = self.rows[row];
        (key < start).then(|| self.json.node_at(key as usize..start as usize - 1).as_str())?
    }

    /// The row and those around it, outermost last and without the root.
    fn ancestry(&self, row: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(row), |&row| Some(self.rows[row].parent as usize)).take_while(|&row| row > 0)
    }

    fn children(&self, row: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(row + 1), |&child| Some(self.rows.get(child)?.after as usize))
            .take(self.rows[row].children as usize)
    }

    /// The keys down to a row, without array positions.
    pub(super) fn keys(&self, row: usize) -> Vec<Cow<'_, str>> {
        let mut keys: Vec<_> = self.ancestry(row).filter_map(|row| self.key(row)).collect();
        keys.reverse();
        keys
    }

    /// Of the selected value, as a query spells it.
    pub(super) fn path(&self) -> String {
        let step = |row| match self.key(row) {
            Some(key) => format!(".{}", quote(&key)),
            None => format!("[{}]", self.rows[row].position),
        };
        let path: String = self.ancestry(self.at).map(step).collect::<Vec<_>>().into_iter().rev().collect();
        if path.starts_with('.') { path } else { format!(".{path}") }
    }

    /// A term that matches bodies with the selected value in the same field, wherever it is in its arrays.
    pub(super) fn filter(&self) -> Option<String> {
        let keys: String = self.keys(self.at).iter().map(|key| format!(".{}", quote(key))).collect();
        let path = if keys.is_empty() { self.path() } else { keys };
        let test = self.value(self.at).scalar_text().map(|value| format!("={}", quote(&value)));
        (self.at > 0).then(|| path + &test.unwrap_or_default())
    }

    pub(super) fn next(&self, row: usize) -> Option<usize> {
        let next = if self.rows[row].is_folded { self.rows[row].after as usize } else { row + 1 };
        (next < self.rows.len()).then_some(next)
    }

    fn previous(&self, row: usize) -> Option<usize> {
        Some(self.showing(row.checked_sub(1)?))
    }

    /// The row itself, or the folded one that hides it.
    fn showing(&self, row: usize) -> usize {
        self.ancestry(row).filter(|&row| self.rows[row].is_folded).last().unwrap_or(row)
    }

    fn walk(&self, from: usize, by: isize) -> usize {
        let step = |&row: &usize| if by < 0 { self.previous(row) } else { self.next(row) };
        std::iter::successors(Some(from), step).take(by.unsigned_abs() + 1).last().unwrap_or(from)
    }

    pub(super) fn go(&mut self, motion: Motion) {
        self.at = match motion {
            Motion::Rows(by) => self.walk(self.at, by),
            Motion::HalfPages(by) => self.walk(self.at, by * half_page(self.area)),
            Motion::First => 0,
            Motion::Last => self.showing(self.rows.len() - 1),
            Motion::Shown(row) => self.walk(self.top, row as isize),
        };
    }

    /// Scrolls as little as keeps the cursor in `area`.
    pub(super) fn scroll(&mut self, area: Rect) {
        let page = 1 - area.height.max(1) as isize;
        let lowest = self.walk(self.showing(self.rows.len() - 1), page);
        (self.area, self.top) = (area, self.showing(self.top).min(lowest).max(self.walk(self.at, page)).min(self.at));
    }

    /// Says whether the selected row is one that folds.
    pub(super) fn toggle(&mut self) -> bool {
        let row = &mut self.rows[self.at];
        row.is_folded = !row.is_folded && row.children > 0 && self.at > 0;
        row.children > 0
    }

    /// Where the row is that way already, moves out of it or into it.
    pub(super) fn fold(&mut self, folded: bool) {
        let row = self.rows[self.at];
        if row.children > 0 && row.is_folded != folded {
            self.toggle();
        } else if folded {
            self.at = row.parent as usize;
        } else if row.children > 0 {
            self.at += 1;
        }
    }

    pub(super) fn fold_all(&mut self, folded: bool) {
        self.rows[1..].iter_mut().for_each(|row| row.is_folded = folded && row.children > 0);
        self.at = self.showing(self.at);
    }

    fn reveal(&mut self, row: usize) {
        for outer in self.ancestry(row).skip(1).collect::<Vec<_>>() {
            self.rows[outer].is_folded = false;
        }
        self.at = row;
    }

    /// Goes to the next key or value that matches, round the end if need be.
    pub(super) fn find(&mut self, search: &Regex, way: Way) -> bool {
        let text = self.json.as_str().as_bytes();
        let offset = |row: usize| self.rows.get(row).map_or(text.len(), |row| row.key as usize);
        let found = match way {
            Way::Forward => search.find_at(text, offset(self.at + 1)).or_else(|| search.find(text)),
            Way::Backward => {
                search.find_iter(&text[..offset(self.at)]).last().or_else(|| search.find_iter(text).last())
            }
        };
        let row = found.map(|found| self.rows.partition_point(|row| row.key as usize <= found.start()) - 1);
        row.inspect(|&row| self.reveal(row)).is_some()
    }

    pub(super) fn find_difference(&mut self, way: Way) -> bool {
        let mut others = (self.at + 1..self.rows.len()).chain(0..=self.at).filter(|&row| self.rows[row].differs);
        let row = if way == Way::Forward { others.next() } else { others.rfind(|&row| row != self.at) };
        row.inspect(|&row| self.reveal(row)).is_some()
    }

    /// Moves to the path at which the tree that this is compared with is.
    pub(super) fn keep_up_with(&mut self, other: &Self) {
        let twin = other.ancestry(other.at).map(|row| other.rows[row].twin).find(|&twin| twin > 0);
        self.reveal(twin.unwrap_or_default() as usize);
    }

    /// Marks the rows of both that differ, or that the other lacks. Gives how many places that is.
    pub(super) fn compare(&mut self, other: &mut Self) -> usize {
        let (mut pairs, mut differences) = (vec![(0, 0)], 0);
        while let Some((own, theirs)) = pairs.pop() {
            (self.rows[own].twin, other.rows[theirs].twin) = (theirs as u32, own as u32);
            let (one, two) = (self.value(own), other.value(theirs));
            let is_same = one == two;
            if one.json_type() != two.json_type() || !matches!(one.json_type(), JsonType::Array | JsonType::Object) {
                (self.rows[own].differs, other.rows[theirs].differs) = (!is_same, !is_same);
                differences += usize::from(!is_same);
                continue;
            }
            let (mut unmatched, mut lone) = (other.by_name(theirs), Vec::new());
            for child in self.children(own) {
                match unmatched.remove(&self.name(child)) {
                    Some(twin) => pairs.push((child, twin)),
                    None => lone.push(child),
                }
            }
            differences += lone.len() + unmatched.len();
            lone.into_iter().for_each(|row| self.rows[row].differs = true);
            unmatched.into_values().for_each(|row| other.rows[row].differs = true);
            if !is_same {
                (self.rows[own].is_folded, other.rows[theirs].is_folded) = (false, false);
            }
        }
        differences
    }

    fn name(&self, row: usize) -> String {
        self.key(row).map_or_else(|| self.rows[row].position.to_string(), Into::into)
    }

    fn by_name(&self, row: usize) -> HashMap<String, usize> {
        self.children(row).map(|child| (self.name(child), child)).collect()
    }
}

/// `row` comes with its place in its parent, and `root` is the whole body.
fn flatten(node: JsonRef, root: JsonRef, mut row: Row, is_in_list: bool, rows: &mut Vec<Row>) {
    let own = rows.len();
    row.start = root.span_of(node).start as u32;
    row.end = row.start + node.text().len() as u32;
    rows.push(row);
    let (mut key, is_list) = (row.start + 1, node.items().nth(2).is_some());
    for child in node.items().chain(node.entries().map(|(_, value)| value)) {
        let (place, depth) = (rows.len(), row.depth + 1);
        flatten(
            child,
            root,
            Row { key, parent: own as u32, position: row.children, depth, ..Row::default() },
            is_list,
            rows,
        );
        (key, row.children) = (rows[place].end + 1, row.children + 1);
    }
    row.after = rows.len() as u32;
    let is_plain = row.children > 0 && rows.len() - own - 1 == row.children as usize;
    row.is_folded = is_plain && (node.json_type() == JsonType::Array || is_in_list) && node.text().len() <= INLINE;
    rows[own] = row;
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
            let mut tree = Tree::new(Json::from_serialize(&value));
            for row in 1..tree.rows.len() {
                tree.at = row;
                for term in [tree.filter().unwrap(), tree.path()] {
                    prop_assert!(term.parse::<Query>().unwrap().matches(&record), "{term}");
                }
            }
        }

        #[test]
        fn up_retraces_down(value in any_json()) {
            let tree = Tree::new(Json::from_serialize(&value));
            let down: Vec<usize> = std::iter::successors(Some(0), |&row| tree.next(row)).collect();
            let up = std::iter::successors(down.last().copied(), |&row| tree.previous(row));
            prop_assert!(up.eq(down.into_iter().rev()));
        }
    }
}
