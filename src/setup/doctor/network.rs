//! The way from the game to the proxy: the hosts file and the ports.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;

use super::{Check, Doctor, State};
use crate::{
    net::Holder,
    setup::{ports, redirect, shell::ADMINISTRATORS_SHELL},
};

impl Doctor {
    pub(super) fn hosts_file(&self) -> Vec<Check> {
        let hosts = &self.redirect.hosts;
        let mut checks = match self.entries() {
            Ok(checks) => checks,
            Err(error) => return vec![Check::failed("hosts", error, hosts.cure())],
        };
        if let Some(Err(error)) = self.redirects.then(|| hosts.check_writable()) {
            checks.push(match hosts.needs_administrator() {
                true => Check::failed(
                    "hosts",
                    format!("{error}. Start the capture in the shell that this opens"),
                    ADMINISTRATORS_SHELL,
                ),
                false => Check::failed("hosts", error, self.capture.with("hosts-file", None::<&str>)),
            });
        }
        if checks.is_empty() {
            checks.push(Check::new(
                "hosts",
                State::Ok,
                format!("{} has no entry for the game", hosts.path().display()),
            ));
        }
        checks
    }

    fn entries(&self) -> Result<Vec<Check>> {
        let (hosts, mut checks) = (&self.redirect.hosts, Vec::new());
        let (path, has_leftovers) = (hosts.path(), hosts.has_leftovers()?);
        let leftovers = format!("lines that a crashed capture left in {}", path.display());
        if has_leftovers && self.fixes {
            hosts.remove_leftovers()?;
            checks.push(Check::new("hosts", State::Fixed, format!("removed the {leftovers}")));
        } else if has_leftovers {
            checks.push(Check::failed("hosts", format!("the game is still redirected by {leftovers}"), hosts.cure()));
        }
        let entries = hosts.entries()?;
        if !has_leftovers && entries.iter().any(|entry| entry.owner.is_some()) {
            checks.push(Check::new("hosts", State::Ok, "a running capture redirects the game"));
        }
        for server in self.redirect.servers()? {
            let name = &server.name.host;
            let theirs = entries.iter().filter(|entry| entry.owner.is_none() && entry.name == *name);
            let addresses: Vec<String> = theirs.map(|entry| entry.address.to_string()).collect();
            let found = format!("another entry, such as OpenVerse's, sends {name} to {}", addresses.join(" and "));
            checks.push(if self.redirects {
                Check::new(
                    "hosts",
                    State::Ok,
                    format!("{found}; without --resolve, the upstream is {}", server.address),
                )
            } else if self.may_want_redirect() {
                Check::new("hosts", State::Note, format!("{found}; unless shadowtap listens there, it sees nothing"))
                    .cured_by(self.capture.and("redirect"))
            } else {
                Check::new("hosts", State::Note, found)
            });
        }
        Ok(checks)
    }

    /// A route, or a listener for another device, shows that the user has chosen another way in.
    fn may_want_redirect(&self) -> bool {
        !self.redirects && self.settings.routes.is_empty() && self.is_for_this_machine()
    }

    pub(super) fn ports(&self) -> Vec<Check> {
        let mut checks: Vec<Check> = Vec::new();
        for check in redirect::listeners(&self.settings).map(|address| self.port(address)) {
            // One cause, such as a server on all addresses, is said once.
            if check.cure.is_none() || checks.iter().all(|earlier| earlier.cure != check.cure) {
                checks.push(check);
            }
        }
        checks.extend(self.redirect.ports.iter().filter(|_| self.may_want_redirect()).filter_map(|&port| {
            let holder = Holder::of((Ipv4Addr::LOCALHOST, port).into())?;
            Some(Check::new("port", State::Note, format!("{holder} holds {}, a port of --redirect", holder.address)))
        }));
        checks
    }

    fn port(&self, address: SocketAddr) -> Check {
        if let Some(obstacle) = ports::obstacle(address) {
            if obstacle.is_shadowtap {
                return Check::new("port", State::Note, format!("a running shadowtap listens on {address} already"));
            }
            if obstacle.needs_root && self.redirects {
                return Check::failed("port", obstacle.why, ADMINISTRATORS_SHELL);
            }
            return Check::failed("port", obstacle.why, obstacle.cure);
        }
        let neighbour = Holder::of(address);
        let beside = neighbour.map(|holder| format!(", beside {holder} on {}", holder.address));
        Check::new("port", State::Ok, format!("{address} is free{}", beside.unwrap_or_default()))
    }
}
