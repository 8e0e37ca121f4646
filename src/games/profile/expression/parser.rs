//! Parses the text of an expression. No error quotes that text, since it may hold a key.

use super::constants::GIVEN;

/// How deep calls and brackets may be nested.
const MAX_DEPTH: usize = 24;

/// The functions whose texts name a place in a message, and so are no secret.
const NAMING_FUNCTIONS: [&str; 7] = ["field", "header", "query", "cookie", "plaintext", "before", "after"];

/// A text with this many letters and digits may be a key or a salt.
const MIN_SECRET_CHARS: usize = 4;

/// An expression as it is written.
#[derive(Debug, PartialEq)]
pub(super) enum Syntax<'a> {
    Text(&'a str),
    Number(i32),
    Name(&'a str),
    Call(&'a str, Vec<Syntax<'a>>),
    /// Values with `+` between them.
    Join(Vec<Syntax<'a>>),
    Slice(Box<Syntax<'a>>, Option<i32>, Option<i32>),
    /// `table[index]`.
    Lookup(&'a str, Box<Syntax<'a>>),
}

pub(super) fn parse(text: &str) -> Result<Syntax<'_>, String> {
    let mut parser = Parser { text, rest: text };
    let syntax = parser.join(0)?;
    if !parser.rest.trim_start().is_empty() {
        return Err(parser.expected("a + or the end"));
    }
    Ok(syntax)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn join(&mut self, depth: usize) -> Result<Syntax<'a>, String> {
        let mut parts = vec![self.sliced(depth)?];
        while self.skip('+') {
            parts.push(self.sliced(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Syntax::Join(parts) })
    }

    /// Parses a value with any brackets that follow it.
    fn sliced(&mut self, mut depth: usize) -> Result<Syntax<'a>, String> {
        let mut syntax = self.value(depth)?;
        while self.skip('[') {
            depth = deeper(depth)?;
            let start = self.number();
            syntax = match syntax {
                whole if self.skip(':') => Syntax::Slice(Box::new(whole), start, self.number()),
                Syntax::Name(table) if start.is_none() => Syntax::Lookup(table, Box::new(self.join(depth)?)),
                _ => return Err(self.expected("the : of a slice such as [0:16]")),
            };
            self.require(']')?;
        }
        Ok(syntax)
    }

    fn value(&mut self, depth: usize) -> Result<Syntax<'a>, String> {
        for quote in ['\'', '"'] {
            if self.skip(quote) {
                let (text, rest) = self.rest.split_once(quote).ok_or("a text has no closing quote")?;
                self.rest = rest;
                return Ok(Syntax::Text(text));
            }
        }
        if self.skip('(') {
            let inner = self.join(deeper(depth)?)?;
            self.require(')')?;
            return Ok(inner);
        }
        if let Some(number) = self.number() {
            return Ok(Syntax::Number(number));
        }

        let (name, rest) =
            self.rest.split_at(self.rest.find(|next| !is_name_character(next)).unwrap_or(self.rest.len()));
        if name.is_empty() {
            return Err(self.expected("a name, or a text in quotes,"));
        }
        self.rest = rest;
        if !self.skip('(') {
            return Ok(Syntax::Name(name));
        }
        let mut arguments = vec![self.join(deeper(depth)?)?];
        while self.skip(',') {
            arguments.push(self.join(deeper(depth)?)?);
        }
        self.require(')')?;
        Ok(Syntax::Call(name, arguments))
    }

    fn number(&mut self) -> Option<i32> {
        self.rest = self.rest.trim_start();
        let end = self.rest.find(|next: char| next != '-' && !is_name_character(next)).unwrap_or(self.rest.len());
        let number = self.rest[..end].parse().ok()?;
        self.rest = &self.rest[end..];
        Some(number)
    }

    /// Skips white space, and then `wanted` if it comes next. Returns whether it did.
    fn skip(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(wanted) else { return false };
        self.rest = rest;
        true
    }

    fn require(&mut self, wanted: char) -> Result<(), String> {
        if self.skip(wanted) { Ok(()) } else { Err(self.expected(&format!("a {wanted}"))) }
    }

    fn expected(&self, what: &str) -> String {
        let position = self.text.chars().count() - self.rest.trim_start().chars().count() + 1;
        format!("{what} belongs at character {position} of the expression")
    }
}

fn deeper(depth: usize) -> Result<usize, String> {
    if depth == MAX_DEPTH { Err(format!("an expression may be nested {MAX_DEPTH} deep")) } else { Ok(depth + 1) }
}

/// Returns an expression with `given` in place of each text that may be a key or a salt.
pub(in crate::games::profile) fn without_secret_texts(expression: &str) -> String {
    match parse(expression) {
        Ok(syntax) => syntax.to_public_text(""),
        Err(_) => GIVEN.into(),
    }
}

impl Syntax<'_> {
    /// Writes the expression without its secret texts. `function` is the one that it is an argument of.
    fn to_public_text(&self, function: &str) -> String {
        let list = |items: &[Self], function: &str, separator: &str| {
            items.iter().map(|item| item.to_public_text(function)).collect::<Vec<_>>().join(separator)
        };
        let bound = |number: &Option<i32>| number.map(|number| number.to_string()).unwrap_or_default();
        match self {
            Self::Text(text) => {
                let may_be_secret = text.chars().filter(|next| next.is_alphanumeric()).count() >= MIN_SECRET_CHARS;
                if may_be_secret && !NAMING_FUNCTIONS.contains(&function.trim_start_matches("request.")) {
                    GIVEN.into()
                } else if text.contains('\'') {
                    format!("\"{text}\"")
                } else {
                    format!("'{text}'")
                }
            }
            Self::Number(number) => number.to_string(),
            Self::Name(name) => (*name).into(),
            Self::Call(name, arguments) => format!("{name}({})", list(arguments, name, ", ")),
            Self::Join(parts) => list(parts, "", " + "),
            Self::Slice(whole, start, end) => match **whole {
                Self::Join(_) => format!("({})[{}:{}]", whole.to_public_text(""), bound(start), bound(end)),
                _ => format!("{}[{}:{}]", whole.to_public_text(""), bound(start), bound(end)),
            },
            Self::Lookup(table, index) => format!("{table}[{}]", index.to_public_text("")),
        }
    }
}
