//! Parses both directions of an HTTP/2 connection into one sequence of events for each.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{frame::Frame, frame_reader::FrameReader, streams::StreamTable};
use crate::{
    model::{Dir, StreamId},
    wire::{
        event::{Event, Http2Event},
        origin::Origin,
        parse_error::ParseError,
    },
};

/// The HTTP/2 part of a [`Conversation`](crate::wire::Conversation). Its arrays are indexed by [`Dir`].
pub struct Http2Parser {
    pub streams: StreamTable,
    origin: Origin,
    readers: [FrameReader; 2],
    /// The stream that the last [`Http2Event::Stream`] named.
    named_stream: [Option<StreamId>; 2],
}

impl Http2Parser {
    /// Creates a parser whose client has `preface` still to send.
    pub fn new(origin: Origin, preface: &'static [u8]) -> Self {
        let readers = [FrameReader::new(preface), FrameReader::new(b"")];
        Self { streams: StreamTable::default(), origin, readers, named_stream: [None; 2] }
    }

    /// Takes the request that asked to upgrade from HTTP/1 for stream 1.
    pub(in crate::wire) fn upgrade(&mut self) {
        self.streams.open_upgraded();
    }

    /// Returns whether neither direction is in the middle of a frame or a header block.
    pub fn is_between_frames(&self) -> bool {
        self.readers.iter().all(FrameReader::is_between_frames)
    }

    /// Returns the next frame, or `None` once `input` is used up. The caller must pass it to [`Self::streams`].
    pub fn read_frame(&mut self, dir: Dir, input: &mut Bytes) -> Result<Option<Frame>, String> {
        self.readers[dir].step(input, &self.origin).map_err(|error| error.reason)
    }

    /// Reads frames until one adds to the empty `events`, or `input` is used up.
    pub(in crate::wire) fn step(
        &mut self,
        dir: Dir,
        input: &mut Bytes,
        events: &mut VecDeque<Event>,
    ) -> Result<(), ParseError> {
        if input.is_empty() {
            return Ok(());
        }
        let start = input.clone();
        while events.is_empty()
            && let Some(frame) = self.readers[dir].step(input, &self.origin)?
        {
            let named = &mut self.named_stream[dir];
            let tracked = self.streams.track(dir, frame, &mut |stream, event| push(events, named, stream, event));
            tracked.map_err(|reason| ParseError::new(start.slice(..start.len() - input.len()), reason))?;
        }
        Ok(())
    }

    /// Cuts short the messages that are arriving in that direction. Returns the bytes of a frame that is unfinished.
    /// Events after those that this adds are on no stream.
    pub(in crate::wire) fn finish(&mut self, dir: Dir, why: &str, events: &mut VecDeque<Event>) -> Bytes {
        let named = &mut None;
        self.streams.finish(dir, why, &mut |stream, event| push(events, named, stream, event));
        events.push_back(Event::Http2(Http2Event::Stream(0)));
        self.readers[dir].take_unparsed()
    }
}

/// Adds an event, after one that names its stream unless that is the stream which was `named` last.
fn push(events: &mut VecDeque<Event>, named: &mut Option<StreamId>, stream: StreamId, event: Event) {
    if named.replace(stream) != Some(stream) {
        events.push_back(Event::Http2(Http2Event::Stream(stream)));
    }
    events.push_back(event);
}
