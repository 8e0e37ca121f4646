//! The settings with which a proxy starts, and the parsing of routes.

use std::{net::SocketAddr, path::PathBuf, str::FromStr};

use super::{
    host_map::HostMap,
    rule_parser::{Breakpoint, Rule},
    target::Target,
};
use crate::{
    model::HostPattern,
    net::{self, ClientCertificateFile, ResolveOverride, UpstreamProxy},
};

/// Where a proxy listens, how it finds upstreams, and what it does to the traffic.
#[derive(Clone, Debug, Default)]
pub struct ProxySettings {
    /// The addresses that take proxy requests, SOCKS5 and redirected traffic.
    pub listen: Vec<SocketAddr>,
    pub routes: Vec<Route>,
    /// The hosts whose traffic goes to other servers. They must be in `intercept` too.
    pub maps: Vec<HostMap>,
    /// The address on which to answer DNS.
    pub serve_dns: Option<SocketAddr>,
    pub upstream_proxy: Option<UpstreamProxy>,
    pub client_certificates: Vec<ClientCertificateFile>,
    /// Fixed addresses for host names.
    pub resolve: Vec<ResolveOverride>,
    /// The DNS server to use in place of the system's.
    pub dns: Option<SocketAddr>,
    /// Certificate files to trust for upstreams, besides the system's roots.
    pub upstream_ca: Vec<PathBuf>,
    /// The hosts to decrypt and record, besides the games' hosts, loopback and the routes.
    pub intercept: Vec<HostPattern>,
    /// Whether to lead the client's battle socket through the proxy too.
    pub follow: bool,
    /// Whether every upstream without TLS is known to take HTTP/2 by prior knowledge, as that of `serve` may be.
    pub upstreams_speak_http2: bool,
    pub rules: Vec<Rule>,
    pub breakpoints: Vec<Breakpoint>,
    /// The limit on open connections. `None` means [`crate::model::limits::MAX_CONNECTIONS`].
    pub max_connections: Option<usize>,
}

/// A listening address that leads to one fixed server, as `--route ADDR=URL` gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub listen: SocketAddr,
    pub target: Target,
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (listen, url) =
            text.split_once('=').ok_or("it must be ADDR=URL, such as 127.0.0.1:5140=http://127.0.0.1:5148")?;
        let target = Target::from_url(url.trim())?;
        if url.trim().trim_end_matches('/').matches('/').count() > 2 {
            return Err("a route's URL has no path: requests keep the paths that the client gave them".into());
        }
        Ok(Self { listen: net::parse_address(listen)?, target })
    }
}
