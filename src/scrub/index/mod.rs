//! Holds the collected secrets with their placeholders, and finds them in text however they are spelled.

mod bloom;
mod false_matches;
mod multi_string_matcher;
mod normalize;
mod placeholder;
mod search;
mod secret_entry;
mod secret_table;
mod substring_filter;

pub(crate) use normalize::NormalizedText;
pub(crate) use placeholder::PlaceholderFormat;
pub(crate) use search::{KnownSecret, SecretIndex};
pub(crate) use secret_table::SecretTable;
pub(crate) use substring_filter::SubstringFilter;
