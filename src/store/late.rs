//! What changed after a record's block was sealed: it got its answer, or a newer version of itself.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Session, frames::Frames};
use crate::model::{Id, Record};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) asked: Id,
    pub(super) answer: Id,
    pub(super) took: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Amendment {
    Answers(Vec<Answer>),
    Revision(Box<Record>),
}

#[derive(Default)]
pub(super) struct Late {
    /// In the order of what was asked.
    answers: Vec<Answer>,
    /// Where each record's newest version is in the file.
    revisions: BTreeMap<Id, u64>,
    read: u64,
}

impl Late {
    /// Gives the number of unreadable bytes.
    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<Id>) -> u64 {
        let Ok(mut frames) = Frames::open(&session.late(), self.read) else { return 0 };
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
        frames.skipped
    }

    pub(super) fn revises_any(&self, ids: RangeInclusive<Id>) -> bool {
        self.revisions.range(ids).next().is_some()
    }

    /// Brings a record up to date, and says whether it is a newer version, which has its payload with it.
    pub(super) fn apply(&self, session: &Session, record: &mut Record) -> bool {
        if let Ok(found) = self.answers.binary_search_by_key(&record.id, |answer| answer.asked) {
            record.answered_by(self.answers[found].answer, self.answers[found].took);
        }
        let frame =
            self.revisions.get(&record.id).and_then(|&offset| Frames::open(&session.late(), offset).ok()?.next());
        let Some(Ok(Amendment::Revision(newer))) = frame.map(|(_, frame)| rmp_serde::from_slice(&frame)) else {
            return false;
        };
        record.revise(*newer);
        true
    }
}
