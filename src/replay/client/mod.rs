//! Plays the clients of a recording against a live server, for `verify` and `demo`.

mod ack_id_renumbering;
mod grpc_calls;
mod http_client;
mod http_version;
mod id_map;
mod live_checks;
mod live_socket;
mod options;
mod player;
mod player_role_assignment;
mod runner;
mod scheduler;
mod step_outcome;
mod step_selection;
mod streamed_call;
mod target;
mod wrong_base_path_detection;

pub use self::{
    live_checks::CheckedRun,
    options::ClientOptions,
    runner::play,
    step_outcome::{StepKind, StepOutcome, StepResult},
    target::Target,
};
