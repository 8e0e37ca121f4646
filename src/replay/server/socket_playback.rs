//! Plays one recorded socket to one live client: matches its emits to recorded ones, and sends what followed them.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};

use super::{
    match_key,
    replies_by_client_message::{Push, SocketStep, SocketTriggers},
    socket_message_queues::{self, TransportEnd},
    state::ServerState,
};
use crate::{
    decode::socketio::{self, ControlPacket, Handshake, PacketType, Peer, Reaction},
    model::{Dir, Json, Kind, Record},
    replay::{incomplete_payloads, recorded_steps::RecordedSocket},
    wire::WebSocketMessage,
};

/// Returns a random id for an Engine.IO session or a Socket.IO socket: 20 hex digits.
pub(super) fn new_sid() -> String {
    format!("{:020x}", rand::random::<u128>() >> 48)
}

/// Starts a task that plays a recorded socket, and returns the queues to it.
/// `upgrades` are the transports that the Engine.IO handshake offers the client.
pub(super) fn start(state: &Arc<ServerState>, socket: usize, sid: &str, upgrades: &[&str]) -> TransportEnd {
    let (transport, queues) = socket_message_queues::open();
    let handshake = Handshake::new(sid, upgrades, state.script.sockets[socket].handshake.as_ref());
    let state = state.clone();
    tokio::spawn(async move {
        SocketPlayback::new(&state, socket, queues.pushes).run(handshake, queues.emits).await;
        state.progress.send_modify(|progress| progress[socket] = None);
    });
    transport
}

/// How far one live client has come through a recorded socket. A trigger is known by its position in `triggers.emits`.
struct SocketPlayback<'a> {
    state: &'a ServerState,
    socket: usize,
    triggers: &'a SocketTriggers,
    to_client: UnboundedSender<WebSocketMessage>,
    /// For each trigger, whether a live emit has matched it.
    is_used: Vec<bool>,
    /// The first trigger whose pushes have not been released.
    next_trigger: usize,
    /// The pushes that are released, and wait for their time or for another player.
    queue: VecDeque<Push>,
    /// When the first push in the queue began to wait.
    waiting_since: Instant,
    heartbeats_answered: usize,
    /// The client's last message, whose keys the pushes are encoded for.
    newest_emit: Option<Record>,
}

impl<'a> SocketPlayback<'a> {
    fn new(state: &'a ServerState, socket: usize, to_client: UnboundedSender<WebSocketMessage>) -> Self {
        let triggers = &state.triggers[socket];
        Self {
            state,
            socket,
            triggers,
            to_client,
            is_used: vec![false; triggers.emits.len()],
            next_trigger: 0,
            queue: triggers.initial_pushes.iter().copied().collect(),
            waiting_since: Instant::now(),
            heartbeats_answered: 0,
            newest_emit: None,
        }
    }

    /// Plays until the client closes the session or its transport ends.
    async fn run(mut self, handshake: Handshake, mut emits: UnboundedReceiver<Record>) {
        let mut progress = self.state.progress.subscribe();
        self.state.progress.send_modify(|progress| progress[self.socket] = Some(0));

        let mut peer = Peer::server(self.recorded_socket().version(), &handshake);
        if let Some(framing) = &self.recorded_socket().framing {
            self.send_control(&ControlPacket::Open(handshake));
            if peer.connects_unasked() {
                self.send(&socketio::connect_reply(framing, &new_sid()));
            }
        }

        let mut next_ping = Instant::now() + peer.ping_interval();
        loop {
            let next_push = self.send_due_pushes(self.state.script.steps.len());
            tokio::select! {
                emit = emits.recv() => {
                    let Some(emit) = emit else { return };
                    match peer.receive(&emit) {
                        Reaction::Deliver => self.on_emit(&emit),
                        Reaction::Reply(packet) => self.send_control(&packet),
                        Reaction::Closed => return,
                        Reaction::Opened | Reaction::Ignore => {}
                    }
                }
                () = time::sleep_until(next_push.unwrap_or(next_ping)), if next_push.is_some() => {}
                _ = progress.changed() => {}
                () = time::sleep_until(next_ping), if peer.sends_pings() => {
                    next_ping = Instant::now() + peer.ping_interval();
                    self.send_control(&ControlPacket::Ping);
                }
            }
        }
    }

    /// Sends the queued pushes that are due and were recorded before `end_step`. Returns when the next one is due, or
    /// `None` if there is none or it waits for another player.
    fn send_due_pushes(&mut self, end_step: usize) -> Option<Instant> {
        while let Some(&Push { step, cause, previous_time }) = self.queue.front()
            && step < end_step
        {
            if cause.is_some_and(|cause| self.is_still_to_be_sent(cause)) {
                return None;
            }
            let push = self.record_at(step);
            let due = self.waiting_since + self.state.options.speed.scale(push.time.since(previous_time));
            if due > Instant::now() {
                return Some(due);
            }
            self.send(push);
            self.queue.pop_front();
            self.waiting_since = if cause.is_some() { Instant::now() } else { due };
        }
        None
    }

    /// Whether a live client is on that emit's socket, and has not reached the emit.
    fn is_still_to_be_sent(&self, emit: SocketStep) -> bool {
        self.state.progress.borrow()[emit.socket].is_some_and(|last_sent| last_sent < emit.step)
    }

    /// Answers a message from the client, and releases the pushes that followed its recorded counterpart.
    fn on_emit(&mut self, emit: &Record) {
        self.newest_emit = Some(emit.clone());
        if emit.kind == Kind::Ack {
            return;
        }
        let adapter = self.state.script.adapter(emit);
        let trigger = if emit.heartbeat || adapter.is_optional(emit) { None } else { self.find_trigger(emit) };

        if let Some(trigger) = trigger {
            self.release_pushes(trigger);
            // The ack waits for nothing, but does not overtake a push that came before it and is due.
            if let Some(ack_step) = self.triggers.emits[trigger].ack_step {
                self.send_due_pushes(ack_step);
            }
        }
        if emit.expects_answer() {
            let recorded = trigger.and_then(|trigger| self.recorded_ack_arguments(trigger));
            if let Some(arguments) = adapter.ack(emit, recorded)
                && let Some(ack) = socketio::ack_record(emit, &arguments)
            {
                self.send(&ack);
            }
        }
        if trigger.is_none()
            && PacketType::of_control(emit) == Some(PacketType::Connect)
            && let Some(framing) = emit.packet()
        {
            self.send(&socketio::connect_reply(framing, &new_sid()));
        }
        if emit.heartbeat {
            if let Some(&step) = self.triggers.heartbeat_steps.get(self.heartbeats_answered) {
                self.send(self.record_at(step));
            } else if let Some(heartbeat) = adapter.heartbeat(Dir::Down) {
                self.send(&heartbeat);
            }
            self.heartbeats_answered += 1;
        }
    }

    /// Queues a trigger's pushes, and tells the other players' playbacks that its emit has been sent.
    fn release_pushes(&mut self, trigger: usize) {
        let recorded = &self.triggers.emits[trigger];
        self.is_used[trigger] = true;
        if !recorded.pushes.is_empty() {
            self.next_trigger = self.next_trigger.max(trigger + 1);
        }
        if self.queue.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.queue.extend(&recorded.pushes);

        let sent = Some(recorded.emit_step);
        self.state.progress.send_modify(|progress| progress[self.socket] = progress[self.socket].max(sent));
    }

    /// Returns the arguments of a trigger's recorded ack. Returns `None` if it has none, or, with a line in the log,
    /// if they are not all in the recording.
    fn recorded_ack_arguments(&self, trigger: usize) -> Option<Value> {
        let ack = self.record_at(self.triggers.emits[trigger].ack_step?);
        match self.load_complete(ack) {
            Ok(ack) => Some(ack.node().value()),
            Err(why) => {
                self.log_unsent(ack, &why);
                None
            }
        }
    }

    /// Returns the trigger that a live emit stands for. A miss is logged if there is none, or only a similar one.
    fn find_trigger(&self, emit: &Record) -> Option<usize> {
        if self.state.script.adapter(emit).is_sequenced() {
            self.find_in_sequence(emit)
        } else {
            self.find_anywhere(emit)
        }
    }

    /// Matches an emit by name alone, because a live player makes other moves and the recording goes on all the same.
    fn find_in_sequence(&self, emit: &Record) -> Option<usize> {
        let mut expected = self.expected_triggers();
        let found = expected.clone().find(|&trigger| !self.is_used[trigger] && self.has_same_name(trigger, emit));
        if found.is_some() {
            return found;
        }
        match expected.next_back().filter(|&trigger| !self.triggers.emits[trigger].pushes.is_empty()) {
            Some(trigger) => {
                let awaited = self.recorded_emit(trigger);
                self.log_mismatch(emit, &format!("the next push waits for {} (record {})", awaited.name, awaited.id));
            }
            None => self.log_mismatch(emit, "the recording has no more pushes"),
        }
        None
    }

    /// Matches an emit by name and content or, failing that, by name alone.
    fn find_anywhere(&self, emit: &Record) -> Option<usize> {
        let key_of = |record: &Record| match_key::match_key(&self.state.script, record, &self.state.options.ignore);
        let live_key = key_of(emit);
        let count = self.triggers.emits.len();
        let is_unused = |&trigger: &usize| !self.is_used[trigger];

        // An unused trigger is best, looking ahead first. Otherwise the last equal one is repeated.
        let unused = (self.next_trigger..count).chain(0..self.next_trigger).filter(is_unused);
        for trigger in unused.chain((0..count).rev()) {
            if self.has_same_name(trigger, emit) && key_of(self.recorded_emit(trigger)) == live_key {
                return Some(trigger);
            }
        }

        let mut unused = self.expected_triggers().chain(0..count).filter(is_unused);
        let Some(trigger) = unused.find(|&trigger| self.has_same_name(trigger, emit)) else {
            self.log_mismatch(emit, "nothing of that name is left in the recording");
            return None;
        };
        let nearest = self.recorded_emit(trigger);
        let why = match_key::explain_mismatch(nearest, &match_key::differences(&live_key, &key_of(nearest)));
        self.log_mismatch(emit, &format!("{why}; it was answered as that one"));
        Some(trigger)
    }

    /// Returns the triggers that may come next: those up to and including the next one that releases a push.
    fn expected_triggers(&self) -> Range<usize> {
        let triggers = &self.triggers.emits;
        let releasing = (self.next_trigger..triggers.len()).find(|&trigger| !triggers[trigger].pushes.is_empty());
        self.next_trigger..releasing.map_or(triggers.len(), |trigger| trigger + 1)
    }

    /// Whether a trigger's emit has the name and the namespace of a live one.
    fn has_same_name(&self, trigger: usize, emit: &Record) -> bool {
        fn namespace(record: &Record) -> Option<&str> {
            record.packet()?.namespace.as_deref()
        }
        let adapter = self.state.script.adapter(emit);
        let recorded = self.recorded_emit(trigger);
        adapter.canonical_name(recorded) == adapter.canonical_name(emit) && namespace(recorded) == namespace(emit)
    }

    /// Encodes a message and sends it to the client, or logs why it cannot.
    fn send(&self, record: &Record) {
        match self.encode(record) {
            Ok(messages) => {
                for message in messages {
                    let _ = self.to_client.send(message);
                }
            }
            Err(why) => self.log_unsent(record, &why),
        }
    }

    fn send_control(&self, packet: &ControlPacket) {
        let _ = self.to_client.send(packet.to_message());
    }

    fn encode(&self, record: &Record) -> Result<Vec<WebSocketMessage>> {
        let mut record = self.load_complete(record)?;
        if let Some(emit) = &self.newest_emit {
            self.state.script.adapter(&record).adapt_push(emit, &mut record);
        }
        let body = Json::from(record.node());
        self.state.script.encode_messages(self.socket, &mut record, &body)
    }

    /// Returns a recorded message with all of its payload. Fails if the recording does not hold all of it.
    fn load_complete(&self, record: &Record) -> Result<Record> {
        if let Some(why) = incomplete_payloads::why_incomplete(record) {
            bail!("its payload is not all there ({why})");
        }
        Ok(self.state.script.load_body(record)?.into_owned())
    }

    fn log_unsent(&self, record: &Record, why: &anyhow::Error) {
        self.state.log_miss(&format!("{} (record {}) was not sent: {why:#}", record.name, record.id));
    }

    fn log_mismatch(&self, emit: &Record, why: &str) {
        self.state.log_miss(&format!("the client sent {}: {why}", emit.name));
    }

    fn recorded_socket(&self) -> &'a RecordedSocket {
        &self.state.script.sockets[self.socket]
    }

    fn recorded_emit(&self, trigger: usize) -> &'a Record {
        self.record_at(self.triggers.emits[trigger].emit_step)
    }

    fn record_at(&self, step: usize) -> &'a Record {
        &self.state.script.steps[step].record
    }
}
