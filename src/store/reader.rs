//! Opens a session for reading: finds its blocks, reads its tail files and amendments, and collects any damage.
//!
//! `scan` has the methods that return the records.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::{
    Damage, DamageKind, SelectAll, Selector, Session, Store,
    block::{self, BlockLocation, BlockSummary},
    block_decoder::BlockDecoder,
    bloom::{BloomBuilder, FILTER_BYTES},
    checksummed_frames::FrameReader,
    corruption_kinds::DamageLog,
    index::{self, BlockGroup, Catalog, CatalogBlock, MAX_BLOCKS_PER_GROUP},
    payload_files,
    sealed_record_updates::Amendments,
    stored_record,
    user_bookmarks::Marks,
};
use crate::model::{Record, RecordId, Time, text};

/// How often the tail files are listed and read, since a writer may delete one in between.
const TAIL_READ_ATTEMPTS: u32 = 8;

impl Store {
    /// Opens a reader for each session in turn. Each returns the records that `selector` matches.
    pub fn readers(
        &self,
        sessions: Vec<Session>,
        selector: Arc<dyn Selector>,
    ) -> impl Iterator<Item = Result<Reader>> + use<> {
        let catalogs = index::look_up(self, &sessions, &selector.index_query());
        let store = self.clone();
        let open = move |(session, catalog)| Reader::open(&store, session, catalog, selector.clone());
        sessions.into_iter().zip(catalogs).map(open)
    }

    /// Opens a reader of every record of one session.
    pub fn reader(&self, session: &Session) -> Result<Reader> {
        self.filtered_reader(session, Arc::new(SelectAll))
    }

    /// Opens a reader of the records of one session that `selector` matches.
    pub fn filtered_reader(&self, session: &Session, selector: Arc<dyn Selector>) -> Result<Reader> {
        self.readers(vec![session.clone()], selector).next().expect("one session was asked for")
    }
}

/// A snapshot of one session. [`Reader::refresh`] brings it up to date while the session is being written.
pub struct Reader {
    store: Store,
    pub(super) session: Session,
    pub(super) selector: Arc<dyn Selector>,
    pub(super) segment: Mutex<File>,
    pub(super) blocks: Vec<CatalogBlock>,
    /// The offset in the segment at which the next block will start.
    blocks_end: u64,
    /// The records that are in no block yet, in order of id.
    pub(super) tail_records: Vec<Record>,
    /// How far each tail file has been read, by the offset in its name.
    tail_read_offsets: BTreeMap<u64, u64>,
    pub(super) amendments: Amendments,
    pub(super) marks: Marks,
    /// The blocks that [`Reader::get`] decoded last, each with its position in `blocks`. The newest is first.
    pub(super) block_cache: Mutex<Vec<(usize, Arc<Vec<Record>>)>>,
    /// Whether the session was being written when this reader was opened.
    pub(super) was_live: bool,
    damage: Mutex<DamageLog>,
}

/// The totals of a whole session, whatever its reader selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionTotals {
    pub records: u64,
    pub earliest: Option<Time>,
    pub latest: Option<Time>,
    pub hosts: BTreeSet<String>,
}

/// Whether a session's files may still grow, which decides what an unfinished frame at the end of one means.
#[derive(Clone, Copy, PartialEq)]
enum WriterState {
    /// An unfinished frame may be a write in progress.
    MayBeWriting,
    /// An unfinished frame is damage.
    Ended,
}

/// The bytes of a segment that are in no whole block.
#[derive(Default)]
struct UnreadSegment {
    /// The bytes between blocks.
    skipped_bytes: u64,
    /// The bytes after the last whole block.
    trailing_bytes: u64,
    /// Whether the trailing bytes are the valid start of a block.
    ends_in_torn_block: bool,
}

impl Reader {
    pub(super) fn open(store: &Store, session: Session, catalog: Catalog, selector: Arc<dyn Selector>) -> Result<Self> {
        // This is checked first: if the writer has ended by now, nothing that is read below can still be unfinished.
        let was_live = session.is_live();
        let segment = match File::open(session.segment_path()) {
            Ok(segment) => segment,
            Err(error) => {
                let current = session.reload()?;
                if current.edition == session.edition {
                    return Err(error).with_context(|| format!("cannot read {}", session.segment_path().display()));
                }
                return store.filtered_reader(&current, selector);
            }
        };

        let indexed_blocks = catalog.blocks.len();
        let mut reader = Self {
            store: store.clone(),
            session,
            selector,
            segment: segment.into(),
            blocks: catalog.blocks,
            blocks_end: catalog.end,
            tail_records: Vec::new(),
            tail_read_offsets: BTreeMap::new(),
            amendments: Amendments::default(),
            marks: Marks::default(),
            block_cache: Mutex::default(),
            was_live,
            damage: Mutex::default(),
        };
        reader.report_unreadable(catalog.skipped_bytes);
        let writer_state = if was_live { WriterState::MayBeWriting } else { WriterState::Ended };
        let skipped_bytes = reader.read_new_data(writer_state, &mut Vec::new());
        // `redecode` or `delete` may have removed the other files before they were read.
        if !reader.session.segment_path().exists() {
            return store.filtered_reader(&reader.session.reload()?, reader.selector);
        }

        reader.check_final_lengths();
        for path in reader.session.kept_segments() {
            reader.report(DamageKind::KeptSegment { path });
        }
        let marker = reader.session.gap_marker_path();
        if marker.exists() {
            reader.report(DamageKind::Unrecorded { marker });
        }
        if !was_live && catalog.is_index_available {
            reader.add_to_index(&reader.blocks[indexed_blocks..], catalog.end, skipped_bytes);
        }
        Ok(reader)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Reads what was written since the last call. Returns the ids of the known records that may have changed.
    pub fn refresh(&mut self) -> Vec<RecordId> {
        let last_known_id = self.last_id().unwrap_or_default();
        let mut changed = Vec::new();
        self.read_new_data(WriterState::MayBeWriting, &mut changed);
        if self.was_live && !self.session.segment_path().exists() {
            self.switch_to_current_edition(&mut changed);
        }

        changed.retain(|&id| id <= last_known_id);
        changed.sort_unstable();
        changed.dedup();
        if !changed.is_empty() {
            self.block_cache.get_mut().clear();
        }
        changed
    }

    /// The id of the session's last record, or `None` if it has no records.
    pub fn last_id(&self) -> Option<RecordId> {
        if let Some(record) = self.tail_records.last() {
            return Some(record.id);
        }
        Some(self.blocks.last()?.location.summary.last_id)
    }

    pub fn totals(&self) -> SessionTotals {
        let times = || {
            let block_times = self.summaries().flat_map(|block| [block.earliest, block.latest]);
            block_times.chain(self.tail_records.iter().map(|record| record.time))
        };
        let block_hosts: BTreeSet<&String> = self.summaries().flat_map(|block| &block.hosts).collect();
        SessionTotals {
            records: self.summaries().map(|block| block.record_count).sum::<u64>() + self.tail_records.len() as u64,
            earliest: times().min(),
            latest: times().max(),
            hosts: block_hosts.into_iter().cloned().chain(block::list_hosts(&self.tail_records)).collect(),
        }
    }

    /// Writes a record's payload to `out`, however large it is.
    pub fn copy_payload(&self, record: &Record, out: &mut dyn Write) -> Result<()> {
        if !record.spilled {
            return Ok(out.write_all(&record.raw)?);
        }
        let lost_bytes = payload_files::copy(&self.session, record, out)?;
        if lost_bytes > 0 {
            self.report(DamageKind::BodyFile { id: record.id });
            bail!("{} of this payload are damaged or gone, and were left out", text::format_size(lost_bytes));
        }
        Ok(())
    }

    /// Fails if any record or payload has turned out to be unreadable or unrecorded. Damage is found as the records are
    /// read, so call this after reading them.
    pub fn ensure_whole(&self) -> Result<(), Damage> {
        match self.damage().into_iter().find(|damage| damage.kind != DamageKind::Marks) {
            Some(damage) => Err(damage),
            None => Ok(()),
        }
    }

    /// Returns all the damage that has been found so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.lock().all().to_vec()
    }

    /// Returns a warning for each piece of damage that was found since the last call.
    pub fn take_damage_warnings(&self) -> Vec<String> {
        self.damage.lock().take_warnings()
    }

    pub(super) fn report(&self, kind: DamageKind) {
        self.damage.lock().add(Damage { session: self.session.name.clone(), kind });
    }

    pub(super) fn summaries(&self) -> impl Iterator<Item = &BlockSummary> {
        self.blocks.iter().map(|block| &block.location.summary)
    }

    fn report_unreadable(&self, bytes: u64) {
        if bytes > 0 {
            self.report(DamageKind::Unreadable { bytes });
        }
    }

    /// Reports the bytes after a file's last whole frame, unless they may be a write in progress.
    fn report_torn(&self, bytes: u64, writer_state: WriterState) {
        if bytes > 0 && writer_state == WriterState::Ended {
            self.report(DamageKind::Torn { bytes });
        }
    }

    fn report_file_error(&self, path: PathBuf, error: &io::Error) {
        // The files of an edition that was removed are not damaged. The callers check for that case themselves.
        if self.session.segment_path().exists() {
            self.report(DamageKind::File { path, cause: error.to_string() });
        }
    }

    /// Reopens the session, because its edition was removed before this reader saw the end of it.
    fn switch_to_current_edition(&mut self, changed: &mut Vec<RecordId>) {
        let reopened =
            self.session.reload().and_then(|current| self.store.filtered_reader(&current, self.selector.clone()));
        let Ok(reader) = reopened else {
            self.was_live = false;
            self.report(DamageKind::Deleted);
            return;
        };
        changed.extend(self.tail_records.iter().map(|record| record.id));
        let old_reader = std::mem::replace(self, reader);
        changed.extend(self.amendments.revised_ids());

        // The old log goes on, so that no warning is given twice.
        let new_damage = std::mem::replace(self.damage.get_mut(), old_reader.damage.into_inner());
        for damage in new_damage.all() {
            self.report(damage.kind.clone());
        }
    }

    /// Reports files that are shorter than their writer left them, if no broken frame has shown it.
    fn check_final_lengths(&self) {
        let Some(lengths) = self.session.final_lengths else { return };
        if self.ensure_whole().is_err() {
            return;
        }
        let bytes = lengths.segment.saturating_sub(self.blocks_end)
            + lengths.amendments.saturating_sub(self.amendments.read_offset);
        if bytes > 0 {
            self.report(DamageKind::Truncated { bytes });
        }
    }

    /// Reads what is new in each of the session's files, and adds the ids of new or changed records to `changed`.
    /// Returns how many unreadable bytes it skipped between blocks.
    fn read_new_data(&mut self, writer_state: WriterState, changed: &mut Vec<RecordId>) -> u64 {
        let skipped_bytes = self.read_blocks_and_tails(writer_state, changed);
        self.report_unreadable(skipped_bytes);

        match self.amendments.refresh(&self.session, changed) {
            Ok(unread) => {
                self.report_unreadable(unread.skipped_bytes);
                self.report_torn(unread.trailing_bytes, writer_state);
            }
            Err(error) => self.report_file_error(self.session.amendments_path(), &error),
        }
        if let Err(damage) = self.marks.refresh(&self.session, changed) {
            self.report(damage);
        }
        skipped_bytes
    }

    /// Reads the new blocks and the tail files. Returns how many unreadable bytes it skipped between blocks.
    ///
    /// A tail file is deleted only after its block is written. So the blocks are read after the tail files are listed,
    /// and are read again if one of those files has gone meanwhile.
    fn read_blocks_and_tails(&mut self, writer_state: WriterState, changed: &mut Vec<RecordId>) -> u64 {
        let mut skipped_bytes = 0;
        for attempt in 1..=TAIL_READ_ATTEMPTS {
            let mut tails = self.session.tail_offsets();
            let unread = self.read_blocks(changed).unwrap_or_else(|error| {
                self.report_file_error(self.session.segment_path(), &error);
                UnreadSegment::default()
            });
            skipped_bytes += unread.skipped_bytes;

            tails.retain(|&tail| tail >= self.blocks_end);
            if let Some(tail) = tails.first() {
                // A block that was torn by a crash loses nothing if its own tail file is still there.
                self.report_unreadable(tail - self.blocks_end);
            } else if unread.ends_in_torn_block {
                self.report_torn(unread.trailing_bytes, writer_state);
            } else if writer_state == WriterState::Ended {
                self.report_unreadable(unread.trailing_bytes);
            }

            let Err((tail, error)) = self.read_tails(&tails, writer_state, changed) else { break };
            let may_have_become_a_block =
                writer_state == WriterState::MayBeWriting && error.kind() == io::ErrorKind::NotFound;
            if attempt == TAIL_READ_ATTEMPTS && !may_have_become_a_block {
                self.report_file_error(self.session.tail_path(tail), &error);
            }
        }
        skipped_bytes
    }

    /// Reads the summaries of the blocks that were added to the segment.
    fn read_blocks(&mut self, changed: &mut Vec<RecordId>) -> io::Result<UnreadSegment> {
        let mut frames = FrameReader::open(&self.session.segment_path(), self.blocks_end)?;
        let mut unread = UnreadSegment::default();
        while let Some(frame) = frames.next_frame() {
            let Ok(summary) = rmp_serde::from_slice::<BlockSummary>(&frame.payload) else { continue };
            let last_id = self.blocks.last().map_or(0, |block| block.location.summary.last_id);
            if summary.first_id <= last_id {
                continue;
            }
            let block_end = frames.offset + summary.stored_length();
            if block_end > frames.file_length {
                unread.ends_in_torn_block = frame.start == self.blocks_end;
                break;
            }

            let now_in_block = self.tail_records.partition_point(|record| record.id <= summary.last_id);
            changed.extend(self.tail_records.drain(..now_in_block).map(|record| record.id));
            let location = BlockLocation { offset: frames.offset, summary };
            self.blocks.push(CatalogBlock { location, may_match: true });
            unread.skipped_bytes += frame.start - self.blocks_end;
            frames.offset = block_end;
            self.blocks_end = block_end;
        }
        self.tail_read_offsets = self.tail_read_offsets.split_off(&self.blocks_end);
        unread.trailing_bytes = frames.file_length.saturating_sub(self.blocks_end);
        Ok(unread)
    }

    /// Reads the tail files in order. Stops at the first that cannot be opened, and returns it with the error.
    fn read_tails(
        &mut self,
        tails: &[u64],
        writer_state: WriterState,
        changed: &mut Vec<RecordId>,
    ) -> Result<(), (u64, io::Error)> {
        for &tail in tails {
            let read_offset = self.tail_read_offsets.get(&tail).copied().unwrap_or_default();
            let mut frames =
                FrameReader::open(&self.session.tail_path(tail), read_offset).map_err(|error| (tail, error))?;
            while let Some(frame) = frames.next_frame() {
                match stored_record::decode(&frame.payload) {
                    Ok(record) => self.add_tail_record(record, changed),
                    Err(_) => frames.skipped_bytes += frame.payload.len() as u64,
                }
            }
            self.tail_read_offsets.insert(tail, frames.offset);
            self.report_unreadable(frames.skipped_bytes);
            self.report_torn(frames.trailing_bytes(), writer_state);
        }
        Ok(())
    }

    /// Adds a record from a tail file, or replaces its older version. An answer is also linked to its request.
    fn add_tail_record(&mut self, record: Record, changed: &mut Vec<RecordId>) {
        let records = &mut self.tail_records;
        if record.is_answer()
            && let Some(request_id) = record.pair
            && let Ok(request) = records.binary_search_by_key(&request_id, |record| record.id)
        {
            records[request].set_answer(record.id, record.took);
            changed.push(request_id);
        }

        changed.push(record.id);
        match records.binary_search_by_key(&record.id, |record| record.id) {
            Ok(older) => records[older].revise(record),
            Err(position) => records.insert(position, record),
        }
    }

    /// Indexes blocks that the index lacks, because their capture was killed or the index was lost. They begin at offset
    /// `start`, and have `skipped_bytes` of damage between them.
    fn add_to_index(&self, blocks: &[CatalogBlock], mut start: u64, mut skipped_bytes: u64) {
        for chunk in blocks.chunks(MAX_BLOCKS_PER_GROUP) {
            let mut group = BlockGroup { start, skipped_bytes, ..BlockGroup::default() };
            let mut bloom = BloomBuilder::default();
            for CatalogBlock { location, .. } in chunk {
                let filter = BlockDecoder::new(&self.segment, location).rebuild_bloom_filter(&mut bloom);
                // A damaged block matches everything, so that every search meets it and reports it.
                group.bloom_filters.push(filter.unwrap_or_else(|_| vec![0xff; FILTER_BYTES]));
                group.blocks.push(location.clone());
                group.end = location.offset + location.summary.stored_length();
            }
            if !index::add_group(&self.store, self.session.edition, &group) {
                return;
            }
            start = group.end;
            skipped_bytes = 0;
        }
    }
}
