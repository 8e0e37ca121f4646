//! Returns a reader's records. The index rules out blocks, a look at the text rules out more, and the selector decides.

use std::{
    iter::Flatten,
    ops::{Bound, RangeBounds, RangeInclusive},
    sync::Arc,
    vec,
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    DamageKind, Reader, SelectAll, Selector, Store,
    block::{BlockLocation, Section},
    block_decoder::BlockDecoder,
    payload_files,
};
use crate::model::{Body, Record, RecordId};

/// The most decompressed bytes of blocks that are decoded at once, in parallel.
const MAX_BATCH_BYTES: u64 = 6 << 20;

/// The most blocks that are decoded at once.
const MAX_BATCH_BLOCKS: usize = 32;

/// How many times more blocks each batch may have than the one before it.
const BATCH_GROWTH: usize = 4;

/// How many blocks [`Reader::get`] keeps decoded.
const MAX_CACHED_BLOCKS: usize = 4;

const ALL_IDS: RangeInclusive<RecordId> = 0..=RecordId::MAX;

/// Which records get their payload loaded into `raw`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LoadPayloads {
    All,
    /// Only records whose payload is their body: those with [`Body::Bytes`].
    BinaryBodies,
    /// Every record whose payload is not in a file of its own.
    Unspilled,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ScanDirection {
    OldestFirst,
    NewestFirst,
}

/// A position among a reader's selected records. It is valid until the reader is refreshed.
pub(super) struct RecordCursor {
    ids: RangeInclusive<RecordId>,
    payloads: LoadPayloads,
    direction: ScanDirection,
    /// The positions of the blocks that are left to decode, with the next one last. The position after the reader's
    /// last block stands for its tail records.
    remaining_blocks: Vec<usize>,
    /// How many blocks the next batch may have. The first batches are small, for a caller that wants only a few records.
    batch_blocks: usize,
    decoded: Flatten<vec::IntoIter<Vec<Record>>>,
}

impl RecordCursor {
    pub(super) fn new(
        reader: &Reader,
        ids: impl RangeBounds<RecordId>,
        payloads: LoadPayloads,
        direction: ScanDirection,
    ) -> Self {
        let ids = to_inclusive(ids);
        let start = reader.blocks.partition_point(|block| block.location.summary.last_id < *ids.start());
        let end = reader.blocks.partition_point(|block| block.location.summary.first_id <= *ids.end());

        let mut remaining_blocks = Vec::new();
        for position in start..end {
            let block = &reader.blocks[position];
            // The index knows nothing of a record's newer version.
            if block.may_match || reader.amendments.revises_any(block.location.summary.ids()) {
                remaining_blocks.push(position);
            }
        }
        remaining_blocks.push(reader.blocks.len());
        if direction == ScanDirection::OldestFirst {
            remaining_blocks.reverse();
        }
        Self { ids, payloads, direction, remaining_blocks, batch_blocks: 1, decoded: Vec::new().into_iter().flatten() }
    }

    /// Returns the next selected record. `cursor_count` is how many cursors share the memory for reading ahead.
    pub(super) fn next(&mut self, reader: &Reader, cursor_count: usize) -> Option<Record> {
        loop {
            if let Some(mut record) = self.decoded.next() {
                let wants_spilled_payload = match self.payloads {
                    LoadPayloads::All => true,
                    LoadPayloads::BinaryBodies => record.body == Body::Bytes,
                    LoadPayloads::Unspilled => false,
                };
                if wants_spilled_payload {
                    let _ = reader.load_spilled_payload(&mut record);
                }
                return Some(record);
            }
            if self.remaining_blocks.is_empty() {
                return None;
            }
            self.decode_batch(reader, MAX_BATCH_BYTES / cursor_count as u64);
        }
    }

    fn decode_batch(&mut self, reader: &Reader, max_bytes: u64) {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < self.batch_blocks
            && bytes <= max_bytes
            && let Some(position) = self.remaining_blocks.pop()
        {
            bytes += reader.blocks.get(position).map_or(0, |block| block.location.summary.plain_length());
            batch.push(position);
        }
        self.batch_blocks = (self.batch_blocks * BATCH_GROWTH).min(MAX_BATCH_BLOCKS);

        let scan = |&position: &usize| {
            let mut records = reader.scan(position, &self.ids, &*reader.selector, self.payloads);
            if self.direction == ScanDirection::NewestFirst {
                records.reverse();
            }
            records
        };
        let decoded: Vec<Vec<Record>> =
            if batch.len() == 1 { batch.iter().map(scan).collect() } else { batch.par_iter().map(scan).collect() };
        self.decoded = decoded.into_iter().flatten();
    }
}

impl Store {
    /// Finds the record with this id in any session, and returns it with its reader. Returns `None` if there is no such
    /// record, but fails if damage may be hiding it.
    pub fn find(&self, id: RecordId) -> Result<Option<(Reader, Record)>> {
        let mut likeliest_cause = None;
        for reader in self.readers(self.sessions()?, Arc::new(SelectAll)) {
            let reader = match reader {
                Ok(reader) => reader,
                Err(error) => {
                    likeliest_cause = Some(error);
                    continue;
                }
            };
            if let Some(record) = reader.get(id) {
                return Ok(Some((reader, record)));
            }
            if let Err(damage) = reader.ensure_whole()
                && (likeliest_cause.is_none() || reader.summaries().any(|block| block.ids().contains(&id)))
            {
                likeliest_cause = Some(damage.into());
            }
        }
        match likeliest_cause {
            Some(error) => Err(error.context(format!("there is no readable record {id}"))),
            None => Ok(None),
        }
    }
}

impl Reader {
    /// Returns the selected records, oldest first. `raw` is empty unless the body is [`Body::Bytes`].
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.records_within(..)
    }

    /// Returns those of [`Self::records`] that have one of these ids.
    pub fn records_within(&self, ids: impl RangeBounds<RecordId>) -> impl Iterator<Item = Record> {
        self.iterate(to_inclusive(ids), LoadPayloads::BinaryBodies, ScanDirection::OldestFirst)
    }

    /// Returns the records of [`Self::records_within`], newest first.
    pub fn records_reversed(&self, ids: impl RangeBounds<RecordId>) -> impl Iterator<Item = Record> {
        self.iterate(to_inclusive(ids), LoadPayloads::BinaryBodies, ScanDirection::NewestFirst)
    }

    /// Returns the selected records with their `raw`. A payload that is too large to load stays `spilled`: see
    /// [`Self::copy_payload`].
    pub fn records_with_payloads(&self) -> impl Iterator<Item = Record> {
        self.iterate(ALL_IDS, LoadPayloads::All, ScanDirection::OldestFirst)
    }

    /// Returns the selected records as they are stored: a payload in a file of its own is not loaded.
    pub(super) fn records_as_stored(&self) -> impl Iterator<Item = Record> {
        self.iterate(ALL_IDS, LoadPayloads::Unspilled, ScanDirection::OldestFirst)
    }

    /// Returns the record with this id and its `raw`, whether it is selected or not.
    pub fn get(&self, id: RecordId) -> Option<Record> {
        let position = self.blocks.partition_point(|block| block.location.summary.last_id < id);
        let mut record = match self.blocks.get(position) {
            Some(block) if block.location.summary.first_id > id => return None,
            Some(_) => find_by_id(&self.cached_block(position), id)?,
            None => self.complete(find_by_id(&self.tail_records, id)?),
        };
        let _ = self.load_spilled_payload(&mut record);
        Some(record)
    }

    /// Whether this reader's selector matches `record`.
    pub fn selects(&self, record: &Record) -> bool {
        self.selector.matches(record)
    }

    /// Loads a payload from its file, as [`payload_files::load`] does, and reports any damage.
    pub(super) fn load_spilled_payload(&self, record: &mut Record) -> Result<(), DamageKind> {
        let loaded = payload_files::load(&self.session, record);
        if let Err(damage) = &loaded {
            self.report(damage.clone());
        }
        loaded
    }

    /// Returns every record of the block at `position`, and decodes the block only if it is not in the cache.
    fn cached_block(&self, position: usize) -> Arc<Vec<Record>> {
        let mut cache = self.block_cache.lock();
        let records = match cache.iter().position(|(cached, _)| *cached == position) {
            Some(slot) => cache.remove(slot).1,
            None => Arc::new(self.scan(position, &ALL_IDS, &SelectAll, LoadPayloads::All)),
        };
        cache.truncate(MAX_CACHED_BLOCKS - 1);
        cache.insert(0, (position, records.clone()));
        records
    }

    fn iterate(
        &self,
        ids: RangeInclusive<RecordId>,
        payloads: LoadPayloads,
        direction: ScanDirection,
    ) -> impl Iterator<Item = Record> {
        let mut cursor = RecordCursor::new(self, ids, payloads, direction);
        std::iter::from_fn(move || cursor.next(self, 1))
    }

    /// Returns the matches in the block at `position`, or in the tail records if `position` is past the last block.
    /// A block that cannot be read is reported, and has no matches.
    fn scan(
        &self,
        position: usize,
        ids: &RangeInclusive<RecordId>,
        selector: &dyn Selector,
        payloads: LoadPayloads,
    ) -> Vec<Record> {
        let Some(block) = self.blocks.get(position) else { return self.scan_tail_records(ids, selector) };
        match self.scan_block(&block.location, ids, selector, payloads) {
            Ok(matches) => matches,
            Err(error) => {
                self.report(DamageKind::Block { ids: block.location.summary.ids(), cause: error.to_string() });
                Vec::new()
            }
        }
    }

    fn scan_tail_records(&self, ids: &RangeInclusive<RecordId>, selector: &dyn Selector) -> Vec<Record> {
        let mut matches = Vec::new();
        for record in self.tail_records.iter().filter(|record| ids.contains(&record.id)) {
            let record = self.complete(record.clone());
            if selector.matches(&record) {
                matches.push(record);
            }
        }
        matches
    }

    fn scan_block(
        &self,
        location: &BlockLocation,
        ids: &RangeInclusive<RecordId>,
        selector: &dyn Selector,
        payloads: LoadPayloads,
    ) -> Result<Vec<Record>> {
        let mut block = BlockDecoder::new(&self.segment, location);
        let text = block.read_section(Section::Text)?;
        // The block's text is that of each record's first version, so it cannot rule out a revised record.
        let has_revisions = self.amendments.revises_any(location.summary.ids());
        if !has_revisions && !selector.may_match_text(&text) {
            return Ok(Vec::new());
        }

        let mut matches = Vec::new();
        let mut has_lost_payloads = false;
        for entry in block.entries()?.into_iter().filter(|entry| ids.contains(&entry.id)) {
            let is_revised = has_revisions && self.amendments.revises_any(entry.id..=entry.id);
            if !is_revised && !selector.may_match_text(text.get(entry.text.clone()).unwrap_or_default()) {
                continue;
            }

            let mut record = block.decode_record(&entry)?;
            let has_payload = self.amendments.apply(&mut record).unwrap_or_else(|damage| {
                self.report(damage);
                false
            });
            let mut record = self.complete(record);
            if !selector.matches(&record) {
                continue;
            }

            let wants_payload = payloads != LoadPayloads::BinaryBodies || record.body == Body::Bytes;
            if wants_payload && !has_payload {
                if let Ok(payload) = block.read_payload(&entry, &record) {
                    record.raw = payload;
                } else {
                    has_lost_payloads = true;
                    if record.size > 0 && !record.spilled {
                        record.notes.push(payload_files::damaged_payload_note());
                    }
                }
            }
            matches.push(record);
        }

        if has_lost_payloads {
            self.report(DamageKind::Payloads { ids: location.summary.ids() });
        }
        Ok(matches)
    }

    /// Adds what is not stored with a record: its session, mark and comment. A record that marks a gap is reported.
    fn complete(&self, mut record: Record) -> Record {
        if record.marks_gap() {
            self.report(DamageKind::Gap { id: record.id });
        }
        record.session = Some(self.session.name.clone());
        self.marks.apply(&mut record);
        record
    }
}

/// Returns a copy of the record with this id. `records` must be in order of id.
fn find_by_id(records: &[Record], id: RecordId) -> Option<Record> {
    let position = records.binary_search_by_key(&id, |record| record.id).ok()?;
    Some(records[position].clone())
}

fn to_inclusive(ids: impl RangeBounds<RecordId>) -> RangeInclusive<RecordId> {
    let start = match ids.start_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(&id) => id.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match ids.end_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(&id) => id.saturating_sub(1),
        Bound::Unbounded => RecordId::MAX,
    };
    start..=end
}
