//! Applies a game's [`StreamTransform`] to one connection.
//!
//! The transform sits between the tap and the server. The recording therefore has what the client sent and received,
//! and can be decrypted with the keys that the client knows.

use bytes::Bytes;

use super::{
    connection::Connection,
    game_hooks::{StreamTransform, StreamTransformFactory},
};
use crate::model::Dir;

/// One connection's [`StreamTransform`], whose notes become records of that connection.
pub(super) struct ConnectionTransform<'a> {
    transform: Box<dyn StreamTransform>,
    connection: &'a Connection,
    host: String,
}

impl<'a> ConnectionTransform<'a> {
    /// Starts a transform for a connection. Returns `None` if no game has one, which depends on the user's keys.
    pub(super) fn new(connection: &'a Connection, host: &str) -> Option<Self> {
        let factory = connection.state.games.extensions::<dyn StreamTransformFactory>().next()?;
        Some(Self { transform: factory.for_connection(), connection, host: host.into() })
    }

    /// Returns the bytes to forward in place of `bytes`, and records any note that the transform makes.
    pub(super) fn transform(&mut self, dir: Dir, bytes: Bytes) -> Bytes {
        let transformed = self.transform.transform(dir, bytes);
        if let Some(note) = self.transform.take_note() {
            self.connection.record_note(&self.host, "relay", note);
        }
        transformed
    }

    /// Returns the bytes that the transform still buffers, once that direction has ended.
    pub(super) fn finish(&mut self, dir: Dir) -> Bytes {
        self.transform.finish(dir)
    }
}
