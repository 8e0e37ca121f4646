//! The text layer: the whole payload is one string.

use std::borrow::Cow;

use super::{Buffer, LayerTrace, MessageContext, ValueLayer, charset};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, Layer},
};

/// The text layer. Encoding keeps the original's charset.
pub struct Text;

impl ValueLayer for Text {
    fn id(&self) -> Layer {
        Layer::Text
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let text = to_utf8(&encoded, Layer::Text, context, trace)?;
        Ok(to_value(&text, trace))
    }

    /// Writes a string as its text, `null` as nothing, tagged bytes as those bytes, and any other value as JSON.
    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        if value.node() == JsonRef::NULL {
            return Ok(Vec::new());
        }
        if let Some(text) = value.node().as_str() {
            return charset::encode(text.into_owned(), original, context.content_type);
        }
        match Json::untag_binary(&value.value()) {
            Some(bytes) => Ok(bytes),
            None => charset::encode(value.to_string(), original, context.content_type),
        }
    }
}

/// Returns `text` as a JSON string, and pushes the text layer to `trace`.
pub(crate) fn to_value(text: &str, trace: &mut LayerTrace) -> Json {
    let json = Json::from_serialize(text);
    trace.push(Layer::Text, json.as_bytes());
    json
}

/// Reads bytes as text in the charset that they declare, or else in UTF-8. An error names `layer`.
pub(super) fn to_utf8<'a>(
    bytes: &'a [u8],
    layer: Layer,
    context: &MessageContext,
    trace: &mut LayerTrace,
) -> Result<Cow<'a, str>, DecodeError> {
    if let Some(text) = charset::transcode(bytes, context.content_type, trace) {
        return Ok(text.into());
    }
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.into()),
        Err(_) => Err(DecodeError::new(layer, "the bytes are not text")),
    }
}
