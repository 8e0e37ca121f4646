//! The files that the community's servers and tools keep.
//!
//! A row becomes a `Carrier::Decoded` record whose `raw` is the row's text, so that it can come back out unchanged.

mod loader;
mod stubs;
mod tsv;
mod write;

use bytes::Bytes;
pub(super) use write::formats;

use super::{NODE, identity::Udid, node};
use crate::{
    import::RowReader,
    model::{Body, Dir, Json, Kind, Record, Transport},
};

/// The reader for a file that starts so. Any line may tell, since the first could be damaged.
pub(super) fn rows(start: &str, udid: Option<&Udid>) -> Option<Box<dyn RowReader>> {
    start.lines().map(str::trim).find_map(|line| -> Option<Box<dyn RowReader>> {
        if loader::is_row(line) {
            Some(Box::new(loader::LoaderImporter::new(udid.cloned())))
        } else if tsv::is_row(line) {
            Some(Box::new(tsv::TsvImporter))
        } else {
            None
        }
    })
}

fn decoded(row: Bytes, dir: Dir, body: Json) -> Record {
    let body = if body.as_str() == "null" { Body::None } else { Body::Json(body) };
    let mut record = Record { dir, body, transport: Transport::Decoded, ..Record::default() };
    record.set_raw(row);
    record
}

/// A `uri` in the body takes the place of this one.
fn battle_event(row: Bytes, dir: Dir, uri: Option<&str>, body: Json) -> Record {
    let event = node::default_event(dir);
    let name = uri.filter(|uri| !uri.is_empty()).unwrap_or(event).into();
    Record { kind: Kind::Event, protocol: NODE, event: Some(event.into()), name, ..decoded(row, dir, body) }
}

/// The parser counts lines within the row, which would contradict the line's own number.
fn parse(text: Bytes) -> Result<Json, String> {
    Json::parse(text).map_err(|error| format!("its JSON is broken: {error}").replace(" at line 1 column", " at column"))
}
