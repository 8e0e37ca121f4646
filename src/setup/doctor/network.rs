//! The way from the game to the proxy: the hosts file and the ports.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;

use super::{CheckState, Doctor, DoctorCheck};
use crate::{
    net::PortOwner,
    setup::{command_line::ADMINISTRATORS_SHELL, ports, redirect},
};

impl Doctor {
    pub(super) fn hosts_file(&self) -> Vec<DoctorCheck> {
        let hosts = &self.redirect.hosts;
        let mut checks = match self.entries() {
            Ok(checks) => checks,
            Err(error) => return vec![DoctorCheck::failed("hosts", error, hosts.cleanup_command())],
        };
        if let Some(Err(error)) = self.redirects.then(|| hosts.check_writable()) {
            checks.push(match hosts.needs_administrator() {
                true => DoctorCheck::failed(
                    "hosts",
                    format!("{error}. Start the capture in the shell that this opens"),
                    ADMINISTRATORS_SHELL,
                ),
                false => {
                    DoctorCheck::failed("hosts", error, self.capture.command_with_values("hosts-file", None::<&str>))
                }
            });
        }
        if checks.is_empty() {
            checks.push(DoctorCheck::new(
                "hosts",
                CheckState::Ok,
                format!("{} has no entry for the game", hosts.path().display()),
            ));
        }
        checks
    }

    fn entries(&self) -> Result<Vec<DoctorCheck>> {
        let (hosts, mut checks) = (&self.redirect.hosts, Vec::new());
        let (path, has_leftovers) = (hosts.path(), hosts.has_leftovers()?);
        let leftovers = format!("lines that a crashed capture left in {}", path.display());
        if has_leftovers && self.fixes {
            hosts.remove_leftovers()?;
            checks.push(DoctorCheck::new("hosts", CheckState::Fixed, format!("removed the {leftovers}")));
        } else if has_leftovers {
            checks.push(DoctorCheck::failed(
                "hosts",
                format!("the game is still redirected by {leftovers}"),
                hosts.cleanup_command(),
            ));
        }
        let entries = hosts.entries()?;
        if !has_leftovers && entries.iter().any(|entry| entry.lease.is_some()) {
            checks.push(DoctorCheck::new("hosts", CheckState::Ok, "a running capture redirects the game"));
        }
        for server in self.redirect.upstream_overrides()? {
            let name = &server.name.host;
            let theirs = entries.iter().filter(|entry| entry.lease.is_none() && entry.name == *name);
            let addresses: Vec<String> = theirs.map(|entry| entry.address.to_string()).collect();
            let found = format!("another entry, such as OpenVerse's, sends {name} to {}", addresses.join(" and "));
            checks.push(if self.redirects {
                DoctorCheck::new(
                    "hosts",
                    CheckState::Ok,
                    format!("{found}; without --resolve, the upstream is {}", server.address),
                )
            } else if self.may_want_redirect() {
                DoctorCheck::new(
                    "hosts",
                    CheckState::Note,
                    format!("{found}; unless shadowtap listens there, it sees nothing"),
                )
                .cured_by(self.capture.command_with_switch("redirect"))
            } else {
                DoctorCheck::new("hosts", CheckState::Note, found)
            });
        }
        Ok(checks)
    }

    /// A route, or a listener for another device, shows that the user has chosen another way in.
    fn may_want_redirect(&self) -> bool {
        !self.redirects && self.settings.routes.is_empty() && self.is_for_this_machine()
    }

    pub(super) fn ports(&self) -> Vec<DoctorCheck> {
        let mut checks: Vec<DoctorCheck> = Vec::new();
        for check in redirect::listen_addresses(&self.settings).map(|address| self.port(address)) {
            // One cause, such as a server on all addresses, is said once.
            if check.cure.is_none() || checks.iter().all(|earlier| earlier.cure != check.cure) {
                checks.push(check);
            }
        }
        checks.extend(self.redirect.ports.iter().filter(|_| self.may_want_redirect()).filter_map(|&port| {
            let holder = PortOwner::conflicting_with((Ipv4Addr::LOCALHOST, port).into())?;
            Some(DoctorCheck::new(
                "port",
                CheckState::Note,
                format!("{holder} holds {}, a port of --redirect", holder.address),
            ))
        }));
        checks
    }

    fn port(&self, address: SocketAddr) -> DoctorCheck {
        if let Some(obstacle) = ports::find_problem(address) {
            if obstacle.is_shadowtap {
                return DoctorCheck::new(
                    "port",
                    CheckState::Note,
                    format!("a running shadowtap listens on {address} already"),
                );
            }
            if obstacle.needs_root && self.redirects {
                return DoctorCheck::failed("port", obstacle.why, ADMINISTRATORS_SHELL);
            }
            return DoctorCheck::failed("port", obstacle.why, obstacle.cure);
        }
        let neighbour = PortOwner::conflicting_with(address);
        let beside = neighbour.map(|holder| format!(", beside {holder} on {}", holder.address));
        DoctorCheck::new("port", CheckState::Ok, format!("{address} is free{}", beside.unwrap_or_default()))
    }
}
