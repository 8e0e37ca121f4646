//! Writes the `request` and `response` members of a HAR entry.

use std::borrow::Cow;

use bytes::Bytes;

use super::json_buffer::JsonBuffer;
use crate::{
    decode::layers::{LayerTrace, compression, plain},
    export::large_payload::LargePayload,
    model::{Authority, HttpHead, Kind, Layer, Note, Record, Transport, Undecoded, text::escape_non_utf8},
};

const NO_HEADERS: [(&str, &str); 0] = [];

/// A message's body as HAR holds it.
struct HarBody {
    /// The body without its `Content-Encoding`. It is empty if there is a large payload.
    content: Bytes,
    large_payload: Option<Box<LargePayload>>,
}

impl HarBody {
    /// The value of `bodySize`: the size as it was sent, or that of the content if the wire bytes are gone.
    fn wire_size(&self, record: &Record) -> u64 {
        let is_as_sent =
            self.large_payload.is_some() || (record.transport == Transport::Http && !self.content.is_empty());
        if is_as_sent { record.size } else { self.content.len() as u64 }
    }

    /// Writes the members that `postData` and `content` have in common, and closes that object.
    fn write(self, json: &mut JsonBuffer, head: &HttpHead) {
        json.raw(r#""mimeType":"#).value(head.header("content-type").unwrap_or_default());
        if self.large_payload.is_none()
            && let Ok(text) = str::from_utf8(&self.content)
            && memchr::memchr(0, &self.content).is_none()
        {
            json.raw(r#","text":"#).string(text);
        } else {
            json.raw(r#","encoding":"base64","text":"#).base64(&self.content, self.large_payload);
        }
        json.raw("}");
    }
}

/// Writes an entry's `request`. If the request was not recorded, `record` is the response, which may know its method
/// and URL.
pub(super) fn write_request(json: &mut JsonBuffer, record: &Record, large_payload: Option<Box<LargePayload>>) {
    let Some(recorded) = &record.http else { return };
    let method = if recorded.method.is_empty() { "GET" } else { &recorded.method };
    let url = if recorded.url.contains("://") {
        recorded.url.replace(char::is_whitespace, "%20")
    } else {
        origin(record) + "/"
    };
    let is_request = record.kind == Kind::Request;
    let head = if is_request { recorded } else { &HttpHead::request(method, &url, NO_HEADERS) };
    let content = if is_request { decoded_content(record, recorded) } else { Bytes::new() };
    let body = HarBody { content, large_payload };

    json.raw(r#","request":{"method":"#).value(method).member("url", &url);
    let cookies = head.header_values("cookie").flat_map(|header| header.split(';'));
    write_head(json, head, cookies, body.wire_size(record));
    json.pairs("queryString", query_pairs(&url));
    if is_request {
        write_loss(json, record);
    }
    if !body.content.is_empty() || body.large_payload.is_some() {
        body.write(json.raw(r#","postData":{"#), head);
    }
    json.raw("}");
}

/// Writes an entry's `response`. A request that was never answered gets the status 0, as browsers give it.
pub(super) fn write_response(json: &mut JsonBuffer, record: Option<&Record>, large_payload: Option<Box<LargePayload>>) {
    let no_record = Record::default();
    let no_head = HttpHead::default();
    let record = record.unwrap_or(&no_record);
    let head = record.http.as_ref().unwrap_or(&no_head);
    let body = HarBody { content: decoded_content(record, head), large_payload };
    let status_line = escape_non_utf8(head.start_line());

    json.raw(r#","response":{"status":"#).value(&head.status.unwrap_or(0));
    json.member("statusText", status_line.splitn(3, ' ').nth(2).unwrap_or_default());
    let cookies = head.header_values("set-cookie").filter_map(|header| header.split(';').next());
    write_head(json, head, cookies, body.wire_size(record));
    json.member("redirectURL", head.header("location").unwrap_or_default());
    write_loss(json, record);

    let content_size = if body.large_payload.is_some() { record.size } else { body.content.len() as u64 };
    body.write(json.raw(r#","content":{"size":"#).value(&content_size).raw(","), head);
    json.raw("}");
}

/// The start of a URL for a record that has none of its own.
pub(super) fn origin(record: &Record) -> String {
    let host = if record.host.is_empty() { "unknown.invalid" } else { &record.host };
    format!("http://{}", Authority::new(host, None))
}

/// Writes the members that a request and a response have in common. Each of `cookies` is `name=value`.
fn write_head<'a>(json: &mut JsonBuffer, head: &'a HttpHead, cookies: impl Iterator<Item = &'a str>, body_size: u64) {
    let start_line = escape_non_utf8(head.start_line());
    let version = start_line.split(' ').find(|word| word.starts_with("HTTP/")).unwrap_or("HTTP/1.1");
    let version = if head.is_http2() { "HTTP/2.0" } else { version };
    let cookies =
        cookies.filter_map(|pair| pair.trim().split_once('=')).map(|(name, value)| (name.into(), value.into()));
    json.member("httpVersion", version).pairs("cookies", cookies).pairs("headers", head.headers());
    if !head.trailers.is_empty() {
        json.pairs("_trailers", head.trailers());
    }
    json.raw(r#","headersSize":-1"#).member("bodySize", &body_size);
}

/// Marks a body that is missing or cut short, which HAR has no field for, so that `import` does not take it for whole.
fn write_loss(json: &mut JsonBuffer, record: &Record) {
    if let Some(left_out @ Undecoded::LeftOut(_)) = &record.undecoded {
        json.member("_payloadMissing", &left_out.to_string());
        return;
    }
    let Some(loss) = record.notes.iter().find(|note| note.is_loss()) else { return };
    match loss {
        Note::PayloadMissing(why) => json.member("_payloadMissing", why),
        Note::CutShort(why) => json.member("_cutShort", why),
        unfinished => json.member("_cutShort", &unfinished.to_string()),
    };
}

/// Returns a body without its `Content-Encoding`. If the wire bytes are gone, it encodes the decoded body instead.
fn decoded_content(record: &Record, head: &HttpHead) -> Bytes {
    if record.transport == Transport::Http {
        let decoded = compression::decode_content(head, &record.raw, &mut LayerTrace::default());
        return decoded.unwrap_or_else(|_| record.raw.clone());
    }
    let Some(body) = record.body.json() else { return Bytes::new() };
    let is_form = head.header("content-type").is_some_and(|media_type| media_type.contains("form-urlencoded"));
    let layers: &[Layer] = if is_form { &[Layer::Form] } else { &[] };
    plain::encode(body, layers).map_or_else(|_| body.as_bytes().clone(), Bytes::from)
}

/// Returns the names and values of a URL's query, percent-decoded. One that is not UTF-8 stays encoded.
fn query_pairs(url: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let decode = |encoded: &str| -> Cow<'static, str> {
        let with_spaces = encoded.replace('+', " ");
        let decoded = percent_encoding::percent_decode_str(&with_spaces).decode_utf8();
        decoded.map_or_else(|_| encoded.to_owned(), Cow::into_owned).into()
    };
    let without_fragment = url.split_once('#').map_or(url, |(before, _)| before);
    let query = without_fragment.split_once('?').map_or("", |(_, query)| query);
    query.split('&').filter(|pair| !pair.is_empty()).map(move |pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decode(name), decode(value))
    })
}
