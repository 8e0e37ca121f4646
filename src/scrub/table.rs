//! The secrets that were learned, and their stand-ins.

use std::{hash::BuildHasher, sync::atomic::AtomicBool};

use foldhash::{HashMap, HashSet, fast::RandomState, quality::FixedState};
use indexmap::IndexMap;

use super::{
    FoundSecrets,
    placeholder::{PlaceholderFormat, is_number, is_uuid},
    rule_book::SecretClass,
    search::SecretIndex,
};
use crate::{model::Authority, scrub::Derived};

/// How distinctive a value is, and so where it is replaced besides under its own keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    Nowhere,
    /// Five digits or a round number, which is an id within text but a score or a price on its own.
    Text,
    /// Spelled as code is, and so possibly a word of the protocol.
    Word,
    /// Anywhere but in game data.
    Unusual,
    /// It cannot be there by chance.
    Everywhere,
}

/// What kind of text is being searched.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum TextKind {
    Value,
    /// A value whose key refers to a person.
    Mention,
    /// A value whose key says that it is one of the protocol's codes.
    Code,
    Key,
    /// The name of a game's message, or its path.
    Vocabulary,
    /// Game data.
    Kept,
}

impl TextKind {
    pub(super) fn is_value(self) -> bool {
        matches!(self, Self::Value | Self::Mention | Self::Code)
    }
}

pub(super) struct SecretEntry {
    pub(super) class: SecretClass,
    pub(super) reach: Reach,
    pub(super) placeholder: Box<str>,
    /// It is a name, and was left in place somewhere because the word there was the protocol's.
    pub(super) is_spared: AtomicBool,
}

/// In order of first appearance.
pub(super) type SecretEntries = IndexMap<Box<str>, SecretEntry, RandomState>;

#[derive(Default)]
pub(super) struct SecretTable {
    entries: SecretEntries,
    /// By the position of the derived value.
    recipes: IndexMap<usize, Recipe, RandomState>,
}

struct Recipe {
    from: Vec<String>,
    make: fn(&[&str]) -> String,
}

/// What servers send for "none" is no secret, and clients test for it.
pub(super) fn is_blank(value: &str) -> bool {
    !value.chars().any(|found| found != '0' && (!found.is_ascii() || found.is_ascii_alphanumeric()))
        || ["-1", "none", "null", "true", "false", "undefined", "deleted"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether a value looks like the output of a random generator or a hash, and not like a word, a version or a time.
pub(super) fn looks_generated(value: &str) -> bool {
    if value.len() < 12 || value.contains(' ') {
        return false;
    }
    let mut changes = 0;
    for pair in value.as_bytes().windows(2) {
        let is_alphanumeric = pair[0].is_ascii_alphanumeric() && pair[1].is_ascii_alphanumeric();
        changes += usize::from(is_alphanumeric && pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    }
    let runs = value.split(|found: char| !found.is_ascii_alphanumeric());
    let longest_run = runs.max_by_key(|run| run.len()).unwrap_or_default();
    // Words in camel case have at most one capital in four letters.
    let capitals = longest_run.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed_case = (longest_run.len() / 4 + 1..longest_run.len()).contains(&capitals);
    changes >= 5
        || is_uuid(value)
        || (longest_run.len() >= 12 && changes >= 2)
        || (longest_run.len() >= 16 && (is_mixed_case || is_number(longest_run)))
}

/// Whether a name could be one of a protocol's keys, codes or paths, such as `spellboost`, `load/index` or `key1`.
fn is_spelled_as_code(name: &str) -> bool {
    let stem = name.strip_suffix(|last: char| last.is_ascii_digit() && name.len() <= 6).unwrap_or(name);
    stem.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-./".contains(&byte))
}

pub(super) fn reach(class: SecretClass, value: &str) -> Reach {
    let length = value.chars().count();
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    let is_date = || value.bytes().all(|byte| byte.is_ascii_digit() || b"-/:. TZ+".contains(&byte)) && !is_uuid(value);
    let is_personal = matches!(class, SecretClass::Name | SecretClass::Detail);
    let shortest = match class {
        SecretClass::Cookie if !looks_generated(value) => return Reach::Nowhere,
        _ if is_number(value) => {
            return match length {
                12.. => Reach::Everywhere,
                _ if class == SecretClass::Detail || length < 5 => Reach::Nowhere,
                _ if class == SecretClass::Name || length == 5 || (length < 8 && value.ends_with("0000")) => {
                    Reach::Text
                }
                _ => Reach::Unusual,
            };
        }
        SecretClass::Address if Authority::new(value, None).is_loopback() => return Reach::Nowhere,
        SecretClass::Address => return if is_word { Reach::Word } else { Reach::Unusual },
        SecretClass::Detail | SecretClass::Token if length < 26 && value.contains(':') && is_date() => {
            return Reach::Nowhere;
        }
        SecretClass::Detail | SecretClass::Name if is_date() => return Reach::Nowhere,
        SecretClass::Name if !value.is_ascii() => 2,
        SecretClass::Name => 3,
        SecretClass::Detail if is_word => 12,
        SecretClass::Detail => 8,
        _ if is_word => 8,
        _ => 6,
    };
    match length {
        _ if length < shortest => Reach::Nowhere,
        ..24 if is_word => Reach::Word,
        ..48 if is_personal && is_spelled_as_code(value) => Reach::Word,
        ..12 => Reach::Unusual,
        _ => Reach::Everywhere,
    }
}

impl SecretTable {
    pub(super) fn add_found(&mut self, lesson: &FoundSecrets) {
        let mut derived = lesson.derived.iter().peekable();
        for (number, (class, value)) in lesson.secrets().enumerate() {
            while let Some((_, derived)) = derived.next_if(|(after, _)| *after == number) {
                self.derive(derived);
            }
            self.add(class, value);
        }
        derived.for_each(|(_, derived)| self.derive(derived));
    }

    /// The user has said that it is secret, so it need not look distinctive.
    pub(super) fn add_given(&mut self, value: &str) {
        if !is_blank(value) {
            let position = self.add(SecretClass::Token, value);
            self.entries[position].reach = if value.len() >= 8 { Reach::Everywhere } else { Reach::Unusual };
        }
    }

    /// Gives its position.
    fn add(&mut self, class: SecretClass, value: &str) -> usize {
        if let Some((position, _, entry)) = self.entries.get_full_mut(value) {
            if class < entry.class {
                entry.class = class;
                entry.reach = Some(reach(class, value)).filter(|&reach| reach != Reach::Nowhere).unwrap_or(entry.reach);
            }
            return position;
        }
        let entry = SecretEntry {
            class,
            reach: reach(class, value),
            placeholder: Box::default(),
            is_spared: AtomicBool::default(),
        };
        self.entries.insert_full(value.into(), entry).0
    }

    fn derive(&mut self, Derived { value, from, make }: &Derived) {
        if !is_blank(value) {
            let position = self.add(SecretClass::Token, value);
            self.recipes.entry(position).or_insert_with(|| Recipe { from: from.clone(), make: *make });
        }
    }

    /// Only now are all real values known, which no stand-in may equal.
    pub(super) fn finish(mut self, is_public_host: impl Fn(&str) -> bool) -> SecretIndex {
        let (mut counts, mut used) = (HashMap::<PlaceholderFormat, u64>::default(), HashSet::default());
        for position in 0..self.entries.len() {
            let (value, entry) = self.entries.get_index(position).expect("it is within the length");
            let mould = PlaceholderFormat::of(entry.class, value);
            let is_public = entry.class == SecretClass::Address && is_public_host(value);
            let count = counts.entry(mould.clone()).or_default();
            let stand_in = loop {
                *count += 1;
                let cast = mould.generate(*count);
                if !self.entries.contains_key(&*cast) && used.insert(FixedState::default().hash_one(&cast)) {
                    break cast;
                }
            };
            self.entries[position].placeholder = stand_in.into();
            if is_public {
                self.entries[position].reach = Reach::Nowhere;
            }
        }
        for (position, Recipe { from, make }) in std::mem::take(&mut self.recipes) {
            let stand_ins: Vec<&str> = from
                .iter()
                .map(|value| self.entries.get(&**value).map_or(&**value, |entry| &entry.placeholder))
                .collect();
            let made = make(&stand_ins);
            // What was never learned has no stand-in, and then the recipe would give the real value.
            if !self.entries.contains_key(&*made) {
                self.entries[position].placeholder = made.into();
            }
        }
        SecretIndex::new(self.entries)
    }
}
