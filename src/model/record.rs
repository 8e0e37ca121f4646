use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{HttpHead, Json, JsonRef, Layer, Note, Time, Undecoded};

/// Unique in a store, and rising within a session.
pub type RecordId = u64;

/// Numbers a connection within its session.
pub type ConnectionId = u64;

/// One request, response, Socket.IO packet or other message.
///
/// Users see a record as [`Record::write_json`] writes it. The store has a form of its own for the disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    // What was seen. Decoding again leaves these alone.
    pub id: RecordId,
    pub time: Time,
    pub conn: ConnectionId,
    pub dir: Dir,
    pub kind: Kind,
    /// The server's name or address, without its port.
    pub host: String,
    pub http: Option<HttpHead>,
    pub transport: Transport,
    /// The payload as it was on the wire. Empty where it is `spilled`.
    pub raw: Bytes,
    /// The payload's length on the wire.
    pub size: u64,
    /// The payload is too large or too slow to hold, and is in a file of its own.
    pub spilled: bool,
    /// What this answers, or what answered this.
    pub pair: Option<RecordId>,
    /// From the question to its answer, on both.
    pub took: Option<Duration>,
    /// The body as passed on, where the proxy edited it.
    pub delivered: Option<Json>,
    /// What went wrong or was changed on the way. Decoding's trouble is in `undecoded`.
    pub notes: Vec<Note>,

    // What the decoders made of it.
    pub protocol: Protocol,
    pub name: String,
    /// The Socket.IO event.
    pub event: Option<String>,
    pub body: Body,
    pub layers: Vec<Layer>,
    /// What opens this payload, where the traffic itself gave it away. Never a key of the user's.
    pub key: Option<String>,
    pub battle: Option<String>,
    /// The account on the client's side.
    pub player: Option<String>,
    pub heartbeat: bool,
    /// Why this counts as failed, such as "2011 feature maintenance".
    pub failure: Option<String>,
    /// Which layer failed, and why.
    pub undecoded: Option<Undecoded>,

    // Filled in when it is read from a store.
    pub session: Option<Arc<str>>,
    pub marked: bool,
    pub comment: Option<String>,

    /// Replay has dropped the payload and all but the short values of the body, to save memory. The store has them.
    pub is_outline: bool,
}

impl Record {
    /// Returns the error record that marks a gap in a session. `amount` says how much traffic the store could not take.
    pub fn unrecorded(time: Time, amount: String) -> Self {
        let name = "unrecorded";
        Self {
            time,
            kind: Kind::Error,
            name: name.into(),
            failure: Some(name.into()),
            notes: vec![Note::Unrecorded(amount)],
            ..Self::default()
        }
    }

    /// Whether this record marks a gap: traffic that the store could not take.
    pub fn marks_gap(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::Unrecorded(_)))
    }

    /// The decoded body to walk; null where there is none, or only bytes.
    pub fn node(&self) -> JsonRef<'_> {
        self.body.json().map_or(JsonRef::NULL, Json::node)
    }

    /// The body as users see it, with bytes tagged.
    pub fn body_json(&self) -> Json {
        match &self.body {
            Body::None => JsonRef::NULL.into(),
            Body::Json(json) => json.clone(),
            Body::Bytes => Json::binary(&self.raw),
        }
    }

    pub fn url(&self) -> &str {
        self.http.as_ref().map_or("", |http| &http.url)
    }

    pub fn status(&self) -> Option<u16> {
        self.http.as_ref()?.status
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.as_ref()?.header(name)
    }

    pub fn packet(&self) -> Option<&PacketFraming> {
        if let Transport::SocketIo(packet) = &self.transport { Some(packet) } else { None }
    }

    /// A request, or an event that asks for an ack.
    pub fn expects_answer(&self) -> bool {
        self.kind == Kind::Request
            || (self.kind == Kind::Event && self.packet().is_some_and(|packet| packet.ack_id.is_some()))
    }

    pub fn is_answer(&self) -> bool {
        matches!(self.kind, Kind::Response | Kind::Ack)
    }

    /// Points this question at its answer.
    pub fn set_answer(&mut self, answer: RecordId, took: Option<Duration>) {
        (self.pair, self.took) = (Some(answer), took);
    }

    /// Becomes a newer version of itself, keeping an answer that the newer one has not heard of.
    pub fn revise(&mut self, newer: Record) {
        *self = Record { pair: newer.pair.or(self.pair), took: newer.took.or(self.took), ..newer };
    }

    /// Whether the rest of its body was still to come when it was last written.
    pub fn is_unfinished(&self) -> bool {
        self.notes.contains(&Note::Unfinished)
    }

    /// Whether all of the payload that was sent is here, or in its spill file: not unfinished, cut short, unsaved,
    /// lost, or left out of an export.
    pub fn has_whole_payload(&self) -> bool {
        !self.notes.iter().any(Note::is_loss) && !matches!(self.undecoded, Some(Undecoded::LeftOut(_)))
    }

    /// Whether it may have had a body that is not here: not decoded, cut short, or left out of an export.
    pub fn is_body_unknown(&self) -> bool {
        self.body == Body::None && (self.undecoded.is_some() || !self.has_whole_payload())
    }

    /// Every note as a sentence, with decoding's last.
    pub fn all_notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(Note::to_string).chain(self.undecoded.iter().map(Undecoded::to_string))
    }

    /// Records that an export dropped the payload. Why it was undecoded before, if it was, stays as a remark.
    pub fn mark_left_out(&mut self, why: &str) {
        if let Some(earlier) = self.undecoded.replace(Undecoded::LeftOut(why.into())) {
            self.notes.push(earlier.to_string().into());
        }
    }

    pub fn set_raw(&mut self, raw: Bytes) {
        (self.size, self.raw) = (raw.len() as u64, raw);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Body {
    #[default]
    None,
    Json(Json),
    /// The raw payload is all there is to it, as with an image. Search does not read it.
    Bytes,
}

impl Body {
    pub fn json(&self) -> Option<&Json> {
        if let Self::Json(json) = self { Some(json) } else { None }
    }
}

/// What `raw` is, and so how to decode it again.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Transport {
    /// No payload: a failed connection, a tunnel, a remark.
    #[default]
    None,
    /// A body without its chunk framing.
    Http,
    /// A message: joined, unmasked and inflated.
    WebSocket(Opcode),
    /// A packet and then its attachments, each as its WebSocket message.
    SocketIo(PacketFraming),
    /// A game's frame, or else whatever one read gave.
    Tcp,
    /// Another tool decoded it, and its wire bytes are gone. `raw` is that tool's row, if anything.
    Decoded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Opcode {
    Text,
    Binary,
    Close,
    Ping,
    Pong,
}

/// How an Engine.IO packet was framed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PacketFraming {
    pub engine: EngineIoVersion,
    /// One binary message of `socket.io-msgpack-parser`, in place of text and attachments.
    pub packed: bool,
    /// `None` is the main namespace.
    pub namespace: Option<String>,
    pub ack_id: Option<u64>,
    /// The length of each attachment at the end of `raw`.
    pub attachments: Vec<u32>,
    /// It came in an HTTP body, which is a record too.
    pub polled: bool,
    /// Its binary messages crossed a WebSocket as text: `b`, and then base64.
    pub base64: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineIoVersion {
    /// Socket.IO 2: a binary message starts with `04`.
    #[default]
    V3,
    V4,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dir {
    /// Client to server.
    #[default]
    Up,
    Down,
}

impl Dir {
    pub const BOTH: [Self; 2] = [Self::Up, Self::Down];

    pub fn opposite(self) -> Self {
        if self == Self::Up { Self::Down } else { Self::Up }
    }

    pub fn as_str(self) -> &'static str {
        if self == Self::Up { "up" } else { "down" }
    }

    pub fn arrow(self) -> &'static str {
        if self == Self::Up { "↑" } else { "↓" }
    }
}

/// A pair of anything, one for each direction.
impl<T> std::ops::Index<Dir> for [T; 2] {
    type Output = T;

    fn index(&self, dir: Dir) -> &T {
        &self[dir as usize]
    }
}

impl<T> std::ops::IndexMut<Dir> for [T; 2] {
    fn index_mut(&mut self, dir: Dir) -> &mut T {
        &mut self[dir as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Request,
    Response,
    Event,
    Ack,
    #[default]
    Message,
    Control,
    Error,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Request, Self::Response, Self::Event, Self::Ack, Self::Message, Self::Control, Self::Error];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Response => "response",
            Self::Event => "event",
            Self::Ack => "ack",
            Self::Message => "message",
            Self::Control => "control",
            Self::Error => "error",
        }
    }
}

/// Open-ended, because each game and each user's profile names its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Protocol(Cow<'static, str>);

impl Protocol {
    pub const HTTP: Self = Self::from_static("http");
    pub const WEBSOCKET: Self = Self::from_static("websocket");
    pub const SOCKETIO: Self = Self::from_static("socketio");
    pub const TCP: Self = Self::from_static("tcp");

    pub const fn from_static(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// Whether no game has claimed it.
    pub fn is_transport(&self) -> bool {
        [Self::HTTP, Self::WEBSOCKET, Self::SOCKETIO, Self::TCP].contains(self)
    }

    pub fn named(name: &str) -> Self {
        Self(Cow::Owned(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Protocol {
    fn default() -> Self {
        Self::TCP
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}
