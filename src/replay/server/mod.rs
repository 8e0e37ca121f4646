//! Plays the server of a recording, for `serve` and `demo`. It only accepts connections, and never opens one.

mod conditional_requests;
mod dispatch;
mod grpc_answer;
mod grpc_stream;
mod http2_connection;
mod listener;
mod match_key;
mod matcher;
mod options;
mod polling;
mod polling_session;
mod rank_candidates;
mod recorded_http_responses;
mod replies_by_client_message;
mod reply;
mod request_handler;
mod socket_message_queues;
mod socket_playback;
mod state;
mod tcp;
mod tcp_connection_matching;
mod upgrade;

pub use self::{listener::Server, options::ServerOptions};
