//! Getting records out of a session: past the index, then a look at the text, then the real test.

use std::{
    ops::{Bound, RangeBounds, RangeInclusive},
    sync::Arc,
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Need, Reader,
    block::{Block, Section},
    bodies,
};
use crate::model::{Body, Id, Record};

/// How many inflated bytes of blocks are decoded at once, side by side.
const BATCH: u64 = 6 << 20;

/// How many blocks [`Reader::get`] keeps decoded.
const RECENT: usize = 4;

/// Chooses records. The first two methods only save work: they may say yes too often, never no.
pub trait Selector: Send + Sync {
    fn need(&self) -> Need {
        Need::Anything
    }

    /// `text` is the name, URL and body of one or more records, a line each.
    fn may_match_text(&self, _text: &[u8]) -> bool {
        true
    }

    /// The record has no `raw` yet.
    fn matches(&self, record: &Record) -> bool;
}

pub struct Everything;

impl Selector for Everything {
    fn matches(&self, _record: &Record) -> bool {
        true
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Payloads {
    All,
    /// Only where the payload is the body.
    Bodies,
}

impl Reader {
    /// The selected records, oldest first. `raw` is empty unless the body is [`Body::Bytes`].
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.records_within(..)
    }

    pub fn records_within(&self, ids: impl RangeBounds<Id>) -> impl Iterator<Item = Record> {
        self.walk(inclusive(ids), Payloads::Bodies, false)
    }

    /// As [`Self::records_within`], newest first.
    pub fn records_back(&self, ids: impl RangeBounds<Id>) -> impl Iterator<Item = Record> {
        self.walk(inclusive(ids), Payloads::Bodies, true)
    }

    /// The selected records with their `raw`, but for those that stay `spilled`: see [`Self::copy_raw`].
    pub fn whole_records(&self) -> impl Iterator<Item = Record> {
        self.walk(0..=Id::MAX, Payloads::All, false)
    }

    /// One record with its `raw`, whether it is selected or not.
    pub fn get(&self, id: Id) -> Option<Record> {
        let find =
            |records: &[Record]| Some(records[records.binary_search_by_key(&id, |record| record.id).ok()?].clone());
        let block = self.blocks.partition_point(|(place, _)| place.summary.last < id);
        let mut record = match self.blocks.get(block) {
            Some((place, _)) if place.summary.first > id => return None,
            Some(_) => find(&self.decoded(block))?,
            None => self.adopt(find(&self.open)?),
        };
        bodies::load(&self.session, &mut record);
        Some(record)
    }

    pub fn selects(&self, record: &Record) -> bool {
        self.selector.matches(record)
    }

    fn decoded(&self, block: usize) -> Arc<Vec<Record>> {
        let mut recent = self.recent.lock();
        let entry = match recent.iter().position(|(known, _)| *known == block) {
            Some(position) => recent.remove(position),
            None => (block, self.scan(block, &(0..=Id::MAX), &Everything, Payloads::All).into()),
        };
        recent.truncate(RECENT - 1);
        recent.insert(0, entry);
        recent[0].1.clone()
    }

    fn walk(&self, ids: RangeInclusive<Id>, payloads: Payloads, backwards: bool) -> impl Iterator<Item = Record> {
        let from = self.blocks.partition_point(|(place, _)| place.summary.last < *ids.start());
        let to = self.blocks.partition_point(|(place, _)| place.summary.first <= *ids.end());
        let is_candidate = |&block: &usize| {
            let (place, may_match) = &self.blocks[block];
            *may_match || self.late.revises_any(place.summary.first..=place.summary.last)
        };
        // The open records count as one more block.
        let mut parts: Vec<usize> = (from..to).filter(is_candidate).chain([self.blocks.len()]).collect();
        if !backwards {
            parts.reverse();
        }
        // The first batches are small, for a caller that wants only a few records.
        let mut most = 1;
        let batches = std::iter::from_fn(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < most
                && bytes < BATCH
                && let Some(part) = parts.pop()
            {
                bytes += self.blocks.get(part).map_or(0, |(place, _)| place.summary.plain_length());
                batch.push(part);
            }
            most = (most * 4).min(32);
            let scan = |&part: &usize| self.scan(part, &ids, &*self.selector, payloads);
            match batch.len() {
                0 => None,
                1 => Some(batch.iter().map(scan).collect()),
                _ => Some(batch.par_iter().map(scan).collect::<Vec<_>>()),
            }
        });
        let in_order = batches.flatten().flat_map(move |mut records| {
            if backwards {
                records.reverse();
            }
            records
        });
        in_order.map(move |mut record| {
            if payloads == Payloads::All || record.body == Body::Bytes {
                bodies::load(&self.session, &mut record);
            }
            record
        })
    }

    fn scan(&self, part: usize, ids: &RangeInclusive<Id>, selector: &dyn Selector, payloads: Payloads) -> Vec<Record> {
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
                let has_payload = self.late.apply(&self.session, &mut record);
                let mut record = self.adopt(record);
                if !selector.matches(&record) {
                    continue;
                }
                if !has_payload && (payloads == Payloads::All || record.body == Body::Bytes) {
                    match block.payload(&entry, &record) {
                        Ok(payload) => record.raw = payload,
                        Err(_) => payloads_lost = true,
                    }
                    record.notes.extend(
                        (record.raw.is_empty() && payloads_lost)
                            .then(|| crate::model::Note::PayloadMissing("the store is damaged".into())),
                    );
                }
                found.push(record);
            }
            if payloads_lost {
                self.report(format!(
                    "the wire bytes of records {first} to {last} are lost; their decoded bodies are whole"
                ));
            }
            Ok(found)
        };
        scan().unwrap_or_else(|error| {
            self.report(format!("the block of records {first} to {last} is lost ({error})"));
            Vec::new()
        })
    }

    /// Adds what is not stored with a record.
    fn adopt(&self, mut record: Record) -> Record {
        record.session = Some(self.session.name.clone());
        self.marks.apply(&mut record);
        record
    }
}

fn inclusive(ids: impl RangeBounds<Id>) -> RangeInclusive<Id> {
    let start = match ids.start_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(&id) => id.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match ids.end_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(&id) => id.saturating_sub(1),
        Bound::Unbounded => Id::MAX,
    };
    start..=end
}
