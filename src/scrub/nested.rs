//! JSON within text. Where it is cut short, neither what a key stood beside nor half a secret can be told.

use serde::de::IgnoredAny;

use super::{
    Omission,
    rule_book::{KeyChain, SecretClass},
    walk::{Visitor, Walker},
};
use crate::{decode::layers::plain, model::Json};

/// How far something that starts as JSON goes.
pub(super) enum JsonExtent {
    Whole(usize),
    Cut(usize),
    /// From here on it is something else, such as a script.
    Other(usize),
}

impl JsonExtent {
    pub(super) fn of(text: &str) -> Self {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let Some(Err(error)) = values.next() else { return Self::Whole(values.byte_offset()) };
        let line: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let stop = text.floor_char_boundary(line + error.column().saturating_sub(1));
        // A log ends the line there, or says that it left something out.
        let is_marked = || {
            text[stop..].chars().take(2).any(|found| matches!(found, '…' | '\r' | '\n'))
                || text[stop..].starts_with("..")
                || text[..stop].ends_with('.')
        };
        match () {
            () if error.is_eof() => Self::Cut(text.len()),
            () if line > 0 && !text[line..stop].contains('"') => Self::Cut(text[..line].trim_end().len()),
            () if is_marked() => Self::Cut(text.ceil_char_boundary(stop + 1)),
            () => Self::Other(stop),
        }
    }
}

/// Where the object opens, if the text ends in its first key.
pub(super) fn object_start(text: &str) -> Option<usize> {
    let key = text.trim_ascii_end().strip_suffix('"')?;
    Some(key[..key.rfind('"')?].trim_ascii_end().strip_suffix('{')?.len())
}

impl<V: Visitor> Walker<'_, V> {
    /// `None` where the text is not one value of JSON, whole or cut.
    pub(super) fn nested_json(&mut self, text: &str, class: Option<SecretClass>) -> Option<Option<String>> {
        if !self.is_parsing || self.is_too_deep() || !plain::starts_like_json(text.as_bytes()) {
            return None;
        }
        let Ok(json) = Json::parse(text.to_owned()) else {
            let text = text.trim_start_matches('\u{feff}');
            let is_broken = match JsonExtent::of(text) {
                // More follows, as in a file of lines.
                JsonExtent::Whole(length) => text[length..].trim().is_empty(),
                JsonExtent::Cut(length) | JsonExtent::Other(length) => text[..length].contains('"'),
            };
            return (is_broken && text.contains(char::is_alphanumeric)).then(|| self.cut_json(text));
        };
        // With a key above it, positions in it are not taken for those of the body.
        Some(self.deeper(|walk| walk.json(json.node(), Some(&KeyChain::root("")), class)).map(|json| json.to_string()))
    }

    pub(super) fn cut_json(&mut self, text: &str) -> Option<String> {
        self.unparsed(text, Omission::Broken)
    }
}
