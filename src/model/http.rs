//! The start line and headers of an HTTP message, kept as their wire bytes and parsed on demand.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::text::escape_non_utf8;

/// How the start line of an HTTP/2 message gives its version.
const HTTP2: &[u8] = b"HTTP/2";

/// The head of a request or response. A response repeats its request's method and URL.
///
/// An HTTP/2 head is held as text too. Its start line stands for `:method`, `:path` and `:status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpHead {
    pub method: String,
    /// The absolute URL. If it was not UTF-8, its bytes outside ASCII are percent-encoded here, and exact in `head`.
    pub url: String,
    /// `None` for a request.
    pub status: Option<u16>,
    /// The start line, the headers and the blank line, as they were on the wire.
    pub head: Bytes,
    /// Header lines that followed the body.
    pub trailers: Bytes,
}

/// What [`HttpHead::edit_headers`] does with one header line.
#[derive(Clone, Debug, PartialEq)]
pub enum HeaderEdit {
    /// The line stays, byte for byte.
    Keep,
    Remove,
    /// The header keeps its name and position, and gets this value.
    Replace(String),
}

impl HttpHead {
    /// Builds the head of a request that never was bytes on an HTTP/1 wire, such as one from a HAR file.
    pub fn request<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        method: &str,
        url: &str,
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        Self::request_from_bytes(method, url.as_bytes(), headers)
    }

    /// Builds a request's head as [`Self::request`] does, from a URL that may not be UTF-8.
    pub fn request_from_bytes<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        method: &str,
        url: &[u8],
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let start_line = [method.as_bytes(), b" ", target_of(url), b" HTTP/1.1"].concat();
        let head = write_head(&start_line, headers);
        Self { method: method.into(), url: escape_non_utf8(url).into(), head, ..Self::default() }
    }

    /// Builds the head of a response that never was bytes on an HTTP/1 wire. Its method and URL are filled in when it
    /// is paired with its request.
    pub fn response<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        status: u16,
        reason: &str,
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let head = write_head(format!("HTTP/1.1 {status} {reason}").as_bytes(), headers);
        Self { status: Some(status), head, ..Self::default() }
    }

    /// The usual words for a status, such as "Not Found".
    pub fn reason_phrase(status: u16) -> Option<&'static str> {
        hyper::StatusCode::from_u16(status).ok()?.canonical_reason()
    }

    /// Writes headers as lines of text, which is how the field `trailers` holds them.
    pub fn header_lines<N: AsRef<[u8]>, V: AsRef<[u8]>>(headers: impl IntoIterator<Item = (N, V)>) -> Bytes {
        let mut lines = Vec::new();
        for (name, value) in headers {
            write_header(&mut lines, name.as_ref(), value.as_ref());
        }
        lines.into()
    }

    /// Appends one header to such lines.
    pub(crate) fn write_header_line(lines: &mut Vec<u8>, name: &[u8], value: &[u8]) {
        write_header(lines, name, value);
    }

    /// The name and value of each header in such lines.
    pub(crate) fn split_header_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        lines(text).filter_map(split_header)
    }

    /// Whether the message crossed as HTTP/2.
    pub fn is_http2(&self) -> bool {
        let line = self.start_line();
        if self.status.is_some() { line.starts_with(HTTP2) } else { line.ends_with(HTTP2) }
    }

    /// Marks this head as that of an HTTP/2 message, which has no reason phrase.
    pub fn into_http2(self) -> Self {
        let start_line = match self.status {
            Some(status) => [HTTP2, b" ", status.to_string().as_bytes()].concat(),
            None => [self.method.as_bytes(), b" ", self.raw_target(), b" ", HTTP2].concat(),
        };
        Self { head: [&start_line, &self.head[self.start_line().len()..]].concat().into(), ..self }
    }

    /// Marks this head as HTTP/2's if another tool's name for its version says so, as `h2` and `HTTP/2.0` do.
    pub fn with_version(self, version: &str) -> Self {
        let is_http2 = ["h2", "h2c", "HTTP/2", "HTTP/2.0"].iter().any(|name| version.eq_ignore_ascii_case(name));
        if is_http2 { self.into_http2() } else { self }
    }

    /// The URL's path and query.
    pub fn target(&self) -> &str {
        target_start(self.url.as_bytes()).map_or("/", |start| &self.url[start..])
    }

    /// A request's path and query exactly as they were on the wire, whether or not they are UTF-8.
    pub fn raw_target(&self) -> &[u8] {
        let line = self.start_line();
        let start = memchr::memchr(b' ', line).map_or(0, |space| space + 1);
        let end = memchr::memrchr(b' ', line).filter(|&space| space >= start).unwrap_or(line.len());
        let written = &line[start..end];
        if written.starts_with(b"/") { written } else { target_of(written) }
    }

    /// The URL's path, without its query.
    pub fn path(&self) -> &str {
        let path = self.target().split(['?', '#']).next().unwrap_or_default();
        if path.is_empty() { "/" } else { path }
    }

    /// A parameter of the URL's query, not percent-decoded.
    pub fn query_parameter(&self, name: &str) -> Option<&str> {
        let query = self.url.split_once('?')?.1;
        query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The request line or status line, without its line ending.
    pub fn start_line(&self) -> &[u8] {
        lines(&self.head).next().unwrap_or_default()
    }

    /// Each header's name and value as bytes, in the order and letter case that they had on the wire.
    pub fn raw_headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        lines(&self.head).skip(1).filter_map(split_header)
    }

    /// Each header's name and value as text, in wire order. One that is not UTF-8 is escaped by [`escape_non_utf8`].
    pub fn headers(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        self.raw_headers().map(as_text)
    }

    /// The name and value of each header that followed the body, as text.
    pub fn trailers(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        Self::split_header_lines(&self.trailers).map(as_text)
    }

    /// The exact values of every header called `name`, in any letter case.
    pub fn raw_header_values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = lines(&self.head).skip(1).filter(move |line| is_named(line, name));
        named.map(move |line| line[name.len() + 1..].trim_ascii())
    }

    /// The values of every header called `name`, in any letter case, but for those that are not UTF-8.
    pub fn header_values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.raw_header_values(name).filter_map(|value| str::from_utf8(value).ok())
    }

    /// The first UTF-8 value of a header called `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).next()
    }

    /// The items of a header that holds a comma-separated list.
    pub fn header_list_items<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.header_values(name).flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }

    /// Whether this head's `Upgrade` header names WebSocket.
    pub fn is_websocket_upgrade(&self) -> bool {
        self.header_list_items("upgrade").any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
    }

    /// Whether this request opens a WebSocket on an HTTP/2 stream (RFC 8441).
    pub fn is_websocket_connect(&self) -> bool {
        self.method == "CONNECT" && self.header(":protocol").is_some_and(|name| name.eq_ignore_ascii_case("websocket"))
    }

    /// Whether this response is followed by another protocol: a 101, or the success of an HTTP/2 `CONNECT`.
    pub fn switches_protocols(&self) -> bool {
        match self.status {
            Some(101) => true,
            Some(200..300) => self.method == "CONNECT" && self.is_http2(),
            _ => false,
        }
    }

    /// Gives each header called `name` a new value in its place, or with `None` removes it. It never adds a header.
    pub fn replace_header(&mut self, name: &str, value: Option<&str>) {
        self.edit_lines(|line| match value {
            _ if !is_named(line, name) => HeaderEdit::Keep,
            Some(value) => HeaderEdit::Replace(value.to_owned()),
            None => HeaderEdit::Remove,
        });
    }

    /// Gives each header called `name` a new value in its place, or adds the header at the end if there is none.
    pub fn set_header(&mut self, name: &str, value: &str) {
        if self.raw_header_values(name).next().is_some() {
            self.replace_header(name, Some(value));
            return;
        }
        let added = self.raw_headers().chain([(name.as_bytes(), value.as_bytes())]);
        self.head = write_head(self.start_line(), added);
    }

    /// Calls `edit` with each header's name and value, and does what it returns.
    pub fn edit_headers(&mut self, mut edit: impl FnMut(&str, &str) -> HeaderEdit) {
        self.edit_lines(|line| match split_header(line).map(as_text) {
            Some((name, value)) => edit(&name, &value),
            None => HeaderEdit::Keep,
        });
    }

    /// Calls `edit` with each line after the start line. The head is copied only if a line changes.
    fn edit_lines(&mut self, mut edit: impl FnMut(&[u8]) -> HeaderEdit) {
        let mut edited = Vec::new();
        let mut copied_to = 0;
        let mut line_ends = memchr::memchr_iter(b'\n', &self.head).map(|end| end + 1).chain([self.head.len()]);
        let mut next_start = line_ends.next().unwrap_or_default();
        for end in line_ends {
            let start = std::mem::replace(&mut next_start, end);
            let line = &self.head[start..end];
            let change = edit(line);
            if change == HeaderEdit::Keep {
                continue;
            }
            let Some((name, old_value)) = split_header(line) else { continue };

            edited.reserve(self.head.len().saturating_sub(edited.len()));
            edited.extend_from_slice(&self.head[copied_to..start]);
            copied_to = end;
            if let HeaderEdit::Replace(value) = change {
                write_header(&mut edited, name, &restore_bytes(&value, old_value));
            }
        }

        if copied_to > 0 {
            edited.extend_from_slice(&self.head[copied_to..]);
            self.head = edited.into();
        }
    }

    /// Changes the URL, and a request's start line with it. Bytes that are not UTF-8 stay as they were on the wire,
    /// before the first change and after the last.
    pub fn set_url(&mut self, url: String) {
        self.url = url;
        if self.status.is_none() {
            let line = self.start_line();
            let version = line.iter().rposition(|&byte| byte == b' ').unwrap_or(line.len());
            let root: &[u8] = if self.target().starts_with('?') { b"/" } else { b"" };
            let target = restore_bytes(self.target(), self.raw_target());
            self.head = [self.method.as_bytes(), b" ", root, &target, &self.head[version..]].concat().into();
        }
    }
}

/// Where the path and query of an absolute URL start.
fn target_start(url: &[u8]) -> Option<usize> {
    let first_delimiter = memchr::memchr2(b'/', b'?', url)?;
    if !url[first_delimiter..].starts_with(b"//") || !url[..first_delimiter].ends_with(b":") {
        return Some(first_delimiter);
    }
    let host = first_delimiter + 2;
    Some(host + memchr::memchr2(b'/', b'?', &url[host..])?)
}

fn target_of(url: &[u8]) -> &[u8] {
    target_start(url).map_or(b"/", |start| &url[start..])
}

/// Undoes [`escape_non_utf8`] in the start and the end that `edited` still shares with `original`.
fn restore_bytes<'a>(edited: &'a str, original: &[u8]) -> Cow<'a, [u8]> {
    let mut middle = edited.as_bytes();
    if str::from_utf8(original).is_ok() {
        return middle.into();
    }
    let mut start = 0;
    while start < original.len()
        && let Some(rest) = middle.strip_prefix(escape_non_utf8(&original[start..=start]).as_bytes())
    {
        middle = rest;
        start += 1;
    }
    let mut end = original.len();
    while end > start
        && let Some(rest) = middle.strip_suffix(escape_non_utf8(&original[end - 1..end]).as_bytes())
    {
        middle = rest;
        end -= 1;
    }
    [&original[..start], middle, &original[end..]].concat().into()
}

/// The whole lines of a head, without their line endings.
fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', head).map(move |end| {
        let line = &head[std::mem::replace(&mut start, end + 1)..end];
        line.strip_suffix(b"\r").unwrap_or(line)
    })
}

fn is_named(line: &[u8], name: &str) -> bool {
    line.get(name.len()) == Some(&b':') && line[..name.len()].eq_ignore_ascii_case(name.as_bytes())
}

fn split_header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    // The search starts at the second byte, because of HTTP/2's pseudo-headers, such as `:authority`.
    let colon = 1 + memchr::memchr(b':', line.get(1..)?)?;
    Some((&line[..colon], line[colon + 1..].trim_ascii()))
}

fn as_text<'a>((name, value): (&'a [u8], &'a [u8])) -> (Cow<'a, str>, Cow<'a, str>) {
    (escape_non_utf8(name), escape_non_utf8(value))
}

fn write_head<N: AsRef<[u8]>, V: AsRef<[u8]>>(start: &[u8], headers: impl IntoIterator<Item = (N, V)>) -> Bytes {
    let mut head: Vec<u8> = without_line_breaks(start).chain(*b"\r\n").collect();
    for (name, value) in headers {
        write_header(&mut head, name.as_ref(), value.as_ref());
    }
    head.extend_from_slice(b"\r\n");
    head.into()
}

/// Appends a header line. Browsers join repeated headers with line feeds, so each part of such a value gets a line.
fn write_header(head: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    for value in value.split(|&byte| byte == b'\n') {
        for (part, end) in [(name, b": "), (value, b"\r\n")] {
            match memchr::memchr2(b'\r', b'\n', part) {
                None => head.extend_from_slice(part),
                Some(_) => head.extend(without_line_breaks(part)),
            }
            head.extend_from_slice(end);
        }
    }
}

fn without_line_breaks(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().filter(|byte| !b"\r\n".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_lines_as_they_were() {
        let head = Bytes::from_static(b"GET http://h/a?x=1 HTTP/1.0\r\nx-ODD:\xe9\r\nsid: 1\r\nGone: 2\r\n\r\n");
        let mut http = HttpHead { method: "GET".into(), url: "http://h/a?x=1".into(), head, ..HttpHead::default() };
        http.replace_header("SID", Some("22"));
        http.replace_header("gone", None);
        http.set_url(http.url.clone());
        assert_eq!(http.head, &b"GET /a?x=1 HTTP/1.0\r\nx-ODD:\xe9\r\nsid: 22\r\n\r\n"[..]);
        assert_eq!((http.path(), http.query_parameter("x"), http.header("Sid")), ("/a", Some("1"), Some("22")));
    }

    #[test]
    fn bytes_that_are_not_utf8_survive_edits_around_them() {
        let headers = [("Cookie", &b"n=\x97\x45; sid=1; m=\x8e\xd2"[..])];
        let mut http = HttpHead::request_from_bytes("GET", b"http://h/old/\x97\x45?a=%8E&b=\x8e", headers);
        assert_eq!(http.url, "http://h/old/%97E?a=%8E&b=%8E");
        http.set_url(http.url.replace("/old/", "/base/new/"));
        http.edit_headers(|_, value| HeaderEdit::Replace(value.replace("sid=1", "sid=2")));
        let expected = b"GET /base/new/\x97\x45?a=%8E&b=\x8e HTTP/1.1\r\nCookie: n=\x97\x45; sid=2; m=\x8e\xd2\r\n\r\n";
        assert_eq!(http.head, &expected[..]);
        http.set_header("cookie", "none");
        assert_eq!(http.raw_header_values("Cookie").collect::<Vec<_>>(), [b"none"]);
    }

    #[test]
    fn a_value_cannot_add_a_header_of_another_name() {
        let http = HttpHead::response(200, "OK", [("Set-Cookie", "a\r\nEvil: b")]);
        assert_eq!(http.header_values("set-cookie").collect::<Vec<_>>(), ["a", "Evil: b"]);
    }
}
