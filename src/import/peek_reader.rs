//! A buffered reader that can look ahead by any number of bytes.

use std::io::Read;

/// The least that is read from the source at a time.
const MIN_READ_BYTES: usize = 64 << 10;

/// Reads a stream in two steps: [`Self::peek`] looks at the next bytes, and [`Self::consume`] moves past them.
pub(super) struct PeekReader {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// How much of the buffer has been consumed.
    consumed: usize,
    offset: u64,
}

impl PeekReader {
    /// Wraps `source`. An error from it counts as its end.
    pub(super) fn new(source: impl Read + 'static) -> Self {
        Self { source: Box::new(source), buffer: Vec::new(), consumed: 0, offset: 0 }
    }

    /// How many bytes of the stream have been consumed.
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns at least the next `length` bytes, or all that are left, without consuming them.
    pub(super) fn peek(&mut self, length: usize) -> &[u8] {
        let available = self.buffer.len() - self.consumed;
        if available < length {
            // The buffer is shifted only when that moves no more than was consumed, so a long look ahead stays linear.
            if self.consumed >= available {
                self.buffer.drain(..self.consumed);
                self.consumed = 0;
            }
            let wanted = (length - available).max(MIN_READ_BYTES) as u64;
            let _ = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer);
        }
        &self.buffer[self.consumed..]
    }

    /// Moves past `length` bytes, which must have been peeked at, and returns them.
    pub(super) fn consume(&mut self, length: usize) -> &[u8] {
        self.consumed += length;
        self.offset += length as u64;
        &self.buffer[self.consumed - length..self.consumed]
    }

    /// Recovers from damage: skips at least one byte, and then on until `is_at_entry` or the end of the stream.
    pub(super) fn skip_to_next_entry(&mut self, is_at_entry: impl Fn(&mut Self) -> bool) {
        while !self.peek(1).is_empty() {
            self.consume(1);
            if is_at_entry(self) {
                return;
            }
        }
    }
}
