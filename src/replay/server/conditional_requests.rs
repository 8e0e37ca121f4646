//! Applies a live request's ranges, validators and accepted content codings to a recorded response.
//!
//! RFC 9110 has the rules, in sections 12.5.3, 13 and 14.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use super::reply::Reply;
use crate::{
    decode::layers::{LayerTrace, compression},
    model::HttpHead,
};

/// The headers that make a request conditional, or ask for a part of the body.
pub(super) const CONDITION_HEADERS: [&str; 6] =
    ["range", "if-range", "if-none-match", "if-modified-since", "if-match", "if-unmodified-since"];

/// The values that a `GET` or `HEAD` request has for [`CONDITION_HEADERS`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Conditions(Vec<(&'static str, Vec<u8>)>);

impl Conditions {
    pub(super) fn of(request: &HttpHead) -> Self {
        let mut values = Vec::new();
        if is_get_or_head(request) {
            for name in CONDITION_HEADERS {
                values.extend(request.raw_header_values(name).map(|value| (name, value.to_vec())));
            }
        }
        Self(values)
    }

    /// Whether there are any conditions, and `other` has the same ones.
    pub(super) fn are_repeated_by(&self, other: &Self) -> bool {
        !self.0.is_empty() && self == other
    }
}

pub(super) fn is_get_or_head(request: &HttpHead) -> bool {
    matches!(request.method.as_str(), "GET" | "HEAD")
}

/// Whether a recorded response holds only for the range or the validators of its request.
pub(super) fn is_conditional(request: &HttpHead, response: &HttpHead) -> bool {
    match response.status {
        Some(206 | 304) => is_get_or_head(request),
        Some(412 | 416) => !Conditions::of(request).0.is_empty(),
        _ => false,
    }
}

/// Whether a recorded 206 holds all the bytes that `live` asks for.
pub(super) fn covers_range(response: &HttpHead, live: &HttpHead) -> bool {
    let Some((held, total)) = content_range(response) else { return false };
    match requested_bytes(live, response, total) {
        RequestedBytes::All => held == (0..total),
        RequestedBytes::Part(part) => held.start <= part.start && part.end <= held.end,
        RequestedBytes::Unsatisfiable => true,
    }
}

/// Turns the recorded answer to `recorded` into what its server would have answered to `live`.
pub(super) fn adapt_reply(reply: &mut Reply, recorded: &HttpHead, live: &HttpHead) -> Result<()> {
    remove_unaccepted_coding(reply, recorded, live)?;
    let is_same_request = Conditions::of(recorded).are_repeated_by(&Conditions::of(live));
    if is_same_request || !is_get_or_head(live) || !matches!(reply.status(), 200 | 206) || reply.is_truncated {
        return Ok(());
    }
    if let Some(status) = failed_precondition(live, &reply.head) {
        send_no_body(reply, status);
        return Ok(());
    }

    let length = reply.body.len() as u64;
    let (held, total) = content_range(&reply.head).unwrap_or((0..length, length));
    ensure!(held.end - held.start == length, "the recorded body is not as long as its Content-Range says");
    match requested_bytes(live, &reply.head, total) {
        RequestedBytes::All if reply.status() == 200 => {}
        RequestedBytes::All => {
            reply.set_status(200);
            reply.head.replace_header("Content-Range", None);
        }
        RequestedBytes::Part(part) => {
            reply.set_status(206);
            reply.head.set_header("Content-Range", &format!("bytes {}-{}/{total}", part.start, part.end - 1));
            reply.body = reply.body.slice((part.start - held.start) as usize..(part.end - held.start) as usize);
            remove_body_digests(reply);
        }
        RequestedBytes::Unsatisfiable => {
            send_no_body(reply, 416);
            reply.head.set_header("Content-Range", &format!("bytes */{total}"));
        }
    }
    Ok(())
}

fn send_no_body(reply: &mut Reply, status: u16) {
    reply.set_status(status);
    reply.body.clear();
    for name in ["Content-Length", "Content-Range", "Content-Encoding", "Content-Type"] {
        reply.head.replace_header(name, None);
    }
    remove_body_digests(reply);
}

fn remove_body_digests(reply: &mut Reply) {
    for name in ["Content-MD5", "Content-Digest"] {
        reply.head.replace_header(name, None);
    }
}

/// Decompresses a reply whose coding the recorded client accepted and the live one does not. A server that compressed
/// for a client which had not asked does so for every client, so that coding stays.
fn remove_unaccepted_coding(reply: &mut Reply, recorded: &HttpHead, live: &HttpHead) -> Result<()> {
    let is_unwanted = |coding: &str| accepts(recorded, coding) && !accepts(live, coding);
    let is_compressed_unwanted = reply.head.header_list_items("content-encoding").any(|coding| {
        is_unwanted(coding) && ["gzip", "deflate", "br", "zstd"].contains(&coding.to_ascii_lowercase().as_str())
    });
    if reply.body.is_empty() || !is_compressed_unwanted {
        return Ok(());
    }
    let problem = "the recorded body is compressed in a way that this client does not accept";
    ensure!(reply.status() != 206, "{problem}, and is only a part");
    reply.body = compression::decode_content(&reply.head, &reply.body, &mut LayerTrace::default()).context(problem)?;
    reply.head.replace_header("Content-Encoding", None);
    remove_body_digests(reply);
    Ok(())
}

/// Whether a request accepts a content coding. As servers do, this assumes that a client which names none reads none.
fn accepts(request: &HttpHead, coding: &str) -> bool {
    let mut accepts_any = false;
    for item in request.header_list_items("accept-encoding") {
        let (name, weight) = item.split_once(';').unwrap_or((item, ""));
        let is_refused = weight.split_once('=').is_some_and(|(_, number)| number.trim().parse() == Ok(0.0));
        if name.trim().eq_ignore_ascii_case(coding) {
            return !is_refused;
        }
        accepts_any |= name.trim() == "*" && !is_refused;
    }
    accepts_any
}

/// Returns the status, 304 or 412, that a request's validators call for, or `None` if it gets the body.
fn failed_precondition(request: &HttpHead, response: &HttpHead) -> Option<u16> {
    let etag = response.raw_header_values("etag").next();
    let modified = parse_date_header(response, "last-modified");
    let is_modified_since = |header: &str| Some(modified? > parse_date_header(request, header)?);

    if request.raw_header_values("if-match").next().is_some() {
        if !listed_tags(request, "if-match").any(|tag| tag == b"*" || (Some(tag) == etag && !is_weak(tag))) {
            return Some(412);
        }
    } else if is_modified_since("if-unmodified-since") == Some(true) {
        return Some(412);
    }

    let is_cached = if request.raw_header_values("if-none-match").next().is_some() {
        listed_tags(request, "if-none-match")
            .any(|tag| tag == b"*" || Some(strip_weak_prefix(tag)) == etag.map(strip_weak_prefix))
    } else {
        is_modified_since("if-modified-since") == Some(false)
    };
    is_cached.then_some(304)
}

/// Returns the entity tags in a header. Each value is also returned whole, since one tag may have a comma in it.
fn listed_tags<'a>(request: &'a HttpHead, header: &str) -> impl Iterator<Item = &'a [u8]> {
    request
        .raw_header_values(header)
        .flat_map(|list| list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).chain([list]))
}

fn is_weak(tag: &[u8]) -> bool {
    tag.starts_with(b"W/")
}

/// Returns an entity tag without the `W/` that marks it as weak.
fn strip_weak_prefix(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}

fn parse_date_header(head: &HttpHead, header: &str) -> Option<Timestamp> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(head.header(header)?).ok()
}

/// The part of a resource that a request asks for.
#[derive(Debug, PartialEq)]
enum RequestedBytes {
    All,
    Part(Range<u64>),
    Unsatisfiable,
}

/// Returns which bytes a request asks for, of the `total` bytes of the resource that `response` describes.
fn requested_bytes(request: &HttpHead, response: &HttpHead, total: u64) -> RequestedBytes {
    if let Some(validator) = request.raw_header_values("if-range").next() {
        let mut current = response.raw_header_values("etag").chain(response.raw_header_values("last-modified"));
        if is_weak(validator) || !current.any(|value| value == validator) {
            return RequestedBytes::All;
        }
    }
    let takes_ranges = request.method == "GET" && response.header("accept-ranges") != Some("none");
    match request.header("range") {
        Some(range) if takes_ranges => parse_range(range, total).unwrap_or(RequestedBytes::All),
        _ => RequestedBytes::All,
    }
}

/// Parses a `Range` header. Returns `None` if it is malformed or has several parts, both of which a server may ignore.
fn parse_range(header: &str, total: u64) -> Option<RequestedBytes> {
    let (unit, range) = header.split_once('=')?;
    let (first, last) = range.trim().split_once('-')?;
    if !unit.trim().eq_ignore_ascii_case("bytes") {
        return None;
    }
    let part = if first.is_empty() {
        total.saturating_sub(last.parse().ok()?)..total
    } else if last.is_empty() {
        first.parse().ok()?..total
    } else {
        let first: u64 = first.parse().ok()?;
        let last = last.parse().ok().filter(|&last: &u64| last >= first)?;
        first..last.saturating_add(1).min(total)
    };
    Some(if part.is_empty() { RequestedBytes::Unsatisfiable } else { RequestedBytes::Part(part) })
}

/// Returns the range of bytes that a 206 response holds, and the length of the whole resource.
fn content_range(response: &HttpHead) -> Option<(Range<u64>, u64)> {
    let header = response.header("content-range").filter(|_| response.status == Some(206))?;
    let (range, total) = header.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let held = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    let total = total.parse().ok()?;
    (!held.is_empty() && held.end <= total).then_some((held, total))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_ranges_of_rfc_9110_select_its_bytes() {
        for (header, wanted) in [
            ("bytes=0-499", Some(RequestedBytes::Part(0..500))),
            ("bytes=-500", Some(RequestedBytes::Part(9500..10_000))),
            ("Bytes=9500-", Some(RequestedBytes::Part(9500..10_000))),
            ("bytes=9500-20000", Some(RequestedBytes::Part(9500..10_000))),
            ("bytes=-20000", Some(RequestedBytes::Part(0..10_000))),
            ("bytes=10000-", Some(RequestedBytes::Unsatisfiable)),
            ("bytes=-0", Some(RequestedBytes::Unsatisfiable)),
            ("bytes=0-0,-1", None),
            ("bytes=5-4", None),
            ("items=0-1", None),
        ] {
            assert_eq!(parse_range(header, 10_000), wanted, "{header}");
        }
    }

    #[test]
    fn validators_are_judged_in_the_order_of_rfc_9110() {
        let modified = "Sat, 29 Oct 1994 19:43:31 GMT";
        let earlier = "Fri, 28 Oct 1994 19:43:31 GMT";
        let response = HttpHead::response(200, "OK", [("ETag", "\"v2\""), ("Last-Modified", modified)]);
        let cases: [(&[_], _); 9] = [
            (&[("If-None-Match", "\"v1\", W/\"v2\"")], Some(304)),
            (&[("If-None-Match", "*")], Some(304)),
            (&[("If-None-Match", "\"v1\""), ("If-Modified-Since", modified)], None),
            (&[("If-Modified-Since", modified)], Some(304)),
            (&[("If-Modified-Since", earlier)], None),
            (&[("If-Modified-Since", "yesterday")], None),
            (&[("If-Match", "W/\"v2\"")], Some(412)),
            (&[("If-Match", "\"v2\""), ("If-Unmodified-Since", earlier)], None),
            (&[("If-Unmodified-Since", earlier)], Some(412)),
        ];
        for (headers, status) in cases {
            let request = HttpHead::request("GET", "http://h/", headers.iter().copied());
            assert_eq!(failed_precondition(&request, &response), status, "{headers:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_part_that_is_served_has_the_bytes_that_it_says(
            first in 0..10_usize,
            length in 1..10_usize,
            range in "bytes=[0-9]{0,2}-[0-9]{0,2}",
        ) {
            let resource: Vec<u8> = (0..20).collect();
            let held = format!("bytes {first}-{}/20", first + length - 1);
            let response = HttpHead::response(206, "", [("Content-Range", held)]);
            let live = HttpHead::request("GET", "http://h/", [("Range", range)]);
            if covers_range(&response, &live) {
                let mut reply = Reply::new(&response, resource[first..first + length].to_vec().into());
                adapt_reply(&mut reply, &HttpHead::default(), &live).unwrap();
                let (part, _) = content_range(&reply.head).unwrap_or_default();
                prop_assert_eq!(&reply.body[..], &resource[part.start as usize..part.end as usize]);
            }
        }
    }
}
