//! The settings of the replayed clients.

use std::{path::PathBuf, time::Duration};

use super::target::Target;
use crate::replay::Speed;

/// Which server the recorded clients talk to, how fast, and as whom.
pub struct ClientOptions {
    pub target: Target,
    /// Files of certificates to trust besides the system's.
    pub trusted: Vec<PathBuf>,
    /// How long a response, a push or an ack may take.
    pub timeout: Duration,
    pub speed: Speed,
    /// Whether to register each player first.
    pub signup: bool,
    /// Fields to send in place of the recorded ones. A repeated field's values go to the players in turn.
    pub set: Vec<(String, String)>,
}
