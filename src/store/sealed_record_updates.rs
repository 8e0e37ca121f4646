//! Changes to a record after its block was sealed: it got its answer, or a newer version replaced it.
//!
//! Blocks never change, so these changes go in a file of their own, and readers apply them.

use std::{collections::BTreeMap, fs::File, io, ops::RangeInclusive, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{DamageKind, Session, checksummed_frames::FrameReader, stored_record::StoredRecord};
use crate::model::{Record, RecordId};

/// Links a request, or an event that asked for an ack, to the answer that came after its block was sealed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LateAnswer {
    pub(super) request_id: RecordId,
    pub(super) answer_id: RecordId,
    pub(super) took: Option<Duration>,
}

/// One frame of the amendments file. The variants are stored by name.
#[derive(Serialize, Deserialize)]
pub(super) enum Amendment<'a> {
    Answers(Vec<LateAnswer>),
    /// A newer version of a record, with its payload.
    Revision(#[serde(borrow)] Box<StoredRecord<'a>>),
}

/// The bytes of the amendments file that are in no valid frame.
#[derive(Default)]
pub(super) struct UnreadAmendments {
    pub(super) skipped_bytes: u64,
    /// The bytes after the last whole frame. While the session is live, they may be a write in progress.
    pub(super) trailing_bytes: u64,
}

/// What a reader has read of a session's amendments.
#[derive(Default)]
pub(super) struct Amendments {
    /// The answers, sorted by `request_id`.
    answers: Vec<LateAnswer>,
    /// The offset in the file of each revised record's newest version.
    revision_offsets: BTreeMap<RecordId, u64>,
    /// The file, once it has a revision. It stays open, since `redecode` and `delete` remove it under a reader.
    file: Option<Mutex<File>>,
    /// How far the file has been read.
    pub(super) read_offset: u64,
}

impl Amendments {
    /// Reads the amendments that were written since the last call, and adds the ids of their records to `changed`.
    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<RecordId>) -> io::Result<UnreadAmendments> {
        let file = match File::open(session.amendments_path()) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(UnreadAmendments::default()),
            Err(error) => return Err(error),
        };
        let mut frames = FrameReader::new(file.try_clone()?, self.read_offset)?;
        let known_answers = self.answers.len();
        while let Some(frame) = frames.next_frame() {
            match rmp_serde::from_slice(&frame.payload) {
                Ok(Amendment::Answers(answers)) => self.answers.extend(answers),
                Ok(Amendment::Revision(record)) => {
                    self.revision_offsets.insert(record.id, frame.start);
                    changed.push(record.id);
                }
                Err(_) => frames.skipped_bytes += frame.payload.len() as u64,
            }
        }

        if self.answers.len() > known_answers {
            changed.extend(self.answers[known_answers..].iter().map(|answer| answer.request_id));
            self.answers.sort_by_key(|answer| answer.request_id);
        }
        self.read_offset = frames.offset;
        if !self.revision_offsets.is_empty() {
            self.file = Some(file.into());
        }
        Ok(UnreadAmendments { skipped_bytes: frames.skipped_bytes, trailing_bytes: frames.trailing_bytes() })
    }

    pub(super) fn revised_ids(&self) -> impl Iterator<Item = RecordId> {
        self.revision_offsets.keys().copied()
    }

    /// Whether any record with one of these ids has a newer version.
    pub(super) fn revises_any(&self, ids: RangeInclusive<RecordId>) -> bool {
        self.revision_offsets.range(ids).next().is_some()
    }

    /// Brings a record up to date. Returns `true` if a newer version replaced it, which then has its payload already.
    pub(super) fn apply(&self, record: &mut Record) -> Result<bool, DamageKind> {
        if let Ok(position) = self.answers.binary_search_by_key(&record.id, |answer| answer.request_id) {
            let answer = self.answers[position];
            record.set_answer(answer.answer_id, answer.took);
        }
        let Some(&offset) = self.revision_offsets.get(&record.id) else { return Ok(false) };
        let newer = self.read_revision(offset).ok_or(DamageKind::Revision { id: record.id })?;
        record.revise(newer);
        Ok(true)
    }

    /// Reads the revision whose frame starts at `offset`. Returns `None` if it is damaged.
    fn read_revision(&self, offset: u64) -> Option<Record> {
        let payload = {
            // Clones of a file share one position, so the lock is held while the clone is read.
            let file = self.file.as_ref()?.lock();
            FrameReader::new(file.try_clone().ok()?, offset).ok()?.payload_at(offset)?
        };
        match rmp_serde::from_slice(&payload).ok()? {
            Amendment::Revision(record) => Some(Record::from(*record)),
            Amendment::Answers(_) => None,
        }
    }
}
