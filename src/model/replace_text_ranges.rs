//! Replaces parts of a text, copying it only if something changes.

use std::ops::Range;

/// Builds a copy of a text with some parts replaced. Replacements go from left to right and must not overlap.
pub(crate) struct Splice<'a> {
    original: &'a str,
    /// The edited form of the original up to `copied_to`.
    edited: String,
    /// Where the last replaced part ends in the original, or `None` before the first replacement.
    copied_to: Option<usize>,
}

impl<'a> Splice<'a> {
    pub(crate) fn new(original: &'a str) -> Self {
        Self { original, edited: String::new(), copied_to: None }
    }

    /// Puts `new`, if there is one, in place of `part`, which must be a slice of the original.
    #[inline]
    pub(crate) fn put(&mut self, part: &str, new: Option<String>) {
        if let Some(new) = new {
            self.replace_range(range_within(self.original, part), &[&new]);
        }
    }

    /// Puts `pieces`, one after another, in place of a range of the original.
    pub(super) fn replace_range(&mut self, range: Range<usize>, pieces: &[&str]) {
        if self.copied_to.is_none() {
            let added: usize = pieces.iter().map(|piece| piece.len()).sum();
            self.edited.reserve(self.original.len() - range.len() + added);
        }
        self.edited.push_str(&self.original[self.copied_to()..range.start]);
        for piece in pieces {
            self.edited.push_str(piece);
        }
        self.copied_to = Some(range.end);
    }

    /// The first position in the original that can still be replaced.
    pub(super) fn copied_to(&self) -> usize {
        self.copied_to.unwrap_or(0)
    }

    /// Returns the edited text, or `None` if nothing was replaced.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.edited.push_str(&self.original[self.copied_to?..]);
        Some(self.edited)
    }
}

/// The position of `part` in `whole`, of which it must be a slice.
pub(super) fn range_within(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
