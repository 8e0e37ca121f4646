//! Decodes the live messages of a replay as a capture would, and stores none of them.

use bytes::Bytes;

use crate::{
    decode::{Decoder, Games},
    model::{ConnectionId, Dir, HttpHead, Record, RecordId, RecordSink, Time},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// A [`Decoder`] that takes whole messages and returns their records at once.
pub(super) struct LiveDecoder {
    decoder: Decoder,
    sink: MemorySink,
    last_conn: ConnectionId,
}

/// A decoded HTTP request or response.
pub(super) struct DecodedHttp {
    pub(super) record: Record,
    /// The Engine.IO packets in the body, if it is a polling body.
    pub(super) packets: Vec<Record>,
}

/// Collects the records of the message that is being decoded.
#[derive(Default)]
struct MemorySink {
    last_id: RecordId,
    records: Vec<Record>,
}

impl LiveDecoder {
    pub(super) fn new(games: Games) -> Self {
        Self { decoder: Decoder::new(games), sink: MemorySink::default(), last_conn: 0 }
    }

    /// Returns a new connection number, for one exchange or one socket. It is valid until [`Self::close`].
    pub(super) fn open(&mut self) -> ConnectionId {
        self.last_conn += 1;
        self.last_conn
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.decoder.close(conn, &mut self.sink);
        self.sink.records.clear();
    }

    /// Decodes a whole request, or the whole response to the connection's request.
    pub(super) fn decode_http(&mut self, conn: ConnectionId, head: HttpHead, body: Bytes) -> DecodedHttp {
        let dir = if head.status.is_some() { Dir::Down } else { Dir::Up };
        let mut records = self.decode(conn, dir, [Event::Head(head), Event::Body(body), Event::End(BodyEnd::Whole)]);
        let record = records.remove(0);
        DecodedHttp { record, packets: records }
    }

    /// Returns the records that a WebSocket message completes: none while a packet awaits its attachments.
    pub(super) fn decode_message(&mut self, conn: ConnectionId, dir: Dir, message: WebSocketMessage) -> Vec<Record> {
        self.decode(conn, dir, [Event::Message(message)])
    }

    /// Decodes a record again, with the `key` that it has now.
    pub(super) fn decode_again(&mut self, record: Record) -> Record {
        self.decoder.add_record(record, &mut self.sink);
        self.sink.records.remove(0)
    }

    fn decode(&mut self, conn: ConnectionId, dir: Dir, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
        for event in events {
            self.decoder.event(conn, dir, Time::now(), event, &mut self.sink);
        }
        std::mem::take(&mut self.sink.records)
    }
}

impl RecordSink for MemorySink {
    fn next_id(&mut self) -> RecordId {
        self.last_id += 1;
        self.last_id
    }

    fn add(&mut self, record: Record) {
        self.records.push(record);
    }

    fn revise(&mut self, record: Record) {
        if let Some(older) = self.records.iter_mut().find(|older| older.id == record.id) {
            *older = record;
        }
    }

    fn spill(&mut self, _: RecordId, _: Bytes) {}
}
