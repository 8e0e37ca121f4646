//! Checks the store: that it is readable, writable and private, and that its disk has room.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    model::text,
    store::{SelectAll, Session, Store},
};

const SUBJECT: &str = "store";

/// Less free space than this gets a note. A game's download of its assets alone can take more.
const LOW_FREE_BYTES: u64 = 1 << 30;

/// Less free space than this fails the check.
const MIN_FREE_BYTES: u64 = 16 << 20;

/// How much of the store is read record by record. Reading that much takes a fraction of a second.
const MAX_BYTES_READ: u64 = 32 << 20;

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    check_store(plan).unwrap_or_else(|error| {
        let use_another_store = plan.capture_flags.command_with_values("store", ["shadowtap-captures"]);
        vec![DoctorCheck::failed(SUBJECT, error, use_another_store)]
    })
}

fn check_store(plan: &CapturePlan) -> Result<Vec<DoctorCheck>> {
    let store = Store::open(&plan.store)?;
    let sessions = store.sessions()?;
    let mut checks = vec![check_free_space(plan, sessions.len())?];
    if let Some(check) = plan.check_private(SUBJECT, &store.sessions_folder()) {
        checks.push(check);
    }
    checks.extend(check_damage(plan, &store, sessions));
    Ok(checks)
}

/// Fails if no file can be made in the store's folder.
fn check_free_space(plan: &CapturePlan, session_count: usize) -> Result<DoctorCheck> {
    let shown = plan.store.display();
    let cannot_write = || format!("cannot write to the store at {shown}");
    // The store's own folder may not exist yet.
    let folder = plan.store.ancestors().find(|folder| folder.exists()).unwrap_or(&plan.store);
    tempfile::tempfile_in(folder).with_context(cannot_write)?;
    let free_bytes = fs2::available_space(folder).with_context(cannot_write)?;

    let sessions = text::pluralize(session_count as u64, "session");
    let message = format!("{shown} has {sessions}, and its disk has {} free", text::format_size(free_bytes));
    let prune = plan.command("sessions prune --older-than 7d");
    Ok(match free_bytes {
        ..MIN_FREE_BYTES => DoctorCheck::failed(SUBJECT, message, prune),
        MIN_FREE_BYTES..LOW_FREE_BYTES => DoctorCheck::note(SUBJECT, message).with_cure(prune),
        _ => DoctorCheck::ok(SUBJECT, message),
    })
}

/// Opens every session, which finds missing and truncated files. Only reading finds a damaged block, so the newest
/// sessions are also read, up to [`MAX_BYTES_READ`].
fn check_damage(plan: &CapturePlan, store: &Store, mut sessions: Vec<Session>) -> Vec<DoctorCheck> {
    sessions.reverse();
    let mut checks = Vec::new();
    let mut bytes_left = MAX_BYTES_READ;
    let mut unread = 0;
    for (session, reader) in sessions.iter().zip(store.readers(sessions.clone(), Arc::new(SelectAll))) {
        let damage = match reader {
            Ok(reader) => {
                if let Some(left) = bytes_left.checked_sub(session.disk_size()) {
                    bytes_left = left;
                    for _record in reader.records_with_payloads() {}
                } else {
                    unread += 1;
                }
                reader.take_damage_warnings()
            }
            Err(error) => vec![format!("{error:#}")],
        };
        if let Some(first) = damage.first() {
            let message = format!("{first}. Export what you need of the rest before you delete it");
            checks.push(DoctorCheck::failed(SUBJECT, message, plan.command("sessions delete").arg(session.name())));
        }
    }

    if unread > 0 {
        let message = format!("to be quick, the records of {} were not read", text::pluralize(unread, "session"));
        checks.push(DoctorCheck::note(SUBJECT, message).with_cure(plan.command("sessions repair")));
    }
    checks
}
