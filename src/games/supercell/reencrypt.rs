//! Joins a client that trusts the operator's key to a server that has another.
//!
//! Only `Login` and its answer are sealed for a key pair. The nonces and the key inside them go through as they
//! are, so every later byte is the same on both legs.

use bytes::Bytes;

use super::{
    SERVER_SECRET, UPSTREAM_PUBLIC,
    frame::*,
    nacl::{Handshake, PublicKey, SecretKey},
};
use crate::{
    decode::{FrameChunk, FrameSplitter},
    model::Dir,
    proxy::StreamTransform,
};

/// Far more than a `Login` or its answer takes, even with a fingerprint.
const MAX_BUFFERED_BYTES: usize = 4 << 20;

pub(super) struct LoginReencryptor {
    secret: SecretKey,
    upstream: PublicKey,
    stage: HandshakeState,
    frames: FrameSplitter,
    held: [Vec<u8>; 2],
    note: Option<String>,
}

enum HandshakeState {
    Start,
    Greeted,
    LoggingIn { client: Handshake, server: Handshake },
    Done,
}

impl LoginReencryptor {
    pub(super) fn new(secret: SecretKey, upstream: PublicKey) -> Self {
        Self {
            secret,
            upstream,
            stage: HandshakeState::Start,
            frames: FrameSplitter::default(),
            held: Default::default(),
            note: None,
        }
    }

    /// What goes in place of a whole frame, if anything else does.
    fn replace(&mut self, dir: Dir, frame: &[u8]) -> Option<Vec<u8>> {
        let (header, payload) = FrameHeader::split(frame)?;
        let (stage, resealed, note) = match (std::mem::replace(&mut self.stage, HandshakeState::Done), dir, header.id) {
            (HandshakeState::Start, Dir::Up, CLIENT_HELLO) => (HandshakeState::Greeted, None, None),
            (HandshakeState::Start, ..) => return None,
            (HandshakeState::Greeted, Dir::Up, LOGIN) => match self.login(payload) {
                Some((stage, payload)) => {
                    (stage, Some(payload), Some(format!("Login was sealed again for {UPSTREAM_PUBLIC}")))
                }
                None => (
                    HandshakeState::Done,
                    None,
                    Some(format!("Login went on as it was: it is not sealed for {SERVER_SECRET}")),
                ),
            },
            (HandshakeState::LoggingIn { client, server }, Dir::Down, LOGIN_OK | LOGIN_FAILED) => {
                let resealed = server.open_answer(payload).and_then(|answer| client.seal_answer(&answer));
                let note = match resealed {
                    Some(_) => "the answer to Login was sealed again for the client, and is recorded so".into(),
                    None => format!("the answer to Login went on as it was: it is not sealed by {UPSTREAM_PUBLIC}"),
                };
                (HandshakeState::Done, resealed, Some(note))
            }
            (stage, ..) => (stage, None, None),
        };
        self.stage = stage;
        self.note = note.or(self.note.take());
        resealed.map(|payload| header.encode_frame(&payload))
    }

    fn login(&self, payload: &[u8]) -> Option<(HandshakeState, Vec<u8>)> {
        let (client, login) = Handshake::open_login(payload, &self.secret)?;
        let (server, payload) = Handshake::seal_login(&login, &self.upstream)?;
        Some((HandshakeState::LoggingIn { client, server }, payload))
    }
}

impl StreamTransform for LoginReencryptor {
    fn transform(&mut self, dir: Dir, mut bytes: Bytes) -> Bytes {
        let mut out = Vec::new();
        while !bytes.is_empty() && !matches!(self.stage, HandshakeState::Done) {
            let piece = self.frames.next_chunk(dir, &mut bytes, &[BY_GREETING]);
            let (FrameChunk::Whole(part) | FrameChunk::Part(part) | FrameChunk::Last(part)) = &piece;
            self.held[dir].extend_from_slice(part);
            if self.frames.is_disabled() || self.held[dir].len() > MAX_BUFFERED_BYTES {
                self.stage = HandshakeState::Done;
            } else if !matches!(piece, FrameChunk::Part(_)) {
                let frame = std::mem::take(&mut self.held[dir]);
                out.extend(self.replace(dir, &frame).unwrap_or(frame));
            }
        }
        if matches!(self.stage, HandshakeState::Done) {
            out.append(&mut self.held[dir]);
        }
        if out.is_empty() { bytes } else { [&out, &bytes[..]].concat().into() }
    }

    fn finish(&mut self, dir: Dir) -> Bytes {
        std::mem::take(&mut self.held[dir]).into()
    }

    fn take_note(&mut self) -> Option<String> {
        self.note.take()
    }
}
