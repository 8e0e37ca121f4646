//! Encodes a record again with another body, in the layers and the transport that it came in.

use bytes::Bytes;
use serde_json::Value;

use super::{
    DecodeError, Games,
    layers::{LayerTrace, compression, json, plain},
    socketio,
};
use crate::model::{Body, Json, JsonRef, Kind, Layer, Opcode, Record, Transport};

impl Games {
    /// Gives a record a new body, with the wire bytes and headers that go with it.
    pub fn rewrite(&self, record: &mut Record, body: &Value) -> Result<(), DecodeError> {
        self.rewrite_text(record, &Json::from_serialize(body))
    }

    /// As [`Self::rewrite`], for a body that is JSON text.
    ///
    /// All that `body` shares with the record's present body keeps its bytes, even if it went through a tree that
    /// respelled its numbers or merged its repeated keys.
    pub fn rewrite_text(&self, record: &mut Record, body: &Json) -> Result<(), DecodeError> {
        let body = match record.body.json() {
            Some(old) if old != body => json::restore(old, body),
            _ => body.clone(),
        };
        let game = self.of(record).filter(|_| record.kind != Kind::Ack);
        let encode = |record: &mut Record| match game {
            Some(game) => game.codec().encode(record, &body),
            None => plain::rewrite(&original_payload(record), content_type(record), &body, &record.layers),
        };
        let raw = match record.transport {
            Transport::None | Transport::Decoded => Vec::new(),
            Transport::WebSocket(Opcode::Close) => close_payload(&body)?,
            Transport::WebSocket(_) | Transport::Tcp => encode(record)?,
            Transport::SocketIo(_) if game.is_none() => socketio::write(record, &body)?,
            Transport::SocketIo(_) => {
                let arguments = Json::array([Json::binary(&encode(record)?)]);
                socketio::write(record, &arguments)?
            }
            Transport::Http => {
                let mut raw = encode(record)?;
                // A `HEAD` or 304 response keeps the length of the body that it does not have.
                if let Some(http) = record.http.as_mut().filter(|_| record.size > 0 || !raw.is_empty()) {
                    raw = compression::encode_content_like(http, raw, &record.layers)?;
                    if http.header("transfer-encoding").is_none() {
                        http.set_header("Content-Length", &raw.len().to_string());
                    }
                }
                raw
            }
        };
        record.set_raw(raw.into());
        record.spilled = false;
        record.body = if body.node() == JsonRef::NULL { Body::None } else { Body::Json(body) };
        Ok(())
    }
}

/// The payload that [`Codec::encode`](super::Codec::encode) replaces. It is empty where the record has no bytes of its own.
pub fn original_payload(record: &Record) -> Bytes {
    let payload = match (&record.transport, &record.http) {
        _ if record.size == 0 => None,
        (Transport::None | Transport::Decoded, _) => None,
        (Transport::SocketIo(_), _) => socketio::attachments(record).into_iter().next(),
        (Transport::Http, Some(http)) => {
            compression::decode_content(http, &record.raw, &mut LayerTrace::default()).ok()
        }
        _ => Some(record.raw.clone()),
    };
    payload.unwrap_or_default()
}

/// The media type of a record's payload. A WebSocket's text is UTF-8, whatever it says of itself.
pub fn content_type(record: &Record) -> &str {
    match record.transport {
        Transport::WebSocket(Opcode::Text) => plain::UTF8_TEXT,
        _ => record.header("content-type").unwrap_or_default(),
    }
}

/// The payload of a WebSocket's close message.
fn close_payload(body: &Json) -> Result<Vec<u8>, DecodeError> {
    if body.node() == JsonRef::NULL {
        return Ok(Vec::new());
    }
    let code = body.node().get("code").and_then(JsonRef::as_integer).and_then(|code| u16::try_from(code).ok());
    let code = code.ok_or_else(|| DecodeError::new(Layer::Frame, "a close message needs a code"))?;
    let reason = body.node().get("reason").unwrap_or(JsonRef::NULL);
    Ok([&code.to_be_bytes(), &plain::rewrite(&[], plain::UTF8_TEXT, &reason.into(), &[])?[..]].concat())
}
