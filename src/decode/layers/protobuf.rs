//! The protobuf layer. A message is an object, keyed by field name where a schema gives one and otherwise by number.
//!
//! The JSON shows every field that the bytes hold, even one that is repeated against its schema, so that nothing gets
//! past the scrubber unseen.

mod field_type;
mod from_json;
mod guess_field_type;
mod scalar;
mod schema;
mod to_json;
mod wire;

pub use self::schema::{MessageType, Schema};
use super::{Buffer, LayerTrace, MessageContext, ValueLayer};
use crate::{
    decode::DecodeError,
    model::{Json, Layer, MediaType},
};

/// The protobuf layer, for messages of one type. With `None`, fields are keyed by number.
pub struct Protobuf(pub Option<MessageType>);

impl ValueLayer for Protobuf {
    fn id(&self) -> Layer {
        Layer::Protobuf
    }

    fn decode(&self, encoded: Buffer, _: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        decode(&encoded, self.0.as_ref(), trace)
    }

    fn encode(&self, value: &Json, original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        encode(value, original, self.0.as_ref())
    }
}

/// Whether a `Content-Type` declares one protobuf message. gRPC's types do not, since their messages are framed.
pub fn is_media_type(content_type: &str) -> bool {
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    let is_framed = media.contains("grpc") || media.contains("connect+");
    !is_framed && ["protobuf", "protobuffer", "/proto", "+proto"].iter().any(|end| media.ends_with(end))
}

/// Whether bytes of no known format seem to be a message.
pub fn is_likely_message(bytes: &[u8]) -> bool {
    matches!(guess_field_type::content(bytes), guess_field_type::Content::Message(_))
}

/// Decodes one message, which must use up every byte.
pub fn decode(bytes: &[u8], message_type: Option<&MessageType>, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let json = to_json::message_to_json(bytes, message_type.map(MessageType::descriptor)).map_err(error)?;
    trace.push(Layer::Protobuf, json.as_bytes());
    Ok(json)
}

/// Encodes a message in place of `original`, which may be empty. Fields that have not changed keep their bytes and
/// their order. A key may be a field's number even where the type gives it a name.
pub fn encode(value: &Json, original: &[u8], message_type: Option<&MessageType>) -> Result<Vec<u8>, DecodeError> {
    let descriptor = message_type.map(MessageType::descriptor);
    let why = match from_json::encode_message(value.node(), original, descriptor, 0) {
        Ok(bytes) => return Ok(bytes),
        Err(why) => why,
    };
    // A stored record may have the field names of a `.proto` file that has been edited since.
    for older in message_type.into_iter().flat_map(MessageType::other_versions) {
        if let Ok(bytes) = from_json::encode_message(value.node(), original, Some(&older), 0) {
            return Ok(bytes);
        }
    }
    Err(error(why))
}

fn error(why: String) -> DecodeError {
    DecodeError::new(Layer::Protobuf, why)
}
