//! Records as shadowtap prints them: the lines of its `ndjson`, and the messages of its fixtures.

use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexSet;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{
    decode::{Games, layers::from_base64, socketio},
    export::WireForm,
    import::RowReader,
    model::{
        Body, ConnectionId, Dir, HttpHead, Json, Kind, Note, Opcode, PacketFraming, Protocol, Record, RecordId,
        Transport, Undecoded, text,
    },
};

#[derive(Deserialize)]
pub(super) struct Shown {
    id: RecordId,
    session: Option<String>,
    time: String,
    conn: ConnectionId,
    dir: Dir,
    kind: Kind,
    protocol: Protocol,
    name: String,
    event: Option<String>,
    namespace: Option<String>,
    ack_id: Option<u64>,
    pair: Option<RecordId>,
    took_ms: Option<f64>,
    battle: Option<String>,
    player: Option<String>,
    host: Option<String>,
    size: Option<u64>,
    http: Option<Head>,
    body: Option<Box<RawValue>>,
    /// Null where nothing was delivered, which is not the same as absent.
    #[serde(default, deserialize_with = "present")]
    delivered: Option<Box<RawValue>>,
    failure: Option<String>,
    marked: Option<bool>,
    comment: Option<String>,
    notes: Option<Vec<String>>,
    /// In fixtures only.
    pub(super) wire: Option<WireForm>,
}

fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

#[derive(Deserialize)]
struct Head {
    method: String,
    url: String,
    status: Option<u16>,
    headers: Option<Vec<(String, String)>>,
    trailers: Option<Vec<(String, String)>>,
    /// The exact head, where it is not UTF-8.
    head_base64: Option<String>,
}

impl Head {
    fn http(self) -> HttpHead {
        let headers = self.headers.unwrap_or_default();
        let head = match self.status {
            None => HttpHead::request(&self.method, &self.url, headers),
            Some(status) => HttpHead::response(status, HttpHead::reason_phrase(status).unwrap_or_default(), headers),
        };
        let trailers = HttpHead::header_lines(self.trailers.unwrap_or_default());
        let listed = HttpHead { method: self.method, url: self.url, trailers, ..head };

        let Some(Ok(exact_head)) = self.head_base64.map(|base64| from_base64(base64.as_bytes())) else {
            return listed;
        };
        let exact = HttpHead { head: exact_head.into(), ..listed.clone() };
        // The URL and headers are what people read and edit, so they count where the exact head says otherwise.
        let has_same_target = exact.status.is_some() || text::escape_non_utf8(exact.raw_target()) == listed.target();
        if has_same_target && exact.headers().eq(listed.headers()) { exact } else { listed }
    }
}

impl Shown {
    /// The record without wire bytes, and what it says of its Socket.IO framing.
    pub(super) fn record(self) -> Result<(Record, PacketFraming), String> {
        let json = |raw: Option<Box<RawValue>>| {
            raw.map(|raw| Json::parse(raw.get().to_owned()))
                .transpose()
                .map_err(|error| format!("its body is broken: {error}"))
        };
        let (body, mut notes) = (json(self.body)?, self.notes.unwrap_or_default());
        let undecoded = notes.last().and_then(|note| Undecoded::from_sentence(note));
        if undecoded.is_some() {
            notes.pop();
        }
        let is_remark =
            self.protocol == Protocol::TCP && matches!(self.kind, Kind::Error | Kind::Control) && body.is_none();
        let record = Record {
            id: self.id,
            time: self.time.parse()?,
            conn: self.conn,
            dir: self.dir,
            kind: self.kind,
            host: self.host.unwrap_or_default(),
            http: self.http.map(Head::http),
            transport: if is_remark { Transport::None } else { Transport::Decoded },
            size: self.size.unwrap_or_default(),
            pair: self.pair,
            took: self.took_ms.map(|millis| Duration::from_micros((millis * 1e3).round() as u64)),
            delivered: json(self.delivered)?,
            notes: notes.into_iter().map(Note::from_sentence).collect(),
            heartbeat: self.kind == Kind::Control && socketio::is_heartbeat(&self.name),
            protocol: self.protocol,
            name: self.name,
            event: self.event,
            body: body.map_or(Body::None, Body::Json),
            battle: self.battle,
            player: self.player,
            failure: self.failure,
            undecoded,
            marked: self.marked.unwrap_or_default(),
            comment: self.comment,
            ..Record::default()
        };
        Ok((record, PacketFraming { namespace: self.namespace, ack_id: self.ack_id, ..PacketFraming::default() }))
    }
}

pub(super) struct Ndjson {
    games: Games,
    /// Each session numbers its own connections.
    conns: IndexSet<(Option<String>, ConnectionId)>,
}

impl Ndjson {
    /// For a file that starts so. Any line may tell, since the first could be damaged.
    pub(super) fn detect(start: &str, games: &Games) -> Option<Self> {
        let is_row = |line: &str| {
            let start = &line[..line.floor_char_boundary(400)];
            let opens =
                start.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"id\""));
            (opens && start.contains("\"dir\"") && start.contains("\"protocol\""))
                || serde_json::from_str::<Shown>(line).is_ok()
        };
        start.lines().any(is_row).then(|| Self { games: games.clone(), conns: IndexSet::new() })
    }
}

impl RowReader for Ndjson {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let broken = |error| format!("it is not a record: {error}").replace(" at line 1 column", " at column");
        let mut shown: Shown = serde_json::from_slice(&line).map_err(broken)?;
        let conn = self.conns.insert_full((shown.session.take(), shown.conn)).0 as ConnectionId;
        let (mut record, packet) = shown.record()?;
        record.conn = conn;
        // A socket's message needs nothing but its body to be framed again. One with no host came from another tool's row.
        let carrier = match record.kind {
            _ if record.undecoded.is_some() || record.host.is_empty() => return Ok(record),
            Kind::Message if record.protocol == Protocol::WEBSOCKET && record.name == "text" => {
                Transport::WebSocket(Opcode::Text)
            }
            _ if record.event.is_some() || record.protocol == Protocol::SOCKETIO => Transport::SocketIo(packet),
            _ => return Ok(record),
        };
        let mut framed = Record { transport: carrier, ..record.clone() };
        Ok(match self.games.rewrite_text(&mut framed, &record.body_json()) {
            Ok(()) => Record { size: record.size, ..framed },
            Err(_) => record,
        })
    }
}
