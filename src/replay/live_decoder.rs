//! Decodes the live messages of a replay as a capture would, and stores none of them.

use bytes::Bytes;
use foldhash::HashMap;

use crate::{
    decode::{Decoder, Games},
    model::{ConnectionId, Dir, HttpHead, Kind, Opcode, Record, RecordId, RecordSink, Time, Undecoded},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// A [`Decoder`] that takes whole messages and returns their records at once.
pub(super) struct LiveDecoder {
    decoder: Decoder,
    sink: MemorySink,
    last_conn: ConnectionId,
    /// For each TCP connection, a record with what all its frames have in common.
    tcp_connections: HashMap<ConnectionId, Record>,
}

/// A decoded HTTP request or response.
pub(super) struct DecodedHttp {
    pub(super) record: Record,
    /// The Engine.IO packets of a polling body, or the messages of a gRPC request.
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
        Self {
            decoder: Decoder::new(games),
            sink: MemorySink::default(),
            last_conn: 0,
            tcp_connections: HashMap::default(),
        }
    }

    /// Returns a new connection number, for one exchange or one socket. It is valid until [`Self::close`].
    pub(super) fn open(&mut self) -> ConnectionId {
        self.last_conn += 1;
        self.last_conn
    }

    /// Returns a new connection number, for the live counterpart of the TCP connection that `opening` opened.
    pub(super) fn open_tcp(&mut self, opening: &Record) -> ConnectionId {
        let conn = self.open();
        self.tcp_connections.insert(conn, Record { conn, kind: Kind::Message, ..opening.clone() });
        conn
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.tcp_connections.remove(&conn);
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

    /// Returns the records that a WebSocket message completes: none while a packet awaits its attachments. On a
    /// TCP connection, the message holds a plain frame.
    pub(super) fn decode_message(&mut self, conn: ConnectionId, dir: Dir, message: WebSocketMessage) -> Vec<Record> {
        let Some(common) = self.tcp_connections.get(&conn) else {
            return self.decode(conn, dir, [Event::Message(message)]);
        };
        let frame = Record { dir, time: Time::now(), size: message.payload.len() as u64, ..common.clone() };
        match message.flaw {
            _ if message.opcode == Opcode::Close => Vec::new(),
            Some(why) => vec![Record {
                name: format!("an unreadable frame ({why})"),
                undecoded: Some(Undecoded::Failed(why)),
                ..frame
            }],
            None => vec![self.decode_again(Record { plain_frame: Some(message.payload), ..frame })],
        }
    }

    /// Decodes a record again, with the `key` that it has now.
    pub(super) fn decode_again(&mut self, record: Record) -> Record {
        self.decoder.add_record(record, &mut self.sink);
        self.sink.records.remove(0)
    }

    /// Returns the records that these events complete.
    pub(super) fn decode(
        &mut self,
        conn: ConnectionId,
        dir: Dir,
        events: impl IntoIterator<Item = Event>,
    ) -> Vec<Record> {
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
