//! The sled database: each session's blocks, and their filters.
//!
//! sled admits one process, so nobody keeps it open: each use takes it for some milliseconds. All of it
//! can be derived from the segments, and whoever cannot have it reads them without it.

use std::{
    fs::{self, File},
    io::ErrorKind,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    IndexQuery, Session, Store,
    block::Place,
    bloom::{self, BYTES},
    marks::Marks,
};
use crate::files;

/// The blocks in a full group: as many as a [`Mask`] has bits.
pub(super) const GROUP: usize = 128;

/// A bit for each block of a group.
type Mask = u128;

/// How long to wait for another process before doing without.
const PATIENCE: Duration = Duration::from_secs(2);

const GROUP_ROW: u8 = b'g';
const TILE_ROW: u8 = b't';

/// Neighbouring blocks of one segment.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) places: Vec<Place>,
    /// Bytes between its blocks that were unreadable.
    pub(super) skipped: u64,
    /// Stored as tiles.
    #[serde(skip)]
    pub(super) filters: Vec<Vec<u8>>,
}

/// What the index knows of a session.
#[derive(Default)]
pub(super) struct Catalog {
    /// Each with whether it may hold what was looked up.
    pub(super) blocks: Vec<(Place, bool)>,
    /// Where the blocks that it does not know begin.
    pub(super) end: u64,
    pub(super) skipped: u64,
    /// Whether the index could be opened at all.
    pub(super) consulted: bool,
}

impl Catalog {
    /// Whether its blocks hold every record that the session has.
    pub(super) fn covers(&self, session: &Session) -> bool {
        match session.lengths {
            Some(lengths) => lengths.blocks == self.end,
            None => {
                session.tails().is_empty() && fs::metadata(session.blocks()).is_ok_and(|file| file.len() == self.end)
            }
        }
    }
}

impl Group {
    /// A tile is the same stretch of every block's filter, so that one row of 2 KiB at most tests a bit in all
    /// of them. A lone block is as quickly read as looked up.
    fn tiles(&self) -> usize {
        if self.places.len() > 1 { self.places.len().next_power_of_two() * 8 } else { 0 }
    }
}

pub(super) fn add(store: &Store, edition: u64, group: &Group) -> bool {
    let added = with_database(store, |database| {
        for tile in 0..group.tiles() {
            let width = BYTES / group.tiles();
            let row: Vec<&[u8]> = group.filters.iter().map(|filter| &filter[tile * width..][..width]).collect();
            database.insert(tile_key(edition, group, tile), row.concat())?;
        }
        // Last, so that a group is never there without its tiles.
        database.insert(
            key(GROUP_ROW, &[edition, group.start]),
            rmp_serde::to_vec(group).expect("writing to memory cannot fail"),
        )?;
        database.flush()
    });
    added.is_some()
}

pub(super) fn look_up(store: &Store, sessions: &[Session], need: &IndexQuery) -> Vec<Catalog> {
    let found = (!sessions.is_empty()).then(|| {
        with_database(store, |database| sessions.iter().map(|session| catalog(database, session, need)).collect())
    });
    found.flatten().unwrap_or_else(|| sessions.iter().map(|_| Catalog::default()).collect())
}

fn catalog(database: &sled::Db, session: &Session, need: &IndexQuery) -> sled::Result<Catalog> {
    let length = fs::metadata(session.blocks()).map_or(0, |file| file.len());
    let mut catalog = Catalog { consulted: true, ..Catalog::default() };
    let mut marks = None;
    while let Some(row) = database.get(key(GROUP_ROW, &[session.edition, catalog.end]))?
        && let Ok(group) = rmp_serde::from_slice::<Group>(&row)
        && (catalog.end + 1..=length).contains(&group.end)
    {
        let mut lookup = Lookup { database, session, group: &group, tiles: HashMap::default(), marks: &mut marks };
        let mask = lookup.narrow(need, Mask::MAX >> (GROUP - group.places.len().max(1)))?;
        (catalog.end, catalog.skipped) = (group.end, catalog.skipped + group.skipped);
        catalog
            .blocks
            .extend(group.places.into_iter().enumerate().map(|(block, place)| (place, mask >> block & 1 == 1)));
    }
    Ok(catalog)
}

struct Lookup<'a> {
    database: &'a sled::Db,
    session: &'a Session,
    group: &'a Group,
    tiles: HashMap<usize, Option<sled::IVec>>,
    marks: &'a mut Option<Marks>,
}

impl Lookup<'_> {
    /// Those of `mask`'s blocks that may have what is needed.
    fn narrow(&mut self, need: &IndexQuery, mask: Mask) -> sled::Result<Mask> {
        let blocks = |has: &dyn Fn(&super::block::Summary) -> bool| {
            let places = self.group.places.iter().enumerate();
            places.fold(0, |found, (block, place)| found | Mask::from(has(&place.summary)) << block) & mask
        };
        match need {
            IndexQuery::Anything => Ok(mask),
            // From its end, since a value is rarer than the key before it. Past a few dozen, bits cost more than they save.
            IndexQuery::Text(text) => {
                bloom::text_bits(text).rev().take(40).try_fold(mask, |mask, bit| self.test(bit, mask))
            }
            IndexQuery::Tag(tag, value) => {
                bloom::tag_bits(*tag, value.as_bytes()).into_iter().try_fold(mask, |mask, bit| self.test(bit, mask))
            }
            IndexQuery::Times(times) => {
                Ok(blocks(&|block| block.latest >= *times.start() && block.earliest <= *times.end()))
            }
            IndexQuery::Ids(ids) => Ok(blocks(&|block| block.last >= *ids.start() && block.first <= *ids.end())),
            IndexQuery::Marked => {
                let marks = self.marks.get_or_insert_with(|| Marks::load(self.session));
                Ok(blocks(&|block| marks.any_within(block.first..=block.last)))
            }
            IndexQuery::All(needs) => needs.iter().try_fold(mask, |mask, need| self.narrow(need, mask)),
            IndexQuery::Any(needs) => {
                needs.iter().try_fold(0, |found, need| Ok(found | self.narrow(need, mask & !found)?))
            }
        }
    }

    fn test(&mut self, bit: usize, mask: Mask) -> sled::Result<Mask> {
        let Some(width) = BYTES.checked_div(self.group.tiles()).filter(|_| mask != 0) else { return Ok(mask) };
        let (tile, byte) = (bit / 8 / width, bit / 8 % width);
        let row = match self.tiles.get(&tile) {
            Some(row) => row,
            None => {
                self.tiles.entry(tile).or_insert(self.database.get(tile_key(self.session.edition, self.group, tile))?)
            }
        };
        let Some(row) = row else { return Ok(mask) };
        let stretches = row.chunks_exact(width).enumerate();
        Ok(mask
            & stretches.fold(0, |found, (block, stretch)| found | Mask::from(stretch[byte] >> (bit % 8) & 1) << block))
    }
}

/// Keeps only what is of these sessions. sled never shrinks, so the rest moves to a new database.
pub(super) fn retain(store: &Store, sessions: &[Session]) {
    let Some(_guard) = guard(store) else { return };
    let fresh = store.root.join("index.new");
    let _ = fs::remove_dir_all(&fresh);
    let copied = files::create_private_folder(&fresh).ok().and_then(|()| {
        run(folder(store), |old| {
            let new = config(fresh.clone()).open()?;
            let prefixes =
                [GROUP_ROW, TILE_ROW].map(|kind| sessions.iter().map(move |session| key(kind, &[session.edition])));
            for row in prefixes.into_iter().flatten().flat_map(|prefix| old.scan_prefix(prefix)) {
                let (key, value) = row?;
                new.insert(key, value)?;
            }
            new.flush()
        })
    });
    let _ = fs::remove_dir_all(folder(store));
    if copied.is_none() || fs::rename(&fresh, folder(store)).is_err() {
        let _ = fs::remove_dir_all(&fresh);
    }
}

pub(super) fn clear(store: &Store) {
    if let Some(_guard) = guard(store) {
        let _ = fs::remove_dir_all(folder(store));
    }
}

fn with_database<T>(store: &Store, job: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Option<T> {
    let _guard = guard(store)?;
    run(folder(store), job)
}

/// A database that turns out to be damaged is thrown away, to be built again by its next reader.
fn run<T>(folder: PathBuf, job: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Option<T> {
    files::create_private_folder(&folder).ok()?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let deadline = Instant::now() + PATIENCE / 4;
        loop {
            match config(folder.clone()).open() {
                // sled's threads let go of its own lock a moment after its last user has. It reports that as `Other`.
                Err(sled::Error::Io(error)) if error.kind() == ErrorKind::Other && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(1));
                }
                opened => return job(&opened?),
            }
        }
    }));
    if !matches!(outcome, Ok(Ok(_) | Err(sled::Error::Io(_)))) {
        let _ = fs::remove_dir_all(&folder);
    }
    outcome.ok()?.ok()
}

fn config(folder: PathBuf) -> sled::Config {
    sled::Config::new().path(folder).cache_capacity(2 << 20).flush_every_ms(None)
}

fn guard(store: &Store) -> Option<File> {
    let (lock, deadline) =
        (files::private_file_options().open(store.root.join("index.lock")).ok()?, Instant::now() + PATIENCE);
    while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        if Instant::now() > deadline {
            return None;
        }
        thread::sleep(Duration::from_millis(1));
    }
    Some(lock)
}

fn folder(store: &Store) -> PathBuf {
    store.root.join("index")
}

fn key(kind: u8, numbers: &[u64]) -> Vec<u8> {
    std::iter::once(kind).chain(numbers.iter().flat_map(|number| number.to_be_bytes())).collect()
}

/// With the group's end, since a torn segment can be grouped in another way.
fn tile_key(edition: u64, group: &Group, tile: usize) -> Vec<u8> {
    key(TILE_ROW, &[edition, group.start, group.end, tile as u64])
}
