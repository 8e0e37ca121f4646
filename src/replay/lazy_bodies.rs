//! What the server said is most of a recording, so it stays in the store until its turn comes.

use std::{borrow::Cow, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::Script;
use crate::{
    decode::Games,
    model::{Body, Dir, Json, JsonRef, JsonType, Kind, Layer, Opcode, PacketFraming, Protocol, Record, Transport},
    store::Reader,
};

/// A message of the server's that is larger than this, body and payload together, is held only in outline.
const HELD: usize = 1 << 10;

/// How many members of an object an outline has, and how long each may be.
const OUTLINE: usize = 64;

impl Script {
    /// Of a stored session, which findings will call `label`.
    pub fn read(reader: &Arc<Reader>, label: &str, games: Games) -> Result<Self> {
        let label = Arc::<str>::from(label);
        let held = |mut record: Record| {
            give_carrier(&mut record, &games);
            Record { session: Some(label.clone()), ..lightened(record) }
        };
        let mut records = Vec::with_capacity(reader.totals().records as usize);
        records.extend(reader.records_with_payloads().map(held));
        Self::of(records, games, Some(reader.clone()))
    }

    pub fn new(mut records: Vec<Record>, games: Games) -> Result<Self> {
        records.iter_mut().for_each(|record| give_carrier(record, &games));
        Self::of(records, games, None)
    }

    /// A record of the script with all of its body. A payload too large to decode stays `spilled`.
    pub(super) fn load_body<'a>(&self, record: &'a Record) -> Result<Cow<'a, Record>> {
        if !record.is_outline && !record.spilled {
            return Ok(Cow::Borrowed(record));
        }
        let mut stored = self.store.as_ref().and_then(|reader| reader.get(record.id)).with_context(|| lost(record))?;
        give_carrier(&mut stored, &self.games);
        ensure!(
            stored.size >= record.size && (stored.has_whole_payload() || !record.has_whole_payload()),
            lost(record)
        );
        let Record { body, raw, spilled, .. } = stored;
        Ok(Cow::Owned(Record { body, raw, spilled, is_outline: false, ..record.clone() }))
    }

    /// The payload of a whole record that is still `spilled`.
    pub(super) fn read_spilled(&self, record: &Record) -> Result<Bytes> {
        let mut raw = Vec::new();
        self.store.as_ref().with_context(|| lost(record))?.copy_payload(record, &mut raw)?;
        Ok(raw.into())
    }
}

fn lost(record: &Record) -> String {
    format!("record {} is no longer in the store", record.id)
}

/// What is kept is copied, for a slice would keep its whole block of the store in memory.
fn lightened(mut record: Record) -> Record {
    let is_large = record.dir == Dir::Down && record.node().text().len() + record.raw.len() > HELD;
    if let Body::Json(json) = &mut record.body {
        *json = if is_large { outline(json.node(), 2) } else { json.node().into() };
    }
    record.raw = if is_large { Bytes::new() } else { Bytes::copy_from_slice(&record.raw) };
    record.is_outline = is_large;
    record
}

/// The short values down to that depth of objects: ids and result codes, by which a script is planned.
fn outline(node: JsonRef, depth: usize) -> Json {
    let entries = node.entries().filter_map(|(key, value)| match value.json_type() {
        _ if value.text().len() <= OUTLINE => Some((key, value.into())),
        JsonType::Object if depth > 1 => Some((key, outline(value, depth - 1))),
        _ => None,
    });
    Json::object(entries.take(OUTLINE))
}

/// Puts a record that another tool decoded back on the transport that it must have had.
fn give_carrier(record: &mut Record, games: &Games) {
    if record.transport != Transport::Decoded {
        return;
    }
    let is_tcp =
        record.protocol == Protocol::TCP || games.of(record).is_some_and(|game| game.codec().framing().is_some());
    let ack_id = if record.kind == Kind::Ack { record.pair } else { record.pair.map(|_| record.id) };
    record.transport = match record.kind {
        Kind::Request | Kind::Response => Transport::Http,
        Kind::Event | Kind::Ack => Transport::SocketIo(PacketFraming { ack_id, ..PacketFraming::default() }),
        Kind::Message if !is_tcp => {
            Transport::WebSocket(if record.name == "binary" { Opcode::Binary } else { Opcode::Text })
        }
        _ => return,
    };
    if record.protocol == Protocol::HTTP && record.layers.is_empty() {
        let media = record.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let formats = [("x-www-form-urlencoded", Layer::Form), ("msgpack", Layer::Msgpack)];
        let is_structured = matches!(record.node().json_type(), JsonType::Object | JsonType::Array);
        record.layers.extend(
            formats.into_iter().find(|(name, _)| is_structured && media.contains(name)).map(|(_, layer)| layer),
        );
    }
    if record.body != Body::Bytes {
        record.set_raw(Bytes::new());
    }
}
