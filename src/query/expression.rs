//! A query's syntax tree: terms combined with `not`, `and` and `or`.

use std::ops::Range;

use super::term::Term;
use crate::{model::Record, store::IndexQuery};

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Term(Term),
    Not(Box<Expression>),
    /// Matches if all of its parts do. With no parts, it matches everything.
    All(Vec<Expression>),
    /// Matches if any of its parts does.
    Any(Vec<Expression>),
}

impl Default for Expression {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Expression {
    pub(super) fn matches(&self, record: &Record) -> bool {
        match self {
            Self::Term(term) => term.matches(record),
            Self::Not(inner) => !inner.matches(record),
            Self::All(parts) => parts.iter().all(|part| part.matches(record)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(record)),
        }
    }

    /// Returns `false` only if no record whose name, URL and body are within `text` can match.
    pub(super) fn may_match_text(&self, text: &[u8]) -> bool {
        match self {
            Self::Term(term) => term.may_match_text(text),
            Self::Not(_) => true,
            Self::All(parts) => parts.iter().all(|part| part.may_match_text(text)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match_text(text)),
        }
    }

    /// What the store's index must find in a block for one of its records to match.
    pub(super) fn index_query(&self) -> IndexQuery {
        match self {
            Self::Term(term) => term.index_query(),
            Self::Not(_) => IndexQuery::Anything,
            Self::All(parts) => IndexQuery::All(parts.iter().map(Self::index_query).collect()),
            Self::Any(parts) => IndexQuery::Any(parts.iter().map(Self::index_query).collect()),
        }
    }

    /// The part of `text` that the first term to find anything there asks for. Negated terms find nothing.
    pub(super) fn highlight(&self, text: &str) -> Option<Range<usize>> {
        match self {
            Self::Term(term) => term.highlight(text),
            Self::Not(_) => None,
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|part| part.highlight(text)),
        }
    }
}
