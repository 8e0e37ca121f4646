//! Plays a recording again: as its server (`serve`), as its clients (`verify`), or as both (`demo`).
//!
//! Both sides work from one [`Script`], decode what they receive with the decoders of a capture, and encode with
//! `Games::rewrite`. What is special to a game is behind its [`ReplayAdapter`].
//!
//! A *call* is an HTTP request with its response. An *emit* is a message that a client sends on a socket, and a *push*
//! is one that the server sends. A *seat* numbers one of the recording's players, from 0.

mod adapter;
mod assertions;
pub mod causes;
pub mod client;
mod connection;
mod grpc_call;
mod http2;
mod incomplete_payloads;
pub mod junit;
mod lazy_bodies;
mod live_decoder;
mod preflight;
mod restore_transport;
mod script;
mod script_builder;
pub mod server;
mod speed;
mod tcp_socket;
mod tcp_steps;
mod websocket;

pub use self::{
    adapter::{AccountSetup, ClientAccount, MatchPart, PlainAdapter, ReplayAdapter},
    assertions::OutcomeChecker,
    script::Script,
    speed::Speed,
};
