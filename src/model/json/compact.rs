//! Validates JSON text from outside and compacts it, in one pass.
//!
//! Every JSON body goes through here. serde's check followed by a pass of our own took a third of the recorder's time.

use serde::de::IgnoredAny;

use super::scanner::{Word, string_end};
use crate::model::{limits, replace_text_ranges::Splice};

/// An integer with fewer digits than this is finite as an `f64`, and need not be parsed to know it.
const MAX_UNCHECKED_DIGITS: usize = 300;

/// Why some bytes cannot become a [`Json`](super::Json).
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("not UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("nested deeper than the limit of {}", limits::MAX_NESTING_DEPTH)]
    TooDeep,
}

/// Returns the compact form of `text`, or `None` if it is compact already.
pub(super) fn compact(text: &str) -> Result<Option<String>, JsonError> {
    let mut compactor = Compactor { text, position: 0, splice: Splice::new(text), error: None };
    let is_valid = compactor.value(0).is_some() && compactor.next_byte().is_none();
    if is_valid {
        return Ok(compactor.splice.finish());
    }
    // serde says best what is wrong, and where.
    serde_json::from_str::<IgnoredAny>(text)?;
    Err(compactor.error.unwrap_or(JsonError::NotUtf8))
}

/// A recursive-descent parser. Each method reads one part of the grammar, and returns `None` if the text is invalid.
struct Compactor<'a> {
    text: &'a str,
    position: usize,
    splice: Splice<'a>,
    /// What is wrong with the text, in the cases that serde's check lets pass.
    error: Option<JsonError>,
}

impl Compactor<'_> {
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<()> {
        match self.next_byte()? {
            b'"' => self.rest_of_string(),
            b'[' => self.rest_of_container(b']', depth),
            b'{' => self.rest_of_container(b'}', depth),
            b't' => self.rest_of_keyword("rue"),
            b'f' => self.rest_of_keyword("alse"),
            b'n' => self.rest_of_keyword("ull"),
            _ => self.rest_of_number(),
        }
    }

    fn rest_of_container(&mut self, closing_bracket: u8, depth: usize) -> Option<()> {
        if depth == limits::MAX_NESTING_DEPTH {
            return self.fail(JsonError::TooDeep);
        }
        if self.next_byte()? == closing_bracket {
            return Some(());
        }
        self.position -= 1;

        loop {
            if closing_bracket == b'}' {
                self.expect(b'"')?;
                self.rest_of_string()?;
                self.expect(b':')?;
            }
            self.value(depth + 1)?;
            match self.next_byte()? {
                b',' => {}
                other => return require(other == closing_bracket),
            }
        }
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<()> {
        let start = self.position - 1;
        self.skip_unescaped_text();
        if *self.text.as_bytes().get(self.position)? != b'"' {
            return self.normalize_escapes(start);
        }
        self.position += 1;
        Some(())
    }

    /// Advances to the next quote, backslash or control character.
    #[inline(always)]
    fn skip_unescaped_text(&mut self) {
        while let Some(word) = Word::at(self.text.as_bytes(), self.position) {
            let marks = word.mark_equal(b'"') | word.mark_equal(b'\\') | word.mark_below(b' ');
            self.position += Word::first_marked(marks);
            if marks != 0 {
                return;
            }
        }
        self.skip_while(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
    }

    /// Rewrites the string that opens at `start` with only the escapes that JSON requires.
    fn normalize_escapes(&mut self, start: usize) -> Option<()> {
        self.position = string_end(self.text.as_bytes(), start);
        let content = serde_json::from_str::<String>(self.text.get(start..self.position)?);
        match content.and_then(|content| serde_json::to_string(&content)) {
            Ok(normalized) => {
                self.splice.replace_range(start..self.position, &[&normalized]);
                Some(())
            }
            Err(error) => self.fail(error.into()),
        }
    }

    #[inline(always)]
    fn rest_of_number(&mut self) -> Option<()> {
        let bytes = self.text.as_bytes();
        let start = self.position - 1;
        let first_digit = start + usize::from(bytes[start] == b'-');
        self.position = first_digit;
        self.skip_while(|byte| byte.is_ascii_digit());

        let digits = self.position - first_digit;
        let is_integer = !matches!(bytes.get(self.position), Some(b'.' | b'e' | b'E'));
        if digits < MAX_UNCHECKED_DIGITS && is_integer {
            return require(digits == 1 || (digits > 1 && bytes[first_digit] != b'0'));
        }

        self.skip_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
        // This also checks that the number is finite, which a `Value` needs.
        match serde_json::from_str::<f64>(&self.text[start..self.position]) {
            Ok(_) => Some(()),
            Err(error) => self.fail(error.into()),
        }
    }

    fn rest_of_keyword(&mut self, rest: &str) -> Option<()> {
        require(self.text[self.position..].starts_with(rest))?;
        self.position += rest.len();
        Some(())
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        require(self.next_byte()? == byte)
    }

    /// Takes the next byte that is not white space, or returns `None` at the end of the text.
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        if *self.text.as_bytes().get(self.position)? <= b' ' {
            self.remove_white_space();
        }
        let byte = *self.text.as_bytes().get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    fn remove_white_space(&mut self) {
        let start = self.position;
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
        self.splice.replace_range(start..self.position, &[]);
    }

    #[inline(always)]
    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        self.position += self.text.as_bytes()[self.position..].iter().take_while(|&&byte| is_skipped(byte)).count();
    }

    fn fail(&mut self, error: JsonError) -> Option<()> {
        self.error = Some(error);
        None
    }
}

/// Turns a condition of the grammar into the parser's result.
#[inline(always)]
fn require(is_valid: bool) -> Option<()> {
    if is_valid { Some(()) } else { None }
}
