//! Plays a recorded gRPC call on an HTTP/2 stream: each message of the client releases those that followed its
//! recorded counterpart.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use bytes::Bytes;
use h2::{RecvStream, SendStream, server::SendResponse};
use tokio::time;

use super::{
    grpc_answer::{self, GrpcAnswer, RecordedCall},
    match_key,
    state::ServerState,
};
use crate::{
    model::{Body, ConnectionId, Dir, HttpHead, Kind, Record, Time},
    replay::{grpc_call, h2_crate_conversion},
    wire::{BodyEnd, Event},
};

/// The trailers of a call that cannot go on as recorded: its status is "data loss".
const BROKEN_OFF: &[u8] = b"grpc-status: 15\r\ngrpc-message: the recording lacks the next message\r\n";

/// Answers one gRPC call.
pub(super) async fn play(
    state: &ServerState,
    head: HttpHead,
    body: RecvStream,
    mut responder: SendResponse<Bytes>,
) -> Result<()> {
    let conn = state.decoder.lock().open();
    let mut incoming = IncomingMessages { state, conn, body, decoded: VecDeque::new(), has_ended: false };
    let request = state.decoder.lock().decode(conn, Dir::Up, [Event::Head(head.clone())]).remove(0);

    // Where the recorded server spoke first, the client may be waiting for it.
    let client_speaks_first = state
        .matcher
        .lock()
        .requests_to_same_endpoint(&state.script, &request)
        .any(|recorded| recorded.body != Body::None || recorded.undecoded.is_some());
    let first = if client_speaks_first { incoming.next().await? } else { None };

    let answer = grpc_answer::find(state, &request, first.as_ref());
    match answer.unwrap_or_else(|why| GrpcAnswer::Whole(state.error_reply(500, &head, &format!("{why:#}")))) {
        GrpcAnswer::Whole(reply) => reply.send_on_stream(&head, responder).await?,
        GrpcAnswer::Recorded(call) => {
            if let Some(first) = first {
                incoming.decoded.push_front(first);
            }
            play_recorded(state, &call, &mut incoming, &mut responder).await?;
        }
    }
    // A stream that is dropped before the client has finished is reset, which some clients take for a failure.
    while incoming.next().await?.is_some() {}
    Ok(())
}

async fn play_recorded(
    state: &ServerState,
    call: &RecordedCall<'_>,
    incoming: &mut IncomingMessages<'_>,
    responder: &mut SendResponse<Bytes>,
) -> Result<()> {
    let response = h2_crate_conversion::response_to_send(&call.reply.head)?;
    // A call that ends with no message may have its status in the head, which then waits for the client's messages.
    if call.reply.head.header("grpc-status").is_some() {
        for recorded in &call.messages {
            incoming.take_counterpart(call, recorded).await?;
        }
        pause(state, call.messages.last().unwrap_or(&call.request).time, call.response.time).await;
        responder.send_response(response, true)?;
        return Ok(());
    }

    let mut stream = responder.send_response(response, false)?;
    let mut previous_time = call.request.time;
    for &recorded in &call.messages {
        if recorded.dir == Dir::Up {
            incoming.take_counterpart(call, recorded).await?;
        } else {
            pause(state, previous_time, recorded.time).await;
            match call.frame(state, recorded) {
                Ok(frame) => send_frame(&mut stream, frame).await?,
                Err(why) => {
                    state.log_miss(&format!("{} was broken off: {why:#}", recorded.name));
                    return Ok(stream.send_trailers(h2_crate_conversion::trailers_to_send(BROKEN_OFF))?);
                }
            }
        }
        previous_time = recorded.time;
    }

    if call.reply.is_truncated {
        h2_crate_conversion::keep_open(stream).await;
        return Ok(());
    }
    pause(state, previous_time, call.response.time).await;
    Ok(stream.send_trailers(h2_crate_conversion::trailers_to_send(&call.reply.trailers))?)
}

/// Sends a frame once the client has room for some of it, so that a long stream is not all queued in memory.
async fn send_frame(stream: &mut SendStream<Bytes>, frame: Bytes) -> Result<()> {
    stream.reserve_capacity(1);
    while stream.capacity() == 0 {
        let Some(capacity) = std::future::poll_fn(|context| stream.poll_capacity(context)).await else { break };
        capacity?;
    }
    Ok(stream.send_data(frame, false)?)
}

/// Waits as long as `--speed` makes of the time between two records.
async fn pause(state: &ServerState, earlier: Time, later: Time) {
    let pause = state.options.speed.scale(later.since(earlier));
    if !pause.is_zero() {
        time::sleep(pause).await;
    }
}

/// The messages that the client sends in one call.
struct IncomingMessages<'a> {
    state: &'a ServerState,
    /// The call's number in the decoder.
    conn: ConnectionId,
    body: RecvStream,
    decoded: VecDeque<Record>,
    has_ended: bool,
}

impl IncomingMessages<'_> {
    /// Returns the next message, or `None` once the client has sent its last. Fails if it has cancelled the call.
    async fn next(&mut self) -> Result<Option<Record>> {
        while self.decoded.is_empty() && !self.has_ended {
            let event = h2_crate_conversion::next_body_event(&mut self.body).await;
            if let Event::End(BodyEnd::Cut(why)) = &event {
                bail!("the client broke off: {why}");
            }
            self.has_ended = matches!(event, Event::End(_));
            let records = self.state.decoder.lock().decode(self.conn, Dir::Up, [event]);
            self.decoded.extend(records.into_iter().filter(|record| record.kind == Kind::Message));
        }
        Ok(self.decoded.pop_front())
    }

    /// Waits for the live message in the place of a recorded one, and logs a miss if it differs. A client that has
    /// finished is not waited for. The call's first message has been compared already.
    async fn take_counterpart(&mut self, call: &RecordedCall<'_>, recorded: &Record) -> Result<()> {
        let Some(live) = self.next().await? else { return Ok(()) };
        let state = self.state;
        let key_of = |message| {
            let request = grpc_call::with_first_message(call.request, message);
            match_key::match_key(&state.script, &request, &state.options.ignore)
        };
        let differences = match_key::differences(&key_of(&live), &key_of(recorded));
        let is_first = call.messages.first().is_some_and(|first| first.id == recorded.id);
        if !differences.is_empty() && !is_first {
            let why = match_key::explain_mismatch(recorded, &differences);
            state.log_miss(&format!("the client sent {}: {why}; it was answered as that one", live.name));
        }
        Ok(())
    }
}

impl Drop for IncomingMessages<'_> {
    fn drop(&mut self) {
        self.state.decoder.lock().close(self.conn);
    }
}
