//! Plays the server of a recording, for `serve` and `demo`. It only accepts connections, and never opens one.

mod calls;
mod channel;
mod conditional;
mod dispatch;
mod grpc_answer;
mod grpc_stream;
mod http2_connection;
mod listener;
mod match_key;
mod matcher;
mod options;
mod playback;
mod polling;
mod polling_session;
mod rank_candidates;
mod reply;
mod requests;
mod state;
mod tcp;
mod tcp_choice;
mod triggers;
mod upgrade;

pub use self::{listener::Server, options::ServerOptions};
