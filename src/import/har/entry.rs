//! Converts one entry of a HAR file to feed items.
//!
//! Any field except the URL may be missing, null or of another type than the specification says.

use super::{
    fields::{field, name_value_pairs, string_bytes, text_field},
    recover_body_bytes,
};
use crate::{
    decode::layers::from_base64,
    import::{message_to_feed, traffic_event_feed::FeedItem},
    model::{ConnectionId, Dir, HttpHead, Json, JsonRef, Opcode, Time},
    wire::{BodyEnd, WebSocketMessage},
};

/// The fields of an entry that are used. Others are dropped as they are read.
pub(super) const USED_FIELDS: &[&str] = &["startedDateTime", "time", "timings", "request", "response"];

/// Which moment a HAR file's writer gives as an entry's `startedDateTime`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartTimeMeaning {
    /// The moment before connecting, as the specification says.
    Queued,
    /// The moment of the request, whatever the timings say about connecting. mitmproxy does this.
    RequestSent,
}

/// One request and its response in a HAR file.
#[derive(Default)]
pub(super) struct HarEntry {
    fields: Vec<(&'static str, Json)>,
}

impl HarEntry {
    pub(super) fn set_field(&mut self, key: &'static str, value: Json) {
        self.fields.push((key, value));
    }

    /// Returns a field of the entry, or null if it is missing.
    pub(super) fn get(&self, key: &str) -> JsonRef<'_> {
        match self.fields.iter().find(|(found, _)| *found == key) {
            Some((_, value)) => value.node(),
            None => JsonRef::NULL,
        }
    }

    /// Parses `startedDateTime`. A time without a zone is taken as UTC.
    pub(super) fn start_time(&self) -> Option<Time> {
        let text = self.get("startedDateTime").as_str()?;
        text.parse().or_else(|_| format!("{text}Z").parse()).ok()
    }

    /// Returns when the response began. That is no more precise than `start_time`, and so never after the next request.
    pub(super) fn response_time(&self, start_time: Time, meaning: StartTimeMeaning) -> Time {
        let phase_millis = |name| positive_number(field(self.get("timings"), name)).unwrap_or_default();
        let millis = match positive_number(self.get("time")) {
            Some(total) if meaning == StartTimeMeaning::Queued => (total - phase_millis("receive")).max(0.0),
            _ => phase_millis("send") + phase_millis("wait"),
        };
        start_time.with_nanos(start_time.nanos().saturating_add((millis * 1e6).round() as i64))
    }

    /// Returns the items of the request, or why there is none.
    pub(super) fn request_items(&self, conn: ConnectionId, time: Time) -> Result<Vec<FeedItem>, String> {
        let request = self.get("request");
        let mut url = string_bytes(field(request, "url")).ok_or("it has no request with a URL")?;
        // On the wire, a WebSocket's handshake is an HTTP request.
        if url.starts_with(b"ws://") || url.starts_with(b"wss://") {
            url.splice(..2, *b"http");
        }
        let method = text_field(request, "method").unwrap_or("GET".into());
        let head = HttpHead::request_from_bytes(&method, &url, headers(request)).with_version(&version(request));

        // HTTP Toolkit saves a request body that is not text in `_content`.
        let content = match request.get("_content") {
            Some(content) if content.get("text").is_some() => content,
            _ => field(request, "postData"),
        };
        let (body, end) = recover_body_bytes::recover(request, content, &head);
        Ok(message_to_feed::http_message(conn, time, head, body, with_trailers(end, request)))
    }

    /// Returns the items of the response, or of the failure that came in its place. There may be neither.
    pub(super) fn response_items(&self, conn: ConnectionId, time: Time) -> Vec<FeedItem> {
        let request = self.get("request");
        let response = self.get("response");
        let Some(Ok(status @ 1..)) = field(response, "status").as_integer().map(u16::try_from) else {
            let Some(why) = text_field(response, "_error") else { return Vec::new() };
            let url = text_field(request, "url").unwrap_or_default();
            return vec![message_to_feed::connection_failure(conn, time, &url, &why)];
        };

        let reason = text_field(response, "statusText").unwrap_or_default();
        let head = HttpHead::response(status, &reason, headers(response)).with_version(&version(response));
        let (body, mut end) = recover_body_bytes::recover(response, field(response, "content"), &head);
        // These responses never have a body, whatever length they state.
        if matches!(status, 101 | 204 | 304) || text_field(request, "method").as_deref() == Some("HEAD") {
            end = BodyEnd::Whole;
        }
        message_to_feed::http_message(conn, time, head, body, with_trailers(end, response))
    }
}

/// One item of an entry's `_webSocketMessages`.
pub(super) struct SavedWebSocketMessage {
    pub(super) time: Option<Time>,
    pub(super) dir: Dir,
    pub(super) message: WebSocketMessage,
}

/// Parses one item of `_webSocketMessages`, or returns what is wrong with it.
pub(super) fn parse_websocket_message(saved: JsonRef) -> Result<SavedWebSocketMessage, String> {
    let dir = match text_field(saved, "type").unwrap_or_default().to_ascii_lowercase().as_str() {
        "send" => Dir::Up,
        "receive" => Dir::Down,
        _ => return Err("its type is neither send nor receive".into()),
    };
    let opcode = match field(saved, "opcode").as_integer() {
        Some(number) => message_to_feed::opcode_from_number(number).ok_or("its opcode is unknown")?,
        None => Opcode::Text,
    };

    let mut payload = string_bytes(field(saved, "data")).unwrap_or_default();
    if opcode != Opcode::Text {
        match from_base64(&payload) {
            Ok(decoded) => payload = decoded,
            Err(_) if opcode == Opcode::Binary => return Err("its data is not base64".into()),
            // A control frame may be saved as plain text.
            Err(_) => {}
        }
    }

    let time = field(saved, "time").scalar_text();
    let time = time.and_then(|time| message_to_feed::parse_unix_time(&time).or_else(|| time.parse().ok()));
    Ok(SavedWebSocketMessage { time, dir, message: WebSocketMessage::new(opcode, payload) })
}

/// Parses a number of milliseconds. HAR gives -1 for one that is unknown.
fn positive_number(value: JsonRef) -> Option<f64> {
    let number: f64 = value.scalar_text()?.parse().ok()?;
    if number > 0.0 { Some(number) } else { None }
}

fn version(message: JsonRef) -> String {
    text_field(message, "httpVersion").unwrap_or_default()
}

/// Adds to the ending of a whole body the message's `_trailers`, which HTTP Toolkit writes too.
fn with_trailers(end: BodyEnd, message: JsonRef) -> BodyEnd {
    let trailers = HttpHead::header_lines(name_value_pairs(field(message, "_trailers")));
    if end == BodyEnd::Whole && !trailers.is_empty() { BodyEnd::Trailers(trailers) } else { end }
}

fn headers(message: JsonRef<'_>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    name_value_pairs(field(message, "headers"))
}
