//! Getting records out of a session: past the index, then a look at the text, then the real test.

use std::{
    ops::{Bound, RangeBounds, RangeInclusive},
    sync::Arc,
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    DamageKind, IndexQuery, Reader,
    block::{Block, Section},
    payload_files,
};
use crate::model::{Body, Record, RecordId};

/// How many inflated bytes of blocks are decoded at once, side by side.
const BATCH: u64 = 6 << 20;

/// How many blocks [`Reader::get`] keeps decoded.
const RECENT: usize = 4;

/// Chooses records. The first two methods only save work: they may say yes too often, never no.
pub trait Selector: Send + Sync {
    fn index_query(&self) -> IndexQuery {
        IndexQuery::Anything
    }

    /// `text` is the name, URL and body of one or more records, a line each.
    fn may_match_text(&self, _text: &[u8]) -> bool {
        true
    }

    /// The record has no `raw` yet.
    fn matches(&self, record: &Record) -> bool;
}

pub struct SelectAll;

impl Selector for SelectAll {
    fn matches(&self, _record: &Record) -> bool {
        true
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Payloads {
    All,
    /// Only where the payload is the body.
    Bodies,
    /// All but those in files of their own.
    Inline,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// A position among a reader's selected records. It holds until the reader is refreshed.
pub(super) struct Cursor {
    ids: RangeInclusive<RecordId>,
    payloads: Payloads,
    direction: Direction,
    /// The blocks that are left to decode, the next one last.
    parts: Vec<usize>,
    /// How many blocks the next batch may have. The first are small, for a caller that wants only a few records.
    batch_blocks: usize,
    decoded: std::iter::Flatten<std::vec::IntoIter<Vec<Record>>>,
}

impl Cursor {
    pub(super) fn new(
        reader: &Reader,
        ids: impl RangeBounds<RecordId>,
        payloads: Payloads,
        direction: Direction,
    ) -> Self {
        let ids = inclusive(ids);
        let from = reader.blocks.partition_point(|(place, _)| place.summary.last < *ids.start());
        let to = reader.blocks.partition_point(|(place, _)| place.summary.first <= *ids.end());
        let is_candidate = |&block: &usize| {
            let (place, may_match) = &reader.blocks[block];
            *may_match || reader.late.revises_any(place.summary.first..=place.summary.last)
        };
        // The open records count as one more block.
        let mut parts: Vec<usize> = (from..to).filter(is_candidate).chain([reader.blocks.len()]).collect();
        if direction == Direction::Forward {
            parts.reverse();
        }
        Self { ids, payloads, direction, parts, batch_blocks: 1, decoded: Vec::new().into_iter().flatten() }
    }

    /// `cursors` is how many cursors share [`BATCH`].
    pub(super) fn next(&mut self, reader: &Reader, cursors: usize) -> Option<Record> {
        loop {
            if let Some(mut record) = self.decoded.next() {
                let wants_file = match self.payloads {
                    Payloads::All => true,
                    Payloads::Bodies => record.body == Body::Bytes,
                    Payloads::Inline => false,
                };
                if wants_file {
                    let _ = reader.load_body(&mut record);
                }
                return Some(record);
            }
            if self.parts.is_empty() {
                return None;
            }
            self.decode_batch(reader, BATCH / cursors as u64);
        }
    }

    fn decode_batch(&mut self, reader: &Reader, most_bytes: u64) {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < self.batch_blocks
            && bytes <= most_bytes
            && let Some(part) = self.parts.pop()
        {
            bytes += reader.blocks.get(part).map_or(0, |(place, _)| place.summary.plain_length());
            batch.push(part);
        }
        self.batch_blocks = (self.batch_blocks * 4).min(32);
        let scan = |&part: &usize| {
            let mut records = reader.scan(part, &self.ids, &*reader.selector, self.payloads);
            if self.direction == Direction::Backward {
                records.reverse();
            }
            records
        };
        let decoded: Vec<Vec<Record>> =
            if batch.len() == 1 { batch.iter().map(scan).collect() } else { batch.par_iter().map(scan).collect() };
        self.decoded = decoded.into_iter().flatten();
    }
}

impl Reader {
    /// The selected records, oldest first. `raw` is empty unless the body is [`Body::Bytes`].
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.records_within(..)
    }

    pub fn records_within(&self, ids: impl RangeBounds<RecordId>) -> impl Iterator<Item = Record> {
        self.walk(inclusive(ids), Payloads::Bodies, Direction::Forward)
    }

    /// As [`Self::records_within`], newest first.
    pub fn records_reversed(&self, ids: impl RangeBounds<RecordId>) -> impl Iterator<Item = Record> {
        self.walk(inclusive(ids), Payloads::Bodies, Direction::Backward)
    }

    /// The selected records with their `raw`, but for those that stay `spilled`: see [`Self::copy_raw`].
    pub fn records_with_payloads(&self) -> impl Iterator<Item = Record> {
        self.walk(0..=RecordId::MAX, Payloads::All, Direction::Forward)
    }

    /// The selected records as they are stored: a payload in a file of its own is not loaded.
    pub(super) fn stored_records(&self) -> impl Iterator<Item = Record> {
        self.walk(0..=RecordId::MAX, Payloads::Inline, Direction::Forward)
    }

    /// Loads a payload from its file, as [`bodies::load`] does, and reports any damage.
    pub(super) fn load_body(&self, record: &mut Record) -> Result<(), DamageKind> {
        payload_files::load(&self.session, record).inspect_err(|damage| self.report(damage.clone()))
    }

    /// One record with its `raw`, whether it is selected or not.
    pub fn get(&self, id: RecordId) -> Option<Record> {
        let find =
            |records: &[Record]| Some(records[records.binary_search_by_key(&id, |record| record.id).ok()?].clone());
        let block = self.blocks.partition_point(|(place, _)| place.summary.last < id);
        let mut record = match self.blocks.get(block) {
            Some((place, _)) if place.summary.first > id => return None,
            Some(_) => find(&self.decoded(block))?,
            None => self.adopt(find(&self.open)?),
        };
        let _ = self.load_body(&mut record);
        Some(record)
    }

    pub fn selects(&self, record: &Record) -> bool {
        self.selector.matches(record)
    }

    fn decoded(&self, block: usize) -> Arc<Vec<Record>> {
        let mut recent = self.recent.lock();
        let entry = match recent.iter().position(|(known, _)| *known == block) {
            Some(position) => recent.remove(position),
            None => (block, self.scan(block, &(0..=RecordId::MAX), &SelectAll, Payloads::All).into()),
        };
        recent.truncate(RECENT - 1);
        recent.insert(0, entry);
        recent[0].1.clone()
    }

    fn walk(
        &self,
        ids: RangeInclusive<RecordId>,
        payloads: Payloads,
        direction: Direction,
    ) -> impl Iterator<Item = Record> {
        let mut cursor = Cursor::new(self, ids, payloads, direction);
        std::iter::from_fn(move || cursor.next(self, 1))
    }

    fn scan(
        &self,
        part: usize,
        ids: &RangeInclusive<RecordId>,
        selector: &dyn Selector,
        payloads: Payloads,
    ) -> Vec<Record> {
        let Some((place, _)) = self.blocks.get(part) else {
            let open = self.open.iter().filter(|record| ids.contains(&record.id));
            return open.map(|record| self.adopt(record.clone())).filter(|record| selector.matches(record)).collect();
        };
        let (first, last) = (place.summary.first, place.summary.last);
        let mut block = Block::new(&self.file, place);
        let mut scan = || -> Result<Vec<Record>> {
            let (text, has_revisions) = (block.section(Section::Text)?, self.late.revises_any(first..=last));
            let mut found = Vec::new();
            if !has_revisions && !selector.may_match_text(&text) {
                return Ok(found);
            }
            let mut payloads_lost = false;
            for entry in block.entries()?.into_iter().filter(|entry| ids.contains(&entry.id)) {
                let is_revised = has_revisions && self.late.revises_any(entry.id..=entry.id);
                if !is_revised && !selector.may_match_text(text.get(entry.text.clone()).unwrap_or_default()) {
                    continue;
                }
                let mut record = block.record(&entry)?;
                let has_payload = self.late.apply(&mut record).unwrap_or_else(|damage| {
                    self.report(damage);
                    false
                });
                let mut record = self.adopt(record);
                if !selector.matches(&record) {
                    continue;
                }
                if !has_payload && (payloads != Payloads::Bodies || record.body == Body::Bytes) {
                    match block.payload(&entry, &record) {
                        Ok(payload) => record.raw = payload,
                        Err(_) => {
                            payloads_lost = true;
                            if record.size > 0 && !record.spilled {
                                record.notes.push(payload_files::damaged_note());
                            }
                        }
                    }
                }
                found.push(record);
            }
            if payloads_lost {
                self.report(DamageKind::Payloads { ids: first..=last });
            }
            Ok(found)
        };
        scan().unwrap_or_else(|error| {
            self.report(DamageKind::Block { ids: first..=last, cause: error.to_string() });
            Vec::new()
        })
    }

    /// Adds what is not stored with a record.
    fn adopt(&self, mut record: Record) -> Record {
        if record.marks_gap() {
            self.report(DamageKind::Gap { id: record.id });
        }
        record.session = Some(self.session.name.clone());
        self.marks.apply(&mut record);
        record
    }
}

fn inclusive(ids: impl RangeBounds<RecordId>) -> RangeInclusive<RecordId> {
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
