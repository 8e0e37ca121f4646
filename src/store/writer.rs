//! Writes the records of one session.
//!
//! Records gather in memory until they fill a block. [`Writer::flush`] copies the new ones to a tail file
//! meanwhile, so slow traffic is on disk at once, and fast traffic is written only once.

use std::{
    fs::File,
    io::{self, Write},
    mem,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;

use super::{
    Session, Store, WriteLoss,
    background_disk_sync::{SyncBatch, SyncFailures, Syncer},
    block::BlockLocation,
    block_encoder::BlockEncoder,
    checksummed_frames::{self, AppendFile},
    id_allocator,
    index::{BlockGroup, MAX_BLOCKS_PER_GROUP},
    payload_files::PayloadFileWriter,
    sealed_record_updates::{Amendment, LateAnswer},
    session::FileLengths,
    stored_record::StoredRecord,
    user_bookmarks,
};
use crate::{
    files, log,
    model::{Record, RecordId, RecordSink, Transport},
};

/// A block is sealed at this much text, or at twice as much payload.
const MAX_BLOCK_TEXT_BYTES: usize = 512 << 10;
const MAX_BLOCK_RECORDS: usize = 2048;

/// How often written data is synced, so that it survives a power cut.
const SYNC_INTERVAL: Duration = Duration::from_millis(400);

/// A writer reserves this many ids at first, and four times as many each time after, up to the maximum.
const FIRST_ID_RESERVATION: u64 = 1024;
const MAX_ID_RESERVATION: u64 = 1 << 20;

const SESSION_REMOVED: &str = "the session's files were removed from the store, or moved";

/// What a [`Writer`] writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WriteMode {
    /// A session that readers see while it grows.
    Capture,
    /// A session that readers see only once it is whole.
    Import,
    /// Another edition of a session, from records that keep their ids and are linked to their answers already.
    Rewrite,
}

impl log::Loggable for WriteMode {}

/// The [`RecordSink`] that stores a session. A failed write does not stop it: see [`Writer::loss`].
pub struct Writer {
    store: Store,
    session: Session,
    session_lock: File,
    mode: WriteMode,
    /// The ids that are reserved and not used yet.
    free_ids: Range<RecordId>,
    next_reservation: u64,
    record_count: u64,
    /// The bytes of payload that the writer was given.
    payload_bytes: u64,

    /// The records of the open block, in order of id.
    open_records: Vec<Record>,
    /// The sum of the open records' [`block_weight`]s.
    open_weight: usize,
    /// How many of the open records are in the tail file.
    records_in_tail: usize,
    /// The positions of the open records that were revised after they were written to the tail file.
    outdated_in_tail: Vec<usize>,
    tail_file: Option<AppendFile>,

    encoder: BlockEncoder,
    segment: AppendFile,
    /// The sealed blocks that are not indexed yet.
    block_group: BlockGroup,
    amendments_file: Option<AppendFile>,
    unwritten_answers: Vec<LateAnswer>,
    /// The encoded frames of the revisions that are not in the amendments file yet.
    unwritten_revisions: Vec<u8>,
    payload_files: PayloadFileWriter,
    marks_file: Option<Arc<File>>,

    sync_batch: SyncBatch,
    last_submitted: Instant,
    syncer: Syncer,
    sync_failures: Arc<SyncFailures>,
    /// What the writer's own writes failed to store.
    unwritten: WriteLoss,
    /// The loss that the session's [`Record::unrecorded`] records account for.
    marked_loss: WriteLoss,
}

impl Writer {
    pub(super) fn new(store: Store, session: Session, session_lock: File, mode: WriteMode) -> io::Result<Self> {
        let segment = AppendFile::open(&session.segment_path())?;
        log::info!("writing a session", mode = mode);
        let sync_failures = Arc::<SyncFailures>::default();
        let syncer = Syncer::start(store.clone(), session.clone(), sync_failures.clone());
        Ok(Self {
            store,
            session,
            session_lock,
            mode,
            free_ids: 0..0,
            next_reservation: FIRST_ID_RESERVATION,
            record_count: 0,
            payload_bytes: 0,
            open_records: Vec::new(),
            open_weight: 0,
            records_in_tail: 0,
            outdated_in_tail: Vec::new(),
            tail_file: None,
            encoder: BlockEncoder::default(),
            segment,
            block_group: BlockGroup::default(),
            amendments_file: None,
            unwritten_answers: Vec::new(),
            unwritten_revisions: Vec::new(),
            payload_files: PayloadFileWriter::default(),
            marks_file: None,
            sync_batch: SyncBatch::default(),
            last_submitted: Instant::now(),
            syncer,
            sync_failures,
            unwritten: WriteLoss::default(),
            marked_loss: WriteLoss::default(),
        })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// How many records the writer was given.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Returns what could not be written or synced so far.
    pub fn loss(&self) -> WriteLoss {
        if self.sync_failures.is_session_removed() {
            let cause = Some(SESSION_REMOVED.into());
            return WriteLoss { records: self.record_count, bytes: self.payload_bytes, cause };
        }
        let unsynced = self.sync_failures.unsynced.lock();
        WriteLoss {
            records: (self.unwritten.records + unsynced.records).min(self.record_count),
            bytes: self.unwritten.bytes + unsynced.bytes,
            cause: self.unwritten.cause.clone().or_else(|| unsynced.cause.clone()),
        }
    }

    /// Makes everything so far visible to readers, and safe from the death of this process.
    /// Returns `true` if it should be called again soon, even if nothing more is added.
    pub fn flush(&mut self) -> bool {
        if let Err(error) = self.write_tail_and_amendments() {
            self.drop_unwritten(&error);
        }
        if self.last_submitted.elapsed() >= SYNC_INTERVAL {
            self.submit_sync_batch();
        }
        // A failure of the last sync shows only after it has run.
        !self.sync_batch.is_empty() || self.last_submitted.elapsed() < SYNC_INTERVAL
    }

    /// Writes the open records as a block, even if they do not fill one.
    pub fn seal_block(&mut self) {
        if let Err(error) = self.write_block().and_then(|()| self.write_amendments()) {
            self.drop_unwritten(&error);
        }
        if self.block_group.blocks.len() == MAX_BLOCKS_PER_GROUP {
            self.end_block_group();
        }
    }

    /// Writes and syncs the rest of the session. Fails if anything was lost on the way. A failed import leaves nothing.
    pub fn finish(mut self) -> Result<Session> {
        self.seal_block();
        self.end_block_group();
        self.syncer.finish();
        if self.sync_failures.is_session_removed() {
            bail!("{SESSION_REMOVED}");
        }
        let loss = self.loss();
        log::info!(
            "finishing a session",
            records = self.record_count,
            lost_records = loss.records,
            lost_bytes = loss.bytes
        );
        let sync_error = self.sync_failures.last_error.lock().take();

        let amendments = self.amendments_file.as_ref().map_or(0, |file| file.length);
        self.session.final_lengths = Some(FileLengths { segment: self.segment.length, amendments });
        // The files are closed first, since a failed import's folder is removed below.
        drop((self.segment, self.tail_file, self.amendments_file));
        let _ = id_allocator::release(&self.store, &self.free_ids);

        if loss.records > 0 || loss.bytes > 0 || sync_error.is_some() {
            let cause = sync_error.as_deref().or(loss.cause.as_deref());
            let cause = cause.unwrap_or("the store could not be written for a while");
            if self.mode == WriteMode::Import {
                remove_session(&self.store, self.session, self.session_lock);
                bail!("nothing was imported, because the store failed: {cause}");
            }
            if self.mode == WriteMode::Capture && loss != self.marked_loss {
                let _ = files::private_file_options().open(self.session.gap_marker_path());
            }
            bail!("{loss}: {cause}");
        }

        match self.mode {
            WriteMode::Capture => {
                // Every record is stored, even if the disk has no room for the lengths.
                let _ = self.store.save_final_lengths(&self.session);
            }
            WriteMode::Import => {
                self.store.publish_import(&mut self.session).context("the import could not be completed")?;
            }
            WriteMode::Rewrite => {}
        }
        Ok(self.session)
    }

    /// Removes the session and everything that was written to it.
    pub fn discard(mut self) {
        self.syncer.finish();
        drop((self.segment, self.tail_file, self.amendments_file));
        drop((self.payload_files, self.marks_file, self.sync_batch));
        // The folder may be another session's by now.
        if self.sync_failures.is_session_removed() {
            return;
        }
        let _ = id_allocator::release(&self.store, &self.free_ids);
        remove_session(&self.store, self.session, self.session_lock);
    }

    /// Fails once the session's files were removed, so that nothing is written to a store that took their place.
    fn ensure_not_removed(&self) -> io::Result<()> {
        if self.sync_failures.is_session_removed() {
            return Err(io::Error::other(SESSION_REMOVED));
        }
        Ok(())
    }

    /// Hands the sealed blocks to the syncer to be indexed, and starts a new group.
    fn end_block_group(&mut self) {
        let next_group = BlockGroup { start: self.segment.length, ..BlockGroup::default() };
        let mut group = mem::replace(&mut self.block_group, next_group);
        group.end = self.segment.length;
        if !group.blocks.is_empty() {
            self.sync_batch.block_groups.push(group);
        }
        self.submit_sync_batch();
    }

    fn submit_sync_batch(&mut self) {
        if !self.sync_batch.is_empty() {
            self.syncer.submit(mem::take(&mut self.sync_batch));
            self.last_submitted = Instant::now();
        }
    }

    fn write_tail_and_amendments(&mut self) -> io::Result<()> {
        self.write_tail()?;
        self.write_amendments()
    }

    /// Appends the open records that are new or revised to the tail file.
    fn write_tail(&mut self) -> io::Result<()> {
        self.ensure_not_removed()?;
        let mut frames = Vec::new();
        let revised = self.outdated_in_tail.iter().map(|&position| &self.open_records[position]);
        for record in revised.chain(&self.open_records[self.records_in_tail..]) {
            checksummed_frames::push_frame(&mut frames, &StoredRecord::from(record));
        }
        if frames.is_empty() {
            return Ok(());
        }

        let tail = AppendFile::get_or_open(&mut self.tail_file, || self.session.tail_path(self.segment.length))?;
        tail.append(&[&frames])?;
        self.sync_batch.add_written_file(&tail.file);
        self.records_in_tail = self.open_records.len();
        self.outdated_in_tail.clear();
        self.unwritten.cause = None;
        Ok(())
    }

    /// Appends the open records to the segment as a block, which supersedes their tail file.
    fn write_block(&mut self) -> io::Result<()> {
        self.ensure_not_removed()?;
        if self.open_records.is_empty() {
            return Ok(());
        }
        let start = self.segment.length;
        let block = self.encoder.encode(&self.open_records);
        let [text, meta, raw, opaque] = &block.sections;
        self.segment.append(&[&block.summary_frame, text, meta, raw, opaque])?;

        self.sync_batch.add_written_file(&self.segment.file);
        if self.tail_file.take().is_some() {
            self.sync_batch.superseded_files.push(self.session.tail_path(start));
        }
        let offset = start + block.summary_frame.len() as u64;
        self.block_group.blocks.push(BlockLocation { offset, summary: block.summary });
        self.block_group.bloom_filters.push(block.bloom_filter);

        self.open_records.clear();
        self.open_weight = 0;
        self.records_in_tail = 0;
        self.outdated_in_tail.clear();
        self.unwritten.cause = None;
        Ok(())
    }

    fn write_amendments(&mut self) -> io::Result<()> {
        let mut frames = mem::take(&mut self.unwritten_revisions);
        if !self.unwritten_answers.is_empty() {
            checksummed_frames::push_frame(&mut frames, &Amendment::Answers(mem::take(&mut self.unwritten_answers)));
        }
        if frames.is_empty() {
            return Ok(());
        }

        let file = AppendFile::get_or_open(&mut self.amendments_file, || self.session.amendments_path())?;
        if let Err(error) = file.append(&[&frames]) {
            self.unwritten.bytes += frames.len() as u64;
            return Err(error);
        }
        self.sync_batch.add_written_file(&file.file);
        Ok(())
    }

    /// Appends encoded marks and comments to the marks file.
    fn write_marks(&mut self, frames: &[u8]) -> io::Result<()> {
        let file = match &mut self.marks_file {
            Some(file) => file,
            None => self.marks_file.insert(self.session.open_marks_file()?.into()),
        };
        self.sync_batch.add_written_file(file);
        file.write_all(frames)
    }

    /// Stores the mark and the comment that an imported record may have.
    fn store_marks_of(&mut self, record: &Record) {
        let frames = user_bookmarks::encode_frames(record);
        if !frames.is_empty()
            && let Err(error) = self.write_marks(&frames)
        {
            self.unwritten.bytes += frames.len() as u64;
            self.unwritten.cause = Some(error.to_string());
            log::warning!("cannot write to the store", io_error = error.kind(), lost_records = self.unwritten.records);
        }
    }

    /// Links the request that `record` answers, if any, to `record`.
    fn link_to_request(&mut self, record: &Record) {
        let Some(request_id) = record.pair else { return };
        if !record.is_answer() {
            return;
        }
        match self.open_position(request_id) {
            Some(position) => self.open_records[position].set_answer(record.id, record.took),
            None => self.unwritten_answers.push(LateAnswer { request_id, answer_id: record.id, took: record.took }),
        }
    }

    /// After a failed write, drops what is not on disk and counts it as lost, so that memory stays flat on a full disk.
    fn drop_unwritten(&mut self, error: &io::Error) {
        for lost in self.open_records.drain(self.records_in_tail..) {
            self.unwritten.records += 1;
            self.unwritten.bytes += lost.raw.len() as u64;
        }
        self.open_weight = self.open_records.iter().map(block_weight).sum();

        // No record may point to an answer that was dropped.
        let last_kept_id = self.open_records.last().map_or(0, |record| record.id);
        for record in &mut self.open_records {
            if record.pair.is_some_and(|pair| pair > last_kept_id) {
                record.pair = None;
                record.took = None;
            }
        }
        self.unwritten_answers.retain(|answer| answer.answer_id <= last_kept_id);

        self.unwritten.bytes += mem::take(&mut self.unwritten_revisions).len() as u64;
        self.unwritten.cause = Some(error.to_string());
        log::warning!("cannot write to the store", io_error = error.kind(), lost_records = self.unwritten.records);
    }

    /// Returns where the record with this id is in `open_records`, or `None` if it is not in the open block.
    fn open_position(&self, id: RecordId) -> Option<usize> {
        self.open_records.binary_search_by_key(&id, |record| record.id).ok()
    }

    fn seal_block_if_full(&mut self) {
        let weight = self.open_weight + self.unwritten_revisions.len();
        if weight >= MAX_BLOCK_TEXT_BYTES || self.open_records.len() >= MAX_BLOCK_RECORDS {
            self.seal_block();
        }
    }

    /// Reserves more ids, all above those that this writer has used.
    fn reserve_ids(&mut self) {
        let lowest = self.free_ids.end.max(1);
        let reserved =
            self.ensure_not_removed().and_then(|()| id_allocator::reserve(&self.store, self.next_reservation));
        self.free_ids = match reserved {
            Ok(ids) if ids.start >= lowest => ids,
            // If even the counter cannot be written, neither can the record that gets this id.
            _ => lowest..lowest + 1,
        };
        self.next_reservation = (self.next_reservation * 4).min(MAX_ID_RESERVATION);
    }
}

/// Removes a session that this process holds the lock of. What cannot be removed now is cleaned up later.
fn remove_session(store: &Store, session: Session, session_lock: File) {
    if let Ok(unlisted) = session.unlist(session_lock) {
        let _ = store.remove_unlisted(unlisted);
    }
}

/// Returns how much a record counts towards [`MAX_BLOCK_TEXT_BYTES`].
fn block_weight(record: &Record) -> usize {
    let text_bytes = record.name.len() + record.url().len() + record.node().text().len();
    let wire_bytes = record.raw.len() + record.http.as_ref().map_or(0, |http| http.head.len());
    text_bytes.max(wire_bytes / 2)
}

impl RecordSink for Writer {
    fn next_id(&mut self) -> RecordId {
        if self.free_ids.is_empty() {
            self.reserve_ids();
        }
        self.free_ids.next().expect("a reservation is never empty")
    }

    fn add(&mut self, record: Record) {
        // Decoding pairs TCP frames anew, even in a rewrite.
        if self.mode != WriteMode::Rewrite || record.transport == Transport::Tcp {
            self.link_to_request(&record);
        }
        if self.mode != WriteMode::Rewrite {
            self.store_marks_of(&record);
        }
        if record.marks_gap() {
            self.marked_loss = self.loss();
        }

        self.record_count += 1;
        self.payload_bytes += record.raw.len() as u64;
        self.sync_batch.records += 1;
        self.sync_batch.bytes += record.raw.len() as u64;
        self.open_weight += block_weight(&record);
        self.open_records.push(record);
        self.seal_block_if_full();
    }

    fn revise(&mut self, mut record: Record) {
        let unneeded_file = self.payload_files.finish(&self.session, &mut record);
        // A slow TCP frame is stored before it is known what it answers.
        if record.transport == Transport::Tcp {
            self.link_to_request(&record);
        }
        if let Some(position) = self.open_position(record.id) {
            self.open_weight += block_weight(&record);
            self.open_records[position].revise(record);
            if position < self.records_in_tail && !self.outdated_in_tail.contains(&position) {
                self.outdated_in_tail.push(position);
            }
        } else {
            let revision = Amendment::Revision(Box::new(StoredRecord::from(&record)));
            checksummed_frames::push_frame(&mut self.unwritten_revisions, &revision);
        }

        if let Some(path) = unneeded_file {
            // The record must be on its way to the disk before its payload's file may go.
            match self.write_tail_and_amendments() {
                Ok(()) => self.sync_batch.superseded_files.push(path),
                Err(error) => self.drop_unwritten(&error),
            }
        }
        self.seal_block_if_full();
    }

    fn spill(&mut self, id: RecordId, piece: Bytes) {
        self.payload_bytes += piece.len() as u64;
        self.sync_batch.bytes += piece.len() as u64;
        match self.ensure_not_removed().and_then(|()| self.payload_files.append(&self.session, id, &piece)) {
            Ok(file) => self.sync_batch.add_written_file(&file.file),
            Err(error) => {
                self.unwritten.bytes += piece.len() as u64;
                self.unwritten.cause.get_or_insert_with(|| error.to_string());
            }
        }
    }
}
