//! Decodes live messages as a capture would, and keeps none.

use bytes::Bytes;

use crate::{
    decode::{Decoder, Games},
    model::{ConnectionId, Dir, HttpHead, Record, RecordId, RecordSink, Time},
    wire::{BodyEnd, Event, WebSocketMessage},
};

pub(super) struct LiveDecoder {
    decoder: Decoder,
    heard: Heard,
    connections: ConnectionId,
}

#[derive(Default)]
struct Heard {
    last: RecordId,
    records: Vec<Record>,
}

impl LiveDecoder {
    pub(super) fn new(games: Games) -> Self {
        Self { decoder: Decoder::new(games), heard: Heard::default(), connections: 0 }
    }

    /// A number for one exchange or socket, until [`Self::close`].
    pub(super) fn open(&mut self) -> ConnectionId {
        self.connections += 1;
        self.connections
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.decoder.close(conn, &mut self.heard);
        self.heard.records.clear();
    }

    /// A request or response, and the Engine.IO packets that it carried.
    pub(super) fn decode_http(&mut self, conn: ConnectionId, http: HttpHead, body: Bytes) -> (Record, Vec<Record>) {
        let dir = if http.status.is_some() { Dir::Down } else { Dir::Up };
        let mut records = self.hear(conn, dir, [Event::Head(http), Event::Body(body), Event::End(BodyEnd::Whole)]);
        (records.remove(0), records)
    }

    /// Nothing while a packet awaits its attachments.
    pub(super) fn decode_message(&mut self, conn: ConnectionId, dir: Dir, message: WebSocketMessage) -> Vec<Record> {
        self.hear(conn, dir, [Event::Message(message)])
    }

    /// Decodes a record again, with the `key` that it has now.
    pub(super) fn decode_again(&mut self, record: Record) -> Record {
        self.decoder.add_record(record, &mut self.heard);
        self.heard.records.remove(0)
    }

    fn hear(&mut self, conn: ConnectionId, dir: Dir, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
        events.into_iter().for_each(|event| self.decoder.event(conn, dir, Time::now(), event, &mut self.heard));
        std::mem::take(&mut self.heard.records)
    }
}

impl RecordSink for Heard {
    fn next_id(&mut self) -> RecordId {
        self.last += 1;
        self.last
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
