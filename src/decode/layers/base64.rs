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

/// The base64 layer. Encoding follows the original's padding, line length and closing white space.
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
        Ok(with_lines_like(text.into_bytes(), original))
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

/// Breaks `text` into lines as long as the first of `original`, and ends it with the same white space. Some clients
/// cannot read a message without its last line break.
pub(super) fn with_lines_like(mut text: Vec<u8>, original: &[u8]) -> Vec<u8> {
    let (lines, closing) = original.split_at(original.trim_ascii_end().len());
    let lines = lines.trim_ascii_start();
    if let Some(length) = memchr::memchr2(b'\r', b'\n', lines) {
        let line_break: &[u8] = if lines[length..].starts_with(b"\r\n") { b"\r\n" } else { &lines[length..=length] };
        text = text.chunks(length).collect::<Vec<_>>().join(line_break);
    }
    text.extend_from_slice(closing);
    text
}
