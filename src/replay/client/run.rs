//! Takes the players' steps in their recorded order, as far as the server lets it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{self, Instant},
};

use super::{
    ClientOptions, StepKind, StepOutcome, StepResult,
    http_client::Unreachable,
    id_map::IdMap,
    live_socket::{self, Arrival, LiveSocket},
    plan::PlannedStep,
    player::Player,
};
use crate::{
    model::{Dir, EngineIoVersion, HttpHead, Kind, Record, Time, Transport, text},
    replay::{
        Script,
        live_decoder::LiveDecoder,
        script::{ClientAction, ScriptStep},
        websocket,
    },
};

/// How long a player who waits holds up the others. Two machines' clocks may have put a push before its cause.
const GRACE: Duration = Duration::from_millis(500);

/// A call that is answered with "not yet" is repeated for this many time-outs.
const RETRY_TIMEOUTS: u32 = 4;

pub(super) struct Run<'a> {
    script: &'a Script,
    options: &'a ClientOptions,
    report: &'a mut dyn FnMut(StepOutcome) -> Result<()>,
    tasks: &'a [PlannedStep<'a>],
    players: Vec<Player>,
    /// By recorded socket. `None` where it is not open, and that has been reported.
    links: Vec<Option<LiveSocket>>,
    arrivals: (UnboundedSender<Arrival>, UnboundedReceiver<Arrival>),
    ear: LiveDecoder,
    ids: IdMap,
    /// The run's start, and the recording's.
    began: (Instant, Time),
    /// When something was last sent or claimed.
    active: Instant,
    /// It shrinks with each time-out, so that a server that has stopped does not cost one for every step.
    patience: Duration,
    has_reached: bool,
}

enum Next {
    Take(usize),
    Wait(Instant),
}

impl<'a> Run<'a> {
    pub(super) fn new(
        script: &'a Script,
        options: &'a ClientOptions,
        report: &'a mut dyn FnMut(StepOutcome) -> Result<()>,
        mut players: Vec<Player>,
        tasks: &'a [PlannedStep<'a>],
    ) -> Self {
        let (now, start) = (Instant::now(), script.steps[0].record.time);
        tasks.iter().enumerate().for_each(|(number, task)| players[task.step.seat].tasks.push_back(number));
        Self {
            links: script.sockets.iter().map(|_| None).collect(),
            arrivals: mpsc::unbounded_channel(),
            ear: LiveDecoder::new(script.games.clone()),
            ids: IdMap::default(),
            began: (now, start),
            active: now,
            patience: options.timeout,
            has_reached: false,
            script,
            options,
            report,
            tasks,
            players,
        }
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        while let Some(next) = self.next() {
            match next {
                Next::Take(seat) => self.take(seat).await?,
                Next::Wait(until) => self.listen(until).await,
            }
        }
        futures_util::future::join_all(self.links.into_iter().flatten().map(LiveSocket::closed)).await;
        Ok(())
    }

    /// The player with the earliest step that can be taken, or that has been waited for long enough.
    fn next(&self) -> Option<Next> {
        let heads = self.players.iter().enumerate().filter_map(|(seat, player)| Some((*player.tasks.front()?, seat)));
        let (mut heads, now) = (heads.collect::<Vec<_>>(), Instant::now());
        heads.sort_unstable();
        let mut wakes = Vec::new();
        let mut is_first_to_wait = true;
        for (task, seat) in heads {
            let (ScriptStep { action: act, record, .. }, player) = (self.tasks[task].step, &self.players[seat]);
            let due = self.began.0 + self.options.speed.scale(record.time.since(self.began.1));
            let link = act.socket().and_then(|socket| self.links[socket].as_ref());
            let (at, holds_others_until) = match (act, link) {
                (ClientAction::Receive(_), Some(link))
                    if self.tasks[task].skipped.is_none() && link.is_open() && !link.has(record) =>
                {
                    // Later players may be waiting for what the first will send once it has given up.
                    let deadline = std::mem::take(&mut is_first_to_wait).then(|| due.max(self.active) + self.patience);
                    (deadline, due.max(player.since) + GRACE)
                }
                (ClientAction::Receive(_), _) => (Some(now), now),
                _ => {
                    is_first_to_wait &= player.retry.is_none();
                    (Some(player.retry.unwrap_or(due)), due)
                }
            };
            if at.is_some_and(|at| at <= now) {
                return Some(Next::Take(seat));
            }
            wakes.extend(at);
            if holds_others_until > now {
                wakes.push(holds_others_until);
                break;
            }
        }
        wakes.into_iter().min().map(Next::Wait)
    }

    async fn take(&mut self, seat: usize) -> Result<()> {
        let (tasks, script, started) = (self.tasks, self.script, Instant::now());
        let task = &tasks[self.players[seat].tasks[0]];
        let whole = |record: Option<&'a Record>| record.map(|record| script.load_body(record)).transpose();
        let (step, response, interim) =
            (script.load_body(&task.step.record)?, whole(task.response)?, whole(task.interim)?);
        let step = &*step;
        let (verb, expected) = match &task.step.action {
            ClientAction::Call(_) => (StepKind::Call, response.as_deref()),
            ClientAction::Open(_) | ClientAction::Close(_) => (StepKind::Connect, None),
            ClientAction::Send(_) => (StepKind::Emit, None),
            ClientAction::Receive(_) => {
                (if step.kind == Kind::Ack { StepKind::Ack } else { StepKind::Push }, Some(step))
            }
        };
        let ending = match (&task.skipped, &task.step.action) {
            (Some(why), _) => Ok(Some(StepResult::Skipped(why.clone()))),
            (_, ClientAction::Call(_)) => self.call(seat, step, expected).await,
            (_, &ClientAction::Open(socket)) => self.open(seat, socket, step).await.map(|()| Some(StepResult::Done)),
            (_, &ClientAction::Close(socket)) => Ok(self.links[socket].as_mut().map(LiveSocket::close).and(None)),
            (_, &ClientAction::Send(socket) | &ClientAction::Receive(socket)) if self.links[socket].is_none() => {
                Ok(Some(StepResult::Skipped("its socket is not open".into())))
            }
            (_, &ClientAction::Send(socket)) => self.emit(seat, socket, step).map(|()| Some(StepResult::Done)),
            (_, &ClientAction::Receive(socket)) => self.claim(seat, socket, step).map(Some),
        };
        let ending = match ending {
            Err(error) if !self.has_reached && error.is::<Unreachable>() => return Err(error),
            ending => ending.unwrap_or_else(|why| Some(StepResult::Missing(format!("{why:#}")))),
        };
        if step.dir == Dir::Up || matches!(ending, Some(StepResult::Received(_))) {
            self.active = Instant::now();
        }
        let players = &self.script.players;
        let number = players[..=seat].iter().flatten().count();
        let number = (players[seat].is_some() && players.iter().flatten().count() > 1).then_some(number);
        let player = &mut self.players[seat];
        let took = if step.dir == Dir::Up { started.elapsed() } else { player.since.elapsed() };
        let expected = if player.retry.is_some() { interim.as_deref() } else { expected };
        if player.retry.is_none() {
            player.tasks.pop_front();
            player.since = Instant::now();
        }
        ending.map_or(Ok(()), |ending| {
            (self.report)(StepOutcome { player: number, kind: verb, recorded: step, expected, result: ending, took })
        })
    }

    async fn call(&mut self, seat: usize, recorded: &Record, expected: Option<&Record>) -> Result<Option<StepResult>> {
        let (script, player) = (self.script, &mut self.players[seat]);
        if player.retry.take().is_none() {
            player.since = Instant::now();
        }
        let (mut request, body) = player.adapt(script, self.options, &self.ids, recorded);
        if let Err(why) = script.encode(&mut request, &body) {
            return Ok(Some(StepResult::Skipped(format!("{why:#}"))));
        }
        let http = request.http.unwrap_or_default();
        let calling = player.http_client.clone().call(http.clone(), request.raw.clone());
        let (head, raw) = self.in_time(calling).await?;
        let conn = self.ear.open();
        self.ear.decode_http(conn, as_if_sent_to(recorded, http), request.raw);
        let response = self.ear.decode_http(conn, head, raw).0;
        self.ear.close(conn);
        self.has_reached = true;

        let (dialect, player) = (script.dialect(recorded), &mut self.players[seat]);
        player.heard(&response);
        let wanted = expected.filter(|expected| dialect.retry_after(expected).is_none());
        match (wanted, dialect.retry_after(&response)) {
            (Some(_), Some(pause)) => {
                let waited = player.since.elapsed();
                ensure!(
                    waited < self.options.timeout * RETRY_TIMEOUTS,
                    "it still said to try again after {}",
                    text::format_duration(waited)
                );
                player.retry = Some(Instant::now() + pause.min(self.options.timeout));
            }
            (Some(wanted), None) => self.ids.learn(dialect, wanted.node(), response.node()),
            (None, _) => {}
        }
        Ok(Some(StepResult::Received(response.into())))
    }

    async fn open(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        let is_engine_io = self.script.sockets[socket].framing.is_some();
        let mut recorded = recorded.clone();
        recorded.http.iter_mut().filter(|_| is_engine_io).for_each(without_polling);
        let http = self.players[seat].adapt(self.script, self.options, &self.ids, &recorded).0.http.unwrap_or_default();
        let upgrading = self.players[seat].http_client.clone().upgrade(http.clone());
        let (head, connection) = self.in_time(upgrading).await?;
        let (conn, deadline) = (self.ear.open(), Instant::now() + self.options.timeout);
        for http in [as_if_sent_to(&recorded, http), head] {
            self.ear.decode_http(conn, http, Bytes::new());
        }
        self.has_reached = true;
        self.links[socket] = Some(LiveSocket::new(socket, conn, connection, self.arrivals.0.clone()));
        while let Some(link) = self.links[socket].as_ref().filter(|link| is_engine_io && !link.is_greeted) {
            if !link.is_open() || Instant::now() >= deadline {
                self.links[socket] = None;
                return Err(anyhow!("the socket opened, but Engine.IO's open packet did not come"));
            }
            self.listen(deadline).await;
        }
        Ok(())
    }

    fn emit(&mut self, seat: usize, socket: usize, recorded: &Record) -> Result<()> {
        let (mut emit, body) = self.players[seat].adapt(self.script, self.options, &self.ids, recorded);
        self.links[socket].take_if(|link| !link.is_open());
        let link = self.links[socket].as_mut().context(CLOSED)?;
        if let (Transport::SocketIo(packet), Some(framing)) =
            (&mut emit.transport, &self.script.sockets[socket].framing)
        {
            packet.engine = framing.engine;
            let asked =
                recorded.pair.filter(|_| recorded.kind == Kind::Ack).and_then(|event| link.asked.remove(&event));
            packet.ack_id = asked.and_then(|event| event.packet()?.ack_id).or(packet.ack_id);
        }
        for message in self.script.encode_messages(&mut emit, &body)? {
            // The server's packets are read in the light of the client's.
            self.ear.decode_message(link.conn, Dir::Up, message.clone());
            link.send([message]);
        }
        if emit.expects_answer() {
            link.asked.insert(recorded.id, emit);
        }
        Ok(())
    }

    fn claim(&mut self, seat: usize, socket: usize, expected: &Record) -> Result<StepResult> {
        let link = self.links[socket].as_mut().context(CLOSED)?;
        let Some(heard) = link.take(expected) else {
            let others: Vec<&str> = link.unclaimed().take(5).map(|heard| heard.name.as_str()).collect();
            let others = (!others.is_empty()).then(|| format!("; what came was {}", others.join(", ")));
            let why = if link.is_open() {
                format!("it did not come within {}", text::format_duration(self.patience))
            } else {
                CLOSED.into()
            };
            self.patience = (self.patience / 2).max(self.options.timeout / 20);
            self.links[socket].take_if(|link| !link.is_open());
            return Ok(StepResult::Missing(why + &others.unwrap_or_default()));
        };
        let dialect = self.script.dialect(expected);
        self.ids.learn(dialect, expected.node(), heard.node());
        self.players[seat].heard(&heard);
        if heard.expects_answer() {
            link.asked.insert(expected.id, heard.clone());
        }
        let emit = expected.pair.filter(|_| heard.kind == Kind::Ack).and_then(|emit| link.asked.remove(&emit));
        let arguments = || heard.node().value();
        Ok(match emit.and_then(|emit| Some((dialect.ack(&emit, Some(arguments()))?, arguments()))) {
            Some((needed, arguments)) if needed != arguments => {
                StepResult::WrongAck(format!("it is {arguments}, and must be {needed}"))
            }
            _ => StepResult::Received(heard.into()),
        })
    }

    /// Keeps the sockets alive meanwhile.
    async fn in_time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut work, deadline) = (std::pin::pin!(work), Instant::now() + self.options.timeout);
        while Instant::now() < deadline {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = self.listen(deadline) => {}
            }
        }
        Err(anyhow!("no answer came within {}", text::format_duration(self.options.timeout)))
    }

    /// Returns when a message has come, a ping or heartbeat was due, or it is time. It is safe to cancel.
    async fn listen(&mut self, until: Instant) {
        let timers =
            self.links.iter().flatten().filter(|link| link.is_open()).flat_map(|link| [link.next_ping, link.next_beat]);
        if let Ok(Some((socket, message))) =
            time::timeout_at(timers.fold(until, Instant::min), self.arrivals.1.recv()).await
            && let Some(link) = &mut self.links[socket]
        {
            match message {
                Some(message) => self
                    .ear
                    .decode_message(link.conn, Dir::Down, message)
                    .into_iter()
                    .for_each(|heard| link.hear(heard)),
                None => link.close(),
            }
        }
        (0..self.links.len()).for_each(|socket| self.keep_alive(socket));
    }

    fn keep_alive(&mut self, socket: usize) {
        let (Some(link), now) = (self.links[socket].as_mut().filter(|link| link.is_open()), Instant::now()) else {
            return;
        };
        if link.next_ping <= now {
            link.next_ping = now + link.ping_interval;
            let framing = self.script.sockets[socket].framing.as_ref();
            link.send(framing.filter(|framing| framing.engine == EngineIoVersion::V3).map(|_| websocket::text("2")));
        }
        if link.next_beat <= now {
            link.next_beat = now + live_socket::HEARTBEAT;
            let ScriptStep { seat, record, .. } = self.script.open_step(socket);
            if let Some(beat) = self.script.dialect(record).heartbeat(Dir::Up) {
                let _ = self.emit(*seat, socket, &beat);
            }
        }
    }
}

const CLOSED: &str = "the server had closed the socket";

/// A session that started by polling is played over WebSocket from its start.
fn without_polling(request: &mut HttpHead) {
    let (path, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
    let is_kept = |pair: &&str| !matches!(pair.split('=').next(), Some("sid" | "t" | "b64" | "transport" | ""));
    let pairs: Vec<&str> = query.split('&').filter(is_kept).chain(["transport=websocket"]).collect();
    (request.url, request.method) = (format!("{path}?{}", pairs.join("&")), "GET".into());
}

/// A profile knows its traffic by the recorded host and path, which the target need not share.
fn as_if_sent_to(recorded: &Record, request: HttpHead) -> HttpHead {
    HttpHead { url: recorded.url().into(), ..request }
}
