//! Answers an ordinary HTTP request with the recorded response that matches it, fitted to the live client.

use anyhow::Result;
use serde_json::Value;
use tokio::time;

use super::{conditional_requests, reply::Reply, state::ServerState};
use crate::{
    model::{Body, ConnectionId, Dir, HttpHead, Json, Kind, Record, Transport},
    replay::{http1_connection::keeps_alive, incomplete_payloads, recorded_steps::ScriptStep},
    scrub::TrafficSecrets,
};

/// How many keys are tried on a request whose sender is unknown.
const MAX_KEY_GUESSES: usize = 32;

/// Returns the reply to a decoded request. `head` is that request's head, and `conn` its number in the decoder.
pub(super) async fn answer(state: &ServerState, conn: ConnectionId, request: Record, head: &HttpHead) -> Result<Reply> {
    let script = &state.script;
    let adapter = script.adapter(&request);
    let request = if request.undecoded.is_some() { decode_with_guessed_key(state, request) } else { request };

    let mut found = state.matcher.lock().find_call(script, &request, &state.options);
    let first_player = script.players.iter().find_map(Option::as_deref);
    let mut response = if let Some(recorded) = found.call.and_then(ScriptStep::response) {
        script.load_body(recorded)?.into_owned()
    } else if let Some(body) = adapter.startup_response(&request, first_player) {
        found.miss = None;
        made_up_response(&request, &body)
    } else if let Some(body) = adapter.error_response(&request) {
        made_up_response(&request, &body)
    } else {
        return Ok(state.error_reply(404, head, found.miss.as_deref().unwrap_or_default()));
    };

    let pause = state.options.speed.scale(response.took.unwrap_or_default());
    // Even a pause of nothing would wait for the timer's next tick.
    if !pause.is_zero() {
        time::sleep(pause).await;
    }

    response.http.get_or_insert_with(default_head);
    adapter.adapt_response(&request, &mut response, &state.address_for(head));
    let body = Json::from(response.node());
    script.encode(&mut response, &body)?;

    let is_truncated = incomplete_payloads::is_open_event_stream(&response);
    let response_head = response.http.take().unwrap_or_else(default_head);
    let mut reply = Reply::new(&response_head, response.raw.clone());
    reply.is_truncated = is_truncated;
    if let Some(recorded_request) = found.call.and_then(|call| call.record.http.as_ref()) {
        conditional_requests::adapt_reply(&mut reply, recorded_request, head)?;
        // The client of a server that closes unasked may read until it does.
        if keeps_alive(recorded_request) && !keeps_alive(&response_head) {
            reply.head.set_header("Connection", "close");
        }
    }
    if let Some(why) = &found.miss {
        state.report_miss(&mut reply, head, why);
    }

    // A response may change how the client's next request is encrypted or signed, so the decoder must see it.
    if request.key.is_some() || script.games.extension_for::<dyn TrafficSecrets>(&request).is_some() {
        state.decoder.lock().decode_http(conn, response_head, response.raw);
    }
    Ok(reply)
}

/// Decodes a request again with keys worked out from the recorded requests to its endpoint.
/// Returns the request unchanged if none of them fits.
fn decode_with_guessed_key(state: &ServerState, request: Record) -> Record {
    let adapter = state.script.adapter(&request);
    let keys: Vec<String> = {
        let matcher = state.matcher.lock();
        let similar = matcher.requests_to_same_endpoint(&state.script, &request);
        similar.filter_map(|recorded| adapter.recover_key(&request, recorded)).collect()
    };
    for key in keys.into_iter().take(MAX_KEY_GUESSES) {
        let decoded = state.decoder.lock().decode_again(Record { key: Some(key), ..request.clone() });
        // A key that is nearly right can decrypt the body, but not the field that says who sent it.
        if decoded.player.is_some() {
            return decoded;
        }
    }
    request
}

fn default_head() -> HttpHead {
    HttpHead::response(200, "OK", [("Content-Type", "application/octet-stream")])
}

/// Returns a response, not yet encoded, to a request for which the game supplies the body and the recording does not.
fn made_up_response(request: &Record, body: &Value) -> Record {
    Record {
        dir: Dir::Down,
        kind: Kind::Response,
        transport: Transport::Http,
        protocol: request.protocol.clone(),
        name: request.name.clone(),
        body: Body::Json(Json::from_serialize(body)),
        ..Record::default()
    }
}
