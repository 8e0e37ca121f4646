//! Text files with a record a line.

use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use bytes::Bytes;

use super::{
    feed::{Feed, Item},
    input::Input,
};
use crate::{
    files,
    import::RowReader,
    model::{limits, text},
};

const LONGEST: usize = 4 * limits::MAX_INFLATED_BYTES;

pub(super) struct Lines {
    input: Input,
    text: BufReader<Box<dyn Read>>,
    number: u64,
    rows: Box<dyn RowReader>,
}

impl Lines {
    pub(super) fn new(input: Input, rows: Box<dyn RowReader>) -> Result<Self> {
        Ok(Self { text: BufReader::new(Box::new(files::text_reader(input.read()?))), input, number: 0, rows })
    }
}

impl Feed for Lines {
    fn read(&mut self, out: &mut Vec<Item>) -> Result<bool> {
        let mut line = Vec::new();
        if self.text.by_ref().take(LONGEST as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(false);
        }
        self.number += 1;
        // Files that were joined end to end each bring their byte order mark.
        let row = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let read = if line.len() == LONGEST && !line.ends_with(b"\n") {
            self.text.skip_until(b'\n')?;
            Err(format!("it is longer than the limit of {}", text::format_size(LONGEST as u64)))
        } else if row.is_empty() {
            return Ok(true);
        } else {
            self.rows.read(Bytes::copy_from_slice(row))
        };
        match read {
            Ok(record) => out.push(record.into()),
            Err(why) => self.input.left_out(format_args!("line {}", self.number), why),
        }
        Ok(true)
    }
}
