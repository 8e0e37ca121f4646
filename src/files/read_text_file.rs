//! Reads text files as people save them: in UTF-8 or UTF-16, with or without a byte order mark.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};

/// Converts text that starts with a byte order mark to UTF-8 without one. Any other bytes are left as they are.
pub(crate) fn text_reader(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

/// Reads a whole text file. The error names the path.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    io::read_to_string(text_reader(file)).with_context(cannot_read)
}
