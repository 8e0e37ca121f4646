//! Finds and replaces the known secrets in a text, in any letter case, with any separators, escaped, or in hex.

use std::{
    borrow::Cow,
    cmp::Reverse,
    hash::BuildHasher,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::{
    false_matches::{MIN_DISTINCTIVE_BYTES, continues_across, is_within_hash, is_within_reach, respelled_reach},
    multi_string_matcher::{Needle, NeedleSet},
    normalize::{MAX_ESCAPE_DEPTH, NormalizedText, is_separator},
    secret_entry::{MIN_UNMISTAKABLE_CHARS, Reach, SecretEntries, SecretEntry},
};
use crate::scrub::{
    secret_class::{SecretClass, TextKind},
    text_predicates::find_runs,
};

const CACHE_SLOTS: usize = 4096;

/// The longest text for which the cache remembers that it holds no secret.
const MAX_CACHED_TEXT_BYTES: usize = 40;

/// The fewest hex digits, with separators between them, that are taken for a dump of bytes. A time has fewer.
const MIN_HEX_DUMP_DIGITS: usize = 16;

/// The collected secrets with their placeholders, ready to be searched for. Threads can share it.
pub(crate) struct SecretIndex {
    entries: SecretEntries,
    needles: NeedleSet,
    /// The hashes of short texts that hold no secret. A session repeats a few of them endlessly.
    clean_texts: Vec<AtomicU64>,
}

/// What the index knows of one secret.
pub(crate) struct KnownSecret<'a> {
    pub(crate) class: SecretClass,
    pub(crate) placeholder: &'a str,
}

impl<'a> From<&'a SecretEntry> for KnownSecret<'a> {
    fn from(entry: &'a SecretEntry) -> Self {
        Self { class: entry.class, placeholder: &entry.placeholder }
    }
}

/// A place in a text where a secret is, and what to put there.
struct Occurrence<'a> {
    span: Range<usize>,
    class: SecretClass,
    placeholder: Cow<'a, str>,
}

impl SecretIndex {
    pub(super) fn new(entries: SecretEntries) -> Self {
        let needles_spelled = |spell: fn(&str) -> Option<Cow<str>>| {
            let entries = &entries;
            (0..entries.len()).into_par_iter().filter_map(move |index| {
                let (value, _) = entries.get_index(index).filter(|(_, entry)| entry.reach != Reach::Nowhere)?;
                Needle::new(&spell(value)?, index)
            })
        };
        let needles: Vec<Needle> = needles_spelled(|value| Some(value.into()))
            .chain(needles_spelled(|value| Some(NormalizedText::without_separators(value)?.text.into())))
            // A secret may have been collected in its escaped form.
            .chain(needles_spelled(|value| Some(NormalizedText::unescaped(value)?.text.into())))
            .collect();
        let clean_texts = std::iter::repeat_with(AtomicU64::default).take(CACHE_SLOTS).collect();
        Self { needles: NeedleSet::new(&needles), entries, clean_texts }
    }

    /// Looks up a secret by its exact value.
    pub(crate) fn get(&self, value: &str) -> Option<KnownSecret<'_>> {
        self.entries.get(value).map(KnownSecret::from)
    }

    /// Looks up a secret by its exact value, if it is distinctive enough to be replaced under any key.
    pub(crate) fn get_distinctive(&self, value: &str) -> Option<KnownSecret<'_>> {
        let entry = self.get_searchable(value)?;
        matches!(entry.reach, Reach::StandingAlone | Reach::Everywhere).then(|| entry.into())
    }

    /// Looks up a JSON number that no key accounts for. A number is a secret as a whole or not at all.
    #[inline]
    pub(crate) fn get_number(&self, number: &str, kind: TextKind) -> Option<KnownSecret<'_>> {
        let is_game_data = kind == TextKind::Kept;
        let min_digits = if is_game_data { MIN_UNMISTAKABLE_CHARS } else { MIN_DISTINCTIVE_BYTES };
        if number.len() < min_digits {
            return None;
        }
        let entry = self.get_searchable(number)?;
        let is_replaced = entry.reach == Reach::Everywhere || (entry.reach == Reach::StandingAlone && !is_game_data);
        is_replaced.then(|| entry.into())
    }

    /// Counts the names that have stayed somewhere, because the same word was a key or a code there.
    pub(crate) fn count_spared_names(&self) -> u64 {
        self.entries.values().filter(|entry| entry.is_spared.load(Relaxed)).count() as u64
    }

    /// Returns `text` with a placeholder for each distinctive secret in it, or `None` if it has none. `on_replace` is
    /// called with the class of each.
    #[inline]
    pub(crate) fn replace(&self, text: &str, kind: TextKind, on_replace: impl FnMut(SecretClass)) -> Option<String> {
        if text.len() < self.needles.min_length.min(MIN_DISTINCTIVE_BYTES) {
            return None;
        }
        let hash = (text.len() <= MAX_CACHED_TEXT_BYTES).then(|| FixedState::default().hash_one((text, kind)));
        if hash.is_some_and(|hash| self.cache_slot(hash).load(Relaxed) == hash) {
            return None;
        }

        let occurrences = self.find_all(text, kind, 0);
        if !occurrences.is_empty() {
            return Some(insert_placeholders(text, occurrences, on_replace));
        }
        if let Some(hash) = hash {
            self.cache_slot(hash).store(hash, Relaxed);
        }
        None
    }

    /// Whether the bytes contain a secret that is too long to be there by chance.
    pub(crate) fn contains_long_secret(&self, bytes: &[u8]) -> bool {
        (0..bytes.len())
            .any(|start| self.needles.may_start(&bytes[start..]) && self.starts_with_long_secret(&bytes[start..]))
    }

    fn starts_with_long_secret(&self, bytes: &[u8]) -> bool {
        let accept_if_long = |length, secret: usize| {
            (length >= MIN_UNMISTAKABLE_CHARS && self.entries[secret].reach == Reach::Everywhere).then_some(())
        };
        self.needles.find_at_start(bytes, accept_if_long).is_some()
    }

    /// Looks up a value in the table only if the filter, which is faster, does not rule it out.
    #[inline]
    fn get_searchable(&self, value: &str) -> Option<&SecretEntry> {
        if self.needles.may_contain(value.as_bytes()) { self.entries.get(value) } else { None }
    }

    #[inline]
    fn cache_slot(&self, hash: u64) -> &AtomicU64 {
        &self.clean_texts[hash as usize % CACHE_SLOTS]
    }

    /// Finds the secrets in every spelling, so the occurrences may overlap. `depth` counts the escapes already undone.
    fn find_all(&self, text: &str, kind: TextKind, depth: usize) -> Vec<Occurrence<'_>> {
        let mut occurrences = Vec::new();
        self.scan(text, None, kind, &mut occurrences);
        let bare = NormalizedText::without_separators(text);
        if let Some(bare) = &bare {
            self.scan(text, Some(bare), kind, &mut occurrences);
        }
        if depth == MAX_ESCAPE_DEPTH {
            return occurrences;
        }

        for run in find_runs(text, MIN_DISTINCTIVE_BYTES, u8::is_ascii_hexdigit) {
            if let Some(occurrence) = self.find_hex_number(text, run.clone(), kind) {
                occurrences.push(occurrence);
            }
            occurrences.extend(self.find_in_hex(text, run, kind, depth));
        }
        if let Some(bare) = bare {
            for run in find_runs(&bare.text, MIN_HEX_DUMP_DIGITS, u8::is_ascii_hexdigit) {
                let had_separators = bare.source_span(run.clone()).len() > run.len();
                if had_separators {
                    occurrences.extend(map_to_source(&bare, self.find_in_hex(&bare.text, run, kind, depth)));
                }
            }
        }
        if let Some(unescaped) = NormalizedText::unescaped(text) {
            occurrences.extend(map_to_source(&unescaped, self.find_all(&unescaped.text, kind, depth + 1)));
        }
        occurrences
    }

    /// Searches `text` from left to right, or its `normalized` form if there is one. Spans are those in `text`.
    fn scan<'a>(
        &'a self,
        text: &str,
        normalized: Option<&NormalizedText>,
        kind: TextKind,
        occurrences: &mut Vec<Occurrence<'a>>,
    ) {
        let searched = normalized.map_or(text, |normalized| &normalized.text);
        let mut position = 0;
        let mut previous_end = 0;
        while searched.len() - position >= self.needles.min_length {
            let rest = &searched.as_bytes()[position..];
            if !searched.is_char_boundary(position) || !self.needles.may_start(rest) {
                position += 1;
                continue;
            }

            let longest = self.needles.find_at_start(rest, |length, secret| {
                let span = position..position + length;
                let span = normalized.map_or(span.clone(), |normalized| normalized.source_span(span));
                Some((length, self.confirm(text, span, secret, kind, previous_end)?))
            });
            let Some((length, occurrence)) = longest else {
                position += 1;
                continue;
            };
            position += length;
            previous_end = occurrence.span.end;
            occurrences.push(occurrence);
        }
    }

    /// Decides whether the text at `span`, which matches a needle of that secret, is the secret and not a coincidence.
    /// `previous_end` is where the occurrence before it ends, since two secrets may be joined with nothing between them.
    fn confirm(
        &self,
        text: &str,
        span: Range<usize>,
        secret: usize,
        kind: TextKind,
        previous_end: usize,
    ) -> Option<Occurrence<'_>> {
        let spelled = text.get(span.clone())?;
        let (value, entry) = self.closest_entry(secret, spelled)?;
        let is_respelled = !value.eq_ignore_ascii_case(spelled);
        let reach = if is_respelled { respelled_reach(entry.class, value, spelled) } else { entry.reach };

        if reach != Reach::Everywhere {
            let stands_alone = (span.start == previous_end || !continues_across(text, span.start))
                && (!continues_across(text, span.end) || self.starts_with_long_secret(&text.as_bytes()[span.end..]))
                && !is_within_hash(text, &span);
            if !stands_alone {
                return None;
            }
            if !is_within_reach(kind, reach, entry.class, value, text, &span) {
                if entry.class == SecretClass::Name && reach == Reach::Word {
                    entry.is_spared.store(true, Relaxed);
                }
                return None;
            }
        }

        let mut placeholder = Cow::Borrowed(&*entry.placeholder);
        let has_same_shape =
            !matches!(entry.class, SecretClass::Address | SecretClass::Name) && placeholder.len() == value.len();
        if is_respelled
            && has_same_shape
            && let Some(regrouped) = with_separators_of(spelled, &placeholder)
        {
            placeholder = Cow::Owned(regrouped);
        }
        Some(Occurrence { span, class: entry.class, placeholder })
    }

    /// Returns the secret at that index, unless another is exactly `spelled`: two people's names may differ only in case.
    fn closest_entry(&self, secret: usize, spelled: &str) -> Option<(&str, &SecretEntry)> {
        let (value, entry) = self.entries.get_index(secret)?;
        if **value != *spelled
            && let Some((exact_value, exact_entry)) = self.entries.get_key_value(spelled)
            && exact_entry.reach != Reach::Nowhere
        {
            return Some((exact_value, exact_entry));
        }
        Some((value, entry))
    }

    /// Checks whether a run of hex digits is a known id in base 16.
    fn find_hex_number(&self, text: &str, run: Range<usize>, kind: TextKind) -> Option<Occurrence<'_>> {
        let before = &text[..run.start];
        let digits = &text[run.clone()];
        let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
        let has_0x = before.ends_with("0x") || before.ends_with("0X");
        let starts_word = has_0x || (digits.len() > MIN_DISTINCTIVE_BYTES && !before.ends_with(is_alphanumeric));
        if !starts_word || text[run.end..].starts_with(is_alphanumeric) {
            return None;
        }

        let number = u64::from_str_radix(digits, 16).ok()?;
        let secret = self.get_number(itoa::Buffer::new().format(number), kind)?;
        let placeholder = format!("{:01$x}", secret.placeholder.parse::<u128>().ok()?, digits.len());
        Some(Occurrence { span: run, class: secret.class, placeholder: in_case_of(digits, placeholder).into() })
    }

    /// Finds secrets in the text that a run of hex digits encodes.
    fn find_in_hex(&self, text: &str, run: Range<usize>, kind: TextKind, depth: usize) -> Vec<Occurrence<'_>> {
        let mut occurrences = Vec::new();
        // The run may begin with the last letter of a word.
        for start in [run.start, run.start + 1] {
            let digits = &text[start..run.end - (run.end - start) % 2];
            let bytes = hex::decode(digits).unwrap_or_default();
            let strings = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().split(char::is_control));
            for string in
                strings.filter(|string| string.len() >= MIN_DISTINCTIVE_BYTES || 2 * string.len() == run.len())
            {
                let offset = start + 2 * (string.as_ptr().addr() - bytes.as_ptr().addr());
                occurrences.extend(self.find_all(string, kind, depth + 1).into_iter().map(|found| Occurrence {
                    span: offset + 2 * found.span.start..offset + 2 * found.span.end,
                    class: found.class,
                    placeholder: in_case_of(digits, hex::encode(&*found.placeholder)).into(),
                }));
            }
        }
        occurrences
    }
}

/// Converts occurrences in a normalized text to occurrences in its source.
fn map_to_source<'a>(
    normalized: &NormalizedText,
    occurrences: Vec<Occurrence<'a>>,
) -> impl Iterator<Item = Occurrence<'a>> {
    occurrences.into_iter().map(|found| Occurrence { span: normalized.source_span(found.span), ..found })
}

/// Replaces the occurrences, which may overlap. Of those that start together, the longest counts.
fn insert_placeholders(
    text: &str,
    mut occurrences: Vec<Occurrence>,
    mut on_replace: impl FnMut(SecretClass),
) -> String {
    occurrences.sort_by_key(|found| (found.span.start, Reverse(found.span.end)));
    let mut scrubbed = String::with_capacity(text.len() + 16);
    let mut copied_to = 0;
    for Occurrence { span, class, placeholder } in occurrences {
        if span.end > copied_to {
            on_replace(class);
            scrubbed.push_str(&text[copied_to..span.start.max(copied_to)]);
            scrubbed.push_str(&placeholder);
            copied_to = span.end;
        }
    }
    scrubbed + &text[copied_to..]
}

/// Upper-cases lower-case hex `digits` if the `original` digits have a capital.
fn in_case_of(original: &str, digits: String) -> String {
    if original.bytes().any(|byte| byte.is_ascii_uppercase()) { digits.to_ascii_uppercase() } else { digits }
}

/// Gives a placeholder the separators of `spelled`. Returns `None` unless both have as many other characters.
fn with_separators_of(spelled: &str, placeholder: &str) -> Option<String> {
    let mut characters = placeholder.bytes().filter(|&byte| !is_separator(byte));
    let mut regrouped = Vec::with_capacity(spelled.len());
    for byte in spelled.bytes() {
        regrouped.push(if is_separator(byte) { byte } else { characters.next()? });
    }
    if characters.next().is_some() {
        return None;
    }
    String::from_utf8(regrouped).ok()
}
