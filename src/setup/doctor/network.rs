//! The way from the game to its server: hosts file, ports and upstreams.

use std::net::SocketAddr;

use anyhow::Result;

use super::{Check, Doctor, State};
use crate::{
    proxy::{self, Scheme, Settings, Target, Unreached},
    setup::{CommandLine, ports, redirect},
};

impl Doctor {
    pub(super) fn hosts_file(&self) -> Vec<Check> {
        let hosts = &self.redirect.hosts;
        let mut checks = match self.entries() {
            Ok(checks) => checks,
            Err(error) => return vec![Check::failed("hosts", error, hosts.cure())],
        };
        if let Some(Err(error)) = self.redirects.then(|| hosts.check_writable()) {
            checks.push(Check::failed("hosts", error, self.redirect_command()));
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
            checks.push(match self.redirects {
                true => Check::new(
                    "hosts",
                    State::Ok,
                    format!("{found}; without --resolve, the upstream is {}", server.address),
                ),
                false => Check::new(
                    "hosts",
                    State::Note,
                    format!("{found}; unless shadowtap listens there, it sees nothing"),
                )
                .cured_by(self.redirect_command()),
            });
        }
        Ok(checks)
    }

    fn redirect_command(&self) -> CommandLine {
        self.redirect.hosts.changed_by(self.shadowtap("capture --redirect"))
    }

    pub(super) fn ports(&self) -> Vec<Check> {
        let wanted = redirect::listeners(&self.settings).map(|address| self.port(address));
        let others = self.redirect.ports.iter().filter(|_| !self.redirects).filter_map(|&port| {
            let holder = ports::holders(port).into_iter().next()?;
            Some(Check::new("port", State::Note, format!("{holder} holds {}, a port of --redirect", holder.address)))
        });
        wanted.chain(others).collect()
    }

    fn port(&self, address: SocketAddr) -> Check {
        if let Some(obstacle) = ports::obstacle(address) {
            if obstacle.is_shadowtap {
                return Check::new("port", State::Note, format!("a running shadowtap listens on {address} already"));
            }
            return Check::failed("port", obstacle.why, obstacle.cure);
        }
        let neighbour = ports::holders(address.port()).pop();
        let beside = neighbour.map(|holder| format!(", beside {holder} on {}", holder.address));
        Check::new("port", State::Ok, format!("{address} is free{}", beside.unwrap_or_default()))
    }

    /// Only those that a flag or setting names are contacted.
    pub(super) fn upstreams(&self) -> Vec<Check> {
        let mut targets = named_upstreams(&self.settings);
        targets.dedup();
        if targets.is_empty() {
            let name = self.redirect.names().first().map_or("HOST", String::as_str);
            let message =
                format!("none was named, so none was contacted; try one with --resolve {name}=ADDR or --route");
            return vec![Check::new("upstream", State::Note, message)];
        }
        targets.iter().map(|target| self.upstream(target)).collect()
    }

    fn upstream(&self, target: &Target) -> Check {
        // A route to an address gets the name for TLS from its client.
        let clients_names = self.redirect.names().iter().filter(|_| target.authority().ip().is_some());
        let names: Vec<String> = clients_names.chain([&target.host]).cloned().collect();
        let listeners: Vec<SocketAddr> = redirect::listeners(&self.settings).collect();
        let failed =
            |why, cure: String| Check::failed("upstream", why, CommandLine::new("shadowtap capture").words(&cure));
        match proxy::probe(&self.settings, &listeners, target, &names) {
            Ok(()) if target.scheme == Scheme::Https => {
                Check::new("upstream", State::Ok, format!("{target} answers, and its certificate is trusted"))
            }
            Ok(()) => Check::new("upstream", State::Ok, format!("{target} answers")),
            Err(Unreached::Connection(why)) => failed(why, format!("--resolve {}=ADDR:PORT", target.host)),
            Err(Unreached::Tls(why)) => failed(why, "--upstream-ca FILE".into()),
        }
    }
}

fn named_upstreams(settings: &Settings) -> Vec<Target> {
    let routed: Vec<Target> = settings.routes.iter().map(|route| route.target.clone()).collect();
    let unrouted = settings.resolve.iter().filter(|rule| routed.iter().all(|target| target.host != rule.name.host));
    let resolved = unrouted.map(|rule| {
        let port = rule.name.port.unwrap_or(443);
        let scheme = if port == 443 && rule.address.port != Some(80) { Scheme::Https } else { Scheme::Tcp };
        Target { scheme, host: rule.name.host.clone(), port }
    });
    routed.iter().cloned().chain(resolved).collect()
}
