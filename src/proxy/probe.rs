//! Trying an upstream as the proxy would, without sending it a request.

use std::net::SocketAddr;

use super::{
    Scheme, Settings, Target,
    upstream::{Reach, Upstreams},
};
use crate::net;

/// How far it got, and why no further.
pub enum Unreached {
    Connection(String),
    Tls(String),
}

/// An HTTPS upstream's certificate must be good for one of `names`. A failure is that of the first.
pub fn probe(
    settings: &Settings,
    listeners: &[SocketAddr],
    target: &Target,
    names: &[String],
) -> Result<(), Unreached> {
    let upstreams = Upstreams::new(settings).map_err(|error| Unreached::Tls(format!("{error:#}")))?;
    net::runtime().map_err(|error| Unreached::Connection(error.to_string()))?.block_on(async {
        let mut first_failure = None;
        for name in names {
            let socket = upstreams.dial(target, Reach::Anywhere, listeners).await;
            let socket = socket.map_err(|failure| Unreached::Connection(failure.why))?;
            if target.scheme != Scheme::Https {
                break;
            }
            let Err(failure) = upstreams.secure(socket, name).await else { return Ok(()) };
            first_failure.get_or_insert(Unreached::Tls(failure.why));
        }
        first_failure.map_or(Ok(()), Err)
    })
}
