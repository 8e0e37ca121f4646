//! The AEAD suites of TLS 1.2 and 1.3: from a secret to one direction's key, and from a record to its content.

use aws_lc_rs::{
    aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf, tls_prf,
};

use super::key_log::Random;
use crate::model::Dir;

pub(super) const HEADER: usize = 5;

const TAG: usize = 16;

/// The part of a nonce that AES-GCM sends with each record of TLS 1.2.
const SENT_NONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suite {
    Aes128,
    Aes256,
    ChaCha20,
}

impl Suite {
    pub(super) const ALL: [Self; 3] = [Self::Aes128, Self::Aes256, Self::ChaCha20];

    /// By its registered number. The key exchange does not matter, given the secret that it led to.
    pub(super) fn of(number: u16) -> Option<Self> {
        match number {
            0x1301 | 0xd001 => Some(Self::Aes128),
            0x1302 | 0xd002 => Some(Self::Aes256),
            0x1303 | 0xcca8..=0xccae => Some(Self::ChaCha20),
            // These come in pairs.
            0x009c..=0x00ad => Some([Self::Aes128, Self::Aes256][usize::from(number % 2)]),
            0xc02b..=0xc032 => Some([Self::Aes256, Self::Aes128][usize::from(number % 2)]),
            _ => None,
        }
    }

    fn aead(self) -> &'static aead::Algorithm {
        match self {
            Self::Aes128 => &aead::AES_128_GCM,
            Self::Aes256 => &aead::AES_256_GCM,
            Self::ChaCha20 => &aead::CHACHA20_POLY1305,
        }
    }

    /// TLS 1.3's HKDF-Expand-Label.
    fn expand(self, secret: &[u8], label: &str, length: usize) -> Option<Vec<u8>> {
        struct Length(usize);
        impl hkdf::KeyType for Length {
            fn len(&self) -> usize {
                self.0
            }
        }
        let hash = if self == Self::Aes256 { hkdf::HKDF_SHA384 } else { hkdf::HKDF_SHA256 };
        let info = [&[0, length as u8, 6 + label.len() as u8][..], b"tls13 ", label.as_bytes(), &[0]];
        let mut output = vec![0; length];
        hkdf::Prk::new_less_safe(hash, secret).expand(&info, Length(length)).ok()?.fill(&mut output).ok()?;
        Some(output)
    }
}

pub(super) struct Key {
    suite: Suite,
    key: LessSafeKey,
    iv: Vec<u8>,
    records: u64,
    /// In TLS 1.3, what the next key comes from.
    secret: Option<Vec<u8>>,
}

impl Key {
    pub(super) fn of_tls_1_3(suite: Suite, secret: &[u8]) -> Option<Self> {
        let key = suite.expand(secret, "key", suite.aead().key_len())?;
        Some(Self { secret: Some(secret.into()), ..Self::new(suite, &key, &suite.expand(secret, "iv", NONCE_LEN)?)? })
    }

    pub(super) fn of_tls_1_2(suite: Suite, master: &[u8], randoms: &[Random; 2], dir: Dir) -> Option<Self> {
        let hash = if suite == Suite::Aes256 { &tls_prf::P_SHA384 } else { &tls_prf::P_SHA256 };
        let (key, iv) = (suite.aead().key_len(), NONCE_LEN - if suite == Suite::ChaCha20 { 0 } else { SENT_NONCE });
        let master = tls_prf::Secret::new(hash, master).ok()?;
        let block = master
            .derive_with_seed_concatination(b"key expansion", &randoms[Dir::Down], &randoms[Dir::Up], 2 * (key + iv))
            .ok()?;
        let (keys, ivs) = block.as_ref().split_at(2 * key);
        Self::new(suite, keys.chunks(key).nth(dir as usize)?, ivs.chunks(iv).nth(dir as usize)?)
    }

    fn new(suite: Suite, key: &[u8], iv: &[u8]) -> Option<Self> {
        let key = LessSafeKey::new(UnboundKey::new(suite.aead(), key).ok()?);
        Some(Self { suite, key, iv: iv.into(), records: 0, secret: None })
    }

    /// The key that follows a KeyUpdate.
    pub(super) fn updated(&self) -> Option<Self> {
        let secret = self.secret.as_ref()?;
        Self::of_tls_1_3(self.suite, &self.suite.expand(secret, "traffic upd", secret.len())?)
    }

    /// The type and content of the next record, if this is its key.
    pub(super) fn open(&mut self, record: &[u8]) -> Option<(u8, Vec<u8>)> {
        let (header, body) = record.split_at(HEADER);
        let (sent, sealed) = body.split_at_checked(NONCE_LEN - self.iv.len())?;
        let mut nonce: [u8; NONCE_LEN] = [&self.iv, sent].concat().try_into().ok()?;
        let number = self.records.to_be_bytes();
        if sent.is_empty() {
            nonce[NONCE_LEN - number.len()..].iter_mut().zip(number).for_each(|(byte, count)| *byte ^= count);
        }
        let length = sealed.len().checked_sub(TAG)?;
        let aad = match self.secret {
            Some(_) => header.to_vec(),
            None => [&number, &header[..3], &(length as u16).to_be_bytes()].concat(),
        };
        let mut content = sealed.to_vec();
        self.key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(aad), &mut content).ok()?;
        self.records += 1;
        content.truncate(length);
        if self.secret.is_none() {
            return Some((header[0], content));
        }
        content.truncate(content.iter().rposition(|&byte| byte != 0)? + 1);
        Some((content.pop()?, content))
    }
}
