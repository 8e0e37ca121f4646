//! Reads the first request of an HTTP/2 client that has no server yet, to find that server or to refuse the client.

use std::{io, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use tokio::{io::AsyncWriteExt, time};

use super::connect_error::ConnectError;
use crate::{
    model::{Dir, HttpHead, StreamId, limits},
    net::{self, MaybeTlsStream, PeekableSocket},
    wire::{
        Origin,
        http2::{ErrorCode, Frame, FrameWriter, HeaderBlock, Http2Parser, MAX_PAYLOAD_BYTES, PREFACE},
    },
};

/// How long a client gets to send a request before it is taken to wait for the server's `SETTINGS`.
const FIRST_REQUEST_WAIT: Duration = Duration::from_millis(200);

/// The length of a frame that acknowledges `SETTINGS`.
const ACK_FRAME_BYTES: usize = 9;

/// What a client has sent so far, before it has a server.
struct Opening {
    parser: Http2Parser,
    parsed_bytes: usize,
    request: Option<(StreamId, HttpHead)>,
    /// Where the client's first acknowledgement of `SETTINGS` ends.
    ack_end: Option<usize>,
}

impl Opening {
    fn new(origin: Origin) -> Self {
        Self { parser: Http2Parser::new(origin, PREFACE), parsed_bytes: 0, request: None, ack_end: None }
    }

    /// Parses the client's next bytes.
    fn add(&mut self, mut input: Bytes) -> anyhow::Result<()> {
        self.parsed_bytes += input.len();
        while let Some(frame) = self.parser.read_frame(Dir::Up, &mut input).map_err(anyhow::Error::msg)? {
            match frame {
                Frame::Headers { stream, block: HeaderBlock::Head(request), .. } if self.request.is_none() => {
                    self.request = Some((stream, request));
                }
                Frame::SettingsAck if self.ack_end.is_none() => self.ack_end = Some(self.parsed_bytes - input.len()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Peeks at the client's bytes until `is_enough` holds.
    async fn peek_until(&mut self, client: &mut PeekableSocket, is_enough: fn(&Self) -> bool) -> anyhow::Result<()> {
        loop {
            self.add(client.peeked().slice(self.parsed_bytes..))?;
            if is_enough(self) {
                return Ok(());
            }
            ensure!(self.parsed_bytes <= 2 * limits::MAX_HEAD_BYTES, "the HTTP/2 client sends no request");
            ensure!(client.peek_more().await?, "the HTTP/2 client left before its first request");
        }
    }
}

/// Returns the client's first request, whose `:authority` names the server. Its bytes stay in the socket.
///
/// gRPC's clients send no request until a server has sent `SETTINGS`. They get empty ones from the proxy, and their
/// acknowledgement of those is taken out, since the server would not expect it.
pub(super) async fn peek_request(client: &mut PeekableSocket, origin: &Origin) -> anyhow::Result<HttpHead> {
    let mut opening = Opening::new(origin.clone());
    match time::timeout(FIRST_REQUEST_WAIT, opening.peek_until(client, |sent| sent.request.is_some())).await {
        Ok(peeked) => peeked?,
        Err(_) => {
            let mut frames = FrameWriter::default();
            frames.settings_without_websockets(&[]);
            client.write_all(&frames.take()).await?;
            opening.peek_until(client, |sent| sent.request.is_some() && sent.ack_end.is_some()).await?;

            let ack_end = opening.ack_end.context("the client did not acknowledge")?;
            let before_ack = client.peeked().slice(..ack_end - ACK_FRAME_BYTES);
            client.consume(ack_end);
            client.unread(&before_ack);
        }
    }
    Ok(opening.request.context("the client sent no request")?.1)
}

/// Answers the first request with the error, and ends the connection. `input` is what has been read of it so far.
pub(super) async fn refuse(client: &mut MaybeTlsStream, mut input: Bytes, error: &ConnectError) -> io::Result<()> {
    let mut frames = FrameWriter::default();
    frames.settings_without_websockets(&[]);
    frames.settings_ack();
    client.write_all(&frames.take()).await?;
    client.flush().await?;

    let mut opening = Opening::new(Origin::default());
    let stream = loop {
        if input.is_empty() || opening.add(input).is_err() {
            return Ok(());
        }
        if let Some((stream, _)) = opening.request {
            break stream;
        }
        input = net::read_some(client).await?;
    };

    let (head, body) = error.response();
    frames.head(stream, &head, false);
    for piece in body.as_bytes().chunks(MAX_PAYLOAD_BYTES) {
        frames.data(stream, piece, false);
    }
    frames.data(stream, &[], true);
    frames.go_away(stream, ErrorCode::NO_ERROR, &[]);
    client.write_all(&frames.take()).await
}
