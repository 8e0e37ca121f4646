//! The running proxy.
//!
//! A connection enters by a `door`, is joined to its `upstream`, and is then relayed as bytes. On the way a
//! `tap` parses a copy and queues it for the `recorder`, the one thread that decodes and stores.
//!
//! A message whose `prospects` are to change is held until it is whole. The recorder decodes it, and
//! `intercept` then says what goes in its place, while the `lane` keeps all that follows it in order.

mod between;
mod ca_page;
mod connection;
mod controls;
mod door;
mod draft;
mod failure;
mod follow;
mod game_hooks;
mod hold;
mod intercept;
mod lane;
mod probe;
mod prospects;
mod queue;
mod recorder;
mod recorder_sink;
mod relay;
mod resend;
mod rule;
mod settings;
mod socks;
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
pub use controls::{Controls, Held};
use parking_lot::Mutex;
pub use probe::{Unreached, probe};
pub use rule::{Breakpoint, Rule};
pub use settings::{Route, Scheme, Settings, Target};
use tokio::{net::TcpListener, runtime::Runtime};

pub use self::game_hooks::{NodeFollower, StreamTransform, StreamTransformFactory};
use self::{
    connection::Connection,
    controls::Orders,
    door::Door,
    intercept::Interceptor,
    queue::Queue,
    upstream::{Server, Upstreams},
};
use crate::{
    ca::Leaves,
    decode::{Games, Recent},
    model::{Conn, HostPattern, limits},
    net,
    store::{Loss, Session, Writer},
};

pub struct Proxy {
    runtime: Runtime,
    shared: Arc<Shared>,
    recorder: JoinHandle<Result<Writer>>,
    session: Session,
}

/// How things stand, for a status bar.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Those of `--listen`, those of `--route`, then those opened for battle nodes.
    pub listeners: Vec<SocketAddr>,
    pub connections: usize,
    pub loss: Loss,
}

struct Shared {
    games: Games,
    intercept: Vec<HostPattern>,
    follows: bool,
    orders: Orders,
    session: String,
    /// Where each connection led, for sending one of its requests again.
    servers: Mutex<Recent<Conn, Server, 8192>>,
    leaves: Leaves,
    upstreams: Upstreams,
    queue: Queue,
    runtime: tokio::runtime::Handle,
    listeners: Mutex<Vec<SocketAddr>>,
    numbered: AtomicU64,
    connections: AtomicUsize,
    most_connections: usize,
    /// The last connection was one too many.
    is_crowded: AtomicBool,
    loss: Mutex<Loss>,
}

impl Proxy {
    /// `session` is called once every port is ours, so that a failed start leaves none behind.
    pub fn start(
        settings: Settings,
        games: Games,
        leaves: Leaves,
        session: impl FnOnce() -> Result<Writer>,
    ) -> Result<Self> {
        // Each connection takes two descriptors, and the usual soft limit is 1024.
        let _ = rlimit::increase_nofile_limit(1 << 16);
        let runtime = net::runtime()?;
        let upstreams = Upstreams::new(&settings)?;
        let orders = Orders::new(&settings, &games)?;
        let doors =
            settings.listen.iter().map(|&address| (address, Door::Open { is_private: address.ip().is_loopback() }));
        let doors = doors.chain(settings.routes.iter().map(|route| (route.listen, Door::Route(route.target.clone()))));
        let listeners: Vec<_> = {
            let _within = runtime.enter();
            doors.map(|(address, door)| Ok((net::bind(address)?, door))).collect::<Result<_>>()?
        };
        let rules = intercept::start_rules(&settings.rules)?;
        let writer = session()?;
        let shared = Arc::new(Shared {
            intercept: games.hosts().into_iter().chain(settings.intercept).collect(),
            games,
            follows: settings.follow,
            orders,
            session: writer.session().name().into(),
            servers: Mutex::default(),
            leaves,
            upstreams,
            queue: Queue::default(),
            runtime: runtime.handle().clone(),
            listeners: Mutex::default(),
            numbered: AtomicU64::new(0),
            connections: AtomicUsize::new(0),
            most_connections: settings.most_connections.unwrap_or(limits::CONNECTIONS),
            is_crowded: AtomicBool::new(false),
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

    pub fn status(&self) -> Status {
        Status {
            listeners: self.shared.listeners.lock().clone(),
            connections: self.shared.connections.load(Ordering::Relaxed),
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

impl Shared {
    /// Takes connections from now on.
    fn serve(self: &Arc<Self>, listener: TcpListener, door: Door) -> Result<SocketAddr> {
        let (address, shared, door) = (listener.local_addr()?, self.clone(), Arc::new(door));
        self.listeners.lock().push(address);
        self.runtime.spawn(async move {
            loop {
                let client = net::accept(&listener).await;
                if let Some(connection) = client.local().ok().and_then(|local| Connection::admit(shared.clone(), local))
                {
                    tokio::spawn(door::enter(connection, door.clone(), client));
                }
            }
        });
        Ok(address)
    }
}
