//! The store: readable, writable, private, and with room.

use anyhow::{Context, Result};

use super::{Check, Doctor, State};
use crate::{model::text, setup::CommandLine, store::Store};

/// A game's download of its assets alone can take more.
const LITTLE_ROOM: u64 = 1 << 30;
const NO_ROOM: u64 = 16 << 20;

impl Doctor {
    pub(super) fn storage(&self) -> Vec<Check> {
        let elsewhere = |error| vec![Check::failed("store", error, CommandLine::new("shadowtap capture --store DIR"))];
        self.store_checks().unwrap_or_else(elsewhere)
    }

    fn store_checks(&self) -> Result<Vec<Check>> {
        let (store, shown) = (Store::open(&self.store)?, self.store.display());
        let sessions = store.sessions()?;
        // It may not be made yet.
        let folder = self.store.ancestors().find(|folder| folder.exists()).unwrap_or(&self.store);
        let room = tempfile::tempfile_in(folder).and_then(|_| fs2::available_space(folder));
        let room = room.with_context(|| format!("cannot write to the store at {shown}"))?;
        let held = text::count(sessions.len() as u64, "session");
        let summary = format!("{shown} has {held}, and its disk has {} free", text::size(room));
        let prune = self.shadowtap("sessions prune --older-than 7d");
        let mut checks = vec![match room {
            ..NO_ROOM => Check::failed("store", summary, prune),
            NO_ROOM..LITTLE_ROOM => Check::new("store", State::Note, summary).cured_by(prune),
            _ => Check::new("store", State::Ok, summary),
        }];
        checks.extend(self.privacy("store", &store.sessions_folder()));
        for session in sessions {
            let damage = store.reader(&session).map(|reader| {
                reader.whole_records().for_each(drop);
                reader.take_damage()
            });
            if let Some(first) = damage.unwrap_or_else(|error| vec![format!("{error:#}")]).first() {
                let message = format!("{first}. Export what you need of the rest before you delete it");
                checks.push(Check::failed("store", message, self.shadowtap("sessions delete").arg(session.name())));
            }
        }
        Ok(checks)
    }
}
