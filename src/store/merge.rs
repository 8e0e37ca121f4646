//! The records of several sessions as one stream, in order of time.
//!
//! A session is opened only when the stream reaches its first record, and is dropped after its last. So memory
//! grows with the number of sessions that overlap, not with the number in the store.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use anyhow::Result;

use super::{
    Reader, Selector, Session, Store,
    index::{self, Catalog},
    scan::{Cursor, Direction, Payloads},
};
use crate::model::{Record, Time};

/// How many sessions that had to be opened to learn their times stay open until their turn.
const OPENED_EARLY: usize = 16;

/// How the sessions' records are interleaved. Each session keeps its own order.
#[derive(Clone, Copy, PartialEq)]
pub enum MergeOrder {
    OldestFirst,
    NewestFirst,
    /// One session after the other, which is the least work.
    BySession,
}

/// One session's part of a [`Merge`].
pub trait RecordStream {
    fn start(reader: Reader, order: MergeOrder) -> Self;

    fn reader(&self) -> &Reader;

    /// `streams` is how many streams share the memory for reading ahead.
    fn next_record(&mut self, streams: usize) -> Option<Record>;
}

/// The selected records of a session, as it was when it was opened.
pub struct Snapshot {
    reader: Reader,
    cursor: Cursor,
}

impl RecordStream for Snapshot {
    fn start(reader: Reader, order: MergeOrder) -> Self {
        let direction = if order == MergeOrder::NewestFirst { Direction::Backward } else { Direction::Forward };
        Self { cursor: Cursor::new(&reader, .., Payloads::Bodies, direction), reader }
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn next_record(&mut self, streams: usize) -> Option<Record> {
        self.cursor.next(&self.reader, streams)
    }
}

/// What a [`Merge`] gives.
#[expect(clippy::large_enum_variant, reason = "nearly all are records, and boxing each would cost an allocation")]
pub enum MergeEvent<S> {
    Record(Record),
    /// A stream that has no more records for now. Its reader knows what was damaged.
    Ended(Box<S>),
    /// A session that could not be opened. The others go on.
    Failed(anyhow::Error),
}

/// A record's place in the stream: by its time, and then by its session.
type SortKey = (i64, i64);

pub struct Merge<S> {
    store: Store,
    selector: Arc<dyn Selector>,
    order: MergeOrder,
    /// The sessions that have not begun, each by a key that none of its records comes before.
    waiting: BTreeMap<SortKey, Waiting>,
    /// The streams whose next record has yet to be read, each with its session's rank.
    unread: VecDeque<(i64, Box<S>)>,
    /// The other streams, by their next records.
    ready: BTreeMap<SortKey, Box<(Record, Box<S>)>>,
    /// How many sessions were added.
    sessions: i64,
}

enum Waiting {
    Indexed(Session, Catalog),
    /// It was indexed only just now, or not at all, so it needs another look at the index.
    Unindexed(Session),
    Opened(Result<Box<Reader>>),
}

impl<S: RecordStream> Merge<S> {
    pub fn new(store: &Store, selector: Arc<dyn Selector>, order: MergeOrder) -> Self {
        Self {
            store: store.clone(),
            selector,
            order,
            waiting: BTreeMap::new(),
            unread: VecDeque::new(),
            ready: BTreeMap::new(),
            sessions: 0,
        }
    }

    /// Of records with the same time, those of a session that was added earlier count as older.
    pub fn add_sessions(&mut self, sessions: Vec<Session>) {
        let catalogs = index::look_up(&self.store, &sessions, &self.selector.index_query());
        let needs_times = self.order != MergeOrder::BySession && sessions.len() > 1;
        if needs_times {
            // Sessions that overlap are open at once.
            let _ = rlimit::increase_nofile_limit(1 << 16);
        }
        let mut opened_early = 0;
        for (session, catalog) in sessions.into_iter().zip(catalogs) {
            let rank = self.next_rank();
            if !needs_times {
                let first = if self.order == MergeOrder::BySession { 0 } else { i64::MIN };
                self.waiting.insert((first, rank), Waiting::Indexed(session, catalog));
                continue;
            }
            if catalog.covers(&session) {
                let summaries = catalog.blocks.iter().map(|(place, _)| &place.summary);
                let first = self.first_of(summaries.flat_map(|block| [block.earliest, block.latest]));
                self.waiting.insert((first, rank), Waiting::Indexed(session, catalog));
                continue;
            }
            let reader = Reader::open(&self.store, session.clone(), catalog, self.selector.clone());
            let totals = reader.as_ref().map(Reader::totals).unwrap_or_default();
            let first = self.first_of(totals.earliest.into_iter().chain(totals.latest));
            opened_early += 1;
            let waiting = if opened_early <= OPENED_EARLY {
                Waiting::Opened(reader.map(Box::new))
            } else {
                Waiting::Unindexed(session)
            };
            self.waiting.insert((first, rank), waiting);
        }
    }

    /// Takes back a stream that has ended, and that may have more records now.
    pub fn resume(&mut self, stream: Box<S>) {
        let rank = self.next_rank();
        self.unread.push_back((rank, stream));
    }

    /// The readers of the streams that have begun and not ended.
    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        let unread = self.unread.iter().map(|(_, stream)| stream.reader());
        unread.chain(self.ready.values().map(|ready| ready.1.reader()))
    }

    fn next_rank(&mut self) -> i64 {
        self.sessions += 1;
        if self.order == MergeOrder::NewestFirst { -self.sessions } else { self.sessions }
    }

    fn sort_time(&self, time: Time) -> i64 {
        match self.order {
            MergeOrder::OldestFirst => time.nanos(),
            MergeOrder::NewestFirst => time.nanos().saturating_neg(),
            MergeOrder::BySession => 0,
        }
    }

    fn first_of(&self, times: impl Iterator<Item = Time>) -> i64 {
        times.map(|time| self.sort_time(time)).min().unwrap_or(i64::MIN)
    }

    fn open(&self, waiting: Waiting) -> Result<Reader> {
        match waiting {
            Waiting::Indexed(session, catalog) => Reader::open(&self.store, session, catalog, self.selector.clone()),
            Waiting::Unindexed(session) => self.store.filtered_reader(&session, self.selector.clone()),
            Waiting::Opened(reader) => reader.map(|reader| *reader),
        }
    }
}

/// Whether `key` comes before every key of `map`.
fn precedes<T>(key: SortKey, map: &BTreeMap<SortKey, T>) -> bool {
    map.first_key_value().is_none_or(|(first, _)| key < *first)
}

impl<S: RecordStream> Iterator for Merge<S> {
    type Item = MergeEvent<S>;

    fn next(&mut self) -> Option<MergeEvent<S>> {
        loop {
            if let Some((rank, mut stream)) = self.unread.pop_front() {
                let Some(record) = stream.next_record(1 + self.unread.len() + self.ready.len()) else {
                    return Some(MergeEvent::Ended(stream));
                };
                let key = (self.sort_time(record.time), rank);
                // The usual case: one session goes on, and no other is due.
                if self.unread.is_empty() && precedes(key, &self.ready) && precedes(key, &self.waiting) {
                    self.unread.push_back((rank, stream));
                    return Some(MergeEvent::Record(record));
                }
                self.ready.insert(key, Box::new((record, stream)));
            } else if let Some(due) = self.waiting.first_entry().filter(|due| precedes(*due.key(), &self.ready)) {
                let ((_, rank), waiting) = due.remove_entry();
                match self.open(waiting) {
                    Ok(reader) => self.unread.push_back((rank, Box::new(S::start(reader, self.order)))),
                    Err(error) => return Some(MergeEvent::Failed(error)),
                }
            } else {
                let ((_, rank), ready) = self.ready.pop_first()?;
                let (record, stream) = *ready;
                self.unread.push_back((rank, stream));
                return Some(MergeEvent::Record(record));
            }
        }
    }
}
