//! The user's marks and comments. Nothing can rebuild them, so they are a file beside the records and
//! not rows of the index. Any process may append to it; a record's last entry counts.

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
    frames::{self, Frames},
};
use crate::{
    files,
    model::{Record, RecordId},
};

#[derive(Serialize, Deserialize)]
enum Entry {
    Mark(RecordId, bool),
    Comment(RecordId, Option<String>),
}

impl Session {
    pub fn mark(&self, id: RecordId, marked: bool) -> Result<()> {
        self.annotate(&Entry::Mark(id, marked))
    }

    /// An empty comment removes it.
    pub fn comment(&self, id: RecordId, comment: &str) -> Result<()> {
        self.annotate(&Entry::Comment(id, (!comment.is_empty()).then(|| comment.into())))
    }

    fn annotate(&self, entry: &Entry) -> Result<()> {
        let mut frame = Vec::new();
        frames::push(&mut frame, entry);
        let written = self.open_marks().and_then(|mut file| file.write_all(&frame).and_then(|()| file.sync_data()));
        written.with_context(|| format!("cannot write {}", self.marks().display()))
    }

    pub(super) fn open_marks(&self) -> io::Result<File> {
        files::private_file_options().append(true).open(self.marks())
    }
}

/// The entries for the mark and the comment that an imported record brings, if any.
pub(super) fn frames_of(record: &Record) -> Vec<u8> {
    let mut frames = Vec::new();
    if record.marked {
        frames::push(&mut frames, &Entry::Mark(record.id, true));
    }
    if let Some(comment) = record.comment.as_ref().filter(|comment| !comment.is_empty()) {
        frames::push(&mut frames, &Entry::Comment(record.id, Some(comment.clone())));
    }
    frames
}

#[derive(Default)]
pub(super) struct Marks {
    entries: BTreeMap<RecordId, (bool, Option<String>)>,
    read: u64,
}

impl Marks {
    pub(super) fn load(session: &Session) -> Self {
        let mut marks = Self::default();
        // The session's reader reports any damage.
        let _ = marks.refresh(session, &mut Vec::new());
        marks
    }

    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<RecordId>) -> Result<(), DamageKind> {
        let mut frames = match Frames::open(&session.marks(), self.read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            frames => frames.map_err(|_| DamageKind::Marks)?,
        };
        while let Some((_, frame)) = frames.next() {
            let Ok(entry @ (Entry::Mark(id, _) | Entry::Comment(id, _))) = rmp_serde::from_slice(&frame) else {
                frames.skipped += frame.len() as u64;
                continue;
            };
            let (marked, comment) = self.entries.entry(id).or_default();
            match entry {
                Entry::Mark(_, new) => *marked = new,
                Entry::Comment(_, new) => *comment = new,
            }
            changed.push(id);
        }
        self.read = frames.offset;
        if frames.skipped + frames.rest() > 0 { Err(DamageKind::Marks) } else { Ok(()) }
    }

    pub(super) fn any_within(&self, ids: RangeInclusive<RecordId>) -> bool {
        self.entries.range(ids).next().is_some()
    }

    pub(super) fn apply(&self, record: &mut Record) {
        if let Some(entry) = self.entries.get(&record.id) {
            (record.marked, record.comment) = entry.clone();
        }
    }
}
