//! Cuts a TCP stream into a game's frames, so that each is one record however the reads fell.

use bytes::Bytes;

use crate::model::Dir;

/// A game's frames: each starts with a header of a fixed size that gives its length.
#[derive(Clone, Copy)]
pub struct FrameFormat {
    pub header_len: usize,
    /// Whether a connection that opens with this header, or this start of one, can be the game's.
    pub matches_start: fn(Dir, &[u8]) -> bool,
    /// How many bytes follow this header.
    pub payload_len: fn(&[u8]) -> usize,
}

#[derive(Debug, PartialEq)]
pub enum FrameChunk {
    /// A frame, or all of a read that belongs to none.
    Whole(Bytes),
    /// More of the same frame follows.
    Part(Bytes),
    Last(Bytes),
}

/// Where one connection stands. It keeps only headers, so a frame's promised length costs no memory.
#[derive(Default)]
pub struct FrameSplitter {
    verdict: Detection,
    sides: [CurrentFrame; 2],
}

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
    /// How much of the current frame has been given out.
    given: usize,
}

impl FrameSplitter {
    /// The connection is known to speak something else.
    pub(super) fn disable(&mut self) {
        self.verdict = Detection::Unframed;
    }

    pub fn is_disabled(&self) -> bool {
        matches!(self.verdict, Detection::Unframed)
    }

    /// Takes from `input` up to the end of a frame. The connection's first header chooses among `framings`.
    pub fn next_chunk(&mut self, dir: Dir, input: &mut Bytes, framings: &[FrameFormat]) -> FrameChunk {
        let side = &mut self.sides[dir];
        if matches!(self.verdict, Detection::Undecided) {
            let opens = |framing: &&FrameFormat| {
                let start: Vec<u8> = side.header.iter().chain(&input[..]).take(framing.header_len).copied().collect();
                (framing.matches_start)(dir, &start)
            };
            match framings.iter().find(opens) {
                None => self.verdict = Detection::Unframed,
                Some(framing) if side.given + input.len() >= framing.header_len => {
                    self.verdict = Detection::Framed(*framing)
                }
                Some(_) => side.header.extend_from_slice(input),
            }
        }
        let left = match self.verdict {
            Detection::Undecided => None,
            Detection::Unframed => Some(input.len()),
            Detection::Framed(framing) => {
                side.header.extend(input.iter().take(framing.header_len - side.header.len()));
                (side.header.len() == framing.header_len)
                    .then(|| framing.header_len + (framing.payload_len)(&side.header) - side.given)
            }
        };
        let Some(left) = left.filter(|&left| left <= input.len()) else {
            side.given += input.len();
            return FrameChunk::Part(std::mem::take(input));
        };
        side.header.clear();
        let bytes = input.split_to(left);
        if std::mem::take(&mut side.given) == 0 { FrameChunk::Whole(bytes) } else { FrameChunk::Last(bytes) }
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
        let (mut frames, mut messages) = (FrameSplitter::default(), vec![Vec::new()]);
        for mut read in reads {
            while !read.is_empty() {
                let piece = frames.next_chunk(Dir::Up, &mut read, &[FRAMING]);
                let (FrameChunk::Whole(bytes) | FrameChunk::Part(bytes) | FrameChunk::Last(bytes)) = &piece;
                messages.last_mut().unwrap().extend_from_slice(bytes);
                messages.extend((!matches!(piece, FrameChunk::Part(_))).then(Vec::new));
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
