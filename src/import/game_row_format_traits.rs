//! The traits that a game implements to import another tool's files of one decoded message a line.

use bytes::Bytes;

use crate::model::Record;

/// Recognises the files in which a game's community saves decoded messages, one a line.
pub trait RowFormat: Send + Sync {
    /// Returns a reader for the file that begins with `start`, or `None` if the file is of another format.
    fn detect(&self, start: &str) -> Option<Box<dyn RowReader>>;
}

/// Parses the lines of one file of decoded messages, in order.
pub trait RowReader {
    /// Parses a line as a record, or returns what is wrong with it. The line is trimmed, and is never blank.
    ///
    /// The record's `conn`, `id` and `pair` are the file's own numbers. Only a row that may be answered needs an `id`.
    fn read(&mut self, line: Bytes) -> Result<Record, String>;
}
