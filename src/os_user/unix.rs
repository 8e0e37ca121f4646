//! Under `sudo`, the process takes the id of the user who ran it, and becomes root again only for single calls.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::unistd::{self, Uid, User};
use parking_lot::ReentrantMutex;

use super::identity::{Identity, Invoker, invoker};

/// Switches to the user who ran `sudo`, unless one of `named_folders` is root's. Returns `None` without `sudo`.
pub(super) fn assume_identity(named_folders: &[&Path]) -> Result<Option<Identity>> {
    if !is_root() {
        return Ok(None);
    }
    let Some(user) = sudo_user() else {
        return Ok(None);
    };

    if named_folders.iter().any(|folder| belongs_to_root(folder)) {
        // sudo may have kept the user's HOME, and root's files do not belong there.
        let root = User::from_uid(Uid::from_raw(0))?.context("root has no home folder")?;
        return Ok(Some(Identity { invoker: None, data_folder: data_folder_in(&root.dir) }));
    }

    // The environment names the user's own data folder only if sudo has kept it.
    let kept_data_folder = dirs::data_local_dir().filter(|folder| owner(folder) == Some(user.uid));
    let data_folder = kept_data_folder.unwrap_or_else(|| data_folder_in(&user.dir));
    switch_to(&user).with_context(|| format!("cannot work as {}, who ran sudo", user.name))?;
    Ok(Some(Identity { invoker: Some(Invoker { name: user.name, id: user.uid.to_string() }), data_folder }))
}

fn sudo_user() -> Option<User> {
    let id = Uid::from_raw(std::env::var("SUDO_UID").ok()?.parse().ok()?);
    User::from_uid(id).ok()?.filter(|user| !user.uid.is_root())
}

fn switch_to(user: &User) -> Result<()> {
    #[cfg(target_os = "linux")]
    unistd::initgroups(&std::ffi::CString::new(user.name.as_str())?, user.gid)?;
    unistd::setegid(user.gid)?;
    unistd::seteuid(user.uid)?;
    Ok(())
}

fn data_folder_in(home: &Path) -> PathBuf {
    home.join(if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" })
}

fn belongs_to_root(folder: &Path) -> bool {
    owner(folder).is_some_and(Uid::is_root)
}

/// The owner of a folder or, if it is not made yet, of the nearest one above it.
fn owner(folder: &Path) -> Option<Uid> {
    let folder = std::path::absolute(folder).ok()?;
    let metadata = folder.ancestors().find_map(|ancestor| ancestor.metadata().ok())?;
    Some(Uid::from_raw(metadata.uid()))
}

pub(crate) fn is_root() -> bool {
    unistd::geteuid().is_root()
}

/// Runs `call` as root if the process was started as root. All threads are root meanwhile, so keep it short.
pub(crate) fn as_administrator<T>(call: impl FnOnce() -> T) -> T {
    static SWITCHING: ReentrantMutex<()> = ReentrantMutex::new(());
    if invoker().is_none() {
        return call();
    }
    let _switching = SWITCHING.lock();
    let user = unistd::geteuid();
    // Without root's rights, `call` reports its own failure.
    let _ = unistd::seteuid(Uid::from_raw(0));
    let result = call();
    unistd::seteuid(user).expect("a process may always return to the user id that it had");
    result
}

/// Tells the user how to get access to a `folder` that root made.
pub(super) fn access_advice(folder: &Path, invoker: &Invoker) -> String {
    format!("To take back what root made there, run: sudo chown -R {} \"{}\"", invoker.name, folder.display())
}
