//! What would keep a capture from working, and the command that cures it.

mod authority;
mod network;
mod storage;
mod upstream;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{CommandLine, Flags, Redirect, TrustStore};
use crate::{files, model::HostPattern, proxy::Settings};

/// The capture that is meant to run, and where.
pub struct Doctor {
    pub settings: Settings,
    /// Those that the CA must cover.
    pub hosts: Vec<HostPattern>,
    pub redirect: Redirect,
    pub redirects: bool,
    pub certs: PathBuf,
    pub store: PathBuf,
    pub trust_store: TrustStore,
    /// `shadowtap` and the flags that name these folders, to start a cure with.
    pub program: CommandLine,
    /// As the user gave them, for a cure that is the same capture with a change.
    pub capture: Flags,
    /// Whether to mend what is shadowtap's own and needs no decision.
    pub fixes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Fixed,
    /// It depends on what the user means to do.
    Note,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub subject: &'static str,
    pub state: State,
    pub message: String,
    pub cure: Option<String>,
}

impl Check {
    fn new(subject: &'static str, state: State, message: impl std::fmt::Display) -> Self {
        Self { subject, state, message: format!("{message:#}"), cure: None }
    }

    fn failed(subject: &'static str, message: impl std::fmt::Display, cure: impl ToString) -> Self {
        Self::new(subject, State::Failed, message).cured_by(cure)
    }

    fn cured_by(self, cure: impl ToString) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }
}

impl Doctor {
    /// Each is made when it is asked for, since the last ones may take seconds.
    pub fn checks(&self) -> impl Iterator<Item = Check> {
        let parts = [Self::authority, Self::hosts_file, Self::ports, Self::upstreams, Self::storage];
        parts.into_iter().flat_map(|part| part(self))
    }

    fn shadowtap(&self, words: &str) -> CommandLine {
        self.program.clone().words(words)
    }

    /// Whether the game may be on this machine, and not on a phone.
    fn is_for_this_machine(&self) -> bool {
        super::redirect::listeners(&self.settings).any(|own| own.ip().is_loopback() || own.ip().is_unspecified())
    }

    /// Nothing, if only its owner can read it.
    fn privacy(&self, subject: &'static str, path: &Path) -> Option<Check> {
        files::is_shared(path).ok().filter(|&is_shared| is_shared)?;
        let (shown, cure) = (path.display(), self.shadowtap("doctor --fix"));
        Some(match self.fixes.then(|| files::restrict(path)) {
            None => Check::failed(subject, format!("other users can read {shown}"), cure),
            Some(Ok(())) => Check::new(subject, State::Fixed, format!("only you can read {shown} now")),
            Some(Err(error)) => {
                Check::failed(subject, format!("cannot make {shown} private: {error}"), cure.elevated())
            }
        })
    }
}
