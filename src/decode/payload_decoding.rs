//! The second stage of decoding: it fills in one record's protocol, name and body from its raw payload.

use std::panic::{self, AssertUnwindSafe};

use foldhash::HashMap;

use super::{
    DecodeContext, Games, Payload, RecentMap, SessionDecoder, grpc,
    layers::{LayerStep, LayerTrace, compression, plain},
    socketio,
    tcp_connections::TcpConnections,
};
use crate::{
    model::{Body, HttpHead, Json, Kind, Opcode, Protocol, Record, RecordId, Transport, Undecoded, limits},
    wire::grpc::Flavor,
};

/// The lowest HTTP status that counts as a failure.
const FIRST_ERROR_STATUS: u16 = 400;

/// Decodes the payloads of one session's records, which it must be given in order.
pub struct Interpreter {
    games: Games,
    /// Each game's decoder, in the order in which they are offered a record.
    decoders: Vec<Box<dyn SessionDecoder>>,
    /// The labels of each request or event that still expects an answer.
    unanswered: RecentMap<RecordId, RequestLabels>,
    pub(super) tcp: TcpConnections,
}

/// The fields that a response inherits from its request, and an ack from its event.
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

    /// Copies the labels to an answer. A key that the answer already has stays.
    fn apply_to(self, answer: &mut Record) {
        answer.protocol = self.protocol;
        answer.name = self.name;
        answer.event = self.event;
        answer.battle = self.battle;
        answer.player = self.player;
        answer.heartbeat = self.heartbeat;
        answer.key = answer.key.take().or(self.key);
    }
}

impl Interpreter {
    pub fn new(games: Games) -> Self {
        let decoders = games.iter().map(|game| game.codec().session_decoder()).collect();
        Self { games, decoders, unanswered: RecentMap::default(), tcp: TcpConnections::default() }
    }

    /// Decodes a record from its raw payload. Returns the earlier records that can be decoded only now.
    pub fn interpret(&mut self, record: &mut Record) -> Vec<Record> {
        let mut context = DecodeContext::default();
        // A bug in one decoder must cost one record's body, not the capture.
        if panic::catch_unwind(AssertUnwindSafe(|| self.decode(record, &mut context))).is_err() {
            record.undecoded = Some(Undecoded::Failed("the decoder crashed, which is a bug in shadowtap".into()));
        }
        if record.transport != Transport::Decoded {
            record.layers = context.trace.layers;
        }
        self.label_answers_of_revised(&mut context.revised, record);
        context.revised
    }

    /// Decodes a stored record again, as [`Self::interpret`] does. If the profile or key that once decoded it is now
    /// missing, the record stays as it was, and the result is `None`.
    pub fn reinterpret(&mut self, record: &mut Record) -> Option<Vec<Record>> {
        let before = record.clone();
        let revised = self.interpret(record);

        let was_decoded = before.undecoded.is_none() && before.body != Body::None;
        let lost_body = was_decoded && record.undecoded.is_some();
        let lost_game = self.games.of(record).is_none();
        let is_worse = !before.protocol.is_transport() && (lost_body || lost_game);
        if !is_worse || !revised.is_empty() {
            return Some(revised);
        }

        *record = before;
        self.remember_if_request(record);
        None
    }

    /// Passes the battle and player of each request that was decoded late to its answer. That answer may be among the
    /// `revised` records, may be `newest`, or may be still to come.
    fn label_answers_of_revised(&mut self, revised: &mut [Record], newest: &mut Record) {
        let mut requests = HashMap::default();
        for request in revised.iter().filter(|record| record.expects_answer()) {
            if self.unanswered.get(&request.id).is_some() {
                self.unanswered.insert(request.id, RequestLabels::of(request));
            }
            requests.insert(request.id, RequestLabels::of(request));
        }
        for answer in revised.iter_mut().chain([newest]).filter(|record| record.is_answer()) {
            if let Some(labels) = answer.pair.and_then(|id| requests.remove(&id)) {
                answer.battle = answer.battle.take().or(labels.battle);
                answer.player = answer.player.take().or(labels.player);
            }
        }
    }

    fn decode(&mut self, record: &mut Record, context: &mut DecodeContext) {
        context.earlier_protocol.clone_from(&record.protocol);
        if record.transport == Transport::None {
            return;
        }
        if record.transport == Transport::Decoded {
            if let Some(game) = self.games.of(record) {
                game.codec().describe(record);
            }
            return;
        }

        self.reset(record);
        // A stream cipher must be told even of a frame that was too large to hold.
        if record.undecoded.is_none() || record.transport == Transport::Tcp {
            match record.transport {
                Transport::Http => self.decode_http(record, context),
                Transport::Grpc => self.decode_grpc(record, context),
                Transport::SocketIo(_) => {
                    socketio::decode_packet(record, context, |record, payload, context| {
                        self.offer_to_games(record, payload, context)
                    });
                }
                Transport::WebSocket(Opcode::Close) => record.body = decode_close_payload(&record.raw),
                _ => self.decode_message(record, context),
            }
        }
        self.remember_if_request(record);
    }

    fn remember_if_request(&mut self, record: &Record) {
        if record.expects_answer() {
            self.unanswered.insert(record.id, RequestLabels::of(record));
        }
    }

    /// Clears what an earlier decoding filled in, and sets the fields that do not depend on the payload.
    fn reset(&mut self, record: &mut Record) {
        let inherited = self.take_request_labels(record);
        record.body = Body::None;
        record.event = None;
        record.battle = None;
        record.player = None;
        label_by_transport(record);

        if record.spilled && record.raw.is_empty() {
            // A body that was cut short may have left memory for the size that it declared.
            let declared_size = record.header("content-length").and_then(|length| length.parse().ok());
            let is_too_large = record.size.max(declared_size.unwrap_or(0)) > limits::MAX_MESSAGE_BYTES as u64;
            record.undecoded = Some(if is_too_large { Undecoded::TooLarge } else { Undecoded::Deferred });
        }
        let has_grpc_type = record.protocol == Protocol::GRPC;
        if let Some(labels) = inherited {
            labels.apply_to(record);
        }
        // A response that only has a status need not have gRPC's media type.
        if (has_grpc_type || record.protocol == Protocol::GRPC) && record.kind == Kind::Response {
            record.failure = record.http.as_ref().and_then(grpc::failure).or(record.failure.take());
        }
    }

    /// Returns the labels that a record inherits, or `None` if it answers nothing that is known.
    fn take_request_labels(&mut self, record: &Record) -> Option<RequestLabels> {
        if !record.is_answer() || record.kind == Kind::Message {
            return None;
        }
        if let Some(labels) = self.unanswered.remove(&record.pair?) {
            return Some(labels);
        }
        // An answer that is decoded again without its request keeps the labels that it inherited before.
        if record.name.is_empty() { None } else { Some(RequestLabels::of(record)) }
    }

    fn decode_http(&mut self, record: &mut Record, context: &mut DecodeContext) {
        let Some(http) = &record.http else { return };
        let payload = match compression::decode_content(http, &record.raw, &mut context.trace) {
            Ok(payload) => payload,
            Err(error) => {
                record.undecoded = error.note();
                return;
            }
        };
        if self.offer_to_games(record, Payload::Http(&payload), context) {
            return;
        }
        let content_type = record.header("content-type").unwrap_or_default();
        let message_type = self.games.schema().http_message(record);
        let (body, error) = plain::decode_typed(&payload, content_type, message_type.as_ref(), &mut context.trace);
        record.body = body;
        record.undecoded = error.and_then(|error| error.note());
    }

    fn decode_grpc(&mut self, record: &mut Record, context: &mut DecodeContext) {
        let (body, error) = match grpc::payload(record, &mut context.trace) {
            Ok(payload) if self.offer_to_games(record, Payload::Http(&payload), context) => return,
            Ok(payload) => grpc::decode(record, &payload, self.games.schema(), &mut context.trace),
            Err(error) => (Body::None, Some(error)),
        };
        record.body = body;
        record.undecoded = error.and_then(|error| error.note());
    }

    /// Decodes a WebSocket message, or a TCP frame.
    fn decode_message(&mut self, record: &mut Record, context: &mut DecodeContext) {
        let payload = record.raw.clone();
        let is_claimed = if record.transport == Transport::Tcp {
            self.tcp.decode(&self.games, &mut self.decoders, record, context)
        } else {
            record.kind != Kind::Control && self.offer_to_games(record, Payload::Message(&payload), context)
        };
        if is_claimed {
            return;
        }
        record.body = match record.transport {
            Transport::WebSocket(Opcode::Text) => plain::decode_text_message(&payload, &mut context.trace),
            _ => plain::decode(&payload, "", &mut context.trace).0,
        };
    }

    /// Offers a record to each game in turn. Returns `true` if one of them claimed and decoded it.
    fn offer_to_games(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool {
        self.decoders.iter_mut().any(|decoder| decoder.decode(record, payload, context))
    }
}

impl Games {
    /// Returns the output of each layer between a record's wire bytes and its body.
    pub fn layer_steps(&self, record: &Record) -> Vec<LayerStep> {
        let mut context = DecodeContext { trace: LayerTrace::with_steps(), ..DecodeContext::default() };
        if record.transport != Transport::Decoded
            && let Some(game) = self.of(record)
            && game.codec().trace_layers(record, &mut context.trace)
        {
            return context.trace.into_steps();
        }
        Interpreter::new(self.clone()).decode(&mut record.clone(), &mut context);
        context.trace.into_steps()
    }
}

/// Sets a record's protocol, name, heartbeat flag and failure from its transport alone, as for a record of no game.
pub(super) fn label_by_transport(record: &mut Record) {
    let (protocol, name) = match (&record.transport, &record.http) {
        (Transport::Grpc, Some(http)) => (Protocol::GRPC, grpc::method_name(http)),
        // Version 0.1.0 stored a gRPC-Web body whole, in an ordinary record.
        (Transport::Http, Some(http)) if record.size == 0 && Flavor::of(http).is_some() => {
            (Protocol::GRPC, grpc::method_name(http))
        }
        (Transport::Http, Some(http)) => (Protocol::HTTP, http.path()),
        (Transport::WebSocket(Opcode::Text), _) => (Protocol::WEBSOCKET, "text"),
        (Transport::WebSocket(Opcode::Binary), _) => (Protocol::WEBSOCKET, "binary"),
        (Transport::WebSocket(Opcode::Close), _) => (Protocol::WEBSOCKET, "close"),
        (Transport::WebSocket(Opcode::Ping), _) => (Protocol::WEBSOCKET, "ping"),
        (Transport::WebSocket(Opcode::Pong), _) => (Protocol::WEBSOCKET, "pong"),
        (Transport::SocketIo(_), _) => (Protocol::SOCKETIO, record.kind.as_str()),
        _ => (Protocol::TCP, "bytes"),
    };
    record.name = name.into();
    record.protocol = protocol;
    record.undecoded = None;
    record.heartbeat = matches!(record.transport, Transport::WebSocket(Opcode::Ping | Opcode::Pong));
    record.failure = match record.status() {
        Some(status) if status >= FIRST_ERROR_STATUS => {
            let reason = HttpHead::reason_phrase(status).unwrap_or("error");
            Some(format!("{status} {}", reason.to_lowercase()))
        }
        _ => None,
    };
}

/// Decodes the code and the reason of a WebSocket's close message.
fn decode_close_payload(payload: &[u8]) -> Body {
    let Some((code, reason)) = payload.split_first_chunk() else { return Body::None };
    let reason = match str::from_utf8(reason) {
        Ok(text) => Json::from_serialize(text),
        Err(_) => Json::binary(reason),
    };
    Body::Json(Json::from_serialize(&serde_json::json!({"code": u16::from_be_bytes(*code), "reason": reason.value()})))
}
