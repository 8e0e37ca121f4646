//! The base64 layer, and base64 conversions for the rest of the crate.

use super::{Buffer, ByteLayer, LayerTrace, MessageContext};
use crate::{decode::DecodeError, model::Layer};

/// Decodes standard base64, with or without padding and line breaks.
pub fn from_base64(text: &[u8]) -> Result<Vec<u8>, DecodeError> {
    base64_simd::forgiving_decode_to_vec(text).map_err(|_| DecodeError::new(Layer::Base64, "the text is not base64"))
}

/// Encodes bytes as standard base64, with padding.
pub fn to_base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

/// The base64 layer. Encoding leaves out the padding if the original did.
pub struct Base64;

impl ByteLayer for Base64 {
    fn id(&self) -> Layer {
        Layer::Base64
    }

    fn decode<'a>(
        &self,
        text: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content = from_base64(&text)?;
        trace.push(Layer::Base64, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let mut text = to_base64(content);
        if is_unpadded(original) {
            text.truncate(text.trim_end_matches('=').len());
        }
        Ok(text.into_bytes())
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}

/// Whether `text` is base64 that needs padding and has none.
fn is_unpadded(text: &[u8]) -> bool {
    let letter_count = text.iter().filter(|byte| !byte.is_ascii_whitespace()).count();
    letter_count % 4 != 0 && from_base64(text).is_ok()
}
