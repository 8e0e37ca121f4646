//! Text to an expression.
//!
//! ```text
//! any  = all { ("or" | "|") all }
//! all  = { ["and" | "&"] one }
//! one  = ("not" | "!") one | "(" any ")" | term
//! ```

use std::{fmt, ops::RangeInclusive};

use jiff::{civil, tz::TimeZone};

use super::{
    Expression,
    field::{QueryField, RecordState},
    number::Operator,
    path::{parse_path, unquote},
    pattern::TextPattern,
    term::Term,
    value_test::{PathPrefilter, ValueTest},
};
use crate::model::{
    Dir, Kind, Time,
    text::{self, Width, parse_choice},
};

const DEEPEST: usize = 64;

/// A mistake in a query.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct QueryError {
    pub query: String,
    /// The byte at which the mistake starts.
    pub offset: usize,
    pub message: String,
}

impl fmt::Display for QueryError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let before = text::printable(&self.query[..self.offset]);
        let column = before.chars().count() + 1;
        write!(
            out,
            "query, column {column}: {}\n  {}\n  {}^",
            self.message,
            text::printable(&self.query),
            " ".repeat(before.width())
        )
    }
}

pub(super) fn parse(query: &str) -> Result<Expression, QueryError> {
    let mut parser = Parser { rest: query, mistake: query };
    let parsed = match parser.is_at_end() {
        true => Ok(Expression::default()),
        false => parser.any(0),
    };
    let parsed = parsed
        .and_then(|expression| if parser.is_at_end() { Ok(expression) } else { Err("this ) closes nothing".into()) });
    parsed.map_err(|message| QueryError { query: query.into(), offset: query.len() - parser.mistake.len(), message })
}

struct Parser<'a> {
    rest: &'a str,
    /// What was left when the part that is being read began.
    mistake: &'a str,
}

type Parsed<T> = Result<T, String>;

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.all(depth)?];
        while self.take_operator("or", "|") {
            parts.push(self.all(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expression::Any(parts) })
    }

    fn all(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.one(depth)?];
        while !self.is_at_end() && !self.rest.starts_with([')', '|']) && !self.is_at_word("or") {
            self.take_operator("and", "&");
            parts.push(self.one(depth)?);
        }
        Ok(Expression::All(parts))
    }

    fn one(&mut self, depth: usize) -> Parsed<Expression> {
        if self.is_at_end() || self.rest.starts_with([')', '|', '&']) || self.is_at_word("or") || self.is_at_word("and")
        {
            return Err("a term is missing here".into());
        } else if depth == DEEPEST {
            return Err(format!("a query can be nested {DEEPEST} deep at most"));
        } else if self.take_operator("not", "!") {
            return Ok(Expression::Not(self.one(depth + 1)?.into()));
        }
        let opening = self.rest;
        let Some(inside) = self.rest.strip_prefix('(') else { return self.term() };
        self.rest = inside;
        let expression = self.any(depth + 1)?;
        self.mistake = opening;
        self.rest = self.rest.strip_prefix(')').ok_or("this ( is never closed")?;
        Ok(expression)
    }

    fn term(&mut self) -> Parsed<Expression> {
        let start = self.rest;
        if start.starts_with('~') {
            return self.alias();
        } else if start.starts_with('.') {
            return self.path().map(Expression::Term);
        } else if let Some(regex) = self.regex()? {
            return Ok(Expression::Term(Term::Anywhere(regex)));
        } else if let Some((name, _)) = start.strip_prefix('-').and_then(|rest| rest.split_once(':'))
            && name.parse::<QueryField>().is_ok()
        {
            return Err(format!("to leave records out, write: not {}", &self.word()[1..]));
        }
        // A URL's scheme, or a time of day, is no field.
        match start.split_once(':').filter(|(name, rest)| is_field_name(name) && !rest.starts_with("//")) {
            Some((name, rest)) => {
                let field =
                    name.parse().map_err(|error| format!("{error} (to search for this text, put it in quotes)"))?;
                (self.rest, self.mistake) = (rest, rest);
                self.field(field)
            }
            None => Ok(Expression::Term(Term::Anywhere(TextPattern::word(&self.value()?)?))),
        }
    }

    /// `/…/`, unless the slashes are those of a URL's path.
    fn regex(&mut self) -> Parsed<Option<TextPattern>> {
        let Some(inside) = self.rest.strip_prefix('/') else { return Ok(None) };
        let ends_term = |rest: &str| rest.chars().next().is_none_or(|next| next.is_whitespace() || next == ')');
        let is_path =
            self.word().chars().all(|character| character.is_alphanumeric() || "/_-.?=&%".contains(character));
        let closing = inside
            .match_indices('/')
            .map(|(end, _)| end)
            .find(|&end| !inside[..end].ends_with('\\') && ends_term(&inside[end + 1..]));
        match closing {
            _ if is_path && self.word()[1..].trim_end_matches('/').contains('/') => Ok(None),
            Some(end) => {
                self.rest = &inside[end + 1..];
                TextPattern::regex(&inside[..end]).map(Some)
            }
            None if is_path => Ok(None),
            None => Err("this regular expression has no closing /".into()),
        }
    }

    fn path(&mut self) -> Parsed<Term> {
        let (path, rest) = parse_path(self.rest)?;
        self.rest = rest;
        let mut test = None;
        if let Some((comparison, value)) = Operator::parse_prefix(rest.trim_start()) {
            (self.rest, self.mistake) = (value.trim_start(), value);
            test = Some(ValueTest::new(comparison, self.value()?)?);
        }
        Ok(Term::Path { prefilter: PathPrefilter::new(&path, test.as_ref()).into(), path, test })
    }

    fn field(&mut self, field: QueryField) -> Parsed<Expression> {
        if unquote(self.rest).is_none()
            && let Some(bar) = self.word().find('|')
        {
            self.mistake = &self.rest[bar..];
            return Err("write a choice as in name:Deal or name:Ready, or put a value that has | in quotes".into());
        }
        let value = self.value()?;
        let whole =
            |text: &str| text.parse::<u64>().map(i128::from).map_err(|_| format!("{text:?} is not a whole number"));
        let term = match field {
            QueryField::Is => Term::Is(parse_choice("state", &value, &RecordState::NAMES)?),
            QueryField::Header => Term::Header(TextPattern::wildcard(&value)?),
            QueryField::After => Term::InRange(field, moment(&value)?..=i128::MAX),
            QueryField::Before => Term::InRange(field, i128::MIN..=moment(&value)? - 1),
            QueryField::Status if value.ends_with(['*', 'x', 'X']) => {
                Term::Field(field, TextPattern::wildcard(&value.replace(['x', 'X'], "*"))?, None)
            }
            QueryField::Conn if Operator::parse_prefix(&value).is_some() => return compare(field, &value, whole),
            QueryField::Status | QueryField::Id => return compare(field, &value, whole),
            QueryField::Size => return compare(field, &value, |text| text::parse_size(text).map(Into::into)),
            QueryField::Took => {
                return compare(field, &value, |text| text::parse_duration(text).map(|took| took.as_nanos() as i128));
            }
            _ => {
                let exact = (!value.contains('*')).then(|| value.clone());
                match field {
                    QueryField::Kind if exact.is_some() => {
                        parse_choice("kind", &value, &Kind::ALL.map(|kind| (kind.as_str(), ())))?
                    }
                    QueryField::Dir if exact.is_some() => {
                        parse_choice("direction", &value, &Dir::BOTH.map(|dir| (dir.as_str(), ())))?
                    }
                    _ => {}
                }
                Term::Field(field, TextPattern::wildcard(&value)?, exact)
            }
        };
        Ok(Expression::Term(term))
    }

    /// mitmproxy's operators, whose arguments are regular expressions.
    fn alias(&mut self) -> Parsed<Expression> {
        let operators = [
            ("~u", (Some(QueryField::Url), None)),
            ("~d", (Some(QueryField::Host), None)),
            ("~m", (Some(QueryField::Method), None)),
            ("~c", (Some(QueryField::Status), None)),
            ("~b", (None, None)),
            ("~bq", (None, Some(Dir::Up))),
            ("~bs", (None, Some(Dir::Down))),
            ("~h", (Some(QueryField::Header), None)),
            ("~hq", (Some(QueryField::Header), Some(Dir::Up))),
            ("~hs", (Some(QueryField::Header), Some(Dir::Down))),
        ];
        let (field, dir) = parse_choice("operator", self.word(), &operators)?;
        self.rest = self.rest[self.word().len()..].trim_start();
        self.mistake = self.rest;
        let term = match field {
            Some(QueryField::Status) => return self.field(QueryField::Status),
            Some(field) => Term::Field(field, TextPattern::regex(&self.value()?)?, None),
            None => Term::Body(TextPattern::regex(&self.value()?)?),
        };
        let dir = dir
            .map(|dir| TextPattern::wildcard(dir.as_str()))
            .transpose()?
            .map(|dir| Term::Field(QueryField::Dir, dir, None));
        Ok(Expression::All(dir.into_iter().chain([term]).map(Expression::Term).collect()))
    }

    /// A quoted text or a bare word.
    fn value(&mut self) -> Parsed<String> {
        let (value, rest) = unquote(self.rest).unwrap_or_else(|| match self.word() {
            "" => Err("a value is missing here".into()),
            word => Ok((word.into(), &self.rest[word.len()..])),
        })?;
        self.rest = rest;
        Ok(value)
    }

    /// Up to a space, or a `)` that it did not open itself.
    fn word(&self) -> &'a str {
        let mut depth = 0;
        let ends = |character: char| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            character.is_whitespace() || depth < 0
        };
        self.rest.split(ends).next().unwrap_or_default()
    }

    fn is_at_end(&mut self) -> bool {
        self.rest = self.rest.trim_start();
        self.mistake = self.rest;
        self.rest.is_empty()
    }

    fn is_at_word(&self, word: &str) -> bool {
        self.rest
            .split(|character: char| character.is_whitespace() || "()".contains(character))
            .next()
            .is_some_and(|found| found.eq_ignore_ascii_case(word))
    }

    fn take_operator(&mut self, word: &str, symbol: &str) -> bool {
        let rest = match self.is_at_word(word) {
            true => Some(&self.rest[word.len()..]),
            // `&&` and `||` mean the same, but `!!` does not.
            false if symbol == "!" => self.rest.strip_prefix(symbol),
            false => self.rest.strip_prefix(symbol).map(|rest| rest.strip_prefix(symbol).unwrap_or(rest)),
        };
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }
}

fn is_field_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn compare(field: QueryField, value: &str, number: impl Fn(&str) -> Parsed<i128>) -> Parsed<Expression> {
    let (comparison, value) = Operator::parse_prefix(value).unwrap_or((Operator::Equal, value));
    let number = number(value)?;
    let ranges: &[RangeInclusive<i128>] = match comparison {
        Operator::Equal => &[number..=number],
        Operator::Unequal => &[i128::MIN..=number - 1, number + 1..=i128::MAX],
        Operator::Less => &[i128::MIN..=number - 1],
        Operator::AtMost => &[i128::MIN..=number],
        Operator::Greater => &[number + 1..=i128::MAX],
        Operator::AtLeast => &[number..=i128::MAX],
    };
    Ok(Expression::Any(ranges.iter().map(|range| Expression::Term(Term::InRange(field, range.clone()))).collect()))
}

/// So long ago, or a date and perhaps a time: local, unless it names an offset.
fn moment(text: &str) -> Parsed<i128> {
    if let Ok(ago) = text::parse_duration(text) {
        return Ok(i128::from(Time::now().nanos()) - ago.as_nanos() as i128);
    }
    let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let moment = text.parse::<jiff::Timestamp>().ok().or_else(local);
    moment.map(|moment| moment.as_nanosecond()).ok_or_else(|| {
        format!("{text:?} is not a time such as 10m (minutes ago), 180d, 2026-07-01 or 2026-07-01T18:30")
    })
}
