//! Sockets, name resolution and TLS, shared by the proxy and by the replay client and server.

mod client_certificate;
mod client_handshake_error;
mod client_hello;
mod listen;
mod peekable_socket;
mod port_owner;
mod resolver;
mod runtime;
mod server_verifier;
mod tcp_or_tls_stream;
mod tls_error;
mod upstream_proxy;
mod upstream_tls;

pub use client_certificate::{ClientCertificate, ClientCertificateFile};
pub use client_hello::ClientHello;
pub use listen::{accept, bind, bind_udp, parse_address};
pub use peekable_socket::{PeekableSocket, read_some};
pub use port_owner::PortOwner;
pub use resolver::{ResolveOverride, Resolver};
pub use runtime::build_runtime;
pub use server_verifier::client_config;
pub use tcp_or_tls_stream::MaybeTlsStream;
pub use upstream_proxy::UpstreamProxy;
pub use upstream_tls::{ServerHandshakeError, UpstreamTlsConnector, with_client_certificate};
