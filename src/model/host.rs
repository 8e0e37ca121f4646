//! Host names with their ports, and patterns that match host names.

use std::{fmt, net::IpAddr, str::FromStr};

/// A URL's `host[:port]`. The host is in lower case, and an IPv6 address has no brackets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Authority {
    pub host: String,
    pub port: Option<u16>,
}

impl Authority {
    /// Lowers the case of `host`, and drops a final dot.
    pub fn new(host: &str, port: Option<u16>) -> Self {
        Self { host: host.trim_end_matches('.').to_ascii_lowercase(), port }
    }

    /// The host and port of an absolute URL, or `None` if it has no valid ones.
    pub fn from_url(url: &str) -> Option<Self> {
        let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
        authority.rsplit('@').next()?.parse().ok()
    }

    /// The host as an IP address, or `None` if it is a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// Whether the host is `localhost`, a name under it, or a loopback address.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.ends_with(".localhost")
            || self.ip().is_some_and(|ip| ip.to_canonical().is_loopback())
    }
}

impl From<std::net::SocketAddr> for Authority {
    fn from(address: std::net::SocketAddr) -> Self {
        Self { host: address.ip().to_canonical().to_string(), port: Some(address.port()) }
    }
}

impl FromStr for Authority {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a host or host:port");
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| invalid())?))
            }
            _ => (text, None),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_name = !host.is_empty() && host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        if is_name || host.parse::<IpAddr>().is_ok() { Ok(Self::new(host, port)) } else { Err(invalid()) }
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]", self.host)?;
        } else {
            out.write_str(&self.host)?;
        }
        if let Some(port) = self.port {
            write!(out, ":{port}")?;
        }
        Ok(())
    }
}

/// Matches one host, or, when written as `*.example.com`, every host under a domain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostPattern {
    Exact(String),
    Subdomains(String),
}

impl HostPattern {
    /// Whether `host` matches. It must be in lower case, as an [`Authority`]'s is.
    pub fn matches(&self, host: &str) -> bool {
        match self {
            Self::Exact(name) => host == name,
            Self::Subdomains(domain) => host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')),
        }
    }

    /// The host or domain, without any `*.`.
    pub fn base(&self) -> &str {
        match self {
            Self::Exact(base) | Self::Subdomains(base) => base,
        }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let domain = text.strip_prefix("*.");
        match domain.unwrap_or(text).parse() {
            Ok(Authority { host, port: None }) if domain.is_some() => Ok(Self::Subdomains(host)),
            Ok(Authority { host, port: None }) => Ok(Self::Exact(host)),
            _ => Err(format!("{text:?} is not a host such as api.example.com or *.example.com")),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(host) => out.write_str(host),
            Self::Subdomains(domain) => write!(out, "*.{domain}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn authorities_read_and_print() {
        for (text, host, port) in
            [("Game.Test:443", "game.test", Some(443)), ("[::1]:80", "::1", Some(80)), ("[::1]", "::1", None)]
        {
            let authority: Authority = text.parse().unwrap();
            assert_eq!((authority.host.as_str(), authority.port), (host, port));
            assert_eq!(authority.to_string(), text.to_lowercase());
        }
        for text in ["", "a b", "a:b", "a:70000", "a/b", "\x1b[0m"] {
            assert!(text.parse::<Authority>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_wildcard_stops_at_a_dot() {
        let pattern: HostPattern = "*.Game.test".parse().unwrap();
        assert!(pattern.matches("a.b.game.test"));
        assert!(!pattern.matches("game.test") && !pattern.matches("endgame.test"));
    }
}
