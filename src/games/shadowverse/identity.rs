//! The UDID, which identifies one installation of the game, and the request headers that are computed from it.

use std::sync::Arc;

use aws_lc_rs::digest;
use md5::{Digest, Md5};

use crate::{
    decode::layers::{LayerTrace, aes::Iv, to_base64},
    model::{Json, Layer},
};

const SID_SALT: &str = "r!I@ws8e5i=";

// An obfuscated header is the text's length in hex, a group for each character, and then noise. A group is the shifted
// character among digits of noise.
const LENGTH_DIGITS: usize = 4;
const GROUP_LEN: usize = 4;
const POSITION_IN_GROUP: usize = 2;
const CHARACTER_SHIFT: u8 = 10;
const TRAILING_NOISE_LEN: usize = 32;

/// An installation's id, or only its first 16 digits. Those are enough to decrypt bodies, but not to compute `SID` or
/// `PARAM`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Udid {
    text: Arc<str>,
    iv: Iv,
}

impl Udid {
    /// Returns `None` unless `text` starts with 16 printable characters, not counting dashes.
    pub fn new(text: &str) -> Option<Self> {
        let mut digits = text.bytes().filter(|&byte| byte != b'-');
        let mut iv = Iv::default();
        for byte in &mut iv {
            *byte = digits.next().filter(u8::is_ascii_graphic)?;
        }
        Some(Self { text: text.into(), iv })
    }

    /// Returns the incomplete UDID that an IV spells, or `None` if it spells none.
    pub(super) fn from_iv(iv: &Iv) -> Option<Self> {
        Self::new(str::from_utf8(iv).ok()?)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The IV of this installation's API bodies: the UDID's first 16 digits.
    pub fn iv(&self) -> &Iv {
        &self.iv
    }

    /// Whether this is a whole UDID, and not only the digits of its IV.
    pub fn is_complete(&self) -> bool {
        self.text.len() > self.iv.len()
    }

    /// Computes the `SID` header that a client sends until the server hands out a `sid`. The viewer id is 0 before
    /// signup.
    pub fn first_sid(&self, viewer_id: &str) -> String {
        sid(&format!("{viewer_id}{}", self.text))
    }

    /// Computes the `PARAM` header, which signs a request to that URL path. `plaintext` is its body before encryption.
    pub fn param(&self, path: &str, plaintext: &[u8], viewer_id: &str) -> String {
        let viewer_id = if viewer_id == "0" { "" } else { viewer_id };
        let text = [&self.text, path, &to_base64(plaintext), viewer_id].concat();
        hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
    }
}

/// Computes the `SID` header that follows from a response's `data_headers.sid`.
pub fn sid(seed: &str) -> String {
    hex::encode(Md5::new().chain_update(seed).chain_update(SID_SALT).finalize())
}

/// Obfuscates text as the `UDID` and `SHORT_UDID` headers hold it. The noise is fixed, so that exports are repeatable.
pub fn obfuscate(text: &str) -> String {
    let mut noise = ('1'..='8').cycle();
    let mut header = format!("{:0LENGTH_DIGITS$x}", text.len());
    for byte in text.bytes() {
        header.extend(noise.by_ref().take(POSITION_IN_GROUP));
        header.push(char::from(byte.wrapping_add(CHARACTER_SHIFT)));
        header.extend(noise.by_ref().take(GROUP_LEN - POSITION_IN_GROUP - 1));
    }
    header.extend(noise.take(TRAILING_NOISE_LEN));
    header
}

/// Returns the text that [`obfuscate`] hid in a header, or `None` if the header is not of that form.
pub fn deobfuscate(header: &str) -> Option<String> {
    let length = usize::from_str_radix(header.get(..LENGTH_DIGITS)?, 16).ok()?;
    let groups = header.as_bytes()[LENGTH_DIGITS..].get(..GROUP_LEN * length)?;

    let mut text = String::with_capacity(length);
    for group in groups.chunks(GROUP_LEN) {
        let byte = group[POSITION_IN_GROUP].checked_sub(CHARACTER_SHIFT).filter(u8::is_ascii_graphic)?;
        text.push(char::from(byte));
    }
    Some(text)
}

/// Decodes an obfuscated header that came with no context. Returns `None` unless the payload is exactly one.
pub(super) fn decode_loose(payload: &[u8], trace: &mut LayerTrace) -> Option<Json> {
    let header = str::from_utf8(payload).ok()?.trim();
    let text = deobfuscate(header)?;
    if text.is_empty() || header.len() != LENGTH_DIGITS + GROUP_LEN * text.len() + TRAILING_NOISE_LEN {
        return None;
    }
    trace.push(Layer::Obfuscation, text.as_bytes());
    Some(Json::from_serialize(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UDID: &str = "01234567-89ab-4cde-8f01-23456789abcd";

    #[test]
    fn headers_follow_from_the_udid() {
        let udid = Udid::new(UDID).unwrap();
        assert_eq!(udid.iv(), b"0123456789ab4cde");
        assert_eq!(udid.first_sid("123456789"), "be58899abe1fd27e1f83f44fa0e585f4");
        assert_eq!(obfuscate("a-").get(..12), Some("000212k34576"));
        assert_eq!(deobfuscate(&obfuscate(UDID)).as_deref(), Some(UDID));
        assert_eq!([deobfuscate("0024short"), deobfuscate("進化")], [None, None]);
    }
}
