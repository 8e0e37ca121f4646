//! Which of very many strings start at a place in a text, whatever the case of their ASCII letters.
//!
//! An automaton over a million session ids would take gigabytes. This keeps two hashes of each.

use std::{
    hash::{BuildHasher, Hasher},
    ops::Range,
};

use foldhash::{HashMap, quality::FixedState};

/// How many first bytes are hashed: of a needle that has as many, and of a shorter one.
pub(super) const LONG_PREFIX_BYTES: usize = 8;
pub(super) const SHORT_PREFIX_BYTES: usize = 3;

pub(super) struct Needle {
    start: u32,
    length: u32,
    whole: u64,
    owner: u32,
}

impl Needle {
    pub(super) fn new(text: &str, owner: usize) -> Option<Self> {
        let text = text.as_bytes();
        let start = start::<LONG_PREFIX_BYTES>(text).or(start::<SHORT_PREFIX_BYTES>(text))?;
        Some(Self { start, length: text.len() as u32, whole: caseless_hash(text), owner: owner as u32 })
    }
}

pub(super) struct NeedleSet {
    /// A bit for the hash of each needle's start.
    filter: BloomFilter,
    /// By those hashes, where in `lengths` the lengths are that go with each.
    starts: HashMap<u32, Range<u32>>,
    lengths: Vec<u32>,
    /// By the hash of a whole needle.
    owners: HashMap<u64, u32>,
    pub(super) shortest: usize,
}

impl NeedleSet {
    /// Of equal needles, the first counts.
    pub(super) fn new(needles: &[Needle]) -> Self {
        let index = || needles.iter().rev().map(|needle| (needle.whole, needle.owner)).collect();
        let group = || {
            let mut pairs: Vec<_> = needles.iter().map(|needle| (needle.start, needle.length)).collect();
            pairs.sort_unstable_by_key(|&(start, length)| u64::from(start) << 32 | u64::from(!length));
            pairs.dedup();
            let groups = pairs.chunk_by(|one, next| one.0 == next.0).scan(0, |end, group| {
                *end += group.len() as u32;
                Some((group[0].0, *end - group.len() as u32..*end))
            });
            (groups.collect::<HashMap<_, _>>(), pairs.iter().map(|&(_, length)| length).collect::<Vec<_>>())
        };
        let (owners, (starts, lengths)) = rayon::join(index, group);
        let mut filter = BloomFilter::for_count(starts.len() / 2);
        starts.keys().for_each(|&start| filter.set(start));
        let shortest = lengths.iter().min().map_or(usize::MAX, |&length| length as usize);
        Self { filter, starts, lengths, owners, shortest }
    }

    /// It may say yes too often, never no.
    #[inline]
    pub(super) fn may_start(&self, text: &[u8]) -> bool {
        let passes = |start: Option<u32>| start.is_some_and(|start| self.filter.has(start));
        passes(start::<LONG_PREFIX_BYTES>(text)) || passes(start::<SHORT_PREFIX_BYTES>(text))
    }

    /// As [`Self::may_start`], for the whole text.
    #[inline]
    pub(super) fn may_be(&self, text: &[u8]) -> bool {
        start::<LONG_PREFIX_BYTES>(text)
            .or(start::<SHORT_PREFIX_BYTES>(text))
            .is_some_and(|start| self.filter.has(start))
    }

    /// Offers the length and owner of each that the text starts with, longest first, until one is taken.
    pub(super) fn starting<T>(&self, text: &[u8], mut take: impl FnMut(usize, usize) -> Option<T>) -> Option<T> {
        for start in [start::<LONG_PREFIX_BYTES>(text), start::<SHORT_PREFIX_BYTES>(text)] {
            let group = start.filter(|&start| self.filter.has(start)).and_then(|start| self.starts.get(&start));
            for &length in group.map_or(&[][..], |group| &self.lengths[group.start as usize..group.end as usize]) {
                let owner = text.get(..length as usize).and_then(|needle| self.owners.get(&caseless_hash(needle)));
                if let Some(taken) = owner.and_then(|&owner| take(length as usize, owner as usize)) {
                    return Some(taken);
                }
            }
        }
        None
    }
}

/// A set of hashes that now and then has one too many.
pub(super) struct BloomFilter(Vec<u64>);

impl BloomFilter {
    pub(super) fn for_count(count: usize) -> Self {
        Self(vec![0; count.next_power_of_two().max(512)])
    }

    pub(super) fn set(&mut self, hash: u32) {
        let word = (hash >> 6) as usize & (self.0.len() - 1);
        self.0[word] |= 1 << (hash & 63);
    }

    #[inline]
    pub(super) fn has(&self, hash: u32) -> bool {
        self.0[(hash >> 6) as usize & (self.0.len() - 1)] >> (hash & 63) & 1 == 1
    }
}

#[inline]
fn start<const BYTES: usize>(text: &[u8]) -> Option<u32> {
    let mut word = [0; 8];
    word[..BYTES].copy_from_slice(text.first_chunk::<BYTES>()?);
    // Letter case is folded away.
    Some(((u64::from_le_bytes(word) | 0x2020_2020_2020_2020).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32)
}

pub(super) fn caseless_hash(text: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for chunk in text.chunks(64) {
        if !chunk.iter().fold(false, |found, byte| found | byte.is_ascii_uppercase()) {
            hasher.write(chunk);
            continue;
        }
        let lower = &mut [0; 64][..chunk.len()];
        lower.iter_mut().zip(chunk).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        hasher.write(lower);
    }
    hasher.finish()
}
