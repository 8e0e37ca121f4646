//! Decides what the server is offered by ALPN, and which protocol the client is given.

use super::{
    connect_error::{ConnectError, FailedParty},
    upstream::HTTP1_ALPN,
};
use crate::{
    net::{ClientHello, MaybeTlsStream},
    wire::http2,
};

const HTTP1_0_ALPN: &[u8] = b"http/1.0";

/// Returns what to offer the server if the connection is certain to be HTTP/1, or `None` if the server must choose.
/// A map's path can be put into HTTP/1 requests only.
pub(super) fn http1_offer(hello: &ClientHello, has_map_path: bool) -> Option<Vec<Vec<u8>>> {
    let mut offer = hello.protocols.clone();
    offer.retain(|protocol| [HTTP1_ALPN, HTTP1_0_ALPN].contains(&protocol.as_slice()));
    let is_certain = offer.len() == hello.protocols.len() || (has_map_path && !offer.is_empty());
    if is_certain { Some(offer) } else { None }
}

/// Returns the protocol to give the client: the server's choice, if the server speaks TLS.
///
/// For any other server it is HTTP/1, unless that server is known to speak HTTP/2 or has opened with it, or the client
/// offers nothing else.
pub(super) fn protocol_for_client<'a>(
    hello: &ClientHello,
    server: Option<&'a MaybeTlsStream>,
    is_known_to_speak_http2: bool,
) -> Option<&'a [u8]> {
    let preferred = match server {
        Some(server @ MaybeTlsStream::Tls(_)) => return server.alpn_protocol(),
        Some(MaybeTlsStream::Plain(server))
            if is_known_to_speak_http2 || http2::starts_with_settings(server.peeked()) =>
        {
            [http2::ALPN, HTTP1_ALPN, HTTP1_0_ALPN]
        }
        _ => [HTTP1_ALPN, HTTP1_0_ALPN, http2::ALPN],
    };
    preferred.into_iter().find(|protocol| hello.offers(protocol))
}

/// Returns the error for a client that speaks no HTTP/1 to a host whose map has a path.
pub(super) fn map_path_error() -> ConnectError {
    FailedParty::Proxy
        .error("a --map URL with a path works only for HTTP/1, which this client does not speak. Leave the path out")
}
