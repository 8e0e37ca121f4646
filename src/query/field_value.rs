//! Interprets the value in a term such as `size:>10k`, `after:2h` or `name:deck/*`, according to its field.

use std::ops::RangeInclusive;

use jiff::{Timestamp, civil, tz::TimeZone};

use super::{
    expression::Expression,
    field::{QueryField, RecordState},
    number_comparison::Operator,
    pattern::TextPattern,
    term::Term,
};
use crate::model::{Dir, Kind, Time, text};

/// The expression that `field:value` stands for, or a message that says what is wrong with `value`.
pub(super) fn parse_field_value(field: QueryField, value: &str) -> Result<Expression, String> {
    let term = match field {
        QueryField::Is => Term::Is(text::parse_choice("state", value, &RecordState::NAMES)?),
        QueryField::Header => Term::Header(TextPattern::wildcard(value)?),
        QueryField::After => Term::InRange(field, parse_time(value)?..=i128::MAX),
        QueryField::Before => Term::InRange(field, i128::MIN..=parse_time(value)? - 1),
        QueryField::Status if value.ends_with(['*', 'x', 'X']) => {
            Term::field_pattern(field, TextPattern::wildcard(&value.replace(['x', 'X'], "*"))?)
        }
        QueryField::Conn if Operator::parse_prefix(value).is_some() => {
            return parse_comparison(field, value, parse_whole_number);
        }
        QueryField::Status | QueryField::Id => return parse_comparison(field, value, parse_whole_number),
        QueryField::Size => return parse_comparison(field, value, |size| Ok(text::parse_size(size)?.into())),
        QueryField::Took => {
            return parse_comparison(field, value, |took| Ok(text::parse_duration(took)?.as_nanos() as i128));
        }
        _ if value.contains('*') => Term::field_pattern(field, TextPattern::wildcard(value)?),
        _ => {
            check_is_possible_value(field, value)?;
            Term::Field { field, pattern: TextPattern::wildcard(value)?, exact: Some(value.into()) }
        }
    };
    Ok(Expression::Term(term))
}

/// Fails if the field has a fixed set of values and `value` is not among them, since that is surely a typo.
fn check_is_possible_value(field: QueryField, value: &str) -> Result<(), String> {
    match field {
        QueryField::Kind => text::parse_choice("kind", value, &Kind::ALL.map(|kind| (kind.as_str(), ()))),
        QueryField::Dir => text::parse_choice("direction", value, &Dir::BOTH.map(|dir| (dir.as_str(), ()))),
        _ => Ok(()),
    }
}

/// Parses a number with an optional operator before it, such as `>=400`, into the ranges that pass.
fn parse_comparison(
    field: QueryField,
    value: &str,
    parse_number: fn(&str) -> Result<i128, String>,
) -> Result<Expression, String> {
    let (operator, number) = Operator::parse_prefix(value).unwrap_or((Operator::Equal, value));
    let number = parse_number(number)?;
    let ranges: &[RangeInclusive<i128>] = match operator {
        Operator::Equal => &[number..=number],
        Operator::Unequal => &[i128::MIN..=number - 1, number + 1..=i128::MAX],
        Operator::Less => &[i128::MIN..=number - 1],
        Operator::AtMost => &[i128::MIN..=number],
        Operator::Greater => &[number + 1..=i128::MAX],
        Operator::AtLeast => &[number..=i128::MAX],
    };
    Ok(Expression::Any(ranges.iter().map(|range| Expression::Term(Term::InRange(field, range.clone()))).collect()))
}

fn parse_whole_number(value: &str) -> Result<i128, String> {
    value.parse::<u64>().map(i128::from).map_err(|_| format!("{value:?} is not a whole number"))
}

/// Parses a time into nanoseconds since 1970. `value` says how long ago it was, or gives a date and perhaps a time of
/// day, which is local unless it names an offset.
fn parse_time(value: &str) -> Result<i128, String> {
    if let Ok(ago) = text::parse_duration(value) {
        return Ok(i128::from(Time::now().nanos()) - ago.as_nanos() as i128);
    }
    if let Ok(timestamp) = value.parse::<Timestamp>() {
        return Ok(timestamp.as_nanosecond());
    }
    if let Ok(local) = value.parse::<civil::DateTime>()
        && let Ok(timestamp) = TimeZone::system().to_timestamp(local)
    {
        return Ok(timestamp.as_nanosecond());
    }
    Err(format!("{value:?} is not a time such as 10m (minutes ago), 180d, 2026-07-01 or 2026-07-01T18:30"))
}
