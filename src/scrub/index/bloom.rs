//! A Bloom filter over hashes, and the case-insensitive hash that the scrubber's searches use.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

const MIN_FILTER_WORDS: usize = 512;

/// How many bytes are lower-cased on the stack at a time.
const HASH_CHUNK_BYTES: usize = 64;

/// A set of hashes, with one bit for each. It may claim to contain a hash that it does not, but never the reverse.
pub(super) struct BloomFilter(Vec<u64>);

impl BloomFilter {
    /// Creates a filter with at least 64 bits for each of `count` hashes.
    pub(super) fn with_capacity(count: usize) -> Self {
        Self(vec![0; count.next_power_of_two().max(MIN_FILTER_WORDS)])
    }

    pub(super) fn insert(&mut self, hash: u32) {
        let word = self.word_index(hash);
        self.0[word] |= 1 << (hash % u64::BITS);
    }

    #[inline]
    pub(super) fn may_contain(&self, hash: u32) -> bool {
        self.0[self.word_index(hash)] >> (hash % u64::BITS) & 1 == 1
    }

    #[inline]
    fn word_index(&self, hash: u32) -> usize {
        (hash / u64::BITS) as usize & (self.0.len() - 1)
    }
}

/// Hashes a text as if its ASCII letters were in lower case.
pub(super) fn caseless_hash(text: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for chunk in text.chunks(HASH_CHUNK_BYTES) {
        // Unlike `any`, a fold without an early exit is vectorised.
        let has_capitals = chunk.iter().fold(false, |found, byte| found | byte.is_ascii_uppercase());
        if has_capitals {
            let lower = &mut [0; HASH_CHUNK_BYTES][..chunk.len()];
            lower.copy_from_slice(chunk);
            lower.make_ascii_lowercase();
            hasher.write(lower);
        } else {
            hasher.write(chunk);
        }
    }
    hasher.finish()
}
