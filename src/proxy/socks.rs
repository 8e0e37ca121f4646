//! The server's side of a SOCKS5 handshake.

use std::net::IpAddr;

use tokio::io::AsyncWriteExt;

use super::failure::{Failure, Side};
use crate::{model::Authority, net::Socket};

pub(super) const VERSION: u8 = 5;

pub(super) const GRANTED: [u8; 10] = reply(0);

const fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0]
}

pub(super) fn refusal(failure: &Failure) -> [u8; 10] {
    reply(if failure.side == Side::Proxy { 2 } else { 5 })
}

/// Where the client wants to go. The caller sends the last reply.
pub(super) async fn request(client: &mut Socket) -> anyhow::Result<Authority> {
    let methods = client.look_until(|bytes| Some(bytes.get(2..2 + usize::from(*bytes.get(1)?))?.to_vec())).await?;
    client.skip(2 + methods.len());
    if !methods.contains(&0) {
        client.write_all(&[VERSION, 0xff]).await?;
        anyhow::bail!("the SOCKS5 client insists on logging in; give it no user name or password");
    }
    client.write_all(&[VERSION, 0]).await?;

    let whole = |bytes: &bytes::Bytes| {
        let address = match bytes.get(3)? {
            1 => 4,
            4 => 16,
            _ => 1 + usize::from(*bytes.get(4)?),
        };
        Some(bytes.get(..4 + address + 2)?.to_vec())
    };
    let request = client.look_until(whole).await?;
    client.skip(request.len());
    let host = match &request[..request.len() - 2] {
        [VERSION, 1, _, 1, ip @ ..] => IpAddr::from(<[u8; 4]>::try_from(ip)?).to_string(),
        [VERSION, 1, _, 4, ip @ ..] => IpAddr::from(<[u8; 16]>::try_from(ip)?).to_string(),
        [VERSION, 1, _, 3, _, name @ ..] => String::from_utf8_lossy(name).into_owned(),
        _ => {
            client.write_all(&reply(7)).await?;
            anyhow::bail!("the SOCKS5 client asked for something other than a TCP connection");
        }
    };
    let port = request.last_chunk().map(|port| u16::from_be_bytes(*port));
    Ok(Authority { port, ..host.parse().map_err(anyhow::Error::msg)? })
}
