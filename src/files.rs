//! Files that only their owner can read, writes that are whole or not at all, and text as people save it.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

pub(crate) use rights::{is_shared, restrict};

/// Makes the folder if need be. One that already holds something of the user's keeps its permissions.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path)?;
    if fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == ".gitkeep") {
        restrict(path)?;
    }
    Ok(())
}

/// For reading and writing, and made if it is not there.
pub(crate) fn private_file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// The part of a name that is safe in a file's name anywhere. With something joined to it, it is never a device's.
pub(crate) fn slug(name: &str) -> String {
    let words =
        name.split(|found: char| !found.is_ascii_alphanumeric() && found != '_').filter(|word| !word.is_empty());
    let mut slug = words.take(12).collect::<Vec<_>>().join("-");
    slug.truncate(48);
    if slug.is_empty() { "index".into() } else { slug }
}

/// Who may read a file that is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    OwnerOnly,
    /// Those who could read the file that it replaces, or else whoever the system lets read a new file.
    Inherited,
}

/// A file's next content, on disk under another name. Dropping it leaves the old file as it was.
pub(crate) struct PendingFile {
    draft: tempfile::TempPath,
    path: PathBuf,
}

impl PendingFile {
    pub(crate) fn write(path: &Path, content: &[u8], access: Access) -> io::Result<Self> {
        // A symbolic link stays, and the file that it points to is replaced.
        let path = if path.is_symlink() && path.exists() { fs::canonicalize(path)? } else { path.to_owned() };
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut options = if access == Access::OwnerOnly { private_file_options() } else { OpenOptions::new() };
        options.write(true).create_new(true);
        let draft =
            tempfile::Builder::new().prefix(".").suffix(".draft").make_in(folder, |draft| options.open(draft))?;
        let (mut file, draft) = draft.into_parts();
        // On Windows, a new file takes the rights of its folder, which may be one of the user's.
        if cfg!(windows) && access == Access::OwnerOnly {
            restrict(&draft)?;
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
        file.write_all(content)?;
        file.sync_all()?;
        Ok(Self { draft, path })
    }

    /// Puts the new content in the old file's place, in one step.
    pub(crate) fn commit(mut self) -> io::Result<()> {
        fs::rename(&self.draft, &self.path)?;
        self.draft.disable_cleanup(true);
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

/// As [`write_output`], for those readers.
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

/// Makes the names in a folder survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder, and needs no such step.
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

/// As UTF-8, whatever byte order mark it starts with. Without one, its bytes are left as they are.
pub(crate) fn text_reader(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = File::open(path).and_then(|file| io::read_to_string(text_reader(file)));
    anyhow::Context::with_context(text, || format!("cannot read {}", path.display()))
}

#[cfg(unix)]
mod rights {
    use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

    pub(crate) fn restrict(path: &Path) -> io::Result<()> {
        fs::set_permissions(path, PermissionsExt::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))
    }

    /// Whether other users have any right to it.
    pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
        Ok(fs::metadata(path)?.permissions().mode() & 0o077 != 0)
    }
}

#[cfg(windows)]
mod rights {
    use std::{fs, io, os::windows::fs::OpenOptionsExt, path::Path};

    use windows_permissions::{
        LocalBox, SecurityDescriptor,
        constants::{
            AccessRights,
            SeObjectType::{SE_FILE_OBJECT, SE_KERNEL_OBJECT},
            SecurityInformation,
        },
        utilities, wrappers,
    };

    /// Gives it, and all that is or will be in it, to the user, administrators and the system alone, as in a
    /// profile. Outside one, Windows would let every user in. An elevated terminal may be another administrator's.
    pub(crate) fn restrict(path: &Path) -> io::Result<()> {
        const EVEN_A_FOLDER: u32 = 0x0200_0000;
        let user = match crate::os_user::invoker() {
            Some(invoker) => invoker.id.clone(),
            None => utilities::current_process_sid()?.to_string(),
        };
        let inherited = if path.is_dir() { "OICI" } else { "" };
        let rights: LocalBox<SecurityDescriptor> =
            format!("D:P(A;{inherited};FA;;;{user})(A;{inherited};FA;;;BA)(A;{inherited};FA;;;SY)").parse()?;
        let (path, which) = (fs::canonicalize(path)?, SecurityInformation::Dacl | SecurityInformation::ProtectedDacl);
        match wrappers::SetNamedSecurityInfo(&path, SE_FILE_OBJECT, which, None, None, rights.dacl(), None) {
            // ERROR_INVALID_FUNCTION or ERROR_NOT_SUPPORTED: a FAT disk, say, which has no rights to set.
            Err(error) if matches!(error.raw_os_error(), Some(1 | 50)) => return Ok(()),
            done => done?,
        }
        // Wine adds the parent's rights again, unless it is given a bare handle.
        let access = (AccessRights::ReadControl | AccessRights::WriteDac).bits();
        if is_shared(&path).unwrap_or(false)
            && let Ok(mut handle) = fs::OpenOptions::new().access_mode(access).custom_flags(EVEN_A_FOLDER).open(&path)
        {
            let _ = wrappers::SetSecurityInfo(&mut handle, SE_KERNEL_OBJECT, which, None, None, rights.dacl(), None);
        }
        Ok(())
    }

    /// Whether Everyone, Users or Authenticated Users have any right to it.
    pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
        let rights =
            wrappers::GetNamedSecurityInfo(&fs::canonicalize(path)?, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
        let rights = wrappers::ConvertSecurityDescriptorToStringSecurityDescriptor(&rights, SecurityInformation::Dacl)?;
        Ok([";WD)", ";BU)", ";AU)"].iter().any(|group| rights.to_string_lossy().contains(group)))
    }
}
