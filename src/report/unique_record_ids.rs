//! Names a report's sources, and gives their records keys that are unique in it, since each source numbers its own.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::{Record, RecordCitation, RecordId};

/// A key has its source's number above this many bits of the record's id. JavaScript reads up to 53 bits exactly.
const ID_BITS: u32 = 40;

/// The sources of a report, numbered in the order in which their records first came.
#[derive(Default)]
pub(super) struct RecordKeys {
    /// What the report calls each source, by the name that its records come with.
    names: IndexMap<Option<Arc<str>>, Arc<str>>,
}

impl RecordKeys {
    /// Returns the number of a record's source, and gives the record the report's name for that source. The name leaves
    /// out the folders of a path, since they often name the user.
    pub(super) fn rename_source(&mut self, record: &mut Record) -> usize {
        let label = record.session.take();
        let number = self.names.get_index_of(&label).unwrap_or(self.names.len());
        if number == self.names.len() {
            let path = label.as_deref().unwrap_or_default();
            let name = path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default();
            let is_taken = self.source_names().any(|known| known == name);
            let name = if is_taken { format!("{name} ({})", number + 1) } else { name.into() };
            self.names.insert(label, name.into());
        }
        record.session = Some(self.names[number].clone());
        number
    }

    /// Returns the key for a record's or a connection's `id` in the source with this number.
    pub(super) fn key(source: usize, id: u64) -> u64 {
        (source as u64) << ID_BITS | id
    }

    pub(super) fn key_of(&self, citation: &RecordCitation) -> Option<RecordId> {
        let source = self.source_names().position(|name| citation.source.as_deref() == Some(name))?;
        Some(Self::key(source, citation.id))
    }

    pub(super) fn source_names(&self) -> impl Iterator<Item = &str> {
        self.names.values().map(|name| &**name)
    }
}
