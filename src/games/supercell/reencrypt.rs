//! Re-encrypts the NaCl login, so that a client which trusts the user's key can talk to a server that has another.
//!
//! Only `Login` and its answer are encrypted for a key pair. The nonces and the key inside them pass through unchanged,
//! so every later byte is the same on the client's connection and on the upstream one.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    frame::{self, CLIENT_HELLO, FrameHeader, LOGIN, LOGIN_FAILED, LOGIN_OK},
    key_names::{SERVER_SECRET, UPSTREAM_PUBLIC},
    nacl::{Handshake, PublicKey, SecretKey},
};
use crate::{
    decode::{FrameFormat, FrameSplitter},
    model::Dir,
    proxy::{StreamTransform, StreamTransformFactory},
};

/// The most of one frame that is buffered. It is far more than a `Login` or its answer takes, even with a fingerprint.
const MAX_BUFFERED_BYTES: usize = 4 << 20;

/// The keys with which the proxy decrypts a client's `Login` and encrypts it for the upstream server.
#[derive(Clone, Copy)]
pub(super) struct RelayKeys {
    pub(super) server_secret: SecretKey,
    pub(super) upstream_public: PublicKey,
}

impl StreamTransformFactory for RelayKeys {
    fn for_connection(&self) -> Box<dyn StreamTransform> {
        Box::new(LoginReencryptor {
            keys: *self,
            state: HandshakeState::Start,
            formats: [frame::by_greeting()],
            splitter: FrameSplitter::default(),
            partial_frames: Default::default(),
            note: None,
        })
    }
}

struct LoginReencryptor {
    keys: RelayKeys,
    state: HandshakeState,
    formats: [Arc<FrameFormat>; 1],
    splitter: FrameSplitter,
    /// What has arrived of each direction's current frame.
    partial_frames: [Vec<u8>; 2],
    /// What was done to the latest login frame, for the capture to record.
    note: Option<String>,
}

enum HandshakeState {
    Start,
    /// The client has sent `ClientHello`.
    Greeted,
    /// The `Login` has been forwarded. These are the handshakes with the client and with the upstream server.
    LoggingIn {
        client: Handshake,
        upstream: Handshake,
    },
    /// All further bytes pass through.
    Done,
}

impl LoginReencryptor {
    /// Advances the handshake by one whole frame. Returns the frame to send in its place, or `None` to send it as it is.
    fn reencrypt_frame(&mut self, dir: Dir, frame: &[u8]) -> Option<Vec<u8>> {
        let (header, payload) = FrameHeader::split(frame)?;
        let mut new_payload = None;
        match (&self.state, dir, header.id) {
            (HandshakeState::Start, Dir::Up, CLIENT_HELLO) => self.state = HandshakeState::Greeted,
            (HandshakeState::Start, ..) => self.state = HandshakeState::Done,
            (HandshakeState::Greeted, Dir::Up, LOGIN) => new_payload = self.reencrypt_login(payload),
            (HandshakeState::LoggingIn { client, upstream }, Dir::Down, LOGIN_OK | LOGIN_FAILED) => {
                new_payload = upstream.decrypt_answer(payload).and_then(|answer| client.encrypt_answer(&answer));
                self.note = Some(match new_payload {
                    Some(_) => "the answer to Login was sealed again for the client, and is recorded so".into(),
                    None => format!("the answer to Login went on as it was: it is not sealed by {UPSTREAM_PUBLIC}"),
                });
                self.state = HandshakeState::Done;
            }
            _ => {}
        }
        new_payload.map(|payload| header.encode_frame(&payload))
    }

    /// Returns the `Login` payload for the upstream server, or `None` if the client encrypted it for another key.
    fn reencrypt_login(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        if let Some((client, login)) = Handshake::decrypt_login(payload, &self.keys.server_secret)
            && let Some((upstream, new_payload)) = Handshake::encrypt_login(&login, &self.keys.upstream_public)
        {
            self.state = HandshakeState::LoggingIn { client, upstream };
            self.note = Some(format!("Login was sealed again for {UPSTREAM_PUBLIC}"));
            return Some(new_payload);
        }
        self.state = HandshakeState::Done;
        self.note = Some(format!("Login went on as it was: it is not sealed for {SERVER_SECRET}"));
        None
    }

    fn is_done(&self) -> bool {
        matches!(self.state, HandshakeState::Done)
    }
}

impl StreamTransform for LoginReencryptor {
    fn transform(&mut self, dir: Dir, mut bytes: Bytes) -> Bytes {
        let mut output = Vec::new();
        while !bytes.is_empty() && !self.is_done() {
            self.splitter.detect("", dir, &bytes, &self.formats);
            let chunk = self.splitter.next_chunk(dir, &mut bytes);
            self.partial_frames[dir].extend_from_slice(chunk.bytes());
            if self.splitter.is_disabled() || self.partial_frames[dir].len() > MAX_BUFFERED_BYTES {
                self.state = HandshakeState::Done;
            } else if chunk.ends_frame() {
                let frame = std::mem::take(&mut self.partial_frames[dir]);
                output.extend(self.reencrypt_frame(dir, &frame).unwrap_or(frame));
            }
        }

        if self.is_done() {
            output.append(&mut self.partial_frames[dir]);
        }
        if output.is_empty() {
            return bytes;
        }
        output.extend_from_slice(&bytes);
        output.into()
    }

    fn finish(&mut self, dir: Dir) -> Bytes {
        std::mem::take(&mut self.partial_frames[dir]).into()
    }

    fn take_note(&mut self) -> Option<String> {
        self.note.take()
    }
}
