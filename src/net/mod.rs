//! Sockets, names and TLS, for the proxy and for whatever plays a client or a server.

mod client_handshake_error;
mod client_hello;
mod listen;
mod port_owner;
mod resolver;
mod server_verifier;
mod stream;
mod upstream_tls;

pub use client_hello::ClientHello;
pub use listen::{accept, bind, parse_address};
pub use port_owner::PortOwner;
pub use resolver::{ResolveOverride, Resolver};
pub use server_verifier::client_config;
pub use stream::{MaybeTlsStream, PeekableSocket, read_some};
pub use upstream_tls::{ServerHandshakeError, UpstreamTlsConnector};

/// For the sockets of one command. Few threads relay with the least waste, and leave cores to the game.
pub fn build_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread().worker_threads((cores / 2).clamp(1, 4)).enable_all().build()
}

/// The error of rustls inside an I/O error, if that is what it is.
fn tls_error(error: &std::io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
