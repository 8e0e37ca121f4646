//! Answers Engine.IO's long-polling requests, by which Socket.IO clients start, and their upgrade to WebSocket.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    polling_session::PollingSession,
    reply::Reply,
    socket_message_queues::{self, TransportEnd},
    socket_playback,
    state::ServerState,
};
use crate::{
    decode::socketio::{self, UpgradeStep, polling},
    model::{HttpHead, Record},
};

/// Returns the reply to a polling request, or why it is refused. `packets` are those in the request's body.
pub(super) async fn answer(state: &Arc<ServerState>, request: Record, packets: Vec<Record>) -> Result<Reply, String> {
    let session = match session_id(&request) {
        Some(sid) => state.polling_sessions.lock().get(sid).cloned().ok_or("it names no open Engine.IO session")?,
        None => open_session(state, &request)?,
    };
    let is_poll = request.http.as_ref().is_some_and(|head| head.method == "GET");
    let body = if is_poll {
        Bytes::from(session.poll().await)
    } else {
        session.post(packets);
        Bytes::from(polling::POST_ACCEPTED)
    };
    let head = HttpHead::response(200, "OK", [("Content-Type", "text/plain; charset=UTF-8")]);
    Ok(Reply::new(&head, body))
}

/// Starts to move a polling session to a WebSocket, and returns the queues for that WebSocket.
/// Returns `None` if the upgrade request names no polling session.
pub(super) fn start_upgrade(state: &Arc<ServerState>, request: &Record) -> Option<TransportEnd> {
    let sid = session_id(request)?.to_owned();
    let session = state.polling_sessions.lock().get(&sid)?.clone();
    let state = state.clone();
    let (transport, mut websocket) = socket_message_queues::open();

    tokio::spawn(async move {
        while let Some(packet) = websocket.emits.recv().await {
            match UpgradeStep::after(&packet) {
                UpgradeStep::Probe(reply) => {
                    let _ = websocket.pushes.send(reply.to_message());
                    session.interrupt_poll();
                }
                UpgradeStep::Complete => {
                    state.polling_sessions.lock().remove(&sid);
                    session.interrupt_poll();
                    session.relay(websocket).await;
                    return;
                }
            }
        }
    });
    Some(transport)
}

fn session_id(request: &Record) -> Option<&str> {
    socketio::request::session_id(request.http.as_ref()?)
}

fn open_session(state: &Arc<ServerState>, request: &Record) -> Result<Arc<PollingSession>, String> {
    let socket = state.find_socket(request)?;
    let version = state.script.sockets[socket].version().ok_or("that socket did not speak Engine.IO")?;
    let sid = socket_playback::new_sid();
    let session = Arc::new(PollingSession::new(version, socket_playback::start(state, socket, &sid, &["websocket"])));
    state.polling_sessions.lock().insert(sid, session.clone());
    Ok(session)
}
