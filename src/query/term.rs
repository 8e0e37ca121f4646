//! One term of a query: which records it matches, and which blocks of the store it lets a search skip.

use std::ops::{Range, RangeInclusive};

use super::{
    field::{QueryField, RecordState},
    pattern::TextPattern,
    value_comparison::{PathPrefilter, ValueTest},
};
use crate::{
    model::{BodyPath, HttpHead, Json, JsonRef, Record, Time},
    store::{IndexQuery, IndexTag},
};

/// One condition on a record.
#[derive(Clone, Debug)]
pub(super) enum Term {
    /// The pattern matches within the name, the URL or the body.
    Anywhere(TextPattern),
    /// The pattern matches within the body.
    Body(TextPattern),
    /// The pattern matches a value of the field.
    Field {
        field: QueryField,
        pattern: TextPattern,
        /// The one value that the pattern matches, in any letter case, if it has no wildcard.
        exact: Option<String>,
    },
    /// The pattern matches a header's name, its value, or both as `name: value` or `name=value`.
    Header(TextPattern),
    /// The value of a numeric field is in the range.
    InRange(QueryField, RangeInclusive<i128>),
    /// The body has a value at the path, which passes the test if there is one.
    Path {
        path: BodyPath,
        prefilter: Box<PathPrefilter>,
        test: Option<ValueTest>,
    },
    Is(RecordState),
}

impl Term {
    /// A term for a field and a pattern that may match many values.
    pub(super) fn field_pattern(field: QueryField, pattern: TextPattern) -> Self {
        Self::Field { field, pattern, exact: None }
    }

    pub(super) fn matches(&self, record: &Record) -> bool {
        let is_in_body = |pattern: &TextPattern| record.body.json().is_some_and(|body| pattern.is_match(body.as_str()));
        match self {
            Self::Anywhere(pattern) => {
                pattern.is_match(&record.name)
                    || record.http.as_ref().is_some_and(|http| pattern.is_match(&http.url))
                    || is_in_body(pattern)
            }
            Self::Body(pattern) => is_in_body(pattern),
            Self::Field { field, pattern, .. } => field.any_value(record, &mut |value| pattern.is_match(value)),
            Self::Header(pattern) => record.http.as_ref().is_some_and(|http| matches_any_header(pattern, http)),
            Self::InRange(field, range) => field.number(record).is_some_and(|number| range.contains(&number)),
            Self::Path { path, test, .. } => {
                record.body.json().is_some_and(|body| find_value(body, path, test.as_ref()).is_some())
            }
            Self::Is(state) => state.applies_to(record),
        }
    }

    /// Returns `false` only if no record whose name, URL and body are within `text` can match.
    pub(super) fn may_match_text(&self, text: &[u8]) -> bool {
        match self {
            Self::Anywhere(pattern)
            | Self::Body(pattern)
            | Self::Field { field: QueryField::Name | QueryField::Url, pattern, .. } => pattern.may_match_lines(text),
            Self::Path { prefilter, .. } => prefilter.may_match(text),
            _ => true,
        }
    }

    /// What the store's index must find in a block for one of its records to match.
    pub(super) fn index_query(&self) -> IndexQuery {
        match self {
            Self::Anywhere(pattern) | Self::Body(pattern) => pattern.index_query.clone(),
            Self::Field { field, exact: Some(value), .. }
                if value.is_ascii()
                    && let Some(tag) = field.index_tag() =>
            {
                IndexQuery::Tag(tag, value.clone())
            }
            Self::Field { field: QueryField::Name | QueryField::Url, pattern, .. } => pattern.index_query.clone(),
            Self::Field { field: QueryField::Comment, .. } | Self::Is(RecordState::Marked) => IndexQuery::Marked,
            Self::InRange(QueryField::After | QueryField::Before, range) => {
                let [start, end] = clamp_ends(range, i64::MIN);
                IndexQuery::Times(Time::new(start, 0)..=Time::new(end, 9))
            }
            Self::InRange(QueryField::Id, range) => {
                let [start, end] = clamp_ends(range, 0);
                IndexQuery::Ids(start as u64..=end as u64)
            }
            Self::Path { prefilter, .. } => prefilter.index_query.clone(),
            Self::Is(RecordState::Failed) => IndexQuery::Tag(IndexTag::State, "failed".into()),
            Self::Is(RecordState::Undecoded) => IndexQuery::Tag(IndexTag::State, "undecoded".into()),
            Self::Is(RecordState::Edited) => IndexQuery::Tag(IndexTag::State, "edited".into()),
            Self::Field { .. } | Self::Header(_) | Self::InRange(..) | Self::Is(RecordState::Heartbeat) => {
                IndexQuery::Anything
            }
        }
    }

    /// The first part of `text` that this term asks for. For a path, that is the value, with its key if it has one.
    pub(super) fn highlight(&self, text: &str) -> Option<Range<usize>> {
        match self {
            Self::Anywhere(pattern) | Self::Body(pattern) => pattern.find(text),
            Self::Path { path, prefilter, test } => {
                // Positions in the body are positions in `text` only if that was compact already.
                let body = Json::parse(text.to_owned()).ok().filter(|body| body.as_str() == text)?;
                let mut span = body.node().span_of(find_value(&body, path, test.as_ref())?);
                if let Some(key) = &prefilter.key
                    && text[..span.start].ends_with(key)
                {
                    span.start -= key.len();
                }
                Some(span)
            }
            _ => None,
        }
    }
}

fn matches_any_header(pattern: &TextPattern, http: &HttpHead) -> bool {
    http.headers().any(|(name, value)| {
        pattern.is_match(&name)
            || pattern.is_match(&value)
            || [": ", ":", "="].iter().any(|separator| pattern.is_match(&[&name, *separator, &value].concat()))
    })
}

/// The first value at `path` that passes `test`, or with no test the first value there.
fn find_value<'a>(body: &'a Json, path: &BodyPath, test: Option<&ValueTest>) -> Option<JsonRef<'a>> {
    let mut found = None;
    path.any_value(body.node(), &mut |value| {
        if test.is_none_or(|test| test.holds(value)) {
            found = Some(value);
        }
        found.is_some()
    });
    found
}

/// The two ends of `range`, each brought to between `min` and `i64::MAX`.
fn clamp_ends(range: &RangeInclusive<i128>, min: i64) -> [i64; 2] {
    [range.start(), range.end()].map(|&end| end.clamp(min.into(), i64::MAX.into()) as i64)
}
