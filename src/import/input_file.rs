//! A file to import, or a member of a zip archive. It is read as a stream, decompressed, and reports its progress.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, ensure};
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use tempfile::TempPath;
use zip::{CompressionMethod, ZipArchive};

use super::ImportObserver;

/// How much of the start of a file is read to detect its format.
const DETECTION_BYTES: u64 = 64 << 10;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The location of a file's bytes. It can be read any number of times.
#[derive(Clone)]
pub(super) struct InputFile {
    /// The name to show in messages. A member of an archive has the archive's name before its own.
    pub(super) name: String,
    pub(super) observer: Rc<dyn ImportObserver>,
    /// The size on disk, before any decompression.
    pub(super) stored_size: u64,
    path: PathBuf,
    /// Where the bytes start in the file at `path`.
    offset: u64,
    packaging: Packaging,
    /// Keeps the temporary copy of a pipe's content for as long as it is read.
    _pipe_copy: Option<Rc<TempPath>>,
}

/// How an [`InputFile`]'s content is stored on disk.
#[derive(Clone, Copy, PartialEq)]
enum Packaging {
    Plain,
    Gzip,
    ZipMember { is_deflated: bool, checksum: u32 },
}

impl InputFile {
    /// Opens the file at `path`. A pipe is first copied to a temporary file.
    pub(super) fn open(path: &Path, observer: &Rc<dyn ImportObserver>) -> Result<Self> {
        let name = path.display().to_string();
        let mut path = path.to_owned();
        let mut pipe_copy = None;
        if !fs::metadata(&path)?.is_file() {
            let mut copy = tempfile::NamedTempFile::new()?;
            io::copy(&mut File::open(&path)?, &mut copy)?;
            path = copy.path().into();
            pipe_copy = Some(Rc::new(copy.into_temp_path()));
        }

        let mut input = Self {
            name,
            observer: observer.clone(),
            stored_size: fs::metadata(&path)?.len(),
            path,
            offset: 0,
            packaging: Packaging::Plain,
            _pipe_copy: pipe_copy,
        };
        if input.read_start()?.starts_with(&GZIP_MAGIC) {
            input.packaging = Packaging::Gzip;
        }
        Ok(input)
    }

    /// Reads this file as a zip archive, and returns its members sorted by name.
    pub(super) fn zip_members(&self) -> Result<Vec<Self>> {
        ensure!(self.packaging == Packaging::Plain, "it is an archive inside another; unpack the outer one first");
        let mut archive = ZipArchive::new(BufReader::new(File::open(&self.path)?))?;
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let member = match archive.by_index_raw(index) {
                Ok(member) => member,
                Err(why) => {
                    self.report_left_out(format_args!("member {}", index + 1), why);
                    continue;
                }
            };
            let name = String::from_utf8_lossy(member.name_raw()).replace('\\', "/");
            if member.is_dir() || name.starts_with("__MACOSX/") {
                continue;
            }
            ensure!(!member.encrypted(), "it has a password; unpack it first");
            let is_deflated = member.compression() == CompressionMethod::Deflated;
            if !is_deflated && member.compression() != CompressionMethod::Stored {
                self.report_left_out(name, "its kind of compression is unsupported; unpack it first");
                continue;
            }

            members.push(Self {
                name: format!("{}/{name}", self.name),
                stored_size: member.compressed_size(),
                offset: member.data_start().unwrap_or_default(),
                packaging: Packaging::ZipMember { is_deflated, checksum: member.crc32() },
                ..self.clone()
            });
        }
        members.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(members)
    }

    /// Returns enough of the content's start to detect its format, or as much of that as can be read.
    pub(super) fn read_start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let _ = self.silent_reader()?.take(DETECTION_BYTES).read_to_end(&mut start);
        Ok(start)
    }

    /// Returns a reader of the content that reports its progress. Reading never fails: an error is reported as damage,
    /// and ends the content.
    pub(super) fn reader(&self) -> Result<impl Read + use<>> {
        self.reporting_reader(1)
    }

    /// Returns a reader like [`Self::reader`] that reports only half of the progress. The sorted feed reports the rest.
    pub(super) fn reader_for_sorting(&self) -> Result<impl Read + use<>> {
        self.reporting_reader(2)
    }

    /// Returns a reader of the content that reports neither progress nor damage.
    pub(super) fn silent_reader(&self) -> Result<impl Read + use<>> {
        Ok(self.decompress(self.open_stored_bytes()?))
    }

    /// Reports that the `part` of this file, such as "line 7", was left out of the import.
    pub(super) fn report_left_out(&self, part: impl Display, why: impl Display) {
        self.report_damage(format_args!("{part}: left out: {why}"));
    }

    /// Reports that a part of this file could not be read.
    pub(super) fn report_damage(&self, message: impl Display) {
        if !self.observer.is_stopped() {
            self.observer.report_damage(&format!("{}, {message}", self.name));
        }
    }

    /// Reports something about this file that is not damage.
    pub(super) fn warn(&self, message: impl Display) {
        if !self.observer.is_stopped() {
            self.observer.warn(&format!("{}, {message}", self.name));
        }
    }

    fn reporting_reader(&self, passes: u64) -> Result<DamageReportingReader> {
        self.observer.add_total_bytes(self.stored_size);
        let stored = ProgressReader { stored: self.open_stored_bytes()?, observer: self.observer.clone(), passes };
        Ok(DamageReportingReader {
            content: Some(self.decompress(stored)),
            input: self.clone(),
            offset: 0,
            checksum: crc32fast::Hasher::new(),
        })
    }

    fn open_stored_bytes(&self) -> io::Result<io::Take<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file.take(self.stored_size))
    }

    fn decompress(&self, stored: impl Read + 'static) -> Box<dyn Read> {
        match self.packaging {
            Packaging::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Packaging::ZipMember { is_deflated: true, .. } => Box::new(DeflateDecoder::new(stored)),
            Packaging::Plain | Packaging::ZipMember { .. } => Box::new(stored),
        }
    }
}

/// Reads a file's stored bytes, and reports each read to the observer as progress.
struct ProgressReader {
    stored: io::Take<File>,
    observer: Rc<dyn ImportObserver>,
    /// How many passes over the data share the file's progress.
    passes: u64,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stored.read(buffer)?;
        self.observer.advance(length as u64 / self.passes);
        Ok(length)
    }
}

/// Reads a file's content. An error or a wrong checksum is reported as damage, and the content just ends.
struct DamageReportingReader {
    /// `None` once the content has ended.
    content: Option<Box<dyn Read>>,
    input: InputFile,
    offset: u64,
    checksum: crc32fast::Hasher,
}

impl DamageReportingReader {
    fn verify_checksum(&self) {
        if let Packaging::ZipMember { checksum, .. } = self.input.packaging
            && checksum != self.checksum.clone().finalize()
        {
            self.input.report_damage("at its end: its checksum is wrong, so something in it was damaged");
        }
    }
}

impl Read for DamageReportingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() || self.input.observer.is_stopped() {
            return Ok(0);
        }
        let Some(content) = &mut self.content else { return Ok(0) };
        match content.read(buffer) {
            Ok(0) => self.verify_checksum(),
            Ok(length) => {
                self.checksum.update(&buffer[..length]);
                self.offset += length as u64;
                return Ok(length);
            }
            Err(why) => self.input.report_left_out(format_args!("from offset {} on", self.offset), why),
        }
        self.content = None;
        Ok(0)
    }
}
