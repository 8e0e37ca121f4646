//! The machine around the proxy: its hosts file, trust store and ports, and what is wrong with them.

mod command_line;
mod doctor;
mod hosts_file;
mod hosts_text;
mod hosts_watcher;
mod ports;
mod redirect;
mod system_roots;
mod trust_store;

pub use command_line::{CaptureFlags, CommandLine};
pub use doctor::{CheckState, Doctor, DoctorCheck};
pub use hosts_file::{HostsFile, HostsLease};
pub use hosts_watcher::{HostsEvent, HostsWatcher};
pub use redirect::Redirect;
pub use trust_store::{TrustStep, TrustStore};
