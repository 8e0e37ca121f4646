//! Hands each event of a connection to its HTTP/2 stream, which is decoded as if it were a connection of its own.

use foldhash::HashMap;

use super::{
    record_emitter::Emitter,
    wire_events_to_records::{Connection, SharedState},
};
use crate::{
    model::{ConnectionId, Dir, Kind, Record, StreamId, Time},
    wire::{BodyEnd, Event, Http2Event, http2::ErrorCode},
};

/// The decoder's state for one connection, with that of its streams if it speaks HTTP/2.
#[derive(Default)]
pub(super) struct MultiplexedConnection {
    /// The state for what is on no stream, which is all of an HTTP/1 connection.
    pub(super) base: Connection,
    streams: HashMap<StreamId, Box<Connection>>,
    /// The stream that the events in each direction are on, or 0.
    current: [StreamId; 2],
}

impl MultiplexedConnection {
    /// Handles one wire event, which was seen at `time` in direction `dir`.
    pub(super) fn handle(
        &mut self,
        conn: ConnectionId,
        dir: Dir,
        time: Time,
        event: Event,
        shared: &mut SharedState,
        emitter: &mut Emitter,
    ) {
        let id = self.current[dir];
        let Event::Http2(event) = event else {
            self.find_or_open(id).handle(conn, dir, time, event, shared, emitter);
            return;
        };
        match event {
            Http2Event::Stream(id) => self.current[dir] = id,
            Http2Event::Upgraded => {
                self.find_or_open(1).requests = std::mem::take(&mut self.base.requests);
            }
            Http2Event::Promise(request) => {
                let stream = self.find_or_open(id);
                stream.handle(conn, Dir::Up, time, Event::Head(*request), shared, emitter);
                stream.add_note(Dir::Up, "pushed by the server".into());
                stream.handle(conn, Dir::Up, time, Event::End(BodyEnd::Whole), shared, emitter);
            }
            Http2Event::Note(note) => self.find_or_open(id).add_note(dir, note),
            Http2Event::Closed(reset) => {
                let Some(mut stream) = self.streams.remove(&id) else { return };
                if let Some(code) = reset {
                    let record = Record { conn, stream: Some(id), dir, time, ..Record::default() };
                    cut_by_reset(&mut stream, record, code, shared, emitter);
                }
                stream.close(shared, emitter);
            }
            Http2Event::GoAway(code, debug_data) => {
                let mut note = format!("the {} ended the connection with {code}", sender(dir));
                if !debug_data.is_empty() {
                    note = format!("{note}: {}", String::from_utf8_lossy(&debug_data));
                }
                let record = Record { conn, dir, time, host: self.base.host.clone(), ..Record::default() };
                emitter.emit(remark(record, Kind::Error, "goaway", note));
            }
        }
    }

    /// Emits whatever the connection and its streams left unfinished.
    pub(super) fn close(self, shared: &mut SharedState, emitter: &mut Emitter) {
        self.base.close(shared, emitter);
        let mut streams: Vec<_> = self.streams.into_iter().collect();
        streams.sort_unstable_by_key(|&(id, _)| id);
        for (_, stream) in streams {
            stream.close(shared, emitter);
        }
    }

    /// Returns the state of a stream, or with `None` of what is on no stream.
    pub(super) fn get_mut(&mut self, stream: Option<StreamId>) -> Option<&mut Connection> {
        match stream {
            Some(id) => self.streams.get_mut(&id).map(Box::as_mut),
            None => Some(&mut self.base),
        }
    }

    fn find_or_open(&mut self, id: StreamId) -> &mut Connection {
        if id == 0 {
            return &mut self.base;
        }
        self.streams.entry(id).or_insert_with(|| Box::new(Connection::for_stream(id, self.base.host.clone())))
    }
}

/// Cuts short the messages of a stream that was reset. If its request has no response, `record` says why.
fn cut_by_reset(
    stream: &mut Connection,
    record: Record,
    code: ErrorCode,
    shared: &mut SharedState,
    emitter: &mut Emitter,
) {
    let why = format!("the {} reset the stream with {code}", sender(record.dir));
    for dir in Dir::BOTH {
        stream.handle(record.conn, dir, record.time, Event::End(BodyEnd::Cut(why.clone())), shared, emitter);
    }
    if let Some(request) = stream.requests.oldest() {
        // A client cancels whatever it no longer needs, which is no failure.
        let kind = if record.dir == Dir::Up { Kind::Control } else { Kind::Error };
        let note = format!("{why} before record {request} had a response");
        emitter.emit(remark(Record { host: stream.host.clone(), ..record }, kind, "reset", note));
    }
}

fn remark(record: Record, kind: Kind, name: &str, note: String) -> Record {
    let failure = if kind == Kind::Error { Some(name.into()) } else { None };
    Record { kind, name: name.into(), failure, notes: vec![note.into()], ..record }
}

fn sender(dir: Dir) -> &'static str {
    if dir == Dir::Up { "client" } else { "server" }
}
