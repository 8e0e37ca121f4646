//! Removes a `Content-Encoding` from a stream, for a body that is too large to hold in memory.

use std::io::{self, BufRead, BufReader};

use flate2::bufread;

use super::compression::{BROTLI_BUFFER_BYTES, content_encodings, has_zlib_header};
use crate::model::{HttpHead, Layer};

/// Whether a message names a `Content-Encoding` that [`decoder`] removes.
pub(crate) fn is_encoded(http: &HttpHead) -> bool {
    !content_encodings(http).is_empty()
}

/// Returns a reader of `body` without its `Content-Encoding`. It has no limit on the size of what it gives.
pub(crate) fn decoder(http: &HttpHead, body: impl BufRead + 'static) -> io::Result<Box<dyn BufRead>> {
    let mut reader: Box<dyn BufRead> = Box::new(body);
    for layer in content_encodings(http).into_iter().rev() {
        let start = reader.fill_buf()?;
        if start.is_empty() {
            break;
        }
        reader = match layer {
            Layer::Gzip => Box::new(BufReader::new(bufread::MultiGzDecoder::new(reader))),
            Layer::Brotli => Box::new(BufReader::new(brotli::Decompressor::new(reader, BROTLI_BUFFER_BYTES))),
            Layer::Zstd => Box::new(BufReader::new(zstd::Decoder::with_buffer(reader)?)),
            // What is left is `deflate`, which servers send with a zlib header and without one.
            _ if has_zlib_header(start) => Box::new(BufReader::new(bufread::ZlibDecoder::new(reader))),
            _ => Box::new(BufReader::new(bufread::DeflateDecoder::new(reader))),
        };
    }
    Ok(reader)
}
