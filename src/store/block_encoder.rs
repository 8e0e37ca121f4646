//! Encodes records as a compressed block, and builds the block's Bloom filter.

use zstd::zstd_safe::{self, CCtx};

use super::{
    block::{self, BlockSummary, PayloadLayout, RecordLayout, SECTION_COUNT, Section, SectionHeader},
    bloom::BloomBuilder,
    checksummed_frames,
    stored_record::StoredRecord,
};
use crate::model::{Json, Record, RecordId};

/// The most memory that a section's buffer keeps from one block to the next.
const MAX_KEPT_BUFFER_BYTES: usize = 2 << 20;

const COMPRESSION_LEVEL: i32 = 1;

/// Encodes blocks, and reuses its buffers from one to the next.
#[derive(Default)]
pub(super) struct BlockEncoder {
    /// The sections before compression.
    buffers: [Vec<u8>; SECTION_COUNT],
    compressor: CCtx<'static>,
    bloom: BloomBuilder,
}

/// A block that is ready to be written.
pub(super) struct EncodedBlock {
    pub(super) summary: BlockSummary,
    /// The frame that goes before the sections.
    pub(super) summary_frame: Vec<u8>,
    pub(super) sections: [Vec<u8>; SECTION_COUNT],
    pub(super) bloom_filter: Vec<u8>,
}

impl BlockEncoder {
    /// Encodes `records`, which must not be empty, as one block.
    pub(super) fn encode(&mut self, records: &[Record]) -> EncodedBlock {
        for buffer in &mut self.buffers {
            buffer.clear();
        }
        let mut layouts = Vec::with_capacity(records.len());
        let mut last_id = 0;
        for record in records {
            layouts.push(self.add_record(record, last_id));
            last_id = record.id;
        }
        let layouts = rmp_serde::to_vec(&layouts).expect("writing to memory cannot fail");
        self.buffers[Section::Meta as usize].splice(..0, layouts);

        let mut headers = [SectionHeader::default(); SECTION_COUNT];
        let sections = std::array::from_fn(|section| {
            let plain_length = self.buffers[section].len() as u32;
            let stored = self.take_section(section);
            let checksum = crc32fast::hash(&stored);
            headers[section] = SectionHeader { stored_length: stored.len() as u32, plain_length, checksum };
            stored
        });

        let times = || records.iter().map(|record| record.time);
        let summary = BlockSummary {
            first_id: records[0].id,
            last_id,
            earliest: times().min().unwrap_or_default(),
            latest: times().max().unwrap_or_default(),
            record_count: records.len() as u64,
            hosts: block::list_hosts(records),
            sections: headers,
        };
        let mut summary_frame = Vec::new();
        checksummed_frames::push_frame(&mut summary_frame, &summary);
        EncodedBlock { summary, summary_frame, sections, bloom_filter: self.bloom.take_filter() }
    }

    /// Appends the parts of a record to the sections, and returns how long each part is.
    fn add_record(&mut self, record: &Record, previous_id: RecordId) -> RecordLayout {
        let [text, meta, raw, opaque] = &mut self.buffers;

        let text_start = text.len();
        let body = record.body.json().map_or("", Json::as_str);
        for line in [&record.name, record.url(), body] {
            text.extend_from_slice(line.as_bytes());
            text.push(b'\n');
        }
        self.bloom.add_record_tags(record);
        self.bloom.add_text(&text[text_start..]);

        let payload = if record.raw == body.as_bytes() {
            PayloadLayout::Body
        } else if record.layers.iter().any(|layer| layer.is_incompressible()) {
            opaque.extend_from_slice(&record.raw);
            PayloadLayout::Opaque(record.raw.len() as u32)
        } else {
            raw.extend_from_slice(&record.raw);
            PayloadLayout::Raw(record.raw.len() as u32)
        };

        let meta_start = meta.len();
        let stored = StoredRecord::from(record).without_content();
        rmp_serde::encode::write(meta, &stored).expect("writing to memory cannot fail");

        RecordLayout {
            id_step: record.id - previous_id,
            meta_length: (meta.len() - meta_start) as u32,
            text_length: (text.len() - text_start) as u32,
            body_length: body.len() as u32,
            payload,
        }
    }

    /// Empties the buffer of a section, and returns the bytes to store for it.
    fn take_section(&mut self, section: usize) -> Vec<u8> {
        let buffer = &mut self.buffers[section];
        if section != Section::Opaque as usize
            && let Some(compressed) = compress(&mut self.compressor, buffer)
        {
            buffer.clear();
            buffer.shrink_to(MAX_KEPT_BUFFER_BYTES);
            return compressed;
        }
        std::mem::take(buffer)
    }
}

/// Compresses `plain` with zstd. Returns `None` if that does not make it smaller.
fn compress(context: &mut CCtx, plain: &[u8]) -> Option<Vec<u8>> {
    let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    let length = context.compress(&mut compressed, plain, COMPRESSION_LEVEL).ok()?;
    if length < plain.len() { Some(compressed) } else { None }
}
