//! Takes the newest version of each row, and finds where older versions disagree with it.

use std::{fmt, io};

use indexmap::{IndexMap, map::Entry};

use super::rows_from_record::{Origin, RowKey, RowVersion};
use crate::{
    model::{Json, JsonRef, JsonType, text},
    query,
};

/// How many columns of a value a conflict's sentence quotes.
const MAX_QUOTED_COLUMNS: usize = 60;

/// The most fields of one row whose conflicts are listed.
const MAX_CONFLICTS_PER_ROW: usize = 1000;

/// A field of a row that had another value in an older version. `Display` prints it as a line for the user.
pub struct Conflict {
    key: RowKey,
    /// The path from the row to the field, as a query spells it.
    field: String,
    kept: Sighting,
    /// The newest value that differs from the one that is kept.
    older: Sighting,
}

/// A field's value in one version of its row.
struct Sighting {
    /// `None` if that version lacks the field.
    value: Option<Json>,
    origin: Origin,
}

impl Sighting {
    fn to_json(&self) -> Json {
        let value = self.value.clone().map(|value| ("value", value));
        let session = ("session", Json::from_serialize(&self.origin.session));
        Json::object(value.into_iter().chain([session, ("record", Json::from_serialize(&self.origin.record))]))
    }
}

impl fmt::Display for Sighting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let value = text::clip(self.value.as_ref().map_or("absent", Json::as_str), MAX_QUOTED_COLUMNS);
        write!(out, "{value} ({} #{})", self.origin.session.as_deref().unwrap_or_default(), self.origin.record)
    }
}

impl Conflict {
    /// The conflict as a line of the `--conflicts` file.
    pub(super) fn to_json(&self) -> Json {
        Json::object([
            ("key", Json::from_compact_unchecked(format!("[{}]", self.key_text()))),
            ("field", Json::from_serialize(&self.field)),
            ("kept", self.kept.to_json()),
            ("older", self.older.to_json()),
        ])
    }

    fn key_text(&self) -> String {
        self.key.iter().map(ToString::to_string).collect::<Vec<String>>().join(",")
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let key = text::clip(&self.key_text(), MAX_QUOTED_COLUMNS);
        let field = text::clip(&self.field, MAX_QUOTED_COLUMNS);
        write!(out, "row {key}: {field} is {}, and was {}", self.kept, self.older)
    }
}

/// Calls `on_row` with the newest version of each row and its conflicts. `versions` are sorted by key, newest first.
pub(super) fn merge_versions(
    mut versions: impl Iterator<Item = io::Result<RowVersion>>,
    mut on_row: impl FnMut(&Json, Vec<Conflict>) -> io::Result<()>,
) -> io::Result<()> {
    let mut next = versions.next().transpose()?;
    while let Some(newest) = next {
        let mut conflicts = IndexMap::new();
        next = versions.next().transpose()?;
        while let Some(older) = next.take_if(|version| version.key == newest.key) {
            add_conflicts(&newest, &older, &mut conflicts);
            next = versions.next().transpose()?;
        }
        on_row(&newest.row, conflicts.into_values().collect())?;
    }
    Ok(())
}

/// Adds a conflict for each field in which `older` differs from `newest`, unless the field has one already.
fn add_conflicts(newest: &RowVersion, older: &RowVersion, conflicts: &mut IndexMap<String, Conflict>) {
    let mut on_difference = |field: &str, kept: Option<JsonRef>, dropped: Option<JsonRef>| {
        let field = if field.is_empty() { "." } else { field };
        if conflicts.len() < MAX_CONFLICTS_PER_ROW
            && let Entry::Vacant(entry) = conflicts.entry(field.into())
        {
            entry.insert(Conflict {
                key: newest.key.clone(),
                field: field.into(),
                kept: Sighting { value: kept.map(Json::from), origin: newest.origin.clone() },
                older: Sighting { value: dropped.map(Json::from), origin: older.origin.clone() },
            });
        }
    };
    compare_fields("", newest.row.node(), older.row.node(), &mut on_difference);
}

/// Calls `on_difference` with the path and both values of each field that differs. The order of keys does not count.
fn compare_fields(
    path: &str,
    one: JsonRef,
    other: JsonRef,
    on_difference: &mut impl FnMut(&str, Option<JsonRef>, Option<JsonRef>),
) {
    if one == other {
        return;
    }
    if one.json_type() != JsonType::Object || other.json_type() != JsonType::Object {
        return on_difference(path, Some(one), Some(other));
    }

    let inner_path = |key: &str| format!("{path}.{}", query::quote(key));
    let mut unpaired: IndexMap<_, _> = other.entries().collect();
    for (key, value) in one.entries() {
        match unpaired.swap_remove(&key) {
            Some(counterpart) if counterpart == value => {}
            Some(counterpart) => compare_fields(&inner_path(&key), value, counterpart, on_difference),
            None => on_difference(&inner_path(&key), Some(value), None),
        }
    }
    for (key, value) in unpaired {
        on_difference(&inner_path(&key), None, Some(value));
    }
}
