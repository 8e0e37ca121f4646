//! Scrubs the HTTP bodies of Engine.IO's polling transport.
//!
//! The packets in such a body are records too, and only those can be scrubbed. So the body is emptied first, and then
//! rebuilt from its scrubbed packets.

use crate::{
    decode::{
        layers::{LayerTrace, compression, plain},
        socketio::{self, polling},
    },
    model::{Body, Record},
    wire::WebSocketMessage,
};

/// Whether a record is an HTTP message whose body carries Engine.IO packets.
pub(super) fn is_polling_body(record: &Record) -> bool {
    record.http.as_ref().is_some_and(polling::carries_packets)
}

/// Replaces the packets in a polling body. Returns `None` if it has no valid packets, or cannot be encoded again.
pub(super) fn replace_packets(record: &mut Record, packets: &[WebSocketMessage]) -> Option<()> {
    polling::read_packets(record)?;
    polling::write_packets(record, packets).ok()?;

    let trace = &mut LayerTrace::default();
    let content = compression::decode_content(record.http.as_ref()?, &record.raw, trace).ok()?;
    let (body, _) = plain::decode(&content, "", trace);
    record.body = body;
    (record.body != Body::None).then_some(())
}

/// Fills each scrubbed polling body in `records` with the scrubbed packets that follow it.
pub fn rebuild_polling_bodies(records: impl Iterator<Item = Record>) -> impl Iterator<Item = Record> {
    let mut records = records.peekable();
    let mut unsent_packets = Vec::new().into_iter();
    std::iter::from_fn(move || {
        if let Some(packet) = unsent_packets.next() {
            return Some(packet);
        }
        let mut record = records.next()?;
        if !is_polling_body(&record) {
            return Some(record);
        }

        // A packet whose attachments came in a later body follows that one, which may be on another connection.
        let is_in_body = |next: &Record| next.dir == record.dir && next.packet().is_some_and(|packet| packet.polled);
        let packets: Vec<Record> = std::iter::from_fn(|| records.next_if(is_in_body)).collect();
        let messages: Vec<WebSocketMessage> = packets.iter().flat_map(socketio::to_messages).collect();
        replace_packets(&mut record, &messages);
        unsent_packets = packets.into_iter();
        Some(record)
    })
}
