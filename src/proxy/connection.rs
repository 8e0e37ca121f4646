//! One client connection: its number, its place in the connection limit, and the records of its errors.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Context;
use tokio::{io::AsyncWriteExt, time};

use super::{
    connect_error::{ConnectError, FailedParty},
    editing_backlog::EditingBacklog,
    http2_first_request,
    mapped_path_prefix::PathPrefixer,
    recorder_queue::RecorderInput,
    state::ProxyState,
    target::Target,
    upstream::LoopbackAccess,
};
use crate::{
    log,
    model::{ConnectionId, Dir, Kind, Record, Time},
    net::{self, MaybeTlsStream, PeekableSocket},
    wire,
};

/// How long a client may take over each step of its handshakes.
const CLIENT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a refused client gets to send its request and to read the error response.
const ERROR_RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Awaits one step of a client's handshake, and fails if the client takes too long over it.
pub(super) async fn with_client_timeout<T>(step: impl Future<Output = T>) -> anyhow::Result<T> {
    time::timeout(CLIENT_HANDSHAKE_TIMEOUT, step).await.context("the client stalled")
}

/// A client's connection to one server. It counts as open until it is dropped.
pub(super) struct Connection {
    pub(super) state: Arc<ProxyState>,
    pub(super) number: ConnectionId,
    /// The address on which the client reached the proxy.
    pub(super) local_addr: SocketAddr,
    pub(super) backlog: Arc<EditingBacklog>,
}

impl Connection {
    /// Numbers and counts a connection, without checking the connection limit.
    pub(super) fn new(state: Arc<ProxyState>, local_addr: SocketAddr) -> Self {
        state.open_connections.fetch_add(1, Ordering::Relaxed);
        let number = state.last_connection_number.fetch_add(1, Ordering::Relaxed) + 1;
        Self { state, number, local_addr, backlog: Arc::default() }
    }

    /// Returns a new connection, or `None` if too many are open. Only the first of a run of refusals is recorded.
    pub(super) fn admit(state: Arc<ProxyState>, local_addr: SocketAddr) -> Option<Self> {
        let connection = Self::new(state, local_addr);
        let state = &connection.state;
        let is_over_limit = state.open_connections.load(Ordering::Relaxed) > state.max_connections;
        let was_refusing = state.is_refusing.swap(is_over_limit, Ordering::Relaxed);
        if !is_over_limit {
            return Some(connection);
        }

        if !was_refusing {
            let message = format!(
                "new connections are closed while the limit of {} are open; --max-connections raises it",
                state.max_connections
            );
            connection.record_error("", &FailedParty::Proxy.error(message));
        }
        None
    }

    /// Replaces this connection with a newly numbered one, for the same client and another server.
    pub(super) fn renumber(self) -> Self {
        Self::new(self.state.clone(), self.local_addr)
    }

    /// Returns whether traffic to `target` is decrypted and recorded.
    pub(super) fn intercepts(&self, target: &Target) -> bool {
        target.authority().is_loopback() || self.is_intercepted_host(&target.host)
    }

    /// Returns whether `host` is a game's, or is named by `--intercept` or `--map`.
    pub(super) fn is_intercepted_host(&self, host: &str) -> bool {
        self.state.intercepted_hosts.iter().any(|pattern| pattern.matches(host))
    }

    /// Opens a TCP connection to `target`, unless that would lead back to the proxy.
    pub(super) async fn dial(&self, target: &Target, access: LoopbackAccess) -> Result<PeekableSocket, ConnectError> {
        let listeners = self.state.listeners.lock().clone();
        Box::pin(self.state.dialer.dial(target, access, &listeners)).await
    }

    /// Returns what rewrites this connection's requests, if its server is mapped to a URL with a path.
    pub(super) fn path_prefixer(&self) -> Option<Box<PathPrefixer>> {
        let upstreams = self.state.upstreams.lock();
        PathPrefixer::new(self.state.dialer.path_prefix(&upstreams.get(&self.number)?.target))
    }

    /// Connects to the same upstream again. If that fails, sends `client` an error response and returns `None`.
    pub(super) async fn redial(&self, client: &mut MaybeTlsStream) -> Option<MaybeTlsStream> {
        let upstream = self.state.upstreams.lock().get(&self.number)?.clone();
        match self.state.dialer.dial_again(&upstream).await {
            Ok(server) => Some(server),
            Err(error) => {
                self.record_error(&upstream.origin.authority.host, &error);
                let _ = client.write_all(&error.http_response()).await;
                let _ = client.shutdown().await;
                None
            }
        }
    }

    /// Records an error and closes the client's connection. A client that speaks HTTP gets an error response first.
    pub(super) async fn refuse(&self, mut client: MaybeTlsStream, host: &str, error: ConnectError) {
        self.record_error(host, &error);
        let _ = time::timeout(ERROR_RESPONSE_TIMEOUT, respond_and_close(&mut client, &error)).await;
    }

    /// Stores an error record for this connection.
    pub(super) fn record_error(&self, host: &str, error: &ConnectError) {
        log::warning!("a connection failed", conn = self.number, party = error.party, io_error = error.io_kind);
        let name = error.party.record_name();
        let record = Record {
            kind: Kind::Error,
            dir: if error.party == FailedParty::Upstream { Dir::Down } else { Dir::Up },
            failure: Some(name.into()),
            ..self.control_record(host, name, error.message.clone())
        };
        self.state.queue.push([RecorderInput::Record(record.into())]);
    }

    /// Stores a control record with a note about this connection.
    pub(super) fn record_note(&self, host: &str, name: &str, note: String) {
        let record = self.control_record(host, name, note);
        self.state.queue.push([RecorderInput::Record(record.into())]);
    }

    fn control_record(&self, host: &str, name: &str, note: String) -> Record {
        Record {
            time: Time::now(),
            conn: self.number,
            kind: Kind::Control,
            host: host.into(),
            name: name.into(),
            notes: vec![note.into()],
            ..Record::default()
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.open_connections.fetch_sub(1, Ordering::Relaxed);
        log::info!("closed a connection", conn = self.number);
    }
}

async fn respond_and_close(client: &mut MaybeTlsStream, error: &ConnectError) -> io::Result<()> {
    let start = net::read_some(client).await?;
    if start.starts_with(wire::http2::PREFACE) {
        http2_first_request::refuse(client, start, error).await?;
    } else if wire::looks_like_request(&start) == Some(true) {
        client.write_all(&error.http_response()).await?;
    }
    client.shutdown().await?;
    // Closing with the request unread would reset the connection, and the client would lose the response.
    while !net::read_some(client).await?.is_empty() {}
    Ok(())
}
