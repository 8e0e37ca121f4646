//! Supercell's NaCl handshake. `Login` and its answer are encrypted with `crypto_box` between the client's and the
//! server's key pairs. They agree on a `crypto_secretbox` key for all later messages.

use blake2::{Blake2b, Digest, digest::consts::U24};
use dryoc::{
    classic::{
        crypto_box::{crypto_box_beforenm, crypto_box_keypair},
        crypto_core::crypto_scalarmult_base,
        crypto_secretbox::{crypto_secretbox_easy, crypto_secretbox_open_easy},
    },
    constants::CRYPTO_SECRETBOX_MACBYTES,
};

use crate::model::Dir;

pub(super) type PublicKey = [u8; 32];
pub(super) type SecretKey = [u8; 32];
type SharedKey = [u8; 32];
type Nonce = [u8; 24];

/// The length of what precedes a decrypted `Login`: the session key from `ServerHello`, and the client's nonce.
pub(super) const LOGIN_PREFIX_BYTES: usize = 48;

/// The length of what precedes the decrypted answer to a `Login`: the server's nonce, and the key for later messages.
pub(super) const ANSWER_PREFIX_BYTES: usize = 56;

/// The keys of one client's `Login` to one server, as either of them sees them.
#[derive(Clone)]
pub(super) struct Handshake {
    shared: SharedKey,
    /// The client's public key, then the server's.
    public_keys: Vec<u8>,
    client_nonce: Nonce,
}

impl Handshake {
    /// Decrypts a `Login` as the server would. Also returns the plaintext, with its prefix.
    pub(super) fn decrypt_login(payload: &[u8], server_secret: &SecretKey) -> Option<(Self, Vec<u8>)> {
        let (client_public, sealed) = payload.split_first_chunk::<32>()?;
        let mut server_public = PublicKey::default();
        crypto_scalarmult_base(&mut server_public, server_secret);
        let shared = crypto_box_beforenm(client_public, server_secret).ok()?;
        let public_keys = [*client_public, server_public].concat();
        let login = decrypt(sealed, &derive_nonce(&[], &public_keys), &shared)?;
        Some((Self { shared, public_keys, client_nonce: client_nonce(&login)? }, login))
    }

    /// Encrypts a `Login` as a client with a new key pair would. Also returns the payload to send.
    pub(super) fn encrypt_login(login: &[u8], server_public: &PublicKey) -> Option<(Self, Vec<u8>)> {
        let (client_public, client_secret) = crypto_box_keypair();
        let shared = crypto_box_beforenm(server_public, &client_secret).ok()?;
        let public_keys = [client_public, *server_public].concat();
        let sealed = encrypt(login, &derive_nonce(&[], &public_keys), &shared)?;
        let payload = [&client_public, &sealed[..]].concat();
        Some((Self { shared, public_keys, client_nonce: client_nonce(login)? }, payload))
    }

    /// Decrypts a `LoginOk` or `LoginFailed`. The plaintext has its prefix.
    pub(super) fn decrypt_answer(&self, payload: &[u8]) -> Option<Vec<u8>> {
        decrypt(payload, &self.answer_nonce(), &self.shared)
    }

    /// Encrypts a `LoginOk` or `LoginFailed`, which must have its prefix.
    pub(super) fn encrypt_answer(&self, answer: &[u8]) -> Option<Vec<u8>> {
        encrypt(answer, &self.answer_nonce(), &self.shared)
    }

    /// Returns the cipher for later messages, from the prefix of a decrypted answer.
    pub(super) fn session_cipher(&self, answer: &[u8]) -> Option<SessionCipher> {
        let (server_nonce, rest) = answer.split_first_chunk()?;
        Some(SessionCipher { key: *rest.first_chunk()?, nonces: [self.client_nonce, *server_nonce] })
    }

    fn answer_nonce(&self) -> Nonce {
        derive_nonce(&self.client_nonce, &self.public_keys)
    }
}

/// The key and the two directions' nonces for the messages after the handshake.
#[derive(Clone)]
pub(super) struct SessionCipher {
    key: SharedKey,
    nonces: [Nonce; 2],
}

impl SessionCipher {
    /// Decrypts a direction's next message. The nonce advances whether or not the message decrypts.
    pub(super) fn decrypt(&mut self, dir: Dir, payload: &[u8]) -> Option<Vec<u8>> {
        self.advance_nonce(dir);
        decrypt(payload, &self.nonces[dir], &self.key)
    }

    /// Encrypts a direction's next message.
    pub(super) fn encrypt(&mut self, dir: Dir, plain: &[u8]) -> Option<Vec<u8>> {
        self.advance_nonce(dir);
        encrypt(plain, &self.nonces[dir], &self.key)
    }

    /// Adds 2 to a direction's nonce, which is a little-endian number, as each message does.
    pub(super) fn advance_nonce(&mut self, dir: Dir) {
        let mut carry = 2;
        for byte in &mut self.nonces[dir] {
            let (sum, overflowed) = byte.overflowing_add(carry);
            *byte = sum;
            carry = overflowed.into();
        }
    }
}

fn encrypt(plain: &[u8], nonce: &Nonce, key: &SharedKey) -> Option<Vec<u8>> {
    let mut sealed = vec![0; plain.len() + CRYPTO_SECRETBOX_MACBYTES];
    crypto_secretbox_easy(&mut sealed, plain, nonce, key).ok()?;
    Some(sealed)
}

fn decrypt(sealed: &[u8], nonce: &Nonce, key: &SharedKey) -> Option<Vec<u8>> {
    let mut plain = vec![0; sealed.len().checked_sub(CRYPTO_SECRETBOX_MACBYTES)?];
    crypto_secretbox_open_easy(&mut plain, sealed, nonce, key).ok()?;
    Some(plain)
}

fn client_nonce(login: &[u8]) -> Option<Nonce> {
    login.get(..LOGIN_PREFIX_BYTES)?.last_chunk().copied()
}

/// The nonce of a handshake message. The size is a parameter of BLAKE2b, so a longer digest cut short would differ.
fn derive_nonce(client_nonce: &[u8], public_keys: &[u8]) -> Nonce {
    Blake2b::<U24>::new().chain_update(client_nonce).chain_update(public_keys).finalize().into()
}
