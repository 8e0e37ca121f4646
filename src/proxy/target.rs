//! An upstream server's scheme, host and port.

use std::fmt;

use crate::model::Authority;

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
