//! The secrets that were learned, their stand-ins, and how to find them in text.

use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexMap;

use super::{
    rules::Class,
    stand_in::{Mould, is_number, is_uuid},
};
use crate::{decode::Derived, model::Authority};

/// How distinctive a value is, and so where it is replaced besides under its own keys.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Nowhere,
    /// Five digits or a round number, which is an id within text but a score or a price on its own.
    Text,
    /// Letters only, and so possibly a word of the protocol.
    Word,
    /// Anywhere but in game data.
    Unusual,
    /// It cannot be there by chance.
    Everywhere,
}

/// What kind of text is being searched.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Value,
    Key,
    /// The name of a game's message, or its path.
    Vocabulary,
    /// Game data.
    Kept,
}

struct Entry {
    class: Class,
    reach: Reach,
    stand_in: Box<str>,
}

#[derive(Default)]
pub(super) struct Learned {
    /// In order of first appearance.
    entries: IndexMap<Box<str>, Entry, RandomState>,
    /// By the position of the derived value.
    recipes: IndexMap<usize, Recipe, RandomState>,
}

struct Recipe {
    from: Vec<String>,
    make: fn(&[&str]) -> String,
}

/// What servers send for "none" is no secret, and clients test for it.
pub(super) fn is_blank(value: &str) -> bool {
    !value.chars().any(|found| found != '0' && (found.is_alphanumeric() || !found.is_ascii()))
        || ["-1", "none", "null", "true", "false", "undefined", "deleted"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word))
}

fn reach(class: Class, value: &str) -> Reach {
    let length = value.chars().count();
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    let is_date = || value.bytes().all(|byte| byte.is_ascii_digit() || b"-/:. TZ+".contains(&byte)) && !is_uuid(value);
    let shortest = match class {
        _ if is_number(value) => {
            return match length {
                12.. => Reach::Everywhere,
                _ if class == Class::Detail || length < 5 => Reach::Nowhere,
                _ if length == 5 || (length < 8 && value.ends_with("0000")) => Reach::Text,
                _ => Reach::Unusual,
            };
        }
        Class::Address if Authority::new(value, None).is_loopback() => return Reach::Nowhere,
        Class::Address => return if is_word { Reach::Word } else { Reach::Unusual },
        Class::Detail | Class::Token if length < 26 && value.contains(':') && is_date() => return Reach::Nowhere,
        Class::Detail if is_date() => return Reach::Nowhere,
        Class::Name if !value.is_ascii() => 2,
        Class::Name => 3,
        Class::Detail if is_word => 12,
        Class::Detail => 8,
        _ if is_word => 8,
        _ => 6,
    };
    match length {
        _ if length < shortest => Reach::Nowhere,
        ..24 if is_word => Reach::Word,
        ..12 => Reach::Unusual,
        _ => Reach::Everywhere,
    }
}

impl Learned {
    /// Gives its position.
    pub(super) fn add(&mut self, class: Class, value: &str) -> usize {
        if let Some((position, _, entry)) = self.entries.get_full_mut(value) {
            if class < entry.class {
                entry.class = class;
                entry.reach = Some(reach(class, value)).filter(|&reach| reach != Reach::Nowhere).unwrap_or(entry.reach);
            }
            return position;
        }
        let entry = Entry { class, reach: reach(class, value), stand_in: Box::default() };
        self.entries.insert_full(value.into(), entry).0
    }

    pub(super) fn derive(&mut self, Derived { value, from, make }: Derived) {
        if !is_blank(&value) {
            let position = self.add(Class::Token, &value);
            self.recipes.entry(position).or_insert(Recipe { from, make });
        }
    }

    /// Only now are all real values known, which no stand-in may equal.
    pub(super) fn finish(mut self, is_public_host: impl Fn(&str) -> bool) -> Known {
        let (mut counts, mut used) = (HashMap::<Mould, u64>::default(), HashSet::default());
        for position in 0..self.entries.len() {
            let (value, entry) = self.entries.get_index(position).expect("it is within the length");
            let mould = Mould::of(entry.class, value);
            let is_public = entry.class == Class::Address && is_public_host(value);
            let count = counts.entry(mould.clone()).or_default();
            let stand_in = loop {
                *count += 1;
                let cast = mould.cast(*count);
                // Long ones are too many to remember, and do not repeat.
                if !self.entries.contains_key(&*cast) && (cast.len() >= 32 || used.insert(cast.clone())) {
                    break cast;
                }
            };
            self.entries[position].stand_in = stand_in.into();
            if is_public {
                self.entries[position].reach = Reach::Nowhere;
            }
        }
        for (position, Recipe { from, make }) in std::mem::take(&mut self.recipes) {
            let stand_ins: Vec<&str> =
                from.iter().map(|value| self.entries.get(&**value).map_or(&**value, |entry| &entry.stand_in)).collect();
            let made = make(&stand_ins);
            // What was never learned has no stand-in, and then the recipe would give the real value.
            if !self.entries.contains_key(&*made) {
                self.entries[position].stand_in = made.into();
            }
        }
        self.add_spellings();
        Known::new(self.entries)
    }

    /// A distinctive value may also turn up escaped for a URL or for JSON, a UUID without its dashes, or a name
    /// that is no plain word in another letter case.
    fn add_spellings(&mut self) {
        let mut spellings = Vec::new();
        for (value, entry) in self.entries.iter().filter(|(_, entry)| entry.reach != Reach::Nowhere) {
            let mut add = |spelling: String, stand_in: &str| {
                if *spelling != **value {
                    spellings.push((spelling.into(), Entry { stand_in: stand_in.into(), ..*entry }));
                }
            };
            if entry.class == Class::Name && entry.reach != Reach::Word {
                add(value.to_ascii_lowercase(), &entry.stand_in);
            }
            if is_uuid(value) {
                add(value.replace('-', ""), &entry.stand_in.replace('-', ""));
            } else if value.len() < 4096 && !value.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                let encoded = super::text::percent_encode(value);
                add(encoded.replace("%20", "+"), &entry.stand_in);
                add(encoded, &entry.stand_in);
                add(json_escaped(value, |unit| format!("\\u{unit:04x}")), &entry.stand_in);
                add(json_escaped(value, |unit| format!("\\u{unit:04X}")), &entry.stand_in);
            }
        }
        for (spelling, entry) in spellings {
            self.entries.entry(spelling).or_insert(entry);
        }
    }
}

fn json_escaped(value: &str, escape: fn(u16) -> String) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b'"' | b'\\' | b'/')) => format!("\\{}", char::from(byte)),
        Ok(byte @ 32..127) => char::from(byte).into(),
        _ => escape(unit),
    };
    value.encode_utf16().map(spell).collect()
}

/// An automaton over a million session ids would take gigabytes. This keeps each value's first bytes.
pub(super) struct Known {
    entries: IndexMap<Box<str>, Entry, RandomState>,
    /// The hash of a value's start, and its length. Sorted.
    starts: Vec<(u64, usize)>,
    /// A bit for each of those hashes.
    filter: Vec<u64>,
    shortest: usize,
}

/// How many first bytes are hashed: of a value that has as many, and of a shorter one.
const LONG: usize = 8;
const SHORT: usize = 3;

fn start<const BYTES: usize>(text: &[u8]) -> Option<u64> {
    let mut word = [0; 8];
    word[..BYTES].copy_from_slice(text.first_chunk::<BYTES>()?);
    // Letter case is folded away.
    Some((u64::from_le_bytes(word) | 0x2020_2020_2020_2020).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)
}

impl Known {
    fn new(entries: IndexMap<Box<str>, Entry, RandomState>) -> Self {
        let spread =
            entries.iter().filter(|(_, entry)| entry.reach != Reach::Nowhere).map(|(value, _)| value.as_bytes());
        let mut starts: Vec<_> =
            spread.filter_map(|value| Some((start::<LONG>(value).or(start::<SHORT>(value))?, value.len()))).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut filter = vec![0_u64; starts.len().next_power_of_two().max(512)];
        for &(hash, _) in &starts {
            let word = (hash >> 6) as usize & (filter.len() - 1);
            filter[word] |= 1 << (hash & 63);
        }
        let shortest = starts.iter().map(|&(_, length)| length).min().unwrap_or(usize::MAX);
        Self { entries, starts, filter, shortest }
    }

    pub(super) fn get(&self, value: &str) -> Option<(Class, &str)> {
        self.entries.get(value).map(|entry| (entry.class, &*entry.stand_in))
    }

    /// For a JSON number, which is a secret whole or not at all.
    pub(super) fn number(&self, number: &str, place: Place) -> Option<(Class, &str)> {
        let may_be_known = number.len() > 5 && start::<LONG>(number.as_bytes()).is_none_or(|hash| self.passes(hash));
        let entry = may_be_known.then(|| self.entries.get(number))??;
        let counts = entry.reach == Reach::Everywhere || (entry.reach == Reach::Unusual && place != Place::Kept);
        counts.then_some((entry.class, &*entry.stand_in))
    }

    /// `text` with a stand-in for each distinctive value, if it has any.
    pub(super) fn replace(&self, text: &str, place: Place, mut replaced: impl FnMut(Class)) -> Option<String> {
        let (mut out, mut copied, mut at) = (String::new(), 0, 0);
        while text.len() - at >= self.shortest {
            let fits = |end, entry: &Entry| {
                // Two secrets may be joined with nothing between them.
                let clear_before = at == copied || !runs_on(text, at);
                let clear_after = || {
                    !runs_on(text, end) || self.longest(text, end, |_, next| next.reach == Reach::Everywhere).is_some()
                };
                entry.reach == Reach::Everywhere
                    || (may_be_in(place, entry.reach, &text[at..end], text)
                        && clear_before
                        && clear_after()
                        && !is_in_code(text, at, end))
            };
            let Some((end, entry)) = self.longest(text, at, fits) else {
                at += 1;
                continue;
            };
            replaced(entry.class);
            out.extend([&text[copied..at], &entry.stand_in]);
            (copied, at) = (end, end);
        }
        (copied > 0).then(|| out + &text[copied..])
    }

    #[inline]
    fn longest(&self, text: &str, at: usize, fits: impl Fn(usize, &Entry) -> bool) -> Option<(usize, &Entry)> {
        let rest = &text.as_bytes()[at..];
        let passes = |hash: &u64| self.passes(*hash);
        let find = |hash: u64| {
            let starts = &self.starts[..self.starts.partition_point(|&(found, _)| found <= hash)];
            starts.iter().rev().take_while(|&&(found, _)| found == hash).find_map(|&(_, length)| {
                let entry = self.in_any_case(text.get(at..at + length)?)?;
                (entry.reach != Reach::Nowhere && fits(at + length, entry)).then_some((at + length, entry))
            })
        };
        start::<LONG>(rest).filter(passes).and_then(find).or_else(|| start::<SHORT>(rest).filter(passes).and_then(find))
    }

    fn passes(&self, hash: u64) -> bool {
        self.filter[(hash >> 6) as usize & (self.filter.len() - 1)] >> (hash & 63) & 1 == 1
    }

    /// Hex and host names are spelled in either case.
    fn in_any_case(&self, text: &str) -> Option<&Entry> {
        let other = |spelling: String| self.entries.get(&*spelling).filter(|entry| entry.reach != Reach::Word);
        self.entries.get(text).or_else(|| other(text.to_ascii_lowercase())).or_else(|| other(text.to_ascii_uppercase()))
    }
}

fn may_be_in(place: Place, reach: Reach, value: &str, text: &str) -> bool {
    let is_whole = value.len() == text.len();
    match (place, reach) {
        (Place::Kept, _) | (Place::Vocabulary, Reach::Word) => false,
        (_, Reach::Text) => !is_whole,
        // A player may well be called "rank", and the key of that name is not theirs.
        (Place::Key, Reach::Word) => is_whole && (value.len() >= 8 || value.starts_with(char::is_uppercase)),
        _ => true,
    }
}

/// Whether a word or a number goes on across that position.
fn runs_on(text: &str, at: usize) -> bool {
    let Some([before, after]) = at.checked_sub(1).and_then(|before| text.as_bytes().get(before..=at)) else {
        return false;
    };
    (before.is_ascii_digit() && after.is_ascii_digit()) || (before.is_ascii_alphabetic() && after.is_ascii_alphabetic())
}

/// A short value within a hash or base64 is there by chance.
fn is_in_code(text: &str, start: usize, end: usize) -> bool {
    const CODE: usize = 24;
    let is_code = |byte: &u8| byte.is_ascii_alphanumeric();
    let before = text[..start].bytes().rev().take(CODE).take_while(is_code).count();
    let after = text[end..].bytes().take(CODE).take_while(is_code).count();
    end - start < 9 && before + (end - start) + after >= CODE
}
