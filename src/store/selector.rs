//! How a search tells the store which records it wants, and what the index may use to skip blocks.

use std::ops::RangeInclusive;

use crate::model::{Record, RecordId, Time};

/// Chooses which records a reader returns.
///
/// Only [`Self::matches`] decides. The other methods save work: they may let too much through, but never too little.
pub trait Selector: Send + Sync {
    /// Returns what a block must contain to hold a match.
    fn index_query(&self) -> IndexQuery {
        IndexQuery::Anything
    }

    /// Returns `false` if `text` proves that none of its records matches. `text` is the name, URL and body of one or
    /// more records, a line each.
    fn may_match_text(&self, _text: &[u8]) -> bool {
        true
    }

    /// Returns whether `record` is selected. Its `raw` is not loaded yet.
    fn matches(&self, record: &Record) -> bool;
}

/// The selector that matches every record.
pub struct SelectAll;

impl Selector for SelectAll {
    fn matches(&self, _record: &Record) -> bool {
        true
    }
}

/// What a block must contain for a search to read it.
#[derive(Clone, Debug, PartialEq)]
pub enum IndexQuery {
    /// Every block is read.
    Anything,
    /// These bytes in a name, URL or body, in any ASCII case.
    Text(Vec<u8>),
    /// A record whose tag has this whole value, in any ASCII case.
    Tag(IndexTag, String),
    /// A record from this span of time.
    Times(RangeInclusive<Time>),
    /// A record with one of these ids.
    Ids(RangeInclusive<RecordId>),
    /// A record with a mark or a comment.
    Marked,
    All(Vec<IndexQuery>),
    Any(Vec<IndexQuery>),
}

/// A property of a record whose values the index knows. A variant's position is part of the stored hashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexTag {
    Name,
    Kind,
    Protocol,
    Event,
    Host,
    Battle,
    Player,
    Conn,
    /// The value is `failed`, `undecoded` or `edited`.
    State,
    /// The value is a JSON key that holds an array. If the key contains a quote, only the part after the last counts.
    ArrayKey,
}
