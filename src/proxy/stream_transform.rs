//! A game's [`StreamTransform`] on one connection. It stands on the server's side of the tap, so that the recording
//! is what the client sent and heard, and opens with the keys that the client knows.

use bytes::Bytes;

use super::{connection::Connection, recorder_queue::RecorderInput};
use crate::{
    model::Dir,
    proxy::{StreamTransform, StreamTransformFactory},
};

pub(super) struct Between<'a> {
    game: Box<dyn StreamTransform>,
    connection: &'a Connection,
    host: String,
}

impl<'a> Between<'a> {
    /// `None` unless the user's keys ask for one.
    pub(super) fn new(connection: &'a Connection, host: &str) -> Option<Self> {
        let game = connection.state.games.extensions::<dyn StreamTransformFactory>().next()?.for_connection();
        Some(Self { game, connection, host: host.into() })
    }

    pub(super) fn pass(&mut self, dir: Dir, bytes: Bytes) -> Bytes {
        let passed = self.game.transform(dir, bytes);
        if let Some(note) = self.game.take_note() {
            self.connection
                .state
                .queue
                .push([RecorderInput::Record(self.connection.remark(&self.host, "relay", note).into())]);
        }
        passed
    }

    /// Changes what is ready for the server.
    pub(super) fn pass_up(&mut self, ready: &mut Vec<Bytes>, has_ended: bool) {
        ready.iter_mut().for_each(|bytes| *bytes = self.pass(Dir::Up, std::mem::take(bytes)));
        ready.extend(has_ended.then(|| self.finish(Dir::Up)).filter(|rest| !rest.is_empty()));
    }

    pub(super) fn finish(&mut self, dir: Dir) -> Bytes {
        self.game.finish(dir)
    }
}
