//! The disk format of a block of records: a frame with its summary, and then four sections that are read separately.
//!
//! A search reads only the `Text` section until something in it matches, and never reads ciphertext. These types are
//! stored as MessagePack: fields by position, and variants by name.

use std::{collections::BTreeSet, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::stored_record::stored_time;
use crate::model::{Record, RecordId, Time};

/// The most hosts that a block's summary lists.
const MAX_LISTED_HOSTS: usize = 16;

pub(super) const SECTION_COUNT: usize = 4;

/// The parts of a block, in their order on disk.
#[derive(Clone, Copy)]
pub(super) enum Section {
    /// Each record's name, URL and body, a line each.
    Text,
    /// A list of [`RecordLayout`]s, and then each record without its body and payload.
    Meta,
    /// The payloads that are worth compressing.
    Raw,
    /// The payloads that are encrypted or compressed already. This section is never compressed.
    Opaque,
}

/// What is known of a block without reading its sections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BlockSummary {
    pub(super) first_id: RecordId,
    pub(super) last_id: RecordId,
    #[serde(with = "stored_time")]
    pub(super) earliest: Time,
    #[serde(with = "stored_time")]
    pub(super) latest: Time,
    pub(super) record_count: u64,
    pub(super) hosts: Vec<String>,
    pub(super) sections: [SectionHeader; SECTION_COUNT],
}

impl BlockSummary {
    /// The bytes that the block's sections take on disk.
    pub(super) fn stored_length(&self) -> u64 {
        self.sections.iter().map(|section| u64::from(section.stored_length)).sum()
    }

    /// The bytes that the block's sections take once decompressed.
    pub(super) fn plain_length(&self) -> u64 {
        self.sections.iter().map(|section| u64::from(section.plain_length)).sum()
    }

    pub(super) fn ids(&self) -> RangeInclusive<RecordId> {
        self.first_id..=self.last_id
    }
}

/// The lengths and the checksum of one section of a block.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct SectionHeader {
    /// The length on disk. It equals `plain_length` if the section is not compressed.
    pub(super) stored_length: u32,
    pub(super) plain_length: u32,
    /// The CRC-32 of the stored bytes.
    pub(super) checksum: u32,
}

/// A block's summary, and the offset in the segment at which its sections start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BlockLocation {
    pub(super) offset: u64,
    pub(super) summary: BlockSummary,
}

/// How many bytes of each section of a block belong to one record.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordLayout {
    /// This record's id minus that of the record before it.
    pub(super) id_step: u64,
    pub(super) meta_length: u32,
    pub(super) text_length: u32,
    /// The length of the body, which is the last line of the record's text.
    pub(super) body_length: u32,
    pub(super) payload: PayloadLayout,
}

/// Which section of a block holds a record's payload, and how long the payload is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum PayloadLayout {
    Raw(u32),
    Opaque(u32),
    /// The payload equals the body's text, and is not stored again.
    Body,
}

/// Returns the first few of the hosts of `records`, in alphabetical order.
pub(super) fn list_hosts(records: &[Record]) -> Vec<String> {
    let mut hosts = BTreeSet::new();
    for run in records.chunk_by(|one, next| one.host == next.host) {
        if !run[0].host.is_empty() {
            hosts.insert(run[0].host.as_str());
        }
    }
    hosts.into_iter().take(MAX_LISTED_HOSTS).map(String::from).collect()
}
