//! Accepts client connections on a listening port, and hands each to the handler for that kind of port.

use std::{io, net::SocketAddr, sync::Arc};

use tokio::net::TcpListener;

use super::{
    connect_client_to_upstream::{self, EntryMode},
    connection::{Connection, with_client_timeout},
    state::ProxyState,
    target::{Scheme, Target},
    target_discovery::{self, ClientTrust},
    upstream::LoopbackAccess,
};
use crate::{
    log,
    model::Authority,
    net::{self, ClientHello, PeekableSocket},
};

/// What a listening port is for, which decides how its clients' server is found.
pub(super) enum ListenerKind {
    /// A `--listen` port. It takes proxy requests, CONNECT, SOCKS5, and traffic that a hosts file redirects.
    General(ClientTrust),
    /// A `--route` port, which leads to one fixed server.
    Route(Target),
    /// A port that stands in for a battle node. The node is spoken to with TLS if the client uses TLS.
    Node(Authority, LoopbackAccess),
}

impl ListenerKind {
    fn log_label(&self) -> &'static str {
        match self {
            Self::General(_) => "listen",
            Self::Route(_) => "route",
            Self::Node(..) => "node",
        }
    }
}

/// Spawns a task that accepts and serves connections until the proxy stops. Returns the listener's address.
pub(super) fn start_accepting(
    state: &Arc<ProxyState>,
    listener: TcpListener,
    kind: ListenerKind,
) -> io::Result<SocketAddr> {
    let address = listener.local_addr()?;
    state.listeners.lock().push(address);
    log::info!("opened a listener", kind = kind.log_label(), port = address.port(), is_ipv6 = address.is_ipv6());
    state.runtime.spawn(accept_loop(state.clone(), listener, Arc::new(kind)));
    Ok(address)
}

async fn accept_loop(state: Arc<ProxyState>, listener: TcpListener, kind: Arc<ListenerKind>) {
    loop {
        let client = net::accept(&listener).await;
        if let Ok(local_addr) = client.local_addr()
            && let Some(connection) = Connection::admit(state.clone(), local_addr)
        {
            log::info!(
                "accepted a connection",
                conn = connection.number,
                listener = kind.log_label(),
                port = local_addr.port(),
            );
            tokio::spawn(serve_client(connection, kind.clone(), client));
        }
    }
}

async fn serve_client(connection: Connection, kind: Arc<ListenerKind>, client: PeekableSocket) {
    match &*kind {
        ListenerKind::General(trust) => Box::pin(target_discovery::serve_client(connection, *trust, client)).await,
        ListenerKind::Route(target) => {
            let dialled = connection.dial(target, LoopbackAccess::Allowed).await;
            connect_client_to_upstream::intercept(&connection, client, target, dialled, EntryMode::Routed).await;
        }
        ListenerKind::Node(node, access) => serve_node_client(connection, node, *access, client).await,
    }
}

async fn serve_node_client(
    connection: Connection,
    node: &Authority,
    access: LoopbackAccess,
    mut client: PeekableSocket,
) {
    let Ok(Ok(is_tls)) = with_client_timeout(client.peek_until(|start| ClientHello::starts_stream(start))).await else {
        return;
    };
    let scheme = if is_tls { Scheme::Https } else { Scheme::Http };
    let default_port = if is_tls { 443 } else { 80 };
    let target = Target { scheme, host: node.host.clone(), port: node.port.unwrap_or(default_port) };

    let dialled = connection.dial(&target, access).await;
    connect_client_to_upstream::intercept(&connection, client, &target, dialled, EntryMode::Followed).await;
}
