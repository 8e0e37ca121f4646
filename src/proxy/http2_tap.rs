//! The part of a tap that watches HTTP/2. It sends the bytes on as they came, until something on the connection may
//! have to change. Then it hands the connection to an [`Http2Editor`] for good.

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    connect_error::FailedParty, connection::Connection, game_hooks::NodeFollower, hold_policy::HoldPolicy,
    http2_editor::Http2Editor, recorder_queue::RecorderInput, send_queue::SendQueue,
};
use crate::{
    model::{Dir, HttpHead, StreamId, Time},
    wire::{Conversation, Event, Http2Event},
};

/// Observes both directions of an HTTP/2 connection.
pub(super) struct Http2Tap<'a> {
    pub(super) editor: Option<Http2Editor<'a>>,
    connection: &'a Connection,
    host: String,
    is_recorded: bool,
    /// The stream that the events in each direction are on, indexed by [`Dir`].
    current: [StreamId; 2],
    /// The streams whose responses may have to be held, until the editor takes them over.
    policies: HashMap<StreamId, HoldPolicy<'a>>,
}

impl<'a> Http2Tap<'a> {
    /// Creates the tap. `http1_policy` knows the request that asked to upgrade, if the connection began so.
    pub(super) fn new(
        connection: &'a Connection,
        host: String,
        is_recorded: bool,
        http1_policy: HoldPolicy<'a>,
    ) -> Self {
        let mut policies = HashMap::default();
        if http1_policy.awaits_response() && http1_policy.should_hold_head(Dir::Down) {
            policies.insert(1, http1_policy);
        }
        Self { editor: None, connection, host, is_recorded, current: [0; 2], policies }
    }

    /// Parses bytes that were read. Their events go to `outbox`, and unless they are edited they go to `send_queue`.
    pub(super) fn feed(
        &mut self,
        dir: Dir,
        mut chunk: Bytes,
        conversation: &mut Conversation,
        send_queue: &mut SendQueue,
        outbox: &mut Vec<RecorderInput>,
    ) {
        let time = Time::now();
        let mut input = chunk.clone();
        while self.editor.is_none() {
            if self.needs_editor()
                && conversation.is_between_frames()
                && let Some(parser) = conversation.http2_mut()
            {
                let policies = std::mem::take(&mut self.policies);
                self.editor = Some(Http2Editor::new(self.connection, self.host.clone(), &parser.streams, policies));
                break;
            }
            let Some(event) = conversation.step(dir, &mut input) else { break };
            self.watch(dir, &event, conversation);
            outbox.push(RecorderInput::Event { conn: self.connection.number, dir, time, event });
        }
        chunk.truncate(chunk.len() - input.len());
        send_queue.push_bytes(chunk);

        if let Some(editor) = &mut self.editor
            && let Some(parser) = conversation.http2_mut()
        {
            editor.feed(dir, input, parser, outbox);
        }
    }

    fn needs_editor(&self) -> bool {
        self.is_recorded && (self.connection.state.intercept_config.is_active() || !self.policies.is_empty())
    }

    fn watch(&mut self, dir: Dir, event: &Event, conversation: &mut Conversation) {
        let stream = self.current[dir];
        match event {
            Event::Http2(Http2Event::Stream(id)) => self.current[dir] = *id,
            Event::Head(request) if dir == Dir::Up && self.may_lead_to_node(request) => {
                self.policies.insert(stream, HoldPolicy::new(self.connection, true));
            }
            Event::Lost(..) if dir == Dir::Down && self.is_recorded && !has_server_opened(conversation) => {
                let message = "the client speaks HTTP/2, and the upstream did not answer in it. \
                               shadowtap does not translate between HTTP/1 and HTTP/2";
                self.connection.record_error(&self.host, &FailedParty::Upstream.error(message));
            }
            _ => {}
        }

        if let Event::Http2(Http2Event::Closed(_)) = event {
            self.policies.remove(&stream);
        } else if let Some(policy) = self.policies.get_mut(&stream) {
            policy.track(dir, event, false);
        }
    }

    fn may_lead_to_node(&self, request: &HttpHead) -> bool {
        let state = &self.connection.state;
        self.is_recorded
            && state.follows_nodes
            && state.games.extensions::<dyn NodeFollower>().any(|follower| follower.resembles_api_call(request))
    }
}

fn has_server_opened(conversation: &mut Conversation) -> bool {
    conversation.http2_mut().is_some_and(|parser| parser.streams.has_sent_settings(Dir::Down))
}
