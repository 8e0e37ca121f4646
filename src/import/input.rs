//! A file or a member of a zip archive, read as a stream.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use tempfile::TempPath;
use zip::{CompressionMethod, ZipArchive};

use super::ImportObserver;

/// How much of a file tells its format.
const START: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Input {
    /// As the user knows it.
    pub(super) name: String,
    pub(super) watcher: Rc<dyn ImportObserver>,
    /// On disk, and so before any inflating.
    pub(super) size: u64,
    path: PathBuf,
    offset: u64,
    packing: Packing,
    /// What a pipe gave.
    _copy: Option<Rc<TempPath>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Plain,
    Gzip,
    Zip { is_deflated: bool, checksum: u32 },
}

impl Input {
    pub(super) fn new(path: &Path, watcher: &Rc<dyn ImportObserver>) -> Result<Self> {
        let (name, mut path, mut copy) = (path.display().to_string(), path.to_owned(), None);
        if !fs::metadata(&path)?.is_file() {
            let mut file = tempfile::NamedTempFile::new()?;
            io::copy(&mut File::open(&path)?, &mut file)?;
            path = file.path().into();
            copy = Some(Rc::new(file.into_temp_path()));
        }
        let (size, watcher) = (fs::metadata(&path)?.len(), watcher.clone());
        let input = Self { name, watcher, size, path, offset: 0, packing: Packing::Plain, _copy: copy };
        Ok(if input.start()?.starts_with(&[0x1f, 0x8b]) { Self { packing: Packing::Gzip, ..input } } else { input })
    }

    pub(super) fn archive(&self) -> Result<ZipArchive<io::BufReader<File>>> {
        anyhow::ensure!(self.packing == Packing::Plain, "it is an archive inside another; unpack the outer one first");
        Ok(ZipArchive::new(io::BufReader::new(File::open(&self.path)?))?)
    }

    /// The files of a zip archive, by name.
    pub(super) fn members(&self) -> Result<Vec<Self>> {
        let (mut archive, mut members) = (self.archive()?, Vec::new());
        for index in 0..archive.len() {
            let member = match archive.by_index_raw(index) {
                Ok(member) => member,
                Err(why) => {
                    self.left_out(format_args!("member {}", index + 1), why);
                    continue;
                }
            };
            let name = String::from_utf8_lossy(member.name_raw()).replace('\\', "/");
            if member.is_dir() || name.starts_with("__MACOSX/") {
                continue;
            }
            anyhow::ensure!(!member.encrypted(), "it has a password; unpack it first");
            let is_deflated = member.compression() == CompressionMethod::Deflated;
            if !is_deflated && member.compression() != CompressionMethod::Stored {
                self.left_out(name, "its kind of compression is unsupported; unpack it first");
                continue;
            }
            members.push(Self {
                name: format!("{}/{name}", self.name),
                size: member.compressed_size(),
                offset: member.data_start().unwrap_or_default(),
                packing: Packing::Zip { is_deflated, checksum: member.crc32() },
                ..self.clone()
            });
        }
        members.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(members)
    }

    /// Its first bytes, or as many of them as can be read.
    pub(super) fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let _ = self.unpack(self.stored()?).take(START).read_to_end(&mut start);
        Ok(start)
    }

    /// Its content, which moves the progress bar. It never fails: a fault is reported, and is its end.
    pub(super) fn read(&self) -> Result<impl Read + use<>> {
        self.metered(1)
    }

    /// The same, but it leaves half of the bar for playing what was sorted.
    pub(super) fn read_to_sort(&self) -> Result<impl Read + use<>> {
        self.metered(2)
    }

    /// For a second look, of which the user hears nothing.
    pub(super) fn read_again(&self) -> Result<impl Read + use<>> {
        Ok(self.unpack(self.stored()?))
    }

    fn metered(&self, passes: u64) -> Result<Forgiving> {
        self.watcher.add_total_bytes(self.size);
        let metered = Metered { stored: self.stored()?, watcher: self.watcher.clone(), passes };
        Ok(Forgiving { content: Some(self.unpack(metered)), input: self.clone(), offset: 0, sum: Default::default() })
    }

    pub(super) fn left_out(&self, place: impl Display, why: impl Display) {
        self.damaged(format_args!("{place}: left out: {why}"));
    }

    /// Reports that a part of this file could not be read.
    pub(super) fn damaged(&self, message: impl Display) {
        if !self.watcher.is_stopped() {
            self.watcher.report_damage(&format!("{}, {message}", self.name));
        }
    }

    /// Reports something that is no fault of the file's.
    pub(super) fn warn(&self, message: impl Display) {
        if !self.watcher.is_stopped() {
            self.watcher.warn(&format!("{}, {message}", self.name));
        }
    }

    fn stored(&self) -> io::Result<io::Take<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file.take(self.size))
    }

    fn unpack(&self, stored: impl Read + 'static) -> Box<dyn Read> {
        match self.packing {
            Packing::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Packing::Zip { is_deflated: true, .. } => Box::new(DeflateDecoder::new(stored)),
            Packing::Plain | Packing::Zip { .. } => Box::new(stored),
        }
    }
}

struct Metered {
    stored: io::Take<File>,
    watcher: Rc<dyn ImportObserver>,
    passes: u64,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stored.read(buffer).inspect(|&length| self.watcher.advance(length as u64 / self.passes))
    }
}

struct Forgiving {
    content: Option<Box<dyn Read>>,
    input: Input,
    offset: u64,
    sum: crc32fast::Hasher,
}

impl Read for Forgiving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_wanted = !buffer.is_empty() && !self.input.watcher.is_stopped();
        let Some(content) = self.content.as_mut().filter(|_| is_wanted) else { return Ok(0) };
        match (content.read(buffer), self.input.packing) {
            (Ok(0), Packing::Zip { checksum, .. }) if checksum != self.sum.clone().finalize() => {
                self.input.damaged("at its end: its checksum is wrong, so something in it was damaged")
            }
            (Ok(0), _) => {}
            (Ok(length), _) => {
                self.sum.update(&buffer[..length]);
                self.offset += length as u64;
                return Ok(length);
            }
            (Err(why), _) => self.input.left_out(format_args!("from offset {} on", self.offset), why),
        }
        self.content = None;
        Ok(0)
    }
}
