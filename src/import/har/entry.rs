//! One entry. Any field but the URL may be missing, null or of another type than the specification says.

use super::{
    body,
    fields::{bytes, field, pairs, text},
};
use crate::{
    decode::layers::from_base64,
    import::{exchange, feed::Item},
    model::{ConnectionId, HttpHead, Json, JsonRef, Opcode, Time},
    wire::{BodyEnd, WebSocketMessage},
};

#[derive(Default)]
pub(super) struct Entry(Vec<(&'static str, Json)>);

impl Entry {
    pub(super) fn set(&mut self, key: &str, value: Json) {
        let wanted = ["startedDateTime", "time", "timings", "request", "response"];
        self.0.extend(wanted.into_iter().find(|&wanted| wanted == key).map(|key| (key, value)));
    }

    fn get(&self, key: &str) -> JsonRef<'_> {
        self.0.iter().find(|(found, _)| *found == key).map_or(JsonRef::NULL, |(_, value)| value.node())
    }

    pub(super) fn started(&self) -> Option<Time> {
        let text = self.get("startedDateTime").as_str()?;
        text.parse().or_else(|_| format!("{text}Z").parse()).ok()
    }

    /// When the response began. It is no more precise than `started`, and so never after the next request.
    pub(super) fn answered(&self, started: Time, starts_connected: bool) -> Time {
        let millis = |value: JsonRef| value.scalar_text()?.parse::<f64>().ok().filter(|&millis| millis > 0.0);
        let phase = |name| millis(field(self.get("timings"), name)).unwrap_or_default();
        let waited = phase("send") + phase("wait");
        let took = match millis(self.get("time")) {
            Some(total) if !starts_connected => (total - phase("receive")).max(0.0),
            _ => waited,
        };
        started.with_nanos(started.nanos().saturating_add((took * 1e6).round() as i64))
    }

    pub(super) fn request(&self, conn: ConnectionId, time: Time) -> Result<Vec<Item>, String> {
        let request = self.get("request");
        let mut url = bytes(field(request, "url")).ok_or("it has no request with a URL")?;
        // As a socket's handshake is known on the wire.
        if url.starts_with(b"ws://") || url.starts_with(b"wss://") {
            url.splice(..2, *b"http");
        }
        let head =
            HttpHead::request_from_bytes(&text(request, "method").unwrap_or("GET".into()), &url, headers(request));
        // HTTP Toolkit saves a request body that is not text in `_content`.
        let content = request.get("_content").filter(|content| content.get("text").is_some());
        let (body, ending) = body::read(request, content.unwrap_or(field(request, "postData")), &head);
        Ok(exchange::http(conn, time, head, body, ending))
    }

    /// Or the failure that came in its place.
    pub(super) fn response(&self, conn: ConnectionId, time: Time) -> Vec<Item> {
        let (request, response) = (self.get("request"), self.get("response"));
        let status = field(response, "status").as_integer().and_then(|status| u16::try_from(status).ok());
        let Some(status) = status.filter(|&status| status > 0) else {
            let url = text(request, "url").unwrap_or_default();
            return Vec::from_iter(text(response, "_error").map(|why| exchange::failure(conn, time, &url, &why)));
        };
        let head = HttpHead::response(status, &text(response, "statusText").unwrap_or_default(), headers(response));
        let (body, ending) = body::read(response, field(response, "content"), &head);
        let has_none = matches!(status, 101 | 204 | 304) || text(request, "method").as_deref() == Some("HEAD");
        exchange::http(conn, time, head, body, if has_none { BodyEnd::Whole } else { ending })
    }
}

/// One of `_webSocketMessages`: its time, whether the client sent it, and itself.
pub(super) fn message(message: JsonRef) -> Result<(Option<Time>, bool, WebSocketMessage), String> {
    let from_client = match text(message, "type").unwrap_or_default().to_ascii_lowercase().as_str() {
        "send" => true,
        "receive" => false,
        _ => return Err("its type is neither send nor receive".into()),
    };
    let data = bytes(field(message, "data")).unwrap_or_default();
    let opcode = exchange::opcode(field(message, "opcode").as_integer().unwrap_or(1)).ok_or("its opcode is unknown")?;
    let payload = match (opcode, from_base64(&data)) {
        (Opcode::Text, _) => data,
        (_, Ok(payload)) => payload,
        (Opcode::Binary, Err(_)) => return Err("its data is not base64".into()),
        (_, Err(_)) => data,
    };
    let time =
        field(message, "time").scalar_text().and_then(|time| exchange::time_of(&time).or_else(|| time.parse().ok()));
    Ok((time, from_client, WebSocketMessage::new(opcode, payload)))
}

fn headers(message: JsonRef<'_>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    pairs(field(message, "headers"))
}
