//! Splits a TCP stream into a game's frames, so that each frame is one record, wherever the socket's reads ended.

use bytes::Bytes;

use crate::model::Dir;

/// The format of a game's frames. Each starts with a header of a fixed size that gives its length.
#[derive(Clone, Copy)]
pub struct FrameFormat {
    pub header_len: usize,
    /// Returns whether a connection whose first header starts with these bytes can be the game's.
    pub matches_start: fn(Dir, &[u8]) -> bool,
    /// Returns how many bytes follow a header.
    pub payload_len: fn(&[u8]) -> usize,
}

/// The next bytes of a TCP stream, and how they relate to its frames.
#[derive(Debug, PartialEq)]
pub enum FrameChunk {
    /// A whole frame, or all of a read on a connection that has no frames.
    Whole(Bytes),
    /// Part of a frame, of which more follows.
    Part(Bytes),
    /// The end of a frame whose start came as [`Self::Part`].
    Last(Bytes),
}

/// Splits one connection's bytes into frames. It buffers only headers, so a frame's declared length costs no memory.
#[derive(Default)]
pub struct FrameSplitter {
    detection: Detection,
    /// The frame that is arriving in each direction.
    current: [CurrentFrame; 2],
}

/// Whether a connection's bytes are in some game's frames.
#[derive(Default)]
enum Detection {
    #[default]
    Undecided,
    Framed(FrameFormat),
    Unframed,
}

#[derive(Default)]
struct CurrentFrame {
    header: Vec<u8>,
    /// How many of the frame's bytes have been returned in chunks.
    consumed: usize,
}

impl FrameSplitter {
    /// Stops looking for frames, because the connection is known to use another protocol.
    pub(super) fn disable(&mut self) {
        self.detection = Detection::Unframed;
    }

    /// Whether the connection is known to have no frames.
    pub fn is_disabled(&self) -> bool {
        matches!(self.detection, Detection::Unframed)
    }

    /// Takes bytes from `input`, up to the end of a frame. The connection's first header chooses among `formats`.
    pub fn next_chunk(&mut self, dir: Dir, input: &mut Bytes, formats: &[FrameFormat]) -> FrameChunk {
        let frame = &mut self.current[dir];
        if matches!(self.detection, Detection::Undecided) {
            self.detection = frame.detect_format(dir, input, formats);
        }

        let remaining = match self.detection {
            Detection::Undecided => None,
            Detection::Unframed => Some(input.len()),
            Detection::Framed(format) => frame.remaining_len(input, format),
        };
        let Some(remaining) = remaining.filter(|&remaining| remaining <= input.len()) else {
            frame.consumed += input.len();
            return FrameChunk::Part(std::mem::take(input));
        };

        let is_whole = frame.consumed == 0;
        frame.consumed = 0;
        frame.header.clear();
        let bytes = input.split_to(remaining);
        if is_whole { FrameChunk::Whole(bytes) } else { FrameChunk::Last(bytes) }
    }
}

impl CurrentFrame {
    /// Finds the format that a connection's first header fits. If `input` ends before that header does, it is buffered
    /// and the result is `Undecided`.
    fn detect_format(&mut self, dir: Dir, input: &[u8], formats: &[FrameFormat]) -> Detection {
        for format in formats {
            let start: Vec<u8> = self.header.iter().chain(input).take(format.header_len).copied().collect();
            if !(format.matches_start)(dir, &start) {
                continue;
            }
            if self.consumed + input.len() >= format.header_len {
                return Detection::Framed(*format);
            }
            self.header.extend_from_slice(input);
            return Detection::Undecided;
        }
        Detection::Unframed
    }

    /// Buffers what `input` has of the header, and returns how many bytes the frame has left, counting from the start
    /// of `input`. Returns `None` while the header is incomplete.
    fn remaining_len(&mut self, input: &[u8], format: FrameFormat) -> Option<usize> {
        self.header.extend(input.iter().take(format.header_len - self.header.len()));
        if self.header.len() < format.header_len {
            return None;
        }
        Some(format.header_len + (format.payload_len)(&self.header) - self.consumed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, split};

    /// `F`, `!`, and a length.
    const FRAMING: FrameFormat = FrameFormat {
        header_len: 3,
        matches_start: |_, start| start.iter().zip(b"F!").all(|(found, wanted)| found == wanted),
        payload_len: |header| header[2].into(),
    };

    fn messages(reads: Vec<Bytes>) -> Vec<Vec<u8>> {
        let mut frames = FrameSplitter::default();
        let mut messages = vec![Vec::new()];
        for mut read in reads {
            while !read.is_empty() {
                let piece = frames.next_chunk(Dir::Up, &mut read, &[FRAMING]);
                let (FrameChunk::Whole(bytes) | FrameChunk::Part(bytes) | FrameChunk::Last(bytes)) = &piece;
                messages.last_mut().unwrap().extend_from_slice(bytes);
                if !matches!(piece, FrameChunk::Part(_)) {
                    messages.push(Vec::new());
                }
            }
        }
        messages
    }

    #[test]
    fn another_protocol_stays_a_message_a_read() {
        let reads = ["F", "ine", "F!\0"].map(Bytes::from).to_vec();
        assert_eq!(messages(reads), [&b"Fine"[..], b"F!\0", b""]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_split_gives_the_same_frames(
            sizes in proptest::collection::vec(0..20_u8, 1..8),
            lengths in proptest::collection::vec(1..30_usize, 1..5),
        ) {
            let mut frames: Vec<Vec<u8>> =
                sizes.iter().map(|&size| [b'F', b'!', size].into_iter().chain(0..size).collect()).collect();
            frames.push(b"F!\xffunfinished".to_vec());
            prop_assert_eq!(messages(split(&frames.concat(), &lengths)), frames);
        }
    }
}
