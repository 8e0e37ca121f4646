//! The feed of a text file that has one record a line.

use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use bytes::Bytes;

use super::{
    RowReader,
    input_file::InputFile,
    traffic_event_feed::{Feed, FeedItem, FeedState},
};
use crate::{
    files,
    model::{limits, text},
};

const MAX_LINE_BYTES: usize = 4 * limits::MAX_INFLATED_BYTES;

/// Splits a file into lines, and has a [`RowReader`] parse each. A line that cannot be parsed is reported and skipped.
pub(super) struct LineFeed {
    input: InputFile,
    text: BufReader<Box<dyn Read>>,
    line_number: u64,
    rows: Box<dyn RowReader>,
}

impl LineFeed {
    pub(super) fn new(input: InputFile, rows: Box<dyn RowReader>) -> Result<Self> {
        let text: Box<dyn Read> = Box::new(files::text_reader(input.reader()?));
        Ok(Self { input, text: BufReader::new(text), line_number: 0, rows })
    }
}

impl Feed for LineFeed {
    fn read_next(&mut self, items: &mut Vec<FeedItem>) -> Result<FeedState> {
        let mut line = Vec::new();
        if self.text.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(FeedState::Ended);
        }
        self.line_number += 1;

        // Files that were joined end to end each bring their byte order mark.
        let row = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let parsed = if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            self.text.skip_until(b'\n')?;
            Err(format!("it is longer than the limit of {}", text::format_size(MAX_LINE_BYTES as u64)))
        } else if row.is_empty() {
            return Ok(FeedState::MayHaveMore);
        } else {
            self.rows.read(Bytes::copy_from_slice(row))
        };

        match parsed {
            Ok(record) => items.push(record.into()),
            Err(why) => self.input.report_left_out(format_args!("line {}", self.line_number), why),
        }
        Ok(FeedState::MayHaveMore)
    }
}
