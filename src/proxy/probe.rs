//! Trying an upstream as the proxy would, without sending it a request.

use std::net::SocketAddr;

use rustls::pki_types::ServerName;

use super::{
    Scheme, Settings, Target,
    upstream::{self, Reach, Upstreams},
};
use crate::net;

/// How far it got, and why no further.
pub enum Unreached {
    Connection(String),
    Handshake(String),
    Certificate(String),
}

/// An HTTPS upstream's certificate must be good for one of `names`. A failure is that of the first.
pub fn probe(
    settings: &Settings,
    listeners: &[SocketAddr],
    target: &Target,
    names: &[String],
) -> Result<(), Unreached> {
    let upstreams = Upstreams::new(settings).map_err(|error| Unreached::Certificate(format!("{error:#}")))?;
    net::runtime().map_err(|error| Unreached::Connection(error.to_string()))?.block_on(async {
        let mut first_failure = None;
        for name in names {
            let socket = upstreams.dial(target, Reach::Anywhere, listeners).await;
            let socket = socket.map_err(|failure| Unreached::Connection(failure.why))?;
            if target.scheme != Scheme::Https {
                break;
            }
            let server =
                ServerName::try_from(name.clone()).map_err(|error| Unreached::Handshake(format!("{name}: {error}")))?;
            let Err(error) = upstreams.handshake(socket, server).await else { return Ok(()) };
            let why = upstream::explain(&error, name);
            first_failure.get_or_insert(match error.downcast() {
                Ok(rustls::Error::InvalidCertificate(_)) => Unreached::Certificate(why),
                _ => Unreached::Handshake(why),
            });
        }
        first_failure.map_or(Ok(()), Err)
    })
}
