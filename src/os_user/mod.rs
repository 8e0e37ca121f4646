//! The operating system's user that a command works for when it runs with an administrator's rights.
//!
//! Only the hosts file and low ports need those rights. The store and the CA stay those of the user who plays the
//! game, so that commands find the same sessions with and without them.

mod identity;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use identity::IDENTITY;
pub(crate) use identity::{Invoker, invoker};
#[cfg(unix)]
use unix as platform;
#[cfg(unix)]
pub(crate) use unix::{as_administrator, is_root};
#[cfg(windows)]
use windows as platform;
#[cfg(windows)]
pub(crate) use windows::as_administrator;

/// Makes the process use the files of the [`Invoker`], if there is one. Call it before any file is made.
/// `named_folders` are the values of `--store` and `--certs`.
pub(crate) fn adopt_invoker(named_folders: &[&Path]) -> Result<()> {
    let Some(identity) = platform::assume_identity(named_folders)? else {
        return Ok(());
    };
    let identity = IDENTITY.get_or_init(|| identity);
    if let Some(invoker) = &identity.invoker {
        check_access(&identity.data_folder.join("shadowtap"), invoker)?;
    }
    Ok(())
}

/// The folder in which programs keep the user's data.
pub(crate) fn data_folder() -> Option<PathBuf> {
    match IDENTITY.get() {
        Some(identity) => Some(identity.data_folder.clone()),
        None => dirs::data_local_dir(),
    }
}

/// Fails, with advice, if the store or the CA cannot be opened. Version 0.1.0 made folders that only one of the two
/// accounts can open.
fn check_access(folder: &Path, invoker: &Invoker) -> Result<()> {
    for inner in [folder.join("captures"), folder.join("certs"), folder.join("captures").join("sessions")] {
        if fs::read_dir(&inner).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            bail!("cannot open {}. {}", inner.display(), platform::access_advice(folder, invoker));
        }
    }
    Ok(())
}
