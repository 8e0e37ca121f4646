//! A snapshot of one session, which can be brought up to date while it is being written.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{
    Selector, Session, Store,
    block::{self, Block, Place, Summary},
    bodies,
    filter::{self, Sieve},
    frames::Frames,
    index::{self, Catalog, GROUP, Group},
    late::Late,
    marks::Marks,
};
use crate::model::{Id, Record, Time, text};

pub struct Reader {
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
    damage: Mutex<Vec<String>>,
}

/// Of a whole session, whatever the reader selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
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
                let newer = Session::load(session.folder.clone()).filter(|newer| newer.edition != session.edition);
                let newer =
                    newer.ok_or(error).with_context(|| format!("cannot read {}", session.blocks().display()))?;
                return store.reader_of(&newer, selector);
            }
        };
        let indexed = catalog.blocks.len();
        let mut reader = Self {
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
        if is_over && catalog.consulted {
            reader.index_rest(store, indexed, catalog.end, skipped);
        }
        Ok(reader)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Reads what was written since. Gives the records that it had already and that may have changed.
    pub fn refresh(&mut self) -> Vec<Id> {
        let known = self.last_id().unwrap_or_default();
        let (mut changed, _) = self.read_new(false);
        changed.retain(|&id| id <= known);
        changed.sort_unstable();
        changed.dedup();
        if !changed.is_empty() {
            self.recent.get_mut().clear();
        }
        changed
    }

    pub fn last_id(&self) -> Option<Id> {
        self.open.last().map(|record| record.id).or_else(|| Some(self.blocks.last()?.0.summary.last))
    }

    /// Whether that id falls among this session's blocks.
    pub(super) fn spans(&self, id: Id) -> bool {
        self.summaries().any(|block| (block.first..=block.last).contains(&id))
    }

    pub fn totals(&self) -> Totals {
        let times = || {
            self.summaries()
                .flat_map(|block| [block.earliest, block.latest])
                .chain(self.open.iter().map(|record| record.time))
        };
        let hosts: BTreeSet<&String> = self.summaries().flat_map(|block| &block.hosts).collect();
        Totals {
            records: self.summaries().map(|block| block.records).sum::<u64>() + self.open.len() as u64,
            earliest: times().min(),
            latest: times().max(),
            hosts: hosts.into_iter().cloned().chain(block::hosts(&self.open)).collect(),
        }
    }

    /// Writes a record's payload, however large.
    pub fn copy_raw(&self, record: &Record, out: &mut dyn Write) -> Result<()> {
        if !record.spilled {
            return Ok(out.write_all(&record.raw)?);
        }
        let unreadable = bodies::copy(&self.session, record, out)?;
        ensure!(unreadable == 0, "{} of this payload are damaged or gone, and were left out", text::size(unreadable));
        Ok(())
    }

    /// What turned out to be unreadable since this was last asked, in words.
    pub fn take_damage(&self) -> Vec<String> {
        std::mem::take(&mut self.damage.lock())
    }

    pub(super) fn report(&self, damage: String) {
        let (line, mut known) = (format!("session {:?} is damaged: {damage}", self.session.name()), self.damage.lock());
        if !known.contains(&line) {
            known.push(line);
        }
    }

    fn report_unreadable(&self, bytes: u64) {
        if bytes > 0 {
            self.report(format!("{} were unreadable or torn, and were skipped", text::size(bytes)));
        }
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.blocks.iter().map(|(place, _)| &place.summary)
    }

    /// Gives the ids that were written or changed, and the bytes skipped between blocks.
    fn read_new(&mut self, is_over: bool) -> (Vec<Id>, u64) {
        let (mut changed, mut skipped) = (Vec::new(), 0);
        // A tail goes only after its block is written, so blocks are read after the tails are listed,
        // and again if one of those has gone meanwhile.
        for _ in 0..8 {
            let tails = self.session.tails();
            let (between, torn) = self.read_blocks(&mut changed).unwrap_or_default();
            skipped += between;
            let unread: Vec<u64> = tails.into_iter().filter(|&tail| tail >= self.end).collect();
            // A block that was torn by a crash costs nothing where its tail is still there.
            self.report_unreadable(if is_over && unread.is_empty() { torn } else { 0 });
            if unread.iter().all(|&tail| self.read_tail(tail, is_over, &mut changed).is_ok()) {
                break;
            }
        }
        self.report_unreadable(skipped);
        let unreadable = self.late.refresh(&self.session, &mut changed);
        self.report_unreadable(unreadable);
        self.marks.refresh(&self.session, &mut changed);
        (changed, skipped)
    }

    /// Gives the unreadable bytes between blocks, and after the last.
    fn read_blocks(&mut self, changed: &mut Vec<Id>) -> io::Result<(u64, u64)> {
        let mut frames = Frames::open(&self.session.blocks(), self.end)?;
        let mut skipped = 0;
        while let Some((start, frame)) = frames.next() {
            let last = self.blocks.last().map_or(0, |(place, _)| place.summary.last);
            let Some(summary) = rmp_serde::from_slice::<Summary>(&frame).ok().filter(|summary| summary.first > last)
            else {
                continue;
            };
            let end = frames.offset + summary.stored_length();
            if end > frames.length {
                break;
            }
            let sealed = self.open.partition_point(|record| record.id <= summary.last);
            changed.extend(self.open.drain(..sealed).map(|record| record.id));
            self.blocks.push((Place { offset: frames.offset, summary }, true));
            skipped += start - self.end;
            (frames.offset, self.end) = (end, end);
        }
        self.tails = self.tails.split_off(&self.end);
        Ok((skipped, frames.length.saturating_sub(self.end)))
    }

    fn read_tail(&mut self, tail: u64, is_over: bool, changed: &mut Vec<Id>) -> io::Result<()> {
        let mut frames = Frames::open(&self.session.tail(tail), self.tails.get(&tail).copied().unwrap_or_default())?;
        while let Some((_, frame)) = frames.next() {
            let Ok(record) = rmp_serde::from_slice::<Record>(&frame) else { continue };
            let position = |open: &[Record], id| open.binary_search_by_key(&id, |record| record.id);
            if let Some(Ok(asked)) = record.pair.filter(|_| record.is_answer()).map(|asked| position(&self.open, asked))
            {
                self.open[asked].answered_by(record.id, record.took);
                changed.push(self.open[asked].id);
            }
            changed.push(record.id);
            match position(&self.open, record.id) {
                Ok(older) => self.open[older].revise(record),
                Err(position) => self.open.insert(position, record),
            }
        }
        self.tails.insert(tail, frames.offset);
        self.report_unreadable(frames.skipped + if is_over { frames.length - frames.offset } else { 0 });
        Ok(())
    }

    /// Indexes the blocks from `first` on: those of a capture that was killed, or all where the index was lost.
    fn index_rest(&self, store: &Store, first: usize, mut start: u64, mut skipped: u64) {
        for blocks in self.blocks[first..].chunks(GROUP) {
            let places: Vec<Place> = blocks.iter().map(|(place, _)| place.clone()).collect();
            let mut sieve = Sieve::default();
            // A damaged block matches everything, so that each search meets it and says so.
            let filter =
                |place| Block::new(&self.file, place).filter(&mut sieve).unwrap_or_else(|_| vec![0xff; filter::BYTES]);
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
