//! Holds the collected secrets with their placeholders, and finds them in text however they are spelled.

mod bloom;
mod coincidence;
mod entry;
mod needles;
mod normalize;
mod placeholder;
mod search;
mod substring_filter;
mod table;

pub(crate) use normalize::NormalizedText;
pub(crate) use placeholder::PlaceholderFormat;
pub(crate) use search::{KnownSecret, SecretIndex};
pub(crate) use substring_filter::SubstringFilter;
pub(crate) use table::SecretTable;
