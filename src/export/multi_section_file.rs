//! Writes one file whose parts all grow at the same time, by keeping the later parts in a scratch file until those
//! before them are closed.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
};

/// How much is buffered for all parts together before it goes to the scratch file.
const MAX_BUFFERED_BYTES: usize = 2 << 20;

pub(super) struct Spool {
    /// The output. The first of `parts` is written straight to it.
    out: BufWriter<File>,
    scratch: File,
    scratch_length: u64,
    /// The parts from the first one that is still open.
    parts: VecDeque<SpoolPart>,
    /// The index of the first of `parts`.
    first_open: usize,
    /// The indexes of the parts that have been buffered into since the last move to the scratch file.
    buffered_parts: Vec<usize>,
    buffered_bytes: usize,
}

#[derive(Default)]
struct SpoolPart {
    /// Where the part's earlier bytes are in the scratch file.
    scratch_ranges: Vec<Range<u64>>,
    /// The part's latest bytes.
    buffer: Vec<u8>,
    is_closed: bool,
}

impl Spool {
    /// The index of the part that a new spool has.
    pub(super) const FIRST_PART: usize = 0;

    pub(super) fn new(out: BufWriter<File>, scratch: File) -> Self {
        let parts = VecDeque::from([SpoolPart::default()]);
        Self {
            out,
            scratch,
            scratch_length: 0,
            parts,
            first_open: Self::FIRST_PART,
            buffered_parts: Vec::new(),
            buffered_bytes: 0,
        }
    }

    /// Adds an empty part after all the others, and returns its index.
    pub(super) fn add_part(&mut self) -> usize {
        self.parts.push_back(SpoolPart::default());
        self.first_open + self.parts.len() - 1
    }

    /// Promises that nothing more is appended to a part, which must not be the last. That lets the parts after it go
    /// straight to the output, and not by way of the scratch file.
    pub(super) fn close_part(&mut self, part: usize) -> io::Result<()> {
        self.parts[part - self.first_open].is_closed = true;
        while self.parts[0].is_closed {
            self.open_next_part()?;
        }
        Ok(())
    }

    /// Makes the second part the first, and writes what it holds so far to the output.
    fn open_next_part(&mut self) -> io::Result<()> {
        self.parts.pop_front();
        self.first_open += 1;
        let part = &mut self.parts[0];
        for range in part.scratch_ranges.drain(..) {
            self.scratch.seek(SeekFrom::Start(range.start))?;
            io::copy(&mut (&self.scratch).take(range.end - range.start), &mut self.out)?;
        }
        self.buffered_bytes -= part.buffer.len();
        self.out.write_all(&std::mem::take(&mut part.buffer))
    }

    pub(super) fn append(&mut self, part: usize, bytes: &[u8]) -> io::Result<()> {
        if part == self.first_open {
            return self.out.write_all(bytes);
        }

        let buffer = &mut self.parts[part - self.first_open].buffer;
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
        self.scratch.seek(SeekFrom::Start(self.scratch_length))?;
        for index in self.buffered_parts.drain(..).filter(|&index| index > self.first_open) {
            let part = &mut self.parts[index - self.first_open];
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
        while self.parts.len() > 1 {
            self.open_next_part()?;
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
        let parts = [Spool::FIRST_PART, spool.add_part(), spool.add_part(), spool.add_part(), spool.add_part()];
        let mut expected = [const { Vec::new() }; 5];
        let mut open = vec![0, 1, 2, 3, 4];
        for turn in 0..90_u8 {
            // The second part is closed before the first.
            if turn == 30 || turn == 50 {
                spool.close_part(parts[open.remove(usize::from(turn == 30))]).unwrap();
            }
            let part = open[usize::from(turn) % open.len()];
            let bytes = vec![turn; MAX_BUFFERED_BYTES / 9];
            spool.append(parts[part], &bytes).unwrap();
            expected[part].extend(bytes);
        }
        spool.finish().unwrap();
        assert!(std::fs::read(out).unwrap() == expected.concat());
    }
}
