//! The HTTP client of one replayed player. It uses no proxy and follows no redirect.

use std::{io, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use parking_lot::Mutex;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};

use super::{http_version::HttpVersion, streamed_call::StreamedCall};
use crate::{
    model::{Authority, Dir, HttpHead, limits},
    net::{MaybeTlsStream, PeekableSocket},
    replay::{
        h2_crate_conversion,
        http1_connection::{HttpConnection, ReceivedBody, UPGRADE_SETTINGS, is_replayed_header, keeps_alive},
    },
    wire::http2::ALPN,
};

/// Sends requests to the live server. Clones share one kept-alive connection of each version of HTTP.
#[derive(Clone)]
pub(super) struct HttpClient {
    tls: TlsConnector,
    /// The connection of the last call, if it can take another. All calls go to the one target.
    idle: Arc<Mutex<Option<HttpConnection>>>,
    http2: Arc<Mutex<Http2Connection>>,
}

/// What a client has of an HTTP/2 connection to the target.
#[derive(Clone, Default)]
enum Http2Connection {
    #[default]
    None,
    /// A connection that the server may have closed since.
    Open(SendRequest<Bytes>),
    /// The server chose HTTP/1 when it was offered both.
    Declined,
}

/// The error that no connection could be made to this host and port.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect to {0}")]
pub(super) struct Unreachable(String);

impl HttpClient {
    pub(super) fn new(tls: ClientConfig) -> Self {
        Self { tls: Arc::new(tls).into(), idle: Arc::default(), http2: Arc::default() }
    }

    /// Sends a request and returns its response. Of a body too large to decode, only the start is kept.
    pub(super) async fn call(self, request: HttpHead, body: Bytes, version: HttpVersion) -> Result<(HttpHead, Bytes)> {
        if let Some(answer) = self.call_in_http2(&request, &body, version).await? {
            return Ok(answer);
        }
        let mut head = head_to_send(&request);
        if version == HttpVersion::Upgrade {
            head.set_header("Connection", "Upgrade, HTTP2-Settings");
            head.set_header("Upgrade", "h2c");
            head.set_header("HTTP2-Settings", UPGRADE_SETTINGS);
        }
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

    /// Does what [`Self::call`] does, or returns `None` if the call is to be made in HTTP/1.
    async fn call_in_http2(
        &self,
        request: &HttpHead,
        body: &Bytes,
        version: HttpVersion,
    ) -> Result<Option<(HttpHead, Bytes)>> {
        let mut may_repeat = matches!(*self.http2.lock(), Http2Connection::Open(_));
        while let Some(mut sender) = self.http2_sender(request, version).await? {
            let mut head = request.clone();
            head.replace_header("Content-Length", Some(&body.len().to_string()));
            let to_send = h2_crate_conversion::request_to_send(&head)?;
            let exchange = async {
                let (response, mut stream) = sender.send_request(to_send, body.is_empty())?;
                if !body.is_empty() {
                    stream.send_data(body.clone(), true)?;
                }
                response.await
            };
            match exchange.await {
                Ok(response) => {
                    let (parts, mut stream) = response.into_parts();
                    let (ReceivedBody::Whole(body) | ReceivedBody::TooLarge(body)) =
                        h2_crate_conversion::read_body(&mut stream).await?;
                    return Ok(Some((h2_crate_conversion::received_response(&parts), body)));
                }
                // A server may close a connection at any time, so HTTP clients try again on a new one.
                Err(error) if may_repeat && (error.is_io() || error.is_go_away()) => {
                    may_repeat = false;
                    *self.http2.lock() = Http2Connection::None;
                }
                Err(error) => return Err(h2_crate_conversion::describe_error(error)),
            }
        }
        Ok(None)
    }

    /// Starts a call whose bodies are streams.
    pub(super) async fn start_call(self, mut request: HttpHead, version: HttpVersion) -> Result<StreamedCall> {
        // The messages are sent as they are, and may have other lengths than the recorded ones.
        request.replace_header("Content-Length", None);
        request.replace_header("Content-Encoding", None);
        let Some(mut sender) = self.http2_sender(&request, version).await? else {
            return Ok(StreamedCall::Http1(self.connect(&request).await?.into(), head_to_send(&request)));
        };
        let (response, stream) = sender.send_request(h2_crate_conversion::request_to_send(&request)?, false)?;
        Ok(StreamedCall::Http2(response, stream))
    }

    /// Returns an HTTP/2 connection that can take a request, or `None` if the request is to be sent in HTTP/1.
    async fn http2_sender(&self, request: &HttpHead, version: HttpVersion) -> Result<Option<SendRequest<Bytes>>> {
        let known = self.http2.lock().clone();
        match (version, known) {
            (HttpVersion::Http1 | HttpVersion::Upgrade, _) | (HttpVersion::Negotiated, Http2Connection::Declined) => {
                return Ok(None);
            }
            (_, Http2Connection::Open(sender)) => {
                if let Ok(sender) = sender.ready().await {
                    return Ok(Some(sender));
                }
            }
            _ => {}
        }

        let stream = self.open_stream(request, vec![ALPN.to_vec(), b"http/1.1".to_vec()]).await?;
        if stream.is_tls() && stream.alpn_protocol() != Some(ALPN) {
            ensure!(version == HttpVersion::Negotiated, "gRPC needs HTTP/2, which the server does not offer by ALPN");
            *self.http2.lock() = Http2Connection::Declined;
            *self.idle.lock() = Some(HttpConnection::new(stream, Dir::Down));
            return Ok(None);
        }
        let (sender, connection) = h2::client::Builder::new()
            .enable_push(false)
            .max_header_list_size(limits::MAX_HEAD_BYTES as u32)
            .initial_connection_window_size(h2_crate_conversion::WINDOW_BYTES)
            .initial_window_size(h2_crate_conversion::WINDOW_BYTES)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        *self.http2.lock() = Http2Connection::Open(sender.clone());
        Ok(Some(sender.ready().await.map_err(h2_crate_conversion::describe_error)?))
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
        Ok(HttpConnection::new(self.open_stream(request, Vec::new()).await?, Dir::Down))
    }

    /// Connects to the server of a request. With TLS, it offers `protocols` by ALPN.
    async fn open_stream(&self, request: &HttpHead, protocols: Vec<Vec<u8>>) -> Result<MaybeTlsStream> {
        let server = Authority::from_url(&request.url).context("its URL is not valid")?;
        let connected = if request.url.starts_with("https:") {
            self.connect_tls(&server, protocols).await
        } else {
            connect_tcp(&server, 80).await.map(MaybeTlsStream::Plain)
        };
        connected.map_err(|error| with_hint(error).context(Unreachable(host_header(request).into())))
    }

    async fn connect_tls(&self, server: &Authority, protocols: Vec<Vec<u8>>) -> io::Result<MaybeTlsStream> {
        let name = ServerName::try_from(server.host.clone()).map_err(io::Error::other)?;
        let stream = self.tls.with_alpn(protocols).connect(name, connect_tcp(server, 443).await?).await?;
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
