//! AES with PKCS7 padding, in CBC mode or (without an IV) ECB.

use aes::cipher::{
    BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit,
    block_padding::{NoPadding, Pkcs7},
};

use crate::{decode::DecodeError, model::Layer};

pub const BLOCK_BYTES: usize = 16;

pub type Iv = [u8; BLOCK_BYTES];

/// Runs `$job` with `$mode` as the cipher that the key's length and the IV ask for.
macro_rules! with_cipher {
    ($way:ident, $key:expr, $iv:expr, [$($length:literal => $cipher:ty),*], |$mode:ident| $job:expr) => {
        match ($key.len(), $iv) {
            $(
                ($length, Some(iv)) => cbc::$way::<$cipher>::new_from_slices($key, iv).ok().map(|$mode| $job),
                ($length, None) => ecb::$way::<$cipher>::new_from_slice($key).ok().map(|$mode| $job),
            )*
            _ => None,
        }
        .ok_or_else(|| fault(format!("a key has 16, 24 or 32 bytes, and this one has {}", $key.len())))
    };
}

pub fn encrypt(plain: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    with_cipher!(Encryptor, key, iv, [16 => aes::Aes128Enc, 24 => aes::Aes192Enc, 32 => aes::Aes256Enc], |mode| {
        mode.encrypt_padded_vec::<Pkcs7>(plain)
    })
}

/// A wrong IV spoils only the first block and passes the padding check, so judge the result by parsing it.
pub fn decrypt(cipher: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    let mut plain = decrypt_padded(cipher, key, iv)?;
    plain.truncate(unpad(&plain)?.len());
    Ok(plain)
}

/// Leaves the padding on.
pub fn decrypt_padded(cipher: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    let plain = with_cipher!(Decryptor, key, iv, [16 => aes::Aes128Dec, 24 => aes::Aes192Dec, 32 => aes::Aes256Dec], |mode| {
        mode.decrypt_padded_vec::<NoPadding>(cipher)
    })?;
    plain
        .ok()
        .filter(|plain| !plain.is_empty())
        .ok_or_else(|| fault(format!("{} bytes of ciphertext are not whole blocks of {BLOCK_BYTES}", cipher.len())))
}

pub fn unpad(padded: &[u8]) -> Result<&[u8], DecodeError> {
    let count = padded.last().map_or(0, |&count| usize::from(count));
    match padded.split_at_checked(padded.len().wrapping_sub(count)) {
        Some((plain, padding))
            if (1..=BLOCK_BYTES).contains(&count) && padding.iter().all(|&byte| usize::from(byte) == count) =>
        {
            Ok(plain)
        }
        _ => Err(fault("the padding is wrong, so the key is wrong or the bytes are damaged")),
    }
}

fn fault(why: impl ToString) -> DecodeError {
    DecodeError::new(Layer::Aes, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_fips_197() {
        let (key, plain): (Vec<u8>, Vec<u8>) = ((0..32).collect(), (0..16).map(|n| n * 0x11).collect());
        let cipher = encrypt(&plain, &key, None).unwrap();
        assert_eq!(hex::encode(&cipher[..16]), "8ea2b7ca516745bfeafc49904b496089");
        assert_eq!(decrypt(&cipher, &key, None).unwrap(), plain);
        assert!(decrypt(&cipher[1..], &key, None).is_err() && decrypt(&cipher, &key[1..], None).is_err());
    }
}
