//! Cuts a TCP stream into a game's frames, so that each is one record however the reads fell.

use bytes::Bytes;

use crate::model::Dir;

/// A game's frames: each starts with a header of a fixed size that gives its length.
#[derive(Clone, Copy)]
pub struct Framing {
    pub header: usize,
    /// Whether a connection that opens with this header, or this start of one, can be the game's.
    pub opens: fn(Dir, &[u8]) -> bool,
    /// How many bytes follow this header.
    pub length: fn(&[u8]) -> usize,
}

#[derive(Debug, PartialEq)]
pub enum Portion {
    /// A frame, or all of a read that belongs to none.
    Whole(Bytes),
    /// More of the same frame follows.
    Part(Bytes),
    Last(Bytes),
}

/// Where one connection stands. It keeps only headers, so a frame's promised length costs no memory.
#[derive(Default)]
pub struct Frames {
    verdict: Verdict,
    sides: [Side; 2],
}

#[derive(Default)]
enum Verdict {
    #[default]
    Undecided,
    Framed(Framing),
    Unframed,
}

#[derive(Default)]
struct Side {
    header: Vec<u8>,
    /// How much of the current frame has been given out.
    given: usize,
}

impl Frames {
    /// The connection is known to speak something else.
    pub(super) fn rule_out(&mut self) {
        self.verdict = Verdict::Unframed;
    }

    pub fn is_ruled_out(&self) -> bool {
        matches!(self.verdict, Verdict::Unframed)
    }

    /// Takes from `input` up to the end of a frame. The connection's first header chooses among `framings`.
    pub fn cut(&mut self, dir: Dir, input: &mut Bytes, framings: &[Framing]) -> Portion {
        let side = &mut self.sides[dir];
        if matches!(self.verdict, Verdict::Undecided) {
            let opens = |framing: &&Framing| {
                let start: Vec<u8> = side.header.iter().chain(&input[..]).take(framing.header).copied().collect();
                (framing.opens)(dir, &start)
            };
            match framings.iter().find(opens) {
                None => self.verdict = Verdict::Unframed,
                Some(framing) if side.given + input.len() >= framing.header => self.verdict = Verdict::Framed(*framing),
                Some(_) => side.header.extend_from_slice(input),
            }
        }
        let left = match self.verdict {
            Verdict::Undecided => None,
            Verdict::Unframed => Some(input.len()),
            Verdict::Framed(framing) => {
                side.header.extend(input.iter().take(framing.header - side.header.len()));
                (side.header.len() == framing.header)
                    .then(|| framing.header + (framing.length)(&side.header) - side.given)
            }
        };
        let Some(left) = left.filter(|&left| left <= input.len()) else {
            side.given += input.len();
            return Portion::Part(std::mem::take(input));
        };
        side.header.clear();
        let bytes = input.split_to(left);
        if std::mem::take(&mut side.given) == 0 { Portion::Whole(bytes) } else { Portion::Last(bytes) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, split};

    /// `F`, `!`, and a length.
    const FRAMING: Framing = Framing {
        header: 3,
        opens: |_, start| start.iter().zip(b"F!").all(|(found, wanted)| found == wanted),
        length: |header| header[2].into(),
    };

    fn messages(reads: Vec<Bytes>) -> Vec<Vec<u8>> {
        let (mut frames, mut messages) = (Frames::default(), vec![Vec::new()]);
        for mut read in reads {
            while !read.is_empty() {
                let piece = frames.cut(Dir::Up, &mut read, &[FRAMING]);
                let (Portion::Whole(bytes) | Portion::Part(bytes) | Portion::Last(bytes)) = &piece;
                messages.last_mut().unwrap().extend_from_slice(bytes);
                messages.extend((!matches!(piece, Portion::Part(_))).then(Vec::new));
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
