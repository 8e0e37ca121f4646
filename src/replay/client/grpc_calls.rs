//! The gRPC calls that replayed clients have open: what they send, and what has arrived for their steps.

use std::collections::VecDeque;

use anyhow::Result;
use bytes::Bytes;
use foldhash::HashMap;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    task::AbortHandle,
};

use super::{step_outcome::StepResult, streamed_call::StreamedCall};
use crate::{
    model::{ConnectionId, Dir, HttpHead, Kind, Record, RecordId, limits},
    replay::{grpc_call, live_decoder::LiveDecoder},
    wire::{
        BodyEnd, Event,
        grpc::{self, Flavor},
    },
};

/// The next part of the response in the call with that recorded request, or why no more will come.
pub(super) struct CallEvent(RecordId, Result<Event>);

/// The open calls of a run, each known by the id of its recorded request.
pub(super) struct GrpcCalls {
    open: HashMap<RecordId, LiveCall>,
    sender: UnboundedSender<CallEvent>,
    events: UnboundedReceiver<CallEvent>,
}

/// One open call. Dropping it cancels the call.
struct LiveCall {
    /// The call's number in the decoder.
    conn: ConnectionId,
    flavor: Flavor,
    /// `None` once the client has said that it has no more to send.
    to_server: Option<UnboundedSender<Bytes>>,
    /// The messages of a gRPC-Web call, which are sent as one body.
    unsent: Vec<u8>,
    /// The record after whose step the client has no more to send.
    sends_until: RecordId,
    inbox: VecDeque<Record>,
    /// The response, or why there is none, once the call has ended.
    end: Option<Result<Record, String>>,
    task: AbortHandle,
}

impl GrpcCalls {
    pub(super) fn new() -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self { open: HashMap::default(), sender, events }
    }

    /// Runs a call on a task. `head` is its request, as the decoder must see it.
    pub(super) fn start(
        &mut self,
        id: RecordId,
        call: StreamedCall,
        head: HttpHead,
        sends_until: RecordId,
        decoder: &mut LiveDecoder,
    ) {
        let flavor = Flavor::of(&head).unwrap_or(Flavor::Native);
        let conn = decoder.open();
        decoder.decode(conn, Dir::Up, [Event::Head(head), Event::End(BodyEnd::Whole)]);

        let (to_server, outgoing) = mpsc::unbounded_channel();
        let sender = self.sender.clone();
        let task = tokio::spawn(async move {
            let announce = |event| {
                let _ = sender.send(CallEvent(id, event));
            };
            if let Err(why) = call.run(outgoing, |event| announce(Ok(event))).await {
                announce(Err(why));
            }
        });
        let call = LiveCall {
            conn,
            flavor,
            to_server: Some(to_server),
            unsent: Vec::new(),
            sends_until,
            inbox: VecDeque::new(),
            end: None,
            task: task.abort_handle(),
        };
        self.open.insert(id, call);
    }

    pub(super) fn is_open(&self, id: RecordId) -> bool {
        self.open.contains_key(&id)
    }

    /// Sends a message with its prefix.
    pub(super) fn send(&mut self, id: RecordId, frame: Bytes) {
        let Some(call) = self.open.get_mut(&id) else { return };
        match &call.to_server {
            Some(to_server) if call.flavor == Flavor::Native => {
                let _ = to_server.send(frame);
            }
            _ => call.unsent.extend_from_slice(&frame),
        }
    }

    /// Ends the request of each call that has no more to send once the step of this record has been played.
    pub(super) fn finish_requests(&mut self, played: RecordId) {
        for call in self.open.values_mut().filter(|call| call.sends_until <= played) {
            if let Some(to_server) = call.to_server.take()
                && !call.unsent.is_empty()
            {
                let _ = to_server.send(grpc::encode_body(call.flavor, std::mem::take(&mut call.unsent), &[]).into());
            }
        }
    }

    /// Waits for the next event of any call. Cancelling this loses none.
    pub(super) async fn next_event(&mut self) -> Option<CallEvent> {
        self.events.recv().await
    }

    /// Decodes an event, and keeps the messages and the response that it completes.
    pub(super) fn receive(&mut self, CallEvent(id, event): CallEvent, decoder: &mut LiveDecoder) {
        let Some(call) = self.open.get_mut(&id) else { return };
        let event = match event {
            Ok(event) => event,
            Err(why) => {
                call.end = Some(Err(format!("{why:#}")));
                return;
            }
        };
        let cut = if let Event::End(BodyEnd::Cut(why)) = &event { Some(why.clone()) } else { None };
        for record in decoder.decode(call.conn, Dir::Down, [event]) {
            if record.kind == Kind::Response {
                call.end = Some(cut.clone().map_or(Ok(record), |why| Err(format!("the call broke off: {why}"))));
            } else if call.inbox.len() < limits::MAX_UNANSWERED {
                call.inbox.push_back(record);
            }
        }
    }

    /// Whether the live counterpart of a call's recorded message or response has not come, and still may.
    pub(super) fn awaits(&self, id: RecordId, expected: &Record) -> bool {
        let Some(call) = self.open.get(&id) else { return false };
        call.end.is_none() && (expected.kind == Kind::Response || call.inbox.is_empty())
    }

    /// Takes a call's next message. `recorded_status` is how the recorded call ended, and `timed_out` says how long
    /// the message was waited for.
    pub(super) fn take_message(
        &mut self,
        id: RecordId,
        recorded_status: Option<&str>,
        timed_out: String,
    ) -> StepResult {
        let Some(call) = self.open.get_mut(&id) else { return StepResult::Missing(timed_out) };
        if let Some(message) = call.inbox.pop_front() {
            return StepResult::Received(message.into());
        }
        match &call.end {
            None => StepResult::Missing(timed_out),
            Some(Ok(live)) if grpc_call::status(live).as_deref() == recorded_status => {
                StepResult::Missing("the server ended the call without it".into())
            }
            // The step for the call's end reports why it ended.
            Some(_) if recorded_status.is_some() => StepResult::Skipped("its call had failed".into()),
            Some(Ok(live)) => {
                StepResult::Missing(format!("the call ended: {}", live.failure.as_deref().unwrap_or("ok")))
            }
            Some(Err(why)) => StepResult::Missing(why.clone()),
        }
    }

    /// Forgets a call, and cancels it if it has not ended. Returns its response, or why there is none if it has ended.
    pub(super) fn close(&mut self, id: RecordId, decoder: &mut LiveDecoder) -> Option<Result<Record, String>> {
        let mut call = self.open.remove(&id)?;
        decoder.close(call.conn);
        call.end.take()
    }
}

impl Drop for LiveCall {
    fn drop(&mut self) {
        self.task.abort();
    }
}
