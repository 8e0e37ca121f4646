//! Resolves host names by `--resolve` and DNS. The hosts file is ignored, because it may point at the proxy itself.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow};
use hickory_resolver::{
    TokioResolver,
    config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig},
    net::runtime::TokioRuntimeProvider,
    proto::{
        op::{Query, ResponseCode},
        rr::Record,
    },
    system_conf,
};
use parking_lot::RwLock;

use crate::model::Authority;

/// A fixed address for a host name, as `--resolve HOST[:PORT]=ADDR[:PORT]` gives it.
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

/// Finds upstreams' addresses: by an override if there is one, and otherwise by DNS.
#[derive(Default)]
pub struct Resolver {
    overrides: RwLock<Vec<ResolveOverride>>,
    /// The DNS server to ask. `None` uses the system's.
    dns_server: Option<SocketAddr>,
    dns: OnceLock<Result<TokioResolver, String>>,
}

impl Resolver {
    pub fn new(overrides: Vec<ResolveOverride>, dns_server: Option<SocketAddr>) -> Self {
        Self { overrides: RwLock::new(overrides), dns_server, dns: OnceLock::new() }
    }

    /// Returns the address that an override gives for this host and port. An override for exactly this port wins over
    /// one for any port.
    pub fn find_override(&self, host: &str, port: u16) -> Option<Authority> {
        let overrides = self.overrides.read();
        let find = |port| overrides.iter().find(|entry| entry.name.host == host && entry.name.port == port);
        find(Some(port)).or_else(|| find(None)).map(|entry| entry.address.clone())
    }

    /// Adds an override, replacing any for the same name. Returns `false` if exactly this override was set already.
    pub fn set_override(&self, entry: ResolveOverride) -> bool {
        let mut overrides = self.overrides.write();
        if overrides.contains(&entry) {
            return false;
        }
        overrides.retain(|old| old.name != entry.name);
        overrides.push(entry);
        true
    }

    /// Returns the addresses of `host`, with those of IPv4 first.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>> {
        let target = self.find_override(host, port).unwrap_or_else(|| Authority::new(host, Some(port)));
        let mut addresses: Vec<IpAddr> = match target.ip() {
            Some(ip) => vec![ip.to_canonical()],
            None if target.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            None => self.query_dns(&target.host).await.map_err(|why| {
                anyhow!("DNS has no address for {host} ({why}), and the hosts file is not read. Say where it is with --resolve {host}=ADDR")
            })?,
        };
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses.into_iter().map(|ip| (ip, target.port.unwrap_or(port)).into()).collect())
    }

    /// Asks DNS for records of any type, and ignores the overrides. The error is the code to answer a DNS client with.
    pub async fn look_up_records(&self, question: &Query) -> Result<Vec<Record>, ResponseCode> {
        let dns = self.dns_client().map_err(|_| ResponseCode::ServFail)?;
        match dns.lookup(question.name().clone(), question.query_type()).await {
            Ok(found) => Ok(found.answers().to_vec()),
            Err(error) if error.is_nx_domain() => Err(ResponseCode::NXDomain),
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(_) => Err(ResponseCode::ServFail),
        }
    }

    /// Returns the DNS servers that names are looked up with.
    pub fn name_servers(&self) -> Result<Vec<SocketAddr>> {
        if let Some(server) = self.dns_server {
            return Ok(vec![server]);
        }
        let (config, _) = system_conf::read_system_conf().context("cannot read the system's DNS settings")?;
        let mut servers = Vec::new();
        for server in config.name_servers() {
            servers.extend(server.connections.iter().map(|connection| SocketAddr::new(server.ip, connection.port)));
        }
        servers.dedup();
        Ok(servers)
    }

    fn dns_client(&self) -> Result<&TokioResolver, &String> {
        self.dns.get_or_init(|| self.build_dns_client()).as_ref()
    }

    async fn query_dns(&self, host: &str) -> Result<Vec<IpAddr>, String> {
        let dns = self.dns_client()?;
        match dns.lookup_ip(host).await {
            Ok(found) => Ok(found.iter().map(|ip| ip.to_canonical()).collect()),
            Err(error) if error.is_no_records_found() => Err("no such name".into()),
            Err(error) => Err(error.to_string()),
        }
    }

    fn build_dns_client(&self) -> Result<TokioResolver, String> {
        let mut builder = match self.dns_server {
            None => TokioResolver::builder_tokio().map_err(|error| error.to_string())?,
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                for connection in &mut server.connections {
                    connection.port = address.port();
                }
                let config = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
                TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
            }
        };
        builder.options_mut().use_hosts_file = ResolveHosts::Never;
        builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        builder.build().map_err(|error| error.to_string())
    }
}
