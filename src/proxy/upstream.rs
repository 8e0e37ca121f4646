//! Opens TCP and TLS connections to upstream servers, and refuses those that would loop back to the proxy.

use std::{
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use futures_util::future::select_ok;
use rustls::pki_types::ServerName;
use tokio::{net::TcpStream, time};

use super::{
    connect_error::{ConnectError, FailedParty},
    host_map::{self, HostMap},
    settings::ProxySettings,
    target::Target,
};
use crate::{
    model::Authority,
    net::{
        self, ClientCertificate, MaybeTlsStream, PeekableSocket, Resolver, ServerHandshakeError, UpstreamProxy,
        UpstreamTlsConnector,
    },
    wire::Origin,
};

/// How long an upstream gets to accept a TCP connection, and again to finish a TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The delay between attempts on a host's addresses. The attempts overlap, because Windows takes two seconds to report
/// a refused connection.
const CONNECT_ATTEMPT_DELAY: Duration = Duration::from_millis(150);

/// The name of HTTP/1.1 in ALPN.
pub(super) const HTTP1_ALPN: &[u8] = b"http/1.1";

/// Connects to upstream servers, with the user's settings for maps, DNS, another proxy and certificates.
pub(super) struct UpstreamDialer {
    pub(super) resolver: Arc<Resolver>,
    /// The servers that `--route` and `--map` name.
    pub(super) routed: Vec<Authority>,
    maps: Vec<HostMap>,
    proxy: Option<UpstreamProxy>,
    client_certificates: Vec<ClientCertificate>,
    tls: UpstreamTlsConnector,
}

/// The server that a connection reached, with what is needed to connect to it again.
#[derive(Clone)]
pub(super) struct ConnectedUpstream {
    /// The server that the client asked for, before any map.
    pub(super) target: Target,
    /// The server's address, or `None` if it was reached through the upstream proxy.
    pub(super) address: Option<SocketAddr>,
    /// The name that the server's certificate is for, or `None` if it speaks no TLS.
    pub(super) tls_name: Option<String>,
    /// The protocol that the server chose by ALPN, if any.
    pub(super) protocol: Option<Vec<u8>>,
    pub(super) origin: Origin,
}

/// Whether a connection may lead to this machine's loopback.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LoopbackAccess {
    Allowed,
    /// Loopback may be reached only where `--resolve` or `--map` gives that address.
    OnlyByOverride,
}

impl UpstreamDialer {
    pub(super) fn new(settings: &ProxySettings) -> anyhow::Result<Self> {
        let routed = settings.routes.iter().map(|route| &route.target);
        Ok(Self {
            resolver: Arc::new(Resolver::new(settings.resolve.clone(), settings.dns)),
            routed: routed.chain(settings.maps.iter().map(|map| &map.target)).map(Target::authority).collect(),
            maps: settings.maps.clone(),
            proxy: settings.upstream_proxy.clone(),
            client_certificates: settings
                .client_certificates
                .iter()
                .map(|file| file.load())
                .collect::<Result<_, _>>()?,
            tls: UpstreamTlsConnector::new(net::client_config(&settings.upstream_ca)?),
        })
    }

    /// Returns the `--map` that applies to `target`, if any.
    pub(super) fn find_map(&self, target: &Target) -> Option<&HostMap> {
        host_map::find(&self.maps, &target.host, target.port)
    }

    /// Whether `target` is an IP address that may turn out to be a mapped host's, once the client names that host.
    pub(super) fn may_be_mapped_by_name(&self, target: &Target) -> bool {
        !self.maps.is_empty() && target.authority().ip().is_some() && self.find_map(target).is_none()
    }

    /// Returns what goes in front of the path of each request to `target`. It is empty unless a map has a path.
    pub(super) fn path_prefix(&self, target: &Target) -> &str {
        self.find_map(target).map_or("", |map| &map.path_prefix)
    }

    /// Whether connections to `target` go through the upstream proxy.
    pub(super) fn is_proxied(&self, target: &Target) -> bool {
        self.proxy_for(self.find_map(target).map_or(target, |map| &map.target)).is_some()
    }

    /// Opens a TCP connection to `target`, or to the server that it is mapped to. Fails if that resolves to one of the
    /// proxy's own `listeners`.
    pub(super) async fn dial(
        &self,
        target: &Target,
        access: LoopbackAccess,
        listeners: &[SocketAddr],
    ) -> Result<PeekableSocket, ConnectError> {
        match self.find_map(target) {
            Some(map) => self.dial_server(&map.target, LoopbackAccess::Allowed, listeners).await,
            None => self.dial_server(target, access, listeners).await,
        }
    }

    async fn dial_server(
        &self,
        server: &Target,
        access: LoopbackAccess,
        listeners: &[SocketAddr],
    ) -> Result<PeekableSocket, ConnectError> {
        let Some(proxy) = self.proxy_for(server) else { return self.dial_directly(server, access, listeners).await };
        let connection = self.connect_to_proxy(proxy, listeners).await?;
        let Authority { host, port } = self.overridden(server);
        let tunnel = time::timeout(CONNECT_TIMEOUT, proxy.open_tunnel(connection, &host, port.unwrap_or(server.port)));
        tunnel.await.context("it did not answer in time").flatten().map_err(|error| {
            FailedParty::Upstream.error(format!("the upstream proxy {proxy} gave no tunnel to {server}: {error:#}"))
        })
    }

    /// Returns the proxy through which `server` is reached. Loopback means this machine, and so needs none.
    fn proxy_for(&self, server: &Target) -> Option<&UpstreamProxy> {
        self.proxy.as_ref().filter(|_| {
            let address = self.overridden(server);
            !address.is_loopback() && !address.ip().is_some_and(|ip| ip.to_canonical().is_unspecified())
        })
    }

    /// Returns the address that `--resolve` gives for `server`, or else the server's own.
    fn overridden(&self, server: &Target) -> Authority {
        self.resolver.find_override(&server.host, server.port).unwrap_or_else(|| server.authority())
    }

    /// Opens a TCP connection to the upstream proxy itself.
    pub(super) async fn connect_to_proxy(
        &self,
        proxy: &UpstreamProxy,
        listeners: &[SocketAddr],
    ) -> Result<TcpStream, ConnectError> {
        let resolved = self.resolver.resolve(&proxy.host, proxy.port).await;
        let addresses = resolved.map_err(|error| FailedParty::Upstream.error(error))?;
        if addresses.iter().any(|&address| is_own_listener(address, listeners)) {
            return Err(FailedParty::Upstream.error(format!("the upstream proxy {proxy} is shadowtap itself")));
        }
        connect_to_any(&addresses).await.map_err(|error| {
            let message = format!("the upstream proxy {proxy} is down or unreachable ({error})");
            ConnectError { io_kind: Some(error.kind()), ..FailedParty::Upstream.error(message) }
        })
    }

    async fn dial_directly(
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

    /// Opens a new connection to the server of an earlier one, with TLS if that had it.
    pub(super) async fn dial_again(&self, server: &ConnectedUpstream) -> Result<MaybeTlsStream, ConnectError> {
        let socket = match server.address {
            Some(address) => {
                let tcp = connect_to_any(&[address]).await;
                PeekableSocket::new(tcp.map_err(|error| unreachable_error(&address.to_string(), &error))?)
            }
            None => self.dial(&server.target, LoopbackAccess::OnlyByOverride, &[]).await?,
        };
        match &server.tls_name {
            Some(name) => self.start_tls(socket, &server.target, name, server.protocol.iter().cloned().collect()).await,
            None => Ok(MaybeTlsStream::Plain(socket)),
        }
    }

    /// Does the TLS handshake with the upstream of `target`, whose certificate must be for `host`. Offers `protocols`.
    pub(super) async fn start_tls(
        &self,
        socket: PeekableSocket,
        target: &Target,
        host: &str,
        protocols: Vec<Vec<u8>>,
    ) -> Result<MaybeTlsStream, ConnectError> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| FailedParty::Client.error(format!("{host:?} cannot be a TLS server's name")))?;
        self.handshake(socket, target, name, protocols)
            .await
            .map_err(|error| FailedParty::Upstream.error(describe_handshake_error(&error, host)))
    }

    /// Does the TLS handshake with the upstream of `target`, and returns a typed error for the caller to word.
    pub(super) async fn handshake(
        &self,
        socket: PeekableSocket,
        target: &Target,
        name: ServerName<'static>,
        protocols: Vec<Vec<u8>>,
    ) -> Result<MaybeTlsStream, ServerHandshakeError> {
        // A route or a map gives the server two names, and `--client-cert` may use either.
        let applies = |own: &&ClientCertificate| own.host.matches(&name.to_str()) || own.host.matches(&target.host);
        let certificate = self.client_certificates.iter().filter(applies).max_by_key(|own| own.host.base().len());
        let certificate = certificate.map(|own| own.key.clone());
        net::with_client_certificate(certificate, self.tls.connect_offering(socket, name, protocols, CONNECT_TIMEOUT))
            .await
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
    let message = format!(
        "the upstream {upstream} is down or unreachable ({error}). Start it, or check --route, --map and --resolve"
    );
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
