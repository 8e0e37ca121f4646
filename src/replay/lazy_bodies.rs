//! Leaves the server's large messages, which are most of a recording, in the store until their turn comes.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::infer_missing_transport::restore_transport;
use crate::{
    decode::Games,
    model::{Body, Dir, Json, JsonRef, JsonType, Record},
    store::Reader,
};

/// A message of the server's that is larger than this, body and payload together, is held only in outline.
const MAX_HELD_BYTES: usize = 1 << 10;

// How much of a body its outline keeps: the members of each object, the text of each value, and the levels of objects.
const MAX_OUTLINE_MEMBERS: usize = 64;
const MAX_OUTLINE_VALUE_BYTES: usize = 64;
const OUTLINE_DEPTH: usize = 2;

/// Makes a stored record cheap to keep in memory: a large message of the server's becomes an outline.
pub(super) fn shrink(record: &mut Record) {
    let is_large = record.dir == Dir::Down && record.node().text().len() + record.raw.len() > MAX_HELD_BYTES;
    // What is kept is copied, because a slice would keep its whole block of the store in memory.
    if let Body::Json(json) = &mut record.body {
        *json = if is_large { outline(json.node(), OUTLINE_DEPTH) } else { json.node().into() };
    }
    record.raw = if is_large { Bytes::new() } else { Bytes::copy_from_slice(&record.raw) };
    record.plain_frame.take_if(|_| is_large);
    record.is_outline = is_large;
}

/// Returns a copy of a record with its body and payload read from the store again.
pub(super) fn load_body(store: Option<&Reader>, games: &Games, record: &Record) -> Result<Record> {
    let mut stored = store.and_then(|reader| reader.get(record.id)).with_context(|| describe_lost(record))?;
    restore_transport(&mut stored, games);
    let is_intact = stored.size >= record.size && (stored.has_whole_payload() || !record.has_whole_payload());
    ensure!(is_intact, describe_lost(record));

    let Record { body, raw, plain_frame, spilled, .. } = stored;
    Ok(Record { body, raw, plain_frame, spilled, is_outline: false, ..record.clone() })
}

/// Reads the payload of a `spilled` record from its file in the store.
pub(super) fn read_spilled(store: Option<&Reader>, record: &Record) -> Result<Bytes> {
    let mut raw = Vec::new();
    store.with_context(|| describe_lost(record))?.copy_payload(record, &mut raw)?;
    Ok(raw.into())
}

fn describe_lost(record: &Record) -> String {
    format!("record {} is no longer in the store", record.id)
}

/// Returns an object's short values, down to that depth: the ids and result codes by which a replay is planned.
fn outline(object: JsonRef, depth: usize) -> Json {
    let mut members = Vec::new();
    for (key, value) in object.entries() {
        if value.text().len() <= MAX_OUTLINE_VALUE_BYTES {
            members.push((key, Json::from(value)));
        } else if value.json_type() == JsonType::Object && depth > 1 {
            members.push((key, outline(value, depth - 1)));
        }
        if members.len() == MAX_OUTLINE_MEMBERS {
            break;
        }
    }
    Json::object(members)
}
