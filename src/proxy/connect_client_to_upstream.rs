//! Joins a client to its upstream once that is known: does the TLS handshakes on both sides, then starts the relay.

use std::time::Duration;

use super::{
    alpn,
    connect_error::{ConnectError, FailedParty},
    connection::{Connection, with_client_timeout},
    relay,
    tap::{Recording, Tap, TapMode},
    target::{Scheme, Target},
    upstream::{ConnectedUpstream, HTTP1_ALPN},
};
use crate::{
    log,
    model::Authority,
    net::{ClientHello, MaybeTlsStream, PeekableSocket},
    wire::{Origin, http2},
};

/// How long a client gets to start TLS after its server has opened with what looks like HTTP/2.
const HTTP2_CLIENT_WAIT: Duration = Duration::from_secs(5);

/// The outcome of opening a TCP connection to the upstream. An error is passed along until the client's handshake is
/// done, so that the client can be told.
type Dialled = Result<PeekableSocket, ConnectError>;

/// How a client came to the proxy, which decides whom it believes that it is talking to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EntryMode {
    /// The client named the target itself. The upstream is spoken to with TLS if the client uses TLS.
    Requested,
    /// The client dialled a `--route` port, perhaps under the server's name. The route's scheme says whether the
    /// upstream uses TLS.
    Routed,
    /// The client dialled a port that stands in for a battle node.
    Followed,
}

/// Both sides of a connection, after their handshakes.
struct Established {
    client: MaybeTlsStream,
    server: MaybeTlsStream,
    origin: Origin,
}

/// Relays between a client and the server that it asked for. Traffic to an intercepted host is decrypted and recorded,
/// and any other passes through unread.
pub(super) async fn intercept_or_tunnel(
    connection: &Connection,
    mut client: PeekableSocket,
    target: &Target,
    dialled: Dialled,
) {
    let mut server = match dialled {
        Ok(server) if !connection.intercepts(target) => server,
        dialled => return intercept(connection, client, target, dialled, EntryMode::Requested).await,
    };

    // A client that resolves names itself asks for an IP address, and only its SNI names the game's host.
    if target.authority().ip().is_some()
        && client_starts_tls(&mut client, Some(&mut server)).await
        && let Ok(Ok(ClientHello { host: Some(host), .. })) =
            with_client_timeout(Box::pin(ClientHello::peek(&mut client))).await
        && connection.is_intercepted_host(&host)
    {
        return intercept(connection, client, target, Ok(server), EntryMode::Requested).await;
    }

    record_unread_tunnel(connection, target);
    let tap = Tap::new(connection, Origin::default(), TapMode::Raw, Recording::Off);
    relay::run(MaybeTlsStream::Plain(client), MaybeTlsStream::Plain(server), tap).await;
}

/// Terminates any TLS on both sides, then relays and records the traffic.
pub(super) async fn intercept(
    connection: &Connection,
    client: PeekableSocket,
    target: &Target,
    dialled: Dialled,
    entry: EntryMode,
) {
    // Whatever the client asked for, a map's `tcp://` URL means that the bytes are not parsed.
    let raw_target;
    let target = match connection.state.dialer.find_map(target) {
        Some(map) if map.target.scheme == Scheme::Tcp => {
            raw_target = Target { scheme: Scheme::Tcp, ..target.clone() };
            &raw_target
        }
        _ => target,
    };

    // The future is boxed so that an idle connection does not keep the memory that its handshakes needed.
    if let Some(Established { client, server, origin }) =
        Box::pin(establish(connection, client, target, dialled, entry)).await
    {
        let mode = if target.scheme == Scheme::Tcp { TapMode::Raw } else { TapMode::Http };
        note_interception(connection, target, &client, &server, &origin);
        relay::run(client, server, Tap::new(connection, origin, mode, Recording::On)).await;
    }
}

/// Relays requests whose request lines have absolute URLs. Returns the client once it asks for another server.
pub(super) async fn forward_proxy_requests(
    connection: &Connection,
    client: PeekableSocket,
    target: &Target,
    dialled: Dialled,
) -> Option<PeekableSocket> {
    let client = MaybeTlsStream::Plain(client);
    let secure = target.scheme == Scheme::Https;
    let tls_name = if secure { Some(target.host.as_str()) } else { None };
    let server =
        match Box::pin(upstream_handshake(connection, target, dialled, tls_name, vec![HTTP1_ALPN.to_vec()])).await {
            Ok(server) => server,
            Err(error) => {
                connection.refuse(client, &target.host, error).await;
                return None;
            }
        };

    let origin = Origin { authority: target.authority(), secure };
    let recording = if connection.intercepts(target) { Recording::On } else { Recording::Off };
    match recording {
        Recording::On => note_interception(connection, target, &client, &server, &origin),
        Recording::Off => record_unread_tunnel(connection, target),
    }
    relay::run(client, server, Tap::new(connection, origin, TapMode::Proxied(target.clone()), recording)).await
}

/// Does the handshakes with the client and the upstream. Returns `None` if either failed, which is then recorded, or if
/// the client left without sending anything.
async fn establish(
    connection: &Connection,
    mut client: PeekableSocket,
    target: &Target,
    mut dialled: Dialled,
    entry: EntryMode,
) -> Option<Established> {
    let plain_server = if target.scheme == Scheme::Http { dialled.as_mut().ok() } else { None };
    let client_uses_tls = target.scheme != Scheme::Tcp && client_starts_tls(&mut client, plain_server).await;

    let mut authority = target.authority();
    let (client, server) = if client_uses_tls {
        match tls_client_handshakes(connection, client, target, dialled, entry, &mut authority).await {
            Ok(both) => both,
            Err(error) => {
                connection.record_error(&authority.host, &FailedParty::Client.error(error));
                return None;
            }
        }
    } else if target.scheme == Scheme::Https && client.peeked().is_empty() {
        // The client closed without sending anything, as a port check does.
        return None;
    } else {
        let server_uses_tls = entry != EntryMode::Requested && target.scheme == Scheme::Https;
        let tls_name = if server_uses_tls { Some(target.host.as_str()) } else { None };
        let server = handshake_for_plain_client(connection, client.peeked(), target, dialled, tls_name).await;
        (MaybeTlsStream::Plain(client), server)
    };

    match server {
        Ok(server) => Some(Established { client, server, origin: Origin { authority, secure: client_uses_tls } }),
        Err(error) if target.scheme == Scheme::Tcp => {
            connection.record_error(&authority.host, &error);
            None
        }
        Err(error) => {
            connection.refuse(client, &authority.host, error).await;
            None
        }
    }
}

/// Accepts the client's TLS, and does any handshake with the upstream. The outer error is the client's. Sets the host of
/// `authority` to the client's SNI, even if the handshake then fails.
async fn tls_client_handshakes(
    connection: &Connection,
    mut client: PeekableSocket,
    target: &Target,
    dialled: Dialled,
    entry: EntryMode,
    authority: &mut Authority,
) -> anyhow::Result<(MaybeTlsStream, Result<MaybeTlsStream, ConnectError>)> {
    let hello = with_client_timeout(ClientHello::peek(&mut client)).await??;
    // A client that follows an edited response names the proxy, and not the node.
    if entry != EntryMode::Followed
        && let Some(host) = &hello.host
    {
        authority.host.clone_from(host);
    }

    let own_address = connection.local_addr.ip().to_string();
    let names_without_sni: &[&str] = match entry {
        EntryMode::Requested => &[&target.host],
        EntryMode::Routed => &[&target.host, &own_address],
        EntryMode::Followed => &[&own_address],
    };
    let certificates = &connection.state.certificates;
    let server_uses_tls = entry == EntryMode::Requested || target.scheme == Scheme::Https;
    let tls_name = if server_uses_tls { Some(authority.host.as_str()) } else { None };

    let has_map_path = !connection.state.dialer.path_prefix(target).is_empty();
    if let Some(offer) = alpn::http1_offer(&hello, has_map_path) {
        // The server has no choice to make, so the client need not wait for it.
        let client = with_client_timeout(hello.accept_as_any(client, names_without_sni, certificates)).await??;
        return Ok((client, upstream_handshake(connection, target, dialled, tls_name, offer).await));
    }

    let server = if has_map_path {
        Err(alpn::map_path_error())
    } else {
        upstream_handshake(connection, target, dialled, tls_name, hello.protocols.clone()).await
    };
    let protocol = alpn::protocol_for_client(&hello, server.as_ref().ok(), connection.state.upstreams_speak_http2);
    let hello = hello.choosing(protocol);
    Ok((with_client_timeout(hello.accept_as_any(client, names_without_sni, certificates)).await??, server))
}

/// Does any handshake with the upstream for a client that speaks no TLS, and has sent `start` so far.
async fn handshake_for_plain_client(
    connection: &Connection,
    start: &[u8],
    target: &Target,
    dialled: Dialled,
    tls_name: Option<&str>,
) -> Result<MaybeTlsStream, ConnectError> {
    if !start.starts_with(http2::PREFACE) {
        return upstream_handshake(connection, target, dialled, tls_name, vec![HTTP1_ALPN.to_vec()]).await;
    }
    if !connection.state.dialer.path_prefix(target).is_empty() {
        return Err(alpn::map_path_error());
    }
    let server = upstream_handshake(connection, target, dialled, tls_name, vec![http2::ALPN.to_vec()]).await?;
    if server.is_tls() && server.alpn_protocol().is_none() {
        return Err(FailedParty::Upstream.error("the client speaks HTTP/2, and the upstream does not offer it"));
    }
    Ok(server)
}

/// Starts TLS with the upstream under `tls_name`. With no name, the connection stays plain. A map's URL overrules that.
async fn upstream_handshake(
    connection: &Connection,
    target: &Target,
    dialled: Dialled,
    tls_name: Option<&str>,
    protocols: Vec<Vec<u8>>,
) -> Result<MaybeTlsStream, ConnectError> {
    let dialer = &connection.state.dialer;
    let tls_name = match dialer.find_map(target) {
        Some(map) if map.target.scheme == Scheme::Https => Some(map.target.host.as_str()),
        Some(_) => None,
        None => tls_name,
    };
    match tls_name {
        Some(name) => dialer.start_tls(dialled?, target, name, protocols).await,
        None => dialled.map(MaybeTlsStream::Plain),
    }
}

/// Returns whether the client's first bytes are TLS. Returns `false` as soon as `server` speaks first, unless it speaks
/// HTTP/2, whose clients do not wait for that.
async fn client_starts_tls(client: &mut PeekableSocket, server: Option<&mut PeekableSocket>) -> bool {
    let server_speaks = async {
        let Some(server) = server else { return std::future::pending().await };
        if server.peeked().is_empty() {
            let _ = server.peek_more().await;
        }
        if http2::starts_with_settings(server.peeked()) {
            tokio::time::sleep(HTTP2_CLIENT_WAIT).await;
        }
    };
    tokio::select! {
        biased;
        is_tls = client.peek_until(|start| ClientHello::starts_stream(start)) => is_tls.unwrap_or(false),
        () = server_speaks => false,
    }
}

/// Logs that a connection is recorded, and remembers its upstream for reconnecting and for sending a request again.
fn note_interception(
    connection: &Connection,
    target: &Target,
    client: &MaybeTlsStream,
    server: &MaybeTlsStream,
    origin: &Origin,
) {
    log::info!(
        "recording a connection",
        conn = connection.number,
        client_tls = client.tls_version(),
        upstream_tls = server.tls_version(),
    );
    let dialer = &connection.state.dialer;
    let server_name = dialer.find_map(target).map_or(&origin.authority.host, |map| &map.target.host);
    let upstream = ConnectedUpstream {
        target: target.clone(),
        address: if dialer.is_proxied(target) { None } else { server.peer_addr().ok() },
        tls_name: if server.is_tls() { Some(server_name.clone()) } else { None },
        protocol: server.alpn_protocol().map(<[u8]>::to_vec),
        origin: origin.clone(),
    };
    connection.state.upstreams.lock().insert(connection.number, upstream);
}

fn record_unread_tunnel(connection: &Connection, target: &Target) {
    log::info!("passing a connection through unread", conn = connection.number);
    let note = format!("traffic to {target} passed through unread; --intercept {} records it", target.host);
    connection.record_note(&target.host, "tunnel", note);
}
