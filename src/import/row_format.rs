//! Files of another tool that hold a decoded message a line.

use bytes::Bytes;

use crate::model::Record;

/// Recognises the files in which a game's community saves decoded messages, one a line.
pub trait RowFormat: Send + Sync {
    /// A reader for the file that begins with `start`, or `None` if the file is of another format.
    fn detect(&self, start: &str) -> Option<Box<dyn RowReader>>;
}

/// Reads one such file, in order.
pub trait RowReader {
    /// A line that is not blank, without white space around it, as a record; or what is wrong with it.
    ///
    /// `conn`, `id` and `pair` are the file's own numbers. Only a row that may be answered needs an `id`.
    fn read(&mut self, line: Bytes) -> Result<Record, String>;
}
