//! Joins the messages of each gRPC call into the two bodies that a HAR entry has.

use foldhash::HashMap;

use crate::{
    export::{format_writer_trait::ExportRecord, request_response_pairing::Exchange},
    model::{ConnectionId, Dir, Note, Record, StreamId, Transport},
    wire::grpc::{self, Flavor},
};

/// The most of one direction of a call that is put in its entry, since it is held in memory until the call ends.
const MAX_BODY_BYTES: usize = 128 << 20;

/// The calls whose responses are still to come.
#[derive(Default)]
pub(super) struct GrpcCalls(HashMap<(ConnectionId, Option<StreamId>), Call>);

struct Call {
    request: ExportRecord,
    /// Indexed by [`Dir`].
    bodies: [JoinedMessages; 2],
}

#[derive(Default)]
struct JoinedMessages {
    frames: Vec<u8>,
    left_out: usize,
}

impl GrpcCalls {
    /// Starts a call. Returns the exchange of an earlier one that it shows to have had no response.
    pub(super) fn start(&mut self, request: ExportRecord) -> Option<Exchange> {
        let key = (request.record.conn, request.record.stream);
        self.0.insert(key, Call { request, bodies: Default::default() }).map(|call| call.into_exchange(None))
    }

    /// Adds a message to its call. Returns `false` if the call is unknown, or the message cannot be put in.
    pub(super) fn add_message(&mut self, message: &Record) -> bool {
        let Some(call) = self.0.get_mut(&(message.conn, message.stream)) else { return false };
        let body = &mut call.bodies[message.dir];
        let is_at_hand = message.transport == Transport::Grpc && !message.raw.is_empty();
        if !is_at_hand || body.frames.len() + message.raw.len() > MAX_BODY_BYTES {
            body.left_out += 1;
            return false;
        }
        body.frames.extend_from_slice(&message.raw);
        true
    }

    /// Whether `response` ends one of the calls.
    pub(super) fn is_ended_by(&self, response: &Record) -> bool {
        let call = self.0.get(&(response.conn, response.stream));
        call.is_some_and(|call| response.pair == Some(call.request.record.id))
    }

    pub(super) fn end(&mut self, response: ExportRecord) -> Option<Exchange> {
        let call = self.0.remove(&(response.record.conn, response.record.stream))?;
        Some(call.into_exchange(Some(response)))
    }

    /// Removes and returns the calls that never ended, in order.
    pub(super) fn take_unanswered(&mut self) -> impl Iterator<Item = Exchange> + use<> {
        let mut calls: Vec<Call> = self.0.drain().map(|(_, call)| call).collect();
        calls.sort_by_key(|call| call.request.record.id);
        calls.into_iter().map(|call| call.into_exchange(None))
    }
}

impl Call {
    fn into_exchange(self, response: Option<ExportRecord>) -> Exchange {
        let Self { mut request, mut bodies } = self;
        std::mem::take(&mut bodies[Dir::Up]).put_into(&mut request.record);
        let response = response.map(|mut response| {
            std::mem::take(&mut bodies[Dir::Down]).put_into(&mut response.record);
            response
        });
        Exchange { request: Some(request), response }
    }
}

impl JoinedMessages {
    /// Gives the record of a gRPC head the body that followed it.
    fn put_into(self, record: &mut Record) {
        let Some(head) = &mut record.http else { return };
        let Some(flavor) = Flavor::of(head) else { return };
        let body = grpc::encode_body(flavor, self.frames, &head.trailers);
        if flavor != Flavor::Native {
            head.trailers.clear();
        }
        head.replace_header("content-length", Some(&body.len().to_string()));
        record.transport = Transport::Http;
        record.set_raw(body.into());
        if self.left_out > 0 {
            record.notes.push(Note::CutShort(format!("{} of its messages are left out", self.left_out)));
        }
    }
}
