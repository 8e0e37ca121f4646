//! The input to `doctor`'s checks: the capture that the user means to run.

use std::path::{Path, PathBuf};

use super::check::DoctorCheck;
use crate::{
    files,
    model::HostPattern,
    net::ClientCertificate,
    proxy::ProxySettings,
    setup::{CaptureFlags, CommandLine, Redirect, TrustStore, listen_addresses},
};

/// The settings and folders of a capture that has not been started.
pub struct CapturePlan {
    pub settings: ProxySettings,
    /// The contents of the files that `--client-cert` names.
    pub client_certificates: Vec<ClientCertificate>,
    /// The hosts that the CA must cover.
    pub hosts: Vec<HostPattern>,
    /// What `--redirect` would do, whether or not it was given.
    pub redirect: Redirect,
    /// Whether `--redirect` was given.
    pub is_redirecting: bool,
    pub certs: PathBuf,
    pub store: PathBuf,
    pub trust_store: TrustStore,
    /// `shadowtap` and the flags that name these folders, to begin a suggested command with.
    pub base_command: CommandLine,
    /// The flags that the user typed, to suggest the same capture with one change.
    pub capture_flags: CaptureFlags,
    /// Whether `--fix` was given: checks then correct what is shadowtap's own and needs no decision.
    pub should_fix: bool,
}

impl CapturePlan {
    /// A command of shadowtap's, such as "ca new", for the same folders.
    pub(super) fn command(&self, words: &str) -> CommandLine {
        self.base_command.clone().words(words)
    }

    /// Whether a listener takes connections from this machine, so that the game may run here and not on a phone.
    pub(super) fn listens_locally(&self) -> bool {
        listen_addresses(&self.settings).any(|address| address.ip().is_loopback() || address.ip().is_unspecified())
    }

    /// Whether the user may have forgotten `--redirect`. A route, a DNS server or a listener only for other
    /// devices shows that they have chosen another way for the game to reach the proxy.
    pub(super) fn may_want_redirect(&self) -> bool {
        !self.is_redirecting
            && self.settings.routes.is_empty()
            && self.settings.serve_dns.is_none()
            && self.listens_locally()
    }

    /// Checks that only its owner can read `path`. Returns `None` if that is so, or cannot be told.
    pub(super) fn check_private(&self, subject: &'static str, path: &Path) -> Option<DoctorCheck> {
        if !files::is_shared(path).ok()? {
            return None;
        }

        let shown = path.display();
        let cure = self.command("doctor --fix");
        if !self.should_fix {
            return Some(DoctorCheck::failed(subject, format!("other users can read {shown}"), cure));
        }
        Some(match files::restrict(path) {
            Ok(()) => DoctorCheck::fixed(subject, format!("only you can read {shown} now")),
            Err(error) => {
                DoctorCheck::failed(subject, format!("cannot make {shown} private: {error}"), cure.elevated())
            }
        })
    }
}
