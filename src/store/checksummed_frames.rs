//! Writes and reads append-only files of checksummed frames.
//!
//! A frame is four magic bytes, the length of its payload, the payload's CRC-32, and the payload.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use crate::files;

/// The bytes that start every frame. They let a reader find the next frame after damage.
const MAGIC: [u8; 4] = *b"\xf5tap";

const HEADER_BYTES: usize = 12;

/// Appends a frame to `out` whose payload is `value` as MessagePack.
pub(super) fn push_frame(out: &mut Vec<u8>, value: &impl Serialize) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    rmp_serde::encode::write(out, value).expect("writing to memory cannot fail");
    let header = frame_header(&out[start + HEADER_BYTES..]);
    out[start..start + HEADER_BYTES].copy_from_slice(&header);
}

/// Returns the bytes that go before `payload` in its frame.
pub(super) fn frame_header(payload: &[u8]) -> Vec<u8> {
    [MAGIC, (payload.len() as u32).to_le_bytes(), crc32fast::hash(payload).to_le_bytes()].concat()
}

/// A file that one process appends to.
pub(super) struct AppendFile {
    pub(super) file: Arc<File>,
    pub(super) length: u64,
}

impl AppendFile {
    /// Opens the file at its end, and creates it if need be.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut file = files::private_file_options().open(path)?;
        let length = file.seek(SeekFrom::End(0))?;
        Ok(Self { file: file.into(), length })
    }

    /// Returns the file in `slot`. If the slot is empty, it first gets the file at `path`.
    pub(super) fn get_or_open(slot: &mut Option<Self>, path: impl FnOnce() -> PathBuf) -> io::Result<&mut Self> {
        match slot {
            Some(file) => Ok(file),
            None => Ok(slot.insert(Self::open(&path())?)),
        }
    }

    /// Appends all of `parts` or, if a write fails as on a full disk, none of them.
    pub(super) fn append(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = &*self.file;
        for part in parts {
            if let Err(error) = file.write_all(part) {
                file.seek(SeekFrom::Start(self.length))?;
                file.set_len(self.length)?;
                return Err(error);
            }
        }
        self.length += parts.iter().map(|part| part.len() as u64).sum::<u64>();
        Ok(())
    }
}

/// A frame that was read whole from a file of the store.
pub(super) struct StoredFrame {
    /// The offset of the frame's header in its file.
    pub(super) start: u64,
    pub(super) payload: Vec<u8>,
}

/// Reads a file's frames in order, and skips the damaged ones.
pub(super) struct FrameReader {
    file: BufReader<File>,
    /// The offset at which the next frame starts.
    pub(super) offset: u64,
    /// The file's length when it was opened. If `offset` stops short of it, the last frame is unfinished.
    pub(super) file_length: u64,
    /// How many bytes were skipped as damaged.
    pub(super) skipped_bytes: u64,
}

impl FrameReader {
    pub(super) fn open(path: &Path, offset: u64) -> io::Result<Self> {
        Self::new(File::open(path)?, offset)
    }

    pub(super) fn new(file: File, offset: u64) -> io::Result<Self> {
        let file_length = file.metadata()?.len();
        Ok(Self { file: BufReader::new(file), offset, file_length, skipped_bytes: 0 })
    }

    /// Returns the next whole frame, or `None` if there is no other.
    pub(super) fn next_frame(&mut self) -> Option<StoredFrame> {
        let mut start = self.offset;
        loop {
            if let Some(payload) = self.payload_at(start) {
                self.skipped_bytes += start - self.offset;
                self.offset = start + (HEADER_BYTES + payload.len()) as u64;
                return Some(StoredFrame { start, payload });
            }
            start = self.find_possible_start_after(start)?;
        }
    }

    /// How many bytes follow the last whole frame that was read.
    pub(super) fn trailing_bytes(&self) -> u64 {
        self.file_length.saturating_sub(self.offset)
    }

    /// Returns the payload of the frame that starts exactly at `start`, or `None` if no whole frame does.
    pub(super) fn payload_at(&mut self, start: u64) -> Option<Vec<u8>> {
        let bytes_after_header = self.file_length.checked_sub(start + HEADER_BYTES as u64)?;
        self.seek(start).ok()?;
        let mut header = [0; HEADER_BYTES];
        self.file.read_exact(&mut header).ok()?;

        let length = u32::from_le_bytes(*header.strip_prefix(&MAGIC)?.first_chunk()?);
        if u64::from(length) > bytes_after_header {
            return None;
        }
        let mut payload = vec![0; length as usize];
        self.file.read_exact(&mut payload).ok()?;
        if frame_header(&payload) == header { Some(payload) } else { None }
    }

    /// Returns the next offset after `start` that has the first byte of [`MAGIC`], or is the file's last.
    fn find_possible_start_after(&mut self, start: u64) -> Option<u64> {
        if start + 1 >= self.file_length {
            return None;
        }
        self.seek(start + 1).ok()?;
        let passed = self.file.skip_until(MAGIC[0]).ok()?;
        if passed > 0 { Some(start + passed as u64) } else { None }
    }

    /// Moves to `offset`, keeping the read buffer if the offset is within it.
    fn seek(&mut self, offset: u64) -> io::Result<()> {
        let position = self.file.stream_position()?;
        self.file.seek_relative(offset as i64 - position as i64)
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
            for number in 0..10 {
                push_frame(&mut bytes, &format!("frame {number}"));
            }
            bytes[at] ^= flip;
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &bytes).unwrap();

            let mut frames = FrameReader::open(file.path(), 0).unwrap();
            let starts: Vec<u64> = std::iter::from_fn(|| Some(frames.next_frame()?.start)).collect();
            let undamaged = (0..10).filter(|&number| number != at as u64 / 20);
            prop_assert_eq!(starts, undamaged.map(|number| number * 20).collect::<Vec<_>>());
            prop_assert_eq!(frames.skipped_bytes + frames.trailing_bytes(), 20);
        }
    }
}
