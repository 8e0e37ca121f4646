//! The Bloom filter of a block, which lets a search skip the block.
//!
//! One bit is set for the hash of every six bytes of the block's text, and four for each tag of its records. A clear
//! bit proves that the block lacks that text or tag.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::IndexTag;
use crate::model::Record;

const FILTER_BITS: usize = 1 << 17;

pub(super) const FILTER_BYTES: usize = FILTER_BITS / 8;

/// The length of the runs of text that are hashed. Shorter runs would be in every block of numbers, and two Japanese
/// characters are this long.
const NGRAM_BYTES: usize = 6;

/// Builds one Bloom filter after another.
pub(super) struct BloomBuilder {
    /// One byte for each bit of the filter, because plain stores are much faster than setting bits.
    bits: Box<[u8; FILTER_BITS]>,
}

impl Default for BloomBuilder {
    fn default() -> Self {
        Self { bits: vec![0; FILTER_BITS].try_into().expect("it has that length") }
    }
}

impl BloomBuilder {
    /// Adds every n-gram of `text`, and every JSON key in it that holds an array.
    pub(super) fn add_text(&mut self, text: &[u8]) {
        static ARRAY_START: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\":["));

        // Loading eight bytes at once is faster, and is possible for all but the last two n-grams.
        let bits = &mut *self.bits;
        for word in text.array_windows::<8>() {
            bits[ngram_bit(*word)] = 1;
        }
        for bit in text_bits(&text[text.len().saturating_sub(7)..]) {
            bits[bit] = 1;
        }

        for key_end in ARRAY_START.find_iter(text) {
            let key_start = memchr::memrchr(b'"', &text[..key_end]).map_or(0, |quote| quote + 1);
            self.add_tag(IndexTag::ArrayKey, &text[key_start..key_end]);
        }
    }

    /// Adds the value that `record` has for each [`IndexTag`].
    pub(super) fn add_record_tags(&mut self, record: &Record) {
        let mut conn = itoa::Buffer::new();
        let tags = [
            (IndexTag::Name, Some(record.name.as_str())),
            (IndexTag::Kind, Some(record.kind.as_str())),
            (IndexTag::Protocol, Some(record.protocol.as_str())),
            (IndexTag::Event, record.event.as_deref()),
            (IndexTag::Host, Some(record.host.as_str())),
            (IndexTag::Battle, record.battle.as_deref()),
            (IndexTag::Player, record.player.as_deref()),
            (IndexTag::Conn, Some(conn.format(record.conn))),
            (IndexTag::State, record.failure.as_ref().map(|_| "failed")),
            (IndexTag::State, record.undecoded.as_ref().map(|_| "undecoded")),
            (IndexTag::State, record.delivered.as_ref().map(|_| "edited")),
        ];
        for (tag, value) in tags {
            if let Some(value) = value {
                self.add_tag(tag, value.as_bytes());
            }
        }
    }

    /// Returns the filter of everything that was added, and starts an empty one.
    pub(super) fn take_filter(&mut self) -> Vec<u8> {
        // The product gathers the low bit of each byte into its top byte.
        let pack = |bytes: &[u8; 8]| (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        let (words, _) = self.bits.as_chunks();
        let filter = words.iter().map(pack).collect();
        self.bits.fill(0);
        filter
    }

    fn add_tag(&mut self, tag: IndexTag, value: &[u8]) {
        for bit in tag_bits(tag, value) {
            self.bits[bit] = 1;
        }
    }
}

/// Returns the bits that are set in the filter of a block that contains `text`.
pub(super) fn text_bits(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    text.array_windows::<NGRAM_BYTES>().map(|&[a, b, c, d, e, f]| ngram_bit([a, b, c, d, e, f, 0, 0]))
}

/// Returns the bit for the n-gram in the first six bytes of `word`. Setting bit 5 of each byte folds ASCII case.
fn ngram_bit(word: [u8; 8]) -> usize {
    hash_to_bit((u64::from_le_bytes(word) | 0x2020_2020_2020) << 16)
}

/// Returns the bits that are set in the filter of a block that has a record with this value of `tag`.
pub(super) fn tag_bits(tag: IndexTag, value: &[u8]) -> [usize; 4] {
    const FNV_PRIME: u64 = 0x0100_0000_01b3;
    let mut hash = tag as u64 + 1;
    for byte in value {
        hash = (hash.rotate_left(23) ^ u64::from(byte | 0x20)).wrapping_mul(FNV_PRIME);
    }
    [0, 16, 32, 48].map(|rotation| hash_to_bit(hash.rotate_left(rotation)))
}

/// Maps a number to a bit of the filter, by Fibonacci hashing.
fn hash_to_bit(value: u64) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS.ilog2())) as usize
}
