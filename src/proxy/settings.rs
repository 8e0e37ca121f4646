use std::{fmt, net::SocketAddr, path::PathBuf, str::FromStr};

use super::{Breakpoint, Rule};
use crate::{
    model::{Authority, HostPattern},
    net::{self, ResolveOverride},
};

#[derive(Clone, Debug, Default)]
pub struct ProxySettings {
    /// Each takes proxy requests, SOCKS5 and redirected traffic.
    pub listen: Vec<SocketAddr>,
    pub routes: Vec<Route>,
    pub resolve: Vec<ResolveOverride>,
    pub dns: Option<SocketAddr>,
    pub upstream_ca: Vec<PathBuf>,
    /// Besides the games' hosts, loopback and the routes.
    pub intercept: Vec<HostPattern>,
    /// Whether to lead the client's battle socket through the proxy too.
    pub follow: bool,
    pub rules: Vec<Rule>,
    pub breakpoints: Vec<Breakpoint>,
    /// In place of [`limits::CONNECTIONS`](crate::model::limits::CONNECTIONS).
    pub max_connections: Option<usize>,
}

/// `ADDR=URL`.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub listen: SocketAddr,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub scheme: Scheme,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
    /// Bytes as they are, TLS included.
    Tcp,
}

impl Target {
    /// The server that a URL names, whatever its path.
    pub fn from_url(url: &str) -> Result<Self, String> {
        let wrong = || {
            format!("{url:?} is not a URL such as http://127.0.0.1:5148, https://game.example or tcp://127.0.0.1:9339")
        };
        let (scheme, usual_port) = match url.split_once("://").ok_or_else(wrong)?.0.to_ascii_lowercase().as_str() {
            "http" | "ws" => (Scheme::Http, Some(80)),
            "https" | "wss" => (Scheme::Https, Some(443)),
            "tcp" => (Scheme::Tcp, None),
            _ => return Err(wrong()),
        };
        let Authority { host, port } = Authority::from_url(url).ok_or_else(wrong)?;
        Ok(Self { scheme, host, port: port.or(usual_port).ok_or_else(wrong)? })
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
