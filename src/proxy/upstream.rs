//! Opens TCP and TLS connections to upstream servers, and refuses those that would loop back to the proxy.

use std::{
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use futures_util::future::select_ok;
use rustls::pki_types::ServerName;
use tokio::{net::TcpStream, time};

use super::{
    connect_error::{ConnectError, FailedParty},
    settings::{ProxySettings, Target},
};
use crate::{
    model::Authority,
    net::{self, MaybeTlsStream, PeekableSocket, Resolver, ServerHandshakeError, UpstreamTlsConnector},
    wire::Origin,
};

/// How long an upstream gets to accept a TCP connection, and again to finish a TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The delay between attempts on a host's addresses. The attempts overlap, because Windows takes two seconds to report
/// a refused connection.
const CONNECT_ATTEMPT_DELAY: Duration = Duration::from_millis(150);

/// Connects to upstream servers, with the user's settings for DNS and for trusted certificates.
pub(super) struct UpstreamDialer {
    pub(super) resolver: Arc<Resolver>,
    /// The servers that `--route` names.
    pub(super) routed: Vec<Authority>,
    tls: UpstreamTlsConnector,
}

/// The server that a connection reached, with what is needed to connect to it again.
#[derive(Clone)]
pub(super) struct ConnectedUpstream {
    pub(super) address: SocketAddr,
    pub(super) is_tls: bool,
    pub(super) origin: Origin,
}

/// Whether a connection may lead to this machine's loopback.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LoopbackAccess {
    Allowed,
    /// Loopback may be reached only where `--resolve` gives that address.
    OnlyByOverride,
}

impl UpstreamDialer {
    pub(super) fn new(settings: &ProxySettings) -> anyhow::Result<Self> {
        Ok(Self {
            resolver: Arc::new(Resolver::new(settings.resolve.clone(), settings.dns)),
            routed: settings.routes.iter().map(|route| route.target.authority()).collect(),
            tls: UpstreamTlsConnector::new(net::client_config(&settings.upstream_ca)?),
        })
    }

    /// Resolves `target` and opens a TCP connection to it. Fails if it resolves to one of the proxy's own `listeners`.
    pub(super) async fn dial(
        &self,
        target: &Target,
        access: LoopbackAccess,
        listeners: &[SocketAddr],
    ) -> Result<PeekableSocket, ConnectError> {
        let addresses = self
            .resolver
            .resolve(&target.host, target.port)
            .await
            .map_err(|error| FailedParty::Upstream.error(error))?;
        if let Some(own) = addresses.iter().find(|&&address| is_own_listener(address, listeners)) {
            return Err(FailedParty::Upstream.error(format!(
                "{target} is at {own}, where shadowtap itself listens, so the connection would loop. Say where the real server is with --resolve {}=ADDR:PORT or --route",
                target.host
            )));
        }

        let is_local = addresses.iter().any(|address| address.ip().is_loopback() || address.ip().is_unspecified());
        if is_local
            && access == LoopbackAccess::OnlyByOverride
            && self.resolver.find_override(&target.host, target.port).is_none()
        {
            return Err(FailedParty::Proxy.error(format!(
                "{target} is on this machine's loopback, which this way in reaches only by --route or --resolve"
            )));
        }

        match connect_to_any(&addresses).await {
            Ok(tcp) => Ok(PeekableSocket::new(tcp)),
            Err(error) => {
                let mut upstream = target.to_string();
                if let Some(address) = addresses.first()
                    && address.to_string() != upstream
                {
                    upstream = format!("{target} at {address}");
                }
                Err(unreachable_error(&upstream, &error))
            }
        }
    }

    /// Opens a new connection to the address of an earlier one, with TLS if that had it.
    pub(super) async fn dial_again(&self, server: &ConnectedUpstream) -> Result<MaybeTlsStream, ConnectError> {
        let tcp = connect_to_any(&[server.address]).await;
        let socket = PeekableSocket::new(tcp.map_err(|error| unreachable_error(&server.address.to_string(), &error))?);
        if server.is_tls {
            self.start_tls(socket, &server.origin.authority.host).await
        } else {
            Ok(MaybeTlsStream::Plain(socket))
        }
    }

    /// Does the TLS handshake with an upstream, whose certificate must be for `host`.
    pub(super) async fn start_tls(&self, socket: PeekableSocket, host: &str) -> Result<MaybeTlsStream, ConnectError> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| FailedParty::Client.error(format!("{host:?} cannot be a TLS server's name")))?;
        self.handshake(socket, name)
            .await
            .map_err(|error| FailedParty::Upstream.error(describe_handshake_error(&error, host)))
    }

    /// Does the TLS handshake with an upstream, and returns a typed error for the caller to word.
    pub(super) async fn handshake(
        &self,
        socket: PeekableSocket,
        name: ServerName<'static>,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        self.tls.connect(socket, name, CONNECT_TIMEOUT).await
    }
}

/// Tries each address in turn, without waiting for the one before to fail, and returns the first connection made.
async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let attempts = addresses.iter().zip(0..).map(|(&address, index)| {
        Box::pin(async move {
            if index > 0 {
                time::sleep(CONNECT_ATTEMPT_DELAY * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (tcp, _other_attempts) = time::timeout(CONNECT_TIMEOUT, select_ok(attempts)).await??;
    Ok(tcp)
}

fn unreachable_error(upstream: &str, error: &io::Error) -> ConnectError {
    let message =
        format!("the upstream {upstream} is down or unreachable ({error}). Start it, or check --route and --resolve");
    ConnectError { io_kind: Some(error.kind()), ..FailedParty::Upstream.error(message) }
}

pub(super) fn describe_handshake_error(error: &ServerHandshakeError, host: &str) -> String {
    format!("TLS with the upstream {host} failed: {error}")
}

/// Returns whether connecting to `address` would reach one of `listeners`.
pub(super) fn is_own_listener(address: SocketAddr, listeners: &[SocketAddr]) -> bool {
    listeners.iter().filter(|own| own.port() == address.port() && own.is_ipv4() == address.is_ipv4()).any(|own| {
        own.ip() == address.ip()
            || address.ip().is_unspecified()
            || (own.ip().is_unspecified() && is_this_machine(address.ip()))
    })
}

/// Returns whether `ip` is one of this machine's own addresses.
pub(super) fn is_this_machine(ip: IpAddr) -> bool {
    // Only this machine's addresses can be bound.
    UdpSocket::bind((ip, 0)).is_ok()
}
