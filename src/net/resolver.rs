//! Names to addresses without the hosts file, which may well point at the proxy itself.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
    sync::OnceLock,
};

use anyhow::{Result, anyhow};
use hickory_resolver::{
    TokioResolver,
    config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig},
    net::runtime::TokioRuntimeProvider,
};
use parking_lot::RwLock;

use crate::model::Authority;

/// `HOST[:PORT]=ADDR[:PORT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolveOverride {
    pub name: Authority,
    pub address: Authority,
}

impl FromStr for ResolveOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, address) =
            text.split_once('=').ok_or("it must be HOST[:PORT]=ADDR[:PORT], such as game.example=127.0.0.1:8443")?;
        Ok(Self { name: name.trim().parse()?, address: address.trim().parse()? })
    }
}

#[derive(Default)]
pub struct Resolver {
    overrides: RwLock<Vec<ResolveOverride>>,
    /// In place of the system's.
    server: Option<SocketAddr>,
    dns: OnceLock<Result<TokioResolver, String>>,
}

impl Resolver {
    pub fn new(overrides: Vec<ResolveOverride>, server: Option<SocketAddr>) -> Self {
        Self { overrides: RwLock::new(overrides), server, dns: OnceLock::new() }
    }

    /// Where the user said that this host and port are. One for that very port goes before one for any.
    pub fn find_override(&self, host: &str, port: u16) -> Option<Authority> {
        let overrides = self.overrides.read();
        let find = |port| overrides.iter().find(|rule| rule.name.host == host && rule.name.port == port);
        find(Some(port)).or_else(|| find(None)).map(|rule| rule.address.clone())
    }

    /// Adds an override, in place of any for the same name. Says whether that changed anything.
    pub fn set_override(&self, rule: ResolveOverride) -> bool {
        let mut overrides = self.overrides.write();
        if overrides.contains(&rule) {
            return false;
        }
        overrides.retain(|old| old.name != rule.name);
        overrides.push(rule);
        true
    }

    /// IPv4 first.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>> {
        let target = self.find_override(host, port).unwrap_or_else(|| Authority::new(host, Some(port)));
        let mut addresses: Vec<IpAddr> = match target.ip() {
            Some(ip) => vec![ip.to_canonical()],
            None if target.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            None => self.ask(&target.host).await.map_err(|why| {
                anyhow!("DNS has no address for {host} ({why}), and the hosts file is not read. Say where it is with --resolve {host}=ADDR")
            })?,
        };
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses.into_iter().map(|ip| (ip, target.port.unwrap_or(port)).into()).collect())
    }

    async fn ask(&self, host: &str) -> Result<Vec<IpAddr>, String> {
        let dns = self.dns.get_or_init(|| self.build()).as_ref()?;
        let found = dns.lookup_ip(host).await;
        Ok(found
            .map_err(|error| if error.is_no_records_found() { "no such name".into() } else { error.to_string() })?
            .iter()
            .map(|ip| ip.to_canonical())
            .collect())
    }

    fn build(&self) -> Result<TokioResolver, String> {
        let mut builder = match self.server {
            None => TokioResolver::builder_tokio().map_err(|error| error.to_string())?,
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                let config = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
                TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
            }
        };
        builder.options_mut().use_hosts_file = ResolveHosts::Never;
        builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        builder.build().map_err(|error| error.to_string())
    }
}
