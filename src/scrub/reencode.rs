//! Makes a record's wire bytes and headers agree with its scrubbed body.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    decode::Games,
    model::{Body, HeaderEdit, Json, JsonRef, JsonType, Opcode, Record, Transport},
};

/// The headers that hold a hash of the body.
const DIGEST_HEADERS: [&str; 5] = ["etag", "content-md5", "digest", "content-digest", "repr-digest"];

/// Gives a record `new_body`, if scrubbing changed its body, and wire bytes to match. Returns `false` if they could not
/// be encoded, in which case the caller must remove the old ones. `sent` is the unscrubbed record, where the game's keys
/// or signatures depend on the traffic.
#[must_use]
pub(super) fn set_body(record: &mut Record, sent: Option<&Record>, new_body: Option<Json>, games: &Games) -> bool {
    // In any other record the wire bytes can hold more than the body shows, such as a key.
    let body_shows_all = games.of(record).is_none() && record.packet().is_none() && !record.is_unfinished();
    let may_keep_wire_bytes = body_shows_all && new_body.is_none();
    let mut body = new_body.map_or_else(|| record.body.clone(), Body::Json);

    let is_encoded = match (&record.transport, body.json()) {
        (Transport::None | Transport::Decoded, _) => {
            record.raw = boolean_fields(&record.raw);
            true
        }
        (Transport::WebSocket(Opcode::Close), Some(body)) => match encode_close_payload(body.node()) {
            Some(payload) => {
                record.set_raw(payload);
                true
            }
            None => false,
        },
        (_, Some(_)) if may_keep_wire_bytes => true,
        (Transport::SocketIo(_), None) => games.rewrite(record, &serde_json::Value::Null).is_ok(),
        // A message without a body may still have a signature in its head.
        (Transport::Http, None) if sent.is_some() => games.encode_body(sent, record, JsonRef::NULL.into()).is_ok(),
        (_, None) => {
            record.set_raw(Bytes::new());
            record.spilled = false;
            true
        }
        (_, Some(json)) => {
            remove_digest_headers(record);
            let is_encoded = games.encode_body(sent, record, json.clone()).is_ok();
            if is_encoded && sent.is_some() {
                // It has the new signatures.
                body = record.body.clone();
            }
            is_encoded
        }
    };
    record.body = body;
    is_encoded
}

/// Removes a record's body and wire bytes.
pub(super) fn clear_payload(record: &mut Record) {
    record.set_raw(Bytes::new());
    record.body = Body::None;
    record.spilled = false;
    remove_digest_headers(record);
    if let Some(http) = &mut record.http {
        http.replace_header("Content-Length", Some("0"));
    }
}

/// Removes the headers that hold a hash of the real body, which would confirm a guess at what was in it.
pub(super) fn remove_digest_headers(record: &mut Record) {
    let is_digest = |name: &[u8]| DIGEST_HEADERS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    if let Some(http) = &mut record.http
        && http.raw_headers().any(|(name, _)| is_digest(name))
    {
        http.edit_headers(|name, _| if is_digest(name.as_bytes()) { HeaderEdit::Remove } else { HeaderEdit::Keep });
    }
}

/// Encodes the `code` and `reason` of a WebSocket close frame.
fn encode_close_payload(body: JsonRef) -> Option<Bytes> {
    let code = u16::try_from(body.get("code")?.as_integer()?).ok()?;
    let reason = body.get("reason")?.as_str()?;
    Some([&code.to_be_bytes(), reason.as_bytes()].concat().into())
}

/// Reduces a row that was imported from another tool to its boolean fields, which cannot be secret.
fn boolean_fields(row: &Bytes) -> Bytes {
    let Ok(row) = Json::parse(row.clone()) else { return Bytes::new() };
    let mut fields = BTreeMap::new();
    for (key, value) in row.node().entries() {
        if value.json_type() == JsonType::Bool {
            fields.insert(key, value.text() == "true");
        }
    }
    Json::from_serialize(&fields).as_bytes().clone()
}
