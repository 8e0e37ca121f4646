//! A parsed query, which selects records for the store and for everything else that filters them.

use std::{ops::Range, str::FromStr};

use super::{
    expression::Expression,
    parser::{self, QueryError},
};
use crate::{
    model::Record,
    store::{IndexQuery, Selector},
};

/// A parsed query, such as `name:deck/* and .data.rank>5`. The default matches every record.
#[derive(Clone, Debug, Default)]
pub struct Query(pub(super) Expression);

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        parser::parse(text).map(Self)
    }
}

impl Query {
    /// A query that matches the records which both queries match.
    pub fn and(self, other: Self) -> Self {
        Self(Expression::All(vec![self.0, other.0]))
    }

    /// The first part of `text`, which is a name, a URL or a body, that one of the query's terms asks for.
    pub fn highlight(&self, text: &str) -> Option<Range<usize>> {
        self.0.highlight(text)
    }
}

impl Selector for Query {
    fn index_query(&self) -> IndexQuery {
        self.0.index_query()
    }

    fn may_match_text(&self, text: &[u8]) -> bool {
        self.0.may_match_text(text)
    }

    fn matches(&self, record: &Record) -> bool {
        self.0.matches(record)
    }
}
