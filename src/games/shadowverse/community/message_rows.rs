//! What the loader's NDJSON and OpenVerse's TSV share: each line, or row, is one decoded message.
//!
//! A row becomes a [`Transport::Decoded`] record whose `raw` is the row's text, so that it can be exported unchanged.

use bytes::Bytes;

use crate::{
    games::shadowverse::{NODE, battle_node},
    model::{Body, Dir, Json, Kind, Record, Transport},
};

/// Parses the JSON of a row. The error omits the parser's line number, which would contradict the row's own.
pub(super) fn parse_json(text: Bytes) -> Result<Json, String> {
    Json::parse(text).map_err(|error| format!("its JSON is broken: {error}").replace(" at line 1 column", " at column"))
}

/// Returns a record that holds a row and the body in it. A body of `null` is none.
pub(super) fn row_record(row: Bytes, dir: Dir, body: Json) -> Record {
    let body = if body.as_str() == "null" { Body::None } else { Body::Json(body) };
    let mut record = Record { dir, body, transport: Transport::Decoded, ..Record::default() };
    record.set_raw(row);
    record
}

/// Returns the record of a battle message, named `uri`. A `uri` in the body later takes the place of that name.
pub(super) fn battle_record(row: Bytes, dir: Dir, uri: Option<&str>, body: Json) -> Record {
    let event = battle_node::default_event(dir);
    let name = uri.filter(|uri| !uri.is_empty()).unwrap_or(event).into();
    Record { kind: Kind::Event, protocol: NODE, event: Some(event.into()), name, ..row_record(row, dir, body) }
}

/// Returns the row that a record was imported from, if `is_row` accepts it and scrubbing has not removed it.
pub(super) fn original_row(record: &Record, is_row: fn(&str) -> bool) -> Option<&str> {
    if record.transport != Transport::Decoded {
        return None;
    }
    str::from_utf8(&record.raw).ok().filter(|row| is_row(row))
}

/// Whether a record is a battle message that these files hold: no heartbeat, no gesture, and none whose body is lost.
pub(super) fn is_battle_message(record: &Record) -> bool {
    record.protocol == NODE
        && record.kind == Kind::Event
        && matches!(record.event.as_deref(), Some("msg" | "synchronize"))
        && (record.body.json().is_some() || record.all_notes().next().is_none())
}
