use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, anyhow};
use socket2::{Domain, Type};
use tokio::net::TcpListener;

use super::{PeekableSocket, PortOwner};
use crate::os_user;

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// `127.0.0.1:8080`, `[::1]:443`, `localhost:8080`, or a port on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().to_ascii_lowercase();
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| format!("{text:?} is not an address such as 127.0.0.1:8080 or [::1]:443"))
}

/// Must be called within a runtime.
pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bind = || -> io::Result<TcpListener> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows this would let two programs share the port.
        socket.set_reuse_address(cfg!(unix))?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        if (1..FIRST_UNPRIVILEGED_PORT).contains(&address.port()) {
            os_user::as_administrator(|| socket.bind(&address.into()))?;
        } else {
            socket.bind(&address.into())?;
        }
        socket.listen(4096)?;
        socket.set_nonblocking(true)?;
        TcpListener::from_std(socket.into())
    };
    bind().map_err(|error| {
        let holder = PortOwner::conflicting_with(address).map_or("another program".into(), |holder| holder.to_string());
        let cure = match error.kind() {
            ErrorKind::AddrInUse => &format!("; {holder} holds it: stop that, or choose another port"),
            ErrorKind::PermissionDenied => "; the port is reserved or in use, or needs an administrator",
            ErrorKind::AddrNotAvailable => "; this machine has no such address",
            _ => "",
        };
        anyhow!("cannot listen on {address}: {error}{cure}")
    })
}

/// The next connection. A failure to accept, such as running out of descriptors, is waited out.
pub async fn accept(listener: &TcpListener) -> PeekableSocket {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return PeekableSocket::new(stream),
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}
