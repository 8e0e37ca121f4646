//! Starts and stops the proxy, and reports its status while it runs.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use tokio::{net::TcpListener, runtime::Runtime};

use super::{
    breakpoint_control_handle::Controls,
    dns_server::DnsSockets,
    intercept::{self, Interceptor},
    intercept_config::InterceptConfig,
    listener::{self, ListenerKind},
    recorder,
    recorder_queue::RecorderQueue,
    settings::ProxySettings,
    shutdown_drain,
    state::ProxyState,
    target_discovery::ClientTrust,
    upstream::UpstreamDialer,
};
use crate::{
    ca::LeafCertificates,
    decode::Games,
    log,
    model::limits,
    net::{self, Resolver},
    store::{Session, WriteLoss, Writer},
};

/// The file descriptor limit to ask for. Each connection takes two, and the usual soft limit is 1024.
const WANTED_FILE_DESCRIPTORS: u64 = 1 << 16;

/// How long a stop waits for the relays to read what has arrived. Only traffic that never pauses uses all of it.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

/// How long a stop waits for blocking work, such as a rule's action.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// A running proxy, with its listeners and its recorder thread.
pub struct Proxy {
    runtime: Runtime,
    state: Arc<ProxyState>,
    recorder: JoinHandle<Result<Writer>>,
    session: Session,
    dns_address: Option<SocketAddr>,
}

/// A snapshot of a running proxy, for a status bar.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyStatus {
    /// The listening addresses: those of `--listen`, those of `--route`, then those opened for battle nodes.
    pub listeners: Vec<SocketAddr>,
    /// The number of open client connections.
    pub connections: usize,
    /// What could not be stored.
    pub loss: WriteLoss,
}

impl Proxy {
    /// Binds the ports and starts relaying and recording.
    ///
    /// `create_session` is called only once every port is bound, so that a failed start leaves no session behind.
    pub fn start(
        settings: ProxySettings,
        games: Games,
        certificates: LeafCertificates,
        create_session: impl FnOnce() -> Result<Writer>,
    ) -> Result<Self> {
        let _ = rlimit::increase_nofile_limit(WANTED_FILE_DESCRIPTORS);
        let runtime = net::build_runtime()?;
        let dialer = UpstreamDialer::new(&settings)?;
        let intercept_config = InterceptConfig::new(&settings, &games)?;
        let runtime_context = runtime.enter();
        let listeners = bind_listeners(&settings)?;
        let dns_sockets = settings.serve_dns.map(|address| DnsSockets::bind(address, &dialer.resolver)).transpose()?;
        let rule_runners = intercept::start_rules(&settings.rules)?;
        let writer = create_session()?;
        let session = writer.session().clone();

        let state = Arc::new(ProxyState {
            intercepted_hosts: games.hosts().into_iter().chain(settings.intercept).collect(),
            games,
            follows_nodes: settings.follow,
            upstreams_speak_http2: settings.upstreams_speak_http2,
            intercept_config,
            session_name: session.name().into(),
            upstreams: Mutex::default(),
            certificates,
            dialer,
            queue: RecorderQueue::default(),
            runtime: runtime.handle().clone(),
            listeners: Mutex::default(),
            last_connection_number: AtomicU64::new(0),
            open_connections: AtomicUsize::new(0),
            max_connections: settings.max_connections.unwrap_or(limits::MAX_CONNECTIONS),
            is_refusing: AtomicBool::new(false),
            loss: Mutex::default(),
        });

        let interceptor = Interceptor::new(state.clone(), rule_runners);
        let recorder = recorder::start(state.clone(), interceptor, writer)?;
        for (socket, kind) in listeners {
            listener::start_accepting(&state, socket, kind)?;
        }
        let serve_dns =
            |sockets: DnsSockets| sockets.serve(state.intercepted_hosts.clone(), state.dialer.resolver.clone());
        let dns_address = dns_sockets.map(serve_dns).transpose()?;
        drop(runtime_context);
        Ok(Self { runtime, state, recorder, session, dns_address })
    }

    /// Returns the address on which the proxy answers DNS, if it does.
    pub fn dns_address(&self) -> Option<SocketAddr> {
        self.dns_address
    }

    /// Returns the session that the proxy records into.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Returns a handle for setting breakpoints and for sending a request again.
    pub fn controls(&self) -> Controls {
        Controls::new(self.state.clone())
    }

    /// Returns the resolver of upstreams' names. An override that is set in it applies to new connections.
    pub fn resolver(&self) -> Arc<Resolver> {
        self.state.dialer.resolver.clone()
    }

    pub fn status(&self) -> ProxyStatus {
        ProxyStatus {
            listeners: self.state.listeners.lock().clone(),
            connections: self.state.open_connections.load(Ordering::Relaxed),
            loss: self.state.loss.lock().clone(),
        }
    }

    /// Closes every connection, and returns the writer once it has all traffic that reached the proxy. Fails if the
    /// recorder crashed.
    pub fn stop(self) -> Result<Writer> {
        let open_connections = self.state.open_connections.load(Ordering::Relaxed);
        log::info!("stopping the proxy", open_connections = open_connections);
        if open_connections > 0 && !shutdown_drain::wait_until_drained(&self.runtime, &self.state.queue, DRAIN_TIMEOUT)
        {
            log::info!("traffic was still flowing at the stop");
        }

        self.runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        self.state.queue.close();
        self.recorder.join().map_err(|_| anyhow!("the recorder crashed"))?
    }
}

/// Binds the addresses of `--listen`, then those of `--route`. Must be called within a Tokio runtime.
fn bind_listeners(settings: &ProxySettings) -> Result<Vec<(TcpListener, ListenerKind)>> {
    let mut listeners = Vec::new();
    for &address in &settings.listen {
        let trust = if address.ip().is_loopback() { ClientTrust::Trusted } else { ClientTrust::Untrusted };
        listeners.push((net::bind(address)?, ListenerKind::General(trust)));
    }
    for route in &settings.routes {
        listeners.push((net::bind(route.listen)?, ListenerKind::Route(route.target.clone())));
    }
    Ok(listeners)
}
