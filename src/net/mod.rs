//! Sockets, names and TLS, for the proxy and for whatever plays a client or a server.

mod client_error;
mod connect;
mod hello;
mod holders;
mod listen;
mod resolver;
mod stream;
mod trust;

pub use connect::{Connector, ServerHandshakeError};
pub use hello::Hello;
pub use holders::Holder;
pub use listen::{accept, bind, parse_address};
pub use resolver::{Override, Resolver};
pub use stream::{Socket, Stream, read_some};
pub use trust::client_config;

/// For the sockets of one command. Few threads relay with the least waste, and leave cores to the game.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread().worker_threads((cores / 2).clamp(1, 4)).enable_all().build()
}

/// The error of rustls inside an I/O error, if that is what it is.
fn tls_error(error: &std::io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
