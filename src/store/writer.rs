//! Writes one session.
//!
//! Records gather in memory until they fill a block. [`Writer::flush`] copies the new ones to a tail file
//! meanwhile, so slow traffic is on disk at once, and fast traffic is written only once.

use std::{
    fs::File,
    io::{self, Write},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;

use super::{
    Session, Store, YieldTimer,
    amendments::{Amendment, Answer},
    block::{Encoder, Place},
    frames::{self, Log},
    ids,
    index::{GROUP, Group},
    marks,
    payload_files::Spills,
    session::Lengths,
    stored_record::StoredRecord,
    syncer::{Batch, Chores, Failures},
};
use crate::{
    files,
    model::{Record, RecordId, RecordSink, text},
};

/// A block is sealed at this much text, at twice as much payload, or at [`BLOCK_RECORDS`].
const BLOCK_TEXT: usize = 512 << 10;
const BLOCK_RECORDS: usize = 2048;

/// How often what was written is made to survive a power cut.
const SYNC_EVERY: Duration = Duration::from_millis(400);

const REMOVED: &str = "the session's files were removed from the store, or moved";

/// What a [`Writer`] writes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A session that readers see while it grows.
    Capture,
    /// A session that readers see only once it is whole.
    Import,
    /// Another edition of a session, from records that keep their ids and know their answers.
    Rewrite,
}

/// What could not be written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriteLoss {
    pub records: u64,
    pub bytes: u64,
    /// Why, for as long as writing keeps failing.
    pub cause: Option<String>,
}

impl std::fmt::Display for WriteLoss {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "{} and {} of payload went unrecorded",
            text::pluralize(self.records, "record"),
            text::format_size(self.bytes)
        )
    }
}

pub struct Writer {
    /// Only a live capture asks for them.
    pub yield_timer: YieldTimer,
    store: Store,
    session: Session,
    _lock: File,
    ids: Range<RecordId>,
    next_run: u64,
    record_count: u64,
    /// The bytes of payload that it was given.
    added_bytes: u64,
    purpose: Purpose,

    open: Vec<Record>,
    open_weight: usize,
    /// How many of the open records are in the tail, and which of those were revised since.
    tailed: usize,
    stale: Vec<usize>,
    tail: Option<Log>,

    encoder: Encoder,
    blocks: Log,
    group: Group,
    late: Option<Log>,
    answers: Vec<Answer>,
    revisions: Vec<u8>,
    spills: Spills,
    marks: Option<Arc<File>>,

    batch: Batch,
    handed_over: Instant,
    chores: Chores,
    failures: Arc<Failures>,
    /// What its own writes failed to store.
    loss: WriteLoss,
    /// The loss that the session's own [`Record::unrecorded`] records tell of.
    recorded_loss: WriteLoss,
}

impl Writer {
    pub(super) fn new(store: Store, session: Session, lock: File, purpose: Purpose) -> io::Result<Self> {
        let failures = Arc::<Failures>::default();
        Ok(Self {
            yield_timer: YieldTimer::default(),
            blocks: Log::open(&session.blocks())?,
            chores: Chores::start(store.clone(), session.clone(), failures.clone()),
            failures,
            store,
            session,
            _lock: lock,
            ids: 0..0,
            next_run: 1024,
            record_count: 0,
            added_bytes: 0,
            purpose,
            open: Vec::new(),
            open_weight: 0,
            tailed: 0,
            stale: Vec::new(),
            tail: None,
            encoder: Encoder::default(),
            group: Group::default(),
            late: None,
            answers: Vec::new(),
            revisions: Vec::new(),
            spills: Spills::default(),
            marks: None,
            batch: Batch::default(),
            handed_over: Instant::now(),
            loss: WriteLoss::default(),
            recorded_loss: WriteLoss::default(),
        })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// What could not be written or made durable so far.
    pub fn loss(&self) -> WriteLoss {
        total_loss(&self.loss, &self.failures, self.record_count, self.added_bytes)
    }

    /// How many records it was given.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// An imported record may bring a mark and a comment.
    fn keep_marks(&mut self, record: &Record) -> io::Result<()> {
        let frames = marks::frames_of(record);
        if frames.is_empty() {
            return Ok(());
        }
        let file = match &mut self.marks {
            Some(file) => file,
            none => none.insert(self.session.open_marks()?.into()),
        };
        self.batch.wrote(file);
        file.write_all(&frames)
    }

    /// Makes everything so far visible to readers, and safe from the death of this process.
    /// Says whether it should be called again soon, even if nothing more is added.
    pub fn flush(&mut self) -> bool {
        let written = self.write_tail().and_then(|()| self.write_late());
        self.account(written);
        if self.handed_over.elapsed() >= SYNC_EVERY {
            self.hand_over();
        }
        // A failure of the last sync shows only after it has run.
        !self.batch.is_empty() || self.handed_over.elapsed() < SYNC_EVERY
    }

    /// Ends the open block early.
    pub fn seal_block(&mut self) {
        let written = self.write_block().and_then(|()| self.write_late());
        self.account(written);
        if self.group.places.len() == GROUP {
            self.end_group();
        }
    }

    /// Fails if anything was lost on the way. An import that fails leaves nothing.
    pub fn finish(mut self) -> Result<Session> {
        self.seal_block();
        self.end_group();
        let late = self.late.as_ref().map_or(0, |late| late.length);
        self.session.lengths = Some(Lengths { blocks: self.blocks.length, late });
        let Self { store, mut session, _lock: lock, ids, purpose, chores, failures, blocks, tail, late, .. } = self;
        chores.finish();
        drop((blocks, tail, late));
        if failures.is_removed() {
            bail!("{REMOVED}");
        }
        let _ = ids::release(&store, &ids);
        let loss = total_loss(&self.loss, &failures, self.record_count, self.added_bytes);
        let sync_error = failures.last_sync_error.lock().take();
        if loss.records > 0 || loss.bytes > 0 || sync_error.is_some() {
            let cause = sync_error.or(loss.cause.clone());
            let cause = cause.as_deref().unwrap_or("the store could not be written for a while");
            if purpose == Purpose::Import {
                let _ = session.unlist(lock).and_then(|unlisted| store.remove(unlisted));
                bail!("nothing was imported, because the store failed: {cause}");
            }
            if purpose == Purpose::Capture && loss != self.recorded_loss {
                let _ = files::private_file_options().open(session.gap_marker());
            }
            bail!("{loss}: {cause}");
        }
        match purpose {
            // Every record is stored, even if the disk has no room for this.
            Purpose::Capture => drop(store.save_lengths(&session)),
            Purpose::Import => store.list_import(&mut session).context("the import could not be completed")?,
            Purpose::Rewrite => {}
        }
        Ok(session)
    }

    /// Leaves nothing of the session behind.
    pub fn discard(self) {
        let Self {
            store, session, ids, chores, failures, _lock: lock, blocks, tail, late, spills, marks, batch, ..
        } = self;
        chores.finish();
        drop((blocks, tail, late, spills, marks, batch));
        // The folder may be another session's by now.
        if failures.is_removed() {
            return;
        }
        let _ = ids::release(&store, &ids);
        let _ = session.unlist(lock).and_then(|unlisted| store.remove(unlisted));
    }

    /// Fails once the session's files were removed, so that nothing is written to a store that took their place.
    fn ensure_present(&self) -> io::Result<()> {
        if self.failures.is_removed() { Err(io::Error::other(REMOVED)) } else { Ok(()) }
    }

    fn end_group(&mut self) {
        let next = Group { start: self.blocks.length, ..Group::default() };
        let group = Group { end: self.blocks.length, ..std::mem::replace(&mut self.group, next) };
        self.batch.groups.extend((!group.places.is_empty()).then_some(group));
        self.hand_over();
    }

    fn hand_over(&mut self) {
        if !self.batch.is_empty() {
            self.chores.hand_over(std::mem::take(&mut self.batch));
            self.handed_over = Instant::now();
        }
    }

    fn write_tail(&mut self) -> io::Result<()> {
        self.ensure_present()?;
        let mut frames = Vec::new();
        let stale = self.stale.iter().map(|&position| &self.open[position]);
        stale
            .chain(&self.open[self.tailed..])
            .for_each(|record| frames::push(&mut frames, &StoredRecord::from(record)));
        if frames.is_empty() {
            return Ok(());
        }
        let tail = match &mut self.tail {
            Some(tail) => tail,
            none => none.insert(Log::open(&self.session.tail(self.blocks.length))?),
        };
        tail.append(&[&frames])?;
        self.batch.wrote(&tail.file);
        (self.tailed, self.loss.cause) = (self.open.len(), None);
        self.stale.clear();
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.ensure_present()?;
        if self.open.is_empty() {
            return Ok(());
        }
        let (block, start) = (self.encoder.encode(&self.open, &mut self.yield_timer), self.blocks.length);
        let [text, meta, raw, opaque] = &block.sections;
        self.blocks.append(&[&block.head, text, meta, raw, opaque])?;
        self.batch.wrote(&self.blocks.file);
        self.batch.superseded.extend(self.tail.take().map(|_| self.session.tail(start)));
        self.group.places.push(Place { offset: start + block.head.len() as u64, summary: block.summary });
        self.group.filters.push(block.filter);
        (self.open_weight, self.tailed, self.loss.cause) = (0, 0, None);
        self.open.clear();
        self.stale.clear();
        Ok(())
    }

    fn write_late(&mut self) -> io::Result<()> {
        let mut frames = std::mem::take(&mut self.revisions);
        if !self.answers.is_empty() {
            frames::push(&mut frames, &Amendment::Answers(std::mem::take(&mut self.answers)));
        }
        if frames.is_empty() {
            return Ok(());
        }
        let late = match &mut self.late {
            Some(late) => late,
            none => none.insert(Log::open(&self.session.late())?),
        };
        late.append(&[&frames]).inspect_err(|_| self.loss.bytes += frames.len() as u64)?;
        self.batch.wrote(&late.file);
        Ok(())
    }

    /// When a write fails, what is not on disk yet is given up, so that memory stays flat on a full disk.
    fn account(&mut self, written: io::Result<()>) {
        let Err(error) = written else { return };
        for lost in self.open.drain(self.tailed..) {
            self.loss.records += 1;
            self.loss.bytes += lost.raw.len() as u64;
        }
        self.open_weight = self.open.iter().map(weight).sum();
        let kept = self.open.last().map_or(0, |record| record.id);
        self.open
            .iter_mut()
            .filter(|record| record.pair > Some(kept))
            .for_each(|record| (record.pair, record.took) = (None, None));
        self.answers.retain(|answer| answer.answer <= kept);
        self.loss.bytes += std::mem::take(&mut self.revisions).len() as u64;
        self.loss.cause = Some(error.to_string());
    }

    fn position(&self, id: RecordId) -> Option<usize> {
        self.open.binary_search_by_key(&id, |record| record.id).ok()
    }

    fn seal_if_full(&mut self) {
        if self.open_weight + self.revisions.len() >= BLOCK_TEXT || self.open.len() >= BLOCK_RECORDS {
            self.seal_block();
        }
    }
}

/// The loss from failed writes together with that from other failures. `records` and `bytes` are all that the writer
/// was given.
fn total_loss(unwritten: &WriteLoss, failures: &Failures, records: u64, bytes: u64) -> WriteLoss {
    if failures.is_removed() {
        return WriteLoss { records, bytes, cause: Some(REMOVED.into()) };
    }
    let unsynced = failures.unsynced.lock();
    WriteLoss {
        records: (unwritten.records + unsynced.records).min(records),
        bytes: unwritten.bytes + unsynced.bytes,
        cause: unwritten.cause.clone().or_else(|| unsynced.cause.clone()),
    }
}

/// A record's share of [`BLOCK_TEXT`].
fn weight(record: &Record) -> usize {
    let text = record.name.len() + record.url().len() + record.node().text().len();
    text.max((record.raw.len() + record.http.as_ref().map_or(0, |http| http.head.len())) / 2)
}

impl RecordSink for Writer {
    fn next_id(&mut self) -> RecordId {
        if self.ids.is_empty() {
            // If even the counter cannot be written, neither can the records that get these ids.
            let after = self.ids.end.max(1);
            self.ids = self
                .ensure_present()
                .and_then(|()| ids::reserve(&self.store, self.next_run))
                .ok()
                .filter(|run| run.start >= after)
                .unwrap_or(after..after + 1);
            self.next_run = (self.next_run * 4).min(1 << 20);
        }
        self.ids.next().expect("a run is never empty")
    }

    fn add(&mut self, record: Record) {
        if let Some(asked) = record.pair.filter(|_| record.is_answer() && self.purpose != Purpose::Rewrite) {
            match self.position(asked) {
                Some(position) => self.open[position].set_answer(record.id, record.took),
                None => self.answers.push(Answer { asked, answer: record.id, took: record.took }),
            }
        }
        if self.purpose != Purpose::Rewrite
            && let Err(error) = self.keep_marks(&record)
        {
            self.loss.bytes += marks::frames_of(&record).len() as u64;
            self.loss.cause = Some(error.to_string());
        }
        if record.marks_gap() {
            self.recorded_loss = self.loss();
        }
        self.batch.records += 1;
        self.batch.bytes += record.raw.len() as u64;
        self.added_bytes += record.raw.len() as u64;
        self.open_weight += weight(&record);
        self.open.push(record);
        self.record_count += 1;
        self.seal_if_full();
    }

    fn revise(&mut self, mut record: Record) {
        let emptied = self.spills.settle(&self.session, &mut record);
        match self.position(record.id) {
            Some(position) => {
                self.open_weight += weight(&record);
                self.open[position].revise(record);
                self.stale.extend((position < self.tailed && !self.stale.contains(&position)).then_some(position));
            }
            None => frames::push(&mut self.revisions, &Amendment::Revision(Box::new(StoredRecord::from(&record)))),
        }
        if let Some(file) = emptied {
            // The record must be on its way to the disk before its file may go.
            let written = self.write_tail().and_then(|()| self.write_late());
            self.batch.superseded.extend(written.is_ok().then_some(file));
            self.account(written);
        }
        self.seal_if_full();
    }

    fn spill(&mut self, id: RecordId, piece: Bytes) {
        self.batch.bytes += piece.len() as u64;
        self.added_bytes += piece.len() as u64;
        match self.ensure_present().and_then(|()| self.spills.write(&self.session, id, &piece)) {
            Ok(log) => self.batch.wrote(&log.file),
            Err(error) => {
                self.loss.bytes += piece.len() as u64;
                self.loss.cause.get_or_insert_with(|| error.to_string());
            }
        }
    }
}
