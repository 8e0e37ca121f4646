//! Tells code from strings and comments in a filter's text, for the passes that run before jaq's lexer.

/// What a piece of a filter's text is part of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Region {
    Code,
    String,
    Comment,
}

/// Moves through a filter's text without recursion. A piece is one character, one backslash escape or one whole comment.
pub(super) struct SourceScanner<'a> {
    /// The text that is still to be read.
    pub(super) rest: &'a str,
    /// The character that will close each open string and bracket, innermost last.
    closers: Vec<char>,
}

impl<'a> SourceScanner<'a> {
    pub(super) fn new(code: &'a str) -> Self {
        Self { rest: code, closers: Vec::new() }
    }

    /// How many brackets and strings are open.
    pub(super) fn depth(&self) -> usize {
        self.closers.len()
    }

    pub(super) fn is_in_string(&self) -> bool {
        self.closers.last() == Some(&'"')
    }

    /// Reads the next piece, or returns `None` at the end of the text.
    pub(super) fn next_piece(&mut self) -> Option<(Region, &'a str)> {
        let mut characters = self.rest.chars();
        let character = characters.next()?;
        let mut region = if self.is_in_string() { Region::String } else { Region::Code };
        let mut length = character.len_utf8();

        match (region, character) {
            _ if self.closers.last() == Some(&character) => {
                self.closers.pop();
            }
            (Region::String, '\\') => {
                let escaped = characters.next();
                length += escaped.map_or(0, char::len_utf8);
                if escaped == Some('(') {
                    self.closers.push(')');
                }
            }
            (Region::Code, '"') => self.closers.push('"'),
            (Region::Code, '(') => self.closers.push(')'),
            (Region::Code, '[') => self.closers.push(']'),
            (Region::Code, '{') => self.closers.push('}'),
            (Region::Code, '#') => {
                region = Region::Comment;
                length = comment_length(self.rest);
            }
            _ => {}
        }

        let (piece, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some((region, piece))
    }
}

/// The length of the comment that `text` starts with. It goes on past a line that ends in an odd number of backslashes.
fn comment_length(text: &str) -> usize {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        length += line.len();
        let content = line.lines().next().unwrap_or_default();
        let backslashes = content.len() - content.trim_end_matches('\\').len();
        if backslashes % 2 == 0 {
            break;
        }
    }
    length
}
