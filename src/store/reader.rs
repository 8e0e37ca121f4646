//! A snapshot of one session, which can be brought up to date while it is being written.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{
    Damage, DamageKind, Selector, Session, Store,
    amendments::Late,
    block::{self, Block, Place, Summary},
    bloom::{self, Sieve},
    damage::DamageLog,
    frames::Frames,
    index::{self, Catalog, GROUP, Group},
    marks::Marks,
    payload_files, stored_record,
};
use crate::model::{Record, RecordId, Time, text};

pub struct Reader {
    store: Store,
    pub(super) session: Session,
    pub(super) selector: Arc<dyn Selector>,
    pub(super) file: Mutex<File>,
    /// Each with whether the index thinks that it may hold a match.
    pub(super) blocks: Vec<(Place, bool)>,
    /// Where the next block will start.
    end: u64,
    /// The records that are in no block yet.
    pub(super) open: Vec<Record>,
    /// How far each tail was read.
    tails: BTreeMap<u64, u64>,
    pub(super) late: Late,
    pub(super) marks: Marks,
    /// The blocks that [`Reader::get`] decoded last.
    pub(super) recent: Mutex<Vec<(usize, Arc<Vec<Record>>)>>,
    /// Whether the session was being written when this was opened.
    pub(super) was_live: bool,
    damage: Mutex<DamageLog>,
}

/// What follows the last whole block of a segment.
#[derive(Default)]
struct SegmentEnd {
    bytes: u64,
    /// Whether those bytes are the valid start of a block.
    is_torn_block: bool,
}

/// Of a whole session, whatever the reader selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionTotals {
    pub records: u64,
    pub earliest: Option<Time>,
    pub latest: Option<Time>,
    pub hosts: BTreeSet<String>,
}

impl Reader {
    pub(super) fn open(store: &Store, session: Session, catalog: Catalog, selector: Arc<dyn Selector>) -> Result<Self> {
        // Asked first: if it is over by now, nothing that is read below can still be unfinished.
        let is_over = !session.is_live();
        let file = match File::open(session.blocks()) {
            Ok(file) => file,
            Err(error) => {
                let current = session.reload()?;
                if current.edition == session.edition {
                    return Err(error).with_context(|| format!("cannot read {}", session.blocks().display()));
                }
                return store.filtered_reader(&current, selector);
            }
        };
        let indexed = catalog.blocks.len();
        let mut reader = Self {
            store: store.clone(),
            was_live: !is_over,
            session,
            selector,
            file: file.into(),
            blocks: catalog.blocks,
            end: catalog.end,
            open: Vec::new(),
            tails: BTreeMap::new(),
            late: Late::default(),
            marks: Marks::default(),
            recent: Mutex::default(),
            damage: Mutex::default(),
        };
        reader.report_unreadable(catalog.skipped);
        let (_, skipped) = reader.read_new(is_over);
        // `redecode` or `delete` may have removed the other files before they were read.
        if !reader.session.blocks().exists() {
            return store.filtered_reader(&reader.session.reload()?, reader.selector);
        }
        reader.check_lengths();
        for path in reader.session.kept_segments() {
            reader.report(DamageKind::KeptSegment { path });
        }
        let marker = reader.session.gap_marker();
        if marker.exists() {
            reader.report(DamageKind::Unrecorded { marker });
        }
        if is_over && catalog.consulted {
            reader.index_rest(store, indexed, catalog.end, skipped);
        }
        Ok(reader)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Reads what was written since. Gives the records that it had already and that may have changed.
    pub fn refresh(&mut self) -> Vec<RecordId> {
        let known = self.last_id().unwrap_or_default();
        let (mut changed, _) = self.read_new(false);
        if self.was_live && !self.session.blocks().exists() {
            self.reopen(&mut changed);
        }
        changed.retain(|&id| id <= known);
        changed.sort_unstable();
        changed.dedup();
        if !changed.is_empty() {
            self.recent.get_mut().clear();
        }
        changed
    }

    /// Moves to the session's new edition, since the old one was removed before this reader saw its end.
    fn reopen(&mut self, changed: &mut Vec<RecordId>) {
        match self.session.reload().and_then(|current| self.store.filtered_reader(&current, self.selector.clone())) {
            Ok(reader) => {
                changed.extend(self.open.iter().map(|record| record.id));
                let old = std::mem::replace(self, reader);
                changed.extend(self.late.revised_ids());
                let found = std::mem::replace(self.damage.get_mut(), old.damage.into_inner());
                for damage in found.all {
                    self.report(damage.kind);
                }
            }
            Err(_) => {
                self.was_live = false;
                self.report(DamageKind::Deleted);
            }
        }
    }

    pub fn last_id(&self) -> Option<RecordId> {
        self.open.last().map(|record| record.id).or_else(|| Some(self.blocks.last()?.0.summary.last))
    }

    /// Whether that id falls among this session's blocks.
    pub(super) fn spans(&self, id: RecordId) -> bool {
        self.summaries().any(|block| (block.first..=block.last).contains(&id))
    }

    pub fn totals(&self) -> SessionTotals {
        let times = || {
            self.summaries()
                .flat_map(|block| [block.earliest, block.latest])
                .chain(self.open.iter().map(|record| record.time))
        };
        let hosts: BTreeSet<&String> = self.summaries().flat_map(|block| &block.hosts).collect();
        SessionTotals {
            records: self.summaries().map(|block| block.records).sum::<u64>() + self.open.len() as u64,
            earliest: times().min(),
            latest: times().max(),
            hosts: hosts.into_iter().cloned().chain(block::hosts(&self.open)).collect(),
        }
    }

    /// Writes a record's payload, however large.
    pub fn copy_payload(&self, record: &Record, out: &mut dyn Write) -> Result<()> {
        if !record.spilled {
            return Ok(out.write_all(&record.raw)?);
        }
        let unreadable = payload_files::copy(&self.session, record, out)?;
        if unreadable > 0 {
            self.report(DamageKind::BodyFile { id: record.id });
        }
        ensure!(
            unreadable == 0,
            "{} of this payload are damaged or gone, and were left out",
            text::format_size(unreadable)
        );
        Ok(())
    }

    /// Fails if any record or payload has turned out to be unreadable. Damage is found as the records are read, so
    /// call it after that.
    pub fn ensure_whole(&self) -> Result<(), Damage> {
        match self.damage().into_iter().find(|damage| damage.kind != DamageKind::Marks) {
            Some(damage) => Err(damage),
            None => Ok(()),
        }
    }

    /// All that has turned out to be unreadable so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.lock().all.clone()
    }

    /// A warning for each piece of damage that was found since this was last called.
    pub fn take_damage_warnings(&self) -> Vec<String> {
        let mut log = self.damage.lock();
        let warnings = log.all[log.shown..].iter().map(Damage::to_string).collect();
        log.shown = log.all.len();
        warnings
    }

    pub(super) fn report(&self, kind: DamageKind) {
        let damage = Damage { session: self.session.name.clone(), kind };
        let mut log = self.damage.lock();
        if !log.all.contains(&damage) {
            log.all.push(damage);
        }
    }

    fn report_unreadable(&self, bytes: u64) {
        if bytes > 0 {
            self.report(DamageKind::Unreadable { bytes });
        }
    }

    fn report_torn(&self, bytes: u64) {
        if bytes > 0 {
            self.report(DamageKind::Torn { bytes });
        }
    }

    fn report_unopened(&self, path: PathBuf, error: &io::Error) {
        // The files of an edition that was removed are not damaged. The callers look for that.
        if self.session.blocks().exists() {
            self.report(DamageKind::File { path, cause: error.to_string() });
        }
    }

    /// Finds files that end too early, where no broken frame shows it.
    fn check_lengths(&self) {
        let Some(lengths) = self.session.lengths else { return };
        if self.ensure_whole().is_err() {
            return;
        }
        let bytes = lengths.blocks.saturating_sub(self.end) + lengths.late.saturating_sub(self.late.read);
        if bytes > 0 {
            self.report(DamageKind::Truncated { bytes });
        }
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.blocks.iter().map(|(place, _)| &place.summary)
    }

    /// Gives the ids that were written or changed, and the bytes skipped between blocks.
    fn read_new(&mut self, is_over: bool) -> (Vec<RecordId>, u64) {
        let (mut changed, mut skipped) = (Vec::new(), 0);
        // A tail goes only after its block is written, so blocks are read after the tails are listed,
        // and again if one of those has gone meanwhile.
        for attempts_left in (0..8).rev() {
            let tails = self.session.tails();
            let (between, end) = self.read_blocks(&mut changed).unwrap_or_else(|error| {
                self.report_unopened(self.session.blocks(), &error);
                Default::default()
            });
            skipped += between;
            let unread: Vec<u64> = tails.into_iter().filter(|&tail| tail >= self.end).collect();
            match unread.first() {
                // A block that was torn by a crash costs nothing where its own tail is still there.
                Some(tail) => self.report_unreadable(tail - self.end),
                None if !is_over => {}
                None if end.is_torn_block => self.report_torn(end.bytes),
                None => self.report_unreadable(end.bytes),
            }
            let failed =
                unread.iter().find_map(|&tail| Some((tail, self.read_tail(tail, is_over, &mut changed).err()?)));
            let Some((tail, error)) = failed else { break };
            if attempts_left == 0 && (is_over || error.kind() != io::ErrorKind::NotFound) {
                self.report_unopened(self.session.tail(tail), &error);
            }
        }
        self.report_unreadable(skipped);
        match self.late.refresh(&self.session, &mut changed) {
            Ok((between, after)) => {
                self.report_unreadable(between);
                self.report_torn(if is_over { after } else { 0 });
            }
            Err(error) => self.report_unopened(self.session.late(), &error),
        }
        if let Err(damage) = self.marks.refresh(&self.session, &mut changed) {
            self.report(damage);
        }
        (changed, skipped)
    }

    /// Gives the unreadable bytes between blocks, and what follows the last.
    fn read_blocks(&mut self, changed: &mut Vec<RecordId>) -> io::Result<(u64, SegmentEnd)> {
        let mut frames = Frames::open(&self.session.blocks(), self.end)?;
        let mut skipped = 0;
        let mut is_torn_block = false;
        while let Some((start, frame)) = frames.next() {
            let last = self.blocks.last().map_or(0, |(place, _)| place.summary.last);
            let Some(summary) = rmp_serde::from_slice::<Summary>(&frame).ok().filter(|summary| summary.first > last)
            else {
                continue;
            };
            let end = frames.offset + summary.stored_length();
            if end > frames.length {
                is_torn_block = start == self.end;
                break;
            }
            let sealed = self.open.partition_point(|record| record.id <= summary.last);
            changed.extend(self.open.drain(..sealed).map(|record| record.id));
            self.blocks.push((Place { offset: frames.offset, summary }, true));
            skipped += start - self.end;
            (frames.offset, self.end) = (end, end);
        }
        self.tails = self.tails.split_off(&self.end);
        Ok((skipped, SegmentEnd { bytes: frames.length.saturating_sub(self.end), is_torn_block }))
    }

    fn read_tail(&mut self, tail: u64, is_over: bool, changed: &mut Vec<RecordId>) -> io::Result<()> {
        let mut frames = Frames::open(&self.session.tail(tail), self.tails.get(&tail).copied().unwrap_or_default())?;
        while let Some((_, frame)) = frames.next() {
            let Ok(record) = stored_record::decode(&frame) else {
                frames.skipped += frame.len() as u64;
                continue;
            };
            let position = |open: &[Record], id| open.binary_search_by_key(&id, |record| record.id);
            if let Some(Ok(asked)) = record.pair.filter(|_| record.is_answer()).map(|asked| position(&self.open, asked))
            {
                self.open[asked].set_answer(record.id, record.took);
                changed.push(self.open[asked].id);
            }
            changed.push(record.id);
            match position(&self.open, record.id) {
                Ok(older) => self.open[older].revise(record),
                Err(position) => self.open.insert(position, record),
            }
        }
        self.tails.insert(tail, frames.offset);
        self.report_unreadable(frames.skipped);
        self.report_torn(if is_over { frames.rest() } else { 0 });
        Ok(())
    }

    /// Indexes the blocks from `first` on: those of a capture that was killed, or all where the index was lost.
    fn index_rest(&self, store: &Store, first: usize, mut start: u64, mut skipped: u64) {
        for blocks in self.blocks[first..].chunks(GROUP) {
            let places: Vec<Place> = blocks.iter().map(|(place, _)| place.clone()).collect();
            let mut sieve = Sieve::default();
            // A damaged block matches everything, so that each search meets it and says so.
            let filter =
                |place| Block::new(&self.file, place).filter(&mut sieve).unwrap_or_else(|_| vec![0xff; bloom::BYTES]);
            let filters = places.iter().map(filter).collect();
            let end = places.last().map_or(start, |place| place.offset + place.summary.stored_length());
            if !index::add(
                store,
                self.session.edition,
                &Group { start, end, places, skipped: std::mem::take(&mut skipped), filters },
            ) {
                return;
            }
            start = end;
        }
    }
}
