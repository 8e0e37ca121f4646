//! The state that a running proxy's listeners, connections and recorder share.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize},
};

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    intercept_config::InterceptConfig,
    recorder_queue::RecorderQueue,
    upstream::{ConnectedUpstream, UpstreamDialer},
};
use crate::{
    ca::LeafCertificates,
    decode::{Games, RecentMap},
    model::{ConnectionId, HostPattern},
    store::WriteLoss,
};

const MAX_REMEMBERED_UPSTREAMS: usize = 8192;

/// Everything that more than one task or thread of a running proxy needs.
pub(super) struct ProxyState {
    pub(super) games: Games,
    /// The hosts whose traffic is decrypted and recorded: the games' and those of `--intercept`.
    pub(super) intercepted_hosts: Vec<HostPattern>,
    /// Whether responses that name a battle node are edited to lead the client through the proxy.
    pub(super) follows_nodes: bool,
    /// Whether every upstream without TLS is known to take HTTP/2 by prior knowledge.
    pub(super) upstreams_speak_http2: bool,
    pub(super) intercept_config: InterceptConfig,
    pub(super) session_name: String,
    /// The upstream of each recent connection, for reconnecting or for sending one of its requests again.
    pub(super) upstreams: Mutex<RecentMap<ConnectionId, ConnectedUpstream, MAX_REMEMBERED_UPSTREAMS>>,
    pub(super) certificates: LeafCertificates,
    pub(super) dialer: UpstreamDialer,
    pub(super) queue: RecorderQueue,
    pub(super) runtime: Handle,
    /// The address of each listener, in the order in which they were opened.
    pub(super) listeners: Mutex<Vec<SocketAddr>>,
    pub(super) last_connection_number: AtomicU64,
    pub(super) open_connections: AtomicUsize,
    pub(super) max_connections: usize,
    /// Whether the newest connection was refused for being over `max_connections`.
    pub(super) is_refusing: AtomicBool,
    /// What the recorder has failed to store so far.
    pub(super) loss: Mutex<WriteLoss>,
}
