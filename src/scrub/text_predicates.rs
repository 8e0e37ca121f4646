//! Small tests of what a piece of text looks like, which all parts of the scrubber share.

use std::ops::Range;

use regex::Regex;

/// What servers send in place of a value that they do not have.
const WORDS_FOR_NONE: [&str; 7] = ["-1", "none", "null", "true", "false", "undefined", "deleted"];

/// Compiles a regular expression that is written in the source.
pub(crate) fn static_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Whether `word` is one of `words`, in any letter case.
pub(crate) fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether the text is one or more decimal digits, and nothing else.
pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn is_uuid(text: &str) -> bool {
    const DASH_POSITIONS: [usize; 4] = [8, 13, 18, 23];
    let fits = |(position, byte): (usize, u8)| {
        if DASH_POSITIONS.contains(&position) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// Whether a value means "none": it is empty, all zeros and punctuation, or a word such as `null`. Such a value is no
/// secret, and clients test for it.
pub(crate) fn is_blank(value: &str) -> bool {
    let has_content =
        value.chars().any(|character| character != '0' && (!character.is_ascii() || character.is_ascii_alphanumeric()));
    !has_content || is_one_of(value, &WORDS_FOR_NONE)
}

/// Whether a value looks like the output of a random generator or a hash, and not like a word, a version or a time.
pub(crate) fn looks_generated(value: &str) -> bool {
    if value.len() < 12 || value.contains(' ') {
        return false;
    }

    let mut letter_digit_changes = 0;
    for pair in value.as_bytes().windows(2) {
        let is_alphanumeric = pair[0].is_ascii_alphanumeric() && pair[1].is_ascii_alphanumeric();
        letter_digit_changes += usize::from(is_alphanumeric && pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    }
    let runs = value.split(|character: char| !character.is_ascii_alphanumeric());
    let longest_run = runs.max_by_key(|run| run.len()).unwrap_or_default();

    // Words in camel case have at most one capital in four letters.
    let capitals = longest_run.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed_case = (longest_run.len() / 4 + 1..longest_run.len()).contains(&capitals);
    letter_digit_changes >= 5
        || is_uuid(value)
        || (longest_run.len() >= 12 && letter_digit_changes >= 2)
        || (longest_run.len() >= 16 && (is_mixed_case || is_number(longest_run)))
}

/// Finds the runs of at least `min_length` consecutive bytes for which `belongs` is true.
pub(crate) fn find_runs(
    text: &str,
    min_length: usize,
    belongs: impl Fn(&u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut position = 0;
    std::iter::from_fn(move || {
        // Each window is checked from its far end, so that most of an ordinary text is skipped unread.
        while let Some(outsider) = bytes.get(position..position + min_length)?.iter().rposition(|byte| !belongs(byte)) {
            position += outsider + 1;
        }
        let start = position;
        position += bytes[start..].iter().take_while(|byte| belongs(byte)).count();
        Some(start..position)
    })
}

/// Returns where `part`, which must be a slice of `whole`, starts in it.
pub(crate) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Returns the text of `rest` before `part`, which must be a slice of it, and advances `rest` to just after `part`.
pub(crate) fn advance_past<'a>(rest: &mut &'a str, part: &str) -> &'a str {
    let (before, from_part) = rest.split_at(offset_in(rest, part));
    *rest = &from_part[part.len()..];
    before
}
