//! Files that a game's community reads, as `export` writes them.

use crate::model::Record;

/// Lists the formats that a game adds to `export --format`.
pub trait GameFormats: Send + Sync {
    fn formats(&self) -> Vec<FileFormat>;
}

#[derive(Clone, Copy)]
pub struct FileFormat {
    /// As `--format` takes it.
    pub name: &'static str,
    pub about: &'static str,
    /// For a format that is a folder: whether it may write a file of that relative path.
    pub owns: Option<fn(&str) -> bool>,
    /// It is told whether the records are scrubbed.
    pub new_writer: fn(bool) -> Box<dyn GameFormatWriter>,
}

/// Turns one export's records into text, in order.
pub trait GameFormatWriter: Send {
    /// Says whether the format has a place for the record.
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool;

    fn finish(&mut self, _out: &mut Vec<FileChunk>) {}
}

/// Text for the end of a file.
pub struct FileChunk {
    /// Within the folder, if the format is one. Never taken from traffic.
    pub file: String,
    pub text: String,
}
