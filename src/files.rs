//! Files that only their owner can read, and text as people save it.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Read, Write},
    path::Path,
};

#[cfg(windows)]
use windows_permissions::constants::{SeObjectType::SE_FILE_OBJECT, SecurityInformation};

/// Makes the folder if need be. One that already holds something of the user's keeps its permissions.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path)?;
    if fs::read_dir(path)?.flatten().all(|entry| entry.file_name() == ".gitkeep") {
        restrict(path)?;
    }
    Ok(())
}

#[cfg(unix)]
pub(crate) fn restrict(path: &Path) -> io::Result<()> {
    let mode = if path.is_dir() { 0o700 } else { 0o600 };
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Whether other users have any right to it.
#[cfg(unix)]
pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::mode(&fs::metadata(path)?) & 0o077 != 0)
}

/// Gives it, and all that is or will be in it, to this user and the system alone. Outside a profile, Windows
/// would let every user in.
#[cfg(windows)]
pub(crate) fn restrict(path: &Path) -> io::Result<()> {
    use windows_permissions::{LocalBox, SecurityDescriptor, utilities, wrappers};
    let (user, inherited) = (utilities::current_process_sid()?, if path.is_dir() { "OICI" } else { "" });
    let rights: LocalBox<SecurityDescriptor> =
        format!("D:P(A;{inherited};FA;;;{user})(A;{inherited};FA;;;SY)").parse()?;
    let (path, which) = (fs::canonicalize(path)?, SecurityInformation::Dacl | SecurityInformation::ProtectedDacl);
    match wrappers::SetNamedSecurityInfo(&path, SE_FILE_OBJECT, which, None, None, rights.dacl(), None) {
        // ERROR_INVALID_FUNCTION or ERROR_NOT_SUPPORTED: a FAT disk, say, which has no rights to set.
        Err(error) if matches!(error.raw_os_error(), Some(1 | 50)) => Ok(()),
        done => done,
    }
}

/// Whether Everyone, Users or Authenticated Users have any right to it.
#[cfg(windows)]
pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
    use windows_permissions::wrappers;
    let rights = wrappers::GetNamedSecurityInfo(&fs::canonicalize(path)?, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
    let rights = wrappers::ConvertSecurityDescriptorToStringSecurityDescriptor(&rights, SecurityInformation::Dacl)?;
    Ok([";WD)", ";BU)", ";AU)"].iter().any(|group| rights.to_string_lossy().contains(group)))
}

/// For reading and writing, and made if it is not there.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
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
