//! The AEAD cipher suites of TLS 1.2 and 1.3: derives one direction's key from a secret, and decrypts records with it.

use aws_lc_rs::{
    aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf, tls_prf,
};

use super::key_log::HelloRandom;
use crate::model::Dir;

pub(super) const RECORD_HEADER_BYTES: usize = 5;

const AUTHENTICATION_TAG_BYTES: usize = 16;

/// The part of the nonce that AES-GCM sends with each record in TLS 1.2.
const EXPLICIT_NONCE_BYTES: usize = 8;

/// The encryption of a cipher suite. The key exchange does not matter, given the secret that it led to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AeadSuite {
    Aes128,
    Aes256,
    ChaCha20,
}

impl AeadSuite {
    pub(super) const ALL: [Self; 3] = [Self::Aes128, Self::Aes256, Self::ChaCha20];

    /// Looks a cipher suite up by its registered number. Returns `None` for one that is unsupported.
    pub(super) fn from_number(number: u16) -> Option<Self> {
        let is_even = number.is_multiple_of(2);
        match number {
            0x1301 | 0xd001 => Some(Self::Aes128),
            0x1302 | 0xd002 => Some(Self::Aes256),
            0x1303 | 0xcca8..=0xccae => Some(Self::ChaCha20),
            // In these ranges, the two key sizes alternate.
            0x009c..=0x00ad => Some(if is_even { Self::Aes128 } else { Self::Aes256 }),
            0xc02b..=0xc032 => Some(if is_even { Self::Aes256 } else { Self::Aes128 }),
            _ => None,
        }
    }

    fn algorithm(self) -> &'static aead::Algorithm {
        match self {
            Self::Aes128 => &aead::AES_128_GCM,
            Self::Aes256 => &aead::AES_256_GCM,
            Self::ChaCha20 => &aead::CHACHA20_POLY1305,
        }
    }

    /// Computes TLS 1.3's HKDF-Expand-Label, with an empty context.
    fn expand_label(self, secret: &[u8], label: &str, length: usize) -> Option<Vec<u8>> {
        struct OutputLength(usize);

        impl hkdf::KeyType for OutputLength {
            fn len(&self) -> usize {
                self.0
            }
        }

        const LABEL_PREFIX: &[u8] = b"tls13 ";
        let hash = if self == Self::Aes256 { hkdf::HKDF_SHA384 } else { hkdf::HKDF_SHA256 };
        let lengths = [0, length as u8, (LABEL_PREFIX.len() + label.len()) as u8];
        let info = [&lengths[..], LABEL_PREFIX, label.as_bytes(), &[0]];
        let mut output = vec![0; length];
        hkdf::Prk::new_less_safe(hash, secret).expand(&info, OutputLength(length)).ok()?.fill(&mut output).ok()?;
        Some(output)
    }
}

/// The plaintext of a TLS record.
pub(super) struct RecordContent {
    pub(super) content_type: u8,
    pub(super) bytes: Vec<u8>,
}

/// The key that decrypts the records of one direction of a TLS connection, in order.
pub(super) struct RecordKey {
    suite: AeadSuite,
    key: LessSafeKey,
    iv: Vec<u8>,
    /// How many records this key has decrypted.
    sequence_number: u64,
    /// The secret from which the key after a KeyUpdate is derived. `None` in TLS 1.2.
    tls_1_3_secret: Option<Vec<u8>>,
}

impl RecordKey {
    pub(super) fn for_tls_1_3(suite: AeadSuite, secret: &[u8]) -> Option<Self> {
        let key = suite.expand_label(secret, "key", suite.algorithm().key_len())?;
        let iv = suite.expand_label(secret, "iv", NONCE_LEN)?;
        Some(Self { tls_1_3_secret: Some(secret.into()), ..Self::new(suite, &key, &iv)? })
    }

    /// Derives the key of direction `dir`. `randoms` are those of the client's hello and of the server's.
    pub(super) fn for_tls_1_2(suite: AeadSuite, master: &[u8], randoms: &[HelloRandom; 2], dir: Dir) -> Option<Self> {
        let hash = if suite == AeadSuite::Aes256 { &tls_prf::P_SHA384 } else { &tls_prf::P_SHA256 };
        let key_length = suite.algorithm().key_len();
        let iv_length = if suite == AeadSuite::ChaCha20 { NONCE_LEN } else { NONCE_LEN - EXPLICIT_NONCE_BYTES };

        // The key block is the client's key, the server's key, the client's IV and the server's IV.
        let block_length = 2 * (key_length + iv_length);
        let master = tls_prf::Secret::new(hash, master).ok()?;
        let key_block = master
            .derive_with_seed_concatination(b"key expansion", &randoms[Dir::Down], &randoms[Dir::Up], block_length)
            .ok()?;
        let (keys, ivs) = key_block.as_ref().split_at(2 * key_length);
        Self::new(suite, keys.chunks(key_length).nth(dir as usize)?, ivs.chunks(iv_length).nth(dir as usize)?)
    }

    fn new(suite: AeadSuite, key: &[u8], iv: &[u8]) -> Option<Self> {
        let key = LessSafeKey::new(UnboundKey::new(suite.algorithm(), key).ok()?);
        Some(Self { suite, key, iv: iv.into(), sequence_number: 0, tls_1_3_secret: None })
    }

    /// Returns the key that follows a KeyUpdate message, or `None` in TLS 1.2.
    pub(super) fn after_key_update(&self) -> Option<Self> {
        let secret = self.tls_1_3_secret.as_ref()?;
        Self::for_tls_1_3(self.suite, &self.suite.expand_label(secret, "traffic upd", secret.len())?)
    }

    /// Decrypts the next record, which includes its header. Returns `None` if this is not its key.
    pub(super) fn decrypt(&mut self, record: &[u8]) -> Option<RecordContent> {
        let is_tls_1_3 = self.tls_1_3_secret.is_some();
        let sequence_number = self.sequence_number.to_be_bytes();
        let (header, body) = record.split_at(RECORD_HEADER_BYTES);
        let (explicit_nonce, ciphertext) = body.split_at_checked(NONCE_LEN - self.iv.len())?;

        let mut nonce: [u8; NONCE_LEN] = [&self.iv, explicit_nonce].concat().try_into().ok()?;
        if explicit_nonce.is_empty() {
            for (byte, count) in nonce[NONCE_LEN - sequence_number.len()..].iter_mut().zip(sequence_number) {
                *byte ^= count;
            }
        }
        let plain_length = ciphertext.len().checked_sub(AUTHENTICATION_TAG_BYTES)?;
        let associated_data = if is_tls_1_3 {
            header.to_vec()
        } else {
            [&sequence_number, &header[..3], &(plain_length as u16).to_be_bytes()].concat()
        };

        let mut bytes = ciphertext.to_vec();
        self.key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(associated_data), &mut bytes).ok()?;
        self.sequence_number += 1;
        bytes.truncate(plain_length);
        if !is_tls_1_3 {
            return Some(RecordContent { content_type: header[0], bytes });
        }

        // TLS 1.3 puts the real content type after the content, and then any padding of zeros.
        let type_position = bytes.iter().rposition(|&byte| byte != 0)?;
        let content_type = bytes[type_position];
        bytes.truncate(type_position);
        Some(RecordContent { content_type, bytes })
    }
}
