//! Stores each payload that is too large or too slow for a block in a file of its own. Such a payload is "spilled".

use std::{
    io::{self, Write},
    path::PathBuf,
};

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    DamageKind, Session,
    checksummed_frames::{self, AppendFile, FrameReader},
};
use crate::{
    files,
    model::{Note, Record, RecordId, limits},
};

/// A finished payload up to this size moves into its record, and its file is deleted.
const MAX_INLINE_BYTES: usize = 64 << 10;

fn payload_path(session: &Session, id: RecordId) -> PathBuf {
    session.payloads_folder().join(id.to_string())
}

/// Copies a spilled payload to `out`. Returns how many of its stored bytes are unreadable or gone.
pub(super) fn copy(session: &Session, record: &Record, out: &mut dyn Write) -> io::Result<u64> {
    // The notes of such a record say already that its file may hold less than its size.
    let may_be_short = record.notes.iter().any(|note| matches!(note, Note::Unfinished | Note::PayloadMissing(_)));
    let expected_bytes = if may_be_short { 0 } else { record.size };

    let mut frames = match FrameReader::open(&payload_path(session, record.id), 0) {
        Ok(frames) => frames,
        // A payload that was still arriving may have no file yet, or may have moved into its record since.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(expected_bytes),
        Err(error) => return Err(error),
    };
    let mut copied_bytes = 0;
    while let Some(frame) = frames.next_frame() {
        out.write_all(&frame.payload)?;
        copied_bytes += frame.payload.len() as u64;
    }
    Ok(expected_bytes.saturating_sub(copied_bytes).max(frames.skipped_bytes))
}

/// Loads a spilled payload into its record, unless it is past the size limit on a message. If the payload is damaged,
/// the record gets what is left of it and a note, and the damage is returned.
pub(super) fn load(session: &Session, record: &mut Record) -> Result<(), DamageKind> {
    if !record.spilled || record.size > limits::MAX_MESSAGE_BYTES as u64 {
        return Ok(());
    }
    // An unfinished payload may have grown since its record was written, but by an eighth at most.
    let mut payload = Vec::new();
    let is_whole = matches!(copy(session, record, &mut payload), Ok(0));
    record.set_raw(payload.into());
    record.spilled = false;

    if !is_whole {
        record.notes.push(damaged_payload_note());
        return Err(DamageKind::BodyFile { id: record.id });
    }
    Ok(())
}

/// Returns the note for a record whose stored payload cannot be read whole.
pub(super) fn damaged_payload_note() -> Note {
    Note::PayloadMissing("the store is damaged".into())
}

/// Writes the files of the payloads that are still arriving.
#[derive(Default)]
pub(super) struct PayloadFileWriter {
    arriving: HashMap<RecordId, ArrivingPayload>,
}

#[derive(Default)]
struct ArrivingPayload {
    file: Option<AppendFile>,
    /// The bytes that could not be written. Once a piece is lost, later ones are not written after the gap.
    unwritten_bytes: u64,
}

impl PayloadFileWriter {
    /// Appends a piece to the payload of record `id`. Returns the file that now needs a sync.
    pub(super) fn append(&mut self, session: &Session, id: RecordId, piece: &[u8]) -> io::Result<&AppendFile> {
        let payload = self.arriving.entry(id).or_default();
        let has_gap = payload.unwritten_bytes > 0;
        // The piece counts as unwritten until the write has succeeded.
        payload.unwritten_bytes += piece.len() as u64;
        if has_gap {
            return Err(io::Error::other("an earlier piece of this body was lost"));
        }

        if payload.file.is_none() {
            files::create_private_folder(&session.payloads_folder())?;
        }
        let file = AppendFile::get_or_open(&mut payload.file, || payload_path(session, id))?;
        file.append(&[&checksummed_frames::frame_header(piece), piece])?;
        payload.unwritten_bytes = 0;
        Ok(file)
    }

    /// Decides whether a finished payload stays in its file or in its record, never both, and updates `record`.
    /// Returns the path of the file if it is no longer needed.
    pub(super) fn finish(&mut self, session: &Session, record: &mut Record) -> Option<PathBuf> {
        if record.is_unfinished() {
            return None;
        }
        let ArrivingPayload { unwritten_bytes, .. } = self.arriving.remove(&record.id)?;
        if !record.spilled && (unwritten_bytes > 0 || record.raw.len() <= MAX_INLINE_BYTES) {
            return Some(payload_path(session, record.id));
        }

        if unwritten_bytes > 0 {
            record.notes.push(Note::PayloadMissing(format!("its last {unwritten_bytes} bytes could not be stored")));
        }
        record.spilled = true;
        record.raw = Bytes::new();
        None
    }
}
