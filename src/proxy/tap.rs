//! Parses the bytes that a relay carries, queues the events for the recorder, and holds back the few messages that a
//! rule, a breakpoint or node following may change.

use std::{io, task::Context};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    connect_error::{ConnectError, FailedParty},
    connection::Connection,
    hold_buffer::{self, HeldMessage, HoldBuffer},
    hold_policy::{self, HoldDecision, HoldPolicy},
    hold_tcp_frames::{FrameCollector, FramePiece},
    http2_editor::Http2Editor,
    http2_tap::Http2Tap,
    recorder_queue::RecorderInput,
    send_queue::{ChunkAction, ChunkKind, QueuedChunk, SendQueue},
    stream_transform::ConnectionTransform,
    target::Target,
};
use crate::{
    model::{Dir, HttpHead, Opcode, Time},
    wire::{BodyEnd, Conversation, Event, Origin, WebSocketMessage},
};

/// How many inputs a tap's outbox keeps room for between reads, so that an idle connection stays small.
const IDLE_OUTBOX_CAPACITY: usize = 4;

/// How a [`Tap`] parses its connection.
pub(super) enum TapMode {
    /// HTTP of either version, and whatever it upgrades to.
    Http,
    /// HTTP/1 requests for this server with absolute URLs, which are rewritten to the form that a server expects.
    Proxied(Target),
    /// Bytes that are not parsed.
    Raw,
}

/// Whether a connection's traffic is stored. Rules and breakpoints apply only if it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recording {
    On,
    Off,
}

/// What happens to a held message after one more of its events has arrived.
enum HoldStep {
    KeepHolding,
    /// Keep holding, and send the client the `100 Continue` that it waits for.
    AskForBody,
    /// The message is whole, and goes to the recorder for a verdict.
    Submit,
    /// The message is sent on unchanged.
    Release,
}

/// Observes both directions of one connection, and decides which of their bytes can be sent on. Its arrays are indexed
/// by [`Dir`].
pub(super) struct Tap<'a> {
    pub(super) connection: &'a Connection,
    pub(super) send_queues: [SendQueue; 2],
    conversation: Conversation,
    hold_policy: HoldPolicy<'a>,
    host: String,
    mode: TapMode,
    recording: Recording,
    /// The message that is being held while it arrives.
    held: [Option<Box<HoldBuffer>>; 2],
    /// Follows the frames of a connection that is neither HTTP nor WebSocket.
    frames: Option<Box<FrameCollector>>,
    /// Takes each direction's bytes once it carries HTTP/2.
    http2: Option<Box<Http2Tap<'a>>>,
    request_count: u64,
    /// Whether nothing more will be sent in that direction.
    has_ended: [bool; 2],
    has_client_closed: bool,
    /// A proxy request for another server, and all the bytes that followed it.
    diverted: Option<Bytes>,
    /// Inputs for the recorder. They are collected so that each read locks the recorder's queue only once.
    outbox: Vec<RecorderInput>,
}

impl<'a> Tap<'a> {
    pub(super) fn new(connection: &'a Connection, origin: Origin, mode: TapMode, recording: Recording) -> Self {
        let host = origin.authority.host.clone();
        let conversation = match mode {
            TapMode::Raw => Conversation::raw(origin),
            TapMode::Http | TapMode::Proxied(_) => Conversation::new(origin),
        };
        Self {
            connection,
            send_queues: Default::default(),
            conversation,
            hold_policy: HoldPolicy::new(connection, recording == Recording::On),
            outbox: vec![RecorderInput::Open { conn: connection.number, host: host.clone() }],
            host,
            mode,
            recording,
            held: Default::default(),
            frames: None,
            http2: None,
            request_count: 0,
            has_ended: [false; 2],
            has_client_closed: false,
            diverted: None,
        }
    }

    /// Starts a game's stream transform for this connection. Returns `None` if there is none, or nothing is recorded.
    pub(super) fn start_transform(&self) -> Option<ConnectionTransform<'a>> {
        match self.recording {
            Recording::On => ConnectionTransform::new(self.connection, &self.host),
            Recording::Off => None,
        }
    }

    /// Returns whether that direction has nothing more to read, because the client has asked for another server.
    pub(super) fn is_done(&self, dir: Dir) -> bool {
        // The diverted request is the one that stays unanswered.
        self.diverted.is_some()
            && (dir == Dir::Up || (self.conversation.unanswered() == 1 && self.conversation.expects_head(dir)))
    }

    /// Returns the bytes that the client sent for another server, once this server has answered all earlier requests.
    pub(super) fn take_diverted(&mut self) -> Option<Bytes> {
        if self.is_done(Dir::Down) { self.diverted.take() } else { None }
    }

    /// Returns whether a request is held while the server owes no response. The server may then close the connection
    /// as idle.
    pub(super) fn keeps_server_waiting(&self) -> bool {
        self.send_queues[Dir::Up].next_request_index() == Some(self.answered_requests())
            && self.conversation.is_between_messages(Dir::Down)
    }

    fn answered_requests(&self) -> u64 {
        self.request_count.saturating_sub(self.conversation.unanswered() as u64)
    }

    /// Parses bytes that were read, and puts those that are not held in the send queue.
    ///
    /// The events reach the recorder before the bytes are sent on, so no response is recorded ahead of its request.
    pub(super) fn feed(&mut self, dir: Dir, chunk: Bytes) {
        let time = Time::now();
        let mut input = chunk.clone();
        // The offset of the first byte that is neither held nor in the send queue.
        let mut unqueued = 0;
        while !self.is_diverted(dir) {
            let event_start = chunk.len() - input.len();
            if self.conversation.is_http2(dir) {
                self.send_queues[dir].push_bytes(chunk.slice(unqueued..event_start));
                return self.feed_http2(dir, input);
            }
            if self.held[dir].is_none() && !input.is_empty() && self.should_start_holding(dir) {
                self.held[dir] = Some(Box::default());
                self.send_queues[dir].push_bytes(chunk.slice(unqueued..event_start));
            }

            let event = self.conversation.step(dir, &mut input);
            if let Some(held) = &mut self.held[dir] {
                unqueued = chunk.len() - input.len();
                held.wire.extend_from_slice(&chunk[event_start..unqueued]);
                if held.is_too_large() {
                    self.exempt_next_message(dir, HoldPolicy::too_large_note());
                    self.release(dir);
                }
            }

            let Some(event) = event else { break };
            if let Event::Raw(bytes) = &event
                && self.follow_or_hold_frames(dir, bytes)
            {
                if self.held[dir].is_none() {
                    self.send_queues[dir].push_bytes(chunk.slice(unqueued..event_start));
                }
                unqueued = chunk.len() - input.len();
                let unsent = self.held[dir].take().map_or(unqueued - event_start, |head| head.wire.len());
                self.collect_frames(dir, time, bytes.clone(), unsent);
                continue;
            }
            self.track(dir, &event);
            match event {
                event if self.held[dir].is_none() => self.record(dir, time, event),
                Event::Head(request) if self.is_proxy_request(dir) => self.forward_proxy_request(request, time, &input),
                event => self.hold_or_record(dir, time, event),
            }
        }

        if unqueued < chunk.len() && !self.is_diverted(dir) {
            self.send_queues[dir].push_bytes(if unqueued == 0 { chunk } else { chunk.slice(unqueued..) });
        }
        self.flush_outbox();
    }

    /// Moves the held messages that are due to the ready bytes of the send queue. Returns `true` if the opposite
    /// direction must be polled, because one of them was answered or cut the connection.
    pub(super) fn advance(&mut self, dir: Dir, context: &mut Context) -> bool {
        let back = dir.opposite();
        let mut affects_opposite = false;
        while self.send_queues[dir].is_waiting() {
            let has_back_ended = self.has_ended[back];
            let is_back_idle = self.conversation.is_between_messages(back) && !self.hold_policy.awaits_attachment(back);
            let answered_requests = self.answered_requests();
            let may_reply = |kind: &ChunkKind| {
                let is_too_early =
                    matches!(kind, ChunkKind::Http { request_index } if *request_index > answered_requests);
                has_back_ended || (is_back_idle && !is_too_early)
            };

            let Some(action) = self.send_queues[dir].advance(dir, context, may_reply) else { break };
            affects_opposite = true;
            if has_back_ended {
                continue;
            }
            match action {
                ChunkAction::Answer(answer) => {
                    self.exempt_next_message(back, answer.note);
                    self.feed(back, answer.wire);
                }
                ChunkAction::Continue => self.send_queues[back].push_bytes("HTTP/1.1 100 Continue\r\n\r\n".into()),
                cut => self.send_queues[back].push(QueuedChunk::new(Bytes::new(), ChunkKind::Bytes, cut)),
            }
        }
        for note in self.send_queues[dir].notes.drain(..) {
            self.connection.record_note(&self.host, "relay", note);
        }
        affects_opposite | self.advance_editor(dir, context)
    }

    /// Handles the end of one direction's stream, clean or with `error`. Records an error if the server left a request
    /// unanswered.
    pub(super) fn finish(&mut self, dir: Dir, error: Option<&io::Error>) {
        let was_response_due =
            dir == Dir::Down && !self.has_client_closed && !self.send_queues[Dir::Up].is_cut && self.owes_response();
        self.has_client_closed |= dir == Dir::Up;
        self.end_direction(dir, error.map(|error| format!("the connection broke ({error})")));

        if was_response_due && self.recording == Recording::On {
            let how = match error {
                Some(error) => format!("broke the connection ({error})"),
                None => "closed the connection".into(),
            };
            let message = format!("the upstream {how} without answering; its own log should say why");
            let error = ConnectError { io_kind: error.map(io::Error::kind), ..FailedParty::Upstream.error(message) };
            self.connection.record_error(&self.host, &error);
        }
    }

    /// Returns whether the server has yet to begin the response to some request.
    fn owes_response(&mut self) -> bool {
        (self.conversation.unanswered() > 0 && self.conversation.expects_head(Dir::Down))
            || self.conversation.http2_mut().is_some_and(|parser| parser.streams.owes_response())
    }

    /// Notes that nothing more can be written in that direction, because its receiver is gone.
    pub(super) fn abandon(&mut self, dir: Dir) {
        self.has_ended[dir] = true;
    }

    /// Records and releases what is left of one direction. With `cut_reason`, a body in progress counts as cut short.
    fn end_direction(&mut self, dir: Dir, cut_reason: Option<String>) {
        let time = Time::now();
        self.has_ended[dir] = true;
        if let Some(editor) = self.http2.as_mut().and_then(|http2| http2.editor.as_mut()) {
            editor.finish(dir, &mut self.outbox);
        }
        for mut event in self.conversation.finish(dir) {
            if let Event::End(end) = &mut event
                && let Some(reason) = &cut_reason
            {
                *end = BodyEnd::Cut(reason.clone());
            }
            self.hold_or_record(dir, time, event);
        }
        self.release(dir);
        self.release_frame(dir, time);
        self.flush_outbox();
    }

    /// Returns whether the bytes in that direction are now meant for another server.
    fn is_diverted(&self, dir: Dir) -> bool {
        dir == Dir::Up && self.diverted.is_some()
    }

    fn is_proxy_request(&self, dir: Dir) -> bool {
        dir == Dir::Up && matches!(self.mode, TapMode::Proxied(_))
    }

    /// Returns whether the next byte in that direction starts a message that must be held.
    fn should_start_holding(&self, dir: Dir) -> bool {
        let is_wanted = if self.conversation.expects_head(dir) {
            self.is_proxy_request(dir) || self.hold_policy.should_hold_head(dir)
        } else {
            self.conversation.is_websocket(dir)
                && (self.send_queues[dir].needs_whole_messages() || self.hold_policy.should_hold_message(dir))
        };
        is_wanted && self.conversation.is_between_messages(dir)
    }

    /// Updates what is known about the connection from an event, whether or not its message is held.
    fn track(&mut self, dir: Dir, event: &Event) {
        self.hold_policy.track(dir, event, self.held[dir].is_some());
        match event {
            Event::Head(_) if dir == Dir::Up => self.request_count += 1,
            Event::Head(response) if response.status == Some(101) => {
                let extensions =
                    response.header_values("sec-websocket-extensions").collect::<String>().to_ascii_lowercase();
                self.send_queues[Dir::Up].has_context_takeover = !extensions.contains("client_no_context_takeover");
                self.send_queues[Dir::Down].has_context_takeover = !extensions.contains("server_no_context_takeover");
            }
            _ => {}
        }
    }

    /// Rewrites a proxy request's head to the form that a server expects. A request for another server is diverted
    /// instead, together with `rest`, the bytes that follow its head.
    fn forward_proxy_request(&mut self, mut request: HttpHead, time: Time, rest: &Bytes) {
        let is_for_this_server =
            matches!(&self.mode, TapMode::Proxied(target) if Target::from_url(&request.url).as_ref() == Ok(target));
        if !is_for_this_server {
            self.held[Dir::Up] = None;
            self.diverted = Some([&request.head[..], rest].concat().into());
            return;
        }

        request.set_url(request.url.clone());
        for proxy_header in ["Proxy-Connection", "Proxy-Authorization"] {
            request.replace_header(proxy_header, None);
        }
        self.held[Dir::Up].get_or_insert_default().wire = request.head.to_vec();
        self.hold_or_record(Dir::Up, time, Event::Head(request));
    }

    /// Adds an event to the message that is held in that direction. If none is, records the event.
    fn hold_or_record(&mut self, dir: Dir, time: Time, event: Event) {
        let Some(held) = &mut self.held[dir] else {
            self.record(dir, time, event);
            return;
        };

        let step = match &event {
            // A ping or pong is queued by itself, so that it can overtake a message that waits.
            Event::Message(ping) if hold_buffer::is_ping_or_pong(ping) => {
                if let Some(frame) = held.take_ping_frame(ping) {
                    self.send_queues[dir].push(QueuedChunk::new(frame, ChunkKind::Ping, ChunkAction::Keep));
                }
                if held.wire.is_empty() {
                    self.held[dir] = None;
                }
                self.record(dir, time, event);
                return;
            }
            Event::Message(WebSocketMessage { opcode: Opcode::Text | Opcode::Binary, flaw: None, .. }) => {
                if self.hold_policy.awaits_attachment(dir) { HoldStep::KeepHolding } else { HoldStep::Submit }
            }
            Event::Interim(interim) if self.hold_policy.is_repeated_continue(interim) => {
                held.wire.clear();
                HoldStep::Release
            }
            Event::Head(head) => match self.hold_policy.decide(dir, head) {
                HoldDecision::Hold if dir == Dir::Up && hold_policy::expects_continue(head) => HoldStep::AskForBody,
                HoldDecision::Hold => HoldStep::KeepHolding,
                HoldDecision::Pass => HoldStep::Release,
                HoldDecision::Exempt(note) => {
                    self.exempt_next_message(dir, note);
                    HoldStep::Release
                }
            },
            Event::Body(_) => HoldStep::KeepHolding,
            Event::End(BodyEnd::Whole | BodyEnd::Trailers(_)) if self.hold_policy.may_change(dir, &held.body) => {
                HoldStep::Submit
            }
            _ => HoldStep::Release,
        };

        self.held[dir].get_or_insert_default().add(time, event);
        match step {
            HoldStep::KeepHolding => {}
            HoldStep::AskForBody => self.ask_for_body(),
            HoldStep::Submit => self.submit(dir),
            HoldStep::Release => self.release(dir),
        }
    }

    /// Queues a `100 Continue` for the held request, to be sent once all earlier requests are answered.
    fn ask_for_body(&mut self) {
        self.hold_policy.note_continue_sent();
        let kind = ChunkKind::Http { request_index: self.request_count - 1 };
        self.send_queues[Dir::Up].push(QueuedChunk::new(Bytes::new(), kind, ChunkAction::Continue));
    }

    /// Hands the whole held message to the recorder, and queues its bytes to wait for the verdict.
    fn submit(&mut self, dir: Dir) {
        let Some(held) = self.held[dir].take() else { return };
        self.await_verdict(dir, held.into_whole(self.request_count.saturating_sub(1)));
    }

    fn await_verdict(&mut self, dir: Dir, HeldMessage { wire, kind, events }: HeldMessage) {
        let (reply, verdict) = oneshot::channel();
        let local_ip = self.connection.local_addr.ip();
        let entry = self.connection.backlog.add(dir);
        self.outbox.push(RecorderInput::Held { conn: self.connection.number, dir, events, local_ip, reply, entry });
        self.send_queues[dir].push(QueuedChunk::awaiting_verdict(wire, kind, verdict));
    }

    /// Stops holding in that direction. What was held is recorded, and queued to be sent unchanged.
    fn release(&mut self, dir: Dir) {
        let Some(held) = self.held[dir].take() else { return };
        let HeldMessage { wire, kind, events } = held.into_partial();
        match kind {
            ChunkKind::Bytes => self.send_queues[dir].push_bytes(wire),
            kind => self.send_queues[dir].push(QueuedChunk::new(wire, kind, ChunkAction::Keep)),
        }
        for (time, event) in events {
            self.record(dir, time, event);
        }
    }

    fn exempt_next_message(&mut self, dir: Dir, note: String) {
        self.outbox.push(RecorderInput::Exempt { conn: self.connection.number, dir, note });
    }

    fn record(&mut self, dir: Dir, time: Time, event: Event) {
        self.outbox.push(RecorderInput::Event { conn: self.connection.number, dir, time, event });
    }

    /// Moves the outbox to the recorder's queue, or discards it if the connection is not recorded.
    fn flush_outbox(&mut self) {
        if self.recording == Recording::On {
            self.connection.state.queue.push(self.outbox.drain(..));
        }
        self.outbox.clear();
        self.outbox.shrink_to(IDLE_OUTBOX_CAPACITY);
    }
}

/// The holding of a game's TCP frames.
impl Tap<'_> {
    /// Returns `true` if raw bytes must go to [`Self::collect_frames`]. Otherwise it notes where their frames end.
    fn follow_or_hold_frames(&mut self, dir: Dir, bytes: &Bytes) -> bool {
        if self.recording == Recording::Off || self.request_count > 0 {
            return false;
        }
        let games = &self.connection.state.games;
        let frames = self.frames.get_or_insert_with(|| Box::new(FrameCollector::new(games, &self.host)));
        let is_wanted = self.send_queues[dir].is_waiting() || self.hold_policy.should_hold_frame(dir);
        if frames.must_hold(dir) || (is_wanted && !frames.has_no_frames()) {
            return true;
        }
        frames.follow(dir, bytes.clone());
        false
    }

    /// Holds the frames that start in `bytes`, of which only the last `unsent` are not in the send queue yet.
    fn collect_frames(&mut self, dir: Dir, time: Time, mut bytes: Bytes, unsent: usize) {
        let Some(mut frames) = self.frames.take() else { return };
        let sent = bytes.split_to(bytes.len().saturating_sub(unsent));
        frames.follow(dir, sent.clone());
        self.record(dir, time, Event::Raw(sent));

        while !bytes.is_empty() {
            let had_frames = !frames.has_no_frames();
            let piece = frames.collect(dir, &mut bytes);
            if had_frames && frames.has_no_frames() {
                let note =
                    "passed on as it came: no rule or breakpoint applies to TCP bytes that are in no known frames";
                self.exempt_next_message(dir, note.into());
            }
            match piece {
                FramePiece::Incomplete => {}
                FramePiece::Pass(piece) => self.pass_raw(dir, time, piece),
                FramePiece::TooLarge(start) => {
                    self.exempt_next_message(dir, HoldPolicy::too_large_note());
                    self.pass_raw(dir, time, start);
                }
                FramePiece::Held(wire) => {
                    let events = vec![(time, Event::Raw(wire.clone()))];
                    self.await_verdict(dir, HeldMessage { wire, kind: ChunkKind::Frame, events });
                }
            }
        }
        self.frames = Some(frames);
    }

    /// Sends on unchanged what has come of a held frame that will not be completed.
    fn release_frame(&mut self, dir: Dir, time: Time) {
        if let Some(start) = self.frames.as_mut().and_then(|frames| frames.release(dir)) {
            self.pass_raw(dir, time, start);
        }
    }

    fn pass_raw(&mut self, dir: Dir, time: Time, bytes: Bytes) {
        self.record(dir, time, Event::Raw(bytes.clone()));
        self.send_queues[dir].push_bytes(bytes);
    }
}

/// The hand-over of HTTP/2 to an [`Http2Tap`].
impl<'a> Tap<'a> {
    /// Returns whether an HTTP/2 editor has more to send in that direction, so that it must not end yet.
    pub(super) fn is_editor_waiting(&self, dir: Dir) -> bool {
        // An HTTP/2 client that has closed its side is gone, since it could grant no more window.
        let editor = self.http2.as_ref().and_then(|http2| http2.editor.as_ref());
        dir == Dir::Down && !self.has_ended[Dir::Up] && editor.is_some_and(Http2Editor::owes_client)
    }

    /// Returns whether the connection's HTTP/2 frames are being written anew.
    pub(super) fn is_editing_http2(&self) -> bool {
        self.http2.as_ref().is_some_and(|http2| http2.editor.is_some())
    }

    fn feed_http2(&mut self, dir: Dir, chunk: Bytes) {
        for held_dir in Dir::BOTH {
            if self.conversation.is_http2(held_dir) {
                self.release(held_dir);
            }
        }
        let http2 = self.http2.get_or_insert_with(|| {
            let is_recorded = self.recording == Recording::On;
            let policy = std::mem::replace(&mut self.hold_policy, HoldPolicy::new(self.connection, is_recorded));
            Box::new(Http2Tap::new(self.connection, self.host.clone(), is_recorded, policy))
        });
        http2.feed(dir, chunk, &mut self.conversation, &mut self.send_queues[dir], &mut self.outbox);
        self.flush_outbox();
    }

    /// Queues what an HTTP/2 editor can send now, if there is one. Returns `true` if the opposite direction must be
    /// polled.
    fn advance_editor(&mut self, dir: Dir, context: &mut Context) -> bool {
        let Some(editor) = self.http2.as_mut().and_then(|http2| http2.editor.as_mut()) else { return false };
        let Some(parser) = self.conversation.http2_mut() else { return false };
        let frames = editor.advance(dir, context, &mut parser.streams, &mut self.outbox);
        let mut affects_opposite = editor.take_needs_advance(dir.opposite());
        // Writing to a server that has closed would fail, and the client would then no longer be read.
        if dir == Dir::Down || !self.has_ended[Dir::Down] {
            self.send_queues[dir].push_bytes(frames);
        }
        if editor.is_broken {
            affects_opposite |= !std::mem::replace(&mut self.send_queues[Dir::Down].is_cut, true);
        }
        if !self.outbox.is_empty() {
            self.flush_outbox();
        }
        affects_opposite
    }
}

/// Dropping a tap records the messages that were still arriving. This also happens when the proxy stops.
impl Drop for Tap<'_> {
    fn drop(&mut self) {
        if self.diverted.is_none() {
            for dir in Dir::BOTH {
                self.end_direction(dir, Some("the connection was cut".into()));
            }
        }
        self.outbox.push(RecorderInput::Close { conn: self.connection.number });
        self.flush_outbox();
    }
}
