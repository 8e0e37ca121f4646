//! Changing whole sessions.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::Mutex;

use super::{
    Damage, DamageKind, IndexQuery, Reader, Session, Store, Writer,
    block::{Block, Section},
    frames::{self, Frames},
    index,
    session::{self, Unlisted},
    writer::Purpose,
};
use crate::{
    files,
    model::{Record, RecordId, RecordSink},
};

impl Store {
    pub fn rename(&self, session: &Session, name: &str) -> Result<()> {
        let _guard = self.lock()?;
        let (this, others): (Vec<_>, Vec<_>) =
            self.sessions()?.into_iter().partition(|other| other.is_same_as(session));
        session::check_name(name, &others)?;
        let mut this = this.into_iter().next().context("that session was just deleted")?;
        this.name = name.into();
        Ok(this.save()?)
    }

    /// All of them or, if one is being written, none.
    pub fn delete(&self, sessions: &[Session]) -> Result<()> {
        sessions.iter().try_for_each(|session| self.hold(session).map(drop))?;
        for session in sessions {
            let cannot_delete = || format!("cannot delete {}", session.folder.display());
            let (session, lock) = self.hold(session)?;
            let guard = self.lock()?;
            let unlisted = session.unlist(lock).with_context(cannot_delete)?;
            drop(guard);
            self.remove(unlisted).with_context(cannot_delete)?;
        }
        self.compact_index()
    }

    /// Removes what a killed import or a killed `delete` left behind. What cannot go now is tried again next time.
    pub fn remove_abandoned(&self) {
        for (_, folder) in self.session_folders().unwrap_or_default() {
            if !Unlisted::is_at(&folder) {
                continue;
            }
            let abandoned = self.lock().ok().and_then(|_guard| Unlisted::if_abandoned(folder));
            if let Some(unlisted) = abandoned {
                let _ = self.remove(unlisted);
            }
        }
    }

    pub(super) fn remove(&self, unlisted: Unlisted) -> io::Result<()> {
        unlisted.remove_records()?;
        // The folder's number becomes free, so no session may start meanwhile.
        let _guard = self.lock()?;
        unlisted.remove_folder()
    }

    /// Keeps other processes from changing a session, and gives the session as it is now.
    fn hold(&self, session: &Session) -> Result<(Session, File)> {
        let _guard = self.lock()?;
        let current = session.reload()?;
        let lock = current.hold()?;
        Ok((current, lock))
    }

    /// Gives back the room that the index spends on sessions and editions that are gone.
    pub fn compact_index(&self) -> Result<()> {
        if self.exists() {
            index::retain(self, &self.sessions()?);
        }
        Ok(())
    }

    /// Throws the index away. Each session is indexed again when it is next read.
    pub fn delete_index(&self) {
        if self.exists() {
            index::clear(self);
        }
    }

    /// Writes back the block summaries that are damaged in a session's segment but whole in the index, which may
    /// hold the only copy. Gives how many it restored.
    pub fn restore_summaries(&self, session: &Session) -> io::Result<u64> {
        let catalog = index::look_up(self, std::slice::from_ref(session), &IndexQuery::Anything).remove(0);
        let mut restored = 0;
        for (place, _) in &catalog.blocks {
            let mut frame = Vec::new();
            frames::push(&mut frame, &place.summary);
            let Some(start) = place.offset.checked_sub(frame.len() as u64) else { continue };
            if Frames::open(&session.blocks(), start)?.frame_at(start).is_some() {
                continue;
            }
            // The checksums of the sections show that this summary belongs here.
            let segment = Mutex::new(File::options().read(true).write(true).open(session.blocks())?);
            let mut block = Block::new(&segment, place);
            if block.section(Section::Text).is_ok() && block.section(Section::Meta).is_ok() {
                let mut segment = segment.lock();
                segment.seek(SeekFrom::Start(start))?;
                segment.write_all(&frame)?;
                segment.sync_data()?;
                restored += 1;
            }
        }
        Ok(restored)
    }

    /// Writes a session anew. `change` may alter each record but for its id, and gives any earlier ones that it
    /// revises. The old records stand until the new ones are all on disk, so it is safe to interrupt.
    ///
    /// A session with unreadable records is refused. One that only ends in a torn write keeps its old files too.
    /// Gives the damage that did not stand in the way.
    pub fn rewrite(&self, session: &Session, change: impl FnMut(&mut Record) -> Vec<Record>) -> Result<Vec<Damage>> {
        let (session, lock) = self.hold(session)?;
        let reader = self.reader(&session)?;
        refuse_damaged(&reader)?;
        session.remove_other_editions();
        let mut next = session.clone();
        next.edition = rand::random();
        let mut writer = Writer::new(self.clone(), next, lock.try_clone()?, Purpose::Rewrite)?;
        copy_records(&reader, &mut writer, change);
        let written = writer.finish().and_then(|next| refuse_damaged(&reader).map(|()| next));
        let damage = reader.damage();
        drop(reader);

        let _guard = self.lock()?;
        // It may have been renamed meanwhile.
        let mut current = session.reload()?;
        let next = written.inspect_err(|_| current.remove_other_editions())?;
        self.upgrade_format()?;
        if damage.iter().any(|damage| matches!(damage.kind, DamageKind::Torn { .. })) {
            current.kept_editions.push(current.edition);
        }
        current.edition = next.edition;
        current.lengths = next.lengths;
        // The old files may go only once the switch would survive a power cut.
        let switched = current.save().and_then(|()| files::sync_folder(&current.folder));
        switched.with_context(|| format!("cannot write to {}", current.folder.display()))?;
        current.remove_other_editions();
        Ok(damage)
    }
}

fn refuse_damaged(reader: &Reader) -> Result<()> {
    if let Some(damage) = reader.damage().iter().find(|damage| !damage.kind.allows_rewrite()) {
        bail!("{damage}; it was left as it is");
    }
    Ok(())
}

/// Every edition shares the files in `bodies/`, so a payload that is in one stays there.
fn copy_records(reader: &Reader, writer: &mut Writer, mut change: impl FnMut(&mut Record) -> Vec<Record>) {
    let mut spilled = HashSet::default();
    let unload = |mut record: Record, spilled: &HashSet<RecordId>| {
        if spilled.contains(&record.id) {
            record.spilled = true;
            record.raw = Bytes::new();
        }
        record
    };
    for mut record in reader.stored_records() {
        if record.spilled {
            spilled.insert(record.id);
            let mut loaded = record.clone();
            if reader.load_body(&mut loaded).is_err() {
                // What was decoded from the whole payload is better than what its remains would give.
                writer.add(record);
                continue;
            }
            record = loaded;
        }
        for earlier in change(&mut record) {
            writer.revise(unload(earlier, &spilled));
        }
        writer.add(unload(record, &spilled));
    }
}
