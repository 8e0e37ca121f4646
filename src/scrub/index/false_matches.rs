//! Tells an occurrence of a secret from text that has the same characters by coincidence.

use std::ops::Range;

use super::{
    normalize::{is_separator, without_separators},
    secret_entry::{MIN_UNMISTAKABLE_CHARS, Reach},
};
use crate::scrub::{
    secret_class::{SecretClass, TextKind},
    text_predicates::is_number,
};

/// Fewer bytes than this can equal a secret by chance, once separators are ignored or a hash is decoded as text.
pub(super) const MIN_DISTINCTIVE_BYTES: usize = 6;

/// A run of letters and digits of this length is taken for a hash or base64.
const MIN_HASH_BYTES: usize = 24;

/// A secret of up to this length can occur within a hash by chance.
const MAX_CHANCE_BYTES: usize = 8;

/// A longer text is taken for prose, even if it has no spaces.
const MAX_CODE_BYTES: usize = 256;

/// A key that equals a name must have this length, or start with a capital, to be taken for that name.
const MIN_NAME_KEY_BYTES: usize = 8;

/// The reach of a secret where it is `spelled` with other separators. It is only as distinctive as what they separate.
pub(super) fn respelled_reach(class: SecretClass, value: &str, spelled: &str) -> Reach {
    let bare = without_separators(spelled);
    let has_same_length = spelled.chars().count() == value.chars().count();
    let is_short_number = is_number(&bare) && bare.len() < MIN_UNMISTAKABLE_CHARS;
    if is_short_number && !is_number(value) {
        return if has_same_length { Reach::StandingAlone } else { Reach::Nowhere };
    }

    let is_distinctive = if is_short_number {
        // The digits are grouped as in `123,456,789`, and not as in a date or a list.
        let mut later_groups = spelled.split(|character: char| !character.is_ascii_digit()).skip(1);
        bare.len() >= MIN_DISTINCTIVE_BYTES && later_groups.all(|group| group.len() >= 3)
    } else {
        has_same_length || bare.len() >= MIN_DISTINCTIVE_BYTES
    };
    if is_distinctive { Reach::of(class, &bare) } else { Reach::Nowhere }
}

/// Whether a secret whose reach is not [`Reach::Everywhere`] is replaced where it stands alone at `span` of `text`.
pub(super) fn is_within_reach(
    kind: TextKind,
    reach: Reach,
    class: SecretClass,
    value: &str,
    text: &str,
    span: &Range<usize>,
) -> bool {
    let is_whole_text = span.len() == text.len();
    let spelled = &text[span.clone()];
    let is_parameter_name = text[..span.start].ends_with(['?', '&']) && text[span.end..].starts_with('=');
    match (kind, reach) {
        (TextKind::Kept, _) | (_, Reach::Nowhere) | (TextKind::Vocabulary | TextKind::Code, Reach::Word) => false,
        (_, Reach::WithinText) => !is_whole_text,
        (TextKind::Key, Reach::Word) => is_whole_text && key_refers_to_person(value, spelled),
        (TextKind::Value, Reach::Word) if is_parameter_name => key_refers_to_person(value, spelled),
        // Within a text that could be code, a word is a person's name only if it is spelled exactly as theirs is.
        (TextKind::Value, Reach::Word)
            if class >= SecretClass::Name && is_identifier(spelled) && could_be_code(text) =>
        {
            spelled == value && (is_whole_text || value.starts_with(char::is_uppercase))
        }
        _ => true,
    }
}

/// Whether a word or a number continues across a position in a text.
pub(super) fn continues_across(text: &str, position: usize) -> bool {
    let Some([before, after]) = position.checked_sub(1).and_then(|previous| text.as_bytes().get(previous..=position))
    else {
        return false;
    };
    (before.is_ascii_digit() && after.is_ascii_digit()) || (before.is_ascii_alphabetic() && after.is_ascii_alphabetic())
}

/// Whether `span` is a short part of a hash or of base64, where any short value occurs by chance.
pub(super) fn is_within_hash(text: &str, span: &Range<usize>) -> bool {
    let before = text[..span.start].bytes().rev().take(MIN_HASH_BYTES).take_while(u8::is_ascii_alphanumeric).count();
    let after = text[span.end..].bytes().take(MIN_HASH_BYTES).take_while(u8::is_ascii_alphanumeric).count();
    span.len() <= MAX_CHANCE_BYTES && before + span.len() + after >= MIN_HASH_BYTES
}

/// Whether a key that resembles a person's name stands for that person. A player may well be called "Cemetery" or
/// "Battle Point", and the keys `cemetery` and `battlePoint` are still the protocol's.
fn key_refers_to_person(name: &str, key: &str) -> bool {
    let starts_with_capital = key.starts_with(char::is_uppercase);
    if is_identifier(key) && !starts_with_capital {
        return false;
    }
    // Programmers mark where a word ends, and seldom write a key all in capitals.
    let is_all_capitals = !key.contains(char::is_lowercase);
    let is_spelled_by_programmer =
        is_identifier(key) && (has_word_breaks(key) || !(has_word_breaks(name) || is_all_capitals));
    (key == name || !is_spelled_by_programmer) && (key.len() >= MIN_NAME_KEY_BYTES || starts_with_capital)
}

/// Whether a text is several words, with separators between them or in camel case.
fn has_word_breaks(text: &str) -> bool {
    text.bytes().any(is_separator)
        || text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

fn is_identifier(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn could_be_code(text: &str) -> bool {
    text.len() <= MAX_CODE_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic())
}
