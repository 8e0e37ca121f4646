//! One client's connection, from knowing its server to relaying between them.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Context;
use tokio::{io::AsyncWriteExt, time};

use super::{
    ProxyState, Scheme, Target,
    connect_error::{ConnectError, FailedParty},
    recorder_queue::RecorderInput,
    relay,
    tap::{Tap, TapMode},
    upstream::{ConnectedUpstream, LoopbackAccess},
};
use crate::{
    model::{ConnectionId, Dir, Kind, Record, Time},
    net::{self, ClientHello, MaybeTlsStream, PeekableSocket},
    wire::{self, Origin},
};

/// For each step of a client's handshakes.
const CLIENT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn with_client_timeout<T>(step: impl Future<Output = T>) -> anyhow::Result<T> {
    time::timeout(CLIENT_HANDSHAKE_TIMEOUT, step).await.context("the client stalled")
}

pub(super) struct Connection {
    pub(super) state: Arc<ProxyState>,
    pub(super) number: ConnectionId,
    /// The address by which the client reached us.
    pub(super) local: SocketAddr,
}

/// Whom the client believes that it is talking to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EntryMode {
    /// The target itself, so the upstream speaks TLS if the client does.
    Requested,
    /// Our address, perhaps under the server's name. The target's scheme says what the upstream speaks.
    Routed,
    /// Our address, in place of a battle node's.
    Followed,
}

impl Connection {
    pub(super) fn new(shared: Arc<ProxyState>, local: SocketAddr) -> Self {
        shared.open_connections.fetch_add(1, Ordering::Relaxed);
        Self { number: shared.last_connection_number.fetch_add(1, Ordering::Relaxed) + 1, state: shared, local }
    }

    /// `None` past the limit. Of a run of refusals, only the first is recorded.
    pub(super) fn admit(shared: Arc<ProxyState>, local: SocketAddr) -> Option<Self> {
        let connection = Self::new(shared, local);
        let ProxyState { open_connections: connections, max_connections: most, is_refusing: is_crowded, .. } =
            &*connection.state;
        let is_too_many = connections.load(Ordering::Relaxed) > *most;
        if !is_crowded.swap(is_too_many, Ordering::Relaxed) && is_too_many {
            let why =
                format!("new connections are closed while the limit of {most} are open; --max-connections raises it");
            connection.fail("", &FailedParty::Proxy.failed(why));
        }
        (!is_too_many).then_some(connection)
    }

    /// For the same client and another server.
    pub(super) fn successor(self) -> Self {
        Self::new(self.state.clone(), self.local)
    }

    pub(super) fn intercepts(&self, target: &Target) -> bool {
        target.authority().is_loopback() || self.is_listed(&target.host)
    }

    fn is_listed(&self, host: &str) -> bool {
        self.state.intercepted_hosts.iter().any(|pattern| pattern.matches(host))
    }

    pub(super) async fn dial(&self, target: &Target, reach: LoopbackAccess) -> Result<PeekableSocket, ConnectError> {
        let listeners = self.state.listeners.lock().clone();
        Box::pin(self.state.upstreams.dial(target, reach, &listeners)).await
    }

    /// Joins a client to the server that it asked for: recorded if that is intercepted, else unread.
    pub(super) async fn join(
        &self,
        mut client: PeekableSocket,
        target: &Target,
        dialled: Result<PeekableSocket, ConnectError>,
    ) {
        let mut server = match dialled {
            Ok(server) if !self.intercepts(target) => server,
            dialled => return self.intercept(client, target, dialled, EntryMode::Requested).await,
        };
        // A client that resolves names itself asks for an address, and only its SNI names the game.
        if target.authority().ip().is_some()
            && opens_with_tls(&mut client, Some(&mut server)).await
            && let Ok(Ok(ClientHello { host: Some(host), .. })) =
                with_client_timeout(Box::pin(ClientHello::peek(&mut client))).await
            && self.is_listed(&host)
        {
            return self.intercept(client, target, Ok(server), EntryMode::Requested).await;
        }
        self.note_tunnel(target);
        let tap = Tap::new(self, Origin::default(), TapMode::Raw, false);
        relay::run(MaybeTlsStream::Plain(client), MaybeTlsStream::Plain(server), tap).await;
    }

    /// Ends any TLS on both sides, and records what passes.
    pub(super) async fn intercept(
        &self,
        client: PeekableSocket,
        target: &Target,
        dialled: Result<PeekableSocket, ConnectError>,
        manner: EntryMode,
    ) {
        // Boxed, so that an idle connection does not keep the room that its handshakes took.
        if let Some((client, server, origin)) = Box::pin(self.shake_hands(client, target, dialled, manner)).await {
            let mode = if target.scheme == Scheme::Tcp { TapMode::Raw } else { TapMode::Http };
            self.remember(&server, &origin);
            relay::run(client, server, Tap::new(self, origin, mode, true)).await;
        }
    }

    /// Relays requests in a proxy's absolute form. Gives the client back once one is for another server.
    pub(super) async fn forward(
        &self,
        client: PeekableSocket,
        target: &Target,
        dialled: Result<PeekableSocket, ConnectError>,
    ) -> Option<PeekableSocket> {
        let (client, secure) = (MaybeTlsStream::Plain(client), target.scheme == Scheme::Https);
        let server = match Box::pin(self.finish_dialling(dialled, secure.then_some(&target.host))).await {
            Ok(server) => server,
            Err(failure) => {
                self.refuse(client, &target.host, failure).await;
                return None;
            }
        };
        let origin = Origin { authority: target.authority(), secure };
        if self.intercepts(target) {
            self.remember(&server, &origin)
        } else {
            self.note_tunnel(target)
        }
        relay::run(client, server, Tap::new(self, origin, TapMode::Proxied(target.clone()), self.intercepts(target)))
            .await
    }

    fn remember(&self, server: &MaybeTlsStream, origin: &Origin) {
        if let Ok(address) = server.peer_addr() {
            let server = ConnectedUpstream { address, is_tls: server.is_tls(), origin: origin.clone() };
            self.state.servers.lock().insert(self.number, server);
        }
    }

    /// Gives the client back, with a new connection to the same server.
    pub(super) async fn redial(&self, mut client: MaybeTlsStream) -> Option<(MaybeTlsStream, MaybeTlsStream)> {
        let server = self.state.servers.lock().get(&self.number)?.clone();
        match self.state.upstreams.dial_again(&server).await {
            Ok(server) => Some((client, server)),
            Err(failure) => {
                self.fail(&server.origin.authority.host, &failure);
                let _ = client.write_all(&failure.http_response()).await.and(client.shutdown().await);
                None
            }
        }
    }

    async fn shake_hands(
        &self,
        mut client: PeekableSocket,
        target: &Target,
        mut dialled: Result<PeekableSocket, ConnectError>,
        manner: EntryMode,
    ) -> Option<(MaybeTlsStream, MaybeTlsStream, Origin)> {
        let plain_server = dialled.as_mut().ok().filter(|_| target.scheme == Scheme::Http);
        let is_tls = target.scheme != Scheme::Tcp && opens_with_tls(&mut client, plain_server).await;
        let mut authority = target.authority();
        let client = if is_tls {
            let accepted = with_client_timeout(async {
                let hello = ClientHello::peek(&mut client).await?;
                if let Some(host) = hello.host.as_ref().filter(|_| manner != EntryMode::Followed) {
                    authority.host.clone_from(host);
                }
                let own_address = self.local.ip().to_string();
                let names_without_sni: &[&str] = match manner {
                    EntryMode::Requested => &[&target.host],
                    EntryMode::Routed => &[&target.host, &own_address],
                    EntryMode::Followed => &[&own_address],
                };
                hello.accept_as_any(client, names_without_sni, &self.state.certificates).await
            });
            let accepted = accepted.await.flatten().map_err(|error| FailedParty::Client.failed(error));
            accepted.inspect_err(|failure| self.fail(&authority.host, failure)).ok()?
        } else if target.scheme == Scheme::Https && client.ahead().is_empty() {
            // It left without a word, as a port check does.
            return None;
        } else {
            MaybeTlsStream::Plain(client)
        };
        let server_speaks_tls = if manner == EntryMode::Requested { is_tls } else { target.scheme == Scheme::Https };
        match self.finish_dialling(dialled, server_speaks_tls.then_some(&authority.host)).await {
            Ok(server) => Some((client, server, Origin { authority, secure: is_tls })),
            Err(failure) if target.scheme == Scheme::Tcp => {
                self.fail(&authority.host, &failure);
                None
            }
            Err(failure) => {
                self.refuse(client, &authority.host, failure).await;
                None
            }
        }
    }

    async fn finish_dialling(
        &self,
        dialled: Result<PeekableSocket, ConnectError>,
        tls_name: Option<&String>,
    ) -> Result<MaybeTlsStream, ConnectError> {
        match tls_name {
            Some(name) => self.state.upstreams.start_tls(dialled?, name).await,
            None => dialled.map(MaybeTlsStream::Plain),
        }
    }

    /// Records a failure, and tells it to a client that speaks HTTP.
    pub(super) async fn refuse(&self, mut client: MaybeTlsStream, host: &str, failure: ConnectError) {
        self.fail(host, &failure);
        let tell = async {
            if wire::looks_like_request(&net::read_some(&mut client).await?) == Some(true) {
                client.write_all(&failure.http_response()).await?;
            }
            client.shutdown().await?;
            // Closing with its request unread would reset the connection, and the answer with it.
            while !net::read_some(&mut client).await?.is_empty() {}
            std::io::Result::Ok(())
        };
        let _ = time::timeout(Duration::from_secs(5), tell).await;
    }

    pub(super) fn fail(&self, host: &str, failure: &ConnectError) {
        let (name, dir) =
            (failure.party.record_name(), if failure.party == FailedParty::Upstream { Dir::Down } else { Dir::Up });
        let record = Record {
            kind: Kind::Error,
            dir,
            failure: Some(name.into()),
            ..self.remark(host, name, failure.message.clone())
        };
        self.state.queue.push([RecorderInput::Record(record.into())]);
    }

    fn note_tunnel(&self, target: &Target) {
        let note = format!("traffic to {target} passed through unread; --intercept {} records it", target.host);
        self.state.queue.push([RecorderInput::Record(self.remark(&target.host, "tunnel", note).into())]);
    }

    pub(super) fn remark(&self, host: &str, name: &str, note: String) -> Record {
        let (time, conn, kind) = (Time::now(), self.number, Kind::Control);
        Record { time, conn, kind, host: host.into(), name: name.into(), notes: vec![note.into()], ..Record::default() }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.open_connections.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Waits for the client's first bytes, or for those of a server that speaks first.
async fn opens_with_tls(client: &mut PeekableSocket, server: Option<&mut PeekableSocket>) -> bool {
    let server_speaks = async {
        match server {
            Some(server) if !server.ahead().is_empty() => {}
            Some(server) => drop(server.peek_more().await),
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        is_tls = client.peek_until(|start| ClientHello::starts_stream(start)) => is_tls.unwrap_or(false),
        () = server_speaks => false,
    }
}
