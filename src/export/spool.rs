//! Writes one file whose parts all grow at the same time, by keeping the later parts in a scratch file until the end.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
};

/// How much is buffered for all parts together before it goes to the scratch file.
const MAX_BUFFERED_BYTES: usize = 2 << 20;

pub(super) struct Spool {
    /// The output. The first part is written straight to it.
    out: BufWriter<File>,
    scratch: File,
    scratch_length: u64,
    parts: Vec<SpoolPart>,
    /// The indexes of the parts whose buffers are not empty.
    buffered_parts: Vec<usize>,
    buffered_bytes: usize,
}

#[derive(Default)]
struct SpoolPart {
    /// Where the part's earlier bytes are in the scratch file.
    scratch_ranges: Vec<Range<u64>>,
    /// The part's latest bytes.
    buffer: Vec<u8>,
}

impl Spool {
    /// The index of the part that a new spool has.
    pub(super) const FIRST_PART: usize = 0;

    pub(super) fn new(out: BufWriter<File>, scratch: File) -> Self {
        let parts = vec![SpoolPart::default()];
        Self { out, scratch, scratch_length: 0, parts, buffered_parts: Vec::new(), buffered_bytes: 0 }
    }

    /// Adds an empty part after all the others, and returns its index.
    pub(super) fn add_part(&mut self) -> usize {
        self.parts.push(SpoolPart::default());
        self.parts.len() - 1
    }

    pub(super) fn append(&mut self, part: usize, bytes: &[u8]) -> io::Result<()> {
        if part == Self::FIRST_PART {
            return self.out.write_all(bytes);
        }

        let buffer = &mut self.parts[part].buffer;
        if buffer.is_empty() {
            self.buffered_parts.push(part);
        }
        buffer.extend_from_slice(bytes);
        self.buffered_bytes += bytes.len();
        if self.buffered_bytes > MAX_BUFFERED_BYTES {
            self.move_buffers_to_scratch()?;
        }
        Ok(())
    }

    fn move_buffers_to_scratch(&mut self) -> io::Result<()> {
        for index in self.buffered_parts.drain(..) {
            let part = &mut self.parts[index];
            let bytes = std::mem::take(&mut part.buffer);
            self.scratch.write_all(&bytes)?;

            let start = self.scratch_length;
            self.scratch_length += bytes.len() as u64;
            part.scratch_ranges.push(start..self.scratch_length);
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    /// Writes the later parts to the output, in order, and flushes it.
    pub(super) fn finish(mut self) -> io::Result<()> {
        for part in self.parts {
            for range in part.scratch_ranges {
                self.scratch.seek(SeekFrom::Start(range.start))?;
                io::copy(&mut (&self.scratch).take(range.end - range.start), &mut self.out)?;
            }
            self.out.write_all(&part.buffer)?;
        }
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_out_whole_and_in_order() {
        let out = tempfile::NamedTempFile::new().unwrap();
        let mut spool = Spool::new(BufWriter::new(out.reopen().unwrap()), tempfile::tempfile().unwrap());
        let parts = [Spool::FIRST_PART, spool.add_part(), spool.add_part()];
        let mut expected = [const { Vec::new() }; 3];
        for turn in 0..40_u8 {
            let part = usize::from(turn % 3);
            let bytes = vec![turn; MAX_BUFFERED_BYTES / 9];
            spool.append(parts[part], &bytes).unwrap();
            expected[part].extend(bytes);
        }
        spool.finish().unwrap();
        assert!(std::fs::read(out).unwrap() == expected.concat());
    }
}
