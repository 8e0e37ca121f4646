//! Holds the collected secrets with their placeholders, and finds them in text however they are spelled.

mod bloom;
mod entry;
mod false_matches;
mod needles;
mod normalize;
mod placeholder;
mod search;
mod secret_table;
mod substring_filter;

pub(crate) use normalize::NormalizedText;
pub(crate) use placeholder::PlaceholderFormat;
pub(crate) use search::{KnownSecret, SecretIndex};
pub(crate) use secret_table::SecretTable;
pub(crate) use substring_filter::SubstringFilter;
