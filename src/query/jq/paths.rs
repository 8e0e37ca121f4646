//! Reads, sets and deletes parts of a value by path, as jq does.
//!
//! A step of a path is a string, a number, or a slice in the form `{"start": 1, "end": 3}`.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use jaq_std::ValT as _;

use super::value::{EditOutcome, Error, Map, Result, Value};

/// jq's own limit on the index that an assignment may pad an array up to.
const MAX_NEW_INDEX: usize = 536_870_911;

impl Value {
    /// Evaluates `.[key]`.
    pub(super) fn get(&self, key: &Self) -> Result {
        match (self, key) {
            (Self::Null, Self::String(_) | Self::Number(_) | Self::Object(_)) => Ok(Self::Null),
            (Self::Object(object), Self::String(key)) => Ok(object.members().get(key).cloned().unwrap_or_default()),
            (Self::Array(array), Self::Number(_)) => {
                let items = array.members();
                Ok(position(key, items.len()).and_then(|at| items.get(at)).cloned().unwrap_or_default())
            }
            (Self::Array(array), Self::Object(_)) => {
                let items = array.members();
                Ok(Self::array(items[slice_bounds(key, items.len())?].to_vec()))
            }
            (Self::String(text), Self::Object(_)) => {
                let bounds = slice_bounds(key, text.chars().count())?;
                Ok(text.chars().skip(bounds.start).take(bounds.len()).collect::<String>().into())
            }
            (Self::Array(array), Self::Array(wanted)) => Ok(occurrences(array.members(), wanted.members())),
            _ => Err(self.cannot_index(key)),
        }
    }

    pub(super) fn get_path(&self, path: &[Self]) -> Result {
        path.iter().try_fold(self.clone(), |value, key| value.get(key))
    }

    /// Sets what `path` leads to, and creates the arrays and objects on the way that are missing.
    pub(super) fn set_path(&mut self, path: &[Self], new: Self) -> Result<EditOutcome> {
        let Some((key, rest)) = path.split_first() else {
            if self.has_same_text(&new) {
                return Ok(EditOutcome::Unchanged);
            }
            *self = new;
            return Ok(EditOutcome::Changed);
        };
        match (&mut *self, key) {
            (Self::Null, Self::String(_)) => {
                *self = Self::object(Map::default());
                self.set_path(path, new)
            }
            (Self::Null, Self::Number(_) | Self::Object(_)) => {
                *self = Self::array(Vec::new());
                self.set_path(path, new)
            }
            (Self::Object(object), Self::String(key)) => object.edit(|entries| {
                let added = if entries.contains_key(key) { EditOutcome::Unchanged } else { EditOutcome::Changed };
                Ok(entries.entry(key.clone()).or_default().set_path(rest, new)?.max(added))
            }),
            (Self::Array(array), Self::Number(_)) => array.edit(|items| {
                let at = position(key, items.len()).filter(|&at| at <= MAX_NEW_INDEX);
                let at = at.ok_or_else(|| key.error("is out of bounds as an index"))?;
                let mut added = EditOutcome::Unchanged;
                if at >= items.len() {
                    items.resize(at + 1, Self::Null);
                    added = EditOutcome::Changed;
                }
                Ok(items[at].set_path(rest, new)?.max(added))
            }),
            (Self::Array(array), Self::Object(_)) => array.edit(|items| {
                let bounds = slice_bounds(key, items.len())?;
                let mut slice = Self::array(items[bounds.clone()].to_vec());
                slice.set_path(rest, new)?;
                items.splice(bounds, slice.as_items()?.iter().cloned());
                Ok(EditOutcome::Changed)
            }),
            _ => Err(self.cannot_index(key)),
        }
    }

    /// Deletes what all the paths lead to at once, so that no deletion moves another's target. A path that leads
    /// nowhere is ignored.
    pub(super) fn delete_paths(&mut self, paths: &[&[Self]]) -> Result<EditOutcome> {
        if paths.iter().any(|path| path.is_empty()) {
            *self = Self::Null;
            return Ok(EditOutcome::Changed);
        }
        let Some(first_path) = paths.first() else { return Ok(EditOutcome::Unchanged) };
        match self {
            Self::Null => Ok(EditOutcome::Unchanged),
            Self::Object(object) => object.edit(|entries| {
                let mut targets = PathsByMember::new();
                for path in paths {
                    let Self::String(key) = &path[0] else { return Err(path[0].error("is not an object's key")) };
                    if let Some(at) = entries.get_index_of(key) {
                        targets.entry(at).or_default().push(&path[1..]);
                    }
                }
                let (is_kept, edit) = delete_within(entries.values_mut(), &targets)?;
                let mut is_kept = is_kept.into_iter();
                entries.retain(|_, _| is_kept.next() == Some(true));
                Ok(edit)
            }),
            Self::Array(array) => array.edit(|items| {
                let mut targets = PathsByMember::new();
                for path in paths {
                    add_array_targets(path, 0..items.len(), &mut targets)?;
                }
                let (is_kept, edit) = delete_within(items.iter_mut(), &targets)?;
                let mut is_kept = is_kept.into_iter();
                items.retain(|_| is_kept.next() == Some(true));
                Ok(edit)
            }),
            _ => Err(self.cannot_index(&first_path[0])),
        }
    }

    fn cannot_index(&self, key: &Self) -> Error {
        Error::str(format_args!("cannot index {} with {}", self.type_name(), key.describe()))
    }
}

/// For each member's position, the rest of each path that leads through it.
type PathsByMember<'a> = BTreeMap<usize, Vec<&'a [Value]>>;

/// Adds the items that `path` names, when it starts within `part` of an array.
fn add_array_targets<'a>(path: &'a [Value], part: Range<usize>, targets: &mut PathsByMember<'a>) -> Result<()> {
    match path.split_first() {
        None => {
            for at in part {
                targets.entry(at).or_default().push(path);
            }
        }
        Some((index @ Value::Number(_), rest)) => {
            if let Some(at) = position(index, part.len()).filter(|&at| at < part.len()) {
                targets.entry(part.start + at).or_default().push(rest);
            }
        }
        Some((slice @ Value::Object(_), rest)) => {
            let bounds = slice_bounds(slice, part.len())?;
            add_array_targets(rest, part.start + bounds.start..part.start + bounds.end, targets)?;
        }
        Some((key, _)) => return Err(key.error("is not an array's index")),
    }
    Ok(())
}

/// Deletes inside the members that stay, and returns for each member whether it stays.
fn delete_within<'a>(
    members: impl Iterator<Item = &'a mut Value>,
    targets: &PathsByMember,
) -> Result<(Vec<bool>, EditOutcome)> {
    let mut is_kept = Vec::new();
    let mut edit = EditOutcome::Unchanged;
    for (at, member) in members.enumerate() {
        let paths = targets.get(&at).map_or(&[][..], Vec::as_slice);
        edit = edit.max(member.delete_paths(paths)?);
        is_kept.push(paths.iter().all(|path| !path.is_empty()));
    }
    Ok((is_kept, edit))
}

/// The position in an array that a number names. A negative one counts from the end, and is `None` if that is before the start.
fn position(index: &Value, length: usize) -> Option<usize> {
    let index = index.as_f64().filter(|index| !index.is_nan())? as isize;
    if index < 0 { length.checked_add_signed(index) } else { Some(index.unsigned_abs()) }
}

/// The range that a slice selects from `length` items.
fn slice_bounds(slice: &Value, length: usize) -> Result<Range<usize>> {
    let bound = |name: &str, default: usize| {
        let given = slice.get(&Value::String(Rc::new(name.into())))?;
        match given.as_f64() {
            Some(bound) if bound < 0.0 => Ok((bound + length as f64).max(0.0)),
            Some(bound) => Ok(bound.min(length as f64)),
            None if given == Value::Null => Ok(default as f64),
            None => Err(given.error("cannot be the bound of a slice")),
        }
    };
    let start = bound("start", 0)?.floor() as usize;
    let end = bound("end", length)?.ceil() as usize;
    Ok(start..end.max(start))
}

/// Each position at which `wanted` starts in `items`.
pub(super) fn occurrences<T: PartialEq>(items: &[T], wanted: &[T]) -> Value {
    let mut found = Vec::new();
    if !wanted.is_empty() {
        for (at, window) in items.windows(wanted.len()).enumerate() {
            if window == wanted {
                found.push(at.into());
            }
        }
    }
    Value::array(found)
}
