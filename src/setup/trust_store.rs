//! Adds the local CA to a trust store and removes it, as steps that the user sees before they run.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{CommandLine, system_roots};
use crate::{
    ca::Certificate,
    files,
    os_user::{self, Invoker},
};

/// For each family of Linux distributions: the folder for added roots, and the command that applies changes to it.
const LINUX_ANCHOR_FOLDERS: [(&str, &str); 4] = [
    ("/etc/pki/ca-trust/source/anchors", "update-ca-trust"),
    ("/etc/ca-certificates/trust-source/anchors", "update-ca-trust"),
    ("/etc/pki/trust/anchors", "update-ca-certificates"),
    ("/usr/local/share/ca-certificates", "update-ca-certificates --fresh"),
];

/// A place where clients look for the root certificates that they trust.
#[derive(Clone, Debug, PartialEq)]
pub enum TrustStore {
    Windows,
    MacOs,
    Linux,
    /// The folder of `--trust-store`. Adding or deleting a file there is all that is needed.
    Folder(PathBuf),
}

/// One action that changes a trust store.
#[derive(Debug, PartialEq)]
pub enum TrustStep {
    Run(CommandLine),
    Write(PathBuf, String),
    Delete(PathBuf),
}

impl TrustStore {
    /// The store in `folder`, or else this system's.
    pub fn new(folder: Option<PathBuf>) -> Self {
        match (folder, std::env::consts::OS) {
            (Some(folder), _) => Self::Folder(folder),
            (None, "windows") => Self::Windows,
            (None, "macos") => Self::MacOs,
            (None, _) => Self::Linux,
        }
    }

    pub fn folder(&self) -> Option<&Path> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }

    /// Whether the store has `certificate`, whoever added it.
    pub fn trusts(&self, certificate: &Certificate) -> bool {
        match self {
            Self::Folder(folder) => certificate_file(folder, certificate).is_file(),
            _ => system_roots::contain(&certificate.der),
        }
    }

    /// Fails if the steps would change the store of an administrator, in place of the user who plays the game.
    pub fn check_account(&self) -> Result<()> {
        self.check_account_of(os_user::invoker())
    }

    fn check_account_of(&self, invoker: Option<&Invoker>) -> Result<()> {
        match (self, invoker) {
            (Self::Windows, Some(Invoker { name, .. })) => bail!(
                "this terminal runs as another account, whose certificate store the game does not use. Run the same command as {name}, in an ordinary terminal: it needs no administrator"
            ),
            (Self::MacOs, Some(Invoker { name, .. })) => bail!(
                "under sudo this would change root's trust settings, which the game does not use. Run the same command as {name}, without sudo"
            ),
            _ => Ok(()),
        }
    }

    /// The steps that add one certificate, which `path` holds.
    pub fn steps_to_add(&self, certificate: &Certificate, path: &Path) -> Result<Vec<TrustStep>> {
        Ok(match self {
            Self::Windows => vec![TrustStep::Run(CommandLine::new("certutil -user -addstore Root").arg(path))],
            Self::MacOs => {
                let home = dirs::home_dir().context("there is no home folder, and so no login keychain")?;
                let add = CommandLine::new("security add-trusted-cert -r trustRoot -p ssl -k");
                vec![TrustStep::Run(add.arg(home.join("Library/Keychains/login.keychain-db")).arg(path))]
            }
            Self::Linux => {
                let (anchors, refresh) = linux_anchors()?;
                let install = CommandLine::new("install -m 644").arg(path).arg(certificate_file(anchors, certificate));
                vec![TrustStep::Run(install.elevated()), refresh]
            }
            Self::Folder(folder) => {
                vec![TrustStep::Write(certificate_file(folder, certificate), files::read_text(path)?)]
            }
        })
    }

    /// The steps that remove whichever of `certificates` the store has.
    pub fn steps_to_remove(&self, certificates: &[Certificate]) -> Result<Vec<TrustStep>> {
        match self {
            Self::Windows => Ok(self.steps_to_remove_by_name("certutil -user -delstore Root", certificates)),
            Self::MacOs => Ok(self.steps_to_remove_by_name("security delete-certificate -t -c", certificates)),
            Self::Linux => {
                let (anchors, refresh) = linux_anchors()?;
                let files = existing_files(anchors, certificates);
                if files.is_empty() {
                    return Ok(Vec::new());
                }
                let remove = files.iter().fold(CommandLine::new("rm"), CommandLine::arg);
                Ok(vec![TrustStep::Run(remove.elevated()), refresh])
            }
            Self::Folder(folder) => {
                Ok(existing_files(folder, certificates).into_iter().map(TrustStep::Delete).collect())
            }
        }
    }

    /// A step for each trusted certificate, which runs `command` with the certificate's name.
    fn steps_to_remove_by_name(&self, command: &str, certificates: &[Certificate]) -> Vec<TrustStep> {
        let trusted = certificates.iter().filter(|certificate| self.trusts(certificate));
        trusted.map(|certificate| TrustStep::Run(CommandLine::new(command).arg(&certificate.name))).collect()
    }
}

/// The files in `folder` that hold any of `certificates`.
fn existing_files(folder: &Path, certificates: &[Certificate]) -> Vec<PathBuf> {
    certificates.iter().map(|certificate| certificate_file(folder, certificate)).filter(|file| file.exists()).collect()
}

/// This distribution's folder for added roots, and the step that applies changes to it.
fn linux_anchors() -> Result<(&'static Path, TrustStep)> {
    let (anchors, refresh) = LINUX_ANCHOR_FOLDERS.into_iter().find(|(anchors, _)| Path::new(anchors).is_dir()).context(
        "this system has none of the usual folders for added roots. Install its ca-certificates package, or name the folder with --trust-store DIR",
    )?;
    Ok((Path::new(anchors), TrustStep::Run(CommandLine::new(refresh).elevated())))
}

fn certificate_file(folder: &Path, certificate: &Certificate) -> PathBuf {
    folder.join(format!("shadowtap-{:08x}.crt", crc32fast::hash(&certificate.der)))
}

impl fmt::Display for TrustStore {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Windows => out.write_str("this user's Windows certificate store"),
            Self::MacOs => out.write_str("this user's login keychain"),
            Self::Linux => out.write_str("the system's trust store"),
            Self::Folder(folder) => write!(out, "the trust store in {}", folder.display()),
        }
    }
}

impl TrustStep {
    pub fn run(&self) -> Result<()> {
        let failed = || format!("cannot {self}");
        match self {
            Self::Run(command) => command.run(),
            Self::Write(file, pem) => files::write_output(file, pem).with_context(failed),
            Self::Delete(file) => fs::remove_file(file).with_context(failed),
        }
    }
}

impl fmt::Display for TrustStep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run(command) => command.fmt(out),
            Self::Write(file, _) => write!(out, "write {}", file.display()),
            Self::Delete(file) => write!(out, "delete {}", file.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_each_user_has_is_not_changed_from_another_account() {
        let player = Invoker { name: "player".into(), id: "1000".into() };
        for store in [TrustStore::Windows, TrustStore::MacOs] {
            assert!(store.check_account_of(None).is_ok());
            assert!(store.check_account_of(Some(&player)).unwrap_err().to_string().contains("as player"));
        }
        for store in [TrustStore::Linux, TrustStore::Folder("trusted".into())] {
            assert!(store.check_account_of(Some(&player)).is_ok());
        }
    }
}
