//! Finds the programs that listen on a TCP port, as far as the system lets this user see them.

use std::{fmt, net::SocketAddr};

use listeners::{Protocol, SocketState};

use crate::os_user;

/// A process that listens on a TCP address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PortOwner {
    pub address: SocketAddr,
    /// The name of the process.
    pub name: String,
    pub pid: u32,
}

impl PortOwner {
    /// Returns the processes that listen on `port` at any IP address, sorted by address.
    pub fn all_on_port(port: u16) -> Vec<Self> {
        let mut owners = Vec::new();
        for found in os_user::as_administrator(listeners::get_all).unwrap_or_default() {
            if found.protocol == Protocol::TCP && found.state == SocketState::Listen && found.socket.port() == port {
                owners.push(Self { address: found.socket, name: found.process.name, pid: found.process.pid });
            }
        }
        owners.sort();
        owners
    }

    /// Returns the process that would keep another from listening on `address`, if one can be found.
    pub fn conflicting_with(address: SocketAddr) -> Option<Self> {
        let overlaps = |other: SocketAddr| {
            other.ip() == address.ip() || other.ip().is_unspecified() || address.ip().is_unspecified()
        };
        Self::all_on_port(address.port()).into_iter().find(|owner| overlaps(owner.address))
    }
}

impl fmt::Display for PortOwner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (process {})", self.name, self.pid)
    }
}
