use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The head of a request or response. A response repeats its request's method and URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Http {
    pub method: String,
    /// Absolute.
    pub url: String,
    pub status: Option<u16>,
    /// The start line, the headers and the blank line, as they were on the wire.
    pub head: Bytes,
    /// Header lines that followed a chunked body.
    pub trailers: Bytes,
}

impl Http {
    /// A request that never was bytes on an HTTP/1 wire, such as one from a HAR file.
    pub fn request<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        method: &str,
        url: &str,
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let mut http = Self { method: method.into(), url: url.into(), ..Self::default() };
        http.head = write_head(format!("{method} {} HTTP/1.1", http.target()).as_bytes(), headers);
        http
    }

    /// The same for a response. Its method and URL are filled in when it is paired.
    pub fn response<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        status: u16,
        reason: &str,
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let head = write_head(format!("HTTP/1.1 {status} {reason}").as_bytes(), headers);
        Self { status: Some(status), head, ..Self::default() }
    }

    /// The usual words for a status, such as "Not Found".
    pub fn reason(status: u16) -> Option<&'static str> {
        hyper::StatusCode::from_u16(status).ok()?.canonical_reason()
    }

    /// As the field `trailers` holds them.
    pub fn header_lines<N: AsRef<[u8]>, V: AsRef<[u8]>>(headers: impl IntoIterator<Item = (N, V)>) -> Bytes {
        let mut lines = Vec::new();
        headers.into_iter().for_each(|(name, value)| write_header(&mut lines, name.as_ref(), value.as_ref()));
        lines.into()
    }

    /// The URL's path and query.
    pub fn target(&self) -> &str {
        let rest = self.url.split_once("://").map_or(self.url.as_str(), |(_, rest)| rest);
        rest.find(['/', '?']).map_or("/", |start| &rest[start..])
    }

    pub fn path(&self) -> &str {
        Some(self.target().split(['?', '#']).next().unwrap_or_default()).filter(|path| !path.is_empty()).unwrap_or("/")
    }

    /// A parameter of the URL's query, not percent-decoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let query = self.url.split_once('?')?.1;
        query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn start_line(&self) -> &[u8] {
        lines(&self.head).next().unwrap_or_default()
    }

    /// In wire order and case.
    pub fn raw_headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        lines(&self.head).skip(1).filter_map(split_header)
    }

    /// As [`Self::raw_headers`], for people: bytes that are not UTF-8 are replaced.
    pub fn headers(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        self.raw_headers().map(as_text)
    }

    pub fn trailers(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        lines(&self.trailers).filter_map(split_header).map(as_text)
    }

    /// The values of every header of that name, in any letter case.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        lines(&self.head).skip(1).filter_map(move |line| {
            is_named(line, name).then(|| str::from_utf8(line[name.len() + 1..].trim_ascii()).ok())?
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// The items of a header that holds a comma-separated list.
    pub fn list<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }

    /// Gives a header of that name a new value in its place, or removes it. It never adds one.
    pub fn replace_header(&mut self, name: &str, value: Option<&str>) {
        self.edit_lines(|line| is_named(line, name).then(|| value.map(str::to_owned)));
    }

    /// As [`Self::replace_header`], but adds the header at the end where there was none.
    pub fn set_header(&mut self, name: &str, value: &str) {
        if self.header(name).is_some() {
            return self.replace_header(name, Some(value));
        }
        let added = self.raw_headers().chain([(name.as_bytes(), value.as_bytes())]);
        self.head = write_head(self.start_line(), added);
    }

    /// `edit` gives `None` to keep a line byte for byte, `Some(None)` to remove it, or its new value.
    pub fn edit_headers(&mut self, mut edit: impl FnMut(&str, &str) -> Option<Option<String>>) {
        self.edit_lines(|line| split_header(line).map(as_text).and_then(|(name, value)| edit(&name, &value)));
    }

    fn edit_lines(&mut self, mut edit: impl FnMut(&[u8]) -> Option<Option<String>>) {
        let (mut head, mut copied) = (Vec::new(), 0);
        let mut ends = memchr::memchr_iter(b'\n', &self.head).map(|end| end + 1).chain([self.head.len()]);
        let mut start = ends.next().unwrap_or_default();
        for end in ends {
            let line = &self.head[std::mem::replace(&mut start, end)..end];
            let Some((new, (name, _))) = edit(line).and_then(|new| Some((new, split_header(line)?))) else { continue };
            head.reserve(self.head.len().saturating_sub(head.len()));
            head.extend_from_slice(&self.head[std::mem::replace(&mut copied, end)..end - line.len()]);
            new.inspect(|value| write_header(&mut head, name, value.as_bytes()));
        }
        if copied > 0 {
            head.extend_from_slice(&self.head[copied..]);
            self.head = head.into();
        }
    }

    /// Changes the URL, and a request's start line with it.
    pub fn set_url(&mut self, url: String) {
        self.url = url;
        if self.status.is_none() {
            let line = self.start_line();
            let version = line.iter().rposition(|&byte| byte == b' ').unwrap_or(line.len());
            let root = if self.target().starts_with('?') { "/" } else { "" };
            let start = format!("{} {root}{}", self.method, self.target());
            self.head = [start.as_bytes(), &self.head[version..]].concat().into();
        }
    }
}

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
    // From the second byte, for HTTP/2's `:authority` in imported files.
    let colon = 1 + memchr::memchr(b':', line.get(1..)?)?;
    Some((&line[..colon], line[colon + 1..].trim_ascii()))
}

fn as_text<'a>((name, value): (&'a [u8], &'a [u8])) -> (Cow<'a, str>, Cow<'a, str>) {
    // The strict check is several times as quick.
    let text = |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    (text(name), text(value))
}

fn write_head<N: AsRef<[u8]>, V: AsRef<[u8]>>(start: &[u8], headers: impl IntoIterator<Item = (N, V)>) -> Bytes {
    let mut head: Vec<u8> = one_line(start).chain(*b"\r\n").collect();
    for (name, value) in headers {
        write_header(&mut head, name.as_ref(), value.as_ref());
    }
    head.extend_from_slice(b"\r\n");
    head.into()
}

/// Browsers join repeated headers with line feeds; each becomes a line of its own again.
fn write_header(head: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    for value in value.split(|&byte| byte == b'\n') {
        for (part, end) in [(name, b": "), (value, b"\r\n")] {
            match memchr::memchr2(b'\r', b'\n', part) {
                None => head.extend_from_slice(part),
                Some(_) => head.extend(one_line(part)),
            }
            head.extend_from_slice(end);
        }
    }
}

fn one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().filter(|byte| !b"\r\n".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_lines_as_they_were() {
        let head = Bytes::from_static(b"GET http://h/a?x=1 HTTP/1.0\r\nx-ODD:\xe9\r\nsid: 1\r\nGone: 2\r\n\r\n");
        let mut http = Http { method: "GET".into(), url: "http://h/a?x=1".into(), head, ..Http::default() };
        http.replace_header("SID", Some("22"));
        http.replace_header("gone", None);
        http.set_url(http.url.clone());
        assert_eq!(http.head, &b"GET /a?x=1 HTTP/1.0\r\nx-ODD:\xe9\r\nsid: 22\r\n\r\n"[..]);
        assert_eq!((http.path(), http.parameter("x"), http.header("Sid")), ("/a", Some("1"), Some("22")));
    }

    #[test]
    fn a_value_cannot_add_a_header_of_another_name() {
        let http = Http::response(200, "OK", [("Set-Cookie", "a\r\nEvil: b")]);
        assert_eq!(http.all("set-cookie").collect::<Vec<_>>(), ["a", "Evil: b"]);
    }
}
