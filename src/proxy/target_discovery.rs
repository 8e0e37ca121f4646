//! Finds out which server a client of a `--listen` port wants, and whether it may go there. The server is named by a
//! SOCKS5 request, a CONNECT, an absolute URL, a `Host` header or a TLS server name (SNI).

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use tokio::{io::AsyncWriteExt, time};

use super::{
    ca_download, connect_client_to_upstream,
    connect_error::{ConnectError, FailedParty},
    connection::{Connection, with_client_timeout},
    http2_first_request, socks,
    target::{Scheme, Target},
    upstream::{self, LoopbackAccess},
};
use crate::{
    ca, log,
    model::{Authority, HttpHead, limits},
    net::{ClientHello, MaybeTlsStream, PeekableSocket},
    wire::{self, Origin},
};

const HTTPS_PORT: u16 = 443;

/// How long a client that asked for an IP address gets to name a mapped host, before that address is dialled in case its
/// server speaks first.
const SERVER_FIRST_DELAY: Duration = Duration::from_millis(500);

/// Which servers a client may reach through the proxy.
///
/// Only a program on this machine that explicitly uses the proxy is trusted. For all others (another machine, or a web
/// page that makes a browser send a `Host` header here), the proxy must not be an open relay.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClientTrust {
    /// The client may reach any server.
    Trusted,
    /// The client may reach only intercepted hosts and those that `--resolve` names.
    Untrusted,
}

/// The protocol of the first bytes that a client sends.
#[derive(Clone, Copy, Debug)]
enum ClientProtocol {
    Socks,
    Tls,
    Http,
    Unknown,
}

/// The protocol by which a client asked for a tunnel, and in which it expects the reply.
#[derive(Clone, Copy, Debug)]
enum TunnelProtocol {
    HttpConnect,
    Socks,
}

impl log::Loggable for ClientProtocol {}
impl log::Loggable for TunnelProtocol {}

impl TunnelProtocol {
    fn success_reply(self) -> &'static [u8] {
        match self {
            Self::HttpConnect => b"HTTP/1.1 200 Connection established\r\n\r\n",
            Self::Socks => &socks::SUCCESS_REPLY,
        }
    }

    fn failure_reply(self, error: &ConnectError) -> Vec<u8> {
        match self {
            Self::HttpConnect => error.http_response(),
            Self::Socks => socks::failure_reply(error).into(),
        }
    }
}

/// Serves one client of a `--listen` port until its connection ends.
pub(super) async fn serve_client(mut connection: Connection, trust: ClientTrust, mut client: PeekableSocket) {
    loop {
        let Ok(Ok(protocol)) = with_client_timeout(client.peek_until(|start| detect_protocol(start))).await else {
            return;
        };
        log::info!("detected the client's protocol", conn = connection.number, protocol = protocol);

        let returned_client = match protocol {
            ClientProtocol::Socks => return serve_socks(connection, trust, client).await,
            ClientProtocol::Tls => return serve_redirected_tls(connection, client).await,
            ClientProtocol::Http => serve_http(&connection, trust, client).await,
            ClientProtocol::Unknown => {
                let message = "the client speaks neither HTTP, SOCKS5 nor TLS. For another protocol use --route ADDR=tcp://HOST:PORT";
                connection.record_error("", &FailedParty::Client.error(message));
                return;
            }
        };

        // A proxy's client may ask for another server on the same connection.
        let Some(returned_client) = returned_client else { return };
        client = returned_client;
        connection = connection.renumber();
    }
}

/// Returns `None` until there are enough bytes to tell.
fn detect_protocol(start: &[u8]) -> Option<ClientProtocol> {
    if *start.first()? == wire::socks::VERSION {
        Some(ClientProtocol::Socks)
    } else if ClientHello::starts_stream(start)? {
        Some(ClientProtocol::Tls)
    } else if wire::looks_like_request(start)? {
        Some(ClientProtocol::Http)
    } else {
        Some(ClientProtocol::Unknown)
    }
}

async fn serve_socks(connection: Connection, trust: ClientTrust, mut client: PeekableSocket) {
    let target = match with_client_timeout(socks::read_target(&mut client)).await.flatten() {
        Ok(Authority { host, port }) => Target { scheme: Scheme::Http, host, port: port.unwrap_or_default() },
        Err(error) => {
            connection.record_error("", &FailedParty::Client.error(error));
            return;
        }
    };
    open_tunnel(&connection, trust, client, target, TunnelProtocol::Socks).await;
}

/// Serves a client that opens with TLS because it takes the proxy for the server. Its SNI names that server.
async fn serve_redirected_tls(connection: Connection, mut client: PeekableSocket) {
    let hello = with_client_timeout(ClientHello::peek(&mut client)).await.flatten();
    let server_name = hello.and_then(|hello| {
        hello.host.context("the client's TLS names no server. Say where it goes with --route ADDR=URL")
    });
    let host = match server_name {
        Ok(host) => host,
        Err(error) => {
            connection.record_error("", &FailedParty::Client.error(error));
            return;
        }
    };

    // The client dialled the port that it meant, unless a port forward stands in for 443.
    let has_override = |port| connection.state.dialer.resolver.find_override(&host, port).is_some();
    let dialled_port = connection.local_addr.port();
    let port = if has_override(dialled_port) || !has_override(HTTPS_PORT) { dialled_port } else { HTTPS_PORT };
    let target = Target { scheme: Scheme::Http, host, port };

    let dialled = dial_if_allowed(&connection, &target, ClientTrust::Untrusted).await;
    relay_or_record_error(&connection, client, &target, dialled).await;
}

/// Relays for a client that believes itself connected to `target` already.
async fn relay_or_record_error(
    connection: &Connection,
    client: PeekableSocket,
    target: &Target,
    dialled: Result<PeekableSocket, ConnectError>,
) {
    match dialled {
        // The proxy has no certificate for this host, so it cannot tell the client.
        Err(error) if !connection.intercepts(target) => connection.record_error(&target.host, &error),
        dialled => connect_client_to_upstream::intercept_or_tunnel(connection, client, target, dialled).await,
    }
}

/// Serves a client that opens with an HTTP request. Returns the client if it goes on to ask for another server.
async fn serve_http(connection: &Connection, trust: ClientTrust, mut client: PeekableSocket) -> Option<PeekableSocket> {
    let origin = Origin { authority: connection.local_addr.into(), secure: false };
    let (request, target) = match with_client_timeout(peek_request(&mut client, &origin)).await.flatten() {
        Ok(request_and_target) => request_and_target,
        Err(error) => {
            connection.refuse(MaybeTlsStream::Plain(client), "", FailedParty::Client.error(error)).await;
            return None;
        }
    };

    if request.is_http2() {
        let dialled = dial_if_allowed(connection, &target, ClientTrust::Untrusted).await;
        connect_client_to_upstream::intercept_or_tunnel(connection, client, &target, dialled).await;
    } else if request.method == "CONNECT" {
        client.consume(request.head.len());
        let target = Target { scheme: Scheme::Http, ..target };
        open_tunnel(connection, trust, client, target, TunnelProtocol::HttpConnect).await;
    } else if is_proxy_itself(connection, &target) {
        ca_download::serve(client, connection.state.certificates.ca()).await;
    } else if is_revocation_listener(connection, &target) {
        // Windows fetches the list through its system proxy, which may be this one.
        if let Ok(list) = ca::revocation_list(connection.state.certificates.ca()) {
            ca::serve_revocation_list(client, list).await;
        }
    } else if has_absolute_url(&request) {
        let dialled = dial_if_allowed(connection, &target, trust).await;
        return connect_client_to_upstream::forward_proxy_requests(connection, client, &target, dialled).await;
    } else {
        let dialled = dial_if_allowed(connection, &target, ClientTrust::Untrusted).await;
        connect_client_to_upstream::intercept_or_tunnel(connection, client, &target, dialled).await;
    }
    None
}

/// Parses the client's next request head without consuming it, and returns it with the server that it names.
async fn peek_request(client: &mut PeekableSocket, origin: &Origin) -> anyhow::Result<(HttpHead, Target)> {
    if client.peek_until(|start| wire::http2::is_preface(start)).await? {
        let request = http2_first_request::peek_request(client, origin).await?;
        let target = Target::from_url(&request.url).map_err(anyhow::Error::msg)?;
        // `:scheme` may say https, but the client speaks no TLS.
        return Ok((request, Target { scheme: Scheme::Http, ..target }));
    }

    let mut searched = 0;
    let find_head = |bytes: &Bytes| {
        if let Some(end) = wire::find_head_end(bytes, searched) {
            return Some(Ok(bytes.slice(..end)));
        }
        if bytes.len() > limits::MAX_HEAD_BYTES {
            return Some(Err(anyhow::anyhow!(
                "the request's head is longer than {} KiB",
                limits::MAX_HEAD_BYTES >> 10
            )));
        }
        searched = bytes.len();
        None
    };
    let head = client.peek_until(find_head).await??;

    let request = wire::parse_request(head, origin).map_err(anyhow::Error::msg)?;
    let url = if request.method == "CONNECT" { format!("https://{}", request.url) } else { request.url.clone() };
    let target = Target::from_url(&url).map_err(anyhow::Error::msg)?;
    Ok((request, target))
}

/// Returns whether the request line has a whole URL, as clients send to a proxy, and not just a path.
fn has_absolute_url(request: &HttpHead) -> bool {
    !request.start_line()[request.method.len()..].trim_ascii_start().starts_with(b"/")
}

/// Returns whether `target` is the very address on which the client reached the proxy.
fn is_proxy_itself(connection: &Connection, target: &Target) -> bool {
    let authority = target.authority();
    let ip = match authority.ip() {
        Some(ip) => ip,
        None if authority.is_loopback() => connection.local_addr.ip(),
        None => return false,
    };
    upstream::is_own_listener((ip, target.port).into(), &[connection.local_addr])
}

fn is_revocation_listener(connection: &Connection, target: &Target) -> bool {
    let Some(ip) = target.authority().ip() else { return false };
    connection.state.certificates.serves_revocation_list_at((ip, target.port).into())
}

/// Connects to the server of a CONNECT or SOCKS5 request, tells the client whether that worked, and relays.
async fn open_tunnel(
    connection: &Connection,
    trust: ClientTrust,
    mut client: PeekableSocket,
    target: Target,
    protocol: TunnelProtocol,
) {
    log::info!("the client asked for a tunnel", conn = connection.number, protocol = protocol, port = target.port);
    if connection.state.dialer.may_be_mapped_by_name(&target) {
        if client.write_all(protocol.success_reply()).await.is_ok() {
            Box::pin(tunnel_to_address(connection, trust, client, target)).await;
        }
        return;
    }
    match dial_if_allowed(connection, &target, trust).await {
        Ok(server) => {
            if client.write_all(protocol.success_reply()).await.is_ok() {
                connect_client_to_upstream::intercept_or_tunnel(connection, client, &target, Ok(server)).await;
            }
        }
        Err(error) => {
            connection.record_error(&target.host, &error);
            let _ = client.write_all(&protocol.failure_reply(&error)).await;
        }
    }
}

/// Serves a tunnel to an IP address while there are maps. The address may be that of a mapped host whose server is long
/// gone, so it is dialled only once the client's first bytes have named no such host, or if the client stays silent.
async fn tunnel_to_address(
    connection: &Connection,
    trust: ClientTrust,
    mut client: PeekableSocket,
    mut target: Target,
) {
    let mut early_dial = None;
    let server_speaks_or_fails = async {
        time::sleep(SERVER_FIRST_DELAY).await;
        if let Ok(server) = early_dial.insert(dial_if_allowed(connection, &target, trust).await)
            && server.peeked().is_empty()
        {
            let _ = server.peek_more().await;
        }
    };
    let named_host = tokio::select! {
        biased;
        host = peek_named_host(&mut client) => host,
        () = server_speaks_or_fails => None,
    };

    if let Some(host) = named_host
        && connection.state.dialer.find_map(&Target { host: host.clone(), ..target.clone() }).is_some()
    {
        target.host = host;
        early_dial = None;
    }
    let dialled = match early_dial {
        Some(dialled) => dialled,
        None => dial_if_allowed(connection, &target, trust).await,
    };
    relay_or_record_error(connection, client, &target, dialled).await;
}

/// Returns the host that a client names in its SNI or in its first request. Cancelling the future loses no bytes.
async fn peek_named_host(client: &mut PeekableSocket) -> Option<String> {
    match client.peek_until(|start| detect_protocol(start)).await.ok()? {
        ClientProtocol::Tls => ClientHello::peek(client).await.ok()?.host,
        ClientProtocol::Http => Some(peek_request(client, &Origin::default()).await.ok()?.1.host),
        ClientProtocol::Socks | ClientProtocol::Unknown => None,
    }
}

/// Connects to `target`, unless a client with this much trust may not go there.
async fn dial_if_allowed(
    connection: &Connection,
    target: &Target,
    trust: ClientTrust,
) -> Result<PeekableSocket, ConnectError> {
    let access = match trust {
        ClientTrust::Trusted => LoopbackAccess::Allowed,
        ClientTrust::Untrusted => {
            let is_named_by_user = connection.intercepts(target)
                || connection.state.dialer.resolver.find_override(&target.host, target.port).is_some();
            if !is_named_by_user {
                return Err(FailedParty::Proxy.error(format!(
                    "this way in leads only to intercepted hosts. To let it reach {0}, add --intercept {0}",
                    target.host
                )));
            }
            LoopbackAccess::OnlyByOverride
        }
    };
    connection.dial(target, access).await
}
