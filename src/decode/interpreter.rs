//! The second stage: one record's raw payload to its protocol, name and body.

use std::panic::{self, AssertUnwindSafe};

use foldhash::HashMap;

use super::{
    DecodeContext, Games, Payload, RecentMap, SessionDecoder,
    layers::{LayerStep, LayerTrace, compression, plain},
    socketio,
};
use crate::model::{Body, HttpHead, Json, Kind, Opcode, Protocol, Record, RecordId, Transport, Undecoded, limits};

/// Reads one session's records in order.
pub struct Interpreter {
    games: Games,
    readers: Vec<Box<dyn SessionDecoder>>,
    asked: RecentMap<RecordId, RequestLabels>,
}

/// What an answer inherits.
struct RequestLabels {
    protocol: Protocol,
    name: String,
    event: Option<String>,
    key: Option<String>,
    battle: Option<String>,
    player: Option<String>,
    heartbeat: bool,
}

impl RequestLabels {
    fn of(record: &Record) -> Self {
        Self {
            protocol: record.protocol.clone(),
            name: record.name.clone(),
            event: record.event.clone(),
            key: record.key.clone(),
            battle: record.battle.clone(),
            player: record.player.clone(),
            heartbeat: record.heartbeat,
        }
    }
}

impl Interpreter {
    pub fn new(games: Games) -> Self {
        Self {
            readers: games.iter().map(|game| game.codec().session_decoder()).collect(),
            games,
            asked: RecentMap::default(),
        }
    }

    /// Decodes a record afresh. Gives the earlier records that decode only now.
    pub fn interpret(&mut self, record: &mut Record) -> Vec<Record> {
        let mut reading = DecodeContext::default();
        // A bug in one decoder must cost one record's body, not the capture.
        if panic::catch_unwind(AssertUnwindSafe(|| self.read(record, &mut reading))).is_err() {
            record.undecoded = Some(Undecoded::Failed("the decoder crashed, which is a bug in shadowtap".into()));
        }
        if record.transport != Transport::Decoded {
            record.layers = reading.trail.layers;
        }
        self.pass_on(&mut reading.revised, record);
        reading.revised
    }

    /// A question that decodes late tells its answer whose it is, whether that came before, with or after `newest`.
    fn pass_on(&mut self, revised: &mut [Record], newest: &mut Record) {
        let mut questions = HashMap::default();
        for question in revised.iter().filter(|record| record.expects_answer()) {
            if self.asked.get(&question.id).is_some() {
                self.asked.insert(question.id, RequestLabels::of(question));
            }
            questions.insert(question.id, RequestLabels::of(question));
        }
        for answer in revised.iter_mut().chain([newest]).filter(|record| record.is_answer()) {
            if let Some(asked) = answer.pair.and_then(|id| questions.remove(&id)) {
                answer.battle = answer.battle.take().or(asked.battle);
                answer.player = answer.player.take().or(asked.player);
            }
        }
    }

    /// The same for a stored record, which stays as it is where a profile or key that once read it is now
    /// wanting. Gives `None` then.
    pub fn reinterpret(&mut self, record: &mut Record) -> Option<Vec<Record>> {
        let before = record.clone();
        let revised = self.interpret(record);
        let is_unread = before.undecoded.is_none() && before.body != Body::None && record.undecoded.is_some();
        if before.protocol.is_transport() || !(is_unread || self.games.of(record).is_none()) || !revised.is_empty() {
            return Some(revised);
        }
        *record = before;
        if record.expects_answer() {
            self.asked.insert(record.id, RequestLabels::of(record));
        }
        None
    }

    pub(super) fn read(&mut self, record: &mut Record, reading: &mut DecodeContext) {
        reading.earlier_protocol.clone_from(&record.protocol);
        match record.transport {
            Transport::None => return,
            Transport::Decoded => {
                return self.games.of(record).into_iter().for_each(|game| game.codec().describe(record));
            }
            _ => self.reset(record),
        }
        // A stream cipher must hear even of a frame that was too large to hold.
        if record.undecoded.is_none() || record.transport == Transport::Tcp {
            match record.transport {
                Transport::Http => self.http(record, reading),
                Transport::SocketIo(_) => socketio::decode_packet(record, reading, |record, content, reading| {
                    self.offer(record, content, reading)
                }),
                Transport::WebSocket(Opcode::Close) => record.body = close_reason(&record.raw),
                _ => self.message(record, reading),
            }
        }
        if record.expects_answer() {
            self.asked.insert(record.id, RequestLabels::of(record));
        }
    }

    /// Leaves what can be said without reading the payload.
    fn reset(&mut self, record: &mut Record) {
        // An answer that is read again without its question still knows what it answered.
        let asked = record.pair.filter(|_| record.is_answer()).and_then(|id| {
            self.asked.remove(&id).or_else(|| (!record.name.is_empty()).then(|| RequestLabels::of(record)))
        });
        (record.body, record.event, record.battle, record.player) = (Body::None, None, None, None);
        label_by_transport(record);
        if record.spilled && record.raw.is_empty() {
            let is_too_large = record.size > limits::MAX_MESSAGE_BYTES as u64;
            record.undecoded = Some(if is_too_large { Undecoded::TooLarge } else { Undecoded::Deferred });
        }
        if let Some(asked) = asked {
            (record.protocol, record.name, record.event) = (asked.protocol, asked.name, asked.event);
            (record.battle, record.player, record.heartbeat) = (asked.battle, asked.player, asked.heartbeat);
            record.key = record.key.take().or(asked.key);
        }
    }

    fn http(&mut self, record: &mut Record, reading: &mut DecodeContext) {
        let Some(http) = &record.http else { return };
        let payload = match compression::decode_content(http, &record.raw, &mut reading.trail) {
            Ok(payload) => payload,
            Err(fault) => return record.undecoded = fault.note(),
        };
        if !self.offer(record, Payload::Http(&payload), reading) {
            let content_type = record.header("content-type").unwrap_or_default();
            let (body, fault) = plain::decode(&payload, content_type, &mut reading.trail);
            (record.body, record.undecoded) = (body, fault.and_then(|fault| fault.note()));
        }
    }

    fn message(&mut self, record: &mut Record, reading: &mut DecodeContext) {
        let payload = record.raw.clone();
        if record.kind == Kind::Control || !self.offer(record, Payload::Message(&payload), reading) {
            record.body = match record.transport {
                Transport::WebSocket(Opcode::Text) => plain::decode_text_message(&payload, &mut reading.trail),
                _ => plain::decode(&payload, "", &mut reading.trail).0,
            };
        }
    }

    fn offer(&mut self, record: &mut Record, content: Payload, reading: &mut DecodeContext) -> bool {
        self.readers.iter_mut().any(|reader| reader.decode(record, content, reading))
    }
}

impl Games {
    /// Each step from a record's wire bytes to its value.
    pub fn layer_steps(&self, record: &Record) -> Vec<LayerStep> {
        let mut reading = DecodeContext { trail: LayerTrace::with_steps(), ..DecodeContext::default() };
        let game = self.of(record).filter(|_| record.transport != Transport::Decoded);
        if !game.is_some_and(|game| game.codec().trace_layers(record, &mut reading.trail)) {
            Interpreter::new(self.clone()).read(&mut record.clone(), &mut reading);
        }
        reading.trail.into_steps()
    }
}

/// Names a record by its transport alone.
pub(super) fn label_by_transport(record: &mut Record) {
    let (protocol, name) = match (&record.transport, &record.http) {
        (Transport::Http, Some(http)) => (Protocol::HTTP, http.path()),
        (Transport::WebSocket(Opcode::Text), _) => (Protocol::WEBSOCKET, "text"),
        (Transport::WebSocket(Opcode::Binary), _) => (Protocol::WEBSOCKET, "binary"),
        (Transport::WebSocket(Opcode::Close), _) => (Protocol::WEBSOCKET, "close"),
        (Transport::WebSocket(Opcode::Ping), _) => (Protocol::WEBSOCKET, "ping"),
        (Transport::WebSocket(Opcode::Pong), _) => (Protocol::WEBSOCKET, "pong"),
        (Transport::SocketIo(_), _) => (Protocol::SOCKETIO, record.kind.as_str()),
        _ => (Protocol::TCP, "bytes"),
    };
    (record.protocol, record.name, record.undecoded) = (protocol, name.into(), None);
    record.heartbeat = matches!(record.transport, Transport::WebSocket(Opcode::Ping | Opcode::Pong));
    record.failure = record
        .status()
        .filter(|&status| status >= 400)
        .map(|status| format!("{status} {}", HttpHead::reason_phrase(status).unwrap_or("error").to_lowercase()));
}

fn close_reason(payload: &[u8]) -> Body {
    let Some((code, reason)) = payload.split_first_chunk() else { return Body::None };
    let reason = str::from_utf8(reason).map_or_else(|_| Json::binary(reason), Json::from_serialize);
    Body::Json(Json::from_serialize(&serde_json::json!({"code": u16::from_be_bytes(*code), "reason": reason.value()})))
}
