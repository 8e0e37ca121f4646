//! A record in the form that the store writes to disk, and the conversions to and from [`Record`].
//!
//! These types are the disk format, so that [`Record`] and its parts can change freely. MessagePack stores a struct's
//! fields by position and an enum's variants by name. So add a field only at the end, with `#[serde(default)]`, and
//! never rename a variant. [`Dir`], [`Kind`] and [`Layer`] are plain lists of names and are stored as they are. The
//! tests below pin all of it.

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{
    Body, Dir, EngineIoVersion, HttpHead, Json, Kind, Layer, Note, Opcode, PacketFraming, Protocol, Record, Time,
    Transport, Undecoded,
};

/// The stored fields of a [`Record`]. They borrow from the record when writing, and from the file's bytes when reading.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRecord<'a> {
    pub(super) id: u64,
    #[serde(with = "stored_time")]
    time: Time,
    conn: u64,
    dir: Dir,
    kind: Kind,
    host: &'a str,
    http: Option<StoredHttpHead<'a>>,
    transport: StoredTransport<'a>,
    #[serde(serialize_with = "serialize_binary")]
    raw: &'a [u8],
    size: u64,
    spilled: bool,
    pair: Option<u64>,
    took: Option<Duration>,
    delivered: Option<&'a str>,
    notes: Vec<StoredNote<'a>>,
    protocol: &'a str,
    name: &'a str,
    event: Option<&'a str>,
    body: StoredBody<'a>,
    layers: Cow<'a, [Layer]>,
    key: Option<&'a str>,
    battle: Option<&'a str>,
    player: Option<&'a str>,
    heartbeat: bool,
    failure: Option<&'a str>,
    undecoded: Option<StoredUndecoded<'a>>,
    /// Format 1 does not have this field. It can be left out only while it is the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stream: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredHttpHead<'a> {
    method: &'a str,
    url: &'a str,
    status: Option<u16>,
    #[serde(serialize_with = "serialize_binary")]
    head: &'a [u8],
    #[serde(serialize_with = "serialize_binary")]
    trailers: &'a [u8],
}

#[derive(Serialize, Deserialize)]
enum StoredTransport<'a> {
    None,
    Http,
    Grpc,
    WebSocket(#[serde(with = "StoredOpcode")] Opcode),
    SocketIo(#[serde(borrow)] StoredPacketFraming<'a>),
    Tcp,
    Decoded,
    /// A TCP frame, with its record's `plain_frame`. Format 1 does not have this.
    DecryptedTcp(#[serde(serialize_with = "serialize_binary")] &'a [u8]),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Opcode")]
enum StoredOpcode {
    Text,
    Binary,
    Close,
    Ping,
    Pong,
}

#[derive(Serialize, Deserialize)]
struct StoredPacketFraming<'a> {
    #[serde(with = "StoredEngineIoVersion")]
    engine: EngineIoVersion,
    packed: bool,
    namespace: Option<&'a str>,
    ack_id: Option<u64>,
    attachments: Cow<'a, [u32]>,
    polled: bool,
    /// Format 1 does not have this field.
    #[serde(default)]
    base64: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "EngineIoVersion")]
enum StoredEngineIoVersion {
    V3,
    V4,
}

#[derive(Serialize, Deserialize)]
enum StoredBody<'a> {
    None,
    Json(&'a str),
    Bytes,
}

#[derive(Serialize, Deserialize)]
enum StoredNote<'a> {
    Unfinished,
    CutShort(&'a str),
    PayloadMissing(&'a str),
    Locked,
    Unrecorded(&'a str),
    WrongSignature(&'a str),
    UncheckedSignature(&'a str),
    Remark(&'a str),
    /// Format 1 stored every note as the sentence that users see.
    #[serde(untagged)]
    Sentence(&'a str),
}

#[derive(Serialize, Deserialize)]
enum StoredUndecoded<'a> {
    Failed(&'a str),
    NeedsKey(&'a str),
    TooLarge,
    Deferred,
    LeftOut(&'a str),
    /// Format 1 stored the reason as the sentence that users see.
    #[serde(untagged)]
    Sentence(&'a str),
}

/// Writes MessagePack's binary type, where serde would write an array of numbers.
fn serialize_binary<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// For `#[serde(with)]`: stores a [`Time`] as its nanoseconds and its number of decimals.
pub(super) mod stored_time {
    use super::{Deserialize, Deserializer, Serialize, Serializer, Time};

    pub(in crate::store) fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        (time.nanos(), time.decimals()).serialize(serializer)
    }

    pub(in crate::store) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        let (nanos, decimals) = Deserialize::deserialize(deserializer)?;
        Ok(Time::new(nanos, decimals))
    }
}

/// Serializes a record in its stored form, which lacks its session, mark and comment.
pub(crate) fn serialize<S: Serializer>(record: &Record, serializer: S) -> Result<S::Ok, S::Error> {
    StoredRecord::from(record).serialize(serializer)
}

/// Deserializes what [`serialize`] wrote. The deserializer must read from a slice.
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<Record>, D::Error> {
    Ok(Box::new(StoredRecord::deserialize(deserializer)?.into()))
}

/// Decodes a record from the MessagePack of its stored form.
pub(super) fn decode(bytes: &[u8]) -> Result<Record, rmp_serde::decode::Error> {
    rmp_serde::from_slice::<StoredRecord>(bytes).map(Record::from)
}

impl StoredRecord<'_> {
    /// Leaves out the payload and the body's text, which a block keeps in sections of their own.
    pub(super) fn without_content(mut self) -> Self {
        self.raw = &[];
        if let StoredBody::Json(_) = self.body {
            self.body = StoredBody::None;
        }
        self
    }
}

impl<'a> From<&'a Record> for StoredRecord<'a> {
    fn from(record: &'a Record) -> Self {
        Self {
            id: record.id,
            time: record.time,
            conn: record.conn,
            dir: record.dir,
            kind: record.kind,
            host: &record.host,
            http: record.http.as_ref().map(StoredHttpHead::from),
            transport: match &record.plain_frame {
                Some(plain) if record.transport == Transport::Tcp => StoredTransport::DecryptedTcp(plain),
                _ => StoredTransport::from(&record.transport),
            },
            raw: &record.raw,
            size: record.size,
            spilled: record.spilled,
            pair: record.pair,
            took: record.took,
            delivered: record.delivered.as_ref().map(Json::as_str),
            notes: record.notes.iter().map(StoredNote::from).collect(),
            protocol: record.protocol.as_str(),
            name: &record.name,
            event: record.event.as_deref(),
            body: match &record.body {
                Body::None => StoredBody::None,
                Body::Json(json) => StoredBody::Json(json.as_str()),
                Body::Bytes => StoredBody::Bytes,
            },
            layers: Cow::Borrowed(&record.layers),
            key: record.key.as_deref(),
            battle: record.battle.as_deref(),
            player: record.player.as_deref(),
            heartbeat: record.heartbeat,
            failure: record.failure.as_deref(),
            undecoded: record.undecoded.as_ref().map(StoredUndecoded::from),
            stream: record.stream,
        }
    }
}

impl From<StoredRecord<'_>> for Record {
    fn from(stored: StoredRecord) -> Self {
        // Every field is named, so that a new one in `Record` fails to compile until it is stored or listed as unstored.
        Self {
            id: stored.id,
            time: stored.time,
            conn: stored.conn,
            stream: stored.stream,
            dir: stored.dir,
            kind: stored.kind,
            host: stored.host.into(),
            http: stored.http.map(HttpHead::from),
            plain_frame: match stored.transport {
                StoredTransport::DecryptedTcp(plain) => Some(Bytes::copy_from_slice(plain)),
                _ => None,
            },
            transport: stored.transport.into(),
            raw: Bytes::copy_from_slice(stored.raw),
            size: stored.size,
            spilled: stored.spilled,
            pair: stored.pair,
            took: stored.took,
            delivered: stored.delivered.map(Json::from_compact_unchecked),
            notes: stored.notes.into_iter().map(Note::from).collect(),
            protocol: Protocol::named(stored.protocol),
            name: stored.name.into(),
            event: stored.event.map(String::from),
            body: match stored.body {
                StoredBody::None => Body::None,
                StoredBody::Json(text) => Body::Json(Json::from_compact_unchecked(text)),
                StoredBody::Bytes => Body::Bytes,
            },
            layers: stored.layers.into_owned(),
            key: stored.key.map(String::from),
            battle: stored.battle.map(String::from),
            player: stored.player.map(String::from),
            heartbeat: stored.heartbeat,
            failure: stored.failure.map(String::from),
            undecoded: stored.undecoded.map(Undecoded::from),

            // These are not stored with the record.
            session: None,
            marked: false,
            comment: None,
            is_outline: false,
        }
    }
}

impl<'a> From<&'a HttpHead> for StoredHttpHead<'a> {
    fn from(http: &'a HttpHead) -> Self {
        Self { method: &http.method, url: &http.url, status: http.status, head: &http.head, trailers: &http.trailers }
    }
}

impl From<StoredHttpHead<'_>> for HttpHead {
    fn from(stored: StoredHttpHead) -> Self {
        Self {
            method: stored.method.into(),
            url: stored.url.into(),
            status: stored.status,
            head: Bytes::copy_from_slice(stored.head),
            trailers: Bytes::copy_from_slice(stored.trailers),
        }
    }
}

impl<'a> From<&'a Transport> for StoredTransport<'a> {
    fn from(transport: &'a Transport) -> Self {
        match transport {
            Transport::None => Self::None,
            Transport::Http => Self::Http,
            Transport::Grpc => Self::Grpc,
            Transport::WebSocket(opcode) => Self::WebSocket(*opcode),
            Transport::SocketIo(framing) => Self::SocketIo(StoredPacketFraming {
                engine: framing.engine,
                packed: framing.packed,
                namespace: framing.namespace.as_deref(),
                ack_id: framing.ack_id,
                attachments: Cow::Borrowed(&framing.attachments),
                polled: framing.polled,
                base64: framing.base64,
            }),
            Transport::Tcp => Self::Tcp,
            Transport::Decoded => Self::Decoded,
        }
    }
}

impl From<StoredTransport<'_>> for Transport {
    fn from(stored: StoredTransport) -> Self {
        match stored {
            StoredTransport::None => Self::None,
            StoredTransport::Http => Self::Http,
            StoredTransport::Grpc => Self::Grpc,
            StoredTransport::WebSocket(opcode) => Self::WebSocket(opcode),
            StoredTransport::SocketIo(framing) => Self::SocketIo(PacketFraming {
                engine: framing.engine,
                packed: framing.packed,
                namespace: framing.namespace.map(String::from),
                ack_id: framing.ack_id,
                attachments: framing.attachments.into_owned(),
                polled: framing.polled,
                base64: framing.base64,
            }),
            StoredTransport::Tcp | StoredTransport::DecryptedTcp(_) => Self::Tcp,
            StoredTransport::Decoded => Self::Decoded,
        }
    }
}

impl<'a> From<&'a Note> for StoredNote<'a> {
    fn from(note: &'a Note) -> Self {
        match note {
            Note::Unfinished => Self::Unfinished,
            Note::CutShort(why) => Self::CutShort(why),
            Note::PayloadMissing(why) => Self::PayloadMissing(why),
            Note::Locked => Self::Locked,
            Note::Unrecorded(amount) => Self::Unrecorded(amount),
            Note::WrongSignature(which) => Self::WrongSignature(which),
            Note::UncheckedSignature(why) => Self::UncheckedSignature(why),
            Note::Remark(text) => Self::Remark(text),
        }
    }
}

impl From<StoredNote<'_>> for Note {
    fn from(stored: StoredNote) -> Self {
        match stored {
            StoredNote::Unfinished => Self::Unfinished,
            StoredNote::CutShort(why) => Self::CutShort(why.into()),
            StoredNote::PayloadMissing(why) => Self::PayloadMissing(why.into()),
            StoredNote::Locked => Self::Locked,
            StoredNote::Unrecorded(amount) => Self::Unrecorded(amount.into()),
            StoredNote::WrongSignature(which) => Self::WrongSignature(which.into()),
            StoredNote::UncheckedSignature(why) => Self::UncheckedSignature(why.into()),
            StoredNote::Remark(text) => Self::Remark(text.into()),
            StoredNote::Sentence(sentence) => Self::from_sentence(sentence.into()),
        }
    }
}

impl<'a> From<&'a Undecoded> for StoredUndecoded<'a> {
    fn from(undecoded: &'a Undecoded) -> Self {
        match undecoded {
            Undecoded::Failed(why) => Self::Failed(why),
            Undecoded::NeedsKey(why) => Self::NeedsKey(why),
            Undecoded::TooLarge => Self::TooLarge,
            Undecoded::Deferred => Self::Deferred,
            Undecoded::LeftOut(why) => Self::LeftOut(why),
        }
    }
}

impl From<StoredUndecoded<'_>> for Undecoded {
    fn from(stored: StoredUndecoded) -> Self {
        match stored {
            StoredUndecoded::Failed(why) => Self::Failed(why.into()),
            StoredUndecoded::NeedsKey(why) => Self::NeedsKey(why.into()),
            StoredUndecoded::TooLarge => Self::TooLarge,
            StoredUndecoded::Deferred => Self::Deferred,
            StoredUndecoded::LeftOut(why) => Self::LeftOut(why.into()),
            StoredUndecoded::Sentence(sentence) => {
                Self::from_sentence(sentence).unwrap_or_else(|| Self::Failed(sentence.into()))
            }
        }
    }
}

#[cfg(test)]
mod tests;
