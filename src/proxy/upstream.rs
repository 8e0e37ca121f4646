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
    Proxy, Settings, Target,
    failure::{Failure, Side},
};
use crate::{
    model::Authority,
    net::{self, Connector, Resolver, ServerHandshakeError, Socket, Stream},
    wire::Origin,
};

const PATIENCE: Duration = Duration::from_secs(15);

/// Windows takes two seconds to refuse a connection, so a name's addresses are tried side by side.
const HEAD_START: Duration = Duration::from_millis(150);

pub(super) struct Upstreams {
    pub(super) resolver: Arc<Resolver>,
    /// The servers that `--route` names.
    pub(super) routed: Vec<Authority>,
    tls: Connector,
}

impl Proxy {
    /// Finds the upstreams. An override that is set in it holds for new connections.
    pub fn resolver(&self) -> Arc<Resolver> {
        self.shared.upstreams.resolver.clone()
    }
}

/// Where a connection led.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) address: SocketAddr,
    pub(super) is_tls: bool,
    pub(super) origin: Origin,
}

/// Whether a connection may lead to this machine's loopback.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Anywhere,
    /// Only where `--resolve` says so.
    Outward,
}

impl Upstreams {
    pub(super) fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            resolver: Arc::new(Resolver::new(settings.resolve.clone(), settings.dns)),
            routed: settings.routes.iter().map(|route| route.target.authority()).collect(),
            tls: Connector::new(net::client_config(&settings.upstream_ca)?),
        })
    }

    pub(super) async fn dial(
        &self,
        target: &Target,
        reach: Reach,
        listeners: &[SocketAddr],
    ) -> Result<Socket, Failure> {
        let addresses =
            self.resolver.resolve(&target.host, target.port).await.map_err(|error| Side::Upstream.failed(error))?;
        if let Some(own) = addresses.iter().find(|&&address| is_own(address, listeners)) {
            return Err(Side::Upstream.failed(format!(
                "{target} is at {own}, where shadowtap itself listens, so the connection would loop. Say where the real server is with --resolve {}=ADDR:PORT or --route",
                target.host
            )));
        }
        let is_local = addresses.iter().any(|address| address.ip().is_loopback() || address.ip().is_unspecified());
        if is_local && reach == Reach::Outward && self.resolver.overridden(&target.host, target.port).is_none() {
            return Err(Side::Proxy.failed(format!(
                "{target} is on this machine's loopback, which this way in reaches only by --route or --resolve"
            )));
        }
        let attempts = addresses.iter().zip(0..).map(|(&address, place)| {
            Box::pin(async move {
                if place > 0 {
                    time::sleep(HEAD_START * place).await;
                }
                TcpStream::connect(address).await
            })
        });
        let connected = match addresses.is_empty() {
            true => Err(io::ErrorKind::NotFound.into()),
            false => time::timeout(PATIENCE, select_ok(attempts)).await.unwrap_or_else(|late| Err(late.into())),
        };
        connected.map(|(tcp, _)| Socket::new(tcp)).map_err(|error| {
            let address = addresses.first().map(ToString::to_string).filter(|address| *address != target.to_string());
            let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
            unreachable(&format!("{target}{at}"), &error)
        })
    }

    pub(super) async fn dial_again(&self, server: &Server) -> Result<Stream, Failure> {
        let tcp =
            time::timeout(PATIENCE, TcpStream::connect(server.address)).await.unwrap_or_else(|late| Err(late.into()));
        let socket = Socket::new(tcp.map_err(|error| unreachable(&server.address.to_string(), &error))?);
        if server.is_tls { self.secure(socket, &server.origin.authority.host).await } else { Ok(Stream::Plain(socket)) }
    }

    pub(super) async fn secure(&self, socket: Socket, host: &str) -> Result<Stream, Failure> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| Side::Client.failed(format!("{host:?} cannot be a TLS server's name")))?;
        self.handshake(socket, name).await.map_err(|error| Side::Upstream.failed(explain(&error, host)))
    }

    pub(super) async fn handshake(
        &self,
        socket: Socket,
        name: ServerName<'static>,
    ) -> Result<Stream, ServerHandshakeError> {
        self.tls.connect(socket, name, PATIENCE).await
    }
}

fn unreachable(upstream: &str, error: &io::Error) -> Failure {
    Side::Upstream.failed(format!(
        "the upstream {upstream} is down or unreachable ({error}). Start it, or check --route and --resolve"
    ))
}

pub(super) fn explain(error: &ServerHandshakeError, host: &str) -> String {
    format!("TLS with the upstream {host} failed: {error}")
}

/// Whether connecting there would reach one of these listeners.
pub(super) fn is_own(address: SocketAddr, listeners: &[SocketAddr]) -> bool {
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
