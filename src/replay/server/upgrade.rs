//! Accepts a client's upgrade to WebSocket, and connects the WebSocket to the playback of a recorded socket.

use std::sync::Arc;

use bytes::Bytes;
use tokio_tungstenite::tungstenite::{handshake::derive_accept_key, protocol::Role};

use super::{polling, reply::Reply, socket_message_queues::TransportEnd, socket_playback, state::ServerState};
use crate::{
    model::{ConnectionId, Dir, HttpHead, Record},
    replay::{http1_connection::HttpConnection, websocket},
};

/// Returns the 101 response to an upgrade request and the queues to its playback, or why the request is refused.
pub(super) fn accept(state: &Arc<ServerState>, request: &Record) -> Result<(Reply, TransportEnd), String> {
    let key = request.header("Sec-WebSocket-Key").ok_or("it has no Sec-WebSocket-Key")?;
    let mut recorded_head = None;
    let channel = match polling::start_upgrade(state, request) {
        Some(channel) => channel,
        None => {
            let socket = state.find_socket(request)?;
            recorded_head = state.script.sockets[socket].upgrade_response.clone();
            socket_playback::start(state, socket, &socket_playback::new_sid(), &[])
        }
    };

    let head = recorded_head.unwrap_or_else(|| HttpHead::response::<&str, &str>(101, "", []));
    let mut reply = Reply::new(&head, Bytes::new());
    if request.header("Sec-WebSocket-Protocol").is_none() {
        reply.head.replace_header("Sec-WebSocket-Protocol", None);
    }
    reply.head.set_header("Upgrade", "websocket");
    reply.head.set_header("Connection", "Upgrade");
    reply.head.set_header("Sec-WebSocket-Accept", &derive_accept_key(key.as_bytes()));

    // The decoder learns from the 101 which protocol the socket speaks.
    state.decoder.lock().decode_http(request.conn, head, Bytes::new());
    Ok((reply, channel))
}

/// Passes messages between an upgraded connection and its playback, until either ends.
pub(super) async fn relay(state: &ServerState, conn: ConnectionId, connection: HttpConnection, channel: TransportEnd) {
    let TransportEnd { emits, pushes } = channel;
    let on_message = |message| {
        for emit in state.decoder.lock().decode_message(conn, Dir::Up, message) {
            let _ = emits.send(emit);
        }
    };
    websocket::run(connection, Role::Server, pushes, on_message).await;
}
