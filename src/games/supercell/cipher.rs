//! Decrypts and encrypts one connection's frames, following its RC4 or NaCl handshake from the first message on.

use bytes::Bytes;
use serde_json::Value;

use super::{
    fields::Fields,
    frame::{CLIENT_HELLO, FrameHeader, HEADER_BYTES, LOGIN, LOGIN_FAILED, LOGIN_OK, SERVER_HELLO, SET_ENCRYPTION},
    key_names::SERVER_SECRET,
    nacl::{ANSWER_PREFIX_BYTES, Handshake, LOGIN_PREFIX_BYTES, SecretKey, SessionCipher},
    rc4,
};
use crate::{
    decode::{DecodeError, PlainFrame, Rc4Keystream, StreamCipher},
    model::{Dir, Json, Layer},
};

/// The stream cipher of one Supercell connection.
#[derive(Clone)]
pub(super) struct FrameCipher {
    state: ConnectionCipher,
    server_secret: Option<SecretKey>,
}

impl FrameCipher {
    pub(super) fn new(server_secret: Option<SecretKey>) -> Self {
        Self { state: ConnectionCipher::Unknown, server_secret }
    }
}

impl StreamCipher for FrameCipher {
    fn decrypt(&mut self, dir: Dir, frame: &Bytes) -> Result<PlainFrame, DecodeError> {
        let (header, payload) = split_frame(frame)?;
        let plaintext = self.state.decrypt(dir, header.id, payload, self.server_secret.as_ref())?;
        Ok(PlainFrame { bytes: header.encode_frame(&plaintext.bytes).into(), cipher: plaintext.cipher })
    }

    fn encrypt(&mut self, dir: Dir, plain: &Bytes) -> Result<Bytes, DecodeError> {
        let (header, payload) = split_frame(plain)?;
        Ok(header.encode_frame(&self.state.encrypt(dir, header.id, payload)?).into())
    }

    fn skip(&mut self, dir: Dir, frame_len: usize) {
        match &mut self.state {
            ConnectionCipher::Rc4(state) => state.keystreams[dir].skip(frame_len.saturating_sub(HEADER_BYTES)),
            ConnectionCipher::Nacl(cipher) => cipher.advance_nonce(dir),
            _ => {}
        }
    }

    fn fork(&self) -> Box<dyn StreamCipher> {
        Box::new(self.clone())
    }
}

fn split_frame(frame: &[u8]) -> Result<(FrameHeader, &[u8]), DecodeError> {
    FrameHeader::split(frame).ok_or_else(|| DecodeError::new(Layer::Frame, "it ends inside its header"))
}

/// The error of a frame of the NaCl login, whose plain form lacks the keys and nonces that it carries.
pub(super) fn unsealable_login() -> DecodeError {
    DecodeError::new(Layer::Nacl, "a login cannot be sealed again, because its keys and nonces are not kept")
}

/// The state of a connection's encryption.
#[derive(Clone)]
enum ConnectionCipher {
    /// No message has come yet. A `Login` first means RC4, and a `ClientHello` means NaCl.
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

#[derive(Clone)]
struct Rc4State {
    /// One keystream for each direction.
    keystreams: [Rc4Keystream; 2],
    /// The `seed` of the client's `Login`, if that had the known layout.
    seed: Option<i32>,
}

/// A decrypted payload, without any handshake prefix.
struct Plaintext {
    bytes: Vec<u8>,
    /// The cipher that it was sent under, or `None` if it was not encrypted.
    cipher: Option<Layer>,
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
    /// Decrypts the connection's next payload.
    fn decrypt(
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
                let login = rc4::keystream(rc4::FIRST_NONCE).apply(payload);
                self.encrypt(dir, id, &login)?;
                Ok(Plaintext::decrypted(Layer::Rc4, login))
            }
            (Self::Rc4(state), ..) => {
                let plain = state.keystreams[dir].apply(payload);
                self.restart_if_told(dir, id, &plain);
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
            (Self::Unknown, ..) => Err(missed_start()),
        }
    }

    /// Encrypts the connection's next payload.
    fn encrypt(&mut self, dir: Dir, id: u16, plain: &[u8]) -> Result<Vec<u8>, DecodeError> {
        match (&mut *self, dir, id) {
            (Self::Unknown, Dir::Up, CLIENT_HELLO) => {
                *self = Self::Greeting;
                Ok(plain.to_vec())
            }
            (Self::Unknown, Dir::Up, LOGIN) => {
                let mut keystreams = Dir::BOTH.map(|_| rc4::keystream(rc4::FIRST_NONCE));
                let encrypted = keystreams[dir].apply(plain);
                *self = Self::Rc4(Box::new(Rc4State { keystreams, seed: parse_seed(plain) }));
                Ok(encrypted)
            }
            (Self::Rc4(state), ..) => {
                let encrypted = state.keystreams[dir].apply(plain);
                self.restart_if_told(dir, id, plain);
                Ok(encrypted)
            }
            (Self::Greeting, Dir::Down, SERVER_HELLO | LOGIN_FAILED) | (Self::Unknown, Dir::Down, SERVER_HELLO) => {
                Ok(plain.to_vec())
            }
            (Self::Greeting | Self::LoggingIn(_), ..) => Err(unsealable_login()),
            (Self::Nacl(cipher), ..) => {
                cipher.encrypt(dir, plain).ok_or_else(|| DecodeError::new(Layer::Nacl, "it cannot be sealed"))
            }
            (Self::Failed(error), ..) => Err(error.clone()),
            (Self::Unknown, ..) if plain.is_empty() || is_unencrypted_refusal(id, plain) => Ok(plain.to_vec()),
            (Self::Unknown, ..) => Err(missed_start()),
        }
    }

    /// Restarts the RC4 keystreams if this plaintext is the server's `SetEncryption`.
    fn restart_if_told(&mut self, dir: Dir, id: u16, plain: &[u8]) {
        if let (Self::Rc4(state), Dir::Down, SET_ENCRYPTION) = (&mut *self, dir, id)
            && state.restart(plain).is_none()
        {
            let why = "SetEncryption and the Login before it did not give the new nonce";
            *self = Self::Failed(DecodeError::new(Layer::Rc4, why));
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
        self.keystreams = Dir::BOTH.map(|_| rc4::keystream(&nonce));
        Some(())
    }
}

fn missed_start() -> DecodeError {
    DecodeError::new(Layer::Frame, "the connection's ClientHello or Login, which its keys start from, was missed")
}

fn parse_seed(login: &[u8]) -> Option<i32> {
    Fields::parse(LOGIN, login)?.get("seed")?.as_i64()?.try_into().ok()
}

/// Whether a payload is a `LoginFailed` that starts with a small code, where ciphertext would have four random bytes.
fn is_unencrypted_refusal(id: u16, payload: &[u8]) -> bool {
    id == LOGIN_FAILED && payload.starts_with(&[0; 3])
}
