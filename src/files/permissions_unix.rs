//! Makes files private on Unix, through their mode.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

/// Gives a file or a folder to its owner alone.
pub(crate) fn restrict(path: &Path) -> io::Result<()> {
    let mode = if path.is_dir() { 0o700 } else { 0o600 };
    fs::set_permissions(path, PermissionsExt::from_mode(mode))
}

/// Whether other users have any permission on `path`.
pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
    Ok(fs::metadata(path)?.permissions().mode() & 0o077 != 0)
}
