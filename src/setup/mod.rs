//! Sets up the machine around the proxy (its hosts file, trust store and ports), and diagnoses that setup.

mod capture_flags;
mod command_line;
pub mod doctor;
mod hosts_file;
mod hosts_text;
mod hosts_watcher;
mod ports;
mod redirect;
mod system_roots;
mod trust_store;

pub use capture_flags::{CaptureFlags, Flag};
pub use command_line::CommandLine;
pub use hosts_file::{HostsFile, HostsLease};
pub use hosts_watcher::{HostsEvent, HostsWatcher};
pub use redirect::{Redirect, listen_addresses};
pub use trust_store::{TrustStep, TrustStore};
