//! Engine.IO's long polling, by which Socket.IO clients start, and its upgrade to WebSocket.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{
        Notify,
        mpsc::{self, UnboundedReceiver, UnboundedSender},
    },
    time,
};

use super::{
    Reply, ServerState,
    socket::{self, Line},
};
use crate::{
    decode::{RecentMap, polling},
    model::{EngineIoVersion, HttpHead, Kind, Record},
    replay::websocket,
    wire::WebSocketMessage,
};

/// How long a poll is held when there is nothing to say.
const LONGEST_POLL: Duration = Duration::from_secs(20);

const NOOP: &str = "6";

/// By `sid`. A session that is forgotten ends.
#[derive(Default)]
pub(super) struct Polls(Mutex<RecentMap<String, Arc<Session>, 256>>);

struct Session {
    engine: EngineIoVersion,
    emits: UnboundedSender<Record>,
    pushes: tokio::sync::Mutex<UnboundedReceiver<WebSocketMessage>>,
    /// Ends the poll under way, so that the client can upgrade.
    probed: Notify,
}

/// `packets` are those that the request carried.
pub(super) async fn reply(stage: &Arc<ServerState>, request: Record, packets: Vec<Record>) -> Result<Reply, String> {
    let session = match sid(&request) {
        Some(sid) => stage.polls.0.lock().get(sid).cloned().ok_or("it names no open Engine.IO session")?,
        None => open(stage, &request)?,
    };
    let body = if request.http.as_ref().is_some_and(|http| http.method == "GET") {
        session.poll().await
    } else {
        packets.into_iter().for_each(|packet| drop(session.emits.send(packet)));
        "ok".into()
    };
    let headers = [("Content-Type", "text/plain; charset=UTF-8")];
    Ok(Reply::new(&HttpHead::response(200, "OK", headers), Bytes::from(body)))
}

fn sid(request: &Record) -> Option<&str> {
    request.http.as_ref()?.query_parameter("sid")
}

fn open(stage: &Arc<ServerState>, request: &Record) -> Result<Arc<Session>, String> {
    let socket = stage.calls.lock().find_socket(&stage.script, request, &stage.options.ignore)?;
    let engine = stage.script.sockets[socket].framing.as_ref().ok_or("that socket did not speak Engine.IO")?.engine;
    let sid = socket::new_sid();
    let Line { emits, pushes } = socket::perform(stage, socket, &sid, &["websocket"]);
    let session = Arc::new(Session { engine, emits, pushes: pushes.into(), probed: Notify::new() });
    stage.polls.0.lock().insert(sid, session.clone());
    Ok(session)
}

/// The line for a WebSocket that takes over from polling, if this request is for one.
pub(super) fn upgrade(stage: &Arc<ServerState>, request: &Record) -> Option<Line> {
    let sid = sid(request)?.to_owned();
    let (stage, session) = (stage.clone(), stage.polls.0.lock().get(&sid)?.clone());
    let ((emits, mut heard), (out, pushes)) = (mpsc::unbounded_channel::<Record>(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(packet) = heard.recv().await {
            if packet.kind == Kind::Control && packet.name == "upgrade" {
                stage.polls.0.lock().remove(&sid);
                session.probed.notify_one();
                return session.relay(heard, out).await;
            }
            let _ = out.send(websocket::text("3probe"));
            session.probed.notify_one();
        }
    });
    Some(Line { emits, pushes })
}

impl Session {
    async fn poll(&self) -> Vec<u8> {
        let mut pushes = self.pushes.lock().await;
        let first = tokio::select! {
            () = self.probed.notified() => websocket::text(NOOP),
            () = time::sleep(LONGEST_POLL) => websocket::text(NOOP),
            push = pushes.recv() => push.unwrap_or_else(|| websocket::text("1")),
        };
        let messages = std::iter::once(first).chain(std::iter::from_fn(|| pushes.try_recv().ok()));
        let like: &[u8] = if self.engine == EngineIoVersion::V3 { b"1:6" } else { b"6" };
        polling::repoll(&messages.collect::<Vec<_>>(), like)
    }

    async fn relay(&self, mut heard: UnboundedReceiver<Record>, out: UnboundedSender<WebSocketMessage>) {
        let mut pushes = self.pushes.lock().await;
        loop {
            let is_passed_on = tokio::select! {
                emit = heard.recv() => emit.is_some_and(|emit| self.emits.send(emit).is_ok()),
                push = pushes.recv() => push.is_some_and(|push| out.send(push).is_ok()),
            };
            if !is_passed_on {
                return;
            }
        }
    }
}
