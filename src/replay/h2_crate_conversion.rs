//! Converts between recorded heads and those of the `h2` crate, and reads bodies from its streams.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::{RecvStream, SendStream};
use hyper::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, request, response};

use super::http1_connection::{ReceivedBody, is_replayed_header};
use crate::{
    model::{HttpHead, limits},
    wire::{BodyEnd, Event},
};

/// How much a peer may send on a connection, and on each stream, before it must wait for it to be read.
pub(super) const WINDOW_BYTES: u32 = 4 << 20;

/// Whether a request asks to go on in HTTP/2 without TLS.
pub(super) fn asks_for_upgrade(request: &HttpHead) -> bool {
    request.header_list_items("upgrade").any(|protocol| protocol.eq_ignore_ascii_case("h2c"))
}

/// Returns a request to send. Its `:authority` is that of its URL.
pub(super) fn request_to_send(head: &HttpHead) -> Result<Request<()>> {
    let url = head.url.replace(' ', "%20");
    let request = Request::builder().method(head.method.as_str()).uri(url).body(());
    let mut request = request.context("its method or its URL cannot be sent in HTTP/2")?;
    *request.headers_mut() = header_map(head.raw_headers());
    request.headers_mut().remove("host");
    // This is the one value of `TE` that HTTP/2 allows, and gRPC servers require it.
    if head.header_list_items("te").any(|coding| coding.eq_ignore_ascii_case("trailers")) {
        request.headers_mut().insert("te", HeaderValue::from_static("trailers"));
    }
    Ok(request)
}

pub(super) fn response_to_send(head: &HttpHead) -> Result<Response<()>> {
    let mut response = Response::builder().status(head.status.unwrap_or(200)).body(())?;
    *response.headers_mut() = header_map(head.raw_headers());
    Ok(response)
}

pub(super) fn trailers_to_send(lines: &[u8]) -> HeaderMap {
    header_map(HttpHead::split_header_lines(lines))
}

/// Returns the headers that HTTP/2 can carry.
fn header_map<'a>(headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in headers.filter(|(name, _)| is_replayed_header(name)) {
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), HeaderValue::from_bytes(value)) {
            let _ = map.try_append(name, value);
        }
    }
    map
}

pub(super) fn received_request(parts: &request::Parts) -> HttpHead {
    let host = parts.headers.get("host").and_then(|host| host.to_str().ok());
    let authority = parts.uri.authority().map(|authority| authority.as_str()).or(host).unwrap_or("localhost");
    let scheme = parts.uri.scheme_str().unwrap_or("http");
    let target = parts.uri.path_and_query().map_or("/", |target| target.as_str());
    HttpHead::request(parts.method.as_str(), &format!("{scheme}://{authority}{target}"), &parts.headers).into_http2()
}

pub(super) fn received_response(parts: &response::Parts) -> HttpHead {
    HttpHead::response(parts.status.as_u16(), "", &parts.headers).into_http2()
}

/// Returns the next piece of a body, or how it ended.
pub(super) async fn next_body_event(body: &mut RecvStream) -> Event {
    let end = match body.data().await {
        Some(Ok(piece)) => {
            let _ = body.flow_control().release_capacity(piece.len());
            return Event::Body(piece);
        }
        Some(Err(error)) => Err(error),
        None => body.trailers().await,
    };
    Event::End(match end {
        Ok(Some(trailers)) => BodyEnd::Trailers(HttpHead::header_lines(&trailers)),
        Ok(None) => BodyEnd::Whole,
        Err(error) => BodyEnd::Cut(error.to_string()),
    })
}

/// Reads a body to its end, or to the limit on a message.
pub(super) async fn read_body(stream: &mut RecvStream) -> Result<ReceivedBody> {
    let mut body = Vec::new();
    while body.len() <= limits::MAX_MESSAGE_BYTES {
        match next_body_event(stream).await {
            Event::Body(piece) => body.extend_from_slice(&piece),
            Event::End(BodyEnd::Cut(why)) => anyhow::bail!("its body was cut short: {why}"),
            _ => return Ok(ReceivedBody::Whole(body.into())),
        }
    }
    Ok(ReceivedBody::TooLarge(Bytes::from(body)))
}

/// Waits until the peer ends a stream. To drop it before would reset it, and discard what has not been sent yet.
pub(super) async fn keep_open(mut stream: SendStream<Bytes>) {
    let _ = std::future::poll_fn(|context| stream.poll_reset(context)).await;
}

/// Words the error of a request that got no response.
pub(super) fn describe_error(error: h2::Error) -> anyhow::Error {
    // The answer of an HTTP/1 server reads as a frame that is far too long.
    if error.is_library() && error.reason() == Some(h2::Reason::FRAME_SIZE_ERROR) {
        return anyhow::anyhow!("the server does not speak HTTP/2, as the recorded one did");
    }
    error.into()
}
