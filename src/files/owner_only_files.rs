//! Creates files and folders that only their owner can read.

use std::{
    fs::{self, OpenOptions},
    io,
    path::Path,
};

use super::restrict;

/// Creates a folder if need be, and makes it private. One that already holds the user's files keeps its permissions.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    if fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == ".gitkeep") {
        restrict(path)?;
    }
    Ok(())
}

/// Options that open a file for reading and writing, and create it if need be. On Unix a new file is private; on
/// Windows it takes the rights of its folder.
pub(crate) fn private_file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
