//! The hex layer: two hexadecimal digits for each byte.

use super::{Buffer, ByteLayer, LayerTrace, MessageContext, base64::with_lines_like};
use crate::{decode::DecodeError, model::Layer};

/// The hex layer. Encoding follows the original's letter case and closing white space.
pub struct Hex;

impl ByteLayer for Hex {
    fn id(&self) -> Layer {
        Layer::Hex
    }

    fn decode<'a>(
        &self,
        text: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content =
            hex::decode(text.trim_ascii()).map_err(|_| DecodeError::new(Layer::Hex, "the text is not hex"))?;
        trace.push(Layer::Hex, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let is_uppercase = original.iter().any(u8::is_ascii_uppercase);
        let text = if is_uppercase { hex::encode_upper(content) } else { hex::encode(content) };
        Ok(with_lines_like(text.into_bytes(), original))
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}
