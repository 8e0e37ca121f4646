//! The AES layer: PKCS7 padding, in CBC mode or (without an IV) ECB.

use aes::cipher::{
    BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit,
    block_padding::{NoPadding, Pkcs7},
};

use super::{Buffer, ByteLayer, CipherKeys, LayerTrace, MessageContext, cipher_keys::ResolvedKeys};
use crate::{decode::DecodeError, model::Layer};

pub const BLOCK_BYTES: usize = 16;

pub type Iv = [u8; BLOCK_BYTES];

/// The AES layer. It gets its key and IV from the message's context.
pub struct Aes;

impl ByteLayer for Aes {
    fn id(&self) -> Layer {
        Layer::Aes
    }

    fn decode<'a>(
        &self,
        payload: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let keys = required_keys(context)?;
        let (ciphertext, resolved) = keys.split(&payload, Layer::Aes, BLOCK_BYTES)?;
        let plaintext = decrypt(ciphertext, resolved.key, checked_iv(&resolved)?)?;

        trace.push(Layer::Aes, &plaintext);
        keys.show_public(&resolved, trace);
        Ok(plaintext.into())
    }

    fn encode(&self, plaintext: &[u8], _: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        required_keys(context)?.join(plaintext, Layer::Aes, BLOCK_BYTES, |resolved| {
            encrypt(plaintext, resolved.key, checked_iv(&resolved)?)
        })
    }

    fn can_reuse(&self, _: &[u8], context: &MessageContext) -> bool {
        context.keys.is_some_and(|keys| !keys.key.is_embedded())
    }
}

fn required_keys<'a>(context: &MessageContext<'a>) -> Result<CipherKeys<'a>, DecodeError> {
    context.keys.ok_or_else(|| error("the message has no key"))
}

/// Returns the IV as one block, or `None` for ECB.
fn checked_iv<'a>(resolved: &ResolvedKeys<'a>) -> Result<Option<&'a Iv>, DecodeError> {
    let Some(iv) = resolved.iv else { return Ok(None) };
    match iv.try_into() {
        Ok(iv) => Ok(Some(iv)),
        Err(_) => Err(error(format!("an IV has {BLOCK_BYTES} bytes, and this one has {}", iv.len()))),
    }
}

/// Runs `$job` with `$mode` as the cipher that the key's length and the IV select.
macro_rules! with_cipher {
    ($way:ident, $key:expr, $iv:expr, [$($length:literal => $cipher:ty),*], |$mode:ident| $job:expr) => {
        match ($key.len(), $iv) {
            $(
                ($length, Some(iv)) => cbc::$way::<$cipher>::new_from_slices($key, iv).ok().map(|$mode| $job),
                ($length, None) => ecb::$way::<$cipher>::new_from_slice($key).ok().map(|$mode| $job),
            )*
            _ => None,
        }
        .ok_or_else(|| error(format!("a key has 16, 24 or 32 bytes, and this one has {}", $key.len())))
    };
}

/// Pads and encrypts `plaintext`: in CBC mode with an IV, and in ECB mode without one.
pub fn encrypt(plaintext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    with_cipher!(Encryptor, key, iv, [16 => aes::Aes128Enc, 24 => aes::Aes192Enc, 32 => aes::Aes256Enc], |mode| {
        mode.encrypt_padded_vec::<Pkcs7>(plaintext)
    })
}

/// Decrypts `ciphertext` and removes its padding.
///
/// A wrong IV spoils only the first block and passes the padding check, so judge the result by parsing it.
pub fn decrypt(ciphertext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    let mut plaintext = decrypt_padded(ciphertext, key, iv)?;
    plaintext.truncate(unpad(&plaintext)?.len());
    Ok(plaintext)
}

/// Decrypts `ciphertext`, and neither checks nor removes its padding.
pub fn decrypt_padded(ciphertext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    let decrypted = with_cipher!(Decryptor, key, iv, [16 => aes::Aes128Dec, 24 => aes::Aes192Dec, 32 => aes::Aes256Dec], |mode| {
        mode.decrypt_padded_vec::<NoPadding>(ciphertext)
    })?;
    match decrypted {
        Ok(padded) if !padded.is_empty() => Ok(padded),
        _ => Err(error(format!("{} bytes of ciphertext are not whole blocks of {BLOCK_BYTES}", ciphertext.len()))),
    }
}

/// Checks the PKCS7 padding, and returns the bytes before it.
pub fn unpad(padded: &[u8]) -> Result<&[u8], DecodeError> {
    let count = padded.last().map_or(0, |&count| usize::from(count));
    if (1..=BLOCK_BYTES).contains(&count) && count <= padded.len() {
        let (plaintext, padding) = padded.split_at(padded.len() - count);
        if padding.iter().all(|&byte| usize::from(byte) == count) {
            return Ok(plaintext);
        }
    }
    Err(error("the padding is wrong, so the key is wrong or the bytes are damaged"))
}

fn error(why: impl ToString) -> DecodeError {
    DecodeError::new(Layer::Aes, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_fips_197() {
        let key: Vec<u8> = (0..32).collect();
        let plaintext: Vec<u8> = (0..16).map(|n| n * 0x11).collect();
        let ciphertext = encrypt(&plaintext, &key, None).unwrap();
        assert_eq!(hex::encode(&ciphertext[..16]), "8ea2b7ca516745bfeafc49904b496089");
        assert_eq!(decrypt(&ciphertext, &key, None).unwrap(), plaintext);
        assert!(decrypt(&ciphertext[1..], &key, None).is_err() && decrypt(&ciphertext, &key[1..], None).is_err());
    }
}
