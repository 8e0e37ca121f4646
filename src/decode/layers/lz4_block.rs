//! The layers of one LZ4 block, bare or after its size. LZ4's frame format is among the compression layers.

use lz4_flex::block::{self, DecompressError};

use super::{Buffer, ByteLayer, LayerTrace, MessageContext, compression};
use crate::{
    decode::DecodeError,
    model::{Layer, limits},
};

/// No block inflates by more than this factor.
pub(super) const MAX_RATIO: usize = 255;

/// The factor by which the room for a block of unknown size grows.
const GROWTH: usize = 4;

/// An LZ4 block layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Lz4Block {
    Bare,
    /// The decompressed size comes first, in four little-endian bytes.
    Sized,
}

impl ByteLayer for Lz4Block {
    fn id(&self) -> Layer {
        Layer::Lz4Block
    }

    fn decode<'a>(
        &self,
        encoded: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content = match (self, encoded.split_first_chunk()) {
            (Self::Bare, _) => decompress_unsized(&encoded)?,
            (Self::Sized, Some((size, compressed))) => decompress(compressed, u32::from_le_bytes(*size) as usize)?,
            (Self::Sized, None) => return Err(error("it has no size before it")),
        };
        trace.push(Layer::Lz4Block, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        Ok(if *self == Self::Sized { block::compress_prepend_size(content) } else { block::compress(content) })
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}

/// Decompresses a block whose sender says that it inflates to `size`.
pub(super) fn decompress(compressed: &[u8], size: usize) -> Result<Vec<u8>, DecodeError> {
    if size > limits::MAX_INFLATED_BYTES {
        return Err(compression::too_large(Layer::Lz4Block));
    }
    let mut content = vec![0; size.min(compressed.len() * MAX_RATIO)];
    match block::decompress_into(compressed, &mut content) {
        Ok(length) if length == size => Ok(content),
        Ok(_) | Err(DecompressError::OutputTooSmall { .. }) => {
            Err(error(format!("it does not inflate to the {size} bytes that its size says")))
        }
        Err(why) => Err(error(why)),
    }
}

fn decompress_unsized(compressed: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut room = compressed.len().max(1);
    loop {
        room = (room * GROWTH).min(limits::MAX_INFLATED_BYTES);
        let mut content = vec![0; room];
        match block::decompress_into(compressed, &mut content) {
            Ok(length) => {
                content.truncate(length);
                return Ok(content);
            }
            Err(DecompressError::OutputTooSmall { .. }) if room < limits::MAX_INFLATED_BYTES => {}
            Err(DecompressError::OutputTooSmall { .. }) => return Err(compression::too_large(Layer::Lz4Block)),
            Err(why) => return Err(error(why)),
        }
    }
}

fn error(why: impl ToString) -> DecodeError {
    DecodeError::new(Layer::Lz4Block, why)
}
