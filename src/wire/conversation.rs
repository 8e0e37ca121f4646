//! Parses both directions of one connection together, because each depends on the other: a response's framing depends
//! on its request, and what follows an upgrade request depends on its response.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::{
    event::{BodyEnd, Event, Http2Event},
    http,
    http_body::BodyParser,
    http2::{self, Http2Parser},
    origin::Origin,
    parse_error::ParseError,
    partial_buffer::PartialBuffer,
    websocket::WebSocketParser,
};
use crate::model::{Dir, limits};

/// How many of a head's first bytes are looked at to tell whether it is HTTP/1.
const SNIFF_BYTES: usize = 32;

const SWITCHING_PROTOCOLS: u16 = 101;

/// How much of HTTP/2's preface looks like an HTTP/1 head.
const PREFACE_HEAD_BYTES: usize = b"PRI * HTTP/2.0\r\n\r\n".len();

/// How much of what may be a server's first HTTP/2 frames is kept until the client shows what it speaks.
const MAX_EARLY_FRAME_BYTES: usize = 1024;

const CONNECTION_ENDED: &str = "the connection ended first";

/// Parses one connection. Give each side's bytes to [`Self::step`], in the order in which they were seen.
pub struct Conversation {
    origin: Origin,
    /// Indexed by [`Dir`].
    parsers: [DirectionParser; 2],
    /// The requests whose responses have not begun, oldest first.
    unanswered: VecDeque<RequestKind>,
    /// Whether an HTTP head has been parsed yet. Until then, other bytes are no error but just another protocol.
    has_seen_http: bool,
    /// The parser for each direction whose state is [`ParserState::Http2`].
    http2: Option<Box<Http2Parser>>,
}

/// The kind of message that the next bytes of a stream start, for [`Conversation::resume`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageStart {
    HttpHead,
    WebSocketFrame,
}

/// The parser of one direction of a connection.
#[derive(Default)]
struct DirectionParser {
    state: ParserState,
    /// The start of a head, chunk-size line or trailer block.
    partial: PartialBuffer,
    /// Events to return before any more input is parsed.
    pending_events: VecDeque<Event>,
}

/// What a [`DirectionParser`] expects next.
#[derive(Default)]
enum ParserState {
    #[default]
    Head,
    Body(BodyParser),
    WebSocket(Box<WebSocketParser>),
    Http2,
    Raw,
}

/// The kinds of request that differ in how their responses are parsed.
#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    Ordinary,
    Head,
    Connect,
    WebSocketUpgrade,
}

impl Conversation {
    /// Creates a parser for HTTP and what it upgrades to. A stream that starts as anything else is returned raw.
    pub fn new(origin: Origin) -> Self {
        Self { origin, parsers: Default::default(), unanswered: VecDeque::new(), has_seen_http: false, http2: None }
    }

    /// Creates a parser that returns all bytes as [`Event::Raw`].
    pub fn raw(origin: Origin) -> Self {
        let mut conversation = Self::new(origin);
        for parser in &mut conversation.parsers {
            parser.state = ParserState::Raw;
        }
        conversation
    }

    /// Creates a parser for a WebSocket whose handshake is already over.
    pub fn websocket(origin: Origin) -> Self {
        let mut conversation = Self::new(origin);
        for parser in &mut conversation.parsers {
            parser.state = ParserState::WebSocket(Box::default());
        }
        conversation
    }

    /// Restarts the parser of one direction, as is needed after some of its bytes went missing.
    pub fn resume(&mut self, dir: Dir, next: MessageStart) {
        let state = match next {
            MessageStart::HttpHead => ParserState::Head,
            MessageStart::WebSocketFrame => ParserState::WebSocket(Box::default()),
        };
        self.parsers[dir] = DirectionParser { state, ..DirectionParser::default() };
    }

    /// Returns whether the next bytes in that direction belong to an HTTP head.
    pub fn expects_head(&self, dir: Dir) -> bool {
        matches!(self.parsers[dir].state, ParserState::Head)
    }

    /// Returns whether that direction now carries WebSocket frames.
    pub fn is_websocket(&self, dir: Dir) -> bool {
        matches!(self.parsers[dir].state, ParserState::WebSocket(_))
    }

    /// Returns whether that direction now carries HTTP/2 frames.
    pub fn is_http2(&self, dir: Dir) -> bool {
        matches!(self.parsers[dir].state, ParserState::Http2)
    }

    /// Returns the HTTP/2 parser, once the connection has begun to speak that.
    pub fn http2_mut(&mut self) -> Option<&mut Http2Parser> {
        self.http2.as_deref_mut()
    }

    /// Returns whether the connection speaks HTTP/2, every event has been taken, and no frame has been read in part.
    /// From here on a caller can read the frames itself, through [`Self::http2_mut`].
    pub fn is_between_frames(&self) -> bool {
        let is_idle =
            |parser: &DirectionParser| parser.pending_events.is_empty() && !matches!(parser.state, ParserState::Raw);
        self.parsers.iter().all(is_idle) && self.http2.as_ref().is_some_and(|http2| http2.is_between_frames())
    }

    /// Returns whether the next byte in that direction starts an HTTP or WebSocket message.
    pub fn is_between_messages(&self, dir: Dir) -> bool {
        let parser = &self.parsers[dir];
        if !parser.pending_events.is_empty() {
            return false;
        }
        match &parser.state {
            ParserState::Head => parser.partial.is_empty(),
            ParserState::WebSocket(websocket) => websocket.is_between_messages(),
            ParserState::Body(_) | ParserState::Http2 | ParserState::Raw => false,
        }
    }

    /// Returns the number of requests whose responses have not begun.
    pub fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Takes bytes from `input` up to the end of the next event, and returns that event. Call this until it returns
    /// `None`, which means that `input` is used up.
    pub fn step(&mut self, dir: Dir, input: &mut Bytes) -> Option<Event> {
        let parser = &mut self.parsers[dir];
        if let Some(event) = parser.pending_events.pop_front() {
            return Some(event);
        }

        let parsed = match &mut parser.state {
            ParserState::Head => self.step_head(dir, input),
            ParserState::Body(body) => body.step(input, &mut parser.partial),
            ParserState::WebSocket(websocket) => websocket.step(input).map(|message| message.map(Event::Message)),
            ParserState::Http2 => {
                let stepped = self.http2.as_mut()?.step(dir, input, &mut parser.pending_events);
                stepped.map(|()| parser.pending_events.pop_front())
            }
            ParserState::Raw if input.is_empty() => Ok(None),
            ParserState::Raw => Ok(Some(Event::Raw(std::mem::take(input)))),
        };
        match parsed {
            Ok(Some(Event::End(end))) if !self.is_http2(dir) => {
                self.parsers[dir].state = ParserState::Head;
                Some(Event::End(end))
            }
            Ok(event) => event,
            Err(ParseError { consumed, reason }) => {
                let unparsed = [consumed, std::mem::take(input)].concat();
                self.fall_back_to_raw(dir, unparsed.into(), reason);
                self.parsers[dir].pending_events.pop_front()
            }
        }
    }

    /// Tells the parser that one direction has ended. Returns the events that this completes or cuts short.
    pub fn finish(&mut self, dir: Dir) -> Vec<Event> {
        let parser = &mut self.parsers[dir];
        let mut events = Vec::from(std::mem::take(&mut parser.pending_events));
        let partial = parser.partial.take();
        match std::mem::replace(&mut parser.state, ParserState::Raw) {
            ParserState::Body(BodyParser::UntilClose | BodyParser::Length(0)) => {
                events.push(Event::End(BodyEnd::Whole));
            }
            ParserState::Body(_) => events.push(Event::End(BodyEnd::Cut(CONNECTION_ENDED.into()))),
            ParserState::Http2 => {
                let mut cut = VecDeque::new();
                let unparsed = self.http2.as_mut().map(|http2| http2.finish(dir, CONNECTION_ENDED, &mut cut));
                events.extend(cut);
                events.push(Event::Lost(unparsed.unwrap_or_default(), "the connection ended inside a frame".into()));
            }
            ParserState::Head if dir == Dir::Down && !partial.is_empty() && http2::may_start_settings(&partial) => {
                let why = format!("HTTP: {}", why_no_head(dir, &partial));
                events.push(if self.has_seen_http { Event::Lost(partial, why) } else { Event::Raw(partial) });
            }
            ParserState::Head if !partial.is_empty() => {
                events.push(Event::Lost(partial, "the connection ended inside a head".into()));
            }
            ParserState::WebSocket(mut websocket) => {
                if let Some(message) = websocket.take_unfinished() {
                    events.push(Event::Message(message));
                }
            }
            ParserState::Head | ParserState::Raw => {}
        }
        events
    }

    fn step_head(&mut self, dir: Dir, input: &mut Bytes) -> Result<Option<Event>, ParseError> {
        let parser = &mut self.parsers[dir];
        if parser.partial.is_empty() && self.has_seen_http {
            let blank_line_bytes = input.iter().take_while(|byte| b"\r\n".contains(byte)).count();
            input.advance(blank_line_bytes);
        }
        if input.is_empty() {
            return Ok(None);
        }

        let is_text_protocol = !self.has_seen_http && ends_other_first_line(parser.partial.as_slice(), input);
        if is_text_protocol || !could_be_head(dir, parser.partial.as_slice(), input) {
            // An eager client sends frames before the server has accepted its upgrade.
            let has_asked_to_upgrade = self.unanswered.back() == Some(&RequestKind::WebSocketUpgrade);
            if dir == Dir::Up && parser.partial.is_empty() && has_asked_to_upgrade {
                parser.state = ParserState::WebSocket(Box::default());
                return Ok(self.step(dir, input));
            }
            // An HTTP/2 server may speak first.
            let start = [parser.partial.as_slice(), &input[..input.len().min(MAX_EARLY_FRAME_BYTES)]].concat();
            let may_be_early = dir == Dir::Down && !self.has_seen_http && start.len() < MAX_EARLY_FRAME_BYTES;
            if may_be_early && http2::may_start_settings(&start) {
                parser.partial.read_until(input, |_, _| None);
                return Ok(None);
            }
            return Err(ParseError::new(parser.partial.take(), why_no_head(dir, &start)));
        }

        let Some(head) = http::read_within_head_limit(&mut parser.partial, input, http::find_head_end)? else {
            return Ok(None);
        };
        let event = match dir {
            Dir::Up => self.begin_request(head.clone()),
            Dir::Down => self.begin_response(head.clone()),
        };
        match event {
            Ok(event) => Ok(Some(event)),
            Err(_) if dir == Dir::Up && head == http2::PREFACE[..PREFACE_HEAD_BYTES] => Ok(Some(self.begin_http2(dir))),
            Err(reason) => Err(ParseError::new(head, reason)),
        }
    }

    /// Switches to HTTP/2 at the client's preface or at the server's 101. Returns the first event of HTTP/2.
    fn begin_http2(&mut self, dir: Dir) -> Event {
        self.has_seen_http = true;
        self.parsers[dir].state = ParserState::Http2;
        let preface = &http2::PREFACE[PREFACE_HEAD_BYTES..];
        let http2 = self.http2.get_or_insert_with(|| Box::new(Http2Parser::new(self.origin.clone(), preface)));
        if dir == Dir::Down {
            http2.upgrade();
            self.unanswered.clear();
            return Event::Http2(Http2Event::Upgraded);
        }

        // A client that asked to upgrade may send its preface before the server's 101.
        let server = &mut self.parsers[Dir::Down];
        if self.unanswered.is_empty() && matches!(server.state, ParserState::Head) {
            server.state = ParserState::Http2;
            let mut early_frames = server.partial.take();
            let events = std::iter::from_fn(|| self.step(Dir::Down, &mut early_frames)).collect();
            self.parsers[Dir::Down].pending_events = events;
        }
        Event::Http2(Http2Event::Stream(0))
    }

    fn begin_request(&mut self, head: Bytes) -> Result<Event, String> {
        let request = http::parse_request(head, &self.origin)?;
        self.has_seen_http = true;
        if self.unanswered.len() == limits::MAX_UNANSWERED {
            return Err(format!("more than the limit of {} requests are unanswered", limits::MAX_UNANSWERED));
        }

        self.parsers[Dir::Up].state = ParserState::Body(BodyParser::for_head(&request)?);
        self.unanswered.push_back(match request.method.as_str() {
            "HEAD" => RequestKind::Head,
            "CONNECT" => RequestKind::Connect,
            "GET" if request.is_websocket_upgrade() => RequestKind::WebSocketUpgrade,
            _ => RequestKind::Ordinary,
        });
        Ok(Event::Head(request))
    }

    fn begin_response(&mut self, head: Bytes) -> Result<Event, String> {
        let response = http::parse_response(head)?;
        self.has_seen_http = true;
        let status = response.status.unwrap_or_default();
        if matches!(status, 100..200) && status != SWITCHING_PROTOCOLS {
            return Ok(Event::Interim(response));
        }

        if status == SWITCHING_PROTOCOLS
            && response.header("upgrade").is_some_and(|name| name.eq_ignore_ascii_case("h2c"))
        {
            let upgraded = self.begin_http2(Dir::Down);
            self.parsers[Dir::Down].pending_events.push_back(upgraded);
            return Ok(Event::Interim(response));
        }

        let request = self.unanswered.pop_front();
        let opens_tunnel = request == Some(RequestKind::Connect) && matches!(status, 200..300);
        if status == SWITCHING_PROTOCOLS || opens_tunnel {
            let is_websocket = request == Some(RequestKind::WebSocketUpgrade) || response.is_websocket_upgrade();
            for parser in &mut self.parsers {
                if matches!(parser.state, ParserState::Head) {
                    parser.state = if is_websocket { ParserState::WebSocket(Box::default()) } else { ParserState::Raw };
                }
            }
            // This `End` is queued, because one that a body parser returns makes `step` expect a head again.
            self.parsers[Dir::Down].pending_events.push_back(Event::End(BodyEnd::Whole));
        } else {
            let has_no_body = request == Some(RequestKind::Head) || matches!(status, 204 | 304);
            let body = if has_no_body { BodyParser::Length(0) } else { BodyParser::for_head(&response)? };
            self.parsers[Dir::Down].state = ParserState::Body(body);
        }
        Ok(Event::Head(response))
    }

    /// Stops parsing one direction after an error, and queues events that account for every byte that was read.
    fn fall_back_to_raw(&mut self, dir: Dir, unparsed: Bytes, reason: String) {
        let parser = &mut self.parsers[dir];
        let event = match std::mem::replace(&mut parser.state, ParserState::Raw) {
            // The connection never was HTTP, in either direction.
            ParserState::Head if !self.has_seen_http && unparsed.len() <= limits::MAX_HEAD_BYTES => {
                let opposite = &mut self.parsers[dir.opposite()];
                opposite.state = ParserState::Raw;
                let partial = opposite.partial.take();
                if !partial.is_empty() {
                    opposite.pending_events.push_back(Event::Raw(partial));
                }
                Event::Raw(unparsed)
            }
            ParserState::WebSocket(mut websocket) => {
                if let Some(message) = websocket.take_unfinished() {
                    parser.pending_events.push_back(Event::Message(message));
                }
                Event::Lost(unparsed, format!("WebSocket: {reason}"))
            }
            ParserState::Http2 => {
                let earlier = self.http2.as_mut().map(|http2| http2.finish(dir, &reason, &mut parser.pending_events));
                Event::Lost([earlier.unwrap_or_default(), unparsed].concat().into(), format!("HTTP/2: {reason}"))
            }
            state => {
                if matches!(state, ParserState::Body(_)) {
                    parser.pending_events.push_back(Event::End(BodyEnd::Cut(reason.clone())));
                }
                Event::Lost(unparsed, format!("HTTP: {reason}"))
            }
        };
        self.parsers[dir].pending_events.push_back(event);
    }
}

/// Says why a stream that begins with `start` has no HTTP/1 head there.
fn why_no_head(dir: Dir, start: &[u8]) -> &'static str {
    if dir == Dir::Down && http2::starts_with_settings(start) {
        return "the server speaks only HTTP/2, and the client spoke HTTP/1";
    }
    "it is not HTTP/1"
}

/// Returns `false` once `buffered`, followed by `input`, is certainly not the start of an HTTP/1 head.
fn could_be_head(dir: Dir, buffered: &[u8], input: &[u8]) -> bool {
    let mut start = [0; SNIFF_BYTES];
    let from_buffer = buffered.len().min(SNIFF_BYTES);
    let length = (from_buffer + input.len()).min(SNIFF_BYTES);
    start[..from_buffer].copy_from_slice(&buffered[..from_buffer]);
    start[from_buffer..length].copy_from_slice(&input[..length - from_buffer]);

    let looks_like_head = match dir {
        Dir::Up => http::looks_like_request(&start[..length]),
        Dir::Down => http::looks_like_response(&start[..length]),
    };
    looks_like_head != Some(false)
}

/// Whether `input` ends a stream's first line, and that line names no HTTP version. A game's `LOGIN ada` starts as a
/// request does, and no empty line will follow it.
fn ends_other_first_line(buffered: &[u8], input: &[u8]) -> bool {
    let Some(end) = memchr::memchr2(b'\n', 0, input) else { return false };
    if memchr::memchr2(b'\n', 0, buffered).is_some() {
        return false;
    }
    let line = [buffered, &input[..end]].concat();
    !line.trim_ascii().is_empty() && memchr::memmem::find(&line, b"HTTP/").is_none()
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
