//! A record as the JSON object that users see, for both writing and reading.
//!
//! `search --json`, `show --json`, the `ndjson` export and the messages of fixtures all have this shape.

use std::{
    borrow::Cow,
    io::{self, Write},
    time::Duration,
};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{ser::Formatter, value::RawValue};

use super::{
    Body, ConnectionId, Dir, HttpHead, Json, Kind, Note, PacketFraming, Protocol, Record, RecordId, StreamId,
    Transport, Undecoded, text,
};

/// The JSON object of a record, with its keys in the order in which they are written.
///
/// `W` is the type of the `wire` key, which only fixtures have. Some fields that are always written are optional here,
/// because a file that someone has edited may lack them.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecordJson<'a, W> {
    id: RecordId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<Cow<'a, str>>,
    time: String,
    conn: ConnectionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<StreamId>,
    dir: Dir,
    kind: Kind,
    protocol: Cow<'a, Protocol>,
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ack_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pair: Option<RecordId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    took_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    battle: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    player: Option<Cow<'a, str>>,
    host: Option<Cow<'a, str>>,
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<HttpHeadJson<'a>>,
    body: Option<EmbeddedJson>,
    /// `null` means that nothing was delivered. An absent key means that the message was not edited.
    #[serde(default, deserialize_with = "deserialize_keeping_null", skip_serializing_if = "Option::is_none")]
    delivered: Option<EmbeddedJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    marked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<Cow<'a, str>>,
    notes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wire: Option<W>,
}

/// Header names and values, in wire order.
type HeaderList<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// The `http` key of a [`RecordJson`].
#[derive(Serialize, Deserialize)]
struct HttpHeadJson<'a> {
    method: Cow<'a, str>,
    url: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    /// `HTTP/2`, or absent for HTTP/1.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Cow<'a, str>>,
    headers: Option<HeaderList<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trailers: Option<HeaderList<'a>>,
    /// The exact head, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    head_base64: Option<String>,
}

impl Record {
    /// Writes the record as one JSON object, with no line feed after it.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let mut object = RecordJson::<()>::new(self);
        object.session = Some(self.session.as_deref().unwrap_or_default().into());
        object.write(out)
    }

    /// Returns the JSON object that [`Self::write_json`] writes.
    pub fn to_json(&self) -> Json {
        let mut text = Vec::new();
        self.write_json(&mut text).expect("writing to memory cannot fail");
        Json::from_compact_unchecked(String::from_utf8(text).expect("JSON is UTF-8"))
    }
}

impl<'a, W> RecordJson<'a, W> {
    /// Borrows the fields of `record`. The caller sets `session` and `wire` if it wants those keys.
    pub(crate) fn new(record: &'a Record) -> Self {
        let borrow = |text: &'a Option<String>| text.as_deref().map(Cow::Borrowed);
        Self {
            id: record.id,
            session: None,
            time: record.time.to_string(),
            conn: record.conn,
            stream: record.stream,
            dir: record.dir,
            kind: record.kind,
            protocol: Cow::Borrowed(&record.protocol),
            name: Cow::Borrowed(&record.name),
            event: borrow(&record.event),
            namespace: record.packet().and_then(|packet| borrow(&packet.namespace)),
            ack_id: record.packet().and_then(|packet| packet.ack_id),
            pair: record.pair,
            took_ms: record.took.map(|took| took.as_micros() as f64 / 1e3),
            battle: borrow(&record.battle),
            player: borrow(&record.player),
            host: Some(Cow::Borrowed(&record.host)),
            size: Some(record.size),
            http: record.http.as_ref().map(HttpHeadJson::new),
            body: Some(EmbeddedJson::new(&record.body_json())),
            delivered: record.delivered.as_ref().map(EmbeddedJson::new),
            failure: borrow(&record.failure),
            marked: record.marked.then_some(true),
            comment: borrow(&record.comment),
            notes: Some(record.all_notes().collect()),
            wire: None,
        }
    }

    /// Writes the object as compact JSON. No other serializer may be used: see [`EmbeddedJson`].
    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()>
    where
        W: Serialize,
    {
        let mut serializer = serde_json::Serializer::with_formatter(out, EmbeddingFormatter);
        Ok(self.serialize(&mut serializer)?)
    }

    /// Returns the record, without wire bytes, and what the object says of its Socket.IO framing.
    /// The error says which value is broken.
    pub(crate) fn into_record(self) -> Result<(Record, PacketFraming), String> {
        let body = self.body.map(EmbeddedJson::parse).transpose()?;
        let mut notes = self.notes.unwrap_or_default();
        let undecoded = notes.last().and_then(|note| Undecoded::from_sentence(note));
        if undecoded.is_some() {
            notes.pop();
        }
        let has_no_payload =
            *self.protocol == Protocol::TCP && matches!(self.kind, Kind::Error | Kind::Control) && body.is_none();

        let record = Record {
            id: self.id,
            time: self.time.parse()?,
            conn: self.conn,
            stream: self.stream,
            dir: self.dir,
            kind: self.kind,
            host: self.host.unwrap_or_default().into_owned(),
            http: self.http.map(HttpHeadJson::into_head),
            transport: if has_no_payload { Transport::None } else { Transport::Decoded },
            size: self.size.unwrap_or_default(),
            pair: self.pair,
            took: self.took_ms.map(|millis| Duration::from_micros((millis * 1e3).round() as u64)),
            delivered: self.delivered.map(EmbeddedJson::parse).transpose()?,
            notes: notes.into_iter().map(Note::from_sentence).collect(),
            protocol: self.protocol.into_owned(),
            name: self.name.into_owned(),
            event: self.event.map(Cow::into_owned),
            body: body.map_or(Body::None, Body::Json),
            battle: self.battle.map(Cow::into_owned),
            player: self.player.map(Cow::into_owned),
            failure: self.failure.map(Cow::into_owned),
            undecoded,
            marked: self.marked.unwrap_or_default(),
            comment: self.comment.map(Cow::into_owned),
            ..Record::default()
        };
        let namespace = self.namespace.map(Cow::into_owned);
        Ok((record, PacketFraming { namespace, ack_id: self.ack_id, ..PacketFraming::default() }))
    }
}

impl<'a> HttpHeadJson<'a> {
    fn new(http: &'a HttpHead) -> Self {
        let mut json = Self {
            method: Cow::Borrowed(&http.method),
            url: Cow::Borrowed(&http.url),
            status: http.status,
            version: if http.is_http2() { Some("HTTP/2".into()) } else { None },
            headers: Some(http.headers().collect()),
            trailers: None,
            head_base64: None,
        };
        if !http.trailers.is_empty() {
            json.trailers = Some(http.trailers().collect());
        }
        if str::from_utf8(&http.head).is_err() {
            json.head_base64 = Some(base64_simd::STANDARD.encode_to_string(&http.head));
        }
        json
    }

    fn into_head(self) -> HttpHead {
        let headers = as_byte_pairs(&self.headers);
        let mut listed = match self.status {
            None => HttpHead::request(&self.method, &self.url, headers),
            Some(status) => HttpHead::response(status, HttpHead::reason_phrase(status).unwrap_or_default(), headers),
        };
        listed = listed.with_version(self.version.as_deref().unwrap_or_default());
        listed.method = self.method.into_owned();
        listed.url = self.url.into_owned();
        listed.trailers = HttpHead::header_lines(as_byte_pairs(&self.trailers));

        let Some(base64) = self.head_base64 else { return listed };
        let Ok(exact_head) = base64_simd::forgiving_decode_to_vec(base64.as_bytes()) else { return listed };
        let exact = HttpHead { head: exact_head.into(), ..listed.clone() };
        // People read and edit the URL and the headers, so those win if the exact head disagrees with them.
        let has_same_target = exact.status.is_some() || text::escape_non_utf8(exact.raw_target()) == listed.target();
        if has_same_target && exact.headers().eq(listed.headers()) { exact } else { listed }
    }
}

fn as_byte_pairs<'a>(headers: &'a Option<HeaderList>) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let headers = headers.as_deref().unwrap_or_default();
    headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()))
}

/// JSON text that stands as a value inside a [`RecordJson`].
///
/// serde_json's `RawValue` would parse every body again before writing it. So the text is serialized as bytes, which
/// [`EmbeddingFormatter`] copies to the output unchanged.
struct EmbeddedJson(Bytes);

impl EmbeddedJson {
    fn new(json: &Json) -> Self {
        Self(json.as_bytes().clone())
    }

    fn parse(self) -> Result<Json, String> {
        Json::parse(self.0).map_err(|error| format!("its body is broken: {error}"))
    }
}

impl Serialize for EmbeddedJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for EmbeddedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self(String::from(text).into()))
    }
}

/// Reads `null` as a value, where serde would read it as `None`.
fn deserialize_keeping_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<EmbeddedJson>, D::Error> {
    EmbeddedJson::deserialize(deserializer).map(Some)
}

/// Formats compact JSON, and copies the bytes of an [`EmbeddedJson`] as they are.
struct EmbeddingFormatter;

impl Formatter for EmbeddingFormatter {
    fn write_byte_array<W: ?Sized + Write>(&mut self, writer: &mut W, json: &[u8]) -> io::Result<()> {
        writer.write_all(json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_written_as_it_was_read() {
        let text = concat!(
            r#"{"id":1,"session":"s","time":"2026-06-07T12:05:10.10Z","conn":2,"stream":7,"dir":"down","kind":"ack","#,
            r#""protocol":"p","name":"n","event":"e","namespace":"/c","ack_id":3,"pair":4,"took_ms":5.5,"#,
            r#""battle":"b","player":"me","host":"h","size":6,"#,
            r#""http":{"method":"GET","url":"http://h/","status":200,"version":"HTTP/2","#,
            r#""headers":[["A","1"]],"trailers":[["B","2"]]},"#,
            r#""body":{"k":1.50,"k":"\""},"delivered":null,"failure":"f","marked":true,"comment":"c","#,
            r#""notes":["hi","left out: why"]}"#,
        );
        let object: RecordJson<()> = serde_json::from_str(text).unwrap();
        let (mut record, framing) = object.into_record().unwrap();
        record.session = Some("s".into());
        record.transport = Transport::SocketIo(framing);

        assert_eq!(record.undecoded, Some(Undecoded::LeftOut("why".into())));
        assert_eq!(record.to_json().as_str(), text);
    }
}
