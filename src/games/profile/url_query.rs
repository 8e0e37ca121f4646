//! Reads and replaces the parts of a request's query: one parameter, or a payload that takes up the query.

use std::{borrow::Cow, ops::Range};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::{
    decode::layers::Chain,
    model::{HttpHead, Json, JsonRef, Layer, Record},
};

/// The keys of the body of a request that has a payload in its query and another in its HTTP body.
pub(super) const QUERY_KEY: &str = "query";
pub(super) const BODY_KEY: &str = "body";

/// The bytes that cannot stand in a query at all.
const NEVER_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'&');

/// The bytes that a sender who escapes base64 also escapes.
const RESERVED: &AsciiSet = &NEVER_IN_QUERY.add(b'+').add(b'/').add(b'=');

/// Returns a request's path as it was sent.
pub(super) fn path(request: &HttpHead) -> &[u8] {
    let target = request.raw_target();
    &target[..memchr::memchr(b'?', target).unwrap_or(target.len())]
}

/// Returns a request's query as it was sent, without its `?`.
fn query(request: &HttpHead) -> &[u8] {
    request.raw_target().get(path(request).len() + 1..).unwrap_or_default()
}

/// Returns the value of a parameter, percent-decoded.
pub(super) fn parameter<'a>(request: &'a HttpHead, name: &str) -> Option<Cow<'a, [u8]>> {
    let query = query(request);
    Some(percent_decode(&query[parameter_range(query, name)?]).into())
}

/// Gives a parameter a new value, if the request has that parameter.
pub(super) fn replace_parameter(request: &mut HttpHead, name: &str, value: &[u8]) {
    let Some((before, query)) = request.url.split_once('?') else { return };
    let Some(range) = parameter_range(query.as_bytes(), name) else { return };
    let url = format!("{before}?{}{}{}", &query[..range.start], percent_encode(value, RESERVED), &query[range.end..]);
    request.set_url(url);
}

fn parameter_range(query: &[u8], name: &str) -> Option<Range<usize>> {
    let mut start = 0;
    for pair in query.split(|&byte| byte == b'&') {
        if pair.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"=")) {
            return Some(start + name.len() + 1..start + pair.len());
        }
        start += pair.len() + 1;
    }
    None
}

/// Whether the payload is the query itself, and not a text within it that ends at the first `&`.
fn is_whole_query(chain: &Chain) -> bool {
    chain.layers().next() == Some(Layer::Form)
}

/// Returns the payload in a request's query. It is empty if there is none.
pub(super) fn payload<'a>(request: &'a HttpHead, chain: &Chain) -> Cow<'a, [u8]> {
    let query = query(request);
    if is_whole_query(chain) {
        return query.into();
    }
    percent_decode(&query[..memchr::memchr(b'&', query).unwrap_or(query.len())]).into()
}

/// Puts a payload in a head's query. It is escaped as the one in `sent` was, and parameters after it stay.
pub(super) fn set_payload(head: &mut HttpHead, chain: &Chain, payload: &[u8], sent: &HttpHead) {
    let (before, old) = head.url.split_once('?').unwrap_or((&head.url, ""));
    let new = if is_whole_query(chain) {
        String::from_utf8_lossy(payload).into_owned()
    } else {
        let sent_query = query(sent);
        let sent_payload = sent_query.split(|&byte| byte == b'&').next().unwrap_or_default();
        let escaped = if sent_payload.iter().any(|byte| b"+/=".contains(byte)) { NEVER_IN_QUERY } else { RESERVED };
        format!("{}{}", percent_encode(payload, escaped), old.find('&').map_or("", |start| &old[start..]))
    };
    let url = if new.is_empty() { before.to_owned() } else { format!("{before}?{new}") };
    head.set_url(url);
}

/// Joins the decoded payloads of a request's query and of its HTTP body into the record's body.
pub(super) fn join_parts(query: Option<Json>, body: Option<Json>) -> Option<Json> {
    match (query, body) {
        (Some(query), Some(body)) => Some(Json::object([(QUERY_KEY, query), (BODY_KEY, body)])),
        (query, body) => query.or(body),
    }
}

/// Returns the parts of `body`, which is or replaces that of `record`: the HTTP body's, and the query's. A part that
/// the record lacks is `null`.
pub(super) fn split_parts<'a>(record: &Record, body: JsonRef<'a>) -> [JsonRef<'a>; 2] {
    if !record.layers.contains(&Layer::Query) {
        return [body, JsonRef::NULL];
    }
    // The layers of an HTTP body come before those of the query.
    if record.layers[0] == Layer::Query {
        return [JsonRef::NULL, body];
    }
    [BODY_KEY, QUERY_KEY].map(|key| body.get(key).unwrap_or(JsonRef::NULL))
}
