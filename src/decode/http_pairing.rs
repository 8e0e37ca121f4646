//! Pairs each HTTP response on a connection with the request that it answers.

use std::collections::VecDeque;

use crate::model::{HttpHead, Kind, Record, RecordId, Time, limits};

/// One connection's requests that have no response yet. In HTTP/1, responses come in the order of their requests.
#[derive(Default)]
pub(super) struct PendingRequests {
    /// The requests, oldest first.
    queue: VecDeque<PendingRequest>,
    /// Whether the request whose body is still arriving has been queued already.
    is_unfinished_queued: bool,
}

/// What a response needs from its request.
struct PendingRequest {
    id: RecordId,
    time: Time,
    method: String,
    url: String,
}

impl PendingRequests {
    /// Whether a response that starts now would answer a request whose body has not ended. The caller must then pass
    /// that request to [`Self::add_unfinished`] first.
    pub(super) fn needs_unfinished_request(&self) -> bool {
        self.queue.is_empty() && !self.is_unfinished_queued
    }

    /// Queues a request whose body is still arriving. It must have its id already.
    pub(super) fn add_unfinished(&mut self, request: &Record) {
        self.push(request);
        self.is_unfinished_queued = true;
    }

    /// Queues a request whose body has ended, unless it was queued before or the queue is full.
    pub(super) fn add_finished(&mut self, request: &Record) {
        // A TCP frame or a gRPC message expects no response.
        if request.kind != Kind::Request {
            return;
        }
        let was_queued = std::mem::take(&mut self.is_unfinished_queued);
        if !was_queued && self.queue.len() < limits::MAX_UNANSWERED {
            self.push(request);
        }
    }

    /// Takes the request that a final response answers. The response gets its id, method and URL, and the time taken.
    pub(super) fn pair_response(&mut self, response: &mut Record, head: &mut HttpHead) {
        let Some(request) = self.queue.pop_front() else { return };
        response.pair = Some(request.id);
        response.took = Some(response.time.since(request.time));
        head.method = request.method;
        head.url = request.url;
    }

    /// Gives an interim (1xx) response the method and URL of its request, which stays pending.
    pub(super) fn label_interim(&self, head: &mut HttpHead) {
        let Some(request) = self.queue.front() else { return };
        head.method.clone_from(&request.method);
        head.url.clone_from(&request.url);
    }

    /// Returns the id of the request that has waited longest.
    pub(super) fn oldest(&self) -> Option<RecordId> {
        self.queue.front().map(|request| request.id)
    }

    fn push(&mut self, request: &Record) {
        let Some(head) = request.http.as_ref().filter(|_| request.kind == Kind::Request) else { return };
        let pending =
            PendingRequest { id: request.id, time: request.time, method: head.method.clone(), url: head.url.clone() };
        self.queue.push_back(pending);
    }
}
