//! Writes files whole or not at all, by writing a temporary file and renaming it.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{owner_only_files::private_file_options, restrict};

/// Who may read a file that is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    OwnerOnly,
    /// The permissions of the file that is replaced, or else the system's default for a new file.
    Inherited,
}

/// A file's new content, written to disk under a temporary name. Dropping it leaves the old file as it was.
pub(crate) struct PendingFile {
    temporary: tempfile::TempPath,
    path: PathBuf,
}

impl PendingFile {
    pub(crate) fn write(path: &Path, content: &[u8], access: Access) -> io::Result<Self> {
        Self::write_with(path, access, |file| file.write_all(content))
    }

    /// Has `write_content` fill the file, for content that is too large to hold in memory.
    pub(crate) fn write_with(
        path: &Path,
        access: Access,
        write_content: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Self> {
        // A symbolic link stays, and the file that it points to is replaced.
        let path = if path.is_symlink() && path.exists() { fs::canonicalize(path)? } else { path.to_owned() };
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut options = if access == Access::OwnerOnly { private_file_options() } else { OpenOptions::new() };
        options.write(true).create_new(true);
        let temporary =
            tempfile::Builder::new().prefix(".").suffix(".draft").make_in(folder, |name| options.open(name))?;
        let (mut file, temporary) = temporary.into_parts();

        // On Windows, a new file takes the rights of its folder, which may be one of the user's.
        if cfg!(windows) && access == Access::OwnerOnly {
            restrict(&temporary)?;
        }
        if access == Access::Inherited
            && let Ok(old) = fs::metadata(&path)
        {
            if old.permissions().readonly() {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(old.permissions());
        }

        write_content(&mut file)?;
        file.sync_all()?;
        Ok(Self { temporary, path })
    }

    /// Puts the new content in the old file's place, in one step.
    pub(crate) fn commit(mut self) -> io::Result<()> {
        fs::rename(&self.temporary, &self.path)?;
        self.temporary.disable_cleanup(true);
        Ok(())
    }
}

/// Writes a private file whole or not at all, even across a power cut.
pub(crate) fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    PendingFile::write(path, content, Access::OwnerOnly)?.commit()
}

/// Writes a file that the user named, and makes its folder. If that fails, the old file is as it was.
pub(crate) fn write_output(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    write_output_with_access(Access::Inherited, path, content.as_ref())
}

/// Writes a file as [`write_output`] does, with a choice of who may read it.
pub(crate) fn write_output_with_access(access: Access, path: &Path, content: &[u8]) -> io::Result<()> {
    // A device or a pipe, such as /dev/stdout, must not be replaced.
    if path.exists() && !path.is_file() {
        return fs::write(path, content);
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    PendingFile::write(path, content, access)?.commit()
}

/// Syncs a folder to disk, so that files created or renamed in it survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder, and needs no such step.
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}
