//! What lets a search skip a block: a bit for the hash of every six bytes of its text, and a few for
//! each tag of its records. A clear bit proves absence.

use std::{ops::RangeInclusive, sync::LazyLock};

use memchr::memmem::Finder;

use crate::model::{Record, RecordId, Time};

const BITS: usize = 1 << 17;

pub(super) const BYTES: usize = BITS / 8;

/// Shorter runs are in every block of numbers. Two Japanese characters are this long.
const GRAM: usize = 6;

/// What a block must hold for a search to read it.
#[derive(Clone, Debug, PartialEq)]
pub enum IndexQuery {
    Anything,
    /// These bytes in a name, URL or body, whatever their ASCII case.
    Text(Vec<u8>),
    /// A record with this whole value, whatever its ASCII case.
    Tag(IndexTag, String),
    Times(RangeInclusive<Time>),
    Ids(RangeInclusive<RecordId>),
    Marked,
    All(Vec<IndexQuery>),
    Any(Vec<IndexQuery>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexTag {
    Name,
    Kind,
    Protocol,
    Event,
    Host,
    Battle,
    Player,
    Conn,
    /// `failed`, `undecoded` or `edited`.
    State,
    /// A key that holds an array, as it is spelled after its last quote.
    ArrayKey,
}

/// Builds filters. It has a byte for each bit, because plain stores are much quicker than setting bits.
pub(super) struct Sieve(Box<[u8; BITS]>);

impl Default for Sieve {
    fn default() -> Self {
        Self(vec![0; BITS].try_into().expect("it has that length"))
    }
}

impl Sieve {
    pub(super) fn text(&mut self, text: &[u8]) {
        static ARRAY: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\":["));
        let sieve = &mut *self.0;
        // Whole words where there is room, which is all but the last two.
        text.array_windows::<8>().for_each(|word| sieve[gram_bit(*word)] = 1);
        text_bits(&text[text.len().saturating_sub(7)..]).for_each(|bit| sieve[bit] = 1);
        for end in ARRAY.find_iter(text) {
            let start = memchr::memrchr(b'"', &text[..end]).map_or(0, |quote| quote + 1);
            tag_bits(IndexTag::ArrayKey, &text[start..end]).into_iter().for_each(|bit| sieve[bit] = 1);
        }
    }

    pub(super) fn tags(&mut self, record: &Record) {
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
            value.into_iter().flat_map(|value| tag_bits(tag, value.as_bytes())).for_each(|bit| self.0[bit] = 1);
        }
    }

    /// The filter of all that was added since the last one.
    pub(super) fn take(&mut self) -> Vec<u8> {
        // The product gathers the low bit of each byte into its top byte.
        let pack = |bytes: &[u8; 8]| (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        let filter = self.0.as_chunks().0.iter().map(pack).collect();
        self.0.fill(0);
        filter
    }
}

pub(super) fn text_bits(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    text.array_windows::<GRAM>().map(|&[a, b, c, d, e, f]| gram_bit([a, b, c, d, e, f, 0, 0]))
}

/// Of a word's first six bytes. Setting bit 5 folds ASCII case.
fn gram_bit(word: [u8; 8]) -> usize {
    spread((u64::from_le_bytes(word) | 0x2020_2020_2020) << 16)
}

pub(super) fn tag_bits(tag: IndexTag, value: &[u8]) -> [usize; 4] {
    let hash = value.iter().fold(tag as u64 + 1, |hash, byte| {
        (hash.rotate_left(23) ^ u64::from(byte | 0x20)).wrapping_mul(0x0100_0000_01b3)
    });
    [0, 16, 32, 48].map(|turn| spread(hash.rotate_left(turn)))
}

fn spread(value: u64) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS.ilog2())) as usize
}
