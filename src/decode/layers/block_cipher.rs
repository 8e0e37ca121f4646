//! The block cipher layers: AES, 3DES, DES and Blowfish, in CBC mode or (without an IV) ECB.

use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit,
    block_padding::NoPadding,
};

use super::{Buffer, ByteLayer, LayerTrace, MessageContext};
use crate::{decode::DecodeError, model::Layer};

/// A block cipher layer. It gets its key and IV from the message's context.
#[derive(Clone, Copy)]
pub struct BlockCipher {
    pub algorithm: BlockAlgorithm,
    pub padding: Padding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockAlgorithm {
    Aes,
    /// Three DES keys, or two of which the first is used twice.
    TripleDes,
    Des,
    Blowfish,
}

/// How a plaintext is filled up to whole blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    Pkcs7,
    /// Zero bytes. Decoding removes them all, so the plaintext must not end in one of its own.
    Zero,
    /// The plaintext must be whole blocks.
    None,
}

impl BlockAlgorithm {
    /// The length of a block, and so of an IV, in bytes.
    pub fn block_len(self) -> usize {
        if self == Self::Aes { 16 } else { 8 }
    }

    /// Checks a key's length in bytes. The error continues a sentence that starts with the key's name.
    pub fn check_key_len(self, length: usize) -> Result<(), String> {
        let (is_valid, valid_lengths) = match self {
            Self::Aes => (matches!(length, 16 | 24 | 32), "16, 24 or 32"),
            Self::TripleDes => (matches!(length, 16 | 24), "16 or 24"),
            Self::Des => (length == 8, "8"),
            Self::Blowfish => (matches!(length, 4..=56), "4 to 56"),
        };
        if is_valid { Ok(()) } else { Err(format!("must have {valid_lengths} bytes, and has {length}")) }
    }
}

impl BlockCipher {
    /// Returns the layer of that algorithm with PKCS7 padding, which is the usual one.
    pub const fn new(algorithm: BlockAlgorithm) -> Self {
        Self { algorithm, padding: Padding::Pkcs7 }
    }

    /// Pads and encrypts `plaintext`: in CBC mode with an IV, and in ECB mode without one.
    pub fn encrypt(self, plaintext: &[u8], key: &[u8], iv: Option<&[u8]>) -> Result<Vec<u8>, DecodeError> {
        self.check_lengths(key, iv)?;
        let mut blocks = self.pad(plaintext)?;
        let encrypt = match (self.algorithm, key.len()) {
            (BlockAlgorithm::Aes, 16) => encrypt_blocks::<aes::Aes128Enc>,
            (BlockAlgorithm::Aes, 24) => encrypt_blocks::<aes::Aes192Enc>,
            (BlockAlgorithm::Aes, _) => encrypt_blocks::<aes::Aes256Enc>,
            (BlockAlgorithm::TripleDes, 16) => encrypt_blocks::<des::TdesEde2>,
            (BlockAlgorithm::TripleDes, _) => encrypt_blocks::<des::TdesEde3>,
            (BlockAlgorithm::Des, _) => encrypt_blocks::<des::Des>,
            (BlockAlgorithm::Blowfish, _) => encrypt_blocks::<blowfish::Blowfish>,
        };
        encrypt(&mut blocks, key, iv).ok_or_else(|| self.error("the cipher refuses the key"))?;
        Ok(blocks)
    }

    /// Decrypts `ciphertext` and removes its padding.
    pub fn decrypt(self, ciphertext: &[u8], key: &[u8], iv: Option<&[u8]>) -> Result<Vec<u8>, DecodeError> {
        self.check_lengths(key, iv)?;
        let block_len = self.algorithm.block_len();
        let lacks_padding = ciphertext.is_empty() && self.padding != Padding::Zero;
        if lacks_padding || !ciphertext.len().is_multiple_of(block_len) {
            let length = ciphertext.len();
            return Err(self.error(format!("{length} bytes of ciphertext are not whole blocks of {block_len}")));
        }
        let decrypt = match (self.algorithm, key.len()) {
            (BlockAlgorithm::Aes, 16) => decrypt_blocks::<aes::Aes128Dec>,
            (BlockAlgorithm::Aes, 24) => decrypt_blocks::<aes::Aes192Dec>,
            (BlockAlgorithm::Aes, _) => decrypt_blocks::<aes::Aes256Dec>,
            (BlockAlgorithm::TripleDes, 16) => decrypt_blocks::<des::TdesEde2>,
            (BlockAlgorithm::TripleDes, _) => decrypt_blocks::<des::TdesEde3>,
            (BlockAlgorithm::Des, _) => decrypt_blocks::<des::Des>,
            (BlockAlgorithm::Blowfish, _) => decrypt_blocks::<blowfish::Blowfish>,
        };
        let mut blocks = ciphertext.to_vec();
        decrypt(&mut blocks, key, iv).ok_or_else(|| self.error("the cipher refuses the key"))?;
        blocks.truncate(self.unpad(&blocks)?.len());
        Ok(blocks)
    }

    /// Checks the padding, and returns the bytes before it.
    pub fn unpad(self, padded: &[u8]) -> Result<&[u8], DecodeError> {
        let count = match self.padding {
            Padding::None => 0,
            Padding::Zero => padded.iter().rev().take_while(|&&byte| byte == 0).count(),
            Padding::Pkcs7 => {
                let count = padded.last().map_or(0, |&count| usize::from(count));
                let is_valid = (1..=self.algorithm.block_len().min(padded.len())).contains(&count)
                    && padded[padded.len() - count..].iter().all(|&byte| usize::from(byte) == count);
                if !is_valid {
                    return Err(self.error("the padding is wrong, so the key is wrong or the bytes are damaged"));
                }
                count
            }
        };
        Ok(&padded[..padded.len() - count])
    }

    fn pad(self, plaintext: &[u8]) -> Result<Vec<u8>, DecodeError> {
        let length = plaintext.len();
        let block_len = self.algorithm.block_len();
        let missing = block_len - length % block_len;
        let padding = match self.padding {
            Padding::Pkcs7 => vec![missing as u8; missing],
            _ if missing == block_len => Vec::new(),
            Padding::Zero => vec![0; missing],
            Padding::None => {
                return Err(self.error(format!("{length} bytes are not whole blocks of {block_len}, and need padding")));
            }
        };
        Ok([plaintext, &padding].concat())
    }

    fn check_lengths(self, key: &[u8], iv: Option<&[u8]>) -> Result<(), DecodeError> {
        self.algorithm.check_key_len(key.len()).map_err(|why| self.error(format!("the key {why}")))?;
        let block_len = self.algorithm.block_len();
        match iv.filter(|iv| iv.len() != block_len) {
            Some(iv) => Err(self.error(format!("an IV has {block_len} bytes, and this one has {}", iv.len()))),
            None => Ok(()),
        }
    }

    fn error(self, why: impl ToString) -> DecodeError {
        DecodeError::new(self.id(), why)
    }
}

impl ByteLayer for BlockCipher {
    fn id(&self) -> Layer {
        match self.algorithm {
            BlockAlgorithm::Aes => Layer::Aes,
            BlockAlgorithm::TripleDes => Layer::TripleDes,
            BlockAlgorithm::Des => Layer::Des,
            BlockAlgorithm::Blowfish => Layer::Blowfish,
        }
    }

    fn decode<'a>(
        &self,
        payload: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let keys = context.keys.ok_or_else(|| self.error("the message has no key"))?;
        let (ciphertext, resolved) = keys.split(&payload, self.id(), self.algorithm.block_len())?;
        let plaintext = self.decrypt(ciphertext, resolved.key, resolved.iv)?;

        trace.push(self.id(), &plaintext);
        keys.show_public(&resolved, trace);
        Ok(plaintext.into())
    }

    fn encode(&self, plaintext: &[u8], _: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let keys = context.keys.ok_or_else(|| self.error("the message has no key"))?;
        keys.join(plaintext, self.id(), self.algorithm.block_len(), |resolved| {
            self.encrypt(plaintext, resolved.key, resolved.iv)
        })
    }

    fn can_reuse(&self, _: &[u8], context: &MessageContext) -> bool {
        context.keys.is_some_and(|keys| !keys.key.is_embedded())
    }
}

/// Encrypts whole blocks in place. Returns `None` if a length does not suit the cipher.
fn encrypt_blocks<C: BlockCipherEncrypt + KeyInit>(blocks: &mut [u8], key: &[u8], iv: Option<&[u8]>) -> Option<()> {
    let length = blocks.len();
    match iv {
        Some(iv) => cbc::Encryptor::<C>::new_from_slices(key, iv).ok()?.encrypt_padded::<NoPadding>(blocks, length),
        None => ecb::Encryptor::<C>::new_from_slice(key).ok()?.encrypt_padded::<NoPadding>(blocks, length),
    }
    .ok()?;
    Some(())
}

/// Decrypts whole blocks in place. Returns `None` if a length does not suit the cipher.
fn decrypt_blocks<C: BlockCipherDecrypt + KeyInit>(blocks: &mut [u8], key: &[u8], iv: Option<&[u8]>) -> Option<()> {
    match iv {
        Some(iv) => cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded::<NoPadding>(blocks),
        None => ecb::Decryptor::<C>::new_from_slice(key).ok()?.decrypt_padded::<NoPadding>(blocks),
    }
    .ok()?;
    Some(())
}
