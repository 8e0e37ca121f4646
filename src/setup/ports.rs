//! Whether a port can be had, and who holds it.

use std::{
    fmt,
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
};

use listeners::{Protocol, SocketState};

use super::CommandLine;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holder {
    pub(super) address: SocketAddr,
    name: String,
    pid: u32,
}

impl fmt::Display for Holder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (process {})", self.name, self.pid)
    }
}

/// Those that the system lets this user see, at any address.
pub(super) fn holders(port: u16) -> Vec<Holder> {
    let sockets = listeners::get_all().unwrap_or_default().into_iter();
    let mut holders: Vec<Holder> = sockets
        .filter(|one| one.protocol == Protocol::TCP && one.state == SocketState::Listen && one.socket.port() == port)
        .map(|one| Holder { address: one.socket, name: one.process.name, pid: one.process.pid })
        .collect();
    holders.sort();
    holders
}

pub(super) struct Obstacle {
    pub(super) why: String,
    pub(super) cure: CommandLine,
    /// Most likely the very capture that the user asks about.
    pub(super) is_shadowtap: bool,
}

/// What would keep a capture from listening there.
pub(super) fn obstacle(address: SocketAddr) -> Option<Obstacle> {
    /// The process that listens on behalf of IIS and other users of Windows's own HTTP server.
    const WINDOWS_KERNEL: u32 = 4;
    let error = TcpListener::bind(address).err()?;
    let is_in_the_way = |holder: &Holder| {
        holder.address.ip() == address.ip() || holder.address.ip().is_unspecified() || address.ip().is_unspecified()
    };
    let holder = holders(address.port()).into_iter().find(is_in_the_way);
    let is_shadowtap = holder.as_ref().is_some_and(|holder| holder.name.trim_end_matches(".exe") == "shadowtap");
    let (why, cure) = match (holder, error.kind()) {
        (Some(holder), _) if cfg!(windows) && holder.pid == WINDOWS_KERNEL => (
            "Windows's HTTP service holds it for another program".into(),
            CommandLine::new("netsh http show servicestate"),
        ),
        (Some(holder), _) => {
            let recipe = " at all addresses. If that is the game's server, docs/setup.md says how to run beside it";
            let recipe = if holder.address.ip().is_unspecified() { recipe } else { "" };
            (format!("{holder} holds it{recipe}"), CommandLine::new("kill").arg(holder.pid.to_string()))
        }
        (None, ErrorKind::PermissionDenied) if cfg!(windows) => {
            ("Windows has reserved it".into(), CommandLine::new("netsh int ipv4 show excludedportrange protocol=tcp"))
        }
        (None, ErrorKind::PermissionDenied) if cfg!(target_os = "linux") => {
            let cure = format!("sysctl net.ipv4.ip_unprivileged_port_start={}", address.port());
            ("only root may use this port".into(), CommandLine::new(&cure).elevated())
        }
        (None, ErrorKind::AddrInUse) => {
            let list = if cfg!(windows) { "netstat -ano".into() } else { format!("lsof -nP -iTCP:{}", address.port()) };
            ("a program that this user cannot see holds it".into(), CommandLine::new(&list).elevated())
        }
        (None, _) => (error.to_string(), CommandLine::new("shadowtap capture --listen 127.0.0.1:8080")),
    };
    Some(Obstacle { why: format!("cannot listen on {address}: {why}"), cure, is_shadowtap })
}
