//! Decides which of a connection's messages to hold, before their bodies are known. A message is held if a rule or a
//! breakpoint could match it, or if it may name a battle node to follow.

use std::collections::VecDeque;

use super::{connection::Connection, game_hooks::NodeFollower, state::ProxyState};
use crate::{
    decode::socketio::{AttachmentCounter, polling},
    model::{Authority, ConnectionId, Dir, HttpHead, Kind, Record, limits},
    wire::{Event, grpc::Flavor},
};

/// The most of a request's body that is kept to tell whether its response may name a node.
const MAX_UNDECIDED_BODY_BYTES: usize = 1 << 20;

/// Tracks one connection's requests and responses, to tell its tap which messages to hold.
pub(super) struct HoldPolicy<'a> {
    state: &'a ProxyState,
    conn: ConnectionId,
    is_recorded: bool,
    /// The host that the last request named. It is empty if there were no rules or breakpoints then.
    host: String,
    /// The requests whose responses have not begun, oldest first.
    unanswered: VecDeque<PendingRequest>,
    undecided_request: Option<Box<UndecidedRequest>>,
    /// The request that the arriving response answers.
    being_answered: PendingRequest,
    /// The attachments that the last Socket.IO packet still awaits, indexed by [`Dir`].
    attachments: [AttachmentCounter; 2],
}

/// What is remembered of a request for deciding about its response.
#[derive(Default)]
struct PendingRequest {
    /// Whether the response may name a node.
    may_redirect: bool,
    /// Whether the proxy has sent the client `100 Continue` already.
    is_continue_sent: bool,
    /// Whether the response is held only because it may name a node, and for no rule or breakpoint.
    is_only_for_node: bool,
    /// The request's head, which is kept only while there are rules or breakpoints.
    head: Option<Box<HttpHead>>,
}

/// An arriving request of which only the body can tell whether the response may name a node.
struct UndecidedRequest {
    head: HttpHead,
    body: Vec<u8>,
}

/// What to do with an HTTP message whose head has arrived.
pub(super) enum HoldDecision {
    /// Send the message on as it arrives.
    Pass,
    /// Hold the message until it is whole.
    Hold,
    /// Send the message on although it could match, because it cannot be held. The note tells the user why.
    Exempt(String),
}

impl<'a> HoldPolicy<'a> {
    pub(super) fn new(connection: &'a Connection, is_recorded: bool) -> Self {
        Self {
            state: &connection.state,
            conn: connection.number,
            is_recorded,
            host: String::new(),
            unanswered: VecDeque::new(),
            undecided_request: None,
            being_answered: PendingRequest::default(),
            attachments: Default::default(),
        }
    }

    fn has_rules_or_breakpoints(&self) -> bool {
        self.state.intercept_config.is_active() && self.is_recorded
    }

    fn any_follower(&self, predicate: impl FnMut(&'a (dyn NodeFollower + 'static)) -> bool) -> bool {
        self.state.games.extensions::<dyn NodeFollower>().any(predicate)
    }

    /// Updates the policy with an event. It must get every event, before it is asked about that event's message.
    pub(super) fn track(&mut self, dir: Dir, event: &Event, is_held: bool) {
        match (event, dir) {
            (Event::Head(request), Dir::Up) => self.track_request(request),
            (Event::Body(piece), Dir::Up) => self.track_request_body(piece),
            (Event::End(_), Dir::Up) => self.track_request_end(),
            (Event::Head(_), Dir::Down) => self.being_answered = self.unanswered.pop_front().unwrap_or_default(),
            (Event::Message(message), _)
                if is_held || self.awaits_attachment(dir) || self.has_rules_or_breakpoints() =>
            {
                self.attachments[dir].observe(message);
            }
            _ => {}
        }
    }

    fn track_request(&mut self, request: &HttpHead) {
        let mut pending = PendingRequest::default();
        self.host = String::new();
        if self.has_rules_or_breakpoints() {
            pending.head = Some(Box::new(request.clone()));
            self.host = Authority::from_url(&request.url).unwrap_or_default().host;
        }

        self.undecided_request = None;
        let follows_nodes = self.is_recorded && self.state.follows_nodes;
        if follows_nodes && self.any_follower(|follower| follower.resembles_api_call(request)) {
            pending.may_redirect = self.any_follower(|follower| follower.may_redirect(request, &[]));
            if !pending.may_redirect {
                self.undecided_request = Some(Box::new(UndecidedRequest { head: request.clone(), body: Vec::new() }));
            }
        }
        self.unanswered.push_back(pending);
    }

    fn track_request_body(&mut self, piece: &[u8]) {
        let Some(request) = &mut self.undecided_request else { return };
        request.body.extend_from_slice(piece);
        if request.body.len() > MAX_UNDECIDED_BODY_BYTES {
            self.undecided_request = None;
        }
    }

    /// Decides an undecided request by its body. Holding the response to everything that merely looks like an API call
    /// would stall streams, from which no node is ever followed.
    fn track_request_end(&mut self) {
        if let Some(request) = self.undecided_request.take()
            && self.any_follower(|follower| follower.may_redirect(&request.head, &request.body))
            && let Some(pending) = self.unanswered.back_mut()
        {
            pending.may_redirect = true;
        }
    }

    /// Returns whether the last Socket.IO packet in that direction still lacks some of its attachments.
    pub(super) fn awaits_attachment(&self, dir: Dir) -> bool {
        self.attachments[dir].outstanding() > 0
    }

    /// Returns whether any request's response has not begun.
    pub(super) fn awaits_response(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Returns whether the next HTTP head in that direction must be held until [`Self::decide`] has seen it.
    pub(super) fn should_hold_head(&self, dir: Dir) -> bool {
        self.has_rules_or_breakpoints()
            || (dir == Dir::Down
                && self.unanswered.front().is_some_and(|request| request.may_redirect || request.is_continue_sent))
    }

    /// Returns whether a rule or a breakpoint could match the next WebSocket message in that direction.
    pub(super) fn should_hold_message(&self, dir: Dir) -> bool {
        self.has_rules_or_breakpoints()
            && [Kind::Event, Kind::Ack, Kind::Message].into_iter().any(|kind| self.could_match(dir, kind, None))
    }

    /// Returns whether a rule or a breakpoint could match the next TCP frame in that direction.
    pub(super) fn should_hold_frame(&self, dir: Dir) -> bool {
        self.has_rules_or_breakpoints() && self.could_match(dir, Kind::Message, None)
    }

    /// Decides whether to hold the HTTP message whose head was tracked last.
    pub(super) fn decide(&mut self, dir: Dir, head: &HttpHead) -> HoldDecision {
        if !self.could_match_head(dir, head) {
            let may_name_node = dir == Dir::Down && self.being_answered.may_redirect && head.status == Some(200);
            if !may_name_node {
                return HoldDecision::Pass;
            }
            // The relay does not decompress, so a compressed body always goes to the recorder.
            self.being_answered.is_only_for_node = head.header("content-encoding").is_none();
        }

        let length = head.header("content-length").and_then(|length| length.parse::<u64>().ok());
        if length.is_some_and(|length| length > limits::MAX_MESSAGE_BYTES as u64) {
            HoldDecision::Exempt(Self::too_large_note())
        } else if head.header("content-type").is_some_and(is_event_stream) {
            HoldDecision::Exempt("no rule or breakpoint applies to an event stream".into())
        } else {
            HoldDecision::Hold
        }
    }

    /// Returns whether a held HTTP message must wait for the recorder, now that its body is whole. Most responses that
    /// are held for a node name none, and can go at once.
    pub(super) fn may_change(&self, dir: Dir, body: &[u8]) -> bool {
        dir == Dir::Up
            || !self.being_answered.is_only_for_node
            || self.any_follower(|follower| follower.may_name_server(body))
    }

    /// Returns the note for a message that is too large to hold.
    pub(super) fn too_large_note() -> String {
        format!("passed on as it came: the limit on editing is {} MiB", limits::MAX_MESSAGE_BYTES >> 20)
    }

    /// Notes that the proxy sends `100 Continue` itself for the request that was tracked last.
    pub(super) fn note_continue_sent(&mut self) {
        if let Some(request) = self.unanswered.back_mut() {
            request.is_continue_sent = true;
        }
    }

    /// Returns whether `interim` is a `100 Continue` that the proxy has sent already. That is true only once for each
    /// request.
    pub(super) fn is_repeated_continue(&mut self, interim: &HttpHead) -> bool {
        let Some(request) = self.unanswered.front_mut() else { return false };
        interim.status == Some(100) && std::mem::take(&mut request.is_continue_sent)
    }

    /// Returns whether a rule or a breakpoint could match an HTTP message, or a Socket.IO packet or gRPC message in its
    /// body. A response also counts if an edit of its request could change its keys or signatures.
    fn could_match_head(&self, dir: Dir, head: &HttpHead) -> bool {
        if !self.has_rules_or_breakpoints() {
            return false;
        }
        let mut head = head.clone();
        if dir == Dir::Down {
            // The request came before the first breakpoint was set, so its URL is unknown.
            let Some(request) = &self.being_answered.head else { return true };
            if self.state.games.iter().any(|game| game.codec().answer_depends_on(request))
                && self.could_match_head(Dir::Up, request)
            {
                return true;
            }
            head.method = request.method.clone();
            head.url = request.url.clone();
        }

        if Flavor::of(&head).is_some() {
            // The length is that of all the messages together.
            head.replace_header("content-length", None);
            return self.could_match(dir, Kind::Message, Some(head));
        }
        let kind = if dir == Dir::Up { Kind::Request } else { Kind::Response };
        (polling::carries_packets(&head) && self.should_hold_message(dir)) || self.could_match(dir, kind, Some(head))
    }

    /// Returns whether a rule or a breakpoint could match a message of which nothing else is known yet.
    fn could_match(&self, dir: Dir, kind: Kind, http: Option<HttpHead>) -> bool {
        let name = match &http {
            Some(head) if !self.state.games.iter().any(|game| game.codec().may_name_by_body(head)) => head.path(),
            _ => "",
        };
        let name = name.into();
        let outline = Record { conn: self.conn, dir, kind, name, host: self.host.clone(), http, ..Record::default() };
        self.state.intercept_config.could_apply(&outline)
    }
}

pub(super) fn expects_continue(request: &HttpHead) -> bool {
    request.header("expect").is_some_and(|expected| expected.eq_ignore_ascii_case("100-continue"))
}

fn is_event_stream(content_type: &str) -> bool {
    content_type.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}
