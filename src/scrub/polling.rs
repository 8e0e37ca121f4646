//! Engine.IO's polling bodies. Their packets are records too, and only those can be scrubbed: so the body is
//! emptied, and then made again from them.

use crate::{
    decode::{
        layers::{LayerTrace, compression, plain},
        socketio::{self, polling},
    },
    model::{Body, Record},
    wire::WebSocketMessage,
};

pub(super) fn is_poll(record: &Record) -> bool {
    record.http.as_ref().is_some_and(polling::carries_packets)
}

/// Puts these packets in the place of its own, which it must have.
pub(super) fn fill(record: &mut Record, packets: &[WebSocketMessage]) -> Option<()> {
    polling::read_packets(record)?;
    polling::write_packets(record, packets).ok()?;
    let trail = &mut LayerTrace::default();
    let content = compression::decode_content(record.http.as_ref()?, &record.raw, trail).ok()?;
    record.body = plain::decode(&content, "", trail).0;
    (record.body != Body::None).then_some(())
}

/// Gives each scrubbed polling body the scrubbed packets that follow it.
pub fn rebuild_polling_bodies(records: impl Iterator<Item = Record>) -> impl Iterator<Item = Record> {
    let (mut records, mut packets) = (records.peekable(), Vec::new().into_iter());
    std::iter::from_fn(move || {
        if let Some(packet) = packets.next() {
            return Some(packet);
        }
        let mut record = records.next()?;
        if is_poll(&record) {
            // A packet whose attachments came in a later body follows that one, which may be on another connection.
            let is_within = |next: &Record| next.dir == record.dir && next.packet().is_some_and(|packet| packet.polled);
            let within: Vec<Record> = std::iter::from_fn(|| records.next_if(is_within)).collect();
            fill(&mut record, &within.iter().flat_map(socketio::to_messages).collect::<Vec<_>>());
            packets = within.into_iter();
        }
        Some(record)
    })
}
