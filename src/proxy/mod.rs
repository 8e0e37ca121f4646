//! The running proxy.
//!
//! A connection enters by a `door`, is joined to its `upstream`, and is then relayed as bytes. On the way a
//! `tap` parses a copy and queues it for the `recorder`, the one thread that decodes and stores.
//!
//! A message whose `prospects` are to change is held until it is whole. The recorder decodes it, and
//! `intercept` then says what goes in its place, while the `lane` keeps all that follows it in order.

mod ca_download;
mod connect_error;
mod connection;
mod controls;
mod game_hooks;
mod hold_buffer;
mod hold_policy;
mod intercept;
mod intercepted_record;
mod listener;
mod node_following;
mod probe;
mod recorder;
mod recorder_queue;
mod recorder_sink;
mod relay;
mod resend;
mod rule;
mod send_queue;
mod settings;
mod socks;
mod stream_transform;
mod tap;
mod upstream;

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
pub use controls::{Controls, PausedMessage};
use parking_lot::Mutex;
pub use probe::{ProbeError, probe};
pub use rule::{Breakpoint, Rule};
pub use settings::{ProxySettings, Route, Scheme, Target};
use tokio::{net::TcpListener, runtime::Runtime};

pub use self::game_hooks::{NodeFollower, StreamTransform, StreamTransformFactory};
use self::{
    connection::Connection,
    controls::InterceptConfig,
    intercept::Interceptor,
    listener::ListenerKind,
    recorder_queue::RecorderQueue,
    upstream::{ConnectedUpstream, UpstreamDialer},
};
use crate::{
    ca::LeafCertificates,
    decode::{Games, RecentMap},
    model::{ConnectionId, HostPattern, limits},
    net,
    store::{Session, WriteLoss, Writer},
};

pub struct Proxy {
    runtime: Runtime,
    shared: Arc<ProxyState>,
    recorder: JoinHandle<Result<Writer>>,
    session: Session,
}

/// How things stand, for a status bar.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyStatus {
    /// Those of `--listen`, those of `--route`, then those opened for battle nodes.
    pub listeners: Vec<SocketAddr>,
    pub connections: usize,
    pub loss: WriteLoss,
}

struct ProxyState {
    games: Games,
    intercepted_hosts: Vec<HostPattern>,
    follows_nodes: bool,
    intercept_config: InterceptConfig,
    session_name: String,
    /// Where each connection led, for sending one of its requests again.
    servers: Mutex<RecentMap<ConnectionId, ConnectedUpstream, 8192>>,
    certificates: LeafCertificates,
    upstreams: UpstreamDialer,
    queue: RecorderQueue,
    runtime: tokio::runtime::Handle,
    listeners: Mutex<Vec<SocketAddr>>,
    last_connection_number: AtomicU64,
    open_connections: AtomicUsize,
    max_connections: usize,
    /// The last connection was one too many.
    is_refusing: AtomicBool,
    loss: Mutex<WriteLoss>,
}

impl Proxy {
    /// `session` is called once every port is ours, so that a failed start leaves none behind.
    pub fn start(
        settings: ProxySettings,
        games: Games,
        leaves: LeafCertificates,
        session: impl FnOnce() -> Result<Writer>,
    ) -> Result<Self> {
        // Each connection takes two descriptors, and the usual soft limit is 1024.
        let _ = rlimit::increase_nofile_limit(1 << 16);
        let runtime = net::build_runtime()?;
        let upstreams = UpstreamDialer::new(&settings)?;
        let orders = InterceptConfig::new(&settings, &games)?;
        let doors = settings
            .listen
            .iter()
            .map(|&address| (address, ListenerKind::Open { is_private: address.ip().is_loopback() }));
        let doors =
            doors.chain(settings.routes.iter().map(|route| (route.listen, ListenerKind::Route(route.target.clone()))));
        let listeners: Vec<_> = {
            let _within = runtime.enter();
            doors.map(|(address, door)| Ok((net::bind(address)?, door))).collect::<Result<_>>()?
        };
        let rules = intercept::start_rules(&settings.rules)?;
        let writer = session()?;
        let shared = Arc::new(ProxyState {
            intercepted_hosts: games.hosts().into_iter().chain(settings.intercept).collect(),
            games,
            follows_nodes: settings.follow,
            intercept_config: orders,
            session_name: writer.session().name().into(),
            servers: Mutex::default(),
            certificates: leaves,
            upstreams,
            queue: RecorderQueue::default(),
            runtime: runtime.handle().clone(),
            listeners: Mutex::default(),
            last_connection_number: AtomicU64::new(0),
            open_connections: AtomicUsize::new(0),
            max_connections: settings.max_connections.unwrap_or(limits::MAX_CONNECTIONS),
            is_refusing: AtomicBool::new(false),
            loss: Mutex::default(),
        });
        let session = writer.session().clone();
        let recorder = recorder::start(shared.clone(), Interceptor::new(shared.clone(), rules), writer)?;
        listeners.into_iter().try_for_each(|(listener, door)| shared.serve(listener, door).map(drop))?;
        Ok(Self { runtime, shared, recorder, session })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// For breakpoints, and for sending a request again.
    pub fn controls(&self) -> Controls {
        Controls(self.shared.clone())
    }

    pub fn status(&self) -> ProxyStatus {
        ProxyStatus {
            listeners: self.shared.listeners.lock().clone(),
            connections: self.shared.open_connections.load(Ordering::Relaxed),
            loss: self.shared.loss.lock().clone(),
        }
    }

    /// Cuts every connection, and gives back the writer once all that was seen is in it. Fails if the recorder crashed.
    pub fn stop(self) -> Result<Writer> {
        // What has reached the machine but not yet the relay still counts as seen.
        if self.status().connections > 0 {
            std::thread::sleep(Duration::from_millis(15));
        }
        self.runtime.shutdown_timeout(Duration::from_secs(2));
        self.shared.queue.close();
        self.recorder.join().map_err(|_| anyhow!("the recorder crashed"))?
    }
}

impl ProxyState {
    /// Takes connections from now on.
    fn serve(self: &Arc<Self>, listener: TcpListener, door: ListenerKind) -> Result<SocketAddr> {
        let (address, shared, door) = (listener.local_addr()?, self.clone(), Arc::new(door));
        self.listeners.lock().push(address);
        self.runtime.spawn(async move {
            loop {
                let client = net::accept(&listener).await;
                if let Some(connection) =
                    client.local_addr().ok().and_then(|local| Connection::admit(shared.clone(), local))
                {
                    tokio::spawn(listener::enter(connection, door.clone(), client));
                }
            }
        });
        Ok(address)
    }
}
