//! The user's marks and comments. Nothing can rebuild them, so they are a file beside the records and
//! not rows of the index. Any process may append to it; a record's last entry counts.

use std::{collections::BTreeMap, io::Write, ops::RangeInclusive};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Session,
    frames::{self, Frames},
};
use crate::{
    files,
    model::{Id, Record},
};

#[derive(Serialize, Deserialize)]
enum Entry {
    Mark(Id, bool),
    Comment(Id, Option<String>),
}

impl Session {
    pub fn mark(&self, id: Id, marked: bool) -> Result<()> {
        self.annotate(&Entry::Mark(id, marked))
    }

    /// An empty comment removes it.
    pub fn comment(&self, id: Id, comment: &str) -> Result<()> {
        self.annotate(&Entry::Comment(id, (!comment.is_empty()).then(|| comment.into())))
    }

    fn annotate(&self, entry: &Entry) -> Result<()> {
        let mut frame = Vec::new();
        frames::push(&mut frame, entry);
        let file = files::private_file().append(true).open(self.marks());
        file.and_then(|mut file| file.write_all(&frame))
            .with_context(|| format!("cannot write {}", self.marks().display()))
    }
}

#[derive(Default)]
pub(super) struct Marks {
    entries: BTreeMap<Id, (bool, Option<String>)>,
    read: u64,
}

impl Marks {
    pub(super) fn load(session: &Session) -> Self {
        let mut marks = Self::default();
        marks.refresh(session, &mut Vec::new());
        marks
    }

    pub(super) fn refresh(&mut self, session: &Session, changed: &mut Vec<Id>) {
        let Ok(mut frames) = Frames::open(&session.marks(), self.read) else { return };
        while let Some((_, frame)) = frames.next() {
            let Ok(entry @ (Entry::Mark(id, _) | Entry::Comment(id, _))) = rmp_serde::from_slice(&frame) else {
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
    }

    pub(super) fn any_within(&self, ids: RangeInclusive<Id>) -> bool {
        self.entries.range(ids).next().is_some()
    }

    pub(super) fn apply(&self, record: &mut Record) {
        if let Some(entry) = self.entries.get(&record.id) {
            (record.marked, record.comment) = entry.clone();
        }
    }
}
