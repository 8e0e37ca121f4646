//! Following the battle node. The client ignores proxies for its battle socket, so the response that names
//! the node is made to name a listener of ours that leads there.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{
    ProxyState,
    intercepted_record::{self, InterceptedRecord},
    listener::ListenerKind,
    upstream::{self, LoopbackAccess},
};
use crate::{
    decode::Games,
    model::{Authority, Json, Kind, Record},
    net,
    proxy::NodeFollower,
};

/// Far more than any game has. A server cannot make us open ports without end.
const MAX_NODES: usize = 256;

pub(super) struct Nodes {
    shared: Arc<ProxyState>,
    listeners: HashMap<(IpAddr, Authority, LoopbackAccess), SocketAddr>,
}

impl Nodes {
    pub(super) fn new(shared: Arc<ProxyState>) -> Self {
        Self { shared, listeners: HashMap::default() }
    }

    /// Makes a held response name our listeners. `local` is the address by which its client reached us.
    pub(super) fn follow(&mut self, draft: &mut InterceptedRecord, local: IpAddr) {
        let (games, mut notes) = (self.shared.games.clone(), Vec::new());
        let server = self.shared.servers.lock().get(&draft.record.conn).map(|server| server.address);
        let body = self.game(&games, draft.outgoing()).and_then(|game| {
            game.redirect(draft.outgoing(), &mut |node| {
                let ours = self.listener(node, local, server);
                notes.push(match &ours {
                    Ok(ours) => format!("edited: the client was sent to {ours}, which leads to the node {node}"),
                    Err(why) => format!("the node {node} was not followed: {why}"),
                });
                ours.ok().map(Authority::from)
            })
        });
        match body.map(|body| intercepted_record::with_body(&games, draft.outgoing(), &Json::from_serialize(&body))) {
            Some(Ok(Some(edited))) => draft.apply_edit(edited),
            Some(Err(why)) => notes = vec![format!("the node was not followed: {why:#}")],
            _ => {}
        }
        draft.record.notes.extend(notes.into_iter().map(Into::into));
    }

    /// Notes any node that is named by a response which has gone on already.
    pub(super) fn miss(&self, response: &mut Record) {
        let Some(game) = self.game(&self.shared.games, response) else { return };
        let mut notes = Vec::new();
        game.redirect(response, &mut |node| {
            notes.push(format!(
                "the node {node} was not followed: the response failed, or its request did not look like a call"
            ));
            None
        });
        response.notes.extend(notes.into_iter().map(Into::into));
    }

    fn game<'a>(&self, games: &'a Games, response: &Record) -> Option<&'a dyn NodeFollower> {
        (response.kind == Kind::Response && self.shared.follows_nodes).then(|| games.extension_for(response))?
    }

    /// `server` is the one that named the node.
    fn listener(&mut self, node: &Authority, local: IpAddr, server: Option<SocketAddr>) -> Result<SocketAddr> {
        // Either loopback is this machine, and no real server is known to name its node by an IPv6 address.
        let local = if local.is_ipv6() && local.is_loopback() { Ipv4Addr::LOCALHOST.into() } else { local };
        let reach = reach(node, local, server, &self.shared.upstreams.routed, upstream::is_this_machine);
        if let Some(&known) = self.listeners.get(&(local, node.clone(), reach)) {
            return Ok(known);
        }
        let ip = node.ip().or(node.is_loopback().then_some(Ipv4Addr::LOCALHOST.into()));
        let is_ours = ip
            .zip(node.port)
            .is_some_and(|address| upstream::is_own_listener(address.into(), &self.shared.listeners.lock()));
        ensure!(!is_ours, "it is one of shadowtap's own listeners already");
        let is_resolved = self.shared.upstreams.resolver.find_override(&node.host, node.port.unwrap_or(80)).is_some();
        ensure!(
            reach == LoopbackAccess::Allowed || is_resolved || !node.is_loopback(),
            "it is on this machine's loopback, which this way in reaches only by --route or --resolve. To allow it, add --resolve {node}={node}"
        );
        ensure!(self.listeners.len() < MAX_NODES, "the limit is {MAX_NODES} nodes");
        let _within = self.shared.runtime.enter();
        let address = self.shared.serve(net::bind((local, 0).into())?, ListenerKind::Node(node.clone(), reach))?;
        self.listeners.insert((local, node.clone(), reach), address);
        Ok(address)
    }
}

/// Where the listener at `local` for a node that `server` named may lead.
///
/// A server chooses its node, so a node alone must not open this machine's loopback to anyone. The listener may lead
/// there if the user named that very port, or if the client and the server are both on this machine.
fn reach(
    node: &Authority,
    local: IpAddr,
    server: Option<SocketAddr>,
    routed: &[Authority],
    is_this_machine: fn(IpAddr) -> bool,
) -> LoopbackAccess {
    let is_all_local = local.is_loopback() && server.is_some_and(|server| is_this_machine(server.ip()));
    let is_routed = routed.iter().any(|routed| is_same_server(routed, node));
    let is_server = server.is_some_and(|server| is_same_server(&server.into(), node));
    if is_all_local || is_routed || is_server { LoopbackAccess::Allowed } else { LoopbackAccess::OnlyByOverride }
}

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
            let found = reach(&node.parse().unwrap(), local.parse().unwrap(), server.parse().ok(), &routed, |ip| {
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
