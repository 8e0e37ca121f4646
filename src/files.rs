//! Files that only their owner can read, and text as people save it.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Read, Write},
    path::Path,
};

pub(crate) use rights::{is_shared, restrict};

/// Makes the folder if need be. One that already holds something of the user's keeps its permissions.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path)?;
    if fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == ".gitkeep") {
        restrict(path)?;
    }
    Ok(())
}

/// For reading and writing, and made if it is not there.
pub(crate) fn private_file() -> OpenOptions {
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

/// Whole or not at all, even across a power cut.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{:x}.draft", rand::random::<u32>()));
    let written = private_file().open(&draft).and_then(|mut file| {
        // There, a new file takes the rights of its folder, which may be one of the user's.
        #[cfg(windows)]
        restrict(&draft)?;
        file.write_all(content).and_then(|()| file.sync_all())
    });
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// As UTF-8, whatever byte order mark it starts with. Without one, its bytes are left as they are.
pub(crate) fn text_reader(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = fs::File::open(path).and_then(|file| io::read_to_string(text_reader(file)));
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
        let user = match crate::account::invoker() {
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
