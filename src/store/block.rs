//! A block: a frame that describes it, then four sections that are read apart.
//!
//! A search reads only `Text` until something in it matches, and never reads ciphertext.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use bytestring::ByteString;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{
    self, CCtx, CParameter, InBuffer, OutBuffer, ResetDirective,
    zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush},
};

use super::{
    YieldTimer,
    bloom::Sieve,
    frames,
    stored_record::{self, StoredRecord, stored_time},
};
use crate::model::{Body, Json, Record, RecordId, Time};

/// How many of its hosts a block lists.
const HOSTS: usize = 16;

/// How much is compressed before [`Manners`] may give way.
const PIECE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) enum Section {
    /// Each record's name, URL and body, a line each.
    Text,
    /// The slots, then each record without its body and payload.
    Meta,
    Raw,
    /// Payloads that are encrypted or compressed already, stored as they are.
    Opaque,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) first: RecordId,
    pub(super) last: RecordId,
    #[serde(with = "stored_time")]
    pub(super) earliest: Time,
    #[serde(with = "stored_time")]
    pub(super) latest: Time,
    pub(super) records: u64,
    pub(super) hosts: Vec<String>,
    sections: [Extent; 4],
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Extent {
    /// Equal to `plain` where it is not compressed.
    stored: u32,
    plain: u32,
    crc: u32,
}

/// A block, and where its sections start in the segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) summary: Summary,
}

/// How much of each section is one record's.
#[derive(Serialize, Deserialize)]
struct Slot {
    /// From the record before.
    id_step: u64,
    meta: u32,
    text: u32,
    body: u32,
    payload: Payload,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Payload {
    Raw(u32),
    Opaque(u32),
    /// It is the body's very text.
    Body,
}

/// Keeps its buffers from block to block.
#[derive(Default)]
pub(super) struct Encoder {
    plain: [Vec<u8>; 4],
    compressor: CCtx<'static>,
    sieve: Sieve,
}

pub(super) struct Encoded {
    pub(super) summary: Summary,
    pub(super) head: Vec<u8>,
    pub(super) sections: [Vec<u8>; 4],
    pub(super) filter: Vec<u8>,
}

impl Encoder {
    /// `records` must not be empty, and are left as they were.
    pub(super) fn encode(&mut self, records: &[Record], manners: &mut YieldTimer) -> Encoded {
        self.plain.iter_mut().for_each(Vec::clear);
        let (mut slots, mut previous) = (Vec::with_capacity(records.len()), 0);
        for record in records {
            slots.push(self.add(record, previous));
            previous = record.id;
            manners.yield_if_due();
        }
        let table = rmp_serde::to_vec(&slots).expect("writing to memory cannot fail");
        self.plain[Section::Meta as usize].splice(..0, table);

        let mut extents = [Extent::default(); 4];
        let sections = std::array::from_fn(|section| {
            let plain = &mut self.plain[section];
            let packed = (section != Section::Opaque as usize).then(|| compress(&mut self.compressor, plain, manners));
            let length = plain.len() as u32;
            let stored = packed.flatten().unwrap_or_else(|| std::mem::take(plain));
            plain.clear();
            plain.shrink_to(2 << 20);
            extents[section] = Extent { stored: stored.len() as u32, plain: length, crc: crc32fast::hash(&stored) };
            stored
        });
        let times = || records.iter().map(|record| record.time);
        let summary = Summary {
            first: records[0].id,
            last: previous,
            earliest: times().min().unwrap_or_default(),
            latest: times().max().unwrap_or_default(),
            records: records.len() as u64,
            hosts: hosts(records),
            sections: extents,
        };
        let mut head = Vec::new();
        frames::push(&mut head, &summary);
        Encoded { summary, head, sections, filter: self.sieve.take() }
    }

    fn add(&mut self, record: &Record, previous: RecordId) -> Slot {
        self.sieve.tags(record);
        let [text, meta, raw, opaque] = &mut self.plain;
        let (text_start, meta_start) = (text.len(), meta.len());
        let body = record.body.json().map_or("", Json::as_str);
        for line in [&record.name, record.url(), body] {
            text.extend_from_slice(line.as_bytes());
            text.push(b'\n');
        }
        self.sieve.text(&text[text_start..]);
        let payload = if record.raw == body.as_bytes() {
            Payload::Body
        } else if record.layers.iter().any(|layer| layer.is_incompressible()) {
            opaque.extend_from_slice(&record.raw);
            Payload::Opaque(record.raw.len() as u32)
        } else {
            raw.extend_from_slice(&record.raw);
            Payload::Raw(record.raw.len() as u32)
        };
        let body = body.len() as u32;
        rmp_serde::encode::write(meta, &StoredRecord::from(record).without_content())
            .expect("writing to memory cannot fail");
        Slot {
            id_step: record.id - previous,
            meta: (meta.len() - meta_start) as u32,
            text: (text.len() - text_start) as u32,
            body,
            payload,
        }
    }
}

/// `None` if that does not make it smaller.
fn compress(context: &mut CCtx, plain: &[u8], manners: &mut YieldTimer) -> Option<Vec<u8>> {
    context.reset(ResetDirective::SessionOnly).ok()?;
    context.set_parameter(CParameter::CompressionLevel(1)).ok()?;
    context.set_pledged_src_size(Some(plain.len() as u64)).ok()?;
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    let mut out = OutBuffer::around(&mut packed);
    let mut pieces = plain.chunks(if manners.are_on() { PIECE } else { usize::MAX }).peekable();
    while let Some(piece) = pieces.next() {
        let then = if pieces.peek().is_some() { ZSTD_e_flush } else { ZSTD_e_end };
        context.compress_stream2(&mut out, &mut InBuffer::around(piece), then).ok().filter(|&left| left == 0)?;
        manners.yield_if_due();
    }
    (packed.len() < plain.len()).then_some(packed)
}

pub(super) fn hosts(records: &[Record]) -> Vec<String> {
    let hosts: BTreeSet<&str> =
        records.chunk_by(|one, next| one.host == next.host).map(|run| run[0].host.as_str()).collect();
    hosts.into_iter().filter(|host| !host.is_empty()).take(HOSTS).map(Into::into).collect()
}

impl Summary {
    pub(super) fn stored_length(&self) -> u64 {
        self.sections.iter().map(|extent| u64::from(extent.stored)).sum()
    }

    pub(super) fn plain_length(&self) -> u64 {
        self.sections.iter().map(|extent| u64::from(extent.plain)).sum()
    }
}

/// One record of a block, before it is decoded.
pub(super) struct Entry {
    pub(super) id: RecordId,
    pub(super) text: Range<usize>,
    meta: Bytes,
    body: usize,
    /// `None` where the payload is the body's text.
    payload: Option<(Section, Range<usize>)>,
}

/// Reads a block's sections as they turn out to be needed.
pub(super) struct Block<'a> {
    file: &'a Mutex<File>,
    place: &'a Place,
    sections: [Option<Bytes>; 4],
}

impl<'a> Block<'a> {
    pub(super) fn new(file: &'a Mutex<File>, place: &'a Place) -> Self {
        Self { file, place, sections: Default::default() }
    }

    pub(super) fn section(&mut self, section: Section) -> Result<Bytes> {
        thread_local!(static INFLATER: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
        if let Some(plain) = &self.sections[section as usize] {
            return Ok(plain.clone());
        }
        let (before, rest) = self.place.summary.sections.split_at(section as usize);
        let Extent { stored, plain, crc } = rest[0];
        let mut bytes = Vec::with_capacity(stored as usize);
        {
            let mut file = self.file.lock();
            file.seek(SeekFrom::Start(
                self.place.offset + before.iter().map(|extent| u64::from(extent.stored)).sum::<u64>(),
            ))?;
            (&*file).take(stored.into()).read_to_end(&mut bytes)?;
        }
        ensure!(crc32fast::hash(&bytes) == crc, "its checksum is wrong");
        if stored != plain {
            bytes = INFLATER.with_borrow_mut(|inflater| inflater.decompress(&bytes, plain as usize))?;
        }
        Ok(self.sections[section as usize].insert(bytes.into()).clone())
    }

    pub(super) fn entries(&mut self) -> Result<Vec<Entry>> {
        let meta = self.section(Section::Meta)?;
        let mut rest = &meta[..];
        let slots: Vec<Slot> = rmp_serde::from_read(&mut rest)?;
        let (mut id, mut ends) = (0, [0; 4]);
        let mut next = |section: Section, length: u32| {
            let start = ends[section as usize];
            ends[section as usize] += length as usize;
            start..start + length as usize
        };
        let entry = |slot: Slot| {
            id += slot.id_step;
            let payload = match slot.payload {
                Payload::Raw(length) => Some((Section::Raw, next(Section::Raw, length))),
                Payload::Opaque(length) => Some((Section::Opaque, next(Section::Opaque, length))),
                Payload::Body => None,
            };
            let meta = meta.slice_ref(rest.get(next(Section::Meta, slot.meta))?);
            Some(Entry { id, text: next(Section::Text, slot.text), meta, body: slot.body as usize, payload })
        };
        slots.into_iter().map(entry).collect::<Option<_>>().context("its slots overrun it")
    }

    /// With its body, but not yet its payload.
    pub(super) fn record(&mut self, entry: &Entry) -> Result<Record> {
        let mut record = stored_record::decode(&entry.meta)?;
        if entry.body > 0 {
            let end = entry.text.end - 1;
            // A copy, or one match would keep its whole block in memory.
            let body = Bytes::copy_from_slice(&self.slice(Section::Text, end - entry.body..end)?);
            record.body = Body::Json(Json::from_compact_unchecked(ByteString::try_from(body)?));
        }
        Ok(record)
    }

    pub(super) fn payload(&mut self, entry: &Entry, record: &Record) -> Result<Bytes> {
        match &entry.payload {
            Some((section, range)) => self.slice(*section, range.clone()),
            None => Ok(record.body.json().map(|json| json.as_bytes().clone()).unwrap_or_default()),
        }
    }

    fn slice(&mut self, section: Section, range: Range<usize>) -> Result<Bytes> {
        let bytes = self.section(section)?;
        Ok(bytes.slice_ref(bytes.get(range).context("its slots overrun it")?))
    }

    /// The same filter that [`Encoder::encode`] gave.
    pub(super) fn filter(&mut self, sieve: &mut Sieve) -> Result<Vec<u8>> {
        for entry in self.entries()? {
            sieve.text(&self.slice(Section::Text, entry.text)?);
            sieve.tags(&stored_record::decode(&entry.meta)?);
        }
        Ok(sieve.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_inflates_alike_whether_it_was_compressed_in_pieces_or_whole() {
        let (mut context, mut polite) = (CCtx::default(), YieldTimer::default());
        for length in [PIECE - 1, PIECE, 3 * PIECE + 1] {
            let plain: Vec<u8> = (0..).flat_map(|number| format!("card {number},").into_bytes()).take(length).collect();
            polite.start();
            for manners in [&mut polite, &mut YieldTimer::default()] {
                let packed = compress(&mut context, &plain, manners).unwrap();
                assert_eq!(zstd::bulk::decompress(&packed, length).unwrap(), plain);
            }
        }
        assert_eq!(compress(&mut context, b"short", &mut polite), None);
    }
}
