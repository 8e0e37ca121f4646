//! Decodes the records of one block, and reads only the sections that they need.

use std::{
    cell::RefCell,
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use bytestring::ByteString;
use parking_lot::Mutex;

use super::{
    block::{BlockLocation, PayloadLayout, RecordLayout, SECTION_COUNT, Section},
    bloom::BloomBuilder,
    stored_record,
};
use crate::model::{Body, Json, Record, RecordId};

/// The error for a block whose record layouts point past the end of a section.
const OVERRUN: &str = "its slots overrun it";

/// Where the parts of one record are in a block, before the record is decoded.
pub(super) struct BlockEntry {
    pub(super) id: RecordId,
    /// The record's lines in the `Text` section.
    pub(super) text: Range<usize>,
    /// The stored record, without its body and payload.
    meta: Bytes,
    body_length: usize,
    /// `None` if the payload equals the body's text.
    payload: Option<(Section, Range<usize>)>,
}

/// Reads one block of a segment. Each section is read and decompressed when it is first needed.
pub(super) struct BlockDecoder<'a> {
    segment: &'a Mutex<File>,
    location: &'a BlockLocation,
    sections: [Option<Bytes>; SECTION_COUNT],
}

impl<'a> BlockDecoder<'a> {
    pub(super) fn new(segment: &'a Mutex<File>, location: &'a BlockLocation) -> Self {
        Self { segment, location, sections: Default::default() }
    }

    /// Returns the decompressed bytes of a section. Fails if the section is damaged.
    pub(super) fn read_section(&mut self, section: Section) -> Result<Bytes> {
        thread_local!(static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());

        if let Some(plain) = &self.sections[section as usize] {
            return Ok(plain.clone());
        }
        let headers = &self.location.summary.sections;
        let header = headers[section as usize];
        let bytes_before: u64 = headers[..section as usize].iter().map(|header| u64::from(header.stored_length)).sum();

        let mut bytes = Vec::with_capacity(header.stored_length as usize);
        {
            let mut segment = self.segment.lock();
            segment.seek(SeekFrom::Start(self.location.offset + bytes_before))?;
            (&*segment).take(header.stored_length.into()).read_to_end(&mut bytes)?;
        }
        ensure!(crc32fast::hash(&bytes) == header.checksum, "its checksum is wrong");

        if header.stored_length != header.plain_length {
            let capacity = header.plain_length as usize;
            bytes = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&bytes, capacity))?;
        }
        Ok(self.sections[section as usize].insert(bytes.into()).clone())
    }

    /// Lists where each record of the block is, in order of id.
    pub(super) fn entries(&mut self) -> Result<Vec<BlockEntry>> {
        let meta = self.read_section(Section::Meta)?;
        let mut stored_records = &meta[..];
        let layouts: Vec<RecordLayout> = rmp_serde::from_read(&mut stored_records)?;

        let mut used = [0; SECTION_COUNT];
        let mut next_range = |section: Section, length: u32| {
            let start = used[section as usize];
            used[section as usize] += length as usize;
            start..start + length as usize
        };

        let mut entries = Vec::with_capacity(layouts.len());
        let mut id = 0;
        for layout in layouts {
            id += layout.id_step;
            let payload = match layout.payload {
                PayloadLayout::Raw(length) => Some((Section::Raw, next_range(Section::Raw, length))),
                PayloadLayout::Opaque(length) => Some((Section::Opaque, next_range(Section::Opaque, length))),
                PayloadLayout::Body => None,
            };
            let stored_record = stored_records.get(next_range(Section::Meta, layout.meta_length)).context(OVERRUN)?;
            entries.push(BlockEntry {
                id,
                text: next_range(Section::Text, layout.text_length),
                meta: meta.slice_ref(stored_record),
                body_length: layout.body_length as usize,
                payload,
            });
        }
        Ok(entries)
    }

    /// Decodes a record with its body, but without its payload.
    pub(super) fn decode_record(&mut self, entry: &BlockEntry) -> Result<Record> {
        let mut record = stored_record::decode(&entry.meta)?;
        if entry.body_length > 0 {
            let line_end = entry.text.end - 1;
            // The body is copied, or one match would keep its whole block in memory.
            let body = Bytes::copy_from_slice(&self.slice(Section::Text, line_end - entry.body_length..line_end)?);
            record.body = Body::Json(Json::from_compact_unchecked(ByteString::try_from(body)?));
        }
        Ok(record)
    }

    /// Returns the payload of the `record` that was decoded from `entry`.
    pub(super) fn read_payload(&mut self, entry: &BlockEntry, record: &Record) -> Result<Bytes> {
        match &entry.payload {
            Some((section, range)) => self.slice(*section, range.clone()),
            None => Ok(record.body.json().map(|json| json.as_bytes().clone()).unwrap_or_default()),
        }
    }

    /// Builds the same Bloom filter that the block got when it was encoded.
    pub(super) fn rebuild_bloom_filter(&mut self, bloom: &mut BloomBuilder) -> Result<Vec<u8>> {
        for entry in self.entries()? {
            bloom.add_text(&self.slice(Section::Text, entry.text)?);
            bloom.add_record_tags(&stored_record::decode(&entry.meta)?);
        }
        Ok(bloom.take_filter())
    }

    fn slice(&mut self, section: Section, range: Range<usize>) -> Result<Bytes> {
        let bytes = self.read_section(section)?;
        Ok(bytes.slice_ref(bytes.get(range).context(OVERRUN)?))
    }
}
