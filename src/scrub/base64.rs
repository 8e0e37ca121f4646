//! Recognises and decodes text that may be base64, and decompresses what it holds.

use crate::{
    decode::layers::{compression, from_base64},
    model::Layer,
};

/// A shorter text is more likely a word than base64.
pub(crate) const MIN_BASE64_BYTES: usize = 12;

/// Whether a byte is in the standard or the URL-safe alphabet, without the padding.
pub(crate) fn is_base64_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Whether base64 text uses the URL-safe alphabet.
pub(crate) fn is_url_safe(base64: &str) -> bool {
    base64.contains(['-', '_'])
}

/// Decodes base64 in either alphabet and on any number of lines. Returns `None` if the text is not base64, or is short.
pub(crate) fn try_decode(text: &str) -> Option<Vec<u8>> {
    let is_allowed = |byte| is_base64_letter(byte) || byte == b'\r' || byte == b'\n';
    if text.len() < MIN_BASE64_BYTES || !text.trim_end().trim_end_matches('=').bytes().all(is_allowed) {
        return None;
    }
    if is_url_safe(text) {
        return from_base64(text.replace('-', "+").replace('_', "/").as_bytes()).ok();
    }
    from_base64(text.as_bytes()).ok()
}

/// Whether the text is the base64 of UTF-8.
pub(crate) fn holds_text(text: &str) -> bool {
    try_decode(text).is_some_and(|bytes| str::from_utf8(&bytes).is_ok())
}

/// Decompresses gzip or zlib data, also after the four bytes of size that games often put in front. Returns `None` for
/// any other bytes.
pub(crate) fn try_decompress(bytes: &[u8]) -> Option<Vec<u8>> {
    [0, 4].into_iter().find_map(|start| match bytes.get(start..)? {
        compressed @ [0x1f, 0x8b, ..] => compression::decompress(Layer::Gzip, compressed).ok(),
        compressed @ [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => compression::decompress(Layer::Zlib, compressed).ok(),
        _ => None,
    })
}

/// Whether base64 has both letter cases in bulk, as that of random bytes does. A path or a hash in hex does not.
pub(crate) fn looks_random(base64: &str) -> bool {
    // Each case makes up 41% of random base64, so 54 letters of it fail this about once in 100,000 times.
    let is_common = |is_of_case: fn(&u8) -> bool| base64.bytes().filter(is_of_case).count() * 8 >= base64.len();
    is_common(u8::is_ascii_uppercase) && is_common(u8::is_ascii_lowercase)
}
