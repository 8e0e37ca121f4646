//! Converts whole messages, as proxies and browsers save them, to the feed items of a connection.

use bytes::Bytes;

use super::traffic_event_feed::FeedItem;
use crate::{
    model::{Authority, ConnectionId, Dir, HttpHead, Kind, Opcode, Record, Time, text},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// An entry of a HAR or flow file that is larger than this is left out, because it has to be held in memory whole.
pub(super) const MAX_ENTRY_BYTES: usize = 512 << 20;

/// Returns the reason given for leaving out an entry that is past [`MAX_ENTRY_BYTES`].
pub(super) fn too_large_message() -> String {
    format!("it is larger than the limit of {}", text::format_size(MAX_ENTRY_BYTES as u64))
}

/// Returns the items of one HTTP request or response.
pub(super) fn http_message(
    conn: ConnectionId,
    time: Time,
    head: HttpHead,
    body: Vec<u8>,
    end: BodyEnd,
) -> Vec<FeedItem> {
    let dir = if head.status.is_some() { Dir::Down } else { Dir::Up };
    let mut items = Vec::with_capacity(3);
    items.push(FeedItem::event(time, conn, dir, Event::Head(head)));
    if !body.is_empty() {
        items.push(FeedItem::event(time, conn, dir, Event::Body(Bytes::from(body))));
    }
    items.push(FeedItem::event(time, conn, dir, Event::End(end)));
    items
}

pub(super) fn websocket_message(conn: ConnectionId, time: Time, dir: Dir, message: WebSocketMessage) -> FeedItem {
    FeedItem::event(time, conn, dir, Event::Message(message))
}

/// Returns the error record of a request to `url` that got no response.
pub(super) fn connection_failure(conn: ConnectionId, time: Time, url: &str, why: &str) -> FeedItem {
    let name = "connection failed";
    FeedItem::from(Record {
        conn,
        time,
        dir: Dir::Down,
        kind: Kind::Error,
        host: Authority::from_url(url).unwrap_or_default().host,
        name: name.into(),
        failure: Some(name.into()),
        notes: vec![why.into()],
        ..Record::default()
    })
}

/// Returns an item that closes a connection. It has no time of its own, and follows whatever is scheduled before it.
pub(super) fn untimed_close(conn: ConnectionId) -> FeedItem {
    FeedItem::close(Time::new(i64::MIN, 9), conn)
}

/// Parses a positive number of seconds since 1970. As a float, that is precise to the microsecond.
pub(super) fn parse_unix_time(seconds: &str) -> Option<Time> {
    let micros = (seconds.parse::<f64>().ok()? * 1e6).round() as i64;
    let nanos = micros.checked_mul(1000)?;
    if nanos > 0 { Some(Time::new(nanos, 6)) } else { None }
}

/// Returns the WebSocket opcode that has this number in a frame.
pub(super) fn opcode_from_number(number: i64) -> Option<Opcode> {
    match number {
        1 => Some(Opcode::Text),
        2 => Some(Opcode::Binary),
        8 => Some(Opcode::Close),
        9 => Some(Opcode::Ping),
        10 => Some(Opcode::Pong),
        _ => None,
    }
}
