//! The UTF-16 layer, for text that does not declare its encoding. The layers inside it get UTF-8.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::{Buffer, ByteLayer, LayerTrace, MessageContext, charset};
use crate::{decode::DecodeError, model::Layer};

/// The UTF-16 layer, in one byte order. Encoding writes a byte order mark if the original had one.
#[derive(Clone, Copy, PartialEq)]
pub enum Utf16 {
    LittleEndian,
    BigEndian,
}

impl Utf16 {
    fn encoding(self) -> &'static Encoding {
        if self == Self::LittleEndian { UTF_16LE } else { UTF_16BE }
    }

    fn byte_order_mark(self) -> &'static [u8] {
        if self == Self::LittleEndian { b"\xff\xfe" } else { b"\xfe\xff" }
    }
}

impl ByteLayer for Utf16 {
    fn id(&self) -> Layer {
        Layer::Utf16
    }

    fn decode<'a>(
        &self,
        encoded: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let mut units = encoded.strip_prefix(self.byte_order_mark()).unwrap_or(&encoded).to_vec();
        // A cipher's zero padding is removed together with the last character's zero byte.
        if units.len() % 2 == 1 {
            units.push(0);
        }
        let Some(text) = self.encoding().decode_without_bom_handling_and_without_replacement(&units) else {
            return Err(DecodeError::new(Layer::Utf16, format!("the bytes are not {}", self.encoding().name())));
        };
        trace.push(Layer::Utf16, text.as_bytes());
        Ok(text.into_owned().into_bytes().into())
    }

    fn encode(&self, content: &[u8], original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let text = str::from_utf8(content).map_err(|_| DecodeError::new(Layer::Utf16, "its content is not text"))?;
        let mark = if original.starts_with(self.byte_order_mark()) { self.byte_order_mark() } else { &[] };
        Ok([mark, &charset::encode_as(text, self.encoding(), &[])?].concat())
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}
