//! The query language: one parser and one matcher for search, export, the inspector and rules.

mod early_match;
mod field;
pub mod jq;
mod number;
mod parser;
mod path;
mod pattern;
mod term;
mod value_test;

use std::{ops::Range, str::FromStr};

pub use field::{GroupKey, QueryField, RecordState};
pub use parser::QueryError;
pub use path::quote;

use self::term::Term;
use crate::{
    model::Record,
    store::{IndexQuery, Selector},
};

/// The default matches everything.
#[derive(Clone, Debug, Default)]
pub struct Query(Expression);

#[derive(Clone, Debug)]
enum Expression {
    Term(Term),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Default for Expression {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        parser::parse(text).map(Self)
    }
}

impl Query {
    pub fn and(self, other: Self) -> Self {
        Self(Expression::All(vec![self.0, other.0]))
    }

    /// The first part of a name, URL or body that a term asks for.
    pub fn highlight(&self, text: &str) -> Option<Range<usize>> {
        self.0.highlight(text)
    }
}

impl Selector for Query {
    fn index_query(&self) -> IndexQuery {
        self.0.need()
    }

    fn may_match_text(&self, text: &[u8]) -> bool {
        self.0.may_match_text(text)
    }

    fn matches(&self, record: &Record) -> bool {
        self.0.matches(record)
    }
}

impl Expression {
    fn matches(&self, record: &Record) -> bool {
        match self {
            Self::Term(term) => term.matches(record),
            Self::Not(inner) => !inner.matches(record),
            Self::All(parts) => parts.iter().all(|part| part.matches(record)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(record)),
        }
    }

    fn may_match_text(&self, text: &[u8]) -> bool {
        match self {
            Self::Term(term) => term.may_match_text(text),
            Self::Not(_) => true,
            Self::All(parts) => parts.iter().all(|part| part.may_match_text(text)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match_text(text)),
        }
    }

    fn need(&self) -> IndexQuery {
        match self {
            Self::Term(term) => term.need(),
            Self::Not(_) => IndexQuery::Anything,
            Self::All(parts) => IndexQuery::All(parts.iter().map(Self::need).collect()),
            Self::Any(parts) => IndexQuery::Any(parts.iter().map(Self::need).collect()),
        }
    }

    fn highlight(&self, text: &str) -> Option<Range<usize>> {
        match self {
            Self::Term(term) => term.highlight(text),
            Self::Not(_) => None,
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|part| part.highlight(text)),
        }
    }
}

#[cfg(test)]
mod tests;
