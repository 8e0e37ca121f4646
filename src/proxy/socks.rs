//! The server's side of a SOCKS5 handshake.

use tokio::io::AsyncWriteExt;

use super::connect_error::{ConnectError, FailedParty};
use crate::{
    model::Authority,
    net::PeekableSocket,
    wire::socks::{self, VERSION},
};

pub(super) const GRANTED: [u8; 10] = reply(0);

const fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0]
}

pub(super) fn refusal(failure: &ConnectError) -> [u8; 10] {
    reply(if failure.party == FailedParty::Proxy { 2 } else { 5 })
}

/// Where the client wants to go. The caller sends the last reply.
pub(super) async fn request(client: &mut PeekableSocket) -> anyhow::Result<Authority> {
    let (length, needs_no_login) = client.peek_until(|bytes| socks::parse_greeting(bytes)).await?;
    client.consume(length);
    if !needs_no_login {
        client.write_all(&[VERSION, 0xff]).await?;
        anyhow::bail!("the SOCKS5 client insists on logging in; give it no user name or password");
    }
    client.write_all(&[VERSION, 0]).await?;

    let (length, target) = client.peek_until(|bytes| socks::parse_request(bytes)).await?;
    client.consume(length);
    let Some(target) = target else {
        client.write_all(&reply(7)).await?;
        anyhow::bail!("the SOCKS5 client asked for something other than a TCP connection to a host");
    };
    Ok(target)
}
