//! Trying an upstream as the proxy would, without sending it a request.

use std::net::SocketAddr;

use rustls::pki_types::ServerName;

use super::{
    ProxySettings, Scheme, Target,
    upstream::{self, LoopbackAccess, UpstreamDialer},
};
use crate::net::{self, ServerHandshakeError};

/// How far it got, and why no further.
pub enum ProbeError {
    Connection(String),
    /// It answers, but not with TLS.
    NotTls(String),
    Handshake(String),
    Certificate(String),
}

/// An HTTPS upstream's certificate must be good for one of `names`. A failure is that of the first name that it
/// is for, or else of the first name.
pub fn probe(
    settings: &ProxySettings,
    listeners: &[SocketAddr],
    target: &Target,
    names: &[String],
) -> Result<(), ProbeError> {
    let upstreams = UpstreamDialer::new(settings).map_err(|error| ProbeError::Certificate(format!("{error:#}")))?;
    net::build_runtime().map_err(|error| ProbeError::Connection(error.to_string()))?.block_on(async {
        let mut failures = Vec::new();
        for name in names {
            let socket = upstreams.dial(target, LoopbackAccess::Allowed, listeners).await;
            let socket = socket.map_err(|failure| ProbeError::Connection(failure.message))?;
            if target.scheme != Scheme::Https {
                break;
            }
            let server = ServerName::try_from(name.clone())
                .map_err(|error| ProbeError::Handshake(format!("{name}: {error}")))?;
            let Err(error) = upstreams.handshake(socket, server).await else { return Ok(()) };
            failures.push((error, name));
        }
        let is_wrong_name = |error: &ServerHandshakeError| matches!(error, ServerHandshakeError::WrongName { .. });
        match failures.iter().min_by_key(|(error, _)| is_wrong_name(error)) {
            Some((error, name)) => Err(ProbeError::in_handshake(error, name)),
            None => Ok(()),
        }
    })
}

impl ProbeError {
    fn in_handshake(error: &ServerHandshakeError, host: &str) -> Self {
        let why = upstream::explain(error, host);
        match error {
            ServerHandshakeError::Untrusted(_)
            | ServerHandshakeError::WrongName { .. }
            | ServerHandshakeError::Expired(_) => Self::Certificate(why),
            ServerHandshakeError::NotTls | ServerHandshakeError::TimedOut => Self::NotTls(why),
            _ => Self::Handshake(why),
        }
    }
}
