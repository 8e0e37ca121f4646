//! Turns one connection's wire events into records: HTTP messages, WebSocket messages and raw TCP frames.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;

use super::{
    FrameChunk, FrameFormat, FrameSplitter,
    http_pairing::PendingRequests,
    partial_message::PartialMessage,
    record_emitter::Emitter,
    socketio::{self, Delivery, SessionTable, SharedAssembler, polling},
};
use crate::{
    model::{
        Authority, ConnectionId, Dir, HttpHead, Kind, Opcode, Protocol, Record, RecordSink, Time, Transport, Undecoded,
    },
    wire::{BodyEnd, Event, WebSocketMessage},
};

const SWITCHING_PROTOCOLS: u16 = 101;

/// The state that all of a session's connections share.
#[derive(Default)]
pub(super) struct SharedState {
    /// The formats of the games that use raw TCP.
    frame_formats: Vec<Arc<FrameFormat>>,
    engineio_sessions: SessionTable,
    /// The connection and direction of each message whose body is still arriving.
    pub(super) unfinished: HashSet<(ConnectionId, Dir)>,
    /// How many bytes those bodies hold in memory, in all.
    buffered_bytes: usize,
}

impl SharedState {
    pub(super) fn new(frame_formats: Vec<Arc<FrameFormat>>) -> Self {
        Self { frame_formats, ..Self::default() }
    }
}

/// The decoder's state for one connection.
#[derive(Default)]
pub(super) struct Connection {
    /// The server's host, from the latest request's URL or else from whoever opened the connection.
    pub(super) host: String,
    /// The message whose body is arriving in each direction.
    partial: [Option<Box<PartialMessage>>; 2],
    requests: PendingRequests,
    websocket: WebSocketProtocol,
    frames: FrameSplitter,
}

/// What a connection's WebSocket messages hold.
#[derive(Default)]
enum WebSocketProtocol {
    /// No handshake was seen, so messages count as plain only until one shows that they are Engine.IO.
    #[default]
    HandshakeMissed,
    /// The handshake's URL does not say. The first message will.
    Undecided,
    Plain,
    EngineIo(SharedAssembler),
}

impl Connection {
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
        let new_record = || Record { conn, dir, time, ..Record::default() };
        match event {
            Event::Head(head) => {
                self.frames.disable();
                self.finish_message(dir, BodyEnd::Cut("another message began".into()), shared, emitter);
                self.start_http_message(new_record(), head, emitter.sink);
                shared.unfinished.insert((conn, dir));
            }
            Event::Body(piece) => {
                if let Some(message) = &mut self.partial[dir] {
                    message.push(piece, &mut shared.buffered_bytes, emitter.sink);
                }
            }
            Event::End(ending) => self.finish_message(dir, ending, shared, emitter),
            Event::Interim(head) => self.handle_interim_response(new_record(), head, emitter),
            Event::Message(message) => self.handle_websocket_message(new_record(), message, shared, emitter),
            Event::Raw(bytes) | Event::Lost(bytes, _) if bytes.is_empty() => {}
            Event::Raw(mut bytes) => {
                self.frames.detect(&self.host, dir, &bytes, &shared.frame_formats);
                while !bytes.is_empty() {
                    let chunk = self.frames.next_chunk(dir, &mut bytes);
                    self.handle_frame_chunk(new_record(), chunk, shared, emitter);
                }
            }
            Event::Lost(bytes, why) => {
                self.frames.disable();
                emitter.interpreter.tcp.give_up(conn);
                let notes = vec![format!("kept raw from here on: {why}").into()];
                emitter.emit(self.tcp_record(Record { notes, ..new_record() }, bytes));
            }
        }
    }

    /// Emits whatever the connection left unfinished.
    pub(super) fn close(mut self, shared: &mut SharedState, emitter: &mut Emitter) {
        for dir in Dir::BOTH {
            self.finish_message(dir, BodyEnd::Cut("the recording ended first".into()), shared, emitter);
            if let WebSocketProtocol::EngineIo(session) = &self.websocket {
                session.lock().flush(dir, &mut |record| emitter.emit(record));
            }
        }
    }

    /// Returns the message whose body is arriving in that direction, if any.
    pub(super) fn partial_message(&mut self, dir: Dir) -> Option<&mut PartialMessage> {
        self.partial[dir].as_deref_mut()
    }

    fn start_http_message(&mut self, mut record: Record, mut head: HttpHead, sink: &mut dyn RecordSink) {
        let dir = record.dir;
        if dir == Dir::Up {
            record.kind = Kind::Request;
            if let Some(authority) = Authority::from_url(&head.url) {
                self.host = authority.host;
            }
        } else {
            record.kind = Kind::Response;
            self.publish_unfinished_request(sink);
            self.requests.pair_response(&mut record, &mut head);
        }
        let record = Record { host: self.host.clone(), http: Some(head), transport: Transport::Http, ..record };
        self.partial[dir] = Some(Box::new(PartialMessage::new(record)));
    }

    /// Publishes a request that the server answers before its body has ended, so that it gets its id first.
    fn publish_unfinished_request(&mut self, sink: &mut dyn RecordSink) {
        if self.requests.needs_unfinished_request()
            && let Some(request) = &mut self.partial[Dir::Up]
        {
            request.publish(sink);
            self.requests.add_unfinished(&request.record);
        }
    }

    fn handle_interim_response(&mut self, record: Record, mut head: HttpHead, emitter: &mut Emitter) {
        self.publish_unfinished_request(emitter.sink);
        self.requests.label_interim(&mut head);
        emitter.emit(Record {
            kind: Kind::Control,
            host: self.host.clone(),
            http: Some(head),
            transport: Transport::Http,
            ..record
        });
    }

    /// Ends the HTTP message or TCP frame that is arriving in that direction, if there is one, and emits its record.
    fn finish_message(&mut self, dir: Dir, ending: BodyEnd, shared: &mut SharedState, emitter: &mut Emitter) {
        let Some(message) = self.partial[dir].take() else { return };
        let is_published = message.is_published();
        let mut record = message.finish(ending, &mut shared.buffered_bytes);
        shared.unfinished.remove(&(record.conn, dir));

        if !is_published {
            record.id = emitter.sink.next_id();
        }
        if dir == Dir::Up {
            self.requests.add_finished(&record);
        }
        self.detect_upgrade(&record, &mut shared.engineio_sessions);
        let polled = polled_packets(&record, &mut shared.engineio_sessions);
        let conn = record.conn;
        let time = record.time;

        emitter.interpret(&mut record);
        if is_published {
            emitter.sink.revise(record);
        } else {
            emitter.sink.add(record);
        }

        // Each packet of a polling body gets a record of its own, after the HTTP message's.
        let Some((session, packets)) = polled else { return };
        for packet in packets {
            shared.engineio_sessions.learn_id(&session, &packet);
            let record = Record { conn, dir, time, host: self.host.clone(), ..Record::default() };
            session.lock().push(record, packet, Delivery::Polling, &mut |record| emitter.emit(record));
        }
    }

    /// If a response switches to WebSocket, notes whether its URL belongs to an Engine.IO session.
    fn detect_upgrade(&mut self, record: &Record, sessions: &mut SessionTable) {
        if let Some(head) = &record.http
            && head.status == Some(SWITCHING_PROTOCOLS)
        {
            self.websocket = match sessions.find_or_open(head) {
                Some(session) => WebSocketProtocol::EngineIo(session),
                None => WebSocketProtocol::Undecided,
            };
        }
    }

    fn handle_websocket_message(
        &mut self,
        mut record: Record,
        mut message: WebSocketMessage,
        shared: &mut SharedState,
        emitter: &mut Emitter,
    ) {
        record.host.clone_from(&self.host);
        if let Some(flaw) = message.flaw.take() {
            record.set_raw(message.payload);
            record.protocol = Protocol::WEBSOCKET;
            record.name = "fragment".into();
            record.undecoded = Some(Undecoded::Failed(flaw));
            emitter.emit(record);
            return;
        }

        let is_data = matches!(message.opcode, Opcode::Text | Opcode::Binary);
        if is_data {
            self.detect_engineio(&message);
            if let WebSocketProtocol::EngineIo(session) = &self.websocket {
                shared.engineio_sessions.learn_id(session, &message);
                session.lock().push(record, message, Delivery::WebSocket, &mut |record| emitter.emit(record));
                return;
            }
        }

        record.set_raw(message.payload);
        record.kind = if is_data { Kind::Message } else { Kind::Control };
        record.transport = Transport::WebSocket(message.opcode);
        emitter.emit(record);
    }

    /// Decides from a text or binary message whether the WebSocket carries Engine.IO, unless that is already known.
    fn detect_engineio(&mut self, message: &WebSocketMessage) {
        if !matches!(self.websocket, WebSocketProtocol::Undecided | WebSocketProtocol::HandshakeMissed) {
            return;
        }
        if let Some(session) = socketio::detect_session(message) {
            self.websocket = WebSocketProtocol::EngineIo(session);
        } else if matches!(self.websocket, WebSocketProtocol::Undecided) {
            self.websocket = WebSocketProtocol::Plain;
        }
    }

    /// Handles raw TCP bytes. A frame that spans reads is buffered as an HTTP body is, within the same limits.
    fn handle_frame_chunk(
        &mut self,
        record: Record,
        chunk: FrameChunk,
        shared: &mut SharedState,
        emitter: &mut Emitter,
    ) {
        let dir = record.dir;
        let is_last = matches!(chunk, FrameChunk::Last(_));
        let bytes = match chunk {
            FrameChunk::Whole(bytes) => {
                emitter.emit(self.tcp_record(record, bytes));
                return;
            }
            FrameChunk::Part(bytes) | FrameChunk::Last(bytes) => bytes,
        };

        shared.unfinished.insert((record.conn, dir));
        let record = self.tcp_record(record, Bytes::new());
        let frame = self.partial[dir].get_or_insert_with(|| Box::new(PartialMessage::new(record)));
        frame.push(bytes, &mut shared.buffered_bytes, emitter.sink);
        if is_last {
            self.finish_message(dir, BodyEnd::Whole, shared, emitter);
        }
    }

    fn tcp_record(&self, mut record: Record, bytes: Bytes) -> Record {
        record.set_raw(bytes);
        Record { host: self.host.clone(), transport: Transport::Tcp, ..record }
    }
}

/// Returns the Engine.IO session and the packets of an HTTP polling message, or `None` for any other record.
fn polled_packets(record: &Record, sessions: &mut SessionTable) -> Option<(SharedAssembler, Vec<WebSocketMessage>)> {
    let head = record.http.as_ref()?;
    if !polling::carries_packets(head) {
        return None;
    }
    let session = sessions.find_or_open(head)?;
    Some((session, polling::read_packets(record)?))
}
