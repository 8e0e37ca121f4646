//! Serves a connection that speaks HTTP/2, from its start or after an upgrade, with a task for each stream.

use std::{io::Cursor, sync::Arc};

use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::{grpc_stream, request_handler, state::ServerState};
use crate::{
    model::{HttpHead, limits},
    replay::{
        h2_crate_conversion,
        http1_connection::{HttpConnection, ReceivedBody},
    },
    wire::{
        grpc::Flavor,
        http2::{MAX_PAYLOAD_BYTES, PREFACE},
    },
};

const MAX_CONCURRENT_STREAMS: u32 = 256;

const FRAME_HEADER_BYTES: usize = 9;

/// A `HEADERS` frame for `GET /` on stream 1, which leaves the header table as it is. `h2` has no upgrade, so this
/// opens the stream on which the request that asked for the upgrade is answered.
const FIRST_STREAM: [u8; 12] = [0, 0, 3, 1, 5, 0, 0, 0, 1, 0x82, 0x86, 0x84];

/// Answers the requests of a client that began with HTTP/2's preface.
pub(super) async fn serve(state: Arc<ServerState>, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
    serve_streams(state, stream, None).await
}

/// Accepts a request's upgrade to HTTP/2, and answers it and the requests that follow.
pub(super) async fn upgrade(
    state: Arc<ServerState>,
    mut connection: HttpConnection,
    request: HttpHead,
    body: Bytes,
) -> Result<()> {
    let accepted = HttpHead::response(101, "Switching Protocols", [("Connection", "Upgrade"), ("Upgrade", "h2c")]);
    connection.send(&accepted, &[]).await?;
    let (stream, unread) = connection.into_upgraded();
    let (reader, writer) = tokio::io::split(stream);
    let mut reader = Cursor::new(unread).chain(reader);

    // The preface and the client's settings must come before any stream.
    let mut start = vec![0; PREFACE.len() + FRAME_HEADER_BYTES];
    reader.read_exact(&mut start).await?;
    let length = start[PREFACE.len()..][..3].iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
    ensure!(start.starts_with(PREFACE) && length <= MAX_PAYLOAD_BYTES, "the client does not go on in HTTP/2");
    let mut settings = vec![0; length];
    reader.read_exact(&mut settings).await?;

    let reader = Cursor::new([&start[..], &settings, &FIRST_STREAM].concat()).chain(reader);
    serve_streams(state, tokio::io::join(reader, writer), Some((request, body))).await
}

/// `upgraded` is the request that the first stream stands for.
async fn serve_streams(
    state: Arc<ServerState>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    mut upgraded: Option<(HttpHead, Bytes)>,
) -> Result<()> {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(MAX_CONCURRENT_STREAMS)
        .max_header_list_size(limits::MAX_HEAD_BYTES as u32)
        .initial_connection_window_size(h2_crate_conversion::WINDOW_BYTES)
        .initial_window_size(h2_crate_conversion::WINDOW_BYTES)
        .handshake(stream)
        .await?;

    while let Some(accepted) = connection.accept().await {
        let (request, responder) = accepted?;
        let (parts, body) = request.into_parts();
        let state = state.clone();
        match upgraded.take() {
            Some((head, body)) => tokio::spawn(async move {
                request_handler::answer(&state, &head, body).await.send_on_stream(&head, responder).await
            }),
            None => tokio::spawn(answer_stream(state, h2_crate_conversion::received_request(&parts), body, responder)),
        };
    }
    Ok(())
}

async fn answer_stream(
    state: Arc<ServerState>,
    head: HttpHead,
    mut body: RecvStream,
    responder: SendResponse<Bytes>,
) -> Result<()> {
    if Flavor::of(&head) == Some(Flavor::Native) {
        return grpc_stream::play(&state, head, body, responder).await;
    }
    let reply = match h2_crate_conversion::read_body(&mut body).await? {
        ReceivedBody::Whole(body) => request_handler::answer(&state, &head, body).await,
        ReceivedBody::TooLarge(_) => state.error_reply(413, &head, &request_handler::describe_too_large()),
    };
    reply.send_on_stream(&head, responder).await
}
