//! The user whose files a command uses, when it runs with an administrator's rights.

use std::{path::PathBuf, sync::OnceLock};

/// The user who ran `sudo` or, on Windows, the desktop's user when the terminal was elevated with another account.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Invoker {
    pub(crate) name: String,
    /// A user id in decimal or, on Windows, a security identifier such as `S-1-5-21-…`.
    pub(crate) id: String,
}

/// Whose files a command uses, where that does not simply follow from its own account and environment.
pub(super) struct Identity {
    /// `None` if the command works for the administrator.
    pub(super) invoker: Option<Invoker>,
    pub(super) data_folder: PathBuf,
}

/// Set once at start-up, and only if the process has an administrator's rights on behalf of another user.
pub(super) static IDENTITY: OnceLock<Identity> = OnceLock::new();

/// The user that this process works for. `None` if that is the process's own user.
pub(crate) fn invoker() -> Option<&'static Invoker> {
    IDENTITY.get()?.invoker.as_ref()
}
