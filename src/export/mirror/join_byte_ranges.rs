//! Streams one version of a file from the store to disk: joins its ranges, and removes its `Content-Encoding`.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    sync::Arc,
};

use super::{
    ranges_by_file_version::Defect,
    response_file_range::{ByteRange, Piece},
};
use crate::{
    decode::layers::streaming_decompression,
    model::{HttpHead, Record, text},
    store::Reader,
};

/// A file may inflate to this many times its encoded size, which is more than gzip can reach.
const MAX_INFLATION: u64 = 2000;

/// A file may inflate to this size whatever its encoded size is.
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;

const COPY_BUFFER_BYTES: usize = 256 << 10;

/// Why a file was not written.
pub(super) enum AssemblyError {
    /// Something is wrong with this version, and an older one may do.
    Defect(Defect),
    /// The output could not be written, or the user cancelled the export.
    Output(io::Error),
}

impl From<io::Error> for AssemblyError {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl From<Defect> for AssemblyError {
    fn from(defect: Defect) -> Self {
        Self::Defect(defect)
    }
}

/// Copies payloads from the store into files.
pub(super) struct Assembler<'a> {
    pub(super) readers: &'a [Arc<Reader>],
    /// Returns `false` once the user has cancelled the export.
    pub(super) should_go_on: &'a dyn Fn() -> bool,
}

impl Assembler<'_> {
    /// Reads a piece's record, with its payload unless that is too large for memory.
    pub(super) fn load(&self, piece: &Piece) -> Result<Record, Defect> {
        self.readers[piece.session].get(piece.record).ok_or(Defect::NoBytes)
    }

    /// Writes a whole response's payload to an empty file.
    pub(super) fn copy_whole(&self, piece: &Piece, record: &Record, file: &mut File) -> Result<(), AssemblyError> {
        self.copy_part(piece, record, 0..u64::MAX, 0, file)
    }

    /// Writes ranges, which are sorted by their start and leave no gap, to an empty file.
    pub(super) fn join(&self, ranges: &[(ByteRange, &Piece)], file: &mut File) -> Result<(), AssemblyError> {
        for (range, piece) in ranges {
            let wanted = range.payload_offset..range.payload_offset + range.length;
            self.copy_part(piece, &self.load(piece)?, wanted, range.start, file)?;
            // A download that was still under way may have less on disk than its record says.
            if file.metadata()?.len() < range.end() {
                return Err(Defect::NoBytes.into());
            }
        }
        Ok(())
    }

    /// Writes the `wanted` bytes of a payload to `file`, from the position `start` on.
    fn copy_part(
        &self,
        piece: &Piece,
        record: &Record,
        wanted: Range<u64>,
        start: u64,
        file: &mut File,
    ) -> Result<(), AssemblyError> {
        let overlap = file.metadata()?.len() - start;
        file.seek(SeekFrom::Start(start))?;
        let should_go_on = self.should_go_on;
        let mut writer = RangeWriter { file, wanted, payload_position: 0, overlap, should_go_on, failure: None };
        let result = self.readers[piece.session].copy_payload(record, &mut writer);
        if let Some(failure) = writer.failure {
            return Err(failure);
        }
        result.map_err(|error| Defect::Unreadable(format!("{error:#}")).into())
    }

    /// Writes `encoded` to `out` without the `Content-Encoding` that `http` names.
    pub(super) fn decode(&self, http: &HttpHead, mut encoded: File, out: &mut File) -> Result<(), AssemblyError> {
        let unreadable = |error| Defect::Unreadable(format!("its Content-Encoding is broken: {error}"));
        let limit = ALWAYS_ALLOWED_BYTES.max(encoded.metadata()?.len().saturating_mul(MAX_INFLATION));
        encoded.rewind()?;
        let mut decoder = streaming_decompression::decoder(http, BufReader::new(encoded)).map_err(unreadable)?;

        let mut buffer = vec![0; COPY_BUFFER_BYTES];
        let mut written = 0;
        loop {
            ensure_not_cancelled(self.should_go_on)?;
            let length = decoder.read(&mut buffer).map_err(unreadable)?;
            if length == 0 {
                return Ok(());
            }
            written += length as u64;
            if written > limit {
                return Err(Defect::Unreadable(format!("it inflates past {}", text::format_size(limit))).into());
            }
            out.write_all(&buffer[..length])?;
        }
    }
}

pub(super) fn ensure_not_cancelled(should_go_on: &dyn Fn() -> bool) -> io::Result<()> {
    if should_go_on() { Ok(()) } else { Err(io::Error::other("interrupted; nothing was written")) }
}

/// Takes a whole payload, and writes a part of it to a file. Bytes that the file already has must be the same.
struct RangeWriter<'a> {
    file: &'a mut File,
    wanted: Range<u64>,
    payload_position: u64,
    /// How many bytes the file has from its current position on.
    overlap: u64,
    should_go_on: &'a dyn Fn() -> bool,
    /// Why a write failed. The store's reader would mix it up with its own errors.
    failure: Option<AssemblyError>,
}

impl RangeWriter<'_> {
    fn write_wanted(&mut self, bytes: &[u8]) -> Result<(), AssemblyError> {
        ensure_not_cancelled(self.should_go_on)?;
        let index_of = |position: u64| position.saturating_sub(self.payload_position).min(bytes.len() as u64) as usize;
        let wanted = &bytes[index_of(self.wanted.start)..index_of(self.wanted.end)];
        self.payload_position += bytes.len() as u64;

        let (repeated, new) = wanted.split_at(self.overlap.min(wanted.len() as u64) as usize);
        self.overlap -= repeated.len() as u64;
        let mut present = vec![0; repeated.len()];
        self.file.read_exact(&mut present)?;
        if present != repeated {
            return Err(Defect::RangesDisagree.into());
        }
        Ok(self.file.write_all(new)?)
    }
}

impl Write for RangeWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.failure = self.write_wanted(bytes).err();
        if self.failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
