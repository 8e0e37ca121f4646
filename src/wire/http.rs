//! HTTP/1 heads and body framing.

use bytes::Bytes;

use super::{BodyEnd, Event, Gather, Origin};
use crate::model::{HttpHead, limits, text::escape_non_utf8};

/// Whether these first bytes of a stream could start a request. `None` until there are enough to tell.
pub fn looks_like_request(start: &[u8]) -> Option<bool> {
    let start = start.trim_ascii_start();
    let method = start.iter().take_while(|byte| byte.is_ascii_uppercase() || b"-_".contains(byte)).count();
    match start.get(method) {
        None if method < 24 => None,
        Some(b' ') => Some(method >= 3),
        _ => Some(false),
    }
}

pub(super) fn looks_like_response(start: &[u8]) -> Option<bool> {
    let start = start.trim_ascii_start();
    if b"HTTP/1.".starts_with(start) { None } else { Some(start.starts_with(b"HTTP/1.")) }
}

/// The length of the head that `bytes` starts with. It does not end within the first `seen` of them.
pub fn find_head_end(bytes: &[u8], seen: usize) -> Option<usize> {
    memchr::memchr_iter(b'\n', &bytes[seen..])
        .map(|found| seen + found + 1)
        .find(|&end| bytes[..end].ends_with(b"\n\r\n") || bytes[..end].ends_with(b"\n\n"))
}

/// Only the start line is judged. Whether the headers are legal is for the server to say.
pub fn parse_request(head: Bytes, origin: &Origin) -> Result<HttpHead, String> {
    let mut http = HttpHead { head, ..HttpHead::default() };
    let line = escape_non_utf8(http.start_line());
    let (method, target) = line
        .rsplit_once(' ')
        .filter(|(_, version)| version.starts_with("HTTP/1."))
        .and_then(|(rest, _)| rest.split_once(' '))
        .ok_or("the request line is not HTTP/1")?;
    let url = if target.starts_with('/') || target == "*" {
        let scheme = if origin.secure { "https://" } else { "http://" };
        let target = target.trim_start_matches('*');
        match http.raw_header_values("host").next() {
            Some(host) => [scheme, &escape_non_utf8(host), target].concat(),
            None => format!("{scheme}{}{target}", origin.authority),
        }
    } else {
        target.to_owned()
    };
    (http.method, http.url) = (method.to_owned(), url);
    Ok(http)
}

pub(super) fn parse_response(head: Bytes) -> Result<HttpHead, String> {
    let mut http = HttpHead { head, ..HttpHead::default() };
    let code = http.start_line().split(|&byte| byte == b' ').nth(1).filter(|code| code.len() == 3);
    http.status =
        Some(code.and_then(|code| str::from_utf8(code).ok()?.parse().ok()).ok_or("the status line has no code")?);
    Ok(http)
}

/// The message `http` with another body, framed as its head says. `Content-Length` must be right already.
pub fn encode_with_body(http: &HttpHead, body: &[u8]) -> Bytes {
    if !is_chunked(http) {
        return [&http.head, body].concat().into();
    }
    let chunk =
        if body.is_empty() { Vec::new() } else { [format!("{:x}\r\n", body.len()).as_bytes(), body, b"\r\n"].concat() };
    [&http.head, &chunk[..], b"0\r\n", &http.trailers, b"\r\n"].concat().into()
}

fn is_chunked(http: &HttpHead) -> bool {
    http.header_list_items("transfer-encoding").last().is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
}

/// Where a body's reader stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    Length(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

impl Framing {
    /// Of a message that may have a body.
    pub(super) fn of(http: &HttpHead) -> Result<Self, String> {
        if is_chunked(http) {
            return Ok(Self::ChunkSize);
        }
        let mut lengths = http.header_list_items("content-length");
        match lengths.next() {
            Some(first) if lengths.any(|other| other != first) => Err("its Content-Length headers disagree".into()),
            Some(length) => length.parse().map(Self::Length).map_err(|_| "its Content-Length is not a number".into()),
            None if http.status.is_some() => Ok(Self::UntilClose),
            None => Ok(Self::Length(0)),
        }
    }

    /// The next `Body` or `End`, or `None` once `input` is used up. A fault gives back the line that it read.
    pub(super) fn step(&mut self, input: &mut Bytes, line: &mut Gather) -> Result<Option<Event>, (Bytes, String)> {
        loop {
            match self {
                Self::Length(0) => return Ok(Some(Event::End(BodyEnd::Whole))),
                Self::Chunk(0) => *self = Self::ChunkEnd,
                _ if input.is_empty() => return Ok(None),
                Self::UntilClose => return Ok(Some(Event::Body(std::mem::take(input)))),
                Self::Length(left) | Self::Chunk(left) => {
                    let piece = input.split_to((*left).min(input.len() as u64) as usize);
                    *left -= piece.len() as u64;
                    return Ok(Some(Event::Body(piece)));
                }
                Self::Trailers => {
                    let end = |bytes: &[u8], seen| match bytes {
                        [b'\n', ..] => Some(1),
                        [b'\r', b'\n', ..] => Some(2),
                        _ => find_head_end(bytes, seen),
                    };
                    let Some(block) = gather_line(line, input, end)? else { return Ok(None) };
                    let trailers = block.slice(..block.len() - if block.ends_with(b"\r\n") { 2 } else { 1 });
                    return Ok(Some(Event::End(if trailers.is_empty() {
                        BodyEnd::Whole
                    } else {
                        BodyEnd::Trailers(trailers)
                    })));
                }
                Self::ChunkSize | Self::ChunkEnd => {
                    let end = |bytes: &[u8], seen| memchr::memchr(b'\n', &bytes[seen..]).map(|found| seen + found + 1);
                    let Some(text) = gather_line(line, input, end)? else { return Ok(None) };
                    *self = match (*self, httparse::parse_chunk_size(&text)) {
                        (Self::ChunkEnd, _) if text.trim_ascii().is_empty() => Self::ChunkSize,
                        (Self::ChunkSize, Ok(httparse::Status::Complete((_, 0)))) => Self::Trailers,
                        (Self::ChunkSize, Ok(httparse::Status::Complete((_, size)))) => Self::Chunk(size),
                        _ => return Err((text, "its chunk framing is broken".into())),
                    };
                }
            }
        }
    }
}

/// [`Gather::until`], within the limit on a head's size.
pub(super) fn gather_line(
    line: &mut Gather,
    input: &mut Bytes,
    end: impl Fn(&[u8], usize) -> Option<usize>,
) -> Result<Option<Bytes>, (Bytes, String)> {
    let whole = line.until(input, end);
    if whole.as_ref().map_or(line.0.len(), Bytes::len) <= limits::MAX_HEAD_BYTES {
        return Ok(whole);
    }
    Err((
        whole.unwrap_or_else(|| line.take()),
        format!("its head is longer than the limit of {} KiB", limits::MAX_HEAD_BYTES >> 10),
    ))
}
