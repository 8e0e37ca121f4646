//! Whether a port can be had, and how to get it.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
};

use super::CommandLine;
use crate::{net::PortOwner, os_user};

pub(super) struct PortProblem {
    pub(super) why: String,
    pub(super) cure: CommandLine,
    /// Most likely the very capture that the user asks about.
    pub(super) is_shadowtap: bool,
    pub(super) needs_root: bool,
}

/// What would keep a capture from listening there.
pub(super) fn find_problem(address: SocketAddr) -> Option<PortProblem> {
    /// The process that listens on behalf of IIS and other users of Windows's own HTTP server.
    const WINDOWS_KERNEL: u32 = 4;
    let error = os_user::as_administrator(|| TcpListener::bind(address)).err()?;
    let holder = PortOwner::conflicting_with(address);
    let is_shadowtap = holder.as_ref().is_some_and(|holder| holder.name.trim_end_matches(".exe") == "shadowtap");
    let needs_root = cfg!(target_os = "linux") && holder.is_none() && error.kind() == ErrorKind::PermissionDenied;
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
        (None, _) if needs_root => {
            let cure = format!("sysctl net.ipv4.ip_unprivileged_port_start={}", address.port());
            ("only root may use this port".into(), CommandLine::new(&cure).elevated())
        }
        (None, ErrorKind::AddrNotAvailable) => (
            "this machine has no such address; give one of those that it has".into(),
            CommandLine::for_this_os("ipconfig", "ifconfig", "ip -brief address"),
        ),
        (None, ErrorKind::AddrInUse) => {
            ("a program that this user cannot see holds it".into(), list_listeners_command().elevated())
        }
        (None, _) => (error.to_string(), list_listeners_command()),
    };
    Some(PortProblem { why: format!("cannot listen on {address}: {why}"), cure, is_shadowtap, needs_root })
}

/// The command that lists who listens where.
pub(super) fn list_listeners_command() -> CommandLine {
    CommandLine::for_this_os("netstat -ano", "lsof -nP -iTCP -sTCP:LISTEN", "ss -ltnp")
}
