//! What would keep a capture from working, and the command that cures it.

mod certificate;
mod network;
mod storage;
mod upstream;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{CaptureFlags, CommandLine, Redirect, TrustStore};
use crate::{files, model::HostPattern, proxy::ProxySettings};

/// The capture that is meant to run, and where.
pub struct Doctor {
    pub settings: ProxySettings,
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
    pub capture: CaptureFlags,
    /// Whether to mend what is shadowtap's own and needs no decision.
    pub fixes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Ok,
    Fixed,
    /// It depends on what the user means to do.
    Note,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    #[serde(rename = "check")]
    pub subject: &'static str,
    pub state: CheckState,
    pub message: String,
    pub cure: Option<String>,
}

impl DoctorCheck {
    fn new(subject: &'static str, state: CheckState, message: impl std::fmt::Display) -> Self {
        Self { subject, state, message: format!("{message:#}"), cure: None }
    }

    fn failed(subject: &'static str, message: impl std::fmt::Display, cure: impl ToString) -> Self {
        Self::new(subject, CheckState::Failed, message).cured_by(cure)
    }

    fn cured_by(self, cure: impl ToString) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }
}

impl Doctor {
    /// Each is made when it is asked for, since the last ones may take seconds.
    pub fn checks(&self) -> impl Iterator<Item = DoctorCheck> {
        let parts = [Self::authority, Self::hosts_file, Self::ports, Self::upstreams, Self::storage];
        parts.into_iter().flat_map(|part| part(self))
    }

    fn shadowtap(&self, words: &str) -> CommandLine {
        self.program.clone().words(words)
    }

    /// Whether the game may be on this machine, and not on a phone.
    fn is_for_this_machine(&self) -> bool {
        super::redirect::listen_addresses(&self.settings).any(|own| own.ip().is_loopback() || own.ip().is_unspecified())
    }

    /// Nothing, if only its owner can read it.
    fn privacy(&self, subject: &'static str, path: &Path) -> Option<DoctorCheck> {
        files::is_shared(path).ok().filter(|&is_shared| is_shared)?;
        let (shown, cure) = (path.display(), self.shadowtap("doctor --fix"));
        Some(match self.fixes.then(|| files::restrict(path)) {
            None => DoctorCheck::failed(subject, format!("other users can read {shown}"), cure),
            Some(Ok(())) => DoctorCheck::new(subject, CheckState::Fixed, format!("only you can read {shown} now")),
            Some(Err(error)) => {
                DoctorCheck::failed(subject, format!("cannot make {shown} private: {error}"), cure.elevated())
            }
        })
    }
}
