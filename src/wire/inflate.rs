//! Decompresses WebSocket messages that were sent with permessage-deflate (RFC 7692).

use flate2::{Decompress, FlushDecompress, Status};

use crate::model::limits;

/// The empty DEFLATE block that a sender removes from the end of each message.
const STRIPPED_TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

/// A guess at how much larger a message is once inflated, for sizing the output buffer.
const EXPECTED_RATIO: usize = 3;
const MIN_GROWTH_BYTES: usize = 64;

/// Inflates the messages of one sender. Keeping the history works both with and without context takeover, so what the
/// two sides negotiated does not matter.
#[derive(Default)]
pub(super) struct Inflater {
    decompressor: Option<Box<Decompress>>,
    /// An earlier message was skipped or did not inflate.
    has_lost_history: bool,
}

impl Inflater {
    /// Notes that a compressed message was not inflated, so later messages cannot refer to it.
    pub(super) fn skip_message(&mut self) {
        self.has_lost_history = true;
    }

    /// Returns the plain payload of the sender's next compressed message.
    pub(super) fn inflate(&mut self, deflated: &[u8]) -> Result<Vec<u8>, String> {
        let decompressor = self.decompressor.get_or_insert_with(|| Box::new(Decompress::new(false)));
        // After a reset, a message that refers to the lost history fails, and any other inflates correctly.
        if self.has_lost_history {
            decompressor.reset(false);
        }

        let inflated = inflate_message(decompressor, deflated);
        self.has_lost_history = inflated.is_err();
        inflated
    }
}

fn inflate_message(decompressor: &mut Decompress, deflated: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    for mut input in [deflated, &STRIPPED_TAIL] {
        while !input.is_empty() || plain.len() == plain.capacity() {
            if plain.len() > limits::MAX_INFLATED_BYTES {
                return Err(format!("it inflates past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20));
            }
            if plain.len() == plain.capacity() {
                let growth = plain.len() + deflated.len() * EXPECTED_RATIO + MIN_GROWTH_BYTES;
                plain.reserve_exact(growth.min(limits::MAX_INFLATED_BYTES + 1 - plain.len()));
            }

            let read_before = decompressor.total_in();
            let status = decompressor
                .decompress_vec(input, &mut plain, FlushDecompress::Sync)
                .map_err(|error| error.to_string())?;
            input = &input[(decompressor.total_in() - read_before) as usize..];
            if status == Status::StreamEnd {
                decompressor.reset(false);
                return Ok(plain);
            }
        }
    }
    Ok(plain)
}
