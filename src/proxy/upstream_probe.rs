//! Tests whether the proxy could connect to an upstream, without sending it a request.

use std::net::SocketAddr;

use rustls::pki_types::ServerName;

use super::{
    settings::ProxySettings,
    target::{Scheme, Target},
    upstream::{self, LoopbackAccess, UpstreamDialer},
};
use crate::{
    net::{self, ServerHandshakeError},
    wire::http2,
};

/// The stage at which connecting to an upstream failed, with a message for the user.
pub enum ProbeError {
    /// No TCP connection could be made.
    Connection(String),
    /// The upstream accepts connections, but does not speak TLS.
    NotTls(String),
    /// The TLS handshake failed for a reason other than the certificate.
    Handshake(String),
    /// The upstream's certificate was rejected, or the trusted ones could not be loaded.
    Certificate(String),
}

/// Connects to `target` as the proxy would. An HTTPS upstream's certificate must be valid for one of `names`.
///
/// If every name fails, the error is that of the first name that the certificate is for, or else of the first name.
pub fn probe(
    settings: &ProxySettings,
    listeners: &[SocketAddr],
    target: &Target,
    names: &[String],
) -> Result<(), ProbeError> {
    let dialer = UpstreamDialer::new(settings).map_err(|error| ProbeError::Certificate(format!("{error:#}")))?;
    let runtime = net::build_runtime().map_err(|error| ProbeError::Connection(error.to_string()))?;
    runtime.block_on(async {
        let mut failures = Vec::new();
        for name in names {
            let socket = dialer.dial(target, LoopbackAccess::Allowed, listeners).await;
            let socket = socket.map_err(|error| ProbeError::Connection(error.message))?;
            if target.scheme != Scheme::Https {
                break;
            }
            let server_name = ServerName::try_from(name.clone())
                .map_err(|error| ProbeError::Handshake(format!("{name}: {error}")))?;
            let protocols = vec![http2::ALPN.to_vec(), upstream::HTTP1_ALPN.to_vec()];
            let Err(error) = dialer.handshake(socket, target, server_name, protocols).await else { return Ok(()) };
            failures.push((error, name));
        }

        let is_wrong_name = |error: &ServerHandshakeError| matches!(error, ServerHandshakeError::WrongName { .. });
        match failures.iter().min_by_key(|(error, _)| is_wrong_name(error)) {
            Some((error, name)) => Err(ProbeError::in_handshake(error, name)),
            None => Ok(()),
        }
    })
}

/// Opens a TCP connection to the proxy of `--upstream-proxy`, and asks it for nothing. The error is for the user.
pub fn probe_upstream_proxy(settings: &ProxySettings, listeners: &[SocketAddr]) -> anyhow::Result<()> {
    let dialer = UpstreamDialer::new(settings)?;
    if let Some(proxy) = &settings.upstream_proxy {
        let connected = net::build_runtime()?.block_on(dialer.connect_to_proxy(proxy, listeners));
        connected.map_err(|error| anyhow::Error::msg(error.message))?;
    }
    Ok(())
}

impl ProbeError {
    fn in_handshake(error: &ServerHandshakeError, host: &str) -> Self {
        let message = upstream::describe_handshake_error(error, host);
        match error {
            ServerHandshakeError::Untrusted(_)
            | ServerHandshakeError::WrongName { .. }
            | ServerHandshakeError::Expired(_) => Self::Certificate(message),
            ServerHandshakeError::NotTls | ServerHandshakeError::TimedOut => Self::NotTls(message),
            _ => Self::Handshake(message),
        }
    }
}
