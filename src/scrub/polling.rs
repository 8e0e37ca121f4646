//! Engine.IO's polling bodies. Their packets are records too, and only those can be scrubbed: so the body is
//! emptied, and then made again from them.

use crate::{
    decode::{
        layers::{compression, to_base64},
        socketio,
    },
    model::{Body, EngineIo, Json, Opcode, Record},
};

pub(super) fn holds_packets(record: &Record) -> bool {
    record.http.as_ref().is_some_and(|http| {
        matches!((http.method.as_str(), http.status), ("POST", None) | ("GET", Some(200)))
            && http.parameter("transport") == Some("polling")
    })
}

/// Gives each emptied polling body the scrubbed packets that follow it.
pub fn refill_polls(records: impl Iterator<Item = Record>) -> impl Iterator<Item = Record> {
    let (mut records, mut packets) = (records.peekable(), Vec::new().into_iter());
    std::iter::from_fn(move || {
        if let Some(packet) = packets.next() {
            return Some(packet);
        }
        let mut record = records.next()?;
        if holds_packets(&record) {
            let is_within = |next: &Record| {
                (next.conn, next.dir) == (record.conn, record.dir) && next.packet().is_some_and(|packet| packet.polled)
            };
            let within: Vec<Record> = std::iter::from_fn(|| records.next_if(is_within)).collect();
            fill(&mut record, &within);
            packets = within.into_iter();
        }
        Some(record)
    })
}

fn fill(record: &mut Record, packets: &[Record]) {
    let Some(http) = record.http.as_mut().filter(|_| !packets.is_empty()) else { return };
    // The URL gives the framing even where the first packets could not tell the version.
    let is_counted = http.parameter("EIO") != Some("4")
        || packets
            .iter()
            .filter_map(Record::packet)
            .any(|packet| packet.engine == EngineIo::V3 && !packet.attachments.is_empty());
    let texts =
        packets.iter().flat_map(socketio::messages).map(|message| match (message.opcode, &message.payload[..]) {
            (Opcode::Binary, [4, bytes @ ..]) if is_counted => format!("b4{}", to_base64(bytes)),
            (Opcode::Binary, bytes) => format!("b{}", to_base64(bytes)),
            (_, text) => String::from_utf8_lossy(text).into_owned(),
        });
    let text: String = match is_counted {
        true => texts.map(|text| format!("{}:{text}", text.encode_utf16().count())).collect(),
        false => texts.collect::<Vec<_>>().join("\x1e"),
    };
    let Ok(raw) = compression::encode_content(http, text.clone().into_bytes()) else { return };
    http.replace_header("Content-Length", Some(&raw.len().to_string()));
    http.replace_header("Content-Type", Some("text/plain; charset=UTF-8"));
    record.set_raw(raw.into());
    record.body = Body::Json(Json::of(&text));
}
