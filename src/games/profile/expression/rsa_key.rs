//! The RSA key of the user's own server, which decrypts what clients send it and signs what it answers.

use rand::{SeedableRng, rngs::StdRng};
use rsa::{
    Oaep, Pkcs1v15Encrypt, Pkcs1v15Sign, PrivateKey, PublicKey,
    pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey},
    pkcs8::{DecodePrivateKey, DecodePublicKey},
    traits::PublicKeyParts,
};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::decode::layers::from_base64;

/// The size of the longest key. The time that one operation takes grows with the cube of that size.
const MAX_KEY_BITS: usize = 4096;

pub(in crate::games::profile) struct RsaKey {
    public: PublicKey,
    /// `None` if only the public key was given, which can only check signatures.
    private: Option<PrivateKey>,
}

/// How a plaintext is padded for encryption.
#[derive(Clone, Copy, Debug)]
pub(in crate::games::profile) enum RsaPadding {
    Pkcs1,
    OaepSha1,
    OaepSha256,
}

/// The hash of a PKCS #1 v1.5 signature.
#[derive(Clone, Copy)]
pub(super) enum RsaHash {
    Sha1,
    Sha256,
}

impl RsaHash {
    fn scheme_and_digest(self, data: &[u8]) -> (Pkcs1v15Sign, Vec<u8>) {
        match self {
            Self::Sha1 => (Pkcs1v15Sign::new::<Sha1>(), Sha1::digest(data).to_vec()),
            Self::Sha256 => (Pkcs1v15Sign::new::<Sha256>(), Sha256::digest(data).to_vec()),
        }
    }
}

impl RsaKey {
    /// Parses a private or a public key, as PEM or DER, in the form of PKCS #1 or of PKCS #8.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let key = Self::parse_any_size(bytes)?;
        if key.public.size() * 8 > MAX_KEY_BITS {
            return Err(format!("an RSA key may have at most {MAX_KEY_BITS} bits"));
        }
        Ok(key)
    }

    fn parse_any_size(bytes: &[u8]) -> Result<Self, String> {
        let der = pem_content(bytes).unwrap_or_else(|| bytes.to_vec());
        if let Some(private) = PrivateKey::from_pkcs8_der(&der).ok().or_else(|| PrivateKey::from_pkcs1_der(&der).ok()) {
            return Ok(Self { public: private.to_public_key(), private: Some(private) });
        }
        match PublicKey::from_public_key_der(&der).ok().or_else(|| PublicKey::from_pkcs1_der(&der).ok()) {
            Some(public) => Ok(Self { public, private: None }),
            None => Err("the key is no RSA key in PEM or DER, or it has a password".into()),
        }
    }

    pub(super) fn decrypt(&self, padding: RsaPadding, ciphertext: &[u8]) -> Result<Vec<u8>, String> {
        let private = self.private()?;
        let random = &mut rand::rng();
        let plaintext = match padding {
            RsaPadding::Pkcs1 => private.decrypt_blinded(random, Pkcs1v15Encrypt, ciphertext),
            RsaPadding::OaepSha1 => private.decrypt_blinded(random, Oaep::<Sha1>::new(), ciphertext),
            RsaPadding::OaepSha256 => private.decrypt_blinded(random, Oaep::<Sha256>::new(), ciphertext),
        };
        plaintext.map_err(|_| "it does not decrypt with this RSA key and padding".into())
    }

    /// Encrypts a stand-in for a secret. The padding follows from the stand-in, so that exports are repeatable.
    pub(super) fn encrypt_stand_in(&self, padding: RsaPadding, plaintext: &[u8]) -> Option<Vec<u8>> {
        let random = &mut StdRng::from_seed(Sha256::digest(plaintext).into());
        let ciphertext = match padding {
            RsaPadding::Pkcs1 => self.public.encrypt(random, Pkcs1v15Encrypt, plaintext),
            RsaPadding::OaepSha1 => self.public.encrypt(random, Oaep::<Sha1>::new(), plaintext),
            RsaPadding::OaepSha256 => self.public.encrypt(random, Oaep::<Sha256>::new(), plaintext),
        };
        ciphertext.ok()
    }

    pub(super) fn sign(&self, hash: RsaHash, data: &[u8]) -> Result<Vec<u8>, String> {
        let (scheme, digest) = hash.scheme_and_digest(data);
        let signature = self.private()?.sign_with_rng(&mut rand::rng(), scheme, &digest);
        signature.map_err(|_| "the RSA key is too short for this hash".into())
    }

    pub(super) fn verifies(&self, hash: RsaHash, data: &[u8], signature: &[u8]) -> bool {
        let (scheme, digest) = hash.scheme_and_digest(data);
        self.public.verify(scheme, &digest, signature).is_ok()
    }

    fn private(&self) -> Result<&PrivateKey, String> {
        self.private.as_ref().ok_or_else(|| "this takes the private RSA key, and only the public one is given".into())
    }
}

/// Returns the DER within PEM text. Unlike the crate's own reader, it takes the indented lines of a TOML string.
fn pem_content(bytes: &[u8]) -> Option<Vec<u8>> {
    let base64 = str::from_utf8(bytes).ok()?.split("-----").nth(2)?;
    from_base64(base64.as_bytes()).ok()
}
