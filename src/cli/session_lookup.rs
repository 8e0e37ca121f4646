//! Helpers for the commands that read stored sessions: choosing them by name, and reporting damage.

use anyhow::Result;

use super::output;
use crate::{
    log,
    store::{Reader, Session, Store},
};

/// The sessions with these names, or all sessions if there are no names.
pub(super) fn named_or_all(store: &Store, names: &[String]) -> Result<Vec<Session>> {
    if names.is_empty() {
        return store.sessions();
    }
    names.iter().map(|name| store.session(name)).collect()
}

/// Puts the oldest session first, and drops any that was named twice.
pub(super) fn sort_and_dedup(sessions: &mut Vec<Session>) {
    sessions.sort_by_key(Session::created);
    sessions.dedup_by(|one, other| one.is_same_as(other));
}

/// Warns of the damage that `reader` has met since the last call. Returns `true` if there was any.
pub(super) fn report_damage(reader: &Reader) -> bool {
    let warnings = reader.take_damage_warnings();
    for warning in &warnings {
        output::warn(warning);
    }
    !warnings.is_empty()
}

/// Warns that a session could not be opened.
pub(super) fn report_unopened(error: &anyhow::Error) {
    log::warning!("cannot open a session", io_error = log::io_error_kind(error));
    output::warn(format_args!("{error:#}"));
}
