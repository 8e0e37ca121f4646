//! Tells ids from names, among an object's keys and the segments of a URL's path.

use std::borrow::Cow;

/// The shortest hex text, such as a hash or a UUID, that counts as an id.
const MIN_HEX_ID_LENGTH: usize = 8;

/// The shortest run of letters and digits that counts as a random token, and the fewest digits in it.
const MIN_TOKEN_LENGTH: usize = 20;
const MIN_TOKEN_DIGITS: usize = 4;

/// The fewest digits at the end of a word, as in `card_10015`, that make it an id. A year has fewer.
const MIN_TRAILING_DIGITS: usize = 5;

/// Whether a key, or a segment of a URL's path, is data and not a name: `17`, `2026-07-01`, `card_10015`, a UUID.
pub fn is_id(key: &str) -> bool {
    let bytes = key.as_bytes();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    if digits == 0 {
        return false;
    }

    let has_only = |allowed: fn(&u8) -> bool| bytes.iter().all(|byte| allowed(byte) || b"-_.:".contains(byte));
    has_only(u8::is_ascii_digit)
        || (bytes.len() >= MIN_HEX_ID_LENGTH && has_only(u8::is_ascii_hexdigit))
        || (bytes.len() >= MIN_TOKEN_LENGTH
            && digits >= MIN_TOKEN_DIGITS
            && bytes.iter().all(u8::is_ascii_alphanumeric))
        || bytes.iter().rev().take_while(|byte| byte.is_ascii_digit()).count() >= MIN_TRAILING_DIGITS
}

/// Whether a field's name says that it identifies something: `id`, `card_id`, `cardId`, `slot_no`, `idx`, `page`.
pub(super) fn is_id_field(key: &str) -> bool {
    const LAST_WORDS: [&str; 7] = ["id", "no", "idx", "index", "key", "code", "page"];
    LAST_WORDS.iter().any(|word| {
        let Some((start, end)) = key.split_at_checked(key.len().saturating_sub(word.len())) else { return false };
        let starts_word = start.is_empty() || start.ends_with(['_', '-']) || end.starts_with(char::is_uppercase);
        starts_word && end.eq_ignore_ascii_case(word)
    })
}

/// Writes each id in a message's name as `{id}`, so that `/users/17/decks` and `/users/18/decks` are one message.
pub(super) fn name_without_ids(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| byte.is_ascii_digit()) || !name.contains('/') || !name.split('/').any(is_id) {
        return name.into();
    }
    let segments: Vec<&str> = name.split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).collect();
    segments.join("/").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_an_id_by_its_last_word() {
        assert!(["id", "ID", "card_id", "cardId", "slot-no", "playIdx"].into_iter().all(is_id_field));
        assert!(!["", "paid", "valid", "casino", "進化", "identity"].into_iter().any(is_id_field));
    }

    #[test]
    fn ids_are_told_from_names() {
        for id in
            ["0", "-1", "3_14", "2026-07-01", "card_10015", "8ec5668bd6ed", "01234567-89ab-4cde-8f01-23456789abcd"]
        {
            assert!(is_id(id), "{id}");
        }
        for name in ["", "key1", "vid2", "sha256", "e", "deadface", "is_2020_campaign", "maxPP", "v2", "rank2019"] {
            assert!(!is_id(name), "{name}");
        }
    }
}
