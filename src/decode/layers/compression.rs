//! The compression layers (gzip, zlib, deflate, brotli, zstd, bzip2 and LZ4 frames), and HTTP's `Content-Encoding`.

use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::bufread;

use super::{Buffer, ByteLayer, LayerTrace, MessageContext};
use crate::{
    decode::DecodeError,
    model::{HttpHead, Layer, limits},
};

/// How many of a message's `Content-Encoding`s are applied.
const MAX_CONTENT_ENCODINGS: usize = 8;

/// The most bzip2 streams or LZ4 frames in one payload. Even an empty one costs megabytes of set-up.
const MAX_STREAMS: usize = 64;

pub(super) const BROTLI_BUFFER_BYTES: usize = 4096;
const BROTLI_QUALITY: u32 = 2;
const BROTLI_WINDOW_BITS: u32 = 22;
const ZSTD_LEVEL: i32 = 1;
const LZ4_MAGIC: &[u8] = b"\x04\x22\x4d\x18";

/// The end of the empty block with which a deflate stream is flushed.
const DEFLATE_FLUSH: [u8; 4] = [0, 0, 0xff, 0xff];

/// The position in a gzip header of the flags for a file name, a comment and extra fields.
const GZIP_FLAGS_POSITION: usize = 3;

/// A compression layer. The field says which algorithm, and must satisfy [`Layer::is_compression`].
pub struct Compression(pub Layer);

impl ByteLayer for Compression {
    fn id(&self) -> Layer {
        self.0
    }

    fn decode<'a>(
        &self,
        compressed: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content = decompress(self.0, &compressed)?;
        trace.push(self.0, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        compress(self.0, content)
    }

    fn can_reuse(&self, original: &[u8], _: &MessageContext) -> bool {
        holds_only_content(self.0, original)
    }
}

/// Decompresses bytes with the algorithm that `layer` names. Fails if the result would pass the size limit.
pub fn decompress(layer: Layer, compressed: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let to_error = |error| DecodeError::new(layer, error);
    let reader: Box<dyn Read> = match layer {
        Layer::Gzip => Box::new(bufread::MultiGzDecoder::new(compressed)),
        Layer::Zlib => Box::new(bufread::ZlibDecoder::new(compressed)),
        Layer::Deflate => Box::new(bufread::DeflateDecoder::new(compressed)),
        Layer::Brotli => Box::new(brotli::Decompressor::new(compressed, BROTLI_BUFFER_BYTES)),
        Layer::Zstd => Box::new(zstd::Decoder::with_buffer(compressed).map_err(to_error)?),
        Layer::Bzip2 | Layer::Lz4 => return decompress_streams(layer, compressed),
        _ => return Err(DecodeError::new(layer, "it is no compression")),
    };

    let mut content = Vec::new();
    match read_within_limit(reader, &mut content) {
        // Some servers flush their compressor and never close it, which browsers accept.
        Err(error)
            if matches!(layer, Layer::Gzip | Layer::Zlib | Layer::Deflate)
                && error.kind() == io::ErrorKind::UnexpectedEof
                && compressed.ends_with(&DEFLATE_FLUSH) => {}
        read => read.map_err(to_error)?,
    }
    Ok(content)
}

/// Returns the error for content that would pass the size limit.
pub(super) fn too_large(layer: Layer) -> DecodeError {
    DecodeError::new(layer, describe_limit())
}

/// Decompresses the bzip2 streams or LZ4 frames that follow one another in `compressed`.
fn decompress_streams(layer: Layer, mut compressed: &[u8]) -> Result<Vec<u8>, DecodeError> {
    if layer == Layer::Lz4 && !compressed.starts_with(LZ4_MAGIC) {
        return Err(DecodeError::new(layer, "it does not start as a frame does; try lz4-block or sized-lz4"));
    }
    let mut content = Vec::new();
    for _ in 0..MAX_STREAMS {
        let read = match layer {
            Layer::Lz4 => read_within_limit(lz4_flex::frame::FrameDecoder::new(&mut compressed), &mut content),
            _ => read_within_limit(bzip2::bufread::BzDecoder::new(&mut compressed), &mut content),
        };
        read.map_err(|error| DecodeError::new(layer, error))?;
        if compressed.is_empty() {
            return Ok(content);
        }
    }
    Err(DecodeError::new(layer, format!("it passes the limit of {MAX_STREAMS} streams")))
}

/// Appends all that `reader` gives to `content`, which must stay within the size limit.
fn read_within_limit(reader: impl Read, content: &mut Vec<u8>) -> io::Result<()> {
    let room = limits::MAX_INFLATED_BYTES - content.len();
    reader.take(room as u64 + 1).read_to_end(content)?;
    if content.len() > limits::MAX_INFLATED_BYTES { Err(io::Error::other(describe_limit())) } else { Ok(()) }
}

fn describe_limit() -> String {
    format!("it inflates past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20)
}

/// Compresses bytes with the algorithm that `layer` names, at a fast setting.
pub fn compress(layer: Layer, content: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let to_error = |error| DecodeError::new(layer, error);
    let level = flate2::Compression::fast();
    let mut reader: Box<dyn Read> = match layer {
        Layer::Gzip => Box::new(bufread::GzEncoder::new(content, level)),
        Layer::Zlib => Box::new(bufread::ZlibEncoder::new(content, level)),
        Layer::Deflate => Box::new(bufread::DeflateEncoder::new(content, level)),
        Layer::Brotli => {
            Box::new(brotli::CompressorReader::new(content, BROTLI_BUFFER_BYTES, BROTLI_QUALITY, BROTLI_WINDOW_BITS))
        }
        Layer::Zstd => Box::new(zstd::stream::read::Encoder::with_buffer(content, ZSTD_LEVEL).map_err(to_error)?),
        // Some games compare the header with `BZh9`, which has the block size in it.
        Layer::Bzip2 => Box::new(bzip2::bufread::BzEncoder::new(content, bzip2::Compression::best())),
        Layer::Lz4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(content).map_err(to_error)?;
            return encoder.finish().map_err(|error| to_error(error.into()));
        }
        _ => return Err(DecodeError::new(layer, "it is no compression")),
    };

    let mut compressed = Vec::new();
    reader.read_to_end(&mut compressed).map_err(to_error)?;
    Ok(compressed)
}

/// Whether `compressed` holds nothing but its content: no file name in its header, and no bytes after its end.
pub fn holds_only_content(layer: Layer, compressed: &[u8]) -> bool {
    let mut rest = compressed;
    let read = match layer {
        Layer::Gzip if compressed.get(GZIP_FLAGS_POSITION) == Some(&0) => {
            io::copy(&mut bufread::GzDecoder::new(&mut rest), &mut io::sink())
        }
        Layer::Zlib => io::copy(&mut bufread::ZlibDecoder::new(&mut rest), &mut io::sink()),
        Layer::Deflate => io::copy(&mut bufread::DeflateDecoder::new(&mut rest), &mut io::sink()),
        Layer::Bzip2 => io::copy(&mut bzip2::bufread::BzDecoder::new(&mut rest), &mut io::sink()),
        Layer::Lz4 => io::copy(&mut lz4_flex::frame::FrameDecoder::new(&mut rest), &mut io::sink()),
        _ => return false,
    };
    read.is_ok() && rest.is_empty()
}

/// Removes a body's `Content-Encoding`.
pub fn decode_content(http: &HttpHead, body: &Bytes, trace: &mut LayerTrace) -> Result<Bytes, DecodeError> {
    let mut body = body.clone();
    if body.is_empty() {
        return Ok(body);
    }
    for mut layer in content_encodings(http).into_iter().rev() {
        if layer == Layer::Zlib && !has_zlib_header(&body) {
            layer = Layer::Deflate;
        }
        body = decompress(layer, &body)?.into();
        trace.push(layer, &body);
    }
    Ok(body)
}

/// Applies to a body the `Content-Encoding` that its head names.
pub fn encode_content(http: &HttpHead, body: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
    encode_content_like(http, body, &[])
}

/// Applies a `Content-Encoding` to a body that replaces one which was decoded through `recorded_layers`. Those tell
/// whether the sender's `deflate` has a zlib header.
pub fn encode_content_like(
    http: &HttpHead,
    mut body: Vec<u8>,
    recorded_layers: &[Layer],
) -> Result<Vec<u8>, DecodeError> {
    if body.is_empty() {
        return Ok(body);
    }
    let encodings = content_encodings(http);
    for (position, &layer) in encodings.iter().enumerate() {
        let depth = encodings.len() - 1 - position;
        let is_headerless = layer == Layer::Zlib && recorded_layers.get(depth) == Some(&Layer::Deflate);
        body = compress(if is_headerless { Layer::Deflate } else { layer }, &body)?;
    }
    Ok(body)
}

/// Returns the compressions that `Content-Encoding` lists, in the order in which the sender applied them. Any other
/// name is ignored, as browsers do: servers put `identity`, `none` and charsets there.
pub(super) fn content_encodings(http: &HttpHead) -> Vec<Layer> {
    let to_layer = |name: &str| match name.to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => Some(Layer::Gzip),
        "deflate" => Some(Layer::Zlib),
        "br" => Some(Layer::Brotli),
        "zstd" => Some(Layer::Zstd),
        _ => None,
    };
    http.header_list_items("content-encoding").filter_map(to_layer).take(MAX_CONTENT_ENCODINGS).collect()
}

/// Whether the bytes start with the header of RFC 1950: method 8, in two bytes that are a multiple of 31.
pub(super) fn has_zlib_header(bytes: &[u8]) -> bool {
    let Some(&header) = bytes.first_chunk::<2>() else { return false };
    header[0] & 0x0f == 8 && u16::from_be_bytes(header) % 31 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_was_flushed_and_never_closed_is_read() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        io::Write::write_all(&mut encoder, b"all of it").unwrap();
        io::Write::flush(&mut encoder).unwrap();
        let flushed = encoder.get_ref();
        assert_eq!(decompress(Layer::Gzip, flushed).unwrap(), b"all of it");
        assert!(decompress(Layer::Gzip, &flushed[..flushed.len() - 1]).is_err());
    }

    #[test]
    fn every_content_encoding_goes_both_ways() {
        for name in ["gzip", "Deflate", "br", "zstd", "gzip, br", "identity"] {
            let http = HttpHead::response(200, "OK", [("Content-Encoding", name)]);
            let encoded = encode_content(&http, b"again and again".to_vec()).unwrap();
            assert_eq!(encoded == b"again and again", name == "identity");
            assert_eq!(decode_content(&http, &encoded.into(), &mut LayerTrace::default()).unwrap(), "again and again");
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
