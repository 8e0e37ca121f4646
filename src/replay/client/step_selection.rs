//! Decides which steps of a script the clients play, which they skip, and which retries count as one call.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::target::Target;
use crate::{
    decode::socketio::PacketType,
    model::{Body, Dir, Kind, Record, Transport},
    replay::{
        Script, incomplete_payloads,
        recorded_steps::{ClientAction, ScriptStep},
        websocket,
    },
};

/// A step of the script that a client will play, or report as skipped.
pub(super) struct PlannedStep<'a> {
    pub(super) step: &'a ScriptStep,
    /// The recorded response to the call's last attempt.
    pub(super) response: Option<&'a Record>,
    /// A recorded response to an earlier attempt, which told the client to try again.
    pub(super) retry_response: Option<&'a Record>,
    /// Why the step is not played.
    pub(super) skipped: Option<String>,
}

impl<'a> From<&'a ScriptStep> for PlannedStep<'a> {
    fn from(step: &'a ScriptStep) -> Self {
        Self { step, response: step.response(), retry_response: None, skipped: None }
    }
}

/// Returns the steps to play. A call that was repeated until it succeeded becomes one step, because a live server
/// takes its own time.
pub(super) fn plan_steps(script: &Script) -> Vec<PlannedStep<'_>> {
    let mut planner = Planner {
        script,
        main_host: main_host(script),
        steps: Vec::new(),
        retrying: HashMap::default(),
        awaiting_heartbeat: HashSet::default(),
        foreign_sockets: HashSet::default(),
        interrupted_sockets: HashSet::default(),
    };
    for step in &script.steps {
        if !planner.merge_retry(step) && planner.is_reported(step) {
            let skipped = planner.reason_to_skip(step);
            planner.steps.push(PlannedStep { skipped, ..step.into() });
        }
    }
    planner.steps
}

/// Skips the steps that are on a game's TCP connections, or all others if the target is `tcp://`. Fails if none is left.
pub(super) fn skip_other_transport(script: &Script, target: &Target, plan: &mut [PlannedStep]) -> Result<()> {
    let (why, is_target_tcp) = match target.tcp_server() {
        Some(_) => ("it is HTTP, which needs --target http://HOST:PORT/", true),
        None => ("it is a game's own TCP protocol, which needs --target tcp://HOST:PORT", false),
    };
    let mut has_playable_step = false;
    for planned in plan {
        if script.is_tcp_step(planned.step) == is_target_tcp {
            has_playable_step = true;
        } else {
            planned.skipped = Some(why.into());
        }
    }
    ensure!(has_playable_step, why);
    Ok(())
}

struct Planner<'a> {
    script: &'a Script,
    main_host: Option<&'a str>,
    steps: Vec<PlannedStep<'a>>,
    /// By seat and name, the position in `steps` of each call whose latest response said to try again.
    retrying: HashMap<(usize, &'a str), usize>,
    /// The sockets on which the client's latest heartbeat is still unanswered.
    awaiting_heartbeat: HashSet<usize>,
    /// The sockets to other servers than the target.
    foreign_sockets: HashSet<usize>,
    /// The sockets on which a message cannot be sent, so that the server cannot be expected to go on as recorded.
    interrupted_sockets: HashSet<usize>,
}

impl<'a> Planner<'a> {
    /// Merges a call that repeats an earlier one into that one's step. Returns false if the step is no such call.
    fn merge_retry(&mut self, step: &'a ScriptStep) -> bool {
        if !matches!(step.action, ClientAction::Call(_)) {
            return false;
        }
        let key = (step.seat, step.record.name.as_str());
        let earlier = self.retrying.remove(&key);
        let adapter = self.script.adapter(&step.record);
        if step.response().is_some_and(|response| adapter.retry_after(response).is_some()) {
            self.retrying.insert(key, earlier.unwrap_or(self.steps.len()));
        }

        let Some(earlier) = earlier else { return false };
        let planned = &mut self.steps[earlier];
        planned.retry_response = planned.response;
        planned.response = step.response();
        true
    }

    /// Whether a step belongs in the plan at all, to be played or to be reported as skipped.
    fn is_reported(&mut self, step: &ScriptStep) -> bool {
        let record = &step.record;
        match step.action {
            // The server pushed what has an even stream id, with no request from the client.
            ClientAction::Call(_) => record.stream.is_none_or(|stream| stream % 2 == 1),
            ClientAction::InCall(_) => !self.is_foreign(record),
            ClientAction::Open(socket) if self.is_foreign(record) => {
                self.foreign_sockets.insert(socket);
                true
            }
            _ if step.action.socket().is_some_and(|socket| self.foreign_sockets.contains(&socket)) => false,
            ClientAction::Send(socket) if record.heartbeat => {
                self.awaiting_heartbeat.insert(socket);
                true
            }
            // A heartbeat that answers none of the client's comes when the server pleases.
            ClientAction::Receive(socket) if record.heartbeat && record.kind != Kind::Ack => {
                self.awaiting_heartbeat.remove(&socket)
            }
            ClientAction::Receive(_) => PacketType::of_control(record) != Some(PacketType::Close),
            _ => true,
        }
    }

    /// Returns why a step cannot be played, or `None` if it can.
    fn reason_to_skip(&mut self, step: &ScriptStep) -> Option<String> {
        let record = &step.record;
        if record.kind == Kind::Request && self.is_foreign(record) {
            return Some(format!("it went to another server, {}", record.host));
        }
        let why = match &step.action {
            ClientAction::Call(None) => "the recording has no response to it",
            ClientAction::Call(Some(response)) if self.script.games.of(response).is_some() && lacks_body(record) => {
                "its body is not in the recording, or did not decode"
            }
            ClientAction::Call(_) if incomplete_payloads::why_incomplete(record).is_some() => {
                "its body is not all in the recording"
            }
            ClientAction::Call(Some(response)) if incomplete_payloads::is_open_event_stream(response) => {
                "its answer is an event stream that had not ended"
            }
            ClientAction::Send(socket) | ClientAction::Receive(socket) if self.interrupted_sockets.contains(socket) => {
                "an earlier message of its socket could not be sent"
            }
            ClientAction::Send(socket) if incomplete_payloads::why_incomplete(record).is_some() => {
                self.interrupted_sockets.insert(*socket);
                "its payload is not all in the recording"
            }
            ClientAction::Receive(_) if incomplete_payloads::is_fragment(record) => {
                "the recording has only a fragment of it"
            }
            _ => return None,
        };
        Some(why.into())
    }

    /// Whether a record is no game's, and went to another server than the one that the target stands for.
    fn is_foreign(&self, record: &Record) -> bool {
        self.script.games.of(record).is_none()
            && !record.host.is_empty()
            && Some(record.host.as_str()) != self.main_host
    }
}

/// Whether a request did not decode, or is a `POST` whose body a log left out. A head that came off the wire has
/// `Host` or `Content-Length`, and then no body means that none was sent.
fn lacks_body(request: &Record) -> bool {
    let is_post = request.http.as_ref().is_some_and(|head| head.method == "POST");
    let is_known_empty = match request.header("content-length") {
        Some(length) => length == "0",
        None => request.header("host").is_some(),
    };
    request.undecoded.is_some() || (is_post && request.body == Body::None && !is_known_empty)
}

/// How well a recorded host fits as the one that the target stands for. The first field counts most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct HostRank {
    has_game_api: bool,
    client_messages: usize,
}

/// Returns the host that the target stands for: the game's, or else the one that got most of the client's messages.
fn main_host(script: &Script) -> Option<&str> {
    let mut ranks: IndexMap<&str, HostRank> = IndexMap::new();
    for ScriptStep { record, .. } in &script.steps {
        if record.dir != Dir::Up || record.transport == Transport::Tcp {
            continue;
        }
        let is_call = record.kind == Kind::Request && !websocket::is_socket_transport(record);
        let rank = ranks.entry(&record.host).or_default();
        rank.has_game_api |= is_call && script.games.of(record).is_some();
        rank.client_messages += 1;
    }
    // Reversed, so that the earliest host wins a tie.
    ranks.into_iter().rev().max_by_key(|&(_, rank)| rank).map(|(host, _)| host)
}
