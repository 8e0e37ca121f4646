//! Decodes and encodes one gRPC message, and puts a call's status into words.

use bytes::Bytes;

use super::{
    DecodeError,
    layers::{
        LayerTrace, compression, plain,
        protobuf::{self, MessageType, Schema},
    },
};
use crate::{
    model::{Body, HttpHead, Json, Layer, MediaType, Record},
    wire::grpc::{self, COMPRESSED, PREFIX_BYTES},
};

/// The meaning of each status, by its number.
const STATUS_NAMES: [&str; 17] = [
    "ok",
    "cancelled",
    "unknown",
    "invalid argument",
    "deadline exceeded",
    "not found",
    "already exists",
    "permission denied",
    "resource exhausted",
    "failed precondition",
    "aborted",
    "out of range",
    "unimplemented",
    "internal",
    "unavailable",
    "data loss",
    "unauthenticated",
];

/// Returns the words for a call's status and message, or `None` if the response has no status or the status 0.
pub(super) fn failure(response: &HttpHead) -> Option<String> {
    // A response with no messages has its status among the headers.
    let field = |wanted: &str| {
        let mut fields = response.trailers().chain(response.headers());
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let status = field("grpc-status")?;
    let name = match status.parse::<usize>() {
        Ok(0) => return None,
        number => number.ok().and_then(|number| STATUS_NAMES.get(number)).unwrap_or(&"error"),
    };
    Some(match field("grpc-message").filter(|message| !message.is_empty()) {
        Some(message) => {
            format!("{status} {name}: {}", percent_encoding::percent_decode_str(&message).decode_utf8_lossy())
        }
        None => format!("{status} {name}"),
    })
}

/// Returns a message without its prefix and its compression.
pub(super) fn payload(message: &Record, trace: &mut LayerTrace) -> Result<Bytes, DecodeError> {
    let is_whole = message
        .raw
        .first_chunk::<PREFIX_BYTES>()
        .is_some_and(|&[_flags, length @ ..]| u32::from_be_bytes(length) as usize == message.raw.len() - PREFIX_BYTES);
    if !is_whole {
        return Err(DecodeError::new(Layer::Frame, "it is not as long as its prefix says"));
    }
    let payload = message.raw.slice(PREFIX_BYTES..);
    let Some(layer) = compression_of(message)? else { return Ok(payload) };
    let content = compression::decompress(layer, &payload)?;
    trace.push(layer, &content);
    Ok(content.into())
}

/// Returns the wire bytes of `message` with another payload, which is compressed if the old one was.
pub(super) fn with_payload(message: &Record, payload: &[u8]) -> Result<Vec<u8>, DecodeError> {
    Ok(match compression_of(message)? {
        Some(layer) => grpc::encode_frame(COMPRESSED, &compression::compress(layer, payload)?),
        None => grpc::encode_frame(0, payload),
    })
}

fn compression_of(message: &Record) -> Result<Option<Layer>, DecodeError> {
    if message.raw.first().is_none_or(|flags| flags & COMPRESSED == 0) {
        return Ok(None);
    }
    match message.header("grpc-encoding").unwrap_or("identity").to_ascii_lowercase().as_str() {
        "gzip" => Ok(Some(Layer::Gzip)),
        "deflate" => Ok(Some(Layer::Zlib)),
        "zstd" => Ok(Some(Layer::Zstd)),
        "br" => Ok(Some(Layer::Brotli)),
        other => {
            Err(DecodeError::new(Layer::Frame, format!("it is compressed, and {other:?} is no known grpc-encoding")))
        }
    }
}

/// Decodes a payload as protobuf, unless the media type names another format or the bytes are plainly JSON or msgpack.
pub(super) fn decode(
    message: &Record,
    payload: &Bytes,
    schema: &Schema,
    trace: &mut LayerTrace,
) -> (Body, Option<DecodeError>) {
    let content_type = message.header("content-type").unwrap_or_default();
    if !declares_protobuf(content_type) {
        return plain::decode(payload, content_type, trace);
    }
    match protobuf::decode(payload, message_type(message, schema).as_ref(), trace) {
        Ok(json) => (Body::Json(json), None),
        // MagicOnion, which many Unity games use, sends msgpack under the plain media type.
        Err(error) => match plain::decode_json_or_msgpack(payload, trace) {
            Ok(json) => (Body::Json(json), None),
            Err(_) => (Body::Bytes, Some(error)),
        },
    }
}

/// Encodes a body in the format that [`decode`] found, in place of the payload `original`.
pub(super) fn encode(message: &Record, original: &[u8], body: &Json, schema: &Schema) -> Result<Vec<u8>, DecodeError> {
    let content_type = message.header("content-type").unwrap_or_default();
    let has_other_format = message.layers.iter().any(|layer| matches!(layer, Layer::Json | Layer::Msgpack));
    if has_other_format || !declares_protobuf(content_type) {
        return plain::rewrite(original, content_type, body, &message.layers);
    }
    protobuf::encode(body, original, message_type(message, schema).as_ref())
}

fn declares_protobuf(content_type: &str) -> bool {
    let format = MediaType::new(content_type).essence().split_once('+').map(|(_, format)| format);
    format.is_none_or(|format| ["proto", "protobuf"].iter().any(|name| format.eq_ignore_ascii_case(name)))
}

fn message_type(message: &Record, schema: &Schema) -> Option<MessageType> {
    schema.method_message(method_name(message.http.as_ref()?), message.dir)
}

/// Returns `package.Service/Method`: the last two parts of the path, since a gRPC-Web gateway may add a base.
pub(super) fn method_name(head: &HttpHead) -> &str {
    let path = head.path();
    path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..])
}
