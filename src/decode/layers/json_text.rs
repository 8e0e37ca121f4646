//! The JSON layer: JSON text in UTF-8, or in a charset that the payload declares.

use super::{Buffer, LayerTrace, MessageContext, ValueLayer, charset, json_rewrite};
use crate::{
    decode::DecodeError,
    model::{Json, Layer},
};

/// The JSON layer. Encoding keeps the original's charset, white space, escapes and spelling of numbers.
pub struct JsonText;

impl ValueLayer for JsonText {
    fn id(&self) -> Layer {
        Layer::Json
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        match charset::transcode(&encoded, context.content_type, trace) {
            Some(text) => parse(text, trace),
            None => parse(encoded, trace),
        }
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let text = match charset::detect_and_decode(original, context.content_type) {
            Some((original_text, _)) => json_rewrite::rewrite(&original_text, value),
            None => json_rewrite::rewrite(str::from_utf8(original).unwrap_or_default(), value),
        };
        charset::encode(text, original, context.content_type)
    }
}

/// Parses JSON text that is in UTF-8, and pushes the layer to `trace`.
pub fn parse(text: impl Into<bytes::Bytes>, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
    let json = Json::parse(text).map_err(|error| DecodeError::new(Layer::Json, error))?;
    trace.push(Layer::Json, json.as_bytes());
    Ok(json)
}
