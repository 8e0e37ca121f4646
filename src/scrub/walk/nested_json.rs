//! Walks JSON that is within a string or among other text.
//!
//! JSON that is cut short is left out, because half a secret cannot be recognised, nor can a key whose sibling is gone.

use serde::de::IgnoredAny;

use super::{
    visitor::Visitor,
    walker::{FormatAttempt, Walker},
};
use crate::{
    decode::layers::plain,
    model::Json,
    scrub::{report::Omission, rules::KeyChain, secret_class::SecretClass},
};

/// How many bytes at the start of a text are JSON, and how that JSON ends.
pub(super) enum JsonExtent {
    /// One complete value.
    Whole(usize),
    /// A value that was cut short.
    Truncated(usize),
    /// The text turns out there to be something else, such as a script.
    OtherSyntax(usize),
}

impl JsonExtent {
    pub(super) fn measure(text: &str) -> Self {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let Some(Err(error)) = values.next() else { return Self::Whole(values.byte_offset()) };
        if error.is_eof() {
            return Self::Truncated(text.len());
        }

        let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let error_position = text.floor_char_boundary(line_start + error.column().saturating_sub(1));
        let (before, after) = text.split_at(error_position);
        if line_start > 0 && !before[line_start..].contains('"') {
            return Self::Truncated(text[..line_start].trim_end().len());
        }

        // A log ends the line where it cuts a value, or shows an ellipsis there.
        let is_marked_as_cut = after.chars().take(2).any(|character| matches!(character, '…' | '\r' | '\n'))
            || after.starts_with("..")
            || before.ends_with('.');
        if is_marked_as_cut {
            return Self::Truncated(text.ceil_char_boundary(error_position + 1));
        }
        Self::OtherSyntax(error_position)
    }
}

/// If a text ends with the first key of a JSON object, returns the position of that object's opening brace.
pub(super) fn find_object_start(text: &str) -> Option<usize> {
    let to_key_end = text.trim_ascii_end().strip_suffix('"')?;
    let before_key = &to_key_end[..to_key_end.rfind('"')?];
    Some(before_key.trim_ascii_end().strip_suffix('{')?.len())
}

impl<V: Visitor> Walker<'_, V> {
    /// Walks a text if it is one JSON array or object, whole or cut short. `class` is the class of the text.
    pub(super) fn try_nested_json(&mut self, text: &str, class: Option<SecretClass>) -> FormatAttempt {
        if !self.is_parsing || self.is_too_deep() || !plain::starts_like_json(text.as_bytes()) {
            return FormatAttempt::OtherFormat;
        }
        if let Ok(json) = Json::parse(text.to_owned()) {
            // With a key above it, the positions in a nested array are not taken for those of the body.
            let scrubbed =
                self.within_encoding(|walker| walker.walk_json(json.node(), Some(&KeyChain::root("")), class));
            return FormatAttempt::Walked(scrubbed.map(|json| json.to_string()));
        }

        let text = text.trim_start_matches('\u{feff}');
        let is_broken_json = match JsonExtent::measure(text) {
            // If more follows, it is a file of lines or the like, and each value is found on its own.
            JsonExtent::Whole(length) => text[length..].trim().is_empty(),
            JsonExtent::Truncated(length) | JsonExtent::OtherSyntax(length) => text[..length].contains('"'),
        };
        if is_broken_json && text.contains(char::is_alphanumeric) {
            return FormatAttempt::Walked(self.omit_text(text, Omission::Broken));
        }
        FormatAttempt::OtherFormat
    }
}
