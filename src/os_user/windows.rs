//! Finds the desktop's user on Windows. A standard user elevates a terminal with an administrator's account, which
//! has a profile and a data folder of its own.

use std::path::Path;

use anyhow::{Context, Result};
use winsafe::{HACCESSTOKEN, HKEY, HPROCESS, HWND, RegistryValue, TokenInfo, co};

use super::identity::{Identity, Invoker};

/// Returns the desktop's user and their data folder, or `None` unless another account elevated this process.
pub(super) fn assume_identity(_named_folders: &[&Path]) -> Result<Option<Identity>> {
    let Some(id) = other_desktop_user() else {
        return Ok(None);
    };
    let name = logon_variable(&id, "USERNAME").unwrap_or_else(|| id.clone());
    let data_folder = logon_variable(&id, "LOCALAPPDATA")
        .with_context(|| format!("this terminal is another account's, and the data folder of {name} is not known"))?;
    Ok(Some(Identity { invoker: Some(Invoker { name, id }), data_folder: data_folder.into() }))
}

/// The security identifier of the desktop's user, if this process is elevated and is not theirs.
fn other_desktop_user() -> Option<String> {
    let own_token = HPROCESS::GetCurrentProcess().OpenProcessToken(co::TOKEN::QUERY).ok()?;
    if !is_elevated(&own_token) {
        return None;
    }
    let (_, shell_process_id) = HWND::GetShellWindow()?.GetWindowThreadProcessId();
    let shell = HPROCESS::OpenProcess(co::PROCESS::QUERY_LIMITED_INFORMATION, false, shell_process_id).ok()?;
    let shell_token = shell.OpenProcessToken(co::TOKEN::QUERY).ok()?;
    let desktop_user = user_of(&shell_token)?;
    let own_user = user_of(&own_token)?;
    if desktop_user == own_user { None } else { Some(desktop_user) }
}

fn is_elevated(token: &HACCESSTOKEN) -> bool {
    match token.GetTokenInformation(co::TOKEN_INFORMATION_CLASS::Elevation) {
        Ok(TokenInfo::Elevation(elevation)) => elevation.TokenIsElevated(),
        _ => false,
    }
}

fn user_of(token: &HACCESSTOKEN) -> Option<String> {
    match token.GetTokenInformation(co::TOKEN_INFORMATION_CLASS::User) {
        Ok(TokenInfo::User(user)) => user.User.Sid().map(|id| id.to_string()),
        _ => None,
    }
}

/// One of the environment variables that Windows sets for a user at logon.
fn logon_variable(user_id: &str, name: &str) -> Option<String> {
    let key = format!(r"{user_id}\Volatile Environment");
    match HKEY::USERS.RegGetValue(Some(&key), Some(name), co::RRF::RT_ANY) {
        Ok(RegistryValue::Sz(value)) => Some(value),
        _ => None,
    }
}

/// Runs `call`. Unlike on Unix, an elevated process keeps its rights throughout, so there is nothing to switch.
pub(crate) fn as_administrator<T>(call: impl FnOnce() -> T) -> T {
    call()
}

/// Tells the user how to let administrators into a `folder` that only the user can open.
pub(super) fn access_advice(folder: &Path, invoker: &Invoker) -> String {
    format!(
        "To let administrators in, run this as {} in an ordinary terminal: icacls \"{}\" /T /grant \"*S-1-5-32-544:(OI)(CI)F\" \"*S-1-5-32-544:F\"",
        invoker.name,
        folder.display()
    )
}
