//! Parses what a relay carries, queues it for the recorder, and holds back the few messages that may change.

use std::{io, task::Context};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    Target,
    connect_error::FailedParty,
    connection::Connection,
    hold_buffer::{self, HoldBuffer},
    hold_policy::{HoldDecision, HoldPolicy},
    recorder_queue::RecorderInput,
    send_queue::{ChunkAction, ChunkKind, QueuedChunk, SendQueue},
    stream_transform::Between,
};
use crate::{
    model::{Dir, HttpHead, Opcode, Time},
    wire::{BodyEnd, Conversation, Event, Origin, WebSocketMessage},
};

pub(super) enum TapMode {
    Http,
    /// Requests for this server in a proxy's absolute form, which a server does not expect.
    Proxied(Target),
    Raw,
}

pub(super) struct Tap<'a> {
    pub(super) connection: &'a Connection,
    /// What is to be sent on.
    pub(super) send_queues: [SendQueue; 2],
    conversation: Conversation,
    hold_policy: HoldPolicy<'a>,
    host: String,
    mode: TapMode,
    records: bool,
    held: [Option<Box<HoldBuffer>>; 2],
    requests: u64,
    has_ended: [bool; 2],
    client_left: bool,
    /// A request for another server, and all that followed it.
    diverted: Option<Bytes>,
    outbox: Vec<RecorderInput>,
}

impl<'a> Tap<'a> {
    pub(super) fn new(connection: &'a Connection, origin: Origin, mode: TapMode, records: bool) -> Self {
        let host = origin.authority.host.clone();
        Self {
            connection,
            send_queues: Default::default(),
            conversation: if matches!(mode, TapMode::Raw) {
                Conversation::raw(origin)
            } else {
                Conversation::new(origin)
            },
            hold_policy: HoldPolicy::new(connection, records),
            outbox: vec![RecorderInput::Open { conn: connection.number, host: host.clone() }],
            host,
            mode,
            records,
            held: Default::default(),
            requests: 0,
            has_ended: [false; 2],
            client_left: false,
            diverted: None,
        }
    }

    pub(super) fn between(&self) -> Option<Between<'a>> {
        self.records.then(|| Between::new(self.connection, &self.host))?
    }

    /// Whether that direction has nothing more to read for this server, the client having turned to another.
    pub(super) fn is_done(&self, dir: Dir) -> bool {
        self.diverted.is_some()
            && (dir == Dir::Up || (self.conversation.unanswered() == 1 && self.conversation.expects_head(dir)))
    }

    pub(super) fn take_diverted(&mut self) -> Option<Bytes> {
        self.is_done(Dir::Down).then(|| self.diverted.take())?
    }

    /// Whether a request is held, and the server owes nothing: it may well close a connection that seems idle.
    pub(super) fn keeps_server_waiting(&self) -> bool {
        self.send_queues[Dir::Up].next_request() == Some(self.answered())
            && self.conversation.is_between_messages(Dir::Down)
    }

    fn answered(&self) -> u64 {
        self.requests.saturating_sub(self.conversation.unanswered() as u64)
    }

    /// Queues what these bytes say before they are sent on, so that no answer is recorded ahead of its question.
    pub(super) fn feed(&mut self, dir: Dir, chunk: Bytes) {
        let (time, mut input) = (Time::now(), chunk.clone());
        // Where the bytes start that are neither held nor in the lane.
        let mut start = 0;
        while self.diverted.is_none() || dir == Dir::Down {
            let before = chunk.len() - input.len();
            if self.held[dir].is_none() && !input.is_empty() && self.starts_hold(dir) {
                self.held[dir] = Some(Box::default());
                self.send_queues[dir].push_bytes(chunk.slice(start..before));
            }
            let event = self.conversation.step(dir, &mut input);
            if let Some(held) = &mut self.held[dir] {
                start = chunk.len() - input.len();
                held.wire.extend_from_slice(&chunk[before..start]);
                if held.is_too_large() {
                    self.exempt(dir, HoldPolicy::too_large_note());
                    self.release(dir);
                }
            }
            let Some(event) = event else { break };
            self.track(dir, &event);
            match event {
                event if self.held[dir].is_none() => self.record(dir, time, event),
                Event::Head(request) if dir == Dir::Up && matches!(self.mode, TapMode::Proxied(_)) => {
                    self.forward(request, time, &input)
                }
                event => self.hold(dir, time, event),
            }
        }
        if start < chunk.len() && (self.diverted.is_none() || dir == Dir::Down) {
            self.send_queues[dir].push_bytes(if start == 0 { chunk } else { chunk.slice(start..) });
        }
        self.send();
    }

    /// Makes ready what has waited long enough. Says whether that gave the opposite direction something to send.
    pub(super) fn advance(&mut self, dir: Dir, context: &mut Context) -> bool {
        let (back, mut spoke) = (dir.opposite(), false);
        while self.send_queues[dir].is_waiting() {
            let is_between = self.conversation.is_between_messages(back) && !self.hold_policy.awaits_attachment(back);
            let (answered, has_ended) = (self.answered(), self.has_ended[back]);
            let is_its_turn = |unit: &ChunkKind| !matches!(unit, ChunkKind::Http { earlier } if *earlier > answered);
            match self.send_queues[dir].advance(dir, context, |unit| has_ended || (is_between && is_its_turn(unit))) {
                None => break,
                Some(_) if has_ended => {}
                Some(ChunkAction::Answer(answer)) => {
                    self.exempt(back, answer.note);
                    self.feed(back, answer.wire);
                }
                Some(ChunkAction::Continue) => {
                    self.send_queues[back].push_bytes("HTTP/1.1 100 Continue\r\n\r\n".into())
                }
                Some(cut) => self.send_queues[back].push(QueuedChunk::new(Bytes::new(), ChunkKind::Bytes, cut)),
            }
            spoke = true;
        }
        spoke
    }

    /// That side has stopped sending, cleanly or with an error.
    pub(super) fn finish(&mut self, dir: Dir, error: Option<&io::Error>) {
        let was_awaited = dir == Dir::Down
            && !self.client_left
            && !self.send_queues[Dir::Up].is_cut
            && self.conversation.unanswered() > 0
            && self.conversation.expects_head(dir);
        self.client_left |= dir == Dir::Up;
        self.end(dir, error.map(|error| format!("the connection broke ({error})")));
        if was_awaited && self.records {
            let how = error.map_or("closed the connection".into(), |error| format!("broke the connection ({error})"));
            self.connection.fail(
                &self.host,
                &FailedParty::Upstream
                    .failed(format!("the upstream {how} without answering; its own log should say why")),
            );
        }
    }

    /// Nothing more can be sent that way.
    pub(super) fn abandon(&mut self, dir: Dir) {
        self.has_ended[dir] = true;
    }

    fn end(&mut self, dir: Dir, cut: Option<String>) {
        let time = Time::now();
        self.has_ended[dir] = true;
        for mut event in self.conversation.finish(dir) {
            if let (Event::End(ending), Some(why)) = (&mut event, &cut) {
                *ending = BodyEnd::Cut(why.clone());
            }
            self.hold(dir, time, event);
        }
        self.release(dir);
        self.send();
    }

    fn starts_hold(&self, dir: Dir) -> bool {
        let is_wanted = if self.conversation.expects_head(dir) {
            (dir == Dir::Up && matches!(self.mode, TapMode::Proxied(_))) || self.hold_policy.should_hold_head(dir)
        } else {
            self.conversation.is_websocket(dir)
                && (self.send_queues[dir].needs_messages() || self.hold_policy.should_hold_message(dir))
        };
        is_wanted && self.conversation.is_between_messages(dir)
    }

    fn track(&mut self, dir: Dir, event: &Event) {
        self.hold_policy.track(dir, event, self.held[dir].is_some());
        match event {
            Event::Head(_) if dir == Dir::Up => self.requests += 1,
            Event::Head(http) if http.status == Some(101) => {
                let extensions =
                    http.header_values("sec-websocket-extensions").collect::<String>().to_ascii_lowercase();
                self.send_queues[Dir::Up].shares_history = !extensions.contains("client_no_context_takeover");
                self.send_queues[Dir::Down].shares_history = !extensions.contains("server_no_context_takeover");
            }
            _ => {}
        }
    }

    /// Passes on a proxy request's head as a server expects it, unless it is for another server.
    fn forward(&mut self, mut request: HttpHead, time: Time, rest: &Bytes) {
        if !matches!(&self.mode, TapMode::Proxied(target) if Target::from_url(&request.url).as_ref() == Ok(target)) {
            self.held[Dir::Up] = None;
            return self.diverted = Some([&request.head[..], rest].concat().into());
        }
        request.set_url(request.url.clone());
        for for_the_proxy in ["Proxy-Connection", "Proxy-Authorization"] {
            request.replace_header(for_the_proxy, None);
        }
        self.held[Dir::Up].get_or_insert_default().wire = request.head.to_vec();
        self.hold(Dir::Up, time, Event::Head(request));
    }

    /// Adds an event to what is held, if anything is.
    fn hold(&mut self, dir: Dir, time: Time, event: Event) {
        let Some(held) = &mut self.held[dir] else { return self.record(dir, time, event) };
        let next: fn(&mut Self, Dir) = match &event {
            Event::Message(ping) if hold_buffer::is_ping_or_pong(ping) => {
                let frame = held.take_ping(ping);
                self.held[dir].take_if(|held| held.wire.is_empty());
                frame.into_iter().for_each(|frame| {
                    self.send_queues[dir].push(QueuedChunk::new(frame, ChunkKind::Ping, ChunkAction::Keep))
                });
                return self.record(dir, time, event);
            }
            Event::Message(WebSocketMessage { opcode: Opcode::Text | Opcode::Binary, flaw: None, .. }) => {
                if self.hold_policy.awaits_attachment(dir) { Self::go_on } else { Self::submit }
            }
            Event::Interim(interim) if self.hold_policy.is_repeated_continue(interim) => {
                held.wire.clear();
                Self::release
            }
            Event::Head(head) => match self.hold_policy.decide(dir, head) {
                HoldDecision::Hold if dir == Dir::Up && expects_continue(head) => Self::ask_for_body,
                HoldDecision::Hold => Self::go_on,
                HoldDecision::Pass => Self::release,
                HoldDecision::Exempt(note) => {
                    self.exempt(dir, note);
                    Self::release
                }
            },
            Event::Body(_) => Self::go_on,
            Event::End(BodyEnd::Whole | BodyEnd::Trailers(_)) if self.hold_policy.may_change(dir, &held.body) => {
                Self::submit
            }
            _ => Self::release,
        };
        self.held[dir].get_or_insert_default().add(time, event);
        next(self, dir);
    }

    fn go_on(&mut self, _: Dir) {}

    fn ask_for_body(&mut self, dir: Dir) {
        self.hold_policy.note_continued();
        self.send_queues[dir].push(QueuedChunk::new(
            Bytes::new(),
            ChunkKind::Http { earlier: self.requests - 1 },
            ChunkAction::Continue,
        ));
    }

    /// What is held is whole, and waits for its verdict.
    fn submit(&mut self, dir: Dir) {
        let Some(held) = self.held[dir].take() else { return };
        let ((wire, unit, events), (reply, verdict)) =
            (held.whole(self.requests.saturating_sub(1)), oneshot::channel());
        let (conn, local) = (self.connection.number, self.connection.local.ip());
        self.outbox.push(RecorderInput::Held { conn, dir, events, local, reply });
        self.send_queues[dir].push(QueuedChunk::awaiting(wire, unit, verdict));
    }

    /// Lets what is held go as it is.
    fn release(&mut self, dir: Dir) {
        let Some((wire, unit, events)) = self.held[dir].take().map(|held| held.partial()) else { return };
        match unit {
            ChunkKind::Bytes => self.send_queues[dir].push_bytes(wire),
            unit => self.send_queues[dir].push(QueuedChunk::new(wire, unit, ChunkAction::Keep)),
        }
        events.into_iter().for_each(|(time, event)| self.record(dir, time, event));
    }

    fn exempt(&mut self, dir: Dir, note: String) {
        self.outbox.push(RecorderInput::Exempt { conn: self.connection.number, dir, note });
    }

    fn record(&mut self, dir: Dir, time: Time, event: Event) {
        self.outbox.push(RecorderInput::Event { conn: self.connection.number, dir, time, event });
    }

    fn send(&mut self) {
        if self.records {
            self.connection.state.queue.push(self.outbox.drain(..));
        }
        self.outbox.clear();
        self.outbox.shrink_to(4);
    }
}

fn expects_continue(request: &HttpHead) -> bool {
    request.header("expect").is_some_and(|expected| expected.eq_ignore_ascii_case("100-continue"))
}

/// Also when the proxy stops, so that what was under way is stored.
impl Drop for Tap<'_> {
    fn drop(&mut self) {
        if self.diverted.is_none() {
            Dir::BOTH.into_iter().for_each(|dir| self.end(dir, Some("the connection was cut".into())));
        }
        self.outbox.push(RecorderInput::Close { conn: self.connection.number });
        self.send();
    }
}
