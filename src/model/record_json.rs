//! The one shape in which users see a record: `search --json`, `show --json` and the `ndjson` export.

use std::io::{self, Write};

use serde::Serialize;

use super::Record;

impl Record {
    /// One object, with no line feed after it.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, r#"{{"id":{}"#, self.id)?;
        field(out, "session", self.session.as_deref().unwrap_or_default())?;
        write!(out, r#","time":"{}""#, self.time)?;
        field(out, "conn", self.conn)?;
        field(out, "dir", self.dir)?;
        field(out, "kind", self.kind)?;
        field(out, "protocol", &self.protocol)?;
        field(out, "name", &self.name)?;
        optional(out, "event", self.event.as_ref())?;
        optional(out, "namespace", self.packet().and_then(|packet| packet.namespace.as_ref()))?;
        optional(out, "ack_id", self.packet().and_then(|packet| packet.ack_id))?;
        optional(out, "pair", self.pair)?;
        optional(out, "took_ms", self.took.map(|took| took.as_micros() as f64 / 1e3))?;
        optional(out, "battle", self.battle.as_ref())?;
        optional(out, "player", self.player.as_ref())?;
        field(out, "host", &self.host)?;
        field(out, "size", self.size)?;
        if let Some(http) = &self.http {
            out.write_all(br#","http":{"method":"#)?;
            serde_json::to_writer(&mut *out, &http.method)?;
            field(out, "url", &http.url)?;
            optional(out, "status", http.status)?;
            field(out, "headers", http.headers().collect::<Vec<_>>())?;
            optional(out, "trailers", (!http.trailers.is_empty()).then(|| http.trailers().collect::<Vec<_>>()))?;
            if str::from_utf8(&http.head).is_err() {
                field(out, "head_base64", base64_simd::STANDARD.encode_to_string(&http.head))?;
            }
            out.write_all(b"}")?;
        }
        write!(out, r#","body":{}"#, self.body_json())?;
        if let Some(delivered) = &self.delivered {
            write!(out, r#","delivered":{delivered}"#)?;
        }
        optional(out, "failure", self.failure.as_ref())?;
        optional(out, "marked", self.marked.then_some(true))?;
        optional(out, "comment", self.comment.as_ref())?;
        field(out, "notes", self.all_notes().collect::<Vec<_>>())?;
        out.write_all(b"}")
    }

    pub fn to_json(&self) -> super::Json {
        let mut text = Vec::new();
        self.write_json(&mut text).expect("writing to memory cannot fail");
        super::Json::from_compact_unchecked(String::from_utf8(text).expect("JSON is UTF-8"))
    }
}

fn field(out: &mut impl Write, name: &str, value: impl Serialize) -> io::Result<()> {
    for part in [",\"", name, "\":"] {
        out.write_all(part.as_bytes())?;
    }
    Ok(serde_json::to_writer(out, &value)?)
}

fn optional(out: &mut impl Write, name: &str, value: Option<impl Serialize>) -> io::Result<()> {
    value.map_or(Ok(()), |value| field(out, name, value))
}
