//! What changed after a record's block was sealed: it got its answer, or a newer version of itself.

use std::{collections::BTreeMap, fs::File, io, ops::RangeInclusive, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{DamageKind, Session, frames::Frames, stored_record::StoredRecord};
use crate::model::{Record, RecordId};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) asked: RecordId,
    pub(super) answer: RecordId,
    pub(super) took: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Amendment<'a> {
    Answers(Vec<Answer>),
    Revision(#[serde(borrow)] Box<StoredRecord<'a>>),
}

#[derive(Default)]
pub(super) struct Late {
    /// In the order of what was asked.
    answers: Vec<Answer>,
    /// Where each record's newest version is in the file.
    revisions: BTreeMap<RecordId, u64>,
    /// The file, once it has a revision. It stays open, since `redecode` and `delete` remove it under a reader.
    file: Option<Mutex<File>>,
    /// How far the file was read.
    pub(super) read: u64,
}

impl Late {
    /// Gives the number of unreadable bytes between frames, and after the last.
    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<RecordId>) -> io::Result<(u64, u64)> {
        let file = match File::open(session.late()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((0, 0)),
            file => file?,
        };
        let mut frames = Frames::of(file.try_clone()?, self.read)?;
        let known = self.answers.len();
        while let Some((offset, frame)) = frames.next() {
            match rmp_serde::from_slice(&frame) {
                Ok(Amendment::Answers(answers)) => self.answers.extend(answers),
                Ok(Amendment::Revision(record)) => {
                    self.revisions.insert(record.id, offset);
                    changed.push(record.id);
                }
                Err(_) => frames.skipped += frame.len() as u64,
            }
        }
        if self.answers.len() > known {
            changed.extend(self.answers[known..].iter().map(|answer| answer.asked));
            self.answers.sort_by_key(|answer| answer.asked);
        }
        self.read = frames.offset;
        if !self.revisions.is_empty() {
            self.file = Some(file.into());
        }
        Ok((frames.skipped, frames.rest()))
    }

    pub(super) fn revised_ids(&self) -> impl Iterator<Item = RecordId> {
        self.revisions.keys().copied()
    }

    pub(super) fn revises_any(&self, ids: RangeInclusive<RecordId>) -> bool {
        self.revisions.range(ids).next().is_some()
    }

    /// Brings a record up to date, and says whether it is a newer version, which has its payload with it.
    pub(super) fn apply(&self, record: &mut Record) -> Result<bool, DamageKind> {
        if let Ok(found) = self.answers.binary_search_by_key(&record.id, |answer| answer.asked) {
            record.set_answer(self.answers[found].answer, self.answers[found].took);
        }
        let Some(&offset) = self.revisions.get(&record.id) else { return Ok(false) };
        let newer = self.revision_at(offset).ok_or(DamageKind::Revision { id: record.id })?;
        record.revise(newer);
        Ok(true)
    }

    fn revision_at(&self, offset: u64) -> Option<Record> {
        let frame = {
            // Clones of a file share one position.
            let file = self.file.as_ref()?.lock();
            Frames::of(file.try_clone().ok()?, offset).ok()?.frame_at(offset)?
        };
        match rmp_serde::from_slice(&frame).ok()? {
            Amendment::Revision(record) => Some(Record::from(*record)),
            Amendment::Answers(_) => None,
        }
    }
}
