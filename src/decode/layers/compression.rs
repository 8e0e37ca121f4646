//! Compression, and HTTP's `Content-Encoding`.

use std::io::Read;

use bytes::Bytes;
use flate2::{Compression, bufread};

use super::LayerTrace;
use crate::{
    decode::DecodeError,
    model::{HttpHead, Layer, limits},
};

pub fn decompress(layer: Layer, packed: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let fault = |error| DecodeError::new(layer, error);
    let reader: Box<dyn Read> = match layer {
        Layer::Gzip => Box::new(bufread::MultiGzDecoder::new(packed)),
        Layer::Zlib => Box::new(bufread::ZlibDecoder::new(packed)),
        Layer::Deflate => Box::new(bufread::DeflateDecoder::new(packed)),
        Layer::Brotli => Box::new(brotli::Decompressor::new(packed, 4096)),
        Layer::Zstd => Box::new(zstd::Decoder::with_buffer(packed).map_err(fault)?),
        _ => return Err(DecodeError::new(layer, "it is no compression")),
    };
    let mut plain = Vec::new();
    reader.take(limits::MAX_INFLATED_BYTES as u64 + 1).read_to_end(&mut plain).map_err(fault)?;
    if plain.len() > limits::MAX_INFLATED_BYTES {
        return Err(DecodeError::new(
            layer,
            format!("it inflates past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20),
        ));
    }
    Ok(plain)
}

pub fn compress(layer: Layer, plain: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let fault = |error| DecodeError::new(layer, error);
    let mut reader: Box<dyn Read> = match layer {
        Layer::Gzip => Box::new(bufread::GzEncoder::new(plain, Compression::fast())),
        Layer::Zlib => Box::new(bufread::ZlibEncoder::new(plain, Compression::fast())),
        Layer::Deflate => Box::new(bufread::DeflateEncoder::new(plain, Compression::fast())),
        Layer::Brotli => Box::new(brotli::CompressorReader::new(plain, 4096, 2, 22)),
        Layer::Zstd => Box::new(zstd::stream::read::Encoder::with_buffer(plain, 1).map_err(fault)?),
        _ => return Err(DecodeError::new(layer, "it is no compression")),
    };
    let mut packed = Vec::new();
    reader.read_to_end(&mut packed).map_err(fault)?;
    Ok(packed)
}

/// In the order in which the sender applied them. A name that is no compression (servers put
/// `identity`, `none` and charsets here) is passed over, as browsers do.
fn content_encodings(http: &HttpHead) -> Vec<Layer> {
    let layer = |name: &str| match name.to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => Some(Layer::Gzip),
        "deflate" => Some(Layer::Zlib),
        "br" => Some(Layer::Brotli),
        "zstd" => Some(Layer::Zstd),
        _ => None,
    };
    http.header_list_items("content-encoding").filter_map(layer).take(8).collect()
}

/// A body without its `Content-Encoding`.
pub fn decode_content(http: &HttpHead, body: &Bytes, trail: &mut LayerTrace) -> Result<Bytes, DecodeError> {
    let mut body = body.clone();
    if body.is_empty() {
        return Ok(body);
    }
    for mut layer in content_encodings(http).into_iter().rev() {
        let has_zlib_header = matches!(body[..], [first, second, ..] if first & 0x0f == 8 && u16::from_be_bytes([first, second]) % 31 == 0);
        if layer == Layer::Zlib && !has_zlib_header {
            layer = Layer::Deflate;
        }
        body = decompress(layer, &body)?.into();
        trail.push(layer, &body);
    }
    Ok(body)
}

/// A body in the `Content-Encoding` that its head names.
pub fn encode_content(http: &HttpHead, body: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
    encode_content_like(http, body, &[])
}

/// As [`encode_content`]. `passed` is the layers of the body that it replaces, which tell the two `deflate`s apart.
pub fn encode_content_like(http: &HttpHead, mut body: Vec<u8>, passed: &[Layer]) -> Result<Vec<u8>, DecodeError> {
    if body.is_empty() {
        return Ok(body);
    }
    for (depth, layer) in content_encodings(http).into_iter().rev().enumerate().rev() {
        let is_headerless = layer == Layer::Zlib && passed.get(depth) == Some(&Layer::Deflate);
        body = compress(if is_headerless { Layer::Deflate } else { layer }, &body)?;
    }
    Ok(body)
}

/// Whether `packed` holds nothing but its content: no file name in its header, and no bytes after its end.
pub fn holds_only_content(layer: Layer, packed: &[u8]) -> bool {
    let mut rest = packed;
    let mut sink = std::io::sink();
    let read = match layer {
        // The fourth byte has the flags for a name, a comment and extra fields.
        Layer::Gzip if packed.get(3) == Some(&0) => std::io::copy(&mut bufread::GzDecoder::new(&mut rest), &mut sink),
        Layer::Zlib => std::io::copy(&mut bufread::ZlibDecoder::new(&mut rest), &mut sink),
        Layer::Deflate => std::io::copy(&mut bufread::DeflateDecoder::new(&mut rest), &mut sink),
        _ => return false,
    };
    read.is_ok() && rest.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_content_encoding_goes_both_ways() {
        for name in ["gzip", "Deflate", "br", "zstd", "gzip, br", "identity"] {
            let http = HttpHead::response(200, "OK", [("Content-Encoding", name)]);
            let packed = encode_content(&http, b"again and again".to_vec()).unwrap();
            assert_eq!(packed == b"again and again", name == "identity");
            assert_eq!(decode_content(&http, &packed.into(), &mut LayerTrace::default()).unwrap(), "again and again");
        }
    }

    #[test]
    fn a_bomb_stops_at_the_limit() {
        let bomb = compress(Layer::Zstd, &vec![0; limits::MAX_INFLATED_BYTES + 1]).unwrap();
        assert_eq!(
            decompress(Layer::Zstd, &bomb).unwrap_err().to_string(),
            "zstd: it inflates past the limit of 32 MiB"
        );
    }
}
