//! Points the game's hosts at the proxy through the hosts file, and works out the listeners and upstreams for that.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Result, bail, ensure};

use super::{HostsFile, HostsLease, external_command::ADMINISTRATORS_SHELL, port_conflicts};
use crate::{
    model::{Authority, HostPattern},
    net::ResolveOverride,
    proxy::{ProxySettings, Route},
};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Once the proxy has both [`LOOPBACK`] addresses, this one still reaches a local server that listens on all addresses.
const OTHER_LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

/// A planned redirect: which names go to the proxy, through which hosts file, and on which ports.
#[derive(Clone, Debug)]
pub struct Redirect {
    pub hosts: HostsFile,
    names: Vec<String>,
    pub(super) ports: Vec<u16>,
}

impl Redirect {
    /// Wildcards, addresses and names of loopback are left out of `patterns`, since a hosts file cannot redirect them.
    pub fn new(hosts: HostsFile, patterns: &[HostPattern], ports: Vec<u16>) -> Self {
        let mut names = Vec::new();
        for pattern in patterns {
            let authority = Authority::new(pattern.base(), None);
            let is_name =
                matches!(pattern, HostPattern::Exact(_)) && authority.ip().is_none() && !authority.is_loopback();
            if is_name && !names.contains(&authority.host) {
                names.push(authority.host);
            }
        }
        Self { hosts, names, ports }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Adds a listener for each port on IPv4 and IPv6 loopback, unless `settings` has one that covers it.
    /// A route on one of the two is copied to the other.
    pub fn add_listeners(&self, settings: &mut ProxySettings) {
        for ip in LOOPBACK {
            let is_available = UdpSocket::bind((ip, 0)).is_ok();
            if is_available {
                for &port in &self.ports {
                    add_listener(settings, SocketAddr::new(ip, port));
                }
            }
        }
    }

    /// Where other programs' entries, such as OpenVerse's, send the redirected names. The game was going there, so
    /// those are the upstreams.
    pub(super) fn upstream_overrides(&self) -> Result<Vec<ResolveOverride>> {
        let entries = self.hosts.entries()?;
        let mut overrides = Vec::new();
        for name in &self.names {
            let others = entries.iter().filter(|entry| entry.lease.is_none() && entry.name == *name);
            // An IPv4 entry is preferred.
            if let Some(entry) = others.min_by_key(|entry| entry.address.is_ipv6()) {
                let ip = if LOOPBACK.contains(&entry.address) { OTHER_LOOPBACK } else { entry.address };
                let address = Authority::new(&ip.to_string(), None);
                overrides.push(ResolveOverride { name: Authority::new(name, None), address });
            }
        }
        Ok(overrides)
    }

    /// The upstreams that the hosts file gives, except for the names that the user's own `--resolve` covers.
    pub fn upstream_overrides_except(&self, user_overrides: &[ResolveOverride]) -> Result<Vec<ResolveOverride>> {
        let mut overrides = self.upstream_overrides()?;
        overrides.retain(|found| user_overrides.iter().all(|given| given.name != found.name));
        Ok(overrides)
    }

    /// Adds the redirect to the hosts file. If the proxy could not then listen, it fails and changes nothing.
    pub fn begin(&self, settings: &ProxySettings) -> Result<HostsLease> {
        ensure!(!self.names.is_empty(), "that profile has no host to redirect; name one with --intercept HOST");
        if let Err(error) = self.hosts.check_writable() {
            if self.hosts.needs_administrator() {
                bail!("{error}. Run `{ADMINISTRATORS_SHELL}`, and start the capture in the shell that it opens");
            }
            return Err(error);
        }
        if let Some(problem) = listen_addresses(settings).find_map(port_conflicts::find_problem) {
            bail!("{}. The hosts file was not changed. To get the port: {}", problem.message, problem.cure);
        }
        self.hosts.add_leased_lines(&LOOPBACK, &self.names)
    }
}

fn add_listener(settings: &mut ProxySettings, listen: SocketAddr) {
    let has_port_on_loopback = |address: SocketAddr| {
        address.port() == listen.port() && (LOOPBACK.contains(&address.ip()) || address.ip().is_unspecified())
    };
    if listen_addresses(settings).any(|address| has_port_on_loopback(address) && address.is_ipv4() == listen.is_ipv4())
    {
        return;
    }
    match settings.routes.iter().find(|route| has_port_on_loopback(route.listen)) {
        Some(route) => settings.routes.push(Route { listen, ..route.clone() }),
        None => settings.listen.push(listen),
    }
}

/// Every address that a proxy with these settings listens on: those of `--listen`, then those of `--route`.
pub fn listen_addresses(settings: &ProxySettings) -> impl Iterator<Item = SocketAddr> {
    settings.listen.iter().copied().chain(settings.routes.iter().map(|route| route.listen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_has_a_listener_gets_no_second() {
        let route: Route = "127.0.0.1:443=https://192.0.2.7".parse().unwrap();
        let listen = vec!["0.0.0.0:80".parse().unwrap()];
        let mut settings = ProxySettings { listen, routes: vec![route.clone()], ..ProxySettings::default() };
        Redirect::new(HostsFile::new(None), &[], vec![443, 80, 81]).add_listeners(&mut settings);
        let ipv4: Vec<String> =
            listen_addresses(&settings).filter(SocketAddr::is_ipv4).map(|own| own.to_string()).collect();
        assert_eq!(ipv4, ["0.0.0.0:80", "127.0.0.1:81", "127.0.0.1:443"]);
        assert!(settings.listen.iter().all(|own| own.port() != 443));
        assert!(settings.routes.iter().all(|twin| twin.target == route.target));
    }
}
