//! The trait through which decoders hand over the records that they make.

use bytes::Bytes;

use super::{Record, RecordId};

/// A destination for decoded records, such as a store's writer or a `Vec`.
pub trait RecordSink {
    /// Returns an id above all earlier ones. The record that gets it must be added before the next id is asked for.
    fn next_id(&mut self) -> RecordId;

    /// Adds a record. If it is a response or an ack, the record that it answers gets its `pair` too.
    fn add(&mut self, record: Record);

    /// Replaces the earlier record that has the same id.
    fn revise(&mut self, record: Record);

    /// Appends a piece to the payload of a `spilled` record, which is kept outside the record.
    fn spill(&mut self, id: RecordId, piece: Bytes);
}

/// A `Vec` keeps everything in memory, spilled payloads too. Its ids count from 1.
impl RecordSink for Vec<Record> {
    fn next_id(&mut self) -> RecordId {
        self.last().map_or(1, |record| record.id + 1)
    }

    fn add(&mut self, record: Record) {
        if record.is_answer()
            && let Some(request_id) = record.pair
            && let Some(request) = find_by_id(self, request_id)
        {
            request.set_answer(record.id, record.took);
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
