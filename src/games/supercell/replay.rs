//! What `serve` and `verify` need to know of Supercell's messages.

use serde_json::json;

use super::{decoder::PROTOCOL, frame::KEEP_ALIVE_SERVER, message, secrets};
use crate::{
    model::{Body, Dir, Json, Record, Transport},
    replay::{PlainAdapter, ReplayAdapter},
    scrub::Secrets,
};

pub(super) struct SupercellAdapter {
    secrets: Secrets,
}

impl SupercellAdapter {
    pub(super) fn new() -> Self {
        Self { secrets: secrets::secrets() }
    }
}

impl ReplayAdapter for SupercellAdapter {
    /// Bytes of no known layout are zeros in scrubbed fixtures, and `payload` repeats every volatile field.
    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        matches!(field, "payload" | "trailing" | "seed" | "tick" | "checksum")
            || self.secrets.lists_key(field)
            || PlainAdapter.is_volatile(message, field)
    }

    /// A body's `id` is its message's type, which no server hands out.
    fn id_kind<'a>(&self, field: &'a str) -> Option<&'a str> {
        if field == "id" { None } else { PlainAdapter.id_kind(field) }
    }

    fn heartbeat(&self, dir: Dir) -> Option<Record> {
        if dir == Dir::Up {
            return None;
        }
        let body = json!({"id": KEEP_ALIVE_SERVER, "version": 0, "payload": Json::binary(&[]).value()});
        let mut record = Record {
            dir,
            transport: Transport::Tcp,
            protocol: PROTOCOL,
            body: Body::Json(Json::from_serialize(&body)),
            ..Record::default()
        };
        message::describe(&mut record);
        Some(record)
    }
}
