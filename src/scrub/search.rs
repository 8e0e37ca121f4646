//! Finding the known secrets in text, however they are spelled.

use std::{
    borrow::Cow,
    hash::BuildHasher,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::{
    needles::{LONG_PREFIX_BYTES, Needle, NeedleSet},
    normalize::{MAX_ESCAPE_DEPTH, NormalizedText, bare, is_separator, runs},
    placeholder::is_number,
    rule_book::SecretClass,
    table::{Reach, SecretEntries, SecretEntry, TextKind, reach},
};

/// Fewer bytes than this can come of regrouping a text, or of reading a hash as text, by chance.
const MIN_DISTINCTIVE_BYTES: usize = 6;

const CACHE_SLOTS: usize = 4096;

pub(super) struct SecretIndex {
    entries: SecretEntries,
    needles: NeedleSet,
    /// The hashes of short texts that were searched in vain. A session repeats a few of them endlessly.
    harmless: Vec<AtomicU64>,
}

struct Occurrence<'a> {
    span: Range<usize>,
    class: SecretClass,
    placeholder: Cow<'a, str>,
}

impl SecretIndex {
    pub(super) fn new(entries: SecretEntries) -> Self {
        let needles = |spell: fn(&str) -> Option<Cow<str>>| {
            let entries = &entries;
            (0..entries.len()).into_par_iter().filter_map(move |position| {
                let (value, _) = entries.get_index(position).filter(|(_, entry)| entry.reach != Reach::Nowhere)?;
                Needle::new(&spell(value)?, position)
            })
        };
        let all: Vec<Needle> = needles(|value| Some(value.into()))
            .chain(needles(|value| Some(NormalizedText::bare(value)?.text.into())))
            // It may have been learned in its escaped form.
            .chain(needles(|value| Some(NormalizedText::unescaped(value)?.text.into())))
            .collect();
        let harmless = std::iter::repeat_with(AtomicU64::default).take(CACHE_SLOTS).collect();
        Self { needles: NeedleSet::new(&all), entries, harmless }
    }

    pub(super) fn get(&self, value: &str) -> Option<(SecretClass, &str)> {
        self.entries.get(value).map(|entry| (entry.class, &*entry.placeholder))
    }

    /// The same, if the value is distinctive enough to be replaced under any key.
    pub(super) fn distinctive(&self, value: &str) -> Option<(SecretClass, &str)> {
        let entry = self.needles.may_be(value.as_bytes()).then(|| self.entries.get(value))??;
        matches!(entry.reach, Reach::Unusual | Reach::Everywhere).then_some((entry.class, &*entry.placeholder))
    }

    pub(super) fn spared_names(&self) -> u64 {
        self.entries.values().filter(|entry| entry.is_spared.load(Relaxed)).count() as u64
    }

    /// For a JSON number, which is a secret whole or not at all.
    #[inline]
    pub(super) fn number(&self, number: &str, place: TextKind) -> Option<(SecretClass, &str)> {
        let shortest = if place == TextKind::Kept { 12 } else { 6 };
        let may_be_known = number.len() >= shortest && self.needles.may_be(number.as_bytes());
        let entry = may_be_known.then(|| self.entries.get(number))??;
        let counts = entry.reach == Reach::Everywhere || (entry.reach == Reach::Unusual && place != TextKind::Kept);
        counts.then_some((entry.class, &*entry.placeholder))
    }

    /// `text` with a stand-in for each distinctive value, if it has any.
    #[inline]
    pub(super) fn replace(&self, text: &str, place: TextKind, replaced: impl FnMut(SecretClass)) -> Option<String> {
        if text.len() < self.needles.shortest.min(MIN_DISTINCTIVE_BYTES) {
            return None;
        }
        let hash = (text.len() <= 40).then(|| FixedState::default().hash_one((text, place)));
        let memo = hash.map(|hash| (&self.harmless[hash as usize % CACHE_SLOTS], hash));
        if memo.is_some_and(|(slot, hash)| slot.load(Relaxed) == hash) {
            return None;
        }
        let all = self.find(text, place, 0);
        if all.is_empty() {
            memo.inspect(|(slot, hash)| slot.store(*hash, Relaxed));
            return None;
        }
        Some(put_in(text, all, replaced))
    }

    /// Whether the bytes hold a value that cannot be there by chance.
    pub(super) fn has_long(&self, bytes: &[u8]) -> bool {
        (0..bytes.len()).any(|at| self.needles.may_start(&bytes[at..]) && self.starts_long(&bytes[at..]))
    }

    fn starts_long(&self, bytes: &[u8]) -> bool {
        let is_long =
            |length, owner: usize| (length >= 12 && self.entries[owner].reach == Reach::Everywhere).then_some(());
        self.needles.starting(bytes, is_long).is_some()
    }

    /// In every reading of the text. What two of them find overlaps.
    fn find(&self, text: &str, place: TextKind, depth: usize) -> Vec<Occurrence<'_>> {
        let (mut all, bare) = (Vec::new(), NormalizedText::bare(text));
        self.scan(text, None, place, &mut all);
        if let Some(bare) = &bare {
            self.scan(text, Some(bare), place, &mut all);
        }
        if depth == MAX_ESCAPE_DEPTH {
            return all;
        }
        for run in runs(text, MIN_DISTINCTIVE_BYTES, u8::is_ascii_hexdigit) {
            all.extend(self.hex_number(text, run.clone(), place));
            all.extend(self.within_hex(text, run, place, depth));
        }
        if let Some(bare) = bare {
            // A dump has separators between its bytes. So has a time, which is shorter.
            let within = runs(&bare.text, 2 * LONG_PREFIX_BYTES, u8::is_ascii_hexdigit)
                .filter(|run| bare.source(run.clone()).len() > run.len());
            let within = within.flat_map(|run| self.within_hex(&bare.text, run, place, depth));
            all.extend(within.map(|found| Occurrence { span: bare.source(found.span), ..found }));
        }
        if let Some(plain) = NormalizedText::unescaped(text) {
            let within = self.find(&plain.text, place, depth + 1).into_iter();
            all.extend(within.map(|found| Occurrence { span: plain.source(found.span), ..found }));
        }
        all
    }

    /// Searches the text, or that reading of it.
    fn scan<'a>(
        &'a self,
        text: &str,
        reading: Option<&NormalizedText>,
        place: TextKind,
        all: &mut Vec<Occurrence<'a>>,
    ) {
        let (searched, mut at, mut last_end) = (reading.map_or(text, |reading| &reading.text), 0, 0);
        while searched.len() - at >= self.needles.shortest {
            let rest = &searched.as_bytes()[at..];
            let longest = || {
                self.needles.starting(rest, |length, owner| {
                    let span = reading.map_or(at..at + length, |reading| reading.source(at..at + length));
                    // Two secrets may be joined with nothing between them.
                    let is_joined = span.start == last_end;
                    Some((length, self.judge(text, span, owner, place, is_joined)?))
                })
            };
            match (searched.is_char_boundary(at) && self.needles.may_start(rest)).then(longest).flatten() {
                Some((length, found)) => {
                    (at, last_end) = (at + length, found.span.end);
                    all.push(found);
                }
                None => at += 1,
            }
        }
    }

    /// Whether what looks like a known value is that value, and not there by chance.
    fn judge(
        &self,
        text: &str,
        span: Range<usize>,
        owner: usize,
        place: TextKind,
        is_joined: bool,
    ) -> Option<Occurrence<'_>> {
        let (spelled, (mut value, mut entry)) = (text.get(span.clone())?, self.entries.get_index(owner)?);
        // Two people's names may differ only in case.
        if **value != *spelled
            && let Some(exact) = self.entries.get_key_value(spelled).filter(|(_, entry)| entry.reach != Reach::Nowhere)
        {
            (value, entry) = exact;
        }
        let is_respelled = !value.eq_ignore_ascii_case(spelled);
        let reach = if is_respelled { respelled_reach(value, entry, spelled) } else { entry.reach };
        if reach != Reach::Everywhere {
            let stands_alone = (is_joined || !runs_on(text, span.start))
                && (!runs_on(text, span.end) || self.starts_long(&text.as_bytes()[span.end..]))
                && !is_in_code(text, &span);
            if !stands_alone {
                return None;
            }
            if !may_be_in(place, reach, entry.class, value, text, &span) {
                if entry.class == SecretClass::Name && reach == Reach::Word {
                    entry.is_spared.store(true, Relaxed);
                }
                return None;
            }
        }
        let keeps_shape =
            !matches!(entry.class, SecretClass::Address | SecretClass::Name) && entry.placeholder.len() == value.len();
        let regrouped = || (is_respelled && keeps_shape).then(|| regroup(&entry.placeholder, spelled))?;
        let stand_in = regrouped().map_or(Cow::Borrowed(&*entry.placeholder), Cow::Owned);
        Some(Occurrence { span, class: entry.class, placeholder: stand_in })
    }

    /// An id in base 16.
    fn hex_number(&self, text: &str, run: Range<usize>, place: TextKind) -> Option<Occurrence<'_>> {
        let (before, digits, after) = (&text[..run.start], &text[run.clone()], &text[run.end..]);
        let is_word = |found: char| found.is_ascii_alphanumeric();
        let is_marked = before.ends_with("0x") || before.ends_with("0X");
        let stands_alone = (is_marked || (digits.len() > MIN_DISTINCTIVE_BYTES && !before.ends_with(is_word)))
            && !after.starts_with(is_word);
        let number = u64::from_str_radix(digits, 16).ok().filter(|_| stands_alone)?;
        let (class, stand_in) = self.number(itoa::Buffer::new().format(number), place)?;
        let new = format!("{:01$x}", stand_in.parse::<u128>().ok()?, digits.len());
        Some(Occurrence { span: run, class, placeholder: in_case_of(digits, new).into() })
    }

    /// Text whose bytes are in hex.
    fn within_hex(&self, text: &str, run: Range<usize>, place: TextKind, depth: usize) -> Vec<Occurrence<'_>> {
        let mut all = Vec::new();
        // The row may begin with the last letter of a word.
        for start in [run.start, run.start + 1] {
            let digits = &text[start..run.end - (run.end - start) % 2];
            let bytes = hex::decode(digits).unwrap_or_default();
            let stretches = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().split(char::is_control));
            for inner in stretches.filter(|inner| inner.len() >= MIN_DISTINCTIVE_BYTES || 2 * inner.len() == run.len())
            {
                let offset = start + 2 * (inner.as_ptr().addr() - bytes.as_ptr().addr());
                all.extend(self.find(inner, place, depth + 1).into_iter().map(|found| Occurrence {
                    span: offset + 2 * found.span.start..offset + 2 * found.span.end,
                    placeholder: in_case_of(digits, hex::encode(&*found.placeholder)).into(),
                    ..found
                }));
            }
        }
        all
    }
}

/// Of those that start together, the longest counts.
fn put_in(text: &str, mut all: Vec<Occurrence>, mut replaced: impl FnMut(SecretClass)) -> String {
    all.sort_by_key(|found| (found.span.start, usize::MAX - found.span.end));
    let (mut out, mut copied) = (String::with_capacity(text.len() + 16), 0);
    for Occurrence { span, class, placeholder: stand_in } in all {
        if span.end > copied {
            replaced(class);
            out.extend([&text[copied..span.start.max(copied)], &stand_in]);
            copied = span.end;
        }
    }
    out + &text[copied..]
}

fn in_case_of(model: &str, digits: String) -> String {
    if model.contains(|found: char| found.is_ascii_uppercase()) { digits.to_ascii_uppercase() } else { digits }
}

/// With other separators, a value is only as distinctive as what they separate.
fn respelled_reach(value: &str, entry: &SecretEntry, spelled: &str) -> Reach {
    let (bare, is_as_long) = (bare(spelled), spelled.chars().count() == value.chars().count());
    let is_telling = match is_number(&bare) && bare.len() < 12 {
        // As in `123,456,789`, and not a date or a list.
        true if is_number(value) => {
            bare.len() >= MIN_DISTINCTIVE_BYTES
                && spelled.split(|found: char| !found.is_ascii_digit()).skip(1).all(|group| group.len() >= 3)
        }
        true => return if is_as_long { Reach::Unusual } else { Reach::Nowhere },
        false => is_as_long || bare.len() >= MIN_DISTINCTIVE_BYTES,
    };
    if is_telling { reach(entry.class, &bare) } else { Reach::Nowhere }
}

/// The stand-in with the separators of that spelling, if it has as many other characters.
fn regroup(stand_in: &str, spelled: &str) -> Option<String> {
    let mut new = stand_in.bytes().filter(|&byte| !is_separator(byte));
    let put = |byte| if is_separator(byte) { Some(byte) } else { new.next() };
    let regrouped: Vec<u8> = spelled.bytes().map(put).collect::<Option<_>>()?;
    String::from_utf8(regrouped).ok().filter(|_| new.next().is_none())
}

fn may_be_in(place: TextKind, reach: Reach, class: SecretClass, value: &str, text: &str, span: &Range<usize>) -> bool {
    let (is_whole, spelled) = (span.len() == text.len(), &text[span.clone()]);
    let is_parameter = text[..span.start].ends_with(['?', '&']) && text[span.end..].starts_with('=');
    match (place, reach) {
        (TextKind::Kept, _) | (_, Reach::Nowhere) | (TextKind::Vocabulary | TextKind::Code, Reach::Word) => false,
        (_, Reach::Text) => !is_whole,
        (TextKind::Key, Reach::Word) => is_whole && is_own_key(value, spelled),
        (TextKind::Value, Reach::Word) if is_parameter => is_own_key(value, spelled),
        // Within a text that could be code, a word is a person's name only if it is spelled just as theirs is.
        (TextKind::Value, Reach::Word)
            if class >= SecretClass::Name && is_identifier(spelled) && could_be_code(text) =>
        {
            spelled == value && (is_whole || value.starts_with(char::is_uppercase))
        }
        _ => true,
    }
}

fn is_identifier(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn could_be_code(text: &str) -> bool {
    text.len() <= 256 && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A player may well be called "Cemetery" or "Battle Point", and the keys `cemetery` and `battlePoint` are not theirs.
fn is_own_key(name: &str, key: &str) -> bool {
    let has_words = |text: &str| {
        text.bytes().any(is_separator)
            || text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    if is_identifier(key) && !key.starts_with(char::is_uppercase) {
        return false;
    }
    let is_in_capitals = !key.contains(char::is_lowercase);
    // Programmers mark where a word ends, and seldom shout.
    let is_as_in_code = is_identifier(key) && (has_words(key) || !(has_words(name) || is_in_capitals));
    (key == name || !is_as_in_code) && (key.len() >= 8 || key.starts_with(char::is_uppercase))
}

/// Whether a word or a number goes on across that position.
fn runs_on(text: &str, at: usize) -> bool {
    let Some([before, after]) = at.checked_sub(1).and_then(|before| text.as_bytes().get(before..=at)) else {
        return false;
    };
    (before.is_ascii_digit() && after.is_ascii_digit()) || (before.is_ascii_alphabetic() && after.is_ascii_alphabetic())
}

/// A short value within a hash or base64 is there by chance.
fn is_in_code(text: &str, span: &Range<usize>) -> bool {
    const CODE: usize = 24;
    let is_code = |byte: &u8| byte.is_ascii_alphanumeric();
    let before = text[..span.start].bytes().rev().take(CODE).take_while(is_code).count();
    let after = text[span.end..].bytes().take(CODE).take_while(is_code).count();
    span.len() < 9 && before + span.len() + after >= CODE
}
