//! The UDID, and the headers that are made from it.

use std::sync::Arc;

use aws_lc_rs::digest;
use md5::{Digest, Md5};

use crate::{
    decode::layers::{LayerTrace, aes::Iv, to_base64},
    model::{Json, Layer},
};

const SID_SALT: &str = "r!I@ws8e5i=";

/// An install's id, or only its first 16 digits: enough for bodies, but not for `SID` or `PARAM`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Udid {
    text: Arc<str>,
    iv: Iv,
}

impl Udid {
    pub fn new(text: &str) -> Option<Self> {
        let mut digits = text.bytes().filter(|&byte| byte != b'-');
        let mut iv = Iv::default();
        for byte in &mut iv {
            *byte = digits.next().filter(u8::is_ascii_graphic)?;
        }
        Some(Self { text: text.into(), iv })
    }

    pub(super) fn from_iv(iv: &Iv) -> Option<Self> {
        Self::new(str::from_utf8(iv).ok()?)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn iv(&self) -> &Iv {
        &self.iv
    }

    pub fn is_complete(&self) -> bool {
        self.text.len() > self.iv.len()
    }

    /// The `SID` until the server hands out a `sid`. The viewer id is 0 before signup.
    pub fn first_sid(&self, viewer_id: &str) -> String {
        sid(&format!("{viewer_id}{}", self.text))
    }

    /// The `PARAM` of a request to that URL path, whose body is `packed` before encryption.
    pub fn param(&self, path: &str, packed: &[u8], viewer_id: &str) -> String {
        let viewer_id = if viewer_id == "0" { "" } else { viewer_id };
        let text = [&self.text, path, &to_base64(packed), viewer_id].concat();
        hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
    }
}

/// The `SID` that follows a response's `data_headers.sid`.
pub fn sid(seed: &str) -> String {
    hex::encode(Md5::new().chain_update(seed).chain_update(SID_SALT).finalize())
}

/// As the `UDID` and `SHORT_UDID` headers hold it. The noise is fixed, so that exports repeat.
pub fn obfuscate(text: &str) -> String {
    let mut noise = ('1'..='8').cycle();
    let mut header = format!("{:04x}", text.len());
    for byte in text.bytes() {
        header.extend(noise.by_ref().take(2));
        header.push(char::from(byte.wrapping_add(10)));
        header.extend(noise.next());
    }
    header.extend(noise.take(32));
    header
}

/// The inverse of [`obfuscate`].
pub fn deobfuscate(header: &str) -> Option<String> {
    let length = usize::from_str_radix(header.get(..4)?, 16).ok()?;
    let groups = header.as_bytes().get(4..4 + 4 * length)?.chunks(4);
    groups.map(|group| group[2].checked_sub(10).filter(u8::is_ascii_graphic).map(char::from)).collect()
}

pub(super) fn decode_loose(payload: &[u8], trail: &mut LayerTrace) -> Option<Json> {
    let header = str::from_utf8(payload).ok()?.trim();
    let plain = deobfuscate(header).filter(|plain| !plain.is_empty() && header.len() == 4 + 4 * plain.len() + 32)?;
    trail.push(Layer::Obfuscation, plain.as_bytes());
    Some(Json::from_serialize(&plain))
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
