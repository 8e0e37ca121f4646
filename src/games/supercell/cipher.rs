//! Decrypts one connection's payloads, following its RC4 or NaCl handshake from the first message on.

use serde_json::Value;

use super::{
    fields::Fields,
    frame::{CLIENT_HELLO, LOGIN, LOGIN_FAILED, LOGIN_OK, SERVER_HELLO, SET_ENCRYPTION},
    key_names::SERVER_SECRET,
    nacl::{ANSWER_PREFIX_BYTES, Handshake, LOGIN_PREFIX_BYTES, SecretKey, SessionCipher},
    rc4::{self, Keystream},
};
use crate::{
    decode::DecodeError,
    model::{Dir, Json, Layer},
};

/// The state of a connection's encryption.
#[derive(Default)]
pub(super) enum ConnectionCipher {
    /// No message has come yet. A `Login` first means RC4, and a `ClientHello` means NaCl.
    #[default]
    Unknown,
    Rc4(Box<Rc4State>),
    /// NaCl before the client's `Login`, when nothing is encrypted.
    Greeting,
    /// NaCl between the `Login` and the server's answer.
    LoggingIn(Handshake),
    Nacl(SessionCipher),
    /// No further message can be decrypted, for this reason.
    Failed(DecodeError),
}

pub(super) struct Rc4State {
    /// One keystream for each direction.
    keystreams: [Keystream; 2],
    /// The `seed` of the client's `Login`, if that had the known layout.
    seed: Option<i32>,
}

/// A decrypted payload, without any handshake prefix.
pub(super) struct Plaintext {
    pub(super) bytes: Vec<u8>,
    /// The cipher that it was sent under, or `None` if it was not encrypted.
    pub(super) cipher: Option<Layer>,
}

impl Plaintext {
    fn unencrypted(payload: &[u8]) -> Self {
        Self { bytes: payload.to_vec(), cipher: None }
    }

    fn decrypted(cipher: Layer, bytes: Vec<u8>) -> Self {
        Self { bytes, cipher: Some(cipher) }
    }
}

impl ConnectionCipher {
    /// Decrypts the connection's next payload. Every payload must come here or to [`Self::skip`], in order.
    pub(super) fn decrypt(
        &mut self,
        dir: Dir,
        id: u16,
        payload: &[u8],
        server_secret: Option<&SecretKey>,
    ) -> Result<Plaintext, DecodeError> {
        match (&mut *self, dir, id) {
            (Self::Unknown, Dir::Up, CLIENT_HELLO) => {
                *self = Self::Greeting;
                Ok(Plaintext::unencrypted(payload))
            }
            (Self::Unknown, Dir::Up, LOGIN) => {
                let mut keystreams = Dir::BOTH.map(|_| Keystream::new(rc4::FIRST_NONCE));
                let login = keystreams[dir].apply(payload);
                *self = Self::Rc4(Box::new(Rc4State { keystreams, seed: parse_seed(&login) }));
                Ok(Plaintext::decrypted(Layer::Rc4, login))
            }
            (Self::Rc4(state), ..) => {
                let plain = state.keystreams[dir].apply(payload);
                if dir == Dir::Down && id == SET_ENCRYPTION && state.restart(&plain).is_none() {
                    let why = "SetEncryption and the Login before it did not give the new nonce";
                    *self = Self::Failed(DecodeError::new(Layer::Rc4, why));
                }
                Ok(Plaintext::decrypted(Layer::Rc4, plain))
            }
            (Self::Greeting, Dir::Up, LOGIN) => self.decrypt_nacl_login(payload, server_secret),
            (Self::Greeting, ..) | (Self::Unknown, Dir::Down, SERVER_HELLO) => Ok(Plaintext::unencrypted(payload)),
            (Self::LoggingIn(handshake), Dir::Down, LOGIN_OK | LOGIN_FAILED) => {
                if let Some(mut answer) = handshake.decrypt_answer(payload)
                    && let Some(cipher) = handshake.session_cipher(&answer)
                {
                    *self = Self::Nacl(cipher);
                    return Ok(Plaintext::decrypted(Layer::Nacl, answer.split_off(ANSWER_PREFIX_BYTES)));
                }
                if is_unencrypted_refusal(id, payload) {
                    return Ok(Plaintext::unencrypted(payload));
                }
                Err(self.fail_nacl("the server did not seal its answer to Login with that Login's keys and nonce"))
            }
            (Self::Nacl(cipher), ..) => {
                let why = "it does not open: its sender's key or nonce is off, or the bytes are damaged";
                let plain = cipher.decrypt(dir, payload).ok_or_else(|| DecodeError::new(Layer::Nacl, why))?;
                Ok(Plaintext::decrypted(Layer::Nacl, plain))
            }
            _ if payload.is_empty() || is_unencrypted_refusal(id, payload) => Ok(Plaintext::unencrypted(payload)),
            (Self::LoggingIn(_), ..) => {
                Err(DecodeError::new(Layer::Nacl, "it came before LoginOk, which gives the key"))
            }
            (Self::Failed(error), ..) => Err(error.clone()),
            (Self::Unknown, ..) => {
                let why = "the connection's ClientHello or Login, which its keys start from, was missed";
                Err(DecodeError::new(Layer::Frame, why))
            }
        }
    }

    /// Advances the cipher past a payload whose bytes are not available.
    pub(super) fn skip(&mut self, dir: Dir, length: usize) {
        match self {
            Self::Rc4(state) => state.keystreams[dir].skip(length),
            Self::Nacl(cipher) => cipher.advance_nonce(dir),
            _ => {}
        }
    }

    fn decrypt_nacl_login(
        &mut self,
        payload: &[u8],
        server_secret: Option<&SecretKey>,
    ) -> Result<Plaintext, DecodeError> {
        let Some(server_secret) = server_secret else {
            return Err(self.fail_nacl(&format!("it needs the server's secret key: give --key {SERVER_SECRET}=HEX")));
        };
        let Some((handshake, mut login)) = Handshake::decrypt_login(payload, server_secret) else {
            return Err(self.fail_nacl(&format!("the client did not seal its Login for this {SERVER_SECRET}")));
        };
        *self = Self::LoggingIn(handshake);
        Ok(Plaintext::decrypted(Layer::Nacl, login.split_off(LOGIN_PREFIX_BYTES)))
    }

    /// Gives up on the connection, and returns the error that its later messages get too.
    fn fail_nacl(&mut self, why: &str) -> DecodeError {
        let error = DecodeError::new(Layer::Nacl, why);
        *self = Self::Failed(error.clone());
        error
    }
}

impl Rc4State {
    /// Restarts both keystreams with the nonce that a `SetEncryption` gives. Returns `None` if it cannot be computed.
    fn restart(&mut self, set_encryption: &[u8]) -> Option<()> {
        let fields = Fields::parse(SET_ENCRYPTION, set_encryption)?;
        let server_random = Json::untag_binary(fields.get("server_random")?)?;
        let method = fields.get("method").and_then(Value::as_i64);
        let nonce = rc4::derive_nonce(&server_random, self.seed?, method);
        self.keystreams = Dir::BOTH.map(|_| Keystream::new(&nonce));
        Some(())
    }
}

fn parse_seed(login: &[u8]) -> Option<i32> {
    Fields::parse(LOGIN, login)?.get("seed")?.as_i64()?.try_into().ok()
}

/// Whether a payload is a `LoginFailed` that starts with a small code, where ciphertext would have four random bytes.
fn is_unencrypted_refusal(id: u16, payload: &[u8]) -> bool {
    id == LOGIN_FAILED && payload.starts_with(&[0; 3])
}
