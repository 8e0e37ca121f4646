//! The machine around the proxy: its hosts file, trust store and ports, and what is wrong with them.

mod doctor;
mod hosts;
mod hosts_text;
mod ports;
mod redirect;
mod shell;
mod trust;

pub use doctor::{Check, Doctor, State};
pub use hosts::{Hosts, Lease};
pub use redirect::Redirect;
pub use shell::{CommandLine, Flags};
pub use trust::{Step, TrustStore};
