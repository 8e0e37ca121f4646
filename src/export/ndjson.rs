//! The NDJSON export format: one record a line, as `search --json` prints them.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use super::format_writer_trait::{ExportRecord, FormatWriter, WriteOutcome};

pub(super) struct NdjsonWriter(pub(super) BufWriter<File>);

impl FormatWriter for NdjsonWriter {
    fn write(&mut self, exported: ExportRecord) -> io::Result<WriteOutcome> {
        exported.record.write_json(&mut self.0)?;
        self.0.write_all(b"\n")?;
        Ok(WriteOutcome::Written)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}
