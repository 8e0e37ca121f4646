//! Following the battle node. The client ignores proxies for its battle socket, so the response that names
//! the node is made to name a listener of ours that leads there.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use foldhash::HashMap;

use super::{Shared, door::Door, upstream};
use crate::{
    model::{Authority, Record},
    net, wire,
};

/// Far more than any game has. A server cannot make us open ports without end.
const MOST_NODES: usize = 256;

pub(super) struct Nodes {
    shared: Arc<Shared>,
    listeners: HashMap<(IpAddr, Authority), SocketAddr>,
}

impl Nodes {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, listeners: HashMap::default() }
    }

    /// The bytes to deliver in place of a response that names a node. `held` is the address by which the
    /// client reached us, or `None` if the response has gone on already.
    pub(super) fn follow(&mut self, response: &mut Record, held: Option<IpAddr>) -> Option<Bytes> {
        let games = self.shared.follows.then(|| self.shared.games.clone())?;
        let mut notes = Vec::new();
        let body = games.of(response)?.redirect(response, &mut |node| {
            let ours = self.listener(node, held);
            notes.push(match &ours {
                Ok(ours) => format!("edited: the client was sent to {ours}, which leads to the node {node}"),
                Err(why) => format!("the node {node} was not followed: {why}"),
            });
            ours.ok().map(Authority::from)
        });
        response.notes.append(&mut notes);
        let (body, mut delivered) = (body?, response.clone());
        if let Err(fault) = games.rewrite(&mut delivered, &body) {
            response.notes.push(format!("passed on as it was, because it could not be encoded again: {fault}"));
            return None;
        }
        response.delivered = Some(delivered.body_json());
        Some(wire::reframe(delivered.http.as_ref()?, &delivered.raw))
    }

    fn listener(&mut self, node: &Authority, held: Option<IpAddr>) -> Result<SocketAddr> {
        let local = held.ok_or_else(|| anyhow::anyhow!("this endpoint is not one that is known to name a node"))?;
        if let Some(&known) = self.listeners.get(&(local, node.clone())) {
            return Ok(known);
        }
        let ip = node.ip().or(node.is_loopback().then_some(Ipv4Addr::LOCALHOST.into()));
        let is_ours =
            ip.zip(node.port).is_some_and(|address| upstream::is_own(address.into(), &self.shared.listeners.lock()));
        ensure!(!is_ours, "it is one of shadowtap's own listeners already");
        ensure!(self.listeners.len() < MOST_NODES, "the limit is {MOST_NODES} nodes");
        let _within = self.shared.runtime.enter();
        let address = self.shared.serve(net::bind((local, 0).into())?, Door::Node(node.clone()))?;
        self.listeners.insert((local, node.clone()), address);
        Ok(address)
    }
}
