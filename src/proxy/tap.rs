//! Parses what a relay carries, queues it for the recorder, and holds back the few messages that may change.

use std::{collections::VecDeque, io};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    Target,
    connection::Connection,
    failure::Side,
    queue::{Input, Queue},
};
use crate::{
    model::{Dir, Http, Time, limits},
    wire::{Conversation, Ending, Event, Origin},
};

pub(super) enum Mode {
    Http,
    /// Requests for this server in a proxy's absolute form, which a server does not expect.
    Proxied(Target),
    Raw,
}

/// What to send on, in order.
pub(super) enum Passage {
    Bytes(Bytes),
    /// A whole message, and what the recorder will say goes in its place.
    Held {
        original: Bytes,
        edited: oneshot::Receiver<Option<Bytes>>,
    },
}

pub(super) struct Tap<'a> {
    connection: &'a Connection,
    conversation: Conversation,
    host: String,
    mode: Mode,
    records: bool,
    /// For each unanswered request, whether to hold its response.
    to_hold: VecDeque<bool>,
    held: [Held; 2],
    /// A request for another server, and all that followed it.
    diverted: Option<Bytes>,
    client_left: bool,
    outbox: Vec<Input>,
}

/// The message that is being held, so far.
#[derive(Default)]
struct Held {
    is_holding: bool,
    wire: Vec<u8>,
    events: Vec<(Time, Event)>,
}

impl<'a> Tap<'a> {
    pub(super) fn new(connection: &'a Connection, origin: Origin, mode: Mode, records: bool) -> Self {
        let host = origin.authority.host.clone();
        Self {
            connection,
            conversation: if matches!(mode, Mode::Raw) { Conversation::raw(origin) } else { Conversation::new(origin) },
            outbox: vec![Input::Open { conn: connection.number, host: host.clone() }],
            host,
            mode,
            records,
            to_hold: VecDeque::new(),
            held: Default::default(),
            diverted: None,
            client_left: false,
        }
    }

    pub(super) fn queue(&self) -> &'a Queue {
        &self.connection.shared.queue
    }

    pub(super) fn may_divert(&self) -> bool {
        matches!(self.mode, Mode::Proxied(_))
    }

    /// Whether that direction has nothing more to do with this server, the client having turned to another.
    pub(super) fn is_done(&self, dir: Dir) -> bool {
        self.diverted.is_some()
            && (dir == Dir::Up || (self.conversation.unanswered() == 1 && self.conversation.expects_head(dir)))
    }

    pub(super) fn take_diverted(&mut self) -> Option<Bytes> {
        self.is_done(Dir::Down).then(|| self.diverted.take())?
    }

    /// Queues what these bytes say before they are sent on, so that no answer is recorded ahead of its question.
    pub(super) fn feed(&mut self, dir: Dir, chunk: Bytes, out: &mut Vec<Passage>) {
        let (time, mut input) = (Time::now(), chunk.clone());
        // Where the bytes start that are neither held nor in `out`.
        let mut start = 0;
        while self.diverted.is_none() || dir == Dir::Down {
            let before = chunk.len() - input.len();
            if !self.held[dir].is_holding && !input.is_empty() && self.starts_hold(dir) {
                self.held[dir].is_holding = true;
                out.extend((start < before).then(|| Passage::Bytes(chunk.slice(start..before))));
            }
            let event = self.conversation.step(dir, &mut input);
            if self.held[dir].is_holding {
                start = chunk.len() - input.len();
                self.held[dir].wire.extend_from_slice(&chunk[before..start]);
            }
            let Some(event) = event else { break };
            self.track(dir, &event);
            match event {
                event if !self.held[dir].is_holding => self.record(dir, time, event),
                Event::Head(request) if dir == Dir::Up => self.forward(request, time, &input, out),
                event => self.hold(dir, time, event, out),
            }
        }
        if start < chunk.len() && (self.diverted.is_none() || dir == Dir::Down) {
            out.push(Passage::Bytes(chunk.slice(start..)));
        }
        self.send();
    }

    /// That side has stopped sending, cleanly or with an error.
    pub(super) fn finish(&mut self, dir: Dir, error: Option<&io::Error>, out: &mut Vec<Passage>) {
        if self.is_done(dir) {
            return;
        }
        let was_awaited = dir == Dir::Down
            && !self.client_left
            && self.conversation.unanswered() > 0
            && self.conversation.expects_head(dir);
        self.client_left |= dir == Dir::Up;
        self.end(dir, error.map(|error| format!("the connection broke ({error})")), out);
        if was_awaited && self.records {
            let how = error.map_or("closed the connection".into(), |error| format!("broke the connection ({error})"));
            self.connection.fail(
                &self.host,
                &Side::Upstream.failed(format!("the upstream {how} without answering; its own log should say why")),
            );
        }
    }

    fn end(&mut self, dir: Dir, cut: Option<String>, out: &mut Vec<Passage>) {
        let time = Time::now();
        for mut event in self.conversation.finish(dir) {
            if let (Event::End(ending), Some(why)) = (&mut event, &cut) {
                *ending = Ending::Cut(why.clone());
            }
            if self.held[dir].is_holding { self.hold(dir, time, event, out) } else { self.record(dir, time, event) }
        }
        self.release(dir, out);
        self.send();
    }

    fn starts_hold(&self, dir: Dir) -> bool {
        self.conversation.expects_head(dir)
            && if dir == Dir::Up { self.may_divert() } else { self.to_hold.front() == Some(&true) }
    }

    fn track(&mut self, dir: Dir, event: &Event) {
        let (Event::Head(http), shared) = (event, &self.connection.shared) else { return };
        match dir {
            Dir::Up => self
                .to_hold
                .push_back(self.records && shared.follows && shared.games.iter().any(|game| game.may_redirect(http))),
            Dir::Down => drop(self.to_hold.pop_front()),
        }
    }

    /// Passes on a proxy request's head as a server expects it, unless it is for another server.
    fn forward(&mut self, mut request: Http, time: Time, rest: &Bytes, out: &mut Vec<Passage>) {
        self.held[Dir::Up] = Held::default();
        if !matches!(&self.mode, Mode::Proxied(target) if Target::of_url(&request.url).as_ref() == Ok(target)) {
            return self.diverted = Some([&request.head[..], rest].concat().into());
        }
        request.set_url(request.url.clone());
        for for_the_proxy in ["Proxy-Connection", "Proxy-Authorization"] {
            request.replace_header(for_the_proxy, None);
        }
        out.push(Passage::Bytes(request.head.clone()));
        self.record(Dir::Up, time, Event::Head(request));
    }

    fn hold(&mut self, dir: Dir, time: Time, event: Event, out: &mut Vec<Passage>) {
        let held = &mut self.held[dir];
        let is_whole = matches!(event, Event::End(Ending::Whole | Ending::Trailers(_)));
        let goes_on = matches!(event, Event::Head(_) | Event::Body(_)) && held.wire.len() <= limits::MESSAGE;
        held.events.push((time, event));
        if is_whole {
            let (Held { wire, events, .. }, (reply, edited)) = (std::mem::take(held), oneshot::channel());
            self.outbox.push(Input::Held {
                conn: self.connection.number,
                dir,
                events,
                local: self.connection.local.ip(),
                reply,
            });
            out.push(Passage::Held { original: wire.into(), edited });
        } else if !goes_on {
            self.release(dir, out);
        }
    }

    /// Lets what is held go as it is.
    fn release(&mut self, dir: Dir, out: &mut Vec<Passage>) {
        let Held { wire, events, .. } = std::mem::take(&mut self.held[dir]);
        out.extend((!wire.is_empty()).then(|| Passage::Bytes(wire.into())));
        events.into_iter().for_each(|(time, event)| self.record(dir, time, event));
    }

    fn record(&mut self, dir: Dir, time: Time, event: Event) {
        self.outbox.push(Input::Event { conn: self.connection.number, dir, time, event });
    }

    fn send(&mut self) {
        if self.records {
            self.connection.shared.queue.push(self.outbox.drain(..));
        }
        self.outbox.clear();
        self.outbox.shrink_to(4);
    }
}

/// Also when the proxy stops, so that what was under way is stored.
impl Drop for Tap<'_> {
    fn drop(&mut self) {
        if self.diverted.is_none() {
            Dir::BOTH.into_iter().for_each(|dir| self.end(dir, Some("the connection was cut".into()), &mut Vec::new()));
        }
        self.outbox.push(Input::Close { conn: self.connection.number });
        self.send();
    }
}
