//! Which of a connection's messages may have to change, judged before their bodies are known.

use std::collections::VecDeque;

use super::{ProxyState, connection::Connection};
use crate::{
    decode::socketio::{AttachmentCounter, polling},
    model::{Authority, ConnectionId, Dir, HttpHead, Kind, Record, limits},
    proxy::NodeFollower,
    wire::Event,
};

/// The most that is kept of a request's payload to tell whether it is a game's call.
const MAX_UNDECIDED_BODY_BYTES: usize = 1 << 20;

pub(super) struct HoldPolicy<'a> {
    shared: &'a ProxyState,
    conn: ConnectionId,
    is_recorded: bool,
    /// As the last request named it. Empty if there was no rule to care then.
    host: String,
    unanswered: VecDeque<PendingRequest>,
    /// The request that is arriving, with its payload so far, if only that can tell whether it is a game's call.
    undecided_request: Option<Box<(HttpHead, Vec<u8>)>>,
    /// What the response that is arriving answers.
    answered: PendingRequest,
    /// How many attachments the last Socket.IO packet still awaits.
    attachments: [AttachmentCounter; 2],
}

#[derive(Default)]
struct PendingRequest {
    may_redirect: bool,
    /// The proxy has said `100 Continue` already.
    is_continued: bool,
    /// Its response is held for a node that it may name, and for no rule.
    is_only_for_node: bool,
    /// Kept only while there are rules.
    request: Option<Box<HttpHead>>,
}

/// What to do with an HTTP message, once its head is there.
pub(super) enum HoldDecision {
    Pass,
    Hold,
    /// It could match, but cannot wait. With the note that says so.
    Exempt(String),
}

impl<'a> HoldPolicy<'a> {
    pub(super) fn new(connection: &'a Connection, is_recorded: bool) -> Self {
        Self {
            shared: &connection.state,
            conn: connection.number,
            is_recorded,
            host: String::new(),
            unanswered: VecDeque::new(),
            undecided_request: None,
            answered: PendingRequest::default(),
            attachments: Default::default(),
        }
    }

    fn has_rules_or_breakpoints(&self) -> bool {
        self.shared.intercept_config.are_any() && self.is_recorded
    }

    /// Every event passes here first.
    pub(super) fn track(&mut self, dir: Dir, event: &Event, is_held: bool) {
        match (event, dir) {
            (Event::Head(http), Dir::Up) => {
                let request = self.has_rules_or_breakpoints().then(|| Box::new(http.clone()));
                let named = request.as_ref().and_then(|request| Authority::from_url(&request.url));
                self.host = named.unwrap_or_default().host;
                let resembles_call = self.is_recorded
                    && self.shared.follows_nodes
                    && self
                        .shared
                        .games
                        .extensions::<dyn NodeFollower>()
                        .any(|follower| follower.resembles_api_call(http));
                let may_redirect = resembles_call && self.may_redirect(http, &[]);
                self.undecided_request =
                    (resembles_call && !may_redirect).then(|| Box::new((http.clone(), Vec::new())));
                self.unanswered.push_back(PendingRequest { may_redirect, request, ..PendingRequest::default() });
            }
            (Event::Body(_) | Event::End(_), Dir::Up) if self.undecided_request.is_some() => {
                self.track_undecided_body(event)
            }
            (Event::Head(_), Dir::Down) => self.answered = self.unanswered.pop_front().unwrap_or_default(),
            (Event::Message(message), _)
                if is_held || self.awaits_attachment(dir) || self.has_rules_or_breakpoints() =>
            {
                self.attachments[dir].observe(message)
            }
            _ => {}
        }
    }

    fn may_redirect(&self, request: &HttpHead, payload: &[u8]) -> bool {
        self.shared.games.extensions::<dyn NodeFollower>().any(|follower| follower.may_redirect(request, payload))
    }

    /// Holding the answer to what only looks like a call would stall a stream, and no node is followed from it.
    fn track_undecided_body(&mut self, event: &Event) {
        let Some(mut doubted) = self.undecided_request.take() else { return };
        let (request, payload) = &mut *doubted;
        if let Event::Body(piece) = event {
            payload.extend_from_slice(piece);
            self.undecided_request = (payload.len() <= MAX_UNDECIDED_BODY_BYTES).then_some(doubted);
        } else if self.may_redirect(request, payload)
            && let Some(asked) = self.unanswered.back_mut()
        {
            asked.may_redirect = true;
        }
    }

    pub(super) fn awaits_attachment(&self, dir: Dir) -> bool {
        self.attachments[dir].outstanding() > 0
    }

    pub(super) fn should_hold_head(&self, dir: Dir) -> bool {
        self.has_rules_or_breakpoints()
            || (dir == Dir::Down
                && self.unanswered.front().is_some_and(|asked| asked.may_redirect || asked.is_continued))
    }

    pub(super) fn should_hold_message(&self, dir: Dir) -> bool {
        self.has_rules_or_breakpoints()
            && [Kind::Event, Kind::Ack, Kind::Message].into_iter().any(|kind| self.could_match(dir, kind, None))
    }

    /// For the head that was tracked last.
    pub(super) fn decide(&mut self, dir: Dir, head: &HttpHead) -> HoldDecision {
        let could_match = self.has_rules_or_breakpoints()
            && match (dir, &self.answered.request) {
                (Dir::Up, _) => self.could_match_http(dir, Kind::Request, head.clone()),
                (Dir::Down, Some(request)) => {
                    let (method, url) = (request.method.clone(), request.url.clone());
                    self.could_match_http(dir, Kind::Response, HttpHead { method, url, ..head.clone() })
                }
                (Dir::Down, None) => true,
            };
        if !could_match {
            if dir == Dir::Up || !self.answered.may_redirect || head.status != Some(200) {
                return HoldDecision::Pass;
            }
            // Inflating is the recorder's work.
            self.answered.is_only_for_node = head.header("content-encoding").is_none();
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

    /// Whether a held HTTP message must wait for the recorder, now that its body is whole. Few responses name a node.
    pub(super) fn may_change(&self, dir: Dir, body: &[u8]) -> bool {
        dir == Dir::Up
            || !self.answered.is_only_for_node
            || self.shared.games.extensions::<dyn NodeFollower>().any(|follower| follower.may_name_server(body))
    }

    pub(super) fn too_large_note() -> String {
        format!("passed on as it came: the limit on editing is {} MiB", limits::MAX_MESSAGE_BYTES >> 20)
    }

    /// For the request that was tracked last.
    pub(super) fn note_continued(&mut self) {
        self.unanswered.iter_mut().next_back().into_iter().for_each(|asked| asked.is_continued = true);
    }

    /// Whether the client has heard this interim response from the proxy already.
    pub(super) fn is_repeated_continue(&mut self, interim: &HttpHead) -> bool {
        let asked = self.unanswered.front_mut().filter(|_| interim.status == Some(100));
        asked.is_some_and(|asked| std::mem::take(&mut asked.is_continued))
    }

    fn could_match_http(&self, dir: Dir, kind: Kind, http: HttpHead) -> bool {
        (polling::carries_packets(&http) && self.should_hold_message(dir)) || self.could_match(dir, kind, Some(http))
    }

    fn could_match(&self, dir: Dir, kind: Kind, http: Option<HttpHead>) -> bool {
        let by_path =
            http.as_ref().filter(|http| !self.shared.games.iter().any(|game| game.codec().may_name_by_body(http)));
        let (name, host) = (by_path.map(HttpHead::path).unwrap_or_default().into(), self.host.clone());
        let outline = Record { conn: self.conn, dir, kind, name, host, http, ..Record::default() };
        self.shared.intercept_config.could_apply(&outline)
    }
}

fn is_event_stream(media: &str) -> bool {
    media.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}
