//! One connection's segments, put back in the order in which its two ends saw them.
//!
//! A segment waits for the bytes before it, and for those that it acknowledges, so an answer never comes ahead of
//! its question. What it waits for may never have been captured; [`Tcp::next`] is told when to stop waiting.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::link::Segment;
use crate::model::Time;

/// How long a capture may have packets out of order.
pub(super) const REORDERING: Duration = Duration::from_secs(1);

/// How long a sender may take to repeat what the receiver is missing too.
const RETRANSMISSION: Duration = Duration::from_secs(120);

/// An acknowledgement further ahead than this is taken for damage.
const BELIEVED_GAP: i64 = 16 << 20;

/// What keeping a segment costs beyond its payload.
const OVERHEAD: usize = 128;

/// One end or the other: 0 or 1.
pub(super) type End = usize;

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Data(Bytes),
    /// That many bytes were not captured.
    Gap(u64),
    Fin,
}

#[derive(Default)]
pub(super) struct Tcp {
    halves: [Half; 2],
    /// The end that opened it, where that was seen.
    pub(super) client: Option<End>,
    /// The bytes that wait.
    pub(super) held: usize,
    time: Time,
}

/// What one end sent. Positions are sequence numbers that do not wrap.
#[derive(Default)]
struct Half {
    syn: Option<u32>,
    /// Near the positions in use, to unwrap others by.
    anchor: Option<i64>,
    /// Of the next byte to give out. Without a SYN it is unknown until the earliest segments have had time to show.
    next: Option<i64>,
    acknowledged: Option<i64>,
    waiting: BTreeMap<i64, Waiting>,
    is_finished: bool,
}

struct Waiting {
    payload: Bytes,
    fin: bool,
    ack: Option<i64>,
    time: Time,
}

impl Half {
    fn position(&mut self, seq: u32) -> i64 {
        let anchor = self.next.unwrap_or_else(|| *self.anchor.get_or_insert(seq.into()));
        anchor + i64::from(seq.wrapping_sub(anchor as u32) as i32)
    }

    fn front(&self) -> Option<(i64, &Waiting)> {
        self.waiting.first_key_value().map(|(&position, waiting)| (position, waiting))
    }

    fn has_hole(&self) -> bool {
        self.front().is_some_and(|(position, _)| self.next.is_none_or(|next| next < position))
    }

    /// Gives the length of what was passed over, if anything is known to have been.
    fn skip_to(&mut self, position: i64) -> Option<u64> {
        let before = self.next;
        self.next = before.max(Some(position));
        before.filter(|&before| before < position).map(|before| before.abs_diff(position))
    }

    /// Passes over what the other end says it received. One byte may be just a FIN.
    fn skip_acknowledged(&mut self, ack: Option<i64>) -> Option<u64> {
        let (next, ack) = self.next.zip(ack).filter(|_| self.waiting.is_empty())?;
        (2..BELIEVED_GAP).contains(&(ack - next)).then(|| self.skip_to(ack))?
    }

    /// Whether all that the other end had received by `ack` was given out.
    fn has_reached(&self, ack: Option<i64>) -> bool {
        let reached = self.next.or(self.front().map(|(position, _)| position));
        self.is_finished || reached.zip(ack).is_none_or(|(reached, ack)| ack <= reached)
    }
}

impl Tcp {
    /// Whether that segment opens another connection between the same ports.
    pub(super) fn is_replaced_by(&self, end: End, segment: &Segment) -> bool {
        let half = &self.halves[end];
        segment.syn
            && half.syn.map_or(half.next.is_some_and(|next| (next as u32).wrapping_sub(segment.seq) > 1 << 20), |syn| {
                syn != segment.seq
            })
    }

    pub(super) fn is_finished(&self) -> bool {
        self.halves.iter().all(|half| half.is_finished)
    }

    /// Where each end had got to.
    pub(super) fn positions(&self) -> [Option<u32>; 2] {
        self.halves.each_ref().map(|half| half.next.map(|next| next as u32))
    }

    pub(super) fn add(&mut self, end: End, time: Time, segment: Segment) {
        let Segment { seq, ack, syn, fin, payload, .. } = segment;
        let peer = &mut self.halves[1 - end];
        let ack = ack.map(|ack| peer.position(ack));
        peer.acknowledged = peer.acknowledged.max(ack);
        if syn {
            self.client = Some(if ack.is_some() { 1 - end } else { end });
            peer.next = peer.next.or(ack);
        }
        let half = &mut self.halves[end];
        let start = half.position(seq) + i64::from(syn);
        if syn {
            (half.syn, half.next) = (Some(seq), half.next.or(Some(start)));
        }
        let length = |payload: &Bytes, fin| payload.len() as i64 + i64::from(fin);
        // A keep-alive repeats the last byte, or makes one up.
        let is_keep_alive = half.next.is_none() && payload.len() == 1 && half.acknowledged == Some(start + 1);
        let is_old = half.is_finished || half.next.is_some_and(|next| start + length(&payload, fin) <= next);
        let known = half.waiting.get(&start).map_or(0, |known| length(&known.payload, known.fin));
        if length(&payload, fin) > known && !is_old && !is_keep_alive {
            self.held += payload.len() + OVERHEAD;
            if let Some(shorter) = half.waiting.insert(start, Waiting { payload, fin, ack, time }) {
                self.held -= shorter.payload.len() + OVERHEAD;
            }
        }
    }

    /// The next piece that is due by `now`; without a time, nothing waits.
    pub(super) fn next(&mut self, now: Option<Time>) -> Option<(End, Time, Piece)> {
        loop {
            let ends = || (0..2).filter_map(|end| Some((end, &self.halves[end], self.halves[end].front()?)));
            let earliest = |&(_, _, (_, waiting)): &(End, &Half, (i64, &Waiting))| waiting.time;
            let ready = ends()
                .filter(|&(end, half, (_, waiting))| !half.has_hole() && self.halves[1 - end].has_reached(waiting.ack));
            let end = match ready.min_by_key(earliest) {
                Some((end, ..)) => end,
                None => {
                    // A hole comes first: what waits without one is waiting for it.
                    let (end, half, (position, waiting)) =
                        ends().min_by_key(|found| (!found.1.has_hole(), earliest(found)))?;
                    let patience = match half.next {
                        None if half.acknowledged > Some(position) => Duration::ZERO,
                        Some(next) if next < position && half.acknowledged <= Some(next) => RETRANSMISSION,
                        _ => REORDERING,
                    };
                    if now.is_some_and(|now| now.since(waiting.time) < patience) {
                        return None;
                    }
                    let (time, ack) = (self.time.max(waiting.time), waiting.ack);
                    let is_unknown = half.next.is_none();
                    if let Some(length) = self.halves[end].skip_to(position) {
                        return Some((end, time, Piece::Gap(length)));
                    } else if is_unknown {
                        continue;
                    } else if let Some(length) = self.halves[1 - end].skip_acknowledged(ack) {
                        return Some((1 - end, time, Piece::Gap(length)));
                    }
                    end
                }
            };
            if let Some(piece) = self.take(end) {
                return Some((end, self.time, piece));
            }
        }
    }

    /// What is new in that end's first segment, which has no hole before it.
    fn take(&mut self, end: End) -> Option<Piece> {
        let half = &mut self.halves[end];
        let (start, waiting) = half.waiting.pop_first()?;
        if half.waiting.is_empty() {
            // An emptied map keeps a node, which is most of what an idle connection would cost.
            half.waiting.clear();
        }
        let (next, stop) = (half.next?, start + waiting.payload.len() as i64);
        self.held -= waiting.payload.len() + OVERHEAD;
        self.time = self.time.max(waiting.time);
        if half.is_finished {
            None
        } else if next < stop {
            half.next = Some(stop);
            if waiting.fin && !half.waiting.contains_key(&stop) {
                half.waiting.insert(stop, Waiting { payload: Bytes::new(), ..waiting });
                self.held += OVERHEAD;
            }
            Some(Piece::Data(waiting.payload.slice((next - start) as usize..)))
        } else if waiting.fin && next == stop {
            (half.next, half.is_finished) = (Some(stop + 1), true);
            Some(Piece::Fin)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Close to where sequence numbers wrap.
    const START: u32 = u32::MAX - 40;

    fn segment(at: usize, acknowledged: usize, payload: &[u8]) -> Segment {
        let (address, number) = (([127, 0, 0, 1], 1).into(), |at: usize| START.wrapping_add(1 + at as u32));
        let (seq, ack, payload) = (number(at), Some(number(acknowledged)), Bytes::copy_from_slice(payload));
        Segment { from: address, to: address, seq, ack, syn: false, fin: false, reset: false, payload }
    }

    fn play(segments: impl IntoIterator<Item = (End, Segment)>) -> Vec<(End, Piece)> {
        let (mut tcp, time, mut pieces) = (Tcp::default(), Time::default(), Vec::new());
        tcp.add(1, time, Segment { seq: START, syn: true, ..segment(0, 0, b"") });
        for (end, segment) in segments {
            tcp.add(end, time, segment);
            pieces.extend(std::iter::from_fn(|| tcp.next(Some(time))));
        }
        pieces.extend(std::iter::from_fn(|| tcp.next(None)));
        assert_eq!(tcp.held, 0);
        pieces.into_iter().map(|(end, _, piece)| (end, piece)).collect()
    }

    #[test]
    fn a_lost_answer_is_a_gap_ahead_of_the_next_question() {
        let pieces = play([(0, segment(0, 0, b"a?")), (0, segment(2, 5, b"b?")), (1, segment(5, 4, b"b!"))]);
        let data = |text: &'static str| Piece::Data(text.into());
        assert_eq!(pieces, [(0, data("a?")), (1, Piece::Gap(5)), (0, data("b?")), (1, data("b!"))]);
        // Also where nothing after it shows the hole yet.
        assert_eq!(play([(0, segment(0, 0, b"a?")), (0, segment(2, 5, b"b?"))]), pieces[..3]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_order_and_overlap_gives_the_question_and_then_its_answer(
            order in Just((0..20).collect::<Vec<usize>>()).prop_shuffle(),
            repeats in proptest::collection::vec((0..20_usize, 0..200_usize, 1..30_usize), 0..10),
        ) {
            let stream: Vec<u8> = (0..200).collect();
            let mut spans: Vec<(usize, usize)> = order.into_iter().map(|number| (number * 10, 10)).collect();
            repeats.into_iter().for_each(|(place, at, length)| spans.insert(place, (at, length)));
            let pieces = play(spans.into_iter().map(|(at, length)| match at {
                ..100 => (0, segment(at, 0, &stream[at..(at + length).min(100)])),
                _ => (1, segment(at - 100, 100, &stream[at..(at + length).min(200)])),
            }));
            let bytes = pieces.into_iter().flat_map(|(_, piece)| if let Piece::Data(data) = piece { data } else { "?".into() });
            prop_assert_eq!(bytes.collect::<Vec<u8>>(), stream);
        }
    }
}
