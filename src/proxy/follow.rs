//! Following the battle node. The client ignores proxies for its battle socket, so the response that names
//! the node is made to name a listener of ours that leads there.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{
    Shared,
    door::Door,
    draft::{self, Draft},
    upstream,
};
use crate::{
    decode::{Game, Games},
    model::{Authority, Json, Kind, Record},
    net,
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

    /// Makes a held response name our listeners. `local` is the address by which its client reached us.
    pub(super) fn follow(&mut self, draft: &mut Draft, local: IpAddr) {
        let (games, mut notes) = (self.shared.games.clone(), Vec::new());
        let body = self.game(&games, draft.outgoing()).and_then(|game| {
            game.redirect(draft.outgoing(), &mut |node| {
                let ours = self.listener(node, local);
                notes.push(match &ours {
                    Ok(ours) => format!("edited: the client was sent to {ours}, which leads to the node {node}"),
                    Err(why) => format!("the node {node} was not followed: {why}"),
                });
                ours.ok().map(Authority::from)
            })
        });
        match body.map(|body| draft::with_body(&games, draft.outgoing(), &Json::of(&body))) {
            Some(Ok(Some(edited))) => draft.take_edit(edited),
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

    fn game<'a>(&self, games: &'a Games, response: &Record) -> Option<&'a dyn Game> {
        (response.kind == Kind::Response && self.shared.follows).then(|| games.of(response))?
    }

    fn listener(&mut self, node: &Authority, local: IpAddr) -> Result<SocketAddr> {
        // Either loopback is this machine, and no real server is known to name its node by an IPv6 address.
        let local = if local.is_ipv6() && local.is_loopback() { Ipv4Addr::LOCALHOST.into() } else { local };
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
