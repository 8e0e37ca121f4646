//! Recognises and parses the heads of HTTP/1 requests and responses.

use bytes::Bytes;

use super::{origin::Origin, parse_error::ParseError, partial_buffer::PartialBuffer};
use crate::model::{HttpHead, limits, text::escape_non_utf8};

const MIN_METHOD_BYTES: usize = 3;

/// After this many letters with no space, a stream is no longer expected to be a request.
const MAX_METHOD_BYTES: usize = 24;

/// Returns whether the first bytes of a stream could start a request, or `None` until there are enough to tell.
pub fn looks_like_request(start: &[u8]) -> Option<bool> {
    let start = start.trim_ascii_start();
    let method_length = start.iter().take_while(|byte| byte.is_ascii_uppercase() || b"-_".contains(byte)).count();
    match start.get(method_length) {
        None if method_length < MAX_METHOD_BYTES => None,
        Some(b' ') => Some(method_length >= MIN_METHOD_BYTES),
        _ => Some(false),
    }
}

/// Returns whether the first bytes of a stream could start a response, or `None` until there are enough to tell.
pub(super) fn looks_like_response(start: &[u8]) -> Option<bool> {
    const VERSION_PREFIX: &[u8] = b"HTTP/1.";

    let start = start.trim_ascii_start();
    if VERSION_PREFIX.starts_with(start) {
        return None;
    }
    Some(start.starts_with(VERSION_PREFIX))
}

/// Returns the length of the head that `bytes` starts with, blank line included, or `None` if it has not ended yet.
/// The first `searched` bytes are skipped: the caller knows that the head does not end within them.
pub fn find_head_end(bytes: &[u8], searched: usize) -> Option<usize> {
    for newline in memchr::memchr_iter(b'\n', &bytes[searched..]) {
        let head = &bytes[..searched + newline + 1];
        if head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") {
            return Some(head.len());
        }
    }
    None
}

/// Parses a request's head, and makes its URL absolute from its `Host` header or else from `origin`.
///
/// Only the request line is checked. Whether the headers are legal is for the server to decide.
pub fn parse_request(head: Bytes, origin: &Origin) -> Result<HttpHead, String> {
    let mut http = HttpHead { head, ..HttpHead::default() };
    let line = escape_non_utf8(http.start_line());
    let (method, target) = split_request_line(&line).ok_or("the request line is not HTTP/1")?;

    let url = if target.starts_with('/') || target == "*" {
        let scheme = if origin.secure { "https://" } else { "http://" };
        let path = target.trim_start_matches('*');
        match http.raw_header_values("host").next() {
            Some(host) => [scheme, &escape_non_utf8(host), path].concat(),
            None => format!("{scheme}{}{path}", origin.authority),
        }
    } else {
        target.to_owned()
    };
    http.method = method.to_owned();
    http.url = url;
    Ok(http)
}

/// Returns a request line's method and target, or `None` if the line does not end in an HTTP/1 version.
fn split_request_line(line: &str) -> Option<(&str, &str)> {
    let (method_and_target, version) = line.rsplit_once(' ')?;
    if !version.starts_with("HTTP/1.") {
        return None;
    }
    method_and_target.split_once(' ')
}

/// Parses a response's head. Only its status code is checked.
pub fn parse_response(head: Bytes) -> Result<HttpHead, String> {
    let mut http = HttpHead { head, ..HttpHead::default() };
    let status = parse_status_code(http.start_line()).ok_or("the status line has no code")?;
    http.status = Some(status);
    Ok(http)
}

fn parse_status_code(status_line: &[u8]) -> Option<u16> {
    const CODE_DIGITS: usize = 3;

    let code = status_line.split(|&byte| byte == b' ').nth(1)?;
    if code.len() != CODE_DIGITS {
        return None;
    }
    str::from_utf8(code).ok()?.parse().ok()
}

/// Reads a head, a chunk-size line or trailers with [`PartialBuffer::read_until`], and fails once they are longer than
/// the limit on a head.
pub(super) fn read_within_head_limit(
    partial: &mut PartialBuffer,
    input: &mut Bytes,
    find_end: impl Fn(&[u8], usize) -> Option<usize>,
) -> Result<Option<Bytes>, ParseError> {
    let consumed = match partial.read_until(input, find_end) {
        Some(whole) if whole.len() <= limits::MAX_HEAD_BYTES => return Ok(Some(whole)),
        Some(whole) => whole,
        None if partial.as_slice().len() <= limits::MAX_HEAD_BYTES => return Ok(None),
        None => partial.take(),
    };
    Err(ParseError::new(consumed, format!("its head is longer than the limit of {} KiB", limits::MAX_HEAD_BYTES >> 10)))
}
