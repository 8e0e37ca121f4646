//! Answers a whole request that opens no socket, whichever version of HTTP it came in.

use std::sync::Arc;

use bytes::Bytes;

use super::{grpc_answer, polling, recorded_http_responses, reply::Reply, state::ServerState};
use crate::{
    decode::socketio,
    model::{HttpHead, limits},
    wire::grpc::Flavor,
};

/// Decodes a request and returns its reply, which is an error response if there is no recorded one.
pub(super) async fn answer(state: &Arc<ServerState>, head: &HttpHead, body: Bytes) -> Reply {
    let conn = state.decoder.lock().open();
    let decoded = state.decoder.lock().decode_http(conn, head.clone(), body);

    let reply = if socketio::request::is_polling(head) {
        let answered = polling::answer(state, decoded.record, decoded.packets).await;
        answered.unwrap_or_else(|why| state.error_reply(400, head, &why))
    } else {
        let answered = match Flavor::of(head) {
            Some(Flavor::Native) => Ok(state.error_reply(505, head, "gRPC needs HTTP/2")),
            Some(flavor) => grpc_answer::whole_reply(state, &decoded.record, decoded.packets.first(), flavor).await,
            None => recorded_http_responses::answer(state, conn, decoded.record, head).await,
        };
        answered.unwrap_or_else(|why| state.error_reply(500, head, &format!("{why:#}")))
    };
    state.decoder.lock().close(conn);
    reply
}

/// Says why a request with too large a body is refused.
pub(super) fn describe_too_large() -> String {
    format!("its body is larger than {} MiB", limits::MAX_MESSAGE_BYTES >> 20)
}
