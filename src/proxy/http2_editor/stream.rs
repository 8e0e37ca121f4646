//! One stream of an edited HTTP/2 connection: holds the messages that may change, and carries out their verdicts.

use std::task::Context;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::outgoing::{Outgoing, OutgoingQueue};
use crate::{
    model::{Dir, HttpHead, StreamId, Time, limits},
    proxy::{
        connection::Connection,
        hold_policy::{self, HoldDecision, HoldPolicy},
        intercepted_record::ProxyAnswer,
        recorder_queue::RecorderInput,
        send_queue::ChunkAction,
    },
    wire::{
        self, BodyEnd, Event, Http2Event,
        grpc::{self, Flavor, MessageCursor},
        http2::{ErrorCode, StreamSummary},
    },
};

/// The inputs for the recorder that a tap has collected.
pub(super) type Outbox = Vec<RecorderInput>;

pub(super) struct EditedStream<'a> {
    connection: &'a Connection,
    /// The id that the client knows, and that records have.
    id: StreamId,
    /// The id that the server knows. `None` until the request is sent, and after the server's side is reset.
    pub(super) server_id: Option<StreamId>,
    /// Whether this is the stream of a `CONNECT`, whose data is sent on frame by frame and never held.
    pub(super) is_tunnel: bool,
    /// Indexed by [`Dir`].
    pub(super) sides: [Side; 2],
    policy: HoldPolicy<'a>,
}

/// One direction of a stream.
#[derive(Default)]
pub(super) struct Side {
    pub(super) queue: OutgoingQueue,
    /// How far above the initial window the receiver lets the proxy send.
    pub(super) receiver_credit: i64,
    /// How far above the initial window the proxy lets the sender send.
    pub(super) sender_credit: i64,
    /// Whether nothing more is to come from the sender.
    pub(super) is_received: bool,
    /// Whether nothing more is to go to the receiver, but for a reset.
    pub(super) is_sent: bool,
    /// Whether the final head has been queued or sent.
    has_begun: bool,
    held: Option<HeldPart>,
    grpc: Option<MessageCursor>,
}

/// What has arrived of a message that is held. The recorder has seen none of it.
struct HeldPart {
    time: Time,
    /// `None` for a gRPC message.
    head: Option<HttpHead>,
    body: Vec<u8>,
}

/// What the verdicts on a stream's messages have come to.
#[derive(PartialEq)]
pub(super) enum Outcome {
    GoesOn,
    /// The proxy has answered or reset the client, and the server's side of the stream must be reset.
    EndedByProxy,
}

impl Side {
    pub(super) fn held_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.body.len() + held.head.as_ref().map_or(0, |head| head.head.len()))
    }

    /// Discards all that has not been sent, and expects nothing more.
    pub(super) fn abandon(&mut self) {
        *self = Self { is_received: true, is_sent: true, ..Self::default() };
    }
}

impl<'a> EditedStream<'a> {
    pub(super) fn new(connection: &'a Connection, id: StreamId) -> Self {
        let policy = HoldPolicy::new(connection, true);
        Self { connection, id, server_id: None, is_tunnel: false, sides: Default::default(), policy }
    }

    /// Takes over a stream whose frames have been sent on as they came. `policy` has seen its request, if one has.
    pub(super) fn resume(connection: &'a Connection, summary: &StreamSummary, policy: Option<HoldPolicy<'a>>) -> Self {
        let sides = Dir::BOTH.map(|dir| Side {
            receiver_credit: summary.credit[dir],
            sender_credit: summary.credit[dir],
            is_received: summary.has_ended[dir],
            is_sent: summary.has_ended[dir],
            has_begun: summary.has_begun[dir],
            grpc: summary.grpc[dir],
            ..Side::default()
        });
        let policy = policy.unwrap_or_else(|| HoldPolicy::new(connection, true));
        Self { connection, id: summary.id, server_id: Some(summary.id), is_tunnel: summary.is_tunnel, sides, policy }
    }

    pub(super) fn is_done(&self) -> bool {
        self.sides.iter().all(|side| side.is_sent && side.queue.is_empty())
    }

    /// Holds an event, or records it and queues what it stands for.
    pub(super) fn add_event(&mut self, dir: Dir, time: Time, event: Event, outbox: &mut Outbox) {
        if self.is_tunnel && !matches!(event, Event::Head(_) | Event::Interim(_)) {
            self.record(dir, time, event, outbox);
            return;
        }
        self.policy.track(dir, &event, false);
        match event {
            Event::Head(head) if !self.is_tunnel => self.add_head(dir, time, head, outbox),
            Event::Body(piece) if self.sides[dir].grpc.is_some() => self.add_grpc_data(dir, time, piece, outbox),
            Event::Body(piece) => self.add_data(dir, time, piece, outbox),
            Event::End(ending) => {
                let held = self.sides[dir].held.as_ref();
                if held.is_some_and(|held| held.head.is_some() && self.policy.may_change(dir, &held.body)) {
                    self.submit(dir, Some(ending), outbox);
                } else {
                    self.release(dir, outbox);
                    self.pass(dir, time, Event::End(ending), outbox);
                }
            }
            event => self.pass(dir, time, event, outbox),
        }
    }

    fn add_head(&mut self, dir: Dir, time: Time, head: HttpHead, outbox: &mut Outbox) {
        self.sides[dir].grpc = MessageCursor::for_body(&head);
        if self.sides[dir].grpc.is_some() {
            // The messages are held one by one, after the head has gone, and edits may change their lengths.
            let mut without_length = head.clone();
            without_length.replace_header("content-length", None);
            self.enqueue(dir, &Event::Head(without_length));
            self.record(dir, time, Event::Head(head), outbox);
            return;
        }
        match self.policy.decide(dir, &head) {
            HoldDecision::Pass => self.pass(dir, time, Event::Head(head), outbox),
            HoldDecision::Exempt(note) => {
                self.pass(dir, time, Event::Head(head), outbox);
                self.record(dir, time, Event::Http2(Http2Event::Note(note)), outbox);
            }
            HoldDecision::Hold => {
                if dir == Dir::Up && hold_policy::expects_continue(&head) {
                    let proceed = HttpHead::response(100, "", std::iter::empty::<(&str, &str)>());
                    self.sides[Dir::Down].queue.push(Outgoing::Head(proceed));
                }
                self.sides[dir].held = Some(HeldPart { time, head: Some(head), body: Vec::new() });
            }
        }
    }

    fn add_data(&mut self, dir: Dir, time: Time, piece: Bytes, outbox: &mut Outbox) {
        let Some(held) = &mut self.sides[dir].held else {
            self.pass(dir, time, Event::Body(piece), outbox);
            return;
        };
        held.body.extend_from_slice(&piece);
        if held.body.len() > limits::MAX_MESSAGE_BYTES {
            self.release_with_note(dir, HoldPolicy::too_large_note(), outbox);
        }
    }

    /// Holds each gRPC message by itself, for as long as there is any rule or breakpoint.
    fn add_grpc_data(&mut self, dir: Dir, time: Time, mut piece: Bytes, outbox: &mut Outbox) {
        let Some(mut cursor) = self.sides[dir].grpc else { return };
        while !piece.is_empty() {
            if cursor.is_between_messages() && self.connection.state.intercept_config.is_active() {
                self.sides[dir].held = Some(HeldPart { time, head: None, body: Vec::new() });
            }
            self.add_data(dir, time, cursor.take(&mut piece), outbox);
            if cursor.is_between_messages() {
                self.submit(dir, None, outbox);
            }
        }
        self.sides[dir].grpc = Some(cursor);
    }

    /// Hands the whole held message, if there is one, to the recorder, and queues it to wait for the verdict.
    fn submit(&mut self, dir: Dir, ending: Option<BodyEnd>, outbox: &mut Outbox) {
        let Some(HeldPart { time, head, body }) = self.sides[dir].held.take() else { return };
        let body = Bytes::from(body);
        let (reply, verdict) = oneshot::channel();
        self.sides[dir].queue.push(Outgoing::awaiting(head.clone(), body.clone(), verdict));
        self.sides[dir].has_begun = true;

        let mut events = vec![Event::Http2(Http2Event::Stream(self.id))];
        events.extend(head.map(Event::Head));
        events.push(Event::Body(body));
        if let Some(ending) = ending {
            let end = Event::End(ending);
            self.enqueue(dir, &end);
            events.push(end);
        }
        let events = events.into_iter().map(|event| (time, event)).collect();
        let local_ip = self.connection.local_addr.ip();
        let entry = self.connection.backlog.add(dir);
        outbox.push(RecorderInput::Held { conn: self.connection.number, dir, events, local_ip, reply, entry });
    }

    /// Stops holding in that direction. What was held is recorded, and queued to be sent unchanged.
    pub(super) fn release(&mut self, dir: Dir, outbox: &mut Outbox) {
        let Some(HeldPart { time, head, body }) = self.sides[dir].held.take() else { return };
        for event in head.map(Event::Head).into_iter().chain([Event::Body(body.into())]) {
            self.pass(dir, time, event, outbox);
        }
    }

    /// Releases what is held, if anything, with a note for its record that says why.
    pub(super) fn release_with_note(&mut self, dir: Dir, note: String, outbox: &mut Outbox) {
        if self.sides[dir].held.is_some() {
            self.release(dir, outbox);
            self.record(dir, Time::now(), Event::Http2(Http2Event::Note(note)), outbox);
        }
    }

    /// Carries out the verdicts that are in, up to the first message that can be sent or still waits.
    pub(super) fn apply_verdicts(&mut self, dir: Dir, context: &mut Context, outbox: &mut Outbox) -> Outcome {
        while let Some((head, body, action)) = self.sides[dir].queue.pop_decided(context) {
            let queue = &mut self.sides[dir].queue;
            match (action, head) {
                (ChunkAction::Replace(message), None) => queue.put_back(None, message),
                (ChunkAction::Replace(wire), Some(head)) => {
                    let (lines, body) = split_head(wire);
                    queue.put_back(Some(HttpHead { head: lines, ..head }), body);
                }
                // The server has ended the call already, so the message is only dropped.
                (ChunkAction::Answer(_), None) if self.sides[Dir::Down].is_received => {}
                (ChunkAction::Answer(answer), _) => {
                    self.answer(answer, outbox);
                    return Outcome::EndedByProxy;
                }
                (ChunkAction::Cut, _) => {
                    self.cancel(outbox);
                    return Outcome::EndedByProxy;
                }
                (_, head) => self.sides[dir].queue.put_back(head, body),
            }
        }
        Outcome::GoesOn
    }

    /// Ends the stream for the client with the proxy's own response, which comes as the bytes of HTTP/1.
    fn answer(&mut self, ProxyAnswer { wire, note }: ProxyAnswer, outbox: &mut Outbox) {
        let (lines, body) = split_head(wire);
        let down = &mut self.sides[Dir::Down];
        let is_within_message = down.held.take().is_none() && down.grpc.is_some_and(|at| !at.is_between_messages());
        let can_follow = !down.has_begun || (down.grpc.is_some() && !is_within_message);
        let (Ok(head), true) = (wire::parse_response(lines), can_follow) else {
            self.cancel(outbox);
            return;
        };

        let ending = match Flavor::of(&head) {
            Some(Flavor::Native) => BodyEnd::Trailers(Bytes::from_static(grpc::SUCCESS_TRAILERS)),
            _ => BodyEnd::Whole,
        };
        let head = if down.has_begun { None } else { Some(Event::Head(head.into_http2())) };
        let rest = [Event::Http2(Http2Event::Note(note)), Event::Body(body), Event::End(ending)];
        for event in head.into_iter().chain(rest) {
            self.pass(Dir::Down, Time::now(), event, outbox);
        }
        if !self.sides[Dir::Up].is_received {
            self.sides[Dir::Down].queue.push(Outgoing::Reset(ErrorCode::NO_ERROR));
        }
        self.release(Dir::Up, outbox);
        self.sides[Dir::Up].abandon();
    }

    /// Ends the stream for the client with a reset.
    fn cancel(&mut self, outbox: &mut Outbox) {
        for dir in Dir::BOTH {
            self.release(dir, outbox);
            self.sides[dir].abandon();
        }
        self.sides[Dir::Down].queue.push(Outgoing::Reset(ErrorCode::CANCEL));
    }

    fn pass(&mut self, dir: Dir, time: Time, event: Event, outbox: &mut Outbox) {
        self.enqueue(dir, &event);
        self.record(dir, time, event, outbox);
    }

    fn enqueue(&mut self, dir: Dir, event: &Event) {
        let side = &mut self.sides[dir];
        side.has_begun |= matches!(event, Event::Head(_));
        side.is_received |= matches!(event, Event::End(_));
        side.queue.push(match event {
            Event::Head(head) | Event::Interim(head) => Outgoing::Head(head.clone()),
            Event::Body(piece) => Outgoing::Data(piece.clone()),
            Event::End(BodyEnd::Trailers(trailers)) => Outgoing::End(trailers.clone()),
            Event::End(BodyEnd::Whole) => Outgoing::End(Bytes::new()),
            _ => return,
        });
    }

    fn record(&self, dir: Dir, time: Time, event: Event, outbox: &mut Outbox) {
        record_on_stream(self.connection, self.id, dir, time, event, outbox);
    }
}

/// Queues an event for the recorder, after one that names its stream.
pub(super) fn record_on_stream(
    connection: &Connection,
    stream: StreamId,
    dir: Dir,
    time: Time,
    event: Event,
    outbox: &mut Outbox,
) {
    let events = [Event::Http2(Http2Event::Stream(stream)), event];
    outbox.extend(events.map(|event| RecorderInput::Event { conn: connection.number, dir, time, event }));
}

/// Splits a message that the editing stage encoded into its head and its body.
fn split_head(mut wire: Bytes) -> (Bytes, Bytes) {
    let head = wire.split_to(wire::find_head_end(&wire, 0).unwrap_or(wire.len()));
    (head, wire)
}
