//! MessagePack-CSharp's two ways to compress a whole message with LZ4.
//!
//! Extension 99 holds the decompressed size and one block. The other form is an array of extension 98, which holds the
//! sizes, and a `bin` for each block.

use rmp::{Marker, decode, encode};

use crate::{
    decode::{
        DecodeError,
        layers::{compression, lz4_block},
    },
    model::{Layer, limits},
};

const BLOCK_EXTENSION: i8 = 99;
const BLOCK_ARRAY_EXTENSION: i8 = 98;

/// A compressed message: each block's decompressed size, and the block.
pub(super) struct Compressed<'a> {
    extension: i8,
    blocks: Vec<(usize, &'a [u8])>,
}

impl<'a> Compressed<'a> {
    /// Returns `None` unless all of `message` is in one of the two forms.
    pub(super) fn parse(message: &'a [u8]) -> Option<Self> {
        let mut rest = message;
        let item_count = match Marker::from_u8(*message.first()?) {
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => Some(decode::read_array_len(&mut rest).ok()?),
            _ => None,
        };
        let header = decode::read_ext_meta(&mut rest).ok()?;
        let mut data = rest.split_off(..header.size as usize)?;

        let mut blocks = Vec::new();
        match (header.typeid, item_count) {
            (BLOCK_EXTENSION, None) => blocks.push((decode::read_int(&mut data).ok()?, data)),
            (BLOCK_ARRAY_EXTENSION, Some(item_count @ 2..)) => {
                for _ in 1..item_count {
                    let length = decode::read_bin_len(&mut rest).ok()?;
                    blocks.push((decode::read_int(&mut data).ok()?, rest.split_off(..length as usize)?));
                }
                if !data.is_empty() {
                    return None;
                }
            }
            _ => return None,
        }
        rest.is_empty().then_some(Self { extension: header.typeid, blocks })
    }

    /// Returns the msgpack inside. `Ok(None)` means that the blocks are not LZ4, so the extension is another program's.
    pub(super) fn decompress(&self) -> Result<Option<Vec<u8>>, DecodeError> {
        let mut content = Vec::new();
        for &(size, block) in &self.blocks {
            if size > block.len() * lz4_block::MAX_RATIO {
                return Ok(None);
            }
            if content.len() + size > limits::MAX_INFLATED_BYTES {
                return Err(compression::too_large(Layer::Lz4Extension));
            }
            let Ok(piece) = lz4_block::decompress(block, size) else { return Ok(None) };
            content.extend(piece);
        }
        Ok(Some(content))
    }

    /// Compresses other msgpack in the same form, as one block.
    pub(super) fn compress_alike(&self, content: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_alike(content, &mut out).expect("writing to memory cannot fail");
        out
    }

    fn write_alike(&self, content: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
        let block = lz4_flex::block::compress(content);
        // The first version of the library reads the size only as an int 32.
        let mut size = Vec::new();
        encode::write_i32(&mut size, content.len() as i32)?;

        if self.extension == BLOCK_EXTENSION {
            encode::write_ext_meta(out, (size.len() + block.len()) as u32, BLOCK_EXTENSION)?;
            out.extend(size);
            out.extend(block);
        } else {
            encode::write_array_len(out, 2)?;
            encode::write_ext_meta(out, size.len() as u32, BLOCK_ARRAY_EXTENSION)?;
            out.extend(size);
            encode::write_bin(out, &block)?;
        }
        Ok(())
    }
}
