//! Payloads too large or too slow for a block: a file of frames each.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use foldhash::{HashMap, HashSet};

use super::{
    Session,
    frames::{self, Frames, Log},
    session,
};
use crate::{
    files,
    model::{Id, Note, Record, limits},
};

/// A finished payload up to this size moves into its record, and its file goes.
const INLINE: usize = 64 << 10;

fn path(session: &Session, id: Id) -> PathBuf {
    session.bodies().join(id.to_string())
}

/// Copies a spilled payload, and gives how many of its bytes were unreadable.
pub(super) fn copy(session: &Session, record: &Record, out: &mut dyn Write) -> io::Result<u64> {
    let mut frames = match Frames::open(&path(session, record.id), 0) {
        // One that was still arriving may have no file yet, or have moved into its record since.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(if record.is_unfinished() { 0 } else { record.size });
        }
        frames => frames?,
    };
    while let Some((_, piece)) = frames.next() {
        out.write_all(&piece)?;
    }
    Ok(frames.skipped + if session.is_live() { 0 } else { frames.length - frames.offset })
}

/// Brings a spilled payload into its record, unless it is past the limit on a message.
pub(super) fn load(session: &Session, record: &mut Record) {
    if !record.spilled || record.size > limits::MESSAGE as u64 {
        return;
    }
    let mut payload = Vec::new();
    // An unfinished payload may have grown since its record was written, but by an eighth at most.
    if !matches!(copy(session, record, &mut payload), Ok(0)) {
        record.notes.push(Note::PayloadMissing("the store is damaged".into()));
    }
    record.set_raw(payload.into());
    record.spilled = false;
}

#[derive(Default)]
pub(super) struct Spills {
    open: HashMap<Id, Spill>,
    /// Those that an earlier edition of the session wrote.
    inherited: HashSet<Id>,
}

#[derive(Default)]
struct Spill {
    log: Option<Log>,
    /// Once a piece is lost, later ones are not written after the gap.
    unwritten: u64,
}

impl Spills {
    pub(super) fn inheriting(session: &Session) -> Self {
        let inherited = session::entries(&session.bodies()).filter_map(|(name, _)| name.parse().ok()).collect();
        Self { open: HashMap::default(), inherited }
    }

    pub(super) fn write(&mut self, session: &Session, id: Id, piece: &[u8]) -> io::Result<&Log> {
        let spill = self.open.entry(id).or_default();
        let was_whole = spill.unwritten == 0;
        spill.unwritten += piece.len() as u64;
        let log = match &mut spill.log {
            _ if !was_whole => return Err(io::Error::other("an earlier piece of this body was lost")),
            Some(log) => log,
            none => none.insert(files::private_folder(&session.bodies()).and_then(|()| Log::open(&path(session, id)))?),
        };
        log.append(&[&frames::head(piece), piece])?;
        spill.unwritten = 0;
        Ok(log)
    }

    /// Leaves a record's payload in its file or in the record, never both. Gives a file that can then go.
    pub(super) fn settle(&mut self, session: &Session, record: &mut Record) -> Option<PathBuf> {
        let stays = match (!record.is_unfinished()).then(|| self.open.remove(&record.id)).flatten() {
            None => self.inherited.contains(&record.id),
            Some(Spill { unwritten, .. }) if !record.spilled && (unwritten > 0 || record.raw.len() <= INLINE) => {
                return Some(path(session, record.id));
            }
            Some(Spill { unwritten, .. }) => {
                if unwritten > 0 {
                    record.notes.push(Note::PayloadMissing(format!("its last {unwritten} bytes could not be stored")));
                }
                true
            }
        };
        if stays {
            (record.spilled, record.raw) = (true, bytes::Bytes::new());
        }
        None
    }
}
