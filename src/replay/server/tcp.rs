//! Tells whether a client of the replay server speaks a game's TCP protocol, and plays it a recorded connection.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use tokio::time;

use super::{socket_message_queues::TransportEnd, socket_playback, state::ServerState};
use crate::{
    model::{Dir, Record},
    net::{ClientHello, PeekableSocket},
    replay::tcp_socket::{self, FrameCoder},
    wire,
};

/// How long a client may stay silent before it is taken to wait for a server that speaks first. This is needed only
/// where the recording also has connections on which the client does.
const SILENCE: Duration = Duration::from_millis(300);

/// Returns the recorded TCP connection to play to a new client, or `None` if the client must be taken to speak HTTP.
pub(super) async fn find_socket(state: &ServerState, client: &mut PeekableSocket) -> Result<Option<usize>> {
    let client_first = state.tcp_sockets.lock().find_starting(Dir::Up);
    let server_first = state.tcp_sockets.lock().find_starting(Dir::Down);
    if client_first.is_none() && server_first.is_none() {
        return Ok(None);
    }

    let has_http = state.script.has_http();
    if server_first.is_some() {
        let may_speak_first = has_http || client_first.is_some();
        if !may_speak_first || time::timeout(SILENCE, client.peek_more()).await.is_err() {
            return Ok(state.tcp_sockets.lock().take(Dir::Down, None));
        }
    }
    let is_http = |start: &Bytes| {
        Some(ClientHello::starts_stream(start)? || wire::looks_like_request(start)? || wire::http2::is_preface(start)?)
    };
    if has_http && client.peek_until(is_http).await? {
        return Ok(None);
    }

    let Some(socket) = client_first else { return Ok(state.tcp_sockets.lock().take(Dir::Down, None)) };
    let name = peek_first_name(state, &state.script.open_step(socket).record, client).await?;
    Ok(state.tcp_sockets.lock().take(Dir::Up, name.as_deref()))
}

/// Returns the name of a client's first frame, which stays unread. `opening` is that of any connection of its game.
async fn peek_first_name(state: &ServerState, opening: &Record, client: &mut PeekableSocket) -> Result<Option<String>> {
    let mut coder = FrameCoder::new(&state.script.games, opening, Dir::Up)?;
    let mut seen = 0;
    let read_frame = |bytes: &Bytes| {
        let mut unseen = bytes.slice(std::mem::replace(&mut seen, bytes.len())..);
        coder.read(&mut unseen).transpose()
    };
    let frame = client.peek_until(read_frame).await??;

    let mut decoder = state.decoder.lock();
    let conn = decoder.open_tcp(opening);
    let first = decoder.decode_message(conn, Dir::Up, frame).pop();
    decoder.close(conn);
    Ok(first.map(|first| first.name))
}

/// Passes frames between a client and the playback of a recorded connection, until either ends.
pub(super) async fn play(state: &Arc<ServerState>, socket: usize, client: PeekableSocket) -> Result<()> {
    let opening = &state.script.open_step(socket).record;
    let coder = FrameCoder::new(&state.script.games, opening, Dir::Up)?;
    let conn = state.decoder.lock().open_tcp(opening);
    let TransportEnd { emits, pushes } = socket_playback::start(state, socket, "", &[]);

    // The decoder needs the server's frames too, since they may hold the keys of the client's.
    let on_frame = |dir, frame| {
        for record in state.decoder.lock().decode_message(conn, dir, frame) {
            if dir == Dir::Up {
                let _ = emits.send(record);
            }
        }
    };
    if let Err(why) = tcp_socket::run(client, coder, pushes, on_frame).await {
        state.log_miss(&format!("a TCP connection was closed: {why:#}"));
    }
    state.decoder.lock().close(conn);
    Ok(())
}
