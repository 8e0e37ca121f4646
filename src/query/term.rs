//! One term: what it matches, and what it lets the store skip.

use std::ops::{Range, RangeInclusive};

use super::{
    field::{QueryField, RecordState},
    pattern::TextPattern,
    value_test::{PathPrefilter, ValueTest},
};
use crate::{
    model::{BodyPath, Record, Time},
    store::{IndexQuery, IndexTag},
};

#[derive(Clone, Debug)]
pub(super) enum Term {
    /// In the name, URL or body.
    Anywhere(TextPattern),
    Body(TextPattern),
    /// With its value, where that has no wildcard.
    Field(QueryField, TextPattern, Option<String>),
    /// A header's name, its value, or both as `name: value` or `name=value`.
    Header(TextPattern),
    InRange(QueryField, RangeInclusive<i128>),
    Path {
        path: BodyPath,
        prefilter: Box<PathPrefilter>,
        test: Option<ValueTest>,
    },
    Is(RecordState),
}

impl Term {
    pub(super) fn matches(&self, record: &Record) -> bool {
        let body = || record.body.json().map(|json| json.as_str());
        match self {
            Self::Anywhere(pattern) => [Some(&*record.name), record.http.as_ref().map(|_| record.url()), body()]
                .into_iter()
                .flatten()
                .any(|text| pattern.is_match(text)),
            Self::Body(pattern) => body().is_some_and(|text| pattern.is_match(text)),
            Self::Field(field, pattern, _) => field.any_value(record, &mut |value| pattern.is_match(value)),
            Self::Header(pattern) => record.http.iter().flat_map(|http| http.headers()).any(|(name, value)| {
                pattern.is_match(&name)
                    || pattern.is_match(&value)
                    || [": ", ":", "="].iter().any(|between| pattern.is_match(&[&name, *between, &value].concat()))
            }),
            Self::InRange(field, range) => field.number(record).is_some_and(|number| range.contains(&number)),
            Self::Path { path, test, .. } => {
                body().is_some()
                    && path.any_value(record.node(), &mut |value| test.as_ref().is_none_or(|test| test.holds(value)))
            }
            Self::Is(state) => state.applies_to(record),
        }
    }

    pub(super) fn may_match_text(&self, text: &[u8]) -> bool {
        match self {
            Self::Anywhere(pattern) | Self::Body(pattern) => pattern.may_match_lines(text),
            Self::Field(QueryField::Name | QueryField::Url, pattern, _) => pattern.may_match_lines(text),
            Self::Path { prefilter, .. } => prefilter.may_match(text),
            _ => true,
        }
    }

    pub(super) fn need(&self) -> IndexQuery {
        let clamp = |range: &RangeInclusive<i128>, least: i64| {
            [range.start(), range.end()].map(|&end| end.clamp(least.into(), i64::MAX.into()) as i64)
        };
        match self {
            Self::Anywhere(pattern) | Self::Body(pattern) => pattern.need.clone(),
            Self::Field(field, _, Some(value))
                if value.is_ascii()
                    && let Some(tag) = field.index_tag() =>
            {
                IndexQuery::Tag(tag, value.clone())
            }
            Self::Field(QueryField::Name | QueryField::Url, pattern, _) => pattern.need.clone(),
            Self::Field(QueryField::Comment, ..) | Self::Is(RecordState::Marked) => IndexQuery::Marked,
            Self::InRange(QueryField::After | QueryField::Before, range) => {
                let [start, end] = clamp(range, i64::MIN);
                IndexQuery::Times(Time::new(start, 0)..=Time::new(end, 9))
            }
            Self::InRange(QueryField::Id, range) => {
                let [start, end] = clamp(range, 0);
                IndexQuery::Ids(start as u64..=end as u64)
            }
            Self::Path { prefilter, .. } => prefilter.index_query.clone(),
            Self::Is(RecordState::Failed) => IndexQuery::Tag(IndexTag::State, "failed".into()),
            Self::Is(RecordState::Undecoded) => IndexQuery::Tag(IndexTag::State, "undecoded".into()),
            Self::Is(RecordState::Edited) => IndexQuery::Tag(IndexTag::State, "edited".into()),
            Self::Field(..) | Self::Header(_) | Self::InRange(..) | Self::Is(RecordState::Heartbeat) => {
                IndexQuery::Anything
            }
        }
    }

    pub(super) fn highlight(&self, text: &str) -> Option<Range<usize>> {
        match self {
            Self::Anywhere(pattern) | Self::Body(pattern) => {
                let found = pattern.regex.find(text.as_bytes())?;
                Some(text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end()))
            }
            Self::Path { path, prefilter, test } => {
                let body = crate::model::Json::parse(text.to_owned()).ok().filter(|json| json.as_str() == text)?;
                let mut found = None;
                path.any_value(body.node(), &mut |value| {
                    found = test.as_ref().is_none_or(|test| test.holds(value)).then_some(value);
                    found.is_some()
                });
                let Range { start, end } = body.node().span_of(found?);
                let key = prefilter.key.as_ref().filter(|key| text[..start].ends_with(*key)).map_or(0, String::len);
                Some(start - key..end)
            }
            _ => None,
        }
    }
}
