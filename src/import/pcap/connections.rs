//! Assigns a capture's TCP segments to their connections, and closes connections so that memory stays bounded.

use std::{collections::BTreeSet, net::SocketAddr};

use foldhash::HashMap;

use super::{
    decode_reassembled_stream::StreamDecoder,
    feed_item_sink::StreamOutput,
    link_and_ip_layers::TcpSegment,
    tcp::{MAX_REORDERING_DELAY, TcpReassembler},
};
use crate::{
    decode::RecentMap,
    model::{ConnectionId, Time},
};

/// When this many connections are open, the half that have been silent longest are closed.
const MAX_OPEN_CONNECTIONS: usize = 16_384;

/// When more bytes than this wait for earlier ones, the earlier ones are given up as a gap.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// How often, in the capture's own time, the waiting connections are checked.
const SWEEP_INTERVAL_NANOS: u64 = 100_000_000;

/// The two addresses of a connection, with the lower one first, so that both directions have the same key.
type AddressPair = [SocketAddr; 2];

/// The TCP connections of one capture.
#[derive(Default)]
pub(super) struct ConnectionTable {
    open: HashMap<AddressPair, CapturedConnection>,
    /// The sequence number at which each end of a closed connection stopped, so that a late retransmission is not taken
    /// for a new connection.
    closed: RecentMap<AddressPair, [Option<u32>; 2]>,
    /// The connections that have buffered segments, or were reset.
    waiting: BTreeSet<AddressPair>,
    /// The sum of all connections' buffered bytes.
    buffered_bytes: usize,
    last_sweep: Time,
    last_id: ConnectionId,
}

#[derive(Default)]
struct CapturedConnection {
    id: ConnectionId,
    tcp: TcpReassembler,
    /// `None` until the connection's first data.
    stream: Option<StreamDecoder>,
    last_packet_time: Time,
    is_reset: bool,
}

impl ConnectionTable {
    /// Adds a segment to its connection, and decodes whatever that makes ready.
    pub(super) fn add_segment(&mut self, time: Time, segment: TcpSegment, out: &mut StreamOutput) {
        self.sweep_if_due(time, out);

        let sender = usize::from(segment.from > segment.to);
        let addresses = if sender == 0 { [segment.from, segment.to] } else { [segment.to, segment.from] };
        if let Some(connection) = self.open.get(&addresses) {
            if connection.tcp.is_replaced_by(sender, &segment) {
                self.close(addresses, out);
            }
        } else if !segment.syn && (segment.reset || self.is_late_retransmission(addresses, sender, &segment)) {
            return;
        }
        if self.open.len() >= MAX_OPEN_CONNECTIONS {
            self.close_oldest(MAX_OPEN_CONNECTIONS / 2, out);
        }

        let connection = self.open.entry(addresses).or_insert_with(|| {
            self.last_id += 1;
            CapturedConnection { id: self.last_id, ..CapturedConnection::default() }
        });
        connection.last_packet_time = time;
        connection.is_reset |= segment.reset;
        self.buffered_bytes -= connection.tcp.buffered_bytes;
        connection.tcp.add_segment(sender, time, segment);
        self.buffered_bytes += connection.tcp.buffered_bytes;
        self.advance(addresses, Some(time), out);
    }

    /// Closes every connection, at the end of the capture.
    pub(super) fn close_all(&mut self, out: &mut StreamOutput) {
        self.close_oldest(usize::MAX, out);
    }

    /// Advances the waiting connections, if the interval has passed or too much is buffered.
    fn sweep_if_due(&mut self, time: Time, out: &mut StreamOutput) {
        let is_over_limit = self.buffered_bytes > MAX_BUFFERED_BYTES;
        if !is_over_limit && time.nanos().abs_diff(self.last_sweep.nanos()) < SWEEP_INTERVAL_NANOS {
            return;
        }
        self.last_sweep = time;
        let now = if is_over_limit { None } else { Some(time) };
        for addresses in std::mem::take(&mut self.waiting) {
            self.advance(addresses, now, out);
        }
    }

    /// Whether a segment repeats data of a connection that was closed.
    fn is_late_retransmission(&self, addresses: AddressPair, sender: usize, segment: &TcpSegment) -> bool {
        let Some(final_sequence_numbers) = self.closed.get(&addresses) else { return false };
        let Some(final_seq) = final_sequence_numbers[sender] else { return false };
        let segment_end = segment.seq.wrapping_add(segment.payload.len() as u32);
        final_seq.wrapping_sub(segment_end) < MAX_BUFFERED_BYTES as u32
    }

    /// Decodes what is due on a connection by `now`, and closes it if it is over. With `None`, nothing waits any longer.
    fn advance(&mut self, addresses: AddressPair, now: Option<Time>, out: &mut StreamOutput) {
        let Some(connection) = self.open.get_mut(&addresses) else { return };
        self.buffered_bytes -= connection.tcp.buffered_bytes;
        connection.decode_due_data(addresses, now, out);
        self.buffered_bytes += connection.tcp.buffered_bytes;

        // What was on its way when the reset went out still arrives in the capture.
        let is_reset_final =
            connection.is_reset && now.is_none_or(|now| now.since(connection.last_packet_time) >= MAX_REORDERING_DELAY);
        if is_reset_final || connection.tcp.is_finished() {
            self.close(addresses, out);
        } else if connection.tcp.buffered_bytes > 0 || connection.is_reset {
            self.waiting.insert(addresses);
        }
    }

    fn close(&mut self, addresses: AddressPair, out: &mut StreamOutput) {
        let Some(mut connection) = self.open.remove(&addresses) else { return };
        self.buffered_bytes -= connection.tcp.buffered_bytes;
        connection.decode_due_data(addresses, None, out);
        self.closed.insert(addresses, connection.tcp.next_sequence_numbers());
        if let Some(stream) = connection.stream {
            stream.close(connection.last_packet_time, out);
        }
    }

    /// Closes the `count` connections that have been silent longest.
    fn close_oldest(&mut self, count: usize, out: &mut StreamOutput) {
        let mut by_age: Vec<(Time, AddressPair)> =
            self.open.iter().map(|(&addresses, connection)| (connection.last_packet_time, addresses)).collect();
        by_age.sort_unstable();
        for (_, addresses) in by_age.into_iter().take(count) {
            self.close(addresses, out);
        }
    }
}

impl CapturedConnection {
    fn decode_due_data(&mut self, addresses: AddressPair, now: Option<Time>, out: &mut StreamOutput) {
        while let Some(piece) = self.tcp.next_piece(now) {
            let client = self.tcp.client;
            let stream = self.stream.get_or_insert_with(|| StreamDecoder::new(self.id, addresses, client, &piece, out));
            stream.add_piece(piece, out);
        }
    }
}
