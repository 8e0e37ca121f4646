//! Walks the content of hex and base64 text, compressed or not.

use std::sync::LazyLock;

use regex::Regex;

use super::{visitor::Visitor, walker::Walker};
use crate::{
    decode::layers::{LayerTrace, msgpack, plain, to_base64},
    model::Splice,
    scrub::{
        base64,
        rules::KeyChain,
        secret_class::TextKind,
        text_predicates::{advance_past, static_regex},
    },
};

/// The base64 of a JSON object, whose `{"` becomes `eyJ`.
static BASE64_JSON: LazyLock<Regex> = LazyLock::new(|| static_regex(r"(?-u)\beyJ[\w+/-]{9,}={0,2}"));

/// A run of text of this length starts at only about one in a million random bytes.
const MIN_EMBEDDED_STRING_BYTES: usize = 10;

impl<V: Visitor> Walker<'_, V> {
    /// Walks a text if it is the hex of JSON or XML.
    pub(super) fn walk_hex(&mut self, text: &str) -> Option<String> {
        // These are `{`, `[` and `<`.
        if !matches!(text.get(..2)?, "7b" | "7B" | "5b" | "5B" | "3c" | "3C") {
            return None;
        }
        let bytes = hex::decode(text).ok()?;
        let content = plain::as_text(&bytes, "")?;
        let scrubbed = self.within_encoding(|walker| walker.walk_string(content, TextKind::Value))?;
        Some(if text.contains(char::is_uppercase) { hex::encode_upper(scrubbed) } else { hex::encode(scrubbed) })
    }

    /// Walks a text if all of it is base64. Compressed or binary content cannot be edited, so the text is emptied if
    /// that may hold a secret.
    pub(super) fn walk_base64(&mut self, text: &str) -> Option<String> {
        let bytes = base64::try_decode(text)?;
        let decompressed = base64::try_decompress(&bytes);
        let content = decompressed.as_ref().unwrap_or(&bytes);
        let Some(content_text) = plain::as_text(content, "") else { return self.walk_base64_binary(text, content) };

        // A token may itself be base64, and then no part of it may stay.
        if let Some(scrubbed) = self.visitor.visit_text(text, TextKind::Kept) {
            return Some(scrubbed);
        }
        let scrubbed = self.within_encoding(|walker| walker.walk_string(content_text, TextKind::Value))?;
        if decompressed.is_some() {
            return self.visitor.visit_bytes(text);
        }
        let encoded = to_base64(scrubbed.as_bytes());
        Some(if base64::is_url_safe(text) { encoded.replace('+', "-").replace('/', "_") } else { encoded })
    }

    /// Searches a text, and walks each word in it that is the base64 of a JSON object.
    pub(super) fn walk_base64_words(&mut self, text: &str, kind: TextKind) -> Option<String> {
        let mut splice = Splice::new(text);
        let mut rest = text;
        for word in BASE64_JSON.find_iter(text).map(|found| found.as_str()) {
            // A text that is all base64 has been through `walk_base64` already.
            if word.len() < text.trim().len()
                && self.is_parsing
                && let Some(scrubbed) = self.walk_base64(word)
            {
                let before = advance_past(&mut rest, word);
                splice.put(before, self.visitor.visit_text(before, kind));
                splice.put(word, Some(scrubbed));
            }
        }
        splice.put(rest, self.visitor.visit_text(rest, kind));
        splice.finish()
    }

    /// Empties the base64 of binary `content` if that is msgpack with a secret in it, or has readable strings.
    fn walk_base64_binary(&mut self, text: &str, content: &[u8]) -> Option<String> {
        if let Some(placeholder) = self.visitor.visit_whole_text(text) {
            return Some(placeholder);
        }
        let may_hold_secret = if msgpack::starts_like_container(content)
            && let Ok(json) = msgpack::decode(content, &mut LayerTrace::default())
        {
            self.within_encoding(|walker| walker.walk_json(json.node(), Some(&KeyChain::root("")), None)).is_some()
        } else {
            has_embedded_strings(content)
        };
        if may_hold_secret { self.visitor.visit_bytes(text) } else { None }
    }
}

/// Whether binary data has strings in it, as a message does and a hash or ciphertext does not.
fn has_embedded_strings(bytes: &[u8]) -> bool {
    let is_text = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.@-".contains(byte);
    bytes.split(|byte| !is_text(byte)).any(|run| run.len() >= MIN_EMBEDDED_STRING_BYTES)
}
