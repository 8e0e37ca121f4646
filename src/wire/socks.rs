//! Parses the two messages that a SOCKS5 client sends (RFC 1928): its greeting and its request.

use std::net::IpAddr;

use crate::model::Authority;

/// The first byte of every SOCKS5 message.
pub const VERSION: u8 = 5;

/// The authentication method that needs no user name or password.
pub const NO_AUTHENTICATION: u8 = 0;

/// The address type of an IPv4 address.
pub const ADDRESS_IPV4: u8 = 1;
const ADDRESS_DOMAIN: u8 = 3;
const ADDRESS_IPV6: u8 = 4;

const COMMAND_CONNECT: u8 = 1;

/// A SOCKS5 client's first message, which lists its authentication methods.
pub struct SocksGreeting {
    /// The message's length in bytes.
    pub length: usize,
    pub allows_no_authentication: bool,
}

/// A SOCKS5 client's second message, which says what it wants from the proxy.
pub struct SocksRequest {
    /// The message's length in bytes.
    pub length: usize,
    /// The server to connect to. `None` if the client asks for anything but a TCP connection to a valid host.
    pub target: Option<Authority>,
}

/// Parses the greeting that `bytes` starts with. Returns `None` until all of it has arrived.
pub fn parse_greeting(bytes: &[u8]) -> Option<SocksGreeting> {
    const HEADER_BYTES: usize = 2;

    let method_count = usize::from(*bytes.get(1)?);
    let length = HEADER_BYTES + method_count;
    let methods = bytes.get(HEADER_BYTES..length)?;
    Some(SocksGreeting { length, allows_no_authentication: methods.contains(&NO_AUTHENTICATION) })
}

/// Parses the request that `bytes` starts with. Returns `None` until all of it has arrived.
pub fn parse_request(bytes: &[u8]) -> Option<SocksRequest> {
    const HEADER_BYTES: usize = 4;
    const PORT_BYTES: usize = 2;

    let address_length = match *bytes.get(HEADER_BYTES - 1)? {
        ADDRESS_IPV4 => 4,
        ADDRESS_IPV6 => 16,
        // A domain name follows its one-byte length.
        _ => 1 + usize::from(*bytes.get(HEADER_BYTES)?),
    };
    let length = HEADER_BYTES + address_length + PORT_BYTES;
    let (request, port) = bytes.get(..length)?.split_last_chunk::<PORT_BYTES>()?;

    let host = match request {
        [VERSION, COMMAND_CONNECT, _, ADDRESS_IPV4, ip @ ..] => IpAddr::from(*ip.first_chunk::<4>()?).to_string(),
        [VERSION, COMMAND_CONNECT, _, ADDRESS_IPV6, ip @ ..] => IpAddr::from(*ip.first_chunk::<16>()?).to_string(),
        [VERSION, COMMAND_CONNECT, _, ADDRESS_DOMAIN, _, name @ ..] => String::from_utf8_lossy(name).into_owned(),
        _ => return Some(SocksRequest { length, target: None }),
    };
    let target = host.parse().ok().map(|host| Authority { port: Some(u16::from_be_bytes(*port)), ..host });
    Some(SocksRequest { length, target })
}
