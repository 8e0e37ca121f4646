//! The proxy's side of a SOCKS5 handshake (RFC 1928).

use anyhow::{Result, bail};
use tokio::io::AsyncWriteExt;

use super::connect_error::{ConnectError, FailedParty};
use crate::{
    model::Authority,
    net::PeekableSocket,
    wire::socks::{self, ADDRESS_IPV4, NO_AUTHENTICATION, VERSION},
};

const NO_ACCEPTABLE_METHOD: u8 = 0xff;

/// The reply that tells a client that its server is connected.
pub(super) const SUCCESS_REPLY: [u8; 10] = encode_reply(ReplyCode::Succeeded);

enum ReplyCode {
    Succeeded = 0,
    NotAllowed = 2,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
}

/// Encodes a reply whose bound address is 0.0.0.0:0.
const fn encode_reply(code: ReplyCode) -> [u8; 10] {
    [VERSION, code as u8, 0, ADDRESS_IPV4, 0, 0, 0, 0, 0, 0]
}

/// Returns the reply that tells a client that its server could not be connected.
pub(super) fn failure_reply(error: &ConnectError) -> [u8; 10] {
    encode_reply(if error.party == FailedParty::Proxy { ReplyCode::NotAllowed } else { ReplyCode::ConnectionRefused })
}

/// Answers a client's greeting, reads its request, and returns the server that it wants. The caller sends the reply.
pub(super) async fn read_target(client: &mut PeekableSocket) -> Result<Authority> {
    let greeting = client.peek_until(|bytes| socks::parse_greeting(bytes)).await?;
    client.consume(greeting.length);
    if !greeting.allows_no_authentication {
        client.write_all(&[VERSION, NO_ACCEPTABLE_METHOD]).await?;
        bail!("the SOCKS5 client insists on logging in; give it no user name or password");
    }
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let request = client.peek_until(|bytes| socks::parse_request(bytes)).await?;
    client.consume(request.length);
    let Some(target) = request.target else {
        client.write_all(&encode_reply(ReplyCode::CommandNotSupported)).await?;
        bail!("the SOCKS5 client asked for something other than a TCP connection to a host");
    };
    Ok(target)
}
