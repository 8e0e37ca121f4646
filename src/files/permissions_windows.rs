//! Makes files private on Windows, through their access control list.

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

/// The flag without which a folder cannot be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

const ERROR_INVALID_FUNCTION: i32 = 1;
const ERROR_NOT_SUPPORTED: i32 = 50;

/// Gives `path`, and all that is or will be in it, to the user, administrators and the system alone, as in a user's
/// profile. Outside a profile, Windows would let every user in.
pub(crate) fn restrict(path: &Path) -> io::Result<()> {
    // An elevated terminal may be another administrator's, so the user need not be the process's own.
    let user = match crate::os_user::invoker() {
        Some(invoker) => invoker.id.clone(),
        None => utilities::current_process_sid()?.to_string(),
    };
    let inherited = if path.is_dir() { "OICI" } else { "" };
    let rights: LocalBox<SecurityDescriptor> =
        format!("D:P(A;{inherited};FA;;;{user})(A;{inherited};FA;;;BA)(A;{inherited};FA;;;SY)").parse()?;

    let path = fs::canonicalize(path)?;
    let which = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    match wrappers::SetNamedSecurityInfo(&path, SE_FILE_OBJECT, which, None, None, rights.dacl(), None) {
        // A FAT disk, for example, has no rights to set.
        Err(error) if matches!(error.raw_os_error(), Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED)) => {
            return Ok(());
        }
        result => result?,
    }

    // Wine adds the parent's rights again, unless it is given a bare handle.
    let access = (AccessRights::ReadControl | AccessRights::WriteDac).bits();
    if is_shared(&path).unwrap_or(false)
        && let Ok(mut handle) =
            fs::OpenOptions::new().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(&path)
    {
        let _ = wrappers::SetSecurityInfo(&mut handle, SE_KERNEL_OBJECT, which, None, None, rights.dacl(), None);
    }
    Ok(())
}

/// Whether Everyone, Users or Authenticated Users have any right to `path`.
pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
    let rights = wrappers::GetNamedSecurityInfo(&fs::canonicalize(path)?, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
    let rights = wrappers::ConvertSecurityDescriptorToStringSecurityDescriptor(&rights, SecurityInformation::Dacl)?;
    Ok([";WD)", ";BU)", ";AU)"].iter().any(|group| rights.to_string_lossy().contains(group)))
}
