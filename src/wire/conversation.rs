//! Both directions of one connection, which depend on each other: a response's framing on its
//! request, and what follows an upgrade request on its response.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::{
    BodyEnd, Event, Gather,
    http::{self, Framing},
    websocket::Frames,
};
use crate::model::{Authority, Dir, HttpHead, limits};

/// The server as the client addressed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub authority: Authority,
    pub secure: bool,
}

/// Parses one connection. Give each side's bytes to [`Self::step`], in the order in which they were seen.
pub struct Conversation {
    origin: Origin,
    sides: [Side; 2],
    unanswered: VecDeque<Asked>,
    /// Whether anything was HTTP yet. Until then, other bytes are just another protocol.
    spoke_http: bool,
}

#[derive(Default)]
struct Side {
    state: State,
    line: Gather,
    /// Events that are ready ahead of any input.
    ready: VecDeque<Event>,
}

#[derive(Default)]
enum State {
    #[default]
    Head,
    Body(Framing),
    WebSocket(Box<Frames>),
    Raw,
}

/// What a request means for the reading of its response.
#[derive(Clone, Copy, PartialEq)]
enum Asked {
    Plainly,
    Head,
    Connect,
    WebSocket,
}

impl Conversation {
    /// Reads HTTP/1 and what it upgrades to. A stream that starts as anything else is raw.
    pub fn new(origin: Origin) -> Self {
        Self { origin, sides: Default::default(), unanswered: VecDeque::new(), spoke_http: false }
    }

    /// Reads nothing: all bytes are raw.
    pub fn raw(origin: Origin) -> Self {
        let mut conversation = Self::new(origin);
        conversation.sides.iter_mut().for_each(|side| side.state = State::Raw);
        conversation
    }

    /// Joins a WebSocket after its handshake.
    pub fn websocket(origin: Origin) -> Self {
        let mut conversation = Self::new(origin);
        conversation.sides.iter_mut().for_each(|side| side.state = State::WebSocket(Box::default()));
        conversation
    }

    /// Reads that side afresh, after bytes of it went missing: from an HTTP head, or else from a WebSocket frame.
    pub fn resume(&mut self, dir: Dir, at_head: bool) {
        let state = if at_head { State::Head } else { State::WebSocket(Box::default()) };
        self.sides[dir] = Side { state, ..Side::default() };
    }

    /// Whether the next bytes from that side belong to an HTTP head.
    pub fn expects_head(&self, dir: Dir) -> bool {
        matches!(self.sides[dir].state, State::Head)
    }

    pub fn is_websocket(&self, dir: Dir) -> bool {
        matches!(self.sides[dir].state, State::WebSocket(_))
    }

    /// Whether the next byte from that side starts an HTTP or WebSocket message.
    pub fn is_between_messages(&self, dir: Dir) -> bool {
        let side = &self.sides[dir];
        side.ready.is_empty()
            && match &side.state {
                State::Head => side.line.0.is_empty(),
                State::WebSocket(frames) => frames.is_between(),
                State::Body(_) | State::Raw => false,
            }
    }

    /// The requests whose responses have not begun.
    pub fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Takes from `input` as far as the end of the next event. Call it until it gives `None`.
    pub fn step(&mut self, dir: Dir, input: &mut Bytes) -> Option<Event> {
        let side = &mut self.sides[dir];
        if let Some(event) = side.ready.pop_front() {
            return Some(event);
        }
        let stepped = match &mut side.state {
            State::Head => self.head(dir, input),
            State::Body(framing) => framing.step(input, &mut side.line),
            State::WebSocket(frames) => frames.step(input).map(|message| message.map(Event::Message)),
            State::Raw => Ok((!input.is_empty()).then(|| Event::Raw(std::mem::take(input)))),
        };
        match stepped {
            Ok(Some(Event::End(ending))) => {
                self.sides[dir].state = State::Head;
                Some(Event::End(ending))
            }
            Ok(event) => event,
            Err((read, why)) => {
                self.give_up(dir, [read, std::mem::take(input)].concat().into(), why);
                self.sides[dir].ready.pop_front()
            }
        }
    }

    /// That side has stopped sending. Gives the events that this completes or cuts short.
    pub fn finish(&mut self, dir: Dir) -> Vec<Event> {
        let side = &mut self.sides[dir];
        let mut events = Vec::from(std::mem::take(&mut side.ready));
        let line = side.line.take();
        match std::mem::replace(&mut side.state, State::Raw) {
            State::Body(Framing::UntilClose | Framing::Length(0)) => events.push(Event::End(BodyEnd::Whole)),
            State::Body(_) => events.push(Event::End(BodyEnd::Cut("the connection ended first".into()))),
            State::Head if !line.is_empty() => {
                events.push(Event::Lost(line, "the connection ended inside a head".into()))
            }
            State::WebSocket(mut frames) => events.extend(frames.unfinished().map(Event::Message)),
            State::Head | State::Raw => {}
        }
        events
    }

    fn head(&mut self, dir: Dir, input: &mut Bytes) -> Result<Option<Event>, (Bytes, String)> {
        let side = &mut self.sides[dir];
        if side.line.0.is_empty() && self.spoke_http {
            input.advance(input.iter().take_while(|byte| b"\r\n".contains(byte)).count());
        }
        if input.is_empty() {
            return Ok(None);
        }
        let mut start = [0; 32];
        let known = start.iter_mut().zip(side.line.0.iter().chain(&input[..])).map(|(to, from)| *to = *from).count();
        let looks_right = if dir == Dir::Up { http::looks_like_request } else { http::looks_like_response };
        if looks_right(&start[..known]) == Some(false) {
            // An eager client sends frames before it hears that it may.
            if dir == Dir::Up && side.line.0.is_empty() && self.unanswered.back() == Some(&Asked::WebSocket) {
                side.state = State::WebSocket(Box::default());
                return Ok(self.step(dir, input));
            }
            return Err((side.line.take(), "it is not HTTP/1".into()));
        }
        let Some(head) = http::gather_line(&mut side.line, input, http::find_head_end)? else { return Ok(None) };
        let event = if dir == Dir::Up { self.request(head.clone()) } else { self.response(head.clone()) };
        event.map(Some).map_err(|why| (head, why))
    }

    fn request(&mut self, head: Bytes) -> Result<Event, String> {
        let http = http::parse_request(head, &self.origin)?;
        self.spoke_http = true;
        if self.unanswered.len() == limits::MAX_UNANSWERED {
            return Err(format!("more than the limit of {} requests are unanswered", limits::MAX_UNANSWERED));
        }
        self.sides[Dir::Up].state = State::Body(Framing::of(&http)?);
        self.unanswered.push_back(match http.method.as_str() {
            "HEAD" => Asked::Head,
            "CONNECT" => Asked::Connect,
            "GET" if upgrades_to_websocket(&http) => Asked::WebSocket,
            _ => Asked::Plainly,
        });
        Ok(Event::Head(http))
    }

    fn response(&mut self, head: Bytes) -> Result<Event, String> {
        let http = http::parse_response(head)?;
        self.spoke_http = true;
        let status = http.status.unwrap_or_default();
        if status / 100 == 1 && status != 101 {
            return Ok(Event::Interim(http));
        }
        let asked = self.unanswered.pop_front();
        if status == 101 || (asked == Some(Asked::Connect) && status / 100 == 2) {
            let websocket = asked == Some(Asked::WebSocket) || upgrades_to_websocket(&http);
            for side in self.sides.iter_mut().filter(|side| matches!(side.state, State::Head)) {
                side.state = if websocket { State::WebSocket(Box::default()) } else { State::Raw };
            }
            // Queued, because an `End` that a body's framing gives leads back to heads.
            self.sides[Dir::Down].ready.push_back(Event::End(BodyEnd::Whole));
        } else {
            let is_empty = asked == Some(Asked::Head) || matches!(status, 204 | 304);
            self.sides[Dir::Down].state = State::Body(if is_empty { Framing::Length(0) } else { Framing::of(&http)? });
        }
        Ok(Event::Head(http))
    }

    fn give_up(&mut self, dir: Dir, unread: Bytes, why: String) {
        let side = &mut self.sides[dir];
        let event = match std::mem::replace(&mut side.state, State::Raw) {
            State::Head if !self.spoke_http && unread.len() <= limits::MAX_HEAD_BYTES => {
                let other = &mut self.sides[dir.opposite()];
                other.state = State::Raw;
                other.ready.extend(Some(other.line.take()).filter(|line| !line.is_empty()).map(Event::Raw));
                Event::Raw(unread)
            }
            State::WebSocket(mut frames) => {
                side.ready.extend(frames.unfinished().map(Event::Message));
                Event::Lost(unread, format!("WebSocket: {why}"))
            }
            state => {
                side.ready.extend(matches!(state, State::Body(_)).then(|| Event::End(BodyEnd::Cut(why.clone()))));
                Event::Lost(unread, format!("HTTP: {why}"))
            }
        };
        self.sides[dir].ready.push_back(event);
    }
}

fn upgrades_to_websocket(http: &HttpHead) -> bool {
    http.header_list_items("upgrade").any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::Opcode,
        testing::{seeded, split},
        wire::{WebSocketMessage, encode_frame},
    };

    /// The events of a script, with neighbouring pieces joined.
    fn events(script: &[(Dir, Vec<u8>)], lengths: &[usize]) -> Vec<(Dir, Event)> {
        let mut conversation = Conversation::new(Origin::default());
        let mut events: Vec<(Dir, Event)> = Vec::new();
        for (dir, bytes) in script {
            for mut piece in split(bytes, lengths) {
                while let Some(event) = conversation.step(*dir, &mut piece) {
                    match (events.last_mut(), event) {
                        (Some((_, Event::Body(before))), Event::Body(more)) => {
                            *before = [&before[..], &more].concat().into()
                        }
                        (_, event) => events.push((*dir, event)),
                    }
                }
                assert!(piece.is_empty());
            }
        }
        events.extend(
            Dir::BOTH.into_iter().flat_map(|dir| conversation.finish(dir).into_iter().map(move |event| (dir, event))),
        );
        events
    }

    fn script() -> Vec<(Dir, Vec<u8>)> {
        let fragments = [&b"\x01\x02he"[..], &encode_frame(Opcode::Ping, b"?", None), b"\x80\x03llo"].concat();
        // "Hello" twice, the second time by reference to the first.
        let deflated = b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00";
        vec![
            (
                Dir::Up,
                b"HEAD / HTTP/1.1\r\n\r\nPOST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nhi\r\n".to_vec(),
            ),
            (Dir::Down, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nHTTP/1.1 103 Hints\n\n".to_vec()),
            (
                Dir::Down,
                b"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\n"
                    .to_vec(),
            ),
            (
                Dir::Up,
                [
                    &b"GET /ws HTTP/1.1\r\nUpgrade: WebSocket\r\n\r\n"[..],
                    &encode_frame(Opcode::Binary, &[7; 300], Some([1, 2, 3, 4])),
                ]
                .concat(),
            ),
            (Dir::Down, [&b"HTTP/1.1 101 Go\r\n\r\n"[..], &fragments, deflated].concat()),
        ]
    }

    #[test]
    fn reads_bodies_trailers_and_messages() {
        let payloads: Vec<Event> = events(&script(), &[usize::MAX])
            .into_iter()
            .map(|(_, event)| event)
            .filter(|event| !matches!(event, Event::Head(_) | Event::Interim(_) | Event::End(BodyEnd::Whole)))
            .collect();
        let message = |opcode, payload: &[u8]| Event::Message(WebSocketMessage::new(opcode, payload.to_vec()));
        assert_eq!(
            payloads,
            [
                Event::Body("hi".into()),
                Event::Body("abc".into()),
                Event::End(BodyEnd::Trailers("Sum: 1\r\n".into())),
                message(Opcode::Binary, &[7; 300]),
                message(Opcode::Ping, b"?"),
                message(Opcode::Text, b"hello"),
                message(Opcode::Text, b"Hello"),
                message(Opcode::Text, b"Hello"),
            ]
        );
    }

    #[test]
    fn another_protocol_is_raw_and_no_fault() {
        let script = [(Dir::Down, b"220 ready\r\n".to_vec()), (Dir::Up, b"EHLO me\r\n".to_vec())];
        assert_eq!(events(&script, &[99]), script.map(|(dir, bytes)| (dir, Event::Raw(bytes.into()))));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_split_gives_the_same_events(lengths in proptest::collection::vec(1..40_usize, 1..8)) {
            prop_assert_eq!(events(&script(), &lengths), events(&script(), &[usize::MAX]));
        }

        #[test]
        fn damaged_streams_end_every_head(hits in proptest::collection::vec(any::<(usize, usize, u8)>(), 1..6), length in 1..64_usize) {
            let mut script = script();
            for (step, at, byte) in hits {
                let bytes = &mut script[step % 5].1;
                let at = at % bytes.len();
                bytes[at] = byte;
            }
            let events = events(&script, &[length]);
            let heads = events.iter().filter(|(_, event)| matches!(event, Event::Head(_))).count();
            prop_assert_eq!(heads, events.iter().filter(|(_, event)| matches!(event, Event::End(_))).count());
        }
    }
}
