//! The traits by which a game adds export formats of its own, such as the files that its community's tools read.

use crate::model::Record;

/// Lists the formats that a game adds to `export --format`.
pub trait GameFormats: Send + Sync {
    fn formats(&self) -> Vec<FileFormat>;
}

/// One export format that a game adds.
#[derive(Clone, Copy)]
pub struct FileFormat {
    /// The format's name, as `--format` takes it.
    pub name: &'static str,
    /// One line about the format, for a list of formats.
    pub about: &'static str,
    /// For a format that writes a folder, returns whether it may write a file at a relative path. It is `None` for a
    /// format that writes one file.
    pub owns: Option<fn(&str) -> bool>,
    /// Creates the writer for one export. The argument is whether the records are scrubbed.
    pub new_writer: fn(bool) -> Box<dyn GameFormatWriter>,
}

/// Turns one export's records into text, in order.
pub trait GameFormatWriter: Send {
    /// Adds a record's text to `out`. Returns `false` if the format has no place for the record, which the export
    /// then counts as left out.
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool;

    /// Adds any text that follows the last record.
    fn finish(&mut self, _out: &mut Vec<FileChunk>) {}
}

/// Text to append to one of an export's files.
pub struct FileChunk {
    /// The file's relative path, if the format writes a folder. It must never be taken from traffic.
    pub file: String,
    pub text: String,
}
