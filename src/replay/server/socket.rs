//! One recorded socket, played to one live client.

use std::{borrow::Cow, collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};
use tokio_tungstenite::tungstenite::{handshake::derive_accept_key, protocol::Role};

use super::{
    Reply, ServerState, match_key, polling,
    triggers::{Cues, Push},
};
use crate::{
    model::{
        Body, ConnectionId, Dir, EngineIoVersion, HttpHead, Json, Kind, PacketFraming, Protocol, Record, Transport,
    },
    replay::{completeness, connection::HttpConnection, websocket},
    wire::WebSocketMessage,
};

/// Engine.IO's usual, in milliseconds.
const PING_INTERVAL: u64 = 25_000;

/// Both ends of a performance. It ends when `emits` is dropped.
pub(super) struct Line {
    pub(super) emits: UnboundedSender<Record>,
    pub(super) pushes: UnboundedReceiver<WebSocketMessage>,
}

/// The answer to an upgrade, and the recorded socket that is then played over it.
pub(super) fn accept(stage: &Arc<ServerState>, request: &Record) -> Result<(Reply, Line), String> {
    let key = request.header("Sec-WebSocket-Key").ok_or("it has no Sec-WebSocket-Key")?;
    let (line, accepted) = match polling::upgrade(stage, request) {
        Some(line) => (line, None),
        None => {
            let socket = stage.calls.lock().find_socket(&stage.script, request, &stage.options.ignore)?;
            (perform(stage, socket, &new_sid(), &[]), stage.script.sockets[socket].upgrade_response.clone())
        }
    };
    let head = accepted.unwrap_or_else(|| HttpHead::response::<&str, &str>(101, "", []));
    let mut reply = Reply::new(&head, Bytes::new());
    if request.header("Sec-WebSocket-Protocol").is_none() {
        reply.head.replace_header("Sec-WebSocket-Protocol", None);
    }
    let accept = derive_accept_key(key.as_bytes());
    for (name, value) in [("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", &accept)] {
        reply.head.set_header(name, value);
    }
    stage.ear.lock().decode_http(request.conn, head, Bytes::new());
    Ok((reply, line))
}

/// Passes messages between an upgraded connection and its recorded socket, until either ends.
pub(super) async fn carry(
    stage: &ServerState,
    conn: ConnectionId,
    connection: HttpConnection,
    Line { emits, pushes }: Line,
) {
    let heard = |message| {
        for emit in stage.ear.lock().decode_message(conn, Dir::Up, message) {
            let _ = emits.send(emit);
        }
    };
    websocket::carry(connection, Role::Server, pushes, heard).await;
}

pub(super) fn new_sid() -> String {
    format!("{:020x}", rand::random::<u128>() >> 48)
}

/// Starts to play a recorded socket. `upgrades` are the transports that Engine.IO offers the client next.
pub(super) fn perform(stage: &Arc<ServerState>, socket: usize, sid: &str, upgrades: &[&str]) -> Line {
    let ((emits, heard), (out, pushes)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let usual = json!({"pingInterval": PING_INTERVAL, "pingTimeout": 60_000, "maxPayload": 1_000_000});
    let mut greeting = stage.script.sockets[socket].handshake.clone().filter(Value::is_object).unwrap_or(usual);
    let mut opening = json!({"sid": sid, "upgrades": upgrades});
    for (key, value) in greeting.as_object_mut().map(std::mem::take).unwrap_or_default() {
        opening.as_object_mut().map(|opening| opening.entry(key).or_insert(value));
    }
    let stage = stage.clone();
    tokio::spawn(async move {
        let cues = &stage.cues[socket];
        let (is_used, queue) = (vec![false; cues.emits.len()], cues.unasked.iter().copied().collect());
        let since = Instant::now();
        Performance { stage: &stage, socket, cues, out, is_used, next: 0, queue, since, beats: 0 }
            .run(opening, heard)
            .await;
        stage.progress.send_modify(|progress| progress[socket] = None);
    });
    Line { emits, pushes }
}

struct Performance<'a> {
    stage: &'a ServerState,
    socket: usize,
    cues: &'a Cues,
    out: UnboundedSender<WebSocketMessage>,
    /// By cue.
    is_used: Vec<bool>,
    /// The first cue whose pushes have not been released.
    next: usize,
    /// Released, and waiting for their time or for another player.
    queue: VecDeque<Push>,
    /// When the first in the queue began to wait.
    since: Instant,
    beats: usize,
}

impl Performance<'_> {
    async fn run(mut self, opening: Value, mut emits: UnboundedReceiver<Record>) {
        let mut progress = self.stage.progress.subscribe();
        self.stage.progress.send_modify(|progress| progress[self.socket] = Some(0));
        let framing = self.stage.script.sockets[self.socket].framing.clone();
        if let Some(framing) = &framing {
            let _ = self.out.send(websocket::text(format!("0{opening}")));
            if framing.engine == EngineIoVersion::V3 {
                self.send(packet(Kind::Control, "connect", framing.clone(), Value::Null));
            }
        }
        let pings = framing.is_some_and(|framing| framing.engine == EngineIoVersion::V4);
        let interval =
            Duration::from_millis(opening["pingInterval"].as_u64().unwrap_or(PING_INTERVAL).clamp(10, 600_000));
        let mut next_ping = Instant::now() + interval;
        loop {
            let due = self.push_what_is_due();
            tokio::select! {
                emit = emits.recv() => match emit {
                    Some(emit) if !(emit.kind == Kind::Control && emit.name == "close") => self.hear(&emit),
                    _ => return,
                },
                () = time::sleep_until(due.unwrap_or(next_ping)), if due.is_some() => {}
                _ = progress.changed() => {}
                () = time::sleep_until(next_ping), if pings => {
                    next_ping = Instant::now() + interval;
                    let _ = self.out.send(websocket::text("2"));
                }
            }
        }
    }

    /// Says when the next is due, unless it waits for another player.
    fn push_what_is_due(&mut self) -> Option<Instant> {
        while let Some(&Push { step, cause, after }) = self.queue.front() {
            let is_behind =
                |(socket, emit): (usize, usize)| self.stage.progress.borrow()[socket].is_some_and(|sent| sent < emit);
            if cause.is_some_and(is_behind) {
                return None;
            }
            let push = &self.stage.script.steps[step].record;
            let due = self.since + self.stage.options.speed.scale(push.time.since(after));
            if due > Instant::now() {
                return Some(due);
            }
            self.send(push.clone());
            self.queue.pop_front();
            self.since = if cause.is_some() { Instant::now() } else { due };
        }
        None
    }

    fn hear(&mut self, emit: &Record) {
        let script = &self.stage.script;
        let dialect = script.dialect(emit);
        match (emit.kind, emit.name.as_str()) {
            (Kind::Control, "ping") => {
                return drop(self.out.send(websocket::text(format!("3{}", String::from_utf8_lossy(&emit.raw[1..])))));
            }
            (Kind::Control, "pong" | "noop" | "upgrade") | (Kind::Ack, _) => return,
            _ => {}
        }
        let cue = (!emit.heartbeat && !dialect.is_optional(emit)).then(|| self.find(emit)).flatten();
        if let Some(asking) = emit.packet().filter(|_| emit.expects_answer()) {
            let recorded = cue.and_then(|cue| self.cues.emits[cue].ack).and_then(|ack| self.ack_arguments(ack));
            if let Some(arguments) = dialect.ack(emit, recorded) {
                self.send(packet(Kind::Ack, &emit.name, asking.clone(), arguments));
            }
        }
        if let Some(joining) =
            emit.packet().filter(|_| cue.is_none() && emit.kind == Kind::Control && emit.name == "connect")
        {
            let body = if joining.engine == EngineIoVersion::V4 { json!({"sid": new_sid()}) } else { Value::Null };
            self.send(packet(Kind::Control, "connect", joining.clone(), body));
        }
        if emit.heartbeat {
            let recorded = self.cues.heartbeats.get(self.beats).map(|&step| script.steps[step].record.clone());
            recorded.or_else(|| dialect.heartbeat(Dir::Down)).into_iter().for_each(|beat| self.send(beat));
            self.beats += 1;
        }
        let Some(cue) = cue else { return };
        let (emit, pushes) = (self.cues.emits[cue].emit, &self.cues.emits[cue].pushes);
        self.is_used[cue] = true;
        if !pushes.is_empty() {
            self.next = self.next.max(cue + 1);
        }
        if self.queue.is_empty() {
            self.since = Instant::now();
        }
        self.queue.extend(pushes);
        self.stage.progress.send_modify(|progress| progress[self.socket] = progress[self.socket].max(Some(emit)));
    }

    /// The arguments of the recorded ack at that step, or `None` with a line in the log if they are not all there.
    fn ack_arguments(&self, step: usize) -> Option<Value> {
        let ack = &self.stage.script.steps[step].record;
        match self.sendable(ack) {
            Ok(ack) => Some(ack.node().value()),
            Err(why) => {
                self.log_unsent(ack, &why);
                None
            }
        }
    }

    /// A recorded message with all of its payload.
    fn sendable(&self, record: &Record) -> anyhow::Result<Record> {
        if let Some(why) = completeness::why_incomplete(record) {
            anyhow::bail!("its payload is not all there ({why})");
        }
        self.stage.script.load_body(record).map(Cow::into_owned)
    }

    fn log_unsent(&self, record: &Record, why: &anyhow::Error) {
        (self.stage.options.log)(format!("miss: {} (record {}) was not sent: {why:#}", record.name, record.id));
    }

    /// The cue that a live emit stands for. It is expected among those up to the next that releases a push.
    fn find(&self, emit: &Record) -> Option<usize> {
        let (script, cues, options) = (&self.stage.script, &self.cues.emits, &self.stage.options);
        let (dialect, recorded) = (script.dialect(emit), |cue: usize| &script.steps[cues[cue].emit].record);
        let namespace = |record: &Record| record.packet().and_then(|packet| packet.namespace.clone());
        let essence = |record: &Record| match_key::match_key(script, record, &options.ignore);
        let live = essence(emit);
        let is_named = |&cue: &usize| {
            dialect.canonical_name(recorded(cue)) == dialect.canonical_name(emit)
                && namespace(recorded(cue)) == namespace(emit)
        };
        let is_equal = |cue: &usize| is_named(cue) && essence(recorded(*cue)) == live;
        let is_unused = |&cue: &usize| !self.is_used[cue];
        let end = (self.next..cues.len()).find(|&cue| !cues[cue].pushes.is_empty()).map_or(cues.len(), |cue| cue + 1);
        let expected = (self.next..end).filter(is_unused);
        let log = |what: String| (options.log)(format!("miss: the client sent {}: {what}", emit.name));

        if dialect.is_sequenced() {
            // A live player makes other moves, and the recording goes on all the same.
            let found = expected.clone().find(is_named);
            if found.is_none() {
                log(match cues.get(end.wrapping_sub(1)).filter(|cue| end > self.next && !cue.pushes.is_empty()) {
                    Some(_) => {
                        format!("the next push waits for {} (record {})", recorded(end - 1).name, recorded(end - 1).id)
                    }
                    None => "the recording has no more pushes".into(),
                });
            }
            return found;
        }
        let elsewhere = (self.next..cues.len()).chain(0..self.next).filter(is_unused).chain((0..cues.len()).rev());
        if let Some(cue) = elsewhere.into_iter().find(is_equal) {
            return Some(cue);
        }
        let found = expected.chain((0..cues.len()).filter(is_unused)).find(is_named);
        log(found.map_or("nothing of that name is left in the recording".into(), |cue| {
            let differences = match_key::differences(&live, &essence(recorded(cue)));
            format!("{}; it was answered as that one", match_key::explain_mismatch(recorded(cue), &differences))
        }));
        found
    }

    fn send(&self, record: Record) {
        let script = &self.stage.script;
        let messages = self.sendable(&record).and_then(|mut record| {
            if let (Transport::SocketIo(packet), Some(framing)) =
                (&mut record.transport, &script.sockets[self.socket].framing)
            {
                packet.engine = framing.engine;
            }
            let body = Json::from(record.node());
            script.encode_messages(&mut record, &body)
        });
        match messages {
            Ok(messages) => messages.into_iter().for_each(|message| drop(self.out.send(message))),
            Err(why) => self.log_unsent(&record, &why),
        }
    }
}

fn packet(kind: Kind, name: &str, framing: PacketFraming, body: Value) -> Record {
    let (carrier, body, protocol) =
        (Transport::SocketIo(framing), Body::Json(Json::from_serialize(&body)), Protocol::SOCKETIO);
    Record { dir: Dir::Down, kind, name: name.into(), transport: carrier, body, protocol, ..Record::default() }
}
