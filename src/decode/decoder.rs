//! The first stage: wire events to records, paired and in order.

use std::{collections::VecDeque, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{
    Frames, Framing, Games, Interpreter, Portion,
    bodies::Arriving,
    engineio::{self, Session, Sessions},
    polling,
};
use crate::{
    model::{Authority, Carrier, Conn, Dir, Http, Id, Kind, Opcode, Protocol, Record, Sink, Time, limits},
    wire::{Ending, Event, Message},
};

/// How long a body may take before [`Decoder::tick`] shows it unfinished.
const PATIENCE: Duration = Duration::from_millis(25);

/// Decodes one session, of any number of connections.
pub struct Decoder {
    interpreter: Interpreter,
    framings: Vec<Framing>,
    connections: HashMap<Conn, Connection>,
    shared: Shared,
}

#[derive(Default)]
struct Shared {
    sessions: Sessions,
    unfinished: HashSet<(Conn, Dir)>,
    held: usize,
}

#[derive(Default)]
struct Connection {
    host: String,
    arriving: [Option<Box<Arriving>>; 2],
    unanswered: VecDeque<Asked>,
    /// The request that is still arriving has joined `unanswered` already.
    asked_early: bool,
    socket: Socket,
    frames: Frames,
}

struct Asked {
    id: Id,
    time: Time,
    method: String,
    url: String,
}

#[derive(Default)]
enum Socket {
    /// Its handshake was missed, so it counts as plain only until an event shows otherwise.
    #[default]
    Joined,
    /// Its first message will tell.
    Unknown,
    Plain,
    EngineIo(engineio::Shared),
}

/// Interprets records on their way to the sink.
pub(super) struct Out<'a> {
    interpreter: &'a mut Interpreter,
    pub(super) sink: &'a mut dyn Sink,
}

impl Out<'_> {
    pub(super) fn emit(&mut self, mut record: Record) -> Id {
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
            shared: Shared::default(),
        }
    }

    /// Names a connection's server, for records that have no URL to name it.
    pub fn open(&mut self, conn: Conn, host: String) {
        self.connections.entry(conn).or_default().host = host;
    }

    /// Takes what a [`Conversation`](crate::wire::Conversation) gave. Each record that this completes goes to `sink`.
    pub fn event(&mut self, conn: Conn, dir: Dir, time: Time, event: Event, sink: &mut dyn Sink) {
        let (connection, shared) = (self.connections.entry(conn).or_default(), &mut self.shared);
        let out = &mut Out { interpreter: &mut self.interpreter, sink };
        let seen = || Record { conn, dir, time, ..Record::default() };
        match event {
            Event::Head(http) => {
                connection.frames.rule_out();
                connection.end(dir, Ending::Cut("another message began".into()), shared, out);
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
                    let piece = connection.frames.cut(dir, &mut bytes, &self.framings);
                    connection.piece(seen(), piece, shared, out);
                }
            }
            Event::Lost(bytes, why) => {
                connection.frames.rule_out();
                let notes = vec![format!("kept raw from here on: {why}").into()];
                out.emit(connection.raw(Record { notes, ..seen() }, bytes));
            }
        }
    }

    /// Gives out whatever the connection left unfinished, and forgets it.
    pub fn close(&mut self, conn: Conn, sink: &mut dyn Sink) {
        let Some(mut connection) = self.connections.remove(&conn) else { return };
        let out = &mut Out { interpreter: &mut self.interpreter, sink };
        for dir in Dir::BOTH {
            connection.end(dir, Ending::Cut("the recording ended first".into()), &mut self.shared, out);
            if let Socket::EngineIo(session) = &connection.socket {
                session.lock().flush(dir, out);
            }
        }
    }

    pub fn close_all(&mut self, sink: &mut dyn Sink) {
        let mut open: Vec<Conn> = self.connections.keys().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|conn| self.close(conn, sink));
    }

    /// Shows the bodies that are slow to arrive, and says whether any is too young to tell yet.
    /// Only a live capture needs it.
    pub fn tick(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        let out = &mut Out { interpreter: &mut self.interpreter, sink };
        let mut undecided = false;
        for &(conn, dir) in &self.shared.unfinished {
            match self.connections.get_mut(&conn).and_then(|connection| connection.arriving[dir].as_mut()) {
                Some(arriving) if arriving.is_shown() || now.since(arriving.record.time) >= PATIENCE => {
                    arriving.show(out)
                }
                _ => undecided = true,
            }
        }
        undecided
    }

    /// Adds a record that is framed already: an error, or a row of another tool's file. Gives its id.
    pub fn record(&mut self, record: Record, sink: &mut dyn Sink) -> Id {
        Out { interpreter: &mut self.interpreter, sink }.emit(record)
    }
}

impl Connection {
    fn begin(&mut self, mut record: Record, mut http: Http, out: &mut Out) {
        if record.dir == Dir::Up {
            record.kind = Kind::Request;
            if let Some(authority) = Authority::of_url(&http.url) {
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
        let record = Record { host: self.host.clone(), http: Some(http), carrier: Carrier::Http, ..record };
        let dir = record.dir;
        self.arriving[dir] = Some(Box::new(Arriving::new(record)));
    }

    /// A server may answer before a request's body has ended. The request must then get its id first.
    fn show_early_request(&mut self, out: &mut Out) {
        if self.unanswered.is_empty()
            && let Some(arriving) = &mut self.arriving[Dir::Up]
            && !self.asked_early
        {
            arriving.show(out);
            self.unanswered.extend(Asked::of(&arriving.record));
            self.asked_early = true;
        }
    }

    fn interim(&mut self, record: Record, mut http: Http, out: &mut Out) {
        self.show_early_request(out);
        if let Some(asked) = self.unanswered.front() {
            (http.method, http.url) = (asked.method.clone(), asked.url.clone());
        }
        out.emit(Record {
            kind: Kind::Control,
            host: self.host.clone(),
            http: Some(http),
            carrier: Carrier::Http,
            ..record
        });
    }

    fn end(&mut self, dir: Dir, ending: Ending, shared: &mut Shared, out: &mut Out) {
        let Some(arriving) = self.arriving[dir].take() else { return };
        let is_shown = arriving.is_shown();
        let mut record = arriving.end(ending, &mut shared.held);
        shared.unfinished.remove(&(record.conn, dir));
        if !is_shown {
            record.id = out.sink.next_id();
        }
        if dir == Dir::Up && !std::mem::take(&mut self.asked_early) && self.unanswered.len() < limits::UNANSWERED {
            self.unanswered.extend(Asked::of(&record));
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
                shared.sessions.opened(&session, &message);
                session.lock().message(Record { host: self.host.clone(), ..seen.clone() }, message, true, out);
            }
        }
    }

    /// Notes an upgrade to Engine.IO, or gives the packets of a polling body.
    fn transport(&mut self, record: &Record, sessions: &mut Sessions) -> Option<(engineio::Shared, Vec<Message>)> {
        let http = record.http.as_ref()?;
        if http.status == Some(101) {
            self.socket = sessions.of(http).map_or(Socket::Unknown, Socket::EngineIo);
        }
        polling::carries_packets(http).then(|| Some((sessions.of(http)?, polling::read(record)?)))?
    }

    fn message(&mut self, mut record: Record, mut message: Message, shared: &mut Shared, out: &mut Out) {
        record.host.clone_from(&self.host);
        let is_data = matches!(message.opcode, Opcode::Text | Opcode::Binary);
        if let Some(flaw) = message.flaw.take() {
            record.set_raw(message.payload);
            let (protocol, name, undecoded) =
                (Protocol::WEBSOCKET, "fragment".into(), Some(crate::model::Undecoded::Failed(flaw)));
            out.emit(Record { protocol, name, undecoded, ..record });
            return;
        }
        if is_data && matches!(self.socket, Socket::Unknown | Socket::Joined) {
            if engineio::open_sid(&message).is_some() || engineio::is_event(&message) {
                self.socket = Socket::EngineIo(Session::unannounced());
            } else if matches!(self.socket, Socket::Unknown) {
                self.socket = Socket::Plain;
            }
        }
        match &self.socket {
            Socket::EngineIo(session) if is_data => {
                shared.sessions.opened(session, &message);
                session.lock().message(record, message, false, out);
            }
            _ => {
                record.set_raw(message.payload);
                let kind = if is_data { Kind::Message } else { Kind::Control };
                out.emit(Record { kind, carrier: Carrier::WebSocket(message.opcode), ..record });
            }
        }
    }

    /// A frame that spans reads arrives as a body does, within the same limits.
    fn piece(&mut self, record: Record, piece: Portion, shared: &mut Shared, out: &mut Out) {
        let (dir, is_last) = (record.dir, matches!(piece, Portion::Last(_)));
        let bytes = match piece {
            Portion::Whole(bytes) => {
                out.emit(self.raw(record, bytes));
                return;
            }
            Portion::Part(bytes) | Portion::Last(bytes) => bytes,
        };
        shared.unfinished.insert((record.conn, dir));
        let record = self.raw(record, bytes::Bytes::new());
        self.arriving[dir].get_or_insert_with(|| Box::new(Arriving::new(record))).push(bytes, &mut shared.held, out);
        if is_last {
            self.end(dir, Ending::Whole, shared, out);
        }
    }

    fn raw(&self, mut record: Record, bytes: bytes::Bytes) -> Record {
        record.set_raw(bytes);
        Record { host: self.host.clone(), carrier: Carrier::Tcp, ..record }
    }
}

impl Asked {
    fn of(request: &Record) -> Option<Self> {
        let http = request.http.as_ref()?;
        Some(Self { id: request.id, time: request.time, method: http.method.clone(), url: http.url.clone() })
    }
}
