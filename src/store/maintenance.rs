//! Operations on whole sessions and on the index: rename, delete, repair and rewrite.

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
    block::Section,
    block_decoder::BlockDecoder,
    checksummed_frames::{self, FrameReader},
    index::{self, CatalogBlock},
    index_database, session,
    writer::WriteMode,
};
use crate::{
    files,
    model::{Record, RecordId, RecordSink},
};

impl Store {
    pub fn rename(&self, session: &Session, name: &str) -> Result<()> {
        let _store_lock = self.lock()?;
        let mut others = self.sessions()?;
        let position = others.iter().position(|other| other.is_same_as(session));
        let current = position.map(|position| others.remove(position));
        session::validate_name(name, &others)?;

        let mut current = current.context("that session was just deleted")?;
        current.name = name.into();
        Ok(current.save_metadata()?)
    }

    /// Deletes all of `sessions` or, if one of them is being written, none.
    pub fn delete(&self, sessions: &[Session]) -> Result<()> {
        for session in sessions {
            self.lock_session(session)?;
        }
        for session in sessions {
            let cannot_delete = || format!("cannot delete {}", session.folder.display());
            let (current, session_lock) = self.lock_session(session)?;

            let store_lock = self.lock()?;
            let unlisted = current.unlist(session_lock).with_context(cannot_delete)?;
            drop(store_lock);

            self.remove_unlisted(unlisted).with_context(cannot_delete)?;
        }
        self.compact_index()
    }

    /// Frees the room that the index spends on sessions and editions that are gone.
    pub fn compact_index(&self) -> Result<()> {
        if self.exists() {
            index::retain_sessions(self, &self.sessions()?);
        }
        Ok(())
    }

    /// Deletes the index. Each session is indexed again when it is next read.
    pub fn delete_index(&self) {
        if self.exists() {
            index_database::delete(self);
        }
    }

    /// Writes back the block summaries that are damaged in a session's segment but whole in the index, which may
    /// hold the only copy. Returns how many it restored.
    pub fn restore_summaries(&self, session: &Session) -> io::Result<u64> {
        let catalog = index::look_up(self, std::slice::from_ref(session), &IndexQuery::Anything).remove(0);
        let mut restored = 0;
        for CatalogBlock { location, .. } in &catalog.blocks {
            let mut frame = Vec::new();
            checksummed_frames::push_frame(&mut frame, &location.summary);
            let Some(start) = location.offset.checked_sub(frame.len() as u64) else { continue };
            if FrameReader::open(&session.segment_path(), start)?.payload_at(start).is_some() {
                continue;
            }

            // The checksums of the sections show that this summary belongs here.
            let segment = Mutex::new(File::options().read(true).write(true).open(session.segment_path())?);
            let mut block = BlockDecoder::new(&segment, location);
            if block.read_section(Section::Text).is_ok() && block.read_section(Section::Meta).is_ok() {
                let mut segment = segment.lock();
                segment.seek(SeekFrom::Start(start))?;
                segment.write_all(&frame)?;
                segment.sync_data()?;
                restored += 1;
            }
        }
        Ok(restored)
    }

    /// Writes a new edition of a session. `change` may alter anything in a record except its id, and returns any
    /// earlier records that it revises. The old edition stays until the new one is all on disk, so this is safe to
    /// interrupt.
    ///
    /// A session with unreadable records is refused. One that only ends in a torn write keeps its old files too.
    /// Returns the damage that did not prevent the rewrite.
    pub fn rewrite(&self, session: &Session, change: impl FnMut(&mut Record) -> Vec<Record>) -> Result<Vec<Damage>> {
        let (session, session_lock) = self.lock_session(session)?;
        let reader = self.reader(&session)?;
        ensure_rewritable(&reader)?;
        session.remove_other_editions();

        let mut new_edition = session.clone();
        new_edition.edition = rand::random();
        let mut writer = Writer::new(self.clone(), new_edition, session_lock.try_clone()?, WriteMode::Rewrite)?;
        copy_records(&reader, &mut writer, change);
        let written = writer.finish().and_then(|new_edition| {
            // Reading the records may have revealed more damage.
            ensure_rewritable(&reader)?;
            Ok(new_edition)
        });
        let damage = reader.damage();
        drop(reader);

        let _store_lock = self.lock()?;
        // The session may have been renamed meanwhile.
        let mut current = session.reload()?;
        let new_edition = match written {
            Ok(new_edition) => new_edition,
            Err(error) => {
                current.remove_other_editions();
                return Err(error);
            }
        };
        self.upgrade_format()?;
        if damage.iter().any(|damage| matches!(damage.kind, DamageKind::Torn { .. })) {
            current.kept_editions.push(current.edition);
        }
        current.edition = new_edition.edition;
        current.final_lengths = new_edition.final_lengths;

        // The old files may go only once the switch would survive a power cut.
        let cannot_write = || format!("cannot write to {}", current.folder.display());
        current.save_metadata().with_context(cannot_write)?;
        files::sync_folder(&current.folder).with_context(cannot_write)?;
        current.remove_other_editions();
        Ok(damage)
    }

    /// Keeps other processes from changing a session. Returns the session's current state, and the lock.
    fn lock_session(&self, session: &Session) -> Result<(Session, File)> {
        let _store_lock = self.lock()?;
        let current = session.reload()?;
        let session_lock = current.lock_against_writers()?;
        Ok((current, session_lock))
    }
}

/// Fails if the reader has found damage that a rewrite would make permanent.
fn ensure_rewritable(reader: &Reader) -> Result<()> {
    if let Some(damage) = reader.damage().iter().find(|damage| !damage.kind.allows_rewrite()) {
        bail!("{damage}; it was left as it is");
    }
    Ok(())
}

/// Passes every record through `change` to `writer`. All editions share the payload files, so a spilled payload is
/// loaded for `change` but stays in its file.
fn copy_records(reader: &Reader, writer: &mut Writer, mut change: impl FnMut(&mut Record) -> Vec<Record>) {
    let mut spilled_ids = HashSet::default();
    for mut record in reader.records_as_stored() {
        if record.spilled {
            spilled_ids.insert(record.id);
            let mut loaded = record.clone();
            if reader.load_spilled_payload(&mut loaded).is_err() {
                // What was decoded from the whole payload is better than what its remains would give.
                writer.add(record);
                continue;
            }
            record = loaded;
        }
        for earlier in change(&mut record) {
            writer.revise(unload_if_spilled(earlier, &spilled_ids));
        }
        writer.add(unload_if_spilled(record, &spilled_ids));
    }
}

fn unload_if_spilled(mut record: Record, spilled_ids: &HashSet<RecordId>) -> Record {
    if spilled_ids.contains(&record.id) {
        record.spilled = true;
        record.raw = Bytes::new();
    }
    record
}
