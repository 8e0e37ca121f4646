//! Splits valid JSON text that still has its white space, so that an edit can keep the sender's layout.

use super::scanner::JsonScanner;

/// A key or a value as it was sent, and the white space around it.
#[derive(Clone, Copy)]
pub(crate) struct SpacedValue<'a> {
    pub(crate) before: &'a str,
    pub(crate) text: &'a str,
    pub(crate) after: &'a str,
}

impl<'a> SpacedValue<'a> {
    /// Separates one value from the white space at both ends of `spaced`.
    pub(crate) fn new(spaced: &'a str) -> Self {
        let (before, rest) = spaced.split_at(leading_space(spaced));
        let (text, after) = rest.split_at(rest.trim_ascii_end().len());
        Self { before, text, after }
    }

    /// An array's items, or an object's keys and values in turn. `container` must be valid and have a member.
    pub(crate) fn split_container(container: &'a str) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut start = "[".len();
        while start < container.len() {
            let mut scanner = JsonScanner::new(container, start + leading_space(&container[start..]));
            scanner.skip_value();
            let separator = scanner.position() + leading_space(&container[scanner.position()..]);
            parts.push(Self::new(&container[start..separator]));
            start = separator + 1;
        }
        parts
    }
}

/// How many bytes of white space `text` starts with.
fn leading_space(text: &str) -> usize {
    text.len() - text.trim_ascii_start().len()
}
