//! Converts between the fields of an HTTP/2 header block and an [`HttpHead`].
//!
//! `:method`, `:scheme`, `:path` and `:status` go into the head's start line and URL. Other pseudo-headers stay headers.

use bytes::Bytes;

use super::hpack::{self, HpackDecoder};
use crate::{
    model::{HttpHead, limits, text::escape_non_utf8},
    wire::origin::Origin,
};

/// How much memory each buffer of a [`BlockDecoder`] keeps between blocks, so that an idle connection stays small.
const IDLE_BUFFER_BYTES: usize = 1024;

/// The headers that describe an HTTP/1 connection, and that HTTP/2 forbids.
const CONNECTION_HEADERS: [&[u8]; 5] =
    [b"connection", b"keep-alive", b"proxy-connection", b"transfer-encoding", b"upgrade"];

/// What a header block holds.
#[derive(Debug, PartialEq)]
pub enum HeaderBlock {
    /// A request, or a response that may be interim.
    Head(HttpHead),
    /// Header lines, with no method or status.
    Trailers(Bytes),
}

/// Decodes the header blocks of one direction. Its buffers are used again for each.
#[derive(Default)]
pub(super) struct BlockDecoder {
    hpack: HpackDecoder,
    scratch: Vec<u8>,
    lines: Vec<u8>,
    method: Vec<u8>,
    scheme: Vec<u8>,
    path: Vec<u8>,
    status: Vec<u8>,
}

impl BlockDecoder {
    /// Decodes a whole block. Returns it with the size of all its fields.
    pub(super) fn decode(&mut self, block: &[u8], origin: &Origin) -> Result<(HeaderBlock, usize), String> {
        let mut size = 0;
        self.hpack.decode(block, &mut self.scratch, |name, value| {
            size += name.len() + value.len() + ": \r\n".len();
            if size > limits::MAX_HEAD_BYTES {
                return Err(too_long());
            }
            let pseudo_header = match name {
                b":method" => &mut self.method,
                b":scheme" => &mut self.scheme,
                b":path" => &mut self.path,
                b":status" => &mut self.status,
                _ => {
                    HttpHead::write_header_line(&mut self.lines, name, value);
                    return Ok(());
                }
            };
            pseudo_header.clear();
            pseudo_header.extend(value.iter().filter(|byte| !b"\r\n".contains(byte)));
            Ok(())
        })?;

        let decoded = if !self.status.is_empty() {
            HeaderBlock::Head(self.response()?)
        } else if !self.method.is_empty() {
            HeaderBlock::Head(self.request(origin))
        } else {
            HeaderBlock::Trailers(Bytes::copy_from_slice(&self.lines))
        };
        let Self { scratch, lines, method, scheme, path, status, .. } = self;
        for buffer in [scratch, lines, method, scheme, path, status] {
            buffer.clear();
            buffer.shrink_to(IDLE_BUFFER_BYTES);
        }
        Ok((decoded, size))
    }

    fn response(&self) -> Result<HttpHead, String> {
        let status = str::from_utf8(&self.status).ok().and_then(|status| status.parse().ok());
        let status = status.ok_or("a response's :status is not a number")?;
        let head = [b"HTTP/2 ", &self.status[..], b"\r\n", &self.lines, b"\r\n"].concat().into();
        Ok(HttpHead { status: Some(status), head, ..HttpHead::default() })
    }

    fn request(&self, origin: &Origin) -> HttpHead {
        // A plain CONNECT has no path.
        let target: &[u8] = if self.path.is_empty() { b"/" } else { &self.path };
        let head = [&self.method[..], b" ", target, b" HTTP/2\r\n", &self.lines, b"\r\n"].concat().into();
        let mut request = HttpHead { method: escape_non_utf8(&self.method).into(), head, ..HttpHead::default() };

        let is_secure = if self.scheme.is_empty() { origin.secure } else { self.scheme == b"https" };
        let scheme = if is_secure { "https://" } else { "http://" };
        let path = escape_non_utf8(target);
        let path = path.trim_start_matches('*');
        let host = request.raw_header_values(":authority").chain(request.raw_header_values("host")).next();
        request.url = match host {
            Some(host) => [scheme, &escape_non_utf8(host), path].concat(),
            None => format!("{scheme}{}{path}", origin.authority),
        };
        request
    }
}

/// Returns the reason for giving up on a header block that is past the limit, compressed or not.
pub(super) fn too_long() -> String {
    format!("a header block is longer than the limit of {} KiB", limits::MAX_HEAD_BYTES >> 10)
}

/// Encodes the head of a request or a response as a header block.
pub(super) fn encode_head(head: &HttpHead) -> Vec<u8> {
    let mut block = vec![hpack::EMPTY_TABLE];
    let mut add = |name: &[u8], value: &[u8]| hpack::encode_field(&mut block, name, value);
    if let Some(status) = head.status {
        add(b":status", status.to_string().as_bytes());
    } else {
        add(b":method", head.method.as_bytes());
        if head.method != "CONNECT" || head.header(":protocol").is_some() {
            add(b":scheme", if head.url.starts_with("https:") { b"https" } else { b"http" });
            add(b":path", if head.start_line().starts_with(b"OPTIONS * ") { b"*" } else { head.raw_target() });
        }
    }
    for (name, value) in head.raw_headers() {
        if !CONNECTION_HEADERS.iter().any(|forbidden| name.eq_ignore_ascii_case(forbidden)) {
            add(name, value);
        }
    }
    block
}

/// Encodes trailer lines as a header block.
pub(super) fn encode_trailers(lines: &[u8]) -> Vec<u8> {
    let mut block = vec![hpack::EMPTY_TABLE];
    for (name, value) in HttpHead::split_header_lines(lines) {
        hpack::encode_field(&mut block, name, value);
    }
    block
}
