//! Reassembles one TCP connection: puts its segments back in the order in which its two ends saw them.
//!
//! A segment waits for the bytes before it, and for those that it acknowledges, so a response never comes ahead of its
//! request. Those bytes may never have been captured, so [`TcpReassembler::next_piece`] is told when to stop waiting.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::link_and_ip_layers::TcpSegment;
use crate::model::Time;

/// How long a capture may have packets out of order.
pub(super) const MAX_REORDERING_DELAY: Duration = Duration::from_secs(1);

/// How long a sender may take to retransmit bytes that the receiver is missing too.
const MAX_RETRANSMISSION_DELAY: Duration = Duration::from_secs(120);

/// An acknowledgement that is further ahead than this is taken for damage.
const MAX_ACKNOWLEDGED_GAP_BYTES: i64 = 16 << 20;

/// A SYN that is further than this before the current position belongs to a new connection.
const MAX_LATE_SYN_DISTANCE: u32 = 1 << 20;

/// The memory that buffering a segment costs beyond its payload.
const SEGMENT_OVERHEAD_BYTES: usize = 128;

/// One end of a connection, as 0 or 1. The other end is `1 - endpoint`.
pub(super) type Endpoint = usize;

/// The next thing in the byte stream of one end.
pub(super) struct StreamPiece {
    pub(super) sender: Endpoint,
    pub(super) time: Time,
    pub(super) content: PieceContent,
}

#[derive(Debug, PartialEq)]
pub(super) enum PieceContent {
    Data(Bytes),
    /// This many bytes were not captured.
    Gap(u64),
    /// The sender has finished.
    Fin,
}

/// Buffers the segments of one connection, and returns their data in order.
#[derive(Default)]
pub(super) struct TcpReassembler {
    streams: [HalfStream; 2],
    /// The end that opened the connection, if that was captured.
    pub(super) client: Option<Endpoint>,
    /// The memory that the buffered segments take.
    pub(super) buffered_bytes: usize,
    /// The latest time of any piece so far, so that times never go backwards.
    latest_time: Time,
}

/// What one end sent. A position is a sequence number that does not wrap.
#[derive(Default)]
struct HalfStream {
    /// The sequence number of this end's SYN.
    syn: Option<u32>,
    /// The first position that was seen. Others are unwrapped relative to it until `next_position` is known.
    first_position: Option<i64>,
    /// The position of the next byte to return. Without a SYN, it is unknown until the earliest segments have had time
    /// to arrive.
    next_position: Option<i64>,
    /// The highest position that the other end has acknowledged.
    acknowledged: Option<i64>,
    /// The segments that were not returned yet, by position.
    buffered: BTreeMap<i64, BufferedSegment>,
    is_finished: bool,
}

struct BufferedSegment {
    payload: Bytes,
    fin: bool,
    /// The position in the other end's stream that this segment acknowledges.
    ack: Option<i64>,
    time: Time,
}

impl BufferedSegment {
    /// How many sequence numbers the segment takes. A FIN takes one.
    fn sequence_length(&self) -> i64 {
        self.payload.len() as i64 + i64::from(self.fin)
    }

    fn memory_bytes(&self) -> usize {
        self.payload.len() + SEGMENT_OVERHEAD_BYTES
    }
}

impl HalfStream {
    /// Converts a sequence number to the nearest position.
    fn unwrap_sequence_number(&mut self, seq: u32) -> i64 {
        let nearby = match self.next_position {
            Some(position) => position,
            None => *self.first_position.get_or_insert(seq.into()),
        };
        nearby + i64::from(seq.wrapping_sub(nearby as u32) as i32)
    }

    fn first_buffered(&self) -> Option<(i64, &BufferedSegment)> {
        self.buffered.first_key_value().map(|(&position, segment)| (position, segment))
    }

    /// Whether bytes may be missing before the first buffered segment.
    fn has_hole(&self) -> bool {
        let Some((position, _)) = self.first_buffered() else { return false };
        self.next_position.is_none_or(|next| next < position)
    }

    /// Moves on to `position`. Returns how many bytes that skipped, or `None` if none are known to be skipped.
    fn skip_to(&mut self, position: i64) -> Option<u64> {
        let previous = self.next_position;
        self.next_position = previous.max(Some(position));
        match previous {
            Some(previous) if previous < position => Some(previous.abs_diff(position)),
            _ => None,
        }
    }

    /// Skips the uncaptured bytes that the other end has acknowledged with `ack`, and returns how many those are.
    fn skip_acknowledged(&mut self, ack: Option<i64>) -> Option<u64> {
        let ack = ack?;
        // A single missing byte may be just a FIN.
        let is_plausible_gap = (2..MAX_ACKNOWLEDGED_GAP_BYTES).contains(&(ack - self.next_position?));
        if !is_plausible_gap || !self.buffered.is_empty() {
            return None;
        }
        self.skip_to(ack)
    }

    /// Whether every byte that the other end acknowledges with `ack` has been returned.
    fn has_returned_up_to(&self, ack: Option<i64>) -> bool {
        let reached = self.next_position.or(self.first_buffered().map(|(position, _)| position));
        match (reached, ack) {
            (Some(reached), Some(ack)) if !self.is_finished => ack <= reached,
            _ => true,
        }
    }

    /// Returns how long the first buffered segment, which is at `position`, waits for what is missing.
    fn max_wait(&self, position: i64) -> Duration {
        match self.next_position {
            // The receiver has this segment already, so nothing earlier will be sent.
            None if self.acknowledged > Some(position) => Duration::ZERO,
            // The receiver lacks the hole too, so the sender will fill it.
            Some(next) if next < position && self.acknowledged <= Some(next) => MAX_RETRANSMISSION_DELAY,
            _ => MAX_REORDERING_DELAY,
        }
    }
}

impl TcpReassembler {
    /// Whether `segment` opens another connection between the same ports.
    pub(super) fn is_replaced_by(&self, sender: Endpoint, segment: &TcpSegment) -> bool {
        if !segment.syn {
            return false;
        }
        let stream = &self.streams[sender];
        match (stream.syn, stream.next_position) {
            (Some(syn), _) => syn != segment.seq,
            (None, Some(next)) => (next as u32).wrapping_sub(segment.seq) > MAX_LATE_SYN_DISTANCE,
            (None, None) => false,
        }
    }

    /// Whether the FINs of both ends have been returned.
    pub(super) fn is_finished(&self) -> bool {
        self.streams.iter().all(|stream| stream.is_finished)
    }

    /// Returns the sequence number that each end has reached.
    pub(super) fn next_sequence_numbers(&self) -> [Option<u32>; 2] {
        self.streams.each_ref().map(|stream| stream.next_position.map(|next| next as u32))
    }

    /// Buffers a segment, unless it has nothing new.
    pub(super) fn add_segment(&mut self, sender: Endpoint, time: Time, segment: TcpSegment) {
        let TcpSegment { seq, ack, syn, fin, payload, .. } = segment;
        let peer = &mut self.streams[1 - sender];
        let ack = ack.map(|ack| peer.unwrap_sequence_number(ack));
        peer.acknowledged = peer.acknowledged.max(ack);
        if syn {
            self.client = Some(if ack.is_some() { 1 - sender } else { sender });
            peer.next_position = peer.next_position.or(ack);
        }

        let stream = &mut self.streams[sender];
        let start = stream.unwrap_sequence_number(seq) + i64::from(syn);
        if syn {
            stream.syn = Some(seq);
            stream.next_position = stream.next_position.or(Some(start));
        }

        let segment = BufferedSegment { payload, fin, ack, time };
        let end = start + segment.sequence_length();
        // A keep-alive repeats the last byte, or makes one up.
        let is_keep_alive =
            stream.next_position.is_none() && segment.payload.len() == 1 && stream.acknowledged == Some(start + 1);
        let is_old = stream.is_finished || stream.next_position.is_some_and(|next| end <= next);
        let buffered_length = stream.buffered.get(&start).map_or(0, BufferedSegment::sequence_length);
        if is_keep_alive || is_old || segment.sequence_length() <= buffered_length {
            return;
        }

        self.buffered_bytes += segment.memory_bytes();
        if let Some(shorter) = stream.buffered.insert(start, segment) {
            self.buffered_bytes -= shorter.memory_bytes();
        }
    }

    /// Returns the next piece that is due by `now`. With `None` for `now`, no segment waits any longer.
    pub(super) fn next_piece(&mut self, now: Option<Time>) -> Option<StreamPiece> {
        loop {
            let sender = match self.ready_sender() {
                Some(sender) => sender,
                None => {
                    let sender = self.blocked_sender()?;
                    let stream = &self.streams[sender];
                    let (position, segment) = stream.first_buffered()?;
                    if now.is_some_and(|now| now.since(segment.time) < stream.max_wait(position)) {
                        return None;
                    }

                    // The wait is over, so what the segment waited for becomes a gap.
                    let time = self.latest_time.max(segment.time);
                    let ack = segment.ack;
                    let was_start_unknown = stream.next_position.is_none();
                    if let Some(length) = self.streams[sender].skip_to(position) {
                        return Some(StreamPiece { sender, time, content: PieceContent::Gap(length) });
                    }
                    if was_start_unknown {
                        continue;
                    }
                    if let Some(length) = self.streams[1 - sender].skip_acknowledged(ack) {
                        return Some(StreamPiece { sender: 1 - sender, time, content: PieceContent::Gap(length) });
                    }
                    sender
                }
            };
            if let Some(content) = self.take_first_segment(sender) {
                return Some(StreamPiece { sender, time: self.latest_time, content });
            }
        }
    }

    /// Returns each end that has buffered segments, with the first of them.
    fn first_segments(&self) -> impl Iterator<Item = (Endpoint, &BufferedSegment)> {
        (0..2).filter_map(|sender| Some((sender, self.streams[sender].buffered.first_key_value()?.1)))
    }

    /// Returns the end whose first segment waits for nothing. If that is true of both, the earlier segment wins.
    fn ready_sender(&self) -> Option<Endpoint> {
        let ready = self.first_segments().filter(|&(sender, segment)| {
            !self.streams[sender].has_hole() && self.streams[1 - sender].has_returned_up_to(segment.ack)
        });
        let (sender, _) = ready.min_by_key(|(_, segment)| segment.time)?;
        Some(sender)
    }

    /// Returns the end whose wait must end first. An end with a hole goes first, since the other is waiting for it.
    fn blocked_sender(&self) -> Option<Endpoint> {
        let segments = self.first_segments();
        let (sender, _) = segments.min_by_key(|&(sender, segment)| (!self.streams[sender].has_hole(), segment.time))?;
        Some(sender)
    }

    /// Removes an end's first segment, which must have no hole before it. Returns what is new in it, if anything.
    fn take_first_segment(&mut self, sender: Endpoint) -> Option<PieceContent> {
        let stream = &mut self.streams[sender];
        let (start, segment) = stream.buffered.pop_first()?;
        if stream.buffered.is_empty() {
            // An emptied map keeps a node, which is most of what an idle connection would cost.
            stream.buffered.clear();
        }
        let next = stream.next_position?;
        self.buffered_bytes -= segment.memory_bytes();
        self.latest_time = self.latest_time.max(segment.time);
        if stream.is_finished {
            return None;
        }

        let data_end = start + segment.payload.len() as i64;
        if next < data_end {
            stream.next_position = Some(data_end);
            // The FIN is returned as a piece of its own, after the data.
            if segment.fin && !stream.buffered.contains_key(&data_end) {
                stream.buffered.insert(data_end, BufferedSegment { payload: Bytes::new(), ..segment });
                self.buffered_bytes += SEGMENT_OVERHEAD_BYTES;
            }
            return Some(PieceContent::Data(segment.payload.slice((next - start) as usize..)));
        }
        if segment.fin && next == data_end {
            stream.next_position = Some(data_end + 1);
            stream.is_finished = true;
            return Some(PieceContent::Fin);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// An initial sequence number that is close to where sequence numbers wrap.
    const INITIAL_SEQ: u32 = u32::MAX - 40;

    fn segment(offset: usize, acknowledged: usize, payload: &[u8]) -> TcpSegment {
        let address = ([127, 0, 0, 1], 1).into();
        let sequence_number = |offset: usize| INITIAL_SEQ.wrapping_add(1 + offset as u32);
        TcpSegment {
            from: address,
            to: address,
            seq: sequence_number(offset),
            ack: Some(sequence_number(acknowledged)),
            syn: false,
            fin: false,
            reset: false,
            payload: Bytes::copy_from_slice(payload),
        }
    }

    fn reassemble(segments: impl IntoIterator<Item = (Endpoint, TcpSegment)>) -> Vec<(Endpoint, PieceContent)> {
        let mut tcp = TcpReassembler::default();
        let time = Time::default();
        let mut pieces = Vec::new();
        tcp.add_segment(1, time, TcpSegment { seq: INITIAL_SEQ, syn: true, ..segment(0, 0, b"") });
        for (sender, segment) in segments {
            tcp.add_segment(sender, time, segment);
            pieces.extend(std::iter::from_fn(|| tcp.next_piece(Some(time))));
        }
        pieces.extend(std::iter::from_fn(|| tcp.next_piece(None)));
        assert_eq!(tcp.buffered_bytes, 0);
        pieces.into_iter().map(|piece| (piece.sender, piece.content)).collect()
    }

    #[test]
    fn a_lost_answer_is_a_gap_ahead_of_the_next_question() {
        let pieces = reassemble([(0, segment(0, 0, b"a?")), (0, segment(2, 5, b"b?")), (1, segment(5, 4, b"b!"))]);
        let data = |text: &'static str| PieceContent::Data(text.into());
        assert_eq!(pieces, [(0, data("a?")), (1, PieceContent::Gap(5)), (0, data("b?")), (1, data("b!"))]);
        // The gap is found even if no later segment shows the hole yet.
        assert_eq!(reassemble([(0, segment(0, 0, b"a?")), (0, segment(2, 5, b"b?"))]), pieces[..3]);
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
            for (position, offset, length) in repeats {
                spans.insert(position, (offset, length));
            }
            let pieces = reassemble(spans.into_iter().map(|(offset, length)| match offset {
                ..100 => (0, segment(offset, 0, &stream[offset..(offset + length).min(100)])),
                _ => (1, segment(offset - 100, 100, &stream[offset..(offset + length).min(200)])),
            }));
            let bytes = pieces.into_iter().flat_map(|(_, content)| match content {
                PieceContent::Data(data) => data,
                _ => "?".into(),
            });
            prop_assert_eq!(bytes.collect::<Vec<u8>>(), stream);
        }
    }
}
