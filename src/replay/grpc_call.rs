//! What a script keeps of a gRPC call besides its request and response, and how a call's status is read.

use crate::{
    model::{Dir, Protocol, Record, RecordId},
    wire::grpc::Flavor,
};

/// The messages of one recorded gRPC call.
#[derive(Default)]
pub(super) struct GrpcCall {
    /// The steps of its messages in both directions, in their order.
    pub(super) message_steps: Vec<usize>,
    /// The record after whose step the client says that it has no more to send. No recording shows when it did.
    pub(super) sends_until: RecordId,
    /// The `grpc-status` with which it ended, if it did.
    pub(super) status: Option<String>,
    has_server_sent: bool,
    /// Whether the client sent a message after the server had, so that both sides stream.
    is_conversation: bool,
}

impl GrpcCall {
    pub(super) fn new(request: &Record) -> Self {
        Self { sends_until: request.id, ..Self::default() }
    }

    /// Adds the message of a step. `latest_sent` is the latest record that any client sent.
    pub(super) fn add_message(&mut self, step: usize, message: &Record, latest_sent: RecordId) {
        self.message_steps.push(step);
        if message.dir == Dir::Up {
            self.is_conversation |= self.has_server_sent;
            self.sends_until = message.id;
            return;
        }
        self.has_server_sent = true;
        // A server may end a conversation as soon as the client does, though it has yet to tell of other calls.
        if self.is_conversation {
            self.sends_until = latest_sent;
        }
    }
}

/// Returns how the body of a gRPC call's request carries its messages, or `None` for any other record.
pub(super) fn flavor_of(request: &Record) -> Option<Flavor> {
    Flavor::of(request.http.as_ref().filter(|head| head.status.is_none() && request.protocol == Protocol::GRPC)?)
}

/// Returns the `grpc-status` of a response, from its trailers or its headers.
pub(super) fn status(response: &Record) -> Option<String> {
    let head = response.http.as_ref()?;
    let mut fields = head.trailers().chain(head.headers());
    fields.find(|(name, _)| name.eq_ignore_ascii_case("grpc-status")).map(|(_, status)| status.into_owned())
}

/// Returns `request` with the content of its call's first message, by which `serve` tells calls to one method apart.
pub(super) fn with_first_message(request: &Record, message: &Record) -> Record {
    let Record { body, raw, layers, undecoded, notes, .. } = message.clone();
    Record { body, raw, layers, undecoded, notes, ..request.clone() }
}
