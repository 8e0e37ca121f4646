//! Append-only files of checksummed frames: a mark, a length, a CRC-32, the payload.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::Arc,
};

use serde::Serialize;

use crate::files;

/// Lets a reader find the next frame after damage.
const MARK: [u8; 4] = *b"\xf5tap";

const HEAD: usize = 12;

/// Adds `value` to `out` as one frame.
pub(super) fn push(out: &mut Vec<u8>, value: &impl Serialize) {
    let start = out.len();
    out.extend([0; HEAD]);
    rmp_serde::encode::write(out, value).expect("writing to memory cannot fail");
    let head = head(&out[start + HEAD..]);
    out[start..start + HEAD].copy_from_slice(&head);
}

/// What goes before a payload.
pub(super) fn head(payload: &[u8]) -> Vec<u8> {
    [MARK, (payload.len() as u32).to_le_bytes(), crc32fast::hash(payload).to_le_bytes()].concat()
}

/// A file that one process appends to.
pub(super) struct Log {
    pub(super) file: Arc<File>,
    pub(super) length: u64,
}

impl Log {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut file = files::private_file_options().open(path)?;
        Ok(Self { length: file.seek(SeekFrom::End(0))?, file: file.into() })
    }

    /// All of `parts` or, on a full disk, none of them.
    pub(super) fn append(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = &*self.file;
        if let Err(error) = parts.iter().try_for_each(|part| file.write_all(part)) {
            file.seek(SeekFrom::Start(self.length))?;
            file.set_len(self.length)?;
            return Err(error);
        }
        self.length += parts.iter().map(|part| part.len() as u64).sum::<u64>();
        Ok(())
    }
}

/// Reads a file's frames in order, stepping over damage.
pub(super) struct Frames {
    file: BufReader<File>,
    /// Where the next frame starts.
    pub(super) offset: u64,
    /// The file's length when it was opened. If `offset` stops short of it, the last frame is unfinished.
    pub(super) length: u64,
    /// Bytes that were stepped over.
    pub(super) skipped: u64,
}

impl Frames {
    pub(super) fn open(path: &Path, offset: u64) -> io::Result<Self> {
        Self::of(File::open(path)?, offset)
    }

    pub(super) fn of(file: File, offset: u64) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), file: BufReader::new(file), offset, skipped: 0 })
    }

    /// The next whole frame, and where it starts.
    pub(super) fn next(&mut self) -> Option<(u64, Vec<u8>)> {
        let mut start = self.offset;
        loop {
            if let Some(payload) = self.frame_at(start) {
                self.skipped += start - self.offset;
                self.offset = start + (HEAD + payload.len()) as u64;
                return Some((start, payload));
            }
            start = self.mark_after(start)?;
        }
    }

    /// The bytes after the last whole frame that was read.
    pub(super) fn rest(&self) -> u64 {
        self.length.saturating_sub(self.offset)
    }

    /// The payload of the frame that starts exactly there, if it is whole.
    pub(super) fn frame_at(&mut self, start: u64) -> Option<Vec<u8>> {
        let room = self.length.checked_sub(start + HEAD as u64)?;
        self.seek(start)?;
        let mut found = [0; HEAD];
        self.file.read_exact(&mut found).ok().filter(|()| found.starts_with(&MARK))?;
        let length =
            Some(u32::from_le_bytes(*found[4..].first_chunk()?)).filter(|&length| u64::from(length) <= room)?;
        let mut payload = vec![0; length as usize];
        self.file.read_exact(&mut payload).ok()?;
        (head(&payload) == found).then_some(payload)
    }

    fn mark_after(&mut self, start: u64) -> Option<u64> {
        self.seek(Some(start + 1).filter(|&next| next < self.length)?)?;
        let passed = self.file.skip_until(MARK[0]).ok()?;
        (passed > 0).then_some(start + passed as u64)
    }

    fn seek(&mut self, offset: u64) -> Option<()> {
        let here = self.file.stream_position().ok()?;
        self.file.seek_relative(offset as i64 - here as i64).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_byte_costs_one_frame(at in 0..200_usize, flip in 1..=255_u8) {
            let mut bytes = Vec::new();
            (0..10).for_each(|number| push(&mut bytes, &format!("frame {number}")));
            bytes[at] ^= flip;
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &bytes).unwrap();
            let mut frames = Frames::open(file.path(), 0).unwrap();
            let starts: Vec<u64> = std::iter::from_fn(|| Some(frames.next()?.0)).collect();
            prop_assert_eq!(starts, (0..10).filter(|&number| number != at as u64 / 20).map(|number| number * 20).collect::<Vec<_>>());
            prop_assert_eq!(frames.skipped + frames.rest(), 20);
        }
    }
}
