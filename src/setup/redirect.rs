//! Sending the game to the proxy by way of the hosts file.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Result, anyhow, bail, ensure};

use super::{HostsFile, HostsLease, command_line::ADMINISTRATORS_SHELL, hosts_text::HostsEntry, ports};
use crate::{
    model::{Authority, HostPattern},
    net::ResolveOverride,
    proxy::{ProxySettings, Route},
};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Still reaches a server on this machine that listens on all addresses, once the usual two are ours.
const OTHER_LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

#[derive(Clone, Debug)]
pub struct Redirect {
    pub hosts: HostsFile,
    names: Vec<String>,
    pub(super) ports: Vec<u16>,
}

impl Redirect {
    /// A hosts file has no wildcards, and only names.
    pub fn new(hosts: HostsFile, patterns: &[HostPattern], ports: Vec<u16>) -> Self {
        let mut names = Vec::new();
        for pattern in patterns {
            let authority = Authority::new(pattern.base(), None);
            let is_name =
                matches!(pattern, HostPattern::Exact(_)) && authority.ip().is_none() && !authority.is_loopback();
            names.extend((is_name && !names.contains(&authority.host)).then_some(authority.host));
        }
        Self { hosts, names, ports }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Adds a listener for each port on both loopbacks, unless one covers it. A route for one serves the other too.
    pub fn add_listeners(&self, settings: &mut ProxySettings) {
        for ip in LOOPBACK.into_iter().filter(|&ip| UdpSocket::bind((ip, 0)).is_ok()) {
            for listen in self.ports.iter().map(|&port| SocketAddr::new(ip, port)) {
                let is_twin = |own: &SocketAddr| {
                    own.port() == listen.port() && (LOOPBACK.contains(&own.ip()) || own.ip().is_unspecified())
                };
                if listen_addresses(settings).any(|own| is_twin(&own) && own.is_ipv4() == ip.is_ipv4()) {
                    continue;
                }
                match settings.routes.iter().find(|route| is_twin(&route.listen)) {
                    Some(route) => settings.routes.push(Route { listen, ..route.clone() }),
                    None => settings.listen.push(listen),
                }
            }
        }
    }

    /// Where other entries, such as OpenVerse's, send these names: that is where the game was going.
    pub(super) fn upstream_overrides(&self) -> Result<Vec<ResolveOverride>> {
        let entries = self.hosts.entries()?;
        let server = |name: &String| {
            let theirs = entries.iter().filter(|entry| entry.lease.is_none() && entry.name == *name);
            let &HostsEntry { address, .. } = theirs.min_by_key(|entry| entry.address.is_ipv6())?;
            let address = if LOOPBACK.contains(&address) { OTHER_LOOPBACK } else { address };
            Some(ResolveOverride {
                name: Authority::new(name, None),
                address: Authority::new(&address.to_string(), None),
            })
        };
        Ok(self.names.iter().filter_map(server).collect())
    }

    /// Those of them that `--resolve` does not name.
    pub fn upstream_overrides_except(&self, given: &[ResolveOverride]) -> Result<Vec<ResolveOverride>> {
        let mut servers = self.upstream_overrides()?;
        servers.retain(|server| given.iter().all(|given| given.name != server.name));
        Ok(servers)
    }

    /// Changes the hosts file, unless the proxy could not then listen.
    pub fn begin(&self, settings: &ProxySettings) -> Result<HostsLease> {
        ensure!(!self.names.is_empty(), "that profile has no host to redirect; name one with --intercept HOST");
        self.hosts.check_writable().map_err(|error| match self.hosts.needs_administrator() {
            true => anyhow!("{error}. Run `{ADMINISTRATORS_SHELL}`, and start the capture in the shell that it opens"),
            false => error,
        })?;
        if let Some(obstacle) = listen_addresses(settings).find_map(ports::find_problem) {
            bail!("{}. The hosts file was not changed. To get the port: {}", obstacle.why, obstacle.cure);
        }
        self.hosts.add_leased_lines(&LOOPBACK, &self.names)
    }
}

pub(super) fn listen_addresses(settings: &ProxySettings) -> impl Iterator<Item = SocketAddr> {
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
