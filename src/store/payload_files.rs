//! Payloads too large or too slow for a block: a file of frames each.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use foldhash::HashMap;

use super::{
    DamageKind, Session,
    frames::{self, Frames, Log},
};
use crate::{
    files,
    model::{Note, Record, RecordId, limits},
};

/// A finished payload up to this size moves into its record, and its file goes.
const INLINE: usize = 64 << 10;

fn path(session: &Session, id: RecordId) -> PathBuf {
    session.bodies().join(id.to_string())
}

/// Copies a spilled payload, and gives how many of the bytes that were stored are unreadable or gone.
pub(super) fn copy(session: &Session, record: &Record, out: &mut dyn Write) -> io::Result<u64> {
    // The notes of such a record say already that its file may hold less than its size.
    let may_be_short = record.notes.iter().any(|note| matches!(note, Note::Unfinished | Note::PayloadMissing(_)));
    let expected = if may_be_short { 0 } else { record.size };
    let mut frames = match Frames::open(&path(session, record.id), 0) {
        // One that was still arriving may have no file yet, or have moved into its record since.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(expected),
        frames => frames?,
    };
    let mut copied = 0;
    while let Some((_, piece)) = frames.next() {
        out.write_all(&piece)?;
        copied += piece.len() as u64;
    }
    Ok(expected.saturating_sub(copied).max(frames.skipped))
}

/// Brings a spilled payload into its record, unless it is past the limit on a message. If the payload is damaged,
/// the record gets what is left of it, and a note.
pub(super) fn load(session: &Session, record: &mut Record) -> Result<(), DamageKind> {
    if !record.spilled || record.size > limits::MAX_MESSAGE_BYTES as u64 {
        return Ok(());
    }
    let mut payload = Vec::new();
    // An unfinished payload may have grown since its record was written, but by an eighth at most.
    let is_whole = matches!(copy(session, record, &mut payload), Ok(0));
    record.set_raw(payload.into());
    record.spilled = false;
    if !is_whole {
        record.notes.push(damaged_note());
        return Err(DamageKind::BodyFile { id: record.id });
    }
    Ok(())
}

/// The note on a record whose stored payload cannot be read whole.
pub(super) fn damaged_note() -> Note {
    Note::PayloadMissing("the store is damaged".into())
}

#[derive(Default)]
pub(super) struct Spills {
    open: HashMap<RecordId, Spill>,
}

#[derive(Default)]
struct Spill {
    log: Option<Log>,
    /// Once a piece is lost, later ones are not written after the gap.
    unwritten: u64,
}

impl Spills {
    pub(super) fn write(&mut self, session: &Session, id: RecordId, piece: &[u8]) -> io::Result<&Log> {
        let spill = self.open.entry(id).or_default();
        let was_whole = spill.unwritten == 0;
        spill.unwritten += piece.len() as u64;
        let log = match &mut spill.log {
            _ if !was_whole => return Err(io::Error::other("an earlier piece of this body was lost")),
            Some(log) => log,
            none => none
                .insert(files::create_private_folder(&session.bodies()).and_then(|()| Log::open(&path(session, id)))?),
        };
        log.append(&[&frames::head(piece), piece])?;
        spill.unwritten = 0;
        Ok(log)
    }

    /// Leaves a record's payload in its file or in the record, never both. Gives a file that can then go.
    pub(super) fn settle(&mut self, session: &Session, record: &mut Record) -> Option<PathBuf> {
        if record.is_unfinished() {
            return None;
        }
        let Spill { unwritten, .. } = self.open.remove(&record.id)?;
        if !record.spilled && (unwritten > 0 || record.raw.len() <= INLINE) {
            return Some(path(session, record.id));
        }
        if unwritten > 0 {
            record.notes.push(Note::PayloadMissing(format!("its last {unwritten} bytes could not be stored")));
        }
        record.spilled = true;
        record.raw = bytes::Bytes::new();
        None
    }
}
