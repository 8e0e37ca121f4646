//! The NaCl era: `Login` and its answer travel in a box between the two key pairs, and agree on a secret box.

use blake2::{Blake2b, Digest, digest::consts::U24};
use crypto_box::{PublicKey, SalsaBox, SecretKey, aead::Aead};
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};

use crate::model::Dir;

type Nonce = [u8; 24];

/// The session key that `ServerHello` gave, and the client's nonce.
pub(super) const LOGIN_PREFIX: usize = 48;

/// The server's nonce, and the key for all that follows.
pub(super) const ANSWER_PREFIX: usize = 56;

/// One client's `Login` to one server, as either of them sees it.
pub(super) struct Handshake {
    shared: SalsaBox,
    /// The client's public key, then the server's.
    public_keys: Vec<u8>,
    client_nonce: Nonce,
}

impl Handshake {
    /// As the server. Gives what was in the box, prefix and all.
    pub(super) fn open_login(payload: &[u8], server: &SecretKey) -> Option<(Self, Vec<u8>)> {
        let (client, sealed) = payload.split_first_chunk::<32>()?;
        let shared = SalsaBox::new(&PublicKey::from(*client), server);
        let public_keys = [*client, server.public_key().to_bytes()].concat();
        let login = shared.decrypt(&digest(&[], &public_keys).into(), sealed).ok()?;
        Some((Self { shared, public_keys, client_nonce: client_nonce(&login)? }, login))
    }

    /// As a client with a fresh key pair. Gives the payload.
    pub(super) fn seal_login(login: &[u8], server: &PublicKey) -> Option<(Self, Vec<u8>)> {
        let secret = SecretKey::from(rand::random::<[u8; 32]>());
        let (shared, client) = (SalsaBox::new(server, &secret), secret.public_key().to_bytes());
        let public_keys = [client, server.to_bytes()].concat();
        let sealed = shared.encrypt(&digest(&[], &public_keys).into(), login).ok()?;
        Some((Self { shared, public_keys, client_nonce: client_nonce(login)? }, [&client, &sealed[..]].concat()))
    }

    /// A `LoginOk` or `LoginFailed`, prefix and all.
    pub(super) fn open_answer(&self, payload: &[u8]) -> Option<Vec<u8>> {
        self.shared.decrypt(&self.answer_nonce().into(), payload).ok()
    }

    pub(super) fn seal_answer(&self, answer: &[u8]) -> Option<Vec<u8>> {
        self.shared.encrypt(&self.answer_nonce().into(), answer).ok()
    }

    /// What an opened answer agrees on.
    pub(super) fn channel(&self, answer: &[u8]) -> Option<Channel> {
        let (server_nonce, rest) = answer.split_first_chunk()?;
        let secret = XSalsa20Poly1305::new(&(*rest.first_chunk::<32>()?).into());
        Some(Channel { secret, nonces: [self.client_nonce, *server_nonce] })
    }

    fn answer_nonce(&self) -> Nonce {
        digest(&self.client_nonce, &self.public_keys)
    }
}

pub(super) struct Channel {
    secret: XSalsa20Poly1305,
    nonces: [Nonce; 2],
}

impl Channel {
    /// Each message moves its direction's nonce on, whether or not it opens.
    pub(super) fn open(&mut self, dir: Dir, payload: &[u8]) -> Option<Vec<u8>> {
        let mut carry = 2;
        for byte in &mut self.nonces[dir] {
            let (sum, overflowed) = byte.overflowing_add(carry);
            (*byte, carry) = (sum, overflowed.into());
        }
        self.secret.decrypt(&self.nonces[dir].into(), payload).ok()
    }
}

fn client_nonce(login: &[u8]) -> Option<Nonce> {
    login.get(..LOGIN_PREFIX)?.last_chunk().copied()
}

/// The size is a parameter of BLAKE2b, so a longer digest cut short would differ.
fn digest(nonce: &[u8], public_keys: &[u8]) -> Nonce {
    Blake2b::<U24>::new().chain_update(nonce).chain_update(public_keys).finalize().into()
}
