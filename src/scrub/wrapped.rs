//! Text within base64, compressed or not.

use super::{
    known::Place,
    walk::{Visit, Walk},
};
use crate::{
    decode::layers::{compression, from_base64, to_base64},
    model::Layer,
};

/// Anything shorter is more likely a word.
pub(super) const SHORTEST: usize = 12;

pub(super) fn is_base64_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// In either alphabet.
pub(super) fn unwrap(text: &str) -> Option<Vec<u8>> {
    if text.len() < SHORTEST || !text.trim_end_matches('=').bytes().all(is_base64_letter) {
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

/// Games often put the inflated size in front.
pub(super) fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    [0, 4].into_iter().find_map(|start| match bytes.get(start..)? {
        packed @ [0x1f, 0x8b, ..] => compression::inflate(Layer::Gzip, packed).ok(),
        packed @ [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => compression::inflate(Layer::Zlib, packed).ok(),
        _ => None,
    })
}

impl<V: Visit> Walk<'_, V> {
    /// What to put in the place of base64 whose text holds a secret.
    pub(super) fn wrapped(&mut self, text: &str) -> Option<String> {
        let bytes = self.can_go_deeper().then(|| unwrap(text))??;
        let inflated = inflate(&bytes);
        let inner = str::from_utf8(inflated.as_ref().unwrap_or(&bytes)).ok()?;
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
}
