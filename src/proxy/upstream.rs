//! Connecting to servers.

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
    Proxy, ProxySettings, Target,
    connect_error::{ConnectError, FailedParty},
};
use crate::{
    model::Authority,
    net::{self, MaybeTlsStream, PeekableSocket, Resolver, ServerHandshakeError, UpstreamTlsConnector},
    wire::Origin,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Windows takes two seconds to refuse a connection, so a name's addresses are tried side by side.
const CONNECT_ATTEMPT_DELAY: Duration = Duration::from_millis(150);

pub(super) struct UpstreamDialer {
    pub(super) resolver: Arc<Resolver>,
    /// The servers that `--route` names.
    pub(super) routed: Vec<Authority>,
    tls: UpstreamTlsConnector,
}

impl Proxy {
    /// Finds the upstreams. An override that is set in it holds for new connections.
    pub fn resolver(&self) -> Arc<Resolver> {
        self.shared.upstreams.resolver.clone()
    }
}

/// Where a connection led.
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
    /// Only where `--resolve` says so.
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

    pub(super) async fn dial(
        &self,
        target: &Target,
        reach: LoopbackAccess,
        listeners: &[SocketAddr],
    ) -> Result<PeekableSocket, ConnectError> {
        let addresses = self
            .resolver
            .resolve(&target.host, target.port)
            .await
            .map_err(|error| FailedParty::Upstream.failed(error))?;
        if let Some(own) = addresses.iter().find(|&&address| is_own_listener(address, listeners)) {
            return Err(FailedParty::Upstream.failed(format!(
                "{target} is at {own}, where shadowtap itself listens, so the connection would loop. Say where the real server is with --resolve {}=ADDR:PORT or --route",
                target.host
            )));
        }
        let is_local = addresses.iter().any(|address| address.ip().is_loopback() || address.ip().is_unspecified());
        if is_local
            && reach == LoopbackAccess::OnlyByOverride
            && self.resolver.find_override(&target.host, target.port).is_none()
        {
            return Err(FailedParty::Proxy.failed(format!(
                "{target} is on this machine's loopback, which this way in reaches only by --route or --resolve"
            )));
        }
        let attempts = addresses.iter().zip(0..).map(|(&address, place)| {
            Box::pin(async move {
                if place > 0 {
                    time::sleep(CONNECT_ATTEMPT_DELAY * place).await;
                }
                TcpStream::connect(address).await
            })
        });
        let connected = match addresses.is_empty() {
            true => Err(io::ErrorKind::NotFound.into()),
            false => time::timeout(CONNECT_TIMEOUT, select_ok(attempts)).await.unwrap_or_else(|late| Err(late.into())),
        };
        connected.map(|(tcp, _)| PeekableSocket::new(tcp)).map_err(|error| {
            let address = addresses.first().map(ToString::to_string).filter(|address| *address != target.to_string());
            let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
            unreachable(&format!("{target}{at}"), &error)
        })
    }

    pub(super) async fn dial_again(&self, server: &ConnectedUpstream) -> Result<MaybeTlsStream, ConnectError> {
        let tcp = time::timeout(CONNECT_TIMEOUT, TcpStream::connect(server.address))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let socket = PeekableSocket::new(tcp.map_err(|error| unreachable(&server.address.to_string(), &error))?);
        if server.is_tls {
            self.start_tls(socket, &server.origin.authority.host).await
        } else {
            Ok(MaybeTlsStream::Plain(socket))
        }
    }

    pub(super) async fn start_tls(&self, socket: PeekableSocket, host: &str) -> Result<MaybeTlsStream, ConnectError> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| FailedParty::Client.failed(format!("{host:?} cannot be a TLS server's name")))?;
        self.handshake(socket, name).await.map_err(|error| FailedParty::Upstream.failed(explain(&error, host)))
    }

    pub(super) async fn handshake(
        &self,
        socket: PeekableSocket,
        name: ServerName<'static>,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        self.tls.connect(socket, name, CONNECT_TIMEOUT).await
    }
}

fn unreachable(upstream: &str, error: &io::Error) -> ConnectError {
    FailedParty::Upstream.failed(format!(
        "the upstream {upstream} is down or unreachable ({error}). Start it, or check --route and --resolve"
    ))
}

pub(super) fn explain(error: &ServerHandshakeError, host: &str) -> String {
    format!("TLS with the upstream {host} failed: {error}")
}

/// Whether connecting there would reach one of these listeners.
pub(super) fn is_own_listener(address: SocketAddr, listeners: &[SocketAddr]) -> bool {
    listeners.iter().filter(|own| own.port() == address.port() && own.is_ipv4() == address.is_ipv4()).any(|own| {
        own.ip() == address.ip()
            || address.ip().is_unspecified()
            || (own.ip().is_unspecified() && is_this_machine(address.ip()))
    })
}

pub(super) fn is_this_machine(ip: IpAddr) -> bool {
    // Only this machine's addresses can be bound.
    UdpSocket::bind((ip, 0)).is_ok()
}
