//! Decodes live messages as a capture would, and keeps none.

use bytes::Bytes;

use crate::{
    decode::{Decoder, Games},
    model::{Conn, Dir, Http, Id, Record, Sink, Time},
    wire::{Ending, Event, Message},
};

pub(super) struct Ear {
    decoder: Decoder,
    heard: Heard,
    connections: Conn,
}

#[derive(Default)]
struct Heard {
    last: Id,
    records: Vec<Record>,
}

impl Ear {
    pub(super) fn new(games: Games) -> Self {
        Self { decoder: Decoder::new(games), heard: Heard::default(), connections: 0 }
    }

    /// A number for one exchange or socket, until [`Self::close`].
    pub(super) fn open(&mut self) -> Conn {
        self.connections += 1;
        self.connections
    }

    pub(super) fn close(&mut self, conn: Conn) {
        self.decoder.close(conn, &mut self.heard);
        self.heard.records.clear();
    }

    /// A request or response, and the Engine.IO packets that it carried.
    pub(super) fn http(&mut self, conn: Conn, http: Http, body: Bytes) -> (Record, Vec<Record>) {
        let dir = if http.status.is_some() { Dir::Down } else { Dir::Up };
        let mut records = self.hear(conn, dir, [Event::Head(http), Event::Body(body), Event::End(Ending::Whole)]);
        (records.remove(0), records)
    }

    /// Nothing while a packet awaits its attachments.
    pub(super) fn message(&mut self, conn: Conn, dir: Dir, message: Message) -> Vec<Record> {
        self.hear(conn, dir, [Event::Message(message)])
    }

    /// Decodes a record again, with the `key` that it has now.
    pub(super) fn again(&mut self, record: Record) -> Record {
        self.decoder.record(record, &mut self.heard);
        self.heard.records.remove(0)
    }

    fn hear(&mut self, conn: Conn, dir: Dir, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
        events.into_iter().for_each(|event| self.decoder.event(conn, dir, Time::now(), event, &mut self.heard));
        std::mem::take(&mut self.heard.records)
    }
}

impl Sink for Heard {
    fn next_id(&mut self) -> Id {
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

    fn spill(&mut self, _: Id, _: Bytes) {}
}
