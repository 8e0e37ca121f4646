//! One held record, and what rules and the user make of it.

use std::{fs, io::Read, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{Rule, rule::Action};
use crate::{
    decode::{Games, layers::plain, socketio},
    files,
    model::{Body, Carrier, Dir, Http, Json, Kind, Layer, Node, Packet, Protocol, Record, limits, text},
    store::Selector,
    wire::{self, Message},
};

pub(super) struct Draft {
    /// As its sender sent it, with notes of what is done to it.
    pub(super) record: Record,
    pub(super) edited: Option<Record>,
    pub(super) fate: Fate,
    pub(super) delay: Duration,
}

#[derive(PartialEq)]
pub(super) enum Fate {
    Pass,
    /// At a breakpoint.
    Paused,
    Drop,
    Answer(Answer),
}

/// What the proxy says in the other side's place.
#[derive(Clone, PartialEq)]
pub(super) struct Answer {
    pub(super) wire: Bytes,
    pub(super) note: String,
}

impl Draft {
    pub(super) fn new(record: Record) -> Self {
        Self { record, edited: None, fate: Fate::Pass, delay: Duration::ZERO }
    }

    pub(super) fn outgoing(&self) -> &Record {
        self.edited.as_ref().unwrap_or(&self.record)
    }

    /// Each query sees the message as it was sent, and each action what the earlier ones left.
    pub(super) fn apply(&mut self, rules: &[Rule], games: &Games) {
        let matching: Vec<&Rule> = rules.iter().filter(|rule| rule.query.matches(&self.record)).collect();
        for rule in matching {
            match self.act(rule, games) {
                Ok(done) => self.record.notes.extend(done.map(|done| format!("{done} by {rule}").into())),
                Err(why) => self.record.notes.push(format!("{rule} failed, and changed nothing: {why:#}").into()),
            }
            if self.fate != Fate::Pass {
                break;
            }
        }
    }

    /// Says what it did, if anything.
    fn act(&mut self, rule: &Rule, games: &Games) -> Result<Option<String>> {
        let body = match &rule.action {
            Action::Drop => {
                self.withhold(Fate::Drop);
                return Ok(Some("dropped".into()));
            }
            Action::Delay(time) => {
                self.delay = self.delay.saturating_add(*time);
                return Ok(Some(format!("delayed {}", text::duration(*time))));
            }
            Action::Answer(file) if self.record.asks() => {
                let wire = answer(games, &self.record, file)?;
                self.withhold(Fate::Answer(Answer {
                    wire,
                    note: format!("made by {rule}, and not by the other side"),
                }));
                return Ok(Some("not passed on, but answered".into()));
            }
            Action::Answer(file) => read_body(file)?.0,
            Action::Rewrite(filter) => {
                ensure!(self.outgoing().undecoded.is_none(), "the body did not decode");
                filter.run_once(&self.outgoing().body_json()).map_err(anyhow::Error::msg)?
            }
        };
        let edited = with_body(games, self.outgoing(), &body)?;
        Ok(edited.map(|edited| self.take_edit(edited)).map(|()| "edited".into()))
    }

    pub(super) fn take_edit(&mut self, edited: Record) {
        self.record.delivered = Some(edited.body_json());
        self.edited = Some(edited);
    }

    /// Nothing of it is delivered.
    pub(super) fn withhold(&mut self, fate: Fate) {
        (self.fate, self.edited, self.record.delivered) = (fate, None, Some(Node::NULL.into()));
    }
}

/// A copy with that body encoded in it, or `None` where it has that body already.
pub(super) fn with_body(games: &Games, record: &Record, body: &Json) -> Result<Option<Record>> {
    if *body == record.body_json() {
        return Ok(None);
    }
    ensure!(record.size > 0 || record.http.as_ref().is_none_or(may_have_body), "such a message can have no body");
    let mut edited = Record { undecoded: None, ..record.clone() };
    games.rewrite_text(&mut edited, body).context("the new body cannot be encoded")?;
    Ok(Some(edited))
}

fn may_have_body(http: &Http) -> bool {
    http.method != "HEAD" && http.status.map_or(http.method != "GET", |status| !matches!(status, ..200 | 204 | 304))
}

pub(super) fn http_wire(record: &Record) -> Bytes {
    record.http.as_ref().map(|http| wire::reframe(http, &record.raw)).unwrap_or_default()
}

/// Each as one frame, uncompressed.
pub(super) fn socket_wire(messages: &[Message], dir: Dir) -> Bytes {
    let frame = |message: &Message| wire::frame(message.opcode, &message.payload, (dir == Dir::Up).then(rand::random));
    messages.iter().flat_map(frame).collect()
}

/// The response or ack that holds a file's content, encoded for the one who asked.
fn answer(games: &Games, question: &Record, file: &Path) -> Result<Bytes> {
    let (body, is_json) = read_body(file)?;
    let mut answer = Record { dir: question.dir.opposite(), size: 0, body: Body::None, ..question.clone() };
    let encode = |answer: &mut Record| games.rewrite_text(answer, &body).context("the file cannot be encoded");
    let Some(request) = &question.http else {
        let packet = question.packet().filter(|packet| !packet.polled).context("an ack cannot be added to polling")?;
        (answer.kind, answer.carrier) = (Kind::Ack, Carrier::SocketIo(Packet::clone(packet)));
        encode(&mut answer)?;
        return Ok(socket_wire(&socketio::messages(&answer), answer.dir));
    };
    let game = games.of(question).filter(|_| is_json);
    answer.layers = match game {
        Some(game) => game.answer_layers(question),
        None => is_json.then_some(Layer::Json).into_iter().collect(),
    };
    if game.is_none() {
        answer.protocol = Protocol::HTTP;
    }
    let media = media_type(file, answer.layers == [Layer::Json]);
    let head = Http::response(200, "OK", [("Content-Type", media), ("Content-Length", "0")]);
    answer.kind = Kind::Response;
    answer.http = Some(Http { method: request.method.clone(), url: request.url.clone(), ..head });
    encode(&mut answer)?;
    if request.method == "HEAD" {
        answer.raw.clear();
    }
    Ok(http_wire(&answer))
}

/// A file as a body, and whether it is JSON. It is read each time, so that it can be edited while the game runs.
fn read_body(file: &Path) -> Result<(Json, bool)> {
    let read = || {
        let (mut bytes, mut text) = (Vec::new(), Vec::new());
        fs::File::open(file)?.take(limits::MESSAGE as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limits::MESSAGE, "it is larger than the limit of {} MiB", limits::MESSAGE >> 20);
        files::text_reader(&bytes[..]).read_to_end(&mut text)?;
        if has_extension(file, "json") || plain::opens_json(&text) {
            match Json::parse(text) {
                Ok(json) => return Ok((json, true)),
                Err(error) => ensure!(!has_extension(file, "json"), error),
            }
        }
        Ok((str::from_utf8(&bytes).map_or_else(|_| Json::binary(&bytes), Json::of), false))
    };
    read().with_context(|| format!("cannot answer from {}", file.display()))
}

/// Fails as answering from that file would.
pub(super) fn check_file(file: &Path) -> Result<()> {
    read_body(file).map(drop)
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// For the kinds that a browser will not guess.
fn media_type(file: &Path, is_json: bool) -> &'static str {
    const KNOWN: [(&str, &str); 5] = [
        ("html", "text/html; charset=utf-8"),
        ("txt", "text/plain; charset=utf-8"),
        ("css", "text/css"),
        ("js", "text/javascript"),
        ("xml", "application/xml"),
    ];
    let known = KNOWN.iter().find(|(extension, _)| has_extension(file, extension));
    if is_json { "application/json" } else { known.map_or("application/octet-stream", |(_, media)| media) }
}
