//! Where a cipher layer gets its key and IV: from the message's context, or from either end of the ciphertext.

use super::decoding_trace::LayerTrace;
use crate::{decode::DecodeError, model::Layer};

/// The length of the longest AES key, and so the position of a new IV in the text from [`CipherKeys::generate`].
const MAX_KEY_BYTES: usize = 32;

/// Where a key or an IV is.
#[derive(Clone, Copy, PartialEq)]
pub enum KeySource<'a> {
    /// Given by the user or by a profile. It is never shown.
    Secret(&'a [u8]),
    /// Taken from elsewhere in the traffic, such as a header. It is shown with the layer's output.
    FromTraffic(&'a [u8]),
    /// Sent in the payload, before the ciphertext.
    Prepended,
    /// Sent in the payload, after the ciphertext.
    Appended,
    /// For an IV: the first bytes of the key.
    StartOfKey,
    /// Not known. The text is the `--key` argument that would supply it.
    Missing(&'a str),
}

/// The sources of one message's key and IV. Where both are on the same side of the ciphertext, the key comes first.
#[derive(Clone, Copy)]
pub struct CipherKeys<'a> {
    pub key: KeySource<'a>,
    /// The length in bytes of a key that is sent in the payload.
    pub key_len: usize,
    /// `None` for a mode that has no IV.
    pub iv: Option<KeySource<'a>>,
    /// Derives from a plaintext the text from which encryption cuts a key or an IV that is sent in the payload. The key
    /// starts at byte 0, and the IV at byte 32. They need no randomness, and deriving them makes exports repeatable.
    pub generate: fn(&[u8]) -> String,
}

/// A key and an IV, ready for a cipher.
pub(super) struct ResolvedKeys<'a> {
    pub(super) key: &'a [u8],
    pub(super) iv: Option<&'a [u8]>,
}

/// The key and the IV that a payload carries. Each is empty if the payload does not carry it.
#[derive(Default)]
struct EmbeddedKeys<'a> {
    key: &'a [u8],
    iv: &'a [u8],
}

impl KeySource<'_> {
    /// Whether the key or IV is sent in the payload, beside the ciphertext.
    pub fn is_embedded(self) -> bool {
        matches!(self, Self::Prepended | Self::Appended)
    }

    /// Whether the traffic itself gives the value away, so that showing it leaks nothing.
    fn is_public(self) -> bool {
        self.is_embedded() || matches!(self, Self::FromTraffic(_))
    }
}

impl<'a> CipherKeys<'a> {
    /// Returns the same key with no IV, for a cipher that takes none.
    pub(super) fn without_iv(self) -> Self {
        Self { iv: None, ..self }
    }

    /// Splits a payload into its ciphertext and the keys that decrypt it. `cipher` names the layer in errors.
    pub(super) fn split(
        self,
        mut payload: &'a [u8],
        cipher: Layer,
        iv_len: usize,
    ) -> Result<(&'a [u8], ResolvedKeys<'a>), DecodeError> {
        let too_short = || DecodeError::new(cipher, "it is too short to hold its key and IV");
        let mut embedded = EmbeddedKeys::default();

        if self.key == KeySource::Prepended {
            embedded.key = payload.split_off(..self.key_len).ok_or_else(too_short)?;
        }
        if self.iv == Some(KeySource::Prepended) {
            embedded.iv = payload.split_off(..iv_len).ok_or_else(too_short)?;
        }
        if self.iv == Some(KeySource::Appended) {
            embedded.iv = split_off_end(&mut payload, iv_len).ok_or_else(too_short)?;
        }
        if self.key == KeySource::Appended {
            embedded.key = split_off_end(&mut payload, self.key_len).ok_or_else(too_short)?;
        }

        Ok((payload, self.resolve(&embedded, cipher, iv_len)?))
    }

    /// Builds a payload: the ciphertext from `encrypt`, with any key and IV that are sent beside it.
    pub(super) fn join(
        self,
        plaintext: &[u8],
        cipher: Layer,
        iv_len: usize,
        encrypt: impl FnOnce(ResolvedKeys) -> Result<Vec<u8>, DecodeError>,
    ) -> Result<Vec<u8>, DecodeError> {
        let embeds_key = self.key.is_embedded();
        let embeds_iv = self.iv.is_some_and(KeySource::is_embedded);
        let generated = if embeds_key || embeds_iv { (self.generate)(plaintext) } else { String::new() };

        let mut embedded = EmbeddedKeys::default();
        if embeds_key {
            let too_long = || DecodeError::new(cipher, "the key is too long to be sent with the ciphertext");
            embedded.key = generated.as_bytes().get(..self.key_len).ok_or_else(too_long)?;
        }
        if embeds_iv {
            embedded.iv = &generated.as_bytes()[MAX_KEY_BYTES..][..iv_len];
        }

        let mut payload = encrypt(self.resolve(&embedded, cipher, iv_len)?)?;
        if self.iv == Some(KeySource::Prepended) {
            payload = [embedded.iv, &payload].concat();
        }
        if self.key == KeySource::Prepended {
            payload = [embedded.key, &payload].concat();
        }
        if self.key == KeySource::Appended {
            payload.extend_from_slice(embedded.key);
        }
        if self.iv == Some(KeySource::Appended) {
            payload.extend_from_slice(embedded.iv);
        }
        Ok(payload)
    }

    /// Adds the key and the IV to the trace's last step, but only if the traffic itself gives them away.
    pub(super) fn show_public(self, resolved: &ResolvedKeys, trace: &mut LayerTrace) {
        if self.key.is_public() {
            trace.add_detail("key", resolved.key);
        }
        if let Some(iv) = resolved.iv
            && self.iv.is_some_and(KeySource::is_public)
        {
            trace.add_detail("IV", iv);
        }
    }

    fn resolve(
        self,
        embedded: &EmbeddedKeys<'a>,
        cipher: Layer,
        iv_len: usize,
    ) -> Result<ResolvedKeys<'a>, DecodeError> {
        let key = match self.key {
            KeySource::Secret(key) | KeySource::FromTraffic(key) => key,
            KeySource::Prepended | KeySource::Appended | KeySource::StartOfKey => embedded.key,
            KeySource::Missing(argument) => return Err(DecodeError::missing_key(cipher, argument)),
        };
        let iv = match self.iv {
            None => None,
            Some(KeySource::Secret(iv) | KeySource::FromTraffic(iv)) => Some(iv),
            Some(KeySource::Prepended | KeySource::Appended) => Some(embedded.iv),
            Some(KeySource::StartOfKey) => Some(key.get(..iv_len).unwrap_or(key)),
            Some(KeySource::Missing(argument)) => return Err(DecodeError::missing_key(cipher, argument)),
        };
        Ok(ResolvedKeys { key, iv })
    }
}

/// Removes and returns the last `count` bytes, or returns `None` if there are fewer.
fn split_off_end<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let start = bytes.len().checked_sub(count)?;
    bytes.split_off(start..)
}
