//! Finds the recorded gRPC call that a live one stands for, and fits its head and messages to the live client.

use anyhow::{Result, bail};
use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::time;

use super::{reply::Reply, state::ServerState};
use crate::{
    decode::layers::compression,
    model::{Dir, HttpHead, Json, Record},
    replay::{grpc_call, incomplete_payloads},
    wire::grpc::{self, COMPRESSED, Flavor, PREFIX_BYTES},
};

/// The status with which a server says that it has no such call.
const UNIMPLEMENTED: &str = "12";

/// The bytes that `grpc-message` cannot hold as they are, besides those outside ASCII.
const ESCAPED_IN_MESSAGE: &AsciiSet = &CONTROLS.add(b'%');

/// How a live gRPC call is answered.
pub(super) enum GrpcAnswer<'a> {
    Recorded(RecordedCall<'a>),
    /// With a response that has no messages: a miss, or a recorded response that was not gRPC.
    Whole(Reply),
}

/// A recorded call that answers a live one.
pub(super) struct RecordedCall<'a> {
    pub(super) request: &'a Record,
    /// The messages of both directions, in their order.
    pub(super) messages: Vec<&'a Record>,
    pub(super) response: &'a Record,
    /// The head and trailers to send. It is truncated if the recorded call had not ended.
    pub(super) reply: Reply,
    /// Whether the live client cannot read the compression of the recorded messages.
    must_decompress: bool,
}

/// Returns the answer to a live call, given its first message if it has sent one.
pub(super) fn find<'a>(state: &'a ServerState, request: &Record, first: Option<&Record>) -> Result<GrpcAnswer<'a>> {
    let script = &state.script;
    let live = request.http.clone().unwrap_or_default();
    let content_type = live.header("content-type").unwrap_or_default();
    let to_match = first.map_or_else(|| request.clone(), |first| grpc_call::with_first_message(request, first));
    let found = state.matcher.lock().find_call(script, &to_match, &state.options);

    let Some((request, response)) = found.call.and_then(|call| Some((&call.record, call.response()?))) else {
        let why = found.miss.unwrap_or_default();
        let message = utf8_percent_encode(&why, ESCAPED_IN_MESSAGE).to_string();
        let headers = [("content-type", content_type), ("grpc-status", UNIMPLEMENTED), ("grpc-message", &message)];
        let mut reply = Reply::new(&HttpHead::response(200, "", headers), Bytes::new());
        state.report_miss(&mut reply, &live, &why);
        return Ok(GrpcAnswer::Whole(reply));
    };

    let head = response.http.clone().unwrap_or_default();
    let mut reply = Reply::new(&head, Bytes::new());
    if let Some(why) = &found.miss {
        state.report_miss(&mut reply, &live, why);
    }
    let Some(recorded_flavor) = Flavor::of(&head) else {
        reply.body = wire_bytes(state, response)?;
        return Ok(GrpcAnswer::Whole(reply));
    };

    reply.is_truncated = grpc_call::status(response).is_none();
    reply.head.replace_header("content-length", None);
    reply.head.replace_header("content-encoding", None);
    if Flavor::of(&live) != Some(recorded_flavor) {
        reply.head.set_header("content-type", content_type);
    }
    let accepts = |head: &HttpHead, coding| head.header_list_items("grpc-accept-encoding").any(|item| item == coding);
    let must_decompress = head.header("grpc-encoding").is_some_and(|coding| !accepts(&live, coding));
    if must_decompress {
        reply.head.replace_header("grpc-encoding", None);
    }

    let steps = script.grpc_calls.get(&request.id).into_iter().flat_map(|call| &call.message_steps);
    let messages = steps.map(|&step| &script.steps[step].record).collect();
    Ok(GrpcAnswer::Recorded(RecordedCall { request, messages, response, reply, must_decompress }))
}

impl RecordedCall<'_> {
    /// Returns the frame that carries one of the server's recorded messages to the live client.
    pub(super) fn frame(&self, state: &ServerState, message: &Record) -> Result<Bytes> {
        let frame = wire_bytes(state, message)?;
        let is_compressed = frame.first().is_some_and(|flags| flags & COMPRESSED != 0);
        if !is_compressed || !self.must_decompress {
            return Ok(frame);
        }
        let (Some(&layer), Some(payload)) = (message.layers.first(), frame.get(PREFIX_BYTES..)) else {
            bail!("record {} is compressed in a way that the client does not accept", message.id);
        };
        Ok(grpc::encode_frame(0, &compression::decompress(layer, payload)?).into())
    }
}

/// Returns the reply to a gRPC-Web call, whose request and response are each one body.
pub(super) async fn whole_reply(
    state: &ServerState,
    request: &Record,
    first: Option<&Record>,
    flavor: Flavor,
) -> Result<Reply> {
    let call = match find(state, request, first)? {
        GrpcAnswer::Recorded(call) => call,
        GrpcAnswer::Whole(reply) => return Ok(reply),
    };
    let mut frames = Vec::new();
    for message in call.messages.iter().filter(|message| message.dir == Dir::Down) {
        frames.extend_from_slice(&call.frame(state, message)?);
    }
    let pause = state.options.speed.scale(call.response.took.unwrap_or_default());
    if !pause.is_zero() {
        time::sleep(pause).await;
    }

    let mut reply = call.reply;
    reply.body = grpc::encode_body(flavor, frames, &std::mem::take(&mut reply.trailers)).into();
    Ok(reply)
}

/// Returns a recorded payload as it was sent. Fails if the recording does not hold all of it.
fn wire_bytes(state: &ServerState, record: &Record) -> Result<Bytes> {
    if let Some(why) = incomplete_payloads::why_incomplete(record) {
        bail!("record {} is not all there ({why})", record.id);
    }
    let mut record = state.script.load_body(record)?.into_owned();
    let body = Json::from(record.node());
    state.script.encode(&mut record, &body)?;
    Ok(record.raw)
}
