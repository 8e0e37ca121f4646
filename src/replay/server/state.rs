//! What all connections of the replay server share.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::{
    matcher::RequestMatcher, options::ServerOptions, polling_session::PollingSession,
    replies_by_client_message::SocketTriggers, reply::Reply, tcp_connection_matching::TcpSockets,
};
use crate::{
    decode::RecentMap,
    log,
    model::{Authority, HttpHead, Record, text},
    replay::{Script, live_decoder::LiveDecoder},
};

/// The header that says why an answer is not a recorded one, so that the reason is in a capture of the answer too.
const MISS_HEADER: &str = "X-Shadowtap-Miss";

const MAX_MISS_HEADER_CHARS: usize = 500;

const MAX_POLLING_SESSIONS: usize = 256;

/// The recording, the options, and how far the live clients have come.
pub(super) struct ServerState {
    pub(super) script: Arc<Script>,
    pub(super) options: ServerOptions,
    /// Whether the recording has HTTP/2.
    pub(super) has_http2: bool,
    /// Where the server listens.
    pub(super) address: SocketAddr,
    /// Where clients connect, if that is to a proxy in front of the server.
    pub(super) public_address: OnceLock<SocketAddr>,
    pub(super) decoder: Mutex<LiveDecoder>,
    pub(super) matcher: Mutex<RequestMatcher>,
    pub(super) tcp_sockets: Mutex<TcpSockets>,
    /// Indexed by recorded socket.
    pub(super) triggers: Vec<SocketTriggers>,
    /// For each recorded socket, the last step that its live client has sent, or `None` if it has no live client.
    pub(super) progress: watch::Sender<Vec<Option<usize>>>,
    /// The Engine.IO sessions that are polling, by `sid`. A session that is forgotten ends.
    pub(super) polling_sessions: Mutex<RecentMap<String, Arc<PollingSession>, MAX_POLLING_SESSIONS>>,
}

impl ServerState {
    pub(super) fn new(script: Arc<Script>, options: ServerOptions, address: SocketAddr) -> Self {
        let initial_progress = options.waits_for_all_players.then_some(0);
        Self {
            address,
            has_http2: script.has_http2(),
            public_address: OnceLock::new(),
            decoder: Mutex::new(LiveDecoder::new(script.games.clone())),
            matcher: Mutex::new(RequestMatcher::new(&script, &options.ignore)),
            tcp_sockets: Mutex::new(TcpSockets::new(&script)),
            triggers: SocketTriggers::for_each_socket(&script),
            progress: watch::Sender::new(vec![initial_progress; script.sockets.len()]),
            polling_sessions: Mutex::default(),
            script,
            options,
        }
    }

    /// Returns the recorded socket to play for a live upgrade or Engine.IO handshake, or why there is none.
    pub(super) fn find_socket(&self, request: &Record) -> Result<usize, String> {
        self.matcher.lock().find_socket(&self.script, request, &self.options.ignore)
    }

    /// Returns the address at which the sender of a request reaches this server.
    pub(super) fn address_for(&self, request: &HttpHead) -> Authority {
        let address = *self.public_address.get().unwrap_or(&self.address);
        if address.ip().is_unspecified()
            && let Some(named) = Authority::from_url(&request.url)
        {
            return Authority { port: named.port.or(Some(address.port())), ..named };
        }
        address.into()
    }

    /// Logs a miss, and returns an error response that gives the reason.
    pub(super) fn error_reply(&self, status: u16, request: &HttpHead, why: &str) -> Reply {
        let head = HttpHead::response(status, "", [("Content-Type", "application/json")]);
        let mut reply = Reply::new(&head, json!({"error": why}).to_string().into());
        self.report_miss(&mut reply, request, why);
        reply
    }

    /// Logs why a reply is not the recorded answer to its request, and adds the reason to its headers.
    pub(super) fn report_miss(&self, reply: &mut Reply, request: &HttpHead, why: &str) {
        self.log_miss(&format!("{} {}: {why}", request.method, request.path()));
        reply.head.set_header(MISS_HEADER, &text::clip(why, MAX_MISS_HEADER_CHARS));
    }

    pub(super) fn log_miss(&self, what: &str) {
        log::warning!("the replay server missed: a message could not be matched or sent");
        (self.options.log)(format!("miss: {what}"));
    }
}
