//! The HTTP client of one replayed player. It uses no proxy and follows no redirect.

use std::{io, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};

use crate::{
    model::{Authority, Dir, HttpHead},
    net::{MaybeTlsStream, PeekableSocket},
    replay::connection::{HttpConnection, ReceivedBody, is_replayed_header, keeps_alive},
};

/// Sends requests to the live server. Clones share one kept-alive connection.
#[derive(Clone)]
pub(super) struct HttpClient {
    tls: TlsConnector,
    /// The connection of the last call, if it can take another. All calls go to the one target.
    idle: Arc<Mutex<Option<HttpConnection>>>,
}

/// The error that no connection could be made to this host and port.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect to {0}")]
pub(super) struct Unreachable(String);

impl HttpClient {
    pub(super) fn new(tls: ClientConfig) -> Self {
        Self { tls: Arc::new(tls).into(), idle: Arc::default() }
    }

    /// Sends a request and returns its response. Of a body too large to decode, only the start is kept.
    pub(super) async fn call(self, request: HttpHead, body: Bytes) -> Result<(HttpHead, Bytes)> {
        let mut head = head_to_send(&request);
        let has_length = head.header("content-length").is_some() || request.header("transfer-encoding").is_some();
        if has_length || !body.is_empty() {
            head.set_header("Content-Length", &body.len().to_string());
        }
        let (response, mut connection) = self.send(&request, &head, &body).await?;
        match connection.read_body().await? {
            ReceivedBody::TooLarge(start) => Ok((response, start)),
            ReceivedBody::Whole(body) => {
                if keeps_alive(&response) {
                    *self.idle.lock() = Some(connection);
                }
                Ok((response, body))
            }
        }
    }

    /// Opens a WebSocket, and returns the server's 101 response with the connection.
    pub(super) async fn upgrade(self, request: HttpHead) -> Result<(HttpHead, HttpConnection)> {
        let key = generate_key();
        let mut head = head_to_send(&request);
        head.replace_header("Content-Length", None);
        head.set_header("Upgrade", "websocket");
        head.set_header("Connection", "Upgrade");
        head.set_header("Sec-WebSocket-Version", "13");
        head.set_header("Sec-WebSocket-Key", &key);

        let mut connection = self.connect(&request).await?;
        let response = exchange(&mut connection, &head, &[]).await?;
        let status = response.status.unwrap_or_default();
        let reason = HttpHead::reason_phrase(status).unwrap_or_default();
        ensure!(status == 101, "it answered the upgrade to WebSocket with {status} {reason}");
        let accept = derive_accept_key(key.as_bytes());
        ensure!(response.header("Sec-WebSocket-Accept") == Some(&accept), "its Sec-WebSocket-Accept is wrong");
        Ok((response, connection))
    }

    /// Sends `head` and `body` to the server of `request`, and reads the head of the response.
    async fn send(&self, request: &HttpHead, head: &HttpHead, body: &[u8]) -> Result<(HttpHead, HttpConnection)> {
        let idle = self.idle.lock().take();
        if let Some(mut connection) = idle
            && connection.is_idle()
        {
            match exchange(&mut connection, head, body).await {
                // A server may close an idle connection at any time, so HTTP clients try again on a new one.
                Err(error) if error.is::<io::Error>() => {}
                response => return Ok((response?, connection)),
            }
        }
        let mut connection = self.connect(request).await?;
        Ok((exchange(&mut connection, head, body).await?, connection))
    }

    async fn connect(&self, request: &HttpHead) -> Result<HttpConnection> {
        let server = Authority::from_url(&request.url).context("its URL is not valid")?;
        let connected = if request.url.starts_with("https:") {
            self.connect_tls(&server).await
        } else {
            connect_tcp(&server, 80).await.map(MaybeTlsStream::Plain)
        };
        match connected {
            Ok(stream) => Ok(HttpConnection::new(stream, Dir::Down)),
            Err(error) => Err(with_hint(error).context(Unreachable(host_header(request).into()))),
        }
    }

    async fn connect_tls(&self, server: &Authority) -> io::Result<MaybeTlsStream> {
        let name = ServerName::try_from(server.host.clone()).map_err(io::Error::other)?;
        let stream = self.tls.connect(name, connect_tcp(server, 443).await?).await?;
        Ok(MaybeTlsStream::Tls(Box::new(stream.into())))
    }
}

/// Opens a connection for a game's own TCP protocol.
pub(super) async fn connect_raw(server: Authority) -> Result<PeekableSocket> {
    connect_tcp(&server, 0).await.with_context(|| Unreachable(server.to_string()))
}

async fn connect_tcp(server: &Authority, default_port: u16) -> io::Result<PeekableSocket> {
    let port = server.port.unwrap_or(default_port);
    let mut addresses: Vec<SocketAddr> = tokio::net::lookup_host((server.host.as_str(), port)).await?.collect();
    // Most servers on `localhost` listen on IPv4 alone, and Windows takes seconds to give up on `::1`.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let tcp = TcpStream::connect(addresses.as_slice()).await?;
    tcp.set_nodelay(true)?;
    Ok(PeekableSocket::new(tcp))
}

/// Adds the option that cures it to an error about an untrusted certificate.
fn with_hint(error: io::Error) -> anyhow::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            anyhow!("{error}; if the server is yours, name its certificate with --upstream-ca")
        }
        _ => error.into(),
    }
}

/// Sends a request on a connection, and returns the head of the response.
async fn exchange(connection: &mut HttpConnection, head: &HttpHead, body: &[u8]) -> Result<HttpHead> {
    connection.send(head, body).await?;
    let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection without an answer");
    Ok(connection.read_head().await?.ok_or_else(closed)?)
}

/// Returns the host and port of a request's URL, as they are written there.
fn host_header(request: &HttpHead) -> &str {
    request.url.split('/').nth(2).unwrap_or_default()
}

/// Returns the head to send for a request: its target and headers, byte for byte and in their order, with the `Host`
/// that its URL names.
fn head_to_send(request: &HttpHead) -> HttpHead {
    let host = host_header(request);
    let mut headers: Vec<(&[u8], &[u8])> = request.raw_headers().filter(|(name, _)| is_replayed_header(name)).collect();
    match headers.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(b"host")) {
        Some((_, value)) => *value = host.as_bytes(),
        None => headers.insert(0, (b"Host", host.as_bytes())),
    }

    // A browser's HAR file may keep a URL's fragment and its spaces, which no request line can hold.
    let mut target = Vec::new();
    for &byte in request.raw_target().iter().take_while(|&&byte| byte != b'#') {
        if byte <= b' ' {
            target.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        } else {
            target.push(byte);
        }
    }
    HttpHead::request_from_bytes(&request.method, &target, headers)
}
