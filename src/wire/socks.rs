//! What a SOCKS5 client sends. Each reader gives `None` until its whole message is there, and then its length too.

use std::net::IpAddr;

use crate::model::Authority;

pub const VERSION: u8 = 5;

/// Whether the client can do without logging in.
pub fn parse_greeting(bytes: &[u8]) -> Option<(usize, bool)> {
    let methods = bytes.get(2..2 + usize::from(*bytes.get(1)?))?;
    Some((2 + methods.len(), methods.contains(&0)))
}

/// Where the client wants to go, if what it asks for is a TCP connection to a host.
pub fn parse_request(bytes: &[u8]) -> Option<(usize, Option<Authority>)> {
    let address = match bytes.get(3)? {
        1 => 4,
        4 => 16,
        _ => 1 + usize::from(*bytes.get(4)?),
    };
    let (request, port) = bytes.get(..4 + address + 2)?.split_last_chunk()?;
    let host = match request {
        [VERSION, 1, _, 1, ip @ ..] => IpAddr::from(*ip.first_chunk::<4>()?).to_string(),
        [VERSION, 1, _, 4, ip @ ..] => IpAddr::from(*ip.first_chunk::<16>()?).to_string(),
        [VERSION, 1, _, 3, _, name @ ..] => String::from_utf8_lossy(name).into_owned(),
        _ => String::new(),
    };
    let target = host.parse().ok().map(|host| Authority { port: Some(u16::from_be_bytes(*port)), ..host });
    Some((request.len() + 2, target))
}
