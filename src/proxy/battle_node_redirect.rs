//! Leads a client's connection to a battle node through the proxy.
//!
//! The client ignores proxy settings for that connection. So the API response that names the node is edited to name a
//! listener of the proxy instead, and that listener connects to the node.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{
    game_hooks::NodeFollower,
    intercepted_record::{self, InterceptedRecord},
    listener::{self, ListenerKind},
    state::ProxyState,
    upstream::{self, LoopbackAccess},
};
use crate::{
    model::{Authority, Json, Kind, Record},
    net,
};

/// The most listeners that are opened for nodes, so that a server cannot make the proxy open ports without end. It is
/// far more than any game needs.
const MAX_NODES: usize = 256;

/// The listeners that stand in for battle nodes. Each is opened when a response first names its node.
pub(super) struct NodeListeners {
    state: Arc<ProxyState>,
    addresses: HashMap<NodeListenerKey, SocketAddr>,
}

/// What two clients must have in common to share a node's listener.
#[derive(PartialEq, Eq, Hash)]
struct NodeListenerKey {
    local_ip: IpAddr,
    node: Authority,
    access: LoopbackAccess,
}

impl NodeListeners {
    pub(super) fn new(state: Arc<ProxyState>) -> Self {
        Self { state, addresses: HashMap::default() }
    }

    /// Edits a held response to name the proxy's listeners in place of any nodes, and notes that on its record.
    /// `local_ip` is the address on which the response's client reached the proxy.
    pub(super) fn follow(&mut self, response: &mut InterceptedRecord, local_ip: IpAddr) {
        let state = self.state.clone();
        let Some(follower) = follower_for(&state, response.outgoing()) else { return };
        let api_server = state.upstreams.lock().get(&response.record.conn).and_then(|upstream| upstream.address);

        let mut notes = Vec::new();
        let mut replace_node = |node: &Authority| match self.find_or_open(node, local_ip, api_server) {
            Ok(address) => {
                notes.push(format!("edited: the client was sent to {address}, which leads to the node {node}"));
                Some(Authority::from(address))
            }
            Err(error) => {
                notes.push(format!("the node {node} was not followed: {error}"));
                None
            }
        };
        if let Some(body) = follower.redirect(response.outgoing(), &mut replace_node) {
            match intercepted_record::with_body(&state.games, response.outgoing(), &Json::from_serialize(&body)) {
                Ok(Some(edited)) => response.apply_edit(edited),
                Ok(None) => {}
                Err(error) => notes = vec![format!("the node was not followed: {error:#}")],
            }
        }
        response.record.notes.extend(notes.into_iter().map(Into::into));
    }

    /// Returns the address of the listener on `local_ip` that leads to `node`, which `api_server` named.
    fn find_or_open(
        &mut self,
        node: &Authority,
        local_ip: IpAddr,
        api_server: Option<SocketAddr>,
    ) -> Result<SocketAddr> {
        // Both loopbacks are this machine, and no real server is known to name its node by an IPv6 address.
        let local_ip = if local_ip == Ipv6Addr::LOCALHOST { Ipv4Addr::LOCALHOST.into() } else { local_ip };
        let access = loopback_access(node, local_ip, api_server, &self.state.dialer.routed, upstream::is_this_machine);
        let key = NodeListenerKey { local_ip, node: node.clone(), access };
        if let Some(&address) = self.addresses.get(&key) {
            return Ok(address);
        }

        ensure!(!self.is_own_listener(node), "it is one of shadowtap's own listeners already");
        let has_override = self.state.dialer.resolver.find_override(&node.host, node.port.unwrap_or(80)).is_some();
        ensure!(
            access == LoopbackAccess::Allowed || has_override || !node.is_loopback(),
            "it is on this machine's loopback, which this way in reaches only by --route or --resolve. To allow it, add --resolve {node}={node}"
        );
        ensure!(self.addresses.len() < MAX_NODES, "the limit is {MAX_NODES} nodes");

        let _runtime_context = self.state.runtime.enter();
        let socket = net::bind((local_ip, 0).into())?;
        let address = listener::start_accepting(&self.state, socket, ListenerKind::Node(node.clone(), access))?;
        self.addresses.insert(key, address);
        Ok(address)
    }

    fn is_own_listener(&self, node: &Authority) -> bool {
        let Some(port) = node.port else { return false };
        let ip = match node.ip() {
            Some(ip) => ip,
            None if node.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            None => return false,
        };
        upstream::is_own_listener((ip, port).into(), &self.state.listeners.lock())
    }
}

/// Adds a note for each node that a response names, if that response was sent on without being held.
pub(super) fn note_missed_nodes(state: &ProxyState, response: &mut Record) {
    let Some(follower) = follower_for(state, response) else { return };
    let mut notes = Vec::new();
    follower.redirect(response, &mut |node| {
        notes.push(format!(
            "the node {node} was not followed: the response failed, or its request did not look like a call"
        ));
        None
    });
    response.notes.extend(notes.into_iter().map(Into::into));
}

/// Returns the follower of the record's game, or `None` if the record is no response or following is off.
fn follower_for<'a>(state: &'a ProxyState, record: &Record) -> Option<&'a dyn NodeFollower> {
    if record.kind != Kind::Response || !state.follows_nodes {
        return None;
    }
    state.games.extension_for(record)
}

/// Decides whether the listener on `local_ip`, for a node that `api_server` named, may connect to loopback.
///
/// A server chooses its node, so naming a node must not be enough to open this machine's loopback to anyone. The
/// listener may connect there if the user named that very port, or if the client and the server are both on this
/// machine.
fn loopback_access(
    node: &Authority,
    local_ip: IpAddr,
    api_server: Option<SocketAddr>,
    routed: &[Authority],
    is_this_machine: fn(IpAddr) -> bool,
) -> LoopbackAccess {
    let is_all_local = local_ip.is_loopback() && api_server.is_some_and(|server| is_this_machine(server.ip()));
    let is_routed = routed.iter().any(|routed| is_same_server(routed, node));
    let is_api_server = api_server.is_some_and(|server| is_same_server(&server.into(), node));
    if is_all_local || is_routed || is_api_server { LoopbackAccess::Allowed } else { LoopbackAccess::OnlyByOverride }
}

/// Returns whether two addresses are equal, taking `localhost`, `127.0.0.1` and `::1` for one host.
fn is_same_server(one: &Authority, other: &Authority) -> bool {
    let is_localhost = |authority: &Authority| match authority.ip() {
        Some(ip) => ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST,
        None => authority.host == "localhost",
    };
    one.port == other.port && (one.host == other.host || (is_localhost(one) && is_localhost(other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_opens_loopback_only_where_the_user_chose_it() {
        let routed = ["127.0.0.1:5148".parse().unwrap()];
        for (node, local, server, may_reach_loopback) in [
            ("127.0.0.1:3001", "127.0.0.1", "127.0.0.2:443", true),
            ("127.0.0.1:3001", "127.0.0.1", "192.0.2.7:443", false),
            ("127.0.0.1:3001", "192.168.1.20", "127.0.0.1:443", false),
            ("game.test:3001", "192.168.1.20", "127.0.0.1:443", false),
            ("localhost:443", "192.168.1.20", "127.0.0.1:443", true),
            ("127.0.0.1:443", "192.168.1.20", "127.0.0.2:443", false),
            ("localhost:5148", "192.168.1.20", "192.0.2.7:443", true),
            ("127.0.0.3:5148", "192.168.1.20", "192.0.2.7:443", false),
        ] {
            let found =
                loopback_access(&node.parse().unwrap(), local.parse().unwrap(), server.parse().ok(), &routed, |ip| {
                    ip.is_loopback()
                });
            assert_eq!(
                found == LoopbackAccess::Allowed,
                may_reach_loopback,
                "{node}, named by {server} to a client at {local}"
            );
        }
    }
}
