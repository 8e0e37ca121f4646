//! The first stage of decoding: it turns the wire events of all a session's connections into records, paired and in
//! order.

use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    ConnectionCiphers, Games, Interpreter, http2_stream_dispatch::MultiplexedConnection, record_emitter::Emitter,
    wire_events_to_records::SharedState,
};
use crate::{
    model::{ConnectionId, Dir, Record, RecordId, RecordSink, Time},
    wire::Event,
};

/// How long a body may take before [`Decoder::tick`] publishes its record unfinished.
const SLOW_BODY_DELAY: Duration = Duration::from_millis(25);

/// Decodes one session, of any number of connections.
pub struct Decoder {
    interpreter: Interpreter,
    connections: HashMap<ConnectionId, MultiplexedConnection>,
    shared: SharedState,
}

impl Decoder {
    pub fn new(games: Games) -> Self {
        let frame_formats = games.frame_formats();
        Self {
            interpreter: Interpreter::new(games),
            connections: HashMap::default(),
            shared: SharedState::new(frame_formats),
        }
    }

    /// Sets the host of a connection's server, for records that have no URL to name it.
    pub fn open(&mut self, conn: ConnectionId, host: String) {
        self.connections.entry(conn).or_default().base.host = host;
    }

    /// Handles one event from a [`Conversation`](crate::wire::Conversation). Each record that it completes goes to
    /// `sink`.
    pub fn event(&mut self, conn: ConnectionId, dir: Dir, time: Time, event: Event, sink: &mut dyn RecordSink) {
        let connection = self.connections.entry(conn).or_default();
        let emitter = &mut Emitter::new(&mut self.interpreter, sink);
        connection.handle(conn, dir, time, event, &mut self.shared, emitter);
    }

    /// Handles a whole TCP frame that the proxy holds, as [`Self::event`] does. If the frame's game has a stream cipher,
    /// returns the ciphers with which the frame must be delivered.
    pub fn held_frame(
        &mut self,
        conn: ConnectionId,
        dir: Dir,
        time: Time,
        frame: Bytes,
        sink: &mut dyn RecordSink,
    ) -> Option<ConnectionCiphers> {
        self.interpreter.tcp.is_frame_held = true;
        self.event(conn, dir, time, Event::Raw(frame), sink);
        self.interpreter.tcp.is_frame_held = false;
        self.interpreter.tcp.ciphers(conn)
    }

    /// Sends to `sink` whatever the connection left unfinished, and forgets the connection.
    pub fn close(&mut self, conn: ConnectionId, sink: &mut dyn RecordSink) {
        if let Some(connection) = self.connections.remove(&conn) {
            connection.close(&mut self.shared, &mut Emitter::new(&mut self.interpreter, sink));
        }
        self.interpreter.tcp.close(conn);
    }

    /// Closes every connection, in the order of their ids.
    pub fn close_all(&mut self, sink: &mut dyn RecordSink) {
        let mut open: Vec<ConnectionId> = self.connections.keys().copied().collect();
        open.sort_unstable();
        for conn in open {
            self.close(conn, sink);
        }
    }

    /// Sends to `sink` the unfinished records of bodies that are slow to arrive. Only a live capture needs this.
    ///
    /// Returns `true` if some body started too recently to count as slow, so that the caller should call again soon.
    pub fn tick(&mut self, now: Time, sink: &mut dyn RecordSink) -> bool {
        let mut has_recent_body = false;
        for &(conn, stream, dir) in &self.shared.unfinished {
            let message =
                self.connections.get_mut(&conn).and_then(|connection| connection.get_mut(stream)?.partial_message(dir));
            match message {
                Some(message) if message.is_published() || now.since(message.record.time) >= SLOW_BODY_DELAY => {
                    message.publish(sink);
                }
                _ => has_recent_body = true,
            }
        }
        has_recent_body
    }

    /// Adds a record that needs no framing, such as an error or a row of another tool's file. Returns its id.
    pub fn add_record(&mut self, record: Record, sink: &mut dyn RecordSink) -> RecordId {
        Emitter::new(&mut self.interpreter, sink).emit(record)
    }
}
