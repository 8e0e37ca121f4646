//! What records show to be secret.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::{
    needles::{BloomFilter, LONG_PREFIX_BYTES, caseless_hash},
    normalize::{MAX_ESCAPE_DEPTH, NormalizedText, bare},
    rule_book::{RuleBook, SecretClass},
    walk::{Visitor, Walker},
};
use crate::{
    decode::Games,
    model::Record,
    scrub::{Derived, SecretHooks},
};

/// How many records one thread reads at a go.
const MAX_RECORDS_PER_TASK: usize = 16;

#[derive(Default)]
pub struct FoundSecrets {
    /// The values, end to end.
    text: String,
    ends: Vec<(SecretClass, usize)>,
    /// Each with how many values came before it.
    pub(super) derived: Vec<(usize, Derived)>,
}

impl Visitor for FoundSecrets {
    const IS_LEARNING: bool = true;

    fn secret(&mut self, class: SecretClass, value: &str) -> Option<String> {
        self.text.push_str(value);
        self.ends.push((class, self.text.len()));
        None
    }
}

impl FoundSecrets {
    pub(super) fn in_records(book: &RuleBook, records: &[Record]) -> Self {
        let mut lesson = Self::default();
        for record in records {
            let codec = lesson.read(book, record);
            let derive = codec.derive.filter(|_| !record.protocol.is_transport());
            let derived = derive.into_iter().flat_map(|derive| derive(record));
            lesson.derived.extend(derived.map(|derived| (lesson.ends.len(), derived)));
        }
        lesson
    }

    /// In order, from every core.
    pub(super) fn in_records_parallel(book: &RuleBook, records: &[Record]) -> Vec<Self> {
        let share = MAX_RECORDS_PER_TASK.min(records.len().div_ceil(MAX_RECORDS_PER_TASK)).max(1);
        records.par_chunks(share).map(|records| Self::in_records(book, records)).collect()
    }

    /// Only of the secrets that may be within those words, so that memory does not grow with the records.
    pub fn occurring_in(words: &[&str], games: &Games, batches: impl Iterator<Item = Vec<Record>>) -> Self {
        let (mut book, pieces, mut kept) = (RuleBook::new(games), SubstringFilter::of(words), IndexSet::new());
        for batch in batches {
            book.note_coverage(&batch);
            let wanted = |lesson: &mut Self, record: &Record| {
                lesson.text.clear();
                lesson.ends.clear();
                lesson.read(&book, record);
                let wanted = lesson.secrets().filter(|(_, value)| pieces.may_hold(value));
                wanted.map(|(class, value)| (class, value.to_owned())).collect::<Vec<_>>()
            };
            kept.extend(batch.par_iter().map_init(Self::default, wanted).flatten_iter().collect::<Vec<_>>());
        }
        let mut lesson = Self::default();
        for (class, value) in kept {
            lesson.secret(class, &value);
        }
        lesson
    }

    /// Gives the codec of the game that covers the record.
    fn read<'b>(&mut self, book: &'b RuleBook, record: &Record) -> &'b SecretHooks {
        let (rules, message) = book.rules_for(record);
        let mut walk = Walker::new(book, rules, message, record.dir, self);
        walk.surroundings(&mut record.clone());
        walk.body(record, record.node());
        &rules.hooks
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = (SecretClass, &str)> {
        self.ends.iter().scan(0, |start, &(class, end)| Some((class, &self.text[std::mem::replace(start, end)..end])))
    }
}

/// Every few bytes in a row of some words, in their plainest spelling.
struct SubstringFilter(BloomFilter);

impl SubstringFilter {
    fn of(words: &[&str]) -> Self {
        let mut bits = BloomFilter::for_count((2 * words.iter().map(|word| word.len()).sum::<usize>()).max(1 << 16));
        for &word in words {
            let readings =
                std::iter::successors(Some(word.to_owned()), |word| Some(NormalizedText::unescaped(word)?.text));
            for word in readings.take(MAX_ESCAPE_DEPTH + 1) {
                let word = bare(&word);
                for piece in (1..=LONG_PREFIX_BYTES).flat_map(|length| word.as_bytes().windows(length)) {
                    Self::hashes(piece).into_iter().for_each(|hash| bits.set(hash));
                }
            }
        }
        Self(bits)
    }

    fn hashes(piece: &[u8]) -> [u32; 2] {
        let hash = caseless_hash(piece);
        [hash as u32, (hash >> 32) as u32]
    }

    fn may_hold(&self, value: &str) -> bool {
        let start = bare(&value[..value.floor_char_boundary(2 * LONG_PREFIX_BYTES)]);
        start.is_empty()
            || start.as_bytes().chunks(LONG_PREFIX_BYTES).flat_map(Self::hashes).all(|hash| self.0.has(hash))
    }
}
