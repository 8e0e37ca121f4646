//! Stores the marks and comments that the user puts on records.
//!
//! Nothing can rebuild them, so they are in a file beside the records and not in the index. Any process may append to
//! that file, and a record's last entry wins.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    ops::RangeInclusive,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    DamageKind, Session,
    checksummed_frames::{self, FrameReader},
};
use crate::{
    files,
    model::{Record, RecordId},
};

/// One frame of the marks file. The variants are stored by name.
#[derive(Serialize, Deserialize)]
enum MarkChange {
    /// Sets or clears a record's mark.
    Mark(RecordId, bool),
    /// Sets or removes a record's comment.
    Comment(RecordId, Option<String>),
}

impl Session {
    /// Sets or clears the mark of record `id`.
    pub fn mark(&self, id: RecordId, marked: bool) -> Result<()> {
        self.save_mark_change(&MarkChange::Mark(id, marked))
    }

    /// Sets the comment of record `id`. An empty comment removes it.
    pub fn comment(&self, id: RecordId, comment: &str) -> Result<()> {
        let comment = if comment.is_empty() { None } else { Some(comment.into()) };
        self.save_mark_change(&MarkChange::Comment(id, comment))
    }

    pub(super) fn open_marks_file(&self) -> io::Result<File> {
        files::private_file_options().append(true).open(self.marks_path())
    }

    fn save_mark_change(&self, change: &MarkChange) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.marks_path().display());
        let mut frame = Vec::new();
        checksummed_frames::push_frame(&mut frame, change);

        let mut file = self.open_marks_file().with_context(cannot_write)?;
        file.write_all(&frame).with_context(cannot_write)?;
        file.sync_data().with_context(cannot_write)
    }
}

/// Encodes the mark and the comment of an imported record as frames of the marks file. Most records give none.
pub(super) fn encode_frames(record: &Record) -> Vec<u8> {
    let mut frames = Vec::new();
    if record.marked {
        checksummed_frames::push_frame(&mut frames, &MarkChange::Mark(record.id, true));
    }
    if let Some(comment) = &record.comment
        && !comment.is_empty()
    {
        checksummed_frames::push_frame(&mut frames, &MarkChange::Comment(record.id, Some(comment.clone())));
    }
    frames
}

/// What a reader has read of a session's marks and comments.
#[derive(Default)]
pub(super) struct Marks {
    annotations: BTreeMap<RecordId, Annotation>,
    /// How far the file has been read.
    read_offset: u64,
}

#[derive(Default)]
struct Annotation {
    is_marked: bool,
    comment: Option<String>,
}

impl Marks {
    /// Reads a session's marks and ignores any damage, which the session's reader reports.
    pub(super) fn load(session: &Session) -> Self {
        let mut marks = Self::default();
        let _ = marks.refresh(session, &mut Vec::new());
        marks
    }

    /// Reads the changes that were written since the last call, and adds the ids of their records to `changed`.
    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<RecordId>) -> Result<(), DamageKind> {
        let mut frames = match FrameReader::open(&session.marks_path(), self.read_offset) {
            Ok(frames) => frames,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(_) => return Err(DamageKind::Marks),
        };
        while let Some(frame) = frames.next_frame() {
            match rmp_serde::from_slice(&frame.payload) {
                Ok(MarkChange::Mark(id, is_marked)) => {
                    self.annotations.entry(id).or_default().is_marked = is_marked;
                    changed.push(id);
                }
                Ok(MarkChange::Comment(id, comment)) => {
                    self.annotations.entry(id).or_default().comment = comment;
                    changed.push(id);
                }
                Err(_) => frames.skipped_bytes += frame.payload.len() as u64,
            }
        }
        self.read_offset = frames.offset;

        if frames.skipped_bytes + frames.trailing_bytes() > 0 {
            return Err(DamageKind::Marks);
        }
        Ok(())
    }

    /// Whether any record with one of these ids has, or once had, a mark or a comment.
    pub(super) fn any_within(&self, ids: RangeInclusive<RecordId>) -> bool {
        self.annotations.range(ids).next().is_some()
    }

    /// Gives `record` its mark and its comment.
    pub(super) fn apply(&self, record: &mut Record) {
        if let Some(annotation) = self.annotations.get(&record.id) {
            record.marked = annotation.is_marked;
            record.comment.clone_from(&annotation.comment);
        }
    }
}
