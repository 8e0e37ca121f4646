//! Turns one connection's wire events into records: HTTP messages, gRPC and WebSocket messages and raw TCP frames.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;

use super::{
    FrameChunk, FrameFormat, FrameSplitter,
    grpc_body_splitter::{GrpcBody, MessagePiece},
    http_pairing::PendingRequests,
    partial_message::PartialMessage,
    record_emitter::Emitter,
    socketio::{self, Delivery, SessionTable, SharedAssembler, polling},
};
use crate::{
    model::{
        Authority, ConnectionId, Dir, HttpHead, Kind, Opcode, Protocol, Record, RecordSink, StreamId, Time, Transport,
        Undecoded,
    },
    wire::{BodyEnd, Event, WebSocketMessage, grpc::Flavor},
};

/// The state that all of a session's connections share.
#[derive(Default)]
pub(super) struct SharedState {
    /// The formats of the games that use raw TCP.
    frame_formats: Vec<Arc<FrameFormat>>,
    engineio_sessions: SessionTable,
    /// The connection, stream and direction of each message whose body is still arriving.
    pub(super) unfinished: HashSet<(ConnectionId, Option<StreamId>, Dir)>,
    /// How many bytes those bodies hold in memory, in all.
    buffered_bytes: usize,
}

impl SharedState {
    pub(super) fn new(frame_formats: Vec<Arc<FrameFormat>>) -> Self {
        Self { frame_formats, ..Self::default() }
    }
}

/// The decoder's state for one connection, or for one stream of an HTTP/2 connection.
#[derive(Default)]
pub(super) struct Connection {
    /// The server's host, from the latest request's URL or else from whoever opened the connection.
    pub(super) host: String,
    /// The message whose body is arriving in each direction.
    partial: [Option<Box<PartialMessage>>; 2],
    /// The gRPC body that is arriving in each direction. `partial` then holds its current message.
    grpc: [Option<Box<GrpcBody>>; 2],
    stream: Option<StreamId>,
    pub(super) requests: PendingRequests,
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
    pub(super) fn for_stream(stream: StreamId, host: String) -> Self {
        Self { stream: Some(stream), host, ..Self::default() }
    }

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
        let stream = self.stream;
        let new_record = || Record { conn, stream, dir, time, ..Record::default() };
        if let Some(body) = &mut self.grpc[dir] {
            body.latest_time = time;
        }
        match event {
            Event::Head(head) => {
                self.frames.disable();
                self.end_body(dir, BodyEnd::Cut("another message began".into()), shared, emitter);
                self.start_http_message(new_record(), head, shared, emitter);
            }
            Event::Body(piece) => {
                if let Some(body) = &mut self.grpc[dir] {
                    body.push(piece);
                    self.take_grpc_messages(dir, shared, emitter);
                } else if let Some(message) = &mut self.partial[dir] {
                    message.push(piece, &mut shared.buffered_bytes, emitter.sink);
                }
            }
            Event::Http2(_) => {}
            Event::End(ending) => self.end_body(dir, ending, shared, emitter),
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
            self.end_body(dir, BodyEnd::Cut("the recording ended first".into()), shared, emitter);
            if let WebSocketProtocol::EngineIo(session) = &self.websocket {
                session.lock().flush(dir, &mut |record| emitter.emit(record));
            }
        }
    }

    /// Returns the message whose body is arriving in that direction, if any.
    pub(super) fn partial_message(&mut self, dir: Dir) -> Option<&mut PartialMessage> {
        self.partial[dir].as_deref_mut()
    }

    /// Adds a note to the record of the message that is arriving in that direction.
    pub(super) fn add_note(&mut self, dir: Dir, note: String) {
        if let Some(message) = &mut self.partial[dir] {
            message.record.notes.push(note.into());
        } else if let Some(body) = &mut self.grpc[dir] {
            body.head.notes.push(note.into());
        }
    }

    fn start_http_message(
        &mut self,
        mut record: Record,
        mut head: HttpHead,
        shared: &mut SharedState,
        emitter: &mut Emitter,
    ) {
        let dir = record.dir;
        if dir == Dir::Up {
            record.kind = Kind::Request;
            if let Some(authority) = Authority::from_url(&head.url) {
                self.host = authority.host;
            }
        } else {
            record.kind = Kind::Response;
            self.publish_unfinished_request(emitter.sink);
            self.requests.pair_response(&mut record, &mut head);
        }
        let grpc_flavor = Flavor::of(&head);
        let record = Record { host: self.host.clone(), http: Some(head), transport: Transport::Http, ..record };
        let Some(flavor) = grpc_flavor else {
            shared.unfinished.insert((record.conn, self.stream, dir));
            self.partial[dir] = Some(Box::new(PartialMessage::new(record)));
            return;
        };

        let mut body = Box::new(GrpcBody::new(record, flavor));
        if dir == Dir::Up {
            body.head.id = emitter.emit(body.head.clone());
            self.requests.add_finished(&body.head);
        }
        self.grpc[dir] = Some(body);
    }

    /// Emits a record for each gRPC message that has arrived whole, and buffers the start of the next.
    fn take_grpc_messages(&mut self, dir: Dir, shared: &mut SharedState, emitter: &mut Emitter) {
        while let Some(body) = &mut self.grpc[dir]
            && let Some(MessagePiece { bytes, is_last }) = body.next_piece()
        {
            let message = self.partial[dir].get_or_insert_with(|| Box::new(PartialMessage::new(body.new_message())));
            message.push(bytes, &mut shared.buffered_bytes, emitter.sink);
            if is_last {
                self.finish_message(dir, BodyEnd::Whole, shared, emitter);
            } else {
                shared.unfinished.insert((body.head.conn, self.stream, dir));
            }
        }
    }

    /// Ends whatever is arriving in that direction. A gRPC response gets its record now.
    fn end_body(&mut self, dir: Dir, ending: BodyEnd, shared: &mut SharedState, emitter: &mut Emitter) {
        if let Some(body) = &mut self.grpc[dir] {
            body.end_input();
            self.take_grpc_messages(dir, shared, emitter);
        }
        let Some(body) = self.grpc[dir].take() else {
            self.finish_message(dir, ending, shared, emitter);
            return;
        };
        self.finish_message(dir, BodyEnd::Cut(body.cut_reason(&ending)), shared, emitter);
        if let Some(response) = body.into_response(ending) {
            emitter.emit(response);
        }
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

    /// Ends the HTTP message, gRPC message or TCP frame that is arriving in that direction, if there is one, and emits its record.
    fn finish_message(&mut self, dir: Dir, ending: BodyEnd, shared: &mut SharedState, emitter: &mut Emitter) {
        let Some(message) = self.partial[dir].take() else { return };
        let is_published = message.is_published();
        let mut record = message.finish(ending, &mut shared.buffered_bytes);
        shared.unfinished.remove(&(record.conn, self.stream, dir));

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
            let record = Record { conn, stream: self.stream, dir, time, host: self.host.clone(), ..Record::default() };
            session.lock().push(record, packet, Delivery::Polling, &mut |record| emitter.emit(record));
        }
    }

    /// If a response switches to WebSocket, notes whether its URL belongs to an Engine.IO session.
    fn detect_upgrade(&mut self, record: &Record, sessions: &mut SessionTable) {
        if let Some(head) = &record.http
            && head.switches_protocols()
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

        shared.unfinished.insert((record.conn, self.stream, dir));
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
