//! The HTTP or SOCKS5 proxy of `--upstream-proxy`, and the handshake that opens a tunnel through it.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_socks::tcp::Socks5Stream;

use super::PeekableSocket;
use crate::{
    decode::layers::to_base64,
    model::{Authority, limits},
    wire,
};

/// The statuses that ask for a login. The standard one is 407, but tinyproxy answers a wrong login with 401.
const LOGIN_STATUSES: [u16; 2] = [401, 407];

const LOGIN_ADVICE: &str = "Give the right login in its URL, as USER:PASSWORD@HOST:PORT";

/// Another proxy, through which connections to servers go. It prints without its login.
#[derive(Clone)]
pub struct UpstreamProxy {
    protocol: ProxyProtocol,
    pub host: String,
    pub port: u16,
    login: Option<Login>,
}

#[derive(Clone, Copy)]
enum ProxyProtocol {
    Http,
    Socks5,
}

#[derive(Clone)]
struct Login {
    user: String,
    password: String,
}

impl UpstreamProxy {
    /// Asks the proxy, which `connection` leads to, for a tunnel to `host`. The proxy resolves that name.
    pub async fn open_tunnel(&self, connection: TcpStream, host: &str, port: u16) -> Result<PeekableSocket> {
        match self.protocol {
            ProxyProtocol::Http => self.open_http_tunnel(connection, &Authority::new(host, Some(port))).await,
            ProxyProtocol::Socks5 => self.open_socks_tunnel(connection, host, port).await,
        }
    }

    async fn open_http_tunnel(&self, connection: TcpStream, target: &Authority) -> Result<PeekableSocket> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(Login { user, password }) = &self.login {
            let credentials = to_base64(format!("{user}:{password}").as_bytes());
            request += &format!("Proxy-Authorization: Basic {credentials}\r\n");
        }
        request += "\r\n";

        let mut socket = PeekableSocket::new(connection);
        socket.write_all(request.as_bytes()).await?;
        let find_head = |bytes: &Bytes| match wire::find_head_end(bytes, 0) {
            Some(end) => Some(bytes.slice(..end)),
            None if bytes.len() > limits::MAX_HEAD_BYTES => Some(Bytes::new()),
            None => None,
        };
        let head = socket.peek_until(find_head).await.context("it hung up. If it speaks SOCKS5, write socks5://")?;
        // What follows the head is the server's already.
        socket.consume(head.len());

        // Only the status is quoted, since a proxy's own words may repeat the login.
        let response = wire::parse_response(head).map_err(|_| anyhow!("its answer is not HTTP"))?;
        let status = response.status.unwrap_or_default();
        ensure!(!LOGIN_STATUSES.contains(&status), "it answered {status}, which asks for a login. {LOGIN_ADVICE}");
        ensure!((200..300).contains(&status), "it answered CONNECT with status {status}");
        Ok(socket)
    }

    async fn open_socks_tunnel(&self, connection: TcpStream, host: &str, port: u16) -> Result<PeekableSocket> {
        use tokio_socks::Error;
        let opened = match &self.login {
            Some(Login { user, password }) => {
                Socks5Stream::connect_with_password_and_socket(connection, (host, port), user, password).await
            }
            None => Socks5Stream::connect_with_socket(connection, (host, port)).await,
        };
        match opened {
            Ok(tunnel) => Ok(PeekableSocket::new(tunnel.into_inner())),
            Err(Error::PasswordAuthFailure(_) | Error::NoAcceptableAuthMethods | Error::AuthorizationRequired) => {
                bail!("it did not accept the login, or asks for one. {LOGIN_ADVICE}")
            }
            Err(Error::InvalidResponseVersion) => bail!("its answer is not SOCKS5. If it speaks HTTP, write http://"),
            Err(error) => Err(error.into()),
        }
    }
}

impl FromStr for UpstreamProxy {
    type Err = &'static str;

    /// Parses a URL. The error does not quote it, because it may hold a password.
    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "it must be a URL such as http://192.0.2.9:3128 or socks5://USER:PASSWORD@192.0.2.9:1080";

        let (scheme, rest) = url.trim().split_once("://").ok_or(INVALID)?;
        let (protocol, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (ProxyProtocol::Http, 80),
            "socks5" | "socks5h" => (ProxyProtocol::Socks5, 1080),
            _ => return Err(INVALID),
        };
        // The last `@` ends the login, so a password needs no escape for `@`, `/` or `#`.
        let (login, address) = match rest.rsplit_once('@') {
            Some((login, address)) => (Some(Login::parse(login)), address),
            None => (None, rest),
        };
        let Authority { host, port } = address.trim_end_matches('/').parse().map_err(|_| INVALID)?;
        Ok(Self { protocol, host, port: port.unwrap_or(default_port), login })
    }
}

impl Login {
    fn parse(text: &str) -> Self {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Self { user: decode(user), password: decode(password) }
    }
}

impl fmt::Display for UpstreamProxy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let scheme = match self.protocol {
            ProxyProtocol::Http => "http",
            ProxyProtocol::Socks5 => "socks5",
        };
        write!(out, "{scheme}://{}", Authority::new(&self.host, Some(self.port)))
    }
}

impl fmt::Debug for UpstreamProxy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_read_with_or_without_escapes_and_is_never_printed() {
        for url in ["SOCKS5h://ada:p@ss/#:1@[::1]/", "socks5://ada:p%40ss%2F%23:1@[::1]:1080"] {
            let proxy: UpstreamProxy = url.parse().unwrap();
            assert_eq!(format!("{proxy} {proxy:?}"), "socks5://[::1]:1080 socks5://[::1]:1080");
            let login = proxy.login.unwrap();
            assert_eq!((login.user.as_str(), login.password.as_str()), ("ada", "p@ss/#:1"));
        }
        for url in ["127.0.0.1:8080", "https://proxy.test", "http://ada:secret", "http://proxy.test/path"] {
            assert!(url.parse::<UpstreamProxy>().is_err(), "{url}");
        }
    }
}
