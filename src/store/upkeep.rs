//! Changing whole sessions.

use std::fs;

use anyhow::{Context, Result, bail};

use super::{Session, Store, Writer, index, session};
use crate::model::{Record, Sink};

impl Store {
    pub fn rename(&self, session: &Session, name: &str) -> Result<()> {
        let _guard = self.lock()?;
        let (this, others): (Vec<_>, Vec<_>) = self.sessions()?.into_iter().partition(|other| other.is(session));
        session::check_name(name, &others)?;
        let mut this = this.into_iter().next().context("that session was just deleted")?;
        this.name = name.into();
        Ok(this.save()?)
    }

    /// All of them or, if one is being written, none.
    pub fn delete(&self, sessions: &[Session]) -> Result<()> {
        sessions.iter().try_for_each(|session| session.hold().map(drop))?;
        for session in sessions {
            // Without its label it is gone for every reader at once.
            let lock = session.hold()?;
            let removed = fs::remove_file(session.folder.join("session.json"));
            drop(lock);
            removed
                .and_then(|()| fs::remove_dir_all(&session.folder))
                .with_context(|| format!("cannot delete {}", session.folder.display()))?;
        }
        self.tidy_index()
    }

    /// Gives back the room that the index spends on sessions and editions that are gone.
    pub fn tidy_index(&self) -> Result<()> {
        index::retain(self, &self.sessions()?);
        Ok(())
    }

    /// Throws the index away. Each session is indexed again when it is next read.
    pub fn forget_index(&self) {
        index::clear(self);
    }

    /// Writes a session anew. `change` may alter each record but for its id, and gives any earlier ones that it
    /// revises. The old records stand until the new ones are all on disk, so it is safe to interrupt.
    pub fn rewrite(&self, session: &Session, mut change: impl FnMut(&mut Record) -> Vec<Record>) -> Result<()> {
        let lock = session.hold()?;
        let reader = self.reader(&Session::load(session.folder.clone()).context("that session was just deleted")?)?;
        let mut next = reader.session().clone();
        next.remove_other_editions();
        next.edition = rand::random();
        let mut writer = Writer::rewriting(self.clone(), next, lock.try_clone()?)?;
        for mut record in reader.whole_records() {
            change(&mut record).into_iter().for_each(|earlier| writer.revise(earlier));
            writer.add(record);
        }
        let (written, damage) = (writer.finish(), reader.take_damage());
        drop(reader);
        let _guard = self.lock()?;
        // It may have been renamed meanwhile.
        let mut current = Session::load(session.folder.clone()).context("that session was just deleted")?;
        let switched = written.and_then(|next| {
            if let Some(damage) = damage.iter().find(|damage| damage.contains(" lost")) {
                bail!("{damage}; it was left as it is");
            }
            current.edition = next.edition;
            Ok(current.save()?)
        });
        Session::load(current.folder).iter().for_each(Session::remove_other_editions);
        switched
    }
}
