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
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the client's first request, whose `:authority` names the server. Its bytes stay in the socket.
pub(super) async fn peek_request(client: &mut PeekableSocket, origin: &Origin) -> anyhow::Result<HttpHead> {
    let mut parser = Http2Parser::new(origin.clone(), PREFACE);
    let mut parsed_bytes = 0;
    let find_request = |bytes: &Bytes| {
        let unparsed = bytes.slice(std::mem::replace(&mut parsed_bytes, bytes.len())..);
        let found = next_request(&mut parser, unparsed).map_err(anyhow::Error::msg).and_then(|request| {
            ensure!(request.is_some() || bytes.len() <= 2 * limits::MAX_HEAD_BYTES, "the client sends no request");
            Ok(request)
        });
        found.transpose()
    };
    let (_, request) = time::timeout(FIRST_REQUEST_TIMEOUT, client.peek_until(find_request)).await.context(
        "the HTTP/2 client waits for a server before it names one, as gRPC clients do. Have it use this port as its proxy, or add --route ADDR=URL",
    )???;
    Ok(request)
}

/// Answers the first request with the error, and ends the connection. `input` is what has been read of it so far.
pub(super) async fn refuse(client: &mut MaybeTlsStream, mut input: Bytes, error: &ConnectError) -> io::Result<()> {
    let mut frames = FrameWriter::default();
    frames.settings_without_websockets(&[]);
    frames.settings_ack();
    client.write_all(&frames.take()).await?;
    client.flush().await?;

    let mut parser = Http2Parser::new(Origin::default(), PREFACE);
    let stream = loop {
        match next_request(&mut parser, input) {
            Ok(Some((stream, _))) => break stream,
            Ok(None) => input = net::read_some(client).await?,
            Err(_) => return Ok(()),
        }
        if input.is_empty() {
            return Ok(());
        }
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

/// Reads frames until one starts a request. Returns `None` if `input` is used up first.
fn next_request(parser: &mut Http2Parser, mut input: Bytes) -> Result<Option<(StreamId, HttpHead)>, String> {
    while let Some(frame) = parser.read_frame(Dir::Up, &mut input)? {
        if let Frame::Headers { stream, block: HeaderBlock::Head(request), .. } = frame {
            return Ok(Some((stream, request)));
        }
    }
    Ok(None)
}
