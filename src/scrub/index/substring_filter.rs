//! Rules out that a secret occurs within any of a given set of words, without keeping the secret.

use super::{
    bloom::{BloomFilter, caseless_hash},
    normalize::{MAX_ESCAPE_DEPTH, NormalizedText, without_separators},
};

/// The longest substrings that the filter holds.
const MAX_SUBSTRING_BYTES: usize = 8;

/// The least capacity of the filter, which keeps false matches rare when the words are few.
const MIN_CAPACITY: usize = 1 << 16;

/// Every short substring of some words, without their escapes, separators and letter case.
pub(crate) struct SubstringFilter(BloomFilter);

impl SubstringFilter {
    pub(crate) fn new(words: &[&str]) -> Self {
        let total_bytes: usize = words.iter().map(|word| word.len()).sum();
        let mut filter = Self(BloomFilter::with_capacity((2 * total_bytes).max(MIN_CAPACITY)));
        for &word in words {
            let spellings =
                std::iter::successors(Some(word.to_owned()), |word| Some(NormalizedText::unescaped(word)?.text));
            for spelling in spellings.take(MAX_ESCAPE_DEPTH + 1) {
                filter.insert_substrings(without_separators(&spelling).as_bytes());
            }
        }
        filter
    }

    /// Returns `false` if none of the words contains `value`, in any spelling. Only the value's start is tested.
    pub(crate) fn may_contain(&self, value: &str) -> bool {
        let start = without_separators(&value[..value.floor_char_boundary(2 * MAX_SUBSTRING_BYTES)]);
        start.as_bytes().chunks(MAX_SUBSTRING_BYTES).flat_map(two_hashes).all(|hash| self.0.may_contain(hash))
    }

    fn insert_substrings(&mut self, word: &[u8]) {
        for length in 1..=MAX_SUBSTRING_BYTES {
            for hash in word.windows(length).flat_map(two_hashes) {
                self.0.insert(hash);
            }
        }
    }
}

fn two_hashes(substring: &[u8]) -> [u32; 2] {
    let hash = caseless_hash(substring);
    [hash as u32, (hash >> 32) as u32]
}
