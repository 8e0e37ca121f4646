//! Bytes to records, through the library alone.

mod charsets;
pub mod http2;
mod rewriting;
pub mod shadowverse;
mod socketio;

use bytes::Bytes;
use serde_json::Value;
use shadowtap::{
    decode::Decoder,
    games,
    model::{ConnectionId, Dir, HttpHead, Opcode, Record, Time},
    wire::{BodyEnd, Event, WebSocketMessage},
};

struct Recording {
    decoder: Decoder,
    records: Vec<Record>,
}

impl Recording {
    fn new() -> Self {
        Self { decoder: Decoder::new(games::builtin()), records: Vec::new() }
    }

    fn event(&mut self, conn: ConnectionId, dir: Dir, event: Event) {
        self.decoder.event(conn, dir, Time::default(), event, &mut self.records);
    }

    fn http(&mut self, conn: ConnectionId, dir: Dir, head: HttpHead, body: &[u8]) {
        for event in [Event::Head(head), Event::Body(Bytes::copy_from_slice(body)), Event::End(BodyEnd::Whole)] {
            self.event(conn, dir, event);
        }
    }

    /// `start` is a method and a path, and `lines` the headers.
    fn request(&mut self, conn: ConnectionId, start: &str, lines: &str, body: &[u8]) {
        let (method, path) = start.split_once(' ').unwrap();
        let headers = lines.lines().filter_map(|line| line.split_once(": "));
        self.http(conn, Dir::Up, HttpHead::request(method, &format!("http://any.test{path}"), headers), body);
    }

    fn response(&mut self, conn: ConnectionId, status: u16, body: &[u8]) {
        self.http(conn, Dir::Down, HttpHead::response(status, "", [("Server", "test")]), body);
    }

    fn upgrade(&mut self, conn: ConnectionId, query: &str, lines: &str) {
        self.request(conn, &format!("GET /socket.io/?transport=websocket&{query}"), lines, b"");
        self.response(conn, 101, b"");
    }

    fn text(&mut self, conn: ConnectionId, dir: Dir, text: &str) {
        self.event(conn, dir, Event::Message(WebSocketMessage::new(Opcode::Text, text.to_owned())));
    }

    fn binary(&mut self, conn: ConnectionId, dir: Dir, bytes: &[u8]) {
        self.event(conn, dir, Event::Message(WebSocketMessage::new(Opcode::Binary, bytes.to_vec())));
    }

    /// Counting back from the newest, which is 0.
    fn back(&self, steps: usize) -> &Record {
        self.records.iter().nth_back(steps).unwrap()
    }

    fn body(&self, steps: usize) -> Value {
        self.back(steps).body_json().value()
    }
}

/// The record of one request with these header lines.
fn posted(headers: &str, payload: &[u8]) -> Record {
    let mut recording = Recording::new();
    recording.request(1, "POST /page", headers, payload);
    recording.back(0).clone()
}
