//! The index: it lists each session's blocks, and finds the blocks that may match a search by their Bloom filters.
//!
//! Blocks are indexed in groups. A group's filters are stored as tiles: a tile is the same stretch of every block's
//! filter, so that one row of at most 2 KiB tests a bit in all of the group's blocks.

use std::{collections::hash_map::Entry, fs};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    IndexQuery, Session, Store,
    block::{BlockLocation, BlockSummary},
    bloom::{self, FILTER_BYTES},
    index_database,
    user_bookmarks::Marks,
};

/// A set of the blocks of one group, with a bit for each.
type BlockMask = u128;

pub(super) const MAX_BLOCKS_PER_GROUP: usize = BlockMask::BITS as usize;

/// The most bits that are tested for one text. Past a few dozen, further bits cost more than they save.
const MAX_TESTED_TEXT_BITS: usize = 40;

/// The first byte of a row's key says what the row holds.
const GROUP_ROW: u8 = b'g';
const TILE_ROW: u8 = b't';

/// Neighbouring blocks of one segment, which share a row of the index.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct BlockGroup {
    /// The offset in the segment at which the group starts.
    pub(super) start: u64,
    /// The offset in the segment at which the next group starts.
    pub(super) end: u64,
    pub(super) blocks: Vec<BlockLocation>,
    /// The unreadable bytes between the group's blocks.
    pub(super) skipped_bytes: u64,
    /// The Bloom filter of each block. These are stored as tiles, in rows of their own.
    #[serde(skip)]
    pub(super) bloom_filters: Vec<Vec<u8>>,
}

impl BlockGroup {
    /// How many tiles the filters are cut into. A lone block has none, since it is as quickly read as looked up.
    fn tile_count(&self) -> usize {
        if self.blocks.len() > 1 { self.blocks.len().next_power_of_two() * 8 } else { 0 }
    }
}

/// A block of a session, and whether a search needs to read it.
pub(super) struct CatalogBlock {
    pub(super) location: BlockLocation,
    /// `false` if the index proves that the block holds no match.
    pub(super) may_match: bool,
}

/// What the index knows of one session's blocks.
#[derive(Default)]
pub(super) struct Catalog {
    pub(super) blocks: Vec<CatalogBlock>,
    /// The offset in the segment at which the blocks that are not indexed begin.
    pub(super) end: u64,
    /// The unreadable bytes between the indexed blocks.
    pub(super) skipped_bytes: u64,
    /// Whether the index could be opened at all.
    pub(super) is_index_available: bool,
}

impl Catalog {
    /// Whether the catalog's blocks hold every record of `session`.
    pub(super) fn covers(&self, session: &Session) -> bool {
        if let Some(lengths) = session.final_lengths {
            return lengths.segment == self.end;
        }
        session.tail_offsets().is_empty()
            && fs::metadata(session.segment_path()).is_ok_and(|file| file.len() == self.end)
    }
}

/// Adds a group of blocks to the index. Returns `false` if the index is busy or cannot be written.
pub(super) fn add_group(store: &Store, edition: u64, group: &BlockGroup) -> bool {
    let added = index_database::with_database(store, |database| {
        for tile in 0..group.tile_count() {
            let width = FILTER_BYTES / group.tile_count();
            let row: Vec<&[u8]> = group.bloom_filters.iter().map(|filter| &filter[tile * width..][..width]).collect();
            database.insert(tile_key(edition, group, tile), row.concat())?;
        }
        // The group's own row goes last, so that a group is never there without its tiles.
        let row = rmp_serde::to_vec(group).expect("writing to memory cannot fail");
        database.insert(row_key(GROUP_ROW, &[edition, group.start]), row)?;
        database.flush()
    });
    added.is_some()
}

/// Returns a catalog for each session. If the index cannot be used, the catalogs are empty.
pub(super) fn look_up(store: &Store, sessions: &[Session], query: &IndexQuery) -> Vec<Catalog> {
    if sessions.is_empty() {
        return Vec::new();
    }
    let catalogs = index_database::with_database(store, |database| {
        sessions.iter().map(|session| read_catalog(database, session, query)).collect()
    });
    catalogs.unwrap_or_else(|| sessions.iter().map(|_| Catalog::default()).collect())
}

/// Drops everything from the index that does not belong to the current edition of one of `sessions`.
pub(super) fn retain_sessions(store: &Store, sessions: &[Session]) {
    let mut prefixes = Vec::new();
    for kind in [GROUP_ROW, TILE_ROW] {
        for session in sessions {
            prefixes.push(row_key(kind, &[session.edition]));
        }
    }
    index_database::retain_prefixes(store, &prefixes);
}

fn read_catalog(database: &sled::Db, session: &Session, query: &IndexQuery) -> sled::Result<Catalog> {
    let segment_length = fs::metadata(session.segment_path()).map_or(0, |file| file.len());
    let mut catalog = Catalog { is_index_available: true, ..Catalog::default() };
    let mut marks = None;
    while let Some(row) = database.get(row_key(GROUP_ROW, &[session.edition, catalog.end]))?
        && let Ok(group) = rmp_serde::from_slice::<BlockGroup>(&row)
        && (catalog.end + 1..=segment_length).contains(&group.end)
    {
        let all_blocks = BlockMask::MAX >> (MAX_BLOCKS_PER_GROUP - group.blocks.len().max(1));
        let mut search = GroupSearch { database, session, group: &group, tiles: HashMap::default(), marks: &mut marks };
        let candidates = search.narrow(query, all_blocks)?;

        catalog.end = group.end;
        catalog.skipped_bytes += group.skipped_bytes;
        for (number, location) in group.blocks.into_iter().enumerate() {
            catalog.blocks.push(CatalogBlock { location, may_match: (candidates >> number) & 1 == 1 });
        }
    }
    Ok(catalog)
}

/// Evaluates an [`IndexQuery`] on the blocks of one group.
struct GroupSearch<'a> {
    database: &'a sled::Db,
    session: &'a Session,
    group: &'a BlockGroup,
    /// The tiles that were fetched so far, by number. `None` stands for a tile that the index lacks.
    tiles: HashMap<usize, Option<sled::IVec>>,
    /// The session's marks, which are loaded when a query first needs them.
    marks: &'a mut Option<Marks>,
}

impl GroupSearch<'_> {
    /// Returns those of `candidates` that may satisfy `query`.
    fn narrow(&mut self, query: &IndexQuery, mut candidates: BlockMask) -> sled::Result<BlockMask> {
        match query {
            IndexQuery::Anything => {}
            IndexQuery::Text(text) => {
                // The text is tested from its end, since a value is rarer than the key before it.
                for bit in bloom::text_bits(text).rev().take(MAX_TESTED_TEXT_BITS) {
                    candidates = self.narrow_by_bit(bit, candidates)?;
                }
            }
            IndexQuery::Tag(tag, value) => {
                for bit in bloom::tag_bits(*tag, value.as_bytes()) {
                    candidates = self.narrow_by_bit(bit, candidates)?;
                }
            }
            IndexQuery::Times(times) => {
                candidates &=
                    blocks_where(self.group, |block| block.latest >= *times.start() && block.earliest <= *times.end());
            }
            IndexQuery::Ids(ids) => {
                candidates &=
                    blocks_where(self.group, |block| block.last_id >= *ids.start() && block.first_id <= *ids.end());
            }
            IndexQuery::Marked => {
                let marks = self.marks.get_or_insert_with(|| Marks::load(self.session));
                candidates &= blocks_where(self.group, |block| marks.any_within(block.ids()));
            }
            IndexQuery::All(queries) => {
                for query in queries {
                    candidates = self.narrow(query, candidates)?;
                }
            }
            IndexQuery::Any(queries) => {
                let mut found = 0;
                for query in queries {
                    found |= self.narrow(query, candidates & !found)?;
                }
                candidates = found;
            }
        }
        Ok(candidates)
    }

    /// Returns those of `candidates` whose Bloom filter has `bit` set, or all of them if the index cannot tell.
    fn narrow_by_bit(&mut self, bit: usize, candidates: BlockMask) -> sled::Result<BlockMask> {
        if candidates == 0 || self.group.tile_count() == 0 {
            return Ok(candidates);
        }
        let width = FILTER_BYTES / self.group.tile_count();
        let tile = bit / 8 / width;
        let byte = bit / 8 % width;

        let row = match self.tiles.entry(tile) {
            Entry::Occupied(fetched) => fetched.into_mut(),
            Entry::Vacant(slot) => slot.insert(self.database.get(tile_key(self.session.edition, self.group, tile))?),
        };
        let Some(row) = row else { return Ok(candidates) };

        let mut with_bit = 0;
        for (number, stretch) in row.chunks_exact(width).enumerate() {
            with_bit |= BlockMask::from((stretch[byte] >> (bit % 8)) & 1) << number;
        }
        Ok(candidates & with_bit)
    }
}

/// Returns the blocks of `group` whose summary passes `test`.
fn blocks_where(group: &BlockGroup, test: impl Fn(&BlockSummary) -> bool) -> BlockMask {
    let mut mask = 0;
    for (number, location) in group.blocks.iter().enumerate() {
        mask |= BlockMask::from(test(&location.summary)) << number;
    }
    mask
}

fn row_key(kind: u8, numbers: &[u64]) -> Vec<u8> {
    let mut key = vec![kind];
    for number in numbers {
        key.extend(number.to_be_bytes());
    }
    key
}

/// Returns the key of a tile's row. It includes the group's end, since a torn segment can be grouped in another way.
fn tile_key(edition: u64, group: &BlockGroup, tile: usize) -> Vec<u8> {
    row_key(TILE_ROW, &[edition, group.start, group.end, tile as u64])
}
