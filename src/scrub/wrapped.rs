//! Text within hex or base64, compressed or not.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    rule_book::KeyChain,
    table::TextKind,
    text::pattern,
    walk::{Visitor, Walker},
};
use crate::{
    decode::layers::{LayerTrace, compression, from_base64, msgpack, plain, to_base64},
    model::{Layer, Splice},
};

/// `eyJ` is how base64 spells `{"`.
static BASE64_JSON: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\beyJ[\w+/-]{9,}={0,2}"));

/// Anything shorter is more likely a word.
pub(super) const MIN_BASE64_BYTES: usize = 12;

pub(super) fn is_base64_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// In either alphabet, and on any number of lines.
pub(super) fn unwrap(text: &str) -> Option<Vec<u8>> {
    let is_part = |byte| is_base64_letter(byte) || byte == b'\r' || byte == b'\n';
    if text.len() < MIN_BASE64_BYTES || !text.trim_end().trim_end_matches('=').bytes().all(is_part) {
        return None;
    }
    match text.contains(['-', '_']) {
        true => from_base64(text.replace('-', "+").replace('_', "/").as_bytes()).ok(),
        false => from_base64(text.as_bytes()).ok(),
    }
}

pub(super) fn holds_text(text: &str) -> bool {
    unwrap(text).is_some_and(|bytes| str::from_utf8(&bytes).is_ok())
}

/// Whether binary data has strings in it, as a message does and a hash or ciphertext does not.
fn has_strings(bytes: &[u8]) -> bool {
    // A run of this length starts at about one in a million random bytes.
    const SHORTEST_STRING: usize = 10;
    let is_text = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.@-".contains(byte);
    bytes.split(|byte| !is_text(byte)).any(|run| run.len() >= SHORTEST_STRING)
}

/// Games often put the inflated size in front.
pub(super) fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    [0, 4].into_iter().find_map(|start| match bytes.get(start..)? {
        packed @ [0x1f, 0x8b, ..] => compression::decompress(Layer::Gzip, packed).ok(),
        packed @ [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => compression::decompress(Layer::Zlib, packed).ok(),
        _ => None,
    })
}

impl<V: Visitor> Walker<'_, V> {
    /// What to put in the place of JSON or XML in hex, if it holds a secret.
    pub(super) fn within_hex(&mut self, text: &str) -> Option<String> {
        if !matches!(text.get(..2)?, "7b" | "7B" | "5b" | "5B" | "3c" | "3C") {
            return None;
        }
        let bytes = hex::decode(text).ok()?;
        let inner = plain::as_text(&bytes, "")?;
        let new = self.deeper(|walk| walk.string(inner))?;
        Some(if text.contains(char::is_uppercase) { hex::encode_upper(new) } else { hex::encode(new) })
    }

    /// Searches a text, and parses each word in it that is the base64 of a JSON object.
    pub(super) fn among_base64(&mut self, text: &str, place: TextKind) -> Option<String> {
        let mut splice = Splice::new(text);
        let mut done = 0;
        // A text that is all base64 has been through `wrapped` already.
        let words = BASE64_JSON.find_iter(text).filter(|word| word.len() < text.trim().len());
        for word in words {
            if self.is_parsing
                && let Some(new) = self.wrapped(word.as_str())
            {
                splice.put(&text[done..word.start()], self.visitor.text(&text[done..word.start()], place));
                splice.put(word.as_str(), Some(new));
                done = word.end();
            }
        }
        splice.put(&text[done..], self.visitor.text(&text[done..], place));
        splice.finish()
    }

    /// What to put in the place of base64 that holds a secret, or binary data that may.
    pub(super) fn wrapped(&mut self, text: &str) -> Option<String> {
        let bytes = unwrap(text)?;
        let inflated = inflate(&bytes);
        let content = inflated.as_ref().unwrap_or(&bytes);
        let Some(inner) = plain::as_text(content, "") else { return self.wrapped_binary(text, content) };
        // A token may itself be base64, and then none of it may stay.
        if let Some(whole) = self.visitor.text(text, TextKind::Kept) {
            return Some(whole);
        }
        let new = self.deeper(|walk| walk.string(inner))?;
        if inflated.is_some() {
            return self.visitor.bytes(text);
        }
        let new = to_base64(new.as_bytes());
        Some(if text.contains(['-', '_']) { new.replace('+', "-").replace('/', "_") } else { new })
    }

    fn wrapped_binary(&mut self, text: &str, content: &[u8]) -> Option<String> {
        if let Some(whole) = self.visitor.whole(text) {
            return Some(whole);
        }
        let packed =
            msgpack::starts_like_container(content).then(|| msgpack::decode(content, &mut LayerTrace::default()));
        let must_go = match packed {
            Some(Ok(json)) => self.deeper(|walk| walk.json(json.node(), Some(&KeyChain::root("")), None)).is_some(),
            _ => has_strings(content),
        };
        if must_go { self.visitor.bytes(text) } else { None }
    }
}
