//! Walks percent-encoded values, and encodes their scrubbed forms in the style of the originals.

use std::{borrow::Cow, fmt::Write, sync::LazyLock};

use regex::Regex;

use super::{visitor::Visitor, walker::Walker};
use crate::{
    model::text::escape_non_utf8,
    scrub::{base64, secret_class::SecretClass, text_predicates::static_regex},
};

/// The escape of a byte outside ASCII, whose `%` has been escaped again.
static ESCAPED_TWICE: LazyLock<Regex> = LazyLock::new(|| static_regex("%25([89A-F][0-9A-F])"));

impl<V: Visitor> Walker<'_, V> {
    /// Walks a value that may be percent-encoded, with the class that its key gives it, if any.
    pub(super) fn walk_percent_encoded(&mut self, class: Option<SecretClass>, value: &str) -> Option<String> {
        let decoded = percent_decode(value);
        let scrubbed = self.within_encoding(|walker| walker.walk_value(class, &decoded))?;
        // Without an escape, nothing tells whether a `+` is a space, so it was not decoded.
        if value.contains('+') && !value.contains('%') {
            return Some(scrubbed.replace(' ', "+"));
        }
        Some(percent_encode_like(value, &scrubbed))
    }
}

/// Undoes percent-encoding. Bytes that are not UTF-8 stay escaped.
pub(super) fn percent_decode(text: &str) -> Cow<'_, str> {
    if !text.contains('%') {
        return text.into();
    }
    let decode = |text: &str| escape_non_utf8(&Vec::from_iter(percent_encoding::percent_decode_str(text))).into_owned();
    let decoded = decode(text);
    // Some clients escape base64's padding and leave its `+`.
    let plus_means_space = text.contains('+') && base64::try_decode(&decoded).is_none();
    if plus_means_space { decode(&text.replace('+', " ")).into() } else { decoded.into() }
}

/// Percent-encodes `text` in the style of `original`: a character that is unescaped there stays unescaped.
pub(super) fn percent_encode_like(original: &str, text: &str) -> String {
    let mut stays_unescaped = [false; 256];
    for byte in original.bytes().chain(*b"-._") {
        stays_unescaped[usize::from(byte)] = byte.is_ascii() && byte != b'%' && byte != b'+';
    }
    let space = if original.contains('+') { "+" } else { "%20" };

    let mut encoded = String::with_capacity(original.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || stays_unescaped[usize::from(byte)] {
            encoded.push(char::from(byte));
        } else if byte == b' ' {
            encoded.push_str(space);
        } else {
            write!(encoded, "%{byte:02X}").expect("writing to a string cannot fail");
        }
    }

    // The escapes that `percent_decode` left in place must not be escaped again.
    if percent_encoding::percent_decode_str(original).decode_utf8().is_err() {
        return ESCAPED_TWICE.replace_all(&encoded, "%$1").into_owned();
    }
    encoded
}
