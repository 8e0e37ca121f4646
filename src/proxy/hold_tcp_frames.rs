//! Follows the frames of a game's TCP connection through a tap, and collects those that must be held.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    decode::{FrameFormat, FrameSplitter, Games},
    model::{Dir, limits},
};

/// Knows where one connection's frames start, since a breakpoint may be set at any time. Its arrays are indexed by
/// [`Dir`].
pub(super) struct FrameCollector {
    formats: Vec<Arc<FrameFormat>>,
    host: String,
    splitter: FrameSplitter,
    is_within_frame: [bool; 2],
    /// What has arrived of a frame that is held.
    held: [Option<Vec<u8>>; 2],
    /// Whether a frame under a stream cipher has been held. All later ones must be too, to be encrypted anew.
    holds_all: bool,
}

/// What to do with the next bytes of a connection.
pub(super) enum FramePiece {
    /// Send these bytes on unchanged.
    Pass(Bytes),
    /// Send on unchanged this start of a frame that is too large to hold.
    TooLarge(Bytes),
    /// This whole frame needs a verdict.
    Held(Bytes),
    /// The bytes were added to a held frame, of which more is to come.
    Incomplete,
}

impl FrameCollector {
    pub(super) fn new(games: &Games, host: &str) -> Self {
        Self {
            formats: games.frame_formats(),
            host: host.into(),
            splitter: FrameSplitter::default(),
            is_within_frame: [false; 2],
            held: Default::default(),
            holds_all: false,
        }
    }

    /// Whether the next bytes in that direction must be held even if no rule or breakpoint could match them.
    pub(super) fn must_hold(&self, dir: Dir) -> bool {
        self.holds_all || self.held[dir].is_some()
    }

    /// Whether the connection is known to have no frames, so that nothing can be held.
    pub(super) fn has_no_frames(&self) -> bool {
        self.splitter.is_disabled()
    }

    /// Follows bytes that are sent on as they came.
    pub(super) fn follow(&mut self, dir: Dir, mut bytes: Bytes) {
        while !bytes.is_empty() {
            self.split(dir, &mut bytes);
        }
    }

    /// Takes bytes from `input` up to the end of a frame. A frame that starts in them is held.
    pub(super) fn collect(&mut self, dir: Dir, input: &mut Bytes) -> FramePiece {
        if !self.is_within_frame[dir] {
            self.held[dir] = Some(Vec::new());
        }
        let bytes = self.split(dir, input);
        let Some(mut frame) = self.held[dir].take() else { return FramePiece::Pass(bytes) };
        frame.extend_from_slice(&bytes);

        if self.has_no_frames() {
            FramePiece::Pass(frame.into())
        } else if frame.len() > limits::MAX_MESSAGE_BYTES {
            FramePiece::TooLarge(frame.into())
        } else if self.is_within_frame[dir] {
            self.held[dir] = Some(frame);
            FramePiece::Incomplete
        } else {
            self.holds_all = self.splitter.format().is_some_and(|format| format.has_stream_cipher);
            FramePiece::Held(frame.into())
        }
    }

    /// Stops holding a frame that will not be completed, and returns what came of it.
    pub(super) fn release(&mut self, dir: Dir) -> Option<Bytes> {
        self.held[dir].take().map(Bytes::from)
    }

    fn split(&mut self, dir: Dir, input: &mut Bytes) -> Bytes {
        self.splitter.detect(&self.host, dir, input, &self.formats);
        let chunk = self.splitter.next_chunk(dir, input);
        self.is_within_frame[dir] = !chunk.ends_frame();
        chunk.bytes().clone()
    }
}
