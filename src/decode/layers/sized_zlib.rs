//! The `sized-zlib` layer: the decompressed size in four big-endian bytes, then zlib.

use super::{Buffer, ByteLayer, LayerTrace, MessageContext, compression};
use crate::{decode::DecodeError, model::Layer};

const SIZE_BYTES: usize = 4;

/// The `sized-zlib` layer. A wrong size is a warning, and does not stop decoding.
pub struct SizedZlib;

impl ByteLayer for SizedZlib {
    fn id(&self) -> Layer {
        Layer::Zlib
    }

    fn decode<'a>(
        &self,
        encoded: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let Some((size, compressed)) = encoded.split_first_chunk::<SIZE_BYTES>() else {
            return Err(DecodeError::new(Layer::Zlib, "it has no size before it"));
        };
        let size = u32::from_be_bytes(*size);
        let content = compression::decompress(Layer::Zlib, compressed)?;

        if size as usize != content.len() {
            trace
                .warn(format!("the big-endian size before its zlib says {size}, and it inflates to {}", content.len()));
        }
        trace.push(Layer::Zlib, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let size = (content.len() as u32).to_be_bytes();
        let compressed = compression::compress(Layer::Zlib, content)?;
        Ok([&size, &compressed[..]].concat())
    }

    fn can_reuse(&self, original: &[u8], _: &MessageContext) -> bool {
        compression::holds_only_content(Layer::Zlib, original.get(SIZE_BYTES..).unwrap_or_default())
    }
}
