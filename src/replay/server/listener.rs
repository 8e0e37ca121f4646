//! Starts the replay server on a loopback port, and accepts its connections.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use tokio::runtime::Runtime;

use super::{dispatch, options::ServerOptions, state::ServerState};
use crate::{log, net, replay::Script};

/// A running replay server. It listens on loopback until it is dropped.
pub struct Server {
    state: Arc<ServerState>,
    _runtime: Runtime,
}

impl Server {
    /// Starts to serve a script on a free port, on threads of its own.
    pub fn start(script: Arc<Script>, options: ServerOptions) -> Result<Self> {
        let runtime = net::build_runtime()?;
        let listener = runtime.block_on(async { net::bind((Ipv4Addr::LOCALHOST, 0).into()) })?;
        let state = Arc::new(ServerState::new(script, options, listener.local_addr()?));
        log::info!("the replay server is listening", port = state.address.port());

        let shared = state.clone();
        runtime.spawn(async move {
            loop {
                let client = net::accept(&listener).await;
                tokio::spawn(dispatch::serve_connection(shared.clone(), client));
            }
        });
        Ok(Self { state, _runtime: runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.state.address
    }

    /// Tells the server the address of a proxy in front of it, which its answers must then send clients to.
    pub fn set_public_address(&self, address: SocketAddr) {
        self.state.public_address.get_or_init(|| address);
    }
}
