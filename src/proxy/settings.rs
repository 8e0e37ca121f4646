//! The settings with which a proxy starts, and the parsing of routes and their targets.

use std::{fmt, net::SocketAddr, path::PathBuf, str::FromStr};

use super::rule::{Breakpoint, Rule};
use crate::{
    model::{Authority, HostPattern},
    net::{self, ResolveOverride},
};

/// Where a proxy listens, how it finds upstreams, and what it does to the traffic.
#[derive(Clone, Debug, Default)]
pub struct ProxySettings {
    /// The addresses that take proxy requests, SOCKS5 and redirected traffic.
    pub listen: Vec<SocketAddr>,
    pub routes: Vec<Route>,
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

/// An upstream server to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub scheme: Scheme,
    pub host: String,
    pub port: u16,
}

/// The protocol that a [`Target`] speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
    /// Any protocol. The bytes are relayed and recorded as they are, even if they are TLS.
    Tcp,
}

impl Target {
    /// Parses the server that a URL names, and ignores its path.
    pub fn from_url(url: &str) -> Result<Self, String> {
        let invalid = || {
            format!("{url:?} is not a URL such as http://127.0.0.1:5148, https://game.example or tcp://127.0.0.1:9339")
        };
        let (scheme, default_port) = match url.split_once("://").ok_or_else(invalid)?.0.to_ascii_lowercase().as_str() {
            "http" | "ws" => (Scheme::Http, Some(80)),
            "https" | "wss" => (Scheme::Https, Some(443)),
            "tcp" => (Scheme::Tcp, None),
            _ => return Err(invalid()),
        };
        let Authority { host, port } = Authority::from_url(url).ok_or_else(invalid)?;
        Ok(Self { scheme, host, port: port.or(default_port).ok_or_else(invalid)? })
    }

    pub fn authority(&self) -> Authority {
        Authority { host: self.host.clone(), port: Some(self.port) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.authority().fmt(out)
    }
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
