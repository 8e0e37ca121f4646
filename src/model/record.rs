//! The record: one captured message, with its wire bytes and all that decoding found out about it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Dir, HttpHead, Json, JsonRef, Layer, Note, PacketFraming, Protocol, Time, Transport, Undecoded};

/// A record's number. It is unique in a store, and rises within a session.
pub type RecordId = u64;

/// Numbers a connection within its session.
pub type ConnectionId = u64;

/// Numbers a stream within its HTTP/2 connection.
pub type StreamId = u32;

/// One request, response, Socket.IO packet or other message.
///
/// Users see a record as [`Record::write_json`] writes it. The store has a form of its own for the disk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    // What was captured. Decoding a record again leaves these fields alone.
    pub id: RecordId,
    pub time: Time,
    pub conn: ConnectionId,
    /// The HTTP/2 stream that the message was on.
    pub stream: Option<StreamId>,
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
    /// Whether the payload is in a file of its own, because it was too large or too slow to hold in memory.
    pub spilled: bool,
    /// The request or event that this record answers, or the response or ack that answered it.
    pub pair: Option<RecordId>,
    /// The time from a request to its response, or from an event to its ack. Both records have it.
    pub took: Option<Duration>,
    /// The body that the proxy passed on, if it edited the message.
    pub delivered: Option<Json>,
    /// What went wrong or was changed on the way. A failure to decode is in `undecoded`.
    pub notes: Vec<Note>,

    // What the decoders found out.
    pub protocol: Protocol,
    /// What kind of message this is within its protocol, such as a URL's path or an event's name.
    pub name: String,
    /// The name of the Socket.IO event.
    pub event: Option<String>,
    pub body: Body,
    /// A TCP frame without its stream cipher, where the body alone does not give that. After an edit under such a
    /// cipher, `raw` is empty until this has been encrypted in its turn.
    pub plain_frame: Option<Bytes>,
    /// The encodings that were removed from `raw` to get `body`, outermost first.
    pub layers: Vec<Layer>,
    /// The key that decrypts this payload, if the traffic itself revealed it. It is never a key that the user gave.
    pub key: Option<String>,
    /// The id of the match that the message belongs to.
    pub battle: Option<String>,
    /// The account on the client's side.
    pub player: Option<String>,
    /// Whether the message only keeps the connection alive.
    pub heartbeat: bool,
    /// Why the message counts as failed, such as "2011 feature maintenance".
    pub failure: Option<String>,
    /// Why the payload is not decoded, if it is not.
    pub undecoded: Option<Undecoded>,

    // Filled in when the record is read from a store.
    pub session: Option<Arc<str>>,
    /// Whether the user has marked the record.
    pub marked: bool,
    /// The user's comment on the record.
    pub comment: Option<String>,

    /// Whether replay has dropped the payload and all but the short values of the body, to save memory. The store has them.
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

    /// Whether the proxy may have edited, dropped or held back the message, which always leaves a remark.
    pub fn is_intercepted(&self) -> bool {
        self.delivered.is_some() || self.notes.iter().any(|note| matches!(note, Note::Remark(_)))
    }

    /// Whether the proxy passed nothing on, so that the other side never got the message.
    pub fn is_withheld(&self) -> bool {
        self.delivered.as_ref().is_some_and(|body| body.as_str() == "null")
    }

    /// Borrows the decoded body. It is JSON `null` if there is no body, or only bytes.
    pub fn node(&self) -> JsonRef<'_> {
        self.body.json().map_or(JsonRef::NULL, Json::node)
    }

    /// The body as users see it: a body of bytes becomes the object that [`Json::binary`] makes.
    pub fn body_json(&self) -> Json {
        match &self.body {
            Body::None => JsonRef::NULL.into(),
            Body::Json(json) => json.clone(),
            Body::Bytes => Json::binary(&self.raw),
        }
    }

    /// The URL of an HTTP message, or an empty text for any other record.
    pub fn url(&self) -> &str {
        self.http.as_ref().map_or("", |http| &http.url)
    }

    /// The status code of an HTTP response.
    pub fn status(&self) -> Option<u16> {
        self.http.as_ref()?.status
    }

    /// The first value of an HTTP header, by its name in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.as_ref()?.header(name)
    }

    /// The framing of a Socket.IO packet, or `None` for any other record.
    pub fn packet(&self) -> Option<&PacketFraming> {
        if let Transport::SocketIo(packet) = &self.transport { Some(packet) } else { None }
    }

    /// Whether this is a request, or an event that asks for an ack.
    pub fn expects_answer(&self) -> bool {
        self.kind == Kind::Request
            || (self.kind == Kind::Event && self.packet().is_some_and(|packet| packet.ack_id.is_some()))
    }

    /// Whether this is a response, an ack, or a message that is paired with an earlier one.
    pub fn is_answer(&self) -> bool {
        matches!(self.kind, Kind::Response | Kind::Ack)
            || (self.kind == Kind::Message && self.pair.is_some_and(|pair| pair < self.id))
    }

    /// Links this request or event to the record that answered it.
    pub fn set_answer(&mut self, answer: RecordId, took: Option<Duration>) {
        self.pair = Some(answer);
        self.took = took;
    }

    /// Replaces this record with a newer version of it. The link to an answer is kept if `newer` has none.
    pub fn revise(&mut self, newer: Record) {
        *self = Record { pair: newer.pair.or(self.pair), took: newer.took.or(self.took), ..newer };
    }

    /// Whether the rest of the body was still to come when the record was last written.
    pub fn is_unfinished(&self) -> bool {
        self.notes.contains(&Note::Unfinished)
    }

    /// Whether all of the payload that was sent is here, or in its spill file: not unfinished, cut short, unsaved,
    /// lost, or left out of an export.
    pub fn has_whole_payload(&self) -> bool {
        !self.notes.iter().any(Note::is_loss) && !matches!(self.undecoded, Some(Undecoded::LeftOut(_)))
    }

    /// Whether the message may have had a body that is not here: not decoded, cut short, or left out of an export.
    pub fn is_body_unknown(&self) -> bool {
        self.body == Body::None && (self.undecoded.is_some() || !self.has_whole_payload())
    }

    /// Every note as a sentence, and then the reason why the payload is not decoded, if there is one.
    pub fn all_notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(Note::to_string).chain(self.undecoded.iter().map(Undecoded::to_string))
    }

    /// Records that an export dropped the payload. Why it was undecoded before, if it was, stays as a remark.
    pub fn mark_left_out(&mut self, why: &str) {
        if let Some(earlier) = self.undecoded.replace(Undecoded::LeftOut(why.into())) {
            self.notes.push(earlier.to_string().into());
        }
    }

    /// Replaces the wire bytes, and updates `size` to match.
    pub fn set_raw(&mut self, raw: Bytes) {
        self.size = raw.len() as u64;
        self.raw = raw;
        self.plain_frame = None;
    }
}

/// What a record's payload decoded to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Body {
    /// The payload is empty or is not decoded.
    #[default]
    None,
    Json(Json),
    /// The payload has no structure to decode, as with an image. Search does not read it.
    Bytes,
}

impl Body {
    pub fn json(&self) -> Option<&Json> {
        if let Self::Json(json) = self { Some(json) } else { None }
    }
}

/// The part that a record plays in its connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Request,
    Response,
    /// A Socket.IO event.
    Event,
    /// The answer to a Socket.IO event.
    Ack,
    /// Any other WebSocket or TCP message.
    #[default]
    Message,
    /// Traffic that only runs the connection, such as a ping or a close.
    Control,
    /// Something that went wrong, such as a failed connection, rather than a message.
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
