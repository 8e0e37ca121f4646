//! Putting the CA in a trust store, and taking it out.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{CommandLine, system_roots};
use crate::{
    ca::Certificate,
    os_user::{self, Invoker},
};

/// Each family's folder of added roots, and the command that makes it count.
const LINUX_ANCHOR_FOLDERS: [(&str, &str); 4] = [
    ("/etc/pki/ca-trust/source/anchors", "update-ca-trust"),
    ("/etc/ca-certificates/trust-source/anchors", "update-ca-trust"),
    ("/etc/pki/trust/anchors", "update-ca-certificates"),
    ("/usr/local/share/ca-certificates", "update-ca-certificates --fresh"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum TrustStore {
    Windows,
    MacOs,
    Linux,
    /// Certificates in a folder, and nothing that has to be told of them.
    Folder(PathBuf),
}

#[derive(Debug, PartialEq)]
pub enum TrustStep {
    Run(CommandLine),
    Write(PathBuf, String),
    Delete(PathBuf),
}

impl TrustStore {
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

    /// However it got there.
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
                let (anchors, refresh) = linux()?;
                let install = CommandLine::new("install -m 644").arg(path).arg(certificate_file(anchors, certificate));
                vec![TrustStep::Run(install.elevated()), refresh]
            }
            Self::Folder(folder) => {
                vec![TrustStep::Write(certificate_file(folder, certificate), crate::files::read_text(path)?)]
            }
        })
    }

    /// The steps that remove those of these certificates that are there.
    pub fn steps_to_remove(&self, certificates: &[Certificate]) -> Result<Vec<TrustStep>> {
        let by_name = |words| {
            let trusted = certificates.iter().filter(|certificate| self.trusts(certificate));
            trusted.map(|certificate| TrustStep::Run(CommandLine::new(words).arg(&certificate.name))).collect()
        };
        let files = |folder: &Path| -> Vec<PathBuf> {
            certificates
                .iter()
                .map(|certificate| certificate_file(folder, certificate))
                .filter(|file| file.exists())
                .collect()
        };
        Ok(match self {
            Self::Windows => by_name("certutil -user -delstore Root"),
            Self::MacOs => by_name("security delete-certificate -t -c"),
            Self::Linux => match linux().map(|(anchors, refresh)| (files(anchors), refresh))? {
                (files, _) if files.is_empty() => Vec::new(),
                (files, refresh) => {
                    vec![
                        TrustStep::Run(files.iter().fold(CommandLine::new("rm"), CommandLine::arg).elevated()),
                        refresh,
                    ]
                }
            },
            Self::Folder(folder) => files(folder).into_iter().map(TrustStep::Delete).collect(),
        })
    }
}

fn linux() -> Result<(&'static Path, TrustStep)> {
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
        let done = match self {
            Self::Run(command) => return command.run(),
            Self::Write(file, pem) => {
                file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| crate::files::write_output(file, pem))
            }
            Self::Delete(file) => fs::remove_file(file),
        };
        done.with_context(|| format!("cannot {self}"))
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
