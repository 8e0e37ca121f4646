//! Fiddler's session archives: a zip of `raw/N_c.txt` (the request as it was on the wire), `N_s.txt` (the
//! response), `N_m.xml` (times) and `N_w.txt` (WebSocket frames).

use std::{collections::BTreeMap, io::Read};

use anyhow::Result;
use bytes::Bytes;

use super::{
    exchange,
    feed::Item,
    input::Input,
    peek_reader::Window,
    sorter::{Place, Sorted, Sorter},
};
use crate::{
    files,
    model::{ConnectionId, Dir, HttpHead, Time, limits},
    wire::{self, Conversation, Event, Origin},
};

/// The bit of a session's `BitFlags` that says that it came through TLS.
const IS_HTTPS: u32 = 1;

/// The number of its session, and the letter that says which part of it this is.
fn part_of(member: &Input) -> Option<(ConnectionId, u8)> {
    let (number, part) = member.name.rsplit_once("/raw/")?.1.split_once('_')?;
    ["c.txt", "s.txt", "m.xml", "w.txt"].contains(&part).then_some((number.parse().ok()?, *part.as_bytes().first()?))
}

pub(super) fn is_saz(members: &[Input]) -> bool {
    members.iter().any(|member| matches!(part_of(member), Some((_, b'c'))))
}

pub(super) fn read(archive: &Input, members: &[Input]) -> Result<Sorted> {
    let parts: BTreeMap<(ConnectionId, u8), &Input> =
        members.iter().filter_map(|member| Some((part_of(member)?, member))).collect();
    let (mut sorter, mut latest) = (Sorter::new(), Time::default());
    for (&(conn, part), &request) in &parts {
        let other = |part| parts.get(&(conn, part)).copied();
        if part == b's' && other(b'c').is_none() {
            request.left_out("offset 0", "its request is missing");
        }
        if part != b'c' {
            continue;
        }
        let mut facts = Vec::new();
        if let Some(member) = other(b'm') {
            files::text_reader(member.read_to_sort()?).take(limits::MAX_HEAD_BYTES as u64).read_to_end(&mut facts)?;
        }
        let facts = String::from_utf8_lossy(&facts);
        let time = |names: [&str; 2]| names.into_iter().find_map(|name| attribute(&facts, name)?.parse().ok());
        let secure = attribute(&facts, "BitFlags")
            .and_then(|flags| flags.parse::<u32>().ok())
            .is_some_and(|flags| flags & IS_HTTPS != 0);
        let conversation = Conversation::new(Origin { secure, ..Origin::default() });
        let mut session = Session { conn, conversation, sorter: &mut sorter, places: Vec::new(), is_tunnel: false };

        latest = time(["ClientBeginRequest", "GotRequestHeaders"]).unwrap_or(latest);
        session.message(request, Dir::Up, latest)?;
        if let Some(response) = other(b's') {
            session.message(
                response,
                Dir::Down,
                time(["ServerBeginResponse", "ClientBeginResponse"]).unwrap_or(latest),
            )?;
        }
        if let Some(frames) = other(b'w') {
            session.frames(frames, latest)?;
        }
        let Session { mut places, .. } = session;
        places.push(sorter.put(&[exchange::close(conn)])?);
        sorter.schedule(places);
    }
    sorter.finish(archive)
}

fn attribute<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

struct Session<'a> {
    conn: ConnectionId,
    conversation: Conversation,
    sorter: &'a mut Sorter,
    places: Vec<Place>,
    is_tunnel: bool,
}

impl Session<'_> {
    fn message(&mut self, member: &Input, dir: Dir, time: Time) -> Result<()> {
        let mut window = Window::new(member.read_to_sort()?);
        let line = memchr::memchr(b'\n', window.peek(limits::MAX_HEAD_BYTES)).unwrap_or_default();
        let line = as_http_1(window.take(line));
        self.bytes(member, dir, time, line)?;
        while let length @ 1.. = window.peek(1).len() {
            self.bytes(member, dir, time, Bytes::copy_from_slice(window.take(length)))?;
        }
        let last = self.conversation.finish(dir);
        self.put(member, dir, time, last)
    }

    /// Each frame follows a head that gives its direction, length and time.
    fn frames(&mut self, member: &Input, mut time: Time) -> Result<()> {
        let mut window = Window::new(member.read_to_sort()?);
        self.conversation = Conversation::websocket(Origin::default());
        while !window.peek(limits::MAX_HEAD_BYTES).trim_ascii().is_empty() {
            let offset = window.offset();
            let head = wire::find_head_end(window.peek(limits::MAX_HEAD_BYTES), 0).unwrap_or_default();
            // An empty line stands in for the start line that it does not have.
            let head = HttpHead { head: [b"\n", window.take(head)].concat().into(), ..HttpHead::default() };
            let sides = [(Dir::Up, "Request-Length"), (Dir::Down, "Response-Length")];
            let frame = sides.into_iter().find_map(|(dir, name)| Some((dir, head.header(name)?.parse().ok()?)));
            match frame {
                Some((dir, length)) if length <= exchange::LARGEST && window.peek(length).len() >= length => {
                    time = head.header("DoneRead").and_then(|time| time.parse().ok()).unwrap_or(time);
                    self.bytes(member, dir, time, Bytes::copy_from_slice(window.take(length)))?;
                }
                // The file begins with a head of its own.
                None if offset == 0 && window.offset() > 0 => {}
                _ => {
                    member.left_out(format_args!("offset {offset}"), "a frame is damaged or cut short");
                    window.resume(|window| sides.iter().any(|(_, name)| window.peek(16).starts_with(name.as_bytes())));
                }
            }
        }
        Ok(())
    }

    fn bytes(&mut self, member: &Input, dir: Dir, time: Time, mut bytes: Bytes) -> Result<()> {
        let events = std::iter::from_fn(|| self.conversation.step(dir, &mut bytes)).collect();
        self.put(member, dir, time, events)
    }

    fn put(&mut self, member: &Input, dir: Dir, time: Time, mut events: Vec<Event>) -> Result<()> {
        // What follows the head of a CONNECT, or of its answer, is Fiddler's own description of the tunnel.
        self.is_tunnel |= matches!(events.first(), Some(Event::Head(http)) if http.method == "CONNECT");
        events.retain(|event| !self.is_tunnel || matches!(event, Event::Head(_) | Event::End(_)));
        if let Some(Event::Lost(_, why)) = events.iter().find(|event| matches!(event, Event::Lost(..))) {
            member.damaged(format_args!("kept as raw bytes: {why}"));
        }
        let items: Vec<Item> = events.into_iter().map(|event| Item::event(time, self.conn, dir, event)).collect();
        if !items.is_empty() {
            self.places.push(self.sorter.put(&items)?);
        }
        Ok(())
    }
}

/// Fiddler writes HTTP/2 in the form of HTTP/1, but for the version in this line.
fn as_http_1(start_line: &[u8]) -> Bytes {
    let words = start_line.split_inclusive(|byte| b" \r".contains(byte));
    let word = |word: &[u8]| match word.trim_ascii_end() {
        version @ (b"HTTP/2" | b"HTTP/2.0") => [b"HTTP/1.1", &word[version.len()..]].concat(),
        _ => word.to_vec(),
    };
    words.flat_map(word).collect()
}
