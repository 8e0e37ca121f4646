//! A stream with as much look-ahead as a reader asks for.

use std::io::Read;

const STEP: usize = 64 << 10;

pub(super) struct Window {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// How much of the buffer is used up.
    used: usize,
    offset: u64,
}

impl Window {
    /// A failure of `source` counts as its end.
    pub(super) fn new(source: impl Read + 'static) -> Self {
        Self { source: Box::new(source), buffer: Vec::new(), used: 0, offset: 0 }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// At least that many bytes, or else all that are left.
    pub(super) fn peek(&mut self, length: usize) -> &[u8] {
        let held = self.buffer.len() - self.used;
        if held < length {
            // Only when that costs no more than was read since, so that a long look ahead stays linear.
            if self.used >= held {
                self.buffer.drain(..std::mem::take(&mut self.used));
            }
            let wanted = (length - held).max(STEP) as u64;
            let _ = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer);
        }
        &self.buffer[self.used..]
    }

    /// Passes bytes that were peeked at, and gives them.
    pub(super) fn take(&mut self, length: usize) -> &[u8] {
        self.used += length;
        self.offset += length as u64;
        &self.buffer[self.used - length..self.used]
    }

    /// Goes on a byte at a time to where an entry starts. Says whether there is one.
    pub(super) fn resume(&mut self, starts_entry: impl Fn(&mut Self) -> bool) -> bool {
        while !self.peek(1).is_empty() {
            self.take(1);
            if starts_entry(self) {
                return true;
            }
        }
        false
    }
}
