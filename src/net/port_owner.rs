//! Which programs listen on a port, as far as the system lets this user see.

use std::{fmt, net::SocketAddr};

use listeners::{Protocol, SocketState};

use crate::os_user;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PortOwner {
    pub address: SocketAddr,
    pub name: String,
    pub pid: u32,
}

impl PortOwner {
    /// At any address.
    pub fn all_on_port(port: u16) -> Vec<Self> {
        let sockets = os_user::as_administrator(listeners::get_all).unwrap_or_default().into_iter();
        let mut holders: Vec<Self> = sockets
            .filter(|one| {
                one.protocol == Protocol::TCP && one.state == SocketState::Listen && one.socket.port() == port
            })
            .map(|one| Self { address: one.socket, name: one.process.name, pid: one.process.pid })
            .collect();
        holders.sort();
        holders
    }

    /// The one that is in the way of listening there.
    pub fn conflicting_with(address: SocketAddr) -> Option<Self> {
        let overlaps = |theirs: SocketAddr| {
            theirs.ip() == address.ip() || theirs.ip().is_unspecified() || address.ip().is_unspecified()
        };
        Self::all_on_port(address.port()).into_iter().find(|holder| overlaps(holder.address))
    }
}

impl fmt::Display for PortOwner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (process {})", self.name, self.pid)
    }
}
