//! Plays a recording again: as its server (`serve`), as its clients (`verify`), or as both (`demo`).
//!
//! Both sides work from one [`Script`], decode what they receive with the decoders of a capture, and encode with
//! `Games::rewrite`. What is special to a game is behind its [`ReplayAdapter`].
//!
//! A *call* is an HTTP request with its response. An *emit* is a message that a client sends on a socket, and a *push*
//! is one that the server sends. A *seat* numbers one of the recording's players, from 0.

pub mod causes;
mod check_required_keys;
pub mod client;
mod game_adapter_trait;
mod grpc_call;
mod h2_crate_conversion;
mod http1_connection;
mod incomplete_payloads;
mod infer_missing_transport;
pub mod junit;
mod lazy_bodies;
mod live_decoder;
mod recorded_steps;
mod recorded_steps_builder;
mod replayable_tcp_frames;
pub mod server;
mod speed;
mod tcp_socket;
mod verify_findings;
mod websocket;

pub use self::{
    game_adapter_trait::{AccountSetup, ClientAccount, MatchPart, PlainAdapter, ReplayAdapter},
    recorded_steps::Script,
    speed::Speed,
    verify_findings::OutcomeChecker,
};
