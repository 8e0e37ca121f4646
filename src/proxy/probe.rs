//! Trying an upstream as the proxy would, without sending it a request.

use std::net::SocketAddr;

use rustls::pki_types::ServerName;

use super::{
    Scheme, Settings, Target,
    upstream::{self, Reach, Upstreams},
};
use crate::net::{self, ServerHandshakeError};

/// How far it got, and why no further.
pub enum Unreached {
    Connection(String),
    /// It answers, but not with TLS.
    NotTls(String),
    Handshake(String),
    Certificate(String),
}

/// An HTTPS upstream's certificate must be good for one of `names`. A failure is that of the first name that it
/// is for, or else of the first name.
pub fn probe(
    settings: &Settings,
    listeners: &[SocketAddr],
    target: &Target,
    names: &[String],
) -> Result<(), Unreached> {
    let upstreams = Upstreams::new(settings).map_err(|error| Unreached::Certificate(format!("{error:#}")))?;
    net::runtime().map_err(|error| Unreached::Connection(error.to_string()))?.block_on(async {
        let mut failures = Vec::new();
        for name in names {
            let socket = upstreams.dial(target, Reach::Anywhere, listeners).await;
            let socket = socket.map_err(|failure| Unreached::Connection(failure.why))?;
            if target.scheme != Scheme::Https {
                break;
            }
            let server =
                ServerName::try_from(name.clone()).map_err(|error| Unreached::Handshake(format!("{name}: {error}")))?;
            let Err(error) = upstreams.handshake(socket, server).await else { return Ok(()) };
            failures.push((error, name));
        }
        let is_wrong_name = |error: &ServerHandshakeError| matches!(error, ServerHandshakeError::WrongName { .. });
        match failures.iter().min_by_key(|(error, _)| is_wrong_name(error)) {
            Some((error, name)) => Err(Unreached::in_handshake(error, name)),
            None => Ok(()),
        }
    })
}

impl Unreached {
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
