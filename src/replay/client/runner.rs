//! Plays each planned step against the live server, and reports how it went.

mod calls;
mod grpc;
mod sockets;

use std::pin::pin;

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};

use super::{
    grpc_calls::GrpcCalls,
    http_client::Unreachable,
    id_map::IdMap,
    live_checks::{CheckedRun, LiveChecks},
    live_socket::{Arrival, LiveSocket},
    options::ClientOptions,
    player::Player,
    player_role_assignment::Seating,
    scheduler::{Awaited, NextMove, Scheduler},
    step_outcome::{StepKind, StepOutcome, StepResult},
    step_selection::{self, PlannedStep},
    wrong_base_path_detection::{EndpointTally, WrongBase},
};
use crate::{
    model::{Dir, HttpHead, Kind, Record, text},
    replay::{
        Script, check_required_keys,
        live_decoder::LiveDecoder,
        recorded_steps::{ClientAction, ScriptStep},
    },
};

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
    check_required_keys::check_all_decrypted(script)?;
    let players = Player::for_each_seat(script, options)?;

    let signups = if options.signup { signup_steps(script, &players) } else { Vec::new() };
    let mut plan: Vec<PlannedStep> = signups.iter().map(PlannedStep::from).collect();
    plan.extend(step_selection::plan_steps(script));
    step_selection::skip_other_transport(script, &options.target, &mut plan)?;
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
    grpc_calls: GrpcCalls,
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
            grpc_calls: GrpcCalls::new(),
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
        planned.skipped.as_deref().or(self.seating.reason_to_skip(planned.step.seat, position).filter(|_| !is_close))
    }

    /// Returns what the step at a position of the plan is waiting for.
    fn awaited_by(&self, position: usize) -> Awaited {
        let step = self.plan[position].step;
        if self.seating.awaits_opponent(step.seat, position, |seat| &self.players[seat].remaining_steps) {
            return Awaited::Opponent;
        }
        if let ClientAction::InCall(call) = step.action {
            return if self.awaits_in_grpc_call(call, &step.record) { Awaited::Message } else { Awaited::Nothing };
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
            ClientAction::Call(_) if script.grpc_calls.contains_key(&recorded.id) => (StepKind::Connect, None),
            ClientAction::InCall(_) if recorded.dir == Dir::Up => (StepKind::Emit, None),
            ClientAction::InCall(_) if recorded.kind == Kind::Message => (StepKind::Push, Some(recorded)),
            ClientAction::InCall(_) => (StepKind::Call, Some(recorded)),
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
        self.grpc_calls.finish_requests(recorded.id);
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
            ClientAction::Call(_) if self.script.grpc_calls.contains_key(&recorded.id) => {
                self.start_grpc_call(route.seat, recorded).await?;
                StepResult::Done
            }
            ClientAction::InCall(call) => return self.play_in_grpc_call(route.seat, call, recorded),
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

        tokio::select! {
            biased;
            Some(arrival) = self.arrivals.recv() => self.receive(arrival),
            Some(event) = self.grpc_calls.next_event() => self.grpc_calls.receive(event, &mut self.decoder),
            () = time::sleep_until(wake_time) => {}
        }
        for socket in 0..self.sockets.len() {
            self.keep_alive(socket);
        }
    }
}

/// Gives a live request its recorded URL for decoding. A profile knows its traffic by the recorded host and path,
/// which the target need not share.
fn with_recorded_url(request: HttpHead, recorded: &Record) -> HttpHead {
    HttpHead { url: recorded.url().into(), ..request }
}
