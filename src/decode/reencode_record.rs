//! Encodes a record again with another body, in the layers and the transport that it came in.

use bytes::Bytes;
use serde_json::Value;

use super::{
    Codec, DecodeError, Game, Games, grpc,
    layers::{LayerTrace, compression, json_rewrite, plain, protobuf::Schema},
    socketio,
};
use crate::model::{Body, Json, JsonRef, Kind, Layer, Opcode, Record, Transport};

/// A JSON value in a form that [`Games::rewrite`] accepts: a [`serde_json::Value`], or [`Json`] text.
pub trait ToJson {
    fn to_json(&self) -> Json;
}

impl ToJson for Json {
    fn to_json(&self) -> Json {
        self.clone()
    }
}

impl ToJson for Value {
    fn to_json(&self) -> Json {
        Json::from_serialize(self)
    }
}

impl<T: ToJson> ToJson for &T {
    fn to_json(&self) -> Json {
        T::to_json(self)
    }
}

impl Games {
    /// Gives a record a new body, with the wire bytes and headers that go with it.
    ///
    /// Whatever `body` shares with the record's present body keeps its bytes, even if it went through a tree that
    /// respelled its numbers or merged its repeated keys.
    ///
    /// A TCP frame under a [`StreamCipher`](super::StreamCipher) gets only its `plain_frame`, and no wire bytes.
    pub fn rewrite(&self, record: &mut Record, body: &impl ToJson) -> Result<(), DecodeError> {
        let mut body = body.to_json();
        if let Some(old) = record.body.json()
            && *old != body
        {
            body = json_rewrite::restore(old, &body);
        }
        self.encode_body(None, record, body)
    }

    /// The part of [`Self::rewrite`] that a caller needs if it edited the body as text, and so respelled nothing.
    /// `sent` is the record as it was sent, if its head or `key` has changed since.
    pub(crate) fn encode_body(
        &self,
        sent: Option<&Record>,
        record: &mut Record,
        body: Json,
    ) -> Result<(), DecodeError> {
        // An ack's arguments are in no game's layers.
        let game = if record.kind == Kind::Ack { None } else { self.of(record) };
        PayloadEncoder { codec: game.map(Game::codec), schema: self.schema(), sent }.set_body(record, body)
    }

    /// Whether a record's game has a cipher that runs on from one TCP frame to the next.
    pub fn has_stream_cipher(&self, record: &Record) -> bool {
        self.framing_of(record).is_some_and(|format| format.has_stream_cipher)
    }

    /// Returns a TCP record's frame without its stream cipher. It is encoded from the body if it is not at hand.
    pub fn plain_frame(&self, record: &Record) -> Result<Bytes, DecodeError> {
        if let Some(plain) = &record.plain_frame {
            return Ok(plain.clone());
        }
        if !record.raw.is_empty() && !self.has_stream_cipher(record) {
            return Ok(record.raw.clone());
        }
        if record.undecoded.is_some() {
            return Err(DecodeError::new(Layer::Frame, "it was not decrypted"));
        }
        let encoder = PayloadEncoder { codec: self.of(record).map(Game::codec), schema: self.schema(), sent: None };
        encoder.encode_payload(&mut record.clone(), &mut record.body_json()).map(Bytes::from)
    }
}

/// Encodes a record's own body again with a game's codec, after its head or `key` has changed from that of `sent`.
pub fn encode_again(codec: &dyn Codec, sent: &Record, record: &mut Record) -> Result<(), DecodeError> {
    PayloadEncoder { codec: Some(codec), schema: &Schema::default(), sent: Some(sent) }
        .set_body(record, record.node().into())
}

/// What encodes one record's payload.
struct PayloadEncoder<'a> {
    /// `None` for a record of no game.
    codec: Option<&'a dyn Codec>,
    schema: &'a Schema,
    /// The record as it was sent, if its head or `key` has changed since.
    sent: Option<&'a Record>,
}

impl PayloadEncoder<'_> {
    /// Gives a record `body`, and the wire bytes for it.
    fn set_body(&self, record: &mut Record, mut body: Json) -> Result<(), DecodeError> {
        let raw = self.encode_raw(record, &mut body)?;
        record.set_raw(raw.into());
        if record.transport == Transport::Tcp
            && self.codec.and_then(Codec::framing).is_some_and(|format| format.has_stream_cipher)
        {
            record.plain_frame = Some(std::mem::take(&mut record.raw));
        }
        record.spilled = false;
        record.body = if body.node() == JsonRef::NULL { Body::None } else { Body::Json(body) };
        Ok(())
    }

    /// Returns the record's wire bytes for `body`: its payload, within whatever its transport adds.
    fn encode_raw(&self, record: &mut Record, body: &mut Json) -> Result<Vec<u8>, DecodeError> {
        match record.transport {
            Transport::None | Transport::Decoded => Ok(Vec::new()),
            Transport::WebSocket(Opcode::Close) => encode_close_payload(body),
            Transport::WebSocket(_) | Transport::Tcp => self.encode_payload(record, body),
            Transport::SocketIo(_) if self.codec.is_none() => socketio::encode_packet(record, body),
            Transport::SocketIo(_) => {
                let attachment = self.encode_payload(record, body)?;
                socketio::encode_packet_with_attachment(record, &attachment)
            }
            Transport::Grpc => {
                let payload = self.encode_payload(record, body)?;
                grpc::with_payload(record, &payload)
            }
            Transport::Http => {
                let payload = self.encode_payload(record, body)?;
                encode_http_body(record, payload)
            }
        }
    }

    fn encode_payload(&self, record: &mut Record, body: &mut Json) -> Result<Vec<u8>, DecodeError> {
        match self.codec {
            Some(codec) => codec.encode_replacing(self.sent, record, body),
            None if record.transport == Transport::Grpc => {
                grpc::encode(record, &original_payload(record), body, self.schema)
            }
            None => {
                let message_type = self.schema.http_message(record);
                plain::rewrite_typed(
                    &original_payload(record),
                    content_type(record),
                    message_type,
                    body,
                    &record.layers,
                )
            }
        }
    }
}

/// Applies the record's `Content-Encoding` to a payload, and updates its `Content-Length`.
fn encode_http_body(record: &mut Record, payload: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
    let Some(http) = &mut record.http else { return Ok(payload) };
    // A `HEAD` or 304 response keeps the length of the body that it does not have.
    if record.size == 0 && payload.is_empty() {
        return Ok(payload);
    }
    let encoded = compression::encode_content_like(http, payload, &record.layers)?;
    if http.header("transfer-encoding").is_none() {
        http.set_header("Content-Length", &encoded.len().to_string());
    }
    Ok(encoded)
}

/// Returns the payload that [`Codec::encode`](super::Codec::encode) replaces. It is empty if the record has no bytes of
/// its own.
pub fn original_payload(record: &Record) -> Bytes {
    if record.size == 0 {
        return Bytes::new();
    }
    match (&record.transport, &record.http) {
        (Transport::None | Transport::Decoded, _) => Bytes::new(),
        (Transport::SocketIo(_), _) => socketio::attachment_contents(record).into_iter().next().unwrap_or_default(),
        (Transport::Grpc, _) => grpc::payload(record, &mut LayerTrace::default()).unwrap_or_default(),
        (Transport::Http, Some(http)) => {
            compression::decode_content(http, &record.raw, &mut LayerTrace::default()).unwrap_or_default()
        }
        _ => record.plain_frame.as_ref().unwrap_or(&record.raw).clone(),
    }
}

/// Returns the media type of a record's payload. A WebSocket's text is UTF-8, whatever it says of itself.
pub fn content_type(record: &Record) -> &str {
    match record.transport {
        Transport::WebSocket(Opcode::Text) => plain::UTF8_TEXT,
        _ => record.header("content-type").unwrap_or_default(),
    }
}

/// Encodes the code and the reason of a WebSocket's close message.
fn encode_close_payload(body: &Json) -> Result<Vec<u8>, DecodeError> {
    if body.node() == JsonRef::NULL {
        return Ok(Vec::new());
    }
    let code = body.node().get("code").and_then(JsonRef::as_integer).and_then(|code| u16::try_from(code).ok());
    let code = code.ok_or_else(|| DecodeError::new(Layer::Frame, "a close message needs a code"))?;
    let reason = body.node().get("reason").unwrap_or(JsonRef::NULL);
    let reason = plain::rewrite(&[], plain::UTF8_TEXT, &reason.into(), &[])?;
    Ok([&code.to_be_bytes(), &reason[..]].concat())
}
