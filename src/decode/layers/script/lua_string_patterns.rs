//! Lua's string patterns, matched within the script's time limit. Lua's own matcher cannot be interrupted, and a short
//! pattern can keep it backtracking for years.

use std::ops::Range;

use memchr::memmem;
use mlua::{Error, IntoLuaMulti, Lua, LuaString, MultiValue, Result, Value};

use super::deadline::Deadline;

/// How deep the matcher may recurse, and how many captures a pattern may have. Both are as in Lua.
const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;

/// The clock is read after about this many bytes have been looked at.
const STEPS_PER_CHECK: usize = 4096;

/// The arguments of the prelude's `search`: subject, pattern, mode, start, and the end of the last match.
pub(super) type SearchRequest = (LuaString, LuaString, LuaString, Option<i64>, Option<usize>);

/// Finds a match for the prelude, and returns its first and last position, counted from 1, and then its captures.
pub(super) fn search_for_lua(lua: &Lua, request: SearchRequest, deadline: &Deadline) -> Result<MultiValue> {
    let (subject, pattern, mode, start, last_end) = request;
    let subject = subject.as_bytes();
    let pattern = pattern.as_bytes();
    let start = match start.unwrap_or(1) {
        from_end @ ..0 => subject.len().saturating_sub(from_end.unsigned_abs() as usize),
        position => (position as usize).saturating_sub(1),
    };

    let mut matcher = Matcher { subject: &subject, captures: Vec::new(), depth: 0, steps: 0, deadline };
    let found = match (&*mode.as_bytes(), pattern.strip_prefix(b"^")) {
        _ if start > subject.len() => None,
        (b"plain", _) => memmem::find(&subject[start..], &pattern).map(|at| start + at..start + at + pattern.len()),
        (b"anchors", Some(anchored)) => matcher.search(anchored, start..start + 1, last_end)?,
        _ => matcher.search(&pattern, start..subject.len() + 1, last_end)?,
    };
    let Some(found) = found else { return Value::Nil.into_lua_multi(lua) };

    let mut results = (found.start + 1, found.end).into_lua_multi(lua)?;
    for capture in matcher.captures {
        results.push_back(match capture {
            Capture::Position(at) => Value::Integer(at as i64 + 1),
            Capture::Closed(range) => Value::String(lua.create_string(&subject[range])?),
            Capture::Open(_) => return Err(malformed("a capture is not closed")),
        });
    }
    Ok(results)
}

#[derive(Clone)]
enum Capture {
    /// An empty `()`.
    Position(usize),
    /// A capture that started here, and whose `)` has not been reached.
    Open(usize),
    Closed(Range<usize>),
}

/// A backtracking matcher. Its methods take a position in the subject and the rest of the pattern, and return where the
/// match ends.
struct Matcher<'a> {
    subject: &'a [u8],
    captures: Vec<Capture>,
    depth: usize,
    /// The work done since the clock was read.
    steps: usize,
    deadline: &'a Deadline,
}

impl Matcher<'_> {
    /// Returns the first match that begins in `starts` and does not end at `last_end`.
    fn search(
        &mut self,
        pattern: &[u8],
        starts: Range<usize>,
        last_end: Option<usize>,
    ) -> Result<Option<Range<usize>>> {
        for start in starts {
            self.captures.clear();
            if let Some(end) = self.match_nested(start, pattern)?.filter(|&end| Some(end) != last_end) {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps >= STEPS_PER_CHECK {
            self.steps = 0;
            self.deadline.check()?;
        }
        Ok(())
    }

    /// Matches one level deeper.
    fn match_nested(&mut self, at: usize, pattern: &[u8]) -> Result<Option<usize>> {
        if self.depth == MAX_DEPTH {
            return Err(Error::runtime("the pattern is too complex"));
        }
        self.depth += 1;
        let end = self.match_items(at, pattern);
        self.depth -= 1;
        end
    }

    fn match_items(&mut self, mut at: usize, mut pattern: &[u8]) -> Result<Option<usize>> {
        loop {
            self.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open_capture(Capture::Position(at), at, rest),
                [b'(', rest @ ..] => return self.open_capture(Capture::Open(at), at, rest),
                [b')', rest @ ..] => return self.close_capture(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (self.match_balanced(at, *open, *close)?, rest),
                [b'%', b'f', b'[', ..] => {
                    let (set, rest) = split_class(&pattern[2..])?;
                    self.spend(set.len())?;
                    let byte_at = |position: usize| self.subject.get(position).copied().unwrap_or(0);
                    let is_frontier = !is_in_class(set, byte_at(at.wrapping_sub(1))) && is_in_class(set, byte_at(at));
                    (is_frontier.then_some(at), rest)
                }
                [b'%', b'b' | b'f', ..] => return Err(malformed("%b or %f lacks what must follow it")),
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.match_captured(at, digit - b'0')?, rest),
                _ => {
                    let (class, rest) = split_class(pattern)?;
                    let is_here = self.is_class_at(class, at)?;
                    match rest {
                        [b'?' | b'*' | b'-', rest @ ..] if !is_here => (Some(at), rest),
                        _ if !is_here => return Ok(None),
                        [b'?', rest @ ..] => match self.match_nested(at + 1, rest)? {
                            Some(end) => return Ok(Some(end)),
                            None => (Some(at), rest),
                        },
                        [b'*', rest @ ..] => return self.match_longest(at, class, rest),
                        [b'+', rest @ ..] => return self.match_longest(at + 1, class, rest),
                        [b'-', rest @ ..] => return self.match_shortest(at, class, rest),
                        _ => (Some(at + 1), rest),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            at = next;
            pattern = rest;
        }
    }

    fn is_class_at(&mut self, class: &[u8], at: usize) -> Result<bool> {
        self.spend(class.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| is_in_class(class, byte)))
    }

    fn match_longest(&mut self, start: usize, class: &[u8], rest: &[u8]) -> Result<Option<usize>> {
        let mut longest = start;
        while self.is_class_at(class, longest)? {
            longest += 1;
        }
        for at in (start..=longest).rev() {
            if let Some(end) = self.match_nested(at, rest)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn match_shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> Result<Option<usize>> {
        loop {
            let end = self.match_nested(at, rest)?;
            if end.is_some() || !self.is_class_at(class, at)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open_capture(&mut self, capture: Capture, at: usize, rest: &[u8]) -> Result<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(malformed("it has too many captures"));
        }
        self.captures.push(capture);
        let end = self.match_nested(at, rest)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close_capture(&mut self, at: usize, rest: &[u8]) -> Result<Option<usize>> {
        for position in (0..self.captures.len()).rev() {
            let Capture::Open(start) = self.captures[position] else { continue };
            self.captures[position] = Capture::Closed(start..at);
            let end = self.match_nested(at, rest)?;
            if end.is_none() {
                self.captures[position] = Capture::Open(start);
            }
            return Ok(end);
        }
        Err(malformed("a ) closes no capture"))
    }

    /// Matches `%1` to `%9`: the same text as an earlier capture.
    fn match_captured(&mut self, at: usize, number: u8) -> Result<Option<usize>> {
        match self.captures.get(usize::from(number).wrapping_sub(1)).cloned() {
            Some(Capture::Closed(range)) => {
                self.spend(range.len())?;
                Ok(self.subject[at..].starts_with(&self.subject[range.clone()]).then_some(at + range.len()))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(malformed(&format!("%{number} names no finished capture"))),
        }
    }

    /// Matches `%bxy`: from an `open` to the `close` that balances it.
    fn match_balanced(&mut self, start: usize, open: u8, close: u8) -> Result<Option<usize>> {
        if self.subject.get(start) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for at in start + 1..self.subject.len() {
            self.spend(1)?;
            if self.subject[at] == close {
                unclosed -= 1;
            } else if self.subject[at] == open {
                unclosed += 1;
            }
            if unclosed == 0 {
                return Ok(Some(at + 1));
            }
        }
        Ok(None)
    }
}

/// Splits what matches one byte from the start of a pattern: a character, `%` and a character, or a set in brackets.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let mut length = 1;
    if pattern[0] == b'%' {
        length = 2;
    } else if pattern[0] == b'[' {
        length += usize::from(pattern.get(1) == Some(&b'^'));
        // The set's first character is its own, even if it is `]`.
        while let Some(&byte) = pattern.get(length) {
            length += if byte == b'%' { 2 } else { 1 };
            if pattern.get(length) == Some(&b']') {
                break;
            }
        }
        length += 1;
    }
    pattern.split_at_checked(length).ok_or_else(|| malformed("it ends within a class"))
}

fn is_in_class(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_in_named_class(*letter, byte),
        [b'[', b'^', set @ .., b']'] => !is_in_set(set, byte),
        [b'[', set @ .., b']'] => is_in_set(set, byte),
        _ => class == [byte],
    }
}

fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, rest) = match set {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_in_named_class(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [single, rest @ ..] => (*single == byte, rest),
        };
        if is_member {
            return true;
        }
        set = rest;
    }
}

/// Whether a byte matches `%` and `letter`. A capital letter names the complement.
fn is_in_named_class(letter: u8, byte: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_member != letter.is_ascii_uppercase()
}

fn malformed(why: &str) -> Error {
    Error::runtime(format!("the pattern is malformed: {why}"))
}
