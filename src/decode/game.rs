//! What a game provides. Nothing outside its folder knows its field names.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use serde_json::Value;

use super::{
    Fault, Interpreter,
    layers::{Step, Trail, compression, json, plain},
    socketio,
};
use crate::model::{
    Authority, Body, Carrier, HostPattern, Http, Json, Kind, Layer, Node, Opcode, Protocol, Record,
    battle::{Battle, CardNames},
};

/// All that the rest of the crate knows of a game.
pub trait Game: Send + Sync {
    /// As `--profile` takes it.
    fn name(&self) -> &str;

    /// Whether `--profile` asked for it.
    fn is_chosen(&self) -> bool {
        false
    }

    /// Whether it knows only stored records, and would take no live message for its own.
    fn is_dormant(&self) -> bool {
        false
    }

    /// Whether records of that protocol are this game's.
    fn speaks(&self, protocol: &Protocol) -> bool;

    /// Decrypted and recorded by default.
    fn hosts(&self) -> Vec<HostPattern>;

    /// How its messages are cut from a TCP stream, if it has no other transport.
    fn framing(&self) -> Option<super::Framing> {
        None
    }

    /// For one connection, where the user's keys ask the proxy to change its bytes.
    fn go_between(&self) -> Option<Box<dyn super::GoBetween>> {
        None
    }

    /// Decodes one session.
    fn reader(&self) -> Box<dyn Reader>;

    /// Fills in what follows from a body that another tool decoded: `failure`, `heartbeat`, a missing name.
    fn describe(&self, record: &mut Record);

    /// The payload that holds `body`, wrapped as `record`'s was and for its `key`: an HTTP body before
    /// any `Content-Encoding`, or a Socket.IO event's one attachment. It updates headers that depend on it.
    ///
    /// `record` still has its old body and bytes. What `body` has not changed keeps its bytes of [`original_payload`].
    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, Fault>;

    /// The layers of a response to this request, where there is none to go by.
    fn answer_layers(&self, _request: &Record) -> Vec<Layer> {
        vec![Layer::Json]
    }

    /// Reads a payload that came with no context, if it is this game's.
    fn read_loose(&self, _payload: &[u8], _trail: &mut Trail) -> Option<Result<Json, Fault>> {
        None
    }

    /// The reader for a file of this game's community, if one starts with that text.
    fn rows(&self, _start: &str) -> Option<Box<dyn super::Rows>> {
        None
    }

    /// Gives a stored record's steps and says so, where reading that record alone would not find them.
    fn retrace(&self, _record: &Record, _trail: &mut Trail) -> bool {
        false
    }

    /// One line about a message, for a list.
    fn summary(&self, _record: &Record) -> Option<String> {
        None
    }

    /// What a value in the body means. `path` is the keys down to it, without array positions.
    fn explain(&self, _record: &Record, _path: &[&str], _value: Node) -> Option<String> {
        None
    }

    /// Its community's files that `export` writes.
    fn formats(&self) -> Vec<super::FileFormat> {
        Vec::new()
    }

    /// What an export must hide, beyond what is secret in any protocol.
    fn secrets(&self) -> super::Secrets {
        super::Secrets::default()
    }

    /// How its client and server behave, for `serve` and `verify`.
    fn dialect(&self) -> &dyn super::Dialect {
        &super::Plain
    }

    /// What a field holds that is too large to unwrap unasked.
    fn unpack(&self, _path: &[&str], _value: Node) -> Option<Result<Json, Fault>> {
        None
    }

    /// Tells the records of one battle id in words: a battle, or several where the id was used again.
    fn battles(&self, _records: &[Record], _names: &CardNames) -> Vec<Battle> {
        Vec::new()
    }

    /// Its checks, and what `diff` should forgive.
    fn referee(&self) -> Option<&dyn super::Referee> {
        None
    }

    /// The plain value of a header that the game disguises.
    fn reveal_header(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// Whether a call to that URL may be named after something in its body, and not after its path.
    fn may_name_by_body(&self, _call: &Http) -> bool {
        false
    }

    /// Whether this request is worth putting to [`Self::may_redirect`]. The relay asks of every one.
    fn resembles_call(&self, _request: &Http) -> bool {
        false
    }

    /// Whether the answer to it may send the client to another server, such as a battle node, and so must wait until
    /// it is whole. The relay asks with no payload first, and keeps the payload only to ask again after a no.
    fn may_redirect(&self, _request: &Http, _payload: &[u8]) -> bool {
        false
    }

    /// Whether such an answer's payload may name one. The relay asks, so this must be quick and need no state.
    fn may_name_server(&self, _payload: &[u8]) -> bool {
        false
    }

    /// The body with each such server swapped for what `swap` gives, or `None` where nothing was swapped.
    fn redirect(&self, _response: &Record, _swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<Value> {
        None
    }
}

/// A game's state over one session.
pub trait Reader: Send {
    /// Fills in the record and says so, if it is this game's. An answer comes with the protocol, name,
    /// player, battle and key of what it answers.
    fn read(&mut self, record: &mut Record, content: Content, reading: &mut Reading) -> bool;
}

/// A record's payload, without the layers that belong to its transport.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// Without its `Content-Encoding`.
    Http(&'a Bytes),
    Event {
        name: &'a str,
        attachments: &'a [Bytes],
    },
    /// A WebSocket or TCP message.
    Message(&'a Bytes),
}

#[derive(Default)]
pub struct Reading {
    pub trail: Trail,
    /// What the record was last taken for, if it has been read before.
    pub earlier: Protocol,
    /// Earlier records that decode only now.
    pub revised: Vec<Record>,
}

/// The games in play, in the order in which they are offered a record.
#[derive(Clone, Default)]
pub struct Games(Arc<[Box<dyn Game>]>);

impl Games {
    pub fn new(games: Vec<Box<dyn Game>>) -> Self {
        Self(games.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Game> {
        self.0.iter().map(Box::as_ref)
    }

    pub fn of(&self, record: &Record) -> Option<&dyn Game> {
        self.iter().find(|game| game.speaks(&record.protocol))
    }

    pub fn hosts(&self) -> Vec<HostPattern> {
        self.iter().flat_map(Game::hosts).collect()
    }

    /// One line about a record, not yet made printable. It may be as long as the body.
    pub fn summary<'a>(&self, record: &'a Record) -> Cow<'a, str> {
        match (self.of(record).and_then(|game| game.summary(record)), &record.body) {
            (Some(summary), _) => summary.into(),
            (None, Body::Json(json)) => json.as_str().into(),
            (None, Body::Bytes) => record.header("content-type").unwrap_or("bytes").into(),
            (None, Body::None) => record.all_notes().next().unwrap_or_default().into(),
        }
    }

    /// Whether it is of the kind that [`Self::battles`] tells.
    pub fn may_be_of_battle(&self, record: &Record) -> bool {
        record.kind == Kind::Event && !record.heartbeat && self.of(record).is_some()
    }

    pub fn battles(&self, records: &[Record], names: &CardNames) -> Vec<Battle> {
        self.iter().flat_map(|game| game.battles(records, names)).collect()
    }

    /// Each step from a record's wire bytes to its value.
    pub fn steps(&self, record: &Record) -> Vec<Step> {
        let mut reading = Reading { trail: Trail::with_steps(), ..Reading::default() };
        let game = self.of(record).filter(|_| record.carrier != Carrier::Decoded);
        if !game.is_some_and(|game| game.retrace(record, &mut reading.trail)) {
            Interpreter::new(self.clone()).read(&mut record.clone(), &mut reading);
        }
        reading.trail.into_steps()
    }

    /// Gives a record a new body, with the wire bytes and headers that go with it.
    pub fn rewrite(&self, record: &mut Record, body: &Value) -> Result<(), Fault> {
        self.rewrite_text(record, &Json::of(body))
    }

    /// As [`Self::rewrite`], for a body that is JSON text.
    ///
    /// All that `body` shares with the record's present body keeps its bytes, even if it went through a tree that
    /// respelled its numbers or merged its repeated keys.
    pub fn rewrite_text(&self, record: &mut Record, body: &Json) -> Result<(), Fault> {
        let body = match record.body.json() {
            Some(old) if old != body => json::restore(old, body),
            _ => body.clone(),
        };
        let game = self.of(record).filter(|_| record.kind != Kind::Ack);
        let encode = |record: &mut Record| match game {
            Some(game) => game.encode(record, &body),
            None => plain::rewrite(&original_payload(record), content_type(record), &body, &record.layers),
        };
        let raw = match record.carrier {
            Carrier::None | Carrier::Decoded => Vec::new(),
            Carrier::WebSocket(Opcode::Close) => close_payload(&body)?,
            Carrier::WebSocket(_) | Carrier::Tcp => encode(record)?,
            Carrier::SocketIo(_) if game.is_none() => socketio::write(record, &body)?,
            Carrier::SocketIo(_) => {
                let arguments = Json::trusted(format!("[{}]", Json::binary(&encode(record)?)));
                socketio::write(record, &arguments)?
            }
            Carrier::Http => {
                let mut raw = encode(record)?;
                // A `HEAD` or 304 response keeps the length of the body that it does not have.
                if let Some(http) = record.http.as_mut().filter(|_| record.size > 0 || !raw.is_empty()) {
                    raw = compression::encode_content_as(http, raw, &record.layers)?;
                    if http.header("transfer-encoding").is_none() {
                        http.set_header("Content-Length", &raw.len().to_string());
                    }
                }
                raw
            }
        };
        record.set_raw(raw.into());
        record.spilled = false;
        record.body = if body.node() == Node::NULL { Body::None } else { Body::Json(body) };
        Ok(())
    }
}

/// The payload that [`Game::encode`] replaces. It is empty where the record has no bytes of its own.
pub fn original_payload(record: &Record) -> Bytes {
    let payload = match (&record.carrier, &record.http) {
        _ if record.size == 0 => None,
        (Carrier::None | Carrier::Decoded, _) => None,
        (Carrier::SocketIo(_), _) => socketio::attachments(record).into_iter().next(),
        (Carrier::Http, Some(http)) => compression::decode_content(http, &record.raw, &mut Trail::default()).ok(),
        _ => Some(record.raw.clone()),
    };
    payload.unwrap_or_default()
}

/// The media type of a record's payload. A WebSocket's text is UTF-8, whatever it says of itself.
pub fn content_type(record: &Record) -> &str {
    match record.carrier {
        Carrier::WebSocket(Opcode::Text) => plain::UTF8_TEXT,
        _ => record.header("content-type").unwrap_or_default(),
    }
}

/// The payload of a WebSocket's close message.
fn close_payload(body: &Json) -> Result<Vec<u8>, Fault> {
    if body.node() == Node::NULL {
        return Ok(Vec::new());
    }
    let code = body.node().get("code").and_then(Node::integer).and_then(|code| u16::try_from(code).ok());
    let code = code.ok_or_else(|| Fault::new(Layer::Frame, "a close message needs a code"))?;
    let reason = body.node().get("reason").unwrap_or(Node::NULL);
    Ok([&code.to_be_bytes(), &plain::rewrite(&[], plain::UTF8_TEXT, &reason.into(), &[])?[..]].concat())
}
