//! Ciphers whose state runs on from one TCP frame to the next, and how a changed stream is encrypted again.
//!
//! Such a frame cannot be encrypted alone. So all editing is done on its *plain frame*, which is the frame with the
//! cipher removed. Whoever then sends or writes a stream of plain frames (the relay, an export, `serve` or `verify`)
//! encrypts them in order, with a [`StreamCipher`] that has seen just what the stream's receiver has.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::error::DecodeError;
use crate::model::{Dir, Layer};

/// The cipher of one connection, in both directions, as one of its ends sees it.
///
/// Encrypting a plain frame must change the state exactly as decrypting the result does. That includes taking up a seed
/// or a key that the frame holds.
pub trait StreamCipher: Send {
    /// Decrypts the next frame in that direction.
    fn decrypt(&mut self, dir: Dir, frame: &Bytes) -> Result<PlainFrame, DecodeError>;

    /// Encrypts a plain frame as the next one in that direction.
    fn encrypt(&mut self, dir: Dir, plain: &Bytes) -> Result<Bytes, DecodeError>;

    /// Moves past a frame of that length whose bytes are not at hand.
    fn skip(&mut self, dir: Dir, frame_len: usize);

    /// Returns a cipher in the same state, which goes on independently.
    fn fork(&self) -> Box<dyn StreamCipher>;
}

/// A TCP frame, header included, without its stream cipher.
#[derive(Clone)]
pub struct PlainFrame {
    pub bytes: Bytes,
    /// The cipher that it was sent under, or `None` if it was not encrypted.
    pub cipher: Option<Layer>,
}

impl PlainFrame {
    pub fn unencrypted(frame: &Bytes) -> Self {
        Self { bytes: frame.clone(), cipher: None }
    }
}

/// The ciphers of a connection through the proxy. The recorder decrypts with them, and the relay encrypts.
///
/// The client and the server share one cipher state until the proxy holds a frame. From then on each has its own, since
/// they may see different frames. Clones share their state.
#[derive(Clone)]
pub struct ConnectionCiphers(Arc<Mutex<Peers>>);

struct Peers {
    /// The client's cipher, which is the server's too while `server` is `None`.
    client: Box<dyn StreamCipher>,
    server: Option<Box<dyn StreamCipher>>,
    /// Whether some frame was edited, dropped or moved, so that later ones cannot go on as they came.
    has_diverged: bool,
}

impl Peers {
    /// Returns the cipher of the peer that sends in that direction.
    fn sender(&mut self, dir: Dir) -> &mut dyn StreamCipher {
        match (&mut self.server, dir) {
            (Some(server), Dir::Down) => &mut **server,
            _ => &mut *self.client,
        }
    }

    /// Returns the cipher of the peer that receives in that direction, or `None` if it is the sender's too.
    fn separate_receiver(&mut self, dir: Dir) -> Option<&mut dyn StreamCipher> {
        if self.server.is_some() { Some(self.sender(dir.opposite())) } else { None }
    }
}

impl ConnectionCiphers {
    pub(super) fn new(cipher: Box<dyn StreamCipher>) -> Self {
        Self(Arc::new(Mutex::new(Peers { client: cipher, server: None, has_diverged: false })))
    }

    /// Decrypts a frame that goes on to its receiver as it came.
    pub(super) fn decrypt_passing(&self, dir: Dir, frame: &Bytes) -> Result<PlainFrame, DecodeError> {
        let mut peers = self.0.lock();
        if let Some(receiver) = peers.separate_receiver(dir) {
            let _ = receiver.decrypt(dir, frame);
        }
        peers.sender(dir).decrypt(dir, frame)
    }

    /// Decrypts a frame that the proxy holds. Unless the frame is dropped, [`Self::deliver`] must follow.
    pub(super) fn decrypt_held(&self, dir: Dir, frame: &Bytes) -> Result<PlainFrame, DecodeError> {
        let mut peers = self.0.lock();
        if peers.server.is_none() {
            peers.server = Some(peers.client.fork());
        }
        peers.sender(dir).decrypt(dir, frame)
    }

    /// Moves past a frame that goes on as it came, and whose bytes are not at hand.
    pub(super) fn skip(&self, dir: Dir, frame_len: usize) {
        let mut peers = self.0.lock();
        if let Some(receiver) = peers.separate_receiver(dir) {
            receiver.skip(dir, frame_len);
        }
        peers.sender(dir).skip(dir, frame_len);
    }

    /// Notes that a frame is edited, dropped or moved. Every frame from now on is encrypted anew.
    pub fn diverge(&self) {
        self.0.lock().has_diverged = true;
    }

    pub(super) fn has_diverged(&self) -> bool {
        self.0.lock().has_diverged
    }

    /// Returns the bytes to send for a held frame that came as `wire`, and is now the plain frame `plain`. Frames must
    /// come here in the order in which they are sent. After an error, `wire` must be sent.
    pub fn deliver(&self, dir: Dir, wire: &Bytes, plain: Option<&Bytes>) -> Result<Bytes, DecodeError> {
        let mut peers = self.0.lock();
        let has_diverged = peers.has_diverged;
        let receiver = peers.sender(dir.opposite());
        let encrypted = match plain {
            _ if !has_diverged => None,
            Some(plain) => Some(receiver.encrypt(dir, plain)),
            None => Some(Err(DecodeError::new(Layer::Frame, "it was not decrypted"))),
        };
        if !matches!(encrypted, Some(Ok(_))) {
            let _ = receiver.decrypt(dir, wire);
        }
        encrypted.unwrap_or_else(|| Ok(wire.clone()))
    }
}
