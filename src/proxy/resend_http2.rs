//! Sends one request on a new HTTP/2 connection, as its client.

use bytes::Bytes;

use crate::{
    model::{Dir, HttpHead, StreamId},
    wire::{
        Origin,
        http2::{DEFAULT_WINDOW, Frame, FrameWriter, Http2Parser, MAX_PAYLOAD_BYTES, MAX_WINDOW, PREFACE},
    },
};

const STREAM: StreamId = 1;

/// Says what to write for one request, as the server's frames come in. It does no I/O.
pub(super) struct Http2Request {
    parser: Http2Parser,
    frames: FrameWriter,
    /// What has not been sent of the body.
    body: Bytes,
    /// How far the stream's window is above the initial one.
    stream_credit: i64,
    connection_window: i64,
}

impl Http2Request {
    /// Opens the connection with windows so large that the response needs no more.
    pub(super) fn new(head: &HttpHead, body: Bytes) -> Self {
        let mut frames = FrameWriter::default();
        frames.raw(PREFACE);
        frames.initial_window(MAX_WINDOW);
        frames.window_update(0, MAX_WINDOW - DEFAULT_WINDOW as u32);
        frames.head(STREAM, head, body.is_empty());
        let parser = Http2Parser::new(Origin::default(), b"");
        Self { parser, frames, body, stream_credit: 0, connection_window: DEFAULT_WINDOW }
    }

    /// Takes what the server sent, which is nothing at first, and returns what to write next.
    pub(super) fn next_bytes(&mut self, mut received: Bytes) -> Result<Bytes, String> {
        while let Some(frame) = self.parser.read_frame(Dir::Down, &mut received)? {
            match frame {
                Frame::Settings(_) => {
                    self.parser.streams.track(Dir::Down, frame, &mut |_, _| {})?;
                    self.parser.streams.track(Dir::Up, Frame::SettingsAck, &mut |_, _| {})?;
                    self.frames.settings_ack();
                }
                Frame::WindowUpdate { stream: 0, increment } => self.connection_window += i64::from(increment),
                Frame::WindowUpdate { increment, .. } => self.stream_credit += i64::from(increment),
                _ => {}
            }
        }

        let streams = &self.parser.streams;
        while !self.body.is_empty()
            && streams.has_sent_settings(Dir::Down)
            && let window @ 1.. = self.connection_window.min(streams.initial_window(Dir::Up) + self.stream_credit)
        {
            let piece = self.body.split_to(self.body.len().min(window.min(MAX_PAYLOAD_BYTES as i64) as usize));
            self.stream_credit -= piece.len() as i64;
            self.connection_window -= piece.len() as i64;
            self.frames.data(STREAM, &piece, self.body.is_empty());
        }
        Ok(self.frames.take())
    }
}
