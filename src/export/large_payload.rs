//! Payloads too large to hold, which go from the store to the output in pieces.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use crate::{model::Record, store::Reader};

pub(super) struct LargePayload {
    pub(super) reader: Arc<Reader>,
    /// As the store knows it.
    pub(super) record: Record,
}

impl LargePayload {
    pub(super) fn write_base64(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = Base64 { out, rest: Vec::new() };
        let named = |error| io::Error::other(format!("the payload of record {}: {error:#}", self.record.id));
        self.reader.copy_payload(&self.record, &mut encoder).map_err(named)?;
        encoder.put(encoder.rest.len())
    }
}

struct Base64<'a> {
    out: &'a mut dyn Write,
    rest: Vec<u8>,
}

impl Base64<'_> {
    fn put(&mut self, length: usize) -> io::Result<()> {
        self.out.write_all(base64_simd::STANDARD.encode_to_string(self.rest.drain(..length)).as_bytes())
    }
}

impl Write for Base64<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.rest.extend_from_slice(bytes);
        self.put(self.rest.len() / 3 * 3).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Hands all that is written to `append`, in pieces of a good size.
pub(super) fn appending(append: impl FnMut(&[u8]) -> io::Result<()>) -> impl Write {
    struct Appending<F>(F);
    impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Appending<F> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let piece = &bytes[..bytes.len().min(1 << 20)];
            (self.0)(piece).map(|()| piece.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    BufWriter::new(Appending(append))
}
