//! The clients' part: every player of a recording, in its order, against a live server.

mod http_client;
mod id_map;
mod live_socket;
mod plan;
mod player;
mod run;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
pub use plan::Target;

use self::{plan::PlannedStep, player::Player};
use super::{
    Script, Speed,
    script::{ClientAction, ScriptStep},
};
use crate::model::Record;

pub struct ClientOptions {
    pub target: Target,
    /// Certificates to believe besides the system's.
    pub trusted: Vec<PathBuf>,
    /// How long an answer, a push or an ack may take.
    pub timeout: Duration,
    pub speed: Speed,
    /// Whether to register each player first.
    pub signup: bool,
    /// Fields to send in place of the recorded ones. A repeated field's values go to the players in turn.
    pub set: Vec<(String, String)>,
}

/// How one step went.
pub struct StepOutcome<'a> {
    /// From 1, where the recording has several.
    pub player: Option<usize>,
    pub kind: StepKind,
    /// The recorded request, upgrade, emit, push or ack.
    pub recorded: &'a Record,
    /// What the recorded server said.
    pub expected: Option<&'a Record>,
    pub result: StepResult,
    pub took: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Call,
    Connect,
    Emit,
    Push,
    Ack,
}

pub enum StepResult {
    /// There is no answer to judge.
    Done,
    Received(Box<Record>),
    /// What was due did not come, and why.
    Missing(String),
    /// An ack came, but not the one that this emit needs.
    WrongAck(String),
    Skipped(String),
}

impl StepKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Connect => "connect",
            Self::Emit => "emit",
            Self::Push => "push",
            Self::Ack => "ack",
        }
    }
}

/// Plays to the end, whatever the server answers. It fails only if the server cannot be reached at all.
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
    script.refuse_undecrypted()?;
    let players = Player::all(script, options)?;
    let signup = |(seat, player): (usize, &Player)| {
        let record =
            Record { time: script.steps[0].record.time, ..player.account.signup().filter(|_| options.signup)? };
        Some(ScriptStep { seat, action: ClientAction::Call(None), record })
    };
    let signups: Vec<ScriptStep> = players.iter().enumerate().filter_map(signup).collect();
    let tasks: Vec<PlannedStep> = signups.iter().map(PlannedStep::from).chain(plan::tasks(script)).collect();
    run::Run::new(script, options, report, players, &tasks).finish().await
}
