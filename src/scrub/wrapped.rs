//! Text within base64, compressed or not.

use super::{
    known::Place,
    rules::Path,
    walk::{Visit, Walk},
};
use crate::{
    decode::layers::{Trail, compression, from_base64, msgpack, plain, to_base64},
    model::Layer,
};

/// Anything shorter is more likely a word.
pub(super) const SHORTEST: usize = 12;

pub(super) fn is_base64_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// In either alphabet, and on any number of lines.
pub(super) fn unwrap(text: &str) -> Option<Vec<u8>> {
    let is_part = |byte| is_base64_letter(byte) || byte == b'\r' || byte == b'\n';
    if text.len() < SHORTEST || !text.trim_end().trim_end_matches('=').bytes().all(is_part) {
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
        packed @ [0x1f, 0x8b, ..] => compression::inflate(Layer::Gzip, packed).ok(),
        packed @ [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => compression::inflate(Layer::Zlib, packed).ok(),
        _ => None,
    })
}

impl<V: Visit> Walk<'_, V> {
    /// What to put in the place of base64 that holds a secret, or binary data that may.
    pub(super) fn wrapped(&mut self, text: &str) -> Option<String> {
        let bytes = unwrap(text)?;
        let inflated = inflate(&bytes);
        let content = inflated.as_ref().unwrap_or(&bytes);
        let Some(inner) = plain::as_text(content, "") else { return self.wrapped_binary(text, content) };
        // A token may itself be base64, and then none of it may stay.
        if let Some(whole) = self.visit.text(text, Place::Kept) {
            return Some(whole);
        }
        let new = self.deeper(|walk| walk.string(inner))?;
        if inflated.is_some() {
            return self.visit.bytes(text);
        }
        let new = to_base64(new.as_bytes());
        Some(if text.contains(['-', '_']) { new.replace('+', "-").replace('/', "_") } else { new })
    }

    fn wrapped_binary(&mut self, text: &str, content: &[u8]) -> Option<String> {
        if let Some(whole) = self.visit.whole(text) {
            return Some(whole);
        }
        let packed = msgpack::opens_container(content).then(|| msgpack::read(content, &mut Trail::default()));
        let must_go = match packed {
            Some(Ok(json)) => self.deeper(|walk| walk.json(json.node(), Some(&Path::alone("")), None)).is_some(),
            _ => has_strings(content),
        };
        if must_go { self.visit.bytes(text) } else { None }
    }
}
