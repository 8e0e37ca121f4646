//! Sets up the machine around the proxy (its hosts file, trust store and ports), and diagnoses that setup.

pub mod doctor;
mod external_command;
mod hosts_file;
mod hosts_text;
mod hosts_watcher;
mod port_conflicts;
mod redirect;
mod suggested_capture_commands;
mod system_roots;
mod trust_store;

pub use external_command::CommandLine;
pub use hosts_file::{HostsFile, HostsLease};
pub use hosts_watcher::{HostsEvent, HostsWatcher};
pub use redirect::{Redirect, listen_addresses};
pub use suggested_capture_commands::{CaptureFlags, Flag};
pub use trust_store::{TrustStep, TrustStore};
