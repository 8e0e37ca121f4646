//! AES with PKCS7 padding, for the games whose code uses it directly.

use super::block_cipher::{BlockAlgorithm, BlockCipher, Padding};
use crate::decode::DecodeError;

pub const BLOCK_BYTES: usize = 16;

pub type Iv = [u8; BLOCK_BYTES];

/// The AES layer. It gets its key and IV from the message's context.
pub const AES: BlockCipher = BlockCipher::new(BlockAlgorithm::Aes);

/// Pads and encrypts `plaintext`: in CBC mode with an IV, and in ECB mode without one.
pub fn encrypt(plaintext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    AES.encrypt(plaintext, key, iv.map(Iv::as_slice))
}

/// Decrypts `ciphertext` and removes its padding.
///
/// A wrong IV spoils only the first block and passes the padding check, so judge the result by parsing it.
pub fn decrypt(ciphertext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    AES.decrypt(ciphertext, key, iv.map(Iv::as_slice))
}

/// Decrypts `ciphertext`, and neither checks nor removes its padding.
pub fn decrypt_padded(ciphertext: &[u8], key: &[u8], iv: Option<&Iv>) -> Result<Vec<u8>, DecodeError> {
    BlockCipher { padding: Padding::None, ..AES }.decrypt(ciphertext, key, iv.map(Iv::as_slice))
}

/// Checks the PKCS7 padding, and returns the bytes before it.
pub fn unpad(padded: &[u8]) -> Result<&[u8], DecodeError> {
    AES.unpad(padded)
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
