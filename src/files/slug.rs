//! Turns captured text, such as a message's name, into part of a file name.

const MAX_WORDS: usize = 12;
const MAX_BYTES: usize = 48;

/// Joins the ASCII words of `name` with dashes, which is safe in a file name on every system.
/// The caller must add a prefix or a suffix: on its own, the result could be a Windows device such as `con`.
pub(crate) fn slug(name: &str) -> String {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let words: Vec<&str> = name.split(is_separator).filter(|word| !word.is_empty()).take(MAX_WORDS).collect();
    let mut slug = words.join("-");
    slug.truncate(MAX_BYTES);
    if slug.is_empty() { "index".into() } else { slug }
}
