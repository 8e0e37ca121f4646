//! The traits by which a game has the proxy change its traffic.

use bytes::Bytes;
use serde_json::Value;

use crate::model::{Authority, Dir, HttpHead, Record};

/// Finds where a game's API sends its client to another server, such as a battle node, so that the proxy can follow.
///
/// The first three methods run in the relay, to decide which responses to hold. They must be quick.
pub trait NodeFollower: Send + Sync {
    /// Whether `request` is worth passing to [`Self::may_redirect`]. The relay calls this for every request.
    fn resembles_api_call(&self, request: &HttpHead) -> bool;

    /// Whether the response to `request` may name a server, and so must be held until it is whole. The relay asks with
    /// an empty payload first, and keeps the request's payload only to ask again after a `false`.
    fn may_redirect(&self, request: &HttpHead, payload: &[u8]) -> bool;

    /// Whether the still encoded payload of such a response may name a server.
    fn may_name_server(&self, payload: &[u8]) -> bool;

    /// The response's body with each server replaced by what `swap` returns for it, or `None` if none was replaced.
    fn redirect(&self, response: &Record, swap: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<Value>;
}

/// Starts a [`StreamTransform`] for each TCP connection. A game registers one only if the user's keys ask for it.
pub trait StreamTransformFactory: Send + Sync {
    fn for_connection(&self) -> Box<dyn StreamTransform>;
}

/// Changes one TCP connection's bytes in flight, for a client and a server that could not talk otherwise.
pub trait StreamTransform: Send {
    /// Returns the bytes to forward in place of `bytes`. They are empty while the transform waits for more input.
    fn transform(&mut self, dir: Dir, bytes: Bytes) -> Bytes;

    /// Returns the bytes that are still buffered, once that direction has ended.
    fn finish(&mut self, dir: Dir) -> Bytes;

    /// Returns a note on what was changed, or could not be, since the last call.
    fn take_note(&mut self) -> Option<String>;
}
