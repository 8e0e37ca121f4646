//! Parses listening addresses, binds them, and accepts connections.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use super::{peekable_socket::PeekableSocket, port_owner::PortOwner};
use crate::os_user;

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const LISTEN_BACKLOG: i32 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Parses an address such as `127.0.0.1:8080`, `[::1]:443` or `localhost:8080`. A port alone is on IPv4 loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().to_ascii_lowercase();
    if let Ok(port) = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    text.parse().map_err(|_| format!("{text:?} is not an address such as 127.0.0.1:8080 or [::1]:443"))
}

/// Listens on `address`. The error says what the user can do about it. Must be called within a Tokio runtime.
pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    open_listener(address).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse => {
                // The owner is looked up only here, because that scans every process's sockets.
                let owner = PortOwner::conflicting_with(address);
                let owner = owner.map_or("another program".into(), |owner| owner.to_string());
                &format!("; {owner} holds it: stop that, or choose another port")
            }
            other => bind_advice(other),
        };
        anyhow!("cannot listen on {address}: {error}{advice}")
    })
}

fn open_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows, SO_REUSEADDR would let two programs share the port.
    socket.set_reuse_address(cfg!(unix))?;
    bind_with_needed_rights(&socket, address)?;
    socket.listen(LISTEN_BACKLOG)?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket.into())
}

/// Binds a UDP socket to `address`. The error says what the user can do about it.
pub fn bind_udp(address: SocketAddr) -> Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    bind_with_needed_rights(&socket, address).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse if address.ip().is_unspecified() => {
                "; another program has that port, perhaps on one address only: give this machine's own address"
            }
            ErrorKind::AddrInUse => "; another program has that port, such as a DNS cache or Windows's mobile hotspot",
            other => bind_advice(other),
        };
        anyhow!("cannot listen on UDP {address}: {error}{advice}")
    })?;
    Ok(socket.into())
}

fn bind_with_needed_rights(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    if (1..FIRST_UNPRIVILEGED_PORT).contains(&address.port()) {
        return os_user::as_administrator(|| socket.bind(&address.into()));
    }
    socket.bind(&address.into())
}

fn bind_advice(error: ErrorKind) -> &'static str {
    match error {
        ErrorKind::PermissionDenied => "; the port is reserved or in use, or needs an administrator",
        ErrorKind::AddrNotAvailable => "; this machine has no such address",
        _ => "",
    }
}

/// Waits for the next connection. After an error, such as running out of file descriptors, it pauses and tries again.
pub async fn accept(listener: &TcpListener) -> PeekableSocket {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return PeekableSocket::new(stream),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}
