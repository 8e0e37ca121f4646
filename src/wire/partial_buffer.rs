//! Collects a head, a line or a frame header that arrives split over several reads.

use bytes::{Buf, Bytes};

/// How much input is copied at a time, so that a short item does not cost a copy of all that follows it.
const COPY_STEP_BYTES: usize = 4096;

/// The start of an item whose end has not arrived yet. An item that arrives in one piece is never copied here.
#[derive(Default)]
pub(super) struct PartialBuffer(Vec<u8>);

impl PartialBuffer {
    pub(super) fn as_slice(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes bytes from `input` up to the end of the item. Returns the whole item, or `None` if `input` ran out first.
    ///
    /// `find_end` gets all of the item's bytes so far and how many of them it has searched before. It returns the
    /// item's length, if the item ends within them.
    pub(super) fn read_until(
        &mut self,
        input: &mut Bytes,
        find_end: impl Fn(&[u8], usize) -> Option<usize>,
    ) -> Option<Bytes> {
        if self.0.is_empty()
            && let Some(length) = find_end(input, 0)
        {
            return Some(input.split_to(length));
        }

        while !input.is_empty() {
            let searched = self.0.len();
            let copied = input.len().min(COPY_STEP_BYTES);
            self.0.extend_from_slice(&input[..copied]);
            if let Some(length) = find_end(&self.0, searched) {
                input.advance(length - searched);
                self.0.truncate(length);
                return Some(self.take());
            }
            input.advance(copied);
        }
        None
    }

    /// Empties the buffer and returns what it held.
    pub(super) fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }
}
