//! The first stage: wire events to records, paired and in order.

use std::{collections::VecDeque, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{
    FrameChunk, FrameFormat, FrameSplitter, Games, Interpreter,
    partial_message::PartialMessage,
    socketio::{self, Delivery, SessionTable, SharedAssembler, polling},
};
use crate::{
    model::{
        Authority, ConnectionId, Dir, HttpHead, Kind, Opcode, Protocol, Record, RecordId, RecordSink, Time, Transport,
        limits,
    },
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// How long a body may take before [`Decoder::tick`] shows it unfinished.
const SLOW_BODY_DELAY: Duration = Duration::from_millis(25);

/// Decodes one session, of any number of connections.
pub struct Decoder {
    interpreter: Interpreter,
    framings: Vec<FrameFormat>,
    connections: HashMap<ConnectionId, Connection>,
    shared: SharedState,
}

#[derive(Default)]
struct SharedState {
    sessions: SessionTable,
    unfinished: HashSet<(ConnectionId, Dir)>,
    held: usize,
}

#[derive(Default)]
struct Connection {
    host: String,
    arriving: [Option<Box<PartialMessage>>; 2],
    unanswered: VecDeque<PendingRequest>,
    /// The request that is still arriving has joined `unanswered` already.
    asked_early: bool,
    socket: WebSocketProtocol,
    frames: FrameSplitter,
}

struct PendingRequest {
    id: RecordId,
    time: Time,
    method: String,
    url: String,
}

#[derive(Default)]
enum WebSocketProtocol {
    /// Its handshake was missed, so it counts as plain only until an event shows otherwise.
    #[default]
    Joined,
    /// Its first message will tell.
    Unknown,
    Plain,
    EngineIo(SharedAssembler),
}

/// Interprets records on their way to the sink.
pub(super) struct Emitter<'a> {
    interpreter: &'a mut Interpreter,
    pub(super) sink: &'a mut dyn RecordSink,
}

impl Emitter<'_> {
    pub(super) fn emit(&mut self, mut record: Record) -> RecordId {
        let id = self.sink.next_id();
        record.id = id;
        // An imported record may know these from traffic that did not come with it.
        let (battle, player) = (record.battle.clone(), record.player.clone());
        self.interpret(&mut record);
        (record.battle, record.player) = (record.battle.or(battle), record.player.or(player));
        self.sink.add(record);
        id
    }

    fn interpret(&mut self, record: &mut Record) {
        self.interpreter.interpret(record).into_iter().for_each(|earlier| self.sink.revise(earlier));
    }
}

impl Decoder {
    pub fn new(games: Games) -> Self {
        let framings = games.iter().filter_map(|game| game.codec().framing()).collect();
        Self {
            interpreter: Interpreter::new(games),
            framings,
            connections: HashMap::default(),
            shared: SharedState::default(),
        }
    }

    /// Names a connection's server, for records that have no URL to name it.
    pub fn open(&mut self, conn: ConnectionId, host: String) {
        self.connections.entry(conn).or_default().host = host;
    }

    /// Takes what a [`Conversation`](crate::wire::Conversation) gave. Each record that this completes goes to `sink`.
    pub fn event(&mut self, conn: ConnectionId, dir: Dir, time: Time, event: Event, sink: &mut dyn RecordSink) {
        let (connection, shared) = (self.connections.entry(conn).or_default(), &mut self.shared);
        let out = &mut Emitter { interpreter: &mut self.interpreter, sink };
        let seen = || Record { conn, dir, time, ..Record::default() };
        match event {
            Event::Head(http) => {
                connection.frames.disable();
                connection.end(dir, BodyEnd::Cut("another message began".into()), shared, out);
                connection.begin(seen(), http, out);
                shared.unfinished.insert((conn, dir));
            }
            Event::Body(piece) => {
                if let Some(arriving) = &mut connection.arriving[dir] {
                    arriving.push(piece, &mut shared.held, out);
                }
            }
            Event::End(ending) => connection.end(dir, ending, shared, out),
            Event::Interim(http) => connection.interim(seen(), http, out),
            Event::Message(message) => connection.message(seen(), message, shared, out),
            Event::Raw(bytes) | Event::Lost(bytes, _) if bytes.is_empty() => {}
            Event::Raw(mut bytes) => {
                while !bytes.is_empty() {
                    let piece = connection.frames.next_chunk(dir, &mut bytes, &self.framings);
                    connection.piece(seen(), piece, shared, out);
                }
            }
            Event::Lost(bytes, why) => {
                connection.frames.disable();
                let notes = vec![format!("kept raw from here on: {why}").into()];
                out.emit(connection.raw(Record { notes, ..seen() }, bytes));
            }
        }
    }

    /// Gives out whatever the connection left unfinished, and forgets it.
    pub fn close(&mut self, conn: ConnectionId, sink: &mut dyn RecordSink) {
        let Some(mut connection) = self.connections.remove(&conn) else { return };
        let out = &mut Emitter { interpreter: &mut self.interpreter, sink };
        for dir in Dir::BOTH {
            connection.end(dir, BodyEnd::Cut("the recording ended first".into()), &mut self.shared, out);
            if let WebSocketProtocol::EngineIo(session) = &connection.socket {
                session.lock().flush(dir, &mut |record| out.emit(record));
            }
        }
    }

    pub fn close_all(&mut self, sink: &mut dyn RecordSink) {
        let mut open: Vec<ConnectionId> = self.connections.keys().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|conn| self.close(conn, sink));
    }

    /// Shows the bodies that are slow to arrive, and says whether any is too young to tell yet.
    /// Only a live capture needs it.
    pub fn tick(&mut self, now: Time, sink: &mut dyn RecordSink) -> bool {
        let out = &mut Emitter { interpreter: &mut self.interpreter, sink };
        let mut undecided = false;
        for &(conn, dir) in &self.shared.unfinished {
            match self.connections.get_mut(&conn).and_then(|connection| connection.arriving[dir].as_mut()) {
                Some(arriving) if arriving.is_shown() || now.since(arriving.record.time) >= SLOW_BODY_DELAY => {
                    arriving.show(out)
                }
                _ => undecided = true,
            }
        }
        undecided
    }

    /// Adds a record that is framed already: an error, or a row of another tool's file. Gives its id.
    pub fn add_record(&mut self, record: Record, sink: &mut dyn RecordSink) -> RecordId {
        Emitter { interpreter: &mut self.interpreter, sink }.emit(record)
    }
}

impl Connection {
    fn begin(&mut self, mut record: Record, mut http: HttpHead, out: &mut Emitter) {
        if record.dir == Dir::Up {
            record.kind = Kind::Request;
            if let Some(authority) = Authority::from_url(&http.url) {
                self.host = authority.host;
            }
        } else {
            record.kind = Kind::Response;
            self.show_early_request(out);
            if let Some(asked) = self.unanswered.pop_front() {
                (record.pair, record.took) = (Some(asked.id), Some(record.time.since(asked.time)));
                (http.method, http.url) = (asked.method, asked.url);
            }
        }
        let record = Record { host: self.host.clone(), http: Some(http), transport: Transport::Http, ..record };
        let dir = record.dir;
        self.arriving[dir] = Some(Box::new(PartialMessage::new(record)));
    }

    /// A server may answer before a request's body has ended. The request must then get its id first.
    fn show_early_request(&mut self, out: &mut Emitter) {
        if self.unanswered.is_empty()
            && let Some(arriving) = &mut self.arriving[Dir::Up]
            && !self.asked_early
        {
            arriving.show(out);
            self.unanswered.extend(PendingRequest::of(&arriving.record));
            self.asked_early = true;
        }
    }

    fn interim(&mut self, record: Record, mut http: HttpHead, out: &mut Emitter) {
        self.show_early_request(out);
        if let Some(asked) = self.unanswered.front() {
            (http.method, http.url) = (asked.method.clone(), asked.url.clone());
        }
        out.emit(Record {
            kind: Kind::Control,
            host: self.host.clone(),
            http: Some(http),
            transport: Transport::Http,
            ..record
        });
    }

    fn end(&mut self, dir: Dir, ending: BodyEnd, shared: &mut SharedState, out: &mut Emitter) {
        let Some(arriving) = self.arriving[dir].take() else { return };
        let is_shown = arriving.is_shown();
        let mut record = arriving.end(ending, &mut shared.held);
        shared.unfinished.remove(&(record.conn, dir));
        if !is_shown {
            record.id = out.sink.next_id();
        }
        if dir == Dir::Up && !std::mem::take(&mut self.asked_early) && self.unanswered.len() < limits::MAX_UNANSWERED {
            self.unanswered.extend(PendingRequest::of(&record));
        }
        let polled = self.transport(&record, &mut shared.sessions);
        let seen = Record { conn: record.conn, dir, time: record.time, ..Record::default() };
        out.interpret(&mut record);
        if is_shown {
            out.sink.revise(record)
        } else {
            out.sink.add(record)
        }
        if let Some((session, messages)) = polled {
            for message in messages {
                shared.sessions.learn_id(&session, &message);
                let record = Record { host: self.host.clone(), ..seen.clone() };
                session.lock().push(record, message, Delivery::Polling, &mut |record| out.emit(record));
            }
        }
    }

    /// Notes an upgrade to Engine.IO, or gives the packets of a polling body.
    fn transport(
        &mut self,
        record: &Record,
        sessions: &mut SessionTable,
    ) -> Option<(SharedAssembler, Vec<WebSocketMessage>)> {
        let http = record.http.as_ref()?;
        if http.status == Some(101) {
            self.socket = sessions.find_or_open(http).map_or(WebSocketProtocol::Unknown, WebSocketProtocol::EngineIo);
        }
        polling::carries_packets(http).then(|| Some((sessions.find_or_open(http)?, polling::read_packets(record)?)))?
    }

    fn message(
        &mut self,
        mut record: Record,
        mut message: WebSocketMessage,
        shared: &mut SharedState,
        out: &mut Emitter,
    ) {
        record.host.clone_from(&self.host);
        let is_data = matches!(message.opcode, Opcode::Text | Opcode::Binary);
        if let Some(flaw) = message.flaw.take() {
            record.set_raw(message.payload);
            let (protocol, name, undecoded) =
                (Protocol::WEBSOCKET, "fragment".into(), Some(crate::model::Undecoded::Failed(flaw)));
            out.emit(Record { protocol, name, undecoded, ..record });
            return;
        }
        if is_data && matches!(self.socket, WebSocketProtocol::Unknown | WebSocketProtocol::Joined) {
            if let Some(session) = socketio::detect_session(&message) {
                self.socket = WebSocketProtocol::EngineIo(session);
            } else if matches!(self.socket, WebSocketProtocol::Unknown) {
                self.socket = WebSocketProtocol::Plain;
            }
        }
        match &self.socket {
            WebSocketProtocol::EngineIo(session) if is_data => {
                shared.sessions.learn_id(session, &message);
                session.lock().push(record, message, Delivery::WebSocket, &mut |record| out.emit(record));
            }
            _ => {
                record.set_raw(message.payload);
                let kind = if is_data { Kind::Message } else { Kind::Control };
                out.emit(Record { kind, transport: Transport::WebSocket(message.opcode), ..record });
            }
        }
    }

    /// A frame that spans reads arrives as a body does, within the same limits.
    fn piece(&mut self, record: Record, piece: FrameChunk, shared: &mut SharedState, out: &mut Emitter) {
        let (dir, is_last) = (record.dir, matches!(piece, FrameChunk::Last(_)));
        let bytes = match piece {
            FrameChunk::Whole(bytes) => {
                out.emit(self.raw(record, bytes));
                return;
            }
            FrameChunk::Part(bytes) | FrameChunk::Last(bytes) => bytes,
        };
        shared.unfinished.insert((record.conn, dir));
        let record = self.raw(record, bytes::Bytes::new());
        self.arriving[dir].get_or_insert_with(|| Box::new(PartialMessage::new(record))).push(
            bytes,
            &mut shared.held,
            out,
        );
        if is_last {
            self.end(dir, BodyEnd::Whole, shared, out);
        }
    }

    fn raw(&self, mut record: Record, bytes: bytes::Bytes) -> Record {
        record.set_raw(bytes);
        Record { host: self.host.clone(), transport: Transport::Tcp, ..record }
    }
}

impl PendingRequest {
    fn of(request: &Record) -> Option<Self> {
        let http = request.http.as_ref()?;
        Some(Self { id: request.id, time: request.time, method: http.method.clone(), url: http.url.clone() })
    }
}
