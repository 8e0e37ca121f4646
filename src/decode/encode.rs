//! Encodes a record again with another body, in the layers and the transport that it came in.

use bytes::Bytes;
use serde_json::Value;

use super::{
    Fault, Games,
    layers::{Trail, compression, json, plain},
    socketio,
};
use crate::model::{Body, Carrier, Json, Kind, Layer, Node, Opcode, Record};

impl Games {
    /// Gives a record a new body, with the wire bytes and headers that go with it.
    pub fn rewrite(&self, record: &mut Record, body: &Value) -> Result<(), Fault> {
        self.rewrite_text(record, &Json::of(body))
    }

    /// As [`Self::rewrite`], for a body that is JSON text.
    ///
    /// All that `body` shares with the record's present body keeps its bytes, even if it went through a tree that
    /// respelled its numbers or merged its repeated keys.
    pub fn rewrite_text(&self, record: &mut Record, body: &Json) -> Result<(), Fault> {
        let body = match record.body.json() {
            Some(old) if old != body => json::restore(old, body),
            _ => body.clone(),
        };
        let game = self.of(record).filter(|_| record.kind != Kind::Ack);
        let encode = |record: &mut Record| match game {
            Some(game) => game.codec().encode(record, &body),
            None => plain::rewrite(&original_payload(record), content_type(record), &body, &record.layers),
        };
        let raw = match record.carrier {
            Carrier::None | Carrier::Decoded => Vec::new(),
            Carrier::WebSocket(Opcode::Close) => close_payload(&body)?,
            Carrier::WebSocket(_) | Carrier::Tcp => encode(record)?,
            Carrier::SocketIo(_) if game.is_none() => socketio::write(record, &body)?,
            Carrier::SocketIo(_) => {
                let arguments = Json::trusted(format!("[{}]", Json::binary(&encode(record)?)));
                socketio::write(record, &arguments)?
            }
            Carrier::Http => {
                let mut raw = encode(record)?;
                // A `HEAD` or 304 response keeps the length of the body that it does not have.
                if let Some(http) = record.http.as_mut().filter(|_| record.size > 0 || !raw.is_empty()) {
                    raw = compression::encode_content_as(http, raw, &record.layers)?;
                    if http.header("transfer-encoding").is_none() {
                        http.set_header("Content-Length", &raw.len().to_string());
                    }
                }
                raw
            }
        };
        record.set_raw(raw.into());
        record.spilled = false;
        record.body = if body.node() == Node::NULL { Body::None } else { Body::Json(body) };
        Ok(())
    }
}

/// The payload that [`Codec::encode`](super::Codec::encode) replaces. It is empty where the record has no bytes of its own.
pub fn original_payload(record: &Record) -> Bytes {
    let payload = match (&record.carrier, &record.http) {
        _ if record.size == 0 => None,
        (Carrier::None | Carrier::Decoded, _) => None,
        (Carrier::SocketIo(_), _) => socketio::attachments(record).into_iter().next(),
        (Carrier::Http, Some(http)) => compression::decode_content(http, &record.raw, &mut Trail::default()).ok(),
        _ => Some(record.raw.clone()),
    };
    payload.unwrap_or_default()
}

/// The media type of a record's payload. A WebSocket's text is UTF-8, whatever it says of itself.
pub fn content_type(record: &Record) -> &str {
    match record.carrier {
        Carrier::WebSocket(Opcode::Text) => plain::UTF8_TEXT,
        _ => record.header("content-type").unwrap_or_default(),
    }
}

/// The payload of a WebSocket's close message.
fn close_payload(body: &Json) -> Result<Vec<u8>, Fault> {
    if body.node() == Node::NULL {
        return Ok(Vec::new());
    }
    let code = body.node().get("code").and_then(Node::integer).and_then(|code| u16::try_from(code).ok());
    let code = code.ok_or_else(|| Fault::new(Layer::Frame, "a close message needs a code"))?;
    let reason = body.node().get("reason").unwrap_or(Node::NULL);
    Ok([&code.to_be_bytes(), &plain::rewrite(&[], plain::UTF8_TEXT, &reason.into(), &[])?[..]].concat())
}
