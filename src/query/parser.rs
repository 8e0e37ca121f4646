//! Parses a query's text into an [`Expression`], by recursive descent.
//!
//! ```text
//! or      = and { ("or" | "|") and }
//! and     = operand { ["and" | "&"] operand }
//! operand = ("not" | "!") operand | "(" or ")" | term
//! ```

use std::fmt;

use super::{
    body_path_syntax::{parse_path, unquote},
    expression::Expression,
    field::QueryField,
    field_value::parse_field_value,
    number_comparison::Operator,
    pattern::TextPattern,
    term::Term,
    value_comparison::{PathPrefilter, ValueTest},
};
use crate::model::{
    Dir,
    text::{self, Width},
};

/// How deep parentheses and `not` may be nested. Parsing and matching recurse, and must not overflow the stack.
const MAX_DEPTH: usize = 64;

/// A mistake in a query. It prints as the message, the query, and a caret under the mistake.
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
        let indent = " ".repeat(before.width());
        write!(out, "query, column {column}: {}\n  {}\n  {indent}^", self.message, text::printable(&self.query))
    }
}

/// Parses a whole query. An empty one matches everything.
pub(super) fn parse(query: &str) -> Result<Expression, QueryError> {
    let mut parser = QueryParser { rest: query, error_at: query };
    parser.parse_query().map_err(|message| QueryError {
        query: query.into(),
        offset: query.len() - parser.error_at.len(),
        message,
    })
}

/// What one of mitmproxy's filter operators, such as `~u`, searches.
#[derive(Clone, Copy)]
enum MitmproxyTarget {
    Field(QueryField),
    Body,
}

/// mitmproxy's filter operators, each with its target and the one direction that it is limited to, if any.
const MITMPROXY_OPERATORS: [(&str, (MitmproxyTarget, Option<Dir>)); 10] = [
    ("~u", (MitmproxyTarget::Field(QueryField::Url), None)),
    ("~d", (MitmproxyTarget::Field(QueryField::Host), None)),
    ("~m", (MitmproxyTarget::Field(QueryField::Method), None)),
    ("~c", (MitmproxyTarget::Field(QueryField::Status), None)),
    ("~b", (MitmproxyTarget::Body, None)),
    ("~bq", (MitmproxyTarget::Body, Some(Dir::Up))),
    ("~bs", (MitmproxyTarget::Body, Some(Dir::Down))),
    ("~h", (MitmproxyTarget::Field(QueryField::Header), None)),
    ("~hq", (MitmproxyTarget::Field(QueryField::Header), Some(Dir::Up))),
    ("~hs", (MitmproxyTarget::Field(QueryField::Header), Some(Dir::Down))),
];

struct QueryParser<'a> {
    /// The part of the query that is still to be parsed.
    rest: &'a str,
    /// The query from the place that an error would point to: the start of what is being parsed.
    error_at: &'a str,
}

/// The error is a message for the user.
type ParseResult<T> = Result<T, String>;

impl<'a> QueryParser<'a> {
    fn parse_query(&mut self) -> ParseResult<Expression> {
        self.skip_space();
        if self.rest.is_empty() {
            return Ok(Expression::default());
        }
        let expression = self.parse_or(0)?;
        self.skip_space();
        if !self.rest.is_empty() {
            return Err("this ) closes nothing".into());
        }
        Ok(expression)
    }

    fn parse_or(&mut self, depth: usize) -> ParseResult<Expression> {
        let mut parts = vec![self.parse_and(depth)?];
        while self.take_word("or") || self.take("||") || self.take("|") {
            parts.push(self.parse_and(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expression::Any(parts) })
    }

    fn parse_and(&mut self, depth: usize) -> ParseResult<Expression> {
        let mut parts = Vec::new();
        loop {
            parts.push(self.parse_operand(depth)?);
            self.skip_space();
            if self.is_at_end_of_and() {
                return Ok(Expression::All(parts));
            }
            self.skip_optional_and();
        }
    }

    fn is_at_end_of_and(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with([')', '|']) || self.is_at_word("or")
    }

    fn skip_optional_and(&mut self) {
        if !self.take_word("and") && !self.take("&&") {
            self.take("&");
        }
    }

    fn parse_operand(&mut self, depth: usize) -> ParseResult<Expression> {
        self.skip_space();
        if self.is_at_end_of_and() || self.rest.starts_with('&') || self.is_at_word("and") {
            return Err("a term is missing here".into());
        }
        if depth == MAX_DEPTH {
            return Err(format!("a query can be nested {MAX_DEPTH} deep at most"));
        }
        if self.take_word("not") || self.take("!") {
            return Ok(Expression::Not(self.parse_operand(depth + 1)?.into()));
        }

        let start = self.rest;
        if !self.take("(") {
            return self.parse_term();
        }
        let expression = self.parse_or(depth + 1)?;
        if !self.take(")") {
            self.error_at = start;
            return Err("this ( is never closed".into());
        }
        Ok(expression)
    }

    fn parse_term(&mut self) -> ParseResult<Expression> {
        let start = self.rest;
        if start.starts_with('~') {
            return self.parse_mitmproxy_term();
        }
        if start.starts_with('.') {
            return self.parse_path_term().map(Expression::Term);
        }
        if let Some(regex) = self.parse_regex()? {
            return Ok(Expression::Term(Term::Anywhere(regex)));
        }
        if let Some((name, _)) = start.strip_prefix('-').and_then(|rest| rest.split_once(':'))
            && name.parse::<QueryField>().is_ok()
        {
            return Err(format!("to leave records out, write: not {}", &self.peek_word()[1..]));
        }

        // A URL's scheme, or a time of day, is no field.
        if let Some((name, value)) = start.split_once(':')
            && is_field_name(name)
            && !value.starts_with("//")
        {
            let field = name.parse().map_err(|error| format!("{error} (to search for this text, put it in quotes)"))?;
            self.rest = value;
            self.error_at = value;
            return self.parse_value_of(field);
        }
        Ok(Expression::Term(Term::Anywhere(TextPattern::word(&self.parse_value()?)?)))
    }

    /// Parses `/regex/`. Returns `None` if the term has no slash first, or if its slashes are those of a URL's path.
    fn parse_regex(&mut self) -> ParseResult<Option<TextPattern>> {
        let Some(inside) = self.rest.strip_prefix('/') else { return Ok(None) };
        let word = self.peek_word();
        let could_be_path = word.chars().all(|character| character.is_alphanumeric() || "/_-.?=&%".contains(character));
        if could_be_path && word[1..].trim_end_matches('/').contains('/') {
            return Ok(None);
        }

        match find_closing_slash(inside) {
            Some(end) => {
                self.rest = &inside[end + 1..];
                TextPattern::regex(&inside[..end]).map(Some)
            }
            None if could_be_path => Ok(None),
            None => Err("this regular expression has no closing /".into()),
        }
    }

    /// Parses a path into the body, and the comparison after it if there is one.
    fn parse_path_term(&mut self) -> ParseResult<Term> {
        let (path, rest) = parse_path(self.rest)?;
        self.rest = rest;
        let mut test = None;
        if let Some((operator, value)) = Operator::parse_prefix(rest.trim_start()) {
            self.rest = value.trim_start();
            self.error_at = value;
            test = Some(ValueTest::new(operator, self.parse_value()?)?);
        }
        Ok(Term::Path { prefilter: PathPrefilter::new(&path, test.as_ref()).into(), path, test })
    }

    /// Parses what follows a field's colon.
    fn parse_value_of(&mut self, field: QueryField) -> ParseResult<Expression> {
        if unquote(self.rest).is_none()
            && let Some(bar) = self.peek_word().find('|')
        {
            self.error_at = &self.rest[bar..];
            return Err("write a choice as in name:Deal or name:Ready, or put a value that has | in quotes".into());
        }
        parse_field_value(field, &self.parse_value()?)
    }

    /// Parses one of mitmproxy's operators and its argument, which is a regular expression for all but `~c`.
    fn parse_mitmproxy_term(&mut self) -> ParseResult<Expression> {
        let operator = self.peek_word();
        let (target, dir) = text::parse_choice("operator", operator, &MITMPROXY_OPERATORS)?;
        self.rest = &self.rest[operator.len()..];
        self.skip_space();

        let term = match target {
            MitmproxyTarget::Field(QueryField::Status) => return self.parse_value_of(QueryField::Status),
            MitmproxyTarget::Field(field) => Term::field_pattern(field, TextPattern::regex(&self.parse_value()?)?),
            MitmproxyTarget::Body => Term::Body(TextPattern::regex(&self.parse_value()?)?),
        };
        let mut parts = Vec::new();
        if let Some(dir) = dir {
            parts.push(Expression::Term(Term::field_pattern(QueryField::Dir, TextPattern::wildcard(dir.as_str())?)));
        }
        parts.push(Expression::Term(term));
        Ok(Expression::All(parts))
    }

    /// Parses a quoted text or a bare word.
    fn parse_value(&mut self) -> ParseResult<String> {
        if let Some(quoted) = unquote(self.rest) {
            let (value, rest) = quoted?;
            self.rest = rest;
            return Ok(value);
        }
        let word = self.peek_word();
        if word.is_empty() {
            return Err("a value is missing here".into());
        }
        self.rest = &self.rest[word.len()..];
        Ok(word.into())
    }

    /// The text up to the next space, or up to a `)` that the text did not open itself.
    fn peek_word(&self) -> &'a str {
        let mut depth = 0;
        for (position, character) in self.rest.char_indices() {
            match character {
                '(' => depth += 1,
                ')' => depth -= 1,
                _ => {}
            }
            if character.is_whitespace() || depth < 0 {
                return &self.rest[..position];
            }
        }
        self.rest
    }

    /// Moves to the next part of the query, at which errors then point.
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
        self.error_at = self.rest;
    }

    /// Whether `word` comes next, in any letter case, and not as the start of a longer word.
    fn is_at_word(&self, word: &str) -> bool {
        let mut words = self.rest.split(|character: char| character.is_whitespace() || "()".contains(character));
        words.next().is_some_and(|next| next.eq_ignore_ascii_case(word))
    }

    /// Steps over `word` if it comes next, and returns whether it did.
    fn take_word(&mut self, word: &str) -> bool {
        let is_next = self.is_at_word(word);
        if is_next {
            self.rest = &self.rest[word.len()..];
        }
        is_next
    }

    /// Steps over `symbol` if it comes next, and returns whether it did.
    fn take(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }
}

fn is_field_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// The position of the first `/` that is not escaped and is the last character of its term.
fn find_closing_slash(text: &str) -> Option<usize> {
    let ends_term = |rest: &str| rest.chars().next().is_none_or(|next| next.is_whitespace() || next == ')');
    let mut slashes = text.match_indices('/').map(|(position, _)| position);
    slashes.find(|&slash| !text[..slash].ends_with('\\') && ends_term(&text[slash + 1..]))
}
