//! The ways in: finding out where a new connection wants to go, and whether it may.

use std::sync::Arc;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use super::{
    Scheme, Target, ca_download,
    connect_error::{ConnectError, FailedParty},
    connection::{Connection, EntryMode, with_client_timeout},
    socks,
    upstream::{self, LoopbackAccess},
};
use crate::{
    model::{Authority, HttpHead, limits},
    net::{ClientHello, MaybeTlsStream, PeekableSocket},
    wire::{self, Origin},
};

pub(super) enum ListenerKind {
    /// Proxy requests, CONNECT, SOCKS5, and what a hosts file sends. Only this machine reaches a private one.
    Open {
        is_private: bool,
    },
    Route(Target),
    /// A battle node, which speaks TLS if the client does.
    Node(Authority, LoopbackAccess),
}

enum Opening {
    Socks,
    Tls,
    Http,
    Unknown,
}

pub(super) async fn enter(connection: Connection, door: Arc<ListenerKind>, client: PeekableSocket) {
    match &*door {
        ListenerKind::Open { is_private } => Box::pin(open(connection, *is_private, client)).await,
        ListenerKind::Route(target) => {
            let dialled = connection.dial(target, LoopbackAccess::Allowed).await;
            connection.intercept(client, target, dialled, EntryMode::Routed).await;
        }
        ListenerKind::Node(node, reach) => to_node(connection, node, *reach, client).await,
    }
}

async fn to_node(connection: Connection, node: &Authority, reach: LoopbackAccess, mut client: PeekableSocket) {
    let Ok(Ok(is_tls)) = with_client_timeout(client.peek_until(|start| ClientHello::starts_stream(start))).await else {
        return;
    };
    let (scheme, usual_port) = if is_tls { (Scheme::Https, 443) } else { (Scheme::Http, 80) };
    let target = Target { scheme, host: node.host.clone(), port: node.port.unwrap_or(usual_port) };
    let dialled = connection.dial(&target, reach).await;
    connection.intercept(client, &target, dialled, EntryMode::Followed).await;
}

async fn open(mut connection: Connection, is_private: bool, mut client: PeekableSocket) {
    loop {
        let opening = client.peek_until(|start| match (start.first()?, ClientHello::starts_stream(start)?) {
            (&wire::socks::VERSION, _) => Some(Opening::Socks),
            (_, true) => Some(Opening::Tls),
            _ => Some(if wire::looks_like_request(start)? { Opening::Http } else { Opening::Unknown }),
        });
        let next = match with_client_timeout(opening).await {
            Ok(Ok(Opening::Socks)) => return by_socks(connection, is_private, client).await,
            Ok(Ok(Opening::Tls)) => return by_sni(connection, client).await,
            Ok(Ok(Opening::Http)) => by_request(&connection, is_private, client).await,
            Ok(Ok(Opening::Unknown)) => {
                let why = "the client speaks neither HTTP, SOCKS5 nor TLS. For another protocol use --route ADDR=tcp://HOST:PORT";
                return connection.fail("", &FailedParty::Client.failed(why));
            }
            _ => return,
        };
        // A proxy's client may ask for another server on the same connection.
        let Some(next) = next else { return };
        (client, connection) = (next, connection.successor());
    }
}

async fn by_socks(connection: Connection, is_private: bool, mut client: PeekableSocket) {
    let target = match with_client_timeout(socks::request(&mut client)).await.flatten() {
        Ok(Authority { host, port }) => Target { scheme: Scheme::Http, host, port: port.unwrap_or_default() },
        Err(error) => return connection.fail("", &FailedParty::Client.failed(error)),
    };
    tunnel(&connection, is_private, client, target, &socks::GRANTED, |failure| socks::refusal(failure).into()).await;
}

async fn by_sni(connection: Connection, mut client: PeekableSocket) {
    let host = match with_client_timeout(ClientHello::peek(&mut client)).await.flatten() {
        Ok(ClientHello { host: Some(host), .. }) => host,
        Ok(_) => {
            return connection.fail(
                "",
                &FailedParty::Client
                    .failed("the client's TLS names no server. Say where it goes with --route ADDR=URL"),
            );
        }
        Err(error) => return connection.fail("", &FailedParty::Client.failed(error)),
    };
    // The client dialled the port that it meant, unless a port forward stands in for 443.
    let is_named = |port| connection.state.upstreams.resolver.find_override(&host, port).is_some();
    let port = Some(connection.local.port()).filter(|&port| is_named(port) || !is_named(443)).unwrap_or(443);
    let target = Target { scheme: Scheme::Http, host, port };
    match dial_for(&connection, &target, false).await {
        // There is no certificate under which to tell the client.
        Err(failure) if !connection.intercepts(&target) => connection.fail(&target.host, &failure),
        dialled => connection.join(client, &target, dialled).await,
    }
}

/// Gives the client back if its next request is for another server.
async fn by_request(connection: &Connection, is_private: bool, mut client: PeekableSocket) -> Option<PeekableSocket> {
    let origin = Origin { authority: connection.local.into(), secure: false };
    let request = with_client_timeout(peek_request(&mut client, &origin)).await.flatten().and_then(|request| {
        let url = if request.method == "CONNECT" { format!("https://{}", request.url) } else { request.url.clone() };
        Ok((Target::from_url(&url).map_err(anyhow::Error::msg)?, request))
    });
    let (target, request) = match request {
        Ok(both) => both,
        Err(error) => {
            connection.refuse(MaybeTlsStream::Plain(client), "", FailedParty::Client.failed(error)).await;
            return None;
        }
    };
    let is_proxied = !request.start_line()[request.method.len()..].trim_ascii_start().starts_with(b"/");
    if request.method == "CONNECT" {
        client.consume(request.head.len());
        let target = Target { scheme: Scheme::Http, ..target };
        tunnel(
            connection,
            is_private,
            client,
            target,
            b"HTTP/1.1 200 Connection established\r\n\r\n",
            ConnectError::http_response,
        )
        .await;
    } else if is_own_address(connection, &target) {
        ca_download::serve(client, connection.state.certificates.ca()).await;
    } else if is_proxied {
        let dialled = dial_for(connection, &target, is_private).await;
        return connection.forward(client, &target, dialled).await;
    } else {
        let dialled = dial_for(connection, &target, false).await;
        connection.join(client, &target, dialled).await;
    }
    None
}

async fn peek_request(client: &mut PeekableSocket, origin: &Origin) -> anyhow::Result<HttpHead> {
    let mut seen = 0;
    let whole = |bytes: &Bytes| match wire::find_head_end(bytes, std::mem::replace(&mut seen, bytes.len())) {
        None if bytes.len() <= limits::MAX_HEAD_BYTES => None,
        end => Some(end.map(|end| bytes.slice(..end))),
    };
    let head = client
        .peek_until(whole)
        .await?
        .ok_or_else(|| anyhow::anyhow!("the request's head is longer than {} KiB", limits::MAX_HEAD_BYTES >> 10))?;
    wire::parse_request(head, origin).map_err(anyhow::Error::msg)
}

fn is_own_address(connection: &Connection, target: &Target) -> bool {
    let authority = target.authority();
    let ip = authority.ip().or(authority.is_loopback().then_some(connection.local.ip()));
    ip.is_some_and(|ip| upstream::is_own_listener((ip, target.port).into(), &[connection.local]))
}

/// CONNECT or SOCKS5: the client hears whether the server is there, and then speaks to it.
async fn tunnel(
    connection: &Connection,
    is_private: bool,
    mut client: PeekableSocket,
    target: Target,
    granted: &[u8],
    refusal: fn(&ConnectError) -> Vec<u8>,
) {
    match dial_for(connection, &target, is_private).await {
        Ok(server) if client.write_all(granted).await.is_ok() => connection.join(client, &target, Ok(server)).await,
        Ok(_) => {}
        Err(failure) => {
            connection.fail(&target.host, &failure);
            let _ = client.write_all(&refusal(&failure)).await;
        }
    }
}

/// Only a program on this machine that asks for a proxy by name may go anywhere. For all others (another
/// machine, or a web page that makes a browser send us a `Host`) this is no open relay.
async fn dial_for(connection: &Connection, target: &Target, is_trusted: bool) -> Result<PeekableSocket, ConnectError> {
    let is_named = connection.intercepts(target)
        || connection.state.upstreams.resolver.find_override(&target.host, target.port).is_some();
    if !is_trusted && !is_named {
        return Err(FailedParty::Proxy.failed(format!(
            "this way in leads only to intercepted hosts. To let it reach {0}, add --intercept {0}",
            target.host
        )));
    }
    connection.dial(target, if is_trusted { LoopbackAccess::Allowed } else { LoopbackAccess::OnlyByOverride }).await
}
