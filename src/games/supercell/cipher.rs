//! One connection's ciphers, from its first message on.

use serde_json::Value;

use super::{
    SERVER_SECRET,
    fields::Fields,
    frame::*,
    nacl::{ANSWER_PREFIX_BYTES, Handshake, LOGIN_PREFIX_BYTES, SecretKey, SessionCipher},
    rc4::{self, Keystream},
};
use crate::{
    decode::DecodeError,
    model::{Dir, Json, Layer},
};

#[derive(Default)]
pub(super) enum ConnectionCipher {
    /// The first message tells the era.
    #[default]
    Unknown,
    Rc4(Box<Rc4State>),
    /// NaCl before its `Login`, when all is clear.
    Greeting,
    LoggingIn(Handshake),
    Nacl(SessionCipher),
    /// Nothing more can be read, for this reason.
    Locked(DecodeError),
}

pub(super) struct Rc4State {
    streams: [Keystream; 2],
    /// From the `Login`, if its layout was the known one.
    seed: Option<i32>,
}

/// A payload without its handshake prefix, and the cipher that it was under.
pub(super) type Opened = (Vec<u8>, Option<Layer>);

impl ConnectionCipher {
    pub(super) fn decrypt(
        &mut self,
        dir: Dir,
        id: u16,
        payload: &[u8],
        secret: Option<&SecretKey>,
    ) -> Result<Opened, DecodeError> {
        let clear = || Ok((payload.to_vec(), None));
        let nacl = |why: &str| DecodeError::new(Layer::Nacl, why);
        match (&mut *self, dir, id) {
            (Self::Unknown, Dir::Up, CLIENT_HELLO) => {
                *self = Self::Greeting;
                clear()
            }
            (Self::Unknown, Dir::Up, LOGIN) => {
                let mut streams = Dir::BOTH.map(|_| Keystream::new(rc4::FIRST_NONCE));
                let login = streams[dir].apply(payload);
                *self = Self::Rc4(Box::new(Rc4State { streams, seed: seed(&login) }));
                Ok((login, Some(Layer::Rc4)))
            }
            (Self::Rc4(link), ..) => {
                let plain = link.streams[dir].apply(payload);
                if (dir, id) == (Dir::Down, SET_ENCRYPTION) && link.restart(&plain).is_none() {
                    let why = "SetEncryption and the Login before it did not give the new nonce";
                    *self = Self::Locked(DecodeError::new(Layer::Rc4, why));
                }
                Ok((plain, Some(Layer::Rc4)))
            }
            (Self::Greeting, Dir::Up, LOGIN) => match secret.map(|secret| Handshake::open_login(payload, secret)) {
                Some(Some((handshake, mut login))) => {
                    *self = Self::LoggingIn(handshake);
                    Ok((login.split_off(LOGIN_PREFIX_BYTES), Some(Layer::Nacl)))
                }
                Some(None) => self.lock(nacl(&format!("the client did not seal its Login for this {SERVER_SECRET}"))),
                None => self.lock(nacl(&format!("it needs the server's secret key: give --key {SERVER_SECRET}=HEX"))),
            },
            (Self::Greeting, ..) | (Self::Unknown, Dir::Down, SERVER_HELLO) => clear(),
            (Self::LoggingIn(handshake), Dir::Down, LOGIN_OK | LOGIN_FAILED) => {
                match handshake.open_answer(payload).and_then(|answer| Some((handshake.channel(&answer)?, answer))) {
                    Some((channel, mut answer)) => {
                        *self = Self::Nacl(channel);
                        Ok((answer.split_off(ANSWER_PREFIX_BYTES), Some(Layer::Nacl)))
                    }
                    None if is_clear_refusal(id, payload) => clear(),
                    None => {
                        self.lock(nacl("the server did not seal its answer to Login with that Login's keys and nonce"))
                    }
                }
            }
            (Self::Nacl(channel), ..) => match channel.open(dir, payload) {
                Some(plain) => Ok((plain, Some(Layer::Nacl))),
                None => Err(nacl("it does not open: its sender's key or nonce is off, or the bytes are damaged")),
            },
            _ if payload.is_empty() || is_clear_refusal(id, payload) => clear(),
            (Self::LoggingIn(_), ..) => Err(nacl("it came before LoginOk, which gives the key")),
            (Self::Locked(fault), ..) => Err(fault.clone()),
            (Self::Unknown, ..) => Err(DecodeError::new(
                Layer::Frame,
                "the connection's ClientHello or Login, which its keys start from, was missed",
            )),
        }
    }

    /// Keeps in step over a payload that is not at hand.
    pub(super) fn skip(&mut self, dir: Dir, length: usize) {
        match self {
            Self::Rc4(link) => link.streams[dir].skip(length),
            Self::Nacl(channel) => drop(channel.open(dir, &[])),
            _ => {}
        }
    }

    fn lock(&mut self, fault: DecodeError) -> Result<Opened, DecodeError> {
        *self = Self::Locked(fault.clone());
        Err(fault)
    }
}

impl Rc4State {
    fn restart(&mut self, set_encryption: &[u8]) -> Option<()> {
        let fields = Fields::read(SET_ENCRYPTION, set_encryption)?;
        let random = Json::untag_binary(fields.get("server_random")?)?;
        let nonce = rc4::scramble(&random, self.seed?, fields.get("method").and_then(Value::as_i64));
        self.streams = Dir::BOTH.map(|_| Keystream::new(&nonce));
        Some(())
    }
}

fn seed(login: &[u8]) -> Option<i32> {
    Fields::read(LOGIN, login)?.get("seed")?.as_i64()?.try_into().ok()
}

/// A small code, where ciphertext would have four random bytes.
fn is_clear_refusal(id: u16, payload: &[u8]) -> bool {
    id == LOGIN_FAILED && payload.starts_with(&[0; 3])
}
