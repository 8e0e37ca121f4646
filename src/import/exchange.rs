//! Whole messages, as proxies and browsers save them, turned back into the steps of a connection.

use bytes::Bytes;

use super::feed::{Item, Step};
use crate::{
    model::{Authority, ConnectionId, Dir, HttpHead, Kind, Opcode, Record, Time, text},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// Past this, an entry of a HAR or flow file is left out: it has to be held whole.
pub(super) const LARGEST: usize = 512 << 20;

pub(super) fn too_large() -> String {
    format!("it is larger than the limit of {}", text::format_size(LARGEST as u64))
}

pub(super) fn http(
    conn: ConnectionId,
    time: Time,
    head: HttpHead,
    body: impl Into<Bytes>,
    ending: BodyEnd,
) -> Vec<Item> {
    let (dir, body) = (if head.status.is_some() { Dir::Down } else { Dir::Up }, body.into());
    let events = [Some(Event::Head(head)), (!body.is_empty()).then_some(Event::Body(body)), Some(Event::End(ending))];
    events.into_iter().flatten().map(|event| Item::event(time, conn, dir, event)).collect()
}

pub(super) fn message(conn: ConnectionId, time: Time, from_client: bool, message: WebSocketMessage) -> Item {
    Item::event(time, conn, if from_client { Dir::Up } else { Dir::Down }, Event::Message(message))
}

pub(super) fn failure(conn: ConnectionId, time: Time, url: &str, why: &str) -> Item {
    let (host, name) = (Authority::from_url(url).unwrap_or_default().host, "connection failed".to_owned());
    let record = Record { conn, time, host, notes: vec![why.into()], ..Record::default() };
    Record { dir: Dir::Down, kind: Kind::Error, failure: Some(name.clone()), name, ..record }.into()
}

/// At no time of its own: it follows whatever is scheduled before it.
pub(super) fn close(conn: ConnectionId) -> Item {
    Item { time: Time::new(i64::MIN, 9), conn, step: Step::Close }
}

/// From seconds since 1970, which as a float are good to the microsecond.
pub(super) fn time_of(seconds: &str) -> Option<Time> {
    let micros = (seconds.parse::<f64>().ok()? * 1e6).round() as i64;
    Some(Time::new(micros.checked_mul(1000).filter(|&nanos| nanos > 0)?, 6))
}

/// By its number in a frame.
pub(super) fn opcode(number: i64) -> Option<Opcode> {
    let known = [(1, Opcode::Text), (2, Opcode::Binary), (8, Opcode::Close), (9, Opcode::Ping), (10, Opcode::Pong)];
    known.into_iter().find(|&(known, _)| known == number).map(|(_, opcode)| opcode)
}
