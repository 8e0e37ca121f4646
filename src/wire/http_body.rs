//! The framing of HTTP/1 bodies: by `Content-Length`, in chunks, or until the connection closes.

use bytes::Bytes;

use super::{
    event::{BodyEnd, Event},
    http::{find_head_end, read_within_head_limit},
    parse_error::ParseError,
    partial_buffer::PartialBuffer,
};
use crate::model::HttpHead;

/// Returns the bytes of an HTTP message with the head of `http` and this body, which is chunked if the head says so.
/// The caller must have set `Content-Length` already.
pub fn encode_with_body(http: &HttpHead, body: &[u8]) -> Bytes {
    let mut message = http.head.to_vec();
    if !is_chunked(http) {
        message.extend_from_slice(body);
        return message.into();
    }

    if !body.is_empty() {
        message.extend_from_slice(format!("{:x}\r\n", body.len()).as_bytes());
        message.extend_from_slice(body);
        message.extend_from_slice(b"\r\n");
    }
    message.extend_from_slice(b"0\r\n");
    message.extend_from_slice(&http.trailers);
    message.extend_from_slice(b"\r\n");
    message.into()
}

fn is_chunked(http: &HttpHead) -> bool {
    http.header_list_items("transfer-encoding").last().is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
}

/// Parses one HTTP body. Each variant names what the parser expects next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BodyParser {
    /// This many more bytes of a body whose length is known.
    Length(u64),
    /// All bytes until the connection closes.
    UntilClose,
    /// The line that gives a chunk's size.
    ChunkSize,
    /// This many more bytes of a chunk.
    Chunk(u64),
    /// The line break after a chunk's data.
    ChunkEnd,
    /// Any trailers, and the blank line that ends a chunked body.
    Trailers,
}

impl BodyParser {
    /// Chooses the framing from the head of a message that is allowed a body.
    pub(super) fn for_head(http: &HttpHead) -> Result<Self, String> {
        if is_chunked(http) {
            return Ok(Self::ChunkSize);
        }

        let mut lengths = http.header_list_items("content-length");
        let Some(length) = lengths.next() else {
            let is_response = http.status.is_some();
            return Ok(if is_response { Self::UntilClose } else { Self::Length(0) });
        };
        if lengths.any(|other| other != length) {
            return Err("its Content-Length headers disagree".into());
        }
        length.parse().map(Self::Length).map_err(|_| "its Content-Length is not a number".into())
    }

    /// Returns the next `Body` or `End` event, or `None` once `input` is used up.
    pub(super) fn step(&mut self, input: &mut Bytes, partial: &mut PartialBuffer) -> Result<Option<Event>, ParseError> {
        loop {
            match self {
                Self::Length(0) => return Ok(Some(Event::End(BodyEnd::Whole))),
                Self::Chunk(0) => *self = Self::ChunkEnd,
                _ if input.is_empty() => return Ok(None),
                Self::UntilClose => return Ok(Some(Event::Body(std::mem::take(input)))),
                Self::Length(remaining) | Self::Chunk(remaining) => {
                    let piece = input.split_to((*remaining).min(input.len() as u64) as usize);
                    *remaining -= piece.len() as u64;
                    return Ok(Some(Event::Body(piece)));
                }
                Self::Trailers => {
                    let block = read_within_head_limit(partial, input, find_trailers_end)?;
                    return Ok(block.map(|block| Event::End(parse_trailers(&block))));
                }
                Self::ChunkSize | Self::ChunkEnd => {
                    let Some(line) = read_within_head_limit(partial, input, find_line_end)? else {
                        return Ok(None);
                    };
                    *self = self.after_chunk_line(line)?;
                }
            }
        }
    }

    /// Returns the state that follows a chunk-size line, or the line break after a chunk.
    fn after_chunk_line(self, line: Bytes) -> Result<Self, ParseError> {
        match (self, httparse::parse_chunk_size(&line)) {
            (Self::ChunkEnd, _) if line.trim_ascii().is_empty() => Ok(Self::ChunkSize),
            (Self::ChunkSize, Ok(httparse::Status::Complete((_, 0)))) => Ok(Self::Trailers),
            (Self::ChunkSize, Ok(httparse::Status::Complete((_, size)))) => Ok(Self::Chunk(size)),
            _ => Err(ParseError::new(line, "its chunk framing is broken")),
        }
    }
}

fn find_line_end(bytes: &[u8], searched: usize) -> Option<usize> {
    memchr::memchr(b'\n', &bytes[searched..]).map(|newline| searched + newline + 1)
}

fn find_trailers_end(bytes: &[u8], searched: usize) -> Option<usize> {
    match bytes {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => find_head_end(bytes, searched),
    }
}

/// Parses what follows a body's last chunk: any trailer lines, then a blank line.
fn parse_trailers(block: &Bytes) -> BodyEnd {
    let blank_line_length = if block.ends_with(b"\r\n") { 2 } else { 1 };
    let trailers = block.slice(..block.len() - blank_line_length);
    if trailers.is_empty() { BodyEnd::Whole } else { BodyEnd::Trailers(trailers) }
}
