//! One client's connection, from knowing its server to relaying between them.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Context;
use tokio::{io::AsyncWriteExt, time};

use super::{
    Scheme, Shared, Target,
    failure::{Failure, Side},
    queue::Input,
    relay,
    tap::{Mode, Tap},
    upstream::{Reach, Server},
};
use crate::{
    model::{Conn, Dir, Kind, Record, Time},
    net::{self, Hello, Socket, Stream},
    wire::{self, Origin},
};

/// For each step of a client's handshakes.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn in_time<T>(step: impl Future<Output = T>) -> anyhow::Result<T> {
    time::timeout(PATIENCE, step).await.context("the client stalled")
}

pub(super) struct Connection {
    pub(super) shared: Arc<Shared>,
    pub(super) number: Conn,
    /// The address by which the client reached us.
    pub(super) local: SocketAddr,
}

/// Whom the client believes that it is talking to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// The target itself, so the upstream speaks TLS if the client does.
    Asked,
    /// Our address, perhaps under the server's name. The target's scheme says what the upstream speaks.
    Routed,
    /// Our address, in place of a battle node's.
    Followed,
}

impl Connection {
    pub(super) fn new(shared: Arc<Shared>, local: SocketAddr) -> Self {
        shared.connections.fetch_add(1, Ordering::Relaxed);
        Self { number: shared.numbered.fetch_add(1, Ordering::Relaxed) + 1, shared, local }
    }

    /// `None` past the limit. Of a run of refusals, only the first is recorded.
    pub(super) fn admit(shared: Arc<Shared>, local: SocketAddr) -> Option<Self> {
        let connection = Self::new(shared, local);
        let Shared { connections, most_connections: most, is_crowded, .. } = &*connection.shared;
        let is_too_many = connections.load(Ordering::Relaxed) > *most;
        if !is_crowded.swap(is_too_many, Ordering::Relaxed) && is_too_many {
            let why =
                format!("new connections are closed while the limit of {most} are open; --max-connections raises it");
            connection.fail("", &Side::Proxy.failed(why));
        }
        (!is_too_many).then_some(connection)
    }

    /// For the same client and another server.
    pub(super) fn successor(self) -> Self {
        Self::new(self.shared.clone(), self.local)
    }

    pub(super) fn intercepts(&self, target: &Target) -> bool {
        target.authority().is_loopback() || self.is_listed(&target.host)
    }

    fn is_listed(&self, host: &str) -> bool {
        self.shared.intercept.iter().any(|pattern| pattern.matches(host))
    }

    pub(super) async fn dial(&self, target: &Target, reach: Reach) -> Result<Socket, Failure> {
        let listeners = self.shared.listeners.lock().clone();
        Box::pin(self.shared.upstreams.dial(target, reach, &listeners)).await
    }

    /// Joins a client to the server that it asked for: recorded if that is intercepted, else unread.
    pub(super) async fn join(&self, mut client: Socket, target: &Target, dialled: Result<Socket, Failure>) {
        let mut server = match dialled {
            Ok(server) if !self.intercepts(target) => server,
            dialled => return self.intercept(client, target, dialled, Manner::Asked).await,
        };
        // A client that resolves names itself asks for an address, and only its SNI names the game.
        if target.authority().ip().is_some()
            && opens_with_tls(&mut client, Some(&mut server)).await
            && let Ok(Ok(Hello { host: Some(host), .. })) = in_time(Box::pin(Hello::peek(&mut client))).await
            && self.is_listed(&host)
        {
            return self.intercept(client, target, Ok(server), Manner::Asked).await;
        }
        self.note_tunnel(target);
        let tap = Tap::new(self, Origin::default(), Mode::Raw, false);
        relay::run(Stream::Plain(client), Stream::Plain(server), tap).await;
    }

    /// Ends any TLS on both sides, and records what passes.
    pub(super) async fn intercept(
        &self,
        client: Socket,
        target: &Target,
        dialled: Result<Socket, Failure>,
        manner: Manner,
    ) {
        // Boxed, so that an idle connection does not keep the room that its handshakes took.
        if let Some((client, server, origin)) = Box::pin(self.shake_hands(client, target, dialled, manner)).await {
            let mode = if target.scheme == Scheme::Tcp { Mode::Raw } else { Mode::Http };
            self.remember(&server, &origin);
            relay::run(client, server, Tap::new(self, origin, mode, true)).await;
        }
    }

    /// Relays requests in a proxy's absolute form. Gives the client back once one is for another server.
    pub(super) async fn forward(
        &self,
        client: Socket,
        target: &Target,
        dialled: Result<Socket, Failure>,
    ) -> Option<Socket> {
        let (client, secure) = (Stream::Plain(client), target.scheme == Scheme::Https);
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
        relay::run(client, server, Tap::new(self, origin, Mode::Proxied(target.clone()), self.intercepts(target))).await
    }

    fn remember(&self, server: &Stream, origin: &Origin) {
        if let Ok(address) = server.peer() {
            let server = Server { address, is_tls: server.is_tls(), origin: origin.clone() };
            self.shared.servers.lock().insert(self.number, server);
        }
    }

    /// Gives the client back, with a new connection to the same server.
    pub(super) async fn redial(&self, mut client: Stream) -> Option<(Stream, Stream)> {
        let server = self.shared.servers.lock().get(&self.number)?.clone();
        match self.shared.upstreams.dial_again(&server).await {
            Ok(server) => Some((client, server)),
            Err(failure) => {
                self.fail(&server.origin.authority.host, &failure);
                let _ = client.write_all(&failure.response()).await.and(client.shutdown().await);
                None
            }
        }
    }

    async fn shake_hands(
        &self,
        mut client: Socket,
        target: &Target,
        mut dialled: Result<Socket, Failure>,
        manner: Manner,
    ) -> Option<(Stream, Stream, Origin)> {
        let plain_server = dialled.as_mut().ok().filter(|_| target.scheme == Scheme::Http);
        let is_tls = target.scheme != Scheme::Tcp && opens_with_tls(&mut client, plain_server).await;
        let mut authority = target.authority();
        let client = if is_tls {
            let accepted = in_time(async {
                let hello = Hello::peek(&mut client).await?;
                if let Some(host) = hello.host.as_ref().filter(|_| manner != Manner::Followed) {
                    authority.host.clone_from(host);
                }
                let own_address = self.local.ip().to_string();
                let names_without_sni: &[&str] = match manner {
                    Manner::Asked => &[&target.host],
                    Manner::Routed => &[&target.host, &own_address],
                    Manner::Followed => &[&own_address],
                };
                hello.accept_as_any(client, names_without_sni, &self.shared.leaves).await
            });
            let accepted = accepted.await.flatten().map_err(|error| Side::Client.failed(error));
            accepted.inspect_err(|failure| self.fail(&authority.host, failure)).ok()?
        } else if target.scheme == Scheme::Https && client.ahead().is_empty() {
            // It left without a word, as a port check does.
            return None;
        } else {
            Stream::Plain(client)
        };
        let server_speaks_tls = if manner == Manner::Asked { is_tls } else { target.scheme == Scheme::Https };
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
        dialled: Result<Socket, Failure>,
        tls_name: Option<&String>,
    ) -> Result<Stream, Failure> {
        match tls_name {
            Some(name) => self.shared.upstreams.secure(dialled?, name).await,
            None => dialled.map(Stream::Plain),
        }
    }

    /// Records a failure, and tells it to a client that speaks HTTP.
    pub(super) async fn refuse(&self, mut client: Stream, host: &str, failure: Failure) {
        self.fail(host, &failure);
        let tell = async {
            if wire::looks_like_request(&net::read_some(&mut client).await?) == Some(true) {
                client.write_all(&failure.response()).await?;
            }
            client.shutdown().await?;
            // Closing with its request unread would reset the connection, and the answer with it.
            while !net::read_some(&mut client).await?.is_empty() {}
            std::io::Result::Ok(())
        };
        let _ = time::timeout(Duration::from_secs(5), tell).await;
    }

    pub(super) fn fail(&self, host: &str, failure: &Failure) {
        let (name, dir) = (failure.side.name(), if failure.side == Side::Upstream { Dir::Down } else { Dir::Up });
        let record = Record {
            kind: Kind::Error,
            dir,
            failure: Some(name.into()),
            ..self.remark(host, name, failure.why.clone())
        };
        self.shared.queue.push([Input::Record(record.into())]);
    }

    fn note_tunnel(&self, target: &Target) {
        let note = format!("traffic to {target} passed through unread; --intercept {} records it", target.host);
        self.shared.queue.push([Input::Record(self.remark(&target.host, "tunnel", note).into())]);
    }

    pub(super) fn remark(&self, host: &str, name: &str, note: String) -> Record {
        let (time, conn, kind) = (Time::now(), self.number, Kind::Control);
        Record { time, conn, kind, host: host.into(), name: name.into(), notes: vec![note.into()], ..Record::default() }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Waits for the client's first bytes, or for those of a server that speaks first.
async fn opens_with_tls(client: &mut Socket, server: Option<&mut Socket>) -> bool {
    let server_speaks = async {
        match server {
            Some(server) if !server.ahead().is_empty() => {}
            Some(server) => drop(server.look().await),
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        is_tls = client.look_until(|start| Hello::is_next(start)) => is_tls.unwrap_or(false),
        () = server_speaks => false,
    }
}
