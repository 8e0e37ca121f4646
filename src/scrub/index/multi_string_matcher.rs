//! Finds which of very many strings, the needles, start at a position in a text, whatever the case of their ASCII letters.
//!
//! An Aho-Corasick automaton over a million session ids would take gigabytes. This keeps two hashes of each needle: one
//! of its first bytes, and one of all of it.

use std::ops::Range;

use foldhash::HashMap;

use super::bloom::{BloomFilter, caseless_hash};

/// How many first bytes of a needle are hashed, if it has as many.
const LONG_PREFIX_BYTES: usize = 8;

/// How many first bytes of a shorter needle are hashed. A text that is shorter still cannot be a needle.
const SHORT_PREFIX_BYTES: usize = 3;

/// The hashes of one string to search for.
pub(super) struct Needle {
    prefix_hash: u32,
    length: u32,
    hash: u64,
    /// The index of the secret that the needle is a spelling of.
    secret: u32,
}

impl Needle {
    /// Returns `None` if the text is too short to search for.
    pub(super) fn new(text: &str, secret: usize) -> Option<Self> {
        let text = text.as_bytes();
        let prefix_hash = longest_prefix_hash(text)?;
        Some(Self { prefix_hash, length: text.len() as u32, hash: caseless_hash(text), secret: secret as u32 })
    }
}

pub(super) struct NeedleSet {
    /// The prefix hashes of all needles.
    filter: BloomFilter,
    /// For each prefix hash, where in `lengths` the lengths of its needles are.
    length_ranges: HashMap<u32, Range<u32>>,
    /// The needles' lengths, grouped by prefix hash, and longest first within a group.
    lengths: Vec<u32>,
    /// The index of each needle's secret, by the hash of the whole needle.
    secrets: HashMap<u64, u32>,
    /// The length of the shortest needle, or `usize::MAX` if there is none.
    pub(super) min_length: usize,
}

impl NeedleSet {
    /// Builds the set. Of two equal needles, the first counts.
    pub(super) fn new(needles: &[Needle]) -> Self {
        let index_secrets = || needles.iter().rev().map(|needle| (needle.hash, needle.secret)).collect();
        let (secrets, (length_ranges, lengths)) = rayon::join(index_secrets, || group_lengths(needles));

        let mut filter = BloomFilter::with_capacity(length_ranges.len() / 2);
        for &prefix_hash in length_ranges.keys() {
            filter.insert(prefix_hash);
        }
        let min_length = lengths.iter().min().map_or(usize::MAX, |&length| length as usize);
        Self { filter, length_ranges, lengths, secrets, min_length }
    }

    /// Returns `false` if `text` certainly does not start with a needle.
    #[inline]
    pub(super) fn may_start(&self, text: &[u8]) -> bool {
        let passes = |hash: Option<u32>| hash.is_some_and(|hash| self.filter.may_contain(hash));
        passes(prefix_hash::<LONG_PREFIX_BYTES>(text)) || passes(prefix_hash::<SHORT_PREFIX_BYTES>(text))
    }

    /// Returns `false` if `text` as a whole is certainly not a needle.
    #[inline]
    pub(super) fn may_contain(&self, text: &[u8]) -> bool {
        longest_prefix_hash(text).is_some_and(|hash| self.filter.may_contain(hash))
    }

    /// Calls `accept` with the length and the secret's index of each needle that `text` starts with, longest first.
    /// Returns its first result that is not `None`.
    pub(super) fn find_at_start<T>(&self, text: &[u8], mut accept: impl FnMut(usize, usize) -> Option<T>) -> Option<T> {
        for hash in [prefix_hash::<LONG_PREFIX_BYTES>(text), prefix_hash::<SHORT_PREFIX_BYTES>(text)] {
            let Some(hash) = hash.filter(|&hash| self.filter.may_contain(hash)) else { continue };
            let Some(range) = self.length_ranges.get(&hash) else { continue };
            for &length in &self.lengths[range.start as usize..range.end as usize] {
                if let Some(candidate) = text.get(..length as usize)
                    && let Some(&secret) = self.secrets.get(&caseless_hash(candidate))
                    && let Some(result) = accept(length as usize, secret as usize)
                {
                    return Some(result);
                }
            }
        }
        None
    }
}

/// Computes the `length_ranges` and the `lengths` of a [`NeedleSet`].
fn group_lengths(needles: &[Needle]) -> (HashMap<u32, Range<u32>>, Vec<u32>) {
    let mut pairs: Vec<(u32, u32)> = needles.iter().map(|needle| (needle.prefix_hash, needle.length)).collect();
    pairs.sort_unstable_by_key(|&(hash, length)| u64::from(hash) << 32 | u64::from(!length));
    pairs.dedup();

    let mut ranges = HashMap::default();
    let mut start = 0;
    for group in pairs.chunk_by(|(hash, _), (next_hash, _)| hash == next_hash) {
        let (hash, _) = group[0];
        let end = start + group.len() as u32;
        ranges.insert(hash, start..end);
        start = end;
    }
    (ranges, pairs.iter().map(|&(_, length)| length).collect())
}

#[inline]
fn longest_prefix_hash(text: &[u8]) -> Option<u32> {
    prefix_hash::<LONG_PREFIX_BYTES>(text).or(prefix_hash::<SHORT_PREFIX_BYTES>(text))
}

/// Hashes the first `BYTES` bytes of a text without regard to letter case. Returns `None` if it has fewer.
#[inline]
fn prefix_hash<const BYTES: usize>(text: &[u8]) -> Option<u32> {
    const LOWER_CASE_BITS: u64 = 0x2020_2020_2020_2020;
    const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut word = [0; 8];
    word[..BYTES].copy_from_slice(text.first_chunk::<BYTES>()?);
    Some(((u64::from_le_bytes(word) | LOWER_CASE_BITS).wrapping_mul(FIBONACCI_MULTIPLIER) >> 32) as u32)
}
