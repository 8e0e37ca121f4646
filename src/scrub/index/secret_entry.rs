//! One collected secret, and how distinctive it is, which decides where else it is replaced.

use std::sync::atomic::AtomicBool;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::{
    model::Authority,
    scrub::{
        secret_class::SecretClass,
        text_predicates::{is_number, is_uuid, looks_generated},
    },
};

/// A value of this many characters cannot appear by chance, unless it is a word.
pub(super) const MIN_UNMISTAKABLE_CHARS: usize = 12;

/// A plain word that is shorter than this may be one of the protocol's.
const MAX_WORD_CHARS: usize = 24;

/// A name that is spelled like a key or a path, and is shorter than this, may be one of the protocol's.
const MAX_CODE_CHARS: usize = 48;

/// A token that is shorter than this, and is spelled like a date with a time, is taken for one.
const MAX_TIMESTAMP_CHARS: usize = 26;

/// The collected secrets by their values, in order of first appearance.
pub(super) type SecretEntries = IndexMap<Box<str>, SecretEntry, RandomState>;

pub(super) struct SecretEntry {
    pub(super) class: SecretClass,
    pub(super) reach: Reach,
    /// It is empty until all secrets have been collected.
    pub(super) placeholder: Box<str>,
    /// Whether the secret is a name that stayed somewhere, because the word there was the protocol's.
    pub(super) is_spared: AtomicBool,
}

/// Where a secret is replaced besides under its own keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    /// It is too short or too common to be recognised anywhere else.
    Nowhere,
    /// Within longer text only. Five digits or a round number are an id there, but a score or a price on their own.
    WithinText,
    /// Where it is not a key or a code. It is spelled as those are, and so may be a word of the protocol too.
    Word,
    /// Wherever it stands alone, but not in game data.
    StandingAlone,
    /// In any text, since it cannot be there by chance.
    Everywhere,
}

impl Reach {
    /// Judges how distinctive a value of this class is.
    pub(super) fn of(class: SecretClass, value: &str) -> Self {
        if class == SecretClass::Cookie && !looks_generated(value) {
            return Self::Nowhere;
        }
        if is_number(value) {
            return Self::of_number(class, value);
        }

        let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        if class == SecretClass::Address {
            if Authority::new(value, None).is_loopback() {
                return Self::Nowhere;
            }
            return if is_word { Self::Word } else { Self::StandingAlone };
        }

        let length = value.chars().count();
        let is_personal = matches!(class, SecretClass::Name | SecretClass::Detail);
        let may_be_timestamp = class == SecretClass::Token && length < MAX_TIMESTAMP_CHARS && value.contains(':');
        if (is_personal || may_be_timestamp) && is_spelled_as_date(value) {
            return Self::Nowhere;
        }

        let min_length = match class {
            SecretClass::Name if !value.is_ascii() => 2,
            SecretClass::Name => 3,
            SecretClass::Detail if is_word => 12,
            SecretClass::Detail => 8,
            _ if is_word => 8,
            _ => 6,
        };
        match length {
            _ if length < min_length => Self::Nowhere,
            ..MAX_WORD_CHARS if is_word => Self::Word,
            ..MAX_CODE_CHARS if is_personal && is_spelled_as_code(value) => Self::Word,
            ..MIN_UNMISTAKABLE_CHARS => Self::StandingAlone,
            _ => Self::Everywhere,
        }
    }

    fn of_number(class: SecretClass, digits: &str) -> Self {
        let is_round = digits.len() < 8 && digits.ends_with("0000");
        match digits.len() {
            MIN_UNMISTAKABLE_CHARS.. => Self::Everywhere,
            ..5 => Self::Nowhere,
            _ if class == SecretClass::Detail => Self::Nowhere,
            5 => Self::WithinText,
            _ if class == SecretClass::Name || is_round => Self::WithinText,
            _ => Self::StandingAlone,
        }
    }
}

/// Whether a value has only the characters of a date and a time.
fn is_spelled_as_date(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit() || b"-/:. TZ+".contains(&byte)) && !is_uuid(value)
}

/// Whether a name could be one of a protocol's keys, codes or paths, such as `spellboost`, `load/index` or `key1`.
fn is_spelled_as_code(name: &str) -> bool {
    let stem = name.strip_suffix(|last: char| last.is_ascii_digit() && name.len() <= 6).unwrap_or(name);
    stem.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-./".contains(&byte))
}
