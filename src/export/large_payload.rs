//! Streams payloads that are too large for memory from the store to an export, as base64.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use crate::{model::Record, store::Reader};

/// The most that [`chunked_writer`] passes on at a time.
const MAX_CHUNK_BYTES: usize = 1 << 20;

/// A payload that is still in the store.
pub(super) struct LargePayload {
    reader: Arc<Reader>,
    /// The record with its stored id, before the export renumbers it.
    record: Record,
}

impl LargePayload {
    pub(super) fn new(reader: Arc<Reader>, record: Record) -> Self {
        Self { reader, record }
    }

    pub(super) fn write_base64(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = Base64Writer { out, unencoded: Vec::new() };
        let with_record_id = |error| io::Error::other(format!("the payload of record {}: {error:#}", self.record.id));
        self.reader.copy_payload(&self.record, &mut encoder).map_err(with_record_id)?;
        encoder.encode(encoder.unencoded.len())
    }
}

/// Encodes what is written to it, in groups of three bytes so that no padding comes before the end.
struct Base64Writer<'a> {
    out: &'a mut dyn Write,
    unencoded: Vec<u8>,
}

impl Base64Writer<'_> {
    /// Encodes and writes the first `length` of the bytes that are waiting.
    fn encode(&mut self, length: usize) -> io::Result<()> {
        let base64 = base64_simd::STANDARD.encode_to_string(self.unencoded.drain(..length));
        self.out.write_all(base64.as_bytes())
    }
}

impl Write for Base64Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unencoded.extend_from_slice(bytes);
        self.encode(self.unencoded.len() / 3 * 3)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Returns a writer that passes its bytes to `append`, joining small writes and splitting large ones.
pub(super) fn chunked_writer(append: impl FnMut(&[u8]) -> io::Result<()>) -> impl Write {
    BufWriter::new(CallbackWriter(append))
}

struct CallbackWriter<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for CallbackWriter<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(MAX_CHUNK_BYTES)];
        (self.0)(chunk)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
