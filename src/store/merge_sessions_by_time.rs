//! Merges the records of several sessions into one stream, in order of time.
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
    scan::{LoadPayloads, RecordCursor, ScanDirection},
};
use crate::model::{Record, Time};

/// How many of the sessions that had to be opened to learn their times stay open until their turn.
const MAX_OPENED_EARLY: usize = 16;

/// The limit on open files that is asked for, since sessions that overlap are open at once.
const OPEN_FILE_LIMIT: u64 = 1 << 16;

/// How a [`Merge`] interleaves the sessions' records. Each session keeps its own order.
#[derive(Clone, Copy, PartialEq)]
pub enum MergeOrder {
    OldestFirst,
    NewestFirst,
    /// One session after the other, which is the least work.
    BySession,
}

/// The records of one session in a [`Merge`].
pub trait RecordStream {
    fn start(reader: Reader, order: MergeOrder) -> Self;

    fn reader(&self) -> &Reader;

    /// Returns the next record, or `None` if there is none for now. `stream_count` is how many streams share the memory
    /// for reading ahead.
    fn next_record(&mut self, stream_count: usize) -> Option<Record>;
}

/// The selected records of a session, as the session was when it was opened.
pub struct Snapshot {
    reader: Reader,
    cursor: RecordCursor,
}

impl RecordStream for Snapshot {
    fn start(reader: Reader, order: MergeOrder) -> Self {
        let direction = match order {
            MergeOrder::NewestFirst => ScanDirection::NewestFirst,
            MergeOrder::OldestFirst | MergeOrder::BySession => ScanDirection::OldestFirst,
        };
        Self { cursor: RecordCursor::new(&reader, .., LoadPayloads::BinaryBodies, direction), reader }
    }

    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn next_record(&mut self, stream_count: usize) -> Option<Record> {
        self.cursor.next(&self.reader, stream_count)
    }
}

/// An item that a [`Merge`] returns.
#[expect(clippy::large_enum_variant, reason = "nearly all are records, and boxing each would cost an allocation")]
pub enum MergeEvent<S> {
    Record(Record),
    /// A stream has no more records for now. Its reader knows what was damaged.
    Ended(Box<S>),
    /// A session could not be opened. The others go on.
    Failed(anyhow::Error),
}

/// A record's position in the merged stream. Lower keys come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    /// The record's time as [`Merge::sort_time`] gives it.
    time: i64,
    /// The rank of the record's session, which orders records of the same time.
    rank: i64,
}

/// An iterator over the records of several sessions.
pub struct Merge<S> {
    store: Store,
    selector: Arc<dyn Selector>,
    order: MergeOrder,
    /// The sessions that have not begun, each under a key that none of its records comes before.
    pending: BTreeMap<SortKey, PendingSession>,
    /// The streams whose next record has yet to be read, each with its session's rank.
    unread: VecDeque<(i64, Box<S>)>,
    /// The streams whose next record has been read, under that record's key.
    ready: BTreeMap<SortKey, Box<ReadyStream<S>>>,
    /// How many sessions were added.
    session_count: i64,
}

/// A session whose first record is not due yet.
enum PendingSession {
    Indexed(Session, Catalog),
    /// The session was indexed only just now, or not at all, so the index must be consulted again.
    Unindexed(Session),
    /// The session was opened to learn its times.
    Opened(Result<Box<Reader>>),
}

struct ReadyStream<S> {
    next_record: Record,
    stream: Box<S>,
}

impl<S: RecordStream> Merge<S> {
    pub fn new(store: &Store, selector: Arc<dyn Selector>, order: MergeOrder) -> Self {
        Self {
            store: store.clone(),
            selector,
            order,
            pending: BTreeMap::new(),
            unread: VecDeque::new(),
            ready: BTreeMap::new(),
            session_count: 0,
        }
    }

    /// Adds sessions to the merge. Among records of the same time, those of a session added earlier count as older.
    pub fn add_sessions(&mut self, sessions: Vec<Session>) {
        let catalogs = index::look_up(&self.store, &sessions, &self.selector.index_query());
        let needs_times = self.order != MergeOrder::BySession && sessions.len() > 1;
        if needs_times {
            let _ = rlimit::increase_nofile_limit(OPEN_FILE_LIMIT);
        }

        let mut opened_early = 0;
        for (session, catalog) in sessions.into_iter().zip(catalogs) {
            let rank = self.next_rank();
            if !needs_times {
                let time = if self.order == MergeOrder::BySession { 0 } else { i64::MIN };
                self.pending.insert(SortKey { time, rank }, PendingSession::Indexed(session, catalog));
                continue;
            }
            if catalog.covers(&session) {
                let summaries = catalog.blocks.iter().map(|block| &block.location.summary);
                let time = self.first_sort_time(summaries.flat_map(|block| [block.earliest, block.latest]));
                self.pending.insert(SortKey { time, rank }, PendingSession::Indexed(session, catalog));
                continue;
            }

            let reader = Reader::open(&self.store, session.clone(), catalog, self.selector.clone());
            let totals = reader.as_ref().map(Reader::totals).unwrap_or_default();
            let time = self.first_sort_time([totals.earliest, totals.latest].into_iter().flatten());
            opened_early += 1;
            let pending = if opened_early <= MAX_OPENED_EARLY {
                PendingSession::Opened(reader.map(Box::new))
            } else {
                PendingSession::Unindexed(session)
            };
            self.pending.insert(SortKey { time, rank }, pending);
        }
    }

    /// Takes back a stream that had ended, and that may have more records now.
    pub fn resume(&mut self, stream: Box<S>) {
        let rank = self.next_rank();
        self.unread.push_back((rank, stream));
    }

    /// Returns the readers of the streams that have begun and not ended.
    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        let unread = self.unread.iter().map(|(_, stream)| stream.reader());
        unread.chain(self.ready.values().map(|ready| ready.stream.reader()))
    }

    fn next_rank(&mut self) -> i64 {
        self.session_count += 1;
        if self.order == MergeOrder::NewestFirst { -self.session_count } else { self.session_count }
    }

    /// Converts a time to a number that rises along the merged stream.
    fn sort_time(&self, time: Time) -> i64 {
        match self.order {
            MergeOrder::OldestFirst => time.nanos(),
            MergeOrder::NewestFirst => time.nanos().saturating_neg(),
            MergeOrder::BySession => 0,
        }
    }

    fn first_sort_time(&self, times: impl Iterator<Item = Time>) -> i64 {
        times.map(|time| self.sort_time(time)).min().unwrap_or(i64::MIN)
    }

    fn open(&self, pending: PendingSession) -> Result<Reader> {
        let selector = self.selector.clone();
        match pending {
            PendingSession::Indexed(session, catalog) => Reader::open(&self.store, session, catalog, selector),
            PendingSession::Unindexed(session) => self.store.filtered_reader(&session, selector),
            PendingSession::Opened(reader) => Ok(*reader?),
        }
    }
}

/// Whether `key` comes before every key of `map`.
fn precedes_all<T>(key: SortKey, map: &BTreeMap<SortKey, T>) -> bool {
    map.first_key_value().is_none_or(|(first, _)| key < *first)
}

impl<S: RecordStream> Iterator for Merge<S> {
    type Item = MergeEvent<S>;

    fn next(&mut self) -> Option<MergeEvent<S>> {
        loop {
            if let Some((rank, mut stream)) = self.unread.pop_front() {
                let stream_count = 1 + self.unread.len() + self.ready.len();
                let Some(record) = stream.next_record(stream_count) else { return Some(MergeEvent::Ended(stream)) };
                let key = SortKey { time: self.sort_time(record.time), rank };
                // The usual case: one session goes on, and no other is due.
                if self.unread.is_empty() && precedes_all(key, &self.ready) && precedes_all(key, &self.pending) {
                    self.unread.push_back((rank, stream));
                    return Some(MergeEvent::Record(record));
                }
                self.ready.insert(key, Box::new(ReadyStream { next_record: record, stream }));
                continue;
            }

            if let Some(first_pending) = self.pending.first_entry()
                && precedes_all(*first_pending.key(), &self.ready)
            {
                let (key, pending) = first_pending.remove_entry();
                match self.open(pending) {
                    Ok(reader) => self.unread.push_back((key.rank, Box::new(S::start(reader, self.order)))),
                    Err(error) => return Some(MergeEvent::Failed(error)),
                }
                continue;
            }

            let (key, ready) = self.ready.pop_first()?;
            self.unread.push_back((key.rank, ready.stream));
            return Some(MergeEvent::Record(ready.next_record));
        }
    }
}
