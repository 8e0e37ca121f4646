//! Plays the clients of a recording against a live server, for `verify` and `demo`.

mod base_path;
mod grpc_calls;
mod http_client;
mod http_version;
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
mod streamed_call;
mod target;

pub use self::{
    live_checks::CheckedRun,
    options::ClientOptions,
    outcome::{StepKind, StepOutcome, StepResult},
    runner::play,
    target::Target,
};
