//! Plays the clients of a recording against a live server, for `verify` and `demo`.

mod base_path;
mod http_client;
mod id_map;
mod live_checks;
mod live_socket;
mod options;
mod outcome;
mod plan;
mod player;
mod renumbering;
mod runner;
mod scheduler;
mod seating;
mod target;

pub use self::{
    live_checks::CheckedRun,
    options::ClientOptions,
    outcome::{StepKind, StepOutcome, StepResult},
    runner::play,
    target::Target,
};
