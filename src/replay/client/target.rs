//! The `--target` URL, and where it sends each recorded request.

use std::{fmt, str::FromStr};

use url::Url;

use crate::model::{Authority, HttpHead};

/// The URL of the live server, which takes the place of the recorded server's base URL.
#[derive(Clone, Debug)]
pub struct Target(Url);

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https" | "ws" | "wss") => Ok(Self(url)),
            Ok(url) if url.scheme() == "tcp" && url.has_host() && url.port().is_some() => Ok(Self(url)),
            _ => Err("it must be a URL such as http://127.0.0.1:5148/ or tcp://127.0.0.1:9339".into()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}://{}", self.0.scheme(), &self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

impl Target {
    /// Returns the URL's path, with a `/` at its end.
    pub(super) fn base_path(&self) -> String {
        format!("{}/", self.0.path().trim_end_matches('/'))
    }

    /// Returns the target with the same server and another path.
    pub(super) fn with_base_path(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(path);
        Self(url)
    }

    /// Returns the server of a `tcp://` target, or `None` for any other.
    pub(super) fn tcp_server(&self) -> Option<Authority> {
        let host = self.0.host_str().filter(|_| self.0.scheme() == "tcp")?;
        Some(Authority::new(host.trim_matches(['[', ']']), self.0.port()))
    }

    pub(super) fn is_secure(&self) -> bool {
        matches!(self.0.scheme(), "https" | "wss")
    }

    /// Returns the live URL for a recorded request. `endpoint` is the request's path below the recorded base.
    pub(super) fn url_for(&self, request: &HttpHead, endpoint: &str) -> String {
        let scheme = if self.is_secure() { "https" } else { "http" };
        let authority = &self.0[url::Position::BeforeHost..url::Position::AfterPort];
        let query = request.url.find('?').map_or("", |start| &request.url[start..]);
        let base = self.0.path().trim_end_matches('/');
        // The target may be the whole URL of a socket, endpoint included.
        let base = base.strip_suffix(&format!("/{}", endpoint.trim_end_matches('/'))).unwrap_or(base);
        format!("{scheme}://{authority}{base}/{endpoint}{query}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_stands_for_the_recorded_base() {
        let request = HttpHead::request::<&str, &str>("GET", "https://recorded.test/base/deck/info?a=1", []);
        for (target, endpoint, expected) in [
            ("http://127.0.0.1:5148", "deck/info", "http://127.0.0.1:5148/deck/info?a=1"),
            ("https://[::1]/api/", "deck/info", "https://[::1]/api/deck/info?a=1"),
            ("ws://node.test:1/socket.io/", "socket.io/", "http://node.test:1/socket.io/?a=1"),
        ] {
            assert_eq!(target.parse::<Target>().unwrap().url_for(&request, endpoint), expected);
        }
        assert!("localhost:5148".parse::<Target>().is_err());
    }
}
