//! What is reported of each recorded step once it has been played against a live server.

use std::time::Duration;

use crate::model::Record;

/// One recorded step, and what the live server did about it.
pub struct StepOutcome<'a> {
    /// The player's number, from 1. `None` if the recording has only one player, or the step is nobody's.
    pub player: Option<usize>,
    pub kind: StepKind,
    /// The recorded request, upgrade, emit, push or ack.
    pub recorded: &'a Record,
    /// What the recorded server sent.
    pub expected: Option<&'a Record>,
    pub result: StepResult,
    pub took: Duration,
}

/// What a client does in a step, as reports name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    /// The client sends an HTTP request and waits for the response.
    Call,
    /// The client opens or closes a socket.
    Connect,
    /// The client sends a message on a socket.
    Emit,
    /// The client waits for a message from the server.
    Push,
    /// The client waits for the ack of one of its emits.
    Ack,
}

/// How a step ended.
pub enum StepResult {
    /// The step was played, and has no answer to check.
    Done,
    /// The server sent this, which is yet to be compared with the recording.
    Received(Box<Record>),
    /// What was due did not come, for this reason.
    Missing(String),
    /// An ack came, but not the one that the emit needs. The text gives both.
    WrongAck(String),
    /// The step was not played, for this reason.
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
