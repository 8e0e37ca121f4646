//! The store: readable, writable, private, and with room.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{CheckState, Doctor, DoctorCheck};
use crate::{
    model::text,
    store::{SelectAll, Session, Store},
};

/// A game's download of its assets alone can take more.
const LITTLE_ROOM: u64 = 1 << 30;
const NO_ROOM: u64 = 16 << 20;

/// How much of the store is read record by record. It takes a fraction of a second.
const MOST_READ: u64 = 32 << 20;

impl Doctor {
    pub(super) fn storage(&self) -> Vec<DoctorCheck> {
        let elsewhere = self.capture.command_with_values("store", ["shadowtap-captures"]);
        self.store_checks().unwrap_or_else(|error| vec![DoctorCheck::failed("store", error, elsewhere)])
    }

    fn store_checks(&self) -> Result<Vec<DoctorCheck>> {
        let (store, shown) = (Store::open(&self.store)?, self.store.display());
        let sessions = store.sessions()?;
        // It may not be made yet.
        let folder = self.store.ancestors().find(|folder| folder.exists()).unwrap_or(&self.store);
        let room = tempfile::tempfile_in(folder).and_then(|_| fs2::available_space(folder));
        let room = room.with_context(|| format!("cannot write to the store at {shown}"))?;
        let held = text::pluralize(sessions.len() as u64, "session");
        let summary = format!("{shown} has {held}, and its disk has {} free", text::format_size(room));
        let prune = self.shadowtap("sessions prune --older-than 7d");
        let mut checks = vec![match room {
            ..NO_ROOM => DoctorCheck::failed("store", summary, prune),
            NO_ROOM..LITTLE_ROOM => DoctorCheck::new("store", CheckState::Note, summary).cured_by(prune),
            _ => DoctorCheck::new("store", CheckState::Ok, summary),
        }];
        checks.extend(self.privacy("store", &store.sessions_folder()));
        checks.extend(self.damage(&store, sessions));
        Ok(checks)
    }

    /// Opening a session finds missing and torn files. Only reading it finds a damaged block, so the newest are read.
    fn damage(&self, store: &Store, mut sessions: Vec<Session>) -> Vec<DoctorCheck> {
        sessions.reverse();
        let (mut checks, mut allowance, mut unread) = (Vec::new(), MOST_READ, 0);
        for (session, reader) in sessions.iter().zip(store.readers(sessions.clone(), Arc::new(SelectAll))) {
            let damage = reader.map(|reader| {
                match allowance.checked_sub(session.disk_size()) {
                    Some(left) => {
                        allowance = left;
                        reader.records_with_payloads().for_each(drop);
                    }
                    None => unread += 1,
                }
                reader.take_damage_warnings()
            });
            if let Some(first) = damage.unwrap_or_else(|error| vec![format!("{error:#}")]).first() {
                let message = format!("{first}. Export what you need of the rest before you delete it");
                checks.push(DoctorCheck::failed(
                    "store",
                    message,
                    self.shadowtap("sessions delete").arg(session.name()),
                ));
            }
        }
        if unread > 0 {
            let message = format!("to be quick, the records of {} were not read", text::pluralize(unread, "session"));
            checks
                .push(DoctorCheck::new("store", CheckState::Note, message).cured_by(self.shadowtap("sessions repair")));
        }
        checks
    }
}
