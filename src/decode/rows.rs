//! Files of another tool that hold a decoded message a line.

use bytes::Bytes;

use crate::model::Record;

/// Reads one such file, in order.
pub trait Rows {
    /// A line that is not blank, without white space around it, as a record; or what is wrong with it.
    ///
    /// `conn`, `id` and `pair` are the file's own numbers. Only a row that may be answered needs an `id`.
    fn read(&mut self, line: Bytes) -> Result<Record, String>;
}
