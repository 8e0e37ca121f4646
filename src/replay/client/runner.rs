//! Plays each planned step against the live server, and reports how it went.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use foldhash::HashSet;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};

use super::{
    base_path::{self, EndpointTally, WrongBase},
    http_client::{self, Unreachable},
    id_map::{IdMap, set_keeping_type},
    live_checks::{CheckedRun, LiveChecks},
    live_socket::{Arrival, LiveSocket, SocketConnection},
    options::ClientOptions,
    outcome::{StepKind, StepOutcome, StepResult},
    plan::{self, PlannedStep},
    player::Player,
    scheduler::{Awaited, NextMove, Scheduler},
    seating::Seating,
    target::Target,
};
use crate::{
    decode::socketio::{self, Peer},
    model::{Dir, HttpHead, Json, Kind, Opcode, Record, Transport, text},
    replay::{
        Script,
        live_decoder::LiveDecoder,
        preflight,
        script::{ClientAction, ScriptStep},
        tcp_socket::FrameCoder,
    },
    wire::WebSocketMessage,
};

/// A call whose response says to try again is repeated for this many time-outs.
const RETRY_TIMEOUTS: u32 = 4;

/// How many unexpected messages are named when an expected one is missing.
const MAX_NAMED_MESSAGES: usize = 5;

const SOCKET_CLOSED: &str = "the server had closed the socket";

/// Plays every client of a script to the end, whatever the server answers, and passes each outcome to `report`.
/// Returns what the rules of `check` found in the live traffic. Fails if the script cannot be played, or the server
/// cannot be reached at all.
pub async fn play(
    script: &Script,
    options: &ClientOptions,
    report: &mut dyn FnMut(StepOutcome) -> Result<()>,
) -> Result<CheckedRun> {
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
    plan::skip_other_transport(script, &options.target, &mut plan)?;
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

/// Who takes a step, and on which socket.
#[derive(Clone, Copy)]
struct Route {
    /// The live player.
    seat: usize,
    /// The position in `sockets` of that player's socket. It means nothing for a call.
    socket: usize,
}

/// The state of all clients during one run.
struct Runner<'a> {
    script: &'a Script,
    options: &'a ClientOptions,
    report: &'a mut dyn FnMut(StepOutcome) -> Result<()>,
    plan: &'a [PlannedStep<'a>],
    /// Indexed by seat.
    players: Vec<Player>,
    /// Indexed by the recorded socket whose step opened it. `None` where the socket is not open, and that has been reported.
    sockets: Vec<Option<LiveSocket>>,
    arrival_sender: UnboundedSender<Arrival>,
    arrivals: UnboundedReceiver<Arrival>,
    decoder: LiveDecoder,
    ids: IdMap,
    scheduler: Scheduler,
    seating: Seating,
    checks: LiveChecks,
    endpoints: EndpointTally,
    /// The [`relay_identity`](crate::replay::ReplayAdapter::relay_identity) of each emit that has been sent.
    sent_identities: HashSet<String>,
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
            seating: Seating::new(script, plan),
            checks: LiveChecks::new(&script.games),
            endpoints: EndpointTally::default(),
            sent_identities: HashSet::default(),
            has_reached_server: false,
        }
    }

    async fn run(mut self) -> Result<CheckedRun> {
        while let Some(next) = self.scheduler.next_move(self.plan, &self.players, |step| self.awaited_by(step)) {
            match next {
                NextMove::Play(seat) => self.play_next_step(seat).await?,
                NextMove::WaitUntil(deadline) => self.receive_until(deadline).await,
            }
        }
        futures_util::future::join_all(self.sockets.into_iter().flatten().map(LiveSocket::close_and_wait)).await;
        self.endpoints.ensure_any_known(&self.options.target)?;
        Ok(self.checks.finish())
    }

    /// Returns the live player and the live socket for the step at a position of the plan.
    fn route(&self, position: usize) -> Route {
        let step = self.plan[position].step;
        let seat = self.seating.live_seat(step.seat, position);
        let recorded_socket = step.action.socket().unwrap_or_default();
        let is_latest = self.players[step.seat].latest_recorded_socket == Some(recorded_socket);
        let latest = self.players[seat].latest_live_socket.filter(|_| is_latest);
        Route { seat, socket: latest.unwrap_or(recorded_socket) }
    }

    fn reason_to_skip(&self, position: usize) -> Option<&'a str> {
        let planned = &self.plan[position];
        let is_close = matches!(planned.step.action, ClientAction::Close(_));
        planned.skipped.as_deref().or(self.seating.reason_to_skip(position).filter(|_| !is_close))
    }

    /// Returns what the step at a position of the plan is waiting for.
    fn awaited_by(&self, position: usize) -> Awaited {
        let step = self.plan[position].step;
        if self.seating.awaits_opponent(step.seat, position, |seat| &self.players[seat].remaining_steps) {
            return Awaited::Opponent;
        }
        let live = step.action.socket().and_then(|_| self.sockets[self.route(position).socket].as_ref());
        let Some(live) = live.filter(|live| live.is_open() && self.reason_to_skip(position).is_none()) else {
            return Awaited::Nothing;
        };
        match step.action {
            ClientAction::Open(_) if live.awaits_handshake() => Awaited::Greeting,
            ClientAction::Receive(_) if self.find_counterpart(live, &step.record).is_none() => Awaited::Message,
            _ => Awaited::Nothing,
        }
    }

    /// Returns the place in a socket's inbox of the counterpart of a recorded push or ack. A push that relays another
    /// emit is none, but one that relays no emit may be this one, changed.
    fn find_counterpart(&self, live: &LiveSocket, expected: &Record) -> Option<usize> {
        let adapter = self.script.adapter(expected);
        let expected_identity = adapter.relay_identity(expected).filter(|_| expected.kind == Kind::Event);
        live.find_received(expected, |received| match (&expected_identity, adapter.relay_identity(received)) {
            (Some(expected), Some(identity)) => identity == *expected || !self.sent_identities.contains(&identity),
            _ => true,
        })
    }

    /// Plays the next step of one recorded player and reports it. A call that must be repeated stays that player's
    /// next step, and so does the opening of a socket until the server has greeted it.
    async fn play_next_step(&mut self, seat: usize) -> Result<()> {
        let started = Instant::now();
        let script = self.script;
        let position = self.players[seat].remaining_steps[0];
        let planned = &self.plan[position];
        let route = self.route(position);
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
        let result = match self.perform(position, route, recorded, expected).await {
            Ok(result) => result,
            Err(error) if !self.has_reached_server && error.is::<Unreachable>() => return Err(error),
            Err(error) if error.is::<WrongBase>() => return Err(error),
            Err(error) => Some(StepResult::Missing(format!("{error:#}"))),
        };
        let received = if let Some(StepResult::Received(live)) = &result { Some(&**live) } else { None };
        self.seating.on_push(script, position, received);
        if recorded.dir == Dir::Up || received.is_some() {
            self.scheduler.note_activity();
        }

        let player = &mut self.players[seat];
        if result.is_none() && matches!(planned.step.action, ClientAction::Open(_)) {
            return Ok(());
        }
        let has_waited = recorded.dir == Dir::Down || kind == StepKind::Connect;
        let took = if has_waited { player.step_started.elapsed() } else { started.elapsed() };
        if player.retry_at.is_some() {
            expected = retry_response.as_deref();
        } else {
            player.remaining_steps.pop_front();
            player.step_started = Instant::now();
        }

        let Some(result) = result else { return Ok(()) };
        let player = script.player_number(route.seat);
        (self.report)(StepOutcome { player, kind, recorded, expected, result, took })
    }

    /// Does what a step says. Returns `None` if there is nothing to report: a socket was closed, or has yet to be
    /// greeted.
    async fn perform(
        &mut self,
        position: usize,
        route: Route,
        recorded: &Record,
        expected: Option<&Record>,
    ) -> Result<Option<StepResult>> {
        if let Some(why) = self.reason_to_skip(position) {
            return Ok(Some(StepResult::Skipped(why.into())));
        }
        let step = self.plan[position].step;
        let result = match step.action {
            ClientAction::Call(_) => self.call(step.seat, route.seat, recorded, expected).await?,
            ClientAction::Open(socket) if self.sockets[socket].is_none() => {
                self.players[step.seat].step_started = Instant::now();
                self.players[step.seat].latest_recorded_socket = Some(socket);
                self.players[route.seat].latest_live_socket = Some(socket);
                self.open_socket(route.seat, socket, recorded).await?;
                return Ok(None);
            }
            ClientAction::Open(socket) => {
                let is_greeted = self.sockets[socket].take_if(|live| live.awaits_handshake()).is_none();
                ensure!(is_greeted, "the socket opened, but Engine.IO's open packet did not come");
                StepResult::Done
            }
            ClientAction::Close(_) => {
                self.close_socket(route.socket, Dir::Up);
                return Ok(None);
            }
            ClientAction::Send(_) | ClientAction::Receive(_) if self.sockets[route.socket].is_none() => {
                StepResult::Skipped("its socket is not open".into())
            }
            ClientAction::Send(recorded_socket) => {
                self.emit(route, recorded_socket, recorded)?;
                StepResult::Done
            }
            ClientAction::Receive(_) => self.take_expected(route, recorded)?,
        };
        Ok(Some(result))
    }

    /// Has the live player in `live_seat` send a request of the recorded `seat`. Schedules a retry if the response says
    /// to try again, and `expected` does not.
    async fn call(
        &mut self,
        seat: usize,
        live_seat: usize,
        recorded: &Record,
        expected: Option<&Record>,
    ) -> Result<StepResult> {
        let (script, options) = (self.script, self.options);
        let player = &mut self.players[seat];
        let is_retry = player.retry_at.take().is_some();
        if !is_retry {
            player.step_started = Instant::now();
        }
        let request = match self.prepare_request(live_seat, &options.target, recorded) {
            Ok(request) => request,
            Err(why) => return Ok(StepResult::Skipped(format!("{why:#}"))),
        };
        let (request, response) = self.exchange(live_seat, request, recorded).await?;
        self.checks.check(&request);
        self.checks.check(&response);
        let Some(expected) = expected else { return Ok(StepResult::Received(response.into())) };
        self.checks.pair(&request, recorded);
        self.checks.pair(&response, expected);

        for other_base in self.endpoints.count(script, &options.target, recorded, expected, &response) {
            self.try_other_base(live_seat, other_base, recorded, expected).await?;
        }

        let adapter = script.adapter(recorded);
        let player = &mut self.players[seat];
        if adapter.retry_after(expected).is_none() {
            if let Some(pause) = adapter.retry_after(&response) {
                let waited = player.step_started.elapsed();
                if waited >= options.timeout * RETRY_TIMEOUTS {
                    bail!("it still said to try again after {}", text::format_duration(waited));
                }
                player.retry_at = Some(Instant::now() + pause.min(options.timeout));
            } else {
                self.ids.learn(adapter, expected.node(), response.node());
            }
        }
        Ok(StepResult::Received(response.into()))
    }

    /// Returns a recorded request as a live player sends it to `target`, encoded.
    fn prepare_request(&mut self, seat: usize, target: &Target, recorded: &Record) -> Result<Record> {
        let (mut request, body) = self.players[seat].adapt(self.script, target, &self.ids, recorded);
        self.script.encode(&mut request, &Json::from_serialize(&body))?;
        Ok(request)
    }

    /// Sends a prepared request, and returns it and its response as a capture would have decoded them.
    async fn exchange(&mut self, seat: usize, request: Record, recorded: &Record) -> Result<(Record, Record)> {
        let request_head = request.http.unwrap_or_default();
        let exchange = self.players[seat].http_client.clone().call(request_head.clone(), request.raw.clone());
        let (response_head, response_body) = self.with_timeout(exchange).await?;
        self.has_reached_server = true;

        let conn = self.decoder.open();
        let request = self.decoder.decode_http(conn, with_recorded_url(request_head, recorded), request.raw).record;
        let response = self.decoder.decode_http(conn, response_head, response_body).record;
        self.decoder.close(conn);
        self.players[seat].on_receive(&response);
        Ok((request, response))
    }

    /// Repeats a call under another base path, and fails if the server has its endpoint there.
    async fn try_other_base(
        &mut self,
        seat: usize,
        other: Target,
        recorded: &Record,
        expected: &Record,
    ) -> Result<(), WrongBase> {
        if let Ok(request) = self.prepare_request(seat, &other, recorded)
            && let Ok((_, response)) = self.exchange(seat, request, recorded).await
            && base_path::has_endpoint(self.script, expected, &response)
        {
            let wrong = self.options.target.clone().into();
            return Err(WrongBase::Found { call: recorded.name.clone(), wrong, right: other.into() });
        }
        Ok(())
    }

    /// Opens the live counterpart of a recorded socket. It does not wait for Engine.IO's open packet.
    async fn open_socket(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        // A server that has not yet seen a player's old socket close would take the new one for a third player.
        for closing in self.sockets.iter_mut().flatten().filter_map(LiveSocket::take_closing) {
            let _ = closing.await;
        }

        let arrivals = self.arrival_sender.clone();
        if let Some(server) = self.options.target.tcp_server() {
            let coder = FrameCoder::new(&self.script.games, recorded, Dir::Down)?;
            let connection =
                SocketConnection::Tcp(self.with_timeout(http_client::connect_raw(server)).await?, coder.into());
            self.has_reached_server = true;
            let conn = self.decoder.open_tcp(recorded);
            self.sockets[socket] =
                Some(LiveSocket::start(socket, seat, conn, connection, Peer::client(None), arrivals));
            return Ok(());
        }

        let version = self.script.sockets[socket].version();
        let mut recorded = recorded.clone();
        // A session that started by polling is played over WebSocket from its start.
        if version.is_some()
            && let Some(head) = &mut recorded.http
        {
            socketio::request::switch_to_websocket(head);
        }

        let player = &mut self.players[seat];
        let (request, _) = player.adapt(self.script, &self.options.target, &self.ids, &recorded);
        let request_head = request.http.unwrap_or_default();
        let upgrade = player.http_client.clone().upgrade(request_head.clone());
        let (response_head, connection) = self.with_timeout(upgrade).await?;
        self.has_reached_server = true;

        let conn = self.decoder.open();
        for head in [with_recorded_url(request_head, &recorded), response_head] {
            self.checks.check(&self.decoder.decode_http(conn, head, Bytes::new()).record);
        }
        let connection = SocketConnection::WebSocket(connection.into());
        self.sockets[socket] = Some(LiveSocket::start(socket, seat, conn, connection, Peer::client(version), arrivals));
        Ok(())
    }

    /// Closes a live socket that is open, and tells the checks. `dir` is the direction of the closing.
    fn close_socket(&mut self, socket: usize, dir: Dir) {
        let Some(live) = self.sockets[socket].as_mut().filter(|live| live.is_open()) else { return };
        live.close();
        for record in self.decoder.decode_message(live.conn, dir, WebSocketMessage::new(Opcode::Close, Bytes::new())) {
            self.checks.check(&record);
        }
    }

    /// Sends a message of a recorded socket on a live one, as the live player's own.
    fn emit(&mut self, route: Route, recorded_socket: usize, recorded: &Record) -> Result<()> {
        let script = self.script;
        let adapter = script.adapter(recorded);
        let (mut emit, mut body) = self.players[route.seat].adapt(script, &self.options.target, &self.ids, recorded);
        self.forget_if_closed(route.socket);
        let live = self.sockets[route.socket].as_mut().context(SOCKET_CLOSED)?;

        if let Some(number) = adapter.emit_number(recorded, &mut body)
            && let Some(recorded_number) = number.as_i64().or_else(|| number.as_str()?.parse().ok())
        {
            set_keeping_type(number, &live.emit_numbers.live_number(recorded_socket, recorded_number).to_string());
        }
        if let Transport::SocketIo(framing) = &mut emit.transport {
            if recorded.kind != Kind::Ack {
                framing.ack_id = framing.ack_id.map(|id| live.ack_ids.live_number(recorded_socket, id as i64) as u64);
            } else if let Some(event) = recorded.pair.and_then(|event| live.unacked_events.remove(&event)) {
                // An ack must repeat the id that the live server gave its event.
                framing.ack_id = event.packet().and_then(|framing| framing.ack_id).or(framing.ack_id);
            }
        }

        for message in script.encode_messages(recorded_socket, &mut emit, &Json::from_serialize(&body))? {
            // The decoder needs the client's packets in order to decode the server's.
            for sent in self.decoder.decode_message(live.conn, Dir::Up, message.clone()) {
                self.checks.check(&sent);
                self.checks.pair(&sent, recorded);
            }
            live.send(message);
        }
        self.sent_identities.extend(adapter.relay_identity(recorded));
        if emit.expects_answer() {
            live.unacked_events.insert(recorded.id, emit);
        }
        Ok(())
    }

    /// Takes the live counterpart of a recorded push or ack, which the scheduler has already waited for.
    fn take_expected(&mut self, Route { seat, socket }: Route, expected: &Record) -> Result<StepResult> {
        let place = self.sockets[socket].as_ref().and_then(|live| self.find_counterpart(live, expected));
        let live = self.sockets[socket].as_mut().context(SOCKET_CLOSED)?;
        let Some(received) = place.and_then(|place| live.take_received(place)) else {
            let why = explain_missing(live, &self.scheduler);
            self.scheduler.note_missing_push();
            self.checks.note_missing_push();
            self.forget_if_closed(socket);
            return Ok(StepResult::Missing(why));
        };

        let adapter = self.script.adapter(expected);
        self.checks.pair(&received, expected);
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
                        self.checks.check(&record);
                        live.receive(record);
                    }
                }
                None => self.close_socket(socket, Dir::Down),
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
        let route = Route { seat: live.seat, socket };
        if live.take_due_heartbeat(now)
            && let Some(heartbeat) = self.script.adapter(&opening.record).heartbeat(Dir::Up)
        {
            let _ = self.emit(route, socket, &heartbeat);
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
