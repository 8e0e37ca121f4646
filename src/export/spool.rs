//! Parts of one file that grow side by side, kept on disk until they can be joined in order.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
};

/// How much all parts together may hold in memory.
const MAX_BUFFERED_BYTES: usize = 2 << 20;

pub(super) struct Spool {
    /// The first part goes straight here.
    out: BufWriter<File>,
    spare: File,
    spare_length: u64,
    parts: Vec<SpoolPart>,
    /// The parts that hold something in memory, and how much that is.
    unwritten: Vec<usize>,
    held: usize,
}

#[derive(Default)]
struct SpoolPart {
    on_disk: Vec<Range<u64>>,
    rest: Vec<u8>,
}

impl Spool {
    pub(super) const FIRST: usize = 0;

    pub(super) fn new(out: BufWriter<File>, spare: File) -> Self {
        Self { out, spare, spare_length: 0, parts: vec![SpoolPart::default()], unwritten: Vec::new(), held: 0 }
    }

    /// A part after all others so far.
    pub(super) fn add_part(&mut self) -> usize {
        self.parts.push(SpoolPart::default());
        self.parts.len() - 1
    }

    pub(super) fn append(&mut self, part: usize, bytes: &[u8]) -> io::Result<()> {
        if part == Self::FIRST {
            return self.out.write_all(bytes);
        }
        self.unwritten.extend(self.parts[part].rest.is_empty().then_some(part));
        self.parts[part].rest.extend_from_slice(bytes);
        self.held += bytes.len();
        if self.held > MAX_BUFFERED_BYTES {
            for part in self.unwritten.drain(..) {
                let (start, bytes) = (self.spare_length, std::mem::take(&mut self.parts[part].rest));
                self.spare.write_all(&bytes)?;
                self.spare_length += bytes.len() as u64;
                self.parts[part].on_disk.push(start..self.spare_length);
            }
            self.held = 0;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        for part in self.parts {
            for range in part.on_disk {
                self.spare.seek(SeekFrom::Start(range.start))?;
                io::copy(&mut (&self.spare).take(range.end - range.start), &mut self.out)?;
            }
            self.out.write_all(&part.rest)?;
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
        let (parts, mut expected) = ([Spool::FIRST, spool.add_part(), spool.add_part()], [const { Vec::new() }; 3]);
        for turn in 0..40_u8 {
            let (part, bytes) = (usize::from(turn % 3), vec![turn; MAX_BUFFERED_BYTES / 9]);
            spool.append(parts[part], &bytes).unwrap();
            expected[part].extend(bytes);
        }
        spool.finish().unwrap();
        assert!(std::fs::read(out).unwrap() == expected.concat());
    }
}
