//! Finds out why a port cannot be listened on, and which command frees it or shows more.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener},
};

use super::CommandLine;
use crate::{net::PortOwner, os_user};

/// The Windows kernel's process id. It listens on behalf of IIS and other users of Windows's own HTTP server.
const WINDOWS_KERNEL_PID: u32 = 4;

/// Why a capture could not listen on an address.
pub(super) struct PortProblem {
    pub(super) message: String,
    /// A command that frees the port, or shows more about it.
    pub(super) cure: CommandLine,
    /// Whether shadowtap holds the port. It is then most likely the very capture that the user asks about.
    pub(super) is_shadowtap: bool,
    pub(super) needs_root: bool,
}

/// Tries to listen on `address`. Returns `None` if that works.
pub(super) fn find_problem(address: SocketAddr) -> Option<PortProblem> {
    let error = os_user::as_administrator(|| TcpListener::bind(address)).err()?;
    let owner = PortOwner::conflicting_with(address);
    let is_shadowtap = owner.as_ref().is_some_and(|owner| owner.name.trim_end_matches(".exe") == "shadowtap");
    let needs_root = owner.is_none() && is_root_only(&error);

    let (cause, cure) = match &owner {
        Some(owner) => explain_owner(owner),
        None => explain_error(&error, address),
    };
    Some(PortProblem { message: format!("cannot listen on {address}: {cause}"), cure, is_shadowtap, needs_root })
}

fn is_root_only(error: &io::Error) -> bool {
    cfg!(target_os = "linux") && error.kind() == ErrorKind::PermissionDenied
}

/// The cause, and the command to suggest, for a port that another process holds.
fn explain_owner(owner: &PortOwner) -> (String, CommandLine) {
    if cfg!(windows) && owner.pid == WINDOWS_KERNEL_PID {
        let cure = CommandLine::new("netsh http show servicestate");
        return ("Windows's HTTP service holds it for another program".into(), cure);
    }
    let mut cause = format!("{owner} holds it");
    if owner.address.ip().is_unspecified() {
        cause += " at all addresses. If that is the game's server, docs/setup.md says how to run beside it";
    }
    (cause, CommandLine::new("kill").arg(owner.pid.to_string()))
}

/// The cause, and the command to suggest, for a port that no visible process holds.
fn explain_error(error: &io::Error, address: SocketAddr) -> (String, CommandLine) {
    if is_root_only(error) {
        let sysctl = format!("sysctl net.ipv4.ip_unprivileged_port_start={}", address.port());
        return ("only root may use this port".into(), CommandLine::new(&sysctl).elevated());
    }
    match error.kind() {
        ErrorKind::PermissionDenied if cfg!(windows) => {
            ("Windows has reserved it".into(), CommandLine::new("netsh int ipv4 show excludedportrange protocol=tcp"))
        }
        ErrorKind::AddrNotAvailable => (
            "this machine has no such address; give one of those that it has".into(),
            CommandLine::for_this_os("ipconfig", "ifconfig", "ip -brief address"),
        ),
        ErrorKind::AddrInUse => {
            ("a program that this user cannot see holds it".into(), list_listeners_command().elevated())
        }
        _ => (error.to_string(), list_listeners_command()),
    }
}

/// The command that lists the listening sockets and their processes.
pub(super) fn list_listeners_command() -> CommandLine {
    CommandLine::for_this_os("netstat -ano", "lsof -nP -iTCP -sTCP:LISTEN", "ss -ltnp")
}
