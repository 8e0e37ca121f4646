use bytes::Bytes;

use super::{Record, RecordId};

/// Where decoders put records: a store's writer, or a `Vec`.
pub trait RecordSink {
    /// An id above all earlier ones. The record that gets it must be added before the next is asked for.
    fn next_id(&mut self) -> RecordId;

    /// An answer also gives what it answers its `pair`.
    fn add(&mut self, record: Record);

    /// Replaces the earlier record of the same id.
    fn revise(&mut self, record: Record);

    /// The next piece of a `spilled` record's payload.
    fn spill(&mut self, id: RecordId, piece: Bytes);
}

/// Keeps everything in memory, spilled payloads too. Ids count from 1.
impl RecordSink for Vec<Record> {
    fn next_id(&mut self) -> RecordId {
        self.last().map_or(1, |record| record.id + 1)
    }

    fn add(&mut self, record: Record) {
        if let Some(asked) = record.pair.filter(|_| record.is_answer()).and_then(|id| find_by_id(self, id)) {
            asked.set_answer(record.id, record.took);
        }
        self.push(record);
    }

    fn revise(&mut self, mut record: Record) {
        if let Some(older) = find_by_id(self, record.id) {
            if record.spilled {
                record.raw = older.raw.clone();
            }
            older.revise(record);
        }
    }

    fn spill(&mut self, id: RecordId, piece: Bytes) {
        if let Some(record) = find_by_id(self, id) {
            let mut raw = Vec::from(std::mem::take(&mut record.raw));
            raw.extend_from_slice(&piece);
            record.raw = raw.into();
        }
    }
}

fn find_by_id(records: &mut [Record], id: RecordId) -> Option<&mut Record> {
    let position = records.binary_search_by_key(&id, |record| record.id).ok()?;
    records.get_mut(position)
}
