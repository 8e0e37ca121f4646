//! Finds the rows of a table in one record, each with its key.

use std::{fmt, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    analyse::is_id,
    model::{BodyPath, Json, JsonRef, JsonType, Record, RecordId},
};

/// The column for the values of a map that are not objects.
const VALUE_COLUMN: &str = "value";

/// One of the values that identify a row. Numbers sort by size, and before text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum KeyPart {
    Null,
    /// An integer, whether it was sent as `5` or as `"5"`.
    Integer(i128),
    Text(String),
}

impl KeyPart {
    /// Returns `None` for an array or an object.
    fn from_value(value: JsonRef) -> Option<Self> {
        if value.json_type() == JsonType::Null {
            return Some(Self::Null);
        }
        let text = value.scalar_text()?;
        match text.parse::<i128>() {
            // "007" and "7" may be two ids.
            Ok(number) if itoa::Buffer::new().format(number) == text => Some(Self::Integer(number)),
            _ => Some(Self::Text(text.into())),
        }
    }
}

/// Prints the part as JSON.
impl fmt::Display for KeyPart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Text(text) => write!(out, "{}", Json::from_serialize(text)),
        }
    }
}

/// What identifies a row: a part for each path of `--by`.
pub(super) type RowKey = Vec<KeyPart>;

/// Where a row was seen. A newer row has a greater origin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Origin {
    nanos: i64,
    pub(super) record: RecordId,
    /// The row's position among those of its record.
    position: usize,
    pub(super) session: Option<Arc<str>>,
}

/// A row as one record had it.
#[derive(Serialize, Deserialize)]
pub(super) struct RowVersion {
    pub(super) key: RowKey,
    pub(super) row: Json,
    pub(super) origin: Origin,
}

/// The rows of one record.
#[derive(Default)]
pub(super) struct RecordRows {
    pub(super) versions: Vec<RowVersion>,
    /// Whether the record has anything at the path, even an empty list.
    pub(super) has_path: bool,
    /// How many rows were left out because they have no key.
    pub(super) without_key: u64,
    /// How many rows have the key of another, different row of this record.
    pub(super) sharing_key: u64,
    /// Whether scrubbing changed anything at the path.
    pub(super) is_changed_by_scrubbing: bool,
}

/// Reads the rows at `path` in a record. `key_paths` lead from a row to the parts of its key.
pub(super) fn read_rows(record: &Record, path: &BodyPath, key_paths: &[BodyPath]) -> RecordRows {
    let mut reader = RowReader { record, key_paths, rows: RecordRows::default() };
    if let Some(body) = record.body.json() {
        for value in path.find_all(body.node()) {
            reader.rows.has_path = true;
            reader.add_collection(value);
        }
    }

    let mut rows = reader.rows;
    let mut by_key = HashMap::with_capacity_and_hasher(rows.versions.len(), Default::default());
    for version in &rows.versions {
        if by_key.insert(&version.key, &version.row).is_some_and(|earlier| *earlier != version.row) {
            rows.sharing_key += 1;
        }
    }
    rows
}

struct RowReader<'a> {
    record: &'a Record,
    key_paths: &'a [BodyPath],
    rows: RecordRows,
}

impl RowReader<'_> {
    /// Adds the items of a list, the values of a map, or an object that is itself a row.
    fn add_collection(&mut self, value: JsonRef) {
        match value.json_type() {
            JsonType::Null => {}
            JsonType::Array => {
                for item in value.items() {
                    let is_inner_list = item.json_type() == JsonType::Array && !self.are_rows_arrays();
                    if is_inner_list { self.add_collection(item) } else { self.add_row(item) }
                }
            }
            JsonType::Object if self.key_of(value).is_none() && is_map(value) => {
                for (key, entry) in value.entries() {
                    self.add_map_entry(&key, entry);
                }
            }
            _ => self.add_row(value),
        }
    }

    /// Whether the key is a position in a row, as where msgpack sends objects as arrays.
    fn are_rows_arrays(&self) -> bool {
        let mut first_steps = self.key_paths.iter().filter_map(|path| path.segments().first());
        first_steps.any(|step| step.text().parse::<usize>().is_ok())
    }

    /// Adds a value of a map. If it lacks one field of the key, the map's own key becomes that field.
    fn add_map_entry(&mut self, map_key: &str, value: JsonRef) {
        if value.json_type() == JsonType::Array && value.items().any(|item| self.key_of(item).is_some()) {
            return self.add_collection(value);
        }
        let mut lacking = self.key_paths.iter().filter(|path| path.find_first(value).is_none());
        let (Some([column]), None) = (lacking.next().map(BodyPath::segments), lacking.next()) else {
            return self.add_row(value);
        };

        let mut entries = vec![(column.text().into(), Json::from_serialize(map_key))];
        if value.json_type() == JsonType::Object {
            entries.extend(value.entries().map(|(key, inner)| (key, inner.into())));
        } else {
            entries.push((VALUE_COLUMN.into(), value.into()));
        }
        self.add_row(Json::object(entries).node());
    }

    fn add_row(&mut self, row: JsonRef) {
        let Some(key) = self.key_of(row) else {
            self.rows.without_key += 1;
            return;
        };
        let origin = Origin {
            nanos: self.record.time.nanos(),
            record: self.record.id,
            position: self.rows.versions.len(),
            session: self.record.session.clone(),
        };
        self.rows.versions.push(RowVersion { key, row: row.into(), origin });
    }

    /// Returns `None` if a part of the key is absent or no scalar, or if all parts are null.
    fn key_of(&self, row: JsonRef) -> Option<RowKey> {
        let parts = self.key_paths.iter().map(|path| KeyPart::from_value(path.find_first(row)?));
        parts.collect::<Option<RowKey>>().filter(|key| key.iter().any(|part| *part != KeyPart::Null))
    }
}

/// Whether an object's keys are ids, or its values are all objects.
fn is_map(object: JsonRef) -> bool {
    object.entries().all(|(key, _)| is_id(&key))
        || object.entries().all(|(_, value)| value.json_type() == JsonType::Object)
}
