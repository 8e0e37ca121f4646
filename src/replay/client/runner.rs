//! Plays each planned step against the live server, and reports how it went.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};

use super::{
    http_client::Unreachable,
    id_map::IdMap,
    live_socket::{Arrival, LiveSocket},
    options::ClientOptions,
    outcome::{StepKind, StepOutcome, StepResult},
    plan::{self, PlannedStep},
    player::Player,
    scheduler::{NextMove, Scheduler},
};
use crate::{
    decode::socketio::{self, Peer},
    model::{Dir, HttpHead, Kind, Record, Transport, text},
    replay::{
        Script,
        live_decoder::LiveDecoder,
        preflight,
        script::{ClientAction, ScriptStep},
    },
};

/// A call whose response says to try again is repeated for this many time-outs.
const RETRY_TIMEOUTS: u32 = 4;

/// How many unexpected messages are named when an expected one is missing.
const MAX_NAMED_MESSAGES: usize = 5;

const SOCKET_CLOSED: &str = "the server had closed the socket";

/// Plays every client of a script to the end, whatever the server answers, and passes each outcome to `report`.
/// Fails if the script cannot be played, or the server cannot be reached at all.
pub async fn play(
    script: &Script,
    options: &ClientOptions,
    report: &mut dyn FnMut(StepOutcome) -> Result<()>,
) -> Result<()> {
    ensure!(
        script.has_client,
        "it holds only the server's pushes and nothing that a client sent, so there is no client to play. \
         `shadowtap serve` can play it"
    );
    preflight::check_all_decrypted(script)?;
    let players = Player::for_each_seat(script, options)?;

    let signups = if options.signup { signup_steps(script, &players) } else { Vec::new() };
    let mut plan: Vec<PlannedStep> = signups.iter().map(PlannedStep::from).collect();
    plan.extend(plan::plan_steps(script));
    Runner::new(script, options, report, players, &plan).run().await
}

/// Returns a call that registers each player whose game has one, and whose recording does not.
fn signup_steps(script: &Script, players: &[Player]) -> Vec<ScriptStep> {
    let mut steps = Vec::new();
    for (seat, player) in players.iter().enumerate() {
        if let Some(mut record) = player.account.signup() {
            record.time = script.start_time();
            steps.push(ScriptStep { seat, action: ClientAction::Call(None), record });
        }
    }
    steps
}

/// The state of all clients during one run.
struct Runner<'a> {
    script: &'a Script,
    options: &'a ClientOptions,
    report: &'a mut dyn FnMut(StepOutcome) -> Result<()>,
    plan: &'a [PlannedStep<'a>],
    /// Indexed by seat.
    players: Vec<Player>,
    /// Indexed by recorded socket. `None` where the socket is not open, and that has been reported.
    sockets: Vec<Option<LiveSocket>>,
    arrival_sender: UnboundedSender<Arrival>,
    arrivals: UnboundedReceiver<Arrival>,
    decoder: LiveDecoder,
    ids: IdMap,
    scheduler: Scheduler,
    has_reached_server: bool,
}

impl<'a> Runner<'a> {
    fn new(
        script: &'a Script,
        options: &'a ClientOptions,
        report: &'a mut dyn FnMut(StepOutcome) -> Result<()>,
        mut players: Vec<Player>,
        plan: &'a [PlannedStep<'a>],
    ) -> Self {
        let scheduler = Scheduler::new(options, script.start_time());
        for (position, planned) in plan.iter().enumerate() {
            players[planned.step.seat].remaining_steps.push_back(position);
        }
        let (arrival_sender, arrivals) = mpsc::unbounded_channel();
        Self {
            script,
            options,
            report,
            plan,
            players,
            sockets: script.sockets.iter().map(|_| None).collect(),
            arrival_sender,
            arrivals,
            decoder: LiveDecoder::new(script.games.clone()),
            ids: IdMap::default(),
            scheduler,
            has_reached_server: false,
        }
    }

    async fn run(mut self) -> Result<()> {
        while let Some(next) = self.scheduler.next_move(self.plan, &self.players, &self.sockets) {
            match next {
                NextMove::Play(seat) => self.play_next_step(seat).await?,
                NextMove::WaitUntil(deadline) => self.receive_until(deadline).await,
            }
        }
        futures_util::future::join_all(self.sockets.into_iter().flatten().map(LiveSocket::close_and_wait)).await;
        Ok(())
    }

    /// Plays one player's next step and reports it. A call that must be repeated stays that player's next step.
    async fn play_next_step(&mut self, seat: usize) -> Result<()> {
        let started = Instant::now();
        let script = self.script;
        let planned = &self.plan[self.players[seat].remaining_steps[0]];
        let recorded = &*script.load_body(&planned.step.record)?;
        let response = planned.response.map(|response| script.load_body(response)).transpose()?;
        let retry_response = planned.retry_response.map(|response| script.load_body(response)).transpose()?;

        let (kind, mut expected) = match planned.step.action {
            ClientAction::Call(_) => (StepKind::Call, response.as_deref()),
            ClientAction::Open(_) | ClientAction::Close(_) => (StepKind::Connect, None),
            ClientAction::Send(_) => (StepKind::Emit, None),
            ClientAction::Receive(_) if recorded.kind == Kind::Ack => (StepKind::Ack, Some(recorded)),
            ClientAction::Receive(_) => (StepKind::Push, Some(recorded)),
        };
        let result = match self.perform(planned, recorded, expected).await {
            Ok(result) => result,
            Err(error) if !self.has_reached_server && error.is::<Unreachable>() => return Err(error),
            Err(error) => Some(StepResult::Missing(format!("{error:#}"))),
        };
        if recorded.dir == Dir::Up || matches!(result, Some(StepResult::Received(_))) {
            self.scheduler.note_activity();
        }

        let player = &mut self.players[seat];
        let took = if recorded.dir == Dir::Up { started.elapsed() } else { player.step_started.elapsed() };
        if player.retry_at.is_some() {
            expected = retry_response.as_deref();
        } else {
            player.remaining_steps.pop_front();
            player.step_started = Instant::now();
        }

        let Some(result) = result else { return Ok(()) };
        (self.report)(StepOutcome { player: script.player_number(seat), kind, recorded, expected, result, took })
    }

    /// Does what a step says. Returns `None` for the closing of a socket, which is not reported.
    async fn perform(
        &mut self,
        planned: &PlannedStep<'_>,
        recorded: &Record,
        expected: Option<&Record>,
    ) -> Result<Option<StepResult>> {
        if let Some(why) = &planned.skipped {
            return Ok(Some(StepResult::Skipped(why.clone())));
        }
        let seat = planned.step.seat;
        let result = match planned.step.action {
            ClientAction::Call(_) => self.call(seat, recorded, expected).await?,
            ClientAction::Open(socket) => {
                self.open_socket(seat, socket, recorded).await?;
                StepResult::Done
            }
            ClientAction::Close(socket) => {
                if let Some(live) = &mut self.sockets[socket] {
                    live.close();
                }
                return Ok(None);
            }
            ClientAction::Send(socket) | ClientAction::Receive(socket) if self.sockets[socket].is_none() => {
                StepResult::Skipped("its socket is not open".into())
            }
            ClientAction::Send(socket) => {
                self.emit(seat, socket, recorded)?;
                StepResult::Done
            }
            ClientAction::Receive(socket) => self.take_expected(seat, socket, recorded)?,
        };
        Ok(Some(result))
    }

    /// Sends a recorded request and decodes the response. Schedules a retry if the response says to try again, and
    /// `expected` does not.
    async fn call(&mut self, seat: usize, recorded: &Record, expected: Option<&Record>) -> Result<StepResult> {
        let script = self.script;
        let player = &mut self.players[seat];
        let is_retry = player.retry_at.take().is_some();
        if !is_retry {
            player.step_started = Instant::now();
        }
        let (mut request, body) = player.adapt(script, self.options, &self.ids, recorded);
        if let Err(why) = script.encode(&mut request, &body) {
            return Ok(StepResult::Skipped(format!("{why:#}")));
        }

        let request_head = request.http.unwrap_or_default();
        let exchange = player.http_client.clone().call(request_head.clone(), request.raw.clone());
        let (response_head, response_body) = self.with_timeout(exchange).await?;
        self.has_reached_server = true;

        let conn = self.decoder.open();
        self.decoder.decode_http(conn, with_recorded_url(request_head, recorded), request.raw);
        let response = self.decoder.decode_http(conn, response_head, response_body).record;
        self.decoder.close(conn);

        let adapter = script.adapter(recorded);
        let player = &mut self.players[seat];
        player.on_receive(&response);
        if let Some(expected) = expected
            && adapter.retry_after(expected).is_none()
        {
            if let Some(pause) = adapter.retry_after(&response) {
                let waited = player.step_started.elapsed();
                if waited >= self.options.timeout * RETRY_TIMEOUTS {
                    bail!("it still said to try again after {}", text::format_duration(waited));
                }
                player.retry_at = Some(Instant::now() + pause.min(self.options.timeout));
            } else {
                self.ids.learn(adapter, expected.node(), response.node());
            }
        }
        Ok(StepResult::Received(response.into()))
    }

    /// Opens the live counterpart of a recorded socket, and waits for Engine.IO's open packet if it speaks that.
    async fn open_socket(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        let version = self.script.sockets[socket].version();
        let mut recorded = recorded.clone();
        // A session that started by polling is played over WebSocket from its start.
        if version.is_some()
            && let Some(head) = &mut recorded.http
        {
            socketio::request::switch_to_websocket(head);
        }

        let player = &mut self.players[seat];
        let (request, _) = player.adapt(self.script, self.options, &self.ids, &recorded);
        let request_head = request.http.unwrap_or_default();
        let upgrade = player.http_client.clone().upgrade(request_head.clone());
        let (response_head, connection) = self.with_timeout(upgrade).await?;
        self.has_reached_server = true;

        let deadline = Instant::now() + self.options.timeout;
        let conn = self.decoder.open();
        self.decoder.decode_http(conn, with_recorded_url(request_head, &recorded), Bytes::new());
        self.decoder.decode_http(conn, response_head, Bytes::new());
        let live = LiveSocket::start(socket, conn, connection, Peer::client(version), self.arrival_sender.clone());
        self.sockets[socket] = Some(live);

        while let Some(live) = &self.sockets[socket]
            && live.awaits_handshake()
        {
            if !live.is_open() || Instant::now() >= deadline {
                self.sockets[socket] = None;
                bail!("the socket opened, but Engine.IO's open packet did not come");
            }
            self.receive_until(deadline).await;
        }
        Ok(())
    }

    /// Sends a recorded message on a live socket, as this player's own.
    fn emit(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        let (mut emit, body) = self.players[seat].adapt(self.script, self.options, &self.ids, recorded);
        self.forget_if_closed(socket);
        let live = self.sockets[socket].as_mut().context(SOCKET_CLOSED)?;

        // An ack must repeat the id that the live server gave its event.
        if recorded.kind == Kind::Ack
            && let Transport::SocketIo(framing) = &mut emit.transport
            && let Some(event) = recorded.pair.and_then(|event| live.unacked_events.remove(&event))
            && let Some(ack_id) = event.packet().and_then(|framing| framing.ack_id)
        {
            framing.ack_id = Some(ack_id);
        }
        for message in self.script.encode_messages(socket, &mut emit, &body)? {
            // The decoder needs the client's packets in order to decode the server's.
            self.decoder.decode_message(live.conn, Dir::Up, message.clone());
            live.send(message);
        }
        if emit.expects_answer() {
            live.unacked_events.insert(recorded.id, emit);
        }
        Ok(())
    }

    /// Takes the live counterpart of a recorded push or ack, which the scheduler has already waited for.
    fn take_expected(&mut self, seat: usize, socket: usize, expected: &Record) -> Result<StepResult> {
        let live = self.sockets[socket].as_mut().context(SOCKET_CLOSED)?;
        let Some(received) = live.take_received(expected) else {
            let why = explain_missing(live, &self.scheduler);
            self.scheduler.note_missing_push();
            self.forget_if_closed(socket);
            return Ok(StepResult::Missing(why));
        };

        let adapter = self.script.adapter(expected);
        self.ids.learn(adapter, expected.node(), received.node());
        self.players[seat].on_receive(&received);
        if received.expects_answer() {
            live.unacked_events.insert(expected.id, received.clone());
        }

        if received.kind == Kind::Ack
            && let Some(emit) = expected.pair.and_then(|emit| live.unacked_events.remove(&emit))
        {
            let arguments = received.node().value();
            if let Some(needed) = adapter.ack(&emit, Some(arguments.clone()))
                && needed != arguments
            {
                return Ok(StepResult::WrongAck(format!("it is {arguments}, and must be {needed}")));
            }
        }
        Ok(StepResult::Received(received.into()))
    }

    /// Drops a socket that has closed, so that its later steps are skipped and not each reported as a failure.
    fn forget_if_closed(&mut self, socket: usize) {
        self.sockets[socket].take_if(|live| !live.is_open());
    }

    /// Waits for `work` until the time-out, and keeps the sockets alive meanwhile.
    async fn with_timeout<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let deadline = Instant::now() + self.options.timeout;
        while Instant::now() < deadline {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = self.receive_until(deadline) => {}
            }
        }
        bail!("no answer came within {}", text::format_duration(self.options.timeout))
    }

    /// Serves the sockets until a message has come, a ping or heartbeat was due, or the deadline has passed.
    /// Cancelling this loses no message.
    async fn receive_until(&mut self, deadline: Instant) {
        let open_sockets = self.sockets.iter().flatten().filter(|live| live.is_open());
        let wake_time = open_sockets.map(LiveSocket::next_timer).fold(deadline, Instant::min);

        if let Ok(Some(Arrival { socket, message })) = time::timeout_at(wake_time, self.arrivals.recv()).await
            && let Some(live) = &mut self.sockets[socket]
        {
            match message {
                Some(message) => {
                    for record in self.decoder.decode_message(live.conn, Dir::Down, message) {
                        live.receive(record);
                    }
                }
                None => live.close(),
            }
        }
        for socket in 0..self.sockets.len() {
            self.keep_alive(socket);
        }
    }

    /// Sends a socket's Engine.IO ping and its game's heartbeat, if they are due.
    fn keep_alive(&mut self, socket: usize) {
        let Some(live) = self.sockets[socket].as_mut().filter(|live| live.is_open()) else { return };
        let now = Instant::now();
        live.ping_if_due(now);

        let opening = self.script.open_step(socket);
        if live.take_due_heartbeat(now)
            && let Some(heartbeat) = self.script.adapter(&opening.record).heartbeat(Dir::Up)
        {
            let _ = self.emit(opening.seat, socket, &heartbeat);
        }
    }
}

/// Returns why an expected message is not there, and names what came in its place.
fn explain_missing(live: &LiveSocket, scheduler: &Scheduler) -> String {
    let mut why = if live.is_open() {
        format!("it did not come within {}", text::format_duration(scheduler.push_timeout()))
    } else {
        SOCKET_CLOSED.into()
    };
    let others: Vec<&str> = live.unexpected().take(MAX_NAMED_MESSAGES).map(|record| record.name.as_str()).collect();
    if !others.is_empty() {
        why.push_str(&format!("; what came was {}", others.join(", ")));
    }
    why
}

/// Gives a live request its recorded URL for decoding. A profile knows its traffic by the recorded host and path,
/// which the target need not share.
fn with_recorded_url(request: HttpHead, recorded: &Record) -> HttpHead {
    HttpHead { url: recorded.url().into(), ..request }
}
