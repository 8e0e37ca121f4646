//! The machine around the proxy: its hosts file, trust store and ports, and what is wrong with them.

mod doctor;
mod hosts;
mod hosts_text;
mod hosts_watch;
mod ports;
mod redirect;
mod shell;
mod system_roots;
mod trust;

pub use doctor::{Check, Doctor, State};
pub use hosts::{Hosts, Lease};
pub use hosts_watch::{HostsEvent, HostsWatcher};
pub use redirect::Redirect;
pub use shell::{CommandLine, Flags};
pub use trust::{Step, TrustStore};
